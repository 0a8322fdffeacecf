//! Serves connections, and drops those that are slow, idle or half sent, so that they cannot pile up.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::error::Failure;

/// How long a client has for a request's head, counted from the last reply; for its body; and to take more of a reply.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long open requests get to finish on a stop.
const GRACE: Duration = Duration::from_secs(3);

pub async fn serve(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let connections = GracefulShutdown::new();
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(PATIENCE));
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service)));
    }
    drop(listener);
    _ = tokio::time::timeout(GRACE, connections.shutdown()).await;
}

/// A request's whole body, received in time.
pub struct Body(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        let late = |_| {
            let message = format!("the body was not complete after {} s", PATIENCE.as_secs());
            Failure(StatusCode::REQUEST_TIMEOUT, "request_timeout", message)
        };
        Ok(Self(tokio::time::timeout(PATIENCE, Bytes::from_request(request, state)).await.map_err(late)??))
    }
}
