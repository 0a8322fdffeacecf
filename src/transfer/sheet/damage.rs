//! Notices what a file had lost before it came: the last digits of identity numbers, or the format of its dates.

/// Excel keeps this many digits of a number.
const KEPT_DIGITS: usize = 15;
/// Excel's numbers for the days from 1927 to 2064.
const DAY_NUMBERS: std::ops::Range<u32> = 10_000..60_000;

/// What one column's cells say about that.
#[derive(Clone, Default)]
pub struct Evidence {
    /// Such as `1.99E+10`, which is how a long number gets into a CSV file.
    has_exponents: bool,
    long_numbers: u64,
    /// Those that have only zeros after the digits that Excel keeps.
    round_numbers: u64,
    day_numbers: u64,
    cells: u64,
}

impl Evidence {
    pub fn add(&mut self, cell: &str) {
        self.cells += 1;
        self.day_numbers += u64::from(cell.parse().is_ok_and(|number| DAY_NUMBERS.contains(&number)));
        if cell.len() > KEPT_DIGITS && cell.bytes().all(|byte| byte.is_ascii_digit()) {
            self.long_numbers += 1;
            self.round_numbers += u64::from(cell[KEPT_DIGITS..].bytes().all(|digit| digit == b'0'));
        } else if let [b'1'..=b'9', b'.', .., b'E', b'+', b'1', b'0'..=b'9'] = cell.as_bytes() {
            self.has_exponents = true;
        }
    }

    pub fn looks_like_day_numbers(&self, header: &str) -> bool {
        let header = header.to_lowercase();
        2 * self.day_numbers > self.cells && ["date", "日期", "生日"].iter().any(|word| header.contains(word))
    }

    /// One true number in ten ends in a zero.
    pub fn looks_rounded(&self) -> bool {
        self.has_exponents || 2 * self.round_numbers > self.long_numbers
    }
}
