//! Removes all of a tenant's sets, a bounded amount at a time, through its lists of fields and options.

use super::commit::Commands;
use super::connection::{Redis, text};
use super::keys::TenantKeys;
use super::scan;
use super::sets::Cursor;
use crate::error::Result;
use crate::model::Text;

pub struct SetRemoval {
    keys: TenantKeys,
    /// Nothing until they have been read.
    fields: Option<Vec<Text>>,
    /// In the options of the last field.
    cursor: Option<Cursor>,
}

impl SetRemoval {
    pub fn new(keys: TenantKeys) -> Self {
        Self { keys, fields: None, cursor: None }
    }

    /// What the next commit is to do; nothing once all sets are gone.
    pub async fn next(&mut self, redis: &Redis) -> Result<Option<Commands>> {
        let keys = &self.keys;
        let fields = match self.fields.take() {
            Some(fields) => self.fields.insert(fields),
            None => self.fields.insert(scan::fields(redis, keys).await?),
        };
        let Some(field) = fields.last() else { return Ok(None) };
        let cursor = self.cursor.get_or_insert_with(|| Cursor::new("SSCAN", keys.options(field)));
        let values: Vec<_> = cursor.next(redis).await?.into_iter().flatten().map(text).collect();
        let mut commands = Commands::default();
        commands.drop_search_sets(keys, field, &values);
        if cursor.is_done() {
            commands.drop_field(keys, field);
            fields.pop();
            self.cursor = None;
        }
        Ok(Some(commands))
    }
}
