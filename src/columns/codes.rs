//! A list of codes in as few bytes each as its largest needs, and the scans over it.

use wide::{u8x16, u16x16, u32x16};

use super::dictionary::Code;
use super::{RowSet, bytes_of};

/// How many rows one word of a [`RowSet`] holds.
const WORD: usize = usize::BITS as usize;
const LANES: usize = 16;
/// Comparing many codes at once beats looking each one up, for up to this many runs of one-byte codes.
const MAX_RUNS: usize = 8;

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

    #[inline]
    pub fn get(&self, place: usize) -> usize {
        for_any_width!(self, list => list[place].index())
    }

    #[inline]
    pub fn push(&mut self, code: Code) {
        match self {
            Self::Narrow(list) if code <= u8::MAX.into() => list.push(code as u8),
            Self::Medium(list) if code <= u16::MAX.into() => list.push(code as u16),
            Self::Wide(list) => list.push(code),
            _ => self.widen_and_push(code),
        }
    }

    fn widen_and_push(&mut self, code: Code) {
        match self {
            Self::Narrow(list) => *self = Self::Medium(list.iter().map(|&code| code.into()).collect()),
            Self::Medium(list) => *self = Self::Wide(list.iter().map(|&code| code.into()).collect()),
            Self::Wide(_) => {}
        }
        self.push(code);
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

impl FromIterator<Code> for Codes {
    fn from_iter<I: IntoIterator<Item = Code>>(codes: I) -> Self {
        let mut list = Self::default();
        codes.into_iter().for_each(|code| list.push(code));
        list
    }
}

/// For each of the `distinct` codes, whether it is one of `codes`.
pub fn table_of(codes: &[Code], distinct: usize) -> Vec<bool> {
    let mut table = vec![false; distinct];
    codes.iter().for_each(|&code| table[code as usize] = true);
    table
}

fn retain<T: Width>(list: &[T], places: &mut RowSet, wanted: &[Code], distinct: usize) {
    let table = table_of(wanted, distinct);
    let (blocks, last_block) = list.as_chunks::<WORD>();
    let (words, last_word) = places.as_mut_slice().split_at_mut(blocks.len());
    let words_and_blocks = words.iter_mut().zip(blocks).filter(|(word, _)| **word != 0);
    match runs_in(&table, MAX_RUNS / size_of::<T>()).as_deref() {
        Some(&[run]) => words_and_blocks.for_each(|(word, block)| *word &= bits_within(block, run)),
        Some(runs) => words_and_blocks.for_each(|(word, block)| {
            *word &= runs.iter().fold(0, |bits, &run| bits | bits_within(block, run));
        }),
        None => words_and_blocks.for_each(|(word, block)| *word = look_up(*word, block, &table)),
    }
    if let Some(word) = last_word.first_mut() {
        *word = look_up_each(*word, last_block, &table);
    }
}

/// Consecutive codes, both ends included.
#[derive(Clone, Copy)]
struct Run<T> {
    first: T,
    last: T,
}

/// The runs of the table's wanted codes; nothing if there are more than `most`.
fn runs_in<T: Width>(table: &[bool], most: usize) -> Option<Vec<Run<T>>> {
    let mut runs = Vec::new();
    let mut first = 0;
    for equals in table.chunk_by(bool::eq) {
        let end = first + equals.len();
        if equals[0] {
            if runs.len() == most {
                return None;
            }
            runs.push(Run { first: T::try_from(first as Code).ok()?, last: T::try_from(end as Code - 1).ok()? });
        }
        first = end;
    }
    Some(runs)
}

/// Keeps the bits of `word` whose codes the table wants.
fn look_up<T: Width>(word: usize, block: &[T; WORD], table: &[bool]) -> usize {
    if word.count_ones() < usize::BITS / 3 {
        return look_up_each(word, block, table);
    }
    word & bits_within(&block.map(|code| u8::from(table[code.index()])), Run { first: 1, last: 1 })
}

fn look_up_each<T: Width>(word: usize, block: &[T], table: &[bool]) -> usize {
    let mut kept = 0;
    for_each_bit(word, |bit| kept |= usize::from(table[block[bit].index()]) << bit);
    kept
}

#[inline]
fn bits_within<T: Width>(block: &[T; WORD], run: Run<T>) -> usize {
    let (groups, _) = block.as_chunks::<LANES>();
    let bits_of = |(nth, group): (usize, &[T; LANES])| T::lanes_within(*group, run) << (nth * LANES);
    groups.iter().enumerate().map(bits_of).fold(0, |all, bits| all | bits)
}

fn for_each_bit(mut word: usize, mut visit: impl FnMut(usize)) {
    while word != 0 {
        visit(word.trailing_zeros() as usize);
        word &= word - 1;
    }
}

trait Width: Copy + Into<Code> + TryFrom<Code> {
    /// One bit for each lane whose code is within the run.
    fn lanes_within(lanes: [Self; LANES], run: Run<Self>) -> usize;

    fn index(self) -> usize {
        self.into() as usize
    }
}

macro_rules! impl_width {
    ($code:ty, $vector:ty) => {
        impl Width for $code {
            #[inline]
            fn lanes_within(lanes: [Self; LANES], run: Run<Self>) -> usize {
                // A code below the run wraps round to a large distance.
                let distances = <$vector>::from_array(lanes) - <$vector>::splat(run.first);
                distances.min(<$vector>::splat(run.last - run.first)).simd_eq(distances).to_bitmask() as usize
            }
        }
    };
}

impl_width!(u8, u8x16);
impl_width!(u16, u16x16);
impl_width!(u32, u32x16);
