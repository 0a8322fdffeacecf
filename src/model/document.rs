//! From a JSON document to its stored text and its terms.
//!
//! Binary JSON from the binlog, text from `SELECT` and copies from Redis all pass through the one
//! visitor here, which is why they give the same bytes.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::Text;
use super::json::{ExactJson, LONG_INTEGERS};
use super::pattern::Pattern;
use super::terms::{TermSink, Terms};
use super::text::{decimal, normalize};
use super::value::fold;

pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_VALUES: usize = 100_000;
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldRules {
    pub unindexed: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
    #[serde(default)]
    pub query_only: Vec<Pattern>,
    /// The fields of indexed columns. A document's own member of such a name is stored, but not searchable.
    #[serde(default)]
    pub reserved: Vec<Text>,
    /// Columns may come and go, so the same holds for every member whose name starts with `@`.
    #[serde(default)]
    pub reserves_all: bool,
}

impl FieldRules {
    pub fn is_unindexed(&self, field: &str) -> bool {
        any_matches(&self.unindexed, field)
    }

    pub fn is_excluded(&self, field: &str) -> bool {
        any_matches(&self.excluded, field)
    }

    pub fn is_query_only(&self, field: &str) -> bool {
        any_matches(&self.query_only, field)
    }

    pub fn is_searchable(&self, field: &str) -> bool {
        !self.is_unindexed(field) && !self.is_excluded(field)
    }

    pub fn is_reserved(&self, field: &str) -> bool {
        field.starts_with('@') && (self.reserves_all || self.is_column(field))
    }

    pub fn is_column(&self, field: &str) -> bool {
        self.reserved.iter().any(|reserved| reserved == field)
    }
}

#[inline]
fn any_matches(patterns: &[Pattern], field: &str) -> bool {
    let matches = |folded: String| patterns.iter().any(|pattern| pattern.matches(&folded));
    !patterns.is_empty() && matches(fold(field))
}

/// Why a document gives no fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    NotAnObject,
    TooLarge,
    TooManyValues,
    TooDeep,
}

#[derive(Debug)]
pub struct Document {
    pub json: Vec<u8>,
    /// Not sealed: the row adds its columns.
    pub terms: Terms,
}

impl Document {
    pub fn null() -> Self {
        Self { json: b"null".to_vec(), terms: Terms::default() }
    }

    /// Reads text that repeats no key, as that of a JSON column.
    pub fn from_json(json: &[u8], rules: &FieldRules) -> Result<Self, Flaw> {
        let text = std::str::from_utf8(json).map_err(|_| Flaw::NotAnObject)?;
        Self::read(&mut serde_json::Deserializer::from_str(text), json.len(), rules)
    }

    /// Reads the content of a text column, where the last of two equal keys wins.
    pub fn from_text(text: &[u8], rules: &FieldRules) -> Result<Self, Flaw> {
        if text.len() > MAX_BYTES {
            return Err(Flaw::TooLarge);
        }
        Self::read(ExactJson::parse(text).map_err(|_| Flaw::NotAnObject)?, text.len(), rules)
    }

    pub fn read<'de>(source: impl Deserializer<'de>, size_hint: usize, rules: &FieldRules) -> Result<Self, Flaw> {
        let capacity = size_hint.min(MAX_BYTES);
        let mut document = Self { json: Vec::with_capacity(capacity), terms: Terms::with_capacity(capacity) };
        Walk::new(Some(&mut document.json), &mut document.terms, rules).run(source)?;
        Ok(document)
    }
}

/// Gives an empty `sink` the terms of a document's copy in Redis. A damaged copy has none.
pub fn read_copy(json: &[u8], rules: &FieldRules, sink: &mut impl TermSink) {
    let Ok(text) = simdutf8::basic::from_utf8(json) else { return };
    let mut walk = Walk::new(None, sink, rules);
    let outcome = walk.run(&mut serde_json::Deserializer::from_str(text));
    if outcome.is_ok() && !walk.may_have_lost_digits {
        return;
    }
    // Few documents have long integers, so only those pay for the slower parser.
    sink.clear();
    let is_read = ExactJson::parse(json).is_ok_and(|source| Walk::new(None, sink, rules).run(source).is_ok());
    if !is_read {
        sink.clear();
    }
}

