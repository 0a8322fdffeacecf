//! The routes that answer in JSON, and the probes. A handler's comment is its summary in `/openapi.json`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{self, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::caller::{Caller, Operator, TenantCaller};
use super::connection::Body;
use super::error::Failure;
use super::openapi::{OptionsBody, OptionsParameters, QueryBody, TenantPath};
use crate::admin::status::{self as report, Status};
use crate::admin::wait::{self as waiting, DEFAULT_TIMEOUT_SECONDS};
use crate::error::Error;
use crate::query::{Options, OptionsQuery, Page, Query, read_json};

const MAX_WAIT_SECONDS: f64 = 3600.0;

pub type Reply<T> = Result<Json<T>, Failure>;
pub type Parameters<T> = Result<extract::Query<T>, QueryRejection>;

/// One page of rows
#[utoipa::path(
    post,
    path = "/v1/indexes/{index}/tenants/{tenant}/query",
    params(TenantPath),
    request_body = QueryBody,
    responses((status = OK, description = "The page", body = Page)),
)]
pub async fn query(caller: TenantCaller, Body(body): Body) -> Reply<Page> {
    let query = caller.scoped(read_json(&body)?, Query::from_json)?;
    let page = caller.searcher.page(&caller.index, &caller.tenant, &query).await;
    page.map(Json).map_err(|error| caller.shown(error))
}

/// Dropdown values with counts
#[utoipa::path(
    get,
    path = "/v1/indexes/{index}/tenants/{tenant}/options",
    params(TenantPath, OptionsParameters),
    responses((status = OK, description = "The fields, in their sheet's order", body = Options)),
)]
pub async fn options(caller: TenantCaller, parameters: Parameters<Map<String, Value>>) -> Reply<Options> {
    let extract::Query(parameters) = parameters?;
    answer_options(caller, parameters.into()).await
}

/// Dropdown values of the matching rows
#[utoipa::path(
    post,
    path = "/v1/indexes/{index}/tenants/{tenant}/options",
    operation_id = "filteredOptions",
    params(TenantPath),
    request_body = OptionsBody,
    responses((status = OK, description = "The fields, in their sheet's order", body = Options)),
)]
pub async fn filtered_options(caller: TenantCaller, Body(body): Body) -> Reply<Options> {
    answer_options(caller, read_json(&body)?).await
}

async fn answer_options(caller: TenantCaller, json: Value) -> Reply<Options> {
    let query = caller.scoped(json, OptionsQuery::from_json)?;
    let options = caller.searcher.options(&caller.index, &caller.tenant, &query).await;
    options.map(Json).map_err(|error| caller.shown(error))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitParameters {
    /// All unless told, or that of a tenant token.
    #[param(nullable = false)]
    index: Option<String>,
    /// All unless told, or that of a tenant token.
    #[param(nullable = false)]
    tenant: Option<String>,
    /// In seconds; 30 unless told.
    #[param(nullable = false, minimum = 0, maximum = 3600)]
    timeout: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct CaughtUp {
    caught_up: bool,
}

/// Returns once the index holds everything committed before the call; 504 when time runs out
#[utoipa::path(
    post,
    path = "/v1/wait",
    params(WaitParameters),
    responses((status = OK, description = "Caught up", body = CaughtUp)),
)]
pub async fn wait(caller: Caller, parameters: Parameters<WaitParameters>) -> Reply<CaughtUp> {
    let grant = caller.grant()?.cloned();
    let extract::Query(WaitParameters { index, tenant, timeout }) = parameters?;
    let seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    if !(0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        return Err(Error::Invalid(format!("timeout must be from 0 to {MAX_WAIT_SECONDS} seconds")).into());
    }
    let timeout = Duration::from_secs_f64(seconds);
    if let Some(grant) = grant {
        let caller = caller.into_tenant(index.unwrap_or(grant.index), tenant.unwrap_or(grant.tenant))?;
        let outcome = waiting::wait(caller.searcher.access(), Some(&caller.index), Some(&caller.tenant), timeout).await;
        // What was in the way is the operator's business.
        outcome.map_err(|error| match error {
            Error::Timeout(_) => Error::Timeout(format!("not caught up after {seconds} s")),
            other => other,
        })?;
    } else {
        let Operator(searcher) = caller.into_operator()?;
        waiting::wait(searcher.access(), index.as_deref(), tenant.as_deref(), timeout).await?;
    }
    Ok(Json(CaughtUp { caught_up: true }))
}

/// Each index's state, lag and size
#[utoipa::path(get, path = "/v1/status", responses((status = OK, description = "The status", body = Status)))]
pub async fn status(Operator(searcher): Operator) -> Reply<Status> {
    Ok(Json(report::status(searcher.access()).await?))
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = OK, description = "The metrics", body = String)))]
pub async fn metrics(Operator(searcher): Operator, State(app): State<Arc<App>>) -> String {
    app.metrics.render(&searcher).await
}

/// The process is alive
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, description = "Alive", body = String)))]
pub async fn health(_: Caller) -> &'static str {
    "ok\n"
}

/// Queries are answered, even if from a stale index, and the tenants in use are loaded
#[utoipa::path(get, path = "/readyz", security(()), responses((status = OK, description = "Ready", body = String)))]
pub async fn readiness(caller: Caller, State(app): State<Arc<App>>) -> Result<&'static str, Failure> {
    if !app.is_warm.load(Ordering::Relaxed) {
        let message = "the tenants that were in use are being loaded";
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "warming_up", message));
    }
    caller.require_complete_indexes().await?;
    Ok("ready\n")
}
