//! The ledger: its real steps on stores that fail and forget, under callers that crash and give up.

#[path = "../seeds/mod.rs"]
mod seeds;
mod shelves;
mod world;

use std::panic::catch_unwind;

use fastrand::Rng;
use nivis_core::ledger::Side;
use world::{Task, World, finish, step};

const REQUESTS: usize = 14;
const STEPS: usize = 500;

/// Runs one seed. Unless `is_careless`, the other store forgets only after what the manual asks for:
/// a wait for the calls under way, a levelling, and another such wait.
fn simulate(seed: u64, is_careless: bool) -> seeds::Seen {
    let mut random = Rng::with_seed(seed);
    let world = World::new(random.u64(..), random.u8(..3) > 0);
    let (network, has_witness) = (&world.stores.network, world.stores.has_witness);
    network.borrow_mut().failures = [0, 20, 100][random.usize(..3)];
    // Half of the seeds have only callers that come back, and so must leave no gap.
    let is_plain = random.bool();
    let (mut tasks, mut levelling) = (Vec::<(usize, Task)>::new(), None::<Task>);
    let (mut period, mut loss) = (0, None::<(Side, usize)>);
    let mut is_level = false;
    for time in 0..STEPS {
        let is_busy = !tasks.is_empty();
        let mut start = |task| tasks.push((time, task));
        let (at, request) = ((random.usize(..3), period), Some(random.usize(..REQUESTS)));
        match random.u32(..1000) {
            0..60 => start(world.call(at, request, random.u8(1..4), random.u8(..5) == 0)),
            60..80 if !is_plain => start(world.call(at, None, random.u8(1..4), random.bool())),
            80..84 if !is_plain => start(world.void(period, random.i64(1..8))),
            84..87 if !is_plain => start(world.raise(period, random.i64(1..12))),
            87..90 if !is_plain => start(world.prune(period)),
            90..92 => period = 1,
            92..102 if is_busy => drop(tasks.swap_remove(random.usize(..tasks.len()))),
            102..125 => network.borrow_mut().deliver_a_stray(),
            125..135 if has_witness => {
                let chosen = if random.bool() { Side::Store } else { Side::Witness };
                let side = loss.filter(|_| !is_careless).map_or(chosen, |(side, _)| side);
                let backups = network.borrow().backups[side as usize].len();
                network.borrow_mut().forget(side, random.usize(..=backups));
                world.stores.note("both forgot in turn", time > 0 && side == Side::Witness);
                (loss, levelling, is_level) = (Some((side, time)), None, false);
            }
            135..140 if has_witness => start(world.level()),
            _ => {}
        }
        // Older tasks are often passed over, as frozen processes are.
        for _ in 0..2.min(tasks.len()) {
            let chosen = random.usize(..tasks.len()).max(random.usize(..tasks.len()));
            if step(&mut tasks[chosen].1) {
                drop(tasks.remove(chosen));
            }
        }
        if let Some((side, at)) = loss
            && tasks.iter().all(|(began, _)| *began > at)
            && (levelling.is_some() || !network.borrow().has_strays())
        {
            if is_level {
                loss = None;
                world.stores.note("levelled", true);
            } else if (0..8).any(|_| step(levelling.get_or_insert_with(|| world.level()))) {
                (loss, levelling, is_level) = (Some((side, time)), None, true);
            }
        }
    }
    network.borrow_mut().failures = 0;
    tasks.into_iter().for_each(|(_, task)| finish(task));
    while network.borrow().has_strays() {
        network.borrow_mut().deliver_a_stray();
    }
    world.audit();
    for request in 0..REQUESTS {
        finish(world.call((request % 3, 1), Some(request), 3, false));
        assert!(!is_plain || world.number_of(request).is_some(), "r{request} got no number");
    }
    let missing = world.audit();
    assert!(!is_plain || missing == 0, "gap: {missing} numbers went to nobody");
    std::mem::take(&mut network.borrow_mut().events)
}

#[test]
fn each_request_gets_one_number_under_faults() {
    let must_see = [
        "both forgot in turn",
        "late write",
        "levelled",
        "lost number",
        "pruning",
        "replay",
        "second bid",
        "skip",
        "store mended",
        "void number refused",
    ];
    seeds::run(&[8_024_834_155_306_048_616, 77_031_021, 88_128_580], &must_see, |seed| {
        simulate(seed, false)
    });
}

