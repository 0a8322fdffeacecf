//! Folding: the form in which width, case, accents and the kind of white space make no difference.

use unicode_normalization::UnicodeNormalization;

use crate::model::text::is_ascii_or_han;

pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    fold_into(text, &mut folded);
    folded
}

/// Appends the folded text, whose only white space is the plain space.
pub fn fold_into(text: &str, folded: &mut String) {
    // Most characters need no Unicode table, and they never combine with their neighbours once accents are gone.
    let is_plain = |c: char| is_ascii_or_han(c) && !c.is_ascii_control();
    let mut rest = text;
    while !rest.is_empty() {
        let (plain, more) = rest.split_at(rest.find(|c| !is_plain(c)).unwrap_or(rest.len()));
        let start = folded.len();
        folded.push_str(plain);
        folded[start..].make_ascii_lowercase();

        let (other, more) = more.split_at(more.find(is_plain).unwrap_or(more.len()));
        if !other.is_empty() {
            let unaccented = other.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36F}'));
            folded.extend(unaccented.flat_map(char::to_lowercase).map(unify).nfc());
        }
        rest = more;
    }
}

fn unify(c: char) -> char {
    match c {
        'ς' => 'σ',
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}
