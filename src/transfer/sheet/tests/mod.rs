mod layouts;
mod text_files;
mod workbooks;

use serde_json::Value;

use super::*;

/// The file has no extension, as one that a web server has saved.
fn read(bytes: &[u8], options: &SheetOptions) -> Result<(Vec<Value>, Layout)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let (sheet, layout) = Sheet::open(file.path(), options, &|| Ok(()))?;
    let mut documents = Vec::new();
    sheet.for_each_document(|document| {
        documents.push(document);
        Ok(())
    })?;
    assert!(documents.len() as u64 == layout.rows && documents.starts_with(&layout.preview));
    Ok((documents.iter().map(|document| document.parse().unwrap()).collect(), layout))
}

fn documents(bytes: &[u8], options: &SheetOptions) -> Result<Vec<Value>> {
    read(bytes, options).map(|(documents, _)| documents)
}

fn csv(text: &str) -> Result<Vec<Value>> {
    documents(text.as_bytes(), &SheetOptions::default())
}

/// The headers and then each row, with cells parted by `|` and rows by `;`. A refusal is `message [setting: choices]`.
fn outline_with(bytes: impl AsRef<[u8]>, options: &SheetOptions) -> String {
    match read(bytes.as_ref(), options) {
        Ok((documents, Layout { headers, .. })) => {
            let cells =
                |row: &Value| Vec::from_iter(headers.iter().map(|name| row[name].as_str().unwrap_or(""))).join("|");
            Vec::from_iter([headers.join("|")].into_iter().chain(documents.iter().map(cells))).join("; ")
        }
        Err(Error::Refused(refusal)) => {
            format!("{refusal} [{}: {}]", refusal.setting.unwrap_or_default(), refusal.choices.join(" "))
        }
        Err(other) => panic!("{other}"),
    }
}

fn outline(bytes: impl AsRef<[u8]>) -> String {
    outline_with(bytes, &SheetOptions::default())
}

fn notes(bytes: impl AsRef<[u8]>) -> Vec<String> {
    read(bytes.as_ref(), &SheetOptions::default()).unwrap().1.notes
}
