//! Finds the rows that meet a filter: starts from its smallest clause, and narrows by the others.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::numbering::Ids;
use super::reader::{Reader, Source};
use crate::error::Result;
use crate::model::Text;
use crate::query::filter::{Clause, Filter, ScoreRange, Test};

/// So few rows are quicker to test than a field's values are to read.
const FEW_ROWS: u64 = 300;
/// The size of a longer list of values is guessed.
const MAX_COUNTED: usize = 500;

#[derive(Clone)]
pub enum Selection {
    /// Exactly one set in Redis, with its size. A page of it needs only its head.
    Whole(Source, u64),
    Ids(Arc<Ids>),
}

impl Selection {
    pub fn len(&self) -> u64 {
        match self {
            Self::Whole(_, size) => *size,
            Self::Ids(ids) => ids.len(),
        }
    }

    pub fn is_everything(&self) -> bool {
        matches!(self, Self::Whole(Source::Scores(ScoreRange::ALL), _))
    }
}

struct Step {
    source: Source,
    negated: bool,
    size: u64,
}

impl Reader {
    pub async fn select(&self, filter: &Filter) -> Result<Selection> {
        let listed = filter.clauses.iter().filter_map(|clause| match clause {
            Clause::Field { name, test: Test::AnyOf(values), negated } => {
                Some((Source::Values(name.clone(), values.iter().cloned().collect()), *negated))
            }
            Clause::Field { name, test: Test::Present, negated } => Some((Source::Field(name.clone()), *negated)),
            Clause::OrderValue(range) => Some((Source::Scores(*range), false)),
            _ => None,
        });
        let mut listed: Vec<_> = listed.collect();
        if let ([] | [_], [] | [(Source::Scores(_), _)] | [(Source::Values(..), false)]) =
            (&filter.clauses[..], &listed[..])
            && filter.clauses.len() == listed.len()
        {
            let source = listed.pop().map_or(Source::ALL, |(source, _)| source);
            return Ok(match source.set() {
                Some(_) => Selection::Whole(source.clone(), self.size(&source).await?),
                None => Selection::Ids(self.load(&source).await?),
            });
        }
        let sized = listed.into_iter().map(|(source, negated)| self.step(source, negated));
        let steps = try_join_all(sized.collect::<Vec<_>>()).await?;
        Ok(Selection::Ids(self.intersect(filter, steps).await?))
    }

    pub async fn ids(&self, selection: &Selection) -> Result<Arc<Ids>> {
        match selection {
            Selection::Whole(source, _) => self.load(source).await,
            Selection::Ids(ids) => Ok(ids.clone()),
        }
    }

    async fn step(&self, source: Source, negated: bool) -> Result<Step> {
        Ok(Step { size: self.size(&source).await?, source, negated })
    }

    async fn intersect(&self, filter: &Filter, mut steps: Vec<Step>) -> Result<Arc<Ids>> {
        let mut ids = self.named_ids(filter).await?;
        let smallest = steps.iter().filter(|step| !step.negated).min_by_key(|step| step.size);
        for clause in &filter.clauses {
            if let Clause::Field { name, test: Test::Matches(_) | Test::Within(_), .. } = clause
                && self.view.dictionary(name).is_none()
            {
                let few = match (&ids, smallest.filter(|step| step.size <= FEW_ROWS)) {
                    (Some(ids), _) => ids.clone(),
                    (None, Some(step)) => self.load(&step.source).await?,
                    (None, None) => break,
                };
                return Ok(self.by_rows(&few, |row| filter.matches(row)).await?.into());
            }
        }
        for clause in &filter.clauses {
            if let Clause::Field { name, test: test @ (Test::Matches(_) | Test::Within(_)), negated } = clause {
                steps.push(self.resolve(name, test, *negated, filter.clauses.len() == 1).await?);
            }
        }

        steps.sort_by_key(|step| (step.negated, step.size));
        if ids.is_none() && steps.first().is_some_and(|step| !step.negated) {
            ids = Some(self.load(&steps.remove(0).source).await?);
        }
        let mut ids = match ids {
            Some(ids) => ids,
            None => self.load(&Source::ALL).await?,
        };
        for Step { source, negated, size } in steps {
            if !ids.is_empty() {
                let within = self.narrow(&ids, &source, size).await?;
                ids = Arc::new(if negated { &*ids - within } else { within });
            }
        }
        for clause in &filter.clauses {
            if let Clause::Id { test, negated } = clause {
                Arc::make_mut(&mut ids).retain(|number| test.passes(&self.view.numbering.id(number)) != *negated);
            }
        }
        Ok(ids)
    }

    /// The rows that the filter lists by id, if it does.
    async fn named_ids(&self, filter: &Filter) -> Result<Option<Arc<Ids>>> {
        for clause in &filter.clauses {
            if let Clause::Id { test: Test::AnyOf(ids), negated: false } = clause {
                return Ok(Some(
                    self.with_score_in(&Vec::from_iter(ids.iter().cloned()), ScoreRange::ALL).await?.into(),
                ));
            }
        }
        Ok(None)
    }

    /// Turns a pattern or a range into the values that meet it.
    async fn resolve(&self, field: &Text, test: &Test, negated: bool, is_alone: bool) -> Result<Step> {
        let dictionary = self.dictionary(field).await?;
        let mut values = dictionary.passing(test).await;
        values.sort_unstable();
        let size = match values.len() {
            _ if is_alone => 0,
            0..=MAX_COUNTED => self.sizes(field, &values).await?.iter().sum(),
            many => self.size(&Source::ALL).await? * many as u64 / dictionary.len() as u64,
        };
        Ok(Step { source: Source::Values(field.clone(), values), negated, size })
    }
}
