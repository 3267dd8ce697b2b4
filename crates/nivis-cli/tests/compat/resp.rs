//! The commands of the Redis protocol.

use std::collections::BTreeSet;
use std::thread;

use crate::{Redis, Site};

const AUTO_CREATE: &str = "[server]\nauto_create = true\n";

#[test]
fn the_usual_recipe_counts_from_one_and_expiry_resets_nothing() {
    let site = Site::new(AUTO_CREATE);
    let mut node = site.serve();
    Redis::connect(&node).expect(&[
        ("GET order:20260101", "$-1"),
        ("EXISTS order:20260101", ":0"),
        ("INCR order:20260101", ":1"),
        ("EXPIRE order:20260101 0", ":1"),
        ("PEXPIREAT order:20260101 1", ":1"),
        ("TTL order:20260101", ":-1"),
        ("incr order:20260101", ":2"),
        ("INCRBY order:20260101 10", ":12"),
        ("NEXT order:20260101 count 2", "*2 $2 13 $2 14"),
        ("GET order:20260101", "$2 14"),
        ("INCRBY 订单 5", ":5"),
    ]);
    assert_eq!(node.log().matches("set expire = \"restart\"").count(), 1, "{}", node.log());
    assert!(node.stop().success());
    Redis::connect(&site.serve()).expect(&[("INCR order:20260101", ":15")]);
}

#[test]
fn an_unknown_key_is_an_error_unless_auto_create_is_on() {
    let site = Site::new("");
    site.add_counter("known", 7, 100);
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[
        ("INCR unknown", "-ERR"),
        ("SETNX unknown 0", "-ERR there is no counter \"unknown\""),
        ("EXISTS unknown", ":0"),
        ("SETNX known 0", ":0"),
        ("INCR known", ":7"),
    ]);
}

#[test]
fn a_command_that_is_refused_makes_no_key() {
    for expire in ["ignore", "restart"] {
        let site = Site::new(&format!("{AUTO_CREATE}max_count = 5\nexpire = '{expire}'"));
        let node = site.serve();
        let mut redis = Redis::connect(&node);
        for line in [
            "INCRBY k 6",
            "INCRBY k -1",
            "SET k x",
            "SET k 1 EX 0",
            "SET k 1 EX",
            "SET k 1 NX XX",
            "SETEX k x 1",
            "EXPIRE k 1 NX GT",
            "INCR \" k\"",
        ] {
            redis.expect(&[(line, "-ERR"), ("EXISTS k", ":0")]);
        }
        redis.expect(&[("SET k 1 XX", "$-1"), ("MGET k k", "*2 $-1 $-1"), ("INCRBY k 5", ":5")]);
    }
}

