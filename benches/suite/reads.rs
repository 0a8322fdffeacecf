//! Queries, by each way in.

use serde_json::{Value, json};

use crate::shapes::{GROUPS, Sheet};
use crate::support::Rig;
use crate::writes::redis_cpu;
use crate::{Figures, percentile, seconds};

const CLIENTS: usize = 8;
const REQUESTS: usize = 1000;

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

    // The worker has just started, so it remembers no set.
    let rig = &*rig;
    let ask = |query: Value| drop(rig.query(1, &query));
    figures.note("HTTP, first query, half the rows, ms", median_millis(1, |_| ask(json!({"filter": {"half": "0"}}))));
    figures.note("HTTP, uncached, two filters, ms", median_millis(9, |run| ask(two_filters(run))));
    let sorted = |run: usize| json!({"filter": {"group": format!("g{}", 10 + run)}, "sort": {"field": "c1"}, "facets": ["half"]});
    figures.note("HTTP, uncached, sorted with a facet, ms", median_millis(9, |run| ask(sorted(run))));
    let prefix = |run: usize| json!({"filter": {"c0": {"match": format!("{}*", &sheet.batches().next().unwrap()[run].cells[2].1.chars().take(2).collect::<String>())}}});
    let prefixes: Vec<_> = (0..9).map(prefix).collect();
    figures.note("HTTP, first prefix query on a field, ms", median_millis(1, |_| ask(prefixes[0].clone())));
    figures.note("HTTP, uncached, prefix, ms", median_millis(8, |run| ask(prefixes[1 + run].clone())));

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

/// For some seconds, none of them twice.
pub fn ask_distinct_queries(rig: &Rig) {
    let started = std::time::Instant::now();
    for number in (0..).take_while(|_| started.elapsed().as_secs() < 5) {
        let filter =
            json!({"group": format!("g{}", number % GROUPS), "c6": {"gte": number % 97}, "c5": {"not": number}});
        rig.query(1, &json!({"filter": filter, "sort": {"field": format!("c{}", 2 + number % 6)}}));
    }
}
