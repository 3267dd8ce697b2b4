//! `--scan`. The core's tests measure which numbers it takes.

use encoding_rs::GBK;

use crate::{Desk, IDS};

const ID: &str = "1531830571133603843";
const LINES: [&str; 5] = [
    "Duplicate entry '1531830571133603843' for key 'PRIMARY'",
    r#"{"ts":1654051842851,"orderId":1531830571133603843,"state":"paid"}"#,
    "INSERT INTO t (id, phone) VALUES (1531830571133603843, '13800138000');",
    "2022-06-01 10:50:42,851 WARN 订单1531830571133603843支付失败，金额：100元",
    "1654051842.851 lost id=1531830571133603843",
];

#[test]
fn a_line_is_refused_with_the_flag_that_then_reads_it() {
    for line in LINES {
        let desk = Desk::new();
        desk.write("in", line).write("gbk", GBK.encode(line).0);
        for command in ["decode", "audit"] {
            desk.run_with_stdin(&[command], "in").exits(1).complains("--scan");
        }
        desk.run(&["decode", line]).exits(1).complains("--scan");
        for source in ["-", "gbk", line] {
            let ran = desk.run_with_stdin(&["decode", "--scan", "--json", source], "in").exits(0);
            assert_eq!(ran.ids(), [ID], "{line}");
            let found = &ran.json()[0];
            assert_eq!(found["time"], "2022-06-01T02:50:42.851Z");
            assert_eq!(found["fields"]["worker"], 9);
        }
    }
    assert!(!Desk::new().run(&["decode", "nonsense"]).exits(1).err.contains("--scan"));
    let list = format!("{{\"ids\":[{}]}}", IDS.join(","));
    Desk::new().write("in", list).run(&["decode", "-f", "in"]).complains("--scan finds the other");
}

#[test]
fn an_audit_gives_the_lines_of_repeats_and_a_decode_those_of_all() {
    let desk = Desk::new();
    desk.write("log", format!("started\n{}\nid={0}, id={}\nid={1} id={1}\n", LINES[0], IDS[1]));
    let ran = desk.run(&["decode", "--scan", "--json", "log"]).exits(0);
    let lines: Vec<_> = ran.json().iter().map(|found| found["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, [2, 3, 3, 4]);
    desk.run(&["decode", "--scan", "log"]).prints("found in    log, line 2");
    desk.run(&["audit", "--scan", "log"])
        .exits(1)
        .prints("2 IDs repeated among 5 IDs")
        .prints("lines 2, 3");
}

#[test]
fn what_may_be_a_timestamp_is_left_out_with_a_note() {
    let stamp = (jiff::Timestamp::now().as_nanosecond() / 1000 * 1000).to_string();
    let ran = Desk::new().run(&["decode", "--scan", "saw", &stamp]).exits(0);
    assert_eq!(
        ran.complains("left out 1 number").complains(&stamp).complains("found no IDs").out,
        ""
    );
}

#[test]
fn a_line_of_any_length_is_scanned_whole() {
    let padding = format!("\"note\":\"{}\"", "-".repeat(5000));
    let items: Vec<_> =
        (0..600u64).map(|n| format!("{{\"id\":{},{padding}}}", (1 << 60) + n)).collect();
    let desk = Desk::new();
    desk.write("in", format!("[{}]\nid={}", items.join(","), 1u64 << 60));
    desk.run(&["audit", "--scan", "in"])
        .exits(1)
        .prints("1 ID repeated among 601 IDs")
        .prints("lines 1, 2");
}

#[test]
fn the_ids_of_configured_generators_are_found_by_their_form() {
    let desk = Desk::new();
    desk.write(
        "nivis.toml",
        r#"
        [generators]
        short = { kind = "snowflake", prefix = "E-", encoding = "base32" }
        bare = { kind = "snowflake", encoding = "base62" }
        small = { kind = "snowflake", layout = "js53" }
        tickets = { kind = "segment", prefix = "票", check_digit = "damm" }
        invoices = { kind = "serial", pattern = "INV/{key}/{yyyy}-{seq:5}", default_key = "UK" }
        orders = { kind = "order", timezone = "Asia/Shanghai" }
        "#,
    );
    let names = ["short", "bare", "small", "tickets", "invoices", "orders"];
    let ids = names.map(|name| desk.run(&["next", name]).exits(0).out.trim().to_owned());
    let [short, bare, small, ticket, invoice, order] = &ids;
    let text = format!(
        "E-mail about {short}, see /x?ref={bare}&id={small} 退{ticket}给13800138000 ({invoice}). \
         INV/UK is {order}; unavailable since 1654051842851"
    );
    let own = desk.run(&["decode", "--scan", "--own", "--json", &text]).exits(0);
    assert_eq!(own.ids(), ids);
    for ((name, id), found) in names.iter().zip(&ids).zip(own.json()) {
        assert_eq!(found["generator"], *name);
        assert_eq!(
            desk.run(&["decode", "--scan", "-g", name, "--json", &text]).exits(0).ids(),
            [&**id]
        );
    }
}
