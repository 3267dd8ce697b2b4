//! The URL option `table`.

use nivis::ErrorKind;
use nivis::store::CounterKind::{Segment, Serial};
use nivis::store::{self, Severity};
use nivis_testkit::Server;

use super::moving::plain_account;
use super::{assert_finds, either, is_postgres, reset, segments, with_tag};
use crate::conformance::{assert_tile, look, open, race, run};
use crate::{assert_refused, with_option};

pub fn check(server: &Server) {
    run!(server;
        a_named_table_is_shared_with_leaf_and_recorded,
        a_name_is_checked_and_its_table_is_never_made,
        another_table_with_leafs_columns_stops_only_segments,
        the_default_table_of_another_leaf_is_left_alone,
        an_empty_default_table_is_sealed_or_must_be_dropped,
    );
    reset(server);
}

/// Makes Leaf's table under a collation that ignores case, with `rows` of tag, `max_id` and step.
pub fn leafs_table(server: &Server, name: &str, rows: &str) {
    let (before, tag, after) = either(
        server,
        ("", "", "COMMENT 'at $1, or more', step int NOT NULL) CHARSET = utf8mb3"),
        (
            "SET ROLE ids; CREATE COLLATION IF NOT EXISTS caseless \
             (provider = icu, locale = 'und-u-ks-level2', deterministic = false);",
            "COLLATE caseless",
            ", step int NOT NULL, update_time timestamp NOT NULL DEFAULT now())",
        ),
    );
    server.sql(&format!(
        "{before} CREATE TABLE {name} (biz_tag varchar(128) {tag} PRIMARY KEY, \
         max_id bigint NOT NULL DEFAULT 1 {after}; \
         INSERT INTO {name} (biz_tag, max_id, step) VALUES {rows}"
    ));
}

fn with_table(url: &str, table: &str) -> String {
    with_option(url, &format!("table={table}"))
}

fn try_open(url: &str) -> nivis::Result<store::Store> {
    store::open(&with_option(url, "timeout=60s"))
}

fn a_named_table_is_shared_with_leaf_and_recorded(server: &Server) {
    reset(server);
    leafs_table(server, "tags", "('order', 84001, 10)");
    leafs_table(server, "more_tags", "('order', 1, 10)");
    let url = with_table(server.url(), "tags");
    let fetch = "BEGIN; UPDATE tags SET max_id = max_id + step WHERE biz_tag = 'order'; \
                 SELECT max_id FROM tags WHERE biz_tag = 'order'; COMMIT;";
    let ranges = race(5, |index| -> Vec<_> {
        if index == 0 {
            let ends = server.sql(&fetch.repeat(20));
            return ends.lines().map(|end| end.parse().unwrap()).map(|end| end - 10..end).collect();
        }
        let store = open(&url);
        (0..20).map(|_| store.advance(Segment, "order", 7).unwrap().unwrap()).collect()
    });
    assert_tile(ranges.into_iter().flatten(), 84001..84001 + 20 * 10 + 80 * 7);
    assert_finds(&url, Severity::Ok, "table tags");

    let [default, ..] = segments(server);
    let others = ["more_tags", default].map(|table| with_table(server.url(), table));
    for other in others.iter().map(String::as_str).chain([server.url()]) {
        assert_refused(try_open(other), ErrorKind::Config, &["set table=tags"]);
    }
    assert!(!server.sql_dump().contains(default));
    let store = open(&url);
    store.set_format(1).unwrap();
    assert_eq!(store.format().unwrap(), 2);

    // The manual's steps for giving the table yet another name.
    server.sql(
        "DROP TABLE more_tags; ALTER TABLE tags RENAME TO more_tags; \
         UPDATE nivis_records SET body = 'more_tags' WHERE grp = 'sql' AND name = 'table'",
    );
    assert!(store.advance(Segment, "order", 1).is_err());
    assert_eq!(open(&others[0]).advance(Segment, "order", 1).unwrap(), Some(84761..84762));
}

