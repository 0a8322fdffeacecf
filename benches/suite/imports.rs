//! Importing a large CSV file and a large workbook, by command and over HTTP.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rust_xlsxwriter::Workbook;
use serde_json::json;

use crate::shapes::Sheet;
use crate::support::process::Process;
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, sheets};
use crate::{Figures, percentile, seconds};

const QUERIED_TENANT: u32 = 9;

/// Returns the figures for each kind of file.
pub fn measure(sheet: &Sheet) -> [(&'static str, Figures); 2] {
    [("csv", write_csv as fn(&Sheet, &Path)), ("xlsx", write_xlsx)].map(|(kind, write)| {
        let mut rig =
            Setup { mysql_arguments: vec!["--innodb-buffer-pool-size=2G".into()], ..Setup::default() }.build();
        rig.db.insert(QUERIED_TENANT, &sheets::rows(10_000, &mut fastrand::Rng::with_seed(1)));
        rig.cli("reindex");
        let file = rig.home.path().join("sheet");
        write(sheet, &file);
        let mut figures = Figures::default();
        by_command(&rig, sheet, &mut figures);
        over_http(&mut rig, sheet, &file, &mut figures);
        (kind, figures)
    })
}

fn by_command(rig: &Rig, sheet: &Sheet, figures: &mut Figures) {
    figures.note("a dry run, µs/row", sheet.per_row(seconds(|| rig.cli("import sheet --tenant 1 --dry-run"))));
    let mut import =
        Process::start(rig.command(&["import", "sheet", "--tenant", "1"]), &rig.home.path().join("import.log"));
    let mut peak = 0.0;
    let took = seconds(|| {
        while let Some(so_far) = import.peak_mib_while_running() {
            peak = so_far;
            pause(10);
        }
    });
    assert!(import.child.wait().unwrap().success());
    figures.note("by command, µs/row", sheet.per_row(took));
    figures.note("by command, peak MiB", peak);
}

/// No worker runs, so only the import is timed.
fn over_http(rig: &mut Rig, sheet: &Sheet, file: &Path, figures: &mut Figures) {
    rig.config["http"]["allow_writes"] = true.into();
    rig.spawn("serve");
    let rig = &*rig;
    let query = |run: usize| {
        pause(10);
        1e3 * seconds(|| rig.query(QUERIED_TENANT, &json!({"filter": {"tags": run % 30}, "facets": ["colour"]})))
    };
    figures.note("a query before it, p50 ms", percentile((0..200).map(query).collect(), 50));

    let body = std::fs::read(file).unwrap();
    let is_over = AtomicBool::new(false);
    let (took, times) = std::thread::scope(|scope| {
        let querying = scope.spawn(|| Vec::from_iter((0..).take_while(|_| !is_over.load(Ordering::SeqCst)).map(query)));
        let took =
            seconds(|| assert_eq!(rig.send(&path(2, "uploads"), Some(&body), &[]).unwrap().1["rows"], sheet.rows));
        is_over.store(true, Ordering::SeqCst);
        (took, querying.join().unwrap())
    });
    figures.note("over HTTP, µs/row", sheet.per_row(took));
    figures.note("over HTTP, the server's peak MiB", rig.daemons[0].peak_mib());
    figures.note("a query meanwhile, p50 ms", percentile(times.clone(), 50));
    figures.note("a query meanwhile, p99 ms", percentile(times, 99));
}

/// The header, and then each row.
fn rows_of(sheet: &Sheet) -> impl Iterator<Item = Vec<String>> {
    let first = sheet.batches().flatten().take(1).map(|line| line.cells.into_iter().map(|(name, _)| name).collect());
    first.chain(sheet.batches().flatten().map(|line| line.cells.into_iter().map(|(_, cell)| cell).collect()))
}

fn write_csv(sheet: &Sheet, file: &Path) {
    let mut writer = csv::Writer::from_path(file).unwrap();
    rows_of(sheet).for_each(|cells| writer.write_record(cells).unwrap());
}

/// As Excel saves it: with numbers as numbers, and each text once.
fn write_xlsx(sheet: &Sheet, file: &Path) {
    let mut workbook = Workbook::new();
    workbook.save_to_writer_start(std::fs::File::create(file).unwrap()).unwrap();
    let worksheet = workbook.add_worksheet_with_low_memory_streaming().unwrap();
    for (row, cells) in (0..).zip(rows_of(sheet)) {
        for (column, cell) in (0..).zip(cells) {
            match cell.parse::<u32>() {
                Ok(number) => worksheet.write(row, column, number).unwrap(),
                Err(_) => worksheet.write(row, column, cell).unwrap(),
            };
        }
    }
    workbook.save_to_writer_finish().unwrap();
}
