//! The command line.

mod doctor;
mod explain;
mod export;
mod import;
mod migrate;
mod options;
mod outbox_sql;
mod query;
mod query_flags;
mod reindex;
mod remove_index;
mod run;
mod status;
mod terminal;
mod token;
mod uploads;
mod verify;
mod wait;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::config::Config;
use crate::error::{Error, Result};

/// Keeps faceted search over JSON rows in MySQL current in plain Redis.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 `verify` or `doctor` found something, 2 any error.")]
struct Cli {
    /// The configuration [default: facetsync.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "FACETSYNC_CONFIG")]
    config: Option<PathBuf>,
    /// How to write the log; RUST_LOG sets its level
    #[arg(long, global = true, value_name = "FORMAT", env = "FACETSYNC_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Build the index if there is none, follow MySQL, and serve HTTP
    Run,
    /// Serve HTTP only; needs Redis only, but for uploads
    Serve,
    /// Make Redis equal to MySQL, then exit
    Reindex(reindex::Arguments),
    /// Delete from Redis an index that is no longer configured
    RemoveIndex(remove_index::Arguments),
    /// Name what differs between MySQL and Redis, changing nothing
    Verify(Part),
    /// Return once the index holds everything committed before now
    Wait(wait::Arguments),
    /// Show each index's state, lag and size
    Status(status::Arguments),
    /// Show one page of rows
    Query(query::Arguments),
    /// Show dropdown values with their counts
    Options(options::Arguments),
    /// Write every row of a query to a CSV, xlsx or JSON Lines file
    Export(export::Arguments),
    /// Print a tenant token, to try things out
    Token(token::Arguments),
    /// Show one row in MySQL and in Redis
    Explain(explain::Arguments),
    /// Add a spreadsheet's rows to the MySQL table, all or nothing
    Import(import::Arguments),
    /// List a tenant's uploads, or delete one
    Uploads(uploads::Arguments),
    /// Create the worker's tables, and a `details` table if there is none
    Migrate,
    /// Print the triggers that fill the outbox
    OutboxSql,
    /// Check both servers, and print the fix for each problem
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Everything, or some of it.
#[derive(Args)]
struct Part {
    /// Only this index
    #[arg(long)]
    index: Option<String>,
    /// Only this tenant
    #[arg(long, allow_negative_numbers = true)]
    tenant: Option<String>,
}

/// One tenant of one index.
#[derive(Args)]
struct Target {
    /// Needed where several are configured
    #[arg(long)]
    index: Option<String>,
    /// `default` on an index with `single_tenant`
    #[arg(long, allow_negative_numbers = true)]
    tenant: String,
}

impl Target {
    fn index<'a>(&self, config: &'a Config) -> Result<&'a str> {
        Ok(&config.indexes[config.position_of(self.index.as_deref())?].name)
    }
}

#[derive(PartialEq)]
enum Verdict {
    Fine,
    FoundSomething,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_daemon = matches!(cli.command, Command::Run | Command::Serve);
    start_logging(cli.log_format, if is_daemon { "warn,facetsync=info" } else { "error,facetsync=warn" });

    let runtime = tokio::runtime::Runtime::new().map_err(Error::io("cannot start"));
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(async { tokio::spawn(dispatch(cli)).await? });
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(verdict) => ExitCode::from(u8::from(verdict == Verdict::FoundSomething)),
        Err(error) => {
            eprintln!("facetsync: {}", terminal::printable(&error.to_string()));
            ExitCode::from(2)
        }
    }
}

async fn dispatch(cli: Cli) -> Result<Verdict> {
    let config = || Config::load(cli.config.as_deref());
    match cli.command {
        Command::Verify(part) => return verify::run(&config()?, part).await,
        Command::Doctor => return doctor::run(&config()?).await,
        Command::Run => run::run(&config()?, true).await,
        Command::Serve => run::run(&config()?, false).await,
        Command::Reindex(arguments) => reindex::run(&config()?, arguments).await,
        Command::RemoveIndex(arguments) => remove_index::run(&config()?, arguments).await,
        Command::Wait(arguments) => wait::run(&config()?, arguments).await,
        Command::Status(arguments) => status::run(&config()?, arguments).await,
        Command::Query(arguments) => query::run(&config()?, arguments).await,
        Command::Options(arguments) => options::run(&config()?, arguments).await,
        Command::Export(arguments) => export::run(&config()?, arguments).await,
        Command::Token(arguments) => token::run(&config()?, arguments),
        Command::Explain(arguments) => explain::run(&config()?, arguments).await,
        Command::Import(arguments) => import::run(&config()?, arguments).await,
        Command::Uploads(arguments) => uploads::run(&config()?, arguments).await,
        Command::Migrate => migrate::run(&config()?).await,
        Command::OutboxSql => outbox_sql::run(&config()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "facetsync", &mut script);
            terminal::print_raw(&String::from_utf8_lossy(&script))
        }
    }
    .map(|()| Verdict::Fine)
}

fn start_logging(format: LogFormat, default_level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| default_level.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// Reads a `NAME=VALUE` argument.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}
