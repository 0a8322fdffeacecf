//! Dates with their year first. Each names a period: a month, a day, a minute, a second or a part of one.

use jiff::civil::{self, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Span, ToSpan};

use super::Scanner;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const FRACTION_DIGITS: usize = 9;

#[derive(Clone, Copy, Debug)]
pub struct Date {
    start: DateTime,
    length: Length,
    /// Without one, the date is in the index's time zone.
    offset: Option<Offset>,
}

#[derive(Clone, Copy, Debug)]
enum Length {
    Year,
    Month,
    Day,
    Nanos(i128),
}

/// Nanoseconds since 1970 in UTC. The library's own instants end before 9999-12-31, which sheets use for "never".
#[derive(Clone, Copy, Debug)]
pub struct Instant(i128);

impl Instant {
    const END_OF_TIME: Self = Self(1 << 69);

    pub fn unix_seconds(self) -> f64 {
        (self.0 / 1000) as f64 / 1e6
    }

    /// Appends bytes that sort by time.
    pub fn write_key(self, key: &mut Vec<u8>) {
        // Ten thousand years take under 70 bits, so nine bytes hold them once they are made positive.
        key.extend(&(self.0 + (1 << 70)).to_be_bytes()[7..]);
    }
}

impl Date {
    /// Reads text whose full-width forms have been made plain.
    pub fn parse(text: &str) -> Option<Self> {
        let mut scanner = Scanner { rest: text };
        let (year, month, day) = read_calendar_part(&mut scanner)?;
        let first_day = civil::Date::new(year, month, day.unwrap_or(1)).ok()?;
        let length = if day.is_some() { Length::Day } else { Length::Month };
        let mut date = Self { start: first_day.into(), length, offset: None };

        if day.is_some() && scanner.take_if(|c| matches!(c, ' ' | 'T')).is_some() {
            let (time, length) = read_time(&mut scanner)?;
            date.start = first_day.to_datetime(time);
            date.length = length;
            if !scanner.rest.is_empty() {
                date.offset = Some(read_offset(&mut scanner)?);
            }
        }
        scanner.rest.is_empty().then_some(date)
    }

    /// The year that four plain digits name.
    pub fn parse_year(text: &str) -> Option<Self> {
        let mut scanner = Scanner { rest: text };
        let year = scanner.integer(4..=4).filter(|&year| year >= 1000 && scanner.rest.is_empty())?;
        Some(Self { start: civil::date(year, 1, 1).into(), length: Length::Year, offset: None })
    }

    /// Nothing unless it names a day.
    pub fn day(&self) -> Option<civil::Date> {
        matches!(self.length, Length::Day).then(|| self.start.date())
    }

    /// What the zone's clocks show then; nothing unless it names a second or a part of one.
    pub fn clock_time(&self, zone: &TimeZone) -> Option<DateTime> {
        match (self.length, self.offset) {
            (Length::Nanos(..=NANOS_PER_SECOND), None) => Some(self.start),
            (Length::Nanos(..=NANOS_PER_SECOND), Some(offset)) => {
                Some(zone.to_datetime(offset.to_timestamp(self.start).ok()?))
            }
            _ => None,
        }
    }

    pub fn at(time: DateTime) -> Self {
        Self { start: time, length: Length::Nanos(1), offset: None }
    }

    pub fn start(&self, zone: &TimeZone) -> Instant {
        self.instant_of(self.start, zone)
    }

    /// The first instant after the period.
    pub fn end(&self, zone: &TimeZone) -> Instant {
        let span: Span = match self.length {
            Length::Year => 1.year(),
            Length::Month => 1.month(),
            Length::Day => 1.day(),
            Length::Nanos(nanos) => return Instant(self.start(zone).0 + nanos),
        };
        self.start.checked_add(span).map_or(Instant::END_OF_TIME, |next| self.instant_of(next, zone))
    }

