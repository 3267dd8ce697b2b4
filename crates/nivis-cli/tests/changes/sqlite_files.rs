//! Copying, deleting, backing up and finding the files of a SQLite store.

use std::fs;
use std::path::Path;
use std::process::Command;

use nivis_testkit::{Installation, Node, Server, run};
use tempfile::tempdir;

use crate::assert_distinct;

const NIVIS: &str = env!("CARGO_BIN_EXE_nivis");
const CONFIG: &str = "store = 'sqlite:ids.db'
                      [generators.tickets]
                      kind = 'segment'
                      ordering = 'strict'";

fn sharing(other: &Installation) -> String {
    CONFIG.replace("ids.db", &other.folder().join("ids.db").to_string_lossy())
}

fn take(node: &Node, generator: &str, count: usize) -> Vec<String> {
    crate::take(node, generator, count).unwrap()
}

fn delete_log(of: &Installation) {
    for name in ["ids.db-wal", "ids.db-shm"] {
        fs::remove_file(of.folder().join(name)).unwrap();
    }
}

/// `nivis` with the installation's configuration, run from another folder.
fn from(folder: &Path, installed: &Installation, arguments: &[&str]) -> Command {
    let mut command = installed.command(arguments);
    command.arg("--config").arg(installed.folder().join("nivis.toml")).current_dir(folder);
    command
}

fn ticket_from(folder: &Path, installed: &Installation) -> String {
    run(&mut from(folder, installed, &["next", "tickets"])).unwrap().trim().to_owned()
}

#[test]
fn a_copy_of_the_one_file_continues_after_a_command_or_a_server() {
    let original = Installation::new(NIVIS, CONFIG);
    let next_in_a_copy = || {
        assert!(!original.folder().join("ids.db-wal").exists());
        let copy = Installation::new(NIVIS, CONFIG);
        fs::copy(original.folder().join("ids.db"), copy.folder().join("ids.db")).unwrap();
        copy.lines(&["next", "tickets"])
    };
    assert_eq!(original.lines(&["next", "tickets", "-n", "2"]), ["1", "2"]);
    assert_eq!(next_in_a_copy(), ["3"]);
    original.lines(&["counter", "raise", "tickets", "--to", "100"]);
    assert_eq!(next_in_a_copy(), ["100"]);
    let mut node = original.serve();
    assert_eq!(take(&node, "tickets", 1), ["100"]);
    assert!(node.stop().success());
    assert_eq!(next_in_a_copy(), ["101"]);
}

