//! One tenant's uploads: their rows in the index's table, and their entries in `facetsync_uploads`.
//!
//! It has a connection of its own. Dropping it closes that, which undoes whatever has not been committed.

use std::time::Duration;

use serde::Serialize;
use sqlx::{AssertSqlSafe, Execute, Executor, MySql, MySqlConnection};
use utoipa::ToSchema;

use super::column::{Column, Kind, is_table};
use super::db::{Db, TextRow, binary, identifier, string, within};
use super::insert::require_an_exact_fit;
use super::table::Table;
use crate::error::{Error, Result};
use crate::model::row::{MAX_TENANT_BYTES, SINGLE_TENANT, Tenant};
use crate::model::upload::SheetHeaders;
use crate::model::{HashSet, fingerprint, to_json};

/// Deleting an upload of millions of rows is one statement.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(3600);
const LOCK_SECONDS: u32 = 600;

#[derive(Debug, Serialize, ToSchema)]
pub struct Upload {
    pub name: String,
    /// Null where the index has no `upload_column` to tell by.
    pub rows: Option<u64>,
    pub headers: Vec<String>,
}

pub struct TenantUploads {
    connection: MySqlConnection,
    pub table: Table,
    pub tenant: String,
    /// The place of its JSON column.
    json: usize,
    schema: String,
    /// Its prefix, index and tenant, as SQL values.
    key: [String; 3],
    /// Holds for the tenant's rows in the index's table.
    of_tenant: String,
}

impl TenantUploads {
    pub async fn open(db: &Db, table: Table, tenant: &str) -> Result<Self> {
        let tenant = &*table.schema.tenant_type.spell(tenant, &table.schema.values);
        let no_json = || Error::Invalid("an upload needs an index that has a json_column".into());
        let json = table.json.ok_or_else(no_json)?;
        let of_tenant = match table.tenant.map(|place| &table.columns[place]) {
            Some(column) if tenant.len() <= MAX_TENANT_BYTES => {
                require_an_exact_fit(column, "tenant", tenant)?;
                is_exactly(column, tenant)
            }
            Some(_) => return Err(Error::Invalid(format!("a tenant has at most {MAX_TENANT_BYTES} bytes"))),
            None if table.only_tenant() == Some(Tenant::named(tenant)) => "TRUE".into(),
            None => return Err(Error::Invalid(format!("the index has a single tenant, which is {SINGLE_TENANT:?}"))),
        };
        let key = [db.prefix.as_str(), &table.settings.config.name, tenant].map(binary);
        let connection = db.pool.acquire().await?.detach();
        Ok(Self { connection, table, tenant: tenant.into(), json, schema: db.schema().into(), key, of_tenant })
    }

    pub fn json_column(&self) -> &Column {
        &self.table.columns[self.json]
    }

    /// Starts the transaction, once any other change to the tenant's uploads has ended.
    pub async fn begin(&mut self) -> Result<()> {
        let name = self.table.name.clone();
        let can_roll_back = format!(
            "SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e USING (engine) \
             WHERE {} AND e.transactions = 'YES'",
            is_table(&name)
        );
        if self.select(can_roll_back).await?.is_empty() {
            let message = format!("{name} cannot roll back a failed import; run ALTER TABLE … ENGINE = InnoDB");
            return Err(Error::Setup(message));
        }
        let lock = format!("SELECT GET_LOCK('facetsync {}', {LOCK_SECONDS})", fingerprint(&(&self.schema, &self.key)));
        if self.select(lock).await?.iter().all(|row| row.number(0) == 0) {
            return Err(Error::Timeout(format!(
                "another import for this tenant was still running after {LOCK_SECONDS} s"
            )));
        }
        // A delete would otherwise lock every row that it passes, other tenants' too. A statement binlog forbids this level.
        if self.select("SELECT @@binlog_format".into()).await?.iter().all(|row| row.text(0) != "STATEMENT") {
            self.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED".into()).await?;
        }
        self.run("BEGIN".into()).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run("COMMIT".into()).await.map(drop)
    }

    /// The oldest first. Where rows say which upload they are of, it lists exactly the uploads that have rows.
    pub async fn list(&mut self) -> Result<Vec<Upload>> {
        let entries = self.select(format!("SELECT name, headers {} ORDER BY id", self.entries())).await?;
        let upload = |entry: &TextRow| {
            let headers = SheetHeaders::new(0, "", &entry.text(1)).headers.into_iter().map(String::from).collect();
            (entry.text(0), Upload { name: entry.text(0), rows: None, headers })
        };
        let mut uploads: indexmap::IndexMap<_, _> = entries.iter().map(upload).collect();
        let Some(column) = self.table.upload_column() else { return Ok(uploads.into_values().collect()) };

        let name = as_bytes(column);
        let counts = format!("SELECT {name}, COUNT(*) {} AND {name} <> '' GROUP BY 1 ORDER BY 1", self.live_rows());
        for count in self.select(counts).await? {
            let unlisted = Upload { name: count.text(0), rows: None, headers: Vec::new() };
            uploads.entry(count.text(0)).or_insert(unlisted).rows = Some(count.number(1));
        }
        Ok(uploads.into_values().filter(|upload| upload.rows.is_some()).collect())
    }

