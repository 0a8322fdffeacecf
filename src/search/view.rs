//! What this process remembers of one tenant's sets.
//!
//! A view is only ever a copy of Redis, and any part of it may be missing. In the leader it follows
//! each commit; elsewhere it is good for one version of the tenant. A set that was read while rows
//! changed is made exact before it is kept: each reader has a [`Watch`] that collects those rows.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::dictionary::Dictionary;
use super::numbering::{Ids, Numbering, bytes_of};
use crate::model::diff::Delta;
use crate::model::row::{Id, IdKind, Row};
use crate::model::{HashMap, Text};
use crate::query::Facet;
use crate::query::filter::ScoreRange;

/// A reader that more rows overtake than this keeps nothing.
const MAX_WATCHED_ROWS: usize = 20_000;
const MAX_RANGES: usize = 16;
const ENTRY_BYTES: usize = 96;

/// One set of rows.
#[derive(Clone, Copy, Debug)]
pub enum Set<'a> {
    Value(&'a str, &'a str),
    /// The rows that have any value in the field.
    Field(&'a str),
    Scores(ScoreRange),
}

impl Set<'_> {
    pub fn holds(self, row: &Row) -> bool {
        match self {
            Self::Value(field, value) => row.terms.contains((field, value)),
            Self::Field(field) => row.terms.values(field).next().is_some(),
            Self::Scores(range) => range.contains(row.score),
        }
    }
}

pub type Changed = HashMap<Id, Option<Arc<Row>>>;

/// The rows that have changed since it was opened, as they are now; nothing once that is not known.
pub struct Watch(Arc<Mutex<Option<Changed>>>);

impl Watch {
    pub fn take(&self) -> Option<Changed> {
        self.0.lock().take()
    }

    pub fn is_quiet(&self) -> bool {
        self.0.lock().as_ref().is_some_and(HashMap::is_empty)
    }
}

#[derive(Default)]
struct Entry {
    ids: Option<Arc<Ids>>,
    /// What queries have spent on getting by without the set.
    rent: u64,
}

impl Entry {
    fn set(&mut self, number: u64, is_member: bool) {
        if let Some(ids) = self.ids.as_mut().filter(|ids| ids.contains(number) != is_member).map(Arc::make_mut) {
            let _ = if is_member { ids.insert(number) } else { ids.remove(number) };
        }
    }
}

#[derive(Default)]
struct FieldView {
    values: HashMap<Text, Entry>,
    any: Entry,
    dictionary: Option<Arc<Dictionary>>,
}

#[derive(Default)]
struct Contents {
    fields: HashMap<Text, FieldView>,
    ranges: Vec<(ScoreRange, Entry)>,
    facets: HashMap<String, (u64, Facet)>,
    watches: Vec<Weak<Mutex<Option<Changed>>>>,
    is_retired: bool,
    bytes: usize,
}

impl Contents {
    fn get(&self, set: Set<'_>) -> Option<&Entry> {
        match set {
            Set::Value(field, value) => self.fields.get(field)?.values.get(value),
            Set::Field(field) => Some(&self.fields.get(field)?.any),
            Set::Scores(wanted) => self.ranges.iter().find(|(range, _)| *range == wanted).map(|(_, entry)| entry),
        }
    }

    fn entry(&mut self, set: Set<'_>) -> &mut Entry {
        self.bytes += if self.get(set).is_none() { ENTRY_BYTES } else { 0 };
        match set {
            Set::Value(field, value) => {
                self.fields.entry(field.into()).or_default().values.entry(value.into()).or_default()
            }
            Set::Field(field) => &mut self.fields.entry(field.into()).or_default().any,
            Set::Scores(wanted) => {
                let known = self.ranges.iter().position(|(range, _)| *range == wanted);
                let entry = known.map_or_else(Entry::default, |place| self.ranges.remove(place).1);
                self.ranges.truncate(MAX_RANGES - 1);
                self.ranges.insert(0, (wanted, entry));
                &mut self.ranges[0].1
            }
        }
    }
}

pub struct View {
    pub numbering: Numbering,
    /// Whether this process is the leader, and tells the view of each commit.
    pub is_followed: bool,
    contents: Mutex<Contents>,
}

impl View {
    pub fn new(ids: IdKind, is_followed: bool) -> Self {
        Self { numbering: Numbering::new(ids), is_followed, contents: Mutex::default() }
    }

    pub fn bytes(&self) -> usize {
        1024 + self.contents.lock().bytes + self.numbering.bytes()
    }

    pub fn watch(&self) -> Watch {
        let mut contents = self.contents.lock();
        let changed = Arc::new(Mutex::new((!contents.is_retired).then(Changed::default)));
        contents.watches.retain(|watch| watch.strong_count() > 0);
        contents.watches.push(Arc::downgrade(&changed));
        Watch(changed)
    }

