//! Nodes that run the real range machine on one witnessed counter.

use std::rc::Rc;

use nivis_core::range::{Ask, CounterRow, Machine, Ordering, Reply, Request, Rules, Values};
use nivis_core::time::MonoMs;
use nivis_core::witness::{self, Counter, Seen};
use nivis_core::{Result, bail};

use crate::pair::{Flaw, Pair};
use crate::stores::{MAIN, Network, pause};
use crate::world::{Kind, Task, World};

const FIRST: i64 = 1;

pub struct Counters {
    rules: Rules,
    nodes: usize,
    now: MonoMs,
    /// Whether each value has been issued.
    issued: Vec<bool>,
    /// How many callers have been served, and how many have come.
    served: u64,
    callers: u64,
    /// The chance, in thousandths, that a caller comes to a node in one step.
    demand: u32,
    is_calm: bool,
}

pub struct Process {
    machine: Machine<Caller>,
    is_advancing_in_calm: bool,
    /// The start of its first range since the faults ended.
    fresh: Option<i64>,
    last: i64,
}

struct Caller {
    /// The highest value that any node had returned when it came.
    highest_before: i64,
}

impl Kind for Counters {
    const MUST_SEE: &[&str] =
        &["oldest hole closed", "strict value", "strict value after a loss", "trend value"];
    type Process = Process;
    type Reply = Reply;

    fn new(network: &mut Network, nodes: usize) -> Self {
        let (ordering, step) =
            (network.pick([Ordering::Trend, Ordering::Strict]), network.pick([1, 2, 10]));
        let mut counters = Self {
            rules: Rules {
                ordering,
                step: Some(step),
                max_step: Some(step * network.pick([1, 4])),
                end: i64::MAX,
                create: true,
            },
            nodes,
            now: MonoMs(0),
            issued: Vec::new(),
            served: 0,
            callers: 0,
            demand: network.pick([50, 200, 500]),
            is_calm: false,
        };
        if network.chance(150) {
            counters.wear(network);
        }
        counters
    }

    fn tick(&mut self, network: &mut Network) {
        self.now = self.now + if network.chance(2) { 100_000 } else { network.random.i64(0..60) };
    }

    fn start(&mut self, _: &mut Network, _: usize) -> Process {
        let machine = Machine::new(self.rules);
        Process { machine, is_advancing_in_calm: false, fresh: None, last: 0 }
    }

    fn serve(&mut self, network: &mut Network, process: &mut Process) -> bool {
        if process.machine.waiting() < 3 && network.chance(self.demand) {
            self.callers += 1;
            let ask =
                Ask { count: network.pick([1, 1, 1, 1, 1, 3]), consecutive: network.random.bool() };
            let caller = Caller { highest_before: self.issued.len() as i64 - 1 };
            match process.machine.serve(ask) {
                Some(values) => self.answer(network, process, caller, values.unwrap()),
                None => drop(process.machine.enqueue(ask, caller).unwrap()),
            }
        }
        true
    }

    fn ask(&mut self, process: &mut Process, mut pair: Pair) -> Option<Task<Reply>> {
        Some(match process.machine.start(self.now)? {
            Request::Read => Task::new(read(pair, process.machine.floor() > 0)),
            Request::Create => Task::new(create(pair)),
            Request::Advance(by) => {
                process.is_advancing_in_calm = self.is_calm;
                Task::new(async move {
                    let mut main = pair.counter(by);
                    let range = match pair.seen() {
                        Some(mut seen) => {
                            seen.recalls = pair.flaw == Flaw::SkipsTheFirstRead;
                            witness::take(&mut main, &mut seen, &mut pair).await?
                        }
                        None => main.advance().await?,
                    };
                    Ok(range.map_or(Reply::Outdated, |range| Reply::Advanced(Some(range))))
                })
            }
            Request::Report { .. } => panic!("the counter was stopped for an operator"),
        })
    }

    fn hear(&mut self, network: &mut Network, process: &mut Process, reply: Result<Reply>) {
        if let Ok(Reply::Advanced(Some(range))) = &reply {
            process.fresh = process.fresh.or(process.is_advancing_in_calm.then_some(range.start));
            let seen = network.stores.last().and_then(|witness| witness.contents.seen.as_ref());
            let is_full = seen.is_some_and(|seen| seen.granted.len() == 64 && seen.closed > FIRST);
            network.events.note("oldest hole closed", is_full);
        }
        for (caller, values) in process.machine.finish(reply, self.now) {
            self.answer(network, process, caller, values.unwrap());
        }
    }

