use nivis::{Layout, Parts};
use serde_json::Value;

use crate::{Desk, IDS};

/// One ID, and the process that made it.
fn issue(desk: &Desk, args: &[&str]) -> (String, u32) {
    let ran = desk.run(&[&["next"], args].concat()).exits(0);
    (ran.out.trim().to_owned(), ran.pid)
}

fn decode(desk: &Desk, generator: &str, id: &str) -> Value {
    desk.run(&["decode", "--json", "--generator", generator, id]).exits(0).json().remove(0)
}

#[test]
fn an_id_leads_to_its_process_while_the_history_lasts() {
    let desk = Desk::new();
    desk.write(
        "nivis.toml",
        "[generators.snowflake]\nkind = \"snowflake\"\nworker_range = [5, 5]\n",
    );
    let runs: Vec<_> = (0..20).map(|_| issue(&desk, &[])).collect();
    let before = desk.run(&["workers", "--json"]).exits(0);
    for (id, pid) in &runs[17..] {
        let holder = &decode(&desk, "snowflake", id)["holder"];
        assert_eq!((&holder["pid"], &holder["host"]), (&(*pid).into(), &before.json()[0]["host"]));
    }
    let (last, pid) = &runs[19];
    desk.run(&["decode", "-g", "snowflake", last]).prints(&format!("(pid {pid}), granted"));
    desk.run(&["decode", "-g", "snowflake", &runs[0].0]).prints("history reaches back only to");

    let layout = Layout::default();
    let parts = layout.decompose(last.parse().unwrap()).unwrap();
    for stranger in [Parts { worker: 6, ..parts }, Parts { time: parts.time + 600_000, ..parts }] {
        let id = layout.compose(stranger).unwrap().to_string();
        assert_eq!(decode(&desk, "snowflake", &id)["holder"]["status"], "nobody");
    }
    assert_eq!(desk.run(&["workers", "--json"]).out, before.out, "decoding claims nothing");
}

#[test]
fn a_store_that_cannot_be_read_still_leaves_the_fields() {
    let desk = Desk::new();
    desk.write("ids.db", "not a database, and long enough for SQLite to tell that it is not one");
    let ran = desk.run(&["decode", "--json", "-g", "snowflake", IDS[0]]).exits(1);
    let decoded = &ran.complains("cannot tell who held").json()[0];
    assert_eq!(
        (&decoded["fields"]["sequence"], &decoded["holder"]["status"]),
        (&2.into(), &"unknown".into())
    );
}

#[test]
fn every_kind_decodes_and_audits_what_it_issued() {
    let desk = Desk::new();
    desk.write(
        "nivis.toml",
        r#"
        generators.short = { kind = "snowflake", prefix = "E-", encoding = "base32", check_digit = "luhn" }
        generators.tickets = { kind = "segment", prefix = "T", check_digit = "damm" }
        generators.invoices = { kind = "serial", pattern = "FP{yyyy}{MM}{dd}-{key}-{seq:6}" }
        "#,
    );
    for (name, key, traced) in [
        ("short", None, true),
        ("gene", Some("133"), true),
        ("order", Some("42"), true),
        ("tickets", None, false),
        ("invoices", Some("SH"), false),
        ("serial", None, false),
        ("uuid4", None, false),
    ] {
        let key: Vec<_> = key.iter().flat_map(|key| ["--key", key]).collect();
        let (ids, pid) = issue(&desk, &[&[name, "-n", "3"], &key[..]].concat());
        let first = ids.lines().next().unwrap();
        let decoded = decode(&desk, name, &format!("'{first}"));
        assert_eq!(
            (&decoded["id"], decoded["holder"]["pid"] == pid),
            (&first.into(), traced),
            "{name}"
        );

        let rows: String = ids.lines().chain([first]).map(|id| format!("Ann,{id}\n")).collect();
        desk.write("ids.csv", format!("Name,Number\n{rows}"));
        let report = &desk.run(&["audit", "-g", name, "--json", "ids.csv"]).exits(1).json()[0];
        assert_eq!(
            (&report["distinct"], &report["duplicates"][0]["id"]),
            (&3.into(), &first.into())
        );
        assert_eq!(report["workers"].as_array().unwrap().len(), usize::from(traced), "{name}");
    }
}

#[test]
fn built_in_kinds_are_told_without_their_generator() {
    let desk = Desk::new();
    for (name, layout) in [
        ("order", "order"),
        ("serial", "serial"),
        ("objectid", "objectid"),
        ("uuid7", "uuid"),
        ("ulid", "ulid"),
    ] {
        let (id, _) = issue(&desk, &[name]);
        let by_shape = &desk.run(&["decode", "--json", &id]).exits(0).json()[0];
        assert_eq!(
            (&by_shape["layout"], &by_shape["time"]),
            (&layout.into(), &decode(&desk, name, &id)["time"])
        );
    }
}

#[test]
fn an_id_read_by_the_wrong_generator_names_the_right_one() {
    let desk = Desk::new();
    desk.write(
        "nivis.toml",
        r#"
        generators.users = { kind = "snowflake", worker = 3 }
        generators.orders = { kind = "snowflake", worker = 3 }
        generators.web = { kind = "snowflake", epoch = "2020-01-01T00:00:00Z" }
        "#,
    );
    let (user, user_pid) = issue(&desk, &["users"]);
    desk.run(&["decode", "-g", "users", &user]).prints("(if that generator made the ID)");
    assert_eq!(decode(&desk, "users", &user)["guess"], false);
    let wrong = decode(&desk, "orders", &user);
    assert_eq!((&wrong["guess"], &wrong["holder"]["status"]), (&true.into(), &"nobody".into()));
    assert_eq!(wrong["other_generators"][0]["holder"]["pid"], user_pid);

    // Now both generators hold worker id 3 at once, in different processes.
    let nivis = nivis::Config::from_file(desk.0.path().join("nivis.toml")).unwrap();
    let store = format!("sqlite:{}", desk.0.path().join("ids.db").display());
    let nivis = nivis::Nivis::from_config(nivis.set("store", store.as_str())).unwrap();
    let _held = nivis.generator("orders").unwrap();
    let (user, user_pid) = issue(&desk, &["users"]);
    desk.run(&["decode", "-g", "orders", &user])
        .exits(0)
        .prints("orders (a guess)")
        .prints("a grant of generator \"users\" covers this ID too")
        .prints(&format!("(pid {user_pid})"));

    let (web, web_pid) = issue(&desk, &["web"]);
    let own = &desk.run(&["decode", "--own", "--json", &web]).exits(0).json()[0];
    assert_eq!((&own["generator"], &own["holder"]["pid"]), (&"web".into(), &web_pid.into()));
}
