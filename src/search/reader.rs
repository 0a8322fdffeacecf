//! Gets one tenant's sets and rows for one query: from the view where it has them, else from Redis.

use std::sync::Arc;

use super::dictionary::Dictionary;
use super::numbering::{Ids, sorted_set};
use super::view::{Set, View, Watch};
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::row::{Id, IndexSchema, Row};
use crate::model::text::Natural;
use crate::query::filter::{ScoreRange, Test};
use crate::redis::CHUNK;
use crate::redis::connection::{Redis, text};
use crate::redis::keys::TenantKeys;
use crate::redis::rows::{self, RangeReader};
use crate::redis::sets::{self, Cursor, SetReader};

/// Costs are counted in members read from a set. Fetching and parsing a row takes about this many.
pub const ROW_COST: u64 = 8;
pub const KEY_COST: u64 = 6;
/// Smaller sets cost more to keep than to read again.
const MIN_KEPT: usize = 16;
const ROWS_PER_READ: usize = 512;

/// The rows that one clause is about.
#[derive(Clone, Debug)]
pub enum Source {
    /// Any of these values, which are sorted.
    Values(Text, Vec<Text>),
    Field(Text),
    Scores(ScoreRange),
}

impl Source {
    pub const ALL: Self = Self::Scores(ScoreRange::ALL);

    /// The one set that this is, unless it is a union of several.
    pub fn set(&self) -> Option<Set<'_>> {
        match self {
            Self::Values(field, values) => (values.len() == 1).then(|| Set::Value(field, &values[0])),
            Self::Field(field) => Some(Set::Field(field)),
            Self::Scores(range) => Some(Set::Scores(*range)),
        }
    }

    fn holds(&self, row: &Row) -> bool {
        match self {
            Self::Values(field, values) => {
                row.terms.values(field).any(|own| values.binary_search_by(|value| value.as_str().cmp(own)).is_ok())
            }
            _ => self.set().is_some_and(|set| set.holds(row)),
        }
    }
}

pub struct Reader {
    pub redis: Redis,
    pub keys: TenantKeys,
    pub shape: Arc<IndexSchema>,
    pub view: Arc<View>,
    pub watch: Watch,
}

impl Reader {
    pub fn kept(&self, source: &Source) -> Option<Arc<Ids>> {
        self.view.get(source.set()?)
    }

    /// Exact for one value and for scores, and an upper bound otherwise.
    pub async fn size(&self, source: &Source) -> Result<u64> {
        match (self.kept(source), source) {
            (Some(ids), _) => Ok(ids.len()),
            (_, Source::Values(field, values)) => Ok(self.sizes(field, values).await?.iter().sum()),
            (_, Source::Field(_)) => rows::count_in(&self.redis, &self.keys, ScoreRange::ALL).await,
            (_, Source::Scores(range)) => rows::count_in(&self.redis, &self.keys, *range).await,
        }
    }

    pub async fn sizes(&self, field: &str, values: &[Text]) -> Result<Vec<u64>> {
        let (kept, missing) = self.split(field, values);
        let mut read = sets::sizes(&self.redis, &self.keys.search_sets(field, missing)).await?.into_iter();
        Ok(kept.into_iter().map(|ids| ids.map_or_else(|| read.next().unwrap_or(0), |ids| ids.len())).collect())
    }

    /// The set of each value.
    pub async fn sets(&self, field: &str, values: &[Text]) -> Result<Vec<Arc<Ids>>> {
        let (kept, missing) = self.split(field, values);
        let keys = self.keys.search_sets(field, &missing);
        let sizes = sets::sizes(&self.redis, &keys).await?;
        let mut numbers = vec![Vec::new(); keys.len()];
        let mut reader = SetReader::new(keys, &sizes);
        while let Some(lists) = reader.next(&self.redis).await? {
            for (place, ids) in lists {
                numbers[place].extend(ids.iter().filter_map(|id| self.view.numbering.number(id)));
            }
        }
        let mut read = missing.into_iter().zip(numbers).map(|(value, numbers)| match numbers.len() < MIN_KEPT {
            true => sorted_set(numbers).into(),
            false => self.view.keep(Set::Value(field, value), sorted_set(numbers), &self.watch),
        });
        Ok(kept.into_iter().filter_map(|ids| ids.or_else(|| read.next())).collect())
    }

