//! Guards, pages, loads, formats and seals, where SQL servers have pitfalls of their own.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{self, CounterRow, Guard, Record, Severity, Store};
use nivis_testkit::{Server, eventually};

use super::naming::leafs_table;
use super::{either, is_postgres, reset, segments, url_as, while_uncommitted, with_tag};
use crate::conformance::{assert_tile, look, open, race, run};
use crate::{assert_refused, with_option};

pub fn check(server: &Server) {
    run!(server;
        busy_counters_do_not_starve_the_writer_of_a_guard,
        a_locked_counter_does_not_hold_up_the_writer_of_its_guard,
        pages_and_loads_respect_the_collation,
        a_load_is_cut_to_fit_the_server,
        a_plain_account_changes_the_format_but_cannot_seal,
        a_seal_gives_way_to_an_open_transaction_and_is_finished_later,
        looking_says_whether_the_tables_could_be_made,
    );
}

fn guard(key: &str, text: Option<&str>) -> Guard {
    Guard { group: "guards", key: key.to_owned(), text: text.map(str::to_owned) }
}

fn row(name: impl Into<String>, next: i64) -> CounterRow {
    CounterRow { name: name.into(), next, step: 1, updated: None }
}

/// The advances never stop by themselves, so a starved writer would run into its timeout.
pub fn busy_counters_do_not_starve_the_writer_of_a_guard(server: &Server) {
    const TAKERS: usize = 8;
    reset(server);
    let writer = open(server.url());
    let tag = |taker: usize| format!("busy {}", taker % 4);
    for taker in 0..4 {
        writer.create_counter(Segment, &tag(taker), 0, 1).unwrap();
    }
    writer.swap("guards", "there", None, "text").unwrap();
    let (taken, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let ranges = race(TAKERS + 1, |taker| {
        let mut ranges = Vec::new();
        if taker == TAKERS {
            eventually("the takers", || (taken.load(SeqCst) > 100).then_some(()).ok_or(()));
            // The new records lie in the same gap of the index as the guard that is missing.
            let outcome = (0..30).try_for_each(|round| {
                writer.swap("guards", "there", Some("text"), "text")?;
                writer.swap("guards", &format!("missing {round:02}"), None, "text").map(drop)
            });
            is_over.store(true, SeqCst);
            outcome.unwrap();
            return ranges;
        }
        let store = open(server.url());
        let guards = [guard("there", Some("text")), guard("missing 99", None)];
        while !is_over.load(SeqCst) {
            ranges.push(store.advance_if(Segment, &tag(taker), 1, &guards).unwrap().unwrap());
            taken.fetch_add(1, SeqCst);
        }
        ranges
    });
    let end = writer.counter(Segment, &tag(0)).unwrap().unwrap().next;
    assert_tile([&ranges[0][..], &ranges[4]].concat(), 0..end);
}

fn a_locked_counter_does_not_hold_up_the_writer_of_its_guard(server: &Server) {
    // MySQL 5.7 has no NOWAIT, by which to see that a row is free.
    if server.sql("SELECT version()").starts_with("5.7.") {
        return;
    }
    reset(server);
    let store = with_tag(server.url(), "locked");
    store.swap("guards", "k", None, "text").unwrap();
    let [table, name, next] = segments(server);
    let waiting = either(
        server,
        "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'UPDATE leaf_alloc%'",
        "SELECT count(*) FROM pg_locks WHERE NOT granted",
    );
    let lock = format!("UPDATE {table} SET {next} = 999 WHERE {name} = 'locked'");
    std::thread::scope(|scope| {
        let mut taker = None;
        while_uncommitted(server, &lock, || {
            let guards = [guard("k", Some("text"))];
            let store = &store;
            taker = Some(scope.spawn(move || store.advance_if(Segment, "locked", 1, &guards)));
            for _ in 0..3 {
                eventually("the wait", || (server.sql(waiting) == "1").then_some(()).ok_or(()));
                assert_eq!(server.sql("SELECT body FROM nivis_records FOR UPDATE NOWAIT"), "text");
            }
        });
        assert_eq!(taker.unwrap().join().unwrap().unwrap(), Some(1..2));
    });
}

fn pages_and_loads_respect_the_collation(server: &Server) {
    reset(server);
    leafs_table(server, "tags", "('order', 5, 1)");
    let store = open(&with_option(server.url(), "table=tags"));
    // By bytes, all the capitals would come first.
    let names = (0..5000).map(|n| format!("{}{n}", ["a", "B", "c", "D"][n % 4]));
    let rows: Vec<_> = names.map(|name| row(name, 7)).collect();
    store.load_counters(Segment, &rows).unwrap();
    let (mut paged, mut cursor) = (Vec::new(), None);
    loop {
        let page = store.counter_page(Segment, cursor.as_deref()).unwrap();
        assert!(page.items.len() < 5000);
        paged.extend(page.items.into_iter().map(|row| row.name));
        let Some(next) = page.next else { break };
        cursor = Some(next);
    }
    let all: BTreeSet<_> = rows.into_iter().map(|row| row.name).chain(["order".into()]).collect();
    assert_eq!(paged.len(), all.len());
    assert!(BTreeSet::from_iter(paged) == all);

    let next = |name| store.counter(Segment, name).unwrap().map(|row| row.next);
    let outcome = store.load_counters(Segment, &[row("fine", 3), row("ORDER", 900)]);
    assert_refused(outcome, ErrorKind::Conflict, &["collation", "\"ORDER\""]);
    assert_eq!((next("order"), next("ORDER")), (Some(5), None));
    let outcome = store.load_counters(Segment, &[row("twin", 3), row("TWIN", 900)]);
    assert_refused(outcome, ErrorKind::Conflict, &["collation", "\"TWIN\""]);
    assert_eq!(next("twin"), Some(3));
    assert_eq!(store.advance(Segment, "ORDER", 1).unwrap(), None);
    assert_refused(store.create_counter(Segment, "Order", 1, 1), ErrorKind::Conflict, &["Order"]);

    let long = "x".repeat(129);
    let outcome = store.load_counters(Segment, &[row("fine", 3), row(&long, 1)]);
    assert_refused(outcome, ErrorKind::InvalidInput, &["cannot hold", &long]);
    if !is_postgres(server) {
        let outcome = store.load_counters(Segment, &[row("fine", 3), row("🧊", 1)]);
        assert_refused(outcome, ErrorKind::InvalidInput, &["cannot hold", "🧊"]);
    }
}

fn a_load_is_cut_to_fit_the_server(server: &Server) {
    reset(server);
    let set =
        |bytes| either(server, Some(format!("SET GLOBAL max_allowed_packet = {bytes}")), None);
    set("65536").map(|sql| server.sql(&sql));
    let store = open(server.url());
    let records: Vec<_> = (0..900).map(|n| Record::new(n.to_string(), "'".repeat(3000))).collect();
    store.load_records("large", &records).unwrap();
    let rows: Vec<_> = (0..900).map(|n| row(format!("{n:500}"), n)).collect();
    store.load_counters(Serial, &rows).unwrap();
    set("DEFAULT").map(|sql| server.sql(&sql));
    assert_eq!(store.list("large").unwrap().len(), 900);
    assert_eq!(store.counters(Serial).unwrap().len(), 900);
}

/// Makes an account with the documented rights to the tables that exist, and gives its URL.
pub fn plain_account(server: &Server, name: &str) -> String {
    server.sql(&either(
        server,
        format!(
            "CREATE USER {name} IDENTIFIED BY 'secret'; \
             GRANT SELECT, INSERT, UPDATE ON ids.* TO {name}"
        ),
        format!(
            "CREATE ROLE {name} LOGIN PASSWORD 'secret'; REVOKE CREATE ON SCHEMA public FROM PUBLIC; \
             GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO {name}"
        ),
    ));
    url_as(server, name)
}

fn a_plain_account_changes_the_format_but_cannot_seal(server: &Server) {
    reset(server);
    with_tag(server.url(), "tag");
    let store = open(&plain_account(server, "plain"));
    let highest = || server.sql("SELECT MAX(version) FROM nivis_format");
    for _ in 0..2 {
        store.set_format(2).unwrap();
        // The first release's schema adds this row beside a higher one.
        server.sql("INSERT INTO nivis_format VALUES (1)");
        assert_eq!((store.format().unwrap(), highest().as_str()), (2, "2"));
        store.set_format(1).unwrap();
        assert_eq!((store.format().unwrap(), highest().as_str()), (1, "1"));
    }
    assert_refused(store.seal(), ErrorKind::Store, &["cannot seal", "ALTER"]);
    assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(1..2));
}

