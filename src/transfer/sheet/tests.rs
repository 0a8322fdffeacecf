use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use serde_json::{Value, json};

use super::*;

fn documents(name: &str, bytes: &[u8], options: &SheetOptions) -> Result<Vec<Value>> {
    let directory = tempfile::tempdir().unwrap();
    let (file, mut documents) = (directory.path().join(name), Vec::new());
    std::fs::write(&file, bytes).unwrap();
    let mut keep = |reading: Reading| {
        documents.push(serde_json::from_str(&reading.document).unwrap());
        Ok(())
    };
    read(&file, options, &mut keep).map(|_| documents)
}

fn csv(text: &str) -> Result<Vec<Value>> {
    documents("a.csv", text.as_bytes(), &SheetOptions::default())
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let clean = [json!({"姓名": "张, 三", "学号": "007", "分": "1,5"}), json!({"姓名": "李四", "学号": "", "分": "2"})];
    for text in [
        "姓名,学号,分\n\"张, 三\",007,\"1,5\"\n李四,,2\n",
        "\u{FEFF}姓名,学号,分\r\n\"张, 三\",007,\"1,5\"\r\n\r\n,,\r\n李四,,2",
        "姓名;学号;分\n张, 三;007;1,5\n李四;;2\n",
        "姓名\t学号\t分\t\r张, 三\t007\t1,5\t\r李四\t\t2\t\r",
        "sep=;\n姓名;学号;分\n张, 三;007;1,5\n李四;;2\n",
        "成绩表,,\n姓名,学号,分\n\"张, 三\",007,\"1,5\"\n李四,,2\n",
        "\n成绩表\nExported on, Monday\n\n 姓名 ,学号,分\n\"张, 三\", 007 ,\"1,5\"\n李四,,2\n",
    ] {
        assert_eq!(csv(text).unwrap(), clean, "{text:?}");
    }
}

#[test]
fn no_column_is_lost_to_its_header() {
    let rows = csv("a,a,,a (2),b\n1,2,3,4,5\n").unwrap();
    assert_eq!(rows, [json!({"a": "1", "a (3)": "2", "column C": "3", "a (2)": "4", "b": "5"})]);
    assert_eq!(csv(",v\n0,x\n").unwrap(), [json!({"column A": "0", "v": "x"})]);
    assert_eq!(csv("only\na;b\nc\nd\n").unwrap()[0], json!({"only": "a;b"}));
}

#[test]
fn doubts_name_their_cause_and_the_flag() {
    for (text, expected) in [
        ("a,b;c\n1,2;3\n", "--delimiter"),
        ("name,\n1,2\n3,4\n", "--header-row"),
        ("a,b,c\r\n\r\n1,2,3\r\n1,2,3,4\r\n", "row 4 has more cells"),
        ("a,b\n1,2\n3,\"4\n5,6\n", "quote in row 3"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
    ] {
        let message = csv(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text:?}: {message}");
    }
}

#[test]
fn another_encoding_must_be_named() {
    let gbk = encoding_rs::GBK.encode("a\n安徽\n").0;
    assert!(
        documents("a.csv", &gbk, &SheetOptions::default()).unwrap_err().to_string().contains("line 2 is not UTF-8")
    );
    let options = SheetOptions { encoding: Some(encoding_rs::GBK), ..SheetOptions::default() };
    assert_eq!(documents("a.csv", &gbk, &options).unwrap(), [json!({"a": "安徽"})]);
}

#[test]
fn two_header_rows_can_be_joined() {
    let options = SheetOptions { header_rows: Some(1..=2), ..SheetOptions::default() };
    let rows = documents("a.csv", b"id,score,\n,maths,art\n1,2,3\n", &options).unwrap();
    assert_eq!(rows, [json!({"id": "1", "score / maths": "2", "score / art": "3"})]);
}

#[test]
fn cells_become_what_a_person_sees() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    let format = |code| Format::new().set_num_format(code);
    let time = |text| ExcelDateTime::parse_from_str(text).unwrap();
    sheet.write(0, 0, "A title").unwrap();
    sheet.write_row(1, 0, ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]).unwrap();
    sheet.write_row(3, 0, [19.0, 0.1 + 0.2]).unwrap();
    for (column, value, code) in [(2, 7.0, "000"), (3, 0.75, "0%"), (4, 1234.5, "#,##0.00")] {
        sheet.write_with_format(3, column, value, &format(code)).unwrap();
    }
    for (column, value, code) in
        [(5, "2024-03-01", "d/m/yy"), (6, "2024-03-01 08:30:00", "d/m/yy h:mm"), (7, "08:30:00", "h:mm")]
    {
        sheet.write_with_format(3, column, time(value), &format(code)).unwrap();
    }
    sheet.write(3, 8, true).unwrap().write(3, 9, Formula::new("NA()").set_result("#N/A")).unwrap();

    let rows = documents("a.XLSX", &workbook.save_to_buffer().unwrap(), &SheetOptions::default()).unwrap();
    let cells: Vec<_> = rows[0].as_object().unwrap().values().collect();
    assert_eq!(
        cells,
        ["19", "0.3", "007", "75%", "1234.50", "2024-03-01", "2024-03-01 08:30:00", "08:30:00", "TRUE", "#N/A"]
    );
}

#[test]
fn dates_in_any_spelling_become_iso_or_name_their_doubt() {
    let iso = [json!({"d": "2024-03-01"}), json!({"d": "n/a"}), json!({"d": "2024-01-31 08:30:00"})];
    for [first, last] in [
        ["2024/3/1", "2024/1/31 8:30"],
        ["2024年3月1日", "2024年1月31日 08:30:00"],
        ["01/03/2024", "31/01/2024 08:30"],
        ["3/1/2024", "1/31/2024 8:30 AM"],
        ["01.03.2024", "31 Jan 2024 08:30"],
    ] {
        assert_eq!(csv(&format!("d\n{first}\nn/a\n{last}\n")).unwrap(), iso, "{first}");
    }
    assert!(csv("d\n01/03/2024\n").unwrap_err().to_string().contains("01/03/2024 in row 2"));
    assert_eq!(csv("v\n1.2.2024\n1.2.3\nnext\n").unwrap()[0], json!({"v": "1.2.2024"}));
    for (dates, expected) in [(Dates::DayFirst, "2024-03-01"), (Dates::Keep, "01/03/2024")] {
        let options = SheetOptions { dates: Some(dates), ..SheetOptions::default() };
        assert_eq!(documents("a.csv", b"d\n01/03/2024\n", &options).unwrap(), [json!({"d": expected})]);
    }
}

#[test]
fn empty_sheets_are_passed_over_and_a_second_full_one_is_a_doubt() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet();
    workbook.add_worksheet().write_column(0, 0, ["a", "b"]).unwrap();
    let read =
        |workbook: &mut Workbook| documents("a.xlsx", &workbook.save_to_buffer().unwrap(), &SheetOptions::default());
    assert_eq!(read(&mut workbook).unwrap(), [json!({"a": "b"})]);
    workbook.add_worksheet().write(0, 0, "notes").unwrap();
    assert!(read(&mut workbook).unwrap_err().to_string().contains(r#"--sheet one of ["Sheet2", "Sheet3"]"#));
}
