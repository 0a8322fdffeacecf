//! MySQL's binary JSON as a serde source, so that it needs no tree and no text in between.

use mysql::binlog::jsonb::{JsonDom, JsonNumber, JsonScalar, Value};
use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

pub struct Jsonb<'a>(pub &'a Value<'a>);

impl<'de> Deserializer<'de> for Jsonb<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            &Value::Bool(value) => visitor.visit_bool(value),
            &Value::I16(value) => visitor.visit_i16(value),
            &Value::U16(value) => visitor.visit_u16(value),
            &Value::I32(value) => visitor.visit_i32(value),
            &Value::U32(value) => visitor.visit_u32(value),
            &Value::I64(value) => visitor.visit_i64(value),
            &Value::U64(value) => visitor.visit_u64(value),
            &Value::F64(value) => visitor.visit_f64(value),
            Value::String(text) => visitor.visit_str(utf8(text.str_raw())?),
            Value::SmallArray(array) => visitor.visit_seq(Elements(array.iter())),
            Value::LargeArray(array) => visitor.visit_seq(Elements(array.iter())),
            Value::SmallObject(object) => visitor.visit_map(Members(object.iter(), None)),
            Value::LargeObject(object) => visitor.visit_map(Members(object.iter(), None)),
            Value::Opaque(_) => match self.0.clone().parse().map_err(Error::custom)? {
                // As `SELECT` would give them: a decimal as a number, a date or bytes as text.
                JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(decimal))) => {
                    let number: serde_json::Number = decimal.to_string().parse().map_err(Error::custom)?;
                    number.deserialize_any(visitor).map_err(Error::custom)
                }
                JsonDom::Scalar(JsonScalar::Opaque(bytes)) => visitor.visit_str(&wrapped(&bytes.to_string())),
                other => serde_json::Value::from(other).deserialize_any(visitor).map_err(Error::custom),
            },
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// MySQL breaks the Base64 in `base64:type15:…` into lines.
fn wrapped(opaque: &str) -> String {
    let (head, base64) = opaque.split_at(opaque.rfind(':').map_or(0, |colon| colon + 1));
    let lines: Vec<_> = base64.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    head.to_owned() + &lines.join("\n")
}

fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    std::str::from_utf8(bytes).map_err(Error::custom)
}

struct Elements<I>(I);

impl<'de, 'a, I: Iterator<Item = std::io::Result<Value<'a>>>> SeqAccess<'de> for Elements<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|element| seed.deserialize(Jsonb(&element.map_err(Error::custom)?))).transpose()
    }
}

/// The members still to come, and the value of the last key.
struct Members<'a, I>(I, Option<Value<'a>>);

impl<'de, 'a, I> MapAccess<'de> for Members<'a, I>
where
    I: Iterator<Item = std::io::Result<(mysql::binlog::jsonb::ObjectKey<'a>, Value<'a>)>>,
{
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.0.next().transpose().map_err(Error::custom)? else { return Ok(None) };
        self.1 = Some(value);
        seed.deserialize(StrDeserializer::new(utf8(key.value_raw())?)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(Jsonb(self.1.as_ref().unwrap_or(&Value::Null)))
    }
}
