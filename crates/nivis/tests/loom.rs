//! Checks the dispenser's own source with loom, which tries the schedules that preempt threads at
//! most twice, under the weak memory orderings that it can model.

#[path = "../src/grant/dispenser.rs"]
#[allow(dead_code)]
mod dispenser;

use dispenser::{Dispenser, Draw};
use loom::sync::{Arc, atomic};

/// The values of a draw. Both words of a payload hold the run's first value, so a draw that mixes
/// two runs shows.
fn values(draw: Option<Draw<2>>) -> Vec<u64> {
    let Some(Draw { payload, index, count }) = draw else { return Vec::new() };
    assert_eq!(payload[0], payload[1], "a torn payload");
    (payload[0] + index..payload[0] + index + count).collect()
}

/// Runs two callers against an owner that ends a run of 2 at 100 and opens another at 200.
fn race(call: fn(&Dispenser<2>) -> Vec<u64>) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let dispenser = Arc::new(Dispenser::new());
        dispenser.open([100; 2], 2);
        let caller = |call: fn(&Dispenser<2>) -> Vec<u64>| {
            let dispenser = dispenser.clone();
            loom::thread::spawn(move || call(&dispenser))
        };
        let callers = [caller(call), caller(|dispenser| values(dispenser.draw()))];
        let first_end = 102 - dispenser.close();
        dispenser.open([200; 2], 2);
        let second_end = 202 - dispenser.close();

        let mut all = Vec::new();
        for caller in callers {
            let mine = caller.join().unwrap();
            assert!(mine.is_sorted(), "a caller's values descend: {mine:?}");
            all.extend(mine);
        }
        let is_counted =
            |value| (100..first_end).contains(value) || (200..second_end).contains(value);
        assert!(all.iter().all(is_counted), "{all:?} was handed out and also given back");
        all.sort_unstable();
        assert!(all.windows(2).all(|pair| pair[0] != pair[1]), "a duplicate in {all:?}");
        assert!(dispenser.draw().is_none(), "a closed run still hands out");
    });
}

#[test]
fn single_draws_are_judged_by_the_run_they_were_drawn_under() {
    race(|dispenser| [values(dispenser.draw()), values(dispenser.draw())].concat());
}

#[test]
fn batches_are_cut_at_the_end_of_their_run() {
    race(|dispenser| values(dispenser.draw_up_to(2)));
}
