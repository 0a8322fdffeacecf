//! The names of all keys; `docs/keys.md` describes them.

use crate::model::row::{Tenant, escape};
use crate::model::terms::{FOREIGN_KEY_MARK, Term};

pub fn requests_channel(prefix: &str) -> String {
    format!("{prefix}:requests")
}

/// The type that one of our keys should have, as `TYPE` names it.
pub fn type_of(key: &str) -> &'static str {
    let leaf = key.split_once("}:").map_or("", |(_, leaf)| leaf);
    match leaf.split_once(':').map_or(leaf, |(kind, _)| kind) {
        "rows" | "columns" | "blocks" | "headers" | "header-digests" => "hash",
        "all" | "changes" | "page" | "in-use" => "zset",
        "search" | "option" | "fields" | "link" | "link-option" | "links" | "tenants" | "strays" => "set",
        _ => "string",
    }
}

/// The keys of one index.
#[derive(Clone, Debug)]
pub struct IndexKeys {
    prefix: String,
    pub name: String,
}

impl IndexKeys {
    pub fn new(prefix: &str, name: &str) -> Self {
        Self { prefix: prefix.into(), name: name.into() }
    }

    pub fn state(&self) -> String {
        format!("{}:state:{}", self.prefix, self.name)
    }

    /// A key in the hash slot of the state key, so that one commit can change both.
    pub fn meta(&self, leaf: &str) -> String {
        format!("{}:index:{{{}}}:{leaf}", self.prefix, self.state())
    }

    pub fn headers(&self, tenant: &Tenant) -> String {
        self.meta(&format!("headers:{}", tenant.escaped()))
    }

    pub fn header_digests(&self) -> String {
        self.meta("header-digests")
    }

    pub fn tenant(&self, tenant: &Tenant) -> TenantKeys {
        let Self { prefix, name } = self;
        let base = match tenant {
            Tenant::Named(_) => format!("{prefix}:{{{name}:{}}}", tenant.escaped()),
            Tenant::SkippedRows => format!("{prefix}:notes:{{{name}}}"),
        };
        TenantKeys { base, are_skipped_rows: *tenant == Tenant::SkippedRows }
    }
}

/// The keys of one tenant, all in one hash slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TenantKeys {
    base: String,
    pub are_skipped_rows: bool,
}

impl TenantKeys {
    fn key(&self, leaf: &str, name: &str) -> String {
        [self.base.as_str(), ":", leaf, name].concat()
    }

    pub fn rows(&self) -> String {
        self.key("rows", "")
    }

    pub fn all(&self) -> String {
        self.key("all", "")
    }

    pub fn columns(&self) -> String {
        self.key("columns", "")
    }

    pub fn stamp(&self) -> String {
        self.key("stamp", "")
    }

    pub fn changes(&self) -> String {
        self.key("changes", "")
    }

    pub fn fields(&self) -> String {
        self.key("fields", "")
    }

    /// Like `fields`, for the private fields that hold foreign keys.
    pub fn foreign_keys(&self) -> String {
        self.key("links", "")
    }

    /// The set that lists `field`.
    pub fn list_of(&self, field: &str) -> String {
        if field.starts_with(FOREIGN_KEY_MARK) { self.foreign_keys() } else { self.fields() }
    }

    pub fn options(&self, field: &str) -> String {
        self.key(if field.starts_with(FOREIGN_KEY_MARK) { "link-option:" } else { "option:" }, &escape(field))
    }

    /// What the search sets of `field` start with.
    pub fn search_prefix(&self, field: &str) -> String {
        self.key(if field.starts_with(FOREIGN_KEY_MARK) { "link:" } else { "search:" }, &escape(field)) + ":"
    }

    pub fn search(&self, (field, value): Term<'_>) -> String {
        self.search_prefix(field) + value
    }

    pub fn search_sets(&self, field: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let prefix = self.search_prefix(field);
        values.into_iter().map(|value| [&prefix, value.as_ref()].concat()).collect()
    }

    pub fn blocks(&self) -> String {
        self.key("blocks", "")
    }

    pub fn alive(&self) -> String {
        self.key("alive", "")
    }

    pub fn page(&self, name: &str) -> String {
        self.key("page:", name)
    }

    pub fn used(&self, name: &str) -> String {
        self.key("used:", name)
    }

    pub fn reply(&self, name: &str) -> String {
        self.key("reply:", name)
    }
}
