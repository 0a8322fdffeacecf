//! Building and following. The reads are timed in between, on the full index.

use serde_json::json;

use crate::shapes::{GROUPS, Sheet};
use crate::support::mysql::quote;
use crate::support::process::Signal;
use crate::support::{Rig, Setup, pause, until};
use crate::{Figures, baselines, percentile, reads, seconds};

const FILL: &str = "INSERT INTO sheet_rows (tenant_id, details) SELECT tenant_id, details FROM seed";

pub fn measure(sheet: &Sheet, figures: &mut Figures) {
    let mut rig = loaded(sheet, 0);
    figures.note(
        "baseline: batched commands piped in, µs/row",
        sheet.per_row(baselines::pipe(rig.redis(), sheet, baselines::batched)),
    );
    figures.note(
        "baseline: two SADDs a cell piped in, µs/row",
        sheet.per_row(baselines::pipe(rig.redis(), sheet, baselines::by_hand)),
    );
    rig.redis().run("CONFIG SET latency-monitor-threshold 1");

    let (memory, cpu) = (redis_figure(&rig, &["used_memory"]), redis_cpu(&rig));
    figures.note("first build, µs/row", sheet.per_row(seconds(|| rig.cli("reindex"))));
    figures.note("first build, Redis CPU µs/row", sheet.per_row(redis_cpu(&rig) - cpu));
    figures.note("Redis bytes/row", (redis_figure(&rig, &["used_memory"]) - memory) / sheet.rows as f64);
    figures.note("reindex with nothing wrong, µs/row", sheet.per_row(seconds(|| rig.cli("reindex"))));
    figures.note("verify, µs/row", sheet.per_row(seconds(|| rig.cli("verify"))));
    figures.note("start until caught up, ms", 1e3 * seconds(|| rig.start()));
    figures.note("status, ms", 1e3 * seconds(|| rig.cli("status")));
    reads::measure(&mut rig, sheet, figures);
    if sheet.is_main() {
        latencies(&mut rig, figures);
    }
    figures.note("worker peak after queries, MiB", rig.daemons[0].peak_mib());
    takeover(&mut rig, figures);

    let update = "UPDATE sheet_rows SET details = JSON_SET(details, '$.group', CONCAT('g', id % 29))";
    figures.note("binlog updates, µs/row", sheet.per_row(catch_up(&mut rig, update)));
    figures.note("binlog deletes, µs/row", sheet.per_row(catch_up(&mut rig, "DELETE FROM sheet_rows")));
    figures.note("binlog inserts, µs/row", sheet.per_row(catch_up(&mut rig, FILL)));
    figures.note("worker peak after those transactions, MiB", rig.daemons[0].peak_mib());
    let spikes: Vec<Vec<redis::Value>> = rig.redis().get("LATENCY LATEST");
    let longest = spikes.iter().filter_map(|spike| redis::from_redis_value_ref::<u32>(&spike[3]).ok()).max();
    figures.note("longest Redis command so far, ms", longest.unwrap_or(0).into());
    if sheet.is_main() {
        catch_up(&mut rig, "DELETE FROM sheet_rows");
        cache_a_thousand_queries(&rig);
        figures.note("binlog inserts under 1,000 cached queries, µs/row", sheet.per_row(catch_up(&mut rig, FILL)));
        figures.note("cached queries kept through that", rig.redis().keys("fs:{sheet:1}:used:*").len() as f64);
        catch_up(&mut rig, "DELETE FROM sheet_rows");
        for number in 0..1000 {
            rig.cached(1, &json!({"filter": {"c1": {"contains": format!("{number:03}")}}}));
        }
        figures.note("binlog inserts under 1,000 cached `contains`, µs/row", sheet.per_row(catch_up(&mut rig, FILL)));
    }

    rig.stop();
    outbox(&mut rig, sheet, figures);
    drop(rig);
    if sheet.shape.tenants > 1 {
        let rig = loaded(sheet, 3);
        let cpu = redis_cpu(&rig);
        figures.note("first build on three shards, µs/row", sheet.per_row(seconds(|| rig.cli("reindex"))));
        figures.note("first build on three shards, Redis CPU µs/row", sheet.per_row(redis_cpu(&rig) - cpu));
    }
}

pub fn loaded(sheet: &Sheet, shards: usize) -> Rig {
    let mut rig = seeded(sheet, shards);
    rig.db.run(&format!("SET sql_log_bin = 0; {FILL}; SET sql_log_bin = 1"));
    rig
}

