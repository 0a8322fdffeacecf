//! The tree of a query's conditions. [`crate::columns`] says which rows meet them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::search::Search;
use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::value::{Bound, Comparison};

/// Which rows a query is about: those that meet all the clauses and that the search finds.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub clauses: Vec<Clause>,
    pub search: Option<Arc<Search>>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.clauses.is_empty() && self.search.is_none()
    }

    /// Those that it names, at any depth.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let searched = self.search.iter().flat_map(|search| search.fields.iter().flatten());
        self.clauses.iter().flat_map(Clause::fields).chain(searched.map(Text::as_str))
    }

    pub fn reads_every_field(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.fields.is_none())
    }

    pub fn scope_fields(&self) -> impl Iterator<Item = &str> {
        self.clauses.iter().filter(|clause| matches!(clause, Clause::Scope(_))).flat_map(Clause::fields)
    }

    /// That of its first step.
    pub fn cost(&self) -> Cost {
        let without_clauses = if self.search.is_some() { Cost::Search } else { Cost::Lookup };
        self.clauses.first().map_or(without_clauses, Clause::cost)
    }

    /// The same for every spelling of the filter.
    pub fn canonical(&self) -> Value {
        json!([canonical(&self.clauses), self.search.as_deref().map(Search::canonical)])
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        256 + self.clauses.iter().map(Clause::bytes).sum::<usize>() + self.search.as_deref().map_or(0, Search::bytes)
    }

    /// The values that the filter asks for in this field, as a dropdown would have them ticked.
    pub fn chosen_values(&self, field: &str) -> impl Iterator<Item = &Text> {
        let lists = self.clauses.iter().filter_map(move |clause| match clause {
            Clause::Field(name, Condition::Passes(Test::AnyOf(values))) if name == field => Some(values),
            _ => None,
        });
        lists.flatten()
    }
}

#[derive(Clone, Debug)]
pub enum Clause {
    Field(Text, Condition),
    Id(Condition),
    OrderValue(ScoreRange),
    /// All the clauses of one of these lists hold.
    Any(Vec<Vec<Clause>>),
    /// All of these hold. The app imposes them, so no facet leaves one out.
    Scope(Vec<Clause>),
}

/// What a clause costs to evaluate, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// It looks values up, and leaves few rows.
    Lookup,
    /// It looks values up, and leaves most rows.
    BroadLookup,
    Range,
    Pattern,
    RowByRow,
    Search,
}

/// Puts the cheapest clauses first, where they spare the others the rows that they rule out.
pub fn cheapest_first(mut clauses: Vec<Clause>) -> Vec<Clause> {
    clauses.sort_by_cached_key(|clause| (clause.cost(), clause.canonical().to_string()));
    clauses
}

fn canonical(clauses: &[Clause]) -> Value {
    clauses.iter().map(Clause::canonical).collect()
}

impl Clause {
    /// The field whose facet leaves this clause out.
    pub fn own_field(&self) -> Option<&str> {
        match self {
            Self::Field(name, _) => Some(name),
            _ => None,
        }
    }

    fn inner(&self) -> impl Iterator<Item = &Self> {
        let lists = match self {
            Self::Any(alternatives) => alternatives.as_slice(),
            Self::Scope(clauses) => std::slice::from_ref(clauses),
            _ => &[],
        };
        lists.iter().flatten()
    }

    fn fields(&self) -> Vec<&str> {
        self.own_field().into_iter().chain(self.inner().flat_map(Self::fields)).collect()
    }

    fn cost(&self) -> Cost {
        match self {
            Self::Field(_, condition) => condition.cost(),
            Self::Id(Condition::Passes(Test::AnyOf(_))) => Cost::Lookup,
            Self::Id(_) | Self::OrderValue(_) => Cost::RowByRow,
            Self::Any(_) => self.inner().map(Self::cost).fold(Cost::BroadLookup, Cost::max),
            Self::Scope(_) => self.inner().map(Self::cost).fold(Cost::Lookup, Cost::max),
        }
    }

    fn canonical(&self) -> Value {
        match self {
            Self::Field(name, condition) => json!([name, condition.canonical()]),
            Self::Id(condition) => json!({"id": condition.canonical()}),
            Self::OrderValue(range) => json!([range.min.to_string(), range.max.to_string()].join("..")),
            Self::Any(alternatives) => json!({"any": Value::from_iter(alternatives.iter().map(|all| canonical(all)))}),
            Self::Scope(clauses) => json!({"scope": canonical(clauses)}),
        }
    }

    fn bytes(&self) -> usize {
        256 + match self {
            Self::Field(_, condition) | Self::Id(condition) => condition.bytes(),
            _ => self.inner().map(Self::bytes).sum(),
        }
    }
}

/// On the values that a row has in one field, or on its id.
#[derive(Clone, Debug)]
pub enum Condition {
    /// One of the values passes.
    Passes(Test),
    /// Not all of these hold.
    Not(Vec<Condition>),
}

impl Condition {
    fn cost(&self) -> Cost {
        match self {
            Self::Passes(Test::AnyOf(_)) => Cost::Lookup,
            Self::Passes(Test::Present) => Cost::BroadLookup,
            Self::Passes(Test::Within(_)) => Cost::Range,
            Self::Passes(Test::Matches(_)) => Cost::Pattern,
            Self::Not(conditions) => conditions.iter().map(Self::cost).fold(Cost::BroadLookup, Cost::max),
        }
    }

    fn canonical(&self) -> Value {
        match self {
            Self::Passes(test) => test.canonical(),
            Self::Not(conditions) => json!({"not": Value::from_iter(conditions.iter().map(Self::canonical))}),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Passes(test) => test.bytes(),
            Self::Not(conditions) => conditions.iter().map(|condition| 256 + condition.bytes()).sum(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Test {
    AnyOf(BTreeSet<Text>),
    Matches(Pattern),
    Within(Vec<Bound>),
    Present,
}

impl Test {
    fn canonical(&self) -> Value {
        match self {
            Self::AnyOf(values) => json!(["any", values]),
            Self::Matches(pattern) => json!(["match", pattern.canonical()]),
            Self::Within(bounds) => bounds.iter().map(|bound| json!([bound.comparison, bound.canonical()])).collect(),
            Self::Present => json!("present"),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::AnyOf(values) => values.iter().map(|value| 128 + value.len()).sum(),
            Self::Within(bounds) => bounds.iter().map(|bound| 128 + bound.text.len()).sum(),
            Self::Matches(_) | Self::Present => 0,
        }
    }
}

/// Order values from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoreRange {
    pub min: f64,
    pub max: f64,
}

impl ScoreRange {
    pub const ALL: Self = Self { min: f64::NEG_INFINITY, max: f64::INFINITY };

    pub fn contains(self, score: f64) -> bool {
        self.min <= score && score <= self.max
    }

    pub fn narrowed(self, comparison: Comparison, limit: f64) -> Self {
        match comparison {
            Comparison::Gt => self.narrowed(Comparison::Gte, limit.next_up()),
            Comparison::Gte => Self { min: self.min.max(limit), ..self },
            Comparison::Lt => self.narrowed(Comparison::Lte, limit.next_down()),
            Comparison::Lte => Self { max: self.max.min(limit), ..self },
        }
    }
}
