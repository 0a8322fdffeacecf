//! A key of ours that somebody else has overwritten with another type.
//!
//! A query that meets one fails. To everything else it reads as missing. The commit that then writes to it is torn, so
//! its tenant is repaired, and [`clear`] deletes the key to make way for that.

use redis::{Arg, Cmd, Value};

use super::connection::{Redis, eval};
use super::keys::type_of;
use crate::error::Result;

const CLEAR: &str = include_str!("lua/clear_wrong_types.lua");

pub fn is_wrong_type(reply: &Value) -> bool {
    let Value::ServerError(error) = reply else { return false };
    // Redis 6 wraps the error of a script in one of its own.
    error.code() == "WRONGTYPE" || error.details().is_some_and(|text| text.contains("WRONGTYPE"))
}

/// A script lists its keys after their number. Any other command that can meet a wrong type has one key.
pub fn keys_of(command: &Cmd) -> Vec<String> {
    let text = |argument| match argument {
        Arg::Simple(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    };
    let mut arguments = command.args_iter().map(text);
    let is_script = arguments.next().is_some_and(|name| name == "EVAL");
    let count = if is_script { arguments.nth(1).and_then(|count| count.parse().ok()) } else { None };
    arguments.take(count.unwrap_or(1)).collect()
}

/// Deletes those of the keys, which are in one hash slot, that have a wrong type.
pub async fn clear(redis: &Redis, keys: &[String]) -> Result<()> {
    tracing::warn!(key = ?keys.first(), "a key of the index has the wrong type");
    let types: Vec<_> = keys.iter().map(|key| type_of(key)).collect();
    redis.run(eval(CLEAR, keys).arg(types)).await.map(drop)
}
