//! Nodes that run the real window machine on witnessed worker records, under clocks that step.

use std::collections::BTreeMap;

use nivis_core::Result;
use nivis_core::time::{MonoMs, Reading, UnixMs};
use nivis_core::window::{
    Geometry, Grant, Holder, Notice, OnClockBack, Poll, Reply, Request, Rules, Span, Take, Window,
    WorkerRecord,
};
use nivis_core::witness::{self, Slot};

use crate::ledger::{Ledger, assert_rises};
use crate::pair::{Flaw, Pair};
use crate::stores::{Contents, MAIN, MAX_WORKERS, Network};
use crate::world::{Kind, Task};

const START_MS: i64 = 1_700_000_000_000;
const WINDOW_MS: i64 = 600;

pub struct Windows {
    /// The rules of each node.
    rules: Vec<Rules>,
    now: i64,
    /// The most time that passes in one step.
    pace_ms: i64,
    /// The chances per step, in thousandths, that a clock steps and that a process is told to stop.
    steps: u32,
    stops: u32,
    is_calm: bool,
    ledger: Ledger,
    /// The number of the process that used each tick of each worker id.
    users: BTreeMap<(u64, UnixMs), u64>,
}

pub struct Process {
    node: usize,
    number: u64,
    window: Window,
    wall_offset_ms: i64,
    last: Option<Span>,
    /// The grant that the request under way would make.
    asked_for: Option<Grant>,
    is_done: bool,
    is_writing_in_calm: bool,
    has_fresh_grant: bool,
    has_recovered: bool,
}

impl Kind for Windows {
    const MUST_SEE: &[&str] =
        &["clock behind", "overlap noticed", "pinned worker", "release", "second lane"];
    type Process = Process;
    type Reply = Reply;

    fn new(network: &mut Network, nodes: usize) -> Self {
        // Long ticks and sequences that start at zero make two holders of a worker id collide.
        let mut common = Rules::new(Geometry {
            epoch: UnixMs(START_MS - 1_000_000_007),
            tick_ms: network.pick([10, 50, 100]),
            end: UnixMs(i64::MAX / 2),
            workers: network.pick([1, 1, 2, MAX_WORKERS as u64]),
            sequences: network.pick([1, 4]),
        });
        common.set_window(WINDOW_MS);
        (common.random_start, common.max_skew_ms) = (false, WINDOW_MS * network.pick([1, 30]));
        Self {
            rules: (0..nodes).map(|_| vary(network, common.clone())).collect(),
            now: START_MS,
            pace_ms: network.pick([10, 20, 40]),
            steps: network.pick([0, 10, 30]),
            stops: network.pick([0, 10, 40]),
            is_calm: false,
            ledger: Ledger::default(),
            users: BTreeMap::new(),
        }
    }

    fn tick(&mut self, network: &mut Network) {
        self.now += network.random.i64(0..=self.pace_ms);
    }

    fn start(&mut self, network: &mut Network, node: usize) -> Process {
        let (wall_offset_ms, seed) = (self.some_offset(network), network.random.u64(..));
        let now = self.read_clock(wall_offset_ms);
        Process {
            node,
            number: seed,
            asked_for: None,
            window: Window::new(self.rules[node].clone(), Holder::default(), seed, now),
            wall_offset_ms,
            last: None,
            is_done: false,
            is_writing_in_calm: false,
            has_fresh_grant: false,
            has_recovered: false,
        }
    }

    fn serve(&mut self, network: &mut Network, process: &mut Process) -> bool {
        if self.is_calm || network.chance(self.steps) {
            process.wall_offset_ms = self.some_offset(network);
        }
        if network.chance(self.stops) {
            process.window.close();
        }
        let (now, rules) = (self.read_clock(process.wall_offset_ms), &self.rules[process.node]);
        let tick_ms = rules.geometry.tick_ms;
        // Once calm, demand stays below capacity, so that a clock that is behind can catch up.
        if self.is_calm && process.last.is_some_and(|last| last.tick + 2 * tick_ms > now.wall) {
            return !process.is_done;
        }
        let taken = process.window.take(now, network.pick([1, 100]));
        read_notices(network, process);
        if let Ok(Take::Span(span)) = taken {
            assert!(!self.ledger.record(span, rules), "duplicate: {span:?}");
            self.users.insert((span.worker, span.tick), process.number);
            if let Some(last) = process.last.replace(span) {
                assert_rises(last, span, rules);
                let is_beside = last.tick == span.tick && last.worker != span.worker;
                network.events.note("second lane", is_beside);
            }
            network.events.note("pinned worker", rules.pinned);
            network.events.note("clock behind", process.wall_offset_ms < -WINDOW_MS);
            let is_true = (1 - tick_ms..=rules.max_lead_ms).contains(&(span.tick - now.wall));
            process.has_recovered |=
                process.has_fresh_grant && is_true && process.window.leaser().is_complete();
        }
        !process.is_done
    }

