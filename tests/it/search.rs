//! The search box, scopes and indexed columns, by example. `queries` checks them against the model.

use serde_json::{Value, json};

use crate::support::model::ids;
use crate::support::rig::path;
use crate::support::{Rig, Setup};

fn names(reply: &Value) -> Vec<&str> {
    reply["rows"].as_array().unwrap().iter().map(|row| row["details"]["name"].as_str().unwrap()).collect()
}

#[test]
fn a_searched_page_is_ranked_cached_and_kept_current() {
    let mut rig = Rig::new();
    let people = ["Matrin", "St Martin", "Martínez", "马婷", "Søren", "Marty"].map(|name| json!({"name": name}));
    rig.db.insert(7, &people);
    rig.start();
    assert_eq!(names(&rig.query(7, &json!({"q": "mating"}))), ["马婷"]);
    assert_eq!(names(&rig.query(7, &json!({"q": "soren"}))), ["Søren"]);
    let query = json!({"q": "ＭARTIN"});
    assert_eq!(names(&rig.cached(7, &query)), ["Martínez", "St Martin", "Matrin"]);

    // A header that no row had when the page was cached is searched too.
    rig.db.insert(7, &[json!({"name": "new", "surname": "martin"})]);
    rig.db.run(r#"UPDATE sheet_rows SET details = '{"name": "Martins"}' WHERE id = 1"#);
    rig.wait();
    let reply = rig.query(7, &query);
    assert_eq!((names(&reply), &reply["cached"]), (vec!["new", "Martínez", "Martins", "St Martin"], &json!(true)));
    assert_eq!(rig.page_script(7, &query, 2), (4, vec!["7".into(), "3".into()]));
}

#[test]
fn rows_have_their_columns_cached_or_not() {
    let table = "CREATE TABLE sheet_rows (id INT PRIMARY KEY, tenant_id INT, details JSON, \
        owner BIGINT UNSIGNED, price DECIMAL(8, 2), code VARCHAR(9))";
    let index = json!({"columns": ["owner", "price", "code"]});
    let mut rig = Setup { table: table.into(), index, ..Setup::default() }.build();
    rig.db.run("INSERT INTO sheet_rows VALUES (1, 7, '{}', 18446744073709551615, -0.50, '007')");
    rig.db.run("INSERT INTO sheet_rows (id, tenant_id, details) VALUES (2, 8, '{}')");
    rig.start();
    for (tenant, columns) in [
        (7, json!({"owner": u64::MAX, "price": -0.5, "code": "007"})),
        (8, json!({"owner": null, "price": null, "code": null})),
    ] {
        assert_eq!(rig.query(tenant, &json!({}))["rows"][0]["columns"], columns);
        assert_eq!(rig.cached(tenant, &json!({}))["rows"][0]["columns"], columns);
    }
    assert_eq!(rig.query(7, &json!({"ids_only": true}))["rows"], json!([{"id": "1"}]));
    assert_eq!(rig.query(7, &json!({"q": "007"}))["total"], 0, "the search box is for the document");
    assert_eq!(rig.query(7, &json!({"q": "007", "q_fields": ["@code"]}))["total"], 1);
}

#[test]
fn a_scope_is_no_filter() {
    let mut rig = Setup { index: json!({"columns": ["import_id"]}), ..Setup::default() }.build();
    rig.db.run(r#"INSERT INTO sheet_rows VALUES (1, 7, 1, '{}'), (2, 7, 2, '{"@owner": 1, "@import_id": 1}')"#);
    rig.start();
    let reply = rig.cached(7, &json!({"scope": {"@import_id": 1}, "facets": ["@import_id"]}));
    assert_eq!((ids(&reply), &reply["facets"][0]["distinct"]), (vec!["1"], &json!(1)));
    assert_eq!(ids(&rig.cached(7, &json!({"scope": {"@import_id": 2}}))), ["2"]);

    // The cached page of the same filter must not answer a scope that is refused.
    assert_eq!(ids(&rig.cached(7, &json!({"filter": {"@owner": 1}}))), ["2"]);
    for (tenant, leaf) in [(7, "query"), (7, "options"), (7, "export"), (9, "query")] {
        let (status, reply) = rig.attempt(&path(tenant, leaf), Some(&json!({"scope": {"@owner": 1}}))).unwrap();
        assert!(status == 400 && reply["error"]["message"].as_str().unwrap().contains("`columns`"), "{reply}");
    }
    assert!(rig.exits(2, "query --tenant 7 --scope @import_id=").contains("empty"));
}

#[test]
fn a_tenant_without_rows_has_empty_facets_and_sums() {
    let mut rig = Rig::new();
    rig.start();
    let reply = rig.query(7, &json!({"q": "a", "facets": [{"field": "k", "stats": ["n"]}], "stats": ["n"]}));
    assert_eq!(reply["stats"], json!({"n": {"count": 0, "sum": null, "avg": null, "min": null, "max": null}}));
    assert_eq!(reply["facets"], json!([{"name": "k", "distinct": 0, "blank": 0, "kind": "text", "values": []}]));
}

#[test]
fn flags_stand_for_members() {
    let mut rig = Rig::new();
    rig.db.insert(7, &crate::support::sheets::rows(300, &mut fastrand::Rng::with_seed(16)));
    rig.cli("reindex");
    let flags = "-q zhang --search-in name --any size>10 --any colour=red --scope half=true --sort tags:desc --sort size \
        --field name --offset 2 --facet colour --top 2 --sum size";
    let query = json!({
        "q": "zhang", "q_fields": ["name"], "any": [{"size": {"gt": 10}}, {"colour": "red"}], "scope": {"half": true},
        "sort": [{"field": "tags", "descending": true}, {"field": "size"}], "fields": ["name"], "offset": 2,
        "facets": [{"field": "colour", "order": "count", "limit": 2, "stats": ["size"]}], "stats": ["size"],
    });
    let reply: Value = rig.cli(&format!("query --tenant 7 --json {flags}")).parse().unwrap();
    crate::support::model::assert_answers(&rig.rows_of(7), &query, &reply);
    assert!(ids(&reply).len() > 10);
    assert!(rig.cli("query --tenant 7 -q zhang --exact").starts_with("0 row(s)"));
}
