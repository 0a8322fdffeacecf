//! What someone on call uses.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::process::{Process, repository, succeed};
use crate::support::{Rig, eventually, sheets, until};

#[test]
fn doctor_prints_fixes_that_work() {
    let mut rig = Rig::new();
    assert_eq!(rig.cli("doctor"), "No problems found.\n");
    rig.db.run("ALTER TABLE sheet_rows DROP KEY tenant_id; SET GLOBAL binlog_expire_logs_seconds = 60, binlog_row_image = MINIMAL");
    let used: u64 = rig.redis().info("used_memory").parse().unwrap();
    rig.redis().run(&format!("CONFIG SET maxmemory {}", used + used / 8));
    let report = rig.exits(1, "doctor");
    assert_eq!(report.lines().count(), 4, "{report}");
    for fix in report.lines().map(|line| line.split_once("; run ").unwrap().1.split(", and").next().unwrap()) {
        if fix.starts_with("CONFIG") { rig.redis().run(fix) } else { rig.db.run(fix) }
    }
    rig.cli("doctor");
}

#[test]
fn explain_shows_both_sides_of_a_row() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.cli("reindex");
    assert!(rig.cli("explain --tenant 7 1").ends_with("Redis agrees with MySQL.\n"));
    assert!(rig.cli("explain --tenant 8 1").contains("belongs to tenant \"7\""));

    rig.db.run(r#"UPDATE sheet_rows SET details = '{"省份": "云南", "分": 87}' WHERE id = 1"#);
    let report = rig.cli("explain --tenant 7 1");
    for line in [
        "in       fs:{sheet:7}:search:分:87",
        "missing  fs:{sheet:7}:search:省份:云南",
        "stray    fs:{sheet:7}:search:省份:安徽",
    ] {
        assert!(report.lines().any(|found| found == line), "{report}");
    }
}

#[test]
fn status_and_metrics_describe_the_index() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.db.insert(8, &sheets::few()[..1]);
    rig.start();
    rig.cached(7, &json!({}));
    until(10, || rig.status()["cached_pages"] == 1);
    let status = rig.fetch("/v1/status", None)["indexes"][0].take();
    assert_eq!(status["largest_tenants"], json!([{"tenant": "7", "rows": 3}, {"tenant": "8", "rows": 1}]));
    assert_eq!(
        (&status["state"], &status["rows"], &status["largest_fields"][0]["values"]),
        (&json!("live"), &json!(4), &json!(2))
    );
    assert!(rig.cli("status").starts_with("sheet: live\n"));

    let metrics = rig.fetch("/metrics", None).as_str().unwrap().to_owned();
    for line in [
        "facetsync_leader 1",
        r#"facetsync_state{index="sheet",state="live"} 1"#,
        r#"facetsync_rows_applied_total{index="sheet"} 4"#,
        r#"facetsync_reconciles_total{index="sheet",cause="first_build"} 1"#,
        "facetsync_page_hits_total 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    let alerts = std::fs::read_to_string(repository().join("deploy/alerts.yml")).unwrap();
    for name in alerts.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("facetsync_")) {
        assert!(metrics.contains(&format!("\n{name}")), "the alerts use {name}");
    }
}

#[test]
fn logs_can_be_json() {
    let (rig, file) = (Rig::new(), tempfile::NamedTempFile::new().unwrap());
    let _daemon = Process::start(rig.command(&["--log-format", "json", "run"]), file.path());
    let log =
        eventually(30, || std::fs::read_to_string(file.path()).ok().filter(|log| log.contains("reconciled")).ok_or(()));
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string()));
}

#[test]
fn completions_need_no_servers() {
    assert!(succeed(Command::new(env!("CARGO_BIN_EXE_facetsync")).args(["completions", "bash"])).contains("--adopt"));
}

#[test]
fn the_explorer_works_in_a_browser() {
    let mut rig = Rig::new();
    rig.config["http"]["token"] = "sixteen-characters".into();
    let markup = "<img src=x onerror=\"document.title='hacked'\">";
    let rows =
        (0..300).map(|n| json!({"省份": (["安徽", "湖北", "云南"][n % 3]), "n": n, "odd": n % 2 == 1, markup: markup}));
    rig.db.insert(7, &rows.collect::<Vec<_>>());
    rig.start();
    let more = rig.file("more.csv", "省份,n\n西藏,1000\n");
    let import = rig.command(&["import", more.to_str().unwrap(), "--tenant", "7"]);
    let mut browser = Command::new("node");
    browser
        .arg(repository().join("tests/it/node/explorer.js"))
        .arg(rig.address())
        .arg(import.get_program())
        .args(import.get_args());
    succeed(&mut browser);
}
