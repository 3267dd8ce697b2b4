//! Moving a store to another of any kind: claim the target, seal the source, copy, open the target.
//!
//! 1. The target grants nothing until it is open, and it opens only after the source was sealed,
//!    copied and compared with it.
//! 2. The source's [`Seal`] and the target's [`Arrival`] hold one random id. Each is written by
//!    compare-and-swap, so a source has one target for good, and a target has one source.
//! 3. Every step can be done twice, and copying only raises. A move can therefore be cut off
//!    anywhere and run again, or be run twice at once.
//! 4. Copying ends when the target opens. A process that was frozen until then writes at most one
//!    more batch, of values that the target already has.
//! 5. Whatever can refuse the move is tried before the seal, while the source still works.

mod contents;
mod export;
mod import;
mod source;
mod target;

use std::path::Path;

use nivis_core::{Result, bail};

use self::contents::Part;
use self::source::Source;
use self::target::Target;
use crate::grant::range::{Ranges, orderings};
use crate::state::groups::DEFINITIONS;
use crate::state::witness::{self, Role};
use crate::state::{Region, Seal, Standing};
use crate::store::{Access, CounterKind, Store};
use crate::{Change, Nivis};

/// What `nivis store move` is asked to do.
#[derive(Clone, Copy)]
pub struct Move<'a> {
    /// The target's URL, which may hold a password.
    pub to: &'a str,
    /// The region that the target is to be, and the file to write for the other regions.
    pub region: Option<(Region, &'a Path)>,
    /// The operator's word that nothing writes to the source any more.
    pub writers_stopped: bool,
}

/// What a move or an import is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Copying the tags while the source still works.
    Rehearsing,
    /// Making the source refuse writes.
    Sealing,
    /// Copying everything.
    Copying,
    /// Comparing the two stores, or reading through an exported file.
    Checking,
    /// Writing the file for the other regions.
    Exporting,
}

/// Is told of each stage as it begins, with 0, and then of the size of each batch.
type Progress<'a> = &'a dyn Fn(Stage, usize);

/// The outcome of a move or an import.
#[derive(Clone, Debug)]
pub struct Moved {
    /// The URL of the store that was filled, without the password. After a move it has its options.
    pub store: String,
    /// Its identity.
    pub id: String,
    /// How many counters and records were copied. `None` if another run had done the work.
    pub copied: Option<u64>,
    /// Whether the store is marked as having lost writes, as the old one was.
    pub is_marked: bool,
    /// Whether the old store had a window store beside it, which the new one does not need.
    pub had_window_store: bool,
}

impl Nivis {
    /// Seals the store and any window store, and continues them in another.
    #[doc(hidden)]
    pub fn move_store(&self, order: Move<'_>, progress: Progress<'_>) -> Result<Moved> {
        let context = &self.registry.context;
        let source = Source::open(&context.stores)?;
        let witness = context.stores.connect_witness(Access::Write).transpose()?;
        let region = source.region_after(order.region.map(|(region, _)| region))?;
        order.region.map(|(_, path)| export::check_path(path)).transpose()?;
        if source.seal()?.is_none() {
            source.check_sealable(context.leaf.shares_tags, order.writers_stopped)?;
            source.check_window_store()?;
            source.level(&context.stores)?;
            order.region.map(|(region, _)| self.check_shares(&source, region)).transpose()?;
        }
        let target = Target::claim(&context.stores, order.to, (&source, witness.as_ref()), region)?;
        let copied = match target.arrival.is_open {
            true => None,
            false => {
                let as_region = order.region.map(|(region, _)| format!(", as region {region}"));
                let change = Change::of_store("store move")
                    .was(Some(source.main.describe()))
                    .becomes(target.store.describe() + &as_region.unwrap_or_default());
                // The source is about to take no more writes, so the record begins in the target.
                self.recorded(&target.store, change, |_| {
                    match fill(&source, &target, witness.as_ref(), order.writers_stopped, progress)
                    {
                        Err(_) if target.is_open() == Ok(true) => Ok(None),
                        outcome => outcome.map(Some),
                    }
                })?
            }
        };
        target.settle_format()?;
        // The witness must learn of the target's region and windows before the target can be lost.
        if let Standing { witness: Some(_), seal: None, .. } = Standing::read(&target.store)?.0 {
            context.stores.level(&target.store, Role::Main)?;
        }
        if let Some((region, path)) = order.region {
            export::write(path, &source, &target.arrival, region, progress)?;
        }
        let moved = target.outcome(copied)?;
        Ok(Moved { had_window_store: source.windows.is_some(), ..moved })
    }

    /// Refuses a region in which a generator or a counter could issue nothing. Neither a region nor
    /// what is recorded can be changed afterwards.
    fn check_shares(&self, source: &Source, region: Region) -> Result<()> {
        let refuse = |what: &str, cause| -> Result<()> {
            bail!(
                Conflict,
                "nothing was sealed, as {what} could issue nothing in region {region}; choose \
                 another count or index for `--region`, unless this can still be changed: {cause}"
            )
        };
        let ranges = Ranges::new(Some(region), false);
        for (name, defined) in &self.registry.defined {
            let mut is_used = self.configured().contains(name);
            for store in source.stores().filter_map(Store::with_records) {
                is_used |= store.read(DEFINITIONS, name)?.is_some();
            }
            let workers = defined.recipe.window().and_then(|it| it.within(Some(region)).err());
            let plan = defined.recipe.counted().map(|counted| counted.plan());
            let has_ledger = defined.serial().is_some_and(|serial| serial.has_ledger);
            let share = |(kind, plan)| ranges.stride(kind, &plan)?.check_ledger(has_ledger);
            let values = plan.map(share).and_then(Result::err);
            if let Some(cause) = workers.or(values).filter(|_| is_used) {
                return refuse(&format!("the generator {name:?}"), cause);
            }
        }
        orderings::each_without_share(&source.main, region, |key, cause| {
            refuse(&format!("the counter {key:?}"), cause)
        })
    }
}

/// Takes a claimed target to the point where it is open. Returns how many entries were copied.
fn fill(
    source: &Source,
    target: &Target,
    witness: Option<&Store>,
    writers_stopped: bool,
    progress: Progress<'_>,
) -> Result<u64> {
    let copy = |stage, store, part: &Part| {
        let mut copied = 0;
        part.each_batch(store, |batch| {
            if target.is_open()? {
                bail!(Conflict, "another process has finished this move");
            }
            batch.load(&target.store)?;
            copied += batch.len() as u64;
            progress(stage, batch.len());
            Ok(())
        })
        .map(|()| copied)
    };
    target.prepare()?;
    if source.seal()?.is_none() {
        // Only a tag can have a name that one store holds and another cannot.
        progress(Stage::Rehearsing, 0);
        copy(Stage::Rehearsing, &source.main, &Part::Counters(CounterKind::Segment))
            .map_err(|cause| cause.context("nothing was sealed, and the old store still works"))?;
    }
    progress(Stage::Sealing, 0);
    source.close(&Seal::naming(target), writers_stopped)?;
    witness::follow_move((&source.main, source.windows.as_ref()), &target.store, witness)?;

    progress(Stage::Copying, 0);
    let (parts, mut copied) = (source.parts()?, 0);
    for (store, part) in &parts {
        copied += copy(Stage::Copying, store, part)?;
    }
    progress(Stage::Checking, 0);
    for (store, part) in &source.parts()? {
        part.check(store, &target.store, &|count| progress(Stage::Checking, count))?;
    }
    target.open(source.legacy()?).map(|()| copied)
}
