//! The files that are built into the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::get;

use super::App;
use super::caller::Caller;

const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("explorer/index.html")),
    ("/explorer/style.css", "text/css; charset=utf-8", include_str!("explorer/style.css")),
    ("/explorer/main.js", SCRIPT, include_str!("explorer/main.js")),
    ("/explorer/api.js", SCRIPT, include_str!("explorer/api.js")),
    ("/explorer/dom.js", SCRIPT, include_str!("explorer/dom.js")),
    ("/explorer/filter.js", SCRIPT, include_str!("explorer/filter.js")),
];

pub fn routes() -> Router<Arc<App>> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move |_: Caller| (headers, content)))
    })
}
