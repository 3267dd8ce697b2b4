//! Hosts and a store, under a mix of faults that the seed picks.

use fastrand::Rng;
use nivis_core::time::{Reading, UnixMs};
use nivis_core::window::{
    Geometry, Holder, Notice, OnClockBack, Poll, Reply, Request, Reserved, Rules, Take, Tenure,
    Window, WorkerRecord,
};
use nivis_core::{ErrorKind, Result, error};

use crate::ledger::{Ledger, assert_rises};
use crate::node::{Call, Node, Process};
use crate::seeds::Seen;
use crate::store::Store;

pub const MUST_SEE: [&str; 24] = [
    "change of worker",
    "clock error",
    "coasting",
    "crash",
    "duplicate after forgetting",
    "horizon written back",
    "late write applied",
    "logical clock",
    "long tick",
    "loss noticed",
    "lost reply",
    "overlap noticed",
    "pinned takeover",
    "record lost",
    "refusals reported",
    "release",
    "rollback",
    "second lane",
    "offer taken up",
    "offer withdrawn",
    "switch of workers",
    "switch put off",
    "wait announced",
    "worker lost",
];

const FAULTY_STEPS: usize = 600;
const CALM_STEPS: usize = 20_000;
const START_MS: i64 = 1_700_000_000_000;

/// Chances per step, in thousandths.
#[derive(Default)]
struct Faults {
    crash: u32,
    stop: u32,
    pause: u32,
    step: u32,
    glitch: u32,
    outage: u32,
    reserve: u32,
    forget: u32,
    refuse_swaps: u32,
    /// Per call rather than per step.
    lose: u32,
}

pub struct World {
    random: Rng,
    now: i64,
    window_ms: i64,
    faults: Faults,
    calm: bool,
    store: Store,
    store_has_clock: bool,
    outage_until: i64,
    /// Until then, every swap is answered as if the record had changed.
    refusing_until: i64,
    /// Writes whose senders have given up on them, and when they reach the store all the same.
    strays: Vec<(i64, Request)>,
    nodes: Vec<Node>,
    ledger: Ledger,
    seen: Seen,
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

impl World {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let tick_ms = pick(random, [1, 1, 10, 1000, 60_000]);
        let geometry = Geometry {
            epoch: UnixMs(START_MS - 1_000_000_007),
            tick_ms,
            end: UnixMs(i64::MAX / 2),
            workers: pick(random, [1, 2, 4, 16]),
            sequences: pick(random, [1, 4, 100]),
        };
        let mut common = Rules::new(geometry);
        common.set_window(pick(random, [600, 6000, 60_000]));
        let window_ms = common.window_ms;
        common.max_skew_ms = window_ms * pick(random, [1, 1, 30]);
        let nodes = (0..random.usize(1..=4)).map(|_| Self::node(random, common.clone())).collect();
        let mut rate = |most: u32| if random.bool() { random.u32(1..=most) } else { 0 };
        let faults = Faults {
            crash: rate(20),
            stop: rate(30),
            pause: rate(20),
            step: rate(30),
            glitch: rate(20),
            outage: rate(10),
            reserve: rate(3),
            lose: rate(400),
            forget: rate(20),
            refuse_swaps: rate(4),
        };
        Self {
            now: START_MS,
            window_ms,
            faults,
            calm: false,
            store: Store::default(),
            store_has_clock: random.bool(),
            outage_until: 0,
            refusing_until: 0,
            strays: Vec::new(),
            nodes,
            ledger: Ledger::default(),
            seen: Seen::default(),
            random: random.fork(),
        }
    }

    fn node(random: &mut Rng, mut rules: Rules) -> Node {
        let Geometry { tick_ms, workers, .. } = rules.geometry;
        rules.lanes = pick(random, [1, 1, 2, 3]).min(workers as usize);
        rules.max_lead_ms = pick(random, [0, tick_ms, rules.sixth_ms(), 2 * rules.window_ms]);
        rules.max_lag_ms = pick(random, [0, rules.window_ms, 1000 * rules.window_ms]);
        rules.clock_tolerance_ms = rules.sixth_ms();
        rules.random_start = random.bool();
        rules.descending = random.u8(..4) == 0;
        rules.pinned = random.u8(..4) == 0;
        use OnClockBack::{Continue, Error, SwitchWorker, Wait};
        rules.on_clock_back = pick(random, [Continue, Continue, Wait, Error, SwitchWorker]);
        if rules.pinned {
            rules.workers = 0..=rules.lanes as u64 - 1;
            rules.on_clock_back = pick(random, [Continue, Wait, Error]);
        }
        if random.u8(..5) == 0 {
            let above = START_MS + random.i64(-rules.window_ms..5 * rules.window_ms);
            rules.first_tick = rules.geometry.tick_of(UnixMs(above));
        }
        let mono_rate = pick(random, [100, 100, 99, 101]);
        Node { rules, wall_offset_ms: 0, glitch_ms: 0, mono_rate, paused_until: 0, process: None }
    }

