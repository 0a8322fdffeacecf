//! Patterns that ignore case: `*` is any run, `?` one character, and `\` escapes.

use serde::{Deserialize, Serialize};

use super::text::normalize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Run,
    One,
    Literal(char),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern(Vec<Token>);

impl Pattern {
    pub fn new(pattern: &str) -> Self {
        let pattern = normalize(pattern);
        let mut chars = pattern.chars();
        let mut tokens = Vec::new();
        while let Some(c) = chars.next() {
            match c {
                '*' if tokens.last() == Some(&Token::Run) => {}
                '*' => tokens.push(Token::Run),
                '?' => tokens.push(Token::One),
                '\\' => tokens.push(Token::Literal(fold(chars.next().unwrap_or('\\')))),
                _ => tokens.push(Token::Literal(fold(c))),
            }
        }
        Self(tokens)
    }

    pub fn containing(text: &str) -> Self {
        let text = normalize(text);
        let literals = text.chars().map(|c| Token::Literal(fold(c)));
        Self([Token::Run].into_iter().chain(literals).chain([Token::Run]).collect())
    }

    /// Backtracks to the last `*` only, so the time is at most the product of the two lengths.
    pub fn matches(&self, value: &str) -> bool {
        let (mut tokens, mut chars) = (self.0.as_slice(), value.chars());
        let mut last_run = None;
        loop {
            match tokens {
                [Token::Run] => return true,
                [Token::Run, rest @ ..] => {
                    last_run = Some((rest, chars.clone()));
                    tokens = rest;
                    continue;
                }
                _ => {}
            }
            let Some(c) = chars.next() else { return tokens.is_empty() };
            match (tokens, &mut last_run) {
                ([Token::One, rest @ ..], _) => tokens = rest,
                ([Token::Literal(wanted), rest @ ..], _) if *wanted == fold(c) => tokens = rest,
                (_, Some((after_run, resume))) => {
                    resume.next();
                    (tokens, chars) = (after_run, resume.clone());
                }
                (_, None) => return false,
            }
        }
    }

    /// The literal characters that the pattern starts with, folded.
    pub fn prefix(&self) -> impl Iterator<Item = char> {
        self.0.iter().map_while(|token| match token {
            Token::Literal(c) => Some(*c),
            _ => None,
        })
    }

    /// What every match starts with, byte for byte: the prefix up to its first letter that has two cases.
    pub fn exact_prefix(&self) -> String {
        self.prefix().take_while(|&c| !c.is_lowercase() && c.to_uppercase().eq([c])).collect()
    }
}

/// One character for one, so that `?` still counts what a person sees.
pub fn fold(c: char) -> char {
    match c {
        '\0'..='\x7F' | '\u{4E00}'..='\u{9FFF}' => c.to_ascii_lowercase(),
        'ς' => 'σ',
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

impl From<String> for Pattern {
    fn from(pattern: String) -> Self {
        Self::new(&pattern)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        let mut text = String::new();
        for token in pattern.0 {
            match token {
                Token::Run => text.push('*'),
                Token::One => text.push('?'),
                Token::Literal(c @ ('*' | '?' | '\\')) => text.extend(['\\', c]),
                Token::Literal(c) => text.push(c),
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_the_whole_value() {
        for (pattern, value, expected) in [
            ("张*", "张三", true),
            ("张?", "张三丰", false),
            ("*a*b", "xAxaB", true),
            ("a*c", "abcd", false),
            (r"\*", "*", true),
            (r"\*", "a", false),
            ("[a]", "a", false),
            ("οδοσ", "ΟΔΟΣ", true),
            ("a\\", "a\\", true),
        ] {
            assert_eq!(Pattern::new(pattern).matches(value), expected, "{pattern} on {value}");
        }
        assert!(Pattern::containing("5*").matches("a5*b") && !Pattern::containing("5*").matches("a5b"));
    }

    #[test]
    fn many_stars_do_not_explode() {
        assert!(!Pattern::new(&("*a".repeat(100) + "b")).matches(&"a".repeat(30_000)));
    }

    #[test]
    fn the_exact_prefix_stops_at_a_cased_letter() {
        assert_eq!(Pattern::new("张1a2*").exact_prefix(), "张1");
    }
}