#[test]
fn deleting_the_log_under_a_server_repeats_nothing() {
    let installed = Installation::new(NIVIS, CONFIG);
    let first = installed.serve();
    let mut ids = [take(&first, "tickets", 10), take(&first, "snowflake", 10)].concat();
    delete_log(&installed);
    let second = installed.serve();
    for node in [&second, &first, &second, &first] {
        ids.extend([take(node, "tickets", 10), take(node, "snowflake", 10_000)].concat());
    }
    assert_distinct(&ids);
    assert_eq!(installed.json(&["workers"]).len(), 2);
    assert!(first.log().contains("was deleted while in use"), "{}", first.log());
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_log_deleted_under_the_last_release_stops_newcomers_until_it_has_ended() {
    let old = Installation::baseline(CONFIG);
    let mut node = old.serve();
    let mut ids = take(&node, "tickets", 10);
    delete_log(&old);
    let new = Installation::new(NIVIS, &sharing(&old).replace("ids.db", "ids.db?timeout=1s"));
    let refusal = run(&mut new.command(&["next", "tickets"])).unwrap_err();
    assert!(refusal.contains("stop it with SIGTERM"), "{refusal}");
    ids.extend(take(&node, "tickets", 10));
    assert!(node.stop().success());
    ids.extend(Installation::new(NIVIS, &sharing(&old)).lines(&["next", "tickets", "-n", "10"]));
    assert_distinct(&ids);
}

#[test]
#[ignore = "needs sqlite3; run scripts/test"]
fn the_documented_backup_is_whole_while_a_node_runs() {
    let installed = Installation::new(NIVIS, CONFIG);
    let mut node = installed.serve();
    let before = take(&node, "tickets", 10);
    let mut backup = Command::new("sqlite3");
    backup.args(["-readonly", "ids.db", ".timeout 10000", "VACUUM INTO 'backup.db'"]);
    let during = std::thread::scope(|scope| {
        let backup = scope.spawn(|| run(backup.current_dir(installed.folder())).unwrap());
        let mut ids = take(&node, "tickets", 1);
        while !backup.is_finished() {
            ids.extend(take(&node, "tickets", 1));
        }
        ids
    });
    let issued = [before, during.clone(), take(&node, "tickets", 10)].concat();
    node.signal(libc::SIGKILL);
    node.wait();

    let (backup, store) = (installed.folder().join("backup.db"), installed.folder().join("ids.db"));
    delete_log(&installed);
    fs::remove_file(&store).unwrap();
    fs::copy(backup, store).unwrap();
    let margin = (during.len() + 10).to_string();
    installed.lines(&["store", "recover", "--margin", &margin]);
    assert_distinct([issued, installed.lines(&["next", "tickets", "-n", "10"])].concat());
}

#[test]
fn one_configuration_names_one_store_from_every_folder() {
    let through_a_file = CONFIG.replace("store = 'sqlite:ids.db'", "store_file = 'url'");
    for config in [CONFIG, &through_a_file] {
        let installed =
            Installation::new(NIVIS, &format!("window_store = 'sqlite:w.db'\n{config}"));
        fs::write(installed.folder().join("url"), "sqlite:ids.db?timeout=30s\n").unwrap();
        let folders = [tempdir().unwrap(), tempdir().unwrap()];
        for (folder, expected) in folders.iter().zip(["1", "2"]) {
            assert_eq!(ticket_from(folder.path(), &installed), expected);
            run(&mut from(folder.path(), &installed, &["next", "snowflake"])).unwrap();
            assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
        }
        assert_eq!(installed.lines(&["next", "tickets"]), ["3"]);
    }
}

#[test]
fn a_flag_or_a_variable_starts_at_the_working_folder() {
    let (installed, folder) = (Installation::new(NIVIS, CONFIG), tempdir().unwrap());
    let next = || from(folder.path(), &installed, &["next", "tickets"]);
    run(next().args(["--store", "sqlite:flag.db"])).unwrap();
    run(next().env("NIVIS_STORE", "sqlite:variable.db")).unwrap();
    assert!(["flag.db", "variable.db"].iter().all(|name| folder.path().join(name).exists()));
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_store_that_the_last_release_made_in_the_working_folder_is_still_found() {
    let (old, new) = (Installation::baseline(CONFIG), Installation::new(NIVIS, CONFIG));
    let node = old.serve();
    assert_eq!(take(&node, "tickets", 1), ["1"]);
    let output = from(old.folder(), &new, &["next", "tickets"]).output().unwrap();
    assert_eq!(output.stdout, b"2\n");

    let warning = String::from_utf8(output.stderr).unwrap();
    let advised = warning.split('"').find(|part| part.starts_with("sqlite:/")).expect(&warning);
    let advised = Installation::new(NIVIS, &CONFIG.replace("sqlite:ids.db", advised));
    assert_eq!(advised.lines(&["next", "tickets"]), ["3"]);
    assert_eq!(take(&node, "tickets", 1), ["4"]);
}

#[test]
fn a_file_that_a_listing_made_from_a_third_folder_is_ignored() {
    let (service, installed) = (Installation::new(NIVIS, CONFIG), Installation::new(NIVIS, CONFIG));
    let (mut ids, third) = (service.lines(&["next", "tickets"]), tempdir().unwrap());
    for listing in [&["store", "info"][..], &["counter", "list"], &["workers"]] {
        run(&mut from(third.path(), &installed, listing)).unwrap();
        ids.push(ticket_from(service.folder(), &installed));
    }
    assert!(installed.folder().join("ids.db").exists());
    // The unused file is ignored in the working folder too.
    ids.push(ticket_from(installed.folder(), &service));
    assert_eq!(ids, ["1", "2", "3", "4", "5"]);
}

#[test]
fn two_stores_that_one_path_could_mean_are_refused() {
    let (kept, other) = (Installation::new(NIVIS, CONFIG), Installation::new(NIVIS, CONFIG));
    kept.lines(&["next", "tickets"]);
    let mut ids = other.lines(&["next", "tickets", "-n", "5"]);
    let refusal = run(&mut from(other.folder(), &kept, &["next", "tickets"])).unwrap_err();
    for installed in [&kept, &other] {
        let name = installed.folder().file_name().unwrap().to_string_lossy();
        assert!(refusal.contains(&format!("{name}/ids.db")), "{refusal}");
    }

    fs::write(kept.folder().join("nivis.toml"), sharing(&kept)).unwrap();
    kept.lines(&["counter", "raise", "tickets", "--to", "6"]);
    ids.extend([kept.folder(), other.folder()].map(|folder| ticket_from(folder, &kept)));
    assert_distinct(&ids);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_password_file_lies_beside_the_configuration_or_else_in_the_working_folder() {
    let (server, folder) = (Server::redis("requirepass hunter2"), tempdir().unwrap());
    let url = format!("{}?password_file=password", server.url());
    let installed = Installation::new(NIVIS, &CONFIG.replace("sqlite:ids.db", &url));
    fs::write(folder.path().join("password"), "hunter2").unwrap();
    assert_eq!(ticket_from(folder.path(), &installed), "1");
    fs::rename(folder.path().join("password"), installed.folder().join("password")).unwrap();
    assert_eq!(ticket_from(folder.path(), &installed), "2");
}
