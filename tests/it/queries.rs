//! Answers against the model, by every way in.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::model::{self, assert_answers};
use crate::support::rig::path;
use crate::support::{Rig, Setup, sheets, until};

/// Asks the leader and another process, while rows change, pages expire and the worker restarts.
fn answers_match_the_model(setup: Setup, seed: u64) {
    let (mut rig, mut rng) = (setup.build(), Rng::with_seed(seed));
    rig.db.insert(1, &sheets::rows(3000, &mut rng));
    rig.spawn("serve");
    let reader = rig.config["http"].clone();
    rig.start();
    let queries: Vec<_> = (0..50).map(|_| sheets::query(&mut rng)).collect();
    let mut cached = 0;
    for round in 0..5 {
        let rows = rig.rows_of(1);
        for (place, query) in queries.iter().enumerate() {
            let leader = rig.config["http"].clone();
            if place % 3 == round % 3 {
                rig.config["http"] = reader.clone();
            }
            let reply = rig.query(1, query);
            rig.config["http"] = leader;
            cached += usize::from(reply["cached"] == true);
            assert_answers(&rows, query, &reply);
        }
        if round == 1 {
            // As `volatile-*` eviction would: any key that has a TTL.
            let keys = ["page:*", "used:*"].map(|leaf| rig.redis().keys(&format!("fs:{{sheet:1}}:{leaf}"))).concat();
            keys.iter().filter(|_| rng.bool()).for_each(|key| rig.redis().run(&format!("DEL {key}")));
        } else if round == 2 {
            rig.stop();
            rig.start();
        }
        rig.churning(rng.u64(..), |rig| queries.iter().for_each(|query| drop(rig.query(1, query))));
        rig.wait();
    }
    assert!(cached > 80, "only {cached} replies came from cached pages");

    let rows = rig.rows_of(1);
    for mut query in queries.into_iter().take(15) {
        query.as_object_mut().unwrap().retain(|name, _| !["page", "offset", "facets"].contains(&name.as_str()));
        query["page_size"] = 333.into();
        let expected: Vec<_> = model::ordered(&rows, &query).iter().map(|row| row.id.clone()).collect();
        assert_eq!(export(&mut rig, query.clone(), |_| {}), expected, "{query}");
    }
}

fn export(rig: &mut Rig, mut query: Value, mut between: impl FnMut(&mut Rig)) -> Vec<String> {
    let mut ids = Vec::new();
    loop {
        let reply = rig.query(1, &query);
        ids.extend(model::ids(&reply).into_iter().map(String::from));
        if reply["next"].is_null() {
            return ids;
        }
        assert_eq!(model::ids(&reply).len(), query["page_size"]);
        query["after"] = reply["next"].clone();
        between(rig);
    }
}

#[test]
fn answers_in_id_order() {
    answers_match_the_model(Setup::default(), 11);
}

#[test]
fn answers_by_an_order_column_with_large_ties() {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id INT, details JSON, at DOUBLE); \
        CREATE TRIGGER dated BEFORE INSERT ON sheet_rows FOR EACH ROW \
        SET NEW.at = IF(CRC32(NEW.details) % 2, 15, CRC32(NEW.details) % 40 - 5.5)";
    let select = "SELECT id, tenant_id, at, details FROM sheet_rows";
    answers_match_the_model(
        Setup { table: table.into(), select, index: json!({"order_column": "at"}), ..Setup::default() },
        12,
    );
}

#[test]
fn answers_with_text_ids() {
    let table = "CREATE TABLE sheet_rows (id VARCHAR(40) PRIMARY KEY DEFAULT '', tenant_id INT, details JSON); \
        CREATE TRIGGER named BEFORE INSERT ON sheet_rows FOR EACH ROW SET NEW.id = CONCAT('r', CRC32(NEW.details), '-', UUID_SHORT() % 100000)";
    let select = "SELECT id, tenant_id, 0, details FROM sheet_rows";
    answers_match_the_model(Setup { table: table.into(), select, ..Setup::default() }, 13);
}

#[test]
fn an_export_sees_rows_that_stay_put_exactly_once() {
    let (mut rig, mut rng) = (Rig::new(), Rng::with_seed(14));
    rig.db.insert(1, &sheets::rows(1200, &mut rng));
    rig.start();
    let query = json!({"sort": {"field": "tags"}, "page_size": 100, "ids_only": true});
    let seen = export(&mut rig, query, |rig| {
        rig.db.insert(1, &sheets::rows(10, &mut rng));
        rig.db.run("DELETE FROM sheet_rows WHERE id <= 200 ORDER BY id LIMIT 10");
    });
    let mut stayed: Vec<u32> =
        seen.iter().map(|id| id.parse().unwrap()).filter(|id| (201..=1200).contains(id)).collect();
    stayed.sort_unstable();
    assert_eq!(stayed, Vec::from_iter(201..=1200));
}

#[test]
fn options_are_narrowed_by_a_filter_a_pattern_and_a_window() {
    let (mut rig, mut rng) = (Rig::new(), Rng::with_seed(15));
    rig.db.insert(1, &sheets::rows(2500, &mut rng));
    rig.start();
    for change in ["DO 0", "DELETE FROM sheet_rows WHERE id % 3 = 0"] {
        rig.db.run(change);
        rig.wait();
        let rows = rig.rows_of(1);
        for filter in [json!({}), json!({"half": true}), json!({"name": {"match": "张11*"}})] {
            let query = json!({"filter": filter});
            let matching = model::matching(&rows, &query, None);
            let fields = ["at.day", "colour", "half", "name", "size", "tags"]
                .map(|field| model::facet(&matching, field, &filter[field]));
            assert_eq!(rig.fetch(&path(1, "options"), Some(&query)), json!({"state": "live", "fields": fields}));
        }
        let mut typed = model::facet(
            &model::matching(&rows, &json!({"filter": {"name": {"match": "li1*"}}}), None),
            "name",
            &Value::Null,
        );
        typed["blank"] = model::matching(&rows, &json!({"filter": {"name": {"blank": true}}}), None).len().into();
        typed["values"] = typed["values"].as_array().unwrap()[3..8].into();
        assert_eq!(
            rig.fetch(&path(1, "options?field=name&match=LI1*&offset=3&limit=5"), None),
            json!({"state": "live", "fields": [typed]})
        );
    }
}

