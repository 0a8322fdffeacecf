//! One row on both sides, for whoever asks "why is it not in the results?".

use crate::error::Result;
use crate::model::row::{REASON, RowKey};
use crate::model::terms::FOREIGN_KEY_MARK;
use crate::mysql::db::Db;
use crate::mysql::select::{current_keys, reread};
use crate::mysql::table_set::TableSet;
use crate::redis::access::Access;
use crate::redis::{inspect, rows};

#[derive(Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The document as it should be stored, or why the tenant should not have the row.
    pub mysql: Result<String, String>,
    /// The labels of the tables that hold it, where it could be in several.
    pub tables: Vec<String>,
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
    let config = &access.config;
    let index = config.position_of(Some(index))?;
    let db = Db::connect(config).await?;
    let set = TableSet::of_index(&db, config, index).await?;
    let tenant = set.schema.tenant_named(tenant);
    let id = set.schema.id_named(id);
    let redis = access.another().await?;
    let keys = access.keys[index].tenant(&tenant);

    let key = RowKey { tenant, id: id.clone() };
    let mut records = reread(&db, &set, std::slice::from_ref(&key)).await?;
    // The row may be another tenant's, or have none.
    let mut elsewhere = Vec::new();
    for table in set.of_tenant(&key.tenant).into_iter().filter(|_| records[0].entries().next().is_none()) {
        elsewhere.extend(current_keys(&db, table, &[&key]).await?);
    }
    elsewhere.truncate(1);
    records.extend(reread(&db, &set, &elsewhere).await?);
    let expected = records[0].row.as_deref();
    let copy = rows::copies(&redis, &keys, &set.schema, std::slice::from_ref(&id)).await?.remove(0);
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
    let tables = records[0].holders().into_iter().map(Into::into).collect();
    Ok(Explanation {
        mysql,
        tables,
        copy: copy.as_ref().map(|copy| text(&copy.json)),
        sets: sets.collect(),
        differences,
    })
}
