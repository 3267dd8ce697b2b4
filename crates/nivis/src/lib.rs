//! Unique IDs that cannot repeat.
//!
//! No ID leaves a process before a store has durably granted it, so neither a clock that steps
//! back, nor a crash, nor a paused process can cause a duplicate.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//! let nivis = nivis::Nivis::open("sqlite:ids.db")?;
//! let ids = nivis.snowflake("snowflake")?;
//! let id: u64 = ids.next_id()?;
//! # Ok::<(), nivis::Error>(())
//! ```
//!
//! Start at [`Nivis`]. The default features bring SQLite and no async runtime; `mysql`, `postgres`,
//! `redis` and `zookeeper` add stores, and `scramble` adds unguessable numbers.

// Each module uses only those that come after it in this list: registry, kinds, generator, leaf,
// grant, state, store, config, host.
mod config;
mod generator;
mod grant;
mod host;
mod kinds;
mod leaf;
mod registry;
mod state;
#[doc(hidden)]
pub mod store;

pub use config::{Config, Settings, Value};
#[doc(hidden)]
pub use config::{Secret, Section, charset, read_text};
pub use generator::{Details, Generator, Id, Ids};
pub use grant::{CounterStatus, State, Status, Worker, WorkerState};
pub use host::clock::{Clock, ManualClock};
#[doc(hidden)]
pub use kinds::lending;
pub use kinds::{Gene, LocalSnowflake, ObjectId, Order, Segment, Serial, Snowflake, Ulid, Uuid};
#[doc(hidden)]
pub use leaf::LeafModes;
pub use nivis_core::{
    Alternative, Date, Decoded, Error, ErrorKind, Field, FieldValue, Holder, Layout, Ordering,
    Parts, Result, Role, Tenure, UnixMs, WindowStatus,
};
#[doc(hidden)]
pub use registry::{
    Actor, Check, Margins, Move, Moved, Name, Part, Probe, Report, Stage, StoreInfo, Syncing,
    Verdict, WitnessInfo,
};
pub use registry::{
    Builder, Change, ChangeOutcome, ChangePage, ChangeQuery, Counter, Ledger, LedgerEntry,
    LedgerPage, LedgerQuery, NewCounter, Nivis, NumberState, Pruned, Pruning,
};
#[doc(hidden)]
pub use state::witness::{End, Levelled, Loss};
#[doc(hidden)]
pub use state::{Arrival, Region, Seal};
#[doc(inline)]
pub use store::CounterKind;

/// What the server and the command line share with the library. It may change with any release.
#[doc(hidden)]
pub mod internal {
    pub use nivis_core::decode::scan::Found;
    pub use nivis_core::decode::{
        MAX_ID_BYTES, Wide, clean, decode_in, doubt_time, is_scientific, parse_integer, ungroup,
    };
    pub use nivis_core::error::nearest;
    pub use nivis_core::range::check_leap;
    pub use nivis_core::text::{excerpt, is_formula};
    pub use nivis_core::time::{format_duration, parse_duration, parse_epoch};
    pub use nivis_core::zone::Zone;
    pub use nivis_core::{bail, error, when};

    pub use crate::registry::decoding::{
        Bounds, Decoder, Explained, Readings, Rival, Trace, Tracer,
    };
    pub use crate::registry::needs_restart;
    pub use crate::state::expiring::{Act, Count, DeadlineTest, Expiry, Outcome, ValueTest};
}

/// Explains an ID of any kind that its shape reveals, as `nivis decode` does.
///
/// An integer is read by `layout`, or else as `twitter` and marked as [assumed](Decoded::assumed).
/// For an ID of your own generator, [`Nivis::decode`] guesses nothing.
///
/// ```
/// let id = nivis::decode("175928847299117063", Some(&"discord".parse()?))?;
/// assert_eq!(id.time.unwrap().to_string(), "2016-04-30T11:18:25.796Z");
///
/// assert_eq!(nivis::decode("01ARZ3NDEKTSV4RRFFQ69G5FAV", None)?.layout, "ulid");
/// # Ok::<(), nivis::Error>(())
/// ```
pub fn decode(id: &str, layout: Option<&Layout>) -> Result<Decoded> {
    nivis_core::decode::decode(id, layout, host::clock::SystemClock.wall())
}
