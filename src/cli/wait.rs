use std::time::Duration;

use super::Part;
use crate::admin::wait::{DEFAULT_TIMEOUT_SECONDS, wait};
use crate::redis::access::Access;
use crate::{Config, Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    part: Part,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS)]
    timeout: f64,
}

pub async fn run(config: &Config, Arguments { part, timeout }: Arguments) -> Result<()> {
    let timeout =
        Duration::try_from_secs_f64(timeout).map_err(|error| Error::Invalid(format!("--timeout: {error}")))?;
    wait(&Access::connect(config).await?, part.index.as_deref(), part.tenant.as_deref(), timeout).await
}
