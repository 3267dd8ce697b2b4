//! Borrowers and a node on one store, with lenders whose clocks disagree.
//!
//! Requests are delayed, sent twice and run inside each other's calls to the store. Replies are lost,
//! both the store's and the lender's.

use std::cell::{Cell, RefCell};

use nivis_core::time::{MonoMs, Reading, UnixMs};
use nivis_core::window::{
    Geometry, Handle, Holder, Issuer, Lender, Loan, Poll, Receipt, Reply, Request, Reserved, Rules,
    Supply, Take, Window,
};
use nivis_core::{ErrorKind, Result, error};

use crate::ledger::{Ledger, assert_rises};
use crate::seeds::Seen;
use crate::store::Store;

pub const MUST_SEE: [&str; 8] = [
    "a claim",
    "a renewal",
    "a release",
    "a stale request",
    "a replayed claim",
    "no worker id to lend",
    "a lapsed loan that went on",
    "an ID of a worker id that had another holder",
];

const CLIENTS: [&str; 2] = ["billing", "search"];
const BORROWERS: usize = 5;
const MAX_WORKERS: u64 = 2;
const STEPS: usize = 150;

#[derive(Clone)]
enum Ask {
    Claim { nonce: String, last: Option<UnixMs> },
    Renew(Receipt),
    Release(Receipt),
}

#[derive(Clone)]
struct Message {
    from: usize,
    /// Its sender heeds only the reply to its latest.
    number: u64,
    ask: Ask,
}

struct Borrower {
    issuer: Issuer,
    loan: Option<Loan>,
    last: Option<nivis_core::window::Span>,
    sent: u64,
}

struct World {
    rules: Rules,
    random: RefCell<fastrand::Rng>,
    time: Cell<i64>,
    depth: Cell<u32>,
    store: RefCell<Store>,
    network: RefCell<Vec<Message>>,
    borrowers: RefCell<Vec<Borrower>>,
    seen: RefCell<Seen>,
}

impl World {
    fn below(&self, limit: i64) -> i64 {
        self.random.borrow_mut().i64(0..limit)
    }

    fn reading(&self, skew_ms: i64) -> Reading {
        Reading { wall: UnixMs(self.time.get() + skew_ms), mono: MonoMs(self.time.get()) }
    }

    fn note(&self, event: &'static str, happened: bool) {
        self.seen.borrow_mut().note(event, happened);
    }

    fn borrower(&self) -> Borrower {
        let issuer = Issuer::new(self.rules.clone(), self.below(1 << 40) as u64, MonoMs(0));
        Borrower { issuer, loan: None, last: None, sent: 0 }
    }

    fn call(&self, request: Request) -> Result<Reply> {
        if self.depth.get() < 3 && self.below(4) == 0 {
            self.deliver();
        }
        let reply = self.store.borrow_mut().apply(&request, None);
        if self.below(25) == 0 { Err(error!(Unavailable, "the reply was lost")) } else { Ok(reply) }
    }

    fn send(&self, from: usize, ends: bool) {
        let borrower = &mut self.borrowers.borrow_mut()[from];
        borrower.sent += 1;
        let (number, last) = (borrower.sent, borrower.last.map(|span| span.tick));
        let ask =
            match borrower.loan.map(|Loan { handle, .. }| Receipt { handle, turn: number, last }) {
                None => Ask::Claim { nonce: self.below(1 << 60).to_string(), last },
                Some(receipt) if ends => {
                    *borrower = Borrower { sent: number + 1, ..self.borrower() };
                    Ask::Release(receipt)
                }
                Some(receipt) => Ask::Renew(receipt),
            };
        self.network.borrow_mut().push(Message { from, number, ask });
    }

