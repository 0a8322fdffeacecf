//! A pool of connections on which nothing waits for ever.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use sqlx::mysql::{MySqlPoolOptions, MySqlQueryResult, MySqlRow};
use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Execute, Executor, MySql, MySqlConnection, MySqlPool, Row};

use super::charset::Charset;
use super::url::MySqlUrl;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::model::table_name::TableName;
use crate::mysql::error::{MySqlError, is_lock_timeout, mysql_code};

pub const WORKER_TABLES: [&str; 5] =
    ["facetsync_leases", "facetsync_checkpoints", "facetsync_tenants", "facetsync_requests", "facetsync_outbox"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_WAIT_SECONDS: u32 = 30;
const CONNECTIONS: u32 = 8;
/// Every session variable that our statements rely on, since the server's defaults may be anything.
const SESSION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ WRITE; \
    SET autocommit = 1, completion_type = 'NO_CHAIN', \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES', \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, \
    sql_quote_show_create = 1, wait_timeout = 3600";

#[derive(Clone)]
pub struct Db {
    pub pool: MySqlPool,
    pub(super) url: MySqlUrl,
    /// `redis.prefix`, which keys our rows in the worker's tables.
    pub prefix: String,
    pub is_mariadb: bool,
    pub version: [u32; 2],
    /// Whether it takes the names of tables and databases in any case.
    pub ignores_case: bool,
    /// By name.
    pub(super) charsets: Arc<Mutex<HashMap<String, Arc<Charset>>>>,
    pub replica: Option<Arc<Db>>,
}

impl Db {
    /// To the primary, and to its replica if one is configured.
    pub async fn connect(config: &Config) -> Result<Self> {
        let mut db = Self::connect_primary(config).await?;
        if let Some(url) = MySqlUrl::of_replica(&config.mysql, &db.url)? {
            let replica = Self::open(url, &db.prefix).await;
            db.replica = Some(replica.map_err(|error| Error::Setup(format!("mysql.replica_url: {error}")))?.into());
        }
        Ok(db)
    }

    pub async fn connect_primary(config: &Config) -> Result<Self> {
        Self::open(MySqlUrl::new(&config.mysql)?, &config.redis.prefix).await
    }

    async fn open(url: MySqlUrl, prefix: &str) -> Result<Self> {
        let options = url.for_queries();
        // The pool would retry a refused connection and report only a time-out.
        let about = within(CONNECT_TIMEOUT, async {
            let mut first = options.connect().await?;
            let about = first.fetch_one("SELECT VERSION(), @@lower_case_table_names").await?;
            first.close().await.map(|()| TextRow(about))
        })
        .await?;
        let version = about.text(0);
        let is_mariadb = version.contains("MariaDB");
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        let numbers = [(); 2].map(|()| numbers.next().unwrap_or(0));
        if numbers < if is_mariadb { [10, 5] } else { [5, 7] } {
            return Err(Error::Setup(format!(
                "MySQL {version} is not supported; use MySQL 5.7 or MariaDB 10.5 or later"
            )));
        }
        Ok(Self {
            pool: open_pool(&url, is_mariadb, CONNECTIONS),
            url,
            prefix: prefix.into(),
            is_mariadb,
            version: numbers,
            ignores_case: about.number(1) != 0,
            charsets: Arc::default(),
            replica: None,
        })
    }

    /// The same servers through pools of their own, so that their user never waits for anybody else's connections.
    pub fn with_own_pool(&self, connections: u32) -> Self {
        let replica = self.replica.as_ref().map(|replica| replica.with_own_pool(connections).into());
        Self { pool: open_pool(&self.url, self.is_mariadb, connections), replica, ..self.clone() }
    }

    /// The server that the indexed tables and their changes are read from.
    pub fn source(&self) -> &Self {
        self.replica.as_deref().unwrap_or(self)
    }

    /// The name of a table or a database in the one spelling by which we know it.
    pub fn as_stored(&self, name: &str) -> String {
        if self.ignores_case { name.to_lowercase() } else { name.into() }
    }

    /// `SHOW CREATE TABLE` needs no more than SELECT on the table, which is not so for all of `information_schema`.
    pub async fn create_statement(&self, name: &TableName) -> Result<String> {
        // The stream asks this, and every index waits with it.
        let sql =
            format!("SET lock_wait_timeout = 2; SHOW CREATE TABLE {name}; SET lock_wait_timeout = {LOCK_WAIT_SECONDS}");
        match self.select_one(sql).await {
            Err(error) if is_lock_timeout(&error) => {
                Err(Error::Setup(format!("{name} is locked, as during a restore")))
            }
            row => Ok(row?.text(1)),
        }
    }

    pub fn schema(&self) -> &str {
        &self.url.database
    }

    /// Runs a query whose names went through [`identifier`] and whose values through [`binary`] or [`string`].
    pub async fn select(&self, sql: impl Into<String>) -> Result<Vec<TextRow>> {
        Ok(self.select_up_to(sql.into(), usize::MAX).await?.rows)
    }

    /// Like [`Self::select`], but it stops reading once the rows take over `max_bytes`.
    pub async fn select_up_to(&self, sql: String, max_bytes: usize) -> Result<Selection> {
        let selecting = async {
            let mut borrowed = Borrowed(Some(self.pool.acquire().await?));
            let mut stream = borrowed.connection().fetch(sqlx::raw_sql(AssertSqlSafe(sql)));
            let mut selection = Selection::default();
            while let Some(row) = stream.try_next().await? {
                if selection.bytes > max_bytes {
                    return Ok::<_, Error>(Selection { is_cut_short: true, ..selection });
                }
                let row = TextRow(row);
                selection.bytes += row.size();
                selection.rows.push(row);
            }
            drop(stream);
            borrowed.give_back();
            Ok(selection)
        };
        within(QUERY_TIMEOUT, selecting).await
    }

    pub async fn execute<'q>(&self, statement: impl Execute<'q, MySql> + 'q) -> Result<MySqlQueryResult> {
        let executing = async {
            let mut borrowed = Borrowed(Some(self.pool.acquire().await?));
            let done = borrowed.connection().execute(statement).await?;
            borrowed.give_back();
            Ok::<_, Error>(done)
        };
        within(QUERY_TIMEOUT, executing).await
    }

    pub async fn select_one(&self, sql: impl Into<String>) -> Result<TextRow> {
        self.select(sql).await?.into_iter().next().ok_or(sqlx::Error::RowNotFound.into())
    }

    /// A global variable; nothing where this server has none of that name.
    pub async fn variable(&self, name: &str) -> Result<Option<String>> {
        let rows = self.select(format!("SHOW GLOBAL VARIABLES LIKE '{name}'")).await?;
        Ok(rows.first().map(|row| row.text(1)))
    }

    pub async fn uptime(&self) -> Result<Duration> {
        Ok(Duration::from_secs(self.select_one("SHOW GLOBAL STATUS LIKE 'Uptime'").await?.number(1)))
    }

    /// Fails unless the worker's own tables take writes. It changes no row.
    pub(crate) async fn require_writable(&self) -> Result<()> {
        for table in WORKER_TABLES {
            let nothing = format!(
                "INSERT INTO {table} SELECT * FROM {table} WHERE FALSE; UPDATE {table} SET prefix = '' WHERE FALSE; DELETE FROM {table} WHERE FALSE"
            );
            match self.select(nothing).await {
                Err(Error::MySql(MySqlError(error))) if mysql_code(&error) == Some(1142) => {
                    let schema = identifier(self.schema());
                    return Err(Error::Setup(format!(
                        "MySQL: {error}; run GRANT SELECT, INSERT, UPDATE, DELETE ON {schema}.{table} TO the user"
                    )));
                }
                outcome => outcome?,
            };
        }
        Ok(())
    }
}

