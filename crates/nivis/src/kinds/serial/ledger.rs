//! A serial with `ledger = true`, whose numbers come from entries and not from ranges.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use nivis_core::calendar::Reset;
use nivis_core::ledger::{Attempt, Entry, Form, Request, Series};
use nivis_core::pattern::{Fields, Stem};
use nivis_core::range::Ordering;
use nivis_core::text::excerpt;
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail};

use super::sharing::Sharer;
use super::{SerialRecipe, SerialSource, Stems};
use crate::config::Section;
use crate::grant::closed;
use crate::grant::range::ledger::{Desk, Forfeits, Opening};
use crate::grant::range::orderings::{self, Recorded};
use crate::grant::range::{CounterKind, Plan, Recent, Stored};
use crate::host::random;
use crate::host::wait::{Wait, lock};
use crate::kinds::{Context, Space};
use crate::state::Watch;
use crate::store::Store;
use crate::{Details, Status};

/// The most bytes in a request id, a caller's name or a reason.
const MAX_NOTE_BYTES: usize = 255;

/// Reads `ledger`.
pub(super) fn read(section: &mut Section<'_>, plan: &Plan) -> Result<bool> {
    let has_ledger = section.boolean("ledger")?.unwrap_or(false);
    if has_ledger && plan.rules.ordering != Ordering::Strict {
        return Err(section.error("ordering", "a ledger is always in strict order; leave it out"));
    }
    Ok(has_ledger)
}

/// Refuses a text that a ledger should not record. `what` names it.
pub(crate) fn check_note(what: &str, text: &str) -> Result<()> {
    let shown = excerpt(text);
    if text.trim().is_empty() {
        bail!(InvalidInput, "the {what} is empty; give it 1 to {MAX_NOTE_BYTES} bytes");
    }
    if text.len() > MAX_NOTE_BYTES {
        let length = text.len();
        bail!(
            InvalidInput,
            "the {what} {shown} has {length} bytes; shorten it to {MAX_NOTE_BYTES}"
        );
    }
    if text.trim() != text || text.contains(char::is_control) {
        bail!(
            InvalidInput,
            "the {what} {shown} has a control character, or white space at an end; remove that"
        );
    }
    Ok(())
}

impl SerialRecipe {
    /// The stem of the counter that one of its numbers came from, and the number's sequence.
    pub fn place_of(&self, text: &str) -> Result<(String, u64)> {
        let Self { pattern, zone, .. } = self;
        let Fields { time, key, sequence, .. } = pattern.read(text, zone)?;
        let time = time.filter(|_| pattern.reset().is_some());
        if time.is_some() || pattern.reset() == Some(Reset::Never) {
            let key = pattern.key(key.as_deref())?;
            let stem = pattern.counter_stem(zone, time.unwrap_or_default(), key)?;
            return Ok((stem.to_string(), sequence));
        }
        let width =
            pattern.stem(zone, UnixMs(0), 0, pattern.key(key.as_deref())?)?.sequence_width();
        let digits = format!("{sequence:0width$}");
        let places = text.char_indices().filter(|(at, _)| text[*at..].starts_with(&digits));
        let mut stems =
            places.map(|(at, _)| format!("{}{{}}{}", &text[..at], &text[at + digits.len()..]));
        let stem = stems.find(|stem| {
            pattern.key_in_stem(stem).is_some_and(|it| it == key.as_deref().unwrap_or_default())
        });
        Ok((stem.unwrap_or_else(|| pattern.to_string()), sequence))
    }

    /// Refuses to share a counter with a serial of another space, if either keeps a ledger.
    pub(super) fn check_ledgers_beside(&self, store: &Store, space: &Space) -> Result<()> {
        for Sharer { name, space: theirs, pattern, .. } in Sharer::all(store, space)? {
            if theirs != space.name
                && pattern.may_share_a_stem_with(&self.pattern)
                && (self.has_ledger
                    || orderings::read(store, CounterKind::Serial, &theirs)?
                        .is_some_and(|it| it.has_ledger))
            {
                bail!(
                    Conflict,
                    "it can print the same text as the serial {name:?}, and a ledger's counter \
                     serves nothing else; use a new generator name, with either a `pattern` that \
                     begins with other text, or space = {theirs:?} and ledger = true"
                );
            }
        }
        Ok(())
    }

