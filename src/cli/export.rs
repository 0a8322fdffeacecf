use std::fs::Permissions;
use std::io::stdout;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueEnum;
use tempfile::NamedTempFile;

use super::Target;
use super::query_flags::ListingFlags;
use super::terminal::{Progress, print};
use crate::{Config, Error, ExportFormat, ExportProgress, Exported, Query, Result, Searcher, State};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// The file to write, or `-` for standard output
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// [default: by the file's extension]
    #[arg(long)]
    format: Option<ExportFormat>,
    #[command(flatten)]
    listing: ListingFlags,
}

pub async fn run(config: &Config, Arguments { target, output, format, listing }: Arguments) -> Result<()> {
    let format = format.map_or_else(|| format_of(&output), Ok)?;
    let query = Query::from_json(&listing.into_query()?.into())?;
    let index = target.index(config)?;
    let searcher = Searcher::connect(config).await?;
    if output == Path::new("-") {
        return searcher.export(index, &target.tenant, &query, format, stdout(), |_| {}).await.map(warn_unless_current);
    }

    let started = Instant::now();
    let cannot_write = || Error::io(format!("cannot write {}", output.display()));
    let partial = partial_file_beside(&output).map_err(cannot_write())?;
    let file = partial.as_file().try_clone().map_err(cannot_write())?;
    let bar = Progress::new("reading");
    let progress = move |ExportProgress { is_writing, rows, expected_rows }| {
        bar.name(if is_writing { "writing" } else { "reading" });
        bar.show(rows, expected_rows);
    };
    let exported = searcher.export(index, &target.tenant, &query, format, file, progress).await?;
    partial.as_file().sync_all().map_err(cannot_write())?;
    partial.persist(&output).map_err(|failure| cannot_write()(failure.error))?;
    warn_unless_current(exported);
    let seconds = started.elapsed().as_secs_f32();
    print([format!("Wrote {} row(s) to {} in {seconds:.1} s.", exported.rows, output.display())])
}

fn warn_unless_current(Exported { state, pending, .. }: Exported) {
    if state != State::Live {
        tracing::warn!("the index is {}, so the export may lack changes; see `facetsync status`", state.as_str());
    } else if pending {
        tracing::warn!("changes to this tenant are still being applied; run `facetsync wait`, and export again");
    }
}

fn format_of(file: &Path) -> Result<ExportFormat> {
    let ignore_case = true;
    let extension = file.extension().unwrap_or_default().to_string_lossy();
    ExportFormat::from_str(&extension, ignore_case)
        .map_err(|_| Error::Invalid("name the file .csv, .xlsx or .jsonl, or give --format".into()))
}

/// It takes the output's name only once it is whole, so a failure leaves an earlier file as it was.
fn partial_file_beside(output: &Path) -> std::io::Result<NamedTempFile> {
    let permissions = match output.symlink_metadata() {
        Ok(earlier) if earlier.is_file() => earlier.permissions(),
        Ok(_) => return Err(std::io::Error::other("it is not a plain file; `--output -` writes to standard output")),
        // The umask applies, as to any new file.
        Err(_) => Permissions::from_mode(0o666),
    };
    let folder = output.parent().unwrap_or(Path::new("."));
    tempfile::Builder::new().prefix("facetsync-").suffix(".partial").permissions(permissions).tempfile_in(folder)
}
