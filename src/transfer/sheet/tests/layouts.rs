//! Titles, headers of several rows, merged cells, totals and notes.

use rust_xlsxwriter::{Format, Workbook};

use super::*;

/// Rows are parted by `;` and cells by `|`. A merge is its first row and column, then its last.
fn xlsx(rows: &str, merges: &[[u16; 4]]) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    for &[top, left, bottom, right] in merges {
        sheet.merge_range(top.into(), left, bottom.into(), right, "", &Format::new()).unwrap();
    }
    for (row, cells) in (0..).zip(rows.split(';')) {
        for (column, cell) in (0..).zip(cells.trim().split('|')).filter(|(_, cell)| !cell.is_empty()) {
            sheet.write(row, column, cell).unwrap();
        }
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn merges_say_where_the_header_is() {
    for (rows, merges, expected) in [
        ("货单; 品|价; 笔|2", &[[0, 0, 0, 1]][..], "品|价; 笔|2"),
        ("产量; 2023|2024; 1|2", &[[0, 0, 0, 1]], "2023|2024; 1|2"),
        ("名单; 部门：一厂||2024年5月|单位：吨; 名|组|量|价; 甲|一|1|2", &[[0, 0, 0, 3]], "名|组|量|价; 甲|一|1|2"),
        ("名|分; |文|理; 甲|1|2", &[[0, 0, 1, 0], [0, 1, 0, 2]], "名|分 / 文|分 / 理; 甲|1|2"),
        ("名|产量; |2023|2024; 甲|1|2", &[[0, 1, 0, 2]], "名|产量 / 2023|产量 / 2024; 甲|1|2"),
        ("人||分; 名|班|文|理; 甲|一|1|2", &[[0, 0, 0, 1], [0, 2, 0, 3]], "人 / 名|人 / 班|分 / 文|分 / 理; 甲|一|1|2"),
        (
            "表; 地|量; |内||外; |男|女; 甲|1|2|3",
            &[[0, 0, 0, 3], [1, 0, 3, 0], [1, 1, 1, 3], [2, 1, 2, 2], [2, 3, 3, 3]],
            "地|量 / 内 / 男|量 / 内 / 女|量 / 外; 甲|1|2|3",
        ),
        ("名|址||分; 甲|省|市|1", &[[0, 1, 0, 2]], "名|址|址 (2)|分; 甲|省|市|1"),
        ("名|址; 甲|省|市", &[[0, 1, 0, 2]], "row 2 may be a part of the header [header_row: 1-2 1]"),
        ("名|分|说明; 甲|1; 乙|2; 丙|3", &[[0, 2, 2, 2]], "名|分|说明; 甲|1|; 乙|2|; 丙|3|"),
        ("名|组|说明; 甲|一; 乙|二", &[[0, 2, 1, 2]], "row 2 may be a part of the header [header_row: 1-2 1]"),
        ("地|量|量; |2023|2024; 甲|1|2", &[[0, 0, 1, 0]], "row 2 may be a part of the header [header_row: 1-2 1]"),
    ] {
        assert_eq!(outline(xlsx(rows, merges)), expected);
    }
}

#[test]
fn a_row_that_might_be_the_header_or_a_title_stops_the_import() {
    for (rows, choices) in [
        ("部门|销售|月份|3月; 号|名|薪|奖|扣; 1|甲|1|2|3", "1 2 1-2"),
        ("Name|Dept; Ann|Sales; Bob|IT||seen|by|Tom; Cy|HR", "1 2 3 2-3"),
        ("Name:|Dept:|Phone:; Ann|Sales|x12|left; Bob|IT|x13", "1 2 1-2"),
    ] {
        let outline = outline(xlsx(rows, &[]));
        assert!(outline.ends_with(&format!("[header_row: {choices}]")), "{outline}");
    }
}

#[test]
fn a_merged_cell_fills_every_row_that_it_covers() {
    let sheet = xlsx("班|名|分; 一|甲|1; |乙|2; |小计|3; 二|丙|4; |丁|", &[[1, 0, 3, 0], [4, 0, 5, 0], [4, 2, 5, 2]]);
    assert_eq!(outline(&sheet), "班|名|分; 一|甲|1; 一|乙|2; 二|丙|4; 二|丁|4");
    assert_eq!(notes(&sheet), ["left out as totals: row 4"]);
}

#[test]
fn what_plainly_is_no_data_is_left_out_and_named() {
    let text = "月报,,\n名,组,量\n甲,一,1\n\n月报,,\n名,组,量\n乙,,2\n合 计,,3\n\n注：含税。,,\n2. 未审,,\n制表：丙,,审核：丁\n";
    assert_eq!(outline(text), "名|组|量; 甲|一|1; 乙||2");
    let expected = [
        "left out above the header: row 1",
        "left out as a repeated header: row 5, 6",
        "left out as totals: row 8",
        "left out as notes: row 10, 11, 12",
    ];
    assert_eq!(notes(text), expected);
    let keep = SheetOptions { extra_rows: Some(ExtraRows::Keep), ..SheetOptions::default() };
    assert_eq!(documents(text.as_bytes(), &keep).unwrap().len(), 8);

    assert_eq!(outline("名,量,价\n,吨,（元）\n甲,1,2\n,-,-"), "名|量|价; 甲|1|2; |-|-");
    assert_eq!(outline("name,n\na,1.5\nb,2\nTotal,3.5"), "name|n; a|1.5; b|2");
    assert_eq!(outline("name,n\na,1\nb,2\nEast Total,3\nc,5\nWest Total,5"), "name|n; a|1; b|2; c|5");
    assert_eq!(outline("名,分\n甲,1\n乙,2\n平均分,1.5\n会计：,出纳："), "名|分; 甲|1; 乙|2");
    assert_eq!(outline("name,n\na,1\nb,2\n\nSource: a survey,"), "name|n; a|1; b|2");
    assert_eq!(outline(xlsx("名|量; 甲|1; 以上均为估计", &[[2, 0, 2, 1]])), "名|量; 甲|1");
}

#[test]
fn a_row_that_might_be_data_stops_the_import() {
    let drop = SheetOptions { extra_rows: Some(ExtraRows::Drop), ..SheetOptions::default() };
    for text in [
        "firm,n\nShell,5\nBP,4\nTotal,7",
        "year,sex,n\n2020,male,1\n2020,female,2\n2020,Total,3",
        "名,注,量\n甲,无,1\n乙,无,2\n合计,叁元整,3",
        "a,b,c\n1,2,3\n4,5,6\n\nall figures are estimates,,",
        "名,组,量\n甲,一,1\n注：以下为补录,,\n乙,一,2",
        "名,组,量\n甲,一,1\n乙,一,2\n注：以下待定,,\n丙,二,",
        "事,人,量\n采购,甲,1\n装修,乙,2\n合同审核：A公司,丙,",
        "firm,sales,staff\nShell,100,10\nBP,200,10\nTotal,170,20",
        "firm,sales,staff\nShell,100,10\nBP,200,10\nTotal,150,",
        "指标,一班\n最高分,99\n最低分,40\n平均分,80",
        "组,名,量\n一,甲,1\n一,乙,2\n本页合计,2人,3",
        "name,n\na,1\nb,2\nTotal amount,3",
        "a,b,c\n1,2,3\n4,,\n\nall figures are estimates,,",
    ] {
        assert!(outline(text).ends_with("[extra_rows: keep drop]"), "{text:?}: {}", outline(text));
        assert_eq!(documents(text.as_bytes(), &drop).unwrap().len(), 2, "{text:?}");
    }
}

#[test]
fn rows_that_only_resemble_extras_are_data() {
    for text in [
        "firm,seat,n\nShell,London,5\nTotal,Paris,7",
        "name,rating,n\na,Good,1\nb,Average,2",
        "film,year,n\nUp,2009,1\nAlien: Covenant,,",
        "a,b,c\n1,2,3\n4,,",
        "film,year\nUp,2009\nTotal Recall,1990",
        "文件,日期,页\n纪要,2024-01-01,3\n工资汇总,2024-01-02,",
        "word\n合计\n注：一",
    ] {
        assert_eq!(csv(text).unwrap().len(), 2, "{text:?}");
    }
}
