use super::Target;
use super::query_flags::{FilterFlags, Members, set};
use super::terminal::{print, print_json, table};
use crate::{Config, Facet, FacetValue, OptionsQuery, Result, Searcher, Stats};

/// Of each field, when people ask for all of them.
const OVERVIEW_VALUES: u64 = 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Only this field
    field: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
    /// Only the values that match this pattern
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// List the commonest values first
    #[arg(long)]
    by_count: bool,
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

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let Arguments { target, field, filter, pattern, by_count, offset, limit, json } = arguments;
    let mut query = filter.add_to(Members::new())?;
    set(&mut query, "limit", limit.or((!json && field.is_none()).then_some(OVERVIEW_VALUES)));
    set(&mut query, "field", field);
    set(&mut query, "match", pattern);
    set(&mut query, "order", by_count.then_some("count"));
    set(&mut query, "offset", offset);

    let query = OptionsQuery::from_json(&query.into())?;
    let options = Searcher::connect(config).await?.options(target.index(config)?, &target.tenant, &query).await?;
    match options.fields.as_slice() {
        _ if json => print_json(&options),
        [] => print(["no values"]),
        fields => print(fields.iter().flat_map(facet_lines)),
    }
}

pub fn facet_lines(facet: &Facet) -> Vec<String> {
    let cells = |FacetValue { value, count, stats }: &FacetValue| {
        let stats = stats.iter().flat_map(|(field, stats)| stats_cells(field, stats));
        [String::new(), value.clone(), count.to_string()].into_iter().chain(stats).collect()
    };
    let rows: Vec<_> = facet.values.iter().map(cells).collect();
    let shown = if facet.values.len() < facet.distinct { format!("{} of ", facet.values.len()) } else { String::new() };
    let blank = if facet.blank > 0 { format!(", {} blank", facet.blank) } else { String::new() };
    [vec![format!("{}: {shown}{} value(s){blank}", facet.name, facet.distinct)], table(&rows)].concat()
}

/// Always as many, so that they line up in a table.
pub fn stats_cells(field: &str, stats: &Stats) -> Vec<String> {
    let figures = [("sum", &stats.sum), ("average", &stats.avg), ("least", &stats.min), ("most", &stats.max)];
    let figures =
        figures.map(|(name, figure)| figure.as_ref().map_or(String::new(), |figure| format!("{name} {figure}")));
    [format!("{field}: {} number(s)", stats.count)].into_iter().chain(figures).collect()
}
