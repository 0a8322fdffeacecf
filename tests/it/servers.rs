//! Each supported server, TLS, credentials and Sentinel.

use fastrand::Rng;
use serde_json::json;

use crate::support::certificates::make_certificates;
use crate::support::model::assert_answers;
use crate::support::process::{Signal, free_port};
use crate::support::redis::{self, Redis};
use crate::support::{Rig, Setup, sheets, until};

pub fn exercise(rig: &mut Rig) {
    let mut rng = Rng::with_seed(41);
    (0..12).for_each(|tenant| rig.db.insert(tenant, &sheets::rows(150, &mut rng)));
    rig.churning(42, |rig| {
        rig.start();
        rig.cli("reindex");
    });
    rig.check();
    for tenant in 0..12 {
        let (query, rows) = (sheets::query(&mut rng), rig.rows_of(tenant));
        assert_answers(&rows, &query, &rig.query(tenant, &query));
        assert_answers(&rows, &json!({}), &rig.cached(tenant, &json!({})));
    }
    rig.cli("verify");
    assert!(!rig.log().contains("WARN"));
}

fn both_sources(mysql: &str, redis: &str) {
    for source in ["binlog", "outbox"] {
        let mut rig = Setup { source, redis: redis.into(), ..Setup::on(mysql, &[]) }.build();
        exercise(&mut rig);
        assert_eq!(rig.reconciles(), 2);
        rig.db.run("TRUNCATE sheet_rows");
        rig.check();
    }
}

#[test]
fn pinned_mysql_5_7_and_redis_6_2() {
    both_sources("mysql-5.7", "redis-6.2");
}

#[test]
fn pinned_mysql_8_0_and_redis_7_2() {
    both_sources("mysql-8.0", "redis-7.2");
}

#[test]
fn pinned_mysql_9_and_valkey() {
    both_sources("mysql-9", "valkey");
}

#[test]
fn pinned_mariadb_and_redis_8() {
    both_sources("mariadb", "redis-8");
}

#[test]
fn pinned_tls_with_a_private_ca_and_passwords_from_files() {
    let home = tempfile::tempdir().unwrap();
    let ([ca, cert, key], [other_ca, ..]) =
        (make_certificates(home.path(), "ours", "127.0.0.1"), make_certificates(home.path(), "theirs", "127.0.0.1"));
    let tls_port = free_port();
    let mut rig = Setup {
        redis: "redis-8".into(),
        redis_settings: vec![format!(
            "tls-port {tls_port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-auth-clients no"
        )],
        ..Setup::on(
            "mysql-8.4",
            &[&format!("--ssl-ca={ca}"), &format!("--ssl-cert={cert}"), &format!("--ssl-key={key}")],
        )
    }
    .build();
    rig.db.run("ALTER USER app REQUIRE SSL");
    let mysql = format!("mysql://app@127.0.0.1:{}/app?ssl-mode=verify_identity&ssl-ca={ca}", rig.mysql.port);
    let redis = format!("rediss://facetsync@127.0.0.1:{tls_port}");
    rig.config["mysql"] = json!({"url": mysql, "password_file": rig.file("mysql-password", "mysql-secret\n")});
    rig.config["redis"] =
        json!({"url": redis, "ca_file": ca, "password_file": rig.file("redis-password", "change-me\n")});
    exercise(&mut rig);

    let good = rig.config.clone();
    for (section, name, value, expected) in [
        ("mysql", "url", mysql.replace(&ca, &other_ca), "certificate"),
        ("mysql", "url", mysql.replace("127.0.0.1", "localhost"), "not valid for name"),
        ("redis", "ca_file", other_ca.clone(), "certificate"),
        ("redis", "url", redis.replace("127.0.0.1", "localhost"), "not valid for name"),
    ] {
        rig.config[section][name] = value.into();
        let message = rig.exits(2, "reindex");
        assert!(message.contains(expected), "{message}");
        rig.config = good.clone();
    }
}

#[test]
fn pinned_a_url_that_demands_tls_never_falls_back() {
    let mut rig = Setup::on("mariadb", &["--skip-ssl"]).build();
    rig.config["mysql"]["url"] = format!("{}?ssl-mode=required", rig.mysql.url()).into();
    assert!(rig.exits(2, "run").contains("does not support TLS"));
    rig.config["redis"]["url"] = rig.redis().url().replace("redis:", "rediss:").into();
    assert!(rig.exits(2, "status").contains("Redis"));
}

#[test]
fn a_database_number_keeps_the_index_apart() {
    let mut rig = Rig::new();
    rig.config["redis"]["url"] = format!("{}/3", rig.redis().url()).into();
    rig.db.insert(7, &sheets::few());
    rig.start();
    assert_eq!(rig.cached(7, &json!({}))["total"], 3);
    assert!(rig.redis().info("db0").is_empty() && !rig.redis().info("db3").is_empty());
}

#[test]
fn a_sentinel_failover_that_loses_writes_is_followed_and_repaired() {
    let mut rig = Rig::new();
    let (home, flavor) = (rig.home.path().to_owned(), rig.setup.redis.clone());
    let replica = Redis::start(&home, &flavor, &[&format!("replicaof 127.0.0.1 {}", rig.redis().port)]);
    until(30, || replica.info("master_link_status") == "up");
    let sentinel = Redis::start_sentinel(&home, &flavor, rig.redis());
    until(30, || sentinel.info("master0").contains("slaves=1"));
    let sentinels = [free_port(), sentinel.port].map(|port| format!("redis://127.0.0.1:{port}"));
    rig.config["redis"] = json!({"url": redis::url_at(1), "sentinels": sentinels, "master": "main"});
    rig.db.insert(7, &sheets::few());
    rig.start();

    // The replica can no longer log in, and so misses what follows.
    replica.run("CONFIG SET masterauth wrong");
    rig.redis().run("CLIENT KILL TYPE replica");
    rig.db.run("DELETE FROM sheet_rows WHERE id = 1");
    rig.db.insert(8, &sheets::few());
    rig.check();
    assert_eq!(replica.keys("fs:{sheet:8}*"), [""; 0]);
    crate::support::pause(1500);
    rig.redis().process.signal(Signal::SIGKILL);
    until(60, || replica.info("role") == "master");
    rig.nodes = vec![replica];
    rig.heals();
    rig.wait();
    assert_eq!(rig.cached(8, &json!({}))["total"], 3);
}
