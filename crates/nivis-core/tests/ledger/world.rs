//! Callers, operators and what they were told.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use nivis_core::ledger::{
    self, Attempt, BIDS, BOOKS, Bid, Book, ENTRIES, Entry, Form, Kept, Opener, Place, REACH,
    Remark, Request, Series, Side, Tail,
};
use nivis_core::{ErrorKind, Result, UnixMs};

use crate::shelves::{Stores, pause};

pub type Task = Pin<Box<dyn Future<Output = ()>>>;

/// Lets a task make one call to a store. Says whether it has ended.
pub fn step(task: &mut Task) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

pub fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(value) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

pub fn series(period: usize) -> Series {
    let stem = format!("P{period}-{{}}");
    Series { counter: stem.clone(), form: Form { stem, width: 0 } }
}

type Number = (String, i64);

#[derive(Default)]
struct Told {
    /// Who was handed each number: a request id, or the token of a call without one.
    owners: BTreeMap<Number, String>,
    numbers: BTreeMap<String, Number>,
    void: BTreeSet<Number>,
    /// The highest floor that a pruning has tried to give each counter.
    floors: BTreeMap<String, i64>,
    /// The next number that the latest raise to succeed reported.
    raised_to: Option<i64>,
}

#[derive(Clone)]
pub struct World {
    pub stores: Stores,
    told: Rc<RefCell<Told>>,
    /// By node and period.
    tails: Rc<RefCell<BTreeMap<(usize, usize), Tail>>>,
    tokens: Rc<Cell<u64>>,
}

impl World {
    pub fn new(seed: u64, has_witness: bool) -> Self {
        let stores = Stores::new(seed, has_witness);
        Self { stores, told: Rc::default(), tails: Rc::default(), tokens: Rc::default() }
    }

    fn entry(&self) -> Entry {
        self.tokens.set(self.tokens.get() + 1);
        Entry { token: self.tokens.get(), ..Entry::default() }
    }

    /// One call, which its node tries `tries` times. A caller who `gives_up` is handed nothing.
    pub fn call(
        &self,
        at: (usize, usize),
        request: Option<usize>,
        tries: u8,
        gives_up: bool,
    ) -> Task {
        let world = self.clone();
        Box::pin(async move {
            let entry = Entry { request: request.map(|id| format!("r{id}")), ..world.entry() };
            let owner = entry.request.clone().unwrap_or(entry.token.to_string());
            let was_void = world.told.borrow().void.clone();
            let mut attempt = Attempt::new("invoices", Request::default(), Ok(series(at.1)), entry);
            for _ in 0..tries {
                let mut tail = world.tails.borrow().get(&at).cloned().unwrap_or_default();
                let outcome = world.grant(&mut tail, &mut attempt).await;
                world.tails.borrow_mut().insert(at, tail);
                match outcome {
                    Ok(_) if gives_up => break,
                    Ok(number) => {
                        assert!(!was_void.contains(&number), "void {number:?} was handed out");
                        return world.hand_out(owner, number);
                    }
                    Err(cause) if cause.kind() == ErrorKind::Unavailable => {}
                    Err(cause) => {
                        assert!(cause.to_string().contains("made void"), "stopped: {cause}");
                        return world.stores.note("void number refused", true);
                    }
                }
            }
            if let Some(forfeit) = attempt.forfeit() {
                ledger::forfeit(&world.stores, &forfeit, None, false).await.ok();
            }
        })
    }

    async fn grant(&self, tail: &mut Tail, attempt: &mut Attempt) -> Result<Number> {
        let taken = ledger::append(&self.stores, tail, attempt).await?;
        pause().await;
        let prunings = self.stores.network.borrow().stores[0].prunings;
        ledger::check_kept(&self.stores, tail, (attempt, &taken), prunings).await?;
        assert_eq!(taken.id, taken.counter.replace("{}", &taken.number.to_string()));
        Ok((taken.counter, taken.number))
    }

    fn hand_out(&self, owner: String, number: Number) {
        let told = &mut *self.told.borrow_mut();
        let first = told.owners.entry(number.clone()).or_insert(owner.clone());
        assert!(*first == owner, "duplicate: {number:?} went to {first} and to {owner}");
        if let Some(first) = told.numbers.insert(owner.clone(), number.clone()) {
            let is_pruned = |(counter, n): &Number| told.floors.get(counter).is_some_and(|f| n < f);
            assert!(
                first == number || is_pruned(&first) || is_pruned(&number),
                "second number: {owner} got {first:?} and {number:?}"
            );
            self.stores.note("replay", first == number);
        }
    }

