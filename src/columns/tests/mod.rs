mod model;
mod trials;
#[path = "../../../tests/it/support/words.rs"]
mod words;

use serde_json::{Value, json};

use super::*;
use crate::model::schema::IdKind;
use crate::query::{Query, ValueWindow};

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
    Ok(columns.filter(&query.listing.filter, budget)?.count())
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
    let options = columns
        .options(&columns.stored, &Default::default(), None, &ValueWindow::default(), &mut Budget::unlimited())
        .unwrap();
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
    let options = columns.options(&columns.stored, &Default::default(), None, &ValueWindow::default(), budget);
    assert_eq!(options.err(), Some(Exceeded::ReplyBytes));
}