    fn split<'a>(&self, field: &str, values: &'a [Text]) -> (Vec<Option<Arc<Ids>>>, Vec<&'a Text>) {
        let kept: Vec<_> = values.iter().map(|value| self.view.get(Set::Value(field, value))).collect();
        let missing = values.iter().zip(&kept).filter(|(_, ids)| ids.is_none()).map(|(value, _)| value).collect();
        (kept, missing)
    }

    pub async fn load(&self, source: &Source) -> Result<Arc<Ids>> {
        if let Some(ids) = self.kept(source) {
            return Ok(ids);
        }
        match source {
            Source::Values(field, values) => self.union(field, values).await.map(Arc::new),
            Source::Field(field) => {
                let values = self.dictionary(field).await?.passing(&Test::Present).await;
                Ok(self.view.keep(Set::Field(field), self.union(field, &values).await?, &self.watch))
            }
            Source::Scores(range) => {
                let (mut reader, mut numbers) = (RangeReader::open(&self.redis, &self.keys, *range).await?, Vec::new());
                while let Some(ids) = reader.next(&self.redis, &self.keys, &self.shape).await? {
                    numbers.extend(ids.iter().filter_map(|id| self.view.numbering.number(id)));
                }
                Ok(self.view.keep(Set::Scores(*range), sorted_set(numbers), &self.watch))
            }
        }
    }

    async fn union(&self, field: &str, values: &[Text]) -> Result<Ids> {
        let (mut union, mut loose) = (Ids::new(), Vec::new());
        for values in values.chunks(CHUNK) {
            for ids in self.sets(field, values).await? {
                if ids.len() < 256 { loose.extend(ids.iter()) } else { union |= &*ids }
            }
        }
        Ok(union | sorted_set(loose))
    }

    /// Those of `ids` that are in the source, which has about `size` rows, by the cheapest way.
    pub async fn narrow(&self, ids: &Ids, source: &Source, size: u64) -> Result<Ids> {
        let (account, probes, price) = match source {
            Source::Values(field, values) => {
                let missing = self.split(field, values).1.len() as u64;
                let price = (size * missing).checked_div(values.len() as u64).unwrap_or(0) + KEY_COST * missing;
                (source.set().unwrap_or(Set::Field(field)), values.len() as u64, price)
            }
            Source::Field(field) => (Set::Field(field), ROW_COST, 2 * size),
            Source::Scores(range) => (Set::Scores(*range), 1, size),
        };
        if self.kept(source).is_some() || self.view.should_read(account, ids.len() * probes.min(ROW_COST), price) {
            return Ok(ids & &*self.load(source).await?);
        }
        let mut found = Ids::new();
        match source {
            Source::Values(field, values) if probes < ROW_COST => {
                for key in self.keys.search_sets(field, values) {
                    for chunk in self.chunks(ids, CHUNK) {
                        let members = sets::probe(&self.redis, &key, &chunk).await?;
                        found |=
                            self.view.numbering.set(chunk.iter().zip(members).filter(|(_, is)| *is).map(|(id, _)| id));
                    }
                }
            }
            Source::Scores(range) => {
                for chunk in self.chunks(ids, CHUNK) {
                    found |= self.with_score_in(&chunk, *range).await?;
                }
            }
            _ => found = self.by_rows(ids, |row| source.holds(row)).await?,
        }
        Ok(found)
    }

    pub async fn with_score_in(&self, ids: &[Id], range: ScoreRange) -> Result<Ids> {
        let scores = rows::scores(&self.redis, &self.keys, ids).await?;
        let within = ids.iter().zip(scores).filter(|(_, score)| score.is_some_and(|score| range.contains(score)));
        Ok(self.view.numbering.set(within.map(|(id, _)| id)))
    }

    pub async fn by_rows(&self, ids: &Ids, passes: impl Fn(&Row) -> bool) -> Result<Ids> {
        let mut passing = Vec::new();
        self.each_row(ids, |row| passing.extend(passes(row).then(|| row.id.clone()))).await?;
        Ok(self.view.numbering.set(&passing))
    }

    pub async fn each_row(&self, ids: &Ids, mut visit: impl FnMut(&Row)) -> Result<()> {
        for chunk in self.chunks(ids, ROWS_PER_READ) {
            rows::copies(&self.redis, &self.keys, &self.shape, &chunk).await?.iter().flatten().for_each(&mut visit);
        }
        Ok(())
    }

    pub fn chunks(&self, ids: &Ids, size: usize) -> impl Iterator<Item = Vec<Id>> {
        let mut ids = ids.iter().map(|number| self.view.numbering.id(number));
        std::iter::from_fn(move || Some(ids.by_ref().take(size).collect::<Vec<_>>()).filter(|chunk| !chunk.is_empty()))
    }

    /// How many values the field has; from a view, perhaps a few more.
    pub async fn distinct(&self, field: &str) -> Result<u64> {
        match self.view.dictionary(field) {
            Some(dictionary) => Ok(dictionary.len() as u64),
            None => self.options(field).await,
        }
    }

    pub async fn options(&self, field: &str) -> Result<u64> {
        Ok(sets::sizes(&self.redis, &[self.keys.options(field)]).await?[0])
    }

    pub async fn dictionary(&self, field: &str) -> Result<Arc<Dictionary>> {
        if let Some(dictionary) = self.view.dictionary(field) {
            return Ok(dictionary);
        }
        let (mut cursor, mut values) = (Cursor::new("SSCAN", self.keys.options(field)), Vec::new());
        while let Some(chunk) = cursor.next(&self.redis).await? {
            values.extend(chunk.map(text).map(Natural::new));
        }
        let bytes = values.iter().map(|value| Dictionary::bytes_for(&value.text)).sum();
        let dictionary = Arc::new(match values.len() > CHUNK {
            true => tokio::task::spawn_blocking(|| Dictionary::new(values)).await.map_err(Error::from)?,
            false => Dictionary::new(values),
        });
        self.view.keep_dictionary(field, &dictionary, bytes, &self.watch);
        Ok(dictionary)
    }
}
