//! Counters that leave some of their values to another system.

use nivis::{ErrorKind, NewCounter, Nivis};
use nivis_testkit::{Installation, eventually};
use serde_json::json;

use crate::regions::redis;
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store, refusal, take, words};

const ODD: &str = "[generators.odd]\nkind = 'segment'\nincrement = 2\noffset = 1\n";

#[track_caller]
fn assert_odd(ids: &[String]) {
    assert_eq!(ids.iter().find(|id| id.ends_with(['0', '2', '4', '6', '8'])), None);
    assert_distinct(ids);
}

fn every_way_to_a_tag_follows_its_stride(site: &Site) {
    let (host, bare) = (install(&site.url(), ODD), install(&site.url(), ""));
    // Neither makes the tag without its stride.
    host.lines(&words("counter set-ordering odd trend"));
    host.lines(&words("counter raise odd --to 10"));
    assert_eq!(bare.lines(&words("next odd -n 3")), ["11", "13", "15"]);

    let node = host.serve();
    let mut ids = take(&node, "odd", 2500).unwrap();
    ids.extend(bare.lines(&words("next segment:odd -n 2500")));
    let silent = install(&site.url(), "[generators.odd]\nkind = 'segment'");
    ids.extend(silent.lines(&words("next odd -n 2500")));
    bare.lines(&words("counter set-ordering odd strict"));
    ids.extend(bare.lines(&words("next odd -n 2500")));
    ids.extend(take(&node, "odd", 2500).unwrap());
    assert_odd(&ids);

    let listed = bare.json(&words("counter list")).remove(0);
    assert_eq!((&listed["increment"], &listed["offset"]), (&json!(2), &json!(1)));
    assert!(bare.lines(&words("counter list"))[1].ends_with("increment 2, offset 1"));
    let even = install(&site.url(), &ODD.replace("offset = 1", "offset = 0"));
    assert!(refusal(&even, &words("next odd")).contains("offset 1 in the store"));
}
on_every_store!(every_way_to_a_tag_follows_its_stride);

