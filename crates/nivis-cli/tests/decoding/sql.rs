//! The manual's SQL, run on real servers and compared with `decode`.

use std::sync::LazyLock;

use jiff::tz::{Offset, TimeZone};
use nivis::Layout;
use nivis_testkit::Server;

use crate::Desk;

static PAGE: LazyLock<String> = LazyLock::new(|| {
    std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/decoding.md")).unwrap()
});
const PRINTED: &str = "%F %T%.3f";

/// The query below the comment `-- NAME`.
fn query(name: &str) -> &'static str {
    let (_, block) = PAGE.split_once(&format!("```sql\n-- {name}")).unwrap();
    block.split_once('\n').unwrap().1.split_once(";\n```").unwrap().0
}

/// The page's table: each layout, and its expressions for the milliseconds and the worker id.
fn layouts() -> Vec<[&'static str; 3]> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| `") && line.contains("id >> "));
    let cells = rows.map(|row| row.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    cells.map(|cells| cells.try_into().unwrap()).collect()
}

/// `set_zone` makes a statement, and `outer` prints the query's columns as [`PRINTED`] does.
fn check(server: &Server, query: &str, set_zone: impl Fn(&str) -> String, outer: &str) {
    let mut rng = fastrand::Rng::with_seed(1);
    let [_, page_ms, page_worker] = layouts()[0];
    assert!(layouts().len() >= 4 && query.contains(page_ms) && query.contains(page_worker));
    server.sql("CREATE TABLE orders (id BIGINT PRIMARY KEY)");
    for [name, ms, worker] in layouts() {
        let layout = Layout::parse(name).unwrap();
        let until_2037 = layout.bounds(layout.epoch(), nivis::UnixMs(2_114_380_800_000)).unwrap();
        let mut ids: Vec<_> = (0..200).map(|_| rng.u64(until_2037.clone()).to_string()).collect();
        ids.extend([until_2037.start(), until_2037.end()].map(u64::to_string));
        server.sql(&format!("DELETE FROM orders; INSERT INTO orders VALUES ({})", ids.join("),(")));
        let decoded = Desk::new()
            .write("in", ids.join("\n"))
            .run(&["decode", "--json", "-l", name, "-f", "in"]);
        let decoded = decoded.exits(0).json();
        let query = query.replace(page_ms, ms).replace(page_worker, worker);
        for (zone, seconds) in [("+00:00", 0), ("+08:00", 8 * 3600), ("-03:30", -12_600)] {
            let rows = server.sql(&format!("{}; SELECT {outer} FROM ({query}) q", set_zone(zone)));
            let local = TimeZone::fixed(Offset::from_seconds(seconds).unwrap());
            assert_eq!((rows.lines().count(), decoded.len()), (ids.len(), ids.len()));
            for id in &decoded {
                let time: jiff::Timestamp = id["time"].as_str().unwrap().parse().unwrap();
                let local = local.to_datetime(time).strftime(PRINTED);
                let (text, utc, worker) =
                    (id["id"].as_str().unwrap(), time.strftime(PRINTED), &id["worker_id"]);
                let row = rows.lines().find(|row| row.starts_with(&format!("{text}\t")));
                assert_eq!(
                    row,
                    Some(&*format!("{text}\t{utc}000\t{local}000\t{worker}")),
                    "{name} {zone}"
                );
            }
        }
    }
}

fn check_mysql(server: &Server) {
    let outer = "id, DATE_FORMAT(made_utc, '%Y-%m-%d %T.%f'), DATE_FORMAT(made_local, '%Y-%m-%d %T.%f'), worker_id";
    check(server, query("MySQL"), |zone| format!("SET time_zone = '{zone}'"), outer);
}

#[test]
#[ignore = "needs MariaDB; run scripts/test"]
fn mariadb() {
    check_mysql(&Server::mariadb(&[]));
}

#[test]
#[ignore = "needs MySQL; run scripts/test"]
fn mysql_itself() {
    check_mysql(&Server::mysql(&[]));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn postgres() {
    let outer = "id, to_char(made_utc, 'YYYY-MM-DD HH24:MI:SS.US'), \
                 to_char(made_local, 'YYYY-MM-DD HH24:MI:SS.US'), worker_id";
    let set_zone = |zone: &str| format!("SET TIME ZONE INTERVAL '{zone}' HOUR TO MINUTE");
    check(&Server::postgres(&[]), query("PostgreSQL"), set_zone, outer);
}
