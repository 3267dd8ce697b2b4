//! One small table and one list, saved in every ordinary way.

use encoding_rs::{GBK, WINDOWS_1252};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Desk, IDS, Ran};

/// `<A>`, `<B>` and `<C>` in a template stand for the three IDs.
fn fill(template: &str, spell: impl Fn(&str) -> String) -> String {
    let ids = ["<A>", "<B>", "<C>"].iter().zip(IDS);
    ids.fold(template.to_owned(), |text, (mark, id)| text.replace(mark, &spell(id)))
}

fn plain(template: &str) -> String {
    fill(template, str::to_owned)
}

fn decode(contents: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    Desk::new()
        .write("in", contents)
        .run(&[&["decode", "--json", "--file", "in"], options].concat())
}

#[track_caller]
fn reads_cleanly(contents: impl AsRef<[u8]>, options: &[&str]) {
    let ran = decode(&contents, options);
    let shown = String::from_utf8_lossy(contents.as_ref());
    assert!(ran.status == 0 && ran.ids() == IDS, "{shown:?} gave {ran:#?}");
}

const LIST: &str = "<A>\n<B>\n<C>\n";
const TABLE: &str = "name,订单号,total\n张三,<A>,12.50\n李四,<B>,7\nAnn,<C>,1200\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_encoding_with_every_line_end() {
    for (template, options) in [(LIST, &[][..]), (TABLE, &[]), (TABLE, &["--column", "订单号"])]
    {
        for end in ["\n", "\r\n", "\r"] {
            let text = plain(template).replace('\n', end);
            let marked = format!("\u{feff}{text}");
            reads_cleanly(text.trim_end(), options);
            reads_cleanly(&marked, options);
            reads_cleanly(GBK.encode(&text).0, options);
            for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                reads_cleanly(utf16(&marked, bytes), options);
                reads_cleanly(utf16(&text, bytes), options);
            }
        }
    }
    let french = plain("Numéro;Nom\n<A>;Zoé\n<B>;Loïc\n<C>;Éva\n");
    reads_cleanly(WINDOWS_1252.encode(&french).0, &["--column", "NUMÉRO"]);
}

fn grouped(id: &str, mark: &str) -> String {
    let groups: Vec<_> = id.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(mark)
}

#[test]
fn every_spelling_with_every_separator() {
    let spellings: [fn(&str) -> String; 12] = [
        str::to_owned,
        |id| format!(" {id} "),
        |id| format!("\"{id}\""),
        |id| format!("'{id}"),
        |id| format!("`{id}"),
        |id| format!("\"\t{id}\""),
        |id| format!("=\"{id}\""),
        |id| format!("\"=\"\"{id}\"\"\""),
        |id| format!("{id}.0"),
        |id| format!("\"{}\"", grouped(id, ",")),
        |id| grouped(id, "\u{a0}"),
        |id| id.chars().map(|c| char::from_u32(c as u32 + 0xfee0).unwrap()).collect(),
    ];
    for spell in spellings {
        reads_cleanly(fill(LIST, spell), &[]);
        for separator in [",", ";", "\t"] {
            reads_cleanly(fill(&TABLE.replace(',', separator), spell), &[]);
        }
    }
    reads_cleanly(fill(LIST, |id| grouped(id, ",")), &[]);
    reads_cleanly(fill(&TABLE.replace(',', ";"), |id| grouped(id, ",")), &[]);
    for template in [LIST, TABLE, "name,id\nAnn,<A>\nBo,<B>\nCy,<C>\n"] {
        reads_cleanly(fill(template, |id| format!("\t{id}")), &[]);
        reads_cleanly(fill(template, |id| format!("{id}\t")), &[]);
    }
}

#[test]
fn whatever_surrounds_the_table() {
    for template in [
        "\n\nOrder ID\n<A>\n\n  \n<B>\n<C>\n\n\n",
        "Orders of March 2024\n\nn,Order ID\n1,<A>\n2,<B>\n3,<C>\n",
        "Orders,,\nExported,2024-03-01,\nRows,3,\n,,\nn,ORDER_ID,x\n1,<A>,\n,,\n2,<B>,\n3,<C>,\n,,\n",
        "sep=;\nOrder ID;sum\n<A>;1,5\n<B>;2,5\n<C>;3\nTotal;7\n",
        "n, \"note, long\", order id\n1, \"a, b\", <A>\n2, c, <B>\n3, \"d\", <C>\n",
        "note,orderId\n\"two\nlines, \"\"quoted\"\"\",<A>\n5\" nail,<B>\n,<C>\n",
        "order_id,n\n<A>,1\norder_id,n\n<B>,2\n<C>,3\n",
        "+---+---+\n| n | order_id |\n+---+---+\n| 1 | <A> |\n| 2 | <B> |\n| 3 | <C> |\n+---+---+\n3 rows in set (0.00 sec)\n",
        " order_id \n----------\n <A>\n <B>\n <C>\n(3 rows)\n",
        "```\norder-id\n<A>\n<B>\n<C>\n```\n",
    ] {
        reads_cleanly(plain(template), &[]);
        reads_cleanly(plain(template), &["--column", "Order_Id"]);
    }
    reads_cleanly(plain("1700000000000,<A>\n1700000000001,<B>\n1700000000002,<C>\n"), &[]);
    reads_cleanly(plain("<A>,\n<B>,\n<C>\n"), &[]);
}

