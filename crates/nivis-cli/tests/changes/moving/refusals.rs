//! Moves that must not happen, and what may not be done to either end of one.

use std::time::{Duration, Instant};

use nivis::{Builder, Move, Stage};
use nivis_testkit::{Installation, SQL_PASSWORD, Server, eventually, run};
use serde_json::Value;

use super::{Busy, config, contents, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, install, refusal, take};

fn refused(host: &Installation, to: &str) -> String {
    refusal(host, &["store", "move", "--to", to])
}

fn is_untouched(site: &Site) -> bool {
    let Site::Sqlite(folder) = site else { unreachable!() };
    std::fs::read_dir(folder).unwrap().count() == 0
}

#[test]
fn a_target_must_be_another_store_and_unused() {
    let [old, used, watched, known] = [(); 4].map(|()| Site::sqlite());
    let config = config();
    let host = install(&old.url(), &config);
    assert!(refused(&host, &known.url()).contains("holds nothing to move"));
    assert!(is_untouched(&old) && is_untouched(&known));
    let mut ids = issue(&host);

    assert!(refused(&host, &old.url()).contains("is the store that is to be moved"));
    install(&used.url(), "").lines(&["next"]);
    assert!(refused(&host, &used.url()).contains("has been used"));
    let idle = nivis::Nivis::open(&watched.url()).unwrap();
    eventually("a pulse", || idle.store().unwrap().list("pulses").unwrap().pop().ok_or(()));
    assert!(refused(&host, &watched.url()).contains("a node is running"));
    ids.extend(issue(&host));

    let id_of = |host: &Installation| host.json(&["store", "info"])[0]["id"].take();
    let new = install(&known.url(), &config);
    assert_ne!(id_of(&new), id_of(&host));
    move_to(&host, &known.url());
    assert_eq!(id_of(&new), id_of(&host));
    ids.extend(issue(&new));
    assert!(refused(&new, &old.url()).contains("forerunner"));

    drop(idle);
    let began = Instant::now();
    while let Err(said) = run(&mut new.command(&["store", "move", "--to", &watched.url()])) {
        assert!(said.contains("run this again after") && began.elapsed().as_secs() < 120, "{said}");
        std::thread::sleep(Duration::from_secs(1));
    }
    assert_distinct([ids, issue(&install(&watched.url(), &config))].concat());
}

