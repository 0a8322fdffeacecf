//! An index's table as it is now, and how one of its rows becomes a record.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use compact_str::format_compact;

use super::cascade::{self, Cascade, Reach};
use super::column::{Column, Kind, columns_of, place_of};
use super::db::{Db, string};
use super::outbox::triggers::{self, Installed};
use crate::config::{IndexConfig, MySqlConfig, SourceKind};
use crate::error::{Error, Result};
use crate::model::document::{Document, FieldRules, Flaw};
use crate::model::pattern::Pattern;
use crate::model::row::{Id, IdKind, IndexSchema, MAX_TENANT_BYTES, Note, Record, Row, RowKey, SINGLE_TENANT, Tenant};
use crate::model::terms::FOREIGN_KEY_MARK;
use crate::model::text::{normalize, parse_double};
use crate::model::{Text, fingerprint};

/// Stands for foreign keys that only their collation can compare. Every cascade looks at these rows too.
pub const ANY_FOREIGN_KEY: &str = " ";

const FIRST_BATCH_ROWS: usize = 64;

/// Columns are named by their place in `columns`.
#[derive(Debug)]
pub struct Table {
    pub config: IndexConfig,
    pub columns: Vec<Column>,
    pub id: usize,
    pub json: usize,
    pub tenant: Option<usize>,
    order: Option<usize>,
    soft_delete: Option<usize>,
    upload: Option<usize>,
    fields: Vec<(Text, usize)>,
    foreign_keys: Vec<(Text, usize)>,
    pub cascades: Vec<Cascade>,
    pub schema: IndexSchema,
    /// Empty where the source needs none.
    pub triggers: Installed,
    /// If not, two tenants may each have a row of one id.
    pub ids_are_unique: bool,
    pub id_is_primary_key: bool,
    pub tenant_is_indexed: bool,
    pub estimated_rows: u64,
    /// How many rows make a batch, going by the size of the last ones read.
    pub batch_rows: AtomicUsize,
}

impl Table {
    pub async fn load(db: &Db, config: &IndexConfig, mysql: &MySqlConfig) -> Result<Self> {
        let mut table = Self::new(config, columns_of(db, db.schema(), &config.table).await?)?;
        table.read_keys(db).await?;
        table.cascades = cascade::load(db, &table).await?;
        if mysql.source == SourceKind::Binlog {
            let followed = table.cascades.iter().filter_map(|cascade| match cascade.reach {
                Reach::ForeignKey { column, .. } => Some(column),
                _ => None,
            });
            table.foreign_keys = followed.map(|column| (table.foreign_key_field(column), column)).collect();
            table.foreign_keys.sort();
            table.foreign_keys.dedup();
        }
        table.schema.has_columns = !(table.fields.is_empty() && table.foreign_keys.is_empty());
        if mysql.needs_triggers() {
            table.triggers = triggers::installed(db, &table).await?;
        }
        Ok(table)
    }

