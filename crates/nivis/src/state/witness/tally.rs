//! Noticing that either end of a pair has lost writes.
//!
//! A *beat* raises a number in the store, then in the witness, and then notes in the store that the
//! witness has it. An end whose number is below what the other knows of it has gone back. The numbers
//! are raised again only after a levelling, so one that is cut off is begun again by the next node.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nivis_core::{Result, record};
use serde::{Deserialize, Serialize};

use super::levelling::Grace;
use super::{End, Head, Intent, Levelled, Loss, Pair};
use crate::host::clock::{Clock, SystemClock};
use crate::host::log;
use crate::host::wait::lock;
use crate::state::Standing;
use crate::state::groups::META;
use crate::store::Store;

/// The store's record in [`META`], and the group of the witness's.
const KEY: &str = "tally";
const GROUP: &str = "tallies";

/// How often the two are levelled anyway, in case a loss was too short for the beats to show.
const LEVEL_EVERY: Duration = Duration::from_secs(3600);
/// A grant that was under way at a loss reaches only the other end, perhaps after the levelling.
const LEVEL_AFTER_LOSS: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    beat: u64,
    /// In the store: a beat that the witness has acknowledged.
    witnessed: u64,
    #[serde(skip)]
    text: Option<String>,
}

/// What a process remembers, which shows a loss even if both ends have gone back together.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    /// A beat that both ends have had.
    reached: u64,
    /// The store's beat at the last look.
    looked: Option<u64>,
    /// When to level next. `None` is at once.
    level_at: Option<Instant>,
}

/// Both tallies at one moment.
pub(crate) struct Look {
    ours: Tally,
    theirs: Tally,
    lost: Vec<End>,
}

impl Look {
    /// Whether both ends have lost writes that this process saw them hold. Every look finds that
    /// until [`Pair::start_afresh`].
    pub fn have_both_lost(&self) -> bool {
        self.lost.len() > 1
    }
}

impl Pair {
    fn place(&self, end: End) -> (&'static str, &'static str) {
        match end {
            End::Store => (META, KEY),
            End::Witness => (GROUP, self.role.key()),
        }
    }

    fn tally(&self, end: End) -> Result<Tally> {
        let (group, key) = self.place(end);
        let text = self.end(end).read(group, key)?;
        let tally: Option<Tally> = text.as_deref().map(record::decode).transpose()?;
        Ok(Tally { text, ..tally.unwrap_or_default() })
    }

    /// Gives the new tally, unless the end no longer has `old`.
    fn write(&self, end: End, old: &Tally, beat: u64, witnessed: u64) -> Result<Option<Tally>> {
        let (new, (group, key)) = (Tally { beat, witnessed, text: None }, self.place(end));
        let text = record::encode(&new);
        let is_written = self.end(end).swap(group, key, old.text.as_deref(), &text)?;
        Ok(is_written.then_some(Tally { text: Some(text), ..new }))
    }

    /// Each end is judged by what was known before it was read, so a beat meanwhile is no loss.
    pub fn look(&self) -> Result<Look> {
        let reached = lock(&self.beats).reached;
        let (mut theirs, ours) = (self.tally(End::Witness)?, self.tally(End::Store)?);
        let mut lost = Vec::from_iter((ours.beat < theirs.beat.max(reached)).then_some(End::Store));
        if theirs.beat < ours.witnessed {
            theirs = self.tally(End::Witness)?;
        }
        lost.extend((theirs.beat < ours.witnessed.max(reached)).then_some(End::Witness));
        Ok(Look { ours, theirs, lost })
    }

    fn beat(&self, Look { ours, theirs, .. }: &Look) -> Result<()> {
        let beat = ours.beat.max(theirs.beat) + 1;
        let Some(ours) = self.write(End::Store, ours, beat, ours.witnessed)? else { return Ok(()) };
        if self.write(End::Witness, theirs, beat, 0)?.is_some() {
            let mut memory = lock(&self.beats);
            (memory.reached, memory.looked) = (beat, Some(beat));
            drop(memory);
            self.write(End::Store, &ours, beat, beat)?;
        }
        Ok(())
    }

