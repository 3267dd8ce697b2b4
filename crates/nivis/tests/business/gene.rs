use nivis::ErrorKind::{Config, Conflict, InvalidInput};
use nivis::{Layout, Settings};

use super::*;

const NOW: &str = "2027-02-03T12:00:00Z";
const FROM_ZERO: &str = "[generators.gene]\nsequence_start = 'zero'\n";

#[test]
fn two_nodes_write_one_shard_in_one_millisecond() {
    let site = Site::new();
    let nodes = [(); 2].map(|()| site.frozen(FROM_ZERO, NOW).0.gene("gene").unwrap());
    let mut ids = [[0; 100]; 2];
    for (node, ids) in nodes.iter().zip(&mut ids) {
        node.fill(1_000_004, ids).unwrap();
    }
    assert!(ids.as_flattened().iter().all(|id| id % 128 == 1_000_004 % 128));
    assert_unique(ids.concat());
}

#[test]
fn a_wide_key_touches_only_the_gene() {
    let site = Site::new();
    let (nivis, _) = site.frozen(FROM_ZERO, NOW);
    let genes = nivis.gene("gene").unwrap();
    let users = [5, 133, 1_785_223_470_585_921_538, u64::MAX];
    for (sequence, user) in (0..).step_by(2).zip(users) {
        let by_text = issue(&nivis, "gene", 1, Some(&user.to_string()))[0].parse().unwrap();
        for (sequence, id) in (sequence..).zip([by_text, genes.next_id(user).unwrap()]) {
            let parts = genes.layout().decompose(id).unwrap();
            let found = (parts.time, parts.worker, parts.sequence, parts.gene);
            assert_eq!(found, (at(NOW), 0, sequence, user % 128));
            assert_eq!(field(&nivis, "gene", &id.to_string(), "gene"), (user % 128).to_string());
        }
    }
}

#[test]
fn the_thirty_third_id_of_a_millisecond_has_the_next() {
    let site = Site::new();
    let (nivis, clock) = site.frozen(FROM_ZERO, NOW);
    let genes = nivis.gene("gene").unwrap();
    // Falling keys, since IDs must rise whatever their keys.
    let mut ids: Vec<u64> = (0..33).map(|n| genes.next_id(127 - n).unwrap()).collect();
    clock.advance(MILLISECOND);
    ids.push(genes.next_id(0).unwrap());
    assert_rising(&ids);
    let ticks = [0, 31, 32, 33].map(|n| genes.layout().decompose(ids[n]).unwrap().time - at(NOW));
    assert_eq!(ticks, [0, 0, 1, 1]);
}

#[tokio::test]
async fn every_gene_width_routes_an_id_with_its_key() {
    let site = Site::new();
    let table = |bits| {
        let layout = format!("time:41,worker:1,sequence:{},gene:{bits}", 21 - bits);
        format!("[generators.g{bits}]\nkind = 'gene'\nlayout = '{layout}'\n")
    };
    let nivis = site.node(&(1..=20).map(table).collect::<String>());
    let mut random = fastrand::Rng::with_seed(1);
    for bits in 1..=20 {
        let genes = nivis.gene(&format!("g{bits}")).unwrap();
        for _ in 0..20 {
            let (user, shards, mut ids) = (random.u64(..), 1 << random.u32(..=bits), [0; 3]);
            genes.fill_async(user, &mut ids[..2]).await.unwrap();
            ids[2] = genes.next_id_async(user).await.unwrap();
            assert_rising(&ids);
            assert_eq!(ids.map(|id| genes.shard(id, shards).unwrap()), [user % shards; 3]);
        }
    }
}

#[test]
fn a_shard_count_must_divide_the_genes() {
    let layout = Layout::parse("gene").unwrap();
    for shards in [0, 3, 100, 256, u64::MAX] {
        assert_refused(layout.shard(5, shards), InvalidInput, "use a power of two up to 128");
    }
    assert_refused(Layout::default().shard(5, 2), InvalidInput, "does not end with a gene");
}

