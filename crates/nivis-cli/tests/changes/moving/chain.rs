//! Moves under load, through every kind of store.

use nivis_testkit::{Installation, SQL_PASSWORD, eventually, run};

use super::{Busy, config, contents, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, install, refusal, take};

#[test]
#[ignore = "needs every store's server, and the last release; run scripts/test"]
fn a_store_moves_through_every_kind_under_load_from_both_releases() {
    let mut site = Site::sqlite();
    let id = install(&site.url(), "").json(&["store", "info"])[0]["id"].take();
    let (config, mut ids) = (config(), Vec::new());
    let hosts = |url: &str| {
        let today = install(url, &format!("store_id = {id}\n{config}"));
        [today, Installation::baseline(&format!("store = {url:?}\n{config}"))]
    };
    let mut old = hosts(&site.url());
    let mut busy = old.each_ref().map(Busy::start);
    for start in [Site::mariadb, Site::redis, Site::postgres, Site::zookeeper, Site::sqlite] {
        let next = start();
        let output = old[0].command(&["store", "move", "--to", &next.url()]).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && !said.contains(SQL_PASSWORD), "{said}");
        let sealed = contents(&site.url());
        assert_eq!(contents(&next.url()), sealed);

        // The old nodes go on from what they hold, beside the new ones.
        let new = hosts(&next.url());
        let successors = new.each_ref().map(Busy::start);
        let to = old[0].json(&["store", "info"])[0]["seal"]["to"].as_str().unwrap().to_owned();
        assert_eq!(new[0].json(&["store", "info"])[0]["store"], to.split('?').next().unwrap());
        assert!(!to.contains(SQL_PASSWORD));
        for (Busy { node, .. }, host) in busy.iter().zip(&old) {
            take(node, "strict", 1).unwrap_err();
            take(node, "invoices?key=NEW", 1).unwrap_err();
            take(node, "segment", 1).unwrap_err();
            run(&mut host.command(&["counter", "add", "late"])).unwrap_err();
            run(&mut host.command(&["next"])).unwrap_err();
        }
        let today = &busy[0].node;
        assert!(refusal(&old[0], &["next"]).contains(&format!("has moved to {to}")));
        assert!(take(today, "strict", 1).unwrap_err().contains("has moved to"));
        eventually("the log", || {
            today.log().contains(&to).then_some(()).ok_or_else(|| today.log())
        });
        assert_eq!(contents(&site.url()), sealed);
        assert!(move_to(&old[0], &next.url()).contains("already complete"));

        ids.extend(busy.into_iter().flat_map(Busy::finish));
        (site, old, busy) = (next, new, successors);
    }
    ids.extend(busy.into_iter().flat_map(Busy::finish));
    assert_distinct(ids);
}

#[test]
fn every_group_of_records_moves_but_the_pulses() {
    let (old, new) = (Site::sqlite(), Site::sqlite());
    let joiner = "[generators.bills]\nkind = 'segment'\nordering = 'strict'\nspace = 'strict'";
    let config = format!("{}\n{joiner}", config());
    let host = install(&old.url(), &config);
    let mut ids = issue(&host);
    ids.push(("strict", host.lines(&["next", "bills"]).remove(0)));
    host.lines(&["counter", "add", "idle"]);
    move_to(&host, &new.url());
    let groups = |site: &Site| -> String {
        let sql = "SELECT group_concat(grp) FROM (SELECT DISTINCT grp FROM nivis_records \
                   WHERE grp != 'pulses' ORDER BY grp)";
        site.sqlite_connection().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    assert_eq!(groups(&new), groups(&old));
    assert_distinct([ids, issue(&install(&new.url(), &config))].concat());
}

#[test]
fn a_window_store_moves_with_its_main_store() {
    let (old, windows, new) = (Site::sqlite(), Site::sqlite(), Site::sqlite());
    let config = config();
    let both = format!("window_store = {:?}\n{config}", windows.url());
    let host = install(&old.url(), &both);
    let busy = Busy::start(&host);

    let arguments = ["store", "move", "--to", &new.url()];
    assert!(refusal(&install(&old.url(), &config), &arguments).contains("the same `window_store`"));
    assert!(refusal(&host, &["store", "move", "--to", &windows.url()]).contains("is to be moved"));
    assert!(move_to(&host, &new.url()).contains("remove `window_store`"));
    let info = host.json(&["store", "info"]).remove(0);
    assert_eq!(info["window_store"]["seal"], info["seal"]);

    assert!(
        refusal(&install(&new.url(), &both), &["next"]).contains("write that URL in its place")
    );
    let replaced = both.replace(&windows.url(), &new.url());
    let ids = [&config, &replaced].map(|config| issue(&install(&new.url(), config))).concat();
    assert_distinct([ids, busy.finish()].concat());
}

#[test]
fn marks_and_recoveries_move_too() {
    let (old, new, config) = (Site::sqlite(), Site::sqlite(), config());
    let host = install(&old.url(), &config);
    host.lines(&["store", "recover", "--margin", "500"]);
    host.lines(&["next", "strict"]);
    let damage = r#"DELETE FROM nivis_counters WHERE name = 'strict';
        UPDATE nivis_records SET body = json_set(body, '$.lost', 1000) WHERE name = 'standing'"#;
    old.sqlite_connection().execute_batch(damage).unwrap();

    assert!(move_to(&host, &new.url()).contains("run `nivis store recover` on it"));
    let host = install(&new.url(), &config);
    assert!(refusal(&host, &["next", "trend"]).contains("run `nivis store recover`"));
    assert_eq!(host.json(&["counter", "list"])[0]["vanished"], true);
    assert_eq!(host.json(&["store", "info"])[0]["format"], 2);
    host.lines(&["store", "recover", "--margin", "20"]);
    host.lines(&["counter", "raise", "strict", "--to", "521"]);
    assert_eq!([host.lines(&["next", "strict"]), host.lines(&["next", "trend"])], [["521"]; 2]);
}
