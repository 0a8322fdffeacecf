use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;

fn xlsx(write: impl FnOnce(&mut Worksheet)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    write(workbook.add_worksheet());
    workbook.save_to_buffer().unwrap()
}

fn zipped(name: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(name, SimpleFileOptions::default()).unwrap();
    archive.write_all(content).unwrap();
    archive.finish().unwrap().into_inner()
}

/// The reader goes by local names, so the prefixes are left out.
fn ods(rows: &str) -> Vec<u8> {
    let hidden = r#"<style name="h"><table-properties display="false"/></style>"#;
    let other = r#"<table name="old" style-name="h"><table-row><table-cell><p>x</p></table-cell></table-row></table>"#;
    zipped("content.xml", format!(r#"<doc>{hidden}{other}<table name="a&amp;b">{rows}</table></doc>"#).as_bytes())
}

#[test]
fn a_number_is_stored_as_shown_only_if_that_reads_back() {
    for (value, format, expected) in [
        (19.0, "General", "19"),
        (0.1 + 0.2, "General", "0.3"),
        (7.0, "000", "007"),
        (1234.5, "#,##0.00", "1,234.50"),
        (-1234.5, "\"¥\"#,##0.00;\"¥\"\\-#,##0.00", "¥-1,234.50"),
        (-20.0, "0.00;(0.00)", "(20.00)"),
        (-20.0, "0.00;[Red]0.00", "-20"),
        (59.5, "0_ ", "59.5"),
        (13_800_000_000.0, "0.00E+00", "13800000000"),
        (0.75, "0%", "75%"),
        (0.0957, "0%", "9.57%"),
        (5.0, r#"0"%""#, "5%"),
        (5.0, r#"0"万""#, "5"),
        (5_400_000.0, "#,##0,", "5400000"),
        (0.0, "0;-0;-", "0"),
        (3.0, ";;;", "3"),
        (0.375, "h:mm", "09:00:00"),
        (5.25, "[h]:mm", "126:00:00"),
        (1.5, "h:mm", "36:00:00"),
        (62.35 / 86_400.0, "mm:ss.00", "00:01:02.350"),
    ] {
        let sheet = xlsx(|sheet| {
            let sheet = sheet.write(0, 0, "n").unwrap();
            sheet.write_with_format(1, 0, value, &Format::new().set_num_format(format)).unwrap();
        });
        assert_eq!(outline(sheet), format!("n; {expected}"), "{value} as {format}");
    }
}

#[test]
fn other_cells_become_what_a_person_sees() {
    let sheet = xlsx(|sheet| {
        let date = Format::new().set_num_format("d/m/yy");
        sheet.write(0, 0, "A title").unwrap().write_row(1, 0, ["a", "b", "c", "d"]).unwrap();
        for (column, time) in [(0, "2024-03-01"), (1, "2024-03-01 08:30:00")] {
            sheet.write_with_format(3, column, ExcelDateTime::parse_from_str(time).unwrap(), &date).unwrap();
        }
        sheet.write(3, 2, true).unwrap().write(3, 3, Formula::new("NA()").set_result("#N/A")).unwrap();
    });
    assert_eq!(outline(sheet), "a|b|c|d; 2024-03-01|2024-03-01 08:30:00|TRUE|#N/A");
}

#[test]
fn a_formula_without_a_saved_value_is_refused_unless_its_row_is_left_out() {
    let ending_with = |label: &str, result: &str| {
        xlsx(|sheet| {
            sheet.write_column(0, 0, ["名", "甲", label]).unwrap().write_column(0, 1, ["量", "2"]).unwrap();
            sheet.write(2, 1, Formula::new("B2").set_result(result)).unwrap();
        })
    };
    assert!(outline(ending_with("乙", "")).starts_with("the formula in B3 has no saved value"));
    assert_eq!(outline(ending_with("乙", "2")), "名|量; 甲|2; 乙|2");
    assert_eq!(outline(ending_with("合计", "")), "名|量; 甲|2");
}

#[test]
fn hidden_rows_and_columns_are_read_and_noted() {
    let sheet = xlsx(|sheet| {
        sheet.write_row_matrix(0, 0, [["a", "b"], ["1", "2"], ["3", "4"]]).unwrap();
        sheet.set_row_hidden(2).unwrap().set_row_hidden(9).unwrap().set_column_range_hidden(1, 30).unwrap();
        sheet.write(1_048_575, 16_383, " ").unwrap();
    });
    assert_eq!(outline(&sheet), "a|b; 1|2; 3|4");
    assert_eq!(notes(&sheet), ["hidden rows were read too: 3", "hidden columns were read too: B"]);
}

#[test]
fn empty_sheets_are_passed_over_and_a_second_full_one_is_a_doubt() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet();
    workbook.add_worksheet().write_column(0, 0, ["a", "b"]).unwrap();
    assert_eq!(outline(workbook.save_to_buffer().unwrap()), "a; b");
    workbook.add_worksheet().write(0, 0, "notes").unwrap();
    assert!(outline(workbook.save_to_buffer().unwrap()).ends_with("[sheet: Sheet2 Sheet3]"));
}

#[test]
fn ods_has_formats_merges_and_repeats_and_a_stray_cell_costs_nothing() {
    let rows = r#"<table-column number-columns-repeated="4"/><table-column visibility="collapse"/>
        <table-row><table-cell><p>k</p></table-cell><table-cell><p>n</p></table-cell><table-cell><p>t</p></table-cell>
            <table-cell><p>x</p></table-cell><table-cell><p>y</p></table-cell></table-row>
        <table-row>
            <table-cell number-rows-spanned="3"><annotation><p>no</p></annotation><p>a<s c="2"/><span>&lt;</span></p><p>b</p></table-cell>
            <table-cell value-type="percentage" value="0.095"><p>9,5 %</p></table-cell>
            <table-cell value-type="time" time-value="PT126H30M00S"><p>126:30</p></table-cell>
            <table-cell value-type="float" value="7" number-columns-repeated="2"><p>007</p></table-cell>
        </table-row>
        <table-row number-rows-repeated="2"><covered-table-cell><p>old</p></covered-table-cell>
            <table-cell value-type="currency" value="9"><p>¥9.00</p></table-cell>
            <table-cell value-type="date" date-value="2024-03-01T00:00:00"><p>1.3.24</p></table-cell></table-row>
        <table-row number-rows-repeated="1048000"><table-cell number-columns-repeated="16384"/></table-row>
        <table-row><table-cell number-columns-repeated="16383"/><table-cell><p><s/></p></table-cell></table-row>"#;
    let later = "a  <\nb|¥9.00|2024-03-01||";
    assert_eq!(outline(ods(rows)), format!("k|n|t|x|y; a  <\nb|9.5%|126:30:00|007|007; {later}; {later}"));
    assert_eq!(notes(ods(rows)), ["hidden columns were read too: E"]);
}

#[test]
fn a_small_file_that_stands_for_a_huge_one_is_refused() {
    let wide = format!(
        r#"<table-row><table-cell number-columns-repeated="16000"><p>{}</p></table-cell></table-row>"#,
        "a".repeat(5000)
    );
    assert!(outline(ods(&wide)).starts_with("row 1 has more than 64 MiB"));

    let cell = |repeat: &str, text: &str| format!("<table-cell {repeat}><p>{text}</p></table-cell>");
    let banner = cell("", "a") + &cell(r#"number-columns-spanned="16000""#, &"b".repeat(300));
    let options = SheetOptions { header_rows: Some(1..=1), ..SheetOptions::default() };
    assert!(outline_with(ods(&format!("<table-row>{banner}</table-row>")), &options).contains("4 MiB"));
    let full = cell(r#"number-columns-repeated="16000""#, "c");
    let options = SheetOptions { header_rows: Some(900..=900), ..SheetOptions::default() };
    let rows = format!(r#"<table-row number-rows-repeated="1000">{full}</table-row>"#);
    assert!(outline_with(ods(&rows), &options).contains("down to the header"));
    assert!(outline(ods(&" ".repeat(65 << 20))).starts_with("a cell has more than 64 MiB"));

    let mut bomb = zipped("xl/sharedStrings.xml", b"<sst/>");
    let entry = bomb.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(600_u32 << 20).to_le_bytes());
    assert!(outline(bomb).contains("512 MiB of distinct text"));
}
