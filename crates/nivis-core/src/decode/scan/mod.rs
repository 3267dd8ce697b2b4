//! Finds the IDs in a line of any text, and leaves its other numbers alone.
//!
//! A word is taken for an ID if it has the shape of one, holds a plausible time, and is not better
//! explained as something else, by the word before it or by its digits.

mod label;
mod lookalike;
mod plain;

use std::ops::Range;

use self::label::{Label, Labels};
use self::lookalike::Verdict;
use super::{DAY_MS, Decoded, EARLIEST, PRESETS, Value, Wide, shape};
use crate::layout::Layout;
use crate::time::UnixMs;
use crate::zone::Zone;

/// A shorter integer is no ID, unless its layout is known.
const GUESSED_DIGITS: usize = 17;
/// A shorter integer is no ID, unless its layout is known and its label says that it is one.
const UNLABELLED_DIGITS: usize = 15;
/// The most letters that may stick to the front of an integer, as in `ORD1531830571133603843`.
const MAX_LEADING_LETTERS: usize = 12;
/// The longest ID of a generator that is looked for.
const MAX_SPELLING_BYTES: usize = 160;
const UUID_BYTES: usize = 36;

/// An ID, or a number that cannot be told from one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// As it stands in the text, but for escapes and full-width digits.
    pub text: String,
    /// Whether it is at least as likely to be a timestamp.
    pub is_doubtful: bool,
}

type Read<'a> = Box<dyn Fn(&str) -> Option<Decoded> + 'a>;

/// The IDs of a generator that writes more than a Snowflake integer.
pub struct Spelling<'a> {
    /// What they all begin with. It may be empty.
    lead: String,
    /// The characters that they hold besides ASCII letters and digits.
    marks: String,
    /// How many digits a bare number needs, so that it is no phone number or timestamp.
    least_digits: usize,
    read: Read<'a>,
}

impl<'a> Spelling<'a> {
    /// IDs that are a `prefix` and digits, and that `read` accepts.
    pub fn prefixed(prefix: &str, read: impl Fn(&str) -> Option<Decoded> + 'a) -> Self {
        Self {
            lead: prefix.to_owned(),
            marks: prefix.to_owned(),
            least_digits: GUESSED_DIGITS,
            read: Box::new(read),
        }
    }

    /// IDs of the pattern whose text is `pattern`, and that `read` accepts.
    pub fn patterned(pattern: &str, read: impl Fn(&str) -> Option<Decoded> + 'a) -> Self {
        let mut literals = pattern.split(['{', '}']).step_by(2);
        let lead = literals.next().unwrap_or_default();
        let in_keys = if pattern.contains("{key}") { "-_" } else { "" };
        let marks = literals.chain([lead, in_keys]).collect();
        Self { lead: lead.to_owned(), marks, least_digits: UNLABELLED_DIGITS, read: Box::new(read) }
    }

    /// Where the longest ID that starts at `start` ends.
    fn end(&self, text: &str, start: usize, label: Label, now: UnixMs) -> Option<usize> {
        let rest = &text[start..text.floor_char_boundary(start + MAX_SPELLING_BYTES)];
        let is_part = |c: char| c.is_ascii_alphanumeric() || self.marks.contains(c);
        let longest = start + rest.find(|c| !is_part(c)).unwrap_or(rest.len());
        let mut ends = (start + 1..=longest).rev().filter(|end| is_edge(text, *end));
        ends.find(|end| {
            let word = &text[start..*end];
            let Some(decoded) = (self.read)(word) else { return false };
            let is_dated = decoded.time.is_some() && !decoded.implausible;
            let has_digit = word.contains(|c: char| c.is_ascii_digit());
            match label {
                _ if !self.lead.is_empty() && !is_number(word) => has_digit || is_dated,
                _ if lookalike::is_quantity(text, start..*end) => false,
                Label::Id => !decoded.implausible,
                Label::Time | Label::Other => false,
                Label::None => {
                    let is_timely = decoded.time.is_some_and(|time| is_plausible(time, now));
                    let is_telling = !is_number(word)
                        || word.len() >= self.least_digits
                        || word.starts_with("20");
                    is_dated && is_timely && has_digit && is_telling
                }
            }
        })
    }
}

/// What to look for.
#[derive(Default)]
pub struct Scanner<'a> {
    /// The layouts that integers are known to have.
    pub layouts: Vec<Layout>,
    /// Whether other integers are tried as `twitter`.
    pub guesses_layout: bool,
    /// Whether ObjectIds, UUIDs, ULIDs and the built-in order numbers and serials are looked for.
    pub takes_shapes: bool,
    /// The generators whose IDs neither of those finds.
    pub spellings: Vec<Spelling<'a>>,
}

