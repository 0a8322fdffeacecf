//! Seeded rows, changes and queries.

use fastrand::Rng;
use serde_json::{Value, json};

use super::mysql::{insert_sql, quote};

const COLOURS: [&str; 6] = ["red", "Red", "绿", "a:b", "07", "7"];

pub fn few() -> Vec<Value> {
    vec![json!({"省份": "安徽", "分": "87"}), json!({"省份": "安徽", "分": "80"}), json!({"省份": "湖北", "分": "80"})]
}

/// Common and rare values, numbers and dates in several spellings beside text, lists, nesting and blanks.
pub fn rows(count: usize, rng: &mut Rng) -> Vec<Value> {
    let row = |_| {
        let mut row = json!({
            "half": rng.bool(),
            "colour": COLOURS[rng.usize(..6)],
            "size": size(rng),
            "name": format!("{}{}", rng.choice(["张", "王", "Lí", "ｌｉ", "1", "Martin ", "张王"]).unwrap(), rng.u32(..3000)),
            "tags": (0..rng.u8(..4)).map(|_| rng.u8(..30)).collect::<Vec<_>>(),
            "at": {"day": day(rng)},
        });
        if rng.u8(..4) == 0 {
            row[rng.choice(["colour", "size", "name", "at"]).unwrap()] = rng.choice([json!(null), json!(" ")]).unwrap();
        }
        row
    };
    (0..count).map(row).collect()
}

fn size(rng: &mut Rng) -> Value {
    let size = f64::from(rng.i32(-20..100)) / 2.0;
    match rng.u8(..10) {
        0 => json!("缺考"),
        1 | 2 => json!(format!("¥{size:.2}")),
        _ => json!(size),
    }
}

fn day(rng: &mut Rng) -> String {
    let day = rng.u8(1..29);
    if rng.bool() { format!("2024-03-{day:02}") } else { format!("2024/3/{day} {}:30", rng.u8(..24)) }
}

/// One statement on `sheet_rows`, for tenants 0 to 2.
pub fn change(rng: &mut Rng) -> String {
    let some = format!("WHERE CRC32(id) % 701 = {}", rng.u32(..701));
    match rng.u8(..12) {
        0..4 => insert_sql(&rng.u8(..3).to_string(), &rows(rng.usize(1..6), rng)),
        4..6 => format!("UPDATE sheet_rows SET details = {} {some}", quote(&rows(1, rng)[0].to_string())),
        6 => format!("UPDATE sheet_rows SET details = JSON_SET(details, '$.size', {}) {some}", rng.u8(..50)),
        7 => format!("UPDATE sheet_rows SET tenant_id = {} {some}", rng.u8(..3)),
        8 => format!("BEGIN; DELETE FROM sheet_rows {some}; ROLLBACK"),
        9 => "DELETE FROM sheet_rows ORDER BY id DESC LIMIT 2".into(),
        _ => format!("DELETE FROM sheet_rows {some}"),
    }
}

/// With one of these numbers of conditions.
fn filter(rng: &mut Rng, lengths: &[usize]) -> Value {
    let mut conditions = vec![
        ("half", json!(rng.bool())),
        ("colour", json!(COLOURS[rng.usize(..6)])),
        ("colour", json!({"not": COLOURS[rng.usize(..6)]})),
        ("tags", json!([rng.u8(..30), rng.u8(..30)])),
        ("tags", json!({"gt": rng.u8(..20), "lte": rng.u8(10..30)})),
        ("size", json!({"gte": rng.i32(-10..30)})),
        ("size", json!({"blank": rng.bool()})),
        ("name", json!({"match": rng.choice(["张1*", "LI2*", "*9", "1?1*", "王??"]).unwrap()})),
        ("name", json!({"contains": rng.u8(..100)})),
        ("at.day", json!({rng.choice(["lt", "lte", "gt"]).unwrap(): format!("2024-03-{:02}", rng.u8(1..29))})),
        ("size", json!({"not": {"gte": rng.i32(-10..30), "lt": 40}})),
        ("absent", json!({"blank": true})),
    ];
    rng.shuffle(&mut conditions);
    conditions.truncate(*rng.choice(lengths).unwrap());
    conditions.into_iter().collect()
}

fn sort_key(rng: &mut Rng) -> Value {
    let fields = [None, None, Some("size"), Some("name"), Some("tags"), Some("half"), Some("at.day")];
    json!({"descending": rng.bool(), "field": rng.choice(fields).unwrap()})
}

fn words(rng: &mut Rng) -> String {
    let words = ["张", "zhang", "zw", "wa", "LI", "red", "matrin", "ture", "flase", "1", "7", "2024/3/1", "缺考", "qk"];
    Vec::from_iter((0..rng.u8(1..3)).map(|_| rng.choice(words).unwrap())).join(" ")
}

pub fn query(rng: &mut Rng) -> Value {
    let mut query = json!({"filter": filter(rng, &[0, 0, 1, 1, 2, 3])});
    let sort = if rng.u8(..3) == 0 { (0..rng.u8(2..4)).map(|_| sort_key(rng)).collect() } else { sort_key(rng) };
    let with_sums =
        json!({"field": rng.choice(["tags", "colour"]), "order": "count", "limit": 4, "stats": ["size", "tags"]});
    let (start, place) = if rng.bool() { ("page", rng.choice([2, 3, 11, 60])) } else { ("offset", rng.choice(0..300)) };
    let extras = [
        (10, "id", json!({"match": format!("*{}", rng.u8(..10))})),
        (5, "id", json!([rng.u32(..500), rng.u32(..500), "007"])),
        (10, "order_value", json!({"gte": rng.u32(..20), "lt": rng.u32(10..4000)})),
        (60, "sort", sort),
        (35, "q", json!(words(rng))),
        (20, "q_fields", json!(["name", "size", "tags"])),
        (20, "fuzzy", json!(false)),
        (20, "any", json!([filter(rng, &[1]), filter(rng, &[1, 2])])),
        (20, "scope", filter(rng, &[1])),
        (20, "fields", json!(["name", "at", "absent"])),
        (20, "stats", json!(["size", "name"])),
        (40, start, json!(place)),
        (40, "page_size", json!(rng.choice([1, 7, 50, 1000]).unwrap())),
        (30, "facets", json!([rng.choice(["colour", "name", "size", "at.day", "absent"]).unwrap(), with_sums])),
    ];
    for (percent, name, value) in extras {
        if rng.u8(..100) < percent {
            query[name] = value;
        }
    }
    query
}
