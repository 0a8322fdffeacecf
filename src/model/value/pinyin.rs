//! Finds the Chinese characters that a word spells in pinyin.
//!
//! Text is first turned into **sounds**, a small number for each character that stands for all its readings.

use std::sync::{LazyLock, OnceLock};

use indexmap::IndexSet;
use pinyin::ToPinyinMulti;

use super::fold;

pub type Sound = u16;

/// Of any character without a reading.
const SILENCE: Sound = 0;
/// Every character with a reading lies between these.
const FIRST_CHARACTER: char = '\u{3000}';
const LAST_CHARACTER: char = '\u{33FFF}';

static READINGS: LazyLock<Readings> = LazyLock::new(Readings::new);

struct Readings {
    /// By code point, from the first character on.
    sounds: Vec<Sound>,
    /// By sound: the places of its syllables.
    syllables_of_sound: IndexSet<Vec<usize>>,
    /// In ASCII letters, with `v` for `ü`.
    syllables: Vec<String>,
    /// It has every reading, as no character does.
    any_sound: Sound,
}

impl Readings {
    fn new() -> Self {
        let mut syllables = IndexSet::new();
        let mut syllables_of_sound = IndexSet::from([Vec::new()]);
        let mut sounds = vec![SILENCE; LAST_CHARACTER as usize - FIRST_CHARACTER as usize + 1];
        for c in FIRST_CHARACTER..=LAST_CHARACTER {
            let Some(readings) = c.to_pinyin_multi() else { continue };
            let mut places = Vec::new();
            for reading in readings {
                let (place, _) = syllables.insert_full(reading.plain());
                places.push(place);
            }
            places.sort_unstable();
            places.dedup();
            let (sound, _) = syllables_of_sound.insert_full(places);
            sounds[c as usize - FIRST_CHARACTER as usize] = sound as Sound;
        }
        let any_sound = syllables_of_sound.insert_full((0..syllables.len()).collect()).0 as Sound;
        let syllables = syllables.iter().map(|syllable| fold(&syllable.replace('ü', "v"))).collect();
        Self { sounds, syllables_of_sound, syllables, any_sound }
    }

    fn sound_of(&self, c: char) -> Sound {
        let place = (c as usize).wrapping_sub(FIRST_CHARACTER as usize);
        self.sounds.get(place).copied().unwrap_or(SILENCE)
    }

    fn syllables_of(&self, sound: Sound) -> impl Iterator<Item = &[u8]> {
        self.syllables_of_sound[usize::from(sound)].iter().map(|&place| self.syllables[place].as_bytes())
    }
}

/// Appends the sounds of the text. Each run of Chinese characters is followed by one silence.
pub fn write_sounds(text: &str, sounds: &mut Vec<Sound>) {
    let readings = &*READINGS;
    let mut previous = SILENCE;
    for sound in text.chars().map(|c| readings.sound_of(c)).chain([SILENCE]) {
        if sound != SILENCE || previous != SILENCE {
            sounds.push(sound);
        }
        previous = sound;
    }
}

/// A word of ASCII letters, read as pinyin.
#[derive(Debug)]
pub struct Spelling {
    letters: Box<[u8]>,
    /// By sound. They are worked out when the word first meets Chinese text.
    roles: OnceLock<Vec<Roles>>,
    is_possible: OnceLock<bool>,
}

/// The ways of spelling in which a sound can be the first of a match, and those in which it can be the second.
#[derive(Clone, Copy, Debug)]
struct Roles {
    first: u8,
    second: u8,
}

const BY_INITIALS: u8 = 1;
const BY_SYLLABLES: u8 = 2;
/// The whole word is one syllable, so anything may follow.
const BY_ONE_SYLLABLE: u8 = 4;

impl Spelling {
    /// One for each bit of a `u64`.
    pub const MAX_LETTERS: usize = 64;
    /// About the most memory that one takes.
    pub const BYTES: usize = 12 << 10;

    /// The word has at least two letters.
    pub(super) fn new(word: &str) -> Self {
        Self { letters: word.as_bytes().into(), roles: OnceLock::new(), is_possible: OnceLock::new() }
    }

    /// Whether it spells any text at all. Many English words do not.
    pub fn is_possible(&self) -> bool {
        *self.is_possible.get_or_init(|| self.spells_start_of(&[READINGS.any_sound; Self::MAX_LETTERS]))
    }

