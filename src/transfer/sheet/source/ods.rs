//! OpenDocument spreadsheets, a row at a time.
//!
//! The format writes a run of equal rows or cells once, with a count. A reader that builds the whole grid needs
//! gigabytes for one stray cell, which is why this one is here.

use std::io::BufRead;

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::archive::Archive;
use super::xml::{Xml, attribute, parsed};
use super::{Book, Hidden, HiddenCells, SheetName, cell, gives_a_row, unreadable};
use crate::error::Result;
use crate::model::HashSet;
use crate::model::document::MAX_BYTES;
use crate::model::upload::MAX_COLUMNS;
use crate::transfer::sheet::line::{Line, Merge, Take, UNSAVED_FORMULA};

const CONTENT: &str = "content.xml";

pub struct Ods(pub Archive);

impl Book for Ods {
    fn sheets(&mut self) -> Result<Vec<SheetName>> {
        let mut xml = self.0.xml_named(CONTENT)?;
        let mut style = String::new();
        let mut hidden_styles = HashSet::default();
        let mut sheets = Vec::new();
        while let Some(event) = xml.next()? {
            let Event::Start(element) = event else { continue };
            let text = |name| attribute(&element, name).unwrap_or_default().into_owned();
            match element.local_name().as_ref() {
                "style" => style = text("name"),
                "table-properties" if text("display") == "false" => _ = hidden_styles.insert(style.clone()),
                "table" => {
                    sheets.push(SheetName {
                        name: text("name"),
                        is_visible: !hidden_styles.contains(&text("style-name")),
                    });
                }
                _ => {}
            }
        }
        Ok(sheets)
    }

    fn has_cells(&mut self, sheet: &str) -> Result<bool> {
        gives_a_row(|take| self.read(sheet, take))
    }

    fn read(&mut self, sheet: &str, take: Take<'_>) -> Result<Vec<String>> {
        let mut xml = self.0.xml_named(CONTENT)?;
        while let Some(event) = xml.next()? {
            let Event::Start(element) = event else { continue };
            if element.local_name().as_ref() == "table" && attribute(&element, "name").unwrap_or_default() == sheet {
                return read_table(&mut xml, take);
            }
        }
        Err(unreadable("a sheet is missing"))
    }
}

fn read_table(xml: &mut Xml<impl BufRead>, take: Take<'_>) -> Result<Vec<String>> {
    let mut hidden = Hidden::default();
    let mut hidden_cells = HiddenCells::default();
    let mut columns = 0;
    let mut rows: u64 = 0;
    loop {
        let element = match xml.next()?.ok_or_else(ends_early)? {
            Event::End(element) if element.local_name().as_ref() == "table" => return Ok(hidden_cells.notes()),
            Event::Start(element) => element,
            _ => continue,
        };
        let is_hidden = attribute(&element, "visibility").is_some_and(|visibility| visibility != "visible");
        match element.local_name().as_ref() {
            "table-column" => {
                let end = MAX_COLUMNS.min(columns + count(&element, "number-columns-repeated"));
                hidden.columns.extend((columns..end).filter(|_| is_hidden));
                columns = end;
            }
            "table-row" => {
                let first = rows + 1;
                rows += count(&element, "number-rows-repeated") as u64;
                let line = read_row(xml, first)?;
                for number in (first..=rows).take_while(|_| !line.cells.is_empty()) {
                    let mut line = line.clone();
                    line.number = number;
                    hidden.rows = is_hidden.then_some(number).into_iter().collect();
                    hidden_cells.add(&line, &hidden);
                    line.give_to(take)?;
                }
            }
            _ => {}
        }
    }
}

fn read_row(xml: &mut Xml<impl BufRead>, number: u64) -> Result<Line> {
    let mut line = Line::new(number);
    let mut column = 0;
    loop {
        let element = match xml.next()?.ok_or_else(ends_early)? {
            Event::End(_) => return Ok(line),
            Event::Start(element) => element.into_owned(),
            _ => continue,
        };
        let shown = read_shown_text(xml)?;
        let repeats = count(&element, "number-columns-repeated");
        // A cell that a merge covers may still have the text that it had before.
        let text = if element.local_name().as_ref() == "table-cell" { text_of(&element, shown) } else { String::new() };
        for place in (column..column + repeats).take_while(|_| !text.is_empty()) {
            line.set(place, text.clone())?;
        }
        let width = count(&element, "number-columns-spanned");
        let height = count(&element, "number-rows-spanned") as u64;
        if width > 1 || height > 1 {
            line.merges.push(Merge { column, width, height });
        }
        column += repeats;
    }
}

/// Reads to the end of a cell. Nothing if it has no paragraph. Comments and drawings are passed over.
fn read_shown_text(xml: &mut Xml<impl BufRead>) -> Result<Option<String>> {
    let mut shown: Option<String> = None;
    let mut depth = 0;
    let mut is_in_paragraph = false;
    loop {
        let text = match xml.next()?.ok_or_else(ends_early)? {
            Event::End(_) if depth == 0 => return Ok(shown),
            Event::End(_) => {
                depth -= 1;
                is_in_paragraph &= depth > 0;
                continue;
            }
            Event::Start(element) => {
                depth += 1;
                is_in_paragraph |= depth == 1 && element.local_name().as_ref() == "p";
                match element.local_name().as_ref() {
                    "p" | "line-break" => "\n".into(),
                    "tab" => "\t".into(),
                    "s" => " ".repeat(count(&element, "c").min(MAX_COLUMNS)),
                    _ => continue,
                }
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(name) => {
                unescape(&format!("&{};", name.xml10_content())).map_err(unreadable)?.into_owned()
            }
            _ => continue,
        };
        // The row is refused past this length, so no more is needed.
        if is_in_paragraph && shown.as_ref().is_none_or(|shown| shown.len() <= 2 * MAX_BYTES) {
            shown.get_or_insert_default().push_str(&text);
        }
    }
}

fn text_of(element: &BytesStart<'_>, shown: Option<String>) -> String {
    let value = |name| attribute(element, name).unwrap_or_default();
    let kind = value("value-type");
    let shown = match shown {
        None if kind.is_empty() && !value("formula").is_empty() => return UNSAVED_FORMULA.into(),
        shown => cell::clean(&shown.unwrap_or_else(|| value("string-value").into_owned())),
    };
    match (&*kind, parsed(element, "value")) {
        // Python writes 19 as `19.0`, which a spreadsheet shows only under a style.
        ("float", Some(number)) if shown.ends_with(".0") && value("style-name").is_empty() => {
            cell::number(number, "", false)
        }
        ("float" | "currency" | "percentage", Some(number)) => cell::number(number, &shown, kind == "percentage"),
        ("date", _) => cell::iso_moment(&value("date-value")),
        ("time", _) => cell::iso_duration(&value("time-value")),
        ("boolean", _) => value("boolean-value").to_uppercase(),
        _ => shown,
    }
}

/// 1 unless the element says otherwise.
fn count(element: &BytesStart<'_>, name: &str) -> usize {
    parsed::<u32>(element, name).map_or(1, |count| count.max(1) as usize)
}

fn ends_early() -> crate::Error {
    unreadable("it ends in the middle of a sheet")
}
