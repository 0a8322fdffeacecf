//! What one tenant's burst costs another, and what a great many tenants cost a new leader.

use serde_json::json;

use crate::shapes::Sheet;
use crate::support::process::Signal;
use crate::support::{Rig, Setup, pause};
use crate::writes::seeded;
use crate::{Figures, seconds};

const SMALL_TENANT: u32 = 0;
const BURST: &str = "INSERT INTO sheet_rows (tenant_id, details) SELECT 1, details FROM seed";
const MIB: f64 = 1024.0 * 1024.0;

pub fn bursts(sheet: &Sheet, figures: &mut Figures) {
    let mut rig = seeded(sheet, 0);
    rig.db.insert(SMALL_TENANT, &[json!({"a": "old"})]);
    rig.start();

    let edit = format!("UPDATE sheet_rows SET details = JSON_OBJECT('a', 'new') WHERE tenant_id = {SMALL_TENANT}");
    let mut redis = rig.redis().connect();
    let shows_edit = redis::cmd("EXISTS").arg(format!("fs:{{sheet:{SMALL_TENANT}}}:search:a:new")).take();
    let (shown, done) = behind(&mut rig, &format!("{BURST}; {edit}"), |_| shows_edit.query(&mut redis).unwrap());
    figures.note("a burst of inserts, s", done);
    figures.note("another tenant's edit behind it, s", shown);

    let is_empty = |rig: &Rig| rig.query(1, &json!({"page_size": 1}))["total"] == 0;
    is_empty(&rig);
    let (shown, done) = behind(&mut rig, "DELETE FROM sheet_rows WHERE tenant_id = 1", is_empty);
    figures.note("clearing that tenant, s", done);
    figures.note("until its queries are empty, s", shown);
}

/// Seconds from when the worker can read the statements: until `has_shown`, and until it has caught up.
fn behind(rig: &mut Rig, statements: &str, mut has_shown: impl FnMut(&Rig) -> bool) -> (f64, f64) {
    rig.daemons[0].signal(Signal::SIGSTOP);
    rig.db.run(statements);
    rig.daemons[0].signal(Signal::SIGCONT);
    let shown = seconds(|| {
        while !has_shown(rig) {
            pause(5);
        }
    });
    (shown, shown + seconds(|| rig.fetch("/v1/wait?timeout=900", Some(&json!({})))))
}

/// `count` is a multiple of 1,000, up to a million.
pub fn many_tenants(count: usize, figures: &mut Figures) {
    let mut rig = Setup { mysql_arguments: vec!["--innodb-buffer-pool-size=2G".into()], ..Setup::default() }.build();
    rig.start();
    let empty = rig.daemons[0].peak_mib();
    rig.stop();

    let numbers: Vec<_> = (0..1000).map(|number| format!("({number})")).collect();
    rig.db.run(&format!("CREATE TABLE k (n INT); INSERT INTO k VALUES {}", numbers.join(",")));
    let rows = format!("SELECT 1000 * a.n + b.n, '{{\"a\": 1}}' FROM k a, k b WHERE a.n < {}", count / 1000);
    rig.db.run(&format!("INSERT INTO sheet_rows (tenant_id, details) {rows}"));
    figures.note("first build, µs/row", 1e6 * seconds(|| rig.cli("reindex")) / count as f64);
    figures.note("start until caught up, ms", 1e3 * seconds(|| rig.start()));
    figures.note("worker peak, bytes/tenant", (rig.daemons[0].peak_mib() - empty) * MIB / count as f64);
}
