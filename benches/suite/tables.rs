//! The same cells in a JSON column and in plain columns, and in one table and in thousands.

use serde_json::{Value, json};

use crate::shapes::Sheet;
use crate::support::{Rig, pause};
use crate::writes::{catch_up, redis_figure, seeded};
use crate::{Figures, percentile, seconds};

const RUNS: usize = 5;
const SHARDS: usize = 4;
const STATEMENTS: usize = 100;
const EVENTS: usize = 4000;

/// One way to keep the sheet's rows.
struct Layout {
    name: &'static str,
    tables: Vec<String>,
    /// Besides the id and the tenant.
    definitions: String,
    values: String,
    change: &'static str,
    index: Value,
}

fn layouts(sheet: &Sheet) -> Vec<Layout> {
    let names: Vec<_> = sheet.batches().next().unwrap().remove(0).cells.into_iter().map(|(name, _)| name).collect();
    let list = |item: fn(&String) -> String| Vec::from_iter(names.iter().map(item)).join(", ");
    let in_json = |name, tables: Vec<String>, index| Layout {
        name,
        tables,
        definitions: "details JSON".into(),
        values: "details".into(),
        change: "details = JSON_SET(details, '$.group', CONCAT('g', id % 29))",
        index,
    };
    let plain = |name, query_only: &[&str]| Layout {
        name,
        tables: vec!["part".into()],
        definitions: list(|name| format!("`{name}` VARCHAR(20)")),
        values: list(|name| format!("details ->> '$.{name}'")),
        change: "`group` = CONCAT('g', id % 29)",
        index: json!({"table": "part", "json_column": false, "columns": names, "query_only_fields": query_only}),
    };
    vec![
        in_json("JSON", vec!["part".into()], json!({"table": "part"})),
        plain("plain", &[]),
        plain("plain, two fields query-only", &["c0", "c1"]),
        in_json(
            "JSON, four shards",
            (0..SHARDS).map(|shard| format!("part_{shard}")).collect(),
            json!({"table": "part_*"}),
        ),
    ]
}

/// Each figure is the median of several runs, in which the layouts take turns.
pub fn layouts_of(sheet: &Sheet) -> Vec<(&'static str, Figures)> {
    let mut rig = seeded(sheet, 0);
    let layouts = layouts(sheet);
    let run = |_| Vec::from_iter(layouts.iter().map(|layout| measure_layout(&mut rig, sheet, layout)));
    let runs: Vec<_> = (0..RUNS).map(run).collect();
    let medians = |place: usize| {
        let median = |name| (name, percentile(runs.iter().map(|run| run[place].0[name]).collect(), 50));
        Figures(runs[0][place].0.keys().copied().map(median).collect())
    };
    layouts.iter().enumerate().map(|(place, layout)| (layout.name, medians(place))).collect()
}

fn measure_layout(rig: &mut Rig, sheet: &Sheet, layout: &Layout) -> Figures {
    let Layout { tables, definitions, values, change, index, .. } = layout;
    let for_each = |statement: String| -> String {
        let of_table =
            |(place, table)| statement.replace("{table}", table).replace("{place}", &format!("{place}")) + ";";
        tables.iter().map(String::as_str).enumerate().map(of_table).collect()
    };
    let fill = for_each(format!(
        "INSERT INTO {{table}} SELECT id, tenant_id, {values} FROM seed WHERE id % {} = {{place}}",
        tables.len()
    ));
    rig.db.run(&for_each(format!(
        "CREATE TABLE {{table}} (id BIGINT PRIMARY KEY, tenant_id INT, {definitions}, KEY (tenant_id))"
    )));
    rig.db.run(&format!("SET sql_log_bin = 0; {fill} SET sql_log_bin = 1"));
    rig.config["index"][0] = index.clone();
    rig.config["index"][0]["name"] = "sheet".into();
    rig.config["index"][0]["tenant_column"] = "tenant_id".into();

    let mut figures = Figures::default();
    let memory = redis_figure(rig, &["used_memory"]);
    figures.note("first build, µs/row", sheet.per_row(seconds(|| rig.cli("reindex"))));
    figures.note("Redis bytes/row", (redis_figure(rig, &["used_memory"]) - memory) / sheet.rows as f64);
    rig.start();
    figures.note(
        "binlog updates, µs/row",
        sheet.per_row(catch_up(rig, &for_each(format!("UPDATE {{table}} SET {change}")))),
    );
    figures.note("binlog deletes, µs/row", sheet.per_row(catch_up(rig, &for_each("DELETE FROM {table}".into()))));
    figures.note("binlog inserts, µs/row", sheet.per_row(catch_up(rig, &fill)));
    rig.stop();
    rig.db.run(&for_each("DROP TABLE {table}".into()));
    rig.db.run("DELETE FROM facetsync_tenants; DELETE FROM facetsync_checkpoints");
    rig.redis().run("FLUSHALL SYNC");
    figures
}

/// A table for each tenant. Whatever their number, the same two are written to.
pub fn many_tables(count: usize) -> Figures {
    let mut rig = Rig::new();
    rig.db.run("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0");
    for table in 0..count {
        rig.db.run(&format!("CREATE TABLE of_{table} (id INT AUTO_INCREMENT PRIMARY KEY, details JSON)"));
        rig.db.run(&format!(r#"INSERT INTO of_{table} (details) VALUES ('{{"a": 1}}')"#));
    }
    rig.config["index"][0] = json!({"name": "sheet", "table": "of_*", "tenant_from_name": true});
    let mut figures = Figures::default();
    figures.note("start and first build, s", seconds(|| rig.start()));
    // The first look at the catalog is not to fall among the timings.
    pause(7000);

    let insert = |event| format!(r#"INSERT INTO of_{} (details) VALUES ('{{"a": 2}}');"#, event % 2);
    let inserts = format!("BEGIN; {} COMMIT", String::from_iter((0..EVENTS).map(insert)));
    figures.note("a one-row event, µs", 1e6 * catch_up(&mut rig, &inserts) / EVENTS as f64);
    let alters =
        String::from_iter((0..STATEMENTS).map(|number| format!("ALTER TABLE of_{} COMMENT '{number}';", number % 2)));
    figures.note("an ALTER TABLE, ms", 1e3 * catch_up(&mut rig, &alters) / STATEMENTS as f64);
    let creates = String::from_iter((0..STATEMENTS).map(|number| format!("CREATE TABLE of_new_{number} LIKE of_0;")));
    figures.note("a CREATE TABLE, ms", 1e3 * catch_up(&mut rig, &creates) / STATEMENTS as f64);
    figures.note("worker peak, MiB", rig.daemons[0].peak_mib());
    figures
}
