use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Comparison::{Gt, Gte, Lt, Lte};
use super::*;

fn sorted<'a>(rules: &ValueRules, values: &[&'a str]) -> Vec<&'a str> {
    let mut values: Vec<_> = values.iter().rev().copied().collect();
    values.sort_by_key(|value| rules.sort_key(value));
    values
}

fn is_within(rules: &ValueRules, value: &str, bounds: &[(Comparison, &str)]) -> bool {
    let bounds: Vec<_> =
        bounds.iter().map(|&(comparison, text)| Bound::new(comparison, text.into()).unwrap()).collect();
    rules.key_ranges(&bounds).iter().any(|range| range.contains(&rules.sort_key(value)))
}

fn number(text: &str) -> Option<Number> {
    Number::parse(&plain_forms(text))
}

#[test]
fn numbers_as_people_write_them() {
    for (written, plain) in [
        ("¥1,234.50", "1234.5"),
        ("￥１，２３４．５", "1234.5"),
        ("-¥9", "-9"),
        ("$-9", "-9"),
        ("- € 9", "-9"),
        ("(20.00)", "-20"),
        ("$ (1,000)", "-1000"),
        ("（9.5%）", "-9.5"),
        ("90 %", "90"),
        ("1.2万", "12000"),
        ("3亿元", "300000000"),
        ("85元", "85"),
        ("007", "7"),
        ("+1.", "1"),
        ("-.5", "-0.5"),
        ("1.5E-3", "0.0015"),
        ("-0.0", "0"),
    ] {
        assert_eq!(number(written), Some(number(plain).unwrap()), "{written}");
    }
}

#[test]
fn each_value_has_one_kind() {
    let longest = "9".repeat(400);
    let too_long = "9".repeat(401);
    let numbers = ["2024", "2024.3", "1e399", "1e-399", &longest];
    let dates = ["2024-03", "2024/3/1", "2024.9.1", "2024年3月", "２０２４年3月1日 8:30", "9999-12-31T23:59:59.5+0800"];
    let texts = [
        "2班",
        "1,23",
        "1234,567",
        "1,000e3",
        "--1",
        "(1",
        "1)",
        "-(1)",
        "¥",
        ".",
        "1e",
        "1  %",
        "1e400",
        "1e-400",
        "inf",
        &too_long,
        "3/1/2024",
        "2023-02-29",
        "2024-13",
        "2024-03/01",
        "2024-03 08:30",
        "2024-03-01 24:00",
        "2024-03-01Z",
        "2024年3月1",
        "0000-01-01",
        "2024-03-01 08:30:00.",
        "2024-03-01 08:30+24:00",
    ];
    for (kind, values) in [(Kind::Number, &numbers[..]), (Kind::Date, &dates), (Kind::Text, &texts)] {
        values.iter().for_each(|value| assert_eq!(Kind::of(value), kind, "{value}"));
    }
}

#[test]
fn natural_order() {
    for values in [
        &["-1e20", "(1,200.00)", "-¥20", "-0.05", "+0", "-0", "0.05", "09", "9", "$9.50", "85元", "1.2万", "2亿"][..],
        &["990101199003071234", "990101199003071235", "89860000000000000011", "89860000000000000012"],
        &["1969-12-31", "2023年12月", "2024/3/1", "2024-03-01T09:00:00+08:00", "2024-03-01 03:00", "9999-12-31"],
        &["安徽", "北京", "重庆", "广东", "上海"],
        &["1班", "2班", "10班", "A2", "A10"],
        &["apple", "Banana", "éclair", "fig"],
        &["1000000", "2024-01-01", "1,23"],
    ] {
        assert_eq!(sorted(&ValueRules::default(), values), values);
    }
}

#[test]
fn the_locale_orders_text() {
    let order = |locale| sorted(&ValueRules::new(locale, "UTC").unwrap(), &["ä", "b", "z"]);
    assert_eq!(order("de"), ["ä", "b", "z"]);
    assert_eq!(order("sv"), ["b", "z", "ä"]);
    assert!(ValueRules::new("zh CN", "UTC").unwrap_err().contains("`locale`"));
    assert!(ValueRules::new("zh", "Asia/Hefei").unwrap_err().contains("`timezone`"));
}

#[test]
fn a_bound_takes_in_its_whole_period_and_its_own_kind_only() {
    let rules = ValueRules::default();
    for (value, bounds, expected) in [
        ("2024-03-31 23:59:59.9", &[(Lte, "2024-03-31")][..], true),
        ("2024-04-01", &[(Lte, "2024-03-31")], false),
        ("2024-03-31 17:45", &[(Gt, "2024-03")], false),
        ("2024/4/1", &[(Gt, "2024-03")], true),
        ("2024-03-01 08:30:59", &[(Lte, "2024-03-01 8:30")], true),
        ("2024-03-01 08:30:00.26", &[(Gt, "2024-03-01 08:30:00.2")], false),
        ("2024-12-31", &[(Gte, "2024"), (Lte, "2024")], true),
        ("2024.0", &[(Gte, "2024"), (Lte, "2024")], true),
        ("2024-12-31", &[(Gte, "2024.0")], false),
        ("9999-12-31", &[(Lte, "9999")], true),
        ("¥80.00", &[(Gte, "80"), (Lte, "80")], true),
        ("80", &[(Gt, "¥80.00")], false),
        ("缺考", &[(Gte, "0")], false),
        ("5", &[(Lt, "a")], false),
        ("2班", &[(Gte, "2班"), (Lt, "10班")], true),
    ] {
        assert_eq!(is_within(&rules, value, bounds), expected, "{value} in {bounds:?}");
    }
}

