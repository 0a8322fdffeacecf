//! The data: seeded, with text cells as an import gives them. Every shape has the fields `half` and `group`.

use fastrand::Rng;
use serde_json::Value;

pub struct Shape {
    pub name: &'static str,
    /// At the smaller size.
    pub rows: usize,
    pub tenants: usize,
    cells: fn(&mut Rng) -> Vec<String>,
}

pub const GROUPS: usize = 31;

pub const SHAPES: &[Shape] = &[
    Shape { name: "school", rows: 100_000, tenants: 1, cells: school },
    Shape { name: "orders", rows: 12_000, tenants: 1, cells: orders },
    Shape { name: "tiny", rows: 100, tenants: 1, cells: school },
    Shape { name: "tenants", rows: 20_000, tenants: 10_000, cells: school },
    Shape {
        name: "wide",
        rows: 1000,
        tenants: 1,
        cells: |rng| (0..198).map(|column| rng.u32(..2 + column).to_string()).collect(),
    },
    Shape {
        name: "unique",
        rows: 10_000,
        tenants: 1,
        cells: |rng| (0..8).map(|_| format!("{:016x}", rng.u64(..))).collect(),
    },
    Shape { name: "long", rows: 2000, tenants: 1, cells: |rng| vec![han(rng, 1300, 3000), han(rng, 3, 50)] },
];

/// Only searched and exported, beside some of the others.
pub const TEXT_SHAPES: &[Shape] = &[
    Shape { name: "contacts", rows: 100_000, tenants: 1, cells: contacts },
    Shape { name: "prose", rows: 2000, tenants: 1, cells: |rng| vec![latin(rng, 500)] },
];

/// A Latin name, an e-mail address and a Chinese street address, each a value of its own in most rows.
fn contacts(rng: &mut Rng) -> Vec<String> {
    vec![latin(rng, 2), format!("{}{}@example.com", latin(rng, 1), rng.u32(..1000)), han(rng, 12, 3000)]
}

/// Words of two to four syllables.
fn latin(rng: &mut Rng, words: usize) -> String {
    const SYLLABLES: [&str; 16] =
        ["mar", "tin", "son", "el", "la", "ber", "an", "ro", "vic", "de", "ka", "li", "sch", "mo", "ne", "ur"];
    let mut word = |_| (0..rng.u8(2..5)).map(|_| SYLLABLES[rng.usize(..16)]).collect::<String>();
    Vec::from_iter((0..words).map(&mut word)).join(" ")
}

/// With `half` and `group`, ten cells: one unique, one nearly so, and eight with 2 to 300 values.
fn school(rng: &mut Rng) -> Vec<String> {
    let common = [300, 8, 60, 50, 101, 101].map(|values| rng.u32(..values).to_string());
    [han(rng, 3, 50), format!("S{:010}", rng.u64(..10_000_000_000))].into_iter().chain(common).collect()
}

/// With `half` and `group`, fourteen cells as in an order book. Five have a value of their own in most rows.
fn orders(rng: &mut Rng) -> Vec<String> {
    let day = |rng: &mut Rng| format!("{}/{}/{}", rng.u32(2021..2025), rng.u8(1..13), rng.u8(1..29));
    vec![
        han(rng, 3, 50),
        format!("3401022000{:08}", rng.u32(..100_000_000)),
        format!("¥{}.{:02}", rng.u32(..20_000), rng.u8(..100)),
        format!("{} {}:{:02}", day(rng), rng.u8(..24), rng.u8(..60)),
        han(rng, 12, 3000),
        day(rng),
        format!("{}%", rng.u8(..101)),
        format!("{}班", rng.u8(1..61)),
        han(rng, 2, 20),
        han(rng, 1, 5),
        rng.u32(1..500).to_string(),
        format!("SKU-{}", rng.u32(..3000)),
    ]
}

fn han(rng: &mut Rng, length: usize, alphabet: u32) -> String {
    (0..length).filter_map(|_| char::from_u32(0x4E00 + rng.u32(..alphabet))).collect()
}

pub struct Sheet {
    pub shape: &'static Shape,
    pub rows: usize,
}

pub struct Line {
    pub id: usize,
    pub tenant: usize,
    pub cells: Vec<(String, String)>,
}

impl Line {
    pub fn json(&self) -> Value {
        self.cells.iter().cloned().collect()
    }
}

impl Sheet {
    /// A thousand at a time.
    pub fn batches(&self) -> impl Iterator<Item = Vec<Line>> {
        let mut rng = Rng::with_seed(7);
        let mut lines = (1..=self.rows).map(move |id| {
            let shared =
                [("half".into(), rng.u8(..2).to_string()), ("group".into(), format!("g{}", rng.usize(..GROUPS)))];
            let own =
                (self.shape.cells)(&mut rng).into_iter().enumerate().map(|(column, cell)| (format!("c{column}"), cell));
            Line { id, tenant: 1 + id % self.shape.tenants, cells: shared.into_iter().chain(own).collect() }
        });
        std::iter::from_fn(move || {
            Some(lines.by_ref().take(1000).collect::<Vec<_>>()).filter(|batch| !batch.is_empty())
        })
    }

    /// Microseconds a row.
    pub fn per_row(&self, seconds: f64) -> f64 {
        seconds * 1e6 / self.rows as f64
    }

    /// The slower figures are taken on one shape only.
    pub fn is_main(&self) -> bool {
        self.shape.name == "school"
    }
}