    /// Call when the view is told of no more commits.
    pub fn retire(&self) {
        let mut contents = self.contents.lock();
        contents.is_retired = true;
        contents.watches.drain(..).filter_map(|watch| watch.upgrade()).for_each(|changed| *changed.lock() = None);
    }

    pub fn get(&self, set: Set<'_>) -> Option<Arc<Ids>> {
        self.contents.lock().get(set)?.ids.clone()
    }

    /// Keeps a set that was read from Redis while `watch` was open.
    pub fn keep(&self, set: Set<'_>, mut ids: Ids, watch: &Watch) -> Arc<Ids> {
        let mut contents = self.contents.lock();
        let changed = watch.0.lock();
        let Some(changed) = changed.as_ref() else { return ids.into() };
        for (number, row) in changed.iter().filter_map(|(id, row)| Some((self.numbering.number(id)?, row))) {
            let _ =
                if row.as_ref().is_some_and(|row| set.holds(row)) { ids.insert(number) } else { ids.remove(number) };
        }
        contents.bytes += bytes_of(&ids);
        contents.entry(set).ids.insert(ids.into()).clone()
    }

    /// Adds `cost` to what has been spent for want of the set, and tells whether to read it for `price` instead.
    pub fn should_read(&self, set: Set<'_>, cost: u64, price: u64) -> bool {
        let mut contents = self.contents.lock();
        let rent = &mut contents.entry(set).rent;
        // A set that is kept current goes on paying back.
        *rent += cost * if self.is_followed { 4 } else { 1 };
        *rent >= price
    }

    pub fn dictionary(&self, field: &str) -> Option<Arc<Dictionary>> {
        self.contents.lock().fields.get(field)?.dictionary.clone()
    }

    pub fn keep_dictionary(&self, field: &str, dictionary: &Arc<Dictionary>, bytes: usize, watch: &Watch) {
        let mut contents = self.contents.lock();
        if let Some(changed) = watch.0.lock().as_ref() {
            for row in changed.values() {
                dictionary.note_removal();
                row.iter().flat_map(|row| row.terms.values(field)).for_each(|value| _ = dictionary.add(value));
            }
            contents.bytes += ENTRY_BYTES + bytes;
            contents.fields.entry(field.into()).or_default().dictionary = Some(dictionary.clone());
        }
    }

    pub fn facet(&self, question: &str, version: u64) -> Option<Facet> {
        self.contents.lock().facets.get(question).filter(|(known, _)| *known == version).map(|(_, facet)| facet.clone())
    }

    pub fn keep_facet(&self, question: String, version: u64, facet: &Facet, watch: &Watch) {
        let mut contents = self.contents.lock();
        if watch.is_quiet() {
            contents.bytes += facet_bytes(&question, facet);
            contents.facets.insert(question, (version, facet.clone()));
        }
    }

    /// Follows a commit that Redis has acknowledged.
    pub fn apply(&self, deltas: &[Delta]) {
        let Contents { fields, ranges, facets, watches, bytes, .. } = &mut *self.contents.lock();
        *bytes -= facets.drain().map(|(question, (_, facet))| facet_bytes(&question, &facet)).sum::<usize>();
        for watch in watches.iter().filter_map(Weak::upgrade) {
            let mut watch = watch.lock();
            watch.take_if(|changed| changed.len() + deltas.len() > MAX_WATCHED_ROWS);
            watch
                .iter_mut()
                .for_each(|changed| changed.extend(deltas.iter().map(|delta| (delta.id.clone(), delta.new.clone()))));
        }
        let blank = Default::default();
        for Delta { id, old, new } in deltas {
            let Some(number) = self.numbering.number(id) else { continue };
            for (range, entry) in ranges.iter_mut() {
                entry.set(number, new.as_ref().is_some_and(|row| range.contains(row.score)));
            }
            let [old, new] = [old, new].map(|row| row.as_ref().map_or(&blank, |row| &row.terms));
            let changes = old.without(new).map(|term| (term, false)).chain(new.without(old).map(|term| (term, true)));
            for ((name, value), joins) in changes {
                let Some(field) = fields.get_mut(name) else { continue };
                field.any.set(number, joins || new.values(name).next().is_some());
                field.values.get_mut(value).into_iter().for_each(|entry| entry.set(number, joins));
                *bytes += match &field.dictionary {
                    Some(dictionary) if !joins => {
                        dictionary.note_removal();
                        0
                    }
                    Some(dictionary) if dictionary.add(value) => Dictionary::bytes_for(value),
                    _ => 2,
                };
            }
        }
    }
}

fn facet_bytes(question: &str, facet: &Facet) -> usize {
    ENTRY_BYTES + question.len() + facet.values.iter().map(|value| 40 + value.value.len()).sum::<usize>()
}
