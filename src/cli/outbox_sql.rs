use super::terminal::print_raw;
use crate::mysql::db::Db;
use crate::mysql::outbox::triggers;
use crate::mysql::table_set::TableSet;
use crate::{Config, Result};

const PREAMBLE: &str = "-- Fills facetsync_outbox. Print and apply it again after changing a key or a foreign key.\n";

pub async fn run(config: &Config) -> Result<()> {
    let db = Db::connect_primary(config).await?;
    let mut sql = vec![PREAMBLE.to_owned()];
    sql.extend(triggers::obstacle(&db).await?.map(|obstacle| format!("-- Note: {obstacle}.\n")));
    for place in 0..config.indexes.len() {
        let set = TableSet::of_index(&db, config, place).await?;
        for reason in set.refused().values() {
            tracing::warn!("{reason}");
        }
        sql.extend(set.all().flat_map(|table| triggers::of(&db, table)).map(|trigger| trigger.sql(&db)));
    }
    print_raw(&sql.join("\n"))
}
