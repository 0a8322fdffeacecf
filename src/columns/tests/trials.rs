//! The evaluator against the model, on seeded rows and queries, with edits between the queries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::Model;
use crate::columns::{Budget, Columns, RowState, Window};
use crate::model::row::{Id, Row, RowCopy};
use crate::model::schema::{IdKind, IndexSchema};
use crate::query::order::Member;
use crate::query::{FacetQuery, OptionsQuery, Query};

const FIELDS: [&str; 8] = ["few", "money", "unique", "list", "rare", "late", "name", "absent"];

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
        let ids = rng.choice([IdKind::Signed, IdKind::Unsigned, IdKind::Text, IdKind::Parts]).unwrap();
        let schema = Arc::new(IndexSchema { ids, has_order_column: rng.bool(), ..IndexSchema::default() });
        Self { rng, size, columns: Columns::new(schema.clone()), model: Model { schema, rows: BTreeMap::new() } }
    }

    fn id(&mut self) -> String {
        let number = self.rng.u32(..self.size);
        match self.model.schema.ids {
            IdKind::Signed => (i64::from(number) - 20).to_string(),
            IdKind::Unsigned => (u64::MAX - u64::from(number)).to_string(),
            IdKind::Text => format!("an-id-that-is-Long-{number}"),
            IdKind::Parts => format!("{}:{}", i64::from(number / 3) - 5, ["a", "9", "10"][number as usize % 3]),
        }
    }

    fn value(&mut self, field: &str) -> String {
        let rng = &mut self.rng;
        match field {
            "few" => rng.choice(["红", "Red", "red", "7", "07", "2024-03"]).unwrap().into(),
            "unique" => format!("{}{}", rng.choice(["É", "e", "a very long prefix "]).unwrap(), rng.u32(..self.size)),
            "money" if rng.u8(..9) == 0 => "待定".into(),
            "money" => format!("¥{}.{}", rng.i32(-50..150), rng.choice(["5", "50"]).unwrap()),
            "name" => {
                let parts = ["长", "张", "曾", "西", "安", "吕", "啊", " ", "aab", "ab", "Ba", "b"];
                (0..rng.u8(1..6)).map(|_| rng.choice(parts).unwrap()).collect()
            }
            "late" => format!("2024/{}/{}", rng.u8(1..13), rng.u8(1..29)),
            _ => format!("{}班", rng.u8(..30)),
        }
    }

    fn document(&mut self, has_late_field: bool) -> Value {
        let mut document = json!({});
        for (field, percent) in [("few", 100), ("money", 80), ("unique", 95), ("rare", 3), ("name", 90), ("late", 90)] {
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

    fn condition(&mut self, value: &dyn Fn(&mut Self) -> String) -> Value {
        let one = value(self);
        let part: String = one.chars().skip(self.rng.usize(..3)).take(self.rng.usize(1..4)).collect();
        match self.rng.u8(..11) {
            0 => json!(one),
            1 => (0..self.rng.u8(..14)).map(|_| value(self)).collect(),
            2 => json!({"not": [one, value(self)]}),
            3 => json!({"blank": self.rng.bool()}),
            4 => json!({"contains": part}),
            5 => json!({"match": self.rng.choice([format!("{part}*"), format!("*{part}?"), one, "??".into()])}),
            6 => json!({"gt": one}),
            7 => json!({"lte": one}),
            8 => json!({"not": {"not": {"lte": one}, "blank": false}}),
            9 => json!({"not": {"contains": part, "gte": one}}),
            _ => json!({"gte": one, "lt": value(self)}),
        }
    }

    fn filter(&mut self, conditions: u8) -> Value {
        let mut filter = json!({});
        for _ in 0..conditions {
            let field = self.rng.choice(FIELDS).unwrap();
            filter[field] = self.condition(&|trial| trial.value(field));
        }
        filter
    }

    fn word(&mut self) -> String {
        let rng = &mut self.rng;
        let syllables = ["zhang", "chang", "ceng", "xi", "an", "a", "lv", "z", "c", "x", "zh"];
        match rng.u8(..4) {
            0 => (0..rng.u8(1..4)).map(|_| rng.choice(syllables).unwrap()).collect(),
            1 => (0..rng.u8(4..8)).map(|_| rng.choice(['a', 'b']).unwrap()).collect(),
            2 => rng.choice(["red", "RE", "7", "1", "班", "é", "lnog", "prefxi", "张"]).unwrap().into(),
            _ => self.value("name"),
        }
    }

    fn conditions(&mut self) -> Value {
        let count = self.rng.choice([0, 0, 1, 2]).unwrap();
        let mut query = json!({"filter": self.filter(count)});
        match self.rng.u8(..12) {
            0 | 1 => query["id"] = self.condition(&Self::id),
            2 => query["order_value"] = json!({"gte": self.rng.i8(-5..5)}),
            3 | 4 => query["any"] = json!([self.filter(1), self.filter(2)]),
            5 | 6 => query["scope"] = json!({"few": {"not": self.value("few")}}),
            _ => {}
        }
        if self.rng.u8(..5) < 2 {
            query["q"] = Vec::from_iter((0..self.rng.u8(1..3)).map(|_| self.word())).join(" ").into();
            query["fuzzy"] = (self.rng.u8(..5) > 0).into();
            query["q_fields"] = json!(self.rng.choice([None, None, Some(["name", "few", "absent"])]));
        }
        query
    }

    fn query(&mut self) -> Value {
        let mut json = self.conditions();
        let rng = &mut self.rng;
        let key_count = rng.choice([0, 1, 1, 2, 3]).unwrap();
        let key = |_| json!({"descending": rng.bool(), "field": rng.choice(FIELDS).filter(|_| rng.u8(..4) > 0)});
        json["sort"] = (0..key_count).map(key).collect();
        json["stats"] = json!([rng.choice(FIELDS)]);
        let summed = [rng.choice(FIELDS), Some("money")];
        let by_count = json!({"field": rng.choice(FIELDS), "order": "count", "limit": 3, "stats": summed});
        json["facets"] = json!([rng.choice(FIELDS), by_count]);
        json
    }

    /// Returns the query with one of its members, to go on from after the next edit.
    fn check_page(&mut self, json: Value, after: Option<Member>) -> Option<(Value, Member)> {
        let Query { listing, facets, stats, .. } = Query::from_json(&json).unwrap();
        let (filter, sort) = (&listing.filter, &listing.sort);
        let budget = &mut Budget::unlimited();

        let matching = self.model.matching(filter, None);
        let (matches, collected) = self.columns.filter_and_collect(filter, &facets, &stats, budget).unwrap();
        assert_eq!(matches.count(), matching.len(), "{json}");

        let mut members: Vec<_> = matching.iter().map(|row| self.model.member(row, filter, sort)).collect();
        members.sort();
        members.retain(|member| Some(member) > after.as_ref());
        let cursor = after.map(|member| sort.cursor_in(&member, &self.model.schema).unwrap());
        let skip = if cursor.is_some() || self.rng.bool() { 0 } else { self.rng.usize(..members.len() + 2) };
        let take = self.rng.choice([1, 20, 500]).unwrap();
        let ranked = self.columns.rank(&matches, sort, Window { after: cursor.as_ref(), skip, take }, budget).unwrap();
        let member = |&row: &usize| self.columns.member(row, matches.grade_of(row), sort, budget).unwrap();
        let found: Vec<_> = ranked.iter().map(member).collect();
        assert!(found.iter().eq(members.iter().skip(skip).take(take)), "{json} after {cursor:?} from {skip}");

        let facet =
            |facet: &FacetQuery| self.model.facet(&self.model.matching(filter, Some(&facet.field)), filter, facet);
        assert_eq!(json!(collected.facets), json!(Vec::from_iter(facets.iter().map(facet))), "{json}");
        assert_eq!(json!(collected.stats), json!(Model::stats(matching.into_iter(), &stats)), "{json}");
        self.rng.choice(members).map(|member| (json, member))
    }

    fn check_options(&mut self) {
        let mut json = self.conditions();
        json["limit"] = self.rng.choice([0, 3, 1000]).into();
        json["offset"] = self.rng.choice([0, 0, 2]).into();
        json["order"] = self.rng.choice(["natural", "count"]).into();
        json["match"] = self.rng.choice([None, None, Some("*1*"), Some("E*")]).flatten().into();
        let OptionsQuery { filter, values, .. } = OptionsQuery::from_json(&json).unwrap();

        let rows = self.model.matching(&filter, None);
        let facet = |field: &str| {
            self.model.facet(
                &rows,
                &filter,
                &FacetQuery { field: field.into(), values: values.clone(), stats: Vec::new() },
            )
        };
        let expected: Vec<_> =
            BTreeSet::from(FIELDS).into_iter().map(facet).filter(|facet| facet.distinct > 0).collect();
        let matches = self.columns.filter(&filter, &mut Budget::unlimited()).unwrap();
        let found = self.columns.options(&matches.rows, &filter, None, &values, &mut Budget::unlimited()).unwrap();
        assert_eq!(json!(found), json!(expected), "{json}");
    }

    fn run(mut self, rounds: usize) {
        self.edit(self.size, false);
        self.columns.renumber_values();
        let mut paging = None;
        for round in 0..rounds {
            if let Some((query, member)) = paging {
                self.check_page(query, Some(member));
            }
            self.check_options();
            let query = self.query();
            paging = self.check_page(query, None);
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

#[test]
fn every_word_gets_the_grade_that_trying_everything_gives() {
    let mut trial = Trial::new(7, 400);
    trial.edit(400, false);
    let mut grades = BTreeSet::new();
    for _ in 0..300 {
        let json = json!({"q": trial.word(), "q_fields": ["name"]});
        let filter = Query::from_json(&json).unwrap().listing.filter.clone();
        let matches = trial.columns.filter(&filter, &mut Budget::unlimited()).unwrap();
        grades.extend(matches.rows.ones().map(|row| matches.grade_of(row)));
        trial.check_page(json, None);
    }
    assert!((0..5).all(|grade| grades.contains(&grade)), "{grades:?}");
}
