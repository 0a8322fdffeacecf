use std::time::Duration;

use super::Target;
use super::terminal::print;
use crate::http::token::{Grant, SigningKey};
use crate::query::read_json;
use crate::{Config, Error, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Conditions that hold for every request, such as '{"@owner_id": 12}'
    #[arg(long, value_name = "JSON")]
    scope: Option<String>,
    /// Let it import and delete uploads
    #[arg(long, conflicts_with = "scope")]
    write: bool,
    /// How long the token lasts
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    expires_in: u32,
}

pub fn run(config: &Config, Arguments { target, scope, write, expires_in }: Arguments) -> Result<()> {
    let no_key = || Error::Setup("set http.signing_key to 32 or more random characters first".into());
    let key = SigningKey::new(config.http.signing_key.as_ref().ok_or_else(no_key)?)?;
    if target.tenant.is_empty() {
        return Err(Error::Invalid("--tenant is empty".into()));
    }
    let scope = scope.map(|scope| read_json(scope.as_bytes())).transpose()?;
    let grant = Grant { index: target.index(config)?.into(), tenant: target.tenant, scope, may_write: write };
    print([key.mint(grant, Duration::from_secs(expires_in.into()))?])
}
