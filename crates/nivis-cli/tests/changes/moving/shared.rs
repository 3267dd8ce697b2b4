//! Moving a store whose window store serves somebody else too.

use nivis_testkit::Installation;

use super::{config, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, install, refusal};

const ADOPT: [&str; 2] = ["workers", "--adopt-window-store"];

fn with_windows(main: &Site, windows: &Site, config: &str) -> Installation {
    install(&main.url(), &format!("window_store = {:?}\n{config}", windows.url()))
}

#[test]
fn the_second_main_store_of_a_window_store_moves_to_a_target_of_its_own() {
    let [first, second, windows, taken, own] = [(); 5].map(|()| Site::sqlite());
    let config = config();
    let hosts = [&first, &second].map(|main| with_windows(main, &windows, &config));
    let mut timed = issue(&hosts[0]);
    let mut ids = issue(&hosts[1]);
    move_to(&hosts[0], &taken.url());
    let heir = install(&taken.url(), &config);

    let said = refusal(&hosts[1], &["store", "move", "--to", &taken.url()]);
    assert!(said.contains("name an empty store"), "{said}");
    let output = hosts[1].command(&["store", "move", "--to", &own.url()]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let warning = format!("{} went to {}", windows.url(), taken.url());
    assert!(output.status.success() && said.contains(&warning), "{said}");
    assert!(refusal(&hosts[1], &["next", "strict"]).contains(&own.url()));
    let said = refusal(&hosts[1], &["store", "move", "--to", &taken.url()]);
    assert!(said.contains(&format!("{} was sealed", second.url())), "{said}");

    // The warning's advice keeps the time-based IDs of the two apart.
    let sharing = with_windows(&own, &taken, &config);
    sharing.lines(&ADOPT);
    ids.extend(issue(&sharing));
    timed.extend(issue(&heir));
    timed.retain(|(name, _)| ["snowflake", "ahead"].contains(name));
    assert_distinct([ids, timed].concat());
}

#[test]
fn a_window_store_that_is_a_main_store_is_not_sealed() {
    let ([old, other, new], config) = ([(); 3].map(|()| Site::sqlite()), config());
    let (host, neighbour) = (with_windows(&old, &other, &config), install(&other.url(), &config));
    let (mut ours, theirs) = (issue(&host), issue(&neighbour));
    let said = refusal(&host, &["store", "move", "--to", &new.url()]);
    assert!(said.contains("also a main store") && said.contains(ADOPT[1]), "{said}");

    let alone = install(&old.url(), &config);
    alone.lines(&ADOPT);
    move_to(&alone, &new.url());
    ours.extend(issue(&install(&new.url(), &config)));
    assert_distinct(ours);
    assert_distinct([theirs, issue(&neighbour)].concat());
}
