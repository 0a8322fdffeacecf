//! Who may ask what: the host check, the operator's token, tenant tokens and CORS.

use fastrand::Rng;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use crate::support::rig::path;
use crate::support::{Rig, Setup, sheets};

const KEY: &str = "a-signing-key-of-32-characters-or-more";
const TOKEN: &str = "sixteen-characters";
const PUBLIC: [&str; 2] = ["/healthz", "/readyz"];

fn guarded() -> Rig {
    let index = json!({"columns": ["import_id"], "upload_column": "import_id"});
    let mut rig = Setup { index, ..Setup::default() }.build();
    rig.config["http"]["allow_writes"] = true.into();
    rig.config["http"]["signing_key"] = KEY.into();
    rig.config["http"]["token"] = TOKEN.into();
    rig.config["http"]["allowed_origins"] = json!(["https://app.example"]);
    rig
}

/// A token for tenant 7, with these claims added or replaced.
fn signed(algorithm: Algorithm, key: &str, more: Value) -> String {
    let mut claims = json!({"index": "sheet", "tenant": "7", "exp": get_current_timestamp() + 600});
    claims.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    jsonwebtoken::encode(&Header::new(algorithm), &claims, &EncodingKey::from_secret(key.as_bytes()).unwrap()).unwrap()
}

fn token(claims: Value) -> String {
    signed(Algorithm::HS256, KEY, claims)
}

fn ask(rig: &Rig, method: &str, path: &str, body: &Value, token: &str) -> (u16, String) {
    let body = body.as_str().map_or_else(|| body.to_string(), String::from);
    let response =
        rig.request(method, path, body.as_bytes(), &[("Authorization", &format!("Bearer {token}"))]).unwrap();
    (response.status().as_u16(), String::from_utf8_lossy(response.body()).into())
}

/// The method and the path of everything in `/openapi.json`, for tenant 7.
fn routes(rig: &Rig) -> Vec<(String, String)> {
    let api = rig.fetch("/openapi.json", None);
    let paths = api["paths"].as_object().unwrap().iter();
    let routes =
        paths.flat_map(|(path, methods)| methods.as_object().unwrap().keys().map(move |method| (method, path)));
    routes
        .map(|(method, path)| (method.to_uppercase(), path.replace("{index}", "sheet").replace("{tenant}", "7")))
        .collect()
}