struct Walk<'a, S> {
    /// Takes the text to store, if that is wanted.
    json: Option<&'a mut Vec<u8>>,
    terms: &'a mut S,
    rules: &'a FieldRules,
    field: String,
    depth: usize,
    term_count: usize,
    term_bytes: usize,
    may_have_lost_digits: bool,
    /// What to report if the walk fails.
    flaw: Flaw,
}

impl<'a, S: TermSink> Walk<'a, S> {
    fn new(json: Option<&'a mut Vec<u8>>, terms: &'a mut S, rules: &'a FieldRules) -> Self {
        Self {
            json,
            terms,
            rules,
            field: String::with_capacity(64),
            depth: 0,
            term_count: 0,
            term_bytes: 0,
            may_have_lost_digits: false,
            flaw: Flaw::NotAnObject,
        }
    }

    fn run<'de>(&mut self, source: impl Deserializer<'de>) -> Result<(), Flaw> {
        source.deserialize_any(&mut *self).map_err(|_| self.flaw)
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        if let Some(json) = &mut self.json {
            serde_json::to_writer(json, value).expect("a vector accepts every write");
        }
    }

    fn write_raw(&mut self, bytes: &[u8]) {
        if let Some(json) = &mut self.json {
            json.extend_from_slice(bytes);
        }
    }

    fn scalar<E: de::Error>(&mut self, stored: &(impl Serialize + ?Sized), text: &str) -> Result<(), E> {
        self.write(stored);
        self.add_term(text)
    }

    fn add_term<E: de::Error>(&mut self, text: &str) -> Result<(), E> {
        self.require_object()?;
        self.terms.push_as_written(&self.field, text);
        let value = &*normalize(text);
        if !value.is_empty() && !self.rules.is_unindexed(&self.field) && !self.rules.is_reserved(&self.field) {
            self.terms.push(&self.field, value);
            self.term_count += 1;
            self.term_bytes += self.field.len() + value.len();
        }
        self.check_limits()
    }

    fn require_object<E: de::Error>(&self) -> Result<(), E> {
        if self.depth == 0 { Err(E::custom("not an object")) } else { Ok(()) }
    }

    fn open<E: de::Error>(&mut self, bracket: u8) -> Result<(), E> {
        self.write_raw(&[bracket]);
        self.depth += 1;
        self.check_limits()
    }

    fn close(&mut self, bracket: u8) {
        if let Some(json) = &mut self.json {
            json.pop_if(|last| *last == b',');
            json.push(bracket);
        }
        self.depth -= 1;
    }

    fn check_limits<E: de::Error>(&mut self) -> Result<(), E> {
        let json_bytes = self.json.as_ref().map_or(0, |json| json.len());
        self.flaw = if json_bytes.max(self.term_bytes) > MAX_BYTES {
            Flaw::TooLarge
        } else if self.term_count > MAX_VALUES {
            Flaw::TooManyValues
        } else if self.depth > MAX_DEPTH {
            Flaw::TooDeep
        } else {
            return Ok(());
        };
        Err(E::custom("past a limit"))
    }
}

