//! Adds documents to an index's table.

use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::column::{Column, Kind, is_table, place_of};
use super::db::{identifier, string};
use super::error::{MySqlError, mysql_code};
use super::uploads::TenantUploads;
use crate::error::{Error, Result};
use crate::transfer::refusal::Refusal;

const ER_NO_DEFAULT_FOR_FIELD: u16 = 1364;

pub struct Insertion {
    head: String,
    /// One row's values, with placeholders for the document and for an id that is made here.
    row: String,
    made_id: Option<UuidForm>,
}

/// How an id column holds a UUID.
#[derive(Clone, Copy)]
enum UuidForm {
    Bytes,
    Hex,
    Hyphenated,
}

impl Insertion {
    /// `values` are for the table's other columns.
    pub async fn prepare(uploads: &mut TenantUploads, upload: &str, values: &[(String, String)]) -> Result<Self> {
        let made_id = uuid_form(uploads).await?;
        let table = &uploads.table;
        let mut cells = vec![(uploads.json_column(), "?".to_owned())];
        if let Some(form) = made_id {
            cells.push((
                &table.columns[table.ids[0]],
                if matches!(form, UuidForm::Bytes) { "UNHEX(?)" } else { "?" }.into(),
            ));
        }
        if let Some(column) = table.tenant.map(|place| &table.columns[place]) {
            cells.push((column, literal(column, &uploads.tenant)));
        }
        if let Some(column) = table.upload_column() {
            require_an_exact_fit(column, "upload", upload)?;
            cells.push((column, literal(column, upload)));
        }
        for (name, value) in values {
            let column = place_of(&table.columns, name).map(|place| &table.columns[place]);
            let Some(column) = column.filter(|column| cells.iter().all(|(filled, _)| filled.name != column.name))
            else {
                let message = format!("the table has no column {name:?} that is left to `set`");
                return Err(Refusal::new("invalid_query", message).into());
            };
            cells.push((column, string(value)));
        }
        let names: Vec<_> = cells.iter().map(|(column, _)| identifier(&column.name)).collect();
        let row: Vec<_> = cells.into_iter().map(|(_, value)| value).collect();
        let head = format!("INSERT INTO {} ({}) VALUES ", table.name, names.join(", "));
        Ok(Self { head, row: format!("({})", row.join(", ")), made_id })
    }

    pub async fn add(&self, uploads: &mut TenantUploads, documents: &[String]) -> Result<()> {
        let sql = [self.head.clone(), vec![self.row.as_str(); documents.len()].join(",")].concat();
        let mut insert = sqlx::query(AssertSqlSafe(sql));
        for document in documents {
            insert = insert.bind(document);
            // These rise with time, so the rows keep their order.
            match self.made_id {
                Some(UuidForm::Hyphenated) => insert = insert.bind(Uuid::now_v7().hyphenated().to_string()),
                Some(_) => insert = insert.bind(Uuid::now_v7().simple().to_string()),
                None => {}
            }
        }
        uploads.execute(insert).await.map(drop).map_err(explained)
    }
}

/// Nothing if MySQL makes the ids, or if no UUID fits their column.
async fn uuid_form(uploads: &mut TenantUploads) -> Result<Option<UuidForm>> {
    let [only] = uploads.table.ids[..] else { return Ok(None) };
    let id = uploads.table.columns[only].clone();
    let sql = format!(
        "SELECT character_maximum_length FROM information_schema.columns \
         WHERE {} AND column_name = {} AND column_default IS NULL AND extra = ''",
        is_table(&uploads.table.name),
        string(&id.name)
    );
    let length = uploads.select(sql).await?.first().map(|row| row.number(0));
    Ok(match (id.kind, length) {
        (Kind::Binary { .. }, Some(16)) => Some(UuidForm::Bytes),
        (Kind::Text { .. }, Some(32..36)) => Some(UuidForm::Hex),
        (Kind::Text { .. }, Some(36..)) | (Kind::Uuid, Some(_)) => Some(UuidForm::Hyphenated),
        _ => None,
    })
}

/// The rows must come back under the very name that was given: `007` would become tenant `7`.
pub(super) fn require_an_exact_fit(column: &Column, what: &str, value: &str) -> Result<()> {
    let is_exact = |literal: String| match column.kind {
        Kind::Integer { .. } => literal == value,
        Kind::Binary { length } => !value.contains(char::is_uppercase) && [0, value.len() / 2].contains(&length),
        _ => value.trim_end() == value,
    };
    if column.literal(value).is_some_and(is_exact) {
        return Ok(());
    }
    let message = format!("the {what} {value:?} does not fit the column {}, which is {}", column.name, column.declared);
    Err(Refusal::new("invalid_query", message).into())
}

/// A conversion would put `?` for what a text column cannot hold; an insert refuses it.
fn literal(column: &Column, value: &str) -> String {
    column.literal(value).filter(|_| !matches!(column.kind, Kind::Text { .. })).unwrap_or_else(|| string(value))
}

/// What the table itself refuses is no outage.
fn explained(error: Error) -> Error {
    let Error::MySql(MySqlError(cause)) = &error else { return error };
    let Some(refusal) = cause.as_database_error() else { return error };
    let message = format!("MySQL refuses a row: {}", refusal.message());
    if mysql_code(cause) == Some(ER_NO_DEFAULT_FOR_FIELD) {
        return Refusal::new("refused_by_table", message).settled_by("set", ["COLUMN=VALUE"]).into();
    }
    let is_about_data = refusal.code().is_some_and(|state| state.starts_with("22") || state.starts_with("23"));
    if is_about_data { Refusal::new("refused_by_table", message).into() } else { error }
}
