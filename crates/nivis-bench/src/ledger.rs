//! What a ledger costs: a call with a request id beside a strict one, and a long ledger beside a short one.

use nivis::store::Record;
use nivis::{Details, Nivis, Serial, Settings};

use crate::measure::{compare, ns_per_call, scaled};

/// Opens a store whose ledger has `entries`. All but the first are copies of it that are loaded in bulk,
/// each with its own request, since a million calls would take an hour.
fn open(url: &str, witness: Option<&str>, entries: u64) -> Nivis {
    let serial = |pattern| Settings::kind("serial").set("pattern", pattern);
    let builder = Nivis::builder()
        .store(url)
        .generator("strict", serial("S{seq:9}"))
        .generator("ledger", serial("L{seq:9}").set("ledger", true));
    let nivis = witness.into_iter().fold(builder, nivis::Builder::witness).open().unwrap();
    let ledger = nivis.serial("ledger").unwrap();
    ledger.next_for(Details::new().request("first")).unwrap();
    for store in [url].into_iter().chain(witness).map(|url| nivis::store::open(url).unwrap()) {
        let read = |group, key| store.read(group, key).unwrap().unwrap();
        let (bid, entry) =
            (read("ledger-requests", "ledger/first"), read("ledger-entries", "L{}#1"));
        for numbers in Vec::from_iter(2..=entries).chunks(1000) {
            let copies = numbers.iter().map(|n| {
                let (id, number) = (request_id(), format!("L{n:09}"));
                let bid = bid.replace("\"from\":1", &format!("\"from\":{n}"));
                let entry = entry.replace("first", &id).replace("L000000001", &number);
                (Record::new(format!("ledger/{id}"), bid), Record::new(format!("L{{}}#{n}"), entry))
            });
            let (bids, entries): (Vec<_>, Vec<_>) = copies.unzip();
            store.load_records("ledger-requests", &bids).unwrap();
            store.load_records("ledger-entries", &entries).unwrap();
        }
    }
    assert_eq!(call(&ledger), format!("L{:09}", entries + 1));
    nivis
}

/// Random, as a UUID is, so that each lands elsewhere in the store's index.
fn request_id() -> String {
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one(0))
}

fn call(ledger: &Serial) -> String {
    ledger.next_for(Details::new().request(request_id().as_str()).caller("billing")).unwrap()
}

fn measure(on: &str, short: &Nivis, long: Option<&Nivis>) {
    let (calls, strict) = (scaled(200).max(20), short.serial("strict").unwrap());
    let cost = |nivis: &Nivis| {
        let ledger = nivis.serial("ledger").unwrap();
        move || ns_per_call(calls, || call(&ledger)) / 1000.0
    };
    let mut plain = || ns_per_call(calls, || strict.next_id(None).unwrap()) / 1000.0;
    let (mut short, mut long) = (cost(short), long.map(cost));
    let mut all: Vec<(_, &mut dyn FnMut() -> f64)> =
        vec![("strict", &mut plain), ("ledger", &mut short)];
    all.extend(long.as_mut().map(|long| ("long ledger", long as _)));
    let results = compare(&format!("A serial on {on}, 1 caller"), "us", 15, &mut all);
    results.ratio("ledger", "strict", "at most 3");
    if long.is_some() {
        results.ratio("long ledger", "ledger", "1");
    }
}

/// A ledger of a thousand entries beside one of a million, each in a store of its own.
fn short_and_long(on: &str, [short, long]: [&str; 2]) {
    measure(on, &open(short, None, 1000), Some(&open(long, None, scaled(1_000_000))));
}

pub fn on_files() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b, c, d] = [1, 2, 3, 4].map(|n| format!("sqlite:{}/{n}.db", folder.path().display()));
    short_and_long("SQLite", [&a, &b]);
    measure("SQLite with a witness", &open(&c, Some(&d), 1000), None);
}

#[cfg(feature = "servers")]
pub fn on_servers() {
    use nivis_testkit::Server;
    let on = |name, start: fn() -> Server| short_and_long(name, [start().url(), start().url()]);
    on("MariaDB", || Server::mariadb(&[]));
    on("PostgreSQL", || Server::postgres(&[]));
    on("Redis", || Server::redis(""));
    measure("ZooKeeper", &open(Server::zookeeper("").url(), None, 1000), None);
}
