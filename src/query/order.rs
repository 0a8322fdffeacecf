//! Every kind of sort, as plain byte order.
//!
//! A member is `key, id in order, id as text, length of that text`. The first two parts are inverted
//! for a descending sort; the last two let the page script cut the id out without knowing the rest.

use crate::error::{Error, Result};
use crate::model::row::{IndexSchema, Row};
use crate::model::text::Natural;
use crate::model::{Text, fingerprint};

pub type Member = Box<[u8]>;

const NUMBER: u8 = 1;
const TEXT: u8 = 2;
/// Never inverted, since blanks come last either way.
const BLANK: u8 = u8::MAX;

#[derive(Clone, Debug)]
pub struct Sort {
    /// Without one, rows sort by their order value.
    pub field: Option<Text>,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// The id is the order value.
    Id,
    Score(f64),
    Value(Natural),
    Blank,
}

impl Sort {
    pub fn member_of(&self, row: &Row, shape: &IndexSchema) -> Member {
        let key = match &self.field {
            None => Self::key_of_score(row.score, shape),
            Some(field) => {
                let values = row.terms.values(field).map(Natural::new);
                if self.descending { values.max() } else { values.min() }.map_or(Key::Blank, Key::Value)
            }
        };
        self.member(&key, &row.id, shape)
    }

    pub fn key_of_score(score: f64, shape: &IndexSchema) -> Key {
        if shape.is_ordered_by_id() { Key::Id } else { Key::Score(score) }
    }

    pub fn member(&self, key: &Key, id: &str, shape: &IndexSchema) -> Member {
        let mut bytes = Vec::with_capacity(id.len() + 10);
        match key {
            Key::Id => {}
            Key::Score(score) => bytes.extend(ordered(*score)),
            Key::Value(value) => {
                bytes.push(if value.number().is_some() { NUMBER } else { TEXT });
                bytes.extend(value.number().map(ordered).into_iter().flatten());
                push_text(&mut bytes, &value.text);
            }
            Key::Blank => bytes.push(BLANK ^ self.mask()),
        }
        match shape.ids.rank(id) {
            Some(rank) => bytes.extend(rank.to_be_bytes()),
            None => push_text(&mut bytes, id),
        }
        bytes.iter_mut().for_each(|byte| *byte ^= self.mask());
        bytes.extend(id.as_bytes());
        bytes.extend((id.len() as u16).to_be_bytes());
        bytes.into()
    }

    /// The key inside a member, if it is one of this sort.
    pub fn key_in(&self, member: &[u8], shape: &IndexSchema) -> Option<Key> {
        let bytes: Vec<u8> = member.iter().map(|byte| byte ^ self.mask()).collect();
        let key = match (&self.field, bytes.as_slice()) {
            (None, _) => Self::key_of_score(unordered(*bytes.first_chunk()?), shape),
            (Some(_), [NUMBER, rest @ ..]) => Key::Value(Natural::new(read_text(rest.get(8..)?)?)),
            (Some(_), [TEXT, rest @ ..]) => Key::Value(Natural::new(read_text(rest)?)),
            (Some(_), _) => Key::Blank,
        };
        let is_sound = !matches!(key, Key::Score(score) if !score.is_finite());
        (is_sound && *self.member(&key, id_in(member)?, shape) == *member).then_some(key)
    }

    pub fn cursor(&self, member: &[u8]) -> String {
        self.cursor_prefix() + &hex::encode(member)
    }

    pub fn read_cursor(&self, cursor: &str) -> Result<Vec<u8>> {
        let member = cursor.strip_prefix(&self.cursor_prefix()).and_then(|member| hex::decode(member).ok());
        member.ok_or_else(foreign_cursor)
    }

    fn cursor_prefix(&self) -> String {
        fingerprint(&(&self.field, self.descending))[..6].into()
    }

    fn mask(&self) -> u8 {
        if self.descending { u8::MAX } else { 0 }
    }
}

pub fn foreign_cursor() -> Error {
    Error::Invalid("`after` must be the `next` of a reply to a query with the same sort".into())
}

pub fn id_in(member: &[u8]) -> Option<&str> {
    let (rest, length) = member.split_last_chunk()?;
    let start = rest.len().checked_sub(u16::from_be_bytes(*length).into())?;
    std::str::from_utf8(&rest[start..]).ok()
}

/// UTF-8 has no 0xFF, so adding one frees zero as a terminator that sorts first.
fn push_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend(text.bytes().map(|byte| byte + 1));
    bytes.push(0);
}

fn read_text(bytes: &[u8]) -> Option<String> {
    String::from_utf8(bytes.iter().map_while(|byte| byte.checked_sub(1)).collect()).ok()
}

fn ordered(number: f64) -> [u8; 8] {
    let bits = (number + 0.0).to_bits();
    (if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes()
}

fn unordered(bytes: [u8; 8]) -> f64 {
    let bits = u64::from_be_bytes(bytes);
    f64::from_bits(if bits >> 63 == 1 { bits & !(1 << 63) } else { !bits })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::row::IdKind;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn members_sort_like_their_rows_and_read_back(
            rows in [(proptest::option::of("[-01.a\0é]{1,3}"), -20i64..20), (proptest::option::of("[-01.a\0é]{1,3}"), -20i64..20)],
            descending: bool,
        ) {
            let shape = IndexSchema { ids: IdKind::Signed, ..IndexSchema::default() };
            let sort = Sort { field: Some("f".into()), descending };
            let [a, b] = rows.map(|(value, id)| (value.map(Natural::new), id));
            let key = |row: &(Option<Natural>, i64)| row.0.clone().map_or(Key::Blank, Key::Value);
            let member = |row| sort.member(&key(row), &row.1.to_string(), &shape);

            let directed = if descending { b.cmp(&a) } else { a.cmp(&b) };
            prop_assert_eq!(member(&a).cmp(&member(&b)), a.0.is_none().cmp(&b.0.is_none()).then(directed));
            prop_assert_eq!(sort.key_in(&member(&a), &shape), Some(key(&a)));
        }
    }
}
