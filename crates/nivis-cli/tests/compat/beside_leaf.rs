//! nivis on the MariaDB and the ZooKeeper of a running Leaf.

use std::collections::BTreeSet;
use std::thread;

use nivis_testkit::{Client, Node, SQL_PASSWORD, Server, run};

use crate::{Site, until};

const LEAF_ALLOC: &str = "CREATE TABLE leaf_alloc (biz_tag varchar(128) NOT NULL DEFAULT '' PRIMARY KEY, \
    max_id bigint NOT NULL DEFAULT 1, step int NOT NULL, description varchar(256), \
    update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP)";
const FOREVER: &str = "/snowflake/shop/forever";

fn segment_mode(database: &Server) -> String {
    format!(
        "# 号段模式\r\nleaf.segment.enable=true \r\nleaf.jdbc.username=ids\r\n\
         leaf.jdbc.url=jdbc:mysql://127.0.0.1:{}/ids?useSSL=false&autoReconnect=true\r\n\
         leaf.jdbc.password={SQL_PASSWORD}\r\n",
        database.port()
    )
}

fn snowflake_mode(zookeeper: &Server) -> String {
    format!(
        "leaf.name=shop\nleaf.snowflake.enable=true\nleaf.snowflake.port=8080\n\
         leaf.snowflake.zk.address=127.0.0.1:{}\n",
        zookeeper.port()
    )
}

/// A ZooKeeper in which `count` Leaf nodes have registered.
fn leaf_tree(count: usize) -> Server {
    let zookeeper = Server::zookeeper("");
    let parents = format!("create /snowflake\ncreate /snowflake/shop\ncreate {FOREVER}\n");
    zookeeper.zookeeper_cli(&(parents + &joining(0..count)));
    zookeeper
}

fn joining(ports: std::ops::Range<usize>) -> String {
    let node = |port| format!("create -s {FOREVER}/10.0.0.1:{port}- {{\"ip\":\"10.0.0.1\"}}\n");
    ports.map(node).collect()
}

