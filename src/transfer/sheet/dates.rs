//! Dates typed as text become ISO dates, so that each day has one spelling and the year comes first.

use chrono::{Datelike, NaiveDate, NaiveTime};
use serde::Deserialize;

use super::in_doubt;
use crate::error::Result;

const PLAIN: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y"];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"];
const TIMES: [&str; 4] = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dates {
    DayFirst,
    MonthFirst,
    /// Leave them as they are typed
    Keep,
}

impl Dates {
    /// The cell as an ISO date, if it is a date at all.
    pub fn iso(self, cell: &str) -> Option<String> {
        let has_year = || cell.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() == 4);
        let own = match self {
            _ if !(8..=32).contains(&cell.len()) || !has_year() => return None,
            Self::DayFirst => DAY_FIRST,
            Self::MonthFirst => MONTH_FIRST,
            Self::Keep => return None,
        };
        PLAIN.into_iter().chain(own).find_map(|format| {
            let (date, rest) = NaiveDate::parse_and_remainder(cell, format)
                .ok()
                .filter(|(date, _)| (1000..=9999).contains(&date.year()))?;
            if rest.is_empty() {
                return Some(date.to_string());
            }
            let time =
                TIMES.into_iter().find_map(|format| NaiveTime::parse_from_str(rest.strip_prefix(' ')?, format).ok())?;
            Some(if time == NaiveTime::MIN { date.to_string() } else { format!("{date} {time}") })
        })
    }
}

/// What one column's cells say about its dates.
#[derive(Clone, Default)]
pub struct Evidence {
    cells: u64,
    dates: u64,
    has_other_spellings: bool,
    needs_day_first: bool,
    needs_month_first: bool,
    /// The first cell that can be read either way, with its row.
    doubt: Option<(u64, String)>,
}

impl Evidence {
    pub fn add(&mut self, row: u64, cell: &str) {
        self.cells += 1;
        let readings = [Dates::DayFirst, Dates::MonthFirst].map(|order| order.iso(cell));
        self.dates += u64::from(readings.iter().any(Option::is_some));
        self.has_other_spellings |= readings.iter().flatten().any(|iso| iso != cell);
        match readings {
            [Some(_), None] => self.needs_day_first = true,
            [None, Some(_)] => self.needs_month_first = true,
            // Those who write dots put the day first, unless the column shows otherwise.
            _ if cell.contains('.') => {}
            [one, other] if one != other => _ = self.doubt.get_or_insert_with(|| (row, cell.into())),
            _ => {}
        }
    }

    /// A column is one of dates if most of its cells are.
    pub fn verdict(&self, told: Option<Dates>) -> Result<Dates> {
        match (told, &self.doubt) {
            _ if !self.has_other_spellings || 2 * self.dates <= self.cells => Ok(Dates::Keep),
            (Some(told), _) => Ok(told),
            (None, Some((row, cell))) if self.needs_day_first == self.needs_month_first => {
                let message = format!("the date {cell} in row {row} can be read two ways");
                Err(in_doubt(message, "dates", ["day-first", "month-first", "keep"]))
            }
            _ if self.needs_day_first && self.needs_month_first => {
                Err(in_doubt("a column has both day-first and month-first dates", "dates", ["keep"]))
            }
            _ => Ok(if self.needs_month_first { Dates::MonthFirst } else { Dates::DayFirst }),
        }
    }
}
