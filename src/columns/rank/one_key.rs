//! Ranks rows by a single key, as most queries do, without a list of all of them.

use super::Window;
use super::scale::{BLANK, Ids, Scale, Scores, Values};
use crate::columns::RowSet;
use crate::columns::dictionary::Code;

/// A row's places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    key: u64,
    id: u32,
}

/// There are `count` rows.
pub fn rank(rows: &RowSet, count: usize, scale: &Scale<'_>, ids: Ids<'_>, window: Window<'_>) -> Vec<usize> {
    let from = window.after.map_or_else(Position::default, |cursor| match scale.place_of_key(&cursor.keys[0]) {
        Ok(key) => Position { key, id: ids.first_place_after(&cursor.id) },
        Err(key) => Position { key, id: 0 },
    });
    let ranking = Ranking { rows, count, ids, from, window };
    let positions = match scale {
        Scale::Empty => ranking.by_id(),
        Scale::Scores(scores) => ranking.by_score(scores),
        Scale::Values(values) => ranking.by_walking_values(values).unwrap_or_else(|| ranking.by_value(values)),
    };
    positions.into_iter().map(|position| ids.row_at(position.id)).collect()
}

struct Ranking<'a> {
    rows: &'a RowSet,
    /// How many they are.
    count: usize,
    ids: Ids<'a>,
    /// The first position that follows the cursor.
    from: Position,
    window: Window<'a>,
}

impl Ranking<'_> {
    /// About how many of all rows, taken in order, it takes to meet the window's.
    fn walk_length(&self) -> usize {
        (self.window.skip + self.window.take).saturating_mul(self.ids.len() / self.count)
    }

    fn by_id(&self) -> Vec<Position> {
        let Window { skip, take, .. } = self.window;
        // Where many rows match, walking the ids meets the first of them sooner than a look at all would.
        if self.walk_length() < self.count {
            let places = (self.from.id..self.ids.len() as u32).filter(|&id| self.rows.contains(self.ids.row_at(id)));
            return places.skip(skip).take(take).map(|id| Position { key: BLANK, id }).collect();
        }
        let mut best = Best::new(self.from, self.window);
        self.rows.ones().for_each(|row| best.offer(BLANK, || self.ids.place_of_row(row)));
        best.finish()
    }

    fn by_score(&self, scores: &Scores<'_>) -> Vec<Position> {
        let mut best = Best::new(self.from, self.window);
        for row in self.rows.ones() {
            best.offer(scores.place_of_row(row), || self.ids.place_of_row(row));
        }
        best.finish()
    }

    /// Where many rows match and few share a value, walks the values in order until it has met enough rows.
    /// Nothing if that is not soon, since each step costs far more than one of [`Self::by_value`].
    fn by_walking_values(&self, values: &Values<'_>) -> Option<Vec<Position>> {
        let mut steps_left = self.count / 8;
        if !values.column.is_nearly_unique() || self.walk_length() > steps_left / 2 {
            return None;
        }
        let mut best = Best::new(self.from, self.window);
        let postings = values.column.postings();
        for key in self.from.key..values.len() {
            for row in values.column.rows_with(values.code_at(key) as Code, &postings) {
                steps_left = steps_left.checked_sub(1)?;
                if self.rows.contains(row) {
                    best.offer(key, || self.ids.place_of_row(row));
                }
            }
            if best.is_full() {
                return Some(best.finish());
            }
        }
        None
    }

    fn by_value(&self, values: &Values<'_>) -> Vec<Position> {
        let mut best = Best::new(self.from, self.window);
        // A row with a list goes by the value that puts it first, so it is offered once all its values are seen.
        let mut pending: Option<(usize, u64)> = None;
        values.column.for_each(self.rows, |row, code| {
            let mut key = values.place_of_code(code);
            match pending {
                Some((earlier, earlier_key)) if earlier == row => key = key.min(earlier_key),
                Some((earlier, earlier_key)) => best.offer(earlier_key, || self.ids.place_of_row(earlier)),
                None => {}
            }
            pending = Some((row, key));
        });
        if let Some((row, key)) = pending {
            best.offer(key, || self.ids.place_of_row(row));
        }
        if !best.is_full() {
            for row in self.rows.difference(&values.column.filled_among(self.rows)) {
                best.offer(BLANK, || self.ids.place_of_row(row));
            }
        }
        best.finish()
    }
}

/// Keeps the lowest positions that it is offered, from a first one on.
struct Best {
    from: Position,
    /// No position past this can be among the lowest.
    cutoff: Position,
    skip: usize,
    wanted: usize,
    kept: Vec<Position>,
}

impl Best {
    fn new(from: Position, window: Window<'_>) -> Self {
        let cutoff = Position { key: u64::MAX, id: u32::MAX };
        Self { from, cutoff, skip: window.skip, wanted: window.skip + window.take, kept: Vec::new() }
    }

    /// Most rows are turned away by their key, so the place of the id is looked up only when needed.
    #[inline]
    fn offer(&mut self, key: u64, id_place: impl FnOnce() -> u32) {
        if key > self.cutoff.key {
            return;
        }
        let position = Position { key, id: id_place() };
        if (self.from..=self.cutoff).contains(&position) {
            self.kept.push(position);
            if self.kept.len() > 2 * self.wanted {
                self.cut();
            }
        }
    }

    fn is_full(&self) -> bool {
        self.kept.len() >= self.wanted
    }

    fn cut(&mut self) {
        if self.kept.len() > self.wanted {
            let (_, first_unwanted, _) = self.kept.select_nth_unstable(self.wanted);
            self.cutoff = *first_unwanted;
            self.kept.truncate(self.wanted);
        }
    }

    fn finish(mut self) -> Vec<Position> {
        self.cut();
        if self.skip >= self.kept.len() {
            return Vec::new();
        }
        self.kept.select_nth_unstable(self.skip);
        let mut window = self.kept.split_off(self.skip);
        window.sort_unstable();
        window
    }
}
