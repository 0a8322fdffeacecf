use super::terminal::{print, print_json};
use crate::admin::status::{IndexStatus, OddRows, status};
use crate::redis::access::Access;
use crate::{Config, Result};

const LARGEST: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the body of GET /v1/status
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Config, Arguments { json }: Arguments) -> Result<()> {
    let status = status(&Access::connect(config).await?).await?;
    if json { print_json(&status) } else { print(status.indexes.iter().flat_map(describe)) }
}

fn describe(index: &IndexStatus) -> Vec<String> {
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items[..items.len().min(LARGEST)].join(", "));
    let tenants = index.largest_tenants.iter().map(|size| format!("{} ({} rows)", size.tenant, size.rows));
    let fields =
        index.largest_fields.iter().map(|size| format!("{} in {} ({} values)", size.field, size.tenant, size.values));
    let no_leader = if index.problem.is_some() { "none" } else { "none; start `facetsync run`" };
    let facts = [
        ("problem", index.problem.clone()),
        ("leader", Some(index.leader.clone().unwrap_or(no_leader.into()))),
        ("position", index.position.clone()),
        ("lag", index.lag_seconds.map(|lag| format!("{lag:.3} s"))),
        (
            "reconciling",
            index
                .reconcile
                .map(|run| format!("{} of about {} rows ({})", run.rows, run.estimated_rows, run.cause.label())),
        ),
        ("rows", Some(index.rows.to_string())),
        ("tenants", Some(index.tenants.to_string())),
        ("cached pages", Some(index.cached_pages.to_string())),
        ("skipped rows", Some(index.skipped_rows.to_string())),
        ("largest tenants", list(tenants.collect())),
        ("largest fields", list(fields.collect())),
    ];
    let facts = facts.into_iter().filter_map(|(label, value)| Some((label, value?)));
    let odd = index.odd_rows.iter().map(|(reason, rows)| (reason.as_str(), describe_odd_rows(rows)));
    let lines = facts.chain(odd).map(|(label, value)| format!("  {label:16} {value}"));
    [format!("{}: {}", index.name, index.state.as_str())].into_iter().chain(lines).collect()
}

fn describe_odd_rows(rows: &OddRows) -> String {
    let tables = if rows.tables.is_empty() { String::new() } else { format!(", in {}", rows.tables.join(", ")) };
    format!("{} row(s), such as {}{tables}", rows.count, rows.ids.join(", "))
}
