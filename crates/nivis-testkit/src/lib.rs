//! Real servers, fault proxies and process helpers for the nivis tests.

mod certificates;
mod forgetful;
mod installation;
mod node;
mod probe;
mod process;
mod proxy;
mod redis;
mod server;
mod sql;
mod zookeeper;

pub use certificates::Certificates;
pub use forgetful::{Forgetful, Loss};
pub use installation::Installation;
pub use node::{Client, Node, Reply};
pub use process::{eventually, fake_clock, find_program, free_port, run};
pub use proxy::Proxy;
pub use redis::SentinelGroup;
pub use server::Server;
pub use sql::SQL_PASSWORD;
pub use zookeeper::Quorum;
