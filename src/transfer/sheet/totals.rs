//! Recognises a row of totals by its label and, where that label could be a name, by its figures.

use bigdecimal::BigDecimal;

use super::extra_rows::Certainty;
use super::line::{Line, UNSAVED_FORMULA};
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
    /// It only starts like a label, as `Total amount` and `Total Recall` do.
    Faint,
}

/// What a label says that its figures are.
type Figure = fn(&Total) -> Option<BigDecimal>;

/// The sums of the rows of data so far, by column.
#[derive(Default)]
pub struct Totals {
    all: Vec<Total>,
    /// Since the last row of totals.
    recent: Vec<Total>,
    has_seen_a_row: bool,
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

    /// Nothing for a row of data.
    pub fn recognize(&mut self, line: &Line) -> Option<Certainty> {
        let (place, (label, figure)) = line.filled().find_map(|(column, cell)| Some((column, label_in(cell)?)))?;
        let is_first = line.filled().all(|(column, _)| column >= place || line.inherited.contains(&column));
        let after: Vec<_> = line.filled().filter(|&(column, _)| column > place).collect();
        let has_only_figures = after.iter().all(|(_, cell)| is_figure(cell));
        let adds_up = is_first && self.most_add_up(&after, figure);
        let certainty = match label {
            Label::Sure if is_first && has_only_figures => Certainty::Plainly,
            Label::Sure if is_first => Certainty::Maybe,
            Label::Likely | Label::Weak if adds_up && has_only_figures => Certainty::Plainly,
            _ if adds_up => Certainty::Maybe,
            Label::Faint => return None,
            Label::Weak if !is_first => return None,
            _ if !has_only_figures || after.is_empty() => return None,
            _ => Certainty::Maybe,
        };
        self.recent.fill(Total::default());
        self.has_seen_a_row = true;
        Some(certainty)
    }

    /// One figure among several may fit by chance. A formula without a saved value is taken to fit.
    fn most_add_up(&self, cells: &[(usize, &str)], figure: Figure) -> bool {
        let fits = |&(column, cell): &(usize, &str)| match cell {
            UNSAVED_FORMULA => Some(true),
            _ => read_number(cell).map(|shown| self.adds_up_to(column, &shown, figure)),
        };
        let verdicts: Vec<_> = cells.iter().filter_map(fits).collect();
        2 * verdicts.iter().filter(|&&fits| fits).count() > verdicts.len()
    }

    /// Give or take rounding. A single value counts only in a sheet that is known to have totals.
    fn adds_up_to(&self, column: usize, shown: &BigDecimal, figure: Figure) -> bool {
        let totals = [&self.all, &self.recent].into_iter().filter_map(|totals| totals.get(column));
        let mut figures = totals.filter(|total| total.count() > 1 || self.has_seen_a_row).filter_map(figure);
        figures.any(|figure| (&figure - shown).abs() * BigDecimal::from(500) <= figure.abs())
    }
}

fn label_in(cell: &str) -> Option<(Label, Figure)> {
    if cell.len() > MAX_LABEL_BYTES || cell.ends_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    // `合 计：` and `总计（元）` are common.
    let before_unit = cell.split(['(', '（', ':', '：']).next()?;
    let word: Text = before_unit.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_ascii_lowercase()).collect();
    let label = match word.as_str() {
        "平均值" | "平均分" => return Some((Label::Likely, Total::average)),
        "average" | "mean" | "平均" => return Some((Label::Weak, Total::average)),
        "合计" | "总计" | "小计" | "共计" | "总和" | "合計" | "總計" | "小計" => Label::Sure,
        "grandtotal" | "subtotal" | "sub-total" => Label::Sure,
        "total" | "totals" => Label::Likely,
        "sum" | "汇总" | "累计" => Label::Weak,
        _ if ["合计", "总计", "小计", "汇总"].iter().any(|label| word.ends_with(label)) => Label::Likely,
        _ if before_unit.ends_with(" Total") => Label::Weak,
        _ if ["合计", "总计", "小计", "total"].iter().any(|label| word.starts_with(label)) => Label::Faint,
        _ => return None,
    };
    Some((label, Total::sum))
}

/// A number in any spelling, or a dash in place of one.
fn is_figure(cell: &str) -> bool {
    match Kind::of(cell) {
        Kind::Number => true,
        Kind::Date => false,
        _ => !cell.contains(char::is_alphabetic),
    }
}
