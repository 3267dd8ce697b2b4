//! An operator's commands see Java processes, and bind them, as they do Rust nodes.

use std::collections::BTreeSet;

use nivis_testkit::{Installation, Node, eventually, run};

use super::Program::{Java8, Java17, Rust};
use super::{GENERATORS, Start, ask, generators, install, on_sql_stores, take};
use crate::cluster::worker_of;

/// Waits until the node refuses `generator` with these words.
#[track_caller]
fn await_refusal(node: &Node, generator: &str, words: &str) {
    eventually(&format!("{generator} to be refused with {words:?}"), || {
        match ask(node, generator, 50) {
            Err(said) if said.contains(words) => Ok(()),
            other => Err(other),
        }
    });
}

#[track_caller]
fn assert_java_cannot_start(home: &Installation, words: &str) {
    let outcome = Node::try_start(&mut Java17.command(home, None));
    let said = match outcome {
        Err((_, log)) => log,
        Ok(node) => ask(&node, "strict", 1).unwrap_err(),
    };
    assert!(said.contains(words), "{said}");
}

#[track_caller]
fn assert_unique(ids: &[u64]) {
    assert_eq!(BTreeSet::from_iter(ids).len(), ids.len());
}

on_sql_stores!(commands_trace_javas_ids);

fn commands_trace_javas_ids(start: Start) {
    let server = start();
    let home = install(server.url(), &generators());
    let mut java = Java8.serve(&home, None);
    let mut events = Vec::new();
    for name in ["genes", "orders", "events"] {
        events = take(&java, name, 100);
        let workers = home.json(&["workers", name]);
        assert_eq!((workers.len(), &workers[0]["pid"]), (1, &java.pid().into()), "{workers:?}");
        let decoded = home.json(&["decode", "--generator", name, &events[99].to_string()]);
        assert_eq!(decoded[0]["holder"]["pid"], java.pid(), "{decoded:?}");
    }

    let audit = |ids: &[u64]| {
        let lines: String = ids.iter().map(|id| format!("{id}\n")).collect();
        std::fs::write(home.folder().join("ids.txt"), lines).unwrap();
        run(&mut home.command(&["audit", "--generator", "events", "ids.txt"]))
    };
    audit(&events).unwrap();
    events.push(events[7]);
    let report = audit(&events).unwrap_err();
    assert!(
        report.contains("workers   0 (1 in all)") && report.contains("lines 8, 101"),
        "{report}"
    );

    // Closing gives the worker ids back, and Rust goes on from all that Java recorded.
    let last = GENERATORS.map(|(name, _)| take(&java, name, 1)[0]);
    java.stop();
    for ((name, key), last) in GENERATORS.into_iter().zip(last) {
        if ["events", "genes", "orders"].contains(&name) {
            assert_eq!(home.json(&["workers", name])[0]["state"], "released");
        }
        let mut next = home.command(&["next", name]);
        let next = run(next.args(key.map(|key| format!("--key={key}")))).unwrap();
        assert!(next.parse::<u64>().unwrap() > last, "{name}");
    }
}

on_sql_stores!(one_worker_id_passes_between_languages_with_the_clock_set_back);

fn one_worker_id_passes_between_languages_with_the_clock_set_back(start: Start) {
    let server = start();
    let shared = "window = '1s'\nworker = 7\nsequence_start = 'zero'";
    let events = format!("[generators.events]\nkind = 'snowflake'\n{shared}");
    let genes =
        format!("[generators.genes]\nkind = 'gene'\nshards = 10\nspace = 'events'\n{shared}");
    let mut ids = Vec::new();
    for (turn, program, name, config) in [
        (0, Java17, "events", &events),
        (1, Rust, "genes", &genes),
        (2, Java8, "genes", &genes),
        (3, Rust, "events", &events),
    ] {
        // Each is killed as it goes out of scope, and the next one's clock is further behind.
        let node = program.serve(&install(server.url(), config), Some(turn * -15_000));
        ids.extend(take(&node, name, 1000));
    }
    assert!(ids.is_sorted_by(|a, b| a < b) && ids.iter().all(|id| worker_of(*id) == 7));
}

on_sql_stores!(java_follows_recorded_definitions_or_refuses_them_by_name);

fn java_follows_recorded_definitions_or_refuses_them_by_name(start: Start) {
    let server = start();
    let more = "[generators.odd]\nkind = 'segment'\nincrement = 2\noffset = 1
                [generators.tickets]\nkind = 'segment'\ncheck_digit = 'damm'";
    let home = install(server.url(), &format!("{}\n{more}", generators()));
    let rust = Rust.serve(&home, None);
    let mut command = Java17.command(&home, None);
    let java = Node::start(command.env("JAVA_TOOL_OPTIONS", "-Drecorded=true"));
    for name in GENERATORS.map(|(name, _)| name).into_iter().chain(["odd"]) {
        let [theirs, ours] = [&rust, &java].map(|node| take(node, name, 100));
        assert_unique(&[theirs.as_slice(), &ours].concat());
        let is_alike = |id: &u64| match name {
            "genes" => id % 10 == 7,
            "odd" => id % 2 == 1,
            "trend" | "strict" => *id > theirs[99],
            _ => id.abs_diff(theirs[0]) < theirs[0] / 100,
        };
        assert!(ours.iter().all(is_alike), "{name}: {theirs:?}, then {ours:?}");
    }
    await_refusal(&java, "tickets", "check_digit");
}

