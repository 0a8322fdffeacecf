use fastrand::Rng;
use mysql::prelude::Queryable;
use serde_json::{Value, json};

use crate::support::process::repository;
use crate::support::{Rig, Setup};

#[test]
fn a_file_becomes_rows_in_its_order() {
    let mut rig = Rig::new();
    rig.file("a.csv", encoding_rs::GBK.encode("成绩表\n\n姓名;学号;姓名\n张三;007;'\n李四;8;\\\n").0);
    let summary = rig.cli("import a.csv --tenant 7 --encoding gbk --set import_id=5");
    assert!(summary.contains("2 row(s) of 3 column(s)") && summary.contains("\"姓名 (2)\""), "{summary}");
    let rows: Vec<_> = rig.rows().into_iter().map(|row| (row.id, row.details)).collect();
    let expected = [
        json!({"姓名": "张三", "学号": "007", "姓名 (2)": "'"}),
        json!({"姓名": "李四", "学号": "8", "姓名 (2)": "\\"}),
    ];
    assert_eq!(rows, ["1".to_owned(), "2".into()].into_iter().zip(expected).collect::<Vec<_>>());
    assert_eq!(rig.db.value("SELECT SUM(import_id) FROM sheet_rows"), "10");
}

#[test]
fn each_kind_of_workbook_gives_the_same_rows() {
    let mut rig = Rig::new();
    for (tenant, kind) in [(1, "xlsx"), (2, "xls"), (3, "ods")] {
        rig.file(
            &format!("a.{kind}"),
            std::fs::read(repository().join(format!("tests/it/files/class.{kind}"))).unwrap(),
        );
        assert!(rig.exits(2, &format!("import a.{kind} --tenant {tenant} --sheet absent")).contains("--sheet class"));
        rig.cli(&format!("import a.{kind} --tenant {tenant}"));
        let rows: Vec<_> = rig.rows_of(tenant).into_iter().map(|row| row.details).collect();
        let first = json!({"姓名": "学生一", "学号": "007", "分": "19", "日期": "2024-03-01"});
        assert_eq!(rows, [first, json!({"姓名": "学生二", "学号": "010", "分": "87.5", "日期": ""})], "{kind}");
    }
}

#[test]
fn a_file_that_fails_adds_nothing() {
    let table = "CREATE TABLE sheet_rows (id INT AUTO_INCREMENT PRIMARY KEY, tenant_id INT, owner TINYINT NOT NULL, details JSON)";
    let mut rig = Setup { table: table.into(), ..Setup::default() }.build();
    rig.file("late.csv", format!("a,b\n{}1,2,3\n", "1,2\n".repeat(9000)));
    rig.file("good.csv", "a,b\n1,2\n");
    rig.file("page.xlsx", "<table><tr><td>a");
    for (arguments, expected) in [
        ("late.csv --tenant 7 --set owner=1", "row 9002 has more cells"),
        ("good.csv --tenant 7", "--set COLUMN=VALUE"),
        ("good.csv --tenant 7 --set owner=300", "Out of range"),
        ("good.csv --tenant 7 --set absent=1", "no column"),
        ("good.csv --tenant 7 --set tenant_id=8", "no column"),
        ("good.csv --tenant 7 --set owner=1 --replace", "upload_column"),
        ("good.csv --tenant 007 --set owner=1", "does not fit"),
        ("page.xlsx --tenant 7 --set owner=1", "an HTML page"),
        ("absent.csv --tenant 7", "absent.csv"),
    ] {
        let message = rig.exits(2, &format!("import {arguments}"));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM sheet_rows"), "0");
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM facetsync_uploads"), "0");
}

#[test]
fn uuids_are_made_for_an_id_without_a_default_and_keep_the_order() {
    let mut rig = Rig::new();
    let numbers: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    rig.file("a.csv", format!("n\n{}", numbers.join("\n")));
    for (tenant, id) in (1..).zip(["BINARY(16)", "CHAR(36)", "CHAR(32)"]) {
        rig.db.run(&format!(
            "DROP TABLE sheet_rows; CREATE TABLE sheet_rows (id {id} PRIMARY KEY, tenant_id INT, details JSON)"
        ));
        rig.cli(&format!("import a.csv --tenant {tenant}"));
        let stored: Vec<String> =
            rig.db.0.query("SELECT JSON_UNQUOTE(JSON_EXTRACT(details, '$.n')) FROM sheet_rows ORDER BY id").unwrap();
        assert_eq!(stored, numbers, "{id}");
    }
}

/// A cell as an import leaves it: trimmed text, and any date in ISO form.
fn cell(rng: &mut Rng, column: usize) -> String {
    let digits = |rng: &mut Rng, most: usize| String::from_iter((0..rng.usize(1..=most)).map(|_| rng.digit(10)));
    let sign = rng.choice(["", "", "-"]).unwrap();
    match column {
        _ if rng.u8(..8) == 0 => String::new(),
        0 => digits(rng, 20),
        1 => format!("{sign}{}.{}", digits(rng, 9), digits(rng, 9)),
        2 => format!(
            "{sign}{}{},{:03}.{:02}",
            rng.choice(["¥", "$", ""]).unwrap(),
            rng.u16(1..1000),
            rng.u16(..1000),
            rng.u8(..100)
        ),
        3 => format!("{sign}{}.{}{}", rng.u8(..), digits(rng, 3), rng.choice(["%", "元", "万"]).unwrap()),
        4 => format!("20{:02}-{:02}-{:02}", rng.u8(..100), rng.u8(1..13), rng.u8(1..29)),
        _ => {
            let parts =
                ["=1+1", "@a", "张", "'", "\"", "<b>&amp;", "a\nb", "x  y", "_x000D_", "😀", "\\", "1e5", "TRUE"];
            (0..rng.u8(1..4)).map(|_| rng.choice(parts).unwrap()).collect()
        }
    }
}

#[test]
fn rows_that_are_exported_as_xlsx_and_imported_are_the_same_rows() {
    let mut rig = Rig::new();
    let mut rng = Rng::with_seed(101);
    let headers = ["编号", "n", "金额（元）", "10月", "=day", "a / b"];
    let row = |number: usize| {
        let mut row: Value = headers.iter().enumerate().map(|(column, name)| (*name, cell(&mut rng, column))).collect();
        row["#"] = number.to_string().into();
        row
    };
    let rows: Vec<_> = (0..2000).map(row).collect();
    rig.db.insert(1, &rows);
    rig.cli("reindex");
    rig.cli("export --tenant 1 --output rows.xlsx --sort #");
    rig.cli("import rows.xlsx --tenant 2");
    for (imported, row) in rig.rows_of(2).iter().zip(&rows) {
        assert_eq!(imported.details, *row);
    }
    assert_eq!(rig.rows_of(2).len(), rows.len());
}
