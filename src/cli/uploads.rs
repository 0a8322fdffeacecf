use super::Target;
use super::terminal::{print, print_json, table};
use crate::mysql::uploads::Upload;
use crate::transfer::uploads::{delete, list};
use crate::{Config, Result};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Delete this upload's rows from MySQL
    #[arg(long, value_name = "NAME")]
    delete: Option<String>,
    /// Print the HTTP reply's body
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let index = arguments.target.index(config)?;
    let tenant = &arguments.target.tenant;
    if let Some(name) = &arguments.delete {
        let deleted = delete(config, index, tenant, name).await?;
        return if arguments.json {
            print_json(&deleted)
        } else {
            print([format!("Deleted {} row(s).", deleted.rows)])
        };
    }
    let found = list(config, index, tenant).await?;
    let cells = |Upload { name, rows, headers }: &Upload| {
        vec![name.clone(), rows.map_or(String::new(), |rows| format!("{rows} row(s)")), headers.join(", ")]
    };
    match found.uploads.as_slice() {
        _ if arguments.json => print_json(&found),
        [] => print(["no uploads"]),
        uploads => print(table(&Vec::from_iter(uploads.iter().map(cells)))),
    }
}
