//! One of an index's tables as it is now: which of its columns serve for what.

use std::sync::Arc;

use compact_str::format_compact;
use jiff::tz::TimeZone;

use super::cascade::{self, Cascade, Reach};
use super::column::{Column, Kind, columns_of, is_table, place_of};
use super::db::Db;
use super::finder::Finder;
use super::keys::Keys;
use super::outbox::triggers::{self, Installed};
use super::settings::TableSettings;
use crate::config::SourceKind;
use crate::error::{Error, Result};
use crate::model::Text;
use crate::model::repair::Scope;
use crate::model::row::{SINGLE_TENANT, Tenant};
use crate::model::schema::{IdKind, IndexSchema};
use crate::model::table_name::TableName;
use crate::model::terms::FOREIGN_KEY_MARK;

/// Columns are named by their place in `columns`.
#[derive(Debug)]
pub struct Table {
    pub settings: Arc<TableSettings>,
    pub name: TableName,
    /// Its label, where a row could be in any of the index's tables.
    pub holder: Option<Text>,
    pub columns: Vec<Column>,
    pub ids: Vec<usize>,
    /// Without one, the document is made of `fields`.
    pub json: Option<usize>,
    /// Without one, all rows are [`Self::only_tenant`]'s.
    pub tenant: Option<usize>,
    pub(super) order: Option<usize>,
    pub(super) soft_delete: Option<usize>,
    upload: Option<usize>,
    pub(super) fields: Vec<(Text, usize)>,
    /// The text columns among those that MariaDB calls JSON.
    pub(super) json_texts: Vec<usize>,
    pub(super) foreign_keys: Vec<(Text, usize)>,
    /// The columns that a record needs besides the id and the JSON, in their order.
    pub cells: Vec<usize>,
    pub cascades: Vec<Cascade>,
    pub schema: IndexSchema,
    /// Empty where the source needs none.
    pub triggers: Installed,
    pub keys: Keys,
    pub estimated_rows: u64,
    /// Differs whenever a row would give another record, or its changes would arrive in another way.
    pub definition: String,
    /// Also differs when a column that is read from row events has moved.
    pub fingerprint: String,
}

impl Table {
    /// Nothing if there is no such table that the user may read. A pattern passes over views too.
    pub async fn load(db: &Db, settings: &Arc<TableSettings>, name: &TableName) -> Result<Option<Self>> {
        let sql = format!("SELECT table_type, table_rows FROM information_schema.tables WHERE {}", is_table(name));
        let Some(about) = db.select(sql).await?.pop() else { return Ok(None) };
        let columns = columns_of(db, name).await?;
        if columns.is_empty() || about.text(0) == "VIEW" && settings.is_pattern() {
            return Ok(None);
        }
        if about.text(0) != "BASE TABLE" {
            return Err(Error::Setup(format!("{name} is a {}; `table` must name a plain table", about.text(0))));
        }
        let mut table = Self::new(settings, name, columns)?;
        table.estimated_rows = about.number(1);
        table.keys = Keys::load(db, name, &table.columns, &table.ids, table.tenant).await?;
        if db.is_mariadb && table.json.is_none() {
            table.find_json_texts(&db.create_statement(name).await?);
        }
        table.cascades = cascade::load(db, &table).await?;
        if settings.source == SourceKind::Binlog {
            table.store_foreign_keys();
        }
        if settings.needs_triggers {
            table.triggers = triggers::installed(db, &table).await?;
        }
        table.schema = table.describe();
        table.definition = table.find_definition();
        table.fingerprint = table.find_fingerprint();
        Ok(Some(table))
    }

    fn new(settings: &Arc<TableSettings>, name: &TableName, columns: Vec<Column>) -> Result<Self> {
        let config = &settings.config;
        let finder = Finder { table: name, columns: &columns };
        let id =
            |id: &String| finder.find("id_column", id, "an integer, decimal, text, binary or date", Kind::can_be_in_id);
        let is_document = |kind: &Kind| matches!(kind, Kind::Json | Kind::Text { .. });
        let json = finder.find_if_set("json_column", &config.json_column, "a JSON or text", is_document)?;
        let key = "an integer, text or binary";
        let is_order = |kind: &Kind| kind.is_number() || kind.is_time();
        let is_name = |kind: &Kind| matches!(kind, Kind::Integer { .. } | Kind::Text { .. });
        let upload = finder.find_if_set("upload_column", &config.upload_column, "a text or integer", is_name);
        let upload = if config.is_default { upload.unwrap_or(None) } else { upload? };
        let indexed = if upload.is_some() { config.indexed_columns() } else { config.columns.iter().collect() };

        let mut table = Self {
            settings: settings.clone(),
            name: name.clone(),
            holder: settings.rows_can_move().then(|| name.label()),
            ids: config.id_column.iter().map(id).collect::<Result<_>>()?,
            tenant: finder.find_if_set("tenant_column", &config.tenant_column, key, Kind::can_be_tenant)?,
            order: finder.find_if_set("order_column", &config.order_column, "a number or time", is_order)?,
            soft_delete: finder.find_if_set("soft_delete_column", &config.soft_delete_column, "", |_| true)?,
            fields: finder.fields(&indexed, json)?,
            json,
            upload,
            json_texts: Vec::new(),
            foreign_keys: Vec::new(),
            cells: Vec::new(),
            cascades: Vec::new(),
            schema: settings.schema.clone(),
            triggers: Installed::default(),
            keys: Keys::default(),
            estimated_rows: 0,
            definition: String::new(),
            fingerprint: String::new(),
            columns,
        };
        table.leave_out_fields();
        table.list_cells();
        Ok(table)
    }

