use serde_json::json;

use super::*;

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let clean = [json!({"姓名": "张, 三", "学号": "007", "分": "1.5"}), json!({"姓名": "李四", "学号": "", "分": "2"})];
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
fn doubts_name_their_cause_and_what_settles_them() {
    for (text, expected) in [
        ("a,b;c\n1,2;3\n", "[delimiter: , ;]"),
        ("name,\n1,2\n3,4\n", "[header_row: 1 2 1-2]"),
        ("id,score,\n,maths,art\n1,2,3\n", "[header_row: 1-2 1]"),
        ("a,b,c\r\n\r\n1,\"2\r\n\",3\r\n1,2,3,4", "row 4 has more cells"),
        ("\na,b,c\n\n1,\"2\n\",3\n1,2,3,4\n", "row 5 has more cells"),
        ("\"a\nb\",c,d\r\n1,2,3\r\n\r\n4,5,6,7\r\n", "row 4 has more cells"),
        ("a,b\n1,2\n3,\"4\n5,6\n", "quote in row 3"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ("\u{FEFF} <HTML><table><tr><td>a", "an HTML page"),
        ("<?xml version=\"1.0\"?>\n<Workbook>", "an XML document"),
        ("%PDF-1.7", "a PDF file"),
        ("PK\x03\x04 broken", "not a readable workbook"),
    ] {
        assert!(outline(text).contains(expected), "{text:?}: {}", outline(text));
    }
}

#[test]
fn lines_that_stray_quotes_have_joined_are_named() {
    assert_eq!(notes("a,b\n\"5 inch,2\nx,3\n\"y\",4\n"), ["a stray quote may have joined several lines in row 2"]);
    assert_eq!(notes("a,b\n\"one, two\n\"\"three\"\"\",4\n"), [""; 0]);
}

#[test]
fn another_encoding_must_be_named_or_marked() {
    let gbk = encoding_rs::GBK.encode("a\n安徽\n").0;
    assert!(outline(&gbk).starts_with("row 2 is not UTF-8 text [encoding: gbk big5 "));
    let options = SheetOptions { encoding: Some(encoding_rs::GBK), ..SheetOptions::default() };
    assert_eq!(outline_with(&gbk, &options), "a; 安徽");
    assert!(outline_with(b"a\n\x81\n", &options).starts_with("row 2 is not GBK text"));
    let utf16: Vec<_> = "\u{FEFF}a\tb\r\n安\t徽".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(outline(utf16), "a|b; 安|徽");
    assert_eq!(outline("a\nx\u{FFFD}"), "a; x\u{FFFD}");
}

#[test]
fn two_header_rows_can_be_joined() {
    let options = SheetOptions { header_rows: Some(1..=2), ..SheetOptions::default() };
    let rows = documents(b"id,score,\n,maths,art\n1,2,3\n", &options).unwrap();
    assert_eq!(rows, [json!({"id": "1", "score / maths": "2", "score / art": "3"})]);
}

#[test]
fn dates_in_any_spelling_become_iso_or_name_their_doubt() {
    let iso = [json!({"d": "2024-03-01"}), json!({"d": "n/a"}), json!({"d": "2024-01-31 08:30:00"})];
    for [first, last] in [
        ["2024/3/1", "2024/1/31 8:30"],
        ["2024年3月1日", "2024年1月31日 08:30:00"],
        ["01/03/2024", "31/01/2024 08:30"],
        ["3/1/2024", "1/31/2024 8:30 AM"],
        ["03.01.2024", "01.31.2024 08:30"],
        ["01.03.2024", "31 Jan 2024 08:30"],
    ] {
        assert_eq!(csv(&format!("d\n{first}\nn/a\n{last}\n")).unwrap(), iso, "{first}");
    }
    assert!(csv("d\n01/03/2024\n").unwrap_err().to_string().contains("01/03/2024 in row 2"));
    assert_eq!(csv("v\n1.2.2024\n1.2.3\nnext\n").unwrap()[0], json!({"v": "1.2.2024"}));
    for (dates, expected) in [(Dates::DayFirst, "2024-03-01"), (Dates::Keep, "01/03/2024")] {
        let options = SheetOptions { dates: Some(dates), ..SheetOptions::default() };
        assert_eq!(documents(b"d\n01/03/2024\n", &options).unwrap(), [json!({"d": expected})]);
    }
}

#[test]
fn dates_are_recognised_wherever_they_start() {
    let rows = csv(&format!("n,d\n{}2,31/01/2024\n", "1,\n".repeat(5000))).unwrap();
    assert_eq!(rows[5000]["d"], "2024-01-31");
}

#[test]
fn decimal_commas_become_points_or_name_their_doubt() {
    for (cells, expected) in [
        ("1,5;1.234,50;1,234;7;缺考", "1.5; 1234.50; 1.234; 7; 缺考"),
        ("-9,75 €;1 234,5;12,5%", "-€9.75; 1234.5; 12.5%"),
        ("1,234.50;1,234", "1,234.50; 1,234"),
        ("−20.25;20-;1 500.5;7", "-20.25; -20; 1500.5; 7"),
        ("1\u{A0}500;12\u{A0}000", "1500; 12000"),
        ("−1,5;2,5-", "-1.5; -2.5"),
        ("1,2;3,4,5", "1,2; 3,4,5"),
        ("192.168.100.200", "192.168.100.200"),
        ("555 123 456", "555 123 456"),
    ] {
        let column: String = cells.split(';').map(|cell| format!("\"{cell}\"\n")).collect();
        assert_eq!(outline(format!("n\n{column}")), format!("n; {expected}"));
    }
    for doubtful in ["a;b\n1,5;x\n2.5;y", "a;b\n1,234;x", "a;b\n1.500;x", "a\tb\n1,5\t1.234"] {
        assert!(outline(doubtful).ends_with("[decimals: comma point]"), "{doubtful}");
    }
    let codes = format!("a,b\n{}\"2,2\",\"356,064\"", "2,356\n".repeat(9));
    assert!(outline(&codes).ends_with("2,2|356,064") && notes(&codes)[0].ends_with("left as typed in \"a\""));
    let told = |decimals| SheetOptions { decimals: Some(decimals), ..SheetOptions::default() };
    assert_eq!(outline_with("a;b;c\n1,5;1.234;2.5", &told(Decimals::Comma)), "a|b|c; 1.5|1234|2.5");
    assert_eq!(outline_with("a;b\n1,234;x", &told(Decimals::Point)), "a|b; 1,234|x");
}

#[test]
fn ids_keep_their_digits_or_are_said_to_have_lost_them() {
    assert_eq!(outline("a,b\n=\"007\",\"=\"\"990101199003071234\"\"\"\n=A1,1"), "a|b; 007|990101199003071234; =A1|1");
    let noted = notes("id,phone,whole\n990101199003071000,1.99E+10,990101199003071234");
    assert_eq!(noted, [r#"Excel seems to have rounded the long numbers in "id", "phone""#]);
    assert_eq!(
        notes("pay,Hire Date\n45366,45366"),
        [r#"dates seem to have become Excel's day numbers in "Hire Date""#]
    );
}
