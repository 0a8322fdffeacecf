//! The lease: one row that says who may write to Redis.
//!
//! It lives in MySQL because Redis can evict or roll back its own keys, and is a row with a deadline
//! because a frozen process would keep a `GET_LOCK`. Every step is one statement, so that a frozen
//! process holds no lock either.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::mysql::db::{Db, binary, within};

pub const LEASE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_millis(1500);
const NOW: &str = "CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS UNSIGNED)";

/// The row as it stands. Times are microseconds on MySQL's clock.
#[derive(Clone, Debug, Default)]
pub struct LeaseRow {
    pub source: String,
    pub holder: String,
    pub epoch: u64,
    pub marker: u64,
    pub expires_at: u64,
    pub now: u64,
}

impl LeaseRow {
    pub async fn read(db: &Db) -> Result<Self> {
        let sql = format!(
            "SELECT source, holder, epoch, marker, expires_at, {NOW} FROM facetsync_leases WHERE prefix = {}",
            binary(&db.prefix)
        );
        loop {
            if let Some(row) = db.select(&sql).await?.first() {
                let [epoch, marker, expires_at, now] = [2, 3, 4, 5].map(|column| row.number(column));
                return Ok(Self { source: row.text(0), holder: row.text(1), epoch, marker, expires_at, now });
            }
            let insert = sqlx::query("INSERT IGNORE INTO facetsync_leases (prefix, source) VALUES (?, ?)");
            db.execute(insert.bind(&db.prefix).bind(format!("{:032x}", fastrand::u128(..)))).await?;
        }
    }

    pub fn is_held(&self) -> bool {
        self.expires_at > self.now
    }

    pub fn since_marker(&self) -> Duration {
        Duration::from_micros(self.now.saturating_sub(self.marker))
    }

    /// Whether the last holder gave the lease back, after saving all that it had done.
    pub fn was_released(&self) -> bool {
        self.expires_at == 0
    }

    /// Takes the lease with an epoch above `floor`, unless somebody else holds it or gets there first.
    pub async fn acquire(&self, db: &Db, holder: &str, floor: u64) -> Result<Option<Lease>> {
        if self.is_held() && self.holder != holder {
            return Ok(None);
        }
        let epoch = self.now.max(self.epoch.max(floor) + 1);
        let update = sqlx::query(
            "UPDATE facetsync_leases SET holder = ?, epoch = ?, expires_at = ? \
             WHERE prefix = ? AND epoch = ? AND expires_at = ?",
        );
        let update = update.bind(holder).bind(epoch).bind(self.now + LEASE.as_micros() as u64);
        let done = db.execute(update.bind(&db.prefix).bind(self.epoch).bind(self.expires_at)).await?;
        Ok((done.rows_affected() == 1).then(|| Lease { db: db.clone(), source: self.source.clone(), epoch }))
    }
}

#[derive(Clone)]
pub struct Lease {
    pub(super) db: Db,
    pub(super) source: String,
    pub epoch: u64,
}

impl Lease {
    /// Renews the lease until that fails. It has a connection of its own, so nothing else can hold it up.
    pub async fn keep(self) -> Error {
        let lease = Self { db: self.db.with_own_pool(1), ..self };
        loop {
            tokio::time::sleep(RENEWAL).await;
            if let Err(error) = lease.renew().await {
                return error;
            }
        }
    }

    /// Like a marker, it makes all that was logged before it visible.
    pub async fn renew(&self) -> Result<()> {
        self.update(&format!("expires_at = GREATEST(expires_at + 1, {NOW} + {})", LEASE.as_micros())).await.map(drop)
    }

    /// Writes a new marker, and returns it.
    ///
    /// A commit reaches the binlog before `SELECT` can see it. Commits become visible in the order of
    /// the binlog, though, so once this write returns, everything logged before it is visible.
    pub async fn mark(&self) -> Result<u64> {
        self.update(&format!("marker = LAST_INSERT_ID(GREATEST(marker + 1, {NOW}))")).await
    }

    /// Returns once `SELECT` sees all that the server which rows are read from had logged before the call.
    ///
    /// It writes no marker, so it erases no evidence of what the last leader did.
    pub async fn make_visible(&self) -> Result<()> {
        match &self.db.replica {
            Some(replica) => self.wait_for_next_write(replica).await,
            None => self.renew().await,
        }
    }

    /// Lets a standby start at once.
    pub async fn release(&self, saved_everything: bool) -> Result<()> {
        self.update(if saved_everything { "expires_at = 0" } else { "expires_at = 1" }).await.map(drop)
    }

    pub async fn confirm(&self) -> Result<()> {
        if LeaseRow::read(&self.db).await?.epoch == self.epoch { Ok(()) } else { Err(lost()) }
    }

    async fn update(&self, assignments: &str) -> Result<u64> {
        let sql = format!("UPDATE facetsync_leases SET {assignments} WHERE prefix = ? AND epoch = ?");
        let update = sqlx::query(sqlx::AssertSqlSafe(sql)).bind(&self.db.prefix).bind(self.epoch);
        let done = within(LEASE, self.db.execute(update)).await?;
        if done.rows_affected() == 1 { Ok(done.last_insert_id()) } else { Err(lost()) }
    }
}

pub(super) fn lost() -> Error {
    Error::Interrupted("another worker has taken the lease".into())
}
