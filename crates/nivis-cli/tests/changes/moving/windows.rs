//! Changing the window store while IDs are dated ahead of the clock.

use nivis_testkit::Installation;

use super::{Busy, config, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, install, refusal};

const ADOPT: [&str; 2] = ["workers", "--adopt-window-store"];

fn with_windows(main: &Site, windows: &str, config: &str) -> Installation {
    install(&main.url(), &format!("window_store = {windows:?}\n{config}"))
}

#[test]
fn horizons_are_carried_over_once_every_node_has_stopped() {
    let [main, first, second] = [(); 3].map(|()| Site::sqlite());
    // Short windows, since a holder that was killed is watched for a third of one.
    let short = ["snowflake", "gene", "order"]
        .map(|kind| format!("[generators.{kind}]\nkind = '{kind}'\nwindow = '6s'\n"));
    let config = config() + &short.concat();
    let alone = install(&main.url(), &config);
    let hosts = [&first, &second].map(|site| with_windows(&main, &site.url(), &config));
    let mut ids = Vec::new();
    for (old, new) in [(&alone, &hosts[0]), (&hosts[0], &hosts[1]), (&hosts[1], &alone)] {
        let busy = Busy::start(old);
        assert!(refusal(new, &["next"]).contains("stop every node and run `nivis workers --adopt"));
        assert!(refusal(new, &ADOPT).contains("is still using"));
        ids.extend(issue(old));
        ids.extend(busy.finish());
        new.lines(&ADOPT);
        ids.extend(issue(new));
        assert!(refusal(old, &["next"]).contains("the same `window_store`"));
    }
    assert_distinct(ids);
}

#[test]
fn an_old_window_store_at_another_address_is_named_with_from() {
    let [main, old, elsewhere, new, foreign] = [(); 5].map(|()| Site::sqlite());
    let config = config();
    let ids = issue(&with_windows(&main, &old.url(), &config));
    let (Site::Sqlite(from), Site::Sqlite(to)) = (&old, &elsewhere) else { unreachable!() };
    std::fs::rename(from, to).unwrap();
    install(&foreign.url(), "").lines(&["next"]);

    let host = with_windows(&main, &new.url(), &config);
    assert!(refusal(&host, &ADOPT).contains("give its URL with `--from URL`"));
    let said = refusal(&host, &[&ADOPT[..], &["--from", &foreign.url()]].concat());
    assert!(said.contains("is not the window store"), "{said}");
    host.lines(&[&ADOPT[..], &["--from", &elsewhere.url()]].concat());
    assert_distinct([ids, issue(&host)].concat());
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_lost_window_store_needs_a_bound_which_later_ids_start_above() {
    let [main, old, new, later] = [(); 4].map(|()| Site::sqlite());
    let config = config();
    let before = issue(&with_windows(&main, &old.url(), &config));
    drop(old);

    // Without `above`, only the bound tells how far ahead the IDs were.
    let lines = config.lines().filter(|line| !line.contains("above"));
    let config = lines.collect::<Vec<_>>().join("\n");
    let host = with_windows(&main, &new.url(), &config);
    assert!(refusal(&host, &ADOPT).contains("`--ahead DURATION`"));
    host.lines(&[&ADOPT[..], &["--ahead", "1h"]].concat());
    let keys = format!("store = {:?}\nwindow_store = {:?}\n{config}", main.url(), new.url());
    assert!(refusal(&Installation::baseline(&keys), &["next", "ahead"]).contains("upgrade nivis"));

    // The bound outlasts a move, even if no worker id has been claimed since.
    move_to(&host, &later.url());
    let after = issue(&install(&later.url(), &config));
    let ahead = |ids: &super::Issued| -> Vec<u64> {
        ids.iter().filter(|(name, _)| *name == "ahead").map(|(_, id)| id.parse().unwrap()).collect()
    };
    assert!(ahead(&before).iter().max() < ahead(&after).iter().min());
    assert_distinct([before, after].concat());
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_first_release_is_let_in_again_once_the_bound_has_passed() {
    let [main, old, new] = [(); 3].map(|()| Site::sqlite());
    let mut ids = with_windows(&main, &old.url(), "").lines(&["next", "-n", "100"]);
    drop(old);
    let host = with_windows(&main, &new.url(), "");
    host.lines(&[&ADOPT[..], &["--ahead", "2s"]].concat());
    ids.extend(host.lines(&["next", "-n", "100"]));
    let keys = format!("store = {:?}\nwindow_store = {:?}", main.url(), new.url());
    std::thread::sleep(std::time::Duration::from_secs(2));
    host.lines(&ADOPT);
    ids.extend(Installation::baseline(&keys).lines(&["next", "-n", "100"]));
    assert_distinct(ids);
}

#[test]
fn a_holder_that_renews_too_seldom_to_be_watched_needs_the_operators_word() {
    let [main, new] = [(); 2].map(|()| Site::sqlite());
    let config = config().replace("3s", "1h");
    let busy = Busy::start(&install(&main.url(), &config));
    let host = with_windows(&main, &new.url(), &config);
    assert!(refusal(&host, &ADOPT).contains("stop it or, if it has ended, add `--ahead 0`"));
    let ids = busy.finish();
    // Only the long window is left unreleased, so that nothing else has to be watched.
    let others = "DELETE FROM nivis_records WHERE grp LIKE 'workers/%' AND grp != 'workers/ahead'";
    main.sqlite_connection().execute_batch(others).unwrap();
    host.lines(&[&ADOPT[..], &["--ahead", "0"]].concat());
    assert_distinct([ids, issue(&host)].concat());
}
