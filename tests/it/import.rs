use serde_json::json;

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
        assert!(rig.exits(2, &format!("import a.{kind} --tenant {tenant} --sheet absent")).contains("[\"class\"]"));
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
    rig.file("fake.xlsx", "a,b\n1,2\n");
    for (arguments, expected) in [
        ("late.csv --tenant 7 --set owner=1", "row 9002 has more cells"),
        ("good.csv --tenant 7", "--set COLUMN=VALUE"),
        ("good.csv --tenant 7 --set owner=300", "Out of range"),
        ("good.csv --tenant 7 --set absent=1", "no column"),
        ("good.csv --tenant 007 --set owner=1", "does not fit"),
        ("fake.xlsx --tenant 7 --set owner=1", "not a readable workbook"),
        ("absent.csv --tenant 7", "absent.csv"),
    ] {
        let message = rig.exits(2, &format!("import {arguments}"));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(rig.db.value("SELECT COUNT(*) FROM sheet_rows"), "0");
}
