use super::terminal::print_raw;
use crate::mysql::db::Db;
use crate::mysql::outbox::triggers;
use crate::mysql::table::Table;
use crate::{Config, Result};

const PREAMBLE: &str = "-- Fills facetsync_outbox. Print and apply it again after changing a key or a foreign key.\n";

pub async fn run(config: &Config) -> Result<()> {
    let (db, mut sql) = (Db::connect(config).await?, vec![PREAMBLE.to_owned()]);
    for index in &config.indexes {
        let table = Table::load(&db, index, &config.mysql).await?;
        sql.extend(triggers::of(&db, &table).iter().map(|trigger| trigger.sql(&db)));
    }
    print_raw(&sql.join("\n"))
}
