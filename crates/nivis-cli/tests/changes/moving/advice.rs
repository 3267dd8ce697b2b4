//! Doing what a move prints, and what its refusals of a region say.

use std::fs;

use nivis_testkit::{Installation, Server, eventually, run};

use super::{Busy, config, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, doctor, install, refusal};

/// A node in another folder, with the lines that a move printed.
fn advised(printed: &str, config: &str) -> Installation {
    let lines: Vec<_> = printed.lines().filter(|line| line.starts_with("store")).collect();
    assert_eq!(lines.len(), 2, "{printed}");
    Installation::new(env!("CARGO_BIN_EXE_nivis"), &format!("{}\n{config}", lines.join("\n")))
}

fn in_region(index: u64, count: u64, config: &str) -> String {
    format!("region = {{ index = {index}, count = {count} }}\n{config}")
}

fn to_region(host: &Installation, to: &Site, region: &str) -> Result<String, String> {
    let arguments = ["store", "move", "--to", &to.url(), "--region", region, "--export", "file"];
    run(&mut host.command(&arguments))
}

#[test]
fn the_printed_lines_name_a_relative_target_from_any_folder() {
    let (old, config) = (Site::sqlite(), config());
    let host = install(&old.url(), &config);
    let busy = Busy::start(&host);
    let printed = move_to(&host, "sqlite:new.db?timeout=20s");
    assert!(printed.contains("/new.db?timeout=20s\""), "{printed}");
    let tie = printed.lines().find(|line| line.starts_with("store_id = ")).unwrap();
    assert!(refusal(&host, &["next"]).contains(tie));
    assert_distinct([issue(&advised(&printed, &config)), busy.finish()].concat());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn the_target_is_named_with_its_options_and_without_its_password() {
    let (old, new, config) = (Site::sqlite(), Server::redis("requirepass hunter2"), config());
    let host = install(&old.url(), &config);
    let ids = issue(&host);
    let printed = move_to(&host, &format!("{}?password=hunter2&prefix=shop", new.url()));
    for said in [printed, host.lines(&["store", "info"]).concat(), refusal(&host, &["next"])] {
        assert!(said.contains("?prefix=shop") && !said.contains("hunter2"), "{said}");
    }
    fs::write(host.folder().join("secret"), "hunter2").unwrap();
    let printed = move_to(&host, &format!("{}?password_file=secret&prefix=shop", new.url()));
    assert_distinct([ids, issue(&advised(&printed, &config))].concat());
}

#[test]
fn a_region_that_leaves_a_generator_or_a_tag_nothing_is_refused_before_the_seal() {
    let [old, new] = [(); 2].map(|()| Site::sqlite());
    let config = "[generators.small]\nkind = 'snowflake'\nlayout = 'time:41,worker:2,sequence:12'";
    let host = install(&old.url(), config);
    host.lines(&["counter", "add", "odd", "--increment", "2", "--offset", "1"]);
    let issue = |host: &Installation| {
        ["small", "odd"].map(|name| host.lines(&["next", name, "-n", "9"])).concat()
    };
    let mut ids = Vec::new();
    for (region, culprit) in [("0/5", "\"small\""), ("0/2", "odd\"")] {
        ids.extend(issue(&host));
        let said = to_region(&host, &new, region).unwrap_err();
        assert!(said.contains(culprit) && said.contains("another count"), "{said}");
    }
    let printed = to_region(&host, &new, "0/3").unwrap();
    let heir = advised(&printed, &in_region(0, 3, config));
    doctor::passes(&heir);
    assert_distinct([ids, issue(&heir)].concat());
}

#[test]
fn doctor_fails_for_an_imported_tag_that_has_no_value_in_the_region() {
    let [old, new, peer] = [(); 3].map(|()| Site::sqlite());
    let host = install(&old.url(), "");
    host.lines(&["counter", "add", "odd", "--increment", "2", "--offset", "1"]);
    to_region(&host, &new, "1/2").unwrap();
    let peer = install(&peer.url(), &in_region(0, 2, ""));
    peer.lines(&["store", "import", host.folder().join("file").to_str().unwrap()]);
    refusal(&peer, &["next", "odd"]);
    doctor::fails(&peer, &["\"odd\"", "none of those"]);
}

#[test]
fn an_emptied_peer_imports_again_and_is_then_recovered() {
    let ([old, new], config) = ([(); 2].map(|()| Site::sqlite()), config());
    let host = install(&old.url(), &config);
    let issue = |host: &Installation, count| {
        let serials = host.lines(&["next", "invoices", "--key", "UK", "-n", count]);
        [host.lines(&["next", "strict", "-n", count]), serials].concat()
    };
    let mut ids = issue(&host, "1000");
    to_region(&host, &new, "0/3").unwrap();
    let file = host.folder().join("file");
    let import = ["store", "import", file.to_str().unwrap()];
    for (index, is_running) in [(1, false), (2, true)] {
        let site = Site::sqlite();
        let peer = install(&site.url(), &in_region(index, 3, &config));
        peer.lines(&import);
        ids.extend(issue(&peer, "10"));
        let id_of = |host: &Installation| host.json(&["store", "info"])[0]["id"].to_string();
        let tied = |id: &str| {
            install(&site.url(), &format!("store_id = {id}\n{}", in_region(index, 3, &config)))
        };
        let id = id_of(&peer);
        let node = is_running.then(|| peer.serve());
        let emptying = "DELETE FROM nivis_records; DELETE FROM nivis_counters";
        site.sqlite_connection()
            .execute_batch(&format!("BEGIN IMMEDIATE; {emptying}; COMMIT"))
            .unwrap();
        if node.is_some() {
            let sql = "SELECT 1 FROM nivis_records WHERE name = 'standing' AND body LIKE '%lost%'";
            eventually("the mark", || site.sqlite_connection().query_row(sql, [], |_| Ok(())));
        } else {
            assert!(refusal(&tied(&id), &import).contains("store_id"));
        }
        peer.lines(&import);
        let peer = tied(&id_of(&peer));
        peer.lines(&["store", "recover", "--margin", "100"]);
        ids.extend(issue(&peer, "10"));
    }
    assert_distinct(ids);
}
