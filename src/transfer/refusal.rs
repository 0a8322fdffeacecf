//! Why a file was not imported, in a form that lets an app ask its user.

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Error;

/// A message names a setting in backticks, as HTTP spells it.
#[derive(Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
    /// What would settle the doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setting: Option<&'static str>,
    /// The likely values of that setting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), setting: None, choices: Vec::new() }
    }

    pub fn settled_by(self, setting: &'static str, choices: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { setting: Some(setting), choices: choices.into_iter().map(Into::into).collect(), ..self }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}