    fn ask(&mut self, process: &mut Process, pair: Pair) -> Option<Task<Reply>> {
        let poll = process.window.poll(self.read_clock(process.wall_offset_ms));
        process.is_done = matches!(poll, Poll::Done);
        process.is_writing_in_calm = self.is_calm;
        let Poll::Ask(request) = poll else { return None };
        process.asked_for = match &request {
            Request::Swap { worker, new, .. } if !new.current.released => Some(Grant {
                worker: *worker,
                start: new.current.start,
                horizon: new.current.horizon,
            }),
            _ => None,
        };
        Some(Task::new(answer(pair, request)))
    }

    fn hear(&mut self, network: &mut Network, process: &mut Process, reply: Result<Reply>) {
        let is_written = matches!(reply, Ok(Reply::Swap(true)));
        // This catches a grant that could repeat an ID, even if the clock never comes to that tick.
        if let Some(Grant { worker, start, horizon }) = process.asked_for.filter(|_| is_written) {
            let mut used = self.users.range((worker, start)..(worker, horizon));
            let taken = used.find(|(_, user)| **user != process.number);
            assert!(taken.is_none(), "duplicate grant of {taken:?}");
        }
        process.has_fresh_grant |= is_written && process.is_writing_in_calm;
        process.window.handle(reply, self.read_clock(process.wall_offset_ms));
        read_notices(network, process);
    }

    async fn level(pair: Pair) -> Result<()> {
        let used = |store: &Contents| store.workers.iter().rposition(Option::is_some);
        let theirs = pair.link(pair.witness.unwrap()).read(used).await?;
        let Some(last) = pair.link(MAIN).read(used).await?.max(theirs) else { return Ok(()) };
        for worker in 0..=last as u64 {
            let (mut main, witness) = pair.worker(worker);
            let fresh = pair.network.borrow_mut().random.u64(..);
            if witness::level(&mut main, &mut witness.unwrap(), fresh).await? {
                witness::Alarm::raise(&mut pair.clone()).await;
            }
        }
        Ok(())
    }

    fn calm_down(&mut self) -> usize {
        (self.is_calm, self.steps, self.stops, self.pace_ms) = (true, 0, 0, 10);
        let fits = |&nodes: &usize| {
            let rules = &self.rules[..nodes];
            let lanes: usize = rules.iter().map(|rules| rules.lanes).sum();
            lanes as u64 <= rules[0].geometry.workers && !rules.iter().any(|rules| rules.pinned)
        };
        (2..=self.rules.len()).take_while(fits).last().unwrap_or(1)
    }

    fn has_recovered(process: &Process) -> bool {
        process.has_recovered
    }
}

impl Windows {
    fn some_offset(&self, network: &mut Network) -> i64 {
        let sign = if self.steps > 0 { network.pick([-1, -1, 0, 1]) } else { 0 };
        sign * (network.random.i64(0..4 * WINDOW_MS) >> network.random.u32(..4))
    }

    fn read_clock(&self, wall_offset_ms: i64) -> Reading {
        Reading { wall: UnixMs(self.now + wall_offset_ms), mono: MonoMs(self.now) }
    }
}

fn vary(network: &mut Network, mut rules: Rules) -> Rules {
    use OnClockBack::{Continue, SwitchWorker, Wait};
    rules.lanes = network.pick([1, 1, 2, 3]).min(rules.geometry.workers as usize);
    rules.max_lead_ms = network.pick([0, rules.sixth_ms(), 2 * WINDOW_MS]);
    rules.clock_tolerance_ms = rules.sixth_ms();
    (rules.descending, rules.pinned) = (network.chance(250), network.chance(250));
    rules.on_clock_back = network.pick([Continue, Continue, Wait, SwitchWorker]);
    if rules.pinned {
        (rules.workers, rules.on_clock_back) = (0..=rules.lanes as u64 - 1, Continue);
    }
    rules
}

fn read_notices(network: &mut Network, process: &mut Process) {
    for notice in process.window.take_notices() {
        match notice {
            Notice::Switching { .. } => process.last = None,
            Notice::Released { .. } => network.events.note("release", true),
            Notice::MayOverlap { .. } => network.events.note("overlap noticed", true),
            _ => {}
        }
    }
}

async fn answer(mut pair: Pair, request: Request) -> Result<Reply> {
    let (worker, expected, new) = match request {
        // A store without a clock lets a node believe any time.
        Request::Time => return Ok(Reply::Time(None)),
        Request::List => {
            let records = pair.link(MAIN).read(|main| main.workers.clone()).await?;
            let listed = (0..).zip(records).filter_map(|(at, found)| Some((at, (*found?).clone())));
            return Ok(Reply::List(listed.collect()));
        }
        Request::Read { worker } => return pair.worker(worker).0.read().await.map(Reply::Read),
        Request::Swap { worker, expected, new } => (worker, expected, new),
    };
    let swap: (_, &WorkerRecord) = (expected.as_ref(), &new);
    let fresh = pair.network.borrow_mut().random.u64(..);
    let is_written = match pair.worker(worker) {
        (mut main, None) => main.swap(swap.0, swap.1).await?,
        (mut main, Some(mut witness)) => {
            if pair.flaw == Flaw::ReleasesBlindly && new.current.released {
                witness.flaw = Flaw::NeverJudges;
            }
            witness::write(&mut main, &mut witness, swap, fresh, &mut pair).await?
        }
    };
    if is_written {
        pair.agree().await?;
    }
    Ok(Reply::Swap(is_written))
}
