//! Exports. The file is finished on disk before it is sent, so a failure has a status, and a download has a length.

use std::io::Seek;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::extract::{self, State};
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::App;
use super::caller::TenantCaller;
use super::connection::Body;
use super::error::Failure;
use super::openapi::{QueryBody, TenantPath};
use super::routes::Parameters;
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::query::{Query, read_json};
use crate::transfer::export::{ExportFormat, cannot_spool};

/// A file has no place for these members of a query's reply.
pub const STATE: HeaderName = HeaderName::from_static("facetsync-state");
pub const PENDING: HeaderName = HeaderName::from_static("facetsync-pending");

/// A download is cut off if it takes a minute longer than it would at this pace, so that it cannot keep its turn.
const SLOWEST_BYTES_PER_SECOND: u64 = 50_000;
/// Each one has its files on disk until it has been sent.
const EXPORTS_AT_ONCE: usize = 8;
const EXPORTS_PER_TENANT: usize = 2;
const SENT_BYTES_AT_ONCE: usize = 256 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportParameters {
    /// `csv` unless told.
    #[param(inline, nullable = false)]
    format: Option<ExportFormat>,
}

/// Every row of a query, as a file
#[utoipa::path(
    post,
    path = "/v1/indexes/{index}/tenants/{tenant}/export",
    params(TenantPath, ExportParameters),
    request_body = QueryBody,
    responses((status = OK, description = "The file", content(
        ("text/csv"), ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"), ("application/x-ndjson"),
    ))),
)]
pub async fn export(
    caller: TenantCaller,
    State(app): State<Arc<App>>,
    parameters: Parameters<ExportParameters>,
    Body(body): Body,
) -> Result<Response, Failure> {
    let extract::Query(ExportParameters { format }) = parameters?;
    let query = caller.scoped(read_json(&body)?, Query::from_json)?;
    let download = download(&caller, &app.export_turns, &query, format.unwrap_or(ExportFormat::Csv));
    download.await.map_err(|error| caller.failure(error))
}

async fn download(caller: &TenantCaller, turns: &Turns, query: &Query, format: ExportFormat) -> Result<Response> {
    let turn = turns.wait_for_one(caller).await?;
    let mut file = tempfile::tempfile().map_err(cannot_spool)?;
    let output = file.try_clone().map_err(cannot_spool)?;
    let exported = caller.searcher.export(&caller.index, &caller.tenant, query, format, output, |_| {}).await?;
    let length = file.stream_position().map_err(cannot_spool)?;
    file.rewind().map_err(cannot_spool)?;

    let headers = [
        (header::CONTENT_TYPE, format.media_type().into()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.{}\"", caller.index, format.extension())),
        (STATE, exported.state.as_str().into()),
        (PENDING, exported.pending.to_string()),
    ];
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(file), SENT_BYTES_AT_ONCE);
    let too_late = tokio::time::sleep(Duration::from_secs(60 + length / SLOWEST_BYTES_PER_SECOND));
    let bytes = bytes.take_until(too_late).inspect(move |_| {
        let _lasts_as_long_as_the_file = &turn;
    });
    Ok((headers, axum::body::Body::from_stream(bytes)).into_response())
}

/// Bounds the disk that exports take, and keeps one tenant from taking all of it.
pub struct Turns {
    all: Arc<Semaphore>,
    /// By index and tenant, for those that have an export under way.
    of_tenants: Mutex<HashMap<(String, String), Weak<Semaphore>>>,
}

impl Turns {
    pub fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(EXPORTS_AT_ONCE)), of_tenants: Mutex::default() }
    }

    async fn wait_for_one(&self, caller: &TenantCaller) -> Result<[Option<OwnedSemaphorePermit>; 2]> {
        let seconds = caller.searcher.config().pages.timeout_seconds;
        let own = self.of_tenant((caller.index.clone(), caller.tenant.clone()));
        let waiting = async { [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()] };
        let turn = tokio::time::timeout(Duration::from_secs(seconds.into()), waiting).await;
        turn.map_err(|_| Error::Timeout(format!("other exports were still under way after {seconds} s; ask again")))
    }

    fn of_tenant(&self, tenant: (String, String)) -> Arc<Semaphore> {
        let mut of_tenants = self.of_tenants.lock();
        of_tenants.retain(|_, turns| turns.strong_count() > 0);
        let known = of_tenants.get(&tenant).and_then(Weak::upgrade);
        let turns = known.unwrap_or_else(|| Arc::new(Semaphore::new(EXPORTS_PER_TENANT)));
        of_tenants.insert(tenant, Arc::downgrade(&turns));
        turns
    }
}