    /// A time that the clocks skipped or repeated takes the offset from before their change.
    fn instant_of(&self, time: DateTime, zone: &TimeZone) -> Instant {
        let offset = self.offset.unwrap_or_else(|| match zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
        });
        let since_1970 = time.duration_since(civil::date(1970, 1, 1).into());
        Instant(since_1970.as_nanos() - i128::from(offset.seconds()) * NANOS_PER_SECOND)
    }
}

/// Whether the text is shaped like `3/1/2024`, which is March in one country and January in the next.
pub fn has_year_last(text: &str) -> bool {
    let read = |mut scanner: Scanner<'_>| {
        scanner.integer::<u8>(1..=2)?;
        let separator = scanner.take_if(|c| matches!(c, '/' | '-' | '.'))?;
        scanner.integer::<u8>(1..=2)?;
        scanner.take(separator)?;
        let year = scanner.digits();
        // `1.2.10` is as likely a version, and `10-11-12` a code.
        let is_year = year.len() == 4 || year.len() == 2 && separator == '/';
        Some(is_year && (scanner.rest.is_empty() || scanner.rest.starts_with([' ', 'T'])))
    };
    read(Scanner { rest: text }) == Some(true)
}

/// Whether the text names a day past the end of its month, such as 31 April.
pub fn is_past_end_of_month(text: &str) -> bool {
    match read_calendar_part(&mut Scanner { rest: text }) {
        Some((year, month @ 1..=12, Some(day @ 29..=31))) => civil::Date::new(year, month, day).is_err(),
        _ => false,
    }
}

/// Returns the year, the month and the day, which need not exist.
fn read_calendar_part(scanner: &mut Scanner<'_>) -> Option<(i16, i8, Option<i8>)> {
    let year = scanner.integer(4..=4).filter(|&year| year > 0)?;
    let separator = scanner.take_if(|c| matches!(c, '-' | '/' | '.' | '年'))?;
    let month = scanner.integer(1..=2)?;
    if separator == '年' {
        scanner.take('月')?;
    }
    if scanner.rest.is_empty() && separator != '.' {
        return Some((year, month, None));
    }
    if separator != '年' {
        scanner.take(separator)?;
    }
    let day = scanner.integer(1..=2)?;
    if separator == '年' {
        scanner.take('日')?;
    }
    Some((year, month, Some(day)))
}

/// Reads `H:MM[:SS[.f]]`.
fn read_time(scanner: &mut Scanner<'_>) -> Option<(Time, Length)> {
    let hour = scanner.integer(1..=2)?;
    scanner.take(':')?;
    let minute = scanner.integer(2..=2)?;
    let mut second = 0;
    let mut nanos = 0;
    let mut length = 60 * NANOS_PER_SECOND;
    if scanner.take(':').is_some() {
        second = scanner.integer(2..=2)?;
        length = NANOS_PER_SECOND;
        if scanner.take('.').is_some() {
            let digits = scanner.digits();
            let digits = &digits[..digits.len().min(FRACTION_DIGITS)];
            let step = 10i32.pow((FRACTION_DIGITS - digits.len()) as u32);
            nanos = digits.parse::<i32>().ok()? * step;
            length = step.into();
        }
    }
    Some((Time::new(hour, minute, second, nanos).ok()?, Length::Nanos(length)))
}

/// Reads `Z`, `+08:00`, `+0800` or `+08`.
fn read_offset(scanner: &mut Scanner<'_>) -> Option<Offset> {
    let sign = match scanner.take_if(|c| matches!(c, 'Z' | '+' | '-'))? {
        'Z' => return Some(Offset::UTC),
        '+' => 1,
        _ => -1,
    };
    let digits = scanner.digits();
    let number: i32 = digits.parse().ok()?;
    let (hours, minutes) = match digits.len() {
        4 => (number / 100, number % 100),
        2 if scanner.take(':').is_some() => (number, scanner.integer(2..=2)?),
        2 => (number, 0),
        _ => return None,
    };
    if hours > 23 || minutes > 59 {
        return None;
    }
    Offset::from_seconds(sign * 60 * (60 * hours + minutes)).ok()
}
