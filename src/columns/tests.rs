//! The evaluator against a plain model that tests and sorts row by row, with edits between the queries.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::model::row::IdKind;
use crate::model::value::{Kind, fold};
use crate::query::filter::{Clause, Test};
use crate::query::order::{Key, Member, Sort, ordered_bits};
use crate::query::{Facet, FacetValue, OptionsQuery, Query, ValueWindow};

const FIELDS: [&str; 7] = ["few", "money", "unique", "list", "rare", "late", "absent"];

struct Model {
    schema: Arc<IndexSchema>,
    rows: BTreeMap<String, Row>,
}

impl Model {
    fn passes(&self, test: &Test, value: &str) -> bool {
        let rules = &self.schema.values;
        match test {
            Test::AnyOf(values) => values.contains(value),
            Test::Matches(pattern) => pattern.matches(&fold(value)),
            Test::Within(bounds) => rules.key_ranges(bounds).iter().any(|range| range.contains(&rules.sort_key(value))),
            Test::Present => true,
        }
    }

    fn matching(&self, clauses: &[&Clause]) -> Vec<&Row> {
        let meets = |row: &Row, clause: &Clause| match clause {
            Clause::Field { name, test, negated } => {
                row.terms.values(name).any(|value| self.passes(test, value)) != *negated
            }
            Clause::Id { test, negated } => self.passes(test, &row.id) != *negated,
            Clause::OrderValue(range) => range.contains(row.score),
        };
        self.rows.values().filter(|row| clauses.iter().all(|clause| meets(row, clause))).collect()
    }

    fn member(&self, row: &Row, sort: &Sort) -> Member {
        let key = match &sort.field {
            Some(field) => {
                let keys = row.terms.values(field).map(|value| self.schema.values.sort_key(value));
                if sort.descending { keys.max() } else { keys.min() }.map_or(Key::Blank, Key::Value)
            }
            None if self.schema.has_order_column => Key::Score(ordered_bits(row.score)),
            None => Key::Id,
        };
        sort.member(&key, &row.id, self.schema.ids)
    }

