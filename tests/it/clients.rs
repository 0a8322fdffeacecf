//! The PHP and Node clients, through drivers that turn a JSON list of calls into a JSON list of results.

use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::model::assert_answers;
use crate::support::process::{repository, succeed};
use crate::support::{Rig, Setup, sheets, until};

const DRIVERS: [(&str, &str); 2] = [("php", "tests/it/php/driver.php"), ("node", "tests/it/node/driver.js")];

fn call(rig: &Rig, (program, driver): (&str, &str), seconds: f64, calls: &[Value]) -> Vec<Value> {
    let job = json!({"port": rig.redis().port, "cluster": rig.nodes.len() > 1, "seconds": seconds, "calls": calls});
    serde_json::from_str(&succeed(Command::new(program).arg(repository().join(driver)).arg(job.to_string()))).unwrap()
}

fn clients_match_the_model(shards: usize) {
    let table =
        "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id VARCHAR(9), details JSON)".into();
    let (mut rig, mut rng) = (Setup { shards, table, ..Setup::default() }.build(), Rng::with_seed(61));
    let error = |rig: &Rig, driver, seconds, one: Value| call(rig, driver, seconds, &[one])[0]["error"].clone();
    for driver in DRIVERS {
        assert_eq!(error(&rig, driver, 0.1, json!(["page", 1, {}])), "index_incomplete");
        assert_eq!(error(&rig, driver, 0.1, json!(["fields", 1])), "index_incomplete");
    }
    rig.db.insert(1, &sheets::rows(800, &mut rng));
    rig.start();

    for driver in DRIVERS {
        let mut queries: Vec<_> = (0..25).map(|_| sheets::query(&mut rng)).collect();
        for query in &mut queries {
            query.as_object_mut().unwrap().retain(|name, value| name != "facets" && name != "stats" && *value != 1000);
        }
        for _ in 0..2 {
            let (rows, calls) =
                (rig.rows_of(1), queries.iter().map(|query| json!(["page", 1, query])).collect::<Vec<_>>());
            queries
                .iter()
                .zip(call(&rig, driver, 20.0, &calls))
                .for_each(|(query, reply)| assert_answers(&rows, query, &reply));
            (0..20).for_each(|_| rig.db.run(&sheets::change(&mut rng)));
            rig.wait();
        }
        rig.db.run(r#"REPLACE INTO sheet_rows VALUES (-1, 'a:{%}', '{"f:{%}": ["x:y", "7"]}')"#);
        rig.wait();
        let calls = json!([
            ["fields", "a:{%}"],
            ["options", "a:{%}", "f:{%}"],
            ["searchKey", "a:{%}", "f:{%}", "x:y"],
            ["page", "a:{%}", {"ids_only": true}],
            ["page", "nobody", {}],
            ["page", 1, {"fields": ["at.day", "half\u{3000}", 7], "id": 1}],
            ["page", 1, {"filtre": {}}],
            ["page", 1, {"scope": {"half": null}}],
            ["page", 1, {"stats": ["size"]}],
            ["page", 1, {"page": 2, "offset": 1}],
            ["page", 1, {"page": 0}],
            ["page", 1, {"page": 11, "page_size": 1000}],
        ]);
        let mut results = call(&rig, driver, 20.0, calls.as_array().unwrap());
        results[1].as_array_mut().unwrap().sort_by_key(Value::to_string);
        assert_eq!(results[..2], [json!(["f:{%}"]), json!(["7", "x:y"])]);
        assert!(rig.nodes.iter().any(|node| !node.keys(results[2].as_str().unwrap()).is_empty()));
        assert_eq!((&results[3]["rows"], &results[4]["total"]), (&json!([{"id": "-1"}]), &json!(0)));
        assert_eq!(results[5]["rows"], rig.query(1, &calls[5][2])["rows"]);
        let errors = Vec::from_iter(results[6..].iter().map(|result| &result["error"]));
        assert_eq!(errors, [["invalid_query"; 5].as_slice(), &["page_too_deep"]].concat());
    }

    rig.stop();
    for driver in DRIVERS {
        until(15, || error(&rig, driver, 0.1, json!(["page", 1, {}])) == "no_worker");
    }
}

#[test]
fn clients_on_one_server() {
    clients_match_the_model(0);
}

#[test]
fn clients_on_a_cluster() {
    clients_match_the_model(3);
}
