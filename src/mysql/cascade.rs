//! The foreign keys through which a change to another table changes ours. MySQL logs no rows for
//! such a change and fires no triggers.

use serde::Serialize;

use super::column::{Column, Kind, columns_of, is_table, place_of};
use super::db::Db;
use super::table::Table;
use crate::error::{Error, Result};
use crate::model::HashMap;
use crate::model::table_name::TableName;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Action {
    None,
    Delete,
    Update,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    /// What happens to the child row.
    on_delete: Action,
    on_update: Action,
}

/// One way in which a change to an ancestor table arrives.
#[derive(Clone, Debug)]
pub struct Cascade {
    /// From our table up to the ancestor.
    pub path: Vec<ForeignKey>,
    pub ancestor_columns: Vec<Column>,
    /// MariaDB logs a delete from such a table as an update of the row's end time.
    pub ancestor_is_versioned: bool,
    pub on_delete: bool,
    /// Of the columns that the last key refers to.
    pub on_update: bool,
    /// A table on the path cascades into itself, so no join finds all the rows.
    pub is_cyclic: bool,
    pub reach: Reach,
}

/// Which of our rows a changed ancestor row can have reached; `key` is a column of the ancestor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Tenant { key: usize },
    ForeignKey { key: usize, column: usize },
    Unknown,
}

impl ForeignKey {
    pub fn deletes_children(&self) -> bool {
        self.on_delete == Action::Delete
    }
}

impl Cascade {
    /// Whether an update gives our rows new ids, which only a reconcile finds.
    pub fn changes_ids_of(&self, table: &Table) -> bool {
        table.identifying_columns().any(|column| self.path[0].columns.contains(&column.name))
    }

    pub fn includes_tenant_of(&self, table: &Table) -> bool {
        table.tenant.is_some_and(|tenant| self.path[0].columns.contains(&table.columns[tenant].name))
    }

    pub fn last(&self) -> &ForeignKey {
        self.path.last().expect("a path has a key")
    }

    /// The ancestor's columns that the last key refers to.
    pub fn key_places(&self) -> impl Iterator<Item = usize> {
        self.last().parent_columns.iter().filter_map(|name| place_of(&self.ancestor_columns, name))
    }

    /// All that matters about it, but for the order of the ancestor's columns.
    pub fn definition(&self) -> impl Serialize {
        let key_kinds: Vec<_> = self.key_places().map(|place| &self.ancestor_columns[place].kind).collect();
        (&self.path, key_kinds, [self.ancestor_is_versioned, self.on_delete, self.on_update, self.is_cyclic])
    }
}

pub async fn load(db: &Db, table: &Table) -> Result<Vec<Cascade>> {
    let ours = table.name.clone();
    let used: Vec<_> = table.used_places().map(|place| &table.columns[place].name).collect();
    let mut keys: HashMap<TableName, Vec<ForeignKey>> = HashMap::default();
    let (mut cascades, mut cyclic) = (Vec::<Cascade>::new(), Vec::new());
    let mut open: Vec<Option<Cascade>> = vec![None];
    while let Some(below) = open.pop() {
        let child = below.as_ref().map_or(&ours, |below| &below.last().parent);
        if !keys.contains_key(child) {
            keys.insert(child.clone(), foreign_keys(db, child).await?);
        }
        for key in &keys[child] {
            let matters = |action| match (&below, action) {
                (_, Action::None) => false,
                // An update matters too once the key is stored, which it is if deletes cascade.
                (None, _) => key.deletes_children() || key.columns.iter().any(|name| used.contains(&name)),
                (Some(below), Action::Delete) => below.on_delete,
                (Some(below), Action::Update) => {
                    below.on_update && key.columns.iter().any(|name| below.last().parent_columns.contains(name))
                }
            };
            let (on_delete, on_update) = (matters(key.on_delete), matters(key.on_update));
            if !on_delete && !on_update {
                continue;
            }
            let mut path = below.as_ref().map(|below| below.path.clone()).unwrap_or_default();
            let closes_cycle = key.parent == ours || path.iter().any(|earlier| earlier.parent == key.parent);
            path.push(key.clone());
            let ancestor_columns = readable_columns(db, &key.parent).await?;
            let reach = reach(table, &path, &ancestor_columns);
            let ancestor_is_versioned =
                db.is_mariadb && db.create_statement(&key.parent).await?.contains("WITH SYSTEM VERSIONING");
            let cascade = Cascade {
                path,
                ancestor_columns,
                ancestor_is_versioned,
                on_delete,
                on_update,
                is_cyclic: false,
                reach,
            };
            match closes_cycle {
                true => cyclic.push(key.parent.clone()),
                false => open.push(Some(cascade.clone())),
            }
            cascades.push(cascade);
        }
    }
    for cascade in &mut cascades {
        if cyclic.contains(&ours) || cascade.path.iter().any(|key| cyclic.contains(&key.parent)) {
            (cascade.is_cyclic, cascade.reach) = (true, Reach::Unknown);
        }
    }
    Ok(cascades)
}

