//! HTTP, gRPC, the Redis protocol and Leaf's routes, as adapters over one service.
//!
//! This is the inside of `nivis serve`. Its Rust interface may change with any release.

mod access;
mod caller;
mod dashboard;
mod gauge;
mod grpc;
mod http;
mod leaf;
mod listener;
mod metrics;
mod readiness;
mod refusal;
mod report;
mod resp;
mod run;
mod service;
mod settings;
mod shutdown;

pub use run::serve;
pub use settings::Options;
