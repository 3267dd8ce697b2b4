//! Nodes that run the real range machine against one counter, under faults that a seed picks.
//!
//! A replayed seed prints a trace.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;
use nivis_core::range::{
    Ask, CounterRow, Machine, Mark, Ordering, Refusal, Reply, Request, Rules, Ticket, Values,
};
use nivis_core::time::MonoMs;
use nivis_core::{Result, error};

use crate::fake::FakeStore;
use crate::seeds::{self, Seen};

/// Seeds that once failed.
const KEPT_SEEDS: [u64; 1] = [507];
const MUST_SEE: [&str; 9] = [
    "counter stopped",
    "duplicate after forgetting",
    "early refill",
    "fall refused",
    "full",
    "lost reply",
    "rollback",
    "shared write",
    "value",
];
const STEPS: usize = 600;

/// A deliberate fault in the driver, to show that the checks can fail.
#[derive(Clone, Copy, PartialEq)]
enum Sabotage {
    None,
    /// After a lost reply, assumes that the range follows the last one.
    GuessLostRange,
    /// Keeps ranges although strict order was promised.
    KeepRangesWhenStrict,
    /// Goes on serving a run that it also gave back.
    KeepReturnedRun,
}

#[derive(Clone, Copy, Debug)]
struct Caller {
    id: u64,
    ask: Ask,
    /// The highest value that any node had returned when it arrived.
    highest_before: i64,
}

enum Call {
    Sent(Request),
    Answered(Result<Reply>),
}

struct Node {
    machine: Machine<Caller>,
    lent: Range<i64>,
    recall_at: Option<MonoMs>,
    call: Option<Call>,
    tickets: BTreeMap<u64, Ticket>,
    grants: Vec<Range<i64>>,
    /// The end of the latest range that it kept.
    kept_to: Option<i64>,
    last: i64,
    frozen_until: usize,
}

impl Node {
    fn new(rules: Rules) -> Self {
        Self {
            machine: Machine::new(rules),
            lent: 0..0,
            recall_at: None,
            call: None,
            tickets: BTreeMap::new(),
            grants: Vec::new(),
            kept_to: None,
            last: -1,
            frozen_until: 0,
        }
    }
}

/// How often each fault strikes, per thousand chances.
#[derive(Debug, Default)]
struct Faults {
    lose_request: u32,
    lose_reply: u32,
    apply_late: u32,
    refuse: u32,
    crash: u32,
    freeze: u32,
    give_up: u32,
    fall: u32,
    roll_back: u32,
}

struct World {
    rng: Rng,
    /// Decides rollbacks. It is apart from `rng`, so that a kept seed keeps its other faults.
    backup_rng: Rng,
    trace: bool,
    sabotage: Sabotage,
    promised: Ordering,
    rules: Rules,
    faults: Faults,
    store: FakeStore,
    /// What the store held before each request, oldest first.
    backups: Vec<(Option<CounterRow>, Option<Mark>)>,
    nodes: Vec<Node>,
    /// Requests that timed out and may still reach the store.
    strays: Vec<Request>,
    now: MonoMs,
    callers: u64,
    issued: HashSet<i64>,
    highest: i64,
    /// The most that the stored counter has ever been.
    peak: i64,
    /// The values whose grants the store forgot. Only these may be issued twice.
    forgotten: Vec<Range<i64>>,
    /// The peak when the store last forgot. Below it, strict order cannot be kept.
    forgotten_below: i64,
    fallen: bool,
    raised_to: i64,
    served: u64,
    seen: Seen,
}

