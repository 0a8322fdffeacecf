//! What a statement in the binlog may have done. Statements are logged as typed, so this reads just enough of one to
//! find its tables, and assumes the worst of whatever it does not know.

use super::tokens::{Token, tokenize};
use crate::model::Text;
use crate::model::table_name::TableName;

/// Tables and databases are named as [`Names`] says, and all else in lower case.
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
    Harmless,
    /// It may have changed the rows of `targets`, and others through a trigger, a view or a function among its `names`.
    Writes {
        targets: Vec<TableName>,
        names: Vec<String>,
    },
    /// It has changed no cell but those of `columns`.
    Alters {
        table: TableName,
        columns: Vec<String>,
        moves_columns: bool,
    },
    /// These tables may have been emptied, swapped, dropped or otherwise rewritten.
    Rewrites(Vec<TableName>),
    /// The table is new, and any rows follow in the log.
    Creates(TableName),
    DropsSchema(Text),
    /// It has changed triggers, views or functions.
    ChangesStoredCode,
    /// It may have changed our right to see those, or tables.
    ChangesGrants,
}

/// How a statement's names for tables are read.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub default_schema: &'a str,
    /// If so, they are put in lower case.
    pub ignores_case: bool,
}

impl Names<'_> {
    pub fn stored(self, name: &str) -> Text {
        if self.ignores_case { name.to_lowercase().into() } else { name.into() }
    }
}

pub fn classify(sql: &str, names: Names<'_>, has_backslash_escapes: bool) -> Statement {
    let tokens = tokenize(sql, has_backslash_escapes);
    let mut reader = Reader { tokens: &tokens, names };
    if reader.skip_all(&["set", "statement"]) {
        reader.split_off_through("for");
    }
    while reader.skip_sign('(') {}
    let xid = |verb: &str| sql.to_lowercase().split_once(verb).map_or("", |(_, xid)| xid).trim().to_owned();
    match reader.next_word() {
        "begin" | "start" => Statement::Begin,
        "commit" => Statement::Commit,
        "rollback" => Statement::Rollback { ends: !reader.has_word(&["to"]) },
        "xa" => match reader.next_word() {
            "start" | "begin" => Statement::XaStart,
            "end" => Statement::XaEnd(xid("end")),
            "commit" => Statement::XaCommit(xid("commit")),
            "rollback" => Statement::XaRollback(xid("rollback")),
            _ => Statement::Harmless,
        },
        "" | "savepoint" | "release" | "flush" | "analyze" | "optimize" => Statement::Harmless,
        "grant" | "revoke" => Statement::ChangesGrants,
        verb @ ("insert" | "replace" | "update" | "delete" | "select" | "with" | "call" | "do" | "load") => {
            writes(verb, reader)
        }
        verb @ ("create" | "alter" | "drop") => definition(verb, reader),
        _ => Statement::Rewrites(reader.all_tables()),
    }
}

fn writes(verb: &str, mut reader: Reader<'_>) -> Statement {
    let mut names: Vec<_> = reader.tokens.iter().filter_map(Token::name).map(str::to_lowercase).collect();
    names.sort_unstable();
    names.dedup();
    while reader.skip_any(&["low_priority", "high_priority", "delayed", "quick", "ignore", "into", "from"]) {}
    let targets = match verb {
        "insert" | "replace" => reader.table().into_iter().collect(),
        "update" => reader.split_off_through("set").all_tables(),
        "delete" => reader.split_off_through("where").all_tables(),
        _ => reader.all_tables(),
    };
    Statement::Writes { targets, names }
}

fn definition(verb: &str, mut reader: Reader<'_>) -> Statement {
    let replaces = reader.skip_all(&["or", "replace"]) || verb == "drop";
    let may_delete_rows = reader.has_word(&["ignore"]);
    while reader.skip_any(&["online", "offline", "ignore", "unique", "fulltext", "spatial"]) {}
    let object = reader.next_word();
    let may_exist = reader.skip_all(&["if", "not", "exists"]);
    reader.skip_all(&["if", "exists"]);
    let touches = |table| Statement::Alters { table, columns: Vec::new(), moves_columns: false };
    match (verb, object) {
        ("drop", "table" | "tables") => Statement::Rewrites(reader.all_tables()),
        ("create", "table") if replaces || reader.has_word(&["select"]) => {
            Statement::Rewrites(reader.table().into_iter().collect())
        }
        // `IF NOT EXISTS` is logged even if the table does.
        ("create", "table") if may_exist => reader.table().map_or(Statement::Harmless, touches),
        ("create", "table") => reader.table().map_or(Statement::Harmless, Statement::Creates),
        ("alter", "table") => alter_table(reader, may_delete_rows),
        (_, "index") => {
            reader.split_off_through("on");
            reader.table().map_or(Statement::Harmless, touches)
        }
        (_, "database" | "schema") if replaces => {
            Statement::DropsSchema(reader.names.stored(reader.name().unwrap_or_default()))
        }
        (_, "database" | "schema" | "temporary" | "user" | "role" | "event" | "procedure") => Statement::Harmless,
        _ => Statement::ChangesStoredCode,
    }
}

