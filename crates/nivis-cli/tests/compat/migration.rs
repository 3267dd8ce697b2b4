//! The steps of docs/migration.md, with its own TOML and SQL.

use nivis_testkit::Server;

use crate::{Redis, Site};

/// The paragraph of the guide that begins with `start`.
fn from_guide(start: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/migration.md");
    let guide = std::fs::read_to_string(path).unwrap();
    let lines = guide.lines().map(str::trim).skip_while(|line| *line != start);
    let lines: Vec<_> = lines.take_while(|line| !["", "```"].contains(line)).collect();
    assert!(!lines.is_empty(), "the guide has no {start:?}");
    lines.join("\n")
}

#[test]
fn from_hutool_ids_avoid_pinned_pods_and_pass_a_fast_clock() {
    let ahead_ms = jiff::Timestamp::now().as_millisecond() + 30_000 - 1_288_834_974_657;
    let largest = ahead_ms << 22 | 0x3f_ffff;
    let config =
        from_guide("[generators.snowflake]").replace("1785223470585921538", &largest.to_string());
    let ids = Site::new(&config).run(&["next", "-n", "5000"]);
    assert_eq!(ids.lines().count(), 5000);
    for id in ids.lines().map(|line| line.parse::<i64>().unwrap()) {
        assert!(id > largest && id >> 17 & 31 >= 16, "{id}");
    }
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn from_redis_and_back() {
    let old = Server::redis("");
    let old = |line: &str| old.redis_cli(&Vec::from_iter(line.split(' '))).unwrap();
    old("INCRBY invoice 41000");
    let site = Site::new("");
    site.run(&["counter", "add", "invoice", "--start", "1000000", "--ordering", "strict"]);
    let node = site.serve();
    let mut new = Redis::connect(&node);
    assert_eq!((old("INCR invoice"), new.ask("INCR invoice")), ("41001".into(), ":1000000".into()));
    old(&format!("SET invoice {}", new.ask("GET invoice").split_once(' ').unwrap().1));
    assert_eq!(old("INCR invoice"), "1000001");
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn from_tinyid_and_cosid_and_back() {
    let database = Server::mariadb(&[]);
    let site = Site::with_file("nivis.toml", &format!("store = '{}'", database.url()));
    database.sql(&site.run(&["schema"]));
    database.sql(
        "CREATE TABLE tiny_id_info (biz_type varchar(63), max_id bigint, step int, delta int,
           remainder int) CHARSET utf8;
         CREATE TABLE cosid (name varchar(100), last_max_id bigint unsigned);
         INSERT INTO tiny_id_info VALUES ('users', 200, 100, 1, 0);
         INSERT INTO cosid VALUES ('shop.order', 5000)",
    );
    database.sql(&format!("{}\n{}", from_guide("-- Tinyid"), from_guide("-- CosId")));
    assert_eq!(["users", "shop.order"].map(|tag| site.run(&["next", tag])), ["201\n", "5001\n"]);

    database.sql(&format!(
        "{}\n{}",
        from_guide("-- Back to Tinyid"),
        from_guide("-- Back to CosId")
    ));
    let old = database
        .sql("SELECT last_max_id + 1 FROM cosid UNION ALL SELECT max_id + 1 FROM tiny_id_info");
    assert_eq!(old, database.sql("SELECT max_id FROM leaf_alloc ORDER BY biz_tag"));
}

/// What Tinyid issues from its next range of `tag` in `table`: the values above the old `max_id`,
/// up to the new one, that leave `remainder` when divided by `delta`.
fn tinyid_range(database: &Server, table: &str, tag: &str) -> Vec<u64> {
    let row = database.sql(&format!(
        "UPDATE {table} SET max_id = max_id + step WHERE biz_type = '{tag}';
         SELECT max_id, step, delta, remainder FROM {table} WHERE biz_type = '{tag}'"
    ));
    let row: Vec<u64> = row.split_whitespace().map(|cell| cell.parse().unwrap()).collect();
    (row[0] - row[1] + 1..=row[0]).filter(|id| id % row[2] == row[3]).collect()
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn from_one_of_tinyids_two_databases_and_back() {
    let database = Server::mariadb(&[]);
    let site = Site::with_file("nivis.toml", &format!("store = '{}'", database.url()));
    database.sql(&site.run(&["schema"]));
    // The table `other` stands for the second database, which stays in service throughout.
    database.sql(
        "CREATE TABLE tiny_id_info (biz_type varchar(63), max_id bigint, step int, delta int,
           remainder int) CHARSET utf8;
         CREATE TABLE other LIKE tiny_id_info;
         INSERT INTO tiny_id_info VALUES ('order', 1, 1000, 2, 1);
         INSERT INTO other VALUES ('order', 1, 5000, 2, 0)",
    );
    let tinyid = |table| tinyid_range(&database, table, "order");
    let mut ids = [tinyid("tiny_id_info"), tinyid("other")].concat();
    let node = site.serve();

    database.sql(&from_guide("-- Tinyid"));
    assert_eq!(node.get("/v1/ids/segment:order").status, 404);
    for line in database.sql(&from_guide("-- Tinyid, with a delta")).lines() {
        let words = line.split(' ').skip(1).map(|word| word.trim_matches('\''));
        site.run(&Vec::from_iter(words));
    }
    let issued = node.get("/v1/ids/segment:order?count=3000").ids();
    assert_eq!(issued[0], "1003");
    ids.extend(issued.iter().map(|id| id.parse::<u64>().unwrap()));
    ids.extend(tinyid("other"));
    drop(node);

    database.sql(&from_guide("-- Back to Tinyid"));
    ids.extend([tinyid("tiny_id_info"), tinyid("other")].concat());
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 500 + 3000 + 500 + 3 * 2500);
}
