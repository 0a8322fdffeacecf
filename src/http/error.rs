//! Every failure leaves as `{"error": {"code": …, "message": …}}`.

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::error::Error;
use crate::query::MAX_QUERY_BYTES;

pub struct Failure(pub StatusCode, pub &'static str, pub String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(status, code, message) = self;
        (status, Json(json!({"error": {"code": code, "message": message}}))).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, code) = match error {
            Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_query"),
            Error::UnknownIndex(_) => (StatusCode::NOT_FOUND, "unknown_index"),
            Error::Incomplete => (StatusCode::SERVICE_UNAVAILABLE, "index_incomplete"),
            Error::TooCostly(_) => (StatusCode::UNPROCESSABLE_ENTITY, "too_costly"),
            Error::Timeout(_) => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        Self(status, code, error.to_string())
    }
}

impl From<BytesRejection> for Failure {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self(status, "too_large", format!("the body is longer than {MAX_QUERY_BYTES} bytes"))
            }
            _ => Error::Invalid(rejection.body_text()).into(),
        }
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Error::Invalid(rejection.body_text()).into()
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Error::Invalid(rejection.body_text()).into()
    }
}

pub async fn no_such_path() -> Failure {
    Failure(StatusCode::NOT_FOUND, "not_found", "there is no such path; see /openapi.json".into())
}

pub async fn no_such_method() -> Failure {
    Failure(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        "the path takes another method; see /openapi.json".into(),
    )
}