#[test]
fn the_simulation_finds_a_duplicate_if_both_stores_forget_at_once() {
    let is_duplicate = |seed| {
        catch_unwind(|| simulate(seed, true)).is_err_and(|panic| {
            panic.downcast_ref::<String>().is_some_and(|text| text.starts_with("duplicate"))
        })
    };
    assert!((0..2000).any(is_duplicate));
}

/// Stops a call after each of its steps in turn. Then a store goes back to each of its earlier states,
/// others take numbers, the period may end, and the call is tried again on another node.
#[test]
fn a_crash_at_any_step_and_any_loss_leave_no_gap() {
    let run = |has_witness, steps, loss: Option<(Side, usize)>, others: usize, period| {
        let world = World::new(0, has_witness);
        finish(world.call((0, 0), Some(100), 1, false));
        finish(world.call((1, 0), Some(101), 1, false));
        let mut call = world.call((0, 0), Some(0), 1, false);
        let has_ended = (0..steps).any(|_| step(&mut call));
        drop(call);
        let writes = world.stores.network.borrow().backups.iter().map(Vec::len).max().unwrap();
        loss.inspect(|&(side, backup)| world.stores.network.borrow_mut().forget(side, backup));
        for request in (1..=others).chain([0, 100, 101, 0]) {
            let period = if (1..=others).contains(&request) { 0 } else { period };
            finish(world.call((2, period), Some(request), 1, false));
            assert!(world.number_of(request).is_some());
        }
        assert_eq!(world.audit(), 0);
        (has_ended, writes)
    };
    let mut crashes = 0;
    for (has_witness, others, period) in
        [false, true].into_iter().flat_map(|w| [(w, 0, 0), (w, 0, 1), (w, 2, 1), (w, 10, 0)])
    {
        for steps in 0.. {
            let (has_ended, writes) = run(has_witness, steps, None, others, period);
            for side in [Side::Store, Side::Witness].into_iter().filter(|_| has_witness) {
                (0..writes).for_each(|to| _ = run(true, steps, Some((side, to)), others, period));
            }
            crashes += 1;
            if has_ended {
                break;
            }
        }
    }
    assert!(crashes > 50, "{crashes}");
}

/// A raise and a call freeze after each of their steps in turn. Others take numbers, and those are
/// pruned. Then the raise goes on, to its end or to a crash, and so does the call.
#[test]
fn a_raise_that_a_pruning_overtakes_leaves_no_hole_and_still_holds() {
    let run = |has_witness, (before, after), call_steps| {
        let world = World::new(0, has_witness);
        let take = |node, request| world.call((node, 0), Some(request), 3, false);
        finish(take(0, 0));
        let (mut raise, mut call) = (world.raise(0, 6), take(0, 1));
        if (0..before).any(|_| step(&mut raise)) || (0..call_steps).any(|_| step(&mut call)) {
            return;
        }
        (2..5).for_each(|request| finish(take(1, request)));
        finish(world.prune(0));
        _ = (0..after).any(|_| step(&mut raise));
        finish(call);
        finish(take(1, 5));
        world.audit();
        let ((_, last), raised_to) = (world.number_of(5).unwrap(), world.raised_to());
        assert!(raised_to <= Some(last), "{last} came after a raise to {raised_to:?}");
    };
    for has_witness in [false, true] {
        for (before, after) in (0..24).flat_map(|before| [1, 2, 3, 200].map(|it| (before, it))) {
            (0..10).for_each(|call_steps| run(has_witness, (before, after), call_steps));
        }
    }
}

#[test]
fn a_call_costs_the_same_however_long_the_ledger_is() {
    let world = World::new(0, false);
    let cost = |node, request| {
        let before = world.stores.network.borrow().calls;
        finish(world.call((node, 0), Some(request), 1, false));
        world.stores.network.borrow().calls - before
    };
    cost(0, 0);
    assert!((1..1000).all(|request| cost(0, request) == 3));
    assert_eq!(cost(0, 1), 7, "a replay");
    assert!(cost(1, 1000) < 30, "the first call of a new process searches by halves");
}
