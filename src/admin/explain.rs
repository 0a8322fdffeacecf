//! One row on both sides, for whoever asks "why is it not in the results?".

use crate::error::Result;
use crate::model::row::{Id, REASON, RowKey, Tenant};
use crate::model::terms::FOREIGN_KEY_MARK;
use crate::mysql::db::Db;
use crate::mysql::select::{keys_with_ids, reread};
use crate::mysql::table::Table;
use crate::redis::access::Access;
use crate::redis::{inspect, rows};

#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The document as it should be stored, or why the tenant should not have the row.
    pub mysql: Result<String, String>,
    pub copy: Option<String>,
    /// The search sets that either side puts the row in.
    pub sets: Vec<Membership>,
    pub differences: Vec<String>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Membership {
    pub key: String,
    pub is_expected: bool,
    pub is_member: bool,
}

pub async fn explain(access: &Access, index: &str, tenant: &str, id: &str) -> Result<Explanation> {
    let (config, tenant, id) = (&access.config, Tenant::named(tenant), Id::from(id));
    let (index, db) = (config.position_of(Some(index))?, Db::connect(config).await?);
    let table = Table::load(&db, &config.indexes[index], &config.mysql).await?;
    let redis = access.another().await?;
    let keys = access.keys[index].tenant(&tenant);

    let key = RowKey { tenant, id: id.clone() };
    // The row may be another tenant's, or have none.
    let elsewhere = keys_with_ids(&db, &table, std::slice::from_ref(&id)).await?.into_iter().take(1);
    let mut records = reread(&db, &table, std::slice::from_ref(&key)).await?;
    records.extend(reread(&db, &table, &Vec::from_iter(elsewhere)).await?);
    let expected = records[0].row.as_deref();
    let copy = rows::copies(&redis, &keys, &table.schema, std::slice::from_ref(&id)).await?.remove(0);
    let mut terms: Vec<_> = expected.into_iter().chain(&copy).flat_map(|row| row.terms.iter()).collect();
    terms.sort_unstable();
    terms.dedup();
    let differences = inspect::differences(&redis, &keys, &id, expected, &terms).await?;
    terms.retain(|(field, _)| !field.starts_with(FOREIGN_KEY_MARK));
    let found = inspect::presence(&redis, &keys, &id, &terms).await?.terms;
    let sets = terms.iter().zip(found).map(|(&term, found)| Membership {
        key: keys.search(term),
        is_expected: expected.is_some_and(|row| row.terms.contains(term)),
        is_member: found.has_row,
    });

    let text = |json: &[u8]| String::from_utf8_lossy(json).into_owned();
    let owner = records.iter().find(|record| record.row.is_some()).map(|record| &record.key.tenant);
    let note = records.iter().find_map(|record| record.note.as_ref());
    let mysql = match (expected, owner, note) {
        (Some(row), ..) => Ok(text(&row.json)),
        (_, Some(owner), _) => Err(format!("the row belongs to {owner}")),
        (_, _, Some(note)) => Err(format!("the row is skipped: {}", note.terms.values(REASON).collect::<String>())),
        _ => Err("there is no such row, or it is soft-deleted".into()),
    };
    Ok(Explanation { mysql, copy: copy.as_ref().map(|copy| text(&copy.json)), sets: sets.collect(), differences })
}
