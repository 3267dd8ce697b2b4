//! Adding, replacing and removing a witness, and moving a store that has one.

use nivis_testkit::{Installation, eventually};

use super::{Backup, Fleet, info, said, tie, wipe};
use crate::moving::{Busy, issue};
use crate::site::Site;
use crate::{assert_distinct, refusal, take};

/// Waits until a running node refuses a strict counter, and gives its reason.
fn strict_refusal(busy: &Busy) -> String {
    eventually("a refusal", || take(&busy.node, "strict", 1).map_or_else(Ok, Err))
}

crate::on_every_store!(a_witness_of_any_kind_added_under_load_rebuilds_the_store);

fn a_witness_of_any_kind_added_under_load_rebuilds_the_store(witness: &Site) {
    let (fleet, store) = (Fleet::new(), Site::sqlite());
    let plain = fleet.host(&store, None, "");
    let busy = Busy::start(&plain);
    plain.lines(&["counter", "add", "idle", "--start", "700", "--increment", "2", "--step", "9"]);

    let witnessed = fleet.host(&store, Some(witness), "");
    assert!(refusal(&witnessed, &["next"]).contains("add it with `nivis store sync`"));
    let advice = witnessed.lines(&["store", "sync"]);
    assert!(strict_refusal(&busy).contains("give this node the same `witness`"));
    assert!(refusal(&plain, &["next"]).contains("give this node the same `witness`"));
    assert_eq!(info(&witnessed)["format"], 2);
    assert_eq!(info(&plain)["witness"]["problem"], "this configuration has no `witness`");
    let mut ids = busy.finish();

    wipe(&store);
    let tied = fleet.host(&store, Some(witness), advice.last().unwrap());
    assert!(said(&tied, &["next", "strict"]).contains("has lost writes"));
    ids.extend(issue(&tied));
    assert_distinct(ids);
    assert_eq!(tied.lines(&["next", "idle", "-n", "2"]), ["700", "702"]);
    assert_eq!(info(&tied)["witness"]["last_loss"]["end"], "store");
}

#[test]
fn a_new_store_gets_its_witness_unasked() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let host = fleet.host(&store, Some(&witness), "");
    assert_eq!(host.lines(&["next", "strict", "-n", "2"]), ["1", "2"]);
    assert_eq!(said(&host, &["next", "strict"]), "");
    assert_eq!(info(&host)["witness"]["problem"], serde_json::Value::Null);
    let level = "both are level, after 0 changes to the store and 0 to the witness";
    assert_eq!(host.lines(&["store", "sync"]), [level]);
    assert_eq!(host.lines(&["next", "strict"]), ["4"]);
}

#[test]
fn a_replaced_witness_serves_nobody_and_the_new_one_knows_everything() {
    let (fleet, store) = (Fleet::new(), Site::sqlite());
    let (old, new) = (Site::sqlite(), Site::sqlite());
    let before = fleet.host(&store, Some(&old), "");
    let busy = Busy::start(&before);
    let (after, backup) = (fleet.host(&store, Some(&new), &tie(&before)), Backup::of(&store));

    for command in [&["next"][..], &["store", "sync"]] {
        assert!(refusal(&after, command).contains("run `nivis store sync --replace`"));
    }
    assert!(!said(&after, &["store", "sync", "--replace"]).contains("lost writes"));
    assert!(strict_refusal(&busy).contains("correct `witness`"));
    assert!(refusal(&before, &["next"]).contains("correct `witness`"));
    let mut ids = busy.finish();
    ids.extend(issue(&after));

    // The store now names the old witness again, and the new one knows better.
    backup.restore(&store);
    ids.extend(issue(&after));
    assert!(refusal(&before, &["next"]).contains("correct `witness`"));

    // Having refused a node, the old witness neither serves an older store nor rebuilds an empty one.
    let straggler = fleet.host(&store, Some(&old), &tie(&after));
    backup.restore(&store);
    assert!(refusal(&straggler, &["next"]).contains("the one that took its place"));
    wipe(&store);
    assert!(refusal(&straggler, &["next"]).contains("has no id"));
    assert!(refusal(&before, &["next"]).contains("was given up"));
    ids.extend(issue(&after));
    assert_distinct(ids);
}

