//! The zip file that an xlsx, xlsb or ods workbook is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use zip::ZipArchive;
use zip::read::ZipFile;

use super::xml::Xml;
use super::{cannot_read, unreadable};
use crate::error::Result;
use crate::model::document::MAX_BYTES;
use crate::transfer::sheet::refused;

const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// For the parts besides the sheets. The shared strings and the styles are held in memory.
const MAX_SHARED_BYTES: u64 = 512 << 20;

pub struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub fn open(file: &Path) -> Result<Self> {
        let file = File::open(file).map_err(cannot_read(file))?;
        ZipArchive::new(BufReader::new(file)).map(Self).map_err(unreadable)
    }

    /// A part may lie about its size, so each is unpacked to see.
    pub fn require_a_bearable_size(&mut self) -> Result<()> {
        let mut left = MAX_UNPACKED_BYTES;
        for place in 0..self.0.len() {
            let part = self.0.by_index(place).map_err(unreadable)?;
            let name = part.name().map_err(unreadable)?.to_lowercase();
            let is_shared = name.contains("sharedstrings") || name.contains("styles");
            let limit = if is_shared { left.min(MAX_SHARED_BYTES) } else { left };
            let mut runs = Runs::default();
            let bytes = match part.size() {
                declared if declared > limit => declared,
                _ => io::copy(&mut part.take(limit + 1), &mut runs).map_err(unreadable)?,
            };
            if bytes > limit {
                return Err(refused("it unpacks to over 4 GiB, or has over 512 MiB of distinct text; split it"));
            }
            if runs.longest > MAX_BYTES && name.ends_with(".xml") {
                return Err(refused(format!("a cell has more than {} MiB of text", MAX_BYTES >> 20)));
            }
            left -= bytes;
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(name).is_some()
    }

    pub fn xml_named(&mut self, name: &str) -> Result<Xml<impl BufRead + use<'_>>> {
        self.xml_at(self.0.index_for_name(name), name)
    }

    /// The first part whose name ends so, in any letter case.
    pub fn xml(&mut self, ending: &str) -> Result<Xml<impl BufRead + use<'_>>> {
        let ending = format!("/{}", ending.to_lowercase());
        let is_wanted = |name: &str| format!("/{name}").to_lowercase().replace('\\', "/").ends_with(&ending);
        let place = self.0.file_names().position(|name| name.is_ok_and(|name| is_wanted(&name)));
        self.xml_at(place, &ending)
    }

    fn xml_at(&mut self, place: Option<usize>, name: &str) -> Result<Xml<BufReader<ZipFile<'_, BufReader<File>>>>> {
        let place = place.ok_or_else(|| unreadable(format!("it has no part {name}")))?;
        Ok(Xml::new(BufReader::with_capacity(64 << 10, self.0.by_index(place).map_err(unreadable)?)))
    }
}

/// Measures the text between XML tags, which a parser holds whole.
#[derive(Default)]
struct Runs {
    current: usize,
    longest: usize,
}

impl Write for Runs {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.current = if chunk.contains(&b'<') { 0 } else { self.current + chunk.len() };
        self.longest = self.longest.max(self.current);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
