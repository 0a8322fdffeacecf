//! Who is asking, and what they may see.
//!
//! [`Caller`] is the one extractor that every route passes. The searcher is private to this module, so a handler gets
//! at data only through what a caller grants: all of it as an [`Operator`], or one tenant within a scope.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::App;
use super::error::Failure;
use super::openapi::TenantPath;
use super::token::{Grant, SigningKey};
use crate::error::{Error, Result};
use crate::query::{State, add_scope};
use crate::search::Searcher;

const OWN_TENANT_ONLY: &str = "a tenant token opens the routes of its own tenant only";

pub struct Gate {
    searcher: Searcher,
    signing_key: Option<SigningKey>,
}

pub struct Caller {
    searcher: Searcher,
    /// The error says why they are not known.
    identity: Result<Identity, &'static str>,
}

enum Identity {
    /// They have `http.token`, or the server asks for no token.
    Operator,
    Tenant(Grant),
}

/// A caller who may see everything.
pub struct Operator(pub Searcher);

/// A caller who may see the tenant that the request names.
pub struct TenantCaller {
    pub searcher: Searcher,
    pub index: String,
    pub tenant: String,
    grant: Option<Grant>,
}

/// A caller who may also change that tenant's rows in MySQL.
pub struct Writer(pub TenantCaller);

impl Gate {
    pub fn new(searcher: Searcher) -> Result<Self> {
        let signing_key = searcher.config().http.signing_key.as_ref().map(SigningKey::new).transpose()?;
        Ok(Self { searcher, signing_key })
    }

    fn identify(&self, headers: &HeaderMap) -> Result<Identity, &'static str> {
        let config = &self.searcher.config().http;
        if !config.needs_a_token() {
            return Ok(Identity::Operator);
        }
        let sent = bearer_token(headers).ok_or("send a token as `Authorization: Bearer …`")?;
        if config.token.as_ref().is_some_and(|token| sent.ct_eq(token.0.as_bytes()).into()) {
            return Ok(Identity::Operator);
        }
        let key = self.signing_key.as_ref().ok_or("the token is not http.token")?;
        key.verify(sent).map(Identity::Tenant)
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let gate = &app.gate;
        // A web page could otherwise point a name of its own at 127.0.0.1 and read the replies.
        if !gate.searcher.config().http.needs_a_token() && !names_this_machine(&parts.headers) {
            let message = "the Host header is not a loopback name; set http.token to serve other names";
            return Err(Failure::new(StatusCode::FORBIDDEN, "foreign_host", message));
        }
        Ok(Self { searcher: gate.searcher.clone(), identity: gate.identify(&parts.headers) })
    }
}

impl Caller {
    /// Nothing for an operator.
    pub fn grant(&self) -> Result<Option<&Grant>, Failure> {
        match &self.identity {
            Ok(Identity::Operator) => Ok(None),
            Ok(Identity::Tenant(grant)) => Ok(Some(grant)),
            Err(why) => Err(Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", *why)),
        }
    }

    pub fn into_operator(self) -> Result<Operator, Failure> {
        match self.grant()? {
            None => Ok(Operator(self.searcher)),
            Some(_) => Err(forbidden(OWN_TENANT_ONLY)),
        }
    }

    pub fn into_tenant(self, index: String, tenant: String) -> Result<TenantCaller, Failure> {
        let grant = self.grant()?.cloned();
        if grant.as_ref().is_some_and(|grant| grant.index != index || grant.tenant != tenant) {
            return Err(forbidden(OWN_TENANT_ONLY));
        }
        Ok(TenantCaller { searcher: self.searcher, index, tenant, grant })
    }

    /// Anybody may know whether Redis answers and every index is complete.
    pub async fn require_complete_indexes(&self) -> Result<(), Failure> {
        let is_operator = matches!(self.identity, Ok(Identity::Operator));
        for index in 0..self.searcher.config().indexes.len() {
            let summary = self.searcher.access().summary(index).await;
            let summary =
                summary.map_err(|error| if is_operator { error.into() } else { Failure::from(error).in_public() })?;
            if summary.state() == State::Incomplete {
                return Err(Error::Incomplete.into());
            }
        }
        Ok(())
    }
}

impl FromRequestParts<Arc<App>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        Caller::from_request_parts(parts, app).await?.into_operator()
    }
}

impl FromRequestParts<Arc<App>> for TenantCaller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.grant()?;
        let Path(TenantPath { index, tenant }) = Path::from_request_parts(parts, app).await?;
        caller.into_tenant(index, tenant)
    }
}

impl FromRequestParts<Arc<App>> for Writer {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let caller = TenantCaller::from_request_parts(parts, app).await?;
        let config = &caller.searcher.config().http;
        if !config.allow_writes {
            return Err(forbidden("the server does not change MySQL unless http.allow_writes is set"));
        }
        // A page of any origin can post a form, even if it cannot read the reply.
        if !comes_from_a_known_origin(&parts.headers, &config.allowed_origins) {
            return Err(forbidden("the page's origin is not in http.allowed_origins"));
        }
        caller.require_no_scope()?;
        if caller.grant.as_ref().is_some_and(|grant| !grant.may_write) {
            return Err(forbidden("the token lacks the claim `write`"));
        }
        Ok(Self(caller))
    }
}

impl TenantCaller {
    /// An upload has rows of any scope.
    pub fn require_no_scope(&self) -> Result<(), Failure> {
        match self.grant.as_ref().and_then(|grant| grant.scope.as_ref()) {
            Some(_) => Err(forbidden("a token with a scope cannot list or change uploads")),
            None => Ok(()),
        }
    }

    pub fn require_operator(&self) -> Result<(), Failure> {
        if self.grant.is_none() { Ok(()) } else { Err(forbidden("this needs http.token, not a tenant token")) }
    }

    /// Reads a query from its JSON, with the token's scope added.
    pub fn scoped<T>(&self, mut json: Value, read: fn(&Value) -> Result<T>) -> Result<T> {
        if let Some(scope) = self.grant.as_ref().and_then(|grant| grant.scope.as_ref()) {
            add_scope(&mut json, scope)?;
        }
        read(&json)
    }

    /// What this caller is told of an error.
    pub fn shown(&self, error: impl Into<Failure>) -> Failure {
        if self.grant.is_some() { error.into().in_public() } else { error.into() }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    let is_local = |host: Authority| {
        let host = host.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    headers.get(header::HOST).is_none_or(|host| Authority::try_from(host.as_bytes()).is_ok_and(is_local))
}

/// A request that no web page has sent has no origin.
fn comes_from_a_known_origin(headers: &HeaderMap, allowed: &[String]) -> bool {
    let Some(origin) = headers.get(header::ORIGIN) else { return true };
    let its_host = origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    let is_own = its_host.zip(headers.get(header::HOST)).is_some_and(|(its, own)| own == its);
    is_own || allowed.iter().any(|allowed| origin == allowed)
}

fn forbidden(message: &str) -> Failure {
    Failure::new(StatusCode::FORBIDDEN, "forbidden", message)
}
