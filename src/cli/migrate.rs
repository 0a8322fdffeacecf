use super::terminal::print;
use crate::mysql::db::Db;
use crate::mysql::{details, migrations};
use crate::{Config, Result};

pub async fn run(config: &Config) -> Result<()> {
    let db = Db::connect_primary(config).await?;
    migrations::migrate(&db).await?;
    if details::is_untouched(&db).await?
        && let Err(error) = db.select(details::ADD_UPLOAD_COLUMN).await
    {
        tracing::warn!(%error, "cannot give `details` its upload column; `facetsync doctor` prints the statement");
    }
    print([format!("The database `{}` is up to date.", db.schema())])
}
