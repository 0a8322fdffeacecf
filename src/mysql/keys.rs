//! What a table's keys say about finding its rows.

use super::column::{Column, is_table, place_of};
use super::db::{Db, TextRow};
use crate::error::{Error, Result};
use crate::model::table_name::TableName;

#[derive(Debug, Default)]
pub struct Keys {
    /// The columns by whose order the table is walked. They are among the id's and the tenant's.
    pub walked: Vec<usize>,
    /// Whether they are the whole primary key, in which order MySQL reads rows without sorting them.
    pub walks_primary_key: bool,
    /// If so, each tenant numbers its own rows, and an id alone finds none.
    pub id_needs_tenant: bool,
    pub tenant_is_indexed: bool,
}

struct Key {
    is_primary: bool,
    is_unique: bool,
    /// It has the whole of each column, in rising order.
    is_in_order: bool,
    /// Nothing for an expression.
    columns: Vec<Option<usize>>,
}

impl Keys {
    /// Fails if nothing makes the id, with or without the tenant, unique.
    pub async fn load(
        db: &Db,
        name: &TableName,
        columns: &[Column],
        ids: &[usize],
        tenant: Option<usize>,
    ) -> Result<Self> {
        let sql = format!(
            "SELECT index_name, non_unique, column_name, sub_part IS NULL AND collation = 'A' \
             FROM information_schema.statistics WHERE {} ORDER BY index_name, seq_in_index",
            is_table(name)
        );
        let parts = db.select(sql).await?;
        let key = |parts: &[TextRow]| Key {
            is_primary: parts[0].text(0) == "PRIMARY",
            is_unique: parts[0].number(1) == 0,
            is_in_order: parts.iter().all(|part| part.number(3) == 1),
            columns: parts.iter().map(|part| part.bytes(2).and_then(|_| place_of(columns, &part.text(2)))).collect(),
        };
        let keys: Vec<_> = parts.chunk_by(|a, b| a.bytes(0) == b.bytes(0)).map(key).collect();
        Self::choose(&keys, columns, ids, tenant).ok_or_else(|| {
            let id: Vec<_> = ids.iter().map(|&place| format!("`{}`", columns[place].name)).collect();
            Error::Setup(format!(
                "{name} ({}) must identify a row: make it NOT NULL, and the primary key or a unique one, \
                 alone or with the tenant column; or check `id_column`",
                id.join(", ")
            ))
        })
    }

    fn choose(keys: &[Key], columns: &[Column], ids: &[usize], tenant: Option<usize>) -> Option<Self> {
        if ids.iter().any(|&place| columns[place].nullable) {
            return None;
        }
        let leads_a_key = |place: usize| keys.iter().any(|key| key.columns[0] == Some(place));
        let tenant_is_indexed = tenant.is_none_or(leads_a_key);
        let is_own = |place: &usize| ids.contains(place) || Some(*place) == tenant;
        let identifying = keys.iter().filter(|key| key.is_unique).filter_map(|key| {
            let places: Vec<_> = key.columns.iter().map(|place| place.filter(is_own)).collect::<Option<_>>()?;
            Some((key, places))
        });
        let needs_tenant = |places: &[usize]| !places.iter().all(|place| ids.contains(place));
        let best = identifying.min_by_key(|(key, places)| (needs_tenant(places), !key.is_primary));

        // A partitioned table's key must hold its partitioning column too, and a counter still repeats no value.
        let counter = ids.iter().find(|&&place| columns[place].auto_increment && leads_a_key(place));
        let Some((key, places)) = best.filter(|(_, places)| counter.is_none() || !needs_tenant(places)) else {
            return counter.map(|&place| Self { walked: vec![place], tenant_is_indexed, ..Self::default() });
        };
        let has_nulls = places.iter().any(|&place| columns[place].nullable);
        Some(Self {
            walks_primary_key: key.is_primary && key.is_in_order,
            id_needs_tenant: needs_tenant(&places),
            walked: if has_nulls { ids.to_vec() } else { places },
            tenant_is_indexed,
        })
    }
}
