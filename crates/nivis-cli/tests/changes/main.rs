//! Everyday acts of operators, done beside running nodes. None of them may repeat an ID.

#![cfg(target_os = "linux")]

mod advice;
mod doctor;
mod expiry;
mod identity;
mod log;
mod lost_writes;
mod moving;
mod pruning;
#[path = "../compat/redis.rs"]
#[allow(dead_code)]
mod redis;
mod regions;
mod retiring;
mod seal;
#[path = "../faults/site.rs"]
#[allow(dead_code)]
mod site;
mod spaces;
mod sqlite_files;
mod strides;
mod tables;
mod witness;

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;

use nivis_testkit::{Installation, Node, run};

/// Today's binary, on the store at `url`.
fn install(url: &str, config: &str) -> Installation {
    Installation::new(env!("CARGO_BIN_EXE_nivis"), &format!("store = {url:?}\n{config}"))
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// What a command says when it fails. Panics if it succeeds.
#[track_caller]
fn refusal(host: &Installation, arguments: &[&str]) -> String {
    run(&mut host.command(arguments)).expect_err("a refusal")
}

/// IDs from a node, or what it said instead. `name` may end with `?key=…`.
fn take(node: &Node, name: &str, count: usize) -> Result<Vec<String>, String> {
    let joint = if name.contains('?') { '&' } else { '?' };
    let reply = node.get(&format!("/v1/ids/{name}{joint}count={count}"));
    if reply.status == 200 { Ok(reply.ids()) } else { Err(reply.body) }
}

#[track_caller]
fn assert_distinct<T: Hash + Eq + Debug>(ids: impl IntoIterator<Item = T>) {
    let mut seen = HashSet::new();
    let repeated: Vec<_> = ids.into_iter().filter_map(|id| seen.replace(id)).collect();
    assert!(!seen.is_empty(), "no ID was issued");
    assert!(repeated.is_empty(), "{} IDs repeat, such as {:?}", repeated.len(), repeated[0]);
}

/// Makes a test of `$check(site)` for each kind of store.
macro_rules! on_every_store {
    ($check:ident) => {
        $crate::on_every_store!($check: sqlite, mariadb, postgres, redis, zookeeper);
    };
    ($check:ident: $($store:ident),+) => {
        mod $check {$(
            #[test]
            #[ignore = "needs the store's server; run scripts/test"]
            fn $store() {
                super::$check(&$crate::site::Site::$store());
            }
        )+}
    };
}
use on_every_store;