    pub fn run(mut self) -> Seen {
        for _ in 0..FAULTY_STEPS {
            self.step();
        }
        self.calm_down();
        for _ in 0..CALM_STEPS {
            self.step();
            let is_well = |process: &Process| process.has_recovered && self.is_stored(process);
            if self.nodes.iter().all(|node| node.process.as_ref().is_some_and(is_well)) {
                return self.seen;
            }
        }
        let windows: Vec<_> =
            self.nodes.iter().flat_map(|n| &n.process).map(|p| &p.window).collect();
        panic!("no progress by {} after the faults stopped: {windows:#?}", self.now);
    }

    /// Whether the store shows all that a process holds, whatever it forgot on the way.
    fn is_stored(&self, process: &Process) -> bool {
        process.window.leaser().held().all(|worker| {
            let ours = process.granted(worker).expect("what is held was acknowledged");
            let stored = self.store.read(worker).map(|record| &record.current);
            stored.is_some_and(|now| now.is_same(ours) && now.horizon >= ours.horizon)
        })
    }

    /// Stops the faults, and stops as many hosts as it takes for the rest to have worker ids.
    fn calm_down(&mut self) {
        (self.faults, self.calm, self.outage_until) = (Faults::default(), true, 0);
        self.refusing_until = 0;
        let mut spare = self.nodes[0].rules.geometry.workers as usize;
        let only_first = self.nodes[0].rules.pinned;
        let mut is_first = true;
        self.nodes.retain_mut(|node| {
            let fits =
                node.rules.lanes <= spare && (is_first || !(only_first || node.rules.pinned));
            spare -= if fits { node.rules.lanes } else { 0 };
            is_first = false;
            (node.wall_offset_ms, node.glitch_ms, node.paused_until) = (0, 0, 0);
            if let Some(process) = &mut node.process {
                process.window.reserve(Reserved::default());
            }
            fits
        });
    }

    fn chance(&mut self, thousandths: u32) -> bool {
        self.random.u32(..1000) < thousandths
    }

    fn see(&mut self, event: &'static str, happened: bool) {
        self.seen.note(event, happened);
    }

    /// A length of time from a millisecond up to `windows`, small ones as likely as large.
    fn some_time(&mut self, windows: i64) -> i64 {
        let most = (windows * self.window_ms) >> self.random.u32(..12);
        self.random.i64(1..=most.max(1))
    }

    fn step(&mut self) {
        let most_ms = if self.calm || self.random.bool() { self.window_ms / 60 } else { 0 };
        self.now += self.random.i64(0..=most_ms);
        if self.chance(self.faults.outage) {
            self.outage_until = self.now + self.some_time(8);
        }
        if self.chance(self.faults.refuse_swaps) {
            self.refusing_until = self.now + self.some_time(8);
        }
        if self.chance(self.faults.forget) {
            self.forget();
        }
        while let Some(at) = self.strays.iter().position(|(due, _)| *due <= self.now) {
            let request = self.strays.swap_remove(at).1;
            let applied = matches!(self.apply(&request), Reply::Swap(true));
            self.see("late write applied", applied);
        }
        let mut nodes = std::mem::take(&mut self.nodes);
        for node in &mut nodes {
            self.disturb(node);
            if node.paused_until <= self.now {
                self.drive(node);
                for _ in 0..self.random.u8(..3) {
                    self.ask_for_ids(node);
                }
            }
        }
        self.nodes = nodes;
    }

    fn forget(&mut self) {
        if self.random.bool() {
            let writes = 1 + (self.random.usize(..64) >> self.random.u32(..6));
            let changed = self.store.roll_back(writes);
            self.see("rollback", changed);
        } else {
            let changed = self.store.lose(self.random.u64(..4));
            self.see("record lost", changed);
        }
    }

    fn disturb(&mut self, node: &mut Node) {
        if self.chance(self.faults.step) {
            node.wall_offset_ms = self.some_time(8) * pick(&mut self.random, [-1, 0, 1]);
        }
        if self.chance(self.faults.glitch) {
            node.glitch_ms = self.some_time(8) * pick(&mut self.random, [-1, 1]);
        }
        if self.chance(self.faults.pause) {
            node.paused_until = self.now + self.some_time(8);
        }
        if self.chance(self.faults.crash)
            && let Some(process) = node.process.take()
        {
            self.see("crash", true);
            let unsent = process.call.filter(|call| call.reply.is_none());
            self.strays.extend(unsent.map(|call| (call.arrives_at, call.request)));
        }
        let Some(process) = &mut node.process else { return };
        if self.chance(self.faults.stop) {
            process.window.close();
        }
        if self.chance(self.faults.reserve) {
            let taken = self.random.u64(..3);
            process.window.reserve(Reserved { taken: (0..taken).collect(), near: taken + 1 });
        }
    }

