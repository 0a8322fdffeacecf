//! Patterns over folded text: `*` is any run, `?` one character, and `\` escapes.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::text::normalize;
use super::value::fold;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern {
    source: String,
    /// What stands before, between and after the stars. There is at least one.
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
struct Segment(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Piece {
    AnyCharacter,
    Literal(String),
}

/// Folded text that every match has.
pub struct Required<'a> {
    pub text: &'a str,
    pub is_at_start: bool,
    pub is_at_end: bool,
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        let mut segments = Vec::new();
        let mut segment = Segment::default();
        let mut literal = String::new();
        let normalized = normalize(source);
        let mut chars = normalized.chars();
        while let Some(c) = chars.next() {
            match c {
                '*' => {
                    segment.end_literal(&mut literal);
                    if segments.is_empty() || !segment.0.is_empty() {
                        segments.push(std::mem::take(&mut segment));
                    }
                }
                '?' => {
                    segment.end_literal(&mut literal);
                    segment.0.push(Piece::AnyCharacter);
                }
                '\\' => literal.push(chars.next().unwrap_or('\\')),
                _ => literal.push(c),
            }
        }
        segment.end_literal(&mut literal);
        segments.push(segment);
        Self { source: source.into(), segments }
    }

    pub fn containing(text: &str) -> Self {
        let escaped = text.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
        Self::new(&format!("*{escaped}*"))
    }

    /// The same for every spelling of the pattern.
    pub fn canonical(&self) -> impl Serialize {
        &self.segments
    }

    /// Whether the pattern fits the whole of a text that has been folded.
    pub fn matches(&self, folded: &str) -> bool {
        self.what_is_left_of(folded).is_some()
    }

    /// Taking each inner segment at its first place leaves the most for the others, so nothing is tried twice.
    fn what_is_left_of<'a>(&self, folded: &'a str) -> Option<&'a str> {
        let (first, others) = self.segments.split_first()?;
        let rest = strip_start(&first.0, folded)?;
        let Some((last, inner)) = others.split_last() else { return rest.is_empty().then_some(rest) };
        let rest = strip_end(&last.0, rest)?;
        inner.iter().try_fold(rest, |rest, segment| skip_past(&segment.0, rest))
    }

    /// The longest literal, by which a search can pass over most values.
    pub fn required(&self) -> Option<Required<'_>> {
        let first = self.segments.first().and_then(|segment| segment.0.first());
        let last = self.segments.last().and_then(|segment| segment.0.last());
        let literals = self.pieces().filter_map(|piece| match piece {
            Piece::Literal(text) => Some(Required {
                text,
                is_at_start: first.is_some_and(|first| std::ptr::eq(first, piece)),
                is_at_end: last.is_some_and(|last| std::ptr::eq(last, piece)),
            }),
            Piece::AnyCharacter => None,
        });
        literals.max_by_key(|literal| literal.text.len())
    }

    /// Roughly the most nanoseconds that [`Self::matches`] can take.
    pub fn work_for(&self, folded: &str) -> usize {
        let inner = self.segments.get(1..self.segments.len() - 1).unwrap_or_default();
        // A search for one literal reads many bytes at once. A segment with a `?` may be tried at every character.
        let per_16_bytes = |segment: &Segment| if segment.0.len() == 1 { 2 } else { 64 * segment.0.len() };
        self.source.len() + folded.len() / 16 * inner.iter().map(per_16_bytes).max().unwrap_or(0)
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.segments.iter().flat_map(|segment| &segment.0)
    }
}

impl Segment {
    /// Literals are folded after the wildcards have been found, so that a full-width star stays a literal.
    fn end_literal(&mut self, literal: &mut String) {
        let folded = fold(literal);
        literal.clear();
        if !folded.is_empty() {
            self.0.push(Piece::Literal(folded));
        }
    }
}

fn strip_start<'a>(pieces: &[Piece], text: &'a str) -> Option<&'a str> {
    pieces.iter().try_fold(text, |rest, piece| match piece {
        Piece::AnyCharacter => rest.strip_prefix(|_| true),
        Piece::Literal(literal) => rest.strip_prefix(literal.as_str()),
    })
}

fn strip_end<'a>(pieces: &[Piece], text: &'a str) -> Option<&'a str> {
    pieces.iter().try_rfold(text, |rest, piece| match piece {
        Piece::AnyCharacter => rest.strip_suffix(|_| true),
        Piece::Literal(literal) => rest.strip_suffix(literal.as_str()),
    })
}

/// What follows the first place where the pieces fit.
fn skip_past<'a>(pieces: &[Piece], text: &'a str) -> Option<&'a str> {
    // `*??a` is `??*a`, so the search can start from a literal.
    let wildcards = pieces.iter().take_while(|piece| **piece == Piece::AnyCharacter).count();
    let (wildcards, pieces) = pieces.split_at(wildcards);
    let mut rest = strip_start(wildcards, text)?;
    let Some(Piece::Literal(literal)) = pieces.first() else { return Some(rest) };
    loop {
        rest = &rest[memmem::find(rest.as_bytes(), literal.as_bytes())?..];
        if let Some(after) = strip_start(pieces, rest) {
            return Some(after);
        }
        rest = rest.strip_prefix(|_| true)?;
    }
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self::new(&source)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_cover_the_whole_folded_value() {
        for (pattern, value, expected) in [
            ("张*", "张三", true),
            ("张?", "张三丰", false),
            ("*a*b", "xAxaB", true),
            ("a*c", "abcd", false),
            ("a*a", "a", false),
            (r"\*", "*", true),
            (r"\*", "a", false),
            ("＊", "a", false),
            ("[a]", "a", false),
            ("οδοσ", "ΟΔΟΣ", true),
            ("MALA?A", "Málaga", true),
            ("a\\", "a\\", true),
        ] {
            assert_eq!(Pattern::new(pattern).matches(&fold(value)), expected, "{pattern} on {value}");
        }
        assert!(Pattern::containing("5*").matches("a5*b") && !Pattern::containing("5*").matches("a5b"));
    }

    #[test]
    fn many_stars_do_not_explode() {
        assert!(!Pattern::new(&("*a".repeat(100) + "b*")).matches(&"a".repeat(30_000)));
    }

    fn plain_glob(pattern: &[char], value: &[char]) -> bool {
        match (pattern, value) {
            (['*', rest @ ..], _) => (0..=value.len()).any(|skipped| plain_glob(rest, &value[skipped..])),
            ([wanted, rest @ ..], [found, more @ ..]) => (*wanted == '?' || wanted == found) && plain_glob(rest, more),
            _ => pattern.is_empty() && value.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::with_cases(5000) })]

        #[test]
        fn matching_equals_backtracking(pattern in "[a中*?]{0,7}", value in "[a中]{0,7}") {
            let expected = plain_glob(&Vec::from_iter(pattern.chars()), &Vec::from_iter(value.chars()));
            prop_assert_eq!(Pattern::new(&pattern).matches(&value), expected);
        }
    }
}