fn a_name_is_checked_and_its_table_is_never_made(server: &Server) {
    reset(server);
    for name in ["", "a%20b", "a'b", "a%60b", "a%22b", "a;b", "a$1", "a.b.c", &"x".repeat(65)] {
        let url = with_table(server.url(), name);
        assert_refused(try_open(&url), ErrorKind::Config, &["not a table's name"]);
        assert_refused(store::schema(&url), ErrorKind::Config, &["not a table's name"]);
    }
    // A reserved word, which works only in quotes.
    let url = with_table(server.url(), "order");
    assert_refused(try_open(&url), ErrorKind::Config, &["order is missing", "nivis schema"]);
    assert!(!server.sql_dump().contains("nivis_"));
    let schema = store::schema(&url).unwrap().unwrap();
    server.sql(&format!("{}{schema}{schema}", either(server, "", "SET ROLE ids;")));
    assert_eq!(server.sql("SELECT version FROM nivis_format"), "2");
    let mistyped = try_open(&with_table(server.url(), "oder"));
    assert_refused(mistyped, ErrorKind::Config, &["oder is missing", "right one of order"]);
    let wrong = try_open(&with_table(server.url(), "nivis_serials"));
    assert_refused(wrong, ErrorKind::Config, &["lacks Leaf's columns"]);
    assert_eq!(with_tag(&url, "tag").advance(Segment, "tag", 5).unwrap(), Some(1..6));
    server.sql(either(server, "DROP TABLE `order`", "DROP TABLE \"order\""));

    if is_postgres(server) {
        reset(server);
        server.sql("CREATE SCHEMA leaf AUTHORIZATION ids");
        leafs_table(server, "leaf.tags", "('order', 50, 1)");
        let outcome = open(server.url()).counter(Segment, "order");
        assert_refused(outcome, ErrorKind::Config, &["table=leaf.tags"]);
        let store = open(&with_table(server.url(), "leaf.tags"));
        assert_eq!(store.advance(Segment, "order", 1).unwrap(), Some(50..51));
        server.sql("DROP SCHEMA leaf CASCADE");
    }
}

fn another_table_with_leafs_columns_stops_only_segments(server: &Server) {
    let [default, ..] = segments(server);
    for is_made in [false, true] {
        reset(server);
        if is_made {
            open(server.url());
        }
        leafs_table(server, "tags", "('order', 84001, 10)");
        let (store, words) = (open(server.url()), ["table=tags", &format!("table={default}")]);
        for outcome in [
            store.create_counter(Segment, "order", 1, 1).map(drop),
            store.advance(Segment, "order", 1).map(drop),
            store.counter(Segment, "order").map(drop),
            look(server.url()).counters(Segment).map(drop),
        ] {
            assert_refused(outcome, ErrorKind::Config, &words);
        }
        assert_finds(server.url(), Severity::Risky, "table=tags");
        assert_eq!(server.sql_dump().contains(default), is_made);
        assert!(store.create_counter(Serial, "serial", 1, 1).unwrap());
        assert!(store.swap("workers", "0", None, "text").unwrap());

        // Naming the default changes nothing else, and its first tag ends the doubt for all.
        let meant = with_tag(&with_table(server.url(), default), "own");
        assert_eq!(meant.format().unwrap(), 1);
        assert_eq!(store.advance(Segment, "own", 1).unwrap(), Some(1..2));
    }
}

fn the_default_table_of_another_leaf_is_left_alone(server: &Server) {
    if is_postgres(server) {
        return;
    }
    reset(server);
    leafs_table(server, "leaf_alloc", "('order', 7, 10)");
    leafs_table(server, "tags", "('order', 84001, 10)");
    let url = with_table(server.url(), "tags");
    let ranges = race(4, |_| open(&url).advance(Segment, "order", 1).unwrap().unwrap());
    assert_tile(ranges, 84001..84005);
    assert_eq!(server.sql("SELECT max_id FROM leaf_alloc"), "7");
}

fn an_empty_default_table_is_sealed_or_must_be_dropped(server: &Server) {
    let [default, ..] = segments(server);
    for may_alter in [true, false] {
        reset(server);
        let running = open(server.url());
        assert_eq!(running.counters(Segment).unwrap(), []);
        leafs_table(server, "tags", "('order', 84001, 10)");
        let mut url = with_table(server.url(), "tags");
        if !may_alter {
            url = with_table(&plain_account(server, "renamer"), "tags");
            assert_refused(try_open(&url), ErrorKind::Store, &[default, "dropped", "ALTER"]);
            server.sql(&format!("DROP TABLE {default}"));
        }
        assert_eq!(open(&url).advance(Segment, "order", 1).unwrap(), Some(84001..84002));
        let error = running.create_counter(Segment, "order", 1, 1).unwrap_err();
        assert!(error.to_string().contains("set table=tags"), "{error}");
    }
}
