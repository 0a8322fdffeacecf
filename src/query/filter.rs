//! Conditions, and what it means for a row to meet them.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::Text;
use crate::model::pattern::Pattern;
use crate::model::row::Row;
use crate::model::text::as_number;

/// All clauses must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub clauses: Vec<Clause>,
}

impl Filter {
    pub fn matches(&self, row: &Row) -> bool {
        self.clauses.iter().all(|clause| clause.matches(row))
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
        let listed = |clause: &Clause| match clause {
            Clause::Field { test: Test::AnyOf(values), .. } | Clause::Id { test: Test::AnyOf(values), .. } => {
                values.iter().map(|value| 128 + value.len()).sum()
            }
            _ => 0,
        };
        256 + self.clauses.iter().map(|clause| 256 + listed(clause)).sum::<usize>()
    }

    pub fn without_field(&self, field: &str) -> Self {
        Self { clauses: self.clauses.iter().filter(|clause| clause.field() != Some(field)).cloned().collect() }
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

impl Clause {
    pub fn matches(&self, row: &Row) -> bool {
        match self {
            Self::Field { name, test, negated } => row.terms.values(name).any(|value| test.passes(value)) != *negated,
            Self::Id { test, negated } => test.passes(&row.id) != *negated,
            Self::OrderValue(range) => range.contains(row.score),
        }
    }

    fn field(&self) -> Option<&str> {
        match self {
            Self::Field { name, .. } => Some(name),
            _ => None,
        }
    }

    pub fn canonical(&self) -> Value {
        match self {
            Self::Field { name, test, negated } => json!([name, test, negated]),
            Self::Id { test, negated } => json!([test, negated]),
            Self::OrderValue(range) => json!([range.min.to_string(), range.max.to_string()].join("..")),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Test {
    AnyOf(BTreeSet<Text>),
    Matches(Pattern),
    Within(Vec<Bound>),
    Present,
}

impl Test {
    pub fn passes(&self, value: &str) -> bool {
        match self {
            Self::AnyOf(values) => values.contains(value),
            Self::Matches(pattern) => pattern.matches(value),
            Self::Within(bounds) => {
                let size = as_number(value);
                bounds.iter().all(|bound| bound.admits(value, size))
            }
            Self::Present => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Comparison {
    Gt,
    Gte,
    Lt,
    Lte,
}

impl Comparison {
    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Gt => order.is_gt(),
            Self::Gte => order.is_ge(),
            Self::Lt => order.is_lt(),
            Self::Lte => order.is_le(),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Limit {
    Number(f64),
    Text(Text),
}

#[derive(Clone, Debug, Serialize)]
pub struct Bound(pub Comparison, pub Limit);

impl Bound {
    /// Numbers compare with numbers only, and text with text only.
    fn admits(&self, value: &str, size: Option<f64>) -> bool {
        match (&self.1, size) {
            (Limit::Number(limit), Some(size)) => self.0.holds(size.total_cmp(limit)),
            (Limit::Text(limit), None) => self.0.holds(value.cmp(limit)),
            _ => false,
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
