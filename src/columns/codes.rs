//! A list of codes in as few bytes each as its largest needs, and the scans over it.

use wide::{u8x16, u16x16, u32x16};

use super::dictionary::Code;
use super::{RowSet, bytes_of};

/// How many rows one word of a [`RowSet`] holds.
const WORD: usize = usize::BITS as usize;
const LANES: usize = 16;

#[derive(Clone)]
pub enum Codes {
    Narrow(Vec<u8>),
    Medium(Vec<u16>),
    Wide(Vec<u32>),
}

/// Compiles `$body` once for each width.
macro_rules! for_any_width {
    ($codes:expr, $list:ident => $body:expr) => {
        match $codes {
            Codes::Narrow($list) => $body,
            Codes::Medium($list) => $body,
            Codes::Wide($list) => $body,
        }
    };
}

impl Default for Codes {
    fn default() -> Self {
        Self::Narrow(Vec::new())
    }
}

impl Codes {
    pub fn len(&self) -> usize {
        for_any_width!(self, list => list.len())
    }

    pub fn get(&self, place: usize) -> usize {
        for_any_width!(self, list => list[place].index())
    }

    pub fn push(&mut self, code: Code) {
        match self {
            Self::Narrow(list) if code <= u8::MAX.into() => list.push(code as u8),
            Self::Medium(list) if code <= u16::MAX.into() => list.push(code as u16),
            Self::Wide(list) => list.push(code),
            Self::Narrow(list) => {
                *self = Self::Medium(list.iter().map(|&code| code.into()).collect());
                self.push(code);
            }
            Self::Medium(list) => {
                *self = Self::Wide(list.iter().map(|&code| code.into()).collect());
                self.push(code);
            }
        }
    }

    /// Fills the list up to this length with a code that means nothing there.
    pub fn pad(&mut self, length: usize) {
        for_any_width!(self, list => list.resize(length, 0));
    }

    /// Calls `visit` with each of these places, in order, and its code.
    pub fn for_each(&self, places: &RowSet, mut visit: impl FnMut(usize, usize)) {
        for_any_width!(self, list => {
            for (nth, &word) in places.as_slice().iter().enumerate() {
                for_each_bit(word, |bit| visit(nth * WORD + bit, list[nth * WORD + bit].index()));
            }
        });
    }

    /// Keeps the places whose code is `wanted`. There are `distinct` codes in all.
    pub fn retain(&self, places: &mut RowSet, wanted: &[Code], distinct: usize) {
        for_any_width!(self, list => retain(list, places, wanted, distinct));
    }

    pub fn bytes(&self) -> usize {
        for_any_width!(self, list => bytes_of(list))
    }
}

/// For each of the `distinct` codes, whether it is one of `codes`.
pub fn table_of(codes: &[Code], distinct: usize) -> Vec<bool> {
    let mut table = vec![false; distinct];
    codes.iter().for_each(|&code| table[code as usize] = true);
    table
}

fn retain<T: Width>(list: &[T], places: &mut RowSet, wanted: &[Code], distinct: usize) {
    let (blocks, last_block) = list.as_chunks::<WORD>();
    let (words, last_word) = places.as_mut_slice().split_at_mut(blocks.len());
    // Comparing many codes at once beats looking each one up, for as long as few are wanted.
    let is_few = wanted.len() * size_of::<T>() <= 8;
    let table = if is_few { Vec::new() } else { table_of(wanted, distinct) };
    let is_wanted = |code: T| if is_few { wanted.contains(&code.into()) } else { table[code.index()] };

    if is_few {
        let wanted: Vec<T> = wanted.iter().filter_map(|&code| T::try_from(code).ok()).collect();
        for (word, block) in words.iter_mut().zip(blocks).filter(|(word, _)| **word != 0) {
            *word &= wanted.iter().fold(0, |bits, &code| bits | equal_bits(block, code));
        }
    } else {
        for (word, block) in words.iter_mut().zip(blocks) {
            *word = look_up(*word, block, |code| table[code.index()]);
        }
    }
    if let Some(word) = last_word.first_mut() {
        *word = look_up_each(*word, last_block, is_wanted);
    }
}

/// Keeps the bits of `word` whose codes are wanted.
fn look_up<T: Width>(word: usize, block: &[T; WORD], is_wanted: impl Fn(T) -> bool) -> usize {
    if word.count_ones() < usize::BITS / 3 {
        return look_up_each(word, block, is_wanted);
    }
    word & equal_bits(&block.map(|code| u8::from(is_wanted(code))), 1)
}

fn look_up_each<T: Width>(word: usize, block: &[T], is_wanted: impl Fn(T) -> bool) -> usize {
    let mut kept = 0;
    for_each_bit(word, |bit| kept |= usize::from(is_wanted(block[bit])) << bit);
    kept
}

fn equal_bits<T: Width>(block: &[T; WORD], code: T) -> usize {
    let (groups, _) = block.as_chunks::<LANES>();
    let bits_of = |(nth, group): (usize, &[T; LANES])| T::equal_lanes(*group, code) << (nth * LANES);
    groups.iter().enumerate().map(bits_of).fold(0, |all, bits| all | bits)
}

fn for_each_bit(mut word: usize, mut visit: impl FnMut(usize)) {
    while word != 0 {
        visit(word.trailing_zeros() as usize);
        word &= word - 1;
    }
}

trait Width: Copy + Into<Code> + TryFrom<Code> {
    /// One bit for each lane that holds `code`.
    fn equal_lanes(lanes: [Self; LANES], code: Self) -> usize;

    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Width for u8 {
    fn equal_lanes(lanes: [Self; LANES], code: Self) -> usize {
        u8x16::from_array(lanes).simd_eq(u8x16::splat(code)).to_bitmask() as usize
    }
}

impl Width for u16 {
    fn equal_lanes(lanes: [Self; LANES], code: Self) -> usize {
        u16x16::from_array(lanes).simd_eq(u16x16::splat(code)).to_bitmask() as usize
    }
}

impl Width for u32 {
    fn equal_lanes(lanes: [Self; LANES], code: Self) -> usize {
        u32x16::from_array(lanes).simd_eq(u32x16::splat(code)).to_bitmask() as usize
    }
}
