//! What an xlsx sheet says besides its cells. The merges stand at its end, so this takes a pass of its own.

use std::collections::BTreeSet;

use quick_xml::events::{BytesStart, Event};

use super::archive::Archive;
use super::xml::{attribute, is_true, parsed};
use super::{Hidden, unreadable};
use crate::error::Result;
use crate::model::upload::MAX_COLUMNS;
use crate::transfer::sheet::line::Merge;

/// A row's number, from 1, and a column, from 0.
pub type Place = (u64, usize);

#[derive(Default)]
pub struct Facts {
    /// Each with the number of its first row, in that order.
    pub merges: Vec<(u64, Merge)>,
    pub hidden: Hidden,
    pub unsaved_formulas: BTreeSet<Place>,
}

/// The cell that is being read.
#[derive(Default)]
struct Cell {
    has_formula: bool,
    /// Its value may then be empty.
    is_text: bool,
    is_in_value: bool,
    value: String,
}

pub fn read(archive: &mut Archive, sheet: &str) -> Result<Facts> {
    let Listing { part, must_be_calculated } = look_up(archive, sheet)?;
    let mut xml = archive.xml(&part)?;
    let mut facts = Facts::default();
    // Programs that cannot calculate save 0 for every formula, and ask Excel to do it.
    let mut zeros = must_be_calculated.then(Vec::new);
    let mut row = 0;
    let mut next_column = 0;
    let mut cell = Cell::default();
    while let Some(event) = xml.next()? {
        match event {
            Event::Start(element) => match element.local_name().as_ref() {
                "row" => {
                    row = parsed(&element, "r").unwrap_or(row + 1);
                    next_column = 0;
                    facts.hidden.rows.extend(is_true(&element, "hidden").then_some(row));
                }
                "c" => {
                    let named = attribute(&element, "r").and_then(|name| place_of(&name));
                    next_column = 1 + named.map_or(next_column, |(_, column)| column);
                    let is_text = attribute(&element, "t").is_some_and(|kind| kind == "str" || kind == "inlineStr");
                    cell = Cell { is_text, ..Cell::default() };
                }
                "f" => cell.has_formula = true,
                "v" => cell.is_in_value = true,
                "col" if is_true(&element, "hidden") => facts.hidden.columns.extend(columns_of(&element)),
                "mergeCell" => facts.merges.extend(attribute(&element, "ref").and_then(|range| merge_of(&range))),
                _ => {}
            },
            Event::Text(text) if cell.has_formula && cell.is_in_value => cell.value.push_str(&text.xml10_content()),
            Event::End(element) if cell.has_formula && element.local_name().as_ref() == "c" => {
                let place = (row, next_column.saturating_sub(1));
                match cell.value.trim() {
                    "" if !cell.is_text => _ = facts.unsaved_formulas.insert(place),
                    "0" => zeros.iter_mut().for_each(|zeros| zeros.push(place)),
                    _ => zeros = None,
                }
            }
            _ => {}
        }
    }
    facts.unsaved_formulas.extend(zeros.into_iter().flatten());
    facts.merges.sort_by_key(|&(row, _)| row);
    Ok(facts)
}

/// What the workbook says about a sheet.
struct Listing {
    /// The end of its name in the archive.
    part: String,
    must_be_calculated: bool,
}

fn look_up(archive: &mut Archive, sheet: &str) -> Result<Listing> {
    let mut relation = None;
    let mut must_be_calculated = false;
    for_each_element(archive, "workbook.xml", |element| match element.local_name().as_ref() {
        "sheet" if attribute(element, "name").is_some_and(|name| name == sheet) => {
            relation = attribute(element, "id").map(String::from);
        }
        "calcPr" => must_be_calculated = is_true(element, "fullCalcOnLoad"),
        _ => {}
    })?;
    let mut part = None;
    for_each_element(archive, "workbook.xml.rels", |element| {
        if relation.is_some() && attribute(element, "Id").as_deref() == relation.as_deref() {
            part = attribute(element, "Target").map(|target| target.trim_start_matches(['.', '/']).to_owned());
        }
    })?;
    Ok(Listing { part: part.ok_or_else(|| unreadable("a sheet has no part"))?, must_be_calculated })
}

fn for_each_element(archive: &mut Archive, part: &str, mut visit: impl FnMut(&BytesStart<'_>)) -> Result<()> {
    let mut xml = archive.xml(part)?;
    while let Some(event) = xml.next()? {
        if let Event::Start(element) = event {
            visit(&element);
        }
    }
    Ok(())
}

fn columns_of(element: &BytesStart<'_>) -> std::ops::Range<usize> {
    let first: usize = parsed(element, "min").unwrap_or(1);
    first.saturating_sub(1)..parsed(element, "max").unwrap_or(first).min(MAX_COLUMNS)
}

/// Reads a range such as `B2:G3`.
fn merge_of(range: &str) -> Option<(u64, Merge)> {
    let (first, last) = range.split_once(':')?;
    let (top, left) = place_of(first)?;
    let (bottom, right) = place_of(last)?;
    Some((top, Merge { column: left, width: right.checked_sub(left)? + 1, height: bottom.checked_sub(top)? + 1 }))
}

/// Reads a cell's name, such as `B2`.
fn place_of(name: &str) -> Option<Place> {
    let (letters, digits) = name.split_at(name.bytes().take(3).take_while(u8::is_ascii_uppercase).count());
    let column = letters.bytes().fold(0, |column, letter| 26 * column + usize::from(letter - b'A') + 1);
    Some((digits.parse::<u32>().ok()?.into(), column.checked_sub(1)?))
}
