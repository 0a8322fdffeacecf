//! Prints a tenant's dropdowns and one page: `cargo run --example search -- TENANT [QUERY_JSON]`.
//!
//! It reads `facetsync.toml` and the environment, as the binary does.

use facetsync::{Config, OptionsQuery, Query, Searcher};
use serde_json::json;

#[tokio::main]
async fn main() -> facetsync::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let tenant = arguments.next().unwrap_or("demo".into());
    let query = Query::from_slice(arguments.next().unwrap_or_default().as_bytes())?;

    let config = Config::load(None)?;
    let (searcher, index) = (Searcher::connect(&config).await?, &config.indexes[0].name);

    for field in searcher.options(index, &tenant, &OptionsQuery::from_json(&json!({"limit": 3}))?).await?.fields {
        let first: Vec<_> = field.values.iter().map(|option| &option.value).collect();
        println!("{:?}: {} values, such as {first:?}", field.name, field.distinct);
    }
    let page = searcher.page(index, &tenant, &query).await?;
    println!("{} rows", page.total);
    for row in page.rows {
        println!("{:?} {}", row.id, row.details.unwrap_or_default());
    }
    Ok(())
}