/// Follows each column of the first key up the path, for one whose value the ancestor row shows.
fn reach(table: &Table, path: &[ForeignKey], ancestor_columns: &[Column]) -> Reach {
    let through = |name: &String| {
        let top = path
            .iter()
            .try_fold(name, |name, key| key.parent_columns.get(key.columns.iter().position(|own| own == name)?));
        let (key, column) = (place_of(ancestor_columns, top?)?, place_of(&table.columns, name)?);
        match table.columns[column].kind {
            Kind::Integer { .. } if table.tenant == Some(column) => Some(Reach::Tenant { key }),
            ref kind => kind.is_key().then_some(Reach::ForeignKey { key, column }),
        }
    };
    let is_tenant = |reach: &Reach| !matches!(reach, Reach::ForeignKey { column, .. } if table.tenant != Some(*column));
    // Such a key can bring rows back, and Redis knows nothing of those.
    let revives = |name: &String| {
        table.settings.config.soft_delete_column.as_ref().is_some_and(|column| column.eq_ignore_ascii_case(name))
    };
    if path[0].columns.iter().any(revives) {
        return Reach::Unknown;
    }
    path[0].columns.iter().filter_map(through).min_by_key(is_tenant).unwrap_or(Reach::Unknown)
}

async fn readable_columns(db: &Db, name: &TableName) -> Result<Vec<Column>> {
    let unreadable = || {
        Error::Setup(format!(
            "{name} cascades into an indexed table, but cannot be read; create it, or GRANT SELECT on it"
        ))
    };
    Some(columns_of(db, name).await?).filter(|columns| !columns.is_empty()).ok_or_else(unreadable)
}

async fn foreign_keys(db: &Db, name: &TableName) -> Result<Vec<ForeignKey>> {
    let definition = db.create_statement(name).await?;
    let sql = format!(
        "SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name \
         FROM information_schema.key_column_usage WHERE {} \
         AND referenced_table_name IS NOT NULL ORDER BY constraint_name, ordinal_position",
        is_table(name)
    );
    let rows = if definition.contains("FOREIGN KEY") { db.select(sql).await? } else { Vec::new() };
    let key = |parts: &[super::db::TextRow]| {
        let name = parts[0].text(0);
        let is_its_line =
            |line: &&str| line.replace(['`', '"'], "").contains(&format!("CONSTRAINT {name} FOREIGN KEY"));
        // Where the rules cannot be read, assume the worst.
        let rules = definition.lines().find(is_its_line).unwrap_or("ON DELETE CASCADE ON UPDATE CASCADE");
        let action = |event: &str, cascade| match () {
            () if rules.contains(&format!("ON {event} CASCADE")) => cascade,
            () if rules.contains(&format!("ON {event} SET")) => Action::Update,
            () => Action::None,
        };
        ForeignKey {
            columns: parts.iter().map(|part| part.text(1)).collect(),
            parent: TableName::new(&db.as_stored(&parts[0].text(2)), &db.as_stored(&parts[0].text(3))),
            parent_columns: parts.iter().map(|part| part.text(4)).collect(),
            on_delete: action("DELETE", Action::Delete),
            on_update: action("UPDATE", Action::Update),
            name,
        }
    };
    Ok(rows.chunk_by(|a, b| a.text(0) == b.text(0)).map(key).collect())
}
