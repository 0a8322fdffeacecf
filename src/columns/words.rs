//! Finds a word of the search box among a dictionary's values.

use std::ops::Range;
use std::sync::Arc;

use super::budget::{Budget, Exceeded};
use super::bytes_of;
use super::derived::{Derived, Extent};
use super::dictionary::Code;
use super::folded::{EDGE, FoldedTexts};
use super::strings::place_at;
use crate::model::value::{Grade, Sound, Spelling, Word, is_letter, write_sounds};

/// What things cost, in the units of [`Budget`].
const SOUND_WORK_PER_BYTE: usize = 2;
const SPELLING_WORK: usize = 50;

/// For each grade, the codes of the values that hold a word so. A value may be under several.
pub type CodesByGrade = [Vec<Code>; Grade::COUNT];

/// The sounds of all the values, one after the other.
#[derive(Clone, Default)]
pub struct Sounds {
    sounds: Vec<Sound>,
    ends: Vec<usize>,
}

pub fn find(
    word: &Word,
    texts: &FoldedTexts,
    sounds: &Derived<Sounds>,
    budget: &mut Budget,
) -> Result<CodesByGrade, Exceeded> {
    let mut found = CodesByGrade::default();
    let all = texts.all();
    let halves = word.halves();

    // One pass finds the word itself, and the runs of letters with a slip after its first half.
    let start = halves.map_or(word.text.as_str(), |(first_half, _)| first_half);
    let has_the_word_at = |offset: usize| halves.is_none() || all[offset..].starts_with(&word.text);
    let starts_a_match = |place: Range<usize>| {
        let (before, run) = all.split_at(place.start);
        has_the_word_at(place.start) || !before.ends_with(is_letter) && word.is_near_start_of(run)
    };
    texts.search(start, budget, starts_a_match, |code, place| {
        let grade = if has_the_word_at(place.start) {
            grade_at(all, place.start..place.start + word.text.len())
        } else if texts.get(code as usize).contains(&word.text) {
            Grade::Within
        } else {
            Grade::Slip
        };
        found[grade as usize].push(code);
    })?;

    if let Some((_, second_half)) = halves {
        let ends_a_near_run = |place: Range<usize>| {
            let (run, after) = all.split_at(place.end);
            !after.starts_with(is_letter) && word.is_near_end_of(run)
        };
        texts.search(second_half, budget, ends_a_near_run, |code, _| found[Grade::Slip as usize].push(code))?;
    }
    if let Some(spelling) = &word.spelling
        && !texts.is_ascii()
        && spelling.is_possible()
    {
        found[Grade::Pinyin as usize] = sounds_of(texts, sounds, budget)?.spelled_by(spelling, budget)?;
    }
    Ok(found)
}

fn grade_at(all: &str, place: Range<usize>) -> Grade {
    match (all[..place.start].ends_with(EDGE), all[place.end..].starts_with(EDGE)) {
        (true, true) => Grade::Whole,
        (true, false) => Grade::Start,
        (false, _) => Grade::Within,
    }
}

fn sounds_of(texts: &FoldedTexts, known: &Derived<Sounds>, budget: &mut Budget) -> Result<Arc<Sounds>, Exceeded> {
    known.covering(texts.covered(), |known| {
        for code in known.covered()..texts.covered() {
            let text = texts.get(code);
            budget.spend(SOUND_WORK_PER_BYTE * text.len())?;
            write_sounds(text, &mut known.sounds);
            known.ends.push(known.sounds.len());
        }
        Ok(())
    })
}

impl Sounds {
    fn spelled_by(&self, spelling: &Spelling, budget: &mut Budget) -> Result<Vec<Code>, Exceeded> {
        budget.spend(self.sounds.len())?;
        let mut codes = Vec::new();
        let mut code = 0;
        let mut start = 0;
        while start < self.sounds.len()
            && let Some(found) = spelling.find_in(&self.sounds[start..])
        {
            budget.spend(SPELLING_WORK)?;
            code = place_at(&self.ends, start + found, code);
            codes.push(code as Code);
            start = self.ends[code];
        }
        Ok(codes)
    }
}

impl Extent for Sounds {
    fn covered(&self) -> usize {
        self.ends.len()
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.sounds) + bytes_of(&self.ends)
    }
}
