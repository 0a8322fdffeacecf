//! The HTTP API; `openapi.json` describes it.

mod connection;
mod error;
mod explorer;
mod guard;
mod metrics;
mod routes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::metrics::Metrics;
use crate::error::{Error, Result};
use crate::query::MAX_QUERY_BYTES;
use crate::search::Searcher;

pub struct Server {
    listener: TcpListener,
    router: Router,
    warming_up: AbortOnDropHandle<()>,
}

impl Server {
    /// Also starts recording metrics, so call it once, and before the worker starts.
    pub async fn bind(searcher: &Searcher) -> Result<Self> {
        let address = searcher.config().http.listen;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(Error::io(format!("cannot listen on {address}; choose another http.listen")))?;
        let metrics = Metrics::install()?;
        let is_warm = Arc::new(AtomicBool::new(false));
        let warming_up = AbortOnDropHandle::new(tokio::spawn(warm_up(searcher.clone(), is_warm.clone())));

        let guarded = Router::new()
            .route("/v1/indexes/{index}/tenants/{tenant}/query", post(routes::query))
            .route("/v1/indexes/{index}/tenants/{tenant}/options", get(routes::options).post(routes::filtered_options))
            .route("/v1/wait", post(routes::wait))
            .route("/v1/status", get(routes::status))
            .route("/metrics", get(move |searcher| metrics.clone().render(searcher)))
            .route_layer(middleware::from_fn_with_state(searcher.clone(), guard::data));
        let router = explorer::routes()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(move |searcher| routes::ready(searcher, is_warm.load(Ordering::Relaxed))))
            .route_layer(middleware::from_fn_with_state(searcher.clone(), guard::host))
            .merge(guarded)
            .fallback(error::no_such_path)
            .method_not_allowed_fallback(error::no_such_method)
            .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
            .with_state(searcher.clone());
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

async fn warm_up(searcher: Searcher, is_warm: Arc<AtomicBool>) {
    if let Err(error) = searcher.warm_up().await {
        tracing::warn!(%error, "cannot load the tenants that were in use; their first queries will");
    }
    is_warm.store(true, Ordering::Relaxed);
}
