use std::time::Instant;

use super::Part;
use super::terminal::{Progress, print};
use crate::{Config, Result, Searcher, Worker};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    part: Part,
    /// Replace an index that was built from another MySQL
    #[arg(long)]
    adopt: bool,
}

pub async fn run(config: &Config, Arguments { part, adopt }: Arguments) -> Result<()> {
    let (started, bar) = (Instant::now(), Progress::new("reindexing"));
    let worker = Worker::prepare(&Searcher::connect(config).await?, adopt).await?;
    worker
        .reindex(part.index.as_deref(), part.tenant.as_deref(), move |rows, expected| bar.show(rows, expected))
        .await?;
    print([format!("Reindexed in {:.1} s.", started.elapsed().as_secs_f32())])
}
