//! The witness: seeded simulations of its steps under the real state machines, on two stores that
//! take turns to forget.

mod counters;
#[path = "../window/ledger.rs"]
mod ledger;
mod pair;
#[path = "../seeds/mod.rs"]
mod seeds;
mod seen;
mod stores;
mod windows;
mod world;

use std::panic::{RefUnwindSafe, catch_unwind};

use counters::Counters;
use pair::Flaw;
use windows::Windows;
use world::{Kind, World};

fn simulate<K: Kind>(kept: &[u64]) {
    let must_see = [&world::MUST_SEE, K::MUST_SEE].concat();
    seeds::run(kept, &must_see, |seed| World::<K>::new(seed, Flaw::None).run());
}

#[test]
fn ranges_stay_unique_under_faults_and_flow_again_afterwards() {
    simulate::<Counters>(&[]);
}

#[test]
fn windows_stay_unique_under_faults_and_flow_again_afterwards() {
    simulate::<Windows>(&[]);
}

/// Asserts that some seed, from `first` on, ends in a panic that begins with `symptom`.
fn assert_shows<T>(symptom: &str, first: u64, run: impl Fn(u64) -> T + RefUnwindSafe) {
    let shows = |&seed: &u64| {
        catch_unwind(|| run(seed)).is_err_and(|panic| {
            panic.downcast_ref::<String>().is_some_and(|text| text.starts_with(symptom))
        })
    };
    println!("seed {}", (first..first + 50_000).find(shows).expect(symptom));
}

/// Makes a test for each flaw, which must repeat an ID of each kind that is named. The search begins
/// at the seed that last showed it, since some flaws show in only one seed of thousands.
macro_rules! repeats {
    ($($test:ident: $flaw:ident in $($kind:ident from $first:literal),+;)+) => {$(
        #[test]
        fn $test() {
            $(assert_shows("duplicate", $first, |seed| World::<$kind>::new(seed, Flaw::$flaw).run());)+
        }
    )+};
}

repeats! {
    ids_repeat_without_a_witness: NoWitness in Counters from 0, Windows from 0;
    ids_repeat_if_the_witness_is_read_only_before_the_store_is_written:
        JudgesBeforehand in Counters from 0, Windows from 76;
    ids_repeat_if_the_witness_forgets_old_intervals: ForgetsOldIntervals in Counters from 326;
    ids_repeat_if_the_witness_records_without_judging:
        NeverJudges in Counters from 0, Windows from 0;
    ids_repeat_if_a_release_does_not_check_the_tenure: ReleasesBlindly in Windows from 2471;
    ids_repeat_if_a_new_witness_is_seeded_before_the_fence: SeedsFirst in Counters from 9601;
    ids_repeat_if_both_stores_forget_with_no_levelling_between:
        BothForget in Counters from 2, Windows from 6;
    ids_repeat_if_one_call_spans_a_loss_of_each_store:
        OneCallSpansBothLosses in Counters from 58, Windows from 17_772;
    ids_repeat_if_a_restore_lets_outdated_nodes_back_in:
        UndoesFence in Counters from 130, Windows from 8;
}

#[test]
fn a_loss_breaks_strict_order_unless_the_witness_is_read_first() {
    let run = |seed| World::<Counters>::new(seed, Flaw::SkipsTheFirstRead).run();
    assert_shows("strict order broken", 76, run);
}

#[test]
fn a_strict_counter_has_no_gap_when_nodes_race() {
    (0..100).for_each(|seed| World::<Counters>::race(seed, Flaw::None));
}

#[test]
fn a_single_high_water_mark_is_safe_but_makes_gaps() {
    (0..100).for_each(|seed| drop(World::<Counters>::new(seed, Flaw::KeepsOnlyTheTop).run()));
    assert_shows("gap", 0, |seed| World::<Counters>::race(seed, Flaw::KeepsOnlyTheTop));
}
