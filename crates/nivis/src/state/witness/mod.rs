//! A store and its witness, which grant every value together.
//!
//! `nivis_core::witness` has the steps of one grant. This module keeps the two stores a pair:
//!
//! 1. Nothing is granted unless the store's standing and the witness's [head](head) name each other.
//!    See `agreeing.rs`.
//! 2. Generators see one store, whose writes go to both. See `layer.rs`.
//! 3. Each end keeps a count that the other can check, so a loss is noticed even by a node that
//!    started after it. See `tally.rs`.
//! 4. After a loss, all that one end knows is copied to the other. See `levelling.rs`.

mod agreeing;
mod changing;
mod cutoffs;
mod head;
mod layer;
mod ledgers;
mod levelling;
mod mirror;
mod slots;
mod tally;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use nivis_core::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::agreeing::Intent;
pub(crate) use self::changing::{follow_move, remove};
pub use self::head::Loss;
pub(crate) use self::head::{Head, HeadState, Pact, Role};
pub(crate) use self::ledgers::Ends;
pub use self::levelling::Levelled;
use crate::host::log;
use crate::host::wait::lock;
use crate::store::Store;

/// One of the two stores of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    /// The main store, or the window store.
    Store,
    /// The witness.
    Witness,
}

impl End {
    /// Its name in JSON and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::Witness => "witness",
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

pub(crate) struct Pair {
    store: Store,
    witness: Store,
    role: Role,
    /// The id that the store must have: `store_id`, or what the main store records of its window store.
    wanted_id: Option<String>,
    /// What both ends were last found to name, unless they have been refused since.
    pact: Mutex<Option<Pact>>,
    /// It is locked while agreeing.
    agreed: Mutex<Option<agreeing::Agreed>>,
    beats: Mutex<tally::Memory>,
    /// Whether a loss has been logged, and the two have not been found level since.
    is_alarmed: AtomicBool,
    /// How many losses of each [`End`] this process has mended.
    mended: [AtomicU64; 2],
}

impl Pair {
    pub fn new(store: Store, witness: Store, role: Role, wanted_id: Option<String>) -> Self {
        Self {
            store,
            witness,
            role,
            wanted_id,
            pact: Mutex::default(),
            agreed: Mutex::default(),
            beats: Mutex::default(),
            is_alarmed: false.into(),
            mended: Default::default(),
        }
    }

    /// What a standing must name for a write under it to count.
    pub fn pact(&self) -> Result<Pact> {
        let known = lock(&self.pact).clone();
        known.map_or_else(|| self.agree(Intent::Serve), Ok)
    }

    /// Whether a standing that names `named` is one that this process has agreed with.
    pub fn has_agreed(&self, named: Option<&Pact>) -> bool {
        named.is_some() && lock(&self.pact).as_ref() == named
    }

    pub fn mended(&self, end: End) -> u64 {
        self.mended[end as usize].load(Relaxed)
    }

    /// One of the two, by itself.
    pub fn end(&self, end: End) -> &Store {
        match end {
            End::Store => &self.store,
            End::Witness => &self.witness,
        }
    }

    /// Logs a loss, unless one has been logged already. Says whether it did.
    fn sound_alarm(&self, end: End) -> bool {
        let is_new = !self.is_alarmed.swap(true, Relaxed);
        if is_new {
            let other = if end == End::Store { End::Witness } else { End::Store };
            log!(
                error,
                "the {end} {} has lost writes, as after a restore, a failover or a flush; no ID \
                 repeats, and it is being mended from {}, which must lose nothing until both are \
                 level",
                self.end(end).describe(),
                self.end(other).describe()
            );
        }
        is_new
    }
}
