//! Writing a worker record to both stores, and bringing one worker id level.
//!
//! The witness keeps the same record as the main store. It accepts a new one only if that
//! [covers](WorkerRecord::covers) the one that it has.

use super::{Alarm, MAX_RACES, Slot, keeps_changing};
use crate::Result;
use crate::window::WorkerRecord;

/// Swaps `new` in for `expected`, and says whether the write counts.
///
/// If the witness refuses, the main store is given its record, where the lease then finds it. `fresh`
/// is a random number.
pub async fn write(
    main: &mut impl Slot<WorkerRecord>,
    witness: &mut impl Slot<WorkerRecord>,
    (expected, new): (Option<&WorkerRecord>, &WorkerRecord),
    fresh: u64,
    alarm: &mut impl Alarm,
) -> Result<bool> {
    if new.current.released {
        let is_written = main.swap(expected, new).await?;
        // A release grants nothing, and the next claim tells the witness of one that it missed.
        if is_written && let Ok(found) = witness.read().await {
            offer(witness, found, new).await.ok();
        }
        return Ok(is_written);
    }
    // Asking first keeps a claim that will be refused from disturbing the true holder.
    let found = witness.read().await?;
    if found.as_ref().is_none_or(|found| new.covers(found)) {
        if !main.swap(expected, new).await? {
            return Ok(false);
        }
        if offer(witness, found, new).await? {
            return Ok(true);
        }
    }
    if level(main, witness, fresh).await? {
        alarm.raise().await;
    }
    Ok(false)
}

/// Says whether the witness took `new`. `found` is what it was last seen to hold.
async fn offer(
    witness: &mut impl Slot<WorkerRecord>,
    mut found: Option<WorkerRecord>,
    new: &WorkerRecord,
) -> Result<bool> {
    for _ in 0..MAX_RACES {
        if found.as_ref().is_some_and(|found| !new.covers(found)) {
            return Ok(false);
        }
        if witness.swap(found.as_ref(), new).await? {
            return Ok(true);
        }
        found = witness.read().await?;
    }
    Err(keeps_changing())
}

/// Gives both stores a record that covers what either has. Says whether the main store's did not,
/// which proves a loss, since the witness is read first. `fresh` is a random number.
pub async fn level(
    main: &mut impl Slot<WorkerRecord>,
    witness: &mut impl Slot<WorkerRecord>,
    fresh: u64,
) -> Result<bool> {
    let mut was_behind = false;
    for race in 0..MAX_RACES {
        let (theirs, ours) = (witness.read().await?, main.read().await?);
        let is_level = match (&ours, &theirs) {
            (None, None) => true,
            (Some(ours), None) => witness.swap(None, ours).await?,
            (Some(ours), Some(theirs)) if ours.covers(theirs) => {
                theirs.is_same_write(ours) || witness.swap(Some(theirs), ours).await?
            }
            (Some(ours), Some(theirs)) if !theirs.covers(ours) => {
                was_behind = true;
                let above = ours.above_both(theirs, fresh.wrapping_add(race.into()));
                main.swap(Some(ours), &above).await? && witness.swap(Some(theirs), &above).await?
            }
            (ours, Some(theirs)) => {
                was_behind = true;
                main.swap(ours.as_ref(), theirs).await?
            }
        };
        if is_level {
            return Ok(was_behind);
        }
    }
    Err(keeps_changing())
}
