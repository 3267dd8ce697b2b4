//! Ledgers: serials whose numbers are granted one record at a time.
//!
//! A number is granted by making its [`Entry`], which only one writer can do. The entries of a counter
//! form a chain from its [`Book`]'s first number, so the next number is the first without an entry.
//!
//! 1. An entry is made only where the chain ends, once the entry before it is *settled*: held, with
//!    one owner, by the store and by any witness. So the chain has no holes.
//! 2. A request first settles a [`Bid`], which names a few numbers in a row. Every attempt at that
//!    request tries those in order, and stops at the first that is free or is the request's own. The bid
//!    changes only when all of them belong to others. So a request never gets two numbers.
//! 3. A number is handed out only after each store has acknowledged a write of its entry to this very
//!    attempt, even if the entry was there before.
//! 4. Every write goes to the store and then to the witness. Where the two name different owners, the
//!    store must have forgotten the first one, so the witness is right.
//!
//! The steps are `async` only so that a simulation can interleave them. Real stores answer at once.

// The futures are polled on the thread that made them.
#![allow(async_fn_in_trait)]

mod append;
mod chain;
mod records;
mod settle;

pub use append::{Attempt, Forfeit, Taken, append, check_kept, forfeit, void};
pub use chain::{Opener, Place, Tail, seek, skip};
pub use records::{
    BIDS, BOOKS, Bid, Book, ENTRIES, Entry, Form, Kept, REACH, Remark, Request, Series, Skip,
};
pub use settle::{Shelves, Side, peek, settle, update};
