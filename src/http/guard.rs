//! Who may ask: with a token, whoever has it; without one, only those who call this machine by a local name.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::error::Failure;
use crate::search::Searcher;

pub async fn data(searcher: State<Searcher>, request: Request, next: Next) -> Response {
    let Some(token) = &searcher.config().http.token else { return host(searcher, request, next).await };
    let sent = request.headers().get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    if sent
        .is_some_and(|(scheme, sent)| scheme.eq_ignore_ascii_case(b"bearer ") && sent.ct_eq(token.0.as_bytes()).into())
    {
        return next.run(request).await;
    }
    let refusal =
        Failure(StatusCode::UNAUTHORIZED, "unauthorized", "send http.token as `Authorization: Bearer …`".into());
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

/// A web page could otherwise point a name of its own at 127.0.0.1 and read the replies.
pub async fn host(searcher: State<Searcher>, request: Request, next: Next) -> Response {
    let is_local = |host: Authority| {
        let host = host.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    let named = request.headers().get(header::HOST);
    if searcher.config().http.token.is_some()
        || named.is_none_or(|host| Authority::try_from(host.as_bytes()).is_ok_and(is_local))
    {
        return next.run(request).await;
    }
    let message = "the Host header is not a loopback name; set http.token to serve other names";
    Failure(StatusCode::FORBIDDEN, "foreign_host", message.into()).into_response()
}
