//! Checks single rows and memberships, for `verify` and `explain`.

use redis::Cmd;

use super::connection::{Redis, bytes, count, on, score, with};
use super::keys::TenantKeys;
use super::scan::NOTHING;
use crate::error::Result;
use crate::model::row::Row;
use crate::model::terms::Term;

/// What Redis says about one id.
#[derive(Debug)]
pub struct Presence {
    pub json: Option<Vec<u8>>,
    pub score: Option<f64>,
    pub columns: Option<Vec<u8>>,
    /// For each term asked about.
    pub terms: Vec<TermPresence>,
}

#[derive(Clone, Copy, Debug)]
pub struct TermPresence {
    pub has_row: bool,
    pub has_any_row: bool,
    pub is_option: bool,
    pub has_any_option: bool,
    pub is_field: bool,
}

pub async fn presence(redis: &Redis, keys: &TenantKeys, id: &str, terms: &[Term<'_>]) -> Result<Presence> {
    let mut commands: Vec<Cmd> =
        vec![with("HGET", keys.rows(), [id]), with("ZSCORE", keys.all(), [id]), with("HGET", keys.columns(), [id])];
    for &(field, value) in terms {
        commands.extend([
            with("SISMEMBER", keys.search((field, value)), [id]),
            on("SCARD", keys.search((field, value))),
            with("SISMEMBER", keys.options(field), [value]),
            on("SCARD", keys.options(field)),
            with("SISMEMBER", keys.list_of(field), [field]),
        ]);
    }
    let mut replies = redis.run_all(commands).await?.into_iter();
    let mut next = || replies.next().unwrap_or_default();
    let (json, score, columns) = (bytes(next()), score(next()), bytes(next()));
    let term = |_| {
        let [has_row, has_any_row, is_option, has_any_option, is_field] = [(); 5].map(|()| count(next()) > 0);
        TermPresence { has_row, has_any_row, is_option, has_any_option, is_field }
    };
    Ok(Presence { json, score, columns, terms: terms.iter().map(term).collect() })
}

/// Names each way in which Redis departs from `expected`, looking at the row's own terms and at `seen_in`.
pub async fn differences(
    redis: &Redis,
    keys: &TenantKeys,
    id: &str,
    expected: Option<&Row>,
    seen_in: &[Term<'_>],
) -> Result<Vec<String>> {
    let mut terms: Vec<Term<'_>> = expected.iter().flat_map(|row| row.terms.iter()).collect();
    let own = terms.len();
    terms.extend(seen_in.iter().filter(|&&term| expected.is_none_or(|row| !row.terms.contains(term))));
    let found = presence(redis, keys, id, &terms).await?;

    let columns = expected.map(|row| &row.columns).filter(|columns| !columns.is_empty());
    let mut differences = Vec::from_iter(
        [
            compare(keys.rows(), expected.map(|row| &row.json), found.json.as_ref()),
            compare(keys.all(), expected.map(|row| row.score), found.score),
            compare(keys.columns(), columns, found.columns.as_ref()),
        ]
        .into_iter()
        .flatten(),
    );
    for (place, (&(field, value), found)) in terms.iter().zip(found.terms).enumerate() {
        let is_own = place < own;
        let is_empty_option = id == NOTHING && found.is_option && !found.has_any_row;
        let is_empty_field = id == NOTHING && found.is_field && !found.has_any_option;
        differences.extend(compare(keys.search((field, value)), is_own.then_some(()), found.has_row.then_some(())));
        let listing = [
            (is_own && !found.is_option).then(|| format!("{value:?} is missing from {:?}", keys.options(field))),
            (is_own && !found.is_field).then(|| format!("{field:?} is missing from {:?}", keys.list_of(field))),
            is_empty_option.then(|| format!("{value:?} is in {:?}, but no row has it", keys.options(field))),
            is_empty_field.then(|| format!("{field:?} is in {:?}, but has no values", keys.list_of(field))),
        ];
        differences.extend(listing.into_iter().flatten());
    }
    Ok(differences)
}

fn compare<T: PartialEq>(key: String, expected: Option<T>, found: Option<T>) -> Option<String> {
    match (expected, found) {
        (Some(_), None) => Some(format!("missing from {key:?}")),
        (None, Some(_)) => Some(format!("should not be in {key:?}")),
        (expected, found) => (expected != found).then(|| format!("differs in {key:?}")),
    }
}
