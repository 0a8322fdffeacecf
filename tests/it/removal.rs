//! What is left of an index that has been removed, and of a tenant that has long had no rows.

use fastrand::Rng;
use serde_json::json;

use crate::support::model::ids;
use crate::support::rig::path;
use crate::support::{Rig, Setup, pause, sheets, until};

#[test]
fn an_index_that_has_left_the_configuration_can_be_removed() {
    for setup in [Setup::with_source("outbox"), Setup { shards: 3, ..Setup::default() }] {
        let mut rig = setup.build();
        rig.add_second_index();
        rig.db.insert(7, &sheets::rows(3000, &mut Rng::with_seed(18)));
        rig.db.insert(8, &[json!([1])]);
        rig.db.run("INSERT INTO second_rows SELECT * FROM sheet_rows");
        rig.db.run(
            r#"INSERT INTO facetsync_uploads (index_name, tenant, name, headers) VALUES ('sheet', '9', 'a', '["a"]')"#,
        );
        rig.start();
        rig.cached(7, &json!({}));
        let both = rig.config["index"].clone();
        assert!(rig.exits(2, "remove-index sheet").contains("still configured"));
        rig.config["index"] = json!([both[1]]);
        assert!(rig.exits(2, "remove-index sheet").contains("still follows"));
        assert!(rig.exits(2, "remove-index shet").contains("neither server"));

        rig.stop();
        rig.start();
        let printed = rig.cli("remove-index sheet");
        assert_eq!(printed.matches("DROP TRIGGER").count(), if rig.setup.source == "outbox" { 4 } else { 0 });
        assert_eq!(rig.nodes.iter().flat_map(|node| node.keys("*sheet*")).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(rig.db.value("SELECT COUNT(*) FROM facetsync_tenants WHERE index_name = 'sheet'"), "0");
        rig.cli("verify");

        rig.stop();
        rig.config["index"] = both;
        rig.start();
        rig.assert_equal();
    }
}

fn traces_of_seven(rig: &mut Rig) -> usize {
    let in_mysql = rig.db.value("SELECT COUNT(*) FROM facetsync_tenants WHERE tenant = '7'").parse::<usize>().unwrap();
    let is_listed: bool = rig.redis().get("SISMEMBER fs:index:{fs:state:sheet}:tenants 7");
    in_mysql + usize::from(is_listed) + rig.redis().keys("fs:{sheet:7}*").len()
}

#[test]
fn a_tenant_that_has_long_had_no_rows_leaves_nothing_and_can_return() {
    let mut rig = Rig::new();
    rig.config["drift"] = json!({"empty_tenant_seconds": 1});
    rig.start();
    rig.db.insert(7, &[json!({"colour": "red"})]);
    rig.db.insert(8, &sheets::few());
    rig.wait();
    // This process is not asked again until the tenant is back, and must not take its old rows for the new.
    let leader = rig.config["http"].clone();
    rig.spawn("serve");
    let reader = std::mem::replace(&mut rig.config["http"], leader);
    let counting = json!({"facets": ["colour"], "ids_only": true});
    rig.cached(7, &json!({}));
    let leader = std::mem::replace(&mut rig.config["http"], reader.clone());
    assert_eq!(ids(&rig.query(7, &counting)), ["1"]);
    rig.config["http"] = leader;

    rig.db.run("DELETE FROM sheet_rows WHERE tenant_id = 7");
    until(20, || traces_of_seven(&mut rig) == 0);
    assert_eq!(rig.query(7, &json!({}))["total"], 0);
    rig.db.insert(7, &[json!({"colour": "blue"})]);
    rig.check();
    rig.config["http"] = reader;
    assert_eq!(rig.query(7, &counting)["facets"][0]["values"], json!([{"value": "blue", "count": 1}]));
    pause(3000);
    rig.check();
    assert_eq!(rig.reconciles(), 1);
}

#[test]
fn an_old_dump_does_not_bring_a_forgotten_tenant_back() {
    let mut rig = Rig::new();
    rig.config["drift"] = json!({"empty_tenant_seconds": 1});
    rig.db.insert(7, &sheets::few());
    rig.start();
    rig.redis().run("SAVE");
    rig.db.run("DELETE FROM sheet_rows");
    until(20, || traces_of_seven(&mut rig) == 0);
    rig.nodes[0].restart();
    rig.heals();
}

#[test]
fn an_old_dump_of_one_shard_does_not_either() {
    let mut rig = Setup { shards: 3, ..Setup::default() }.build();
    rig.config["drift"] = json!({"empty_tenant_seconds": 1});
    rig.db.insert(8, &sheets::few());
    rig.start();
    let owner = rig.nodes.iter().position(|node| !node.keys("fs:{sheet:8}:rows").is_empty()).unwrap();
    assert!(rig.nodes[owner].keys("fs:state:*").is_empty());
    rig.nodes[owner].run("SAVE");
    rig.db.run("DELETE FROM sheet_rows");
    until(20, || rig.nodes[owner].keys("fs:{sheet:8}*").is_empty());
    rig.nodes[owner].restart();
    assert!(!rig.nodes[owner].keys("fs:{sheet:8}:rows").is_empty());
    until(60, || {
        let (status, reply) = rig.attempt(&path(8, "query"), Some(&json!({}))).unwrap();
        assert!(status == 503 || reply["total"] == 0, "{reply}");
        status == 200
    });
    rig.heals();
}