    fn deliver(&self) {
        let waiting = self.network.borrow().len();
        if waiting == 0 {
            return;
        }
        let at = if self.below(3) == 0 { self.below(waiting as i64) as usize } else { waiting - 1 };
        let Message { from, number, ask } = match self.below(5) {
            0 => self.network.borrow()[at].clone(),
            _ => self.network.borrow_mut().remove(at),
        };
        let skew_ms = self.below(400) - 200;
        let lender = Lender {
            rules: &self.rules,
            reserved: &Reserved::default(),
            client: CLIENTS[from % CLIENTS.len()],
            max_workers: Some(MAX_WORKERS),
            seed: self.below(i64::MAX) as u64,
            clock: &|| self.reading(skew_ms),
            store: &|request| self.call(request),
        };
        self.depth.set(self.depth.get() + 1);
        let reply = match ask {
            Ask::Claim { nonce, last } => {
                let claimed = lender.claim(Holder::new("host".into(), from as u32), &nonce, last);
                let kind = claimed.as_ref().err().map(nivis_core::Error::kind);
                self.note("a claim", kind.is_none());
                self.note("a replayed claim", kind == Some(ErrorKind::Conflict));
                self.note("no worker id to lend", kind == Some(ErrorKind::NoWorker));
                claimed.map(Some)
            }
            Ask::Renew(receipt) => lender.renew(receipt).inspect(|loan| {
                self.note(if loan.is_some() { "a renewal" } else { "a stale request" }, true);
            }),
            Ask::Release(receipt) => {
                lender.release(receipt).inspect(|&done| self.note("a release", done)).map(|_| None)
            }
        };
        self.depth.set(self.depth.get() - 1);
        if let Ok(loan) = reply
            && self.below(8) > 0
        {
            self.receive(from, number, loan);
        }
    }

    fn receive(&self, to: usize, number: u64, loan: Option<Loan>) {
        let (borrower, now) = (&mut self.borrowers.borrow_mut()[to], self.reading(0));
        if borrower.sent != number {
            return;
        }
        borrower.sent += 1;
        borrower.issuer.stop(|_| true);
        if let Some(Loan { grant, .. }) = loan {
            assert!(grant.worker > 0, "a worker id that is kept for nodes was lent");
            let reach_ms = 2 * (self.rules.window_ms + self.rules.max_lead_ms) + 1000;
            assert!(grant.horizon <= now.wall + reach_ms, "{grant:?} is far ahead of {now:?}");
            let had_lapsed = borrower.loan.is_some_and(|old| old.grant.horizon < now.wall - 200);
            self.note("a lapsed loan that went on", had_lapsed);
            borrower.issuer.grant(grant, now);
        }
        borrower.loan = loan;
    }

    /// A client's other borrowers, and other clients, get nothing with a handle that is guessed or stolen.
    fn misuse(&self, handle: Handle, owner: usize) {
        let lender = Lender {
            rules: &self.rules,
            reserved: &Reserved::default(),
            client: CLIENTS[(owner + 1) % CLIENTS.len()],
            max_workers: None,
            seed: 0,
            clock: &|| self.reading(0),
            store: &|request| {
                assert!(matches!(request, Request::Read { .. }), "{request:?} for a stranger");
                Ok(self.store.borrow_mut().apply(&request, None))
            },
        };
        let receipt = Receipt { handle, turn: u64::MAX, last: None };
        assert!(lender.renew(receipt).unwrap().is_none() && !lender.release(receipt).unwrap());
    }

    fn draw(&self, who: usize, ledger: &mut Ledger) {
        let borrower = &mut self.borrowers.borrow_mut()[who];
        let (now, away) = (self.reading(self.below(600) - 300), error!(Unavailable, "away"));
        for _ in 0..self.below(40) {
            let Ok(Take::Span(span)) = borrower.issuer.take(now, 4, Supply::Failing(&away)) else {
                return;
            };
            assert!(!ledger.record(span, &self.rules), "{span:?} was issued twice");
            borrower.last.replace(span).inspect(|&last| assert_rises(last, span, &self.rules));
            let had_others = !self.store.borrow().read(span.worker).unwrap().earlier.is_empty();
            self.note("an ID of a worker id that had another holder", had_others);
        }
    }
}

