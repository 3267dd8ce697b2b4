//! What a witness costs: each kind of call with one, beside the same call without.

use nivis::{Nivis, Settings};

use crate::measure::{compare, ns_per_call, ns_per_call_on, scaled};
use crate::snowflake::uncapped;

/// The same generators on a store that is alone, and on one that has a witness.
fn open([alone, store, witness]: [&str; 3]) -> [Nivis; 2] {
    let strict = Settings::new().set("kind", "segment").set("ordering", "strict");
    let builder =
        || Nivis::builder().generator("snowflake", uncapped()).generator("strict", strict.clone());
    [builder().store(alone), builder().store(store).witness(witness)].map(|it| it.open().unwrap())
}

/// Compares what `cost` measures on each of `both`.
fn beside<T>(title: &str, unit: &str, target: &str, both: [T; 2], cost: impl Fn(&T) -> f64) {
    let [mut alone, mut witnessed] = both.each_ref().map(|ids| || cost(ids));
    compare(title, unit, 21, &mut [("alone", &mut alone), ("with a witness", &mut witnessed)])
        .ratio("with a witness", "alone", target);
}

fn strict(on: &str, both: &[Nivis; 2]) {
    let (both, calls) =
        (both.each_ref().map(|nivis| nivis.segment("strict").unwrap()), scaled(400));
    beside(
        &format!("A strict ID on {on}, 1 caller"),
        "us",
        "at most 2.5",
        both.each_ref(),
        |ids| ns_per_call(calls, || ids.next_id().unwrap()) / 1000.0,
    );
    beside(&format!("A strict ID on {on}, 64 callers"), "us", "", both.each_ref(), |ids| {
        ns_per_call_on(64, calls / 2, || || ids.next_id().unwrap()) / 1000.0
    });
}

pub fn on_files() {
    let folder = tempfile::tempdir().unwrap();
    let urls = [1, 2, 3].map(|n| format!("sqlite:{}/{n}.db", folder.path().display()));
    let both = open(urls.each_ref().map(String::as_str));
    let snowflakes = both.each_ref().map(|nivis| nivis.snowflake("snowflake").unwrap());
    beside(
        "A Snowflake ID on SQLite, max_lead = 1d and window = 1h",
        "ns",
        "1",
        snowflakes,
        |ids| ns_per_call(scaled(10_000_000), || ids.next_id().unwrap()),
    );
    let segments = both.each_ref().map(|nivis| nivis.segment("segment").unwrap());
    beside("A trend segment ID on SQLite, refills included", "ns", "1", segments, |ids| {
        ns_per_call(scaled(10_000_000), || ids.next_id().unwrap())
    });
    strict("SQLite", &both);
}

#[cfg(feature = "servers")]
pub fn on_servers() {
    use nivis_testkit::Server;
    let on = |name, start: fn() -> Server| {
        let servers = [start(), start(), start()];
        strict(name, &open(servers.each_ref().map(Server::url)));
    };
    on("PostgreSQL", || Server::postgres(&[]));
    on("Redis", || Server::redis(""));
}
