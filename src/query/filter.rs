//! Conditions. [`crate::columns`] says which rows meet them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::value::{Bound, Comparison};

/// All clauses must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The cheapest come first, and spare the others the rows that they rule out.
    pub clauses: Vec<Clause>,
}

impl Filter {
    pub fn new(mut clauses: Vec<Clause>) -> Self {
        clauses.sort_by_cached_key(|clause| (clause.cost(), clause.canonical().to_string()));
        Self { clauses }
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.clauses.iter().filter_map(Clause::field)
    }

    /// The same for every spelling of the filter.
    pub fn canonical(&self) -> Value {
        self.clauses.iter().map(Clause::canonical).collect()
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let operands = |clause: &Clause| match clause {
            Clause::Field { test, .. } | Clause::Id { test, .. } => test.bytes(),
            Clause::OrderValue(_) => 0,
        };
        256 + self.clauses.iter().map(|clause| 256 + operands(clause)).sum::<usize>()
    }

    pub fn without_field(&self, field: &str) -> impl Iterator<Item = &Clause> {
        self.clauses.iter().filter(move |clause| clause.field() != Some(field))
    }

    /// The values that the filter asks for in this field, as a dropdown would have them ticked.
    pub fn chosen_values(&self, field: &str) -> impl Iterator<Item = &Text> {
        let lists = self.clauses.iter().filter_map(move |clause| match clause {
            Clause::Field { name, test: Test::AnyOf(values), negated: false } if name == field => Some(values),
            _ => None,
        });
        lists.flatten().collect::<BTreeSet<_>>().into_iter()
    }
}

#[derive(Clone, Debug)]
pub enum Clause {
    /// One of the field's values passes the test or, if `negated`, none does.
    Field {
        name: Text,
        test: Test,
        negated: bool,
    },
    Id {
        test: Test,
        negated: bool,
    },
    OrderValue(ScoreRange),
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
}

impl Clause {
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Field { name, .. } => Some(name),
            _ => None,
        }
    }

    pub fn cost(&self) -> Cost {
        match self {
            Self::Field { test: Test::AnyOf(_), negated: false, .. } => Cost::Lookup,
            Self::Id { test: Test::AnyOf(_), negated: false } => Cost::Lookup,
            Self::Field { test: Test::AnyOf(_) | Test::Present, .. } => Cost::BroadLookup,
            Self::Field { test: Test::Within(_), .. } => Cost::Range,
            Self::Field { test: Test::Matches(_), .. } => Cost::Pattern,
            Self::Id { .. } | Self::OrderValue(_) => Cost::RowByRow,
        }
    }

    fn canonical(&self) -> Value {
        match self {
            Self::Field { name, test, negated } => json!([name, test.canonical(), negated]),
            Self::Id { test, negated } => json!([test.canonical(), negated]),
            Self::OrderValue(range) => json!([range.min.to_string(), range.max.to_string()].join("..")),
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
