//! One `[[index]]` section.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::is_plain_name;
use crate::error::{Error, Result};
use crate::model::fingerprint;
use crate::model::table_name::TablePattern;
use crate::model::value::{DEFAULT_LOCALE, DEFAULT_TIMEZONE, ValueRules};

/// Raise it when a row comes to give other keys than before. Each index is then reconciled once, in place.
const DOCUMENT_RULES: u32 = 2;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct IndexConfig {
    pub name: String,
    /// `table` or `database.table`, where a `*` stands for any text.
    pub table: String,
    pub tenant_column: Option<String>,
    pub single_tenant: bool,
    /// The tenant is what the `*` in `table` stands for.
    pub tenant_from_name: bool,
    #[serde(deserialize_with = "one_or_several")]
    pub id_column: Vec<String>,
    /// Without one, the document is made of `columns`.
    #[serde(deserialize_with = "name_or_false")]
    pub json_column: Option<String>,
    pub order_column: Option<String>,
    pub soft_delete_column: Option<String>,
    /// Names or patterns.
    pub columns: Vec<String>,
    /// Says which upload a row is of. It is indexed as if it were in `columns`.
    pub upload_column: Option<String>,
    pub query_only_fields: Vec<String>,
    pub unindexed_fields: Vec<String>,
    pub exclude_fields: Vec<String>,
    pub locale: String,
    pub timezone: String,
    /// It stands in for any `[[index]]`, and its table may lack the upload column.
    #[serde(skip)]
    pub(crate) is_default: bool,
}

impl Default for IndexConfig {
    fn default() -> Self {
        Self {
            name: String::new(),
            table: String::new(),
            tenant_column: None,
            single_tenant: false,
            tenant_from_name: false,
            id_column: vec!["id".into()],
            json_column: Some("details".into()),
            order_column: None,
            soft_delete_column: None,
            columns: Vec::new(),
            upload_column: None,
            query_only_fields: Vec::new(),
            unindexed_fields: Vec::new(),
            exclude_fields: Vec::new(),
            locale: DEFAULT_LOCALE.into(),
            timezone: DEFAULT_TIMEZONE.into(),
            is_default: false,
        }
    }
}

impl IndexConfig {
    /// The index of the table that the migrations create.
    pub(super) fn details() -> Self {
        Self {
            name: "details".into(),
            table: "details".into(),
            tenant_column: Some("tenant_id".into()),
            upload_column: Some("upload".into()),
            is_default: true,
            ..Self::default()
        }
    }

    /// `columns`, and the upload column if that is not among them.
    pub(crate) fn indexed_columns(&self) -> Vec<&String> {
        let is_listed = |name: &&String| self.columns.iter().any(|column| column.eq_ignore_ascii_case(name));
        self.columns.iter().chain(self.upload_column.iter().filter(|name| !is_listed(name))).collect()
    }

    /// Whether a row has columns beside its document.
    pub(crate) fn has_columns_beside_json(&self) -> bool {
        self.json_column.is_some() && !self.indexed_columns().is_empty()
    }

    /// Differs whenever the settings would give different keys.
    pub(crate) fn fingerprint(&self) -> String {
        let source = (&self.table, &self.tenant_column, self.id_setting(), &self.json_column);
        // Whether the default index has its upload column is a matter of its table.
        let indexed = if self.is_default { Vec::new() } else { self.indexed_columns() };
        let columns = (&self.order_column, &self.soft_delete_column, indexed);
        let basics = fingerprint(&(DOCUMENT_RULES, source, columns, &self.unindexed_fields, &self.exclude_fields));
        // A setting that is not used must not cost a reconcile.
        if !self.tenant_from_name && self.query_only_fields.is_empty() {
            return basics;
        }
        fingerprint(&(basics, self.tenant_from_name, &self.query_only_fields))
    }

    /// Of the settings that say whose each row is.
    pub(crate) fn ownership(&self) -> String {
        let tenant = if self.tenant_from_name { json!(true) } else { json!(self.tenant_column) };
        fingerprint(&(&self.table, tenant, self.id_setting()))
    }

    fn id_setting(&self) -> Value {
        match &self.id_column[..] {
            [only] => json!(only),
            several => json!(several),
        }
    }

    pub(crate) fn value_rules(&self) -> Result<ValueRules> {
        ValueRules::new(&self.locale, &self.timezone).map_err(|problem| self.error(&problem))
    }

    pub(super) fn check(&self) -> Result<()> {
        let pattern = TablePattern::parse(&self.table, "");
        let pattern = pattern.map_err(|problem| self.error(&format!("has a `table` that {problem}")));
        let tenant_settings = [self.tenant_column.is_some(), self.single_tenant, self.tenant_from_name];
        let problem = if !is_plain_name(&self.name) {
            "needs a `name` of 1 to 64 ASCII letters, digits, `_`, `-` or `.`"
        } else if pattern?.star_count() != 1 && self.tenant_from_name {
            "has `tenant_from_name`, so its `table` needs exactly one `*`"
        } else if tenant_settings.into_iter().filter(|&is_set| is_set).count() != 1 {
            "needs one of `tenant_column`, `single_tenant = true` and `tenant_from_name = true`"
        } else if self.id_column.is_empty() {
            "needs at least one column in `id_column`"
        } else if self.json_column.is_none() && self.columns.is_empty() {
            "has no `json_column`, so it needs `columns`, such as [\"*\"]"
        } else {
            return self.value_rules().map(drop);
        };
        Err(self.error(problem))
    }

    pub(crate) fn error(&self, problem: &str) -> Error {
        Error::Setup(format!("configuration: the [[index]] {:?} {problem}", self.name))
    }
}

fn one_or_several<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(source)? {
        Value::String(name) => Ok(vec![name]),
        several => Vec::deserialize(several).map_err(|_| D::Error::custom("expected a name or a list of names")),
    }
}

fn name_or_false<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(source)? {
        Value::String(name) => Ok(Some(name)),
        Value::Bool(false) => Ok(None),
        _ => Err(D::Error::custom("expected a name or false")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_are_not_used_leave_the_stored_fingerprints_alone() {
        let (index, no_names) = (IndexConfig::details(), [""; 0]);
        let source = ("details", "tenant_id", "id", "details");
        assert_eq!(index.fingerprint(), fingerprint(&(2, source, ((), (), no_names), no_names, no_names)));
        assert_eq!(index.ownership(), fingerprint(&("details", "tenant_id", "id")));
    }
}