    async fn level(pair: Pair) -> Result<()> {
        let (mut main, mut seen) = (pair.counter(0), pair.seen().unwrap());
        witness::mend(&mut main, &mut seen).await?;
        let Some(next) = main.next().await? else { return Ok(()) };
        let grace = pair.network.borrow().grace;
        for _ in 0..grace {
            pause().await;
        }
        witness::close(&mut seen, next, 1).await.map(drop)
    }

    fn calm_down(&mut self) -> usize {
        (self.is_calm, self.demand) = (true, 500);
        self.nodes
    }

    fn has_recovered(process: &Process) -> bool {
        process.fresh.is_some_and(|fresh| process.last >= fresh)
    }
}

async fn read(pair: Pair, has_existed: bool) -> Result<Reply> {
    pair.agree().await?;
    let mut main = pair.counter(0);
    if let Some(mut seen) = pair.seen()
        && witness::mend(&mut main, &mut seen).await?
    {
        witness::Alarm::raise(&mut pair.clone()).await;
    }
    let row = main.next().await?.map(|next| CounterRow { next, step: 1, ..CounterRow::default() });
    if row.is_none() && has_existed {
        // A counter that no store knows any longer was never granted by both, and starts again.
        create(pair).await?;
        bail!(Unavailable, "the counter had gone");
    }
    Ok(Reply::Read(None, row))
}

async fn create(pair: Pair) -> Result<Reply> {
    pair.link(MAIN).write(|main| main.next = main.next.or(Some(FIRST))).await?;
    if let Some(mut seen) = pair.seen() {
        witness::close(&mut seen, FIRST, 1).await?;
    }
    Ok(Reply::Written)
}

impl Counters {
    /// Gives the counter a past in which every other range was lost on its way to the witness, so
    /// that the record is nearly full.
    fn wear(&mut self, network: &mut Network) {
        let mut seen = Seen::below(FIRST, 1);
        for value in (0..62).map(|n| FIRST + 1 + 2 * n) {
            seen = seen.with(&(value..value + 1)).unwrap();
            network.stores[MAIN].write(|main| main.next = Some(value + 1));
            network.stores[1].write(|witness| witness.seen = Some(Rc::new(seen.clone())));
            self.issue(value);
        }
    }

    fn issue(&mut self, value: i64) {
        let at = value as usize;
        self.issued.resize(self.issued.len().max(at + 1), false);
        assert!(!std::mem::replace(&mut self.issued[at], true), "duplicate: {value}");
    }

    fn answer(&mut self, network: &mut Network, by: &mut Process, caller: Caller, values: Values) {
        let is_strict = self.rules.ordering == Ordering::Strict;
        network.events.note(if is_strict { "strict value" } else { "trend value" }, true);
        network.events.note("strict value after a loss", is_strict && network.has_main_forgotten);
        self.served += 1;
        for value in values.into_iter().flatten() {
            self.issue(value);
            assert!(value > by.last, "descent from {} to {value}", by.last);
            by.last = value;
            let higher = caller.highest_before;
            assert!(!is_strict || value > higher, "strict order broken: {value} after {higher}");
        }
    }
}

impl World<Counters> {
    /// Lets nodes race for a strict counter, beside levellings but with no fault, and checks that
    /// they issue every value.
    pub fn race(seed: u64, flaw: Flaw) {
        let worlds = (0..).map(|attempt| Self::new(seed << 16 | attempt, flaw));
        let is_new = |world: &Self| world.has_witness() && world.kind.issued.is_empty();
        let is_strict = |world: &Self| world.kind.rules.ordering == Ordering::Strict;
        let mut world = worlds.filter(is_new).find(is_strict).unwrap();
        world.end_faults();
        world.network.borrow_mut().grace = 200;
        world.step_until("100 callers have come", |world| world.kind.callers >= 100);
        world.kind.demand = 0;
        world.step_until("all are served", |world| world.kind.served == world.kind.callers);
        let gap = (FIRST as usize..world.kind.issued.len()).find(|&at| !world.kind.issued[at]);
        assert!(gap.is_none(), "gap at {gap:?}");
    }
}