#[test]
fn a_key_that_java_has_serialised_means_its_text() {
    let site = Site::new("");
    site.add_counter("pay", 7, 1);
    let node = site.serve();
    Redis::connect(&node).expect(&[
        (r#"INCR "\xac\xed\x00\x05t\x00\x03pay""#, ":7"),
        (r#"INCR "\xac\xed\x00\x05t\x00\x02pay""#, "-ERR"),
        ("INCR pay", ":8"),
    ]);
}

#[test]
fn keys_are_created_up_to_the_limit_which_a_restart_does_not_lift() {
    let site = Site::new(&format!("{AUTO_CREATE}max_auto_created = 2"));
    let full = "-ERR \"c\" was not created, as the store has 2 strict counters";
    let dialogue =
        [("INCR a", ":1"), ("SET b 41 NX EX 60", "+OK"), ("INCR c", full), ("INCR b", ":42")];
    Redis::connect(&site.serve()).expect(&dialogue);
    Redis::connect(&site.serve()).expect(&[("SETNX c 0", full), ("INCR a", ":2")]);
}

#[test]
fn nodes_that_create_a_key_together_share_one_strict_counter() {
    let site = Site::new(AUTO_CREATE);
    let nodes = [site.serve(), site.serve()];
    let keys = || (0..20).map(|key| format!("INCR key{key}"));
    let mut replies: Vec<_> = thread::scope(|scope| {
        let clients = [0, 1, 0, 1].map(|node| {
            let mut redis = Redis::connect(&nodes[node]);
            scope.spawn(move || Vec::from_iter(keys().map(|line| (redis.ask(&line), line))))
        });
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let each_value = |line: String| (1..=4).map(move |value| (format!(":{value}"), line.clone()));
    let mut expected: Vec<_> = keys().flat_map(each_value).collect();
    replies.sort();
    expected.sort();
    assert_eq!(replies, expected);
    for value in 5..10 {
        assert_eq!(Redis::connect(&nodes[value % 2]).ask("INCR key0"), format!(":{value}"));
    }
}

#[test]
fn a_crowd_on_a_new_key_is_served_whole_even_at_the_limit() {
    let site = Site::new(&format!("timeout = '60s'\n{AUTO_CREATE}max_auto_created = 5"));
    let node = site.serve();
    let mut crowd = Vec::from_iter((0..50).map(|_| Redis::connect(&node)));
    for key in 0..5 {
        // These make the node remember that the key is unknown.
        crowd[0].expect(&[(&*format!("NEXT key{key}"), "-ERR there is no"); 5]);
        if key == 0 {
            site.run(&["counter", "add", "key0", "--ordering", "strict"]);
        }
        crowd.iter_mut().for_each(|redis| redis.send(format!("INCR key{key}\r\n")));
        let replies = BTreeSet::from_iter(crowd.iter_mut().map(Redis::reply));
        assert_eq!(replies, (1..=50).map(|value| format!(":{value}")).collect());
    }
}

#[test]
fn nothing_lowers_or_deletes_a_counter() {
    let site = Site::new(AUTO_CREATE);
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[("INCRBY a 10", ":10"), ("SETNX a 0", ":0"), ("SET a 0 NX", "$-1")]);
    for line in [
        "DECR a",
        "DECRBY a 1",
        "DEL a",
        "UNLINK a",
        "GETDEL a",
        "SET a 0",
        "SET a 0 XX",
        "SET a 0 EX 5",
        "SETEX a 5 0",
        "GETSET a 0",
        "MSET a 0",
        "RENAME a b",
        "FLUSHDB",
        "FLUSHALL",
    ] {
        assert!(redis.ask(line).contains("could lower or delete a counter"), "{line}");
    }
    redis.expect(&[
        ("INCRBY a -1", "-ERR count '-1' is not"),
        ("INCRBY a 0", ":10"),
        ("SET a 10", "+OK"),
        ("SET a 11", "-ERR \"a\" exists"),
        ("SETNX b -5", "-ERR a counter holds 0 to"),
        ("EVAL \"redis.call('del', 'a')\" 0", "-ERR nivis runs no scripts"),
        ("EVALSHA 0123456789012345678901234567890123456789 1 a", "-ERR nivis runs no scripts"),
        ("INCR a", ":11"),
    ]);
}

#[test]
fn incr_on_text_ids_names_next_and_uses_up_nothing() {
    let site = Site::new(
        "[generators.invoices]\nkind = 'serial'\npattern = 'FP-{key}-{seq:3}'\n\
         [generators.plain]\nkind = 'serial'\npattern = 'N{seq:3}'\n\
         [generators.tickets]\nkind = 'segment'\nprefix = 'T'",
    );
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    for name in ["plain", "tickets", "order", "uuid7", "ulid", "objectid"] {
        for line in [format!("INCR {name}"), format!("INCRBY {name} 2")] {
            assert!(redis.ask(&line).contains("take them with NEXT"), "{line}");
        }
    }
    redis.expect(&[
        ("NEXT plain", "$4 N001"),
        ("NEXT tickets COUNT 1", "*1 $2 T1"),
        ("NEXT invoices KEY SH COUNT 2", "*2 $9 FP-SH-001 $9 FP-SH-002"),
        ("NEXT invoices COUNT 1 COUNT 2", "-ERR unexpected 'COUNT'"),
        ("NEXT invoices COUNT", "-ERR wrong number of arguments"),
        ("GET snowflake", "-ERR \"snowflake\" is not a plain counter"),
        ("INCRBY snowflake 2", "-ERR"),
    ]);
    let ids = ["INCR snowflake", "INCRBY snowflake 1"]
        .map(|line| redis.ask(line)[1..].parse::<i64>().unwrap());
    assert!(1 << 60 < ids[0] && ids[0] < ids[1]);
}

#[test]
fn a_pipeline_is_answered_in_order_however_it_is_cut() {
    let site = Site::new(&format!("{AUTO_CREATE}max_count = 7"));
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    let incr = "*2\r\n$4\r\nINCR\r\n$1\r\na\r\n";
    let pipeline = format!("{}PING\r\n\r\n*0\r\nINCR b\nINCR b\nINCR bb\n{incr}", incr.repeat(20));
    for (round, piece) in [pipeline.len(), 1, 5].into_iter().enumerate() {
        pipeline.as_bytes().chunks(piece).for_each(|bytes| redis.send(bytes));
        let mut expected = Vec::from_iter((1..=20).map(|n| format!(":{}", 21 * round + n)));
        expected.push("+PONG".into());
        let rest = [2 * round + 1, 2 * round + 2, round + 1, 21 * round + 21];
        expected.extend(rest.map(|n| format!(":{n}")));
        assert_eq!(Vec::from_iter(expected.iter().map(|_| redis.reply())), expected);
    }
}

#[test]
fn a_pipeline_gets_the_last_values_of_a_counter() {
    let site = Site::new(AUTO_CREATE);
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[(&format!("SETNX a {}", i64::MAX - 3), ":1")]);
    redis.send("INCR a\r\n".repeat(4));
    assert_eq!([redis.reply(), redis.reply()], [2, 1].map(|n| format!(":{}", i64::MAX - n)));
    assert!(redis.reply().starts_with("-ERR") && redis.reply().starts_with("-ERR"));
    assert_eq!(redis.ask("PING"), "+PONG");
}

#[test]
fn a_transaction_runs_at_exec_or_not_at_all() {
    let site = Site::new(AUTO_CREATE);
    let node = site.serve();
    Redis::connect(&node).expect(&[
        ("EXEC", "-ERR EXEC without MULTI"),
        ("MULTI", "+OK"),
        ("INCR a", "+QUEUED"),
        ("DISCARD", "+OK"),
        ("MULTI", "+OK"),
        ("INCR a", "+QUEUED"),
        ("DEL a", "-ERR 'DEL' is refused"),
        ("EXEC", "-EXECABORT"),
        ("MULTI", "+OK"),
        ("MULTI", "-ERR MULTI calls can not be nested"),
        ("INCR a", "+QUEUED"),
        ("INCR a", "+QUEUED"),
        ("EXPIRE a 60", "+QUEUED"),
        ("INCR uuid4", "+QUEUED"),
        ("EXEC", "*4 :1 :2 :1 -ERR the IDs of generator"),
        ("INCR a", ":3"),
    ]);
}

#[test]
fn handshakes_are_answered_in_the_protocol_asked_for() {
    let site = Site::new("");
    let node = site.serve();
    let mut redis = Redis::connect(&node);
    redis.expect(&[
        ("HELLO 4", "-NOPROTO"),
        ("HELLO", "*14 $6 server $5 nivis"),
        ("AUTH left-over-from-redis", "+OK"),
        ("HELLO 3 SETNAME pool", "%7 $6 server $5 nivis"),
        ("GET none", "_"),
        ("CONFIG GET maxmemory", "%0"),
        ("CLIENT SETINFO LIB-NAME x", "+OK"),
        ("CLIENT TRACKING ON", "-ERR unknown subcommand 'TRACKING'"),
        ("SELECT 3", "+OK"),
        ("PING hi", "$2 hi"),
        ("ROLE", "*3 $6 master :0 *0"),
        ("RESET", "+RESET"),
        ("GET none", "$-1"),
    ]);
    assert!(redis.ask("INFO").contains("\r\nloading:0\r\n"));
    assert_eq!(redis.ask("QUIT"), "+OK");
    assert!(redis.is_closed());
}

#[test]
fn a_line_break_in_a_key_cannot_forge_a_reply() {
    let site = Site::new("");
    let node = site.serve();
    Redis::connect(&node).expect(&[
        ("INCR \"x\\r\\n:1\"", "-ERR"),
        ("\"x\\r\\n:1\"", "-ERR unknown command"),
        (
            "INCR \"\\xac\\xed\\x00\\x05t\"",
            "-ERR '\\xac\\xed\\x00\\x05t' is not UTF-8; with Spring",
        ),
        ("PING", "+PONG"),
    ]);
}
