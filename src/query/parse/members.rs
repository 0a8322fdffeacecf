//! Reads the members of a JSON object, as loosely typed as a web form posts them.

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::text::{normalize, number_text};
use crate::model::value::{Bound, Comparison};

const MAX_PATTERN_CHARS: usize = 256;
const COMPARISONS: [(&str, Comparison); 4] =
    [("gt", Comparison::Gt), ("gte", Comparison::Gte), ("lt", Comparison::Lt), ("lte", Comparison::Lte)];

/// A JSON object whose members are all known.
pub struct Members<'a> {
    members: Option<&'a Map<String, Value>>,
    place: &'a str,
}

impl<'a> Members<'a> {
    pub fn of(json: Option<&'a Value>, place: &'a str, known: &[&str]) -> Result<Self> {
        let members = object(json, place)?;
        match members.into_iter().flat_map(Map::keys).find(|name| !known.contains(&name.as_str())) {
            Some(name) => invalid(format!("{place} has the unknown member {name:?}; known are {}", known.join(", "))),
            None => Ok(Self { members, place }),
        }
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.get_even_if_unset(name).filter(|value| !is_unset(value))
    }

    pub fn get_even_if_unset(&self, name: &str) -> Option<&'a Value> {
        self.members?.get(name)
    }

    /// A list of field names, or one alone.
    pub fn names(&self, name: &str, max: usize) -> Result<Option<Vec<Text>>> {
        self.get(name).map(|names| list(names, &format!("`{name}` in {}", self.place), max)).transpose()
    }

    pub fn read<T>(
        &self,
        name: &str,
        expected: impl Fn() -> String,
        read: impl Fn(Text) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || Error::Invalid(format!("`{name}` in {} must be {}", self.place, expected()));
        self.get(name).map(|value| scalar(value).and_then(read).ok_or_else(wrong)).transpose()
    }

    pub fn text(&self, name: &str) -> Result<Option<Text>> {
        self.read(name, || "text or a number".into(), Some)
    }

    pub fn boolean(&self, name: &str) -> Result<Option<bool>> {
        let read = |text: Text| match text.as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        };
        self.read(name, || "true or false".into(), read)
    }

    pub fn integer(&self, name: &str, min: u64, max: u64) -> Result<Option<u64>> {
        let expected = || match max {
            u64::MAX => format!("a whole number from {min}"),
            _ => format!("a whole number from {min} to {max}"),
        };
        self.read(name, expected, |text| text.parse().ok().filter(|number| (min..=max).contains(number)))
    }

    pub fn pattern(&self, name: &str, compile: fn(&str) -> Pattern) -> Result<Option<Pattern>> {
        let expected = || format!("text of at most {MAX_PATTERN_CHARS} characters");
        self.read(name, expected, |text| (text.chars().count() <= MAX_PATTERN_CHARS).then(|| compile(&text)))
    }

    pub fn bounds(&self) -> Result<Vec<Bound>> {
        let mut bounds = Vec::new();
        for (name, comparison) in COMPARISONS {
            if let Some(text) = self.text(name)? {
                let refused = |problem| Error::Invalid(format!("`{name}` in {} {problem}", self.place));
                bounds.push(Bound::new(comparison, text).map_err(refused)?);
            }
        }
        Ok(bounds)
    }
}

pub fn object<'a>(json: Option<&'a Value>, place: &str) -> Result<Option<&'a Map<String, Value>>> {
    match json {
        Some(Value::Object(members)) => Ok(Some(members)),
        // PHP encodes an empty map as a list.
        Some(Value::Array(list)) if list.is_empty() => Ok(None),
        None | Some(Value::Null) => Ok(None),
        Some(_) => invalid(format!("{place} must be a JSON object")),
    }
}

/// A list, or one item alone. Nulls are passed over.
pub fn items<'a>(json: &'a Value, place: &str, max: usize) -> Result<impl Iterator<Item = &'a Value> + use<'a>> {
    let items = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    if items.len() > max {
        return invalid(format!("{place} lists more than {max} items"));
    }
    Ok(items.iter().filter(|item| !item.is_null()))
}

pub fn list(json: &Value, place: &str, max: usize) -> Result<Vec<Text>> {
    let values = items(json, place, max)?.map(scalar).collect::<Option<_>>();
    values.ok_or_else(|| Error::Invalid(format!("{place} must list only text, numbers and booleans")))
}

pub fn scalar(json: &Value) -> Option<Text> {
    match json {
        Value::String(text) => Some(normalize(text).into()),
        Value::Number(number) => Some(number_text(number)),
        Value::Bool(value) => Some(value.to_string().into()),
        _ => None,
    }
}

pub fn is_unset(json: &Value) -> bool {
    json.is_null() || json.as_str().is_some_and(|text| text.trim().is_empty())
}

pub fn invalid<T>(message: String) -> Result<T> {
    Err(Error::Invalid(message))
}