on_sql_stores!(marks_and_a_seal_stop_both_languages);

fn marks_and_a_seal_stop_both_languages(start: Start) {
    let server = start();
    let home = install(server.url(), &generators());
    let mut java = Java17.serve(&home, None);
    let mut ids = take(&java, "strict", 100);

    // Java alone notices that its pulse has gone, and its mark stops Rust too.
    eventually("a pulse", || {
        server.sql("SELECT 1 FROM nivis_records WHERE grp = 'pulses'").parse::<u8>()
    });
    server.sql("DELETE FROM nivis_records WHERE grp = 'pulses'");
    await_refusal(&java, "strict", "nivis store recover");
    let said = run(&mut home.command(&["next", "strict"])).unwrap_err();
    assert!(said.contains("nivis store recover"), "{said}");
    home.lines(&["store", "recover", "--margin", "1000000", "--serial-margin", "1000"]);
    ids.extend(take(&java, "strict", 100));
    assert!(ids[100] > 1_000_000 && take(&java, "invoices", 1)[0] % 1_000_000_000 > 1000);

    // One counter is set back. A node that never saw it higher is stopped by the other's mark.
    let set_back = match server.url().starts_with("postgres") {
        true => "UPDATE nivis_segments SET next_value = next_value - 50 WHERE name = 'strict'",
        false => "UPDATE leaf_alloc SET max_id = max_id - 50 WHERE biz_tag = 'strict'",
    };
    let counters =
        install(server.url(), "[generators.strict]\nkind = 'segment'\nordering = 'strict'");
    for (finder, other, to) in [(Java17, Rust, "2000000"), (Rust, Java17, "3000000")] {
        let finder = finder.serve(&counters, None);
        ids.extend(take(&finder, "strict", 100));
        server.sql(set_back);
        assert!(ask(&finder, "strict", 1).unwrap_err().contains("nivis counter raise"));
        let other = other.serve(&counters, None);
        assert!(ask(&other, "strict", 1).unwrap_err().contains("nivis counter raise"));
        home.lines(&["counter", "raise", "strict", "--to", to]);
        ids.extend([&finder, &other, &java].into_iter().flat_map(|node| take(node, "strict", 9)));
    }

    // After a move, Java uses up what it holds, and says where the store has gone.
    let mut trend = take(&java, "trend", 1);
    home.lines(&["store", "move", "--to", "sqlite:moved.db"]);
    trend.extend(std::iter::from_fn(|| ask(&java, "trend", 1).ok()).take(1000).flatten());
    for name in ["trend", "strict", "invoices", "events"] {
        await_refusal(&java, name, "moved.db");
    }
    java.stop();
    assert_java_cannot_start(&home, "moved.db");
    for (name, mut ids) in [("strict", ids), ("trend", trend)] {
        let next = home.lines(&["next", name, "--store", "sqlite:moved.db"]);
        ids.push(next[0].parse().unwrap());
        assert!(ids.is_sorted_by(|a, b| a < b), "{name}: {ids:?}");
    }
}

on_sql_stores!(a_region_confines_both_languages);

fn a_region_confines_both_languages(start: Start) {
    let server = start();
    let all = generators().replace("worker_range = [0, 2]", "");
    let in_region =
        |index| install(server.url(), &format!("region = {{ index = {index}, count = 2 }}\n{all}"));
    let (home, plain) = (in_region(1), install(server.url(), &all));
    // Java comes first, and so is the one to make the store a region.
    let java = Java17.serve(&home, None);
    take(&java, "events", 1);
    assert!(home.lines(&["store", "info"]).contains(&"region: 1/2".to_owned()));
    let rust = Rust.serve(&home, None);
    for (name, _) in GENERATORS {
        let ids = [&java, &rust].map(|node| take(node, name, 300)).concat();
        let is_ours = |id: &u64| match name {
            "events" | "genes" => worker_of(*id) >= 512,
            "orders" => id / 1000 % 10 >= 5,
            _ => id % 2 == 1,
        };
        assert!(ids.iter().all(is_ours), "{name}: {ids:?}");
        assert_unique(&ids);
    }
    for stranger in [plain, in_region(0)] {
        assert_java_cannot_start(&stranger, "region 1/2");
        assert!(
            run(&mut stranger.command(&["next", "strict"])).unwrap_err().contains("region 1/2")
        );
    }
}