#[tokio::test]
async fn any_shard_count_routes_an_id_with_its_key_and_changes_only_the_gene() {
    let site = Site::new();
    let counts = [1, 2, 3, 10, 64, 100, 127, 128];
    let settings = |n: u64| Settings::kind("gene").set("shards", n).set("sequence_start", "zero");
    let builder = site.builder("").clock(ManualClock::new(at(NOW)));
    let builder =
        counts.iter().fold(builder, |all, &n| all.generator(&format!("g{n}"), settings(n)));
    let (nivis, mut random) = (builder.open().unwrap(), fastrand::Rng::with_seed(1));
    for shards in counts {
        let name = format!("g{shards}");
        let (genes, mut all) = (nivis.gene(&name).unwrap(), Vec::new());
        for user in [0, 1, u64::MAX, 1 << 63].into_iter().chain([(); 60].map(|()| random.u64(..))) {
            let mut ids = [0; 6];
            genes.fill(user, &mut ids[..2]).unwrap();
            genes.fill_async(user, &mut ids[2..3]).await.unwrap();
            ids[3] = genes.next_id(user).unwrap();
            ids[4] = genes.next_id_async(user).await.unwrap();
            ids[5] = issue(&nivis, &name, 1, Some(&user.to_string()))[0].parse().unwrap();
            assert_eq!(ids.map(|id| id % shards), [user % shards; 6]);
            assert_eq!(genes.shard(ids[0], shards).unwrap(), user % shards);
            assert_eq!(
                field(&nivis, &name, &ids[0].to_string(), "shard"),
                (user % shards).to_string()
            );
            all.extend(ids);
        }
        for (n, id) in (0..).zip(all) {
            let parts = genes.layout().decompose(id).unwrap();
            assert_eq!(
                (parts.time - at(NOW), parts.worker, parts.sequence),
                (n / 32, 0, n as u64 % 32)
            );
        }
    }
}

#[test]
fn only_a_divisor_of_the_setting_routes() {
    let site = Site::new();
    let genes = site.node("[generators.gene]\nshards = 100").gene("gene").unwrap();
    let id = genes.next_id(1_000_037).unwrap();
    assert_eq!([100, 20, 10].map(|shards| genes.shard(id, shards).unwrap()), [37, 17, 7]);
    for shards in [0, 16, 128, 200] {
        assert_refused(genes.shard(id, shards), InvalidInput, "use 100, or a number that divides");
    }
}

#[test]
fn a_worker_field_called_shard_is_decoded_beside_the_shard_of_the_key() {
    let site = Site::new();
    let layout = "time:41,shard:10,sequence:5,gene:7";
    let nivis =
        site.node(&format!("[generators.gene]\nshards = 10\nworker = 3\nlayout = '{layout}'"));
    let id = issue(&nivis, "gene", 1, Some("47")).remove(0);
    assert_eq!(["shard", "key's shard"].map(|name| field(&nivis, "gene", &id, name)), ["3", "7"]);
}

#[test]
fn shards_are_recorded_and_change_by_a_new_name_in_the_space() {
    let site = Site::new();
    let table = |name: &str, rest: &str| format!("[generators.{name}]\nkind = 'gene'\n{rest}\n");
    let old = site.frozen(&table("orders", "shards = 10"), NOW).0;
    let mut ids = issue(&old, "orders", 100, Some("7"));
    for rest in ["", "shards = 100"] {
        let changed = site.node(&table("orders", rest)).gene("orders");
        assert_refused(changed, Conflict, "a new generator name with space = \"orders\"");
    }
    let new = site.frozen(&table("orders2", "shards = 100\nspace = 'orders'"), NOW).0;
    ids.extend(issue(&new, "orders2", 100, Some("7")));
    assert_unique(ids);
}

#[test]
fn too_many_shards_are_refused_with_a_gene_that_holds_them() {
    let open =
        |rest: &str| Site::new().builder(&format!("[generators.gene]\n{rest}")).open_lazily();
    assert_refused(open("shards = 0"), Config, "gene.shards: 0 does not fit");
    assert_refused(
        open("shards = 129"),
        Config,
        "at most 128, or a layout that ends with \"gene:8\"",
    );
    assert_refused(open("shards = 1000"), Config, "\"gene:10\"");
    open("shards = 1000\nlayout = 'time:41,worker:5,sequence:7,gene:10'").unwrap();
}

#[test]
fn a_missing_or_bad_key_is_refused() {
    let site = Site::new();
    let genes = site.node("").generator("gene").unwrap();
    assert_refused(genes.next_id(None), InvalidInput, "needs a key");
    for key in ["", "-1", "+1", "1.0", "alice", "18446744073709551616"] {
        assert_refused(genes.next_id(Some(key)), InvalidInput, "from 0 to 18446744073709551615");
    }
}

#[test]
fn a_layout_that_cannot_route_or_fit_is_refused() {
    for (line, reason) in [
        ("layout = 'twitter'", "does not end with a gene"),
        ("layout = 'time:41,worker:10,gene:7,sequence:5'", "does not end with a gene"),
        ("layout = 'time:41,worker:10,sequence:7,gene:7'", "65"),
        (
            "datacenter = 1\nworker = 32",
            "gene.worker: 32 does not fit; use a whole number from 0 to 31",
        ),
    ] {
        let opened = Site::new().builder(&format!("[generators.gene]\n{line}")).open();
        assert_refused(opened, Config, reason);
    }
}
