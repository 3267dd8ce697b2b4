//! Nodes, a main store and a witness, under a mix of faults that the seed picks.
//!
//! Either store may forget at any moment, and again and again. The other may forget only after a
//! levelling that began after that loss. No call may span a loss of the main store and the next one
//! of the witness, so that levelling waits for the calls that were under way at the loss, and the
//! witness waits for those that were under way at the levelling's end.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use nivis_core::Result;

use crate::pair::{Flaw, Pair};
use crate::seeds;
use crate::stores::{Contents, MAIN, Network, Shared, Store, pause};

pub const MUST_SEE: [&str; 13] = [
    "alarm",
    "crash in a call",
    "fence undone",
    "fenced out",
    "late write",
    "losses in turn",
    "lost reply",
    "main store emptied",
    "main store restored",
    "witness added",
    "witness emptied",
    "witness replaced",
    "witness restored",
];

const FAULTY_STEPS: usize = 400;
const CALM_STEPS: usize = 20_000;

/// One kind of grant: its state machine, its callers, and the checks on what they get.
pub trait Kind: Sized + 'static {
    const MUST_SEE: &[&str];
    type Process;
    type Reply: 'static;

    fn new(network: &mut Network, nodes: usize) -> Self;

    /// Lets a little time pass.
    fn tick(&mut self, network: &mut Network);

    fn start(&mut self, network: &mut Network, node: usize) -> Self::Process;

    /// Lets callers come. Says whether the process still runs.
    fn serve(&mut self, network: &mut Network, process: &mut Self::Process) -> bool;

    /// The work of the process's next request, if it has one.
    fn ask(&mut self, process: &mut Self::Process, pair: Pair) -> Option<Task<Self::Reply>>;

    fn hear(&mut self, network: &mut Network, to: &mut Self::Process, reply: Result<Self::Reply>);

    /// Brings the two stores level.
    async fn level(pair: Pair) -> Result<()>;

    /// Ends its own faults. Says how many of the nodes, from the first on, can all be served.
    fn calm_down(&mut self) -> usize;

    /// Whether the process has issued from a grant that it asked for after the faults ended.
    fn has_recovered(process: &Self::Process) -> bool;
}

/// Work on the stores, which moves on by one call each time that it is polled.
pub struct Task<T>(Pin<Box<dyn Future<Output = Result<T>>>>);

impl<T> Task<T> {
    pub fn new(work: impl Future<Output = Result<T>> + 'static) -> Self {
        Self(Box::pin(async {
            let outcome = work.await;
            pause().await;
            outcome
        }))
    }

    fn poll(&mut self) -> Poll<Result<T>> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

struct Node<K: Kind> {
    process: K::Process,
    witness: Option<usize>,
    /// The work under way, and the era in which it began.
    task: Option<(Task<K::Reply>, u32)>,
    frozen_for: u32,
}

struct Levelling {
    task: Task<()>,
    /// The era in which it began, unless that was too early for it to make the last loss good.
    era: Option<u32>,
}

/// Chances per step, in thousandths.
#[derive(Default)]
struct Faults {
    crash: u32,
    freeze: u32,
    forget: u32,
    change_witness: u32,
}

pub struct World<K: Kind> {
    pub network: Shared,
    pub kind: K,
    nodes: Vec<Node<K>>,
    flaw: Flaw,
    faults: Faults,
    /// The witness that new processes are given.
    witness: Option<usize>,
    levellings: Vec<Levelling>,
    /// The chance per step, in thousandths, that a levelling begins though none is needed.
    idle_levellings: u32,
    /// The store that may lack something which the other has.
    behind: Option<usize>,
    last_to_forget: Option<usize>,
    /// Rises at each loss, at each change of witness, and when the main store is level again.
    era: u32,
    /// The era in which the main store was last made level.
    mended_in: u32,
}

impl<K: Kind> World<K> {
    pub fn new(seed: u64, flaw: Flaw) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut rate = |most: u32| if random.u8(..3) > 0 { random.u32(1..=most) } else { 0 };
        let (failures, idle_levellings) = (rate(200), rate(10));
        let (crash, freeze, forget, change_witness) = (rate(20), rate(30), 10 + rate(100), rate(8));
        let has_witness = flaw != Flaw::NoWitness && (change_witness == 0 || random.bool());
        let witness = has_witness.then_some(1);
        let mut stores = vec![Store::default(), Store::default()];
        stores[MAIN].contents.witness = witness;
        let (nodes, strays, events) = (random.usize(2..=4), Vec::new(), seeds::Seen::default());
        let mut network = Network {
            random,
            stores,
            strays,
            failures,
            grace: 0,
            has_main_forgotten: false,
            events,
        };
        let mut world = Self {
            kind: K::new(&mut network, nodes),
            network: Rc::new(RefCell::new(network)),
            nodes: Vec::new(),
            flaw,
            faults: Faults { crash, freeze, forget, change_witness },
            witness,
            levellings: Vec::new(),
            idle_levellings,
            behind: None,
            last_to_forget: None,
            era: 0,
            mended_in: 0,
        };
        world.nodes = (0..nodes).map(|node| world.start(node)).collect();
        world
    }