impl World {
    fn new(seed: u64, sabotage: Sabotage, trace: bool) -> Self {
        let (mut rng, mut backup_rng) = (Rng::with_seed(seed), Rng::with_seed(!seed));
        let promised = if rng.bool() { Ordering::Trend } else { Ordering::Strict };
        let step = [1, 2, 10, 37, 200][rng.usize(..5)];
        let (start, end) = match rng.u8(..8) {
            0 => (i64::MAX - rng.i64(0..2000), i64::MAX),
            1 => (1, rng.i64(1..2000)),
            _ => (rng.i64(0..3), i64::MAX),
        };
        let rules = Rules {
            ordering: match sabotage {
                Sabotage::KeepRangesWhenStrict => Ordering::Trend,
                _ => promised,
            },
            step: rng.bool().then_some(step),
            max_step: [None, Some(step), Some(step * 8)][rng.usize(..3)],
            end,
            create: rng.bool(),
        };
        let mut rate = |most| if rng.bool() { rng.u32(..most) } else { 0 };
        let faults = Faults {
            lose_request: rate(300),
            lose_reply: rate(300),
            apply_late: rate(200),
            refuse: rate(50),
            crash: rate(20),
            freeze: rate(20),
            give_up: rate(100),
            fall: if start < 3 { rate(10) } else { 0 },
            roll_back: if start < 3 && backup_rng.u8(..3) == 0 { backup_rng.u32(..10) } else { 0 },
        };
        let mut store = FakeStore::new(start, step);
        store.row = store.row.take().filter(|_| !rules.create);
        if trace {
            println!("{rules:?}\n{faults:?}");
        }
        Self {
            nodes: (0..rng.usize(1..=4)).map(|_| Node::new(rules)).collect(),
            rng,
            backup_rng,
            trace,
            sabotage,
            promised,
            rules,
            faults,
            store,
            backups: Vec::new(),
            strays: Vec::new(),
            now: MonoMs(0),
            callers: 0,
            issued: HashSet::new(),
            highest: -1,
            peak: start,
            forgotten: Vec::new(),
            forgotten_below: 0,
            fallen: false,
            raised_to: 0,
            served: 0,
            seen: Seen::default(),
        }
    }

    fn strikes(&mut self, fault: fn(&Faults) -> u32) -> bool {
        self.rng.u32(..1000) < fault(&self.faults)
    }

    fn note(&self, node: usize, event: std::fmt::Arguments<'_>) {
        if self.trace {
            println!("{:>9} ms  node {node}  {event}", self.now.0);
        }
    }

    fn run(mut self) -> Seen {
        for step in 0..STEPS {
            let pause = if self.rng.u8(..) == 0 { 40 * 60_000 } else { 30 };
            self.now = self.now + self.rng.i64(0..pause);
            self.disturb_store();
            let node = self.rng.usize(..self.nodes.len());
            if self.strikes(|faults| faults.crash) {
                self.note(node, format_args!("crashes"));
                if let Some(Call::Sent(request)) = self.nodes[node].call {
                    self.strays.push(request);
                }
                self.nodes[node] = Node::new(self.rules);
            } else if self.strikes(|faults| faults.freeze) {
                self.nodes[node].frozen_until = step + self.rng.usize(..150);
            } else if self.nodes[node].frozen_until > step {
                continue;
            } else if self.strikes(|faults| faults.give_up) {
                let node = &mut self.nodes[node];
                if let Some((_, ticket)) = node.tickets.pop_first() {
                    assert!(node.machine.cancel(ticket).is_some(), "a waiter went missing");
                }
            } else if self.rng.u8(..5) < 2 {
                let count = if self.rng.u8(..4) == 0 { self.rng.i64(1..40) } else { 1 };
                let consecutive = self.rng.bool();
                self.arrive(node, Ask { count, consecutive });
            } else {
                self.work(node);
            }
        }
        self.require_progress();
        self.seen
    }

    fn disturb_store(&mut self) {
        if !self.strays.is_empty() && self.rng.u8(..8) == 0 {
            let request = self.strays.swap_remove(self.rng.usize(..self.strays.len()));
            let _ = self.apply(request);
        }
        if self.store.row.is_some() && self.strikes(|faults| faults.fall) {
            let next = self.rng.i64(0..=self.store.next());
            let row = CounterRow { next, ..self.store.first.clone() };
            let row = (self.rng.u8(..4) > 0).then_some(row);
            let mark = self.store.mark.filter(|_| self.rng.bool());
            self.forget(row, mark);
        } else if self.fallen && self.rng.u8(..100) == 0 {
            self.raise();
        }
        if !self.backups.is_empty() && self.backup_rng.u32(..1000) < self.faults.roll_back {
            let requests = self.backup_rng.usize(1..=self.backups.len().min(20));
            let (row, mark) = self.backups.split_off(self.backups.len() - requests).remove(0);
            if (&row, mark) != (&self.store.row, self.store.mark) {
                self.seen.note("rollback", true);
                self.forget(row, mark);
            }
        }
    }

    fn forget(&mut self, row: Option<CounterRow>, mark: Option<Mark>) {
        let before = self.store.next();
        self.note(0, format_args!("the store falls to {row:?}, with the mark {mark:?}"));
        (self.store.row, self.store.mark) = (row, mark);
        self.forgotten.push(self.store.next()..before);
        (self.fallen, self.forgotten_below) = (true, self.peak);
    }

