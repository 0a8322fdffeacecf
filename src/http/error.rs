//! Every failure leaves as `{"error": {"code": …, "message": …}}`.

use axum::Json;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Error;
use crate::query::MAX_QUERY_BYTES;
use crate::transfer::refusal::Refusal;

const UNAVAILABLE: &str = "unavailable";

pub struct Failure {
    status: StatusCode,
    reply: Box<ErrorReply>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorReply {
    #[schema(inline)]
    error: Refusal,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self::of_refusal(status, Refusal::new(code, message))
    }

    fn of_refusal(status: StatusCode, error: Refusal) -> Self {
        Self { status, reply: Box::new(ErrorReply { error }) }
    }

    /// For a caller who is not the operator. The causes of an outage name addresses and settings, so they go to the log.
    pub fn in_public(mut self) -> Self {
        let error = &mut self.reply.error;
        if error.code == UNAVAILABLE {
            tracing::warn!(cause = error.message, "cannot answer a request");
            error.message = "the search is not available; the server's log says why".into();
        }
        self
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, Json(self.reply)).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, code) = match error {
            Error::Refused(refusal) => return Self::of_refusal(status_of(&refusal), *refusal),
            Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_query"),
            Error::UnknownIndex(_) => (StatusCode::NOT_FOUND, "unknown_index"),
            Error::Incomplete => (StatusCode::SERVICE_UNAVAILABLE, "index_incomplete"),
            Error::TooCostly(_) => (StatusCode::UNPROCESSABLE_ENTITY, "too_costly"),
            Error::Timeout(_) => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE),
        };
        Self::new(status, code, error.to_string())
    }
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal.code {
        "already_imported" => StatusCode::CONFLICT,
        "unknown_upload" => StatusCode::NOT_FOUND,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl From<BytesRejection> for Failure {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, "too_large", format!("the body is longer than {MAX_QUERY_BYTES} bytes"))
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
    Failure::new(StatusCode::NOT_FOUND, "not_found", "there is no such path; see /openapi.json")
}

pub async fn no_such_method() -> Failure {
    Failure::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        "the path takes another method; see /openapi.json",
    )
}
