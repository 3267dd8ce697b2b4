//! The commands that read, make or expire a key: what each asks for, and how it is answered.

use std::cmp::Ordering;

use nivis::internal::{Act, DeadlineTest, Expiry, Outcome, ValueTest, bail, error};
use nivis::{Result, UnixMs};

use super::frame::Words;
use super::reply::Replies;
use super::words::{MAX_NAME_BYTES, integer, shown, text, upper};
use crate::service::{Caller, Refusal};

const SECOND: i64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(super) enum KeyCommand<'a> {
    One(&'a str, Act, Form),
    /// A `SET` with `CONFIRM`.
    Confirmed(&'a str, Act, Form),
    /// `MGET`, whose names are the words after the first.
    GetEach(&'a Words),
    /// `EXISTS`, likewise.
    CountExisting(&'a Words),
}

/// What a reply says.
#[derive(Clone, Copy, Debug)]
pub(super) enum Form {
    /// The value that was found, or null.
    Found,
    /// Its digits from one place to another. A negative place counts from the end.
    Digits(i64, i64),
    /// The value that was left, as an integer.
    Left,
    /// 1 if the act applied, and otherwise 0.
    Flag,
    /// OK if it did, and otherwise null.
    Status,
    Type,
    /// The time left, in units of so many milliseconds.
    TimeLeft(i64),
    /// The deadline, likewise.
    Deadline(i64),
}

impl<'a> KeyCommand<'a> {
    /// Reads the command whose name in capitals is `command`, if it is one of these.
    pub(super) fn parse(command: &[u8], words: &'a Words) -> Result<Option<Self>> {
        let word = |index| words.get(index).unwrap_or_default();
        let takes = |arguments: std::ops::RangeInclusive<usize>, form: &str| {
            if !arguments.contains(&(words.len() - 1)) {
                let command = command.escape_ascii();
                bail!(InvalidInput, "wrong number of arguments; write {command} {form}");
            }
            Ok(())
        };
        let only_name = |act, form| takes(1..=1, "name").map(|()| (act, form));
        let unit = if command.starts_with(b"P") { 1 } else { SECOND };
        let (act, form) = match command {
            b"GET" => only_name(Act::Read, Form::Found)?,
            b"TYPE" => only_name(Act::Read, Form::Type)?,
            b"TTL" | b"PTTL" => only_name(Act::Read, Form::TimeLeft(unit))?,
            b"EXPIRETIME" | b"PEXPIRETIME" => only_name(Act::Read, Form::Deadline(unit))?,
            b"PERSIST" => only_name(PERSIST, Form::Flag)?,
            b"MGET" | b"EXISTS" => {
                takes(1..=usize::MAX, "name [name …]")?;
                let each = if command == b"MGET" { Self::GetEach } else { Self::CountExisting };
                return Ok(Some(each(words)));
            }
            b"GETRANGE" => {
                takes(3..=3, "name start end")?;
                (Act::Read, Form::Digits(integer(word(2))?, integer(word(3))?))
            }
            b"SET" => {
                takes(2..=usize::MAX, "name value [options]")?;
                return set(words).map(Some);
            }
            b"SETNX" => {
                takes(2..=2, "name value")?;
                (Act::Set(value(word(2))?, ValueTest::Absent, Expiry::Never), Form::Flag)
            }
            b"GETSET" => {
                takes(2..=2, "name value")?;
                (Act::Set(value(word(2))?, ValueTest::Any, Expiry::Never), Form::Found)
            }
            b"SETEX" | b"PSETEX" => {
                takes(3..=3, "name time value")?;
                let expiry = Expiry::After(positive(word(2), unit)?);
                (Act::Set(value(word(3))?, ValueTest::Any, expiry), Form::Status)
            }
            b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT" => {
                takes(2..=4, "name time [NX|XX] [GT|LT]")?;
                let ms = integer(word(2))?.saturating_mul(unit);
                let is_at = command.ends_with(b"AT");
                let expiry = if is_at { Expiry::At(UnixMs(ms)) } else { Expiry::After(ms) };
                (Act::Expire(expiry, deadline_test(words.from(3))?), Form::Flag)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self::One(text(word(1))?, act, form)))
    }

    pub(super) async fn run(self, caller: &Caller, replies: &mut Replies) -> Result<(), Refusal> {
        let name = |word| text(word).map_err(|problem| caller.refused(problem));
        match self {
            Self::One(name, act, form) => match (act, form) {
                (Act::Expire(expiry, _), _) if !caller.service().options().keys_expire => {
                    caller.note_ignored(name, expiry);
                    replies.integer(u8::from(act != PERSIST));
                }
                (_, Form::TimeLeft(_) | Form::Deadline(_))
                    if !caller.service().options().keys_expire =>
                {
                    replies.integer(-1);
                }
                (_, Form::Type | Form::TimeLeft(_) | Form::Deadline(_)) => {
                    form.answer(caller.look(name).await?, replies);
                }
                _ => form.answer(caller.act(name, act).await?, replies),
            },
            Self::Confirmed(name, act, form) => {
                form.answer(caller.act_confirmed(name, act).await?, replies);
            }
            Self::GetEach(words) => {
                let mut outcomes = Vec::new();
                for word in words.from(1) {
                    outcomes.push(caller.act(name(word)?, Act::Read).await?);
                }
                replies.array(outcomes.len());
                outcomes.into_iter().for_each(|outcome| Form::Found.answer(outcome, replies));
            }
            Self::CountExisting(words) => {
                let mut count = 0;
                for word in words.from(1) {
                    count += usize::from(caller.look(name(word)?).await?.before.is_some());
                }
                replies.integer(count);
            }
        }
        Ok(())
    }
}

impl Form {
    fn answer(self, Outcome { before, after, now }: Outcome, replies: &mut Replies) {
        let found = before.map(|count| count.last.to_string());
        let time = |since: UnixMs, unit: i64| match before.map(|count| count.deadline) {
            None => -2,
            Some(None) => -1,
            Some(Some(deadline)) => (deadline - since).saturating_add(unit / 2) / unit,
        };
        match self {
            Self::Found => match found {
                Some(digits) => replies.bulk(digits),
                None => replies.null(),
            },
            Self::Digits(start, end) => {
                let digits = found.unwrap_or_default();
                let place = |at: i64| if at < 0 { (digits.len() as i64 + at).max(0) } else { at };
                let wanted = digits
                    .bytes()
                    .zip(0..)
                    .filter(|(_, at)| (place(start)..=place(end)).contains(at));
                replies.bulk(Vec::from_iter(wanted.map(|(digit, _)| digit)));
            }
            Self::Left => replies.integer(after.map_or(0, |count| count.last)),
            Self::Flag => replies.integer(u8::from(after.is_some())),
            Self::Status if after.is_some() => replies.status("OK"),
            Self::Status => replies.null(),
            Self::Type => replies.status(if before.is_some() { "string" } else { "none" }),
            Self::TimeLeft(unit) => replies.integer(time(now, unit)),
            Self::Deadline(unit) => replies.integer(time(UnixMs(0), unit)),
        }
    }
}

pub(super) const PERSIST: Act =
    Act::Expire(Expiry::Never, DeadlineTest { is_set: Some(true), order: None });

fn set(words: &Words) -> Result<KeyCommand<'_>> {
    let mut is_confirmed = false;
    let (mut test, mut expiry, mut form) = (None, None, Form::Status);
    let mut options = words.from(3);
    while let Some(option) = options.next() {
        let mut time = |unit| positive(options.next().unwrap_or_default(), unit);
        match upper(option, &mut [0; MAX_NAME_BYTES]) {
            b"GET" => form = Form::Found,
            b"CONFIRM" => is_confirmed = true,
            b"NX" if test.is_none() => test = Some(ValueTest::Absent),
            b"XX" if test.is_none() => test = Some(ValueTest::Present),
            b"KEEPTTL" if expiry.is_none() => expiry = Some(Expiry::Keep),
            b"EX" if expiry.is_none() => expiry = Some(Expiry::After(time(SECOND)?)),
            b"PX" if expiry.is_none() => expiry = Some(Expiry::After(time(1)?)),
            b"EXAT" if expiry.is_none() => expiry = Some(Expiry::At(UnixMs(time(SECOND)?))),
            b"PXAT" if expiry.is_none() => expiry = Some(Expiry::At(UnixMs(time(1)?))),
            _ => bail!(
                InvalidInput,
                "syntax error at {}; write SET name value [NX|XX] [GET] [EX|PX|EXAT|PXAT time|KEEPTTL]",
                shown(option)
            ),
        }
    }
    let value = value(words.get(2).unwrap_or_default())?;
    let act = Act::Set(value, test.unwrap_or(ValueTest::Any), expiry.unwrap_or(Expiry::Never));
    let command = if is_confirmed { KeyCommand::Confirmed } else { KeyCommand::One };
    Ok(command(text(words.get(1).unwrap_or_default())?, act, form))
}

pub(super) fn deadline_test<'a>(options: impl Iterator<Item = &'a [u8]>) -> Result<DeadlineTest> {
    let mut test = DeadlineTest::default();
    for option in options {
        let takes_order = test.order.is_none() && test.is_set != Some(false);
        match upper(option, &mut [0; MAX_NAME_BYTES]) {
            b"NX" if test == DeadlineTest::default() => test.is_set = Some(false),
            b"XX" if test.is_set.is_none() => test.is_set = Some(true),
            b"GT" if takes_order => test.order = Some(Ordering::Greater),
            b"LT" if takes_order => test.order = Some(Ordering::Less),
            _ => {
                bail!(InvalidInput, "unexpected {}; write NX alone, or [XX] [GT|LT]", shown(option))
            }
        }
    }
    Ok(test)
}

/// What a counter is to be set to.
pub(super) fn value(word: &[u8]) -> Result<i64> {
    integer(word).ok().filter(|value| (0..i64::MAX).contains(value)).ok_or_else(|| {
        error!(InvalidInput, "a counter holds 0 to {}, not {}", i64::MAX - 1, shown(word))
    })
}

/// A time in units of so many milliseconds, as milliseconds.
fn positive(word: &[u8], unit: i64) -> Result<i64> {
    match integer(word)? {
        time @ 1.. => Ok(time.saturating_mul(unit)),
        time => bail!(InvalidInput, "invalid expire time {time}; give 1 or more"),
    }
}
