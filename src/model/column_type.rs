//! A table column's type, as far as a reader needs it: it says how a condition on that column is read.

use serde::{Deserialize, Serialize};

use super::Text;
use super::value::{Bound, Comparison, Kind, ValueRules, read_number};

const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    #[default]
    Text,
    Number,
    /// Stored in lower-case hexadecimal.
    Bytes,
    /// Stored in lower case, with dashes.
    Uuid,
    Date,
    DateTime,
}

impl ColumnType {
    /// How the column spells the value that a condition names.
    pub fn spell(self, value: &str, rules: &ValueRules) -> Text {
        let spelled = match (self, value) {
            (Self::Text, _) => None,
            (Self::Number, "true") => Some("1".into()),
            (Self::Number, "false") => Some("0".into()),
            (Self::Number, _) => read_number(value).map(|number| number.normalized().to_plain_string().into()),
            (Self::Bytes, _) => uuid_digits(value).or_else(|| Some(value.to_ascii_lowercase().into())),
            (Self::Uuid, _) => uuid_digits(value).map(|digits| with_dashes(&digits)),
            (Self::Date, _) => rules.spell_day(value),
            (Self::DateTime, _) => rules.spell_instant(value),
        };
        spelled.unwrap_or_else(|| value.into())
    }

    /// It includes the value as it is, since the column may have another type in one of the tenant's tables.
    pub fn spellings(self, value: &str, rules: &ValueRules) -> [Text; 2] {
        [self.spell(value, rules), value.into()]
    }

    /// The type that reads the conditions on a column which has these two types in a tenant's tables.
    pub fn combined_with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Text, _) | (Self::Date, Self::DateTime) => other,
            _ => self,
        }
    }

    /// The bounds of a value that names a longer period than the column's values do, such as a day in a DATETIME.
    pub fn period(self, value: &str, rules: &ValueRules) -> Option<Vec<Bound>> {
        let names_one_value = match self {
            Self::Date => rules.spell_day(value).is_some(),
            Self::DateTime => rules.spell_instant(value).is_some(),
            _ => true,
        };
        if names_one_value || Kind::of(value) != Kind::Date {
            return None;
        }
        [Comparison::Gte, Comparison::Lte].into_iter().map(|side| Bound::new(side, value.into()).ok()).collect()
    }
}

/// The 32 digits of a UUID, which may have its dashes, in lower case.
pub fn uuid_digits(text: &str) -> Option<Text> {
    if text.len() != 32 && !text.split('-').map(str::len).eq(UUID_GROUPS) {
        return None;
    }
    let digits: Text = text.chars().filter(char::is_ascii_hexdigit).map(|c| c.to_ascii_lowercase()).collect();
    (digits.len() == 32).then_some(digits)
}

/// Takes 32 digits.
pub fn with_dashes(digits: &str) -> Text {
    let mut rest = digits;
    let groups = UUID_GROUPS.map(|length| {
        let (group, more) = rest.split_at(length);
        rest = more;
        group
    });
    groups.join("-").into()
}

#[cfg(test)]
mod tests {
    use super::ColumnType::*;
    use super::*;

    #[test]
    fn a_value_is_spelled_as_its_column_would() {
        let rules = ValueRules::new("zh", "Asia/Shanghai").unwrap();
        let (dashed, plain) = ("0A1B2C3D-0000-4000-8000-00000000000F", "0a1b2c3d00004000800000000000000f");
        for (column, value, spelled) in [
            (Number, "12.50", "12.5"),
            (Number, "1,200", "1200"),
            (Number, "-0.0", "0"),
            (Number, "true", "1"),
            (Number, "12 apples", "12 apples"),
            (Text, "12.50", "12.50"),
            (Bytes, dashed, plain),
            (Bytes, "AB00", "ab00"),
            (Uuid, plain, &dashed.to_lowercase()),
            (Date, "2024年3月1日", "2024-03-01"),
            (DateTime, "2024-02-29T18:00:00.250Z", "2024-03-01 02:00:00.25"),
            (DateTime, "2024/3/1 8:00:00.000", "2024-03-01 08:00:00"),
            (DateTime, "0000-00-00 00:00:00", "0000-00-00 00:00:00"),
        ] {
            assert_eq!(column.spell(value, &rules), spelled);
            assert!(column.period(value, &rules).is_none(), "{value}");
        }
        assert!(DateTime.period("2024-03-01", &rules).is_some() && Date.period("2024-03", &rules).is_some());
    }
}
