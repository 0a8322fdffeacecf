//! How long a server keeps its binlog. Managed services each have their own rule.

use super::db::Db;
use super::error::is_refusal;
use crate::error::Result;

const MIN_SECONDS: u64 = 3600;
const RDS_REMEDY: &str = "run CALL mysql.rds_set_configuration('binlog retention hours', 24)";

#[derive(Debug, PartialEq)]
pub enum Retention {
    Enough,
    /// With the remedy.
    TooShort(String),
    /// With what to look at.
    Unknown(String),
}

pub async fn check(db: &Db) -> Result<Retention> {
    let is_rds = db.variable("basedir").await?.is_some_and(|folder| folder.starts_with("/rdsdbbin/"));
    match db.select("CALL mysql.rds_show_configuration").await {
        Ok(settings) => {
            let hours = settings.iter().find(|row| row.text(0) == "binlog retention hours").map(|row| row.number(1));
            return Ok(judge(3600 * hours.unwrap_or(0), RDS_REMEDY));
        }
        Err(error) if !is_refusal(&error) => return Err(error),
        Err(_) if is_rds => {
            let advice =
                format!("RDS keeps no binlog unless told, and this user may not ask; if nobody has, {RDS_REMEDY}");
            return Ok(Retention::Unknown(advice));
        }
        Err(_) => {}
    }
    let seconds = db.variable("binlog_expire_logs_seconds").await?.and_then(|seconds| seconds.parse().ok());
    Ok(seconds.map_or(Retention::Enough, |seconds| judge_expiry(seconds, &db.url.host)))
}

/// To MySQL itself 0 means for ever, and to Azure at once.
fn judge_expiry(seconds: u64, host: &str) -> Retention {
    match seconds {
        _ if host.contains(".mysql.database.") => {
            judge(seconds, "set the server parameter binlog_expire_logs_seconds to 86400")
        }
        0 => Retention::Enough,
        _ => judge(seconds, "run SET GLOBAL binlog_expire_logs_seconds = 86400"),
    }
}

fn judge(seconds: u64, remedy: &str) -> Retention {
    if seconds >= MIN_SECONDS {
        return Retention::Enough;
    }
    Retention::TooShort(format!(
        "MySQL keeps its binlog for {seconds} s only, and any longer stop costs a full reconcile; {remedy}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_is_for_ever_except_on_azure() {
        assert_eq!(judge_expiry(0, "db.example"), Retention::Enough);
        assert!(matches!(judge_expiry(0, "app.mysql.database.azure.com"), Retention::TooShort(_)));
        assert_eq!(judge_expiry(86_400, "app.mysql.database.azure.com"), Retention::Enough);
    }
}