    fn new(config: &IndexConfig, columns: Vec<Column>) -> Result<Self> {
        let table = &config.table;
        if columns.is_empty() {
            return Err(Error::Setup(format!(
                "MySQL has no table `{table}` that this user may read; check `table` and the grants, or run `facetsync migrate`"
            )));
        }
        let find = |setting: &str, name: &String, wanted: &str, fits: fn(&Kind) -> bool| match place_of(&columns, name)
        {
            Some(place) if fits(&columns[place].kind) => Ok(place),
            Some(place) => Err(Error::Setup(format!(
                "`{table}`.`{name}` is {}, but `{setting}` must name {wanted} column",
                columns[place].declared
            ))),
            None => Err(Error::Setup(format!("the table `{table}` has no column `{name}`; check `{setting}`"))),
        };
        let key = "an integer, text or binary";
        let id = find("id_column", &config.id_column, key, Kind::is_key)?;
        let is_document = |kind: &Kind| matches!(kind, Kind::Json | Kind::Text { .. });
        let json = find("json_column", &config.json_column, "a JSON or text", is_document)?;
        let is_tenant = |kind: &Kind| kind.is_key() || matches!(kind, Kind::Enum(_));
        let tenant =
            config.tenant_column.as_ref().map(|name| find("tenant_column", name, key, is_tenant)).transpose()?;
        let is_order = |kind: &Kind| kind.is_number() || kind.is_time();
        let order = config.order_column.as_ref().map(|name| find("order_column", name, "a number or time", is_order));
        let soft_delete = config.soft_delete_column.as_ref().map(|name| find("soft_delete_column", name, "", |_| true));
        let field = |name| Ok((Text::from(normalize(&format!("@{name}"))), find("columns", name, "", |_| true)?));

        let patterns = |patterns: &[String]| patterns.iter().map(|pattern| Pattern::new(pattern)).collect();
        let is_name = |kind: &Kind| matches!(kind, Kind::Integer { .. } | Kind::Text { .. });
        let upload =
            config.upload_column.as_ref().map(|name| find("upload_column", name, "a text or integer", is_name));
        let upload = if config.is_default { upload.and_then(Result::ok) } else { upload.transpose()? };
        let indexed = if upload.is_some() { config.indexed_columns() } else { config.columns.iter().collect() };
        let mut fields: Vec<(Text, usize)> = indexed.into_iter().map(field).collect::<Result<_>>()?;
        let numbers = fields.iter().filter(|(_, place)| columns[*place].kind.is_number());
        let schema = IndexSchema {
            ids: match columns[id].kind {
                Kind::Integer { unsigned: true, .. } => IdKind::Unsigned,
                Kind::Integer { unsigned: false, .. } => IdKind::Signed,
                _ => IdKind::Text,
            },
            has_order_column: config.order_column.is_some(),
            has_columns: false,
            fields: FieldRules {
                unindexed: patterns(&config.unindexed_fields),
                excluded: patterns(&config.exclude_fields),
                reserved: fields.iter().map(|(name, _)| name.clone()).collect(),
            },
            number_columns: numbers.map(|(name, _)| name.clone()).collect(),
            upload_field: fields.iter().find(|&&(_, place)| Some(place) == upload).map(|(name, _)| name.clone()),
            values: config.value_rules()?,
            has_change_log: true,
        };
        fields.retain(|(name, _)| schema.fields.is_searchable(name));
        Ok(Self {
            config: config.clone(),
            id,
            json,
            tenant,
            order: order.transpose()?,
            soft_delete: soft_delete.transpose()?,
            upload,
            fields,
            foreign_keys: Vec::new(),
            cascades: Vec::new(),
            schema,
            triggers: Installed::default(),
            ids_are_unique: false,
            id_is_primary_key: false,
            tenant_is_indexed: false,
            estimated_rows: 0,
            batch_rows: FIRST_BATCH_ROWS.into(),
            columns,
        })
    }

    async fn read_keys(&mut self, db: &Db) -> Result<()> {
        let name = &self.config.table;
        let this = format!("table_schema = {} AND table_name = {}", string(db.schema()), string(name));
        let about =
            db.select_one(format!("SELECT table_type, table_rows FROM information_schema.tables WHERE {this}")).await?;
        if about.text(0) != "BASE TABLE" {
            return Err(Error::Setup(format!("`{name}` is a {}; `table` must name a plain table", about.text(0))));
        }
        self.estimated_rows = about.number(1);

        // For each key: its first column, whether that alone is unique, and its name.
        let sql = format!(
            "SELECT MAX(IF(seq_in_index = 1, column_name, NULL)), COUNT(*) = 1 AND MAX(non_unique) = 0, index_name \
             FROM information_schema.statistics WHERE {this} GROUP BY index_name"
        );
        let keys = db.select(sql).await?;
        let columns = &self.columns;
        let keys_on = |place: usize| keys.iter().filter(move |key| key.text(0) == columns[place].name);
        let id = &self.columns[self.id];
        let unique_keys: Vec<_> = keys_on(self.id).filter(|key| key.number(1) == 1).collect();
        let is_counter = id.auto_increment && keys_on(self.id).next().is_some();
        if id.nullable || unique_keys.is_empty() && !is_counter {
            return Err(Error::Setup(format!(
                "`{name}`.`{}` must identify a row: make it the primary key, or NOT NULL and UNIQUE, or check `id_column`",
                id.name
            )));
        }
        self.ids_are_unique = !unique_keys.is_empty();
        self.id_is_primary_key = unique_keys.iter().any(|key| key.text(2) == "PRIMARY");
        self.tenant_is_indexed = self.tenant.is_none_or(|tenant| keys_on(tenant).next().is_some());
        Ok(())
    }

    /// Differs whenever a row would give another record, or its changes would arrive in another way.
    pub fn definition(&self) -> String {
        let columns: Vec<_> = self.used_places().map(|place| &self.columns[place]).collect();
        let mut columns: Vec<_> = columns.iter().map(|column| (&column.name, &column.declared, &column.kind)).collect();
        columns.sort_by_key(|(name, ..)| *name);
        let cascades: Vec<_> = self.cascades.iter().map(Cascade::definition).collect();
        fingerprint(&(columns, cascades, &self.triggers.fingerprint))
    }