    pub fn run(mut self) -> seeds::Seen {
        let is_traced = seeds::is_replay();
        for step in 0..FAULTY_STEPS {
            self.step();
            if is_traced {
                self.trace(step);
            }
        }
        self.end_faults();
        // Nodes must mend what they use by themselves, so a levelling only finishes a fence.
        self.idle_levellings = 0;
        if self.network.borrow().stores[MAIN].contents.witness == self.witness {
            self.behind = None;
        }
        self.nodes.truncate(self.kind.calm_down());
        self.step_until("every node issues again", |world| {
            world.nodes.iter().all(|node| K::has_recovered(&node.process))
        });
        std::mem::take(&mut self.network.borrow_mut().events)
    }

    fn trace(&self, step: usize) {
        let nodes = self.nodes.iter().map(|node| (node.witness, node.task.as_ref().map(|it| it.1)));
        let (era, behind, nodes) = (self.era, self.behind, nodes.collect::<Vec<_>>());
        println!("step {step}: era {era}, behind: {behind:?}, witness and task: {nodes:?}");
        for at in [MAIN].into_iter().chain(self.witness) {
            println!("  store {at}: {:?}", self.network.borrow().stores[at].contents);
        }
    }

    /// Also gives every node the latest witness.
    pub fn end_faults(&mut self) {
        (self.faults, self.network.borrow_mut().failures) = (Faults::default(), 0);
        for at in 0..self.nodes.len() {
            if self.nodes[at].witness != self.witness {
                self.nodes[at] = self.start(at);
            }
        }
    }

