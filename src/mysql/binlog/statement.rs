//! What a statement in the binlog may have done. Statements are logged as typed, so this reads only
//! their words, and errs towards a reconcile.

#[derive(Debug, PartialEq)]
pub enum Statement {
    Begin,
    Commit,
    /// All of a transaction or part of it, whose rows may be in the log already.
    Rollback {
        ends: bool,
    },
    XaStart,
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    /// It changes no table's rows or columns.
    Harmless,
    /// It may have changed a watched table's definition, or replaced the table.
    Definition,
    /// It may have changed rows of a watched table, also through a trigger, a view or a function.
    Data,
}

/// `in_schema` is the statement's default schema; `watched` are (schema, table) pairs.
pub fn classify(sql: &str, in_schema: &str, watched: &[(&str, &str)]) -> Statement {
    let sql = without_leading_comments(sql).to_lowercase();
    let words: Vec<_> = sql.split(|c| !is_word(c)).filter(|word| !word.is_empty()).take(4).collect();
    let xid = |verb: &str| sql.split_once(verb).map_or("", |(_, xid)| xid).trim().to_owned();
    let reaches = |schema: &str| schema.eq_ignore_ascii_case(in_schema) || mentions(&sql, schema);
    let reaches_any = || watched.iter().any(|(schema, _)| reaches(schema));
    let names_any = || watched.iter().any(|(schema, table)| reaches(schema) && mentions(&sql, table));
    match words.as_slice() {
        ["begin", ..] | ["start", "transaction", ..] => Statement::Begin,
        ["commit", ..] => Statement::Commit,
        ["rollback", rest @ ..] => Statement::Rollback { ends: !rest.contains(&"to") },
        ["xa", "start" | "begin", ..] => Statement::XaStart,
        ["xa", "end", ..] => Statement::XaEnd(xid("end")),
        ["xa", "commit", ..] => Statement::XaCommit(xid("commit")),
        ["xa", "rollback", ..] => Statement::XaRollback(xid("rollback")),
        [] | ["savepoint" | "release" | "xa" | "grant" | "revoke" | "flush" | "analyze" | "optimize", ..] => {
            Statement::Harmless
        }
        ["update", table, ..] | ["insert" | "delete", _, table, ..] | ["insert", "ignore", _, table]
            if table.starts_with("facetsync_") && !watched.iter().any(|(_, watched)| watched == table) =>
        {
            Statement::Harmless
        }
        ["insert" | "update" | "delete" | "replace" | "load" | "select" | "with" | "call" | "do", ..] => {
            if reaches_any() { Statement::Data } else { Statement::Harmless }
        }
        ["drop" | "create", rest @ ..] if rest.contains(&"database") || rest.contains(&"schema") => {
            if watched.iter().any(|(schema, _)| mentions(&sql, schema)) {
                Statement::Definition
            } else {
                Statement::Harmless
            }
        }
        _ if names_any() => Statement::Definition,
        _ => Statement::Harmless,
    }
}

fn without_leading_comments(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start_matches(|c: char| c.is_whitespace() || c == '(');
        sql = if let Some(executed) = sql.strip_prefix("/*!").or_else(|| sql.strip_prefix("/*M!")) {
            executed.trim_start_matches(|c: char| c.is_ascii_digit())
        } else if let Some(comment) = sql.strip_prefix("/*") {
            comment.split_once("*/").map_or("", |(_, rest)| rest)
        } else if sql.starts_with("--") || sql.starts_with('#') {
            sql.split_once('\n').map_or("", |(_, rest)| rest)
        } else {
            return sql;
        };
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn mentions(sql: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    // The statement is in its client's character set, where such a name may be spelled otherwise.
    let is_unreadable = !name.is_ascii() && sql.contains(char::REPLACEMENT_CHARACTER);
    is_unreadable
        || sql
            .match_indices(&name)
            .any(|(at, _)| !sql[..at].ends_with(is_word) && !sql[at + name.len()..].starts_with(is_word))
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    #[test]
    fn statements_are_told_apart_by_their_words() {
        for (schema, sql, expected) in [
            ("app", "/* a job */ -- x\n TRUNCATE `Rows`", Definition),
            ("app", "/*!40000 ALTER TABLE rows DROP PARTITION p0 */", Definition),
            ("", "RENAME TABLE app.ghost TO app.rows", Definition),
            ("other", "DROP DATABASE IF EXISTS app", Definition),
            ("other", "TRUNCATE rows", Harmless),
            ("app", "CREATE TABLE _rows_gho (id INT)", Harmless),
            ("app", "UPDATE some_view SET a = 1", Data),
            ("app", "UPDATE facetsync_leases SET marker = 1", Harmless),
            ("app", "INSERT IGNORE INTO facetsync_leases VALUES (1)", Harmless),
            ("mysql", "INSERT INTO mysql.heartbeat VALUES (1)", Harmless),
            ("app", "ROLLBACK TO `a`", Rollback { ends: false }),
            ("app", "XA COMMIT X'61',X'',1", XaCommit("x'61',x'',1".into())),
        ] {
            assert_eq!(classify(sql, schema, &[("app", "rows")]), expected, "{sql}");
        }
    }
}
