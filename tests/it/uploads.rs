//! Uploads: their names, their order of headers, replacing and deleting them, by command and over HTTP.

use serde_json::{Value, json};

use crate::support::rig::path;
use crate::support::{Rig, Setup};

const SCORES: &str = "姓名,10月,2月\n甲,1,2\n乙,3,4\n";
const PRICES: &str = "z,姓名,a\n1,丙,2\n";

/// Its collation takes `a` for `A`, and `a ` too.
fn with_uploads(setup: Setup) -> Rig {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id VARCHAR(9), upload VARCHAR(99), \
        deleted_at DATETIME, details JSON) CHARSET utf8mb4 COLLATE utf8mb4_general_ci";
    let index = json!({"upload_column": "upload", "soft_delete_column": "deleted_at"});
    let rig = Setup { table: table.into(), index, ..setup }.build();
    rig.file("scores.csv", SCORES);
    rig.file("prices.csv", PRICES);
    rig
}

fn json_of(rig: &Rig, command: &str) -> Value {
    rig.cli(&format!("{command} --json")).parse().unwrap()
}

fn headers(rig: &Rig, tenant: &str, query: Value) -> String {
    let options = rig.fetch(&path(tenant, "options"), Some(&query));
    Vec::from_iter(options["fields"].as_array().unwrap().iter().map(|field| field["name"].as_str().unwrap())).join(",")
}

fn listed(rig: &Rig, tenant: &str) -> String {
    let uploads = json_of(rig, &format!("uploads --tenant {tenant}"));
    let upload = |upload: &Value| format!("{}={}", upload["name"].as_str().unwrap(), upload["rows"]);
    Vec::from_iter(uploads["uploads"].as_array().unwrap().iter().map(upload)).join(",")
}

fn uploads_are_named_replaced_and_deleted(setup: Setup) {
    let mut rig = with_uploads(setup);
    rig.start();
    let preview = json!([{"z": "1", "姓名": "丙", "a": "2"}]);
    let expected =
        json!({"upload": "prices.csv", "rows": 1, "headers": ["z", "姓名", "a"], "notes": [], "preview": preview});
    assert_eq!(json_of(&rig, "import prices.csv --tenant a --dry-run"), expected);
    assert_eq!(listed(&rig, "a"), "");
    assert_eq!(json_of(&rig, "import prices.csv --tenant a"), expected);
    assert!(rig.exits(2, "import prices.csv --tenant a").contains("--replace"));
    for flags in ["a --upload u", "a --upload u", "a --upload U", "A --upload u"] {
        rig.cli(&format!("import scores.csv --tenant {flags}"));
    }
    rig.cli("import prices.csv --tenant a --upload u --replace");
    assert_eq!(listed(&rig, "a"), "prices.csv=1,u (2)=2,U=2,u=1");

    rig.wait();
    assert_eq!(headers(&rig, "a", json!({"upload": "U"})), "姓名,10月,2月,@upload");
    assert_eq!(headers(&rig, "a", json!({"filter": {"2月": 2}})), "姓名,10月,2月,@upload");
    assert_eq!(headers(&rig, "a", json!({"limit": 0})), "z,姓名,a,10月,2月,@upload");
    assert_eq!(rig.cli("export --tenant a --upload u --output - --format csv"), "\u{FEFF}z,姓名,a\r\n1,丙,2\r\n");
    assert!(rig.cli("query --tenant a --upload U").starts_with("id  姓名  10月  2月  @upload"));
    let reply = rig.query("a", &json!({"upload": "u", "facets": ["@upload"]}));
    assert_eq!((&reply["rows"][0]["columns"], &reply["facets"][0]["distinct"]), (&json!({"upload": "u"}), &json!(1)));

    assert_eq!(json_of(&rig, "uploads --tenant a --delete u"), json!({"upload": "u", "rows": 1}));
    assert!(rig.exits(2, "uploads --tenant a --delete u").contains("no upload"));
    rig.db.run("UPDATE sheet_rows SET deleted_at = NOW() WHERE upload = 'prices.csv'");
    assert_eq!((listed(&rig, "a"), listed(&rig, "A")), ("u (2)=2,U=2".into(), "u=2".into()));
    assert_eq!(json_of(&rig, "import prices.csv --tenant a")["upload"], "prices.csv");
}