    fn raise(&mut self) {
        // A raise that repeats the last changes no mark, so a report under way would outlast it.
        self.peak += 1;
        self.note(0, format_args!("an operator raises the counter to {}", self.peak));
        self.store.raise(self.peak);
        (self.fallen, self.raised_to) = (false, self.peak);
    }

    fn apply(&mut self, request: Request) -> Result<Reply> {
        self.backups.push((self.store.row.clone(), self.store.mark));
        let reply = self.store.apply(request);
        self.peak = self.peak.max(self.store.next());
        reply
    }

    /// What the library does with a caller: the lent run first, then the machine.
    fn arrive(&mut self, index: usize, ask: Ask) {
        self.callers += 1;
        let caller = Caller { id: self.callers, ask, highest_before: self.highest };
        let node = &mut self.nodes[index];
        if node.lent.end - node.lent.start >= ask.count {
            let part = node.lent.start..node.lent.start + ask.count;
            node.lent.start = part.end;
            return self.answer(index, caller, Ok(vec![part]));
        }
        let unused = std::mem::take(&mut node.lent);
        node.machine.give_back(unused.clone());
        let was_quiet = node.machine.due().is_none();
        node.recall_at = node.machine.measure(self.now).or(node.recall_at);
        self.seen.note("early refill", was_quiet && node.machine.due().is_some());
        let answer = node.machine.serve(ask);
        if answer.is_none() {
            node.tickets.insert(caller.id, node.machine.enqueue(ask, caller).unwrap());
        }
        node.lent = node.machine.lend(self.rng.i64(1..100));
        if self.sabotage == Sabotage::KeepReturnedRun && !unused.is_empty() {
            node.lent = unused;
        }
        if let Some(answer) = answer {
            self.answer(index, caller, answer);
        }
    }

    /// Takes the lent run back if it is time to, and moves the node's store call on by one stage.
    fn work(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if node.recall_at.take_if(|at| *at <= self.now).is_some() {
            node.machine.give_back(std::mem::take(&mut node.lent));
        }
        self.nodes[index].call = match self.nodes[index].call.take() {
            None => self.send(index).map(Call::Sent),
            Some(Call::Sent(request)) => Some(Call::Answered(self.transmit(index, request))),
            Some(Call::Answered(outcome)) => {
                self.receive(index, outcome);
                None
            }
        };
        let node = &mut self.nodes[index];
        if node.call.is_some() {
            assert_eq!(node.machine.start(self.now), None, "two requests at once");
        }
    }

    fn send(&mut self, index: usize) -> Option<Request> {
        let node = &mut self.nodes[index];
        let request = node.machine.start(self.now)?;
        if node.machine.fallen().is_some() {
            let harmless = matches!(request, Request::Read | Request::Report { .. });
            assert!(harmless, "{request:?} on a fallen counter");
        }
        self.note(index, format_args!("sends {request:?}"));
        Some(request)
    }

    fn transmit(&mut self, index: usize, request: Request) -> Result<Reply> {
        let lost = Err(error!(Unavailable, "no answer"));
        if self.strikes(|faults| faults.refuse) {
            return Err(error!(Store, "access denied"));
        }
        if self.strikes(|faults| faults.lose_request) {
            return lost;
        }
        if self.strikes(|faults| faults.apply_late) {
            self.strays.push(request);
            return lost;
        }
        let reply = self.apply(request);
        if !self.strikes(|faults| faults.lose_reply) {
            return reply;
        }
        self.seen.note("lost reply", true);
        match (request, self.nodes[index].grants.last()) {
            (Request::Advance(by), Some(last)) if self.sabotage == Sabotage::GuessLostRange => {
                Ok(Reply::Advanced(Some(last.end..last.end.saturating_add(by))))
            }
            _ => lost,
        }
    }

