//! Finds the rows that a cascade has reached. MySQL logs none and may no longer have them, but Redis knows which rows
//! had the parent's key. It also knows which rows a table of a pattern held before it was emptied or dropped.

use super::Round;
use super::backlog::FeedNumber;
use super::feeder::Feeder;
use crate::error::Result;
use crate::model::change::{Changes, Reached};
use crate::model::row::{RowKey, Tenant};
use crate::model::{HashMap, Text};
use crate::mysql::feed::TYPICAL_ROW_BYTES;
use crate::mysql::record::ANY_FOREIGN_KEY;
use crate::mysql::select::IDS_PER_SELECT;
use crate::redis::CHUNK;
use crate::redis::connection::text;
use crate::redis::sets::{self, Cursor};

/// The rows go to their tenants' queues as part of `feed`.
pub async fn queue_reached_rows(feeder: &Feeder, feed: FeedNumber, cascades: Vec<Reached>) -> Result<()> {
    if cascades.is_empty() {
        return Ok(());
    }
    feeder.writer.flush().await;
    let mut values_by_field: HashMap<(Option<Tenant>, Text), Vec<Text>> = HashMap::default();
    for Reached { field, value, tenant } in cascades {
        values_by_field.entry((tenant, field)).or_insert_with(|| vec![ANY_FOREIGN_KEY.into()]).push(value);
    }
    for ((tenant, field), values) in values_by_field {
        if let Some(tenant) = tenant {
            queue_among(feeder, feed, &[tenant, Tenant::SkippedRows], &field, &values).await?;
            continue;
        }
        let mut round = Round::default();
        while let Some(tenants) = feeder.index.next_tenants(&mut round, CHUNK) {
            queue_among(feeder, feed, &tenants, &field, &values).await?;
        }
    }
    Ok(())
}

async fn queue_among(
    feeder: &Feeder,
    feed: FeedNumber,
    tenants: &[Tenant],
    field: &str,
    values: &[Text],
) -> Result<()> {
    let options = tenants.iter().map(|tenant| feeder.index.keys.tenant(tenant).options(field)).collect();
    for (tenant, value) in sets::find(&feeder.redis, options, values).await? {
        queue_set(feeder, feed, &tenants[tenant], (field, &values[value])).await?;
    }
    Ok(())
}

async fn queue_set(feeder: &Feeder, feed: FeedNumber, tenant: &Tenant, term: (&str, &str)) -> Result<()> {
    let mut cursor = Cursor::new("SSCAN", feeder.index.keys.tenant(tenant).search(term));
    while let Some(ids) = cursor.next(&feeder.redis).await? {
        let ids: Vec<_> = ids.map(text).collect();
        for ids in ids.chunks(IDS_PER_SELECT) {
            let mut changes = Changes::default();
            for id in ids {
                changes.reread(RowKey::of_entry(tenant, id), TYPICAL_ROW_BYTES);
            }
            feeder.index.change(|state| state.requeue(feed, changes));
        }
    }
    Ok(())
}