#[test]
fn uploads_with_the_binlog() {
    uploads_are_named_replaced_and_deleted(Setup::default());
}

#[test]
fn uploads_with_the_outbox_on_a_cluster() {
    uploads_are_named_replaced_and_deleted(Setup { shards: 3, ..Setup::with_source("outbox") });
}

#[test]
fn pinned_uploads_on_other_servers() {
    for mysql in ["mysql-5.7", "mariadb", "mysql-9"] {
        uploads_are_named_replaced_and_deleted(Setup::on(mysql, &[]));
    }
}

#[test]
fn a_replacement_that_fails_keeps_the_old_rows_and_two_at_once_leave_one() {
    let mut rig = with_uploads(Setup::default());
    rig.cli("import scores.csv --tenant a");
    assert!(
        rig.exits(2, "import prices.csv --tenant a --upload scores.csv --replace --set deleted_at=x").contains("MySQL")
    );
    assert_eq!(
        json_of(&rig, "uploads --tenant a")["uploads"][0],
        json!({"name": "scores.csv", "rows": 2, "headers": ["姓名", "10月", "2月"]})
    );

    rig.file("long.csv", format!("a\n{}", "1\n".repeat(20_000)));
    let imports = [(); 3].map(|()| rig.command(&["import", "long.csv", "--tenant", "b"]).spawn().unwrap());
    let successes = imports.into_iter().filter_map(|mut import| import.wait().ok()).filter(|status| status.success());
    assert_eq!(successes.count(), 1);
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM sheet_rows WHERE tenant_id = 'b'"), "20000");
}

#[test]
fn a_replacement_without_a_name_never_guesses_between_uploads() {
    let rig = with_uploads(Setup::default());
    rig.cli("import scores.csv --tenant a --upload prices.csv");
    rig.cli("import prices.csv --tenant a");
    assert!(rig.exits(2, "import prices.csv --tenant a --replace").contains("which upload"));
    rig.cli("import scores.csv --tenant a --replace");
    assert_eq!(listed(&rig, "a"), "prices.csv (2)=1,prices.csv=2");
}

#[test]
fn without_an_upload_column_the_order_is_kept_and_a_repeat_is_noticed() {
    let mut rig = Rig::new();
    rig.file("scores.csv", SCORES);
    rig.start();
    rig.cli("import scores.csv --tenant 7");
    assert!(rig.exits(2, "import scores.csv --tenant 7").contains("imported already"));
    rig.wait();
    assert_eq!(headers(&rig, "7", json!({})), "姓名,10月,2月");
    assert_eq!(listed(&rig, "7"), "scores.csv=null");
    assert!(rig.exits(2, "query --tenant 7 --upload scores.csv").contains("upload_column"));
    assert!(rig.exits(2, "uploads --tenant 7 --delete scores.csv").contains("upload_column"));
    rig.db.run("TRUNCATE sheet_rows");
    rig.cli("import scores.csv --tenant 7");
}

