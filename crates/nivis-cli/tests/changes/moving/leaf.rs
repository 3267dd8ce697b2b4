//! Moving a `leaf_alloc` that Leaf uses.

use nivis_testkit::{Installation, SQL_PASSWORD, Server, eventually, run};

use super::move_to;
use crate::site::Site;
use crate::{assert_distinct, install, refusal};

pub(super) const LEAF_ALLOC: &str = "CREATE TABLE leaf_alloc (biz_tag varchar(128) PRIMARY KEY, \
    max_id bigint NOT NULL DEFAULT 1, step int NOT NULL, description varchar(256), \
    update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP)";

fn database_of_leaf() -> Server {
    let server = Server::mariadb(&[]);
    server.sql(&format!("{LEAF_ALLOC}; INSERT INTO leaf_alloc (biz_tag, step) VALUES ('pay', 7)"));
    server
}

/// The values that one refill gives a Leaf node.
fn refill(server: &Server) -> Result<Vec<String>, String> {
    let transaction = "BEGIN; UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'pay'; \
        SELECT max_id FROM leaf_alloc WHERE biz_tag = 'pay'; DO SLEEP(0.02); COMMIT;";
    let end: u64 = run(&mut server.sql_client(transaction))?.trim().parse().unwrap();
    Ok((end - 7..end).map(|value| value.to_string()).collect())
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn the_seal_stops_a_leaf_that_still_runs_and_it_can_go_on_in_the_new_store() {
    let (old, new) = (database_of_leaf(), Server::mariadb(&[]));
    let said = refusal(&install(old.url(), "[leaf]"), &["store", "move", "--to", new.url()]);
    assert!(said.contains("stop every Leaf node, and add `--writers-stopped`"), "{said}");

    // Nothing in this configuration tells of Leaf, so it is left running.
    let host = install(old.url(), "");
    let mut ids = host.lines(&["next", "segment:pay", "-n", "20"]);
    std::thread::scope(|scope| {
        let until_refused = || std::iter::from_fn(|| refill(&old).ok()).take(5000).flatten();
        let leaves = [(); 2].map(|()| scope.spawn(move || until_refused().collect::<Vec<_>>()));
        let next = || old.sql("SELECT max_id FROM leaf_alloc").parse::<u64>().unwrap();
        let before = next();
        eventually("Leaf", || (next() > before + 30).then_some(()).ok_or(()));
        move_to(&host, new.url());
        ids.extend(leaves.into_iter().flat_map(|leaf| leaf.join().unwrap()));
    });
    assert!(refill(&old).unwrap_err().contains("max_id"));

    let host = install(new.url(), "[leaf]");
    for _ in 0..3 {
        ids.extend(refill(&new).unwrap());
        ids.extend(host.lines(&["next", "segment:pay", "-n", "20"]));
    }
    let last = Site::sqlite();
    let said = host.lines(&["store", "move", "--to", &last.url(), "--writers-stopped"]).concat();
    assert!(said.contains("Leaf must never use the old table again"), "{said}");
    ids.extend(install(&last.url(), "").lines(&["next", "segment:pay", "-n", "500"]));
    assert_distinct(ids);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn an_account_with_only_leafs_table_moves_once_the_writers_have_stopped() {
    let old = database_of_leaf();
    old.sql(&format!(
        "CREATE USER leaf IDENTIFIED BY '{SQL_PASSWORD}'; \
         GRANT SELECT, UPDATE ON ids.leaf_alloc TO leaf"
    ));
    let url = old.url().replacen("//ids:", "//leaf:", 1);
    let (windows, config) = (Site::sqlite(), super::config());
    let with_windows = format!("window_store = {:?}\n{config}", windows.url());
    for (keys, has_windows) in [(&config, false), (&with_windows, true)] {
        let (host, new) = (install(&url, keys), Site::sqlite());
        let mut ids = refill(&old).unwrap();
        ids.extend(host.lines(&["next", "segment:pay", "-n", "20"]));
        if has_windows {
            ids.extend(host.lines(&["next", "ahead", "-n", "20"]));
        }
        let arguments = ["store", "move", "--to", &new.url(), "--writers-stopped"];
        assert!(refusal(&host, &arguments[..4]).contains("sees only the table of tags"));
        host.lines(&arguments);
        assert!(host.lines(&arguments)[0].contains("already complete"));
        let host = install(&new.url(), &config);
        ids.extend(
            ["segment:pay", "ahead"].map(|name| host.lines(&["next", name, "-n", "50"])).concat(),
        );
        assert_distinct(ids);
    }
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn a_table_whose_window_store_went_with_another_adopts_a_new_one_and_moves() {
    let servers = [database_of_leaf(), database_of_leaf()];
    let [windows, fresh, taken, own] = [(); 4].map(|()| Site::sqlite());
    let on = |at: usize, windows: &Site| {
        let url = servers[at].url().replacen("//ids:", "//leaf:", 1);
        install(&url, &format!("window_store = {:?}", windows.url()))
    };
    for server in &servers {
        server.sql(&format!(
            "CREATE USER leaf IDENTIFIED BY '{SQL_PASSWORD}'; \
             GRANT SELECT, UPDATE ON ids.leaf_alloc TO leaf"
        ));
    }
    let issue = |host: &Installation| {
        ["segment:pay", "snowflake"].map(|name| host.lines(&["next", name, "-n", "20"])).concat()
    };
    let moving = |host: &Installation, to: &Site| {
        run(&mut host.command(&["store", "move", "--to", &to.url(), "--writers-stopped"]))
    };
    let ids = issue(&on(1, &windows));
    moving(&on(0, &windows), &taken).unwrap();
    let said = moving(&on(1, &windows), &taken).unwrap_err();
    assert!(said.contains(&format!("{} was sealed", windows.url())), "{said}");
    assert!(said.contains("--adopt-window-store --ahead"), "{said}");

    on(1, &fresh).lines(&["workers", "--adopt-window-store", "--ahead", "0"]);
    moving(&on(1, &fresh), &own).unwrap();
    assert_distinct([ids, issue(&install(&own.url(), ""))].concat());
}