fn alter_table(mut reader: Reader<'_>, may_delete_rows: bool) -> Statement {
    let Some(table) = reader.table() else { return Statement::Harmless };
    // A dump says this while it has the table locked.
    if matches!(reader.tokens, [verb, _] if matches!(verb.word(), "disable" | "enable")) {
        return Statement::Harmless;
    }
    let mut columns = Vec::new();
    let mut moves_columns = false;
    for clause in reader.clauses() {
        let Some(effect) = Effect::of(clause).filter(|_| !may_delete_rows) else {
            return Statement::Rewrites([table].into_iter().chain(reader.other_tables()).collect());
        };
        columns.extend(effect.column.map(str::to_lowercase));
        moves_columns |= effect.moves_columns;
    }
    Statement::Alters { table, columns, moves_columns }
}

/// What one clause of `ALTER TABLE` does.
#[derive(Default)]
struct Effect<'a> {
    /// The column that it drops or redefines.
    column: Option<&'a str>,
    moves_columns: bool,
}

impl<'a> Effect<'a> {
    /// Nothing if it may change any cell.
    fn of(mut clause: Reader<'a>) -> Option<Self> {
        const KEYS: &[&str] = &["index", "key", "primary", "foreign", "constraint", "check"];
        let moves_columns = clause.has_word(&["first", "after"]);
        // Rows may have been changed by a cascade that is gone again by the time we look.
        let adds_cascade = clause.has_word(&["references"]) && clause.has_word(&["cascade", "set"]);
        if adds_cascade || clause.has_word(&["partition", "partitioning", "tablespace", "versioning", "blackhole"]) {
            let keeps_rows = !adds_cascade && clause.skip_all(&["add", "partition"]);
            return keeps_rows.then(Self::default);
        }
        match clause.next_word() {
            "add" => Some(Self { column: None, moves_columns }),
            "drop" | "rename" if clause.skip_any(KEYS) => Some(Self::default()),
            "rename" if !clause.skip_any(&["column"]) => None,
            verb @ ("drop" | "modify" | "change" | "rename") => {
                while clause.skip_any(&["column", "if", "exists"]) {}
                Some(Self { column: Some(clause.name()?), moves_columns: moves_columns || verb == "drop" })
            }
            "alter" | "algorithm" | "lock" | "force" | "comment" | "auto_increment" | "engine" | "row_format"
            | "default" | "enable" | "disable" | "order" => Some(Self::default()),
            _ => None,
        }
    }
}

/// The rest of a statement.
#[derive(Clone, Copy)]
struct Reader<'a> {
    tokens: &'a [Token],
    names: Names<'a>,
}

