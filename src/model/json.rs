//! JSON as apps write it into a text column, where the usual parser loses something: it rounds an integer past 64
//! bits to a double, and refuses a whole document for half a surrogate pair.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, IntoDeserializer, Visitor};
use serde_json::value::RawValue;
use serde_json::{Error, Value};

/// From here on, a double may stand for an integer that 64 bits could not hold.
pub const LONG_INTEGERS: f64 = 9e18;

/// A serde source that reads one level at a time. Of two equal keys the last wins.
///
/// It hands a long integer to `visit_bytes`, which no other JSON value reaches.
#[derive(Clone, Copy)]
pub struct ExactJson<'a>(&'a RawValue);

enum Node<'a> {
    Object(IndexMap<LossyText<'a>, ExactJson<'a>>),
    Array(Vec<ExactJson<'a>>),
    Text(LossyText<'a>),
    LongInteger(&'a str),
    Other(&'a RawValue),
}

impl<'a> ExactJson<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, Error> {
        serde_json::from_slice(text)
    }

    fn node(self) -> Result<Node<'a>, Error> {
        let text = self.0.get();
        Ok(match text.as_bytes().first() {
            Some(b'{') => Node::Object(serde_json::from_str(text)?),
            Some(b'[') => Node::Array(serde_json::from_str(text)?),
            Some(b'"') => Node::Text(serde_json::from_str(text)?),
            _ if is_long_integer(text) => Node::LongInteger(text),
            _ => Node::Other(self.0),
        })
    }

    fn to_value(self) -> Result<Value, Error> {
        match self.node()? {
            Node::Object(members) => members.into_iter().map(|(key, member)| Ok((key.0, member.to_value()?))).collect(),
            Node::Array(elements) => elements.into_iter().map(Self::to_value).collect(),
            Node::Text(text) => Ok(text.0.into()),
            Node::LongInteger(digits) => Ok(digits.into()),
            Node::Other(raw) => serde_json::from_str(raw.get()),
        }
    }
}

/// Reads JSON into a tree, in which an integer past 64 bits is the string of its digits.
pub fn parse_keeping_digits(text: &[u8]) -> Result<Value, Error> {
    // The usual parser also limits the nesting, and so the recursion that follows.
    let value = serde_json::from_slice(text)?;
    if may_have_lost_digits(&value) { ExactJson::parse(text)?.to_value() } else { Ok(value) }
}

fn may_have_lost_digits(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(may_have_lost_digits),
        Value::Array(elements) => elements.iter().any(may_have_lost_digits),
        _ => value.as_f64().is_some_and(|number| number.abs() >= LONG_INTEGERS),
    }
}

fn is_long_integer(text: &str) -> bool {
    let is_integer = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    is_integer && text.parse::<i64>().is_err() && text.parse::<u64>().is_err()
}

impl<'de> Deserialize<'de> for ExactJson<'de> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(source).map(Self)
    }
}

impl<'de> Deserializer<'de> for ExactJson<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node()? {
            Node::Object(members) => {
                visitor.visit_map(MapDeserializer::new(members.into_iter().map(|(key, member)| (key.0, member))))
            }
            Node::Array(elements) => visitor.visit_seq(SeqDeserializer::new(elements.into_iter())),
            Node::Text(text) => visitor.visit_str(&text.0),
            Node::LongInteger(digits) => visitor.visit_bytes(digits.as_bytes()),
            Node::Other(raw) => raw.deserialize_any(visitor),
        }
    }

    /// Parsing has checked the text already, and walking it would recurse without a limit.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for ExactJson<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A string in which each half of a surrogate pair that stands alone has become U+FFFD.
#[derive(PartialEq, Eq, Hash)]
struct LossyText<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for LossyText<'de> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // Asked for bytes, the parser writes such a half as UTF-8 would, if it allowed one.
        source.deserialize_bytes(LossyTextVisitor)
    }
}

struct LossyTextVisitor;

impl<'de> Visitor<'de> for LossyTextVisitor {
    type Value = LossyText<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(LossyText(String::from_utf8_lossy(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        const FIRST_BYTE_OF_A_SURROGATE: u8 = 0xED;
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if chunk.invalid().first() == Some(&FIRST_BYTE_OF_A_SURROGATE) {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(LossyText(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_integers_past_64_bits_become_strings() {
        let text = br#"{"a": [89860000000000000011, -9223372036854775809, 18446744073709551615, 1e20]}"#;
        let expected = json!({"a": ["89860000000000000011", "-9223372036854775809", u64::MAX, 1e20]});
        assert_eq!(parse_keeping_digits(text).unwrap(), expected);
    }
}
