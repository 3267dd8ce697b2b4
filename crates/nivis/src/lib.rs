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

mod builder;
mod clock;
mod config;
mod context;
mod counter;
mod decimal;
mod decode;
mod definition;
mod dispenser;
mod engine;
mod fork;
mod gene;
mod generator;
mod ids;
mod kinds;
mod leaf;
mod nivis;
mod order;
mod random;
mod registry;
mod snowflake;
mod status;
#[doc(hidden)]
pub mod store;
mod wait;
mod window_home;
mod workers;

pub use self::nivis::Nivis;
pub use builder::Builder;
pub use clock::{Clock, ManualClock};
pub use config::{Config, Settings, Value};
#[doc(hidden)]
pub use config::{Secret, Section, read_text};
pub use counter::{Counter, CounterKind, CounterStatus, NewCounter};
pub use decode::decode;
pub use gene::Gene;
pub use generator::Generator;
pub use ids::{Id, Ids};
pub use kinds::segment::Segment;
pub use kinds::serial::Serial;
#[doc(hidden)]
pub use leaf::LeafModes;
pub use nivis_core::{
    Alternative, Decoded, Error, ErrorKind, Field, FieldValue, Holder, Layout, Ordering, Parts,
    Result, Role, Tenure, UnixMs, WindowStatus,
};
pub use order::Order;
pub use random::{ObjectId, Ulid, Uuid};
pub use snowflake::{LocalSnowflake, Snowflake};
pub use status::{State, Status};
pub use workers::{Worker, WorkerState};

// The dispenser takes its atomics from here, so that the model checker can supply its own.
use std::sync::atomic;

/// Starts a named background thread.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    started.map(drop).map_err(|cause| {
        nivis_core::error!(Overloaded, "cannot start a thread: {cause}; raise the process's limits")
            .caused_by(cause)
    })
}
