//! From a JSON document to its stored text and its terms.
//!
//! Binary JSON from the binlog, text from `SELECT` and copies from Redis all pass through the one
//! visitor here, which is why they give the same bytes.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use super::terms::Terms;
use super::text::{decimal, normalize};

pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_VALUES: usize = 100_000;
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldRules {
    pub unindexed: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
}

impl FieldRules {
    pub fn is_unindexed(&self, field: &str) -> bool {
        self.unindexed.iter().any(|pattern| pattern.matches(field))
    }

    pub fn is_excluded(&self, field: &str) -> bool {
        self.excluded.iter().any(|pattern| pattern.matches(field))
    }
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
        match serde_json::from_slice::<serde_json::Value>(text) {
            Ok(value) => Self::read(&value, text.len(), rules),
            // The parser gives up on deep nesting too, which is past our limit rather than malformed.
            Err(_) => Err(Self::from_json(text, rules).err().unwrap_or(Flaw::NotAnObject)),
        }
    }

    pub fn read<'de>(source: impl Deserializer<'de>, size_hint: usize, rules: &FieldRules) -> Result<Self, Flaw> {
        let capacity = size_hint.min(MAX_BYTES);
        let document = Self { json: Vec::with_capacity(capacity), terms: Terms::with_capacity(capacity) };
        let mut walk = Walk { document, rules, field: String::with_capacity(64), depth: 0, flaw: Flaw::NotAnObject };
        match source.deserialize_any(&mut walk) {
            Ok(()) if walk.document.json.starts_with(b"{") => Ok(walk.document),
            _ => Err(walk.flaw),
        }
    }
}

struct Walk<'a> {
    document: Document,
    rules: &'a FieldRules,
    field: String,
    depth: usize,
    /// What to report if the walk fails.
    flaw: Flaw,
}

impl Walk<'_> {
    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.document.json, value).expect("a vector accepts every write");
    }

    fn scalar<E: de::Error>(&mut self, stored: &(impl Serialize + ?Sized), value: &str) -> Result<(), E> {
        self.write(stored);
        if !value.is_empty() && !self.rules.is_unindexed(&self.field) {
            self.document.terms.push(&self.field, value);
        }
        self.check_limits()
    }

    fn open<E: de::Error>(&mut self, bracket: u8) -> Result<(), E> {
        self.document.json.push(bracket);
        self.depth += 1;
        self.check_limits()
    }

    fn close(&mut self, bracket: u8) {
        self.document.json.pop_if(|last| *last == b',');
        self.document.json.push(bracket);
        self.depth -= 1;
    }

    fn check_limits<E: de::Error>(&mut self) -> Result<(), E> {
        self.flaw = if self.document.json.len().max(self.document.terms.bytes()) > MAX_BYTES {
            Flaw::TooLarge
        } else if self.document.terms.len() > MAX_VALUES {
            Flaw::TooManyValues
        } else if self.depth > MAX_DEPTH {
            Flaw::TooDeep
        } else {
            return Ok(());
        };
        Err(E::custom("past a limit"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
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
        // Servers disagree on whether a whole double is `19` or `19.0`.
        match value.fract() == 0.0 && value.abs() < 1e15 {
            true => self.visit_i64(value as i64),
            false => self.scalar(&value, &decimal(value)),
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value, &normalize(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        if self.depth == 0 {
            return Err(de::Error::custom("not an object"));
        }
        self.open(b'[')?;
        while elements.next_element_seed(&mut *self)?.is_some() {
            self.document.json.push(b',');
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
                self.document.json.push(b',');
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
struct Key<'a, 'b>(&'a mut Walk<'b>);

impl<'de> DeserializeSeed<'de> for Key<'_, '_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<bool, D::Error> {
        source.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_, '_> {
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
            walk.document.json.push(b':');
        }
        Ok(kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str, rules: &FieldRules) -> (String, Vec<String>) {
        let mut document = Document::from_text(json.as_bytes(), rules).unwrap();
        document.terms.seal();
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
        let rules = FieldRules { unindexed: vec![Pattern::new("note")], excluded: vec![Pattern::new("*secret")] };
        let (stored, terms) = read(r#"{"Note": "a", "o": {"k": 1, "secret": 2}, "secret": {"x": 3}}"#, &rules);
        assert_eq!(stored, r#"{"Note":"a","o":{"k":1}}"#);
        assert_eq!(terms, ["o.k=1"]);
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