impl<'de, S: TermSink> DeserializeSeed<'de> for &mut Walk<'_, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de, S: TermSink> Visitor<'de> for &mut Walk<'_, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(&(), "")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(&value, if value { "true" } else { "false" })
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(&value, itoa::Buffer::new().format(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(&value, itoa::Buffer::new().format(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.may_have_lost_digits |= value.abs() >= LONG_INTEGERS;
        // Servers disagree on whether a whole double is `19` or `19.0`.
        match value.fract() == 0.0 && value.abs() < 1e15 {
            true => self.visit_i64(value as i64),
            false => self.scalar(&value, &decimal(value)),
        }
    }

    /// An integer past 64 bits, from [`ExactJson`].
    fn visit_bytes<E: de::Error>(self, digits: &[u8]) -> Result<(), E> {
        self.write_raw(digits);
        self.add_term(&String::from_utf8_lossy(digits))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value, value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.require_object()?;
        self.open(b'[')?;
        while elements.next_element_seed(&mut *self)?.is_some() {
            self.write_raw(b",");
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let outer = self.field.len();
        self.open(b'{')?;
        while let Some(kept) = members.next_key_seed(Key(self))? {
            if kept {
                members.next_value_seed(&mut *self)?;
                self.write_raw(b",");
            } else {
                members.next_value::<IgnoredAny>()?;
            }
            self.field.truncate(outer);
        }
        self.close(b'}');
        Ok(())
    }
}

/// Extends the field's name with a member's key, and tells whether the member is kept.
struct Key<'a, 'b, S>(&'a mut Walk<'b, S>);

impl<'de, S: TermSink> DeserializeSeed<'de> for Key<'_, '_, S> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<bool, D::Error> {
        source.deserialize_str(self)
    }
}

impl<S: TermSink> Visitor<'_> for Key<'_, '_, S> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        let walk = self.0;
        if walk.depth > 1 {
            walk.field.push('.');
        }
        walk.field.push_str(&normalize(key));
        let kept = !walk.rules.is_excluded(&walk.field);
        if kept {
            walk.write(key);
            walk.write_raw(b":");
        }
        Ok(kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str, rules: &FieldRules) -> (String, Vec<String>) {
        let mut document = Document::from_text(json.as_bytes(), rules).unwrap();
        document.terms.seal(rules);
        let mut of_copy = Terms::default();
        read_copy(&document.json, rules, &mut of_copy);
        of_copy.seal(rules);
        assert!(of_copy.iter().eq(document.terms.iter()));
        let terms = document.terms.iter().map(|(field, value)| format!("{field}={value}")).collect();
        (String::from_utf8(document.json).unwrap(), terms)
    }

    #[test]
    fn values_are_flattened_and_spelled_one_way() {
        let json =
            r#"{"n": [19, 19.0, "19", -0.0], " b ": {"": true, "c": [[" x,"], {}]}, "e": " ", "z": 1, "z": null}"#;
        let (stored, terms) = read(json, &FieldRules::default());
        assert_eq!(stored, r#"{"n":[19,19,"19",0]," b ":{"":true,"c":[[" x,"],{}]},"e":" ","z":null}"#);
        assert_eq!(terms, ["n=0", "n=19", "b.=true", "b.c=x,"]);
    }

    #[test]
    fn excluded_fields_vanish_and_unindexed_ones_stay() {
        let rules = FieldRules {
            unindexed: vec![Pattern::new("note")],
            excluded: vec![Pattern::new("*secret")],
            ..FieldRules::default()
        };
        let (stored, terms) = read(r#"{"Note": "a", "o": {"k": 1, "secret": 2}, "secret": {"x": 3}}"#, &rules);
        assert_eq!(stored, r#"{"Note":"a","o":{"k":1}}"#);
        assert_eq!(terms, ["o.k=1"]);
    }

    #[test]
    fn a_member_cannot_pose_as_a_column() {
        let rules = FieldRules { reserved: vec!["@owner".into()], ..FieldRules::default() };
        let json = r#"{"@owner":1," @owner":[2],"@other":3}"#;
        assert_eq!(read(json, &rules), (json.into(), vec!["@other=3".into()]));
    }

    #[test]
    fn long_integers_keep_their_digits() {
        let digits = "9".repeat(500);
        let json = format!(r#"{{"a":[-89860000000000000011,{digits}],"b":1e+20}}"#);
        let (stored, terms) = read(&json, &FieldRules::default());
        assert_eq!(stored, json);
        assert_eq!(terms, ["a=-89860000000000000011", &format!("a={digits}"), "b=100000000000000000000"]);
    }

    #[test]
    fn half_a_surrogate_pair_costs_one_character() {
        let (_, terms) = read(r#"{"a": "x\ud83d", "b\udc00": "\ud83d\ud83d\ude00\ud83d\ny"}"#, &FieldRules::default());
        assert_eq!(terms, ["a=x\u{FFFD}", "b\u{FFFD}=\u{FFFD}😀\u{FFFD}\ny"]);
    }

    #[test]
    fn flaws_are_told_apart() {
        let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let flaw = |json: &str| Document::from_text(json.as_bytes(), &FieldRules::default()).err();
        for json in ["", "[1]", "\"{\"", "{} x", "{\"a\":"] {
            assert_eq!(flaw(json), Some(Flaw::NotAnObject), "{json}");
        }
        assert_eq!(flaw(&nested(MAX_DEPTH)), None);
        assert_eq!(flaw(&nested(MAX_DEPTH + 1)), Some(Flaw::TooDeep));
        assert_eq!(flaw(&nested(100_000)), Some(Flaw::TooDeep));
        assert_eq!(flaw(&format!(r#"{{"a":[{}1]}}"#, "1,".repeat(MAX_VALUES))), Some(Flaw::TooManyValues));
    }
}
