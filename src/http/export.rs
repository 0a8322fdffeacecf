//! Exports. The file is finished on disk before it is sent, so a failure has a status, and a download has a length.

use std::io::Seek;
use std::sync::Arc;

use axum::extract::{self, State};
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Deserialize;
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use super::App;
use super::caller::TenantCaller;
use super::connection::{Body, transfer_time};
use super::error::Failure;
use super::openapi::{QueryBody, TenantPath};
use super::routes::Parameters;
use super::turns::Turns;
use crate::error::Result;
use crate::query::{Query, read_json};
use crate::transfer::export::{ExportFormat, cannot_spool};

/// A file has no place for these members of a query's reply.
pub const STATE: HeaderName = HeaderName::from_static("facetsync-state");
pub const PENDING: HeaderName = HeaderName::from_static("facetsync-pending");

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
    download.await.map_err(|error| caller.shown(error))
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
    let too_late = tokio::time::sleep(transfer_time(length));
    let bytes = bytes.take_until(too_late).inspect(move |_| {
        let _lasts_as_long_as_the_file = &turn;
    });
    Ok((headers, axum::body::Body::from_stream(bytes)).into_response())
}
