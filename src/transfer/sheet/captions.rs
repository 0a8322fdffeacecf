//! Cells such as `单位：元` or `Source: a survey`, which stand around a table and not in it.

const MAX_LABEL_CHARS: usize = 16;
const NOTE_LABELS: &[&str] = &[
    "注",
    "备注",
    "附注",
    "注释",
    "说明",
    "来源",
    "制表",
    "填表",
    "填报",
    "审核",
    "复核",
    "负责人",
    "经办",
    "note",
    "notes",
    "source",
    "sources",
    "prepared by",
    "approved by",
];

/// The few words before the colon of a caption.
pub fn label_of(cell: &str) -> Option<&str> {
    let (label, rest) = cell.split_once([':', '：'])?;
    let is_words = label.chars().all(|c| c.is_alphabetic() || c.is_whitespace());
    let is_short = (1..=MAX_LABEL_CHARS).contains(&label.chars().count());
    (is_words && is_short && !rest.starts_with("//")).then_some(label)
}

/// A caption whose text is in the next cell, or is left to fill in.
pub fn is_bare_label(cell: &str) -> bool {
    cell.ends_with([':', '：']) && label_of(cell).is_some()
}

/// A caption, or a footnote.
pub fn is_caption(cell: &str) -> bool {
    label_of(cell).is_some() || cell.starts_with(['*', '†', '※'])
}

pub fn is_labelled_as_a_note(cell: &str) -> bool {
    let Some(label) = label_of(cell).map(str::to_lowercase) else { return false };
    NOTE_LABELS.iter().any(|&known| label == known || !known.is_ascii() && label.contains(known))
}