    /// A column that is never stored is never read.
    fn leave_out_fields(&mut self) {
        let rules = &mut self.schema.fields;
        let upload_field = self.fields.iter().find(|&&(_, place)| Some(place) == self.upload);
        self.schema.upload_field = upload_field.map(|(field, _)| field.clone());
        if self.json.is_none() {
            return self.fields.retain(|(field, _)| !rules.is_excluded(field));
        }
        // `password*` must keep out the column that `*` has let in, although its field is `@password`.
        self.fields.retain(|(field, _)| !(rules.reserves_all && rules.is_excluded(&field[1..])));
        rules.reserved = self.fields.iter().map(|(field, _)| field.clone()).collect();
        self.fields.retain(|(field, _)| rules.is_searchable(field));
    }

    fn list_cells(&mut self) {
        let named = self.fields.iter().chain(&self.foreign_keys).map(|(_, place)| *place);
        self.cells = [self.tenant, self.order, self.soft_delete].into_iter().flatten().chain(named).collect();
        self.cells.sort_unstable();
        self.cells.dedup();
    }

    fn find_json_texts(&mut self, create_statement: &str) {
        let is_json =
            |place: &usize| create_statement.contains(&format!("json_valid(`{}`)", self.columns[*place].name));
        self.json_texts = self.fields.iter().map(|(_, place)| *place).filter(is_json).collect();
    }

    /// The binlog names no row that a cascade has reached, so Redis must know them by their foreign keys.
    fn store_foreign_keys(&mut self) {
        let followed = self.cascades.iter().filter_map(|cascade| match cascade.reach {
            Reach::ForeignKey { column, .. } => Some(column),
            _ => None,
        });
        self.foreign_keys = followed.map(|column| (self.foreign_key_field(column), column)).collect();
        self.foreign_keys.sort();
        self.foreign_keys.dedup();
        self.list_cells();
    }

    fn describe(&self) -> IndexSchema {
        let kind = |place: usize| &self.columns[place].kind;
        let has_fields_beside_json = self.json.is_some() && !self.fields.is_empty();
        IndexSchema {
            ids: match self.ids[..] {
                [only] => match kind(only) {
                    Kind::Integer { unsigned: true, .. } => IdKind::Unsigned,
                    Kind::Integer { unsigned: false, .. } => IdKind::Signed,
                    Kind::Decimal | Kind::Year => IdKind::Parts,
                    _ => IdKind::Text,
                },
                _ => IdKind::Parts,
            },
            has_columns: has_fields_beside_json || !self.foreign_keys.is_empty() || self.holder.is_some(),
            column_types: self
                .fields
                .iter()
                .map(|(field, place)| (field.clone(), kind(*place).column_type()))
                .collect(),
            id_types: self.ids.iter().map(|&place| kind(place).key_type()).collect(),
            tenant_type: self.tenant.map(|place| kind(place).key_type()).unwrap_or_default(),
            ..self.schema.clone()
        }
    }

    /// Whether dropping or redefining the column of this name can change a record.
    pub fn depends_on(&self, name: &str) -> bool {
        let place = place_of(&self.columns, name);
        self.used_places().any(|used| Some(used) == place || self.columns[used].is_generated)
    }

    /// One may come twice.
    pub fn used_places(&self) -> impl Iterator<Item = usize> {
        self.ids.iter().copied().chain(self.json).chain(self.cells.iter().copied())
    }

    /// Those of the id, and the tenant's if the id alone finds no row.
    pub fn identifying_columns(&self) -> impl Iterator<Item = &Column> {
        let tenant = self.tenant.filter(|_| self.keys.id_needs_tenant);
        self.ids.iter().copied().chain(tenant).map(|place| &self.columns[place])
    }

    /// The tables that cascade into it. One may come twice.
    pub fn ancestors(&self) -> impl Iterator<Item = &TableName> {
        self.cascades.iter().map(|cascade| &cascade.last().parent)
    }

    /// Whose rows it holds, if no column says so.
    pub fn only_tenant(&self) -> Option<Tenant> {
        let named = self.settings.tenant_of(&self.name);
        self.tenant.is_none().then(|| named.unwrap_or(Tenant::named(SINGLE_TENANT)))
    }

    /// What a repair of all its rows has to cover.
    pub fn scope(&self) -> Scope {
        self.settings.scope_of(&self.name)
    }

    pub fn zone(&self) -> &TimeZone {
        self.schema.values.zone()
    }

    pub fn upload_column(&self) -> Option<&Column> {
        self.upload.map(|place| &self.columns[place])
    }

    pub fn soft_delete_column(&self) -> Option<&Column> {
        self.soft_delete.map(|place| &self.columns[place])
    }

    pub fn foreign_key_field(&self, column: usize) -> Text {
        format_compact!("{FOREIGN_KEY_MARK}{}", self.columns[column].name)
    }
}
