//! Which upload a file becomes, or replaces.

use std::collections::BTreeSet;

use super::refusal::Refusal;
use super::sheet::Layout;
use crate::error::Result;
use crate::model::text::normalize;
use crate::mysql::uploads::TenantUploads;

/// It leaves room for ` (2)` within 255 characters.
const MAX_NAME_CHARS: usize = 240;

/// Spelled as the index will have it.
pub fn checked_name(name: &str) -> Result<String> {
    let name = normalize(name);
    if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control) {
        return Ok(name.into());
    }
    let message = format!("the name of an upload has 1 to {MAX_NAME_CHARS} characters, and no control character");
    Err(Refusal::new("invalid_query", message).settled_by("upload", [""; 0]).into())
}

/// The same file twice would double its rows.
pub async fn refuse_a_repeat(uploads: &mut TenantUploads, checksum: &str, layout: &Layout) -> Result<()> {
    for name in uploads.names(Some(checksum)).await? {
        let has_rows = uploads.has_rows_of(&name).await?;
        if has_rows == Some(true) || has_rows.is_none() && uploads.has_one_of(&layout.preview).await? {
            let swap = if has_rows.is_some() { "`replace` would swap its rows, and " } else { "" };
            let message = format!("it has been imported already, as {name:?}; {swap}a name would add them again");
            let refusal = Refusal::new("already_imported", message);
            return Err(refusal.settled_by("upload", [free_name(uploads, &name).await?]).into());
        }
    }
    Ok(())
}

/// The name, or else the name with ` (2)` or a higher number.
pub async fn free_name(uploads: &mut TenantUploads, wanted: &str) -> Result<String> {
    let listed = uploads.names(None).await?;
    // An upload whose rows are gone gives its name back.
    if !uploads.has_rows_of(wanted).await?.unwrap_or(listed.contains(wanted)) {
        return Ok(wanted.into());
    }
    let mut number = 1;
    loop {
        number += 1;
        let name = format!("{wanted} ({number})");
        if !listed.contains(&name) && uploads.has_rows_of(&name).await? != Some(true) {
            return Ok(name);
        }
    }
}

/// The one upload that came from this very sheet, or from a file of this name. A guess would delete another file's rows.
pub async fn name_to_replace(uploads: &mut TenantUploads, file_name: Option<&str>, checksum: &str) -> Result<String> {
    let mut candidates = BTreeSet::from_iter(uploads.names(Some(checksum)).await?);
    if let Some(file_name) = file_name {
        candidates.insert(file_name.into());
        candidates.extend(uploads.names(None).await?.into_iter().filter(|name| is_numbered_after(name, file_name)));
    }
    let mut names = Vec::new();
    for name in candidates {
        if uploads.has_rows_of(&name).await? == Some(true) {
            names.push(name);
        }
    }
    match (names.as_slice(), file_name) {
        ([only], _) => Ok(only.clone()),
        ([], Some(file_name)) => Ok(file_name.into()),
        _ => Err(Refusal::new("invalid_query", "it is not clear which upload to replace")
            .settled_by("upload", names)
            .into()),
    }
}

fn is_numbered_after(name: &str, base: &str) -> bool {
    let number = name.strip_prefix(base).and_then(|rest| rest.strip_prefix(" (")?.strip_suffix(')'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}
