//! Leaf's table under another name, and a sealed SQL store, beside a node of the last release.

use nivis_testkit::{Installation, Node, Server, run};

use crate::{assert_distinct, install, refusal, take};

const STRICT: &str = "[generators.orders]\nkind = \"segment\"\nordering = \"strict\"\n";

fn release(url: &str, config: &str) -> Installation {
    Installation::baseline(&format!("store = {url:?}\n{config}"))
}

/// Makes Leaf's table under the name `t_leaf_alloc`, with the tag `pay` at 84001.
fn leafs_table(server: &Server) {
    let owner = if server.url().starts_with("postgres") { "SET ROLE ids;" } else { "" };
    server.sql(&format!(
        "{owner} CREATE TABLE t_leaf_alloc (biz_tag varchar(128) PRIMARY KEY, \
         max_id bigint NOT NULL, step int NOT NULL, update_time timestamp DEFAULT now()); \
         INSERT INTO t_leaf_alloc (biz_tag, max_id, step) VALUES ('pay', 84001, 1000)"
    ));
}

/// The URL with the option that a message suggests.
fn as_advised(url: &str, message: &str) -> String {
    let advice = message.split_once("as in ").unwrap().1.split_once(',').unwrap().0;
    format!("{url}&{advice}")
}

fn a_tag_in_another_table_never_starts_again(server: &Server) {
    leafs_table(server);
    let host = install(server.url(), "");
    let node = host.serve();
    assert_eq!(node.get("/readyz").status, 200);
    let mut snowflakes = take(&node, "snowflake", 100).unwrap();
    take(&node, "serial", 1).unwrap();
    assert!(take(&node, "segment", 1).unwrap_err().contains("table=t_leaf_alloc"));
    assert!(refusal(&host, &["doctor"]).contains("table=t_leaf_alloc"));
    let said = refusal(&host, &["counter", "add", "pay"]);

    // The release makes its own empty table, and could count in it.
    let old = release(server.url(), "");
    let old_node = old.serve();
    snowflakes.extend(take(&old_node, "snowflake", 100).unwrap());
    assert!(refusal(&host, &["counter", "add", "pay"]).contains("table=t_leaf_alloc"));

    let named = install(&as_advised(server.url(), &said), "");
    assert_eq!(named.lines(&["next", "segment:pay"]), ["84001"]);
    assert_eq!(named.lines(&["next", "segment"]), ["1"]);
    snowflakes.extend(named.lines(&["next", "-n", "100"]));
    named.lines(&["doctor"]);
    assert!(take(&old_node, "segment", 1).is_err());
    assert!(refusal(&old, &["counter", "add", "pay"]).contains("format 2"));
    assert!(refusal(&host, &["next"]).contains("set table=t_leaf_alloc"));
    assert_distinct(snowflakes);
}

fn tags_are_carried_from_the_default_table(server: &Server) {
    let old = release(server.url(), STRICT);
    let old_node = old.serve();
    let mut ids = take(&old_node, "orders", 50).unwrap();
    leafs_table(server);
    let named = install(&format!("{}&table=t_leaf_alloc", server.url()), STRICT);
    let said = refusal(&named, &["next", "orders"]);
    ids.extend(take(&old_node, "orders", 50).unwrap());

    server.sql(said.split('"').find(|part| part.starts_with("ALTER")).unwrap());
    ids.extend(named.lines(&["next", "orders", "-n", "200"]));
    assert!(take(&old_node, "orders", 50).is_err());
    refusal(&old, &["next", "orders"]);
    assert_eq!(named.lines(&["next", "segment:pay"]), ["84001"]);
    assert_distinct(ids);
}

fn a_seal_stops_the_release(server: &Server) {
    let old = release(server.url(), STRICT);
    let node = old.serve();
    let store = nivis::store::open(&format!("{}&timeout=60s", server.url())).unwrap();
    let mut ids = take(&node, "orders", 1).unwrap();
    let stored = || store.counters(nivis::store::CounterKind::Segment).unwrap()[0].next;
    let at_seal = std::thread::scope(|scope| {
        scope.spawn(|| {
            ids.extend((0..100_000).map_while(|_| take(&node, "orders", 1).ok()).flatten())
        });
        nivis_testkit::eventually("the node", || (stored() > 20).then_some(()).ok_or(()));
        store.seal().unwrap();
        stored()
    });
    assert_eq!(ids, Vec::from_iter((1..at_seal).map(|id| id.to_string())));
    let before = server.sql_dump();
    for name in ["orders", "segment", "serial"] {
        assert!(take(&node, name, 1).is_err(), "{name}");
    }
    for command in [&["next"][..], &["next", "orders"], &["counter", "add", "new"]] {
        assert!(run(&mut old.command(command)).is_err(), "{command:?}");
    }
    assert!(Node::try_start(&mut old.command(&["serve", "--http", "127.0.0.1:0"])).is_err());
    assert_eq!(server.sql_dump(), before);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn leafs_file_names_the_table_in_its_jdbc_url() {
    let server = Server::mariadb(&[]);
    leafs_table(&server);
    let host = Installation::new(env!("CARGO_BIN_EXE_nivis"), "");
    let file = format!(
        "leaf.segment.enable=true\nleaf.jdbc.username=ids\nleaf.jdbc.password={}\n\
         leaf.jdbc.url=jdbc:mysql://127.0.0.1:{}/ids?useSSL=false&table=t_leaf_alloc\n",
        nivis_testkit::SQL_PASSWORD,
        server.port()
    );
    std::fs::write(host.folder().join("leaf.properties"), file).unwrap();
    let ids = host.lines(&["next", "segment:pay", "--config", "leaf.properties"]);
    assert_eq!(ids, ["84001"]);
}

macro_rules! on_sql_stores {
    ($($check:ident),+) => {$(
        mod $check {
            #[test]
            #[ignore = "needs MariaDB and the last release; run scripts/test"]
            fn mariadb() {
                super::$check(&super::Server::mariadb(&[]));
            }

            #[test]
            #[ignore = "needs PostgreSQL and the last release; run scripts/test"]
            fn postgres() {
                super::$check(&super::Server::postgres(&[]));
            }
        }
    )+};
}

on_sql_stores!(
    a_tag_in_another_table_never_starts_again,
    tags_are_carried_from_the_default_table,
    a_seal_stops_the_release
);