#[test]
fn a_sealed_store_has_one_target_and_can_only_be_looked_at() {
    let [old, new, other] = [(); 3].map(|()| Site::sqlite());
    let host = install(&old.url(), &config());
    issue(&host);
    move_to(&host, &new.url());
    let info = host.json(&["store", "info"]).remove(0);
    assert_eq!((&info["seal"]["to"], &info["format"]), (&new.url().into(), &2.into()));
    assert_eq!([info.get("arrival"), info.get("witness")], [Some(&Value::Null); 2]);
    assert!(host.lines(&["store", "info"]).concat().contains("and moved to"));

    assert!(refused(&host, &other.url()).contains(&format!("a move to {}", new.url())));
    assert!(is_untouched(&other));
    for command in ["store recover --margin 5", "counter list", "counter add x", "workers", "next"]
    {
        let said = refusal(&host, &command.split(' ').collect::<Vec<_>>());
        assert!(said.contains(&format!("has moved to {}", new.url())), "{command}: {said}");
    }
    assert!(!host.command(&["doctor"]).output().unwrap().status.success());

    // Filling the target a second time would take it back to the day of the move.
    let Site::Sqlite(folder) = &new else { unreachable!() };
    std::fs::remove_dir_all(folder).unwrap();
    assert!(refused(&host, &new.url()).contains("has been emptied"));
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_target_that_is_half_full_keeps_both_releases_out() {
    let (old, new, config) = (Site::sqlite(), Site::sqlite(), config());
    let ids = issue(&install(&old.url(), &config));
    let today = install(&new.url(), &config);
    let release = Installation::baseline(&format!("store = {:?}\n{config}", new.url()));
    let meanwhile = |stage, count| {
        if count == 0 && [Stage::Sealing, Stage::Checking].contains(&stage) {
            assert!(refusal(&release, &["next", "strict"]).contains("format 2"));
            for command in [&["next", "strict"][..], &["store", "recover", "--margin", "5"]] {
                assert!(refusal(&today, command).contains("is being filled"));
            }
            assert_eq!(today.json(&["store", "info"])[0]["arrival"]["from"], old.url());
            assert!(refused(&today, &Site::sqlite().url()).contains("is being filled"));
        }
    };
    let order = Move { to: &new.url(), region: None, writers_stopped: false };
    let nivis = Builder::default().store(&old.url()).open_lazily().unwrap();
    nivis.move_store(order, &meanwhile).unwrap();
    assert_distinct([ids, issue(&today), issue(&release)].concat());
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_target_that_may_forget_is_refused() {
    let (old, new) = (Site::sqlite(), Server::redis("appendonly no"));
    let host = install(&old.url(), "");
    host.lines(&["next", "segment"]);
    assert!(refused(&host, new.url()).contains("may forget"));
    assert_eq!(host.json(&["store", "info"])[0]["seal"], Value::Null);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_tag_that_the_target_cannot_hold_stops_the_move_before_the_seal() {
    let (old, new, config) = (Site::sqlite(), Server::mariadb(&[]), config());
    new.sql(&format!("{} COLLATE utf8mb4_general_ci", super::leaf::LEAF_ALLOC));
    let host = install(&old.url(), &config);
    let busy = Busy::start(&host);
    host.lines(&["counter", "add", "STRICT"]);
    let said = refused(&host, new.url());
    assert!(said.contains("the old store still works") && said.contains("collation"), "{said}");
    let mut ids = issue(&host);

    new.sql("ALTER TABLE leaf_alloc CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin");
    move_to(&host, new.url());
    ids.extend(issue(&install(new.url(), &config)));
    assert_distinct([ids, busy.finish()].concat());
}

#[test]
#[ignore = "needs MariaDB and PostgreSQL; run scripts/test"]
fn an_account_that_cannot_seal_is_refused_while_the_store_still_works() {
    let rights = "SELECT, INSERT, UPDATE, DELETE";
    let mariadb =
        format!("CREATE USER weak IDENTIFIED BY '{SQL_PASSWORD}'; GRANT {rights} ON ids.* TO weak");
    let postgres = format!(
        "CREATE ROLE weak LOGIN PASSWORD '{SQL_PASSWORD}'; \
         GRANT {rights} ON ALL TABLES IN SCHEMA public TO weak"
    );
    for (server, grant, confirms) in
        [(Server::mariadb(&[]), mariadb, true), (Server::postgres(&[]), postgres, false)]
    {
        let (new, config) = (Site::sqlite(), config());
        let owner = install(server.url(), &config);
        let mut ids = issue(&owner);
        server.sql(&grant);
        let weak = install(&server.url().replacen("//ids:", "//weak:", 1), &config);
        let busy = Busy::start(&weak);
        let said = refused(&weak, &new.url());
        assert!(said.contains("ALTER") && said.contains("--writers-stopped"), "{said}");
        assert!(is_untouched(&new));
        ids.extend(take(&busy.node, "strict", 5).unwrap().into_iter().map(|id| ("strict", id)));

        // Each of the two remedies is followed once.
        ids.extend(busy.finish());
        if confirms {
            weak.lines(&["store", "move", "--to", &new.url(), "--writers-stopped"]);
        } else {
            move_to(&owner, &new.url());
        }
        assert_eq!(contents(&new.url()), contents(server.url()));
        assert!(refusal(&weak, &["next", "strict"]).contains("has moved to"));
        assert_distinct([ids, issue(&install(&new.url(), &config))].concat());
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn a_redis_account_that_may_not_rename_is_refused_while_the_store_still_works() {
    let (old, new, config) = (Server::redis(""), Site::sqlite(), config());
    old.redis_cli(&["ACL", "SETUSER", "default", "-rename"]).unwrap();
    let host = install(old.url(), &config);
    let mut ids = issue(&host);
    assert!(refused(&host, &new.url()).contains("+rename"));
    ids.extend(issue(&host));
    old.redis_cli(&["ACL", "SETUSER", "default", "+rename"]).unwrap();
    move_to(&host, &new.url());
    assert_distinct([ids, issue(&install(&new.url(), &config))].concat());
}
