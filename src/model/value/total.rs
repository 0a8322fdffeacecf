//! Exact sums of the values that read as numbers.
//!
//! Nearly every number is a whole count of 10⁻¹⁸ that fits 128 bits, and is added as such. The others, and a sum that
//! outgrows those bits, take the slow way through decimals of any length.

use std::num::NonZeroU64;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode};

use super::{Reading, read_number};

const DECIMALS: u32 = 18;
const AVERAGE_DIGITS: NonZeroU64 = NonZeroU64::new(20).unwrap();

/// What a value adds to a total, in a form that is small enough to keep for every value.
#[derive(Clone, Copy, PartialEq)]
pub struct Amount(i128);

impl Amount {
    // No count of units comes near these.
    const NO_NUMBER: Self = Self(i128::MIN);
    const TOO_LONG: Self = Self(i128::MIN + 1);

    pub fn of(value: &str) -> Self {
        match Reading::of(value) {
            Reading::Number(number) => number.in_units(DECIMALS).map_or(Self::TOO_LONG, Self),
            _ => Self::NO_NUMBER,
        }
    }
}

#[derive(Clone)]
pub struct Total {
    count: u64,
    /// These three are in units. The ends are crossed until there is a number.
    sum: i128,
    min: i128,
    max: i128,
    long: Option<Box<LongPart>>,
}

/// What does not fit the units.
#[derive(Clone, Default)]
struct LongPart {
    sum: BigDecimal,
    min: Option<BigDecimal>,
    max: Option<BigDecimal>,
}

impl Default for Total {
    fn default() -> Self {
        Self { count: 0, sum: 0, min: i128::MAX, max: i128::MIN, long: None }
    }
}

impl Total {
    /// `value` gives the text that the amount is of.
    #[inline]
    pub fn add<'a>(&mut self, amount: Amount, value: impl FnOnce() -> &'a str) {
        match amount {
            Amount::NO_NUMBER => return,
            Amount::TOO_LONG => self.add_long(value()),
            Amount(units) => {
                self.min = self.min.min(units);
                self.max = self.max.max(units);
                match self.sum.checked_add(units) {
                    Some(sum) => self.sum = sum,
                    None => self.start_sum_again(units),
                }
            }
        }
        self.count += 1;
    }

    #[cold]
    fn start_sum_again(&mut self, units: i128) {
        self.long.get_or_insert_default().sum += from_units(self.sum);
        self.sum = units;
    }

    #[cold]
    fn add_long(&mut self, value: &str) {
        let Some(number) = read_number(value) else { return };
        let long = self.long.get_or_insert_default();
        long.sum += &number;
        long.min = long.min.take().into_iter().chain([number.clone()]).min();
        long.max = long.max.take().into_iter().chain([number]).max();
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> Option<BigDecimal> {
        let long_sum = self.long.as_ref().map(|long| long.sum.clone()).unwrap_or_default();
        (self.count > 0).then(|| from_units(self.sum) + long_sum)
    }

    /// Rounded to twenty digits.
    pub fn average(&self) -> Option<BigDecimal> {
        // Dividing integers is much faster than dividing decimals. A count has fewer digits than these extra ones.
        const EXTRA_DIGITS: u32 = 41;
        let (digits, decimals) = self.sum()?.into_bigint_and_scale();
        let quotient = digits * BigInt::from(10).pow(EXTRA_DIGITS) / self.count;
        let average = BigDecimal::new(quotient, decimals + i64::from(EXTRA_DIGITS));
        Some(average.with_precision_round(AVERAGE_DIGITS, RoundingMode::HalfUp))
    }

    pub fn min(&self) -> Option<BigDecimal> {
        let long = self.long.as_ref().and_then(|long| long.min.clone());
        self.end(self.min).into_iter().chain(long).min()
    }

    pub fn max(&self) -> Option<BigDecimal> {
        let long = self.long.as_ref().and_then(|long| long.max.clone());
        self.end(self.max).into_iter().chain(long).max()
    }

    fn end(&self, units: i128) -> Option<BigDecimal> {
        (self.min <= self.max).then(|| from_units(units))
    }
}

fn from_units(units: i128) -> BigDecimal {
    BigDecimal::new(units.into(), DECIMALS.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(values: &[&str]) -> (u64, String) {
        let mut total = Total::default();
        values.iter().for_each(|value| total.add(Amount::of(value), || value));
        let figures = [total.sum(), total.average(), total.min(), total.max()];
        let plain: Vec<_> = figures.iter().flatten().map(|figure| figure.normalized().to_plain_string()).collect();
        (total.count(), plain.join(" "))
    }

    #[test]
    fn sums_are_exact_at_any_size() {
        assert_eq!(figures(&["n/a", "2024-03"]), (0, String::new()));
        assert_eq!(figures(&["0.1", "¥0.20", "n/a"]), (2, "0.3 0.15 0.1 0.2".into()));
        assert_eq!(figures(&["1.2万", "(2,000)", "0"]), (3, "10000 3333.3333333333333333 -2000 12000".into()));
        let id = "990101199003071234";
        assert_eq!(figures(&[id; 1000]), (1000, format!("{id}000 {id} {id} {id}")));
        let tiny = "0.00000000000000000001";
        let expected =
            format!("-999999999999999999999998.99999999999999999999 -333333333333333333330000 -1{:024} 1", 0);
        assert_eq!(figures(&["-1e24", tiny, "1"]), (3, expected));
        assert_eq!(figures(&[tiny]), (1, [tiny; 4].join(" ")));
    }
}
