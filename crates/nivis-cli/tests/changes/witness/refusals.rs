//! Stores that cannot be a pair, and those that can only as one.

use nivis_testkit::Server;

use super::{Fleet, info, said, tie, wipe};
use crate::moving::issue;
use crate::site::Site;
use crate::{assert_distinct, install, refusal};

#[test]
fn an_empty_store_is_rebuilt_only_with_the_store_id_that_the_refusal_gives() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let host = fleet.host(&store, Some(&witness), "");
    let mut ids = issue(&host);
    let tie = tie(&host);
    wipe(&store);

    assert!(info(&host)["id"].is_null());
    // Without the witness, looking gives the store a new identity.
    assert!(info(&fleet.host(&store, None, ""))["id"].is_string());
    for command in [&["next"][..], &["store", "sync"], &["store", "recover", "--margin", "5"]] {
        assert!(refusal(&host, command).contains(&format!("set {tie} to have it rebuilt")));
    }
    let other = fleet.host(&store, Some(&witness), "store_id = '0123456789abcdef'");
    assert!(refusal(&other, &["next"]).contains("it is another store"));
    let tied = fleet.host(&store, Some(&witness), &tie);
    assert!(tied.lines(&["doctor"]).join("\n").contains("the store has lost writes"));
    ids.extend(issue(&tied));
    assert_distinct(ids);
}

#[test]
fn a_witness_is_a_store_of_its_own_and_serves_one_store() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let (other, windows) = (Site::sqlite(), Site::sqlite());
    let in_use = "is itself in use as a store";
    assert!(refusal(&fleet.host(&store, Some(&store), ""), &["next"]).contains(in_use));
    fleet.host(&other, None, "").lines(&["next"]);
    assert!(refusal(&fleet.host(&store, Some(&other), ""), &["next"]).contains(in_use));

    let host = fleet.host(&store, Some(&witness), "");
    let mut ids = issue(&host);
    for command in [&["next"][..], &["store", "sync"], &["store", "sync", "--replace"]] {
        let said = refusal(&fleet.host(&other, Some(&witness), ""), command);
        assert!(said.contains("each store needs a witness of its own"), "{said}");
    }
    let swapped = fleet.host(&witness, Some(&store), "");
    assert!(refusal(&swapped, &["next"]).contains("name it as `witness`"));
    assert!(info(&swapped)["id"].is_null());
    let as_windows = fleet.host(&windows, None, &format!("window_store = {:?}", witness.url()));
    assert!(refusal(&as_windows, &["next"]).contains("is the witness of another store"));
    assert!(refusal(&fleet.host(&other, None, ""), &["store", "sync"]).contains("set `witness`"));

    wipe(&witness);
    ids.extend(issue(&host));
    assert_distinct(ids);
}

#[test]
fn a_mistyped_window_store_is_not_paired() {
    let [store, witness, windows, mistyped] = [(); 4].map(|()| Site::sqlite());
    let (fleet, line) = (Fleet::new(), |site: &Site| format!("window_store = {:?}", site.url()));
    let mut ids = issue(&fleet.host(&store, None, &line(&windows)));
    let said = refusal(&fleet.host(&store, Some(&witness), &line(&mistyped)), &["store", "sync"]);
    assert!(said.contains("correct `window_store`"), "{said}");
    let host = fleet.host(&store, Some(&witness), &line(&windows));
    host.lines(&["store", "sync"]);
    wipe(&windows);
    ids.extend(issue(&host));
    assert_distinct(ids);
}

#[test]
fn a_window_store_that_is_the_main_store_is_paired_once() {
    let (fleet, store, witness) = (Fleet::new(), Site::sqlite(), Site::sqlite());
    let twice = format!("window_store = {:?}", store.url());
    let host = fleet.host(&store, Some(&witness), &twice);
    let mut ids = issue(&host);
    host.lines(&["store", "sync"]);
    let tied = fleet.host(&store, Some(&witness), &format!("{twice}\n{}", tie(&host)));
    wipe(&store);
    ids.extend(issue(&tied));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_lossy_store_is_accepted_beside_a_durable_one_only() {
    let lossy = [(); 3].map(|()| Site::Redis(Server::redis("appendonly no")));
    let (fleet, durable) = (Fleet::new(), [(); 2].map(|()| Site::sqlite()));
    assert!(refusal(&fleet.host(&lossy[0], None, ""), &["next"]).contains("a durable `witness`"));
    let both = fleet.host(&lossy[0], Some(&lossy[1]), "");
    assert!(refusal(&both, &["next"]).contains("which would repeat IDs"));
    assert!(refusal(&both, &["doctor"]).contains("appendonly"));

    for (store, witness, end) in [(&lossy[0], &durable[0], 0), (&durable[1], &lossy[2], 2)] {
        let host = fleet.host(store, Some(witness), "");
        assert!(said(&host, &["next"]).contains("makes up for"));
        assert!(host.lines(&["doctor"]).join("\n").contains("covers it"));
        let (tied, mut ids) = (fleet.host(store, Some(witness), &tie(&host)), issue(&host));
        lossy[end].server().unwrap().restart();
        ids.extend(issue(&tied));
        assert_distinct(ids);
    }
    let host = fleet.host(&lossy[0], Some(&durable[0]), "");
    assert!(said(&host, &["store", "sync", "--remove"]).contains("nodes will now refuse it"));
}

#[test]
fn the_url_can_be_kept_out_of_the_file_and_is_relative_to_it() {
    let store = Site::sqlite();
    let host = install(&store.url(), "witness_file = 'witness.url'");
    std::fs::write(host.folder().join("witness.url"), "\u{feff}sqlite:witness.db\r\n").unwrap();
    let config = host.folder().join("nivis.toml");
    let elsewhere = install(&store.url(), "");
    let next = ["next", "segment", "--config", config.to_str().unwrap()];
    assert_eq!(elsewhere.lines(&next), ["1"]);
    assert!(host.folder().join("witness.db").exists());

    let by_variable = install(&store.url(), "witness_env = 'WITNESS'");
    let url = format!("sqlite:{}/witness.db", host.folder().display());
    let next = nivis_testkit::run(by_variable.command(&["next", "segment"]).env("WITNESS", url));
    assert_eq!(next.unwrap().trim(), "1001");
}
