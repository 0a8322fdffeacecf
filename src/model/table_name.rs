//! The names of tables, and the `table` setting, which may stand for many.

use std::fmt;

use compact_str::format_compact;
use serde::Serialize;

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct TableName {
    pub schema: Text,
    pub table: Text,
}

impl TableName {
    pub fn new(schema: &str, table: &str) -> Self {
        Self { schema: schema.into(), table: table.into() }
    }

    /// Stands for the table in Redis and in the outbox.
    pub fn label(&self) -> Text {
        format_compact!("{}.{}", self.schema, self.table)
    }
}

/// As SQL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`.`{}`", self.schema.replace('`', "``"), self.table.replace('`', "``"))
    }
}

/// `table` or `database.table`. Each part may have one `*`.
#[derive(Clone, Debug)]
pub struct TablePattern {
    pub schema: NamePattern,
    pub table: NamePattern,
}

#[derive(Clone, Debug)]
pub struct NamePattern {
    start: Text,
    /// What follows the `*`; nothing if there is none.
    end: Option<Text>,
}

impl TablePattern {
    /// The error says what is wrong with the setting.
    pub fn parse(setting: &str, default_schema: &str) -> Result<Self, &'static str> {
        let (first, rest) = NamePattern::read(setting)?;
        let Some(second) = rest.strip_prefix('.') else {
            return Ok(Self { schema: NamePattern::exactly(default_schema), table: first });
        };
        match NamePattern::read(second)? {
            (table, "") => Ok(Self { schema: first, table }),
            _ => Err("has more than one `.`; put a name that has one in backticks"),
        }
    }

    pub fn star_count(&self) -> usize {
        usize::from(self.schema.has_star()) + usize::from(self.table.has_star())
    }

    /// Nothing if it has a `*`.
    pub fn only_table(&self) -> Option<TableName> {
        (self.star_count() == 0).then(|| self.filled_with(""))
    }

    pub fn matches(&self, name: &TableName) -> bool {
        self.schema.matches(&name.schema) && self.table.matches(&name.table)
    }

    /// What the only `*` stands for in this name.
    pub fn star_of<'a>(&self, name: &'a TableName) -> Option<&'a str> {
        self.schema.star_of(&name.schema).or_else(|| self.table.star_of(&name.table))
    }

    pub fn filled_with(&self, star: &str) -> TableName {
        TableName { schema: self.schema.filled_with(star), table: self.table.filled_with(star) }
    }
}

impl NamePattern {
    pub fn exactly(name: &str) -> Self {
        Self { start: name.into(), end: None }
    }

    /// Reads one part, and returns it with what follows: nothing, or a `.` and more.
    fn read(text: &str) -> Result<(Self, &str), &'static str> {
        if let Some(quoted) = text.strip_prefix('`') {
            let end = quoted.find("`.").or_else(|| quoted.strip_suffix('`').map(str::len));
            let end = end.ok_or("has a backtick that is not closed")?;
            return Ok((Self::exactly(&quoted[..end].replace("``", "`")), &quoted[end + 1..]));
        }
        let (part, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        match part.split('*').collect::<Vec<_>>()[..] {
            [""] => Err("needs a name, such as `orders` or `shop.orders`"),
            [name] => Ok((Self::exactly(name), rest)),
            [start, end] => Ok((Self { start: start.into(), end: Some(end.into()) }, rest)),
            _ => Err("has more than one `*` in one name"),
        }
    }

    pub fn has_star(&self) -> bool {
        self.end.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        if self.has_star() { self.star_of(name).is_some() } else { self.start == name }
    }

    fn star_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(self.start.as_str())?.strip_suffix(self.end.as_deref()?)
    }

    pub fn filled_with(&self, star: &str) -> Text {
        self.end.as_ref().map_or_else(|| self.start.clone(), |end| format_compact!("{}{star}{end}", self.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_a_part_of_one_name() {
        let pattern = TablePattern::parse("shop_*_db.orders", "app").unwrap();
        let name = TableName::new("shop_a.b_db", "orders");
        assert_eq!(pattern.star_of(&name), Some("a.b"));
        assert_eq!(pattern.filled_with("a.b"), name);
        for (schema, table) in [("shop_db", "orders"), ("shop_a_db", "orders_old"), ("Shop_a_db", "orders")] {
            assert!(!pattern.matches(&TableName::new(schema, table)), "{schema}.{table}");
        }
    }

    #[test]
    fn backticks_make_a_name_literal() {
        let only = |setting| TablePattern::parse(setting, "app").unwrap().only_table();
        assert_eq!(only("orders"), Some(TableName::new("app", "orders")));
        assert_eq!(only("`v1.2*`"), Some(TableName::new("app", "v1.2*")));
        assert_eq!(only("`my-db`.`a``b`"), Some(TableName::new("my-db", "a`b")));
        assert_eq!(only("orders_*"), None);
        for wrong in ["", "a.", "a.b.c", "a**", "`a"] {
            assert!(TablePattern::parse(wrong, "app").is_err(), "{wrong}");
        }
    }
}