#[test]
fn every_route_is_guarded() {
    let mut rig = guarded();
    rig.db
        .run(r#"INSERT INTO sheet_rows VALUES (1, 7, 1, '{"k": "mine"}'), (2, 7, 2, '{"k": "secret", "secret": 1}')"#);
    rig.start();
    let scoped = rig.cli(r#"token --tenant 7 --scope {"@import_id":1}"#);
    let routes = routes(&rig);
    assert_eq!(routes.len(), 12);
    for (method, path) in routes {
        let path = if path == "/v1/wait" { "/v1/wait?index=sheet&tenant=7".into() } else { path };
        let is_about_uploads = path.contains("/uploads");
        let (path, body) = match (is_about_uploads, method.as_str()) {
            (true, "POST") => (format!("{path}?upload=3"), json!("a\n1")),
            _ => (path.replace("{name}", "3"), json!({})),
        };
        let ask = |token: &str| ask(&rig, &method, &path, &body, token.trim());
        let is_public = PUBLIC.contains(&path.as_str());
        let refusal = |status| if is_public { 200 } else { status };
        assert_eq!(ask(TOKEN).0, 200, "{path}");
        assert_eq!(rig.request(&method, &path, &[], &[]).unwrap().status(), refusal(401), "{path}");
        assert_eq!(ask(&token(json!({"tenant": "8"}))).0, refusal(403), "{path}");
        assert_eq!(ask(&token(json!({"index": "other"}))).0, refusal(403), "{path}");

        if is_about_uploads {
            assert_eq!(ask(&token(json!({}))).0, if method == "GET" { 200 } else { 403 }, "{path}");
            assert_eq!(ask(&token(json!({"write": true, "scope": {"@import_id": 1}}))).0, 403, "{path}");
            continue;
        }
        let (status, body) = ask(&scoped);
        assert_eq!(status, if path.contains('7') { 200 } else { refusal(403) }, "{path}");
        assert_eq!(body.contains("mine"), path.contains("/tenants/"), "{path}: {body}");
        assert!(!body.contains("secret"), "{path}: {body}");
    }
    assert_eq!(ask(&rig, "POST", "/v1/wait", &json!({}), scoped.trim()).0, 200);
    let writer = rig.cli("token --tenant 7 --write");
    let import =
        |query: &str| ask(&rig, "POST", &path(7, &format!("uploads?{query}")), &json!("a\n1"), writer.trim()).0;
    assert_eq!([import("upload=4"), import("upload=5&set=%7B%7D")], [200, 403]);
    assert!(!rig.log().contains(KEY));
}

#[test]
fn a_token_with_any_flaw_opens_nothing() {
    let mut rig = guarded();
    rig.start();
    let status = |token: &str| ask(&rig, "POST", &path(7, "query"), &json!({}), token).0;
    assert_eq!(status(&token(json!({"tenant": 7, "sub": "12", "write": true}))), 200);
    let good = token(json!({}));
    let claims = good.split('.').nth(1).unwrap();
    for flawed in [
        "sixteen-characterz".into(),
        KEY.into(),
        // The header is {"alg":"none"}.
        format!("eyJhbGciOiJub25lIn0.{claims}."),
        signed(Algorithm::HS256, &KEY.replace('3', "4"), json!({})),
        signed(Algorithm::HS512, KEY, json!({})),
        token(json!({"exp": get_current_timestamp() - 2})),
        token(json!({"exp": null})),
        token(json!({"nbf": get_current_timestamp() + 60})),
        token(json!({"aud": "another service"})),
        token(json!({"index": null})),
        token(json!({"tenant": ""})),
        token(json!({"scope": null})),
        token(json!({"scope": []})),
        token(json!({"scope": {"@import_id": null}})),
    ] {
        assert_eq!(status(&flawed), 401, "{flawed}");
    }
    assert_eq!(status(&token(json!({"scope": {"@owner": 1}}))), 400);
    assert!(rig.exits(2, "token --tenant 7 --scope {}").contains("no condition"));
}

/// Whatever a scoped token is told would be the same if the rows outside its scope did not exist.
#[test]
fn a_scoped_token_learns_nothing_about_other_rows() {
    let mut rig = guarded();
    let mut rng = Rng::with_seed(91);
    let mut others = sheets::rows(300, &mut rng);
    others.iter_mut().for_each(|row| row["theirs"] = "0.001".into());
    rig.db.insert(7, &others);
    rig.db.insert(7, &sheets::rows(200, &mut rng));
    rig.db.run("UPDATE sheet_rows SET import_id = 1 + (details->'$.theirs' IS NOT NULL)");
    rig.start();
    let mine = token(json!({"scope": {"@import_id": 1}}));
    let mut requests = vec![
        ("options", json!({})),
        ("options", json!({"field": "theirs", "filter": {"theirs": {"not": 1}}})),
        ("query", json!({"facets": ["@import_id", "theirs"], "filter": {"@import_id": [1, 2]}, "stats": ["theirs"]})),
        ("query", json!({"scope": {"@import_id": 2}})),
        ("query", json!({"any": [{"@import_id": 2}, {"half": true}], "sort": {"field": "theirs"}})),
    ];
    requests.extend(["query", "export"].into_iter().cycle().take(30).map(|leaf| (leaf, sheets::query(&mut rng))));
    let replies = |rig: &Rig| {
        let reply = |(leaf, body): &(&str, Value)| ask(rig, "POST", &path(7, leaf), body, &mine);
        let replies = requests.iter().map(reply).inspect(|(status, body)| assert_eq!(*status, 200, "{body}"));
        Vec::from_iter(replies.map(|(_, body)| body.replace(r#""cached":true"#, r#""cached":false"#)))
    };
    let among_others = replies(&rig);
    rig.db.run("DELETE FROM sheet_rows WHERE import_id = 2");
    rig.wait();
    rig.spawn("serve");
    assert_eq!(replies(&rig), among_others);
}

#[test]
fn only_allowed_origins_may_read_replies() {
    let mut rig = guarded();
    rig.start();
    for (origin, is_allowed) in [("https://app.example", true), ("https://app.example.test", false), ("null", false)] {
        let headers = [("Origin", origin), ("Access-Control-Request-Method", "POST")];
        // A page must be able to read that its token has expired.
        for (method, status) in [("OPTIONS", 200), ("POST", 401)] {
            let response = rig.request(method, &path(7, "query"), &[], &headers).unwrap();
            let allowed = response.headers().get("Access-Control-Allow-Origin");
            assert_eq!(
                (response.status().as_u16(), allowed.is_some_and(|allowed| allowed == origin)),
                (status, is_allowed)
            );
        }
    }
}

#[test]
fn foreign_hosts_are_refused_unless_a_token_guards_the_data() {
    let mut rig = Rig::new();
    rig.start();
    let status = |rig: &Rig, path: &str, header: (&str, &str)| rig.send(path, None, &[header]).unwrap().0;
    assert_eq!(status(&rig, "/v1/status", ("Host", "localhost:1")), 200);
    assert_eq!(status(&rig, "/v1/status", ("Host", "127.0.0.1.example")), 403);

    rig.config["http"]["token"] = "sixteen-characters".into();
    rig.spawn("serve");
    for path in ["/v1/status", "/metrics", &path(7, "options")] {
        assert_eq!(status(&rig, path, ("Authorization", "Bearer sixteen-characterz")), 401);
        assert_eq!(status(&rig, path, ("Authorization", "Bearer sixteen-characters")), 200);
    }
    for path in ["/", "/explorer/main.js", "/healthz", "/readyz", "/openapi.json"] {
        assert_eq!(status(&rig, path, ("Host", "service.example")), 200);
    }
}
