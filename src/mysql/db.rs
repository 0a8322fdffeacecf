//! A pool of connections on which nothing waits for ever.

use std::time::Duration;

use sqlx::mysql::{MySqlPoolOptions, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, MySqlPool, Row};

use super::url::MySqlUrl;
use crate::config::Config;
use crate::error::{Error, Result, mysql_code};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const SESSION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
    SET autocommit = 1, wait_timeout = 3600, sql_select_limit = 18446744073709551615";

#[derive(Clone)]
pub struct Db {
    pub pool: MySqlPool,
    pub(super) url: MySqlUrl,
    /// `redis.prefix`, which keys our rows in the worker's tables.
    pub prefix: String,
    pub is_mariadb: bool,
    pub version: [u32; 2],
}

impl Db {
    pub async fn connect(config: &Config) -> Result<Self> {
        let url = MySqlUrl::new(&config.mysql)?;
        let options = url.for_queries();
        // The pool would retry a refused connection and report only a time-out.
        let version: String = within(CONNECT_TIMEOUT, async {
            let mut first = options.connect().await?;
            let version = first.fetch_one("SELECT VERSION()").await?.try_get_unchecked(0)?;
            first.close().await.map(|()| version)
        })
        .await?;
        let is_mariadb = version.contains("MariaDB");
        let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
        let numbers = [(); 2].map(|()| numbers.next().unwrap_or(0));
        if numbers < if is_mariadb { [10, 5] } else { [5, 7] } {
            return Err(Error::Setup(format!(
                "MySQL {version} is not supported; use MySQL 5.7 or MariaDB 10.5 or later"
            )));
        }
        let pool = MySqlPoolOptions::new()
            .max_connections(8)
            .acquire_timeout(QUERY_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(async move { Ok(about.idle_for < Duration::from_secs(3) || connection.ping().await.is_ok()) })
            })
            .after_connect(|connection, _| Box::pin(async move { connection.execute(SESSION).await.map(drop) }))
            .connect_lazy_with(options);
        Ok(Self { pool, url, prefix: config.redis.prefix.clone(), is_mariadb, version: numbers })
    }

    pub fn schema(&self) -> &str {
        &self.url.database
    }

    /// Runs a query whose names went through [`identifier`] and whose values through [`binary`] or [`string`].
    pub async fn select(&self, sql: impl Into<String>) -> Result<Vec<TextRow>> {
        let rows = timed(self.pool.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql.into())))).await?;
        Ok(rows.into_iter().map(TextRow).collect())
    }

    pub async fn select_one(&self, sql: impl Into<String>) -> Result<TextRow> {
        self.select(sql).await?.into_iter().next().ok_or(Error::MySql(sqlx::Error::RowNotFound))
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
        for table in ["leases", "checkpoints", "tenants", "requests", "outbox"].map(|name| format!("facetsync_{name}"))
        {
            let nothing = format!(
                "INSERT INTO {table} SELECT * FROM {table} WHERE FALSE; UPDATE {table} SET prefix = '' WHERE FALSE; DELETE FROM {table} WHERE FALSE"
            );
            match self.select(nothing).await {
                Err(Error::MySql(error)) if mysql_code(&error) == Some(1142) => {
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

    /// Applies the embedded `migrations/`.
    pub async fn migrate(&self) -> Result<()> {
        let migrated = sqlx::migrate!().run(&self.pool).await;
        migrated.map_err(|error| {
            Error::Setup(format!("cannot migrate MySQL: {error}; the user needs CREATE on the database"))
        })
    }
}

/// A row of the text protocol, where every value is its text.
pub struct TextRow(MySqlRow);

impl TextRow {
    pub fn bytes(&self, column: usize) -> Option<&[u8]> {
        self.0.try_get_unchecked(column).ok().flatten()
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

pub async fn timed<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    within(QUERY_TIMEOUT, work).await
}

pub async fn within<T, E: Into<Error>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T> {
    let late = |_| {
        Error::Timeout(format!("MySQL did not answer within {} s; check the server and mysql.url", limit.as_secs()))
    };
    tokio::time::timeout(limit, work).await.map_err(late)?.map_err(Into::into)
}
