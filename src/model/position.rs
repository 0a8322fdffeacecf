//! Places in the binlog.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// File and offset mean something on this server only.
    pub server: String,
    pub file: String,
    pub offset: u64,
    pub gtids: Option<GtidSet>,
    /// When the file was begun, in Unix seconds. It tells the file from one of the same name after a reset.
    #[serde(default)]
    pub file_created_at: Option<u32>,
}

impl Position {
    pub fn has_reached(&self, other: &Self) -> bool {
        self.place() >= other.place()
    }

    /// The file's number outgrows its six digits, so longer names come later.
    fn place(&self) -> (usize, &str, u64) {
        (self.file.len(), &self.file, self.offset)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}

/// Inclusive ranges of transaction numbers by origin: `uuid` or `uuid:tag`, and on MariaDB `domain-server`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GtidSet(BTreeMap<String, Vec<(u64, u64)>>);

impl GtidSet {
    /// Reads `uuid:1-9:12:tag:1,uuid:…`.
    pub fn from_mysql(text: &str) -> Self {
        let mut set = Self::default();
        for mut parts in text.split(',').map(|entry| entry.trim().split(':')) {
            let uuid = parts.next().unwrap_or_default().replace('-', "");
            let mut origin = uuid.clone();
            for part in parts {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                match (first.parse(), last.parse()) {
                    (Ok(first), Ok(last)) => set.add(&origin, first, last),
                    _ => origin = format!("{uuid}:{part}"),
                }
            }
        }
        set
    }

    /// Reads `domain-server-sequence,…`.
    pub fn from_mariadb(text: &str) -> Self {
        let mut set = Self::default();
        for (origin, last) in text.split(',').filter_map(|entry| entry.trim().rsplit_once('-')) {
            set.add(origin, 1, last.parse().unwrap_or(1));
        }
        set
    }

    pub fn add(&mut self, origin: &str, first: u64, last: u64) {
        let ranges = self.0.entry(origin.into()).or_default();
        ranges.push((first, last));
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().all(|(origin, ranges)| {
            let theirs = other.0.get(origin).map_or(&[][..], Vec::as_slice);
            ranges.iter().all(|mine| theirs.iter().any(|range| range.0 <= mine.0 && mine.1 <= range.1))
        })
    }

    /// One `origin:ranges` for each origin.
    pub fn mysql_entries(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(origin, ranges)| {
            ranges.iter().fold(origin.clone(), |text, (first, last)| format!("{text}:{first}-{last}"))
        })
    }

    /// The newest transaction of each domain.
    pub fn mariadb_state(&self) -> String {
        let mut newest = BTreeMap::new();
        for (origin, ranges) in &self.0 {
            let entry = (ranges.last().map_or(0, |range| range.1), origin);
            let known = newest.entry(origin.split('-').next()).or_insert(entry);
            *known = entry.max(*known);
        }
        newest.values().map(|(last, origin)| format!("{origin}-{last}")).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_origins_of_their_own_and_ranges_merge() {
        let mut set = GtidSet::from_mysql("a-a:1-9:11:batch:1,\nbb:4");
        let before = set.clone();
        set.add("aa", 10, 10);
        assert_eq!(set.mysql_entries().collect::<Vec<_>>(), ["aa:1-11", "aa:batch:1-1", "bb:4-4"]);
        assert!(before.is_subset(&set) && !set.is_subset(&before));
    }

    #[test]
    fn mariadb_resumes_from_the_newest_of_each_domain() {
        assert_eq!(GtidSet::from_mariadb("0-1-70,0-2-9,5-1-3").mariadb_state(), "0-1-70,5-1-3");
    }

    #[test]
    fn a_seventh_digit_comes_later() {
        let at = |file: &str| Position {
            server: String::new(),
            file: file.into(),
            offset: 4,
            gtids: None,
            file_created_at: None,
        };
        assert!(at("log.1000000").has_reached(&at("log.999999")));
    }
}
