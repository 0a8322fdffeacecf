//! A table's columns, as the catalog describes them.

use std::sync::Arc;

use serde::Serialize;

use super::charset::Charset;
use super::db::{Db, TextRow, string};
use crate::error::Result;
use crate::model::column_type::ColumnType;
use crate::model::table_name::TableName;

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    /// As MySQL describes it, such as `int unsigned`.
    pub declared: String,
    pub kind: Kind,
    pub nullable: bool,
    pub auto_increment: bool,
    pub is_generated: bool,
    /// MariaDB logs such a column's values as it stores them.
    pub is_compressed: bool,
    pub charset: Option<Arc<Charset>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub enum Kind {
    Integer {
        bits: u32,
        unsigned: bool,
    },
    Decimal,
    Float,
    Double,
    Bit,
    Text {
        charset: String,
        collation: String,
    },
    /// The binlog leaves out the zeros at the end of a fixed-length value.
    Binary {
        length: usize,
    },
    Uuid,
    Enum(Vec<String>),
    /// Without its labels, a row that has a value is read again.
    Set(Option<Vec<String>>),
    Json,
    Year,
    Date,
    /// With this many digits after the seconds.
    Time(usize),
    DateTime,
    Timestamp,
    /// Not decoded from the binlog: a row with one is read again.
    #[default]
    Other,
}

/// None if there is no such table, or the user may not see it.
pub async fn columns_of(db: &Db, name: &TableName) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT column_name, data_type, column_type, character_set_name, character_octet_length, is_nullable, extra, \
         collation_name, ordinal_position, datetime_precision \
         FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
        is_table(name)
    );
    let mut columns = Vec::new();
    for row in db.select(sql).await? {
        // A generated primary key may be hidden here, yet it has its place in the binlog.
        columns.resize(row.number(8) as usize - 1, Column { nullable: true, ..Column::default() });
        let kind = Kind::of(&row);
        let charset = match &kind {
            Kind::Text { charset, .. } => Some(Charset::named(db, charset).await?),
            _ => None,
        };
        columns.push(Column {
            name: row.text(0),
            declared: row.text(2),
            nullable: row.text(5) == "YES",
            auto_increment: row.text(6).contains("auto_increment"),
            is_generated: row.text(6).contains(" GENERATED"),
            is_compressed: row.text(2).ends_with("COMPRESSED*/"),
            kind,
            charset,
        });
    }
    Ok(columns)
}

/// Holds for a table's rows in `information_schema`.
pub fn is_table(name: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", string(&name.schema), string(&name.table))
}

pub fn place_of(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase())
}

impl Kind {
    fn of(row: &TextRow) -> Self {
        let declared = row.text(2);
        let integer = |bits| Self::Integer { bits, unsigned: declared.contains("unsigned") };
        match row.text(1).as_str() {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Decimal,
            "float" => Self::Float,
            "double" => Self::Double,
            "bit" => Self::Bit,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                Self::Text { charset: row.text(3), collation: row.text(7) }
            }
            "binary" => Self::Binary { length: row.number(4) as usize },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Self::Binary { length: 0 },
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
            | "geomcollection" | "geometrycollection" => Self::Binary { length: 0 },
            "uuid" => Self::Uuid,
            "enum" => labels(&declared).map_or(Self::Other, Self::Enum),
            "set" => Self::Set(labels(&declared)),
            "json" => Self::Json,
            "year" => Self::Year,
            "date" => Self::Date,
            "time" => Self::Time(row.number(9) as usize),
            "datetime" => Self::DateTime,
            "timestamp" => Self::Timestamp,
            _ => Self::Other,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal | Self::Float | Self::Double | Self::Bit)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Timestamp)
    }

    /// Whether a cascade can be followed by its values.
    pub fn is_key(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Text { .. } | Self::Binary { .. } | Self::Uuid)
    }

    pub fn can_be_tenant(&self) -> bool {
        self.is_key() || matches!(self, Self::Enum(_))
    }

    pub fn can_be_in_id(&self) -> bool {
        self.can_be_tenant() || self.is_time() || matches!(self, Self::Decimal | Self::Year)
    }

    pub fn column_type(&self) -> ColumnType {
        match self {
            _ if self.is_number() => ColumnType::Number,
            Self::Date => ColumnType::Date,
            Self::DateTime | Self::Timestamp => ColumnType::DateTime,
            _ => self.key_type(),
        }
    }

    /// An id or a tenant has one spelling, unless it is a UUID or other bytes.
    pub fn key_type(&self) -> ColumnType {
        match self {
            Self::Binary { .. } => ColumnType::Bytes,
            Self::Uuid => ColumnType::Uuid,
            _ => ColumnType::Text,
        }
    }
}

/// Those of an ENUM or a SET. The catalog escapes some characters and replaces others, so such labels are not trusted.
fn labels(declared: &str) -> Option<Vec<String>> {
    let list = declared.split_once("('")?.1.strip_suffix("')")?;
    let labels: Vec<String> = list.split("','").map(Into::into).collect();
    labels.iter().all(|label| !label.contains(['\\', '?', '\''])).then_some(labels)
}