impl<'a> Reader<'a> {
    fn next_word(&mut self) -> &'a str {
        self.tokens.split_off_first().map_or("", Token::word)
    }

    fn name(&mut self) -> Option<&'a str> {
        self.tokens.split_off_first()?.name()
    }

    fn has_word(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| words.contains(&token.word()))
    }

    fn skip_if(&mut self, count: usize, holds: bool) -> bool {
        if holds {
            self.tokens = &self.tokens[count..];
        }
        holds
    }

    fn skip_any(&mut self, words: &[&str]) -> bool {
        self.skip_if(1, self.tokens.first().is_some_and(|token| words.contains(&token.word())))
    }

    fn skip_all(&mut self, words: &[&str]) -> bool {
        self.skip_if(words.len(), self.tokens.iter().take(words.len()).map(Token::word).eq(words.iter().copied()))
    }

    fn skip_sign(&mut self, sign: char) -> bool {
        self.skip_if(1, self.tokens.first() == Some(&Token::Sign(sign)))
    }

    /// The first token outside all brackets that is `wanted`.
    fn find(&self, wanted: impl Fn(&Token) -> bool) -> Option<usize> {
        let mut depth = 0;
        for (place, token) in self.tokens.iter().enumerate() {
            match token {
                Token::Sign('(') => depth += 1,
                Token::Sign(')') => depth -= 1,
                token if depth == 0 && wanted(token) => return Some(place),
                _ => {}
            }
        }
        None
    }

    /// Returns all before a place, or everything without one, and goes on after it.
    fn split_off(&mut self, place: Option<usize>) -> Self {
        let (before, rest) = self.tokens.split_at(place.unwrap_or(self.tokens.len()));
        self.tokens = rest.get(1..).unwrap_or_default();
        Self { tokens: before, ..*self }
    }

    fn split_off_through(&mut self, word: &str) -> Self {
        self.split_off(self.find(|token| token.word() == word))
    }

    fn clauses(mut self) -> Vec<Self> {
        let mut clauses = Vec::new();
        while !self.tokens.is_empty() {
            clauses.push(self.split_off(self.find(|token| *token == Token::Sign(','))));
        }
        clauses
    }

    fn table(&mut self) -> Option<TableName> {
        let first = self.name()?;
        let (schema, table) =
            if self.skip_sign('.') { (first, self.name()?) } else { (self.names.default_schema, first) };
        Some(TableName { schema: self.names.stored(schema), table: self.names.stored(table) })
    }

    /// Takes every name for a table.
    fn all_tables(mut self) -> Vec<TableName> {
        let mut tables = Vec::new();
        while !self.tokens.is_empty() {
            tables.extend(self.table());
        }
        tables
    }

    /// The tables that an `ALTER TABLE` renames its own to, or exchanges rows with.
    fn other_tables(mut self) -> Vec<TableName> {
        let mut tables = Vec::new();
        while !self.tokens.is_empty() {
            if matches!(self.next_word(), "rename" | "table") && !self.skip_any(&["column", "index", "key"]) {
                self.skip_any(&["to", "as"]);
                tables.extend(self.table());
            }
        }
        tables
    }
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    fn in_app(sql: &str) -> Statement {
        classify(sql, Names { default_schema: "App", ignores_case: true }, true)
    }

    fn rows() -> TableName {
        TableName { schema: "app".into(), table: "rows".into() }
    }

    #[test]
    fn only_the_tables_that_a_statement_changes_count() {
        for (sql, changes_rows) in [
            ("/* a job */ -- x\n TRUNCATE `Rows`", true),
            ("/*!40000 ALTER TABLE rows DROP PARTITION p0 */", true),
            ("SET STATEMENT max_statement_time = 1 FOR TRUNCATE rows", true),
            ("RENAME TABLE app.ghost TO app . \"rows\"", true),
            ("ALTER TABLE ghost ADD a INT, RENAME TO rows", true),
            ("ALTER TABLE other EXCHANGE PARTITION p WITH TABLE rows", true),
            ("ALTER IGNORE TABLE rows ADD UNIQUE (a)", true),
            ("ALTER TABLE rows CONVERT TO CHARACTER SET latin1", true),
            ("ALTER TABLE rows ADD FOREIGN KEY (a) REFERENCES b (id) ON DELETE CASCADE", true),
            ("CREATE OR REPLACE TABLE rows (id INT)", true),
            ("DROP TABLE IF EXISTS a, `rows` /* generated by server */", true),
            ("UPDATE IGNORE a JOIN rows r USING (id) SET r.b = 1", true),
            ("DELETE r FROM rows r", true),
            ("INSERT LOW_PRIORITY INTO app.rows VALUES (1)", true),
            ("TRUNCATE other.rows", false),
            ("DROP TEMPORARY TABLE rows", false),
            ("CREATE TABLE staging LIKE rows", false),
            ("CREATE TABLE log (rows TEXT COMMENT 'it\\'s; TRUNCATE rows')", false),
            ("ALTER TABLE other ADD rows TEXT, DROP PARTITION p0", false),
            ("INSERT INTO archive SELECT * FROM rows", false),
            ("UPDATE other SET rows = 1", false),
            ("UPDATE rows.other SET a = 1", false),
        ] {
            let found =
                matches!(in_app(sql), Rewrites(tables) | Writes { targets: tables, .. } if tables.contains(&rows()));
            assert_eq!(found, changes_rows, "{sql}");
        }
    }

    #[test]
    fn an_alter_names_the_columns_whose_cells_it_may_change() {
        for (sql, columns, moves_columns) in [
            ("ALTER TABLE rows ADD INDEX i (a, b), ALGORITHM = INPLACE", vec![], false),
            ("CREATE UNIQUE INDEX i ON rows (a)", vec![], false),
            ("CREATE TABLE IF NOT EXISTS rows (a INT)", vec![], false),
            ("ALTER TABLE rows ADD `first` DECIMAL(5, 2) COMMENT 'after', DROP KEY k", vec![], false),
            ("ALTER TABLE rows ADD note TEXT AFTER id", vec![], true),
            ("ALTER TABLE rows DROP COLUMN a, ADD a JSON", vec!["a"], true),
            (
                "ALTER TABLE rows MODIFY `A` INT, RENAME COLUMN IF EXISTS b TO c, CHANGE d e INT",
                vec!["a", "b", "d"],
                false,
            ),
        ] {
            let columns = columns.into_iter().map(String::from).collect();
            assert_eq!(in_app(sql), Alters { table: rows(), columns, moves_columns }, "{sql}");
        }
    }

    #[test]
    fn other_statements_are_told_apart_by_their_words() {
        assert_eq!(in_app("DROP DATABASE IF EXISTS app"), DropsSchema("app".into()));
        assert_eq!(in_app("CREATE DATABASE IF NOT EXISTS app"), Harmless);
        assert_eq!(in_app("CREATE DEFINER = `a`@`%` TRIGGER t AFTER INSERT ON rows"), ChangesStoredCode);
        let exact = Names { default_schema: "app", ignores_case: false };
        assert_eq!(classify("CREATE TABLE Shop.`Rows` LIKE a", exact, true), Creates(TableName::new("Shop", "Rows")));
        assert_eq!(in_app("ROLLBACK TO `a`"), Rollback { ends: false });
        assert_eq!(in_app("XA COMMIT X'61',X'',1"), XaCommit("x'61',x'',1".into()));
    }
}