#[test]
fn the_command_line_and_the_library_agree_with_http() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.cli("reindex");
    let table = rig.cli("query --tenant 7 --where 省份=安徽 --where 分>=80 --sort 分");
    assert!(table.starts_with("id  ") && table.ends_with("2 row(s), page 1 of 1 (stale)\n"), "{table}");
    assert_eq!(rig.cli("options --tenant 7 省份"), "省份: 2 value(s)\n  安徽  2\n  湖北  1\n");

    rig.start();
    let query = json!({"filter": {"分": 80}, "facets": ["省份"]});
    let mut expected = rig.query(7, &query);
    let mut printed: Value = serde_json::from_str(&rig.cli(&format!("query --tenant 7 --json {query}"))).unwrap();
    let toml =
        format!("redis.url = '{}'\n[[index]]\nname = 'sheet'\ntable = 't'\ntenant_column = 't'", rig.redis().url());
    let mut called = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let searcher =
            facetsync::Searcher::connect(&facetsync::Config::parse(&toml, Default::default()).unwrap()).await.unwrap();
        json!(searcher.page("sheet", "7", &facetsync::Query::from_json(&query).unwrap()).await.unwrap())
    });
    [&mut expected, &mut printed, &mut called].into_iter().for_each(|reply| reply["cached"] = Value::Null);
    assert_eq!((&printed, &called), (&expected, &expected));
    assert_eq!(expected["total"], 2);
}

#[test]
fn bad_requests_get_a_4xx_that_names_the_cause() {
    let mut rig = Rig::new();
    rig.start();
    for (path, body, status, named) in [
        (path(7, "query"), b"{".to_vec(), 400, "not JSON"),
        (path(7, "query"), vec![b'['; 100_000], 400, "recursion"),
        (path(7, "query"), vec![b' '; (1 << 20) + 1], 413, "1048576"),
        (path(7, "query"), br#"{"filtre": {}}"#.to_vec(), 400, "filtre"),
        (path(7, "query"), br#"{"filter": {"k": {"lt": "3/1/2024"}}}"#.to_vec(), 400, "year first"),
        (path(7, "options"), br#"{"limit": -1}"#.to_vec(), 400, "limit"),
        (path(7, "query").replace("sheet", "other"), vec![], 404, "other"),
        (path(7, "query").replace('7', "%FF"), vec![], 400, "UTF-8"),
        ("/v1/wait?timeout=-1".into(), vec![], 400, "timeout"),
        ("/v1/status".into(), vec![], 405, "method"),
        ("/v2".into(), vec![], 404, "path"),
    ] {
        let reply = rig.send(&path, Some(&body), &[]).unwrap();
        assert!(
            reply.0 == status && reply.1["error"]["message"].as_str().unwrap().contains(named),
            "{path}: {reply:?}"
        );
    }
}

#[test]
fn no_tenant_name_reaches_another_tenants_rows() {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id VARCHAR(40) NULL, details JSON)";
    let mut rig = Setup { table: table.into(), ..Setup::default() }.build();
    let tenants = ["a", "A", "a}", "a}:search:k", "a%7D", "%notes", "a/b", "*"];
    tenants.iter().for_each(|tenant| rig.db.insert(tenant, &[json!({"k": tenant})]));
    rig.db.run("INSERT INTO sheet_rows (tenant_id, details) VALUES (NULL, '{}')");
    rig.start();
    for (id, tenant) in (1..).zip(tenants) {
        until(10, || {
            let reply = rig.query(tenant, &json!({}));
            assert_eq!(reply["rows"], json!([{"id": format!("{id}"), "details": {"k": tenant}}]));
            reply["cached"] == true
        });
    }
    assert_eq!(rig.query("a", &json!({"id": ["2", "3"]}))["total"], 0);
}

#[test]
fn openapi_describes_the_routes_and_their_replies() {
    let mut rig = Rig::new();
    rig.db.insert(7, &sheets::few());
    rig.start();
    let api = rig.fetch("/openapi.json", None);
    for (route, methods) in api["paths"].as_object().unwrap() {
        for (method, operation) in
            methods.as_object().unwrap().iter().filter(|(method, _)| *method == "get" || !route.contains("uploads"))
        {
            let body = (method == "post").then(|| json!({}));
            let reply = rig.fetch(&route.replace("{index}", "sheet").replace("{tenant}", "7"), body.as_ref());
            let schema = &operation["responses"]["200"]["content"]["application/json"]["schema"];
            let schema = schema["$ref"].as_str().map_or(schema, |name| api.pointer(&name[1..]).unwrap());
            assert!(
                reply.as_object().into_iter().flatten().all(|(name, _)| schema["properties"].get(name).is_some()),
                "{route}"
            );
        }
    }
    let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>();
    let scores = &rig.query(7, &json!({"facets": ["分"]}))["facets"][0];
    assert_eq!(names(scores), names(&api["components"]["schemas"]["Facet"]["properties"]));
    assert_eq!(names(&rig.status()), names(&api["components"]["schemas"]["IndexStatus"]["properties"]));
}
