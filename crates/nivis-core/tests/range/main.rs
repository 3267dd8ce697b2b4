//! The counter state machines, driven by hand and by a seeded simulation.

mod fake;
mod lookups;
mod machine;
#[path = "../seeds/mod.rs"]
mod seeds;
mod simulation;
mod steady;
