//! `facetsync.toml`, overridden by the environment.

mod index;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::index::IndexConfig;
use crate::error::{Error, Result};

const DEFAULT_FILE: &str = "facetsync.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    pub mysql: MySqlConfig,
    pub redis: RedisConfig,
    pub http: HttpConfig,
    pub pages: PagesConfig,
    pub drift: DriftConfig,
    #[serde(rename = "index")]
    pub indexes: Vec<IndexConfig>,
}

/// Text that `Debug` does not show.
#[derive(Clone, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MySqlConfig {
    pub url: Option<Secret>,
    /// Where the binlog and the rows are read, in place of `url`.
    pub replica_url: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub source: SourceKind,
    /// The app writes the outbox rows itself, so missing triggers are no fault.
    pub app_writes_outbox: bool,
}

impl MySqlConfig {
    pub(crate) fn needs_triggers(&self) -> bool {
        self.source == SourceKind::Outbox && !self.app_writes_outbox
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    #[default]
    Binlog,
    Outbox,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RedisConfig {
    pub url: Option<Secret>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub prefix: String,
    pub sentinels: Vec<Secret>,
    pub master: Option<String>,
    /// Vouches for a server that hides its eviction policy.
    pub never_evicts: bool,
}

impl Default for RedisConfig {
    fn default() -> Self {
        Self {
            url: None,
            password_file: None,
            ca_file: None,
            prefix: "fs".into(),
            sentinels: Vec::new(),
            master: None,
            never_evicts: false,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpConfig {
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    /// Signs tenant tokens.
    pub signing_key: Option<Secret>,
    /// The web pages that may call the server, each as a browser names it.
    pub allowed_origins: Vec<String>,
    /// Opens the routes that change MySQL.
    pub allow_writes: bool,
}

impl HttpConfig {
    pub(crate) fn needs_a_token(&self) -> bool {
        self.token.is_some() || self.signing_key.is_some()
    }

    fn problem(&self) -> Option<&'static str> {
        let is_origin = |text: &String| Url::parse(text).is_ok_and(|url| url.origin().ascii_serialization() == *text);
        if self.token.as_ref().is_some_and(|token| token.0.len() < 16) {
            Some("http.token must have at least 16 characters")
        } else if self.signing_key.as_ref().is_some_and(|key| key.0.chars().count() < 32) {
            Some("http.signing_key must have at least 32 characters")
        } else if !self.needs_a_token() && !self.listen.ip().is_loopback() {
            Some("http.listen is not a loopback address, so set http.token or http.signing_key")
        } else if !self.allowed_origins.iter().all(|origin| is_origin(origin) && !origin.contains('*')) {
            Some(
                "write each of http.allowed_origins as https://app.example: in lower case, without a last `/` or a `*`",
            )
        } else {
            None
        }
    }
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7379).into(),
            token: None,
            signing_key: None,
            allowed_origins: Vec::new(),
            allow_writes: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PagesConfig {
    pub ttl_seconds: u32,
    pub max_queries: usize,
    /// The most that a process uses for its tenants' columns.
    pub memory_mib: usize,
    /// How long one query may take.
    pub timeout_seconds: u32,
}

impl Default for PagesConfig {
    fn default() -> Self {
        Self { ttl_seconds: 600, max_queries: 2000, memory_mib: 512, timeout_seconds: 20 }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DriftConfig {
    /// The pause between background comparisons; 0 turns them off.
    pub interval_seconds: u32,
    /// How long a tenant has had no rows before its last keys go.
    pub empty_tenant_seconds: u32,
}

impl Default for DriftConfig {
    fn default() -> Self {
        Self { interval_seconds: 600, empty_tenant_seconds: 3600 }
    }
}

impl Config {
    /// Reads `file`, or `facetsync.toml` if there is one, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = file.unwrap_or(Path::new(DEFAULT_FILE));
        let toml = match file.is_some() || path.exists() {
            true => std::fs::read_to_string(path).map_err(Error::io(format!("cannot read {}", path.display())))?,
            false => String::new(),
        };
        let environment = std::env::vars_os().filter_map(|(k, v)| Some((k.into_string().ok()?, v.into_string().ok()?)));
        Self::parse(&toml, environment.collect())
    }

    /// Builds a configuration from TOML text and environment variables.
    pub fn parse(toml: &str, environment: HashMap<String, String>) -> Result<Self> {
        // Only SECTION__KEY names are ours: Kubernetes sets FACETSYNC_PORT and the like.
        let overrides = environment.iter().filter(|(name, _)| name.contains("__"));
        let overrides = config::Environment::with_prefix("FACETSYNC")
            .prefix_separator("_")
            .separator("__")
            .source(Some(overrides.map(|(name, value)| (name.clone(), value.clone())).collect()));
        let mut config: Self = config::Config::builder()
            .add_source(config::File::from_str(toml, config::FileFormat::Toml))
            .add_source(overrides)
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| Error::Setup(format!("configuration: {}", without_quotations(&error))))?;

        let fallback = |name| environment.get(name).cloned().map(Secret);
        config.mysql.url = config.mysql.url.or_else(|| fallback("DATABASE_URL"));
        config.redis.url = config.redis.url.or_else(|| fallback("REDIS_URL"));
        if config.indexes.is_empty() {
            config.indexes.push(IndexConfig::details());
        }
        config.check()?;
        Ok(config)
    }

    /// The place of the index with this name; without a name, of the only index.
    pub fn position_of(&self, name: Option<&str>) -> Result<usize> {
        match name {
            Some(name) => {
                self.indexes.iter().position(|index| index.name == name).ok_or_else(|| Error::UnknownIndex(name.into()))
            }
            None if self.indexes.len() == 1 => Ok(0),
            None => Err(Error::Invalid("several indexes are configured; choose one with --index".into())),
        }
    }

    /// The place of the index with this name; without a name, of every index.
    pub fn positions_of(&self, name: Option<&str>) -> Result<Vec<usize>> {
        match name {
            Some(_) => Ok(vec![self.position_of(name)?]),
            None => Ok((0..self.indexes.len()).collect()),
        }
    }

    fn check(&self) -> Result<()> {
        let mut names = HashSet::new();
        for index in &self.indexes {
            index.check()?;
            if !names.insert(&index.name) {
                return Err(index.error("is defined twice"));
            }
        }
        let problem = if !is_plain_name(&self.redis.prefix.replace(':', "_")) {
            "redis.prefix must be 1 to 64 ASCII letters, digits, `_`, `-`, `.` or `:`"
        } else if self.redis.sentinels.is_empty() != self.redis.master.is_none() {
            "redis.sentinels and redis.master go together"
        } else if let Some(problem) = self.http.problem() {
            problem
        } else if self.pages.ttl_seconds == 0 || self.pages.max_queries == 0 || self.pages.timeout_seconds == 0 {
            "pages.ttl_seconds, pages.max_queries and pages.timeout_seconds must be at least 1"
        } else if self.drift.empty_tenant_seconds == 0 {
            "drift.empty_tenant_seconds must be at least 1"
        } else {
            return Ok(());
        };
        Err(Error::Setup(format!("configuration: {problem}")))
    }
}

pub(crate) fn read_password(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).map_err(Error::io(format!("cannot read {}", file.display())))?;
    Ok(text.trim_end_matches(['\r', '\n']).into())
}

pub(crate) fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// An error quotes the faulty line or value, which may hold a password or a key.
fn without_quotations(error: &config::ConfigError) -> String {
    let mut text = error.to_string();
    if let Some((start, end)) = text.find("string \"").zip(text.rfind(", expected")).filter(|(start, end)| start < end)
    {
        text.replace_range(start..end, "a string");
    }
    let is_quote = |line: &str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    let lines: Vec<_> = text.lines().filter(|line| !line.is_empty() && !is_quote(line)).collect();
    let text = lines.join(": ");
    text.split(' ').map(|word| if word.contains("://") { "<url>" } else { word }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(toml: &str, environment: &[(&str, &str)]) -> Result<Config> {
        Config::parse(toml, environment.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn the_environment_overrides_the_file_and_common_names_fill_gaps() {
        let environment = [
            ("FACETSYNC_PAGES__TTL_SECONDS", "5"),
            ("FACETSYNC_PORT", "tcp://service"),
            ("DATABASE_URL", "mysql://fallback"),
            ("REDIS_URL", "redis://fallback"),
        ];
        let config = parse("mysql.url = 'mysql://file'\npages.ttl_seconds = 9", &environment).unwrap();
        assert_eq!(config.pages.ttl_seconds, 5);
        assert_eq!(config.mysql.url.unwrap().0, "mysql://file");
        assert_eq!(config.redis.url.unwrap().0, "redis://fallback");
        assert_eq!(config.indexes[0].table, "details");
    }

    #[test]
    fn mistakes_are_named_without_secrets() {
        for (toml, expected) in [
            ("[mysql]\nulr = 'mysql://a:hunter2@b'", "ulr"),
            ("[mysql]\nurl = 'mysql://a:hunter2@b", "line 2"),
            ("mysql = 'mysql://a:hunter2@b'", "mysql"),
            ("[[index]]\nname = 'a'\ntable = 't'", "tenant_column"),
            ("[[index]]\nname = 'a'\ntable = 't'\nsingle_tenant = true\ntimezone = 'Beijing'", "`timezone`"),
            ("[[index]]\nname = 'a'\ntable = 't'\ntenant_from_name = true", "one `*`"),
            ("[[index]]\nname = 'a'\ntable = 'a.b.c'\nsingle_tenant = true", "backticks"),
            ("[[index]]\nname = 'a'\ntable = 't'\nsingle_tenant = true\njson_column = false", "`columns`"),
            ("[[index]]\nname = 'a'\ntable = 't'\nsingle_tenant = true\njson_column = true", "json_column"),
            ("[[index]]\nname = 'a'\ntable = 't'\nsingle_tenant = true\nid_column = []", "id_column"),
            ("[http]\nlisten = '0.0.0.0:1'", "http.token"),
            ("[http]\nsigning_key = 'hunter2'", "32 characters"),
            ("[http]\nsigning_key = 'hunter2", "line 2"),
            ("[http]\nsigning_key = hunter2", "line 2"),
            ("[http]\nsigning_key = ['hunter2']", "signing_key"),
            ("[http]\nallow_writes = 'hunter2'", "allow_writes"),
            ("http = 'hunter2'", "http"),
            ("[http]\nallowed_origins = ['https://app.example/']", "allowed_origins"),
            ("[http]\nallowed_origins = ['*']", "allowed_origins"),
        ] {
            let message = parse(toml, &[]).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn the_example_file_is_valid() {
        assert_eq!(parse(include_str!("../../deploy/facetsync.toml"), &[]).unwrap().indexes.len(), 1);
    }
}