    fn receive(&mut self, index: usize, outcome: Result<Reply>) {
        self.note(index, format_args!("receives {outcome:?}"));
        let node = &mut self.nodes[index];
        let shows_fall = match &outcome {
            Ok(Reply::Advanced(Some(grant))) => node.kept_to.is_some_and(|end| grant.start < end),
            Ok(Reply::Read(Some(Mark::Fallen { .. }), _)) => true,
            Ok(Reply::Advanced(None) | Reply::Read(_, None)) => node.kept_to.is_some(),
            _ => false,
        };
        let mut granted_to = node.kept_to;
        if let Ok(Reply::Advanced(Some(grant))) = &outcome {
            node.grants.push(grant.clone());
            granted_to = Some(grant.end);
        }
        let needed = node.machine.fallen();
        let answers = node.machine.finish(outcome, self.now);
        assert!(!shows_fall || node.machine.fallen().is_some(), "a fall went unnoticed");
        self.seen.note("counter stopped", shows_fall);
        if node.machine.fallen().is_some() {
            assert!(!self.forgotten.is_empty(), "a false alarm");
            node.lent = 0..0;
        } else {
            node.kept_to = granted_to;
            if let Some(needed) = needed {
                assert!(self.raised_to >= needed, "resumed without a raise to {needed}");
            }
        }
        let served = answers.iter().filter(|(_, answer)| answer.is_ok()).count();
        self.seen.note("shared write", served > 1);
        for (caller, answer) in answers {
            assert!(self.nodes[index].tickets.remove(&caller.id).is_some(), "answered twice");
            self.answer(index, caller, answer);
        }
    }

    fn answer(&mut self, index: usize, caller: Caller, answer: Result<Values, Refusal>) {
        self.note(index, format_args!("answers {caller:?} with {answer:?}"));
        let parts = match answer {
            Ok(parts) => parts,
            Err(Refusal::Fallen { .. }) => return self.seen.note("fall refused", true),
            Err(Refusal::Full { asked, .. }) => {
                assert!(asked > self.rules.end - self.peak, "refused {asked} values that fit");
                return self.seen.note("full", true);
            }
            Err(_) => return,
        };
        assert!(!caller.ask.consecutive || parts.len() == 1, "a block with a gap");
        let values: Vec<i64> = parts.into_iter().flatten().collect();
        assert_eq!(values.len() as i64, caller.ask.count);
        let node = &mut self.nodes[index];
        assert_eq!(node.machine.fallen(), None, "served from a fallen counter");
        for value in values {
            assert!(node.grants.iter().rev().any(|g| g.contains(&value)), "{value} not granted");
            assert!(value < self.rules.end, "{value} is past the end");
            assert!(value > node.last, "descent from {} to {value}", node.last);
            // Nothing can protect a node that never saw the values which the store forgot.
            if !self.issued.insert(value) {
                assert!(
                    self.forgotten.iter().any(|lost| lost.contains(&value)),
                    "duplicate {value}"
                );
                self.seen.note("duplicate after forgetting", true);
            }
            if self.promised == Ordering::Strict && value >= self.forgotten_below {
                assert!(value > caller.highest_before, "strict order broken by {value}");
            }
            (node.last, self.highest) = (value, self.highest.max(value));
        }
        self.seen.note("value", true);
        self.served += 1;
    }

    /// Once faults stop, every waiter is answered, and every node serves unless the counter is full.
    fn require_progress(&mut self) {
        self.faults = Faults::default();
        self.strays.clear();
        self.settle();
        if self.forgotten_below > 0 || self.fallen {
            self.raise();
        }
        for node in 0..self.nodes.len() {
            let served = self.served;
            self.arrive(node, Ask { count: 1, consecutive: false });
            self.settle();
            assert!(self.served > served || self.peak >= self.rules.end, "node {node} is stuck");
        }
    }

    fn settle(&mut self) {
        for _ in 0..200 {
            self.now = self.now + 10;
            (0..self.nodes.len()).for_each(|node| self.work(node));
            let quiet = |node: &Node| node.call.is_none() && node.tickets.is_empty();
            if self.nodes.iter().all(quiet) {
                return;
            }
        }
        panic!("callers still wait two seconds after the last fault");
    }
}

#[test]
fn ranges_stay_unique_and_ordered_under_faults() {
    let trace = seeds::is_replay();
    seeds::run(&KEPT_SEEDS, &MUST_SEE, |seed| World::new(seed, Sabotage::None, trace).run());
}

#[test]
fn the_simulation_catches_a_broken_rule() {
    for (sabotage, symptom) in [
        (Sabotage::GuessLostRange, "duplicate"),
        (Sabotage::KeepRangesWhenStrict, "strict order broken"),
        (Sabotage::KeepReturnedRun, "descent"),
    ] {
        let caught = (0..200).any(|seed| {
            let outcome = catch_unwind(|| World::new(seed, sabotage, false).run());
            outcome.is_err_and(|panic| {
                panic.downcast_ref::<String>().is_some_and(|text| text.starts_with(symptom))
            })
        });
        assert!(caught, "no seed showed: {symptom}");
    }
}
