//! Recognises a row of totals by its label and, where that label could be a name, by its figures.

use bigdecimal::BigDecimal;

use super::extra_rows::Certainty;
use super::line::Line;
use crate::model::Text;
use crate::model::value::{Amount, Kind, Total, read_number};

const MAX_LABEL_BYTES: usize = 48;

#[derive(Clone, Copy, PartialEq)]
enum Label {
    /// It is nobody's name, as `合计` is not.
    Sure,
    /// It could be a company or a category, as `Total` could.
    Likely,
    /// It means something only at the start of a row, as `Average` does.
    Weak,
}

/// The sums of the rows of data so far, by column.
#[derive(Default)]
pub struct Totals {
    all: Vec<Total>,
    /// Since the last row of totals.
    recent: Vec<Total>,
}

impl Totals {
    pub fn add(&mut self, line: &Line) {
        if self.all.len() < line.cells.len() {
            self.all.resize(line.cells.len(), Total::default());
            self.recent.resize(line.cells.len(), Total::default());
        }
        for (column, cell) in line.filled() {
            let amount = Amount::of(cell);
            self.all[column].add(amount, || cell);
            self.recent[column].add(amount, || cell);
        }
    }

    /// Nothing for a row of data. Those have had at least `fewest_cells` so far.
    pub fn recognize(&mut self, line: &Line, fewest_cells: usize) -> Option<Certainty> {
        let (place, label) = line.filled().find_map(|(column, cell)| Some((column, label_in(cell)?)))?;
        let is_first = line.filled().all(|(column, _)| column >= place || line.inherited.contains(&column));
        let figures: Vec<_> = line.filled().filter(|&(column, _)| column > place).collect();
        let has_only_figures = figures.iter().all(|(_, cell)| is_figure(cell));
        let adds_up = || figures.iter().any(|&(column, cell)| self.adds_up_to(column, cell));
        let certainty = match label {
            Label::Sure if is_first && has_only_figures => Certainty::Plainly,
            Label::Sure if is_first => Certainty::Maybe,
            _ if !has_only_figures || figures.is_empty() => return None,
            Label::Likely if is_first && line.filled_count() < fewest_cells => Certainty::Plainly,
            _ if is_first && adds_up() => Certainty::Plainly,
            _ if is_first => Certainty::Maybe,
            Label::Weak => return None,
            _ => Certainty::Maybe,
        };
        self.recent.fill(Total::default());
        Some(certainty)
    }

    /// Whether the cell is the sum or the average of at least two values above it, give or take rounding.
    fn adds_up_to(&self, column: usize, cell: &str) -> bool {
        let Some(shown) = read_number(cell) else { return false };
        let totals = [&self.all, &self.recent].into_iter().filter_map(|totals| totals.get(column));
        let mut figures =
            totals.filter(|total| total.count() > 1).flat_map(|total| [total.sum(), total.average()]).flatten();
        figures.any(|figure| (&figure - &shown).abs() * BigDecimal::from(500) <= figure.abs())
    }
}

fn label_in(cell: &str) -> Option<Label> {
    if cell.len() > MAX_LABEL_BYTES || cell.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    // `合 计：` and `总计（元）` are common.
    let before_unit = cell.split(['(', '（', ':', '：']).next()?;
    let word: Text = before_unit.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_ascii_lowercase()).collect();
    match word.as_str() {
        "合计" | "总计" | "小计" | "共计" | "总和" | "合計" | "總計" | "小計" | "平均值" | "平均分" => {
            Some(Label::Sure)
        }
        "grandtotal" | "subtotal" | "sub-total" => Some(Label::Sure),
        "total" | "totals" => Some(Label::Likely),
        "sum" | "average" | "mean" | "平均" | "汇总" | "累计" => Some(Label::Weak),
        _ if ["合计", "总计", "小计", "汇总"].iter().any(|label| word.ends_with(label)) => Some(Label::Likely),
        _ if before_unit.ends_with(" Total") => Some(Label::Weak),
        _ => None,
    }
}

/// A number in any spelling, or a dash in place of one.
fn is_figure(cell: &str) -> bool {
    !cell.contains(char::is_alphabetic) || Kind::of(cell) == Kind::Number
}
