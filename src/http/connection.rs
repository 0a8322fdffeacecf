//! Serves connections, and drops those that are slow, idle or half sent, so that they cannot pile up.

use std::time::Duration;

use axum::Router;
use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::serve::Listener;
use futures_util::StreamExt;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::net::TcpListener;
use tokio::time::Instant;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::error::Failure;
use crate::error::Error;

/// How long a client has for a request's head, counted from the last reply; for its body; and to take more of a reply.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: u64 = 50_000;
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
        let receiving = tokio::time::timeout(PATIENCE, Bytes::from_request(request, state));
        Ok(Self(receiving.await.map_err(|_| too_slow())??))
    }
}

/// Receives a large body into a temporary file, which lasts as long as what is returned.
pub async fn save_body(body: axum::body::Body, max_bytes: u64) -> Result<NamedTempFile, Failure> {
    let too_large = || {
        let message = format!("the file is larger than {} MiB; split it", max_bytes >> 20);
        Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    };
    if body.size_hint().lower() > max_bytes {
        return Err(too_large());
    }
    let cannot_save = || Error::io("cannot save the file; check the folder in TMPDIR and its free space");
    let saved = NamedTempFile::new().map_err(cannot_save())?;
    let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(saved.reopen().map_err(cannot_save())?));
    let mut chunks = body.into_data_stream();
    let started = Instant::now();
    let mut bytes = 0;
    loop {
        let deadline = (started + transfer_time(bytes)).min(Instant::now() + PATIENCE);
        let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(|_| too_slow())? else {
            break;
        };
        let chunk = chunk.map_err(|error| Error::Invalid(format!("the body broke off: {error}")))?;
        bytes += chunk.len() as u64;
        if bytes > max_bytes {
            return Err(too_large());
        }
        file.write_all(&chunk).await.map_err(cannot_save())?;
    }
    file.flush().await.map_err(cannot_save())?;
    Ok(saved)
}

/// The most that a file of this length may take, in either direction, so that a slow client cannot keep its turn.
pub fn transfer_time(bytes: u64) -> Duration {
    Duration::from_secs(60 + bytes / SLOWEST_BYTES_PER_SECOND)
}

fn too_slow() -> Failure {
    Failure::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "the body was not complete in time")
}