#[test]
fn headers_follow_the_table_through_edits_restarts_and_a_lost_redis() {
    let mut rig = Rig::new();
    rig.db.insert(7, &[json!({"a": 1, "m": {"x": 1}, "z": 1})]);
    rig.start();
    let expect = |rig: &mut Rig, statement: &str, expected: &str| {
        rig.db.run(statement);
        rig.wait();
        assert_eq!(headers(rig, "7", json!({})), expected);
    };
    let insert =
        r#"INSERT INTO facetsync_uploads (index_name, tenant, name, headers) VALUES ('sheet', 7, 'u', '["z ", "m"]')"#;
    expect(&mut rig, insert, "z,m.x,a");
    expect(&mut rig, r#"UPDATE facetsync_uploads SET headers = '["m", "z"]'"#, "m.x,z,a");
    rig.redis().run("FLUSHALL");
    expect(&mut rig, "DO 0", "m.x,z,a");
    expect(&mut rig, "UPDATE facetsync_uploads SET headers = 'no list'", "a,m.x,z");

    rig.stop();
    rig.db.run("DELETE FROM facetsync_uploads");
    rig.start();
    assert_eq!(rig.redis().keys("*header*"), [""; 0]);
    expect(&mut rig, "DROP TABLE facetsync_uploads", "a,m.x,z");
    assert!(rig.cli("doctor").contains("facetsync migrate"));
}

#[test]
fn migrate_adds_the_upload_column_only_to_its_own_empty_table() {
    let mut rig = Rig::new();
    rig.config.as_object_mut().unwrap().remove("index");
    let has_it = |rig: &mut Rig| rig.db.attempt("SELECT upload FROM details").is_ok();
    assert!(has_it(&mut rig));
    for statements in [
        "ALTER TABLE details DROP upload; INSERT INTO details (tenant_id, details) VALUES (7, '{}')",
        "DELETE FROM details; ALTER TABLE details ADD mine INT",
    ] {
        rig.db.run(statements);
        rig.cli("migrate");
        assert!(!has_it(&mut rig));
    }

    rig.start();
    let hints = rig.cli("doctor");
    rig.db.run(hints.lines().find_map(|line| line.split_once("uploads, run ")).unwrap().1);
    rig.file("scores.csv", SCORES);
    rig.cli("import scores.csv --tenant 7");
    rig.wait();
    assert!(rig.cli("query --tenant 7 --upload scores.csv").contains("2 row(s)"));
}

#[test]
fn uploads_over_http_need_leave_and_a_known_origin() {
    let mut rig = with_uploads(Setup::default());
    let gbk = encoding_rs::GBK.encode(SCORES).0;
    let post = |rig: &Rig, query: &str, headers: &[(&str, &str)]| {
        rig.send(&path("a", &format!("uploads?{query}")), Some(&gbk), headers).unwrap()
    };
    rig.start();
    assert_eq!(post(&rig, "encoding=gbk", &[]).0, 403);
    rig.config["http"]["allow_writes"] = true.into();
    rig.config["http"]["allowed_origins"] = json!(["https://app.example"]);
    rig.spawn("serve");

    let (status, reply) = post(&rig, "upload=&dry_run=", &[]);
    assert_eq!(
        (status, &reply["error"]["setting"], &reply["error"]["choices"][0]),
        (400, &json!("encoding"), &json!("gbk"))
    );
    let own = format!("http://{}", rig.address());
    for (origin, status) in [("https://other.example", 403), ("null", 403), ("https://app.example", 200), (&own, 200)] {
        assert_eq!(post(&rig, "encoding=gbk&dry_run=1", &[("Origin", origin)]).0, status, "{origin}");
    }
    assert_eq!(post(&rig, "encoding=gbk&dryrun=1", &[]).0, 400);
    assert_eq!(post(&rig, "encoding=gbk&replace=1", &[]).1["error"]["setting"], "upload");
    assert_eq!(listed(&rig, "a"), "");
    assert_eq!(post(&rig, "encoding=gbk&file_name=a%2Fb.csv", &[]).1["rows"], 2);
    assert_eq!(post(&rig, "encoding=gbk", &[]).0, 409);
    assert_eq!(rig.fetch(&path("a", "uploads"), None), json_of(&rig, "uploads --tenant a"));
    for status in [200, 404] {
        assert_eq!(rig.request("DELETE", &path("a", "uploads/a%2Fb.csv"), &[], &[]).unwrap().status(), status);
    }

    let mut stream = std::net::TcpStream::connect(rig.address()).unwrap();
    let head =
        format!("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", path("a", "uploads"), 1 << 30);
    std::io::Write::write_all(&mut stream, head.as_bytes()).unwrap();
    assert!(std::io::read_to_string(stream).unwrap().starts_with("HTTP/1.1 413"));
}
