//! Adds documents to an index's table, all or nothing.

use sqlx::{AssertSqlSafe, MySql, Transaction};

use super::column::{Kind, place_of};
use super::db::{Db, identifier, string};
use super::table::Table;
use crate::error::{Error, Result};
use crate::model::row::{MAX_TENANT_BYTES, SINGLE_TENANT};
use crate::mysql::error::mysql_code;

/// Dropping it without [`Self::commit`] adds nothing.
pub struct Insertion {
    transaction: Transaction<'static, MySql>,
    head: String,
    /// One row's values, with a placeholder for the document.
    row: String,
}

impl Insertion {
    /// `values` are for the table's other columns.
    pub async fn begin(db: &Db, table: &Table, tenant: &str, values: &[(String, String)]) -> Result<Self> {
        let name = &table.config.table;
        let mut cells = vec![(table.json, "?".to_owned())];
        match table.tenant {
            Some(place) => cells.push((place, tenant_literal(table, place, tenant)?)),
            None if tenant == SINGLE_TENANT => {}
            None => return Err(Error::Invalid(format!("the index has a single tenant; use --tenant {SINGLE_TENANT}"))),
        }
        for (column, value) in values {
            let unknown = || Error::Invalid(format!("the table `{name}` has no column {column:?}; check --set"));
            cells.push((place_of(&table.columns, column).ok_or_else(unknown)?, string(value)));
        }
        let engine = format!(
            "SELECT e.transactions FROM information_schema.tables t JOIN information_schema.engines e USING (engine) \
             WHERE t.table_schema = {} AND t.table_name = {}",
            string(db.schema()),
            string(name)
        );
        if db.select_one(engine).await?.text(0) != "YES" {
            return Err(Error::Setup(format!(
                "`{name}` cannot roll back a failed import; run ALTER TABLE … ENGINE = InnoDB"
            )));
        }

        let transaction = db.pool.begin().await?;
        let (columns, row): (Vec<_>, Vec<_>) =
            cells.into_iter().map(|(place, value)| (identifier(&table.columns[place].name), value)).unzip();
        let head = format!("INSERT INTO {} ({}) VALUES ", identifier(name), columns.join(", "));
        Ok(Self { transaction, head, row: format!("({})", row.join(", ")) })
    }

    pub async fn add(&mut self, documents: &[String]) -> Result<()> {
        let sql = [self.head.clone(), vec![self.row.as_str(); documents.len()].join(",")].concat();
        let insert = documents.iter().fold(sqlx::query(AssertSqlSafe(sql)), |insert, document| insert.bind(document));
        insert.execute(&mut *self.transaction).await.map(drop).map_err(|error| match mysql_code(&error) {
            Some(1364) => Error::Invalid(format!("MySQL: {error}; give it one with --set COLUMN=VALUE")),
            _ => error.into(),
        })
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.transaction.commit().await?)
    }
}

/// The rows must come back under the very name that was given: `007` would become tenant `7`.
fn tenant_literal(table: &Table, place: usize, tenant: &str) -> Result<String> {
    let column = &table.columns[place];
    let is_exact = |literal: &String| match column.kind {
        Kind::Integer { .. } => literal == tenant,
        Kind::Binary { length } => !tenant.contains(char::is_uppercase) && [0, tenant.len() / 2].contains(&length),
        _ => tenant.trim_end() == tenant,
    };
    let literal = column.literal(tenant).filter(|literal| is_exact(literal) && tenant.len() <= MAX_TENANT_BYTES);
    // A conversion would put `?` for what the column cannot hold; an insert refuses it.
    let literal =
        literal.map(|literal| if matches!(column.kind, Kind::Text { .. }) { string(tenant) } else { literal });
    literal.ok_or_else(|| {
        Error::Invalid(format!("the tenant {tenant:?} does not fit `{}`, which is {}", column.name, column.declared))
    })
}
