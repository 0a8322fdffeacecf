//! Splits a logged statement into words and signs, without its comments and strings.

use mysql::binlog::StatusVarKey;
use mysql::binlog::events::{QueryEvent, StatusVarVal};
use mysql_common::collations::{Collation, CollationId};

use crate::mysql::charset::encoding_of;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, a name or a number.
    Word {
        written: String,
        lower_case: String,
    },
    /// A name in backticks, or in the double quotes that `ANSI_QUOTES` allows.
    Quoted(String),
    Sign(char),
}

impl Token {
    /// As it was written.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word { written: name, .. } | Self::Quoted(name) => Some(name),
            Self::Sign(_) => None,
        }
    }

    /// In lower case; empty unless it is a word.
    pub fn word(&self) -> &str {
        match self {
            Self::Word { lower_case, .. } => lower_case,
            _ => "",
        }
    }
}

/// A statement is logged in its client's character set. Nothing if we cannot decode that.
pub fn text_of(event: &QueryEvent<'_>) -> Option<String> {
    let bytes = event.query_raw();
    if bytes.is_ascii() {
        return Some(event.query().into_owned());
    }
    let variable = event.status_vars().get_status_var(StatusVarKey::Charset)?;
    let StatusVarVal::Charset { charset_client, .. } = variable.get_value().ok()? else { return None };
    let collation = Collation::resolve(CollationId::from(charset_client));
    // MariaDB numbers its newer Unicode collations from 2048 on.
    let encoding = if charset_client >= 2048 { encoding_rs::UTF_8 } else { encoding_of(collation.charset())? };
    Some(encoding.decode_without_bom_handling(bytes).0.into_owned())
}

/// Whether a backslash in the statement's strings escapes the next character.
pub fn has_backslash_escapes(event: &QueryEvent<'_>) -> bool {
    const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
    let variable = event.status_vars().get_status_var(StatusVarKey::SqlMode);
    match variable.as_ref().map(|variable| variable.get_value()) {
        Some(Ok(StatusVarVal::SqlMode(mode))) => mode.0 & NO_BACKSLASH_ESCAPES == 0,
        _ => true,
    }
}

pub fn tokenize(sql: &str, has_backslash_escapes: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut rest = sql.trim_start();
    while let Some(first) = rest.chars().next() {
        rest = if let Some(after) = after_comment(rest) {
            after
        } else if matches!(first, '\'' | '"' | '`') {
            let (content, after) = split_quoted(&rest[1..], first, has_backslash_escapes && first != '`');
            if first != '\'' {
                tokens.push(Token::Quoted(content));
            }
            after
        } else if is_word(first) {
            let (word, after) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            tokens.push(Token::Word { written: word.into(), lower_case: word.to_lowercase() });
            after
        } else {
            tokens.push(Token::Sign(first));
            &rest[1..]
        };
        rest = rest.trim_ascii_start();
    }
    tokens
}

/// What follows a comment at the start. MySQL executes what is in `/*! … */`, so there only the marks are passed over.
fn after_comment(sql: &str) -> Option<&str> {
    if let Some(executed) = sql.strip_prefix("/*!").or_else(|| sql.strip_prefix("/*M!")) {
        return Some(executed.trim_start_matches(|c: char| c.is_ascii_digit()));
    }
    if let Some(comment) = sql.strip_prefix("/*") {
        return Some(comment.split_once("*/").map_or("", |(_, rest)| rest));
    }
    let is_dashes = sql.strip_prefix("--").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_whitespace()));
    if is_dashes || sql.starts_with('#') {
        return Some(sql.split_once('\n').map_or("", |(_, rest)| rest));
    }
    sql.strip_prefix("*/")
}

/// The text up to the closing quote, and what follows that.
fn split_quoted(sql: &str, quote: char, has_backslash_escapes: bool) -> (String, &str) {
    let mut content = String::new();
    let mut characters = sql.chars();
    while let Some(c) = characters.next() {
        let is_doubled = c == quote && characters.as_str().starts_with(quote);
        if is_doubled || c == '\\' && has_backslash_escapes {
            content.extend(characters.next());
        } else if c == quote {
            break;
        } else {
            content.push(c);
        }
    }
    (content, characters.as_str())
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}
