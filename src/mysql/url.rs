//! One MySQL URL, given the same meaning for both client libraries.

use std::path::PathBuf;

use mysql::{ClientIdentity, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use crate::config::{MySqlConfig, read_password};
use crate::error::{Error, Result};

const MAX_PACKET: usize = 1 << 30;

#[derive(Clone, Default)]
pub struct MySqlUrl {
    pub host: String,
    port: u16,
    user: String,
    password: Option<String>,
    pub database: String,
    socket: Option<String>,
    mode: MySqlSslMode,
    ca: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl MySqlUrl {
    pub fn new(config: &MySqlConfig) -> Result<Self> {
        let missing =
            || Error::Setup("no MySQL is configured; set mysql.url in facetsync.toml, or DATABASE_URL".into());
        let mut url = Self::parse(&config.url.as_ref().ok_or_else(missing)?.0, "mysql.url")?;
        if let Some(file) = &config.password_file {
            url.password = Some(read_password(file)?);
        }
        Ok(url)
    }

    /// Without a password of its own, it takes that of `password_file`.
    pub fn of_replica(config: &MySqlConfig, primary: &Self) -> Result<Option<Self>> {
        let Some(text) = &config.replica_url else { return Ok(None) };
        let mut url = Self::parse(&text.0, "mysql.replica_url")?;
        if url.database != primary.database {
            return Err(Error::Setup("mysql.replica_url must name the same database as mysql.url".into()));
        }
        if url.password.is_none() && config.password_file.is_some() {
            url.password.clone_from(&primary.password);
        }
        Ok(Some(url))
    }

    fn parse(text: &str, setting: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::Setup(format!(
                "{setting} {why}; write it as mysql://user:password@host:3306/database, percent-encoded"
            ))
        };
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "mysql" | "mariadb"));
        let url = url.ok_or_else(|| invalid("is not valid"))?;
        let (mut mode, mut ca, mut cert, mut key, mut socket) = (None, None, None, None, None);
        for (name, value) in url.query_pairs() {
            let slot = match name.replace(['-', '_'], "").as_str() {
                "sslmode" => &mut mode,
                "sslca" => &mut ca,
                "sslcert" => &mut cert,
                "sslkey" => &mut key,
                "socket" => &mut socket,
                // Common in an app's DATABASE_URL, and of no concern to us.
                "charset" | "collation" | "timezone" | "serverVersion" | "statementcachecapacity" => continue,
                // A misspelt `ssl-mode` must not mean plain text.
                _ => return Err(invalid("has a parameter other than ssl-mode, ssl-ca, ssl-cert, ssl-key and socket")),
            };
            *slot = Some(value.into_owned());
        }
        let mode = match mode.map(|mode| mode.replace('-', "_").parse()).transpose() {
            Err(_) => {
                return Err(invalid("has an ssl-mode other than disabled, preferred, required and verify_identity"));
            }
            // The binlog client cannot check a certificate without its name, so neither client does.
            Ok(Some(MySqlSslMode::VerifyCa)) => MySqlSslMode::VerifyIdentity,
            Ok(None | Some(MySqlSslMode::Required)) if ca.is_some() => MySqlSslMode::VerifyIdentity,
            Ok(mode) => mode.unwrap_or_default(),
        };
        if cert.is_some() != key.is_some() {
            return Err(invalid("needs both ssl-cert and ssl-key, or neither"));
        }
        let database = Some(decode(url.path().trim_start_matches('/'))).filter(|name| !name.is_empty());
        Ok(Self {
            host: url.host_str().unwrap_or("localhost").trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(3306),
            user: decode(url.username()),
            password: url.password().map(decode),
            database: database.ok_or_else(|| invalid("names no database"))?,
            socket,
            mode,
            ca: ca.map(Into::into),
            identity: cert.map(Into::into).zip(key.map(Into::into)),
        })
    }

    pub fn for_queries(&self) -> MySqlConnectOptions {
        let mut options = MySqlConnectOptions::new()
            .host(&self.host)
            .port(self.port)
            .username(&self.user)
            .database(&self.database)
            .ssl_mode(self.mode)
            // The driver would add these with a subquery, which proxies such as Vitess refuse.
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .disable_statement_logging();
        if let Some(password) = &self.password {
            options = options.password(password);
        }
        if let Some(socket) = &self.socket {
            options = options.socket(socket);
        }
        if let Some(ca) = &self.ca {
            options = options.ssl_ca(ca);
        }
        if let Some((cert, key)) = &self.identity {
            options = options.ssl_client_cert(cert).ssl_client_key(key);
        }
        options
    }

    /// `encrypted` tells what `preferred` came to on the other connections.
    pub fn for_binlog(&self, encrypted: bool) -> OptsBuilder {
        let tls = SslOpts::default()
            .with_root_cert_path(self.ca.clone())
            .with_client_identity(self.identity.clone().map(|(cert, key)| ClientIdentity::new(cert, key)))
            .with_danger_accept_invalid_certs(!matches!(self.mode, MySqlSslMode::VerifyIdentity));
        let is_demanded = !matches!(self.mode, MySqlSslMode::Disabled | MySqlSslMode::Preferred);
        OptsBuilder::default()
            .ip_or_hostname(Some(&self.host))
            .tcp_port(self.port)
            .user(Some(&self.user))
            .pass(self.password.as_ref())
            .socket(self.socket.as_ref())
            .prefer_socket(false)
            .max_allowed_packet(Some(MAX_PACKET))
            .ssl_opts(((is_demanded || encrypted) && self.socket.is_none()).then_some(tls))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_means_verification_and_typos_are_refused() {
        let url = MySqlUrl::parse("mysql://a:p%40ss@db/app?ssl-ca=ca.pem", "mysql.url").unwrap();
        assert!(matches!(url.mode, MySqlSslMode::VerifyIdentity));
        assert_eq!(url.password.as_deref(), Some("p@ss"));
        for text in ["mysql://a:hunter2@db/app?ssl-mod=required", "mysql://a:hunter2@db", "a:hunter2@db/app"] {
            assert!(!MySqlUrl::parse(text, "mysql.url").err().unwrap().to_string().contains("hunter2"));
        }
    }
}
