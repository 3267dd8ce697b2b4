//! Order numbers and text forms.

use std::hint::black_box;

use nivis::{Ids, Nivis, Order, Settings};

use crate::measure::{compare, ns_per_call, on_sqlite, scaled};

const ROUNDS: u64 = 41;
const BATCH: usize = 1000;

/// Lets IDs run a day ahead of the clock. Otherwise the figure would be the format's limit on IDs
/// per second, and not the cost of the code.
fn uncapped(kind: &str) -> Settings {
    Settings::kind(kind).set("max_lead", "1d").set("window", "1h")
}

/// Nanoseconds per ID of the generator `name`, issued in batches.
fn batches(nivis: &Nivis, name: &str, ids: u64) -> impl FnMut() -> f64 + use<> {
    let (generator, mut batch) = (nivis.generator(name).unwrap(), Ids::new());
    let mut issue = move || generator.issue(BATCH, None, black_box(&mut batch)).unwrap();
    move || ns_per_call(ids.div_ceil(BATCH as u64), &mut issue) / BATCH as f64
}

pub fn order() {
    let calls = scaled(1_000_000);
    let (nivis, _store) = on_sqlite(Nivis::builder().generator("order", uncapped("order")));
    let (orders, mut buffer) = (nivis.order("order").unwrap(), [0; Order::MAX_LEN]);
    let (mut digits, mut number) = (itoa::Buffer::new(), 1_785_223_470_585_921_538_u64);
    let mut by_itoa = || {
        number += 1;
        black_box(digits.format(black_box(number)));
    };
    let mut into = || _ = black_box(orders.next_into(black_box(Some(42)), &mut buffer).unwrap());
    compare(
        "The 25-digit order number without a pause, one thread, max_lead = 1d and window = 1h",
        "ns",
        ROUNDS,
        &mut [
            ("itoa, 19 digits", &mut || ns_per_call(calls, &mut by_itoa)),
            ("nivis next_into", &mut || ns_per_call(calls, &mut into)),
            ("nivis next_id", &mut || ns_per_call(calls, || orders.next_id(Some(42)).unwrap())),
            ("nivis batch", &mut batches(&nivis, "order", calls)),
        ],
    )
    .ratio("nivis next_into", "itoa, 19 digits", "<= 3");
}

pub fn forms() {
    let ids = scaled(100_000);
    let key = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key, "0123456789abcdef".repeat(4)).unwrap();
    let scramble = Settings::new().set("key_file", key.path().to_str().unwrap()).set("digits", 19);
    let base32 = uncapped("snowflake").set("encoding", "base32");
    let (nivis, _store) = on_sqlite(
        Nivis::builder()
            .generator("base32", base32.clone())
            .generator("checked", base32.set("check_digit", "damm"))
            .generator("scrambled", uncapped("snowflake").set("scramble", scramble)),
    );
    let scrambled = nivis.generator("scrambled").unwrap();
    let mut one = Ids::new();
    let mut singly = || scrambled.issue(1, None, black_box(&mut one)).unwrap();
    compare(
        "IDs as text, in batches, one thread; Snowflake with max_lead = 1d and window = 1h",
        "ns",
        ROUNDS,
        &mut [
            ("snowflake in base32", &mut batches(&nivis, "base32", ids)),
            ("with a Damm digit", &mut batches(&nivis, "checked", ids)),
            ("snowflake scrambled, AES-256", &mut batches(&nivis, "scrambled", ids / 10)),
            ("the same, one ID a call", &mut || ns_per_call(ids / 10, &mut singly)),
            ("objectid", &mut batches(&nivis, "objectid", ids)),
            ("uuid7", &mut batches(&nivis, "uuid7", ids)),
            ("ulid", &mut batches(&nivis, "ulid", ids)),
        ],
    );
}