#[test]
fn a_node_that_beats_as_the_witness_is_replaced_causes_no_alarm() {
    let (fleet, store) = (Fleet::new(), Site::sqlite());
    let (old, new) = (Site::sqlite(), Site::sqlite());
    issue(&fleet.host(&store, Some(&old), ""));
    let after = fleet.host(&store, Some(&new), "");
    let (node, witness) = (store.sqlite_connection(), nivis::store::open(&new.url()).unwrap());
    // The beat lands after the command has read the tallies, and before it can write to the store.
    let beat = "BEGIN IMMEDIATE; UPDATE nivis_records \
                SET body = json_set(body, '$.beat', 1000, '$.witnessed', 1000) WHERE name = 'tally'";
    node.execute_batch(beat).unwrap();
    assert_eq!(node.changes(), 1);
    let log = std::thread::scope(|scope| {
        let replacing = scope.spawn(|| said(&after, &["store", "sync", "--replace"]));
        eventually("the new head", || witness.read("witness", "main").unwrap().ok_or("absent"));
        node.execute_batch("COMMIT").unwrap();
        replacing.join().unwrap()
    });
    assert!(!log.contains("lost writes"), "{log}");
    assert_eq!(said(&after, &["next", "strict"]), "");
    assert_eq!(info(&after)["witness"]["last_loss"], serde_json::Value::Null);
}

#[test]
fn a_replaced_witness_that_is_begun_afresh_does_not_shut_out_its_successor() {
    let (fleet, store) = (Fleet::new(), Site::sqlite());
    let (old, new) = (Site::sqlite(), Site::sqlite());
    let (before, after) = (fleet.host(&store, Some(&old), ""), fleet.host(&store, Some(&new), ""));
    let mut ids = issue(&before);
    let backup = Backup::of(&store);
    after.lines(&["store", "sync", "--replace"]);
    ids.extend(issue(&after));

    backup.restore(&store);
    wipe(&old);
    before.lines(&["store", "sync"]);
    ids.extend(issue(&after));
    assert!(refusal(&before, &["next"]).contains("correct `witness`"));
    assert_distinct(ids);
}

#[test]
fn a_witness_is_known_again_at_its_new_address() {
    let (fleet, store) = (Fleet::new(), Site::sqlite());
    let (old, new) = (Site::sqlite(), Site::sqlite());
    let mut ids = issue(&fleet.host(&store, Some(&old), ""));
    Backup::of(&old).put_in_place_of(&new);
    let host = fleet.host(&store, Some(&new), "");
    ids.extend(issue(&host));
    wipe(&new);
    ids.extend(issue(&host));
    assert_distinct(ids);
}

#[test]
fn a_removal_mends_a_store_that_has_gone_back_to_before_it_had_the_witness() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let (witnessed, plain) = (fleet.host(&store, Some(&witness), ""), fleet.host(&store, None, ""));
    let mut ids = issue(&plain);
    let backup = Backup::of(&store);
    witnessed.lines(&["store", "sync"]);
    ids.extend(issue(&witnessed));
    backup.restore(&store);
    witnessed.lines(&["store", "sync", "--remove"]);
    ids.extend(issue(&plain));
    assert_distinct(ids);
}

#[test]
fn both_ends_of_a_split_into_regions_are_rebuilt_before_any_node_has_used_them() {
    let [old, east, west, windows, witness, its_witness] = [(); 6].map(|()| Site::sqlite());
    let (fleet, window_store) = (Fleet::new(), format!("window_store = {:?}", windows.url()));
    let before = fleet.host(&old, Some(&witness), &window_store);
    let mut ids = issue(&before);
    let (id, file) = (tie(&before), before.folder().join("export"));
    let file = file.to_str().unwrap();
    before.lines(&["store", "move", "--to", &east.url(), "--region", "0/2", "--export", file]);
    let region = |index| format!("region = {{ index = {index}, count = 2 }}");
    let peer = fleet.host(&west, Some(&its_witness), &region(1));
    peer.lines(&["store", "import", file]);
    let its_id = tie(&peer);

    [&east, &west].into_iter().for_each(wipe);
    ids.extend(issue(&fleet.host(&east, Some(&witness), &format!("{id}\n{}", region(0)))));
    ids.extend(issue(&fleet.host(&west, Some(&its_witness), &format!("{its_id}\n{}", region(1)))));
    assert_distinct(ids);
}

#[test]
fn removing_a_witness_first_mends_the_store_and_it_can_be_added_again() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let (witnessed, plain) = (fleet.host(&store, Some(&witness), ""), fleet.host(&store, None, ""));
    let mut ids = issue(&witnessed);
    let backup = Backup::of(&store);
    ids.extend(issue(&witnessed));
    backup.restore(&store);

    assert_eq!(
        witnessed.lines(&["store", "sync", "--remove"])[0],
        "the store no longer has a witness"
    );
    assert_eq!(witnessed.lines(&["store", "sync", "--remove"])[0], "the store has no witness");
    assert_eq!((&info(&plain)["format"], info(&plain)["witness"].is_null()), (&1.into(), true));
    assert!(refusal(&witnessed, &["next"]).contains("or remove `witness`"));
    ids.extend(issue(&plain));

    witnessed.lines(&["store", "sync"]);
    backup.restore(&store);
    ids.extend(issue(&witnessed));
    assert_distinct(ids);
}

