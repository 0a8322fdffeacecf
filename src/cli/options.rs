use serde_json::{Map, Value};

use super::Target;
use super::query::Conditions;
use super::terminal::{print, print_json, table};
use crate::{Config, Facet, OptionsQuery, Result, Searcher};

/// Of each field, when people ask for all of them.
const OVERVIEW_VALUES: u64 = 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Only this field
    field: Option<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// Only the values that match this pattern
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// Leave out this many values of each field
    #[arg(long, value_name = "VALUES")]
    offset: Option<u64>,
    /// List at most this many values of each field
    #[arg(long, value_name = "VALUES")]
    limit: Option<u64>,
    /// Print the HTTP reply's body
    #[arg(long)]
    json: bool,
}

pub async fn run(
    config: &Config,
    Arguments { target, field, conditions, pattern, offset, limit, json }: Arguments,
) -> Result<()> {
    let limit = limit.or((!json && field.is_none()).then_some(OVERVIEW_VALUES));
    let parameters =
        [("field", Value::from(field)), ("match", pattern.into()), ("offset", offset.into()), ("limit", limit.into())];
    let mut query: Map<String, Value> = parameters.into_iter().map(|(name, value)| (name.into(), value)).collect();
    conditions.add_to(&mut query)?;

    let query = OptionsQuery::from_json(&query.into())?;
    let options = Searcher::connect(config).await?.options(target.index(config)?, &target.tenant, &query).await?;
    match options.fields.as_slice() {
        _ if json => print_json(&options),
        [] => print(["no values"]),
        fields => print(fields.iter().flat_map(facet_lines)),
    }
}

pub fn facet_lines(facet: &Facet) -> Vec<String> {
    let rows: Vec<_> =
        facet.values.iter().map(|value| vec![String::new(), value.value.clone(), value.count.to_string()]).collect();
    let shown = if facet.values.len() < facet.distinct { format!("{} of ", facet.values.len()) } else { String::new() };
    let blank = if facet.blank > 0 { format!(", {} blank", facet.blank) } else { String::new() };
    [vec![format!("{}: {shown}{} value(s){blank}", facet.name, facet.distinct)], table(&rows)].concat()
}