    /// The names of the entries; with a checksum, of those that were imported from such a file.
    pub async fn names(&mut self, checksum: Option<&str>) -> Result<HashSet<String>> {
        let condition = checksum.map_or("TRUE".into(), |checksum| format!("checksum = {}", binary(checksum)));
        let entries = self.select(format!("SELECT name {} AND {condition}", self.entries())).await?;
        Ok(entries.iter().map(|entry| entry.text(0)).collect())
    }

    /// Nothing where the index has no `upload_column` to tell by.
    pub async fn has_rows_of(&mut self, upload: &str) -> Result<Option<bool>> {
        let Some(column) = self.table.upload_column() else { return Ok(None) };
        self.has_a_row(is_exactly(column, upload)).await.map(Some)
    }

    pub async fn has_one_of(&mut self, documents: &[String]) -> Result<bool> {
        let column = self.json_column();
        let is_equal = |document: &String| match column.kind {
            Kind::Json => format!("{} = CAST({} AS JSON)", identifier(&column.name), string(document)),
            _ => format!("{} = {}", as_bytes(column), binary(document)),
        };
        self.has_a_row(documents.iter().map(is_equal).collect::<Vec<_>>().join(" OR ")).await
    }

    async fn has_a_row(&mut self, condition: String) -> Result<bool> {
        Ok(!self.select(format!("SELECT 1 {} AND ({condition}) LIMIT 1", self.live_rows())).await?.is_empty())
    }

    /// Returns how many they were.
    pub async fn delete_rows(&mut self, column: &Column, upload: &str) -> Result<u64> {
        let table = &self.table.name;
        self.run(format!("DELETE FROM {table} WHERE {} AND {}", self.of_tenant, is_exactly(column, upload))).await
    }

    /// Returns whether there was one.
    pub async fn delete_entry(&mut self, upload: &str) -> Result<bool> {
        // Deleting a row that is not there would lock the gap, and so hold up other tenants' imports.
        let found = self.select(format!("SELECT id {} AND name = {}", self.entries(), binary(upload))).await?;
        let Some(entry) = found.first() else { return Ok(false) };
        Ok(self.run(format!("DELETE FROM facetsync_uploads WHERE id = {}", entry.number(0))).await? > 0)
    }

    pub async fn put_entry(&mut self, upload: &str, headers: &[String], checksum: &str) -> Result<()> {
        self.delete_entry(upload).await?;
        let values = [binary(upload), string(&to_json(&headers)), binary(checksum)];
        let columns = "prefix, index_name, tenant, name, headers, checksum";
        let values = [self.key.as_slice(), &values].concat().join(", ");
        self.run(format!("INSERT INTO facetsync_uploads ({columns}) VALUES ({values})")).await.map(drop)
    }

    fn entries(&self) -> String {
        let [prefix, index, tenant] = &self.key;
        format!("FROM facetsync_uploads WHERE prefix = {prefix} AND index_name = {index} AND tenant = {tenant}")
    }

    /// The tenant's rows but for those that count as deleted.
    fn live_rows(&self) -> String {
        let is_live = self.table.soft_delete_column().map_or("TRUE".into(), |column| {
            format!("COALESCE(CAST({} AS CHAR), '0') REGEXP '^(0+([.]0+)?$|0000-00-00)'", column.expression())
        });
        format!("FROM {} WHERE {} AND {is_live}", self.table.name, self.of_tenant)
    }

    pub(super) async fn select(&mut self, sql: String) -> Result<Vec<TextRow>> {
        let rows = within(STATEMENT_TIMEOUT, self.connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql)))).await?;
        Ok(rows.into_iter().map(TextRow).collect())
    }

    async fn run(&mut self, sql: String) -> Result<u64> {
        self.execute(sqlx::raw_sql(AssertSqlSafe(sql))).await
    }

    /// Returns how many rows it changed.
    pub(super) async fn execute<'q>(&mut self, statement: impl Execute<'q, MySql> + 'q) -> Result<u64> {
        Ok(within(STATEMENT_TIMEOUT, self.connection.execute(statement)).await?.rows_affected())
    }
}

/// A collation may take `acme` for `ACME`, which is another tenant. The first comparison lets MySQL use an index.
fn is_exactly(column: &Column, value: &str) -> String {
    let Some(literal) = column.literal(value) else { return "FALSE".into() };
    let is_equal = format!("{} = {literal}", identifier(&column.name));
    match column.kind {
        Kind::Integer { .. } if literal != value => "FALSE".into(),
        Kind::Integer { .. } | Kind::Binary { .. } | Kind::Uuid => is_equal,
        _ => format!("{is_equal} AND {} = {}", as_bytes(column), binary(value)),
    }
}

/// The column's text in UTF-8.
fn as_bytes(column: &Column) -> String {
    format!("CAST(CONVERT({} USING utf8mb4) AS BINARY)", identifier(&column.name))
}
