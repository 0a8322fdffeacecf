//! How well a value holds a word of the search box, by trying everything. It shares no code with the product.

use pinyin::ToPinyinMulti;

/// Both have been folded.
pub fn grade(word: &str, value: &str, is_fuzzy: bool) -> Option<u8> {
    let letters = if is_fuzzy && word.chars().all(|c| c.is_ascii_alphabetic()) { word.len() } else { 0 };
    let chars: Vec<_> = value.chars().collect();
    let is_pinyin = |start| spells(word, &chars[start..]) || abbreviates(word, &chars[start..]);
    let mut runs = value.split(|c: char| !c.is_ascii_alphabetic());
    let fits = [
        value == word,
        value.starts_with(word),
        value.contains(word),
        letters >= 2 && (0..chars.len()).any(is_pinyin),
        letters >= 5 && runs.any(|run| is_one_slip(word.as_bytes(), run.as_bytes())),
    ];
    fits.iter().position(|&fits| fits).map(|grade| grade as u8)
}

fn readings(c: Option<&char>) -> Vec<String> {
    let all = c.and_then(char::to_pinyin_multi).into_iter().flatten();
    all.map(|reading| reading.plain().replace('ü', "v")).collect()
}

fn spells(word: &str, chars: &[char]) -> bool {
    readings(chars.first()).iter().any(|syllable| {
        syllable.starts_with(word) || word.strip_prefix(syllable).is_some_and(|rest| spells(rest, &chars[1..]))
    })
}

fn abbreviates(word: &str, chars: &[char]) -> bool {
    let is_initial = |(place, letter)| readings(chars.get(place)).iter().any(|syllable| syllable.starts_with(letter));
    word.chars().enumerate().all(is_initial)
}

fn is_one_slip(a: &[u8], b: &[u8]) -> bool {
    let without = |text: &[u8], place: usize| [&text[..place], &text[place + 1..]].concat();
    let swapped = |place: usize| [&a[..place - 1], &[a[place], a[place - 1]], &a[place + 1..]].concat();
    match a.len() as isize - b.len() as isize {
        0 => (0..a.len()).any(|place| without(a, place) == without(b, place) || place > 0 && swapped(place) == b),
        1 => (0..a.len()).any(|place| without(a, place) == b),
        -1 => is_one_slip(b, a),
        _ => false,
    }
}
