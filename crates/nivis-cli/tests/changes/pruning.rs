//! A pruned period stays closed: on every store, after a loss or a move, and to the last release.

use nivis_testkit::Installation;

use crate::site::Site;
use crate::{install, on_every_store, refusal, take};

const SERIAL: &str = "[generators.ids]\nkind = 'serial'\npattern = 'A{yyyy}-{key}-{seq:3}'\n";
const PRUNE: [&str; 6] = ["counter", "prune", "ids", "--before", "2025-06-30", "--writers-stopped"];

fn host(store: &Site, more: &str) -> Installation {
    install(&store.url(), &format!("{more}\n{SERIAL}max_backdate = '18000d'"))
}

fn dated(date: &str) -> [&str; 6] {
    ["next", "ids", "--key", "UK", "--date", date]
}

#[track_caller]
fn assert_closed(said: &str) {
    assert!(said.contains("closed for good; use a date from 2025-01-01"), "{said}");
}

on_every_store!(beside_a_running_node_and_through_a_move);
fn beside_a_running_node_and_through_a_move(site: &Site) {
    let old = host(site, "");
    let node = old.serve();
    for call in
        ["UK&date=2023-01-01", "UK&date=2024-12-31", "DE&date=2024-01-01", "UK&date=2025-01-01"]
    {
        take(&node, &format!("ids?key={call}"), 2).unwrap();
    }
    assert_eq!(
        old.lines(&PRUNE),
        ["closed the periods of ids before 2025-01-01, and removed 3 counters"]
    );
    assert_closed(&take(&node, "ids?key=UK&date=2024-12-31", 1).unwrap_err());
    assert_eq!(take(&node, "ids?key=UK&date=2025-01-01", 1).unwrap(), ["A2025-UK-003"]);
    assert_eq!(old.json(&["counter", "list"]).len(), 1);
    drop(node);

    let target = Site::sqlite();
    old.lines(&["store", "move", "--to", &target.url()]);
    let new = host(&target, "");
    assert_closed(&refusal(&new, &dated("2024-12-31")));
    assert_eq!(new.lines(&dated("2025-01-01")), ["A2025-UK-004"]);
    assert_eq!(new.json(&["store", "info"])[0]["format"], 2);
}

#[test]
fn through_the_loss_of_either_the_store_or_its_witness() {
    let [store, witness] = [(); 2].map(|()| Site::sqlite());
    let paired = format!("witness = {:?}", witness.url());
    let first = host(&store, &paired);
    for date in ["2024-12-31", "2025-01-01"] {
        first.lines(&dated(date));
    }
    first.lines(&PRUNE);
    let count = "SELECT COUNT(*) FROM nivis_records WHERE name LIKE '%A2024%'";
    let left =
        |site: &Site| site.sqlite_connection().query_row(count, [], |row| row.get::<_, i64>(0));
    assert_eq!([&store, &witness].map(|site| left(site).unwrap()), [0; 2]);

    let id = first.json(&["store", "info"])[0]["id"].clone();
    let tied = host(&store, &format!("{paired}\nstore_id = {id}"));
    for (round, lost) in [&store, &witness, &store].into_iter().enumerate() {
        let wipe = "DELETE FROM nivis_records; DELETE FROM nivis_counters";
        lost.sqlite_connection().execute_batch(wipe).unwrap();
        assert_closed(&refusal(&tied, &dated("2024-12-31")));
        assert_eq!(tied.lines(&dated("2025-01-01")), [format!("A2025-UK-00{}", round + 2)]);
    }
    tied.lines(&["store", "sync", "--remove"]);
    let alone = host(&store, "");
    assert_closed(&refusal(&alone, &dated("2024-12-31")));
    assert_eq!(alone.json(&["store", "info"])[0]["format"], 2);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_last_release_must_have_stopped_and_does_not_start_again() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}\n{SERIAL}", site.url()));
    let (new, next) = (host(&site, ""), ["next", "ids", "--key", "UK"]);
    old.lines(&next);
    assert!(refusal(&new, &PRUNE[..5]).contains("--writers-stopped"));
    old.lines(&next);
    new.lines(&PRUNE);
    assert!(refusal(&old, &next).contains("format 2"));
}
