//! Every failure leaves as `{"error": {"code": …, "message": …}}`.

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Error;
use crate::query::MAX_QUERY_BYTES;

pub struct Failure(pub StatusCode, pub &'static str, pub String);

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorReply {
    #[schema(inline)]
    error: ErrorDetail,
}

#[derive(Serialize, ToSchema)]
struct ErrorDetail {
    code: &'static str,
    message: String,
}

impl Failure {
    /// For a caller who is not the operator. The causes of an outage name addresses and settings, so they go to the log.
    pub fn in_public(error: Error) -> Self {
        match Self::from(error) {
            Self(status, code @ "unavailable", cause) => {
                tracing::warn!(cause, "cannot answer a request");
                Self(status, code, "the search is not available; the server's log says why".into())
            }
            failure => failure,
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(status, code, message) = self;
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(ErrorReply { error: ErrorDetail { code, message } })).into_response()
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
