//! The search box, sums, several sort keys and exports, over HTTP. No query is asked twice.

use serde_json::{Value, json};

use crate::shapes::Sheet;
use crate::support::Rig;
use crate::support::rig::path;
use crate::writes::loaded;
use crate::{Figures, percentile, seconds};

const RUNS: usize = 15;
const SYLLABLES: [&str; RUNS] =
    ["yi", "ding", "qi", "wan", "zhang", "san", "shang", "xia", "bu", "yu", "zhuan", "qie", "shi", "qiu", "ye"];

pub fn measure(sheet: &Sheet, figures: &mut Figures) {
    let mut rig = loaded(sheet, 0);
    rig.start();
    rig.query(1, &json!({}));

    let lines = sheet.batches().next().unwrap();
    let c0 = |run: usize| &lines[run].cells.iter().find(|(name, _)| name == "c0").unwrap().1;
    let part_of_c0 = |run: usize| c0(run).chars().skip(1).take(4).collect::<String>();
    let pinyin = |run: usize| format!("{}{}", SYLLABLES[run], SYLLABLES[(run + 4) % RUNS]);
    let initials = |run: usize| format!("{}{}", &SYLLABLES[run][..1], &SYLLABLES[(run + 4) % RUNS][..1]);
    let shapes: [(&'static str, &dyn Fn(usize) -> Value); 7] = [
        ("two words, ms", &|run| json!({"q": format!("{} g{run}", part_of_c0(run))})),
        ("a pinyin word, ms", &|run| json!({"q": pinyin(run)})),
        ("two initials, ms", &|run| json!({"q": initials(run), "id": {"not": run}})),
        ("a word with a slip, ms", &|run| json!({"q": with_a_slip(c0(run), run), "id": {"not": run}})),
        ("one digit, which most rows have, ms", &|run| json!({"q": run % 10, "id": {"not": run}})),
        ("sums by group, ms", &|run| json!({"id": {"not": run}, "facets": [{"field": "group", "stats": ["half"]}]})),
        (
            "all rows by two keys, ms",
            &|run| json!({"id": {"not": run}, "sort": [{"field": "half"}, {"field": "group"}]}),
        ),
    ];
    let mut slowest: f64 = 0.0;
    for (name, query) in shapes {
        let times: Vec<_> = (0..RUNS).map(|run| 1e3 * seconds(|| rig.query(1, &query(run)))).collect();
        slowest = times.iter().copied().fold(slowest, f64::max);
        figures.note(name, percentile(times, 50));
    }
    figures.note("slowest of those, which prepares the fields, ms", slowest);

    let peak = rig.daemons[0].peak_mib();
    figures.note("export as CSV, µs/row", sheet.per_row(export(&rig, "csv")));
    figures.note("export as JSON Lines, µs/row", sheet.per_row(export(&rig, "jsonl")));
    figures.note("export as xlsx, µs/row", sheet.per_row(export(&rig, "xlsx")));
    figures.note("worker peak before the exports, MiB", peak);
    figures.note("worker peak after them, MiB", rig.daemons[0].peak_mib());
    let command = "export --tenant 1 --output rows.csv";
    figures.note("export as CSV by command, with the load, µs/row", sheet.per_row(seconds(|| rig.cli(command))));
}

/// The cell's longest word with two letters swapped, or a word that no row has.
fn with_a_slip(cell: &str, run: usize) -> String {
    let longest = cell.split(|c: char| !c.is_ascii_alphabetic()).max_by_key(|word| word.len());
    let mut letters: Vec<_> = longest.filter(|word| word.len() >= 5).unwrap_or("martinez").chars().collect();
    let place = run % (letters.len() - 1);
    letters.swap(place, place + 1);
    letters.into_iter().collect()
}

fn export(rig: &Rig, format: &str) -> f64 {
    let path = path(1, &format!("export?format={format}"));
    seconds(|| assert_eq!(rig.request("POST", &path, b"{}", &[]).unwrap().status(), 200))
}
