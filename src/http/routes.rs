use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{self, Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::connection::Body;
use super::error::Failure;
use crate::admin::status::{self, Status};
use crate::admin::wait::{self, DEFAULT_TIMEOUT_SECONDS};
use crate::error::Error;
use crate::query::{self, Options, OptionsQuery, Page, Query};
use crate::search::Searcher;

const MAX_WAIT_SECONDS: f64 = 3600.0;

type Reply<T> = Result<Json<T>, Failure>;
type IndexAndTenant = Result<Path<(String, String)>, PathRejection>;
type Parameters<T> = Result<extract::Query<T>, QueryRejection>;

pub async fn query(searcher: State<Searcher>, path: IndexAndTenant, Body(body): Body) -> Reply<Page> {
    let Path((index, tenant)) = path?;
    Ok(Json(searcher.page(&index, &tenant, &Query::from_slice(&body)?).await?))
}

pub async fn options(
    searcher: State<Searcher>,
    path: IndexAndTenant,
    parameters: Parameters<Map<String, Value>>,
) -> Reply<Options> {
    let Path((index, tenant)) = path?;
    Ok(Json(searcher.options(&index, &tenant, &OptionsQuery::from_json(&parameters?.0.into())?).await?))
}

pub async fn filtered_options(searcher: State<Searcher>, path: IndexAndTenant, Body(body): Body) -> Reply<Options> {
    let Path((index, tenant)) = path?;
    Ok(Json(searcher.options(&index, &tenant, &OptionsQuery::from_slice(&body)?).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WaitParameters {
    index: Option<String>,
    tenant: Option<String>,
    timeout: Option<f64>,
}

pub async fn wait(searcher: State<Searcher>, parameters: Parameters<WaitParameters>) -> Reply<Value> {
    let extract::Query(WaitParameters { index, tenant, timeout }) = parameters?;
    let seconds = timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    if !(0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        return Err(Error::Invalid(format!("timeout must be from 0 to {MAX_WAIT_SECONDS} seconds")).into());
    }
    wait::wait(searcher.access(), index.as_deref(), tenant.as_deref(), Duration::from_secs_f64(seconds)).await?;
    Ok(Json(json!({"caught_up": true})))
}

pub async fn status(searcher: State<Searcher>) -> Reply<Status> {
    Ok(Json(status::status(searcher.access()).await?))
}

/// Ready means that queries are answered, even if from a stale index, and that the tenants in use are loaded.
pub async fn ready(searcher: State<Searcher>, is_warm: bool) -> Result<&'static str, Failure> {
    if !is_warm {
        let message = "the tenants that were in use are being loaded".into();
        return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, "warming_up", message));
    }
    for index in 0..searcher.config().indexes.len() {
        if searcher.access().summary(index).await?.state() == query::State::Incomplete {
            return Err(Error::Incomplete.into());
        }
    }
    Ok("ready\n")
}
