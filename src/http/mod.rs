//! The HTTP API. `/openapi.json` is generated from its handlers and replies.

mod caller;
mod connection;
mod error;
mod explorer;
mod export;
mod metrics;
mod openapi;
mod routes;
pub mod token;
mod turns;
mod uploads;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, Method, header};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tower_http::cors::{AllowOrigin, CorsLayer};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::caller::{Caller, Gate};
use self::metrics::Metrics;
use self::turns::Turns;
use crate::error::{Error, Result};
use crate::query::MAX_QUERY_BYTES;
use crate::search::Searcher;

/// How long a browser may remember that a request is allowed.
const PREFLIGHT_LIFE: Duration = Duration::from_secs(3600);

pub struct Server {
    listener: TcpListener,
    router: Router,
    warming_up: AbortOnDropHandle<()>,
}

/// What the handlers share.
struct App {
    gate: Gate,
    metrics: Metrics,
    /// An export or an import has its files on disk, and a listing a connection to MySQL.
    export_turns: Turns,
    import_turns: Turns,
    listing_turns: Turns,
    /// The tenants that were in use have been loaded.
    is_warm: AtomicBool,
}

impl Server {
    /// Also starts recording metrics, so call it once, and before the worker starts.
    pub async fn bind(searcher: &Searcher) -> Result<Self> {
        let address = searcher.config().http.listen;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(Error::io(format!("cannot listen on {address}; choose another http.listen")))?;
        let app = Arc::new(App {
            gate: Gate::new(searcher.clone())?,
            metrics: Metrics::install()?,
            export_turns: Turns::new("exports", 8, 2),
            import_turns: Turns::new("imports", 4, 1),
            listing_turns: Turns::new("listings", 8, 2),
            is_warm: AtomicBool::new(false),
        });
        let warming_up = AbortOnDropHandle::new(tokio::spawn(warm_up(searcher.clone(), app.clone())));
        let router = allowing(&searcher.config().http.allowed_origins, router().with_state(app));
        Ok(Self { listener, router, warming_up })
    }

    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let address = self.listener.local_addr().map_err(Error::io("cannot serve HTTP"))?;
        tracing::info!("serving http://{address}/");
        connection::serve(self.listener, self.router, stop).await;
        drop(self.warming_up);
        Ok(())
    }
}

fn router() -> Router<Arc<App>> {
    let (router, api) = OpenApiRouter::with_openapi(openapi::Api::openapi())
        .routes(routes!(routes::query))
        .routes(routes!(routes::options, routes::filtered_options))
        .routes(routes!(export::export))
        .routes(routes!(uploads::list, uploads::add))
        .routes(routes!(uploads::delete))
        .routes(routes!(routes::wait))
        .routes(routes!(routes::status))
        .routes(routes!(routes::metrics))
        .routes(routes!(routes::health))
        .routes(routes!(routes::readiness))
        .split_for_parts();
    let api = openapi::complete(api);
    router
        .route("/openapi.json", get(async move |_: Caller| Json(api)))
        .merge(explorer::routes())
        .fallback(error::no_such_path)
        .method_not_allowed_fallback(error::no_such_method)
        .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
}

/// Lets web pages from these origins read the replies.
fn allowing(origins: &[String], router: Router) -> Router {
    if origins.is_empty() {
        return router;
    }
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok())))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .expose_headers([header::CONTENT_DISPOSITION, export::STATE, export::PENDING])
        .max_age(PREFLIGHT_LIFE);
    router.layer(cors)
}

async fn warm_up(searcher: Searcher, app: Arc<App>) {
    if let Err(error) = searcher.warm_up().await {
        tracing::warn!(%error, "cannot load the tenants that were in use; their first queries will");
    }
    app.is_warm.store(true, Ordering::Relaxed);
}