    /// Does what the driver thread does, starting the process first if it is down.
    fn drive(&mut self, node: &mut Node) {
        let now = node.read_clock(self.now);
        let process = node.process.get_or_insert_with(|| Process {
            window: Window::new(node.rules.clone(), Holder::default(), self.random.u64(..), now),
            lost: Vec::new(),
            call: None,
            last: None,
            acknowledged: Vec::new(),
            has_recovered: false,
        });
        for calls in 0.. {
            assert!(calls < 1000, "the driver spins on a store that answers at once");
            match process.call.take() {
                None => match process.window.poll(now) {
                    Poll::Ask(request) => {
                        process.call =
                            Some(Call { request, reply: None, arrives_at: self.delay() });
                    }
                    Poll::Sleep(until) => {
                        return assert!(until > now.mono, "the driver would spin");
                    }
                    Poll::Done => {
                        self.see("release", !process.acknowledged.is_empty());
                        node.process = None;
                        return;
                    }
                },
                Some(call) if call.arrives_at > self.now => return process.call = Some(call),
                Some(Call { request, reply: None, .. }) => {
                    let reply = Some(self.serve(&request));
                    process.call = Some(Call { request, reply, arrives_at: self.delay() });
                }
                Some(Call { request, reply: Some(reply), .. }) => {
                    self.hear(process, &node.rules, request, reply, now);
                }
            }
        }
    }

    /// Passes a reply to a process, and checks what it makes of a store that has forgotten.
    fn hear(
        &mut self,
        process: &mut Process,
        rules: &Rules,
        request: Request,
        reply: Result<Reply>,
        now: Reading,
    ) {
        let mut must_notice = None;
        match (request, &reply) {
            (Request::Swap { worker, new, .. }, Ok(Reply::Swap(true))) => {
                let WorkerRecord { pinned, current, earlier, .. } = *new;
                let took_over = earlier.last().is_some_and(|old| !old.released);
                self.see("pinned takeover", pinned && took_over);
                let before = process.granted(worker).filter(|old| old.is_same(&current));
                let fell = before.is_some_and(|old| current.horizon < old.horizon);
                let is_held = process.holds(worker);
                assert!(!(fell && is_held), "the horizon of {worker} fell while it was in use");
                let was_lost = process.lost.extract_if(.., |lost| *lost == worker).count() > 0;
                self.see("horizon written back", was_lost && is_held);
                process.acknowledged.push((worker, current));
            }
            (Request::Read { worker }, Ok(Reply::Read(found))) if process.holds(worker) => {
                let ours = process.granted(worker).unwrap();
                let is_behind = found.as_ref().is_none_or(|WorkerRecord { current, .. }| {
                    current.horizon <= ours.start
                        || (current.is_same(ours) && current.horizon < ours.horizon)
                });
                must_notice = is_behind.then(|| (worker, found.clone()));
            }
            _ => {}
        }
        process.window.handle(reply, now);
        let notices = self.read_notices(process, rules);
        if let Some((worker, found)) = must_notice {
            let is_noticed = notices.contains(&Notice::WritesLost { worker });
            assert!(is_noticed, "a loss went unnoticed: {found:?} gave {notices:?}");
            assert!(process.holds(worker), "the horizon of {worker} will not be written back");
        }
    }

    fn read_notices(&mut self, process: &mut Process, rules: &Rules) -> Vec<Notice> {
        let notices = process.window.take_notices();
        for notice in &notices {
            match *notice {
                Notice::Switching { .. } => {
                    assert_eq!(rules.on_clock_back, OnClockBack::SwitchWorker);
                    self.see("switch of workers", process.last.take().is_some());
                }
                Notice::WritesLost { worker } => {
                    assert!(self.store.has_forgotten(worker), "a false alarm: {notice}");
                    process.lost.push(worker);
                    self.see("loss noticed", true);
                }
                Notice::MayOverlap { worker, .. } => {
                    // A record's history is short, so a long pause also hides who came next.
                    let is_cut = self.store.read(worker).is_some_and(|now| now.forgotten > 0);
                    let has_forgotten = self.store.has_forgotten(worker);
                    assert!(has_forgotten || is_cut, "a false alarm: {notice}");
                    self.see("overlap noticed", has_forgotten);
                }
                Notice::StoreFailed(ref cause) => {
                    self.see("refusals reported", cause.to_string().contains("were refused"));
                }
                Notice::Waiting { .. } => self.see("wait announced", true),
                Notice::Lapsed { .. } => self.see("worker lost", true),
                _ => {}
            }
        }
        notices
    }

