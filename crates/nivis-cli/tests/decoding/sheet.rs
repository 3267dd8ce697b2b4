//! `decode --csv`.

use encoding_rs::{GBK, UTF_16LE};

use crate::{Desk, IDS};

const ADDED: &str = "ID time;ID worker;ID holder;ID read as;ID problem";

#[test]
fn every_row_comes_back_in_its_place_and_can_be_read_again() {
    let [a, b, c] = IDS;
    let sheet = format!(
        "\n订单表\n名字;订单号;note;sum\n张三;{a};\"he said; \"\"no\"\"\ntwice\";-1,5\n;;;\n\
         =1+1;=\"{b}\";0042\nBo;1.78522E+18;x,@y;2\nCy;{c};a;b;c\nTotal;;;0,5\n"
    );
    let desk = Desk::new();
    desk.write("in.csv", GBK.encode(&sheet).0);
    let ran = desk.run(&["decode", "--csv", "in.csv", "--tz", "Asia/Shanghai"]).exits(1);
    let rows: Vec<_> = ran.out.split_terminator("\r\n").collect();
    let starts = [
        "\u{feff}".to_owned(),
        "订单表".to_owned(),
        format!("名字;订单号;note;sum;{ADDED}"),
        format!(
            "张三;'{a};\"he said; \"\"no\"\"\ntwice\";-1,5;2024-04-30T16:23:37.892+08:00;876;;twitter (assumed);"
        ),
        ";;;".to_owned(),
        format!("'=1+1;'{b};'0042;;2019-09-06T"),
        "Bo;'1.78522E+18;\"x,@y\";2;;;;;\"1.78522E+18 is in scientific notation".to_owned(),
        format!("Cy;'{c};a;b;;;;;\"the row has 5 cells"),
        "Total;;;0,5".to_owned(),
    ];
    assert_eq!(rows.len(), starts.len(), "{rows:#?}");
    for (row, start) in rows.iter().zip(&starts) {
        assert!(row.starts_with(start), "{row}\n{start}");
    }
    assert!(rows[7].ends_with("\";c"), "{}", rows[7]);

    desk.write("out.csv", &ran.out);
    assert_eq!(desk.run(&["decode", "--json", "-f", "out.csv"]).exits(1).ids(), [a, b]);
    let again = desk.run(&["decode", "--csv", "out.csv", "--tz", "Asia/Shanghai"]).exits(1).out;
    assert_eq!(again.split("\r\n").take(7).collect::<Vec<_>>(), rows[..7]);
}

#[test]
fn a_list_gets_a_header_and_its_holders() {
    let desk = Desk::new();
    let issued = desk.run(&["next", "-n", "300"]).exits(0);
    desk.write("in", &issued.out);
    desk.run_with_stdin(&["decode", "--csv"], "in").exits(0).complains("add --generator or --own");
    let ran = desk.run_with_stdin(&["decode", "--csv", "--own"], "in").exits(0);
    let mut rows = ran.out.lines();
    assert_eq!(rows.next().unwrap(), format!("\u{feff}ID,{}", ADDED.replace(';', ",")));
    assert_eq!(rows.clone().count(), 300);
    for (row, id) in rows.zip(issued.out.lines()) {
        let holder = format!("(pid {}),snowflake,", issued.pid);
        assert!(row.starts_with(&format!("'{id},20")) && row.contains(&holder), "{row}");
    }
    desk.write("out.csv", ran.out);
    desk.run(&["audit", "in", "out.csv"]).exits(1).prints("300 IDs repeated among 600");
    desk.run(&["decode", "--csv", "in", "out.csv"]).exits(2).complains("one file");
}

#[test]
fn utf16_with_tabs_stays_so() {
    let text = format!("\u{feff}名字\tid\r\n张三\t{}\r\n", IDS[0]);
    let desk = Desk::new();
    desk.write("in", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let out = desk.command(&["decode", "--csv", "in"]).output().unwrap().stdout;
    let (text, encoding, _) = encoding_rs::UTF_8.decode(&out);
    assert_eq!(encoding, UTF_16LE);
    assert!(text.contains(&format!("\r\n张三\t'{}\t2024-04-30T", IDS[0])), "{text}");
}

#[test]
fn a_total_row_is_no_id_but_a_customer_called_total_has_one() {
    let (a, b) = (400_000_000_000_000_001u64, 500_000_000_000_000_002u64);
    for (last, ids) in [
        ("Total,9E+17,3", 2),
        ("Total,900000000000000000,3", 2),
        ("Total,4233744768167796091,3", 2),
        ("Grand Total,2,3", 2),
        (" TOTAL:,2,3", 2),
        (",Total,3", 2),
        ("合计,,3", 2),
        ("Total,600000000000000003,3", 3),
    ] {
        let desk = Desk::new();
        desk.write("in", format!("name,id,n\nAnn,{a},1\nBo,{b},2\n{last}\n"));
        assert_eq!(desk.run(&["audit", "--json", "in"]).exits(0).json()[0]["ids"], ids, "{last}");
    }
    for text in
        ["invoice\nINV-001\nINV-002\nTotal: 2", "n,invoice\n1,INV-001\n2,INV-002\n,Subtotal"]
    {
        let ran = Desk::new().write("in", text).run(&["audit", "--json", "-c", "invoice", "in"]);
        assert_eq!(ran.exits(0).json()[0]["ids"], 2, "{text}");
    }
}