fn a_seal_gives_way_to_an_open_transaction_and_is_finished_later(server: &Server) {
    reset(server);
    leafs_table(server, "tags", "('order', 1, 100)");
    let url = with_option(server.url(), "table=tags");
    let early = open(&url);
    early.create_counter(Serial, "serial", 4, 1).unwrap();
    early.swap("g", "k", None, "text").unwrap();
    let assert_only_reads = |store: &Store, next| {
        assert_eq!(store.counter(Segment, "order").unwrap().unwrap().next, next);
        assert_eq!(store.counters(Serial).unwrap()[0].next, 4);
        assert_eq!(store.read("g", "k").unwrap().unwrap(), "text");
        for outcome in [
            store.advance(Serial, "serial", 1).map(drop),
            store.advance(Segment, "order", 1).map(drop),
            store.swap("g", "k", Some("text"), "new").map(drop),
        ] {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains("sealed by `nivis store move`") && !error.contains("schema"));
        }
    };

    let leafs_update = "UPDATE tags SET max_id = max_id + step WHERE biz_tag = 'order'";
    let hasty = eventually("the store", || store::open(&with_option(&url, "timeout=4s")));
    while_uncommitted(server, leafs_update, || {
        assert_refused(hasty.seal(), ErrorKind::Unavailable, &["tags", "transaction", "try again"]);
        for store in [&hasty, &early, &open(&url)] {
            assert_only_reads(store, 1);
        }
    });

    // What Leaf has begun is committed before the seal returns.
    let definition = || either(server, Some("SHOW CREATE TABLE tags"), None).map(|q| server.sql(q));
    let before = definition();
    let pause = either(server, "DO SLEEP(3)", "SELECT pg_sleep(3)");
    let sleepers = either(
        server,
        "SELECT COUNT(*) FROM information_schema.processlist WHERE info = 'DO SLEEP(3)'",
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    );
    let sealer = open(&url);
    race(2, |racer| {
        if racer == 0 {
            server.sql(&format!("BEGIN; {leafs_update}; {pause}; COMMIT"));
        } else {
            eventually("Leaf", || (server.sql(sleepers) == "1").then_some(()).ok_or(()));
            sealer.seal().unwrap();
            assert_only_reads(&sealer, 101);
        }
    });
    assert_only_reads(&early, 101);
    assert_eq!(definition(), before.map(|text| text.replace("max_id", "max_id_moved")));
    for sql in [leafs_update, "SELECT biz_tag, max_id, step FROM tags WHERE biz_tag = 'order'"] {
        assert!(nivis_testkit::run(&mut server.sql_client(sql)).unwrap_err().contains("max_id"));
    }
    super::assert_finds(&url, Severity::Risky, "sealed");
}

fn looking_says_whether_the_tables_could_be_made(server: &Server) {
    reset(server);
    let worst = |url: &str| {
        let store = look(url);
        assert_eq!(store.counters(Segment).unwrap(), []);
        assert_eq!(store.read("g", "k").unwrap(), None);
        let about_tables = |finding: &store::Finding| finding.message.contains("table");
        let findings = store.inspect().unwrap().into_iter().filter(about_tables);
        findings.max_by_key(|finding| finding.severity).unwrap()
    };
    let able = worst(server.url());
    assert!(able.severity == Severity::Ok && able.message.contains("would be made"), "{able:?}");
    let unable = worst(&plain_account(server, "onlooker"));
    assert!(unable.severity == Severity::Failure && unable.message.contains("nivis schema"));
    assert!(!server.sql_dump().contains("nivis_"));
}
