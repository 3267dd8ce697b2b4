//! The window protocol: a seeded simulation of the real state machine, and each half of it alone.

mod halves;
mod ledger;
mod lending;
mod node;
#[path = "../seeds/mod.rs"]
mod seeds;
mod store;
mod waiting;
mod world;

/// Seeds that once failed.
const KEPT_SEEDS: [u64; 1] = [26_790];

#[test]
fn ids_stay_unique_and_rising_under_faults_and_flow_again_afterwards() {
    seeds::run(&KEPT_SEEDS, &world::MUST_SEE, |seed| world::World::new(seed).run());
}

#[test]
fn lent_windows_repeat_no_id_under_faults() {
    seeds::run(&[], &lending::MUST_SEE, lending::simulate);
}
