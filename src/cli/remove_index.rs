use super::terminal::print;
use crate::admin::remove::remove_index;
use crate::config::SourceKind;
use crate::mysql::db::Db;
use crate::mysql::outbox::triggers;
use crate::{Config, Result};

#[derive(clap::Args)]
pub struct Arguments {
    /// The name that its [[index]] had
    name: String,
}

pub async fn run(config: &Config, Arguments { name }: Arguments) -> Result<()> {
    let tenants = remove_index(config, &name).await?;
    print([format!("Removed the index {name:?} and its {tenants} tenant(s). Its rows in MySQL are untouched.")])?;
    if config.mysql.source != SourceKind::Outbox {
        return Ok(());
    }
    let statements = triggers::drop_statements(&Db::connect_primary(config).await?, &name).await?;
    let heading = statements.first().map(|_| "Its triggers still fill the outbox. To drop them, run:".into());
    print(heading.into_iter().chain(statements))
}