fn open_pool(url: &MySqlUrl, is_mariadb: bool, connections: u32) -> MySqlPool {
    let time_limit = if is_mariadb { "max_statement_time" } else { "max_execution_time" };
    MySqlPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(QUERY_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move { Ok(about.idle_for < Duration::from_secs(3) || connection.ping().await.is_ok()) })
        })
        .after_connect(move |connection, _| {
            let settings =
                AssertSqlSafe(format!("{SESSION}, lock_wait_timeout = {LOCK_WAIT_SECONDS}, {time_limit} = 0"));
            Box::pin(async move { connection.execute(sqlx::raw_sql(settings)).await.map(drop) })
        })
        .connect_lazy_with(url.for_queries())
}

/// A connection that is closed unless it is given back. One that was left in the middle of a reply would hang in the
/// pool, and one whose statement failed may be in a transaction.
struct Borrowed(Option<PoolConnection<MySql>>);

impl Borrowed {
    fn connection(&mut self) -> &mut MySqlConnection {
        self.0.as_mut().expect("only giving it back takes it")
    }

    fn give_back(mut self) {
        self.0 = None;
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            drop(connection.detach());
        }
    }
}

#[derive(Default)]
pub struct Selection {
    pub rows: Vec<TextRow>,
    pub bytes: usize,
    /// More rows were to come.
    pub is_cut_short: bool,
}

/// A row of the text protocol, where every value is its text.
pub struct TextRow(pub(super) MySqlRow);

impl TextRow {
    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.0.try_get_unchecked(column).ok().flatten()
    }

    fn size(&self) -> usize {
        (0..self.0.len()).filter_map(|column| self.bytes(column)).map(<[u8]>::len).sum()
    }

    /// Empty for NULL.
    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column).unwrap_or_default()).into_owned()
    }

    /// Zero for NULL.
    pub fn number(&self, column: usize) -> u64 {
        self.text(column).parse().unwrap_or(0)
    }
}

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A literal in hexadecimal, which means the same in every SQL mode.
pub fn binary(bytes: impl AsRef<[u8]>) -> String {
    format!("X'{}'", hex::encode(bytes))
}

/// A text literal that compares by the collation of the column beside it.
pub fn string(text: &str) -> String {
    format!("_utf8mb4 {}", binary(text))
}

pub async fn within<T, E: Into<Error>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| {
        Error::Timeout(format!("MySQL did not answer within {} s; check the server and mysql.url", limit.as_secs()))
    };
    tokio::time::timeout(limit, work).await.map_err(late)?.map_err(Into::into)
}
