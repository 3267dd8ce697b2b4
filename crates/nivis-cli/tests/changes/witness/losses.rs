//! What a witness keeps besides grants, and losses at both ends.

use nivis_testkit::eventually;

use super::{Backup, Fleet, info, said, tie, wipe};
use crate::moving::issue;
use crate::site::Site;
use crate::{assert_distinct, install, refusal, take};

#[test]
fn a_raise_a_new_tag_an_ordering_and_a_definition_outlive_a_restore() {
    let (store, witness) = (Site::sqlite(), Site::sqlite());
    let with = |epoch: &str| {
        let generator =
            format!("[generators.events]\nkind = 'snowflake'\nepoch = '{epoch}T00:00:00Z'");
        install(&store.url(), &format!("witness = {:?}\n{generator}", witness.url()))
    };
    let host = with("2020-01-01");
    host.lines(&["next", "segment"]);
    host.lines(&["counter", "add", "tickets", "--ordering", "trend"]);
    let backup = Backup::of(&store);
    host.lines(&["counter", "raise", "segment", "--to", "50000"]);
    host.lines(&["counter", "add", "users", "--start", "900"]);
    host.lines(&["next", "events"]);
    host.lines(&["counter", "set-ordering", "tickets", "strict"]);

    backup.restore(&store);
    assert_eq!([(); 2].map(|()| host.lines(&["next", "tickets"])), [["1"], ["2"]]);
    assert!(refusal(&with("2021-01-01"), &["next", "events"]).contains("epoch"));
    assert_eq!(
        [host.lines(&["next", "segment"]), host.lines(&["next", "users"])],
        [["50000"], ["900"]]
    );
}

#[test]
fn a_counter_that_is_lowered_or_deleted_under_a_node_is_mended() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let node = fleet.host(&store, Some(&witness), "").serve();
    let next = || eventually("an ID", || take(&node, "strict", 5)).join(" ");
    assert_eq!(next(), "1 2 3 4 5");
    store.sqlite_connection().execute_batch("UPDATE nivis_counters SET next_value = 2").unwrap();
    assert_eq!(next(), "7 8 9 10 11");
    store.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap();
    assert_eq!(next(), "12 13 14 15 16");
    eventually("the metric", || {
        let page = node.get("/metrics").body;
        let is_zero = page.contains("nivis_losses_mended_total{end=\"store\"} 0");
        if is_zero { Err(page) } else { Ok(()) }
    });
    assert!(node.log().contains("has lost writes"));
}

#[test]
fn a_counter_whose_maker_never_told_the_witness_comes_back_too() {
    let (store, witness) = (Site::sqlite(), Site::sqlite());
    let nivis = nivis::Nivis::builder().store(&store.url()).witness(&witness.url()).open().unwrap();
    let ids = nivis.segment("segment").unwrap();
    let made = nivis::store::open(&store.url()).unwrap();
    made.create_counter(nivis::CounterKind::Segment, "segment", 1, 1000).unwrap();
    // This reads and marks the counter, and takes nothing from it.
    assert!(ids.block(i64::MAX.unsigned_abs()).is_err());
    store.sqlite_connection().execute_batch("DELETE FROM nivis_counters").unwrap();
    assert_eq!(eventually("an ID", || ids.next_id()), 1);
}

#[test]
fn after_a_sync_the_other_end_may_forget_idle_counters_included() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let host = fleet.host(&store, Some(&witness), "");
    let mut ids = issue(&host);
    let (tied, backup) = (fleet.host(&store, Some(&witness), &tie(&host)), Backup::of(&witness));
    ids.extend(issue(&host));

    for lose in [&(|| backup.restore(&witness)) as &dyn Fn(), &|| wipe(&witness)] {
        lose();
        let report = host.lines(&["doctor"]).join("\n");
        assert!(report.contains("the witness has lost writes"), "{report}");
        assert_eq!(host.lines(&["store", "sync"])[0], "the witness had lost writes");
        assert_eq!(info(&host)["witness"]["last_loss"]["end"], "witness");
        assert!(!host.lines(&["doctor"]).join("\n").contains("has lost writes"));
        wipe(&store);
        ids.extend(issue(&tied));
    }
    assert_distinct(ids);
}

#[test]
fn a_running_node_stops_when_both_ends_go_back_and_resumes_after_a_recovery() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let host = fleet.host(&store, Some(&witness), "");
    let mut ids = host.lines(&["next", "strict"]);
    let backups = [&store, &witness].map(|site| (site, Backup::of(site)));
    let node = host.serve();
    ids.extend(take(&node, "strict", 50).unwrap());
    let trend = host.lines(&["next", "trend", "-n", "50"]);
    // The node is stopped while both stores are locked, so that it holds neither lock.
    store.while_frozen(|| witness.while_frozen(|| node.signal(libc::SIGSTOP)));
    backups.iter().for_each(|(site, backup)| backup.restore(site));
    node.signal(libc::SIGCONT);

    eventually("the mark", || info(&host)["marks"]["lost_writes"].as_str().map(drop).ok_or("none"));
    assert!(refusal(&host, &["next", "trend"]).contains("run `nivis store recover`"));
    host.lines(&["store", "recover", "--margin", "1000"]);
    ids.extend(eventually("an ID", || take(&node, "strict", 50)));
    assert_distinct(ids);
    assert_distinct([trend, host.lines(&["next", "trend", "-n", "50"])].concat());
}

#[test]
fn with_both_ends_emptied_store_id_refuses_and_a_recovery_brings_both_back() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let host = fleet.host(&store, Some(&witness), "");
    let tied = fleet.host(&store, Some(&witness), &tie(&host));
    let mut ids = tied.lines(&["next", "strict", "-n", "50"]);
    [&store, &witness].into_iter().for_each(wipe);
    assert!(refusal(&tied, &["next", "strict"]).contains("run `nivis store recover`"));
    tied.lines(&["store", "recover", "--margin", "1000"]);

    // The witness keeps the margin too, for a counter that neither end knows yet.
    wipe(&store);
    ids.extend(tied.lines(&["next", "strict", "-n", "50"]));
    wipe(&store);
    assert_eq!(tied.lines(&["next", "strict"]), ["1051"], "the margin is added once");
    assert_distinct(ids);
}

#[test]
fn an_emptied_region_comes_back_as_that_region() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let region = "region = { index = 1, count = 2 }";
    let host = fleet.host(&store, Some(&witness), region);
    assert_eq!(host.lines(&["next", "strict", "-n", "2"]), ["1", "3"]);
    let tie = tie(&host);
    wipe(&store);
    assert!(
        refusal(&fleet.host(&store, Some(&witness), &tie), &["next"]).contains("is region 1/2")
    );
    let tied = fleet.host(&store, Some(&witness), &format!("{tie}\n{region}"));
    assert_eq!(tied.lines(&["next", "strict", "-n", "2"]), ["5", "7"]);
    assert_eq!(said(&tied, &["next", "strict"]), "");
}
