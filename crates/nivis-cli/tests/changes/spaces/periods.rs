//! Changing when a serial starts again, beside other serials and the last release.

use nivis_testkit::Installation;

use super::{Fleet, assert_says, issue, table};
use crate::site::Site;
use crate::{install, refusal};

const MONTHLY: &str = "kind = 'serial'; pattern = 'A{yyyy}{MM}-{seq:4}'";

#[test]
fn the_advice_for_another_reset_leads_to_numbers_that_differ() {
    let (fleet, yearly) = (Fleet::new(), format!("{MONTHLY}; reset = 'year'"));
    let old = issue(&fleet.node("old", MONTHLY), "old", None, 3);
    let same_name = fleet.refusal("old", &yearly);
    assert_says(
        &same_name,
        "a new generator name with space = \"old\" and a `pattern` that begins",
    );
    assert_says(&fleet.refusal("new", &yearly), "a `pattern` that begins with text");
    for (name, more) in [("b", "; space = 'old'"), ("c", "")] {
        let keys = yearly.replace("'A", &format!("'{name}")) + more;
        let new = issue(&fleet.node(name, &keys), name, None, 3);
        assert!(new.iter().all(|number| !old.contains(number)), "{new:?}");
    }
}

#[test]
fn a_reset_keeps_the_first_release_out_after_a_move_and_without_a_witness() {
    let [site, witness, target] = [(); 3].map(|()| Site::sqlite());
    let yearly = table("ids", &format!("{MONTHLY}; reset = 'year'"));
    let format = |host: &Installation| host.json(&["store", "info"])[0]["format"].clone();
    let witnessed = install(&site.url(), &format!("witness = {:?}\n{yearly}", witness.url()));
    let first = witnessed.lines(&["next", "ids"]);
    witnessed.lines(&["store", "sync", "--remove"]);
    let host = install(&site.url(), &yearly);
    assert_eq!(format(&host), 2);
    host.lines(&["store", "move", "--to", &target.url()]);
    let moved = install(&target.url(), &yearly);
    assert_eq!(format(&moved), 2);
    assert_ne!(moved.lines(&["next", "ids"]), first);
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_last_release_shares_what_it_cannot_repeat_and_is_shut_out_of_the_rest() {
    let site = Site::sqlite();
    let plain = table("ids", "kind = 'serial'; pattern = 'A{yyyy}-{seq:4}'");
    let old = Installation::baseline(&format!("store = {:?}\n{plain}", site.url()));
    let config = format!("{plain}reset = 'year'\nmax_backdate = '7d'\n")
        + &table("fiscal", "kind = 'serial'; pattern = 'A{FY}-{seq:4}'")
        + &table("endless", "kind = 'serial'; pattern = 'B{yyyy}-{seq:4}'; reset = 'never'");
    let host = install(&site.url(), &config);
    let calls = [(&old, "ids"), (&host, "ids"), (&host, "fiscal"), (&old, "ids")];
    let numbers = calls.map(|(host, name)| host.lines(&["next", name]).remove(0));
    assert_eq!(std::collections::HashSet::<_>::from_iter(&numbers).len(), 4, "{numbers:?}");
    host.lines(&["next", "endless"]);
    assert_says(&refusal(&old, &["next", "ids"]), "format 2");
    // The format has not stopped those that were running.
    let witness = Site::sqlite();
    let witnessed = install(&site.url(), &format!("witness = {:?}", witness.url()));
    assert_says(&refusal(&witnessed, &["store", "sync"]), "--writers-stopped");
}