    /// Also differs when a column that we read from row events has moved.
    pub fn fingerprint(&self, source: SourceKind) -> String {
        if source == SourceKind::Outbox {
            return self.definition();
        }
        let own: Vec<_> = self.used_places().map(|place| (place, &self.columns[place].name)).collect();
        let of_ancestors: Vec<Vec<_>> = self.cascades.iter().map(|cascade| cascade.key_places().collect()).collect();
        fingerprint(&(self.definition(), own, of_ancestors))
    }

    /// Whether dropping or redefining the column of this name can change a record.
    pub fn depends_on(&self, name: &str) -> bool {
        let place = place_of(&self.columns, name);
        self.used_places().any(|used| Some(used) == place || self.columns[used].is_generated)
    }

    fn used_places(&self) -> impl Iterator<Item = usize> {
        [self.id, self.json].into_iter().chain(self.cells())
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

    /// The columns that a record needs besides the id and the document.
    pub fn cells(&self) -> Vec<usize> {
        let named = self.fields.iter().chain(&self.foreign_keys).map(|(_, column)| *column);
        let mut cells: Vec<_> =
            [self.tenant, self.order, self.soft_delete].into_iter().flatten().chain(named).collect();
        cells.sort_unstable();
        cells.dedup();
        cells
    }

    /// The key of the row that has these values in its tenant column and its id column.
    pub fn key_of(&self, tenant: Option<Text>, id: Id) -> RowKey {
        RowKey { tenant: self.tenant_of(tenant).unwrap_or(Tenant::SkippedRows), id }
    }

    fn tenant_of(&self, value: Option<Text>) -> Result<Tenant, Note> {
        match (self.tenant, value) {
            (None, _) => Ok(Tenant::named(SINGLE_TENANT)),
            (_, None) => Err(Note::NoTenant),
            (_, Some(name)) if name.len() > MAX_TENANT_BYTES => Err(Note::LongTenant),
            (_, Some(name)) => Ok(Tenant::Named(name)),
        }
    }

    /// `cell` gives the value of each of [`Self::cells`].
    pub fn record(&self, id: Id, cell: impl Fn(usize) -> Option<Text>, document: Result<Document, Flaw>) -> Record {
        let means_deleted = |value: Text| parse_double(&value) != Some(0.0) && !value.starts_with("0000-00-00");
        let tenant = self.tenant_of(self.tenant.and_then(&cell));
        let key = RowKey { tenant: tenant.clone().unwrap_or(Tenant::SkippedRows), id };
        if self.soft_delete.and_then(&cell).is_some_and(means_deleted) {
            return Record::gone(key);
        }
        let score = match self.order {
            Some(order) => cell(order).map_or(0.0, |value| self.columns[order].score(&value)),
            None => self.schema.implied_score(&key.id),
        };
        let foreign_keys = self.foreign_keys.iter().filter_map(|(name, column)| {
            Some((
                name.clone(),
                self.columns[*column].foreign_key_value(&cell(*column)?).unwrap_or(ANY_FOREIGN_KEY.into()),
            ))
        });
        let foreign_keys: Vec<_> = foreign_keys.collect();
        let (document, note) = match (tenant, document) {
            (Err(note), _) => (None, Some(note)),
            (Ok(_), Ok(document)) => (Some(document), None),
            (Ok(_), Err(Flaw::NotAnObject)) => (Some(Document::null()), Some(Note::Document(Flaw::NotAnObject))),
            (Ok(_), Err(flaw)) => (None, Some(Note::Document(flaw))),
        };
        let note = note.map(|note| note.row(&key, &foreign_keys));
        let fields = self.fields.iter().filter_map(|(name, column)| {
            Some((name.clone(), Text::from(normalize(&cell(*column)?)))).filter(|(_, value)| !value.is_empty())
        });
        let columns: Vec<_> = fields.chain(foreign_keys).collect();
        let row = document.map(|document| Arc::new(Row::new(key.id.clone(), score, document, &columns)));
        Record { key, row, note }
    }

    /// Reads the document column's text.
    pub fn document(&self, text: Option<&[u8]>) -> Result<Document, Flaw> {
        let read = if self.columns[self.json].kind == Kind::Json { Document::from_json } else { Document::from_text };
        read(text.ok_or(Flaw::NotAnObject)?, &self.schema.fields)
    }
}
