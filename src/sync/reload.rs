//! Loads an index's tables again when something has happened to some of them, and repairs what that has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::index::{Index, load_tables};
use crate::coordination::lease::Lease;
use crate::error::{Error, Result};
use crate::model::change::Reached;
use crate::model::repair::{Cause, Scope};
use crate::model::row::HOLDER;
use crate::model::table_name::TableName;
use crate::mysql::binlog::{Followed, server};
use crate::mysql::db::{Db, within};
use crate::mysql::error::is_refusal;
use crate::mysql::feed::{IndexFeed, TableEvent};
use crate::mysql::select::scope_of_rows;
use crate::mysql::survey::list_tables;
use crate::mysql::table::Table;
use crate::mysql::table_set::TableSet;

/// A locked or huge table must not hold the stream up for longer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Reloader<'a> {
    pub db: &'a Db,
    pub lease: &'a Lease,
    pub index: &'a Index,
}

impl Reloader<'_> {
    /// Looks for a table that is missing, however it may come back.
    pub async fn look_for_missing(&self, followed: &mut Followed) -> Result<()> {
        let loaded = load_tables(self.db, &self.index.settings).await?;
        let log_end = server::end(self.db.source()).await?;
        *followed = Followed::new(self.index.settings.clone(), loaded.clone().ok(), Some(&log_end));
        self.index.update_tables(loaded).await;
        Ok(())
    }

    /// Notes the tables of a pattern that a `GRANT` or a `REVOKE` has shown or hidden.
    pub async fn note_new_grants(&self, feed: &mut IndexFeed) -> Result<()> {
        let Some(set) = self.index.tables().filter(|set| set.settings.is_pattern()) else { return Ok(()) };
        self.lease.make_visible().await?;
        let visible = list_tables(self.db.source(), &set.settings).await?;
        visible.symmetric_difference(&set.names()).for_each(|name| feed.note_table_event(name, TableEvent::Reopened));
        Ok(())
    }

    /// Acts on the feed's table events. The outbox has nothing `followed`.
    pub async fn reload(&self, feed: &mut IndexFeed, followed: Option<&mut Followed>) -> Result<()> {
        let events = std::mem::take(&mut feed.table_events);
        if events.is_empty() {
            return Ok(());
        }
        if followed.is_some() && events.values().any(|event| *event != TableEvent::Reopened) {
            // A statement is in the binlog before the catalog shows it.
            self.lease.make_visible().await?;
        }
        let Some(earlier) = self.index.tables() else {
            return match followed {
                Some(followed) => self.look_for_missing(followed).await,
                None => Ok(()),
            };
        };
        let loaded = match earlier.settings.is_pattern() {
            true => Ok(Arc::new(earlier.reloaded(self.db, events.keys().cloned().collect()).await?)),
            false => load_tables(self.db, &self.index.settings).await?,
        };
        let later = loaded.clone().ok();
        let misread = match followed {
            Some(followed) => followed.replace(later.clone(), &events, &server::end(self.db.source()).await?),
            None => BTreeSet::new(),
        };
        let has_started_over = self.index.update_tables(loaded).await;
        match later.filter(|_| !has_started_over) {
            Some(later) => self.repair_changed(&earlier, &later, &events, &misread, feed).await?,
            // These were read with the old definition, and the repair that comes with the new one covers them.
            None => *feed = IndexFeed::default(),
        }
        Ok(())
    }

    async fn repair_changed(
        &self,
        earlier: &TableSet,
        later: &TableSet,
        events: &BTreeMap<TableName, TableEvent>,
        misread: &BTreeSet<TableName>,
        feed: &mut IndexFeed,
    ) -> Result<()> {
        for (name, &event) in events {
            let old = earlier.get(name);
            let new = later.get(name);
            let is_redefined = old.map(|table| &table.definition) != new.map(|table| &table.definition);
            let is_newborn = old.is_none() && event == TableEvent::Created;
            if !(event == TableEvent::Rewritten || misread.contains(name) || is_redefined && !is_newborn) {
                continue;
            }
            match old.map(|table| (table, table.holder.clone())) {
                // Redis knows which rows were this table's.
                Some((_, Some(label))) => {
                    feed.cascades.push(Reached { field: HOLDER.into(), value: label, tenant: None })
                }
                Some((table, None)) => {
                    feed.repair(table.scope(), Cause::Schema);
                    continue;
                }
                None => {}
            }
            if let Some(table) = new
                && let Some(scope) = self.tenants_in(table).await?
            {
                feed.repair(scope, Cause::Schema);
            }
        }
        Ok(())
    }

    /// Nothing if the table is empty.
    async fn tenants_in(&self, table: &Table) -> Result<Option<Scope>> {
        self.lease.make_visible().await?;
        match within(LOOKUP_TIMEOUT, scope_of_rows(self.db, table)).await {
            Err(error) if is_refusal(&error) || matches!(error, Error::Timeout(_)) => Ok(Some(table.scope())),
            outcome => outcome,
        }
    }
}