    /// The first place in the sounds from which the word spells them.
    pub fn find_in(&self, sounds: &[Sound]) -> Option<usize> {
        let roles = self.roles.get_or_init(|| self.roles());
        // A look at two sounds rules nearly every place out.
        let mut ways = 0;
        let mut may_be_second = |&sound: &Sound| {
            let Roles { first, second } = roles[usize::from(sound)];
            std::mem::replace(&mut ways, first) & second != 0
        };
        let mut rest = sounds.iter();
        loop {
            rest.position(&mut may_be_second)?;
            let place = sounds.len() - rest.len() - 2;
            if self.spells_start_of(&sounds[place..]) {
                return Some(place);
            }
        }
    }

    fn spells_start_of(&self, sounds: &[Sound]) -> bool {
        self.is_initials_of(sounds) || self.is_syllables_of(sounds)
    }

    fn roles(&self) -> Vec<Roles> {
        let of_syllables: Vec<_> =
            READINGS.syllables.iter().map(|syllable| self.roles_of(syllable.as_bytes())).collect();
        let of_sound = |places: &Vec<usize>| Roles {
            first: places.iter().fold(0, |ways, &place| ways | of_syllables[place].first),
            second: places.iter().fold(BY_ONE_SYLLABLE, |ways, &place| ways | of_syllables[place].second),
        };
        READINGS.syllables_of_sound.iter().map(of_sound).collect()
    }

    fn roles_of(&self, syllable: &[u8]) -> Roles {
        const LONGEST_SYLLABLE: usize = 6;
        let way_if = |holds: bool, way: u8| if holds { way } else { 0 };
        let letters = &*self.letters;
        let mut rests = (1..letters.len()).take(LONGEST_SYLLABLE).map(|spelled| &letters[spelled..]);
        let can_go_on = rests.any(|rest| rest.starts_with(syllable) || syllable.starts_with(rest));
        Roles {
            first: way_if(syllable.first() == letters.first(), BY_INITIALS)
                | way_if(letters.starts_with(syllable), BY_SYLLABLES)
                | way_if(syllable.starts_with(letters), BY_ONE_SYLLABLE),
            second: way_if(syllable.first() == letters.get(1), BY_INITIALS) | way_if(can_go_on, BY_SYLLABLES),
        }
    }

    /// The sounds end with a silence, so there are never too few.
    fn is_initials_of(&self, sounds: &[Sound]) -> bool {
        let is_initial =
            |(letter, &sound)| READINGS.syllables_of(sound).any(|syllable| syllable.first() == Some(letter));
        self.letters.iter().zip(sounds).all(is_initial)
    }

    /// The last syllable may be cut short.
    fn is_syllables_of(&self, sounds: &[Sound]) -> bool {
        // Bit n is set if some reading of the sounds so far spells the first n letters.
        let mut spelled: u64 = 1;
        for &sound in sounds {
            let mut lengths = std::mem::take(&mut spelled);
            while lengths != 0 {
                let length = lengths.trailing_zeros() as usize;
                lengths &= lengths - 1;
                let rest = &self.letters[length..];
                for syllable in READINGS.syllables_of(sound) {
                    if syllable.starts_with(rest) {
                        return true;
                    }
                    if rest.starts_with(syllable) {
                        spelled |= 1 << (length + syllable.len());
                    }
                }
            }
            if spelled == 0 {
                break;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reading_is_known_and_ascii() {
        for c in (char::MIN..=char::MAX).filter(|c| c.to_pinyin_multi().is_some()) {
            assert_ne!(READINGS.sound_of(c), SILENCE, "{c}");
        }
        let is_plain = |syllable: &String| syllable.bytes().all(|byte| byte.is_ascii_lowercase());
        assert!(READINGS.syllables.iter().all(|syllable| (1..=6).contains(&syllable.len()) && is_plain(syllable)));
        assert!(
            size_of::<Roles>() * READINGS.syllables_of_sound.len() < Spelling::BYTES,
            "{}",
            READINGS.syllables_of_sound.len()
        );
    }

    #[test]
    fn words_spell_runs_of_characters() {
        let spells = |word: &str, text: &str| {
            let mut sounds = Vec::new();
            write_sounds(text, &mut sounds);
            let spelling = Spelling::new(word);
            spelling.is_possible() && spelling.find_in(&sounds).is_some()
        };
        for (word, text) in [
            ("zhangwei", "张伟"),
            ("zhangw", "章薇"),
            ("zh", "小张"),
            ("xw", "曾小伟"),
            ("cengxiaowei", "曾小伟"),
            ("chongqing", "去重庆2天"),
            ("lvfang", "吕芳"),
            ("xian", "西安"),
        ] {
            assert!(spells(word, text), "{word} {text}");
        }
        for (word, text) in
            [("zhangwei", "张 伟"), ("zhwei", "张伟"), ("angwei", "张伟"), ("zww", "张伟"), ("ab", "ab")]
        {
            assert!(!spells(word, text), "{word} {text}");
        }
        assert!(!Spelling::new("smith").is_possible());
    }
}
