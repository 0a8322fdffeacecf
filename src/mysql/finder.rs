//! Finds the columns that an index's settings name.

use super::column::{Column, Kind, place_of};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::table_name::TableName;
use crate::model::text::normalize;
use crate::model::value::fold;

/// Whether an item of `columns` may stand for several.
pub fn is_column_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

pub struct Finder<'a> {
    pub table: &'a TableName,
    pub columns: &'a [Column],
}

impl Finder<'_> {
    pub fn find(&self, setting: &str, name: &str, wanted: &str, fits: fn(&Kind) -> bool) -> Result<usize> {
        let table = self.table;
        match place_of(self.columns, name) {
            Some(place) if fits(&self.columns[place].kind) => Ok(place),
            Some(place) => Err(Error::Setup(format!(
                "{table}.`{name}` is {}, but `{setting}` must name {wanted} column",
                self.columns[place].declared
            ))),
            None => {
                let hint = if setting == "json_column" { ", or set it to false and list `columns`" } else { "" };
                Err(Error::Setup(format!("the table {table} has no column `{name}`; check `{setting}`{hint}")))
            }
        }
    }

    pub fn find_if_set(
        &self,
        setting: &str,
        name: &Option<String>,
        wanted: &str,
        fits: fn(&Kind) -> bool,
    ) -> Result<Option<usize>> {
        name.as_ref().map(|name| self.find(setting, name, wanted, fits)).transpose()
    }

    /// The columns that these names and patterns stand for, each once, with their fields.
    pub fn fields(&self, names: &[&String], json: Option<usize>) -> Result<Vec<(Text, usize)>> {
        let mut fields: Vec<(Text, usize)> = Vec::new();
        for name in names {
            let is_pattern = is_column_pattern(name) && place_of(self.columns, name).is_none();
            let places = match is_pattern {
                true => self.matching(&Pattern::new(name), json),
                false => vec![self.find("columns", name, "", |_| true)?],
            };
            for place in places {
                let own_name = &self.columns[place].name;
                let field = match json {
                    None => own_name.clone(),
                    Some(_) => format!("@{}", if is_pattern { own_name } else { name }),
                };
                let field = Text::from(normalize(&field));
                if fields.iter().all(|(known, _)| *known != field) {
                    fields.push((field, place));
                }
            }
        }
        Ok(fields)
    }

    fn matching(&self, pattern: &Pattern, json: Option<usize>) -> Vec<usize> {
        let fits = |name: &str| !name.is_empty() && pattern.matches(&fold(name));
        (0..self.columns.len()).filter(|&place| Some(place) != json && fits(&self.columns[place].name)).collect()
    }
}