    pub fn step_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        let is_done = (0..CALM_STEPS).any(|_| {
            self.step();
            is_done(self)
        });
        assert!(is_done, "waited in vain until {what}");
    }

    pub fn has_witness(&self) -> bool {
        self.witness.is_some()
    }

    fn chance(&self, thousandths: u32) -> bool {
        self.network.borrow_mut().chance(thousandths)
    }

    fn see(&self, event: &'static str, happened: bool) {
        self.network.borrow_mut().events.note(event, happened);
    }

    fn start(&mut self, node: usize) -> Node<K> {
        let process = self.kind.start(&mut self.network.borrow_mut(), node);
        Node { process, witness: self.witness, task: None, frozen_for: 0 }
    }

    pub fn step(&mut self) {
        self.kind.tick(&mut self.network.borrow_mut());
        if self.chance(self.faults.forget) {
            self.forget();
            if self.chance(self.faults.crash * 10) {
                self.nodes = (0..self.nodes.len()).map(|node| self.start(node)).collect();
            }
        }
        if self.chance(self.faults.change_witness) {
            self.change_witness();
        }
        if self.chance(100) {
            self.network.borrow_mut().deliver_a_stray();
        }
        self.level();
        (0..self.nodes.len()).for_each(|node| self.step_node(node));
    }

    fn step_node(&mut self, at: usize) {
        if self.chance(self.faults.crash) {
            self.see("crash in a call", self.nodes[at].task.is_some());
            self.nodes[at] = self.start(at);
        }
        if self.nodes[at].frozen_for > 0 {
            self.nodes[at].frozen_for -= 1;
            return;
        }
        if self.chance(self.faults.freeze) {
            self.nodes[at].frozen_for = self.network.borrow_mut().pick([5, 15, 40, 100]);
        }
        let calls = self.network.borrow_mut().pick([0, 1, 1, 3]);
        let node = &mut self.nodes[at];
        for _ in 0..calls {
            if node.task.is_none() {
                let network = Rc::clone(&self.network);
                let pair = Pair { network, witness: node.witness, flaw: self.flaw };
                node.task = self.kind.ask(&mut node.process, pair).map(|task| (task, self.era));
            }
            if let Some(Poll::Ready(reply)) = node.task.as_mut().map(|(task, _)| task.poll()) {
                node.task = None;
                self.kind.hear(&mut self.network.borrow_mut(), &mut node.process, reply);
            }
        }
        if !self.kind.serve(&mut self.network.borrow_mut(), &mut node.process) {
            self.nodes[at] = self.start(at);
        }
    }

    fn has_call_from_before(&self, era: u32) -> bool {
        let mut tasks = self.nodes.iter().flat_map(|node| &node.task);
        self.flaw != Flaw::OneCallSpansBothLosses && tasks.any(|&(_, began)| began < era)
    }

    /// Takes one of the stores back to something that it once held, or empties it.
    fn forget(&mut self) {
        let network = &mut *self.network.borrow_mut();
        let at = match (self.witness, self.behind) {
            (None, _) if self.flaw == Flaw::NoWitness => MAIN,
            (None, _) => return,
            (_, Some(behind)) if self.flaw != Flaw::BothForget => behind,
            (Some(witness), _) => network.pick([MAIN, witness]),
        };
        if at != MAIN && self.has_call_from_before(self.mended_in) {
            return;
        }
        let backups = &network.stores[at].backups;
        let reach = network.random.choice([2, 6, 20, usize::MAX]).unwrap();
        let age = network.random.usize(..=backups.len().min(reach));
        let backup = backups.iter().rev().nth(age).filter(|_| network.random.u8(..8) > 0);
        let event = match (at, backup) {
            (MAIN, None) => "main store emptied",
            (MAIN, _) => "main store restored",
            (_, None) => "witness emptied",
            _ => "witness restored",
        };
        let backup = backup.cloned().unwrap_or_default();
        if at == MAIN && backup.witness != self.witness {
            let is_outdated = |node: &Node<K>| node.witness != self.witness;
            if self.nodes.iter().any(is_outdated) && self.flaw != Flaw::UndoesFence {
                return;
            }
            network.events.note("fence undone", true);
        }
        network.stores[at].write(|contents| *contents = backup);
        network.has_main_forgotten |= at == MAIN;
        network.events.note(event, true);
        let is_in_turn = self.last_to_forget.replace(at).is_some_and(|last| last != at);
        network.events.note("losses in turn", is_in_turn);
        (self.behind, self.era) = (Some(at), self.era + 1);
    }

    /// Adds or replaces the witness. Running nodes keep the configuration that they have.
    fn change_witness(&mut self) {
        if self.behind == Some(MAIN) || self.flaw == Flaw::NoWitness {
            return;
        }
        self.see(if self.has_witness() { "witness replaced" } else { "witness added" }, true);
        let stores = &mut self.network.borrow_mut().stores;
        self.witness = Some(stores.len());
        stores.push(Store::default());
        (self.behind, self.era) = (self.witness, self.era + 1);
    }

    /// Moves each levelling on, and sometimes begins one or cuts one off.
    fn level(&mut self) {
        let eagerness = if self.behind.is_some() { 100 } else { self.idle_levellings };
        if self.has_witness() && self.levellings.len() < 2 && self.chance(eagerness) {
            let is_early = self.behind == Some(MAIN) && self.has_call_from_before(self.era);
            let era = (!is_early).then_some(self.era);
            self.levellings.push(Levelling { task: Task::new(self.fence_and_level()), era });
        }
        let mut levellings = std::mem::take(&mut self.levellings);
        levellings.retain_mut(|levelling| {
            let calls = self.network.borrow_mut().pick([0, 1, 2, 4, 30]);
            let Some(Poll::Ready(outcome)) =
                (0..calls).map(|_| levelling.task.poll()).find(Poll::is_ready)
            else {
                return !self.chance(self.faults.crash);
            };
            let is_level = outcome.is_ok() && levelling.era == Some(self.era);
            if is_level && self.behind.take() == Some(MAIN) {
                self.era += 1;
                self.mended_in = self.era;
            }
            false
        });
        self.levellings = levellings;
    }

    fn fence_and_level(&self) -> impl Future<Output = Result<()>> + use<K> {
        let (witness, seeds_first) = (self.witness, self.flaw == Flaw::SeedsFirst);
        let pair = Pair { network: Rc::clone(&self.network), witness, flaw: Flaw::None };
        let main = pair.link(MAIN);
        let fence = move |main: &mut Contents| main.witness = main.witness.max(witness);
        async move {
            if !seeds_first {
                main.write(fence).await?;
            }
            K::level(pair).await?;
            if seeds_first {
                main.write(fence).await?;
            }
            Ok(())
        }
    }
}