impl Scanner<'_> {
    /// The IDs in one line, from the left.
    pub fn find(&self, line: &str, now: UnixMs) -> Vec<Found> {
        let text = &*plain::plain(line);
        let (mut found, mut labels, mut at) = (Vec::new(), Labels::default(), 0);
        while let Some(first) = text[at..].chars().next() {
            let word = text[at..].bytes().take_while(u8::is_ascii_alphanumeric).count();
            let hit = (self.spelled(text, at, &mut labels, now))
                .or_else(|| self.shaped(text, at..at + word, &mut labels, now));
            at += word.max(first.len_utf8());
            if let Some((span, verdict)) = hit {
                at = span.end;
                labels.passed(span.end);
                if verdict != Verdict::Other {
                    let is_doubtful = verdict == Verdict::Doubtful;
                    found.push(Found { text: text[span].to_owned(), is_doubtful });
                }
            }
        }
        found
    }

    fn spelled(&self, text: &str, at: usize, labels: &mut Labels, now: UnixMs) -> Option<Hit> {
        let fitting = self.spellings.iter().filter(|spelling| match &*spelling.lead {
            "" => text.as_bytes()[at].is_ascii_alphanumeric(),
            lead => text[at..].starts_with(lead),
        });
        let ends = fitting.filter_map(|it| it.end(text, at, labels.before(text, at), now));
        ends.max().map(|end| (at..end, Verdict::Id))
    }

    /// Judges a run of ASCII letters and digits. `None` if it has no ID's shape.
    fn shaped(
        &self,
        text: &str,
        span: Range<usize>,
        labels: &mut Labels,
        now: UnixMs,
    ) -> Option<Hit> {
        let uuid = span.start..span.start + UUID_BYTES;
        let wide = match span.len() {
            0 => return None,
            8 if text[span.end..].starts_with('-') && is_edge(text, uuid.end) => uuid,
            _ => span.clone(),
        };
        // Nothing inside a UUID or a hash is an ID of its own.
        let whole = Wide::parse(&text[wide.clone()]).map(|id| {
            let label = labels.before(text, wide.start);
            let is_id = self.takes_shapes && is_wide_id(id, &text[wide.clone()], label, now);
            (wide, if is_id { Verdict::Id } else { Verdict::Other })
        });
        let number = || {
            let digits = digits_in(text, span)?;
            let label = labels.before(text, digits.start);
            Some((digits.clone(), self.judge_number(text, digits, label, now)))
        };
        match whole {
            Some((_, Verdict::Id)) => whole,
            _ => number()
                .filter(|(_, verdict)| whole.is_none() || *verdict != Verdict::Other)
                .or(whole),
        }
    }

    fn judge_number(&self, text: &str, span: Range<usize>, label: Label, now: UnixMs) -> Verdict {
        let digits = &text[span.clone()];
        if label == Label::Other || lookalike::is_quantity(text, span.clone()) {
            return Verdict::Other;
        }
        let dated = match digits.len() {
            _ if !self.takes_shapes => None,
            shape::ORDER_DIGITS => shape::order(digits, &Zone::UTC).ok(),
            _ => shape::serial(digits, &Zone::UTC, now).filter(shape::is_likely_serial),
        };
        if dated.and_then(|it| it.time).is_some_and(|time| is_plausible(time, now)) {
            return Verdict::Id;
        }
        let Some(id) = digits.parse::<u64>().ok().filter(|_| !digits.starts_with('0')) else {
            return Verdict::Other;
        };
        let fits = |layout: &Layout| {
            let time = layout.decompose(id).map(|parts| parts.time);
            time.is_ok_and(|time| {
                is_plausible(time, now) && !super::is_near_epoch(time, layout, now)
            })
        };
        let is_long = digits.len() >= UNLABELLED_DIGITS || label == Label::Id;
        let is_known = is_long && self.layouts.iter().any(fits);
        if is_known || (self.guesses_layout && digits.len() >= GUESSED_DIGITS && fits(&PRESETS[0]))
        {
            return lookalike::judge(text, span, id, label, is_known, now);
        }
        Verdict::Other
    }
}

type Hit = (Range<usize>, Verdict);

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_plausible(time: UnixMs, now: UnixMs) -> bool {
    (EARLIEST..now + DAY_MS).contains(&time)
}

/// Whether a word may end at `at`.
fn is_edge(text: &str, at: usize) -> bool {
    let is_inner = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    text.is_char_boundary(at) && !(is_inner(at - 1) && is_inner(at))
}

/// The integer in a word like `123`, `ORD123`, Java's `123L` or JavaScript's `123n`.
fn digits_in(text: &str, span: Range<usize>) -> Option<Range<usize>> {
    let word = &text[span.clone()];
    let letters = word.bytes().take_while(u8::is_ascii_alphabetic).count();
    let digits = word[letters..].strip_suffix(['L', 'n']).unwrap_or(&word[letters..]);
    let start = span.start + letters;
    let is_integer = letters <= MAX_LEADING_LETTERS && digits.len() > 8 && is_number(digits);
    (is_integer && !lookalike::is_iban(word)).then_some(start..start + digits.len())
}

/// Hashes are written like ObjectIds and UUIDs, so those need a plausible time or more evidence.
fn is_wide_id(id: Wide, word: &str, label: Label, now: UnixMs) -> bool {
    let decoded = id.decode(word);
    let is_timely = decoded.time.is_some_and(|time| is_plausible(time, now));
    let version = decoded.field("version").filter(|_| decoded.warnings.is_empty());
    match (id, label) {
        (Wide::Uuid(_), _) if word.len() == UUID_BYTES => version.is_some(),
        (_, Label::Other) => false,
        (Wide::Uuid(_), Label::Id) => version.is_some(),
        (Wide::Uuid(_), _) => version == Some(&Value::Number(7)) && is_timely,
        _ => is_timely && !is_number(word),
    }
}