    /// Begins the ledger of `space` if this serial has one. Refuses a serial that would bypass it.
    pub(super) fn start_ledger(
        &self,
        watch: &Arc<Watch>,
        (space, recorded): (&Space, Recorded),
        context: &Context,
    ) -> Result<Option<Clerk>> {
        match (self.has_ledger, recorded.has_ledger) {
            (false, false) => return Ok(None),
            (false, true) => bail!(
                Conflict,
                "{:?} keeps a ledger, which must have every number; set ledger = true",
                space.name
            ),
            (true, false) => {
                recorded.stride.check_ledger(true)?;
                self.check_ledgers_beside(&watch.store, space)?;
                orderings::begin_ledger(&watch.store, &space.name)?;
            }
            (true, true) => {}
        }
        let (forfeits, desks) = (context.ranges.forfeits(watch.clone()), Some(Recent::default()));
        Ok(Some(Clerk { forfeits, desks: Mutex::new(desks) }))
    }
}

/// Takes each call to the desk of its counter.
pub(super) struct Clerk {
    forfeits: Arc<Forfeits>,
    /// `None` once closed.
    desks: Mutex<Option<Recent<Stem, Desk>>>,
}

impl Clerk {
    pub async fn write(
        &self,
        source: &SerialSource,
        (count, details, now): (usize, Details<'_>, UnixMs),
        out: &mut String,
        mut wait: Wait,
    ) -> Result<()> {
        let (recipe, space) = (&source.recipe, &source.space);
        let Details { request, caller, date, .. } = details;
        request.map_or(Ok(()), |id| check_note("request id", id))?;
        caller.map_or(Ok(()), |name| check_note("caller's name", name))?;
        if request.is_some() && count > 1 {
            bail!(
                InvalidInput,
                "a request id stands for one number, not {count}; give each its own"
            );
        }
        let Stems { text, counter: stem, time } = recipe.stems(now, details)?;
        let key = recipe.keys.checked(&recipe.pattern, details.key)?.as_str().to_owned();
        let form = Form { stem: text.to_string(), width: text.sequence_width() as u32 };
        let series = Series { counter: space.serial_counter(&stem), form };
        let make = || self.desk(source, &series, (&key, time));
        let desk = lock(&self.desks).as_mut().ok_or_else(closed)?.get(&stem, time, make);
        // A request that has its number gets it again, even if its date is no longer allowed.
        let is_open = source.watch.demand_unpruned(&series.counter);
        let series = recipe.allowed_stems(now, details).and(is_open).map(|_| series);
        let asked = Request { key, date: date.map(|date| date.to_string()) };
        let [request, caller] = [request, caller].map(|text| text.map(str::to_owned));
        let entry = Entry { request, caller, at: now, ..Entry::default() };

        let mut receipts = Vec::new();
        for _ in 0..count {
            let entry = Entry { token: random()?, ..entry.clone() };
            let attempt = Attempt::new(&space.name, asked.clone(), series.clone(), entry);
            receipts.push(desk.take(attempt, &mut wait).await?);
            wait.progressed();
        }
        out.extend(receipts.into_iter().map(|receipt| receipt.hand_out() + "\n"));
        Ok(())
    }

    fn desk(
        &self,
        source: &SerialSource,
        series: &Series,
        (key, time): (&str, UnixMs),
    ) -> Arc<Desk> {
        let (watch, name) = (source.watch.clone(), series.counter.clone());
        let (plan, stride, since) =
            (source.recipe.plan, source.stride, source.recipe.first_printed(time));
        let counter = Box::new(move || {
            Stored::new(watch.clone(), CounterKind::Serial, name.clone(), plan, stride).since(since)
        });
        let opening = Opening { space: source.space.name.clone(), key: key.to_owned(), counter };
        Desk::new(series.counter.clone(), series.form.end(), opening, self.forfeits.clone())
    }

    /// Those of the counters that were used for a time in `period`.
    pub fn statuses(&self, period: &Range<UnixMs>) -> Vec<Status> {
        let desks = lock(&self.desks);
        let used = desks.iter().flat_map(Recent::entries).filter(|it| period.contains(&it.used_at));
        used.map(|entry| entry.driver.status()).collect()
    }

    pub fn close(&self) {
        let desks = lock(&self.desks).take();
        desks.iter().flat_map(Recent::entries).for_each(|entry| entry.driver.close());
        self.forfeits.write();
    }
}
