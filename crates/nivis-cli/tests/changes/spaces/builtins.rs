//! Built-in generators keep to the fence around `snowflake`, and can be turned off.

use nivis::{ErrorKind, Layout, Nivis, Parts};

use super::{Fleet, NOW, assert_says, issue, table};
use crate::assert_distinct;

fn parts(id: &str) -> Parts {
    Layout::default().decompose(id.parse().unwrap()).unwrap()
}

#[test]
fn the_built_in_gene_keeps_off_the_worker_ids_of_older_pods() {
    for (keys, worker) in [
        ("layout = 'hutool'; worker_range = [512, 1023]", 512),
        ("datacenter = 3", 96),
        ("datacenter = 3; worker = 7", 103),
        ("layout = 'leaf'; worker = 700; lanes = 2", 700),
        ("worker_range = [512, 1023]; prefix = 'S'", 512),
        ("layout = 'js53'; worker_range = [16, 31]", 0),
    ] {
        let fleet = Fleet::new();
        let node = fleet.node("snowflake", keys);
        let ids = issue(&node, "gene", Some("5"), 20);
        assert!(ids.iter().all(|id| parts(id).worker == worker), "{keys}: {ids:?}");
        let is_pinned = node.workers("gene").unwrap()[0].pinned;
        assert_eq!(is_pinned, keys.contains("worker ="), "{keys}");
        if worker > 0 {
            let pod = |sequence| Parts { time: NOW, worker: 0, sequence, gene: 0 };
            let pod = (0..4096).map(|n| Layout::default().compose(pod(n)).unwrap().to_string());
            assert_distinct(pod.chain(ids));
        }
    }
}

#[test]
fn built_ins_stay_above_and_fenced_after_snowflake_is_renamed() {
    let above =
        Layout::default().compose(Parts { time: NOW + 60_000, ..Parts::default() }).unwrap();
    let keys =
        format!("kind = 'snowflake'; space = 'snowflake'; datacenter = 16; above = '{above}'");
    let fleet = Fleet::new();
    let node = fleet.node("ids", &keys);
    for (name, key) in [("snowflake", None), ("gene", Some("0"))] {
        let id = issue(&node, name, key, 1).remove(0);
        assert!(parts(&id).worker == 512 && id.parse::<u64>().unwrap() > above, "{name}: {id}");
    }
}

#[test]
fn without_built_ins_only_configured_generators_and_tags_are_served() {
    let fleet = Fleet::new();
    let from_file = fleet.open(&format!("builtins = false\n{}", table("gene", ""))).unwrap();
    assert_eq!(from_file.defined().collect::<Vec<_>>(), [("gene", "gene")]);
    issue(&from_file, "gene", Some("1"), 1);
    let node = Nivis::builder().store(&fleet.url()).builtins(false).open().unwrap();
    node.add_counter("users", Default::default()).unwrap();
    assert_eq!(issue(&node, "users", None, 1), ["1"]);
    for name in ["snowflake", "segment", "serial", "uuid7"] {
        let error = node.generator(name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_says(&error.to_string(), &format!("add [generators.{name}]"));
    }
}
