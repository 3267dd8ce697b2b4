//! A document's date, by every way in.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nivis_testkit::Node;

use crate::{Site, assert_problem};

const CONFIG: &str = "[generators.invoices]
kind = 'serial'
pattern = 'INV/{key}/{fy}-{fy+1}/{seq:3}'
year_starts = '04-01'
max_backdate = '18000d'";

#[test]
fn commands_and_protocols_count_on_the_period_of_the_date() {
    let site = Site::new(CONFIG);
    let run = |line: &str| site.nivis(&Vec::from_iter(line.split(' '))).output().unwrap();
    assert!(run("counter raise invoices --key UK --date 2025-04-01 --to 7").status.success());
    assert_eq!(run("next invoices --key UK --date 2026-03-31").stdout, b"INV/UK/25-26/007\n");
    assert_eq!(run("next invoices --key UK --date 31/03/2026").status.code(), Some(2));

    let node = Node::start(site.serve().env("NIVIS_RESP", "127.0.0.1:0"));
    let get = |date| node.get(&format!("/v1/ids/invoices?key=UK&date={date}"));
    assert_eq!(get("2026-03-31").ids(), ["INV/UK/25-26/008"]);
    assert_eq!(get("2026-04-01").ids(), ["INV/UK/26-27/001"]);
    assert_problem(&get("2026-02-30"), 400, "invalid_input", "there is no date 2026-02-30");
    assert_problem(&get(""), 400, "invalid_input", "is not a date");
    assert_problem(&get("9000-01-01"), 400, "invalid_input", "`max_postdate`");
    let undated = node.get("/v1/ids/snowflake?date=2026-03-31");
    assert_problem(&undated, 400, "invalid_input", "only a serial");

    let mut stream = TcpStream::connect(node.resp()).unwrap();
    let commands = "NEXT invoices date 2026-03-31 KEY UK\r\nNEXT invoices KEY UK DATE soon\r\n";
    stream.write_all(commands.as_bytes()).unwrap();
    let lines = Vec::from_iter(BufReader::new(stream).lines().take(3).map(Result::unwrap));
    assert_eq!(lines[1], "INV/UK/25-26/009");
    assert!(lines[2].starts_with("-ERR") && lines[2].contains("is not a date"), "{lines:?}");
}