fn worker(node: &Node) -> u64 {
    let reply = node.get("/api/snowflake/get/any");
    reply.body.parse::<u64>().unwrap_or_else(|_| panic!("{reply:?}")) >> 12 & 1023
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn one_table_is_shared_with_writers_that_use_leafs_transaction() {
    const STEP: u64 = 7;
    let database = Server::mariadb(&[]);
    database
        .sql(&format!("{LEAF_ALLOC}; INSERT INTO leaf_alloc (biz_tag, step) VALUES ('order', 3)"));
    let site = Site::with_file("leaf.properties", &segment_mode(&database));
    let nodes = [site.serve(), site.serve()];
    assert!(nodes[0].log().contains("ignored these JDBC parameters: autoReconnect"));
    assert!(!nodes[0].log().contains(SQL_PASSWORD));

    let fetch = format!(
        "BEGIN; UPDATE leaf_alloc SET max_id = max_id + {STEP} WHERE biz_tag = 'order'; \
         SELECT max_id FROM leaf_alloc WHERE biz_tag = 'order'; DO SLEEP(0.002); COMMIT;"
    );
    let (theirs, ours): (Vec<u64>, Vec<u64>) = thread::scope(|scope| {
        let writers =
            [(); 2].map(|()| scope.spawn(|| run(&mut database.sql_client(&fetch.repeat(300)))));
        until("the writers have begun", || {
            database.sql("SELECT max_id > 1 FROM leaf_alloc") == "1"
        });
        let mut clients = nodes.each_ref().map(|node| Client::connect(node.http()).unwrap());
        let mut take = |n: usize| clients[n % 2].get("/api/segment/get/order").unwrap().body;
        let ours = (0..3000).map(|n| take(n).parse::<u64>().unwrap()).collect();
        let mut ends = writers.map(|writer| writer.join().unwrap().unwrap()).join("\n");
        ends += &format!("\n{}", database.sql(&fetch));
        let ends = ends.split_whitespace().map(|end| end.parse::<u64>().unwrap());
        (ends.flat_map(|end| end - STEP..end).collect(), ours)
    });
    assert_eq!(theirs.len(), 601 * STEP as usize);
    assert!(theirs.iter().min() < ours.iter().min() && ours.iter().max() < theirs.iter().max());
    assert_eq!(BTreeSet::from_iter(theirs.iter().chain(&ours)).len(), theirs.len() + ours.len());
    assert_eq!(database.sql("SELECT step FROM leaf_alloc"), "3");

    // A tag that an operator inserts is served without a restart.
    database.sql("INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ('late', 500, 10)");
    until("the new tag is served", || nodes[0].get("/api/segment/get/late").body == "500");
}

#[test]
#[ignore = "needs MariaDB and ZooKeeper; run scripts/test"]
fn workers_are_claimed_from_the_top_and_nothing_is_written_into_leafs_tree() {
    let (database, zookeeper) = (Server::mariadb(&[]), leaf_tree(3));
    database.sql(LEAF_ALLOC);
    let tree = || {
        let said = zookeeper.zookeeper_cli(&format!("ls -R /snowflake\nstat {FOREVER}"));
        let facts = said.lines().filter(|line| line.starts_with('/') || line.contains("xid = "));
        facts.collect::<Vec<_>>().join("\n")
    };
    let before = tree();
    assert!(before.contains("10.0.0.1:2-0000000002") && before.contains("pZxid"), "{before}");

    let properties = snowflake_mode(&zookeeper) + &segment_mode(&database);
    let ensemble = format!("zookeeper://127.0.0.1:{}", zookeeper.port());
    let toml = format!(
        "store = '{}'\nwindow_store = '{ensemble}/nivis/shop'\n\
         [leaf]\nzookeeper = '{ensemble}'\nname = 'shop'",
        database.url()
    );
    let sites =
        [Site::with_file("leaf.properties", &properties), Site::with_file("nivis.toml", &toml)];
    let mut nodes = sites.each_ref().map(Site::serve);
    assert_eq!(nodes.each_ref().map(worker), [1023, 1022]);
    assert!(nodes.iter_mut().all(|node| node.stop().success()));
    assert_eq!(tree(), before);
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn every_worker_in_the_tree_is_kept_off_and_one_that_appears_is_left() {
    let zookeeper = leaf_tree(0);
    let entry = |worker: u64| format!("create {FOREVER}/leaf-host:8080-{worker:010} x\n");
    zookeeper.zookeeper_cli(&format!("{}{}create {FOREVER}/stray", entry(1023), entry(1021)));
    let site = Site::with_file("leaf.properties", &snowflake_mode(&zookeeper));
    let node = site.serve();
    assert_eq!(worker(&node), 1022);

    // Deleting an entry does not stop its Leaf node.
    let deletion = format!("delete {FOREVER}/leaf-host:8080-0000001023\n");
    zookeeper.zookeeper_cli(&(deletion + &entry(1022)));
    until("the node has moved", || worker(&node) == 1020);
    until("the alarm is logged", || node.log().contains("come near worker 1022"));
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn a_node_moves_up_with_an_alarm_before_leaf_reaches_it() {
    let zookeeper = leaf_tree(1);
    let ensemble = format!("zookeeper://127.0.0.1:{}", zookeeper.port());
    let config = |settings: &str| {
        let leaf = format!("[leaf]\nzookeeper = '{ensemble}'\nname = 'shop'");
        format!("store = 'sqlite:ids.db'\n{leaf}\n[generators.snowflake]\n{settings}")
    };
    let site = Site::with_file("nivis.toml", &config("worker_range = [0, 100]\nlanes = 20"));
    let mut first = site.serve();
    site.write(&config("worker_range = [0, 100]"));
    let node = site.serve();
    assert_eq!(worker(&node), 80);
    assert!(first.stop().success());

    zookeeper.zookeeper_cli(&joining(1..20));
    until("the node has moved", || worker(&node) == 100);
    until("the alarm is logged", || node.log().contains("come near worker 80"));

    for (settings, problem) in
        [("worker = 5", "reserved by another system"), ("layout = 'js53'", "could collide")]
    {
        let output = Site::with_file("nivis.toml", &config(settings))
            .command()
            .arg("next")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.stdout.is_empty() && said.contains(problem), "{said}");
    }
}

#[test]
fn no_worker_is_claimed_while_leafs_tree_cannot_be_read() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let site = Site::new(&format!(
        "[leaf]\nzookeeper = 'zookeeper://{address}?timeout=300ms'\nname = 'shop'"
    ));
    let output = site.command().arg("next").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("Leaf's tree"), "{said}");
    assert!(output.stdout.is_empty());
}

#[test]
#[ignore = "needs ZooKeeper; run scripts/test"]
fn the_built_in_gene_keeps_off_leafs_workers_too() {
    let zookeeper = leaf_tree(3);
    let site = Site::with_file("leaf.properties", &snowflake_mode(&zookeeper));
    let node = site.serve();
    let id: u64 = node.get("/v1/ids/gene?key=5").ids()[0].parse().unwrap();
    assert_eq!(id >> 12 & 1023, 1023);
}