#[test]
fn a_date_without_an_offset_is_in_the_time_zone() {
    let in_zone = |zone, value, day| is_within(&ValueRules::new("zh", zone).unwrap(), value, &[(Gte, day), (Lte, day)]);
    assert!(in_zone("Asia/Shanghai", "2024-03-31T16:00:00Z", "2024-04-01"));
    assert!(!in_zone("UTC", "2024-03-31T16:00:00Z", "2024-04-01"));
    // That day had 25 hours, and the other one no midnight.
    assert!(in_zone("Europe/Berlin", "2024-10-27T22:59Z", "2024-10-27"));
    assert!(in_zone("America/Sao_Paulo", "2018-11-04 01:00", "2018-11-04"));
    assert!(!in_zone("America/Sao_Paulo", "2018-11-03 23:59", "2018-11-04"));
}

#[test]
fn bounds_that_only_look_like_dates_are_refused() {
    for text in ["3/1/2024", "31.3.2024", "03-01-2024 08:30", "3/1/24", "2024-04-31", "2023/2/29 23:59"] {
        assert!(Bound::new(Lte, text.into()).is_err(), "{text}");
    }
    for text in ["1.2.10", "2023-2024", "2024-02-29", "1/2"] {
        assert!(Bound::new(Lte, text.into()).is_ok(), "{text}");
    }
}

#[test]
fn folding() {
    for (text, folded) in [
        ("Málaga", "malaga"),
        ("Ａ２０３室（东）", "a203室(东)"),
        ("San\u{A0}Remo\n\t\u{3000}", "san remo   "),
        ("ΟΔΟΣ οδός", "οδοσ οδοσ"),
        ("İ", "i"),
        ("ｶﾞ한", "ガ한"),
    ] {
        assert_eq!(fold(text), folded);
    }
}

/// Cents, spelled in one of several ways.
fn spelled(cents: i64, spelling: u8) -> String {
    let size = cents.unsigned_abs();
    let sign = if cents < 0 { "-" } else { "" };
    let digits: Vec<_> = (size / 100).to_string().chars().collect();
    let grouped = digits.rchunks(3).rev().map(String::from_iter).collect::<Vec<_>>().join(",");
    match spelling {
        0 => format!("{cents}e-2"),
        1 => format!("{sign}¥{grouped}.{:02}", size % 100),
        2 => format!("{sign}{}.{:06}万", size / 1_000_000, size % 1_000_000),
        _ if cents < 0 => format!("({grouped}.{:02}0)", size % 100),
        _ => format!("00{}.{:02}元", size / 100, size % 100),
    }
}

fn cents() -> impl Strategy<Value = i64> {
    prop_oneof![any::<i64>(), -2000i64..2000, (-9i64..9, 0u32..17).prop_map(|(digit, zeros)| digit * 10i64.pow(zeros))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn numbers_compare_by_size_however_they_are_spelled(a in cents(), b in cents(), spellings in [0u8..4, 0u8..4]) {
        let rules = ValueRules::default();
        let value = spelled(a, spellings[0]);
        let bound = spelled(b, spellings[1]);
        for (comparison, expected) in [(Gt, a > b), (Gte, a >= b), (Lt, a < b), (Lte, a <= b)] {
            prop_assert_eq!(is_within(&rules, &value, &[(comparison, &bound)]), expected);
        }
    }

    #[test]
    fn dates_compare_by_instant(seconds in [-9_000_000_000i64..9_000_000_000, -9_000_000_000i64..9_000_000_000], hours in -12i32..12) {
        let [a, b] = seconds.map(|seconds| chrono::DateTime::from_timestamp(seconds, 0).unwrap());
        let shifted = a.with_timezone(&chrono::FixedOffset::east_opt(hours * 3600).unwrap()).to_rfc3339();
        let day = b.format("%Y年%-m月%-d日").to_string();
        let rules = ValueRules::default();
        prop_assert_eq!(is_within(&rules, &shifted, &[(Lte, &day)]), a.date_naive() <= b.date_naive());
        prop_assert_eq!(is_within(&rules, &shifted, &[(Lt, &b.format("%Y/%m/%d %T").to_string())]), a < b);
    }

    #[test]
    fn no_sort_key_starts_another(values in ["[-0-2.aAé中万\0\u{FFFE} ]{0,5}", "[-0-2.aAé中万\0\u{FFFE} ]{0,5}"]) {
        let rules = ValueRules::default();
        let [a, b] = &values;
        prop_assert_eq!(rules.sort_key(a).starts_with(&rules.sort_key(b)), a == b);
        if Kind::of(a) == Kind::Text && Kind::of(b) == Kind::Text {
            prop_assert_eq!(rules.sort_key(a).cmp(&rules.sort_key(b)), rules.collator.compare(a, b).then(a.cmp(b)));
        }
    }

    #[test]
    fn folding_run_by_run_equals_folding_the_whole(text in "(\\PC|[aZ中=\u{300}-\u{345}\u{3099}\t\n]){0,8}") {
        let unaccented = text.nfkd().filter(|c| !('\u{300}'..='\u{36F}').contains(c));
        let whole: String = unaccented.flat_map(char::to_lowercase).nfc().collect();
        prop_assert_eq!(fold(&text), whole.replace('ς', "σ").replace(char::is_whitespace, " "));
    }
}
