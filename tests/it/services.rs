//! What managed services do differently, as far as a server here can be made to do the same.

use std::process::Command;

use serde_json::json;

use crate::support::certificates::make_certificates;
use crate::support::process::{free_port, succeed};
use crate::support::redis::Redis;
use crate::support::rig::TABLE;
use crate::support::{Rig, Setup, sheets, until};

#[test]
fn doctor_tries_a_commit_and_leaves_nothing_behind() {
    let mut rig = Rig::new();
    rig.cli("doctor");
    for right in ["eval", "evalsha", "watch", "multi", "hset", "zrangebyscore"] {
        rig.redis().run(&format!("ACL SETUSER facetsync -{right}"));
        assert!(rig.exits(1, "doctor").contains("a trial commit has failed"), "{right}");
        rig.redis().run(&format!("ACL SETUSER facetsync +{right}"));
    }
    until(10, || rig.redis().keys("*").is_empty());

    let replica =
        Redis::start(rig.home.path(), &rig.setup.redis, &[&format!("replicaof 127.0.0.1 {}", rig.redis().port)]);
    until(30, || replica.info("master_link_status") == "up");
    rig.config["redis"]["url"] = replica.url().into();
    assert!(rig.exits(1, "doctor").contains("redis.url must name the primary"));
}

#[test]
fn pinned_cluster_nodes_are_verified_under_the_host_of_the_url() {
    let mut rig = Rig::new();
    let [ca, cert, key] = make_certificates(rig.home.path(), "cluster", "localhost");
    let ports = [(); 2].map(|()| free_port());
    let mut nodes = Vec::new();
    for (port, slots) in ports.into_iter().zip(["0 8000", "8001 16383"]) {
        let tls = format!(
            "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}\ntls-auth-clients no\n\
             cluster-announce-ip 127.0.0.1"
        );
        let node = Redis::start_node(rig.home.path(), "redis-8", &nodes, &[&tls]);
        node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
        nodes.push(node);
    }
    until(30, || nodes.iter().all(|node| node.get::<String>("CLUSTER INFO").contains("state:ok")));
    rig.nodes = nodes;
    rig.config["redis"] = json!({"url": format!("rediss://facetsync:change-me@localhost:{}", ports[0]), "ca_file": ca});
    (1..6).for_each(|tenant| rig.db.insert(tenant, &sheets::few()));
    rig.start();
    rig.assert_equal();
    assert_eq!(rig.cached(1, &json!({}))["total"], 3);
    rig.cli("doctor");
}

#[test]
fn doctor_asks_rds_how_long_it_keeps_the_binlog() {
    let mut rig = Rig::new();
    for (hours, status) in [("NULL", 1), ("24", 0)] {
        rig.db.run(&format!(
            "DROP PROCEDURE IF EXISTS mysql.rds_show_configuration; \
             CREATE PROCEDURE mysql.rds_show_configuration() SELECT 'binlog retention hours' AS name, {hours} AS value; \
             GRANT EXECUTE ON PROCEDURE mysql.rds_show_configuration TO app"
        ));
        assert_eq!(rig.exits(status, "doctor").contains("rds_set_configuration"), status == 1);
    }
}

#[test]
fn pinned_a_version_1_certificate_is_named_as_the_cause() {
    let home = tempfile::tempdir().unwrap();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| home.path().join(name).display().to_string());
    // From version 3.2 on, openssl makes such a certificate only when told to.
    let script = format!(
        "openssl req -new -newkey rsa:2048 -nodes -subj /CN=server -keyout {key} -out request.pem; \
         openssl req -x509 -x509v1 -in request.pem -key {key} -config /dev/null -out {cert} \
         || openssl x509 -req -in request.pem -signkey {key} -out {cert}"
    );
    succeed(Command::new("sh").current_dir(home.path()).args(["-c", &script]));
    let mut rig = Rig::new();
    let arguments = [format!("--ssl-cert={cert}"), format!("--ssl-key={key}")];
    let server = crate::support::mysql::MySql::start(rig.home.path(), "mysql-8.4", &[&arguments[0], &arguments[1]]);
    rig.config["mysql"]["url"] = server.url().into();
    let message = rig.exits(2, "doctor");
    assert!(message.contains("X.509 version 1"), "{message}");
}

#[test]
fn doctor_says_what_keeps_a_user_from_making_triggers() {
    let mut rig = Rig::new();
    rig.db.run("SET GLOBAL log_bin_trust_function_creators = OFF");
    rig.config["mysql"]["source"] = "outbox".into();
    assert!(rig.exits(1, "doctor").contains("log_bin_trust_function_creators"));
    rig.install_triggers();
    assert!(!rig.cli("doctor").contains("log_bin_trust_function_creators"));
}

#[test]
fn pinned_names_in_any_case_where_the_server_ignores_it() {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup {
            source,
            table: TABLE.replace("sheet_rows", "Sheet_Rows"),
            index: json!({"table": "App.SHEET_*"}),
            ..Setup::on("mysql-5.7", &["--lower-case-table-names=1"])
        }
        .build();
        rig.start();
        rig.db.insert(7, &sheets::few());
        rig.check();
        assert_eq!(rig.reconciles(), 1);
        rig.db.run("TRUNCATE SHEET_rows");
        rig.check();
    }
}

#[test]
fn pinned_migrate_can_be_run_again_after_a_failure() {
    let mut rig = Setup::on("mysql-5.7", &[]).build();
    rig.db.run("DROP DATABASE app; CREATE DATABASE app; SET GLOBAL innodb_large_prefix = OFF");
    for _ in 0..2 {
        let message = rig.exits(2, "migrate");
        assert!(message.contains("innodb_large_prefix") && !message.contains("_sqlx"), "{message}");
    }
    rig.db.run("SET GLOBAL innodb_large_prefix = ON");
    rig.cli("migrate");
}

#[test]
fn no_connection_sets_a_mode_that_proxies_refuse() {
    let mut rig = Rig::new();
    rig.db.run("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON");
    rig.cli("reindex");
    rig.db.run("SET GLOBAL general_log = OFF");
    let count = |text: &str| format!("SELECT COUNT(*) > 0 FROM mysql.general_log WHERE argument LIKE '%{text}%'");
    assert_eq!(["sql_mode", "PIPES_AS_CONCAT"].map(|text| rig.db.value(&count(text))), ["1", "0"]);
}
