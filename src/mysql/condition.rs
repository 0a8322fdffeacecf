//! The `WHERE` clauses that find a table's rows by tenant and by key. A collation may let in other rows too.

use super::column::{Column, Kind};
use super::db::identifier;
use super::table::Table;
use crate::error::{Error, Result};
use crate::model::row::{RowKey, Tenant};
use crate::model::schema::split_id;
use crate::model::{HashMap, Text};

pub const EVERY_ROW: &str = "TRUE";
const NO_ROW: &str = "FALSE";
/// MySQL reads this many ids in a row faster as a range than as a list.
const MIN_RANGE: usize = 3;

/// A row's values in some columns.
pub type Tuple = Vec<Text>;

/// No condition finds the rows that have no usable tenant.
pub fn has_tenant(table: &Table, tenant: &Tenant) -> Option<String> {
    let Tenant::Named(name) = tenant else { return None };
    Some(match table.tenant {
        Some(place) => compares(&table.columns[place], "=", name),
        None if table.only_tenant().as_ref() == Some(tenant) => EVERY_ROW.into(),
        None => NO_ROW.into(),
    })
}

/// Where ids are unique, it finds them under any tenant.
pub fn has_key(table: &Table, keys: &[&RowKey]) -> String {
    if !table.keys.id_needs_tenant {
        return has_id(table, keys.iter().map(|key| key.id.as_str()));
    }
    let mut ids_by_tenant: HashMap<&Tenant, Vec<&str>> = HashMap::default();
    for key in keys {
        ids_by_tenant.entry(&key.tenant).or_default().push(&key.id);
    }
    let of_tenant =
        |(tenant, ids)| format!("{} AND {}", has_tenant(table, tenant).unwrap_or(EVERY_ROW.into()), has_id(table, ids));
    any_of(ids_by_tenant.into_iter().map(of_tenant).collect())
}

fn has_id<'a>(table: &Table, ids: impl IntoIterator<Item = &'a str>) -> String {
    let tuples: Vec<_> = ids.into_iter().filter_map(|id| split_id(id, table.ids.len())).collect();
    is_among_tuples(table, &table.ids, &tuples)
}

/// Spelled out, since not every server finds `(a, b) IN (…)` in an index.
pub fn is_among_tuples(table: &Table, places: &[usize], tuples: &[Tuple]) -> String {
    let Some((&last_place, first_places)) = places.split_last() else { return NO_ROW.into() };
    let mut ends_by_start: HashMap<&[Text], Vec<&Text>> = HashMap::default();
    for (end, start) in tuples.iter().filter_map(|tuple| tuple.split_last()) {
        ends_by_start.entry(start).or_default().push(end);
    }
    let with_start =
        |(start, ends)| all_equal(table, first_places, start) + &is_among(&table.columns[last_place], ends);
    any_of(ends_by_start.into_iter().map(with_start).collect())
}

/// Holds for the rows that follow the tuple in the order of these columns.
pub fn is_after(table: &Table, places: &[usize], tuple: &Tuple) -> Result<String> {
    // No row would follow such a key, and a walk would take that for the end.
    if places.iter().zip(tuple).any(|(&place, value)| table.columns[place].literal(value).is_none()) {
        return Err(Error::Setup(format!(
            "{} has the key {tuple:?}, which its columns' types do not allow",
            table.name
        )));
    }
    let differs_first_at =
        |nth: usize| all_equal(table, &places[..nth], tuple) + &compares(&table.columns[places[nth]], ">", &tuple[nth]);
    Ok(any_of((0..places.len()).map(differs_first_at).collect()))
}

/// Each comparison is followed by `AND`.
fn all_equal(table: &Table, places: &[usize], values: &[Text]) -> String {
    places.iter().zip(values).map(|(&place, value)| compares(&table.columns[place], "=", value) + " AND ").collect()
}

fn compares(column: &Column, operator: &str, value: &str) -> String {
    column.literal(value).map_or(NO_ROW.into(), |literal| format!("{} {operator} {literal}", identifier(&column.name)))
}

fn is_among(column: &Column, values: Vec<&Text>) -> String {
    let name = identifier(&column.name);
    let mut conditions = Vec::new();
    let mut listed = Vec::new();
    if matches!(column.kind, Kind::Integer { .. }) {
        let mut numbers: Vec<i128> = values.into_iter().filter_map(|value| value.parse().ok()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        for run in numbers.chunk_by(|number, next| number + 1 == *next) {
            match run {
                [first, .., last] if run.len() >= MIN_RANGE => {
                    conditions.push(format!("{name} BETWEEN {first} AND {last}"))
                }
                _ => listed.extend(run.iter().map(i128::to_string)),
            }
        }
    } else {
        listed.extend(values.into_iter().filter_map(|value| column.literal(value)));
    }
    if !listed.is_empty() {
        conditions.push(format!("{name} IN ({})", listed.join(",")));
    }
    any_of(conditions)
}

fn any_of(conditions: Vec<String>) -> String {
    if conditions.is_empty() { NO_ROW.into() } else { format!("({})", conditions.join(" OR ")) }
}