/// The sheet's rows are in a table `seed`, which is not indexed.
pub fn seeded(sheet: &Sheet, shards: usize) -> Rig {
    let mut rig =
        Setup { shards, mysql_arguments: vec!["--innodb-buffer-pool-size=2G".into()], ..Setup::default() }.build();
    rig.db.run("CREATE TABLE seed LIKE sheet_rows; SET sql_log_bin = 0");
    for batch in sheet.batches() {
        let rows: Vec<_> =
            batch.iter().map(|line| format!("({}, {})", line.tenant, quote(&line.json().to_string()))).collect();
        rig.db.run(&format!("INSERT INTO seed (tenant_id, details) VALUES {}", rows.join(",")));
    }
    rig.db.run("SET sql_log_bin = 1");
    rig
}

/// The worker is stopped while the one transaction is made, so only its own work is timed.
pub fn catch_up(rig: &mut Rig, transaction: &str) -> f64 {
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.db.run(transaction);
    rig.daemons[0].signal(Signal::SIGCONT);
    seconds(|| rig.fetch("/v1/wait?timeout=900", Some(&json!({}))))
}

fn cache_a_thousand_queries(rig: &Rig) {
    for number in 0..1000 {
        let (group, other) = (format!("g{}", number % GROUPS), number / GROUPS);
        let query = match number % 4 {
            0 => json!({"filter": {"group": group, "c4": other}}),
            1 => json!({"filter": {"group": group, "half": number % 2, "c5": other}, "sort": {"field": "c6"}}),
            2 => json!({"filter": {"group": group, "c7": {"gte": 60 + other}}, "sort": {"field": "c0"}}),
            _ => json!({"filter": {"c2": number / 4}}),
        };
        rig.cached(1, &query);
    }
}

/// Milliseconds from each commit until Redis has its row, while `goes_on`.
fn lags(rig: &Rig, mut goes_on: impl FnMut(usize) -> bool) -> Vec<f64> {
    let (mut db, mut redis, mut lags) = (rig.mysql.connect(), rig.redis().connect(), Vec::new());
    while goes_on(lags.len()) {
        db.run(r#"INSERT INTO sheet_rows (tenant_id, details) VALUES (1, '{"half": "0", "group": "g0"}')"#);
        let has_row = redis::cmd("HEXISTS").arg("fs:{sheet:1}:rows").arg(db.0.last_insert_id()).take();
        lags.push(
            1e3 * seconds(|| {
                while !has_row.query::<bool>(&mut redis).unwrap() {
                    std::thread::sleep(std::time::Duration::from_micros(50))
                }
            }),
        );
        pause(fastrand::u64(2..12));
    }
    lags
}

fn latencies(rig: &mut Rig, figures: &mut Figures) {
    let calm = lags(rig, |done| done < 500);
    figures.note("commit to visible p50, ms", percentile(calm.clone(), 50));
    figures.note("commit to visible p99, ms", percentile(calm, 99));

    let rig = &*rig;
    let during = |work: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            let working = scope.spawn(work);
            percentile(lags(rig, |done| done == 0 || !working.is_finished()), 99)
        })
    };
    figures.note("commit to visible p99 under uncached queries, ms", during(&|| reads::ask_distinct_queries(rig)));
    figures.note("commit to visible p99 during a reindex, ms", during(&|| drop(rig.cli("reindex"))));

    let cpu = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", rig.daemons[0].child.id())).unwrap().flatten();
        let nanos = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
        nanos.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e9
    };
    // Idle threads end after ten seconds, and take their count with them.
    pause(11_000);
    let before = cpu();
    pause(5000);
    figures.note("idle worker, % of a core", (cpu() - before) / 5.0 * 100.0);
}

fn takeover(rig: &mut Rig, figures: &mut Figures) {
    rig.spawn("run");
    rig.daemons.remove(0);
    figures.note("takeover after kill -9, s", seconds(|| rig.wait()));
}

fn outbox(rig: &mut Rig, sheet: &Sheet, figures: &mut Figures) {
    rig.db.run("TRUNCATE sheet_rows");
    rig.redis().run("FLUSHALL SYNC");
    rig.config["mysql"]["source"] = "outbox".into();
    rig.install_triggers();
    rig.start();
    figures.note("outbox inserts, µs/row", sheet.per_row(catch_up(rig, FILL)));
    if sheet.is_main() {
        until(120, || rig.db.value("SELECT COUNT(*) FROM facetsync_outbox") == "0");
        pause(5000);
        figures.note("outbox commit to visible p99, ms", percentile(lags(rig, |done| done < 300), 99));
    }
}

pub fn redis_figure(rig: &Rig, names: &[&str]) -> f64 {
    rig.nodes.iter().flat_map(|node| names.iter().map(|name| node.info(name).parse::<f64>().unwrap())).sum()
}

/// Seconds, over all shards.
pub fn redis_cpu(rig: &Rig) -> f64 {
    redis_figure(rig, &["used_cpu_sys_main_thread", "used_cpu_user_main_thread"])
}
