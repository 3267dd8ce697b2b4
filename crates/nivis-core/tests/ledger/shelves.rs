//! A store and its witness in memory, behind a network that loses and delays calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use fastrand::Rng;
use nivis_core::ledger::{self, Book, Opener, Series, Shelves, Side};
use nivis_core::{Result, bail};

use crate::seeds::Seen;

type Key = (Rc<str>, Rc<str>);

#[derive(Clone, Default)]
pub struct Contents {
    pub records: BTreeMap<Key, Rc<str>>,
    /// The count in the store's standing.
    pub prunings: u64,
}

/// A write whose sender has given up on it.
struct Swap(Side, Key, Option<Rc<str>>, Rc<str>);

pub struct Network {
    pub random: Rng,
    pub stores: [Contents; 2],
    /// All that each store has held.
    pub backups: [Vec<Contents>; 2],
    strays: Vec<Swap>,
    /// How many calls in a thousand fail.
    pub failures: u32,
    pub calls: usize,
    pub events: Seen,
}

impl Network {
    fn apply(&mut self, Swap(side, key, old, new): Swap) -> bool {
        let store = &mut self.stores[side as usize];
        let is_current = store.records.get(&key) == old.as_ref();
        if is_current {
            self.backups[side as usize].push(store.clone());
            store.records.insert(key, new);
        }
        is_current
    }

    pub fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }

    pub fn deliver_a_stray(&mut self) {
        if self.has_strays() {
            let stray = self.strays.swap_remove(self.random.usize(..self.strays.len()));
            let is_made = self.apply(stray);
            self.events.note("late write", is_made);
        }
    }

    /// Takes a store back to what it held before its write number `backup`.
    pub fn forget(&mut self, side: Side, backup: usize) {
        if let Some(old) = self.backups[side as usize].get(backup) {
            self.stores[side as usize] = old.clone();
        }
    }
}

/// Lets everything else in the world move before the caller goes on.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

#[derive(Clone)]
pub struct Stores {
    pub network: Rc<RefCell<Network>>,
    pub has_witness: bool,
}

impl Stores {
    pub fn new(seed: u64, has_witness: bool) -> Self {
        let network = Network {
            random: Rng::with_seed(seed),
            stores: Default::default(),
            backups: Default::default(),
            strays: Vec::new(),
            failures: 0,
            calls: 0,
            events: Seen::default(),
        };
        Self { network: Rc::new(RefCell::new(network)), has_witness }
    }

    pub fn note(&self, event: &'static str, happened: bool) {
        self.network.borrow_mut().events.note(event, happened);
    }

    /// The keys that either store has in a group.
    pub fn keys(&self, group: &str) -> Vec<String> {
        let network = self.network.borrow();
        let all = network.stores.iter().flat_map(|store| store.records.keys());
        let mut keys: Vec<_> =
            all.filter(|it| &*it.0 == group).map(|it| it.1.to_string()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    pub async fn delete(&self, side: Side, group: &str, key: &str) {
        pause().await;
        self.network.borrow_mut().stores[side as usize].records.remove(&(group.into(), key.into()));
    }

    async fn fails(&self) -> bool {
        pause().await;
        let network = &mut *self.network.borrow_mut();
        network.calls += 1;
        network.random.u32(..1000) < network.failures
    }
}

impl Shelves for Stores {
    fn has_witness(&self) -> bool {
        self.has_witness
    }

    async fn read(&self, side: Side, group: &str, key: &str) -> Result<Option<String>> {
        if self.fails().await {
            bail!(Unavailable, "no answer");
        }
        let store = &self.network.borrow().stores[side as usize];
        Ok(store.records.get(&(group.into(), key.into())).map(|text| text.to_string()))
    }

    async fn swap(
        &self,
        side: Side,
        (group, key): (&str, &str),
        old: Option<&str>,
        new: &str,
    ) -> Result<bool> {
        let swap = Swap(side, (group.into(), key.into()), old.map(Rc::from), new.into());
        let fails = self.fails().await;
        let network = &mut *self.network.borrow_mut();
        match network.random.u8(..3) {
            _ if !fails => return Ok(network.apply(swap)),
            0 => drop(network.apply(swap)),
            1 => network.strays.push(swap),
            _ => {}
        }
        bail!(Unavailable, "no answer")
    }

    async fn before_mending(&self) -> Result<()> {
        self.note("store mended", true);
        Ok(())
    }
}

impl Opener for Stores {
    fn demand_open(&self, _counter: &str) -> Result<()> {
        Ok(())
    }

    async fn open(&self, series: &Series) -> Result<Book> {
        let new = Book {
            space: "invoices".to_owned(),
            key: String::new(),
            form: series.form.clone(),
            start: 1,
            first: 1,
            is_open: true,
            kept_from: 0,
            skipped_to: 0,
        };
        let open = |found: Option<Book>| Ok(found.or_else(|| Some(new.clone())));
        Ok(ledger::update(self, &series.counter, open).await?.unwrap())
    }
}
