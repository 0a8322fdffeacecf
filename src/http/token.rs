//! Tenant tokens: JWTs, signed with HS256, that open one tenant of one index.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::Secret;
use crate::error::{Error, Result};
use crate::model::json::parse_keeping_digits;
use crate::query::check_scope;

/// What a token opens.
#[derive(Clone)]
pub struct Grant {
    pub index: String,
    pub tenant: String,
    /// It holds besides each request's own.
    pub scope: Option<Value>,
    pub may_write: bool,
}

pub struct SigningKey {
    encoding: EncodingKey,
    decoding: DecodingKey,
    validation: Validation,
}

impl SigningKey {
    pub fn new(secret: &Secret) -> Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.leeway = 0;
        validation.validate_nbf = true;
        Ok(Self {
            encoding: EncodingKey::from_secret(secret.0.as_bytes()).map_err(unusable)?,
            decoding: DecodingKey::from_secret(secret.0.as_bytes()).map_err(unusable)?,
            validation,
        })
    }

    pub fn mint(&self, grant: Grant, lifetime: Duration) -> Result<String> {
        let expires_at = get_current_timestamp().saturating_add(lifetime.as_secs());
        let mut claims = json!({"index": grant.index, "tenant": grant.tenant, "exp": expires_at});
        if let Some(scope) = grant.scope {
            check_scope(&scope)?;
            claims["scope"] = scope;
        }
        if grant.may_write {
            claims["write"] = true.into();
        }
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.encoding).map_err(unusable)
    }

    /// The error says what is wrong with the token, and quotes none of it.
    pub fn verify(&self, token: &[u8]) -> Result<Grant, &'static str> {
        let decoded = jsonwebtoken::decode::<Box<RawValue>>(token, &self.decoding, &self.validation);
        let claims = decoded.map_err(|error| explain(error.kind()))?.claims;
        let claims = parse_keeping_digits(claims.get().as_bytes()).map_err(|_| NOT_A_TOKEN)?;
        let scope = claims.get("scope").cloned();
        if scope.as_ref().is_some_and(|scope| check_scope(scope).is_err()) {
            return Err("the token's `scope` is empty, has an empty part, or is no filter");
        }
        Ok(Grant {
            index: name_in(&claims["index"]).ok_or("the token has no `index`")?,
            tenant: name_in(&claims["tenant"]).ok_or("the token has no `tenant`")?,
            scope,
            may_write: claims["write"] == true,
        })
    }
}

const NOT_A_TOKEN: &str = "the token is neither http.token nor a JWT signed with HS256";

/// Apps mostly have a tenant as an integer.
fn name_in(claim: &Value) -> Option<String> {
    match claim {
        Value::String(name) if !name.is_empty() => Some(name.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

fn explain(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidSignature => "the token is not signed with http.signing_key",
        ErrorKind::MissingRequiredClaim(_) => "the token has no `exp`",
        ErrorKind::InvalidAudience => "the token has an `aud`, so it is meant for another service",
        _ => NOT_A_TOKEN,
    }
}

fn unusable(error: jsonwebtoken::errors::Error) -> Error {
    Error::Setup(format!("cannot use http.signing_key: {error}"))
}
