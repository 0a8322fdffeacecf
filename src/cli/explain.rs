use super::Target;
use super::terminal::print;
use crate::admin::explain::explain;
use crate::redis::access::Access;
use crate::{Config, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The row's id
    #[arg(allow_negative_numbers = true)]
    id: String,
}

pub async fn run(config: &Config, Arguments { target, id }: Arguments) -> Result<()> {
    let found = explain(&Access::connect(config).await?, target.index(config)?, &target.tenant, &id).await?;
    let mut lines = vec![
        format!("MySQL    {}", found.mysql.unwrap_or_else(|reason| reason)),
        format!("Redis    {}", found.copy.as_deref().unwrap_or("no copy")),
    ];
    lines.extend(found.tables.iter().map(|table| format!("table    {table}")));
    lines.extend(found.sets.iter().filter_map(|set| match (set.is_member, set.is_expected) {
        (true, true) => Some(format!("in       {}", set.key)),
        (true, false) => Some(format!("stray    {}", set.key)),
        (false, true) => Some(format!("missing  {}", set.key)),
        (false, false) => None,
    }));
    lines.extend(found.differences.iter().map(|difference| format!("problem  {difference}")));
    lines.push(match found.differences.is_empty() {
        true => "Redis agrees with MySQL.".into(),
        false => "If this outlasts `facetsync wait`, `facetsync reindex --tenant` repairs it.".into(),
    });
    print(lines)
}
