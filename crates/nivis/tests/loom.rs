//! Checks the dispenser's own source with loom, which tries the schedules that preempt threads at
//! most twice, under the weak memory orderings that it can model.

#[path = "../src/grant/dispenser.rs"]
#[allow(dead_code)]
mod dispenser;

use dispenser::{Dates, Dispenser, Draw};
use loom::sync::{Arc, atomic};
use loom::thread::JoinHandle;

type Call = fn(&Dispenser<2>) -> Vec<u64>;

/// Opens the values from `first` on. That number is also both words of the payload and both dates,
/// so a draw that mixes two runs shows.
fn open(dispenser: &Dispenser<2>, first: u64, count: u64) {
    dispenser.open([first; 2], count, Dates { first: first as i64, last: first as i64 });
}

/// The values of a draw that needs no check, or whose caller would not make one.
fn unchecked(draw: Option<Draw<2>>) -> Vec<u64> {
    let Some(Draw { payload, index, count, .. }) = draw else { return Vec::new() };
    assert_eq!(payload[0], payload[1], "a torn payload");
    (payload[0] + index..payload[0] + index + count).collect()
}

fn values(draw: Option<Draw<2>>) -> Vec<u64> {
    if let Some(Draw { payload: [first, _], index, check, .. }) = draw {
        let dates = Dates { first: first as i64, last: first as i64 };
        assert_eq!(check, (index == 0).then_some(dates), "the wrong check for value {index}");
    }
    unchecked(draw)
}

/// One value, as a time-based generator takes it.
fn single(dispenser: &Dispenser<2>) -> Vec<u64> {
    values(dispenser.draw_unless_checked().map_or_else(|ticket| dispenser.redeem(ticket), Some))
}

/// One value, as a counter takes it.
fn counted(dispenser: &Dispenser<2>) -> Vec<u64> {
    unchecked(dispenser.draw())
}

fn batch(dispenser: &Dispenser<2>) -> Vec<u64> {
    values(dispenser.draw_up_to(2))
}

fn model(scenario: impl Fn(Arc<Dispenser<2>>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || scenario(Arc::new(Dispenser::new())));
}

fn spawn(dispenser: &Arc<Dispenser<2>>, calls: [Call; 2]) -> [JoinHandle<Vec<u64>>; 2] {
    calls.map(|call| {
        let dispenser = dispenser.clone();
        loom::thread::spawn(move || call(&dispenser))
    })
}

/// All that the callers got, in order. Each one's values must rise, and none may come twice.
fn gather(callers: [JoinHandle<Vec<u64>>; 2]) -> Vec<u64> {
    let each = callers.map(|caller| caller.join().unwrap());
    assert!(each.iter().all(|mine| mine.is_sorted()), "a caller's values descend: {each:?}");
    let mut all = each.concat();
    all.sort_unstable();
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]), "a duplicate in {all:?}");
    all
}

/// Runs two callers against an owner that ends a run of 2 at 100, and opens another. `next` picks
/// where that one starts, given the first value that was given back.
fn race(calls: [Call; 2], next: fn(u64) -> u64) {
    model(move |dispenser| {
        open(&dispenser, 100, 2);
        let callers = spawn(&dispenser, calls);
        let first_end = 102 - dispenser.close();
        let second = next(first_end);
        open(&dispenser, second, 2);
        let second_end = second + 2 - dispenser.close();

        let all = gather(callers);
        let is_counted =
            |value| (100..first_end).contains(value) || (second..second_end).contains(value);
        assert!(all.iter().all(is_counted), "{all:?} was handed out and also given back");
        assert!(dispenser.draw().is_none(), "a closed run still hands out");
    });
}

#[test]
fn single_draws_are_judged_by_the_run_they_were_drawn_under() {
    race([|dispenser| [single(dispenser), single(dispenser)].concat(), counted], |_| 200);
}

#[test]
fn batches_are_cut_at_the_end_of_their_run() {
    race([batch, single], |_| 200);
}

#[test]
fn values_that_were_given_back_can_be_opened_again_without_a_repeat() {
    race([batch, single], |given_back| given_back);
}

#[test]
fn callers_that_are_refused_while_a_run_is_opened_leave_no_gap_in_it() {
    model(|dispenser| {
        let callers = spawn(&dispenser, [batch, single]);
        open(&dispenser, 100, 4);
        let all = gather(callers);
        assert_eq!(all, Vec::from_iter(100..104 - dispenser.close()));
    });
}
