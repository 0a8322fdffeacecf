use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::query::document_lines;
use super::terminal::{Progress, print, print_json};
use super::{Target, assignment};
use crate::transfer::import::{Import, Imported, import};
use crate::transfer::refusal::Refusal;
use crate::transfer::sheet::SheetOptions;
use crate::{Config, Error, Result};

/// Those that a message may name.
const SETTINGS: [&str; 6] = ["sheet", "header_row", "delimiter", "upload", "replace", "set"];

#[derive(clap::Args)]
pub struct Arguments {
    /// An xlsx, xls, xlsb, ods, CSV or TSV file
    file: PathBuf,
    #[command(flatten)]
    target: Target,
    /// What to call the upload [default: the file's name]
    #[arg(long, value_name = "NAME")]
    upload: Option<String>,
    /// Swap the rows of the upload of that name for these
    #[arg(long)]
    replace: bool,
    /// Show how the file is read, and add nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sheet: SheetOptions,
    /// A value for another column of the table; can be repeated
    #[arg(long = "set", value_name = "COLUMN=VALUE", value_parser = assignment)]
    values: Vec<(String, String)>,
    /// Print the HTTP reply's body, a refusal too
    #[arg(long)]
    json: bool,
}

pub async fn run(config: &Config, arguments: Arguments) -> Result<()> {
    let Arguments { file, target, upload, replace, dry_run, sheet, values, json } = arguments;
    let file_name = file.file_name().map(|name| name.to_string_lossy().into_owned());
    let index = target.index(config)?;
    let request = Import {
        file: file.clone(),
        file_name,
        index,
        tenant: &target.tenant,
        upload,
        replace,
        dry_run,
        sheet,
        values,
        turn: Box::new(()),
    };
    let started = Instant::now();
    let bar = Progress::new("importing");
    let imported = match import(config, request, move |rows, all| bar.show(rows, all)).await {
        Err(Error::Refused(refusal)) => {
            if json {
                print_json(&json!({"error": refusal}))?;
            }
            return Err(Error::Invalid(format!("{}: {}; nothing was added", file.display(), with_flags(&refusal))));
        }
        outcome => outcome?,
    };
    if json {
        return print_json(&imported);
    }

    let Imported { upload, rows, headers, notes, preview, header_rows } = imported;
    let (first, last) = header_rows.into_inner();
    let header = if first == last { format!("row {first}") } else { format!("rows {first} to {last}") };
    let what = format!("{rows} row(s) of {} column(s) to tenant {} as {upload:?}", headers.len(), target.tenant);
    let mut lines = if dry_run { document_lines(&headers, &preview) } else { Vec::new() };
    lines.push(if dry_run {
        format!("Would add {what}; the header is {header}.")
    } else {
        format!("Added {what} in {:.1} s; the header is {header}.", started.elapsed().as_secs_f32())
    });
    lines.extend(notes.iter().map(|note| format!("Note: {note}.")));
    print(lines)
}

/// The refusal's message, with each setting as its flag.
fn with_flags(Refusal { message, setting, choices, .. }: &Refusal) -> String {
    let flag = |setting: &str| format!("--{}", setting.replace('_', "-"));
    let message =
        SETTINGS.iter().fold(message.clone(), |text, setting| text.replace(&format!("`{setting}`"), &flag(setting)));
    let quoted = |choice: &String| {
        let is_plain = choice.chars().all(|c| c.is_alphanumeric() || "-_=".contains(c));
        if is_plain { choice.clone() } else { format!("{choice:?}") }
    };
    match (setting, Vec::from_iter(choices.iter().map(quoted)).as_slice()) {
        (None, _) => message,
        (Some(setting), []) => format!("{message}; check {}", flag(setting)),
        (Some(setting), [only]) => format!("{message}; give {} {only}", flag(setting)),
        (Some(setting), [others @ .., last]) => {
            format!("{message}; give {} {} or {last}", flag(setting), others.join(", "))
        }
    }
}