pub fn simulate(seed: u64) -> Seen {
    let mut random = fastrand::Rng::with_seed(seed);
    let (tick_ms, workers) = ([1, 10, 100][random.usize(..3)], random.u64(2..=6));
    let geometry =
        Geometry { epoch: UnixMs(0), tick_ms, end: UnixMs(1 << 40), workers, sequences: 4 };
    let mut rules = Rules { max_lead_ms: 300, ..Rules::new(geometry) };
    rules.set_window(1200);
    let world = World {
        rules: rules.clone(),
        random: RefCell::new(random),
        time: Cell::new(1_000_000),
        depth: Cell::new(0),
        store: RefCell::default(),
        network: RefCell::default(),
        borrowers: RefCell::default(),
        seen: RefCell::default(),
    };
    *world.borrowers.borrow_mut() = (0..BORROWERS).map(|_| world.borrower()).collect();
    let start_node = || {
        let (holder, seed) = (Holder::new("node".into(), 1), world.below(i64::MAX) as u64);
        Window::new(rules.clone(), holder, seed, world.reading(0))
    };
    let (mut node, mut ledger) = (start_node(), Ledger::default());
    for _ in 0..STEPS {
        let who = world.below(BORROWERS as i64) as usize;
        let loan = world.borrowers.borrow()[who].loan;
        match world.below(20) {
            0..=4 => world.send(who, false),
            5 => world.send(who, true),
            6..=10 => world.deliver(),
            11..=14 => world.draw(who, &mut ledger),
            15 => loan.into_iter().for_each(|loan| world.misuse(loan.handle, who)),
            16 if world.below(5) == 0 => node = start_node(),
            16 | 17 => {
                while let Poll::Ask(request) = node.poll(world.reading(0)) {
                    node.handle(world.call(request), world.reading(0));
                }
                if let Ok(Take::Span(span)) = node.take(world.reading(0), 4) {
                    assert!(!ledger.record(span, &rules), "the node repeated {span:?}");
                }
            }
            _ => world.time.set(world.time.get() + world.below(400)),
        }
    }
    world.seen.into_inner()
}

#[test]
fn claims_that_race_never_leave_a_client_more_than_its_share() {
    let (end, sequences) = (UnixMs(1 << 40), 4);
    let rules = Rules::new(Geometry { epoch: UnixMs(0), tick_ms: 1, end, workers: 16, sequences });
    // Each claim lets another run from start to end just before its own first write.
    fn claim(rules: &Rules, store: &RefCell<Store>, racers: u64, granted: &Cell<u64>) {
        let has_raced = Cell::new(racers == 0);
        let lender = Lender {
            rules,
            reserved: &Reserved::default(),
            client: "billing",
            max_workers: Some(1),
            seed: racers,
            clock: &|| Reading { wall: UnixMs(1_000_000), mono: MonoMs(0) },
            store: &|request| {
                if matches!(request, Request::Swap { .. }) && !has_raced.replace(true) {
                    // The other lender's rules differ, so that the two do not want one worker id.
                    let other = Rules { descending: !rules.descending, ..rules.clone() };
                    claim(&other, store, racers - 1, granted);
                }
                Ok(store.borrow_mut().apply(&request, None))
            },
        };
        let claimed = lender.claim(Holder::default(), &racers.to_string(), None);
        granted.set(granted.get() + u64::from(claimed.is_ok()));
    }
    let (store, granted) = (RefCell::default(), Cell::new(0));
    claim(&rules, &store, 3, &granted);
    assert_eq!(granted.get(), 1);
    let is_held = |&worker: &u64| store.borrow().read(worker).is_some_and(|r| !r.current.released);
    assert_eq!((0..16).filter(is_held).count(), 1);
}
