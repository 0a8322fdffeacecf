//! Ranks rows by several keys. Each key orders only the rows that tie under those before it and can reach the window.

use std::cmp::Ordering;
use std::ops::Range;

use super::Window;
use super::scale::{Ids, Scale};
use crate::columns::RowSet;
use crate::query::order::Cursor;

struct Entry {
    /// Under the key that is being looked at.
    place: u64,
    row: usize,
}

pub fn rank(rows: &RowSet, scales: &[Scale<'_>], ids: Ids<'_>, window: Window<'_>) -> Vec<usize> {
    let mut entries: Vec<_> = rows.ones().map(|row| Entry { place: 0, row }).collect();
    if let Some(cursor) = window.after {
        keep_after(cursor, &mut entries, scales, ids);
    }
    let wanted = window.skip.min(entries.len())..(window.skip + window.take).min(entries.len());
    if !wanted.is_empty() {
        order(&mut entries, wanted.clone(), scales, ids);
    }
    entries[wanted].iter().map(|entry| entry.row).collect()
}

fn keep_after(cursor: &Cursor, entries: &mut Vec<Entry>, scales: &[Scale<'_>], ids: Ids<'_>) {
    let places: Vec<_> = scales.iter().zip(&cursor.keys).map(|(scale, key)| scale.place_of_key(key)).collect();
    let first_id = ids.first_place_after(&cursor.id);
    entries.retain(|&Entry { row, .. }| {
        let compare = |(scale, place): (&Scale<'_>, &Result<u64, u64>)| match *place {
            Ok(own) => scale.place_of_row(row).cmp(&own),
            Err(next) => scale.place_of_row(row).cmp(&next).then(Ordering::Greater),
        };
        match scales.iter().zip(&places).map(compare).find(|order| order.is_ne()) {
            Some(order) => order.is_gt(),
            None => ids.place_of_row(row) >= first_id,
        }
    });
}

/// Moves the entries that belong at the `wanted` indexes there.
fn order(entries: &mut [Entry], wanted: Range<usize>, scales: &[Scale<'_>], ids: Ids<'_>) {
    let Some((scale, later_scales)) = scales.split_first() else {
        entries.iter_mut().for_each(|entry| entry.place = ids.place_of_row(entry.row).into());
        sort_head(entries, wanted.end);
        return;
    };
    entries.iter_mut().for_each(|entry| entry.place = scale.place_of_row(entry.row));
    let mut start = 0;
    for ties in sort_head(entries, wanted.end).chunk_by_mut(|a, b| a.place == b.place) {
        let end = start + ties.len();
        if ties.len() > 1 && end > wanted.start {
            order(ties, wanted.start.saturating_sub(start)..wanted.end.min(end) - start, later_scales, ids);
        }
        start = end;
    }
}

/// Sorts the first `length` entries and those that tie with the last of them, and returns them all.
fn sort_head(entries: &mut [Entry], length: usize) -> &mut [Entry] {
    let (head, last, rest) = entries.select_nth_unstable_by_key(length - 1, |entry| entry.place);
    head.sort_unstable_by_key(|entry| entry.place);
    let mut ties = 0;
    for other in 0..rest.len() {
        if rest[other].place == last.place {
            rest.swap(ties, other);
            ties += 1;
        }
    }
    &mut entries[..length + ties]
}
