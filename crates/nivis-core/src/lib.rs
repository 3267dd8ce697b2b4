//! The layouts, text forms and state machines behind [nivis](../nivis/index.html).
//!
//! Nothing here does I/O, starts a thread or reads a clock: time and store replies come in as
//! arguments. Depend on `nivis`, which re-exports the types shown here; the hidden modules may
//! change at any time.

#[doc(hidden)]
pub mod calendar;
#[doc(hidden)]
pub mod decode;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod gene;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod pattern;
#[doc(hidden)]
pub mod range;
#[doc(hidden)]
pub mod record;
#[cfg(feature = "scramble")]
#[doc(hidden)]
pub mod scramble;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod when;
#[doc(hidden)]
pub mod window;
#[doc(hidden)]
pub mod witness;
#[doc(hidden)]
pub mod zone;

#[doc(inline)]
pub use {
    calendar::Date,
    decode::{Alternative, Decoded, Value as FieldValue},
    error::{Error, ErrorKind, Result},
    layout::{Field, Layout, Parts, Role},
    range::Ordering,
    time::UnixMs,
    window::{Holder, Tenure, WindowStatus},
};
