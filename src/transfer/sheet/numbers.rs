//! In a column of numbers, a spelling that would not read as one is made plain: `1.234,50`, `1 500`, `−20` or `20-`.

use serde::Deserialize;

use super::in_doubt;
use crate::error::{Error, Result};
use crate::model::text::is_digits;
use crate::model::value::Kind;

const SPACES: [char; 3] = [' ', '\u{A0}', '\u{202F}'];
const GROUP_SEPARATORS: [char; 4] = ['.', ' ', '\u{A0}', '\u{202F}'];
const CURRENCIES: [char; 5] = ['€', '$', '£', '¥', '₽'];

/// What stands before the decimals.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decimals {
    Comma,
    Point,
}

impl Decimals {
    /// The cell as a plain number, if it is one in another spelling.
    pub fn plain(self, cell: &str) -> Option<String> {
        match self {
            Self::Comma => with_a_point(&with_a_plain_minus(cell)),
            Self::Point => tidied(cell),
        }
    }
}

fn with_a_plain_minus(cell: &str) -> String {
    let cell = cell.replace('−', "-");
    cell.strip_suffix('-').map(|size| format!("-{size}")).unwrap_or(cell)
}

/// Nothing unless only its minus sign, or the spaces between its groups, keep the cell from reading as a number.
fn tidied(cell: &str) -> Option<String> {
    if !cell.contains(SPACES) && !cell.contains('−') && !cell.ends_with('-') || Kind::of(cell) != Kind::Text {
        return None;
    }
    let grouped = with_a_plain_minus(cell).replace(SPACES, ",");
    (Kind::of(&grouped) == Kind::Number && !cell.contains(',')).then(|| grouped.replace(',', ""))
}

/// The cell with a decimal point and without groups, if it is a number under the decimal comma.
fn with_a_point(cell: &str) -> Option<String> {
    let unsigned = cell.trim_start_matches(['-', '+']);
    let sign = &cell[..cell.len() - unsigned.len()];
    let currency: String = unsigned.matches(CURRENCIES).collect();
    let percent = if unsigned.ends_with('%') { "%" } else { "" };
    let digits = unsigned.trim_end_matches('%').trim_matches(CURRENCIES).trim();
    let (whole, fraction) = digits.split_once(',').map_or((digits, None), |(whole, rest)| (whole, Some(rest)));

    let groups: Vec<_> = whole.split(GROUP_SEPARATORS).collect();
    let (first, others) = groups.split_first()?;
    let starts_well = others.is_empty() || first.len() <= 3 && !first.starts_with('0');
    let is_grouped_well = starts_well && others.iter().all(|group| group.len() == 3);
    if !is_grouped_well || !groups.iter().copied().chain(fraction).all(is_digits) {
        return None;
    }
    let point = if fraction.is_some() { "." } else { "" };
    Some([sign, &currency, &groups.concat(), point, fraction.unwrap_or_default(), percent].concat())
}

/// A cell, with the number of its row.
type Example = Option<(u64, String)>;

/// What one column's cells say about its numbers.
#[derive(Clone, Default)]
pub struct Evidence {
    cells: u64,
    numbers: u64,
    /// Those of them that have a comma.
    commas: u64,
    /// Those of them that are only untidy, such as `1 500`.
    untidy: u64,
    /// Whether one of those has more than plain spaces, which phone numbers have too.
    is_plainly_untidy: bool,
    /// A cell such as `1,2,3` shows that the commas part a list.
    has_lists: bool,
    needs_comma: Example,
    needs_point: Example,
    /// Such as `1,234`.
    fits_both: Example,
}

/// What the rest of a file says about its numbers.
#[derive(Clone, Copy)]
pub struct Context {
    pub told: Option<Decimals>,
    /// Nothing for a workbook, whose own numbers have been written with a point.
    pub delimiter: Option<u8>,
    pub has_decimal_commas: bool,
}

impl Evidence {
    pub fn add(&mut self, row: u64, cell: &str) {
        self.cells += 1;
        if cell.starts_with(char::is_alphabetic) {
            return;
        }
        if tidied(cell).is_some() {
            self.numbers += 1;
            self.untidy += 1;
            self.is_plainly_untidy |= !cell.contains(' ');
            return;
        }
        if !cell.contains([',', '.']) {
            self.numbers += u64::from(!cell.contains(char::is_alphabetic));
            return;
        }
        let fits_point = Kind::of(cell) == Kind::Number && !cell.trim_start_matches('-').starts_with("0,");
        let example = match (Decimals::Comma.plain(cell).is_some(), fits_point) {
            (true, true) => &mut self.fits_both,
            (false, true) => &mut self.needs_point,
            (true, false) if cell.contains(',') => &mut self.needs_comma,
            (true, false) => &mut None,
            (false, false) => {
                self.has_lists |= cell.contains(',') && cell.chars().all(|c| c.is_ascii_digit() || c == ',');
                return;
            }
        };
        example.get_or_insert_with(|| (row, cell.into()));
        self.numbers += 1;
        self.commas += u64::from(cell.contains(','));
    }

    fn is_of_numbers(&self) -> bool {
        2 * self.numbers > self.cells && !self.has_lists
    }

    pub fn has_decimal_commas(&self, delimiter: Option<u8>) -> bool {
        self.may_have_decimal_commas() && !self.has_stray_commas(delimiter)
    }

    pub fn may_have_decimal_commas(&self) -> bool {
        self.is_of_numbers() && self.needs_comma.is_some()
    }

    /// In a file whose cells commas part, a few such as `2,2` among whole numbers are more likely lists.
    fn has_stray_commas(&self, delimiter: Option<u8>) -> bool {
        delimiter == Some(b',') && 5 * self.commas < self.numbers
    }

    /// How to read the cells; nothing if they stay as they are.
    pub fn verdict(&self, context: Context) -> Result<Option<Decimals>> {
        let needs_tidying =
            self.is_of_numbers() && self.untidy > 0 && (self.is_plainly_untidy || self.untidy < self.numbers);
        Ok(Some(self.decimals(context)?).filter(|&decimals| decimals == Decimals::Comma || needs_tidying))
    }

    fn decimals(&self, context: Context) -> Result<Decimals> {
        if !self.is_of_numbers() || self.needs_comma.is_none() && self.fits_both.is_none() {
            return Ok(Decimals::Point);
        }
        let is_workbook = context.delimiter.is_none();
        match (&self.needs_comma, &self.needs_point, &self.fits_both, context.told) {
            (None, Some(_), ..) => Ok(Decimals::Point),
            (None, ..) if is_workbook => Ok(Decimals::Point),
            (.., Some(told)) => Ok(told),
            _ if self.has_stray_commas(context.delimiter) && !context.has_decimal_commas => Ok(Decimals::Point),
            (Some(comma), Some(point), ..) => {
                Err(doubt(comma, &format!("has a decimal comma, but {} a point", point.1)))
            }
            (Some(_), None, Some(both), _) if is_workbook => Err(doubt(both, "can be read two ways")),
            (Some(_), ..) => Ok(Decimals::Comma),
            // Where the comma parts decimals, Excel parts cells with a semicolon.
            (None, None, Some(both), _) if context.has_decimal_commas || context.delimiter == Some(b';') => {
                Err(doubt(both, "can be read two ways"))
            }
            _ => Ok(Decimals::Point),
        }
    }
}

fn doubt((row, cell): &(u64, String), problem: &str) -> Error {
    in_doubt(format!("the number {cell} in row {row} {problem}"), "decimals", ["comma", "point"])
}
