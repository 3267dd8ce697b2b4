//! Pointing a node at the wrong store.

use nivis_testkit::{Installation, Server};

use crate::site::Site;
use crate::{assert_distinct, install, refusal};

fn id_of(host: &Installation) -> String {
    host.json(&["store", "info"])[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn making_a_store_is_said_once() {
    let site = Site::sqlite();
    let host = install(&site.url(), "");
    let said = || {
        let output = host.command(&["next", "segment"]).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    let first = said();
    assert!(first.contains("made a new store") && first.contains(&id_of(&host)), "{first}");
    assert_eq!(said(), "");
}

#[test]
fn store_id_refuses_another_store_and_an_empty_one_and_makes_nothing() {
    let (ours, other, empty) = (Site::sqlite(), Site::sqlite(), Site::sqlite());
    let config = format!("store_id = {:?}", id_of(&install(&ours.url(), "")));
    let mut ids = install(&ours.url(), &config).lines(&["next", "segment"]);

    let other_id = id_of(&install(&other.url(), ""));
    for kind in ["segment", "snowflake", "serial"] {
        let said = refusal(&install(&other.url(), &config), &["next", kind]);
        assert!(said.contains(&other_id) && said.contains("correct the store's URL"), "{said}");
        let said = refusal(&install(&empty.url(), &config), &["next", kind]);
        assert!(said.contains("has no id"), "{said}");
    }
    let Site::Sqlite(folder) = &empty else { unreachable!() };
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 0);
    let said = refusal(&install(&other.url(), &config), &["store", "recover", "--margin", "5"]);
    assert!(said.contains("another store"), "{said}");

    ids.extend(install(&ours.url(), &config).lines(&["next", "segment"]));
    assert_distinct(ids);
    let said = refusal(&install(&ours.url(), "store_id = 'abc'"), &["next"]);
    assert!(said.contains("16 hexadecimal digits"), "{said}");
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_store_that_was_emptied_with_no_node_running_is_refused_until_it_is_recovered() {
    let server = Server::redis("");
    let id = id_of(&install(server.url(), ""));
    let host = install(server.url(), &format!("store_id = {id:?}"));
    let issue =
        || ["segment", "serial"].map(|name| host.lines(&["next", name, "-n", "900"])).concat();
    let before = issue();
    server.redis_cli(&["FLUSHALL"]).unwrap();

    assert!(refusal(&host, &["next", "segment"]).contains("run `nivis store recover`"));
    host.lines(&["store", "recover", "--margin", "5000"]);
    assert_distinct([before, issue()].concat());
    assert_eq!(id_of(&host), id);
    assert!(refusal(&host, &["next"]).contains("start this generator after that"));
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_store_of_the_first_release_gains_an_id_quietly_and_still_serves_that_release() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}", site.url()));
    let node = old.serve();
    let mut ids = crate::take(&node, "segment", 10).unwrap();

    let output = install(&site.url(), "").command(&["next", "segment"]).output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "");
    ids.push(String::from_utf8(output.stdout).unwrap().trim().to_owned());
    let id = id_of(&install(&site.url(), ""));
    ids.extend(old.lines(&["next", "snowflake"]));
    ids.extend(crate::take(&node, "segment", 5000).unwrap());
    ids.extend(install(&site.url(), &format!("store_id = {id:?}")).lines(&["next", "snowflake"]));
    assert_distinct(ids);
}
