//! The fingerprints by which a change to a table is noticed. They are stored, so a new ingredient must leave those of
//! the tables that it does not apply to as they are.

use jiff::tz::TimeZone;

use super::cascade::Cascade;
use super::column::Kind;
use super::table::Table;
use crate::config::SourceKind;
use crate::model::fingerprint;

impl Table {
    pub(super) fn find_definition(&self) -> String {
        let columns: Vec<_> = self.used_places().map(|place| &self.columns[place]).collect();
        let mut columns: Vec<_> = columns.iter().map(|column| (&column.name, &column.declared, &column.kind)).collect();
        columns.sort_by_key(|(name, ..)| *name);
        let cascades: Vec<_> = self.cascades.iter().map(Cascade::definition).collect();
        let basics = fingerprint(&(columns, cascades, &self.triggers.fingerprint));
        let zone = self.depends_on_zone().then_some(&self.settings.config.timezone);
        // A document that is made of columns has them in their order.
        let members: Vec<_> =
            self.fields.iter().map(|(field, place)| (field, self.json_texts.contains(place))).collect();
        match (zone, self.json) {
            (None, Some(_)) => basics,
            (_, Some(_)) => fingerprint(&(basics, zone)),
            (_, None) => fingerprint(&(basics, zone, members)),
        }
    }

    fn depends_on_zone(&self) -> bool {
        let is_timestamp = |place: usize| self.columns[place].kind == Kind::Timestamp;
        let orders_by_clock =
            self.order.is_some_and(|place| self.columns[place].kind.is_time() && !is_timestamp(place));
        let shows_timestamp = self.fields.iter().any(|(_, place)| is_timestamp(*place));
        self.zone().iana_name() != TimeZone::UTC.iana_name() && (orders_by_clock || shows_timestamp)
    }

    pub(super) fn find_fingerprint(&self) -> String {
        if self.settings.source == SourceKind::Outbox {
            return self.definition.clone();
        }
        let own: Vec<_> = self.used_places().map(|place| (place, &self.columns[place].name)).collect();
        let of_ancestors: Vec<Vec<_>> = self.cascades.iter().map(|cascade| cascade.key_places().collect()).collect();
        fingerprint(&(&self.definition, own, of_ancestors))
    }
}
