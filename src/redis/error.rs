//! What Redis's driver reports, and the remedies.

use crate::error::Error;

/// Redis could not be reached, or refused a command.
#[derive(Debug, thiserror::Error)]
#[error("Redis: {0}{hint}", hint = remedy(.0))]
pub struct RedisError(pub(crate) redis::RedisError);

#[doc(hidden)]
impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Self {
        Self::Redis(RedisError(error))
    }
}

fn remedy(error: &redis::RedisError) -> &'static str {
    match error.code() {
        Some("NOAUTH" | "WRONGPASS") => "; check the user and password in redis.url",
        Some("NOPERM") => "; docs/servers.md lists the rights that the Redis user needs",
        Some("OOM") => "; raise maxmemory or free some memory",
        Some("READONLY") => "; redis.url must name the primary",
        _ if error.to_string().contains("bad lua script for redis cluster") => {
            "; set the instance's parameter script_check_enable to 0, since each script keeps to one hash slot"
        }
        _ if error.to_string().contains("read only replica") => "; redis.url must name the primary",
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => "; check the user and password in redis.url",
        _ if error.is_io_error() => "; check that the server is up, and redis.url and redis.ca_file",
        _ => "",
    }
}
