//! Times every interface on several shapes of data, each at one and at ten times its size.
//!
//! `cargo bench` runs all of it; `cargo bench -- school=200000 wide` only some shapes, or other sizes.
//! `isolation` stands for a burst of a million rows, and a million tenants;
//! `search` for the search box and exports; `imports` for large files; `tables` for plain columns and patterns.

mod baselines;
mod imports;
mod isolation;
mod reads;
mod search;
mod shapes;
#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tables;
mod writes;

use std::time::Instant;

use indexmap::IndexMap;

use self::shapes::{SHAPES, Sheet, TEXT_SHAPES};

/// One column of the report.
#[derive(Default)]
pub struct Figures(IndexMap<&'static str, f64>);

impl Figures {
    pub fn note(&mut self, name: &'static str, value: f64) {
        eprintln!("  {name}: {value:.3}");
        self.0.insert(name, value);
    }
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * percent / 100]
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let mut columns = Vec::new();
    for shape in SHAPES {
        let sizes = |argument: &String| match argument.split_once('=') {
            Some((name, rows)) if name == shape.name => vec![rows.parse().expect("a number of rows")],
            None if argument == shape.name => vec![shape.rows, 10 * shape.rows],
            _ => Vec::new(),
        };
        for rows in if wanted.is_empty() { sizes(&shape.name.into()) } else { wanted.iter().flat_map(sizes).collect() }
        {
            let (title, mut figures) = (format!("{} {rows}", shape.name), Figures::default());
            eprintln!("{title}");
            writes::measure(&Sheet { shape, rows }, &mut figures);
            columns.push((title, figures));
        }
    }
    let is_wanted = |part: &str| wanted.is_empty() || wanted.iter().any(|argument| argument == part);
    if is_wanted("search") {
        let some_shapes = SHAPES.iter().filter(|shape| ["school", "wide", "long"].contains(&shape.name));
        for shape in some_shapes.chain(TEXT_SHAPES) {
            let sheet = Sheet { shape, rows: 10 * shape.rows };
            let mut figures = Figures::default();
            search::measure(&sheet, &mut figures);
            columns.push((format!("search {} {}", shape.name, sheet.rows), figures));
        }
    }
    if is_wanted("imports") {
        for (shape, rows) in [(&SHAPES[0], 100_000), (&SHAPES[0], 1_000_000), (&SHAPES[1], 120_000)] {
            let measured = imports::measure(&Sheet { shape, rows });
            columns.extend(measured.map(|(kind, figures)| (format!("{kind} {} {rows}", shape.name), figures)));
        }
    }
    if is_wanted("tables") {
        let layouts = tables::layouts_of(&Sheet { shape: &SHAPES[0], rows: SHAPES[0].rows });
        columns.extend(layouts.into_iter().map(|(name, figures)| (name.into(), figures)));
        columns.extend([2, 2000].map(|count| (format!("{count} tables"), tables::many_tables(count))));
    }
    if is_wanted("isolation") {
        let mut figures = Figures::default();
        isolation::bursts(&Sheet { shape: &SHAPES[0], rows: 1_000_000 }, &mut figures);
        columns.push(("burst 1000000".into(), figures));
        let mut figures = Figures::default();
        isolation::many_tenants(1_000_000, &mut figures);
        columns.push(("tenants 1000000".into(), figures));
    }

    let names: IndexMap<_, _> = columns.iter().flat_map(|(_, figures)| figures.0.clone()).collect();
    println!("| |{}", columns.iter().map(|(title, _)| format!(" {title} |")).collect::<String>());
    println!("|---|{}", "--:|".repeat(columns.len()));
    for name in names.keys() {
        let cell = |figures: &Figures| match figures.0.get(name) {
            Some(value) => format!(" {value:.*} |", [10.0, 100.0].iter().filter(|limit| value < limit).count()),
            None => " |".into(),
        };
        println!("| {name} |{}", columns.iter().map(|(_, figures)| cell(figures)).collect::<String>());
    }
}
