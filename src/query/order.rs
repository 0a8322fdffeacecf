//! Every kind of sort, as plain byte order.
//!
//! A member is `key, id in order, id as text, length of that text`. The first two parts are inverted
//! for a descending sort; the last two let the page script cut the id out without knowing the rest.

use crate::error::{Error, Result};
use crate::model::row::{Id, IdKind, IndexSchema};
use crate::model::{Text, fingerprint};

pub type Member = Box<[u8]>;

/// Never inverted, since blanks come last either way. No value's sort key starts with it, or with its inverse.
const BLANK: u8 = u8::MAX;
/// Raise it when members come to sort differently, so that an earlier cursor is refused rather than misread.
const MEMBER_FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// Without one, rows sort by their order value.
    pub field: Option<Text>,
    pub descending: bool,
}

/// What a row sorts by, before its id.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// There is no order column, so the id alone decides.
    Id,
    /// The [`ordered_bits`] of the order value.
    Score(u64),
    /// A value's sort key.
    Value(Vec<u8>),
    Blank,
}

/// The last row of a page, as it was then.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub key: Key,
    pub id: Id,
}

impl Sort {
    pub fn member(&self, key: &Key, id: &str, ids: IdKind) -> Member {
        let mut bytes = Vec::with_capacity(id.len() + 10);
        match key {
            Key::Id => {}
            Key::Score(bits) => bytes.extend(bits.to_be_bytes()),
            Key::Value(sort_key) => bytes.extend(sort_key),
            Key::Blank => bytes.push(BLANK ^ self.mask()),
        }
        ids.write_sort_key(id, &mut bytes);
        bytes.iter_mut().for_each(|byte| *byte ^= self.mask());
        bytes.extend(id.as_bytes());
        bytes.extend((id.len() as u16).to_be_bytes());
        bytes.into()
    }

    /// Takes a member of this sort apart.
    pub fn cursor_in(&self, member: &[u8], schema: &IndexSchema) -> Result<Cursor> {
        let id = id_in(member).ok_or_else(foreign_cursor)?;
        let key = member.strip_suffix(&*self.member(&Key::Id, id, schema.ids)).ok_or_else(foreign_cursor)?;
        let plain: Vec<_> = key.iter().map(|byte| byte ^ self.mask()).collect();
        let key = match &self.field {
            Some(_) if key == [BLANK] => Key::Blank,
            Some(_) if !key.is_empty() => Key::Value(plain),
            None if schema.has_order_column => {
                Key::Score(u64::from_be_bytes(plain.try_into().map_err(|_| foreign_cursor())?))
            }
            None if key.is_empty() => Key::Id,
            _ => return Err(foreign_cursor()),
        };
        Ok(Cursor { key, id: id.into() })
    }

    /// The `next` of a page that ends with this member.
    pub fn write_next(&self, member: &[u8]) -> String {
        self.next_prefix() + &hex::encode(member)
    }

    /// The member in a `next`.
    pub fn read_next(&self, next: &str) -> Result<Vec<u8>> {
        let member = next.strip_prefix(&self.next_prefix()).and_then(|member| hex::decode(member).ok());
        member.ok_or_else(foreign_cursor)
    }

    fn next_prefix(&self) -> String {
        fingerprint(&(MEMBER_FORMAT, &self.field, self.descending))[..6].into()
    }

    fn mask(&self) -> u8 {
        if self.descending { u8::MAX } else { 0 }
    }
}

fn foreign_cursor() -> Error {
    Error::Invalid("`after` must be the `next` of a reply to a query with the same sort".into())
}

fn id_in(member: &[u8]) -> Option<&str> {
    let (rest, length) = member.split_last_chunk()?;
    let start = rest.len().checked_sub(u16::from_be_bytes(*length).into())?;
    std::str::from_utf8(&rest[start..]).ok()
}

/// An integer that sorts as the double does.
pub fn ordered_bits(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn members_sort_like_their_rows_and_read_back(
            rows in [(proptest::option::of("[-01.a\0é]{1,3}"), -20i64..20), (proptest::option::of("[-01.a\0é]{1,3}"), -20i64..20)],
            descending: bool,
        ) {
            let schema = IndexSchema { ids: IdKind::Signed, ..IndexSchema::default() };
            let sort = Sort { field: Some("f".into()), descending };
            let [a, b] = rows.map(|(value, id)| (value.map(|value| schema.values.sort_key(&value)), id));
            let key = |row: &(Option<Vec<u8>>, i64)| row.0.clone().map_or(Key::Blank, Key::Value);
            let member = |row| sort.member(&key(row), &row.1.to_string(), schema.ids);

            let directed = if descending { b.cmp(&a) } else { a.cmp(&b) };
            prop_assert_eq!(member(&a).cmp(&member(&b)), a.0.is_none().cmp(&b.0.is_none()).then(directed));
            let cursor = Cursor { key: key(&a), id: a.1.to_string().into() };
            prop_assert_eq!(sort.cursor_in(&member(&a), &schema).unwrap(), cursor);
        }
    }
}
