//! The inside of `nivis serve`: HTTP, gRPC, the Redis protocol and Leaf's routes over one service.
//!
//! Each module uses only those in the rows below its own, except that `http` also mounts the three
//! that share its port.
//!
//! | Modules | Job |
//! |---|---|
//! | `run` | Puts the parts together, starts, reloads and stops them |
//! | `http`, `grpc`, `leaf`, `dashboard`, `resp` | Turn requests into calls, and results into replies |
//! | `parts` | Sends a long list a page at a time |
//! | `listener` | Ports, TLS handshakes and the timeouts of a connection |
//! | `service` | Every decision: who may do what, within which limits, and what is counted |
//! | `options` | The `[server]` and `[clients]` tables of the configuration |
//!
//! This crate's Rust interface may change with any release.

mod dashboard;
mod grpc;
mod http;
mod leaf;
mod listener;
mod options;
mod parts;
mod resp;
mod run;
mod service;

pub use options::Options;
pub use run::serve;
