//! The HTTP API; `openapi.json` describes it.

mod error;
mod explorer;
mod guard;
mod metrics;
mod routes;

use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::metrics::Metrics;
use crate::error::{Error, Result};
use crate::query::MAX_QUERY_BYTES;
use crate::search::Searcher;

/// How long open requests get to finish on a stop.
const GRACE: Duration = Duration::from_secs(3);

pub struct Server {
    listener: TcpListener,
    router: Router,
}

impl Server {
    /// Also starts recording metrics, so call it once, and before the worker starts.
    pub async fn bind(searcher: &Searcher) -> Result<Self> {
        let address = searcher.config().http.listen;
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(Error::io(format!("cannot listen on {address}; choose another http.listen")))?;
        let metrics = Metrics::install()?;

        let guarded = Router::new()
            .route("/v1/indexes/{index}/tenants/{tenant}/query", post(routes::query))
            .route("/v1/indexes/{index}/tenants/{tenant}/options", get(routes::options).post(routes::filtered_options))
            .route("/v1/wait", post(routes::wait))
            .route("/v1/status", get(routes::status))
            .route("/metrics", get(move |searcher| metrics.clone().render(searcher)))
            .route_layer(middleware::from_fn_with_state(searcher.clone(), guard::data));
        let router = explorer::routes()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(routes::ready))
            .route_layer(middleware::from_fn_with_state(searcher.clone(), guard::host))
            .merge(guarded)
            .fallback(error::no_such_path)
            .method_not_allowed_fallback(error::no_such_method)
            .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
            .with_state(searcher.clone());
        Ok(Self { listener, router })
    }

    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        let address = self.listener.local_addr().map_err(Error::io("cannot serve HTTP"))?;
        tracing::info!("serving http://{address}/");
        let listener = self.listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serving = axum::serve(listener, self.router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::select! {
            served = serving => served.map_err(Error::io("cannot serve HTTP")),
            () = async { stop.cancelled().await; tokio::time::sleep(GRACE).await } => Ok(()),
        }
    }
}
