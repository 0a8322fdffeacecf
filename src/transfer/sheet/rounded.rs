//! Notices identity numbers that Excel has already rounded, by taking them for numbers.

/// Excel keeps this many digits of a number.
const KEPT_DIGITS: usize = 15;

/// What one column's cells say about that.
#[derive(Clone, Default)]
pub struct Evidence {
    /// Such as `1.99E+10`, which is how a long number gets into a CSV file.
    has_exponents: bool,
    long_numbers: u64,
    /// Those that have only zeros after the digits that Excel keeps.
    round_numbers: u64,
}

impl Evidence {
    pub fn add(&mut self, cell: &str) {
        if cell.len() > KEPT_DIGITS && cell.bytes().all(|byte| byte.is_ascii_digit()) {
            self.long_numbers += 1;
            self.round_numbers += u64::from(cell[KEPT_DIGITS..].bytes().all(|digit| digit == b'0'));
        } else if let [b'1'..=b'9', b'.', .., b'E', b'+', b'1', b'0'..=b'9'] = cell.as_bytes() {
            self.has_exponents = true;
        }
    }

    /// One true number in ten ends in a zero.
    pub fn looks_rounded(&self) -> bool {
        self.has_exponents || 2 * self.round_numbers > self.long_numbers
    }
}