    pub fn void(&self, period: usize, number: i64) -> Task {
        let (world, counter) = (self.clone(), series(period).counter);
        Box::pin(async move {
            let remark = Remark { reason: "torn".to_owned(), by: None, at: UnixMs(0) };
            let key = Entry::key(&counter, number);
            if let Ok(Some(_)) = ledger::void(&world.stores, &key, &remark).await {
                world.told.borrow_mut().void.insert((counter, number));
            }
        })
    }

    pub fn raise(&self, period: usize, by: i64) -> Task {
        let (world, series) = (self.clone(), series(period));
        Box::pin(async move {
            let Ok(book) = world.stores.open(&series).await else { return };
            let (at, entry) = ((series.counter.as_str(), &book), world.entry());
            let raised =
                ledger::skip(&world.stores, at, (&entry, "raised"), |next| next + by).await;
            world.stores.note("skip", raised.is_ok());
            if let Ok(next) = raised {
                world.told.borrow_mut().raised_to = Some(next);
            }
        })
    }

    pub fn raised_to(&self) -> Option<i64> {
        self.told.borrow().raised_to
    }

    /// Prunes all that a counter has now.
    pub fn prune(&self, period: usize) -> Task {
        let (world, series) = (self.clone(), series(period));
        let work = async move {
            let (stores, counter) = (&world.stores, &series.counter);
            let book = stores.open(&series).await?;
            let end = ledger::seek(stores, counter, Place::start_of(&book)).await?;
            let Some(last) = end.last else { return Ok(()) };
            let Some(Place { next: last, .. }) =
                Place::after_settling(stores, counter, last).await?
            else {
                return Ok(());
            };
            let floor = world.told.borrow().floors.get(counter).map_or(last, |old| last.max(*old));
            world.told.borrow_mut().floors.insert(counter.clone(), floor);
            let raise = |book: Book| Book { kept_from: book.kept_from.max(last), ..book };
            ledger::update(stores, counter, |book| Ok(book.map(raise))).await?;
            stores.network.borrow_mut().stores[0].prunings += 1;
            for number in 1..last {
                for side in [Side::Witness, Side::Store] {
                    stores.delete(side, ENTRIES, &Entry::key(counter, number)).await;
                }
            }
            stores.note("pruning", true);
            Result::<()>::Ok(())
        };
        Box::pin(async move { drop(work.await) })
    }

    /// Copies all that either store knows to the other. It tries until that is done.
    pub fn level(&self) -> Task {
        async fn group<T: Kept>(stores: &Stores, group: &str) {
            for key in stores.keys(group) {
                while ledger::settle::<T>(stores, &key).await.is_err() {}
            }
        }
        let stores = self.stores.clone();
        Box::pin(async move {
            group::<Book>(&stores, BOOKS).await;
            group::<Bid>(&stores, BIDS).await;
            group::<Entry>(&stores, ENTRIES).await;
        })
    }

    pub fn number_of(&self, request: usize) -> Option<Number> {
        self.told.borrow().numbers.get(&format!("r{request}")).cloned()
    }

    /// Compares the ledger with what callers were told. Returns how many of its numbers nobody has.
    pub fn audit(&self) -> usize {
        let (stores, told, mut missing) = (&self.stores, self.told.borrow(), 0);
        let mut listed = BTreeSet::new();
        for counter in stores.keys(BOOKS) {
            let book: Book = finish(ledger::peek(stores, &counter)).unwrap().unwrap();
            let end = finish(ledger::seek(stores, &counter, Place::start_of(&book))).unwrap().next;
            let mut number = book.floor();
            while number < end {
                let found = finish(ledger::peek::<Entry>(stores, &Entry::key(&counter, number)));
                let (entry, at) = (found.unwrap().expect("hole"), (counter.clone(), number));
                let owner = told.owners.get(&at);
                let named = entry.request.clone().unwrap_or(entry.token.to_string());
                assert!(owner.is_none_or(|owner| *owner == named), "{at:?} names {named}");
                assert!(!entry.is_lost() || owner.is_none(), "{at:?} is lost, but was handed out");
                assert!(entry.void.is_some() || !told.void.contains(&at), "{at:?} is not void");
                stores.note("lost number", entry.is_lost());
                missing += usize::from(owner.is_none());
                listed.insert(at);
                number = entry.next(number);
            }
        }
        for at in told.owners.keys().filter(|at| !listed.contains(at)) {
            assert!(
                told.floors.get(&at.0).is_some_and(|floor| at.1 < *floor),
                "{at:?} is unlisted"
            );
        }
        for key in stores.keys(BIDS) {
            let bid: Bid = finish(ledger::peek(stores, &key)).unwrap().unwrap();
            stores.note("second bid", bid.round > 0 && bid.from > REACH);
        }
        missing
    }
}