    fn facet(&self, rows: &[&Row], field: &str, window: &ValueWindow, chosen: &BTreeSet<&str>) -> Facet {
        let blank = rows.iter().filter(|row| row.terms.values(field).next().is_none()).count();
        let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
        for value in rows.iter().flat_map(|row| row.terms.values(field)) {
            if window.pattern.as_ref().is_none_or(|pattern| pattern.matches(&fold(value))) {
                *counts.entry(value).or_default() += 1;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_cached_key(|(value, _)| self.schema.values.sort_key(value));

        let of_kind = |kind| counts.iter().filter(move |(value, _)| Kind::of(value) == kind);
        let total = |kind: &Kind| of_kind(*kind).map(|(_, count)| count).sum::<u64>();
        let kind = Kind::ALL.into_iter().rev().max_by_key(total).filter(|_| !counts.is_empty()).unwrap_or(Kind::Text);
        let ends: Vec<_> = of_kind(kind).filter(|_| kind != Kind::Text).map(|(value, _)| value.to_string()).collect();
        let is_listed = |place: usize, value: &str| {
            (window.offset..window.offset + window.limit).contains(&place)
                || window.offset == 0 && chosen.contains(value)
        };
        let listed = counts.iter().enumerate().filter(|(place, (value, _))| is_listed(*place, value));
        Facet {
            distinct: counts.len(),
            kind,
            min: ends.first().cloned(),
            max: ends.last().cloned(),
            values: listed.map(|(_, &(value, count))| FacetValue { value: value.into(), count }).collect(),
            ..Facet::without_values(field, blank as u64)
        }
    }
}

struct Trial {
    rng: Rng,
    /// Ids and unique values are drawn from this many.
    size: u32,
    model: Model,
    columns: Columns,
}

impl Trial {
    fn new(seed: u64, size: u32) -> Self {
        let mut rng = Rng::with_seed(seed);
        let ids = rng.choice([IdKind::Signed, IdKind::Unsigned, IdKind::Text]).unwrap();
        let schema = Arc::new(IndexSchema { ids, has_order_column: rng.bool(), ..IndexSchema::default() });
        Self { rng, size, columns: Columns::new(schema.clone()), model: Model { schema, rows: BTreeMap::new() } }
    }

    fn id(&mut self) -> String {
        let number = self.rng.u32(..self.size);
        match self.model.schema.ids {
            IdKind::Signed => (i64::from(number) - 20).to_string(),
            IdKind::Unsigned => (u64::MAX - u64::from(number)).to_string(),
            IdKind::Text => format!("an-id-that-is-Long-{number}"),
        }
    }

    fn value(&mut self, field: &str) -> String {
        let rng = &mut self.rng;
        match field {
            "few" => rng.choice(["红", "Red", "red", "7", "07", "2024-03"]).unwrap().into(),
            "unique" => format!("{}{}", rng.choice(["É", "e", "a very long prefix "]).unwrap(), rng.u32(..self.size)),
            "money" if rng.u8(..9) == 0 => "待定".into(),
            "money" => format!("¥{}.{}", rng.i32(-50..150), rng.choice(["5", "50"]).unwrap()),
            "late" => format!("2024/{}/{}", rng.u8(1..13), rng.u8(1..29)),
            _ => format!("{}班", rng.u8(..30)),
        }
    }

    fn document(&mut self, has_late_field: bool) -> Value {
        let mut document = json!({});
        for (field, percent) in [("few", 100), ("money", 80), ("unique", 95), ("rare", 3), ("late", 90)] {
            if self.rng.u8(..100) < percent && (field != "late" || has_late_field) {
                document[field] = self.value(field).into();
            }
        }
        document["list"] = (0..self.rng.u8(..4)).map(|_| self.value("list")).collect();
        document
    }

    fn edit(&mut self, count: u32, has_late_field: bool) {
        for _ in 0..count {
            let id = self.id();
            let schema = self.model.schema.clone();
            let score = if schema.has_order_column { self.rng.i8(-5..5).into() } else { schema.implied_score(&id) };
            let copy = (self.rng.u8(..5) > 0).then(|| RowCopy::of(score, self.document(has_late_field)));
            self.columns.extend([(&Id::new(&id), RowState::of_copy(&copy))]);
            match copy {
                Some(copy) => self.model.rows.insert(id.clone(), Row::from_copy(id.into(), copy, &schema.fields)),
                None => self.model.rows.remove(&id),
            };
        }
        self.columns.settle();
    }

    fn condition(&mut self, mut value: impl FnMut(&mut Self) -> String) -> Value {
        let one = value(self);
        let part: String = one.chars().skip(self.rng.usize(..3)).take(self.rng.usize(1..4)).collect();
        match self.rng.u8(..9) {
            0 => json!(one),
            1 => (0..self.rng.u8(..14)).map(|_| value(self)).collect(),
            2 => json!({"not": [one, value(self)]}),
            3 => json!({"blank": self.rng.bool()}),
            4 => json!({"contains": part}),
            5 => json!({"match": self.rng.choice([format!("{part}*"), format!("*{part}?"), one, "??".into()])}),
            6 => json!({"gt": one}),
            7 => json!({"lte": one}),
            _ => json!({"gte": one, "lt": value(self)}),
        }
    }

    fn conditions(&mut self) -> Value {
        let mut query = json!({"filter": {}});
        for _ in 0..self.rng.u8(..3) {
            let field = self.rng.choice(FIELDS).unwrap();
            query["filter"][field] = self.condition(|trial| trial.value(field));
        }
        match self.rng.u8(..10) {
            0 | 1 => query["id"] = self.condition(Self::id),
            2 => query["order_value"] = json!({"gte": self.rng.i8(-5..5)}),
            _ => {}
        }
        query
    }

    /// Returns the query with one of its members, to go on from after the next edit.
    fn check_page(&mut self, earlier: Option<(Value, Member)>) -> Option<(Value, Member)> {
        let (json, after) = earlier.unzip();
        let json = json.unwrap_or_else(|| {
            let mut json = self.conditions();
            json["sort"] =
                json!({"descending": self.rng.bool(), "field": self.rng.choice(FIELDS).filter(|_| self.rng.bool())});
            json["facets"] = json!([self.rng.choice(FIELDS)]);
            json
        });
        let Query { listing, facets, .. } = Query::from_json(&json).unwrap();
        let (filter, sort) = (&listing.filter, &listing.sort);
        let budget = &mut Budget::unlimited();

        let matching = self.model.matching(&Vec::from_iter(&filter.clauses));
        let rows = self.columns.filter(&filter.clauses, budget).unwrap();
        assert_eq!(rows.count_ones(..), matching.len(), "{json}");

        let mut members: Vec<_> = matching.iter().map(|row| self.model.member(row, sort)).collect();
        members.sort();
        members.retain(|member| Some(member) > after.as_ref());
        let cursor = after.map(|member| sort.cursor_in(&member, &self.model.schema).unwrap());
        let skip = if self.rng.bool() { 0 } else { self.rng.usize(..members.len() + 2) };
        let take = self.rng.choice([1, 20, 500]).unwrap();
        let ranked = self.columns.rank(&rows, sort, Window { after: cursor.as_ref(), skip, take }, budget).unwrap();
        let found: Vec<_> = ranked.iter().map(|&row| self.columns.member(row, sort, budget).unwrap()).collect();
        assert!(found.iter().eq(members.iter().skip(skip).take(take)), "{json} after {cursor:?} from {skip}");

        let field = &facets[0];
        let counted = self.model.matching(&Vec::from_iter(filter.without_field(field)));
        let chosen = filter.chosen_values(field).map(Text::as_str).collect();
        let expected = self.model.facet(&counted, field, &ValueWindow::default(), &chosen);
        assert_eq!(json!(self.columns.facets(&facets, filter, &rows, budget).unwrap()), json!([expected]), "{json}");
        self.rng.choice(members).map(|member| (json, member))
    }

    fn check_options(&mut self) {
        let mut json = self.conditions();
        json["limit"] = self.rng.choice([0, 3, 1000]).into();
        json["offset"] = self.rng.choice([0, 0, 2]).into();
        json["match"] = self.rng.choice([None, None, Some("*1*"), Some("E*")]).flatten().into();
        let OptionsQuery { filter, values, .. } = OptionsQuery::from_json(&json).unwrap();

        let rows = self.model.matching(&Vec::from_iter(&filter.clauses));
        let facet =
            |field| self.model.facet(&rows, field, &values, &filter.chosen_values(field).map(Text::as_str).collect());
        let expected: Vec<_> =
            BTreeSet::from(FIELDS).into_iter().map(facet).filter(|facet| facet.distinct > 0).collect();
        let found = self.columns.options(&filter, None, &values, &mut Budget::unlimited()).unwrap();
        assert_eq!(json!(found), json!(expected), "{json}");
    }

    fn run(mut self, rounds: usize) {
        self.edit(self.size, false);
        self.columns.renumber_values();
        let mut paging = None;
        for round in 0..rounds {
            self.check_page(paging.take());
            self.check_options();
            paging = self.check_page(None);
            let count = self.rng.choice([1, 1, 5, self.size / 4]).unwrap();
            self.edit(count, round > 2);
            assert_eq!(self.columns.row_count(), self.model.rows.len());
        }
    }
}

#[test]
fn small_tenants_answer_like_the_model() {
    for seed in 0..60 {
        Trial::new(seed, 4 + 3 * seed as u32).run(20);
    }
}

#[test]
fn tenants_with_long_dictionaries_answer_like_the_model() {
    for seed in 100..103 {
        Trial::new(seed, 2500).run(25);
    }
}

fn columns_of(documents: impl IntoIterator<Item = Value>) -> Columns {
    let mut columns = Columns::new(Arc::new(IndexSchema { ids: IdKind::Unsigned, ..IndexSchema::default() }));
    for (id, document) in documents.into_iter().enumerate() {
        columns.extend([(&id.to_string().into(), RowState::Stored(&RowCopy::of(id as f64, document)))]);
    }
    columns.settle();
    columns
}

fn count(columns: &Columns, filter: Value, budget: &mut Budget) -> Result<usize, Exceeded> {
    let query = Query::from_json(&json!({"filter": filter})).unwrap();
    Ok(columns.filter(&query.listing.filter.clauses, budget)?.count_ones(..))
}

#[test]
fn codes_of_every_width_are_found() {
    let columns =
        columns_of((0..70_001).map(|number| json!({"narrow": number % 7, "medium": number % 700, "wide": number})));
    for (filter, expected) in [
        (json!({"narrow": [0, 3]}), 20_001),
        (json!({"medium": [0, 699]}), 201),
        (json!({"medium": [1, 3, 5, 7, 9, 11], "narrow": {"gte": 0}}), 600),
        (json!({"medium": {"lt": 350}}), 35_001),
        (json!({"wide": [0, 65_536, 70_000]}), 3),
        (json!({"wide": {"match": "699*"}}), 111),
        (json!({"wide": {"match": "69?"}}), 10),
        (json!({"wide": {"match": "1*"}}), 11_111),
        (json!({"wide": {"gte": 65_000}, "narrow": {"not": 9}}), 5001),
    ] {
        assert_eq!(count(&columns, filter, &mut Budget::unlimited()), Ok(expected));
    }
    assert!(columns.bytes() < 150 * 70_000, "{}", columns.bytes());
}

#[test]
fn a_row_that_is_read_twice_for_its_long_integers_counts_once() {
    let mut columns = Columns::new(Arc::default());
    let copies = [r#"{"k": "a"}"#, r#"{"k": "b", "n": 89860000000000000011}"#, r#"{"k": "c", "#]
        .map(|json| RowCopy::of(0.0, json));
    let ids = ["1", "2", "3"].map(Id::new);
    columns.extend(ids.iter().zip(copies.iter().map(RowState::Stored)));
    let options =
        columns.options(&Default::default(), None, &ValueWindow::default(), &mut Budget::unlimited()).unwrap();
    let values = options.iter().flat_map(|facet| &facet.values).map(|entry| (entry.value.as_str(), entry.count));
    assert_eq!(Vec::from_iter(values), [("a", 1), ("b", 1), ("89860000000000000011", 1)]);
}

#[test]
fn a_copy_stays_as_it_was_while_the_original_changes() {
    let mut columns = columns_of([json!({"k": "a"}), json!({"k": "c"})]);
    let filter = json!({"k": {"gte": "b", "match": "?"}});
    assert_eq!(count(&columns, filter.clone(), &mut Budget::unlimited()), Ok(1));
    let copy = columns.clone();
    columns.extend([(&"0".into(), RowState::Stored(&RowCopy::of(0.0, json!({"k": "b"}))))]);
    columns.settle();
    assert_eq!(count(&columns, filter.clone(), &mut Budget::unlimited()), Ok(2));
    assert_eq!(count(&copy, filter, &mut Budget::unlimited()), Ok(1));
}

#[test]
fn the_largest_fields_go_first_and_are_known_to_be_missing() {
    let mut columns =
        columns_of((0..100).map(|number| json!({"short": number % 2, "long": format!("{number:01000}")})));
    columns.drop_largest_fields(50_000);
    assert!(columns.bytes() <= 50_000);
    assert!(columns.knows("short") && columns.knows("absent"));
    assert!(!columns.knows("long") && !columns.knows_every_field());
    assert_eq!(count(&columns, json!({"short": 1}), &mut Budget::unlimited()), Ok(50));
}

#[test]
fn an_evaluation_stops_at_its_limits() {
    let columns = columns_of((0..100).map(|number| json!({"k": format!("{number:01000}")})));
    let pattern = json!({"k": {"match": "*0?0?x*"}});
    assert_eq!(count(&columns, pattern.clone(), &mut Budget::of_work(10_000)), Err(Exceeded::Work));
    assert_eq!(count(&columns, pattern, &mut Budget::until_cancelled(Arc::new(true.into()), 0)), Err(Exceeded::Work));

    let budget = &mut Budget::until_cancelled(Arc::default(), 50_000);
    let options = columns.options(&Default::default(), None, &ValueWindow::default(), budget);
    assert_eq!(options.err(), Some(Exceeded::ReplyBytes));
}
