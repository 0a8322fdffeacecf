//! Every kind of sort, as plain byte order.
//!
//! A member is `grade, keys, id in order, lengths of the keys, id as text, length of that text`. A key is inverted if
//! it is descending, and the id with the last key. The order is settled by then. The lengths let a cursor be taken
//! apart, and the page script cut the id out without knowing the rest.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::model::row::Id;
use crate::model::schema::{IdKind, IndexSchema};
use crate::model::{Text, fingerprint};

pub type Member = Box<[u8]>;

/// Never inverted, since blanks come last either way. No value's sort key starts with it, or with its inverse.
const BLANK: u8 = u8::MAX;
/// Raise it when members come to sort differently, so that an earlier cursor is refused rather than misread.
const MEMBER_FORMAT: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Sort {
    /// Rows go by their grade in the search first.
    pub by_relevance: bool,
    /// There is at least one.
    pub keys: Vec<SortKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct SortKey {
    /// Without one, rows sort by their order value.
    pub field: Option<Text>,
    pub descending: bool,
}

/// What a row has for one key of a sort.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// The sort [is by id](Sort::is_by_id).
    Id,
    /// The [`ordered_bits`] of the order value.
    Score(u64),
    /// A value's sort key.
    Value(Vec<u8>),
    Blank,
}

/// A row's place in a sort. As a cursor it is the last row of a page, as it was then.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    /// 0 unless the sort is by relevance.
    pub grade: u8,
    pub keys: Vec<Key>,
    pub id: Id,
}

impl Sort {
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().filter_map(|key| key.field.as_deref())
    }

    /// Without an order column, the order value follows from the id.
    pub fn is_by_id(&self, schema: &IndexSchema) -> bool {
        !schema.has_order_column && matches!(self.keys[..], [SortKey { field: None, .. }])
    }

    /// Ties go by id, in the direction of the last key.
    pub fn ids_descend(&self) -> bool {
        self.keys.last().is_some_and(|key| key.descending)
    }

    pub fn member(&self, Cursor { grade, keys, id }: &Cursor, ids: IdKind) -> Member {
        let mut bytes = Vec::with_capacity(id.len() + 16);
        bytes.extend(self.by_relevance.then_some(grade));
        let mut lengths = Vec::new();
        for (key, sort_key) in keys.iter().zip(&self.keys) {
            let start = bytes.len();
            match key {
                Key::Id => continue,
                Key::Score(bits) => bytes.extend(bits.to_be_bytes()),
                Key::Value(value_key) => bytes.extend(value_key),
                Key::Blank => bytes.push(BLANK),
            }
            if sort_key.descending && *key != Key::Blank {
                invert(&mut bytes[start..]);
            }
            lengths.extend(((bytes.len() - start) as u32).to_be_bytes());
        }
        let start = bytes.len();
        ids.write_sort_key(id, &mut bytes);
        if self.ids_descend() {
            invert(&mut bytes[start..]);
        }
        bytes.extend(lengths);
        bytes.extend(id.as_bytes());
        bytes.extend((id.len() as u16).to_be_bytes());
        bytes.into()
    }

    /// Takes a member of this sort apart.
    pub fn cursor_in(&self, member: &[u8], schema: &IndexSchema) -> Result<Cursor> {
        let cursor = self.read_member(member, schema);
        cursor.filter(|cursor| *self.member(cursor, schema.ids) == *member).ok_or_else(foreign_cursor)
    }

    fn read_member(&self, member: &[u8], schema: &IndexSchema) -> Option<Cursor> {
        let (rest, id_length) = member.split_last_chunk()?;
        let (mut rest, id) = split_off_end(rest, u16::from_be_bytes(*id_length).into())?;
        let id = Id::from_utf8(id).ok()?;
        let grade = if self.by_relevance { *rest.split_off_first()? } else { 0 };
        if self.is_by_id(schema) {
            return Some(Cursor { grade, keys: vec![Key::Id], id });
        }
        let (mut rest, lengths) = split_off_end(rest, size_of::<u32>() * self.keys.len())?;
        let (lengths, _) = lengths.as_chunks();
        let mut keys = Vec::new();
        for (sort_key, &length) in self.keys.iter().zip(lengths) {
            let bytes = rest.split_off(..u32::from_be_bytes(length) as usize)?;
            keys.push(sort_key.read(bytes)?);
        }
        Some(Cursor { grade, keys, id })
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
        fingerprint(&(MEMBER_FORMAT, self))[..6].into()
    }
}

impl SortKey {
    fn read(&self, bytes: &[u8]) -> Option<Key> {
        let mut plain = bytes.to_vec();
        if self.descending {
            invert(&mut plain);
        }
        Some(match self.field {
            Some(_) if bytes == [BLANK] => Key::Blank,
            Some(_) => Key::Value(plain),
            None => Key::Score(u64::from_be_bytes(plain.try_into().ok()?)),
        })
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn split_off_end(bytes: &[u8], length: usize) -> Option<(&[u8], &[u8])> {
    Some(bytes.split_at(bytes.len().checked_sub(length)?))
}

fn foreign_cursor() -> Error {
    Error::Invalid("`after` must be the `next` of a reply to a query with the same sort".into())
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
            rows in prop::array::uniform2((0..2u8, prop::array::uniform2(prop::option::of("[-01.a\0é]{1,2}")), -20i64..20)),
            descending: [bool; 2],
        ) {
            let schema = IndexSchema { ids: IdKind::Signed, ..IndexSchema::default() };
            let keys = descending.map(|descending| SortKey { field: Some("f".into()), descending });
            let sort = Sort { by_relevance: true, keys: keys.into() };
            let [a, b] = rows.map(|(grade, values, id)| {
                (grade, values.map(|value| value.map(|value| schema.values.sort_key(&value))), id)
            });
            let cursor = |(grade, keys, id): &(u8, [Option<Vec<u8>>; 2], i64)| Cursor {
                grade: *grade,
                keys: keys.iter().map(|key| key.clone().map_or(Key::Blank, Key::Value)).collect(),
                id: id.to_string().into(),
            };
            let member = |row| sort.member(&cursor(row), schema.ids);

            let directed = |order: std::cmp::Ordering, nth: usize| if descending[nth] { order.reverse() } else { order };
            let by_key = |nth: usize| a.1[nth].is_none().cmp(&b.1[nth].is_none()).then(directed(a.1[nth].cmp(&b.1[nth]), nth));
            let expected = a.0.cmp(&b.0).then(by_key(0)).then(by_key(1)).then(directed(a.2.cmp(&b.2), 1));
            prop_assert_eq!(member(&a).cmp(&member(&b)), expected);
            prop_assert_eq!(sort.cursor_in(&member(&a), &schema).unwrap(), cursor(&a));
        }
    }
}
