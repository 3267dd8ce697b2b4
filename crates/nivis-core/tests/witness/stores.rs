//! The main store and its witnesses, behind a network that loses and delays calls.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use fastrand::Rng;
use nivis_core::window::WorkerRecord;
use nivis_core::witness::Seen;
use nivis_core::{Result, bail};

use crate::seeds;

/// The number of the main store. Witnesses have the numbers after it, in the order of their use.
pub const MAIN: usize = 0;
pub const MAX_WORKERS: usize = 4;

/// All that one store holds.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// In the main store, the witness that its standing names.
    pub witness: Option<usize>,
    /// In the main store, the counter's next value.
    pub next: Option<i64>,
    /// In a witness, what it has seen of the counter.
    pub seen: Option<Rc<Seen>>,
    pub workers: [Option<Rc<WorkerRecord>>; MAX_WORKERS],
}

#[derive(Default)]
pub struct Store {
    pub contents: Contents,
    /// All that it has ever held, including what it held before each time that it went back.
    pub backups: Vec<Contents>,
}

impl Store {
    pub fn write<T>(&mut self, change: impl FnOnce(&mut Contents) -> T) -> T {
        self.backups.push(self.contents.clone());
        change(&mut self.contents)
    }
}

/// A write whose sender has given up on it, and the store that it may still reach.
type Stray = (usize, Box<dyn FnOnce(&mut Contents)>);

pub struct Network {
    pub random: Rng,
    pub stores: Vec<Store>,
    pub strays: Vec<Stray>,
    /// How many calls in a thousand fail.
    pub failures: u32,
    /// How many pauses a levelling gives to ranges that are on their way to the witness.
    pub grace: usize,
    pub has_main_forgotten: bool,
    pub events: seeds::Seen,
}

pub type Shared = Rc<RefCell<Network>>;

impl Network {
    pub fn chance(&mut self, thousandths: u32) -> bool {
        thousandths > 0 && self.random.u32(..1000) < thousandths
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }

    pub fn deliver_a_stray(&mut self) {
        if !self.strays.is_empty() {
            let (store, change) = self.strays.swap_remove(self.random.usize(..self.strays.len()));
            self.stores[store].write(change);
            self.events.note("late write", true);
        }
    }
}

/// Lets everything else in the world move before the caller goes on.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(|_| match std::mem::replace(&mut has_paused, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

/// The way to one store.
#[derive(Clone)]
pub struct Link {
    pub network: Shared,
    pub store: usize,
}

impl Link {
    pub async fn read<T>(&self, look: impl FnOnce(&Contents) -> T) -> Result<T> {
        pause().await;
        let network = &mut *self.network.borrow_mut();
        if network.chance(network.failures / 2) {
            bail!(Unavailable, "no answer");
        }
        Ok(look(&network.stores[self.store].contents))
    }

    /// A write that fails has been made, will be made later, or never is.
    pub async fn write<T>(&self, change: impl FnOnce(&mut Contents) -> T + 'static) -> Result<T> {
        pause().await;
        let network = &mut *self.network.borrow_mut();
        if !network.chance(network.failures) {
            return Ok(network.stores[self.store].write(change));
        }
        match network.random.u8(..3) {
            0 => {
                network.stores[self.store].write(change);
                network.events.note("lost reply", true);
            }
            1 => network.strays.push((self.store, Box::new(|contents| drop(change(contents))))),
            _ => {}
        }
        bail!(Unavailable, "no answer")
    }
}