#[test]
fn two_columns_of_ids_need_a_choice() {
    let text = plain("id,User ID\n<C>,<A>\n<C>,<B>\n<C>,<C>\n");
    let ran = decode(&text, &[]).exits(1).complains("1 (\"id\"), 2 (\"User ID\"); choose one with");
    assert_eq!(ran.out, "");
    reads_cleanly(&text, &["--column", "user_id"]);
    reads_cleanly(&text, &["--column", "2"]);
    decode(&text, &["--column", "owner"])
        .exits(1)
        .complains("no column \"owner\"")
        .complains("User ID");
}

#[test]
fn a_guess_that_could_hide_something_is_told() {
    decode(plain("id,ref\n1,<A>\n2,<B>\n"), &[]).exits(0).complains("reading column 2 (\"ref\")");
    decode(plain("oops\n<A>\n"), &[]).exits(0).complains("took line 1, \"oops\", for a header");
    decode(plain("name,order\nAnn,pending\nBo,<A>\n"), &[])
        .exits(0)
        .complains("took line 2, \"pending\", for a header");
}

#[test]
fn a_first_row_with_a_bad_id_is_no_header() {
    for bad in ["", "about <A>", "#DIV/0!", "#NAME?", "inf", "NULL"] {
        let text = plain(&format!("name,order,city\nAnn,{bad},Oslo\nBo,<B>,Rome\nCy,<C>,Bern\n"));
        assert_eq!(decode(&text, &[]).exits(1).complains("line 2").ids(), IDS[1..], "{bad}");
        let sheet = Desk::new().write("in", &text).run(&["decode", "--csv", "in"]).exits(1);
        sheet.prints("name,order,city,ID time");
    }
    // A column may have no name, and a title above it is still a title.
    reads_cleanly(plain("Orders\n,name\n<A>,Ann\n<B>,Bo\n<C>,Cy\n"), &[]);
}

#[test]
fn bad_lines_are_reported_by_number_and_the_rest_go_through() {
    for (template, complaints) in [
        (
            "<A>\r\n\r\nNULL\r\n<B>\r\n1.78522E+18\r\n<C>\r\n",
            &["line 3: \"NULL\"", "line 5: 1.78"][..],
        ),
        ("NULL\n<A>\n<B>\nNULL\n<C>\n", &["line 1: ", "line 4: "]),
        ("17852234705859215x8\n<A>\n<B>\n<C>\n", &["line 1: "]),
        ("id,n\nn/a,0\n<A>,1\n,2\n<B>,3\n<C>,4\n", &["line 2: ", "line 4: column 1 is empty"]),
        (
            "id,n\n<A>,1\n1,169,786,042,799,259,001,2\n<B>,3\n<C>,4\n",
            &["line 3: the row has 8 cells"],
        ),
        ("n,id\n\"0,5\n1,<A>\n2,<B>\n\"3,5\n4,<C>\n", &["line 2: a quote", "line 5: a quote"]),
    ] {
        let ran = decode(plain(template), &[]).exits(1);
        assert_eq!(
            (ran.ids(), ran.err.lines().count()),
            (IDS.map(String::from).into(), complaints.len()),
            "{ran:#?}"
        );
        complaints.iter().fold(ran, |ran, complaint| ran.complains(complaint));
    }
    decode("nonsense\n", &[]).exits(1).complains("line 1: \"nonsense\" is not an ID");
}

#[test]
fn an_overlong_line_is_refused_without_being_kept() {
    let long = "7".repeat(20 << 20);
    let ran = decode(plain(&format!("<A>\n{long}\r\n<B>\n{}\n<C>\n{long}", &long[..9000])), &[]);
    assert_eq!(ran.ids(), IDS);
    assert!(ran.err.len() < 500, "the line is not repeated");
    ran.exits(1)
        .complains("line 2: the line is longer")
        .complains("line 4: ")
        .complains("line 6: ");
}

#[test]
fn rows_that_straddle_reads_are_whole() {
    let rows = 12_000;
    let text = plain("n,id\r\n") + &plain("\"a\r\nb\",<A>\r\n").repeat(rows) + "end,?\r\n";
    let ran = Desk::new().write("in", text).run(&["audit", "--json", "in"]).exits(1);
    assert_eq!((&ran.json()[0]["ids"], &ran.json()[0]["distinct"]), (&rows.into(), &1.into()));
    ran.complains(&format!("line {}: ", 2 * rows + 2));
}

#[test]
fn what_is_not_text_is_named() {
    decode(b"PK\x03\x04\x14\0", &[]).exits(1).complains("a workbook").complains("as CSV");
    decode(b"\x1f\x8b\x08\0", &[]).exits(1).complains("gzip -dc");
    Desk::new().run(&["decode", "--file", "absent"]).exits(1).complains("cannot read absent");
}

#[test]
fn an_empty_export_holds_no_ids_and_no_errors() {
    for text in ["", "\u{feff}\r\n", "ID\n", "order_id,customer\n"] {
        assert_eq!(decode(text, &[]).exits(0).out, "");
    }
    decode("not-an-id\n", &[]).exits(1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases / 4,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_file_causes_a_panic(
        pieces in prop::collection::vec(prop_oneof![
            4 => "<A>|<B>|id|Total|[,;|\t\"'`=\r\n ]|\n|1e9|[0-9]{1,26}".prop_map(|t| plain(&t).into_bytes()),
            1 => prop::collection::vec(any::<u8>(), 0..4),
        ], 0..60),
    ) {
        let desk = Desk::new();
        desk.write("in", pieces.concat());
        for args in [&["decode", "--file", "in"][..], &["audit", "in", "--column", "1"]] {
            let ran = desk.run(args);
            prop_assert!(ran.status <= 1, "{:#?}", ran);
        }
    }
}