#[test]
fn what_operators_see_and_give_is_in_plain_values() {
    let site = Site::sqlite();
    let nivis = Nivis::open(&site.url()).unwrap();
    let new = NewCounter::default().increment(10).offset(7);
    nivis.add_counter("tens", new.start(100).step(1000)).unwrap();
    let tens = nivis.segment("tens").unwrap();
    assert_eq!([(); 2].map(|()| tens.next_id().unwrap()), [107, 117]);
    let held = tens.status().counter.unwrap();
    assert_eq!((held.ranges.len(), &held.ranges[0]), (1, &(127..1098)));
    assert_eq!((held.left, held.step), (98, 1000));
    assert_eq!(nivis.counter("tens", None).unwrap().unwrap().next, 1100);

    assert_eq!(tens.block(1).unwrap(), 127..128);
    assert!(tens.block(2).unwrap_err().to_string().contains("with `fill`"));
    let mut batch = [0; 2];
    tens.fill(&mut batch).unwrap();
    assert_eq!(batch, [137, 147]);

    let top = i64::MAX.unsigned_abs();
    nivis.add_counter("last", new.start(top - 25)).unwrap();
    let last = nivis.segment("last").unwrap();
    assert_eq!([(); 2].map(|()| last.next_id().unwrap()), [top - 20, top - 10]);
    assert_eq!(last.next_id().unwrap_err().kind(), ErrorKind::Exhausted);
    assert!(last.status().counter.unwrap().fullness > 0.99);

    for bad in [new.offset(10), new.increment(0), NewCounter::default().offset(1)] {
        assert_eq!(nivis.add_counter("bad", bad).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_fall_names_a_plain_value_and_a_raise_to_it_is_enough() {
    let site = Site::sqlite();
    let host = install(&site.url(), &format!("{ODD}ordering = 'strict'"));
    let node = host.serve();
    let mut ids = take(&node, "odd", 500).unwrap();
    assert_eq!(redis(&node, "GET odd"), "$4");
    site.sqlite_connection().execute_batch("UPDATE nivis_counters SET next_value = 300").unwrap();
    let said = take(&node, "odd", 1).unwrap_err();
    assert!(said.contains("to at least 1000,"), "{said}");
    assert!(refusal(&host, &words("counter raise odd --to 999")).contains("at least 1000"));
    host.lines(&words("counter raise odd --to 1000"));
    ids.extend(eventually("the raise", || take(&node, "odd", 500)));
    assert_eq!(ids[499..501], ["999", "1001"]);
    assert_odd(&ids);
}

#[test]
fn a_tag_in_use_is_refused_a_stride_and_goes_on_in_a_new_one() {
    let site = Site::sqlite();
    let plain = install(&site.url(), "[generators.odd]\nkind = 'segment'");
    let node = plain.serve();
    let old = take(&node, "odd", 3000).unwrap();
    let said = refusal(&install(&site.url(), ODD), &words("next odd"));
    let advice = "counter add NEW --start N --increment 2 --offset 1";
    assert!(said.contains(advice), "{said}");

    let next = plain.json(&words("counter list"))[0]["next"].take();
    plain.lines(&words(&advice.replace(" N ", &format!(" {} ", next.as_str().unwrap()))));
    let new = take(&node, "NEW", 3000).unwrap();
    assert_odd(&new);
    assert_distinct([old, new].concat());
}

#[test]
fn serials_that_share_a_counter_share_a_stride() {
    let site = Site::sqlite();
    let odd = "increment = 2\noffset = 1";
    let next = |name: &str, pattern: &str, rest: &str| {
        let config = format!("[generators.{name}]\nkind = 'serial'\npattern = '{pattern}'\n{rest}");
        let printed = nivis_testkit::run(
            &mut install(&site.url(), &config).command(&["next", name, "-n", "20"]),
        );
        printed.map(|lines| lines.lines().map(str::to_owned).collect::<Vec<_>>())
    };
    let mut ids = next("first", "A{seq:2}", odd).unwrap();
    assert_eq!(ids[..2], ["A01", "A03"]);
    for other in ["", "increment = 2", "increment = 3\noffset = 1"] {
        assert!(next("second", "A{seq:2}", other).unwrap_err().contains("give it those too"));
    }
    ids.extend(next("second", "A{seq:2}", odd).unwrap());
    assert!(next("first", "A{seq:2}", "").unwrap_err().contains("room for 10 more"));
    assert_odd(&ids);

    ids.extend(next("third", "B{seq:2}", "").unwrap());
    assert!(next("third", "B{seq:2}", odd).unwrap_err().contains("a new generator name"));
    ids.extend(next("fourth", "C{seq:2}", odd).unwrap());
    assert_distinct(ids);
}

#[test]
fn a_tag_that_leaf_may_share_has_no_stride() {
    let site = Site::sqlite();
    let (host, beside) = (install(&site.url(), ""), install(&site.url(), "[leaf]"));
    let add = words("counter add odd --increment 2 --offset 1");
    assert!(refusal(&beside, &add).contains("remove the `[leaf]` table"));
    host.lines(&add);
    assert!(refusal(&beside, &words("next odd")).contains("remove the `[leaf]` table"));
    assert_odd(&host.lines(&words("next odd -n 10")));
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn the_first_release_fails_on_a_tag_with_a_stride_and_serves_the_others() {
    let site = Site::sqlite();
    let old = Installation::baseline(&format!("store = {:?}", site.url()));
    let (node, host) = (old.serve(), install(&site.url(), ODD));
    let mut ids = take(&node, "segment", 10).unwrap();
    assert_odd(&host.lines(&words("next odd -n 10")));
    host.lines(&words("counter set-ordering odd strict"));
    for name in ["odd", "segment:odd"] {
        assert!(take(&node, name, 1).is_err());
        assert!(refusal(&old, &["next", name]).contains("format 2"));
    }
    let late = install(&site.url(), "[generators.segment]\nincrement = 2");
    assert!(refusal(&late, &words("next segment")).contains("would not notice"));
    ids.extend(take(&node, "segment", 5000).unwrap());
    assert_distinct(ids);
}

#[test]
fn serials_of_one_space_cannot_differ_in_their_increment() {
    let serial = "kind = 'serial'\npattern = 'A{seq:4}'";
    let config =
        format!("[generators.a]\n{serial}\nincrement = 2\n[generators.b]\n{serial}\nspace = 'a'");
    let said = refusal(&install(&Site::sqlite().url(), &config), &["next", "b"]);
    assert!(said.contains("the same increment and offset"), "{said}");
}