#[test]
fn a_dead_witness_is_removed_without_it() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let (witnessed, plain) = (fleet.host(&store, Some(&witness), ""), fleet.host(&store, None, ""));
    let mut ids = issue(&witnessed);
    plain.lines(&["store", "sync", "--remove"]);
    ids.extend(issue(&plain));
    assert!(refusal(&witnessed, &["next"]).contains("has no witness"));
    assert_distinct(ids);
}

#[test]
fn a_store_that_goes_back_to_before_the_removal_is_recovered_as_advised() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let (witnessed, plain) = (fleet.host(&store, Some(&witness), ""), fleet.host(&store, None, ""));
    let mut ids = witnessed.lines(&["next", "strict"]);
    let backup = Backup::of(&store);
    witnessed.lines(&["store", "sync", "--remove"]);
    ids.extend(plain.lines(&["next", "strict", "-n", "50"]));
    backup.restore(&store);

    assert!(refusal(&plain, &["next", "strict"]).contains("has the witness"));
    assert!(refusal(&witnessed, &["next", "strict"]).contains("and then `nivis store recover`"));
    plain.lines(&["store", "sync", "--remove"]);
    plain.lines(&["store", "recover", "--margin", "100"]);
    ids.extend(plain.lines(&["next", "strict", "-n", "50"]));
    assert_distinct(ids);
}

#[test]
fn a_move_hands_the_witness_on_and_a_restored_old_store_stays_sealed() {
    let (fleet, witness) = (Fleet::new(), Site::sqlite());
    let (old, new, windows) = (Site::sqlite(), Site::sqlite(), Site::sqlite());
    let window_store = format!("window_store = {:?}", windows.url());
    let before = fleet.host(&old, Some(&witness), &window_store);
    let mut ids = issue(&before);
    let (tie, backups) = (tie(&before), [&old, &windows].map(|site| (site, Backup::of(site))));
    ids.extend(issue(&before));
    backups.iter().for_each(|(site, backup)| backup.restore(site));

    let (order, to) = (["store", "move", "--to"], new.url());
    let order = [&order[..], &[&to]].concat();
    assert!(refusal(&fleet.host(&old, None, &window_store), &order).contains("has the witness"));
    assert!(refusal(&before, &["store", "move", "--to", &witness.url()]).contains("has been used"));
    before.lines(&order);
    assert!(refusal(&fleet.host(&new, None, ""), &["next"]).contains("has the witness"));
    let after = fleet.host(&new, Some(&witness), &tie);
    assert_eq!(said(&after, &["next", "strict"]), "");
    ids.extend(issue(&after));

    backups[0].1.put_in_place_of(&old);
    assert!(refusal(&before, &["next", "strict"]).contains(&format!("has moved to {to}")));
    wipe(&new);
    ids.extend(issue(&after));
    assert_distinct(ids);
}

#[test]
fn a_window_store_is_changed_as_advised() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let windows = Site::sqlite();
    let window_store = format!("window_store = {:?}", windows.url());
    let before = fleet.host(&store, Some(&witness), "");
    let mut ids = issue(&before);
    let (after, adopt) =
        (fleet.host(&store, Some(&witness), &window_store), ["workers", "--adopt-window-store"]);
    assert!(refusal(&after, &adopt).contains("run `nivis store sync --remove`"));

    before.lines(&["store", "sync", "--remove"]);
    fleet.host(&store, None, &window_store).lines(&adopt);
    after.lines(&["store", "sync"]);
    ids.extend(issue(&after));
    wipe(&windows);
    ids.extend(issue(&after));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_first_release_must_have_stopped_and_is_kept_out_until_the_witness_is_removed() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let old = Installation::baseline(&format!("store = {:?}\n{}", store.url(), fleet.generators));
    let mut ids = issue(&old);
    let witnessed = fleet.host(&store, Some(&witness), "");
    assert!(refusal(&witnessed, &["store", "sync"]).contains("add `--writers-stopped`"));
    ids.extend(issue(&old));

    witnessed.lines(&["store", "sync", "--writers-stopped"]);
    assert!(refusal(&old, &["next", "strict"]).contains("upgrade nivis"));
    let mistaken = Installation::baseline(&format!("store = {:?}", witness.url()));
    assert!(refusal(&mistaken, &["next", "segment"]).contains("upgrade nivis"));
    let tied = fleet.host(&store, Some(&witness), &tie(&witnessed));
    wipe(&store);
    ids.extend(issue(&tied));
    tied.lines(&["store", "sync", "--remove"]);
    ids.extend(issue(&old));
    assert_distinct(ids);
}
