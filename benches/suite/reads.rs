//! Queries, by each way in.

use serde_json::{Value, json};

use crate::shapes::{GROUPS, Sheet};
use crate::support::Rig;
use crate::support::rig::path;
use crate::writes::redis_cpu;
use crate::{Figures, percentile, seconds};

const CLIENTS: usize = 8;
const REQUESTS: usize = 1000;
const COLUMN_BYTES: &str = "facetsync_column_bytes";

fn median_millis(runs: usize, mut work: impl FnMut(usize)) -> f64 {
    1e3 * percentile((0..runs).map(|run| seconds(|| work(run))).collect(), 50)
}

fn two_filters(group: usize) -> Value {
    json!({"filter": {"half": "1", "group": format!("g{}", group % GROUPS)}})
}

pub fn measure(rig: &mut Rig, sheet: &Sheet, figures: &mut Figures) {
    let filter = "FROM sheet_rows WHERE tenant_id = 1 AND details->>'$.half' = '1' AND details->>'$.group' = 'g1'";
    let sql = format!("SELECT COUNT(*) {filter}; SELECT id, details {filter} ORDER BY id DESC LIMIT 20");
    figures.note("baseline: two filters on MySQL's JSON column, ms", median_millis(3, |_| rig.db.run(&sql)));

    uncached(rig, sheet, figures);
    dropdowns(rig, figures);
    if sheet.shape.tenants > 1 {
        let first_query = |run: usize| drop(rig.query(2 + run, &two_filters(0)));
        figures.note("HTTP, first query on each other tenant, ms", median_millis(sheet.shape.tenants - 1, first_query));
        figures.note("columns of all tenants, bytes/row", rig.metric(COLUMN_BYTES) as f64 / sheet.rows as f64);
    }

    let rig = &*rig;
    let ask = |query: Value| drop(rig.query(1, &query));
    rig.cached(1, &two_filters(0));
    figures.note("HTTP, cached, ms", median_millis(REQUESTS, |_| ask(two_filters(0))));
    let clients = || {
        std::thread::scope(|scope| {
            (0..CLIENTS).for_each(|_| _ = scope.spawn(|| (0..REQUESTS).for_each(|_| ask(two_filters(0)))))
        })
    };
    figures.note("HTTP, cached, 8 clients, µs/request", 1e6 * seconds(clients) / (CLIENTS * REQUESTS) as f64);

    let (script, mut redis) = (redis::Script::new(include_str!("../../clients/page.lua")), rig.redis().connect());
    let mut call = script.key("fs:{sheet:1}:stamp");
    call.arg(two_filters(0).to_string()).arg(1).arg(20).arg(0);
    let mut is_hit =
        || call.invoke::<Vec<redis::Value>>(&mut redis).unwrap()[0] == redis::Value::BulkString(b"hit".into());
    crate::support::until(20, &mut is_hit);
    let cpu = redis_cpu(rig);
    figures.note("page script, cached, ms", median_millis(REQUESTS, |_| assert!(is_hit())));
    figures.note("page script, cached, Redis CPU ms", 1e3 * (redis_cpu(rig) - cpu) / REQUESTS as f64);

    let command = format!("query --tenant 1 --json {}", two_filters(0));
    figures.note("command line, cached, ms", median_millis(9, |_| drop(rig.cli(&command))));
}

/// The worker has just started, so it has no tenant in memory. No query is asked twice.
fn uncached(rig: &Rig, sheet: &Sheet, figures: &mut Figures) {
    let ask = |query: Value| drop(rig.query(1, &query));
    let first = median_millis(1, |_| ask(json!({"filter": {"half": "0"}})));
    figures.note("HTTP, first query, which loads the tenant, ms", first);
    let tenant_rows = (sheet.rows / sheet.shape.tenants) as f64;
    figures.note("columns as loaded, bytes/row", rig.metric(COLUMN_BYTES) as f64 / tenant_rows);

    let lines = sheet.batches().next().unwrap();
    let cell = |run: usize, field: &str| &lines[run].cells.iter().find(|(name, _)| name == field).unwrap().1;
    let part_of_c0 = |run: usize, skip: usize| cell(run, "c0").chars().skip(skip).take(2).collect::<String>();
    let group = |run: usize| format!("g{run}");
    let shapes: [(&'static str, &dyn Fn(usize) -> Value); 7] = [
        ("HTTP, uncached, two filters, ms", &two_filters),
        (
            "HTTP, uncached, sorted with a facet, ms",
            &|run| json!({"filter": {"group": group(run)}, "sort": {"field": "c1"}, "facets": ["half"]}),
        ),
        (
            "HTTP, uncached, most rows, three facets, ms",
            &|run| json!({"filter": {"group": {"not": group(run)}}, "facets": ["half", "group", "c1"]}),
        ),
        (
            "HTTP, uncached, a range, ms",
            &|run| json!({"filter": {"c1": {"gte": cell(run, "c1")}, "group": group(run)}}),
        ),
        ("HTTP, uncached, page 200, ms", &|run| json!({"filter": {"group": {"not": group(run)}}, "page": 200})),
        (
            "HTTP, uncached, prefix, ms",
            &|run| json!({"filter": {"c0": {"match": part_of_c0(run, 0) + "*"}, "half": run % 2}}),
        ),
        (
            "HTTP, uncached, contains, ms",
            &|run| json!({"filter": {"c0": {"contains": part_of_c0(run, 1)}, "group": group(run)}}),
        ),
    ];
    let mut slowest: f64 = 0.0;
    for (name, query) in shapes {
        let times: Vec<_> = (0..15).map(|run| 1e3 * seconds(|| ask(query(run)))).collect();
        slowest = times.iter().copied().fold(slowest, f64::max);
        figures.note(name, percentile(times, 50));
    }
    figures.note("slowest of those, the first on its field, ms", slowest);
}

fn dropdowns(rig: &mut Rig, figures: &mut Figures) {
    let all = |rig: &Rig| 1e3 * seconds(|| rig.fetch_text(&path(1, "options")));
    figures.note("HTTP, all dropdowns, first time, ms", all(rig));
    figures.note("HTTP, all dropdowns, ms", percentile((0..9).map(|_| all(rig)).collect(), 50));
    let mut after_edits = Vec::new();
    for run in 0..9 {
        rig.db.run(&format!(
            "UPDATE sheet_rows SET details = JSON_SET(details, '$.c0', 'new {run}', '$.c1', {run}) WHERE tenant_id = 1 LIMIT 1"
        ));
        rig.fetch("/v1/wait", Some(&json!({})));
        after_edits.push(all(rig));
    }
    figures.note("HTTP, all dropdowns after an edit, ms", percentile(after_edits, 50));
    figures.note("columns after all those, MiB", rig.metric(COLUMN_BYTES) as f64 / f64::from(1 << 20));
}

/// For some seconds, none of them twice.
pub fn ask_distinct_queries(rig: &Rig) {
    let started = std::time::Instant::now();
    for number in (0..).take_while(|_| started.elapsed().as_secs() < 5) {
        let filter =
            json!({"group": format!("g{}", number % GROUPS), "c6": {"gte": number % 97}, "c5": {"not": number}});
        rig.query(1, &json!({"filter": filter, "sort": {"field": format!("c{}", 2 + number % 6)}}));
    }
}
