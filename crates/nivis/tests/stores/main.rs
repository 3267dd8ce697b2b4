//! Every store against the real thing. Those that need a server run under `scripts/test`.

#![cfg(unix)]

mod conformance;
#[cfg(all(feature = "sqlite", feature = "mysql", feature = "postgres", feature = "redis"))]
mod first_number;
#[cfg(all(
    feature = "sqlite",
    feature = "mysql",
    feature = "postgres",
    feature = "redis",
    feature = "zookeeper"
))]
mod fixtures;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use nivis::{ErrorKind, Result};

/// Checks that `outcome` is an error of this kind whose message holds each of `words`.
#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("expected an error with {words:?}") };
    let message = error.to_string();
    assert!(error.kind() == kind && words.iter().all(|word| message.contains(word)), "{error:?}");
}

/// `url` with one more option.
fn with_option(url: &str, option: &str) -> String {
    format!("{url}{}{option}", if url.contains('?') { '&' } else { '?' })
}
