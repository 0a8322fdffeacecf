//! A word of the search box, and the ways in which a value can hold it.

use super::pinyin::Spelling;

const MIN_PINYIN_LETTERS: usize = 2;
const MIN_SLIP_LETTERS: usize = 5;

/// How well a value holds a word, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    Whole,
    Start,
    Within,
    Pinyin,
    Slip,
}

impl Grade {
    pub const COUNT: usize = 5;
}

#[derive(Debug)]
pub struct Word {
    /// Folded, and without white space.
    pub text: String,
    /// Nothing if the word cannot be pinyin.
    pub spelling: Option<Spelling>,
    forgives_a_slip: bool,
}

impl Word {
    pub fn new(folded: &str, is_fuzzy: bool) -> Self {
        let is_letters = folded.bytes().all(|byte| byte.is_ascii_lowercase());
        let letters = if is_fuzzy && is_letters { folded.len() } else { 0 };
        let may_be_pinyin = (MIN_PINYIN_LETTERS..=Spelling::MAX_LETTERS).contains(&letters);
        Self {
            text: folded.into(),
            spelling: may_be_pinyin.then(|| Spelling::new(folded)),
            forgives_a_slip: letters >= MIN_SLIP_LETTERS,
        }
    }

    /// The word before and after its middle letter, if it forgives a slip. No slip can spoil both.
    pub fn halves(&self) -> Option<(&str, &str)> {
        let middle = self.text.len() / 2;
        self.forgives_a_slip.then(|| (&self.text[..middle], &self.text[middle + 1..]))
    }

    /// Whether the run of letters that `text` starts with is at most one slip from the word.
    pub fn is_near_start_of(&self, text: &str) -> bool {
        is_within_one_slip(self.text.chars(), text.chars().take_while(|&c| is_letter(c)))
    }

    /// Whether the run of letters that `text` ends with is at most one slip from the word.
    pub fn is_near_end_of(&self, text: &str) -> bool {
        is_within_one_slip(self.text.chars().rev(), text.chars().rev().take_while(|&c| is_letter(c)))
    }
}

/// A Latin letter. Folding leaves some that are not ASCII, such as `ø`.
#[inline]
pub fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || matches!(c, 'À'..'\u{250}') && c.is_alphabetic()
}

/// A slip is a letter added, dropped or changed, or two neighbours swapped.
fn is_within_one_slip(mut a: impl Iterator<Item = char> + Clone, mut b: impl Iterator<Item = char> + Clone) -> bool {
    loop {
        let (in_a, in_b) = match (a.next(), b.next()) {
            (Some(in_a), Some(in_b)) => (in_a, in_b),
            _ => return a.next().is_none() && b.next().is_none(),
        };
        if in_a == in_b {
            continue;
        }
        let is_changed = a.clone().eq(b.clone());
        let is_added = a.clone().eq([in_b].into_iter().chain(b.clone()));
        let is_dropped = b.clone().eq([in_a].into_iter().chain(a.clone()));
        return is_changed || is_added || is_dropped || a.next() == Some(in_b) && b.next() == Some(in_a) && a.eq(b);
    }
}
