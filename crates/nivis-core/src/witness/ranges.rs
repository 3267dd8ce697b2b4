//! Taking a range from both stores, and bringing one counter level.

use std::ops::Range;

use super::{Alarm, MAX_RACES, Seen, Slot, keeps_changing};
use crate::{Result, bail};

/// How many ranges in a row the witness may refuse before the caller is told.
const MAX_REFUSALS: u32 = 4;

/// One counter in the main store.
pub trait Counter {
    /// Takes a range, or gives `None` if the counter or a guard is gone.
    async fn advance(&mut self) -> Result<Option<Range<i64>>>;

    /// Its next value, if it exists.
    async fn next(&mut self) -> Result<Option<i64>>;

    /// Makes it, or raises it, so that its next value is at least `seen`'s top.
    async fn restore(&mut self, seen: &Seen) -> Result<()>;
}

/// Takes a range that both stores have granted.
///
/// The witness is read first. Its outage then uses up no values, and the range lies above every one
/// that was granted before the call, whatever the main store has lost.
pub async fn take(
    main: &mut impl Counter,
    witness: &mut impl Slot<Seen>,
    alarm: &mut impl Alarm,
) -> Result<Option<Range<i64>>> {
    for _ in 0..MAX_REFUSALS {
        let mut found = witness.read().await?;
        let top = found.as_ref().map_or(0, Seen::top);
        let Some(range) = main.advance().await? else { return Ok(None) };
        // A range below that top may fit a hole, but would not rise.
        let has_gone_back = range.start < top;
        if !has_gone_back && add(witness, &mut found, &range).await? {
            return Ok(Some(range));
        }
        // Otherwise the range may only have come so late that its hole was closed.
        let is_proved = has_gone_back || found.is_some_and(|seen| seen.overlaps(&range));
        if mend(main, witness).await? || is_proved {
            alarm.raise().await;
        }
    }
    bail!(Unavailable, "the witness keeps refusing what the store grants; try again")
}

/// Says whether the witness granted `range`. If not, `found` is left as the record that refused it.
async fn add(
    witness: &mut impl Slot<Seen>,
    found: &mut Option<Seen>,
    range: &Range<i64>,
) -> Result<bool> {
    for _ in 0..MAX_RACES {
        let Some(new) = found.as_ref().unwrap_or(&Seen::default()).with(range) else {
            return Ok(false);
        };
        if witness.swap(found.as_ref(), &new).await? {
            return Ok(true);
        }
        *found = witness.read().await?;
    }
    Err(keeps_changing())
}

/// Raises the main store's counter above all that the witness refuses. Says whether it was below,
/// which proves a loss, since the witness is read first.
pub async fn mend(main: &mut impl Counter, witness: &mut impl Slot<Seen>) -> Result<bool> {
    let Some(seen) = witness.read().await? else { return Ok(false) };
    let is_behind = main.next().await?.is_none_or(|next| next < seen.top());
    if is_behind {
        main.restore(&seen).await?;
    }
    Ok(is_behind)
}

/// Makes the witness refuse every value below `next`, which the main store's counter has reached.
/// Says whether any was still open.
pub async fn close(witness: &mut impl Slot<Seen>, next: i64, step: i64) -> Result<bool> {
    for _ in 0..MAX_RACES {
        let found = witness.read().await?;
        let mut new = match &found {
            Some(seen) if seen.first_open() >= next => return Ok(false),
            Some(seen) => seen.closed_below(next),
            None => Seen::below(next, step),
        };
        new.step = step;
        if witness.swap(found.as_ref(), &new).await? {
            return Ok(true);
        }
    }
    Err(keeps_changing())
}