    /// Forgets what the ends have held, once the store has been marked for its loss.
    pub fn start_afresh(&self) {
        *lock(&self.beats) = Memory::default();
    }

    /// Mends the end that has lost writes, if one has, and beats unless another node just has.
    /// A beat swaps from what `look` saw, so it fails if an end has gone back since.
    pub fn tend(&self, look: &Look) -> Result<()> {
        match look.lost[..] {
            [] => {
                self.is_alarmed.store(false, Relaxed);
                let mut memory = lock(&self.beats);
                memory.reached = memory.reached.max(look.ours.witnessed);
                let last = memory.looked.replace(look.ours.beat);
                drop(memory);
                if last.is_none_or(|last| last == look.ours.beat) {
                    self.pact()?;
                    self.beat(look)?;
                }
            }
            [end] => self.mend(look, Some(end), Intent::Serve).map(drop)?,
            _ => {}
        }
        Ok(())
    }

    /// Levels the two if it is time to. `look` must have been tended.
    pub fn level_if_due(&self, look: &Look) -> Result<()> {
        let is_due = lock(&self.beats).level_at.is_none_or(|at| at <= Instant::now());
        if is_due { self.mend(look, None, Intent::Serve).map(drop) } else { Ok(()) }
    }

    /// Brings both ends level, whether or not one is known to have lost writes.
    pub fn sync(&self, intent: Intent) -> Result<Levelled> {
        let (look, named) = (self.look()?, Standing::read(&self.store)?.0.witness);
        // A witness that is being added has lost nothing, whatever an earlier one had counted.
        let is_new = named.is_none() || intent == Intent::Replace;
        let lost = look.lost.first().copied().filter(|end| !(is_new && *end == End::Witness));
        self.mend(&look, lost, intent)
    }

    fn mend(&self, look: &Look, lost: Option<End>, intent: Intent) -> Result<Levelled> {
        self.agree(intent)?;
        lost.inspect(|&end| _ = self.sound_alarm(end));
        let levelled = self.level(Grace::ForLateRanges)?;
        let lost = lost.or((levelled.in_store > 0).then_some(End::Store));
        if let Some(end) = lost {
            self.sound_alarm(end);
            let loss = Loss { at: SystemClock.wall(), end };
            Head::update(&self.witness, self.role, move |head| head.lost = Some(loss))?;
        }
        // Both may have gone back between the two reads of the look. A beat would then hide that.
        if look.lost == [End::Store] && self.look()?.have_both_lost() {
            return Ok(Levelled { lost, ..levelled });
        }
        self.beat(look)?;
        let pause = if lost.is_some() { LEVEL_AFTER_LOSS } else { LEVEL_EVERY };
        lock(&self.beats).level_at = Some(Instant::now() + pause);
        if let Some(end) = lost {
            self.mended[end as usize].fetch_add(1, Relaxed);
            self.is_alarmed.store(false, Relaxed);
            log!(warn, "{} and its witness are level again", self.store.describe());
        }
        Ok(Levelled { lost, ..levelled })
    }

    /// Makes the store look as if it had gone back, so that some node levels the two even if this one
    /// ends. A beat that is under way puts the store one ahead, so the witness gains two.
    pub(super) fn ask_for_levelling(&self) -> Result<()> {
        let (group, key) = self.place(End::Witness);
        let change = |old: Option<&str>| {
            let old: Tally = old.map(record::decode).transpose()?.unwrap_or_default();
            Ok(Some(record::encode(&Tally { beat: old.beat + 2, ..old })))
        };
        self.witness.update(group, key, change).map(drop)
    }
}

/// Gives the target of a move the old store's tally, so that it does not seem to have gone back.
pub(super) fn carry(old: &Store, new: &Store) -> Result<()> {
    old.read(META, KEY)?.map(|text| new.write_once(META, KEY, &text)).transpose().map(drop)
}