    fn delay(&mut self) -> i64 {
        // While swaps are refused, only the process's own pauses let time pass.
        if self.now < self.refusing_until {
            return self.now;
        }
        let is_late = self.chance(self.faults.lose / 4);
        self.now + if is_late { self.some_time(3) } else { i64::from(self.random.u8(..3) == 0) }
    }

    fn serve(&mut self, request: &Request) -> Result<Reply> {
        if self.now >= self.outage_until && !self.chance(self.faults.lose) {
            return Ok(self.apply(request));
        }
        match self.random.u8(..3) {
            0 => {
                let applied = matches!(self.apply(request), Reply::Swap(true));
                self.see("lost reply", applied);
            }
            1 => {
                let due = self.now + self.some_time(3);
                self.strays.push((due, request.clone()));
            }
            _ => {}
        }
        Err(error!(Unavailable, "no answer"))
    }

    fn apply(&mut self, request: &Request) -> Reply {
        if self.now < self.refusing_until && matches!(request, Request::Swap { .. }) {
            return Reply::Swap(false);
        }
        self.store.apply(request, self.store_has_clock.then_some(UnixMs(self.now)))
    }

    fn ask_for_ids(&mut self, node: &mut Node) {
        let now = node.read_clock(self.now);
        let (rules, Some(process)) = (&node.rules, &mut node.process) else { return };
        // Once calm, demand stays below capacity, so that a clock that is behind can catch up.
        let is_recent = |tick: UnixMs| tick + 2 * rules.geometry.tick_ms > now.wall;
        if self.calm && process.last.is_some_and(|last| is_recent(last.tick)) {
            return;
        }
        let held = process.window.leaser().held().count();
        let wanted = pick(&mut self.random, [1, 3, 1000]);
        // A ticker comes before two calls in three, and half of its offers go unused.
        let mut offer = (self.now % 3 != 0).then(|| process.window.offer(now, wanted)).flatten();
        if let Some(unused) = offer.take_if(|_| self.now % 3 == 1) {
            process.window.give_back(unused.count);
            self.see("offer withdrawn", true);
        }
        self.see("offer taken up", offer.is_some());
        let taken = offer.map_or_else(|| process.window.take(now, wanted), |it| Ok(Take::Span(it)));
        assert_eq!(process.window.leaser().held().count(), held, "a call gave up a worker id");
        self.read_notices(process, rules);
        let mut span = match taken {
            Ok(Take::Span(span)) => span,
            Ok(Take::AwaitClock(ms) | Take::AwaitStore(ms)) => return assert!(ms > 0),
            Err(refusal) => return self.see("clock error", refusal.kind() == ErrorKind::Clock),
        };
        let unused = if self.random.bool() { self.random.u64(..span.count) } else { 0 };
        process.window.give_back(unused);
        span.count -= unused;

        if self.ledger.record(span, rules) {
            assert!(self.store.forgot_grant(span.worker, span.tick), "duplicate: {span:?}");
            self.see("duplicate after forgetting", true);
        }
        let covers = |(worker, tenure): &(u64, Tenure)| {
            *worker == span.worker && (tenure.start..tenure.horizon).contains(&span.tick)
        };
        assert!(process.acknowledged.iter().rev().any(covers), "{span:?} was not granted");
        if let Some(last) = process.last.replace(span) {
            assert_rises(last, span, rules);
            self.see("second lane", last.tick == span.tick && last.worker != span.worker);
            self.see("change of worker", rules.lanes == 1 && last.worker != span.worker);
        }
        let (tick_ms, ahead_ms) = (rules.geometry.tick_ms, span.tick - now.wall);
        self.see("long tick", tick_ms >= 1000);
        self.see("coasting", ahead_ms <= -tick_ms && process.window.leaser().failure().is_some());
        self.see("logical clock", ahead_ms > rules.max_lead_ms);
        let would_switch =
            rules.on_clock_back == OnClockBack::SwitchWorker && ahead_ms > rules.max_lead_ms;
        self.see("switch put off", would_switch && process.window.leaser().failure().is_some());
        let is_true = (1 - tick_ms..=rules.max_lead_ms).contains(&ahead_ms);
        process.has_recovered |= self.calm && is_true && process.window.leaser().is_complete();
    }
}
