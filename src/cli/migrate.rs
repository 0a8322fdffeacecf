use super::terminal::print;
use crate::mysql::db::Db;
use crate::{Config, Result};

pub async fn run(config: &Config) -> Result<()> {
    let db = Db::connect(config).await?;
    db.migrate().await?;
    print([format!("The database `{}` is up to date.", db.schema())])
}
