//! A client's `rate`, such as `"1000/s"`.

use std::fmt;

use nivis::Result;
use nivis::internal::error;

const MAX_COUNT: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 4] = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];

/// So many IDs in a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate {
    pub count: u64,
    pub seconds: u64,
    unit: &'static str,
}

impl Rate {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let read = |(count, unit): (&str, &str)| {
            let count = count.trim().parse().ok().filter(|it| (1..=MAX_COUNT).contains(it))?;
            let known =
                UNITS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(unit.trim()));
            known.map(|(unit, seconds)| Self { count, seconds, unit })
        };
        text.split_once('/').and_then(read).ok_or_else(|| {
            error!(
                Config,
                "{text:?} is not a rate; write 1 to {MAX_COUNT} IDs and /s, /m, /h or /d, like \
                 \"1000/s\""
            )
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.unit)
    }
}
