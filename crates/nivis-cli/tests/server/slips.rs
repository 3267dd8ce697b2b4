//! Requests that must spend no number.

use std::process::Command;

use nivis_testkit::{Node, run};

use crate::{Site, assert_problem};

fn start() -> (Site, Node) {
    let site = Site::new(
        "[generators.invoices]\nkind = 'serial'\npattern = 'INV-{key}-{seq:2}'\ndefault_key = 'UK'\n\
         [generators.bills]\nkind = 'serial'\npattern = 'B{seq}'\nledger = true",
    );
    let node = site.start();
    (site, node)
}

#[test]
fn a_misspelt_parameter_is_refused_and_a_harmless_one_ignored() {
    let (_site, node) = start();
    for (known, slips) in [
        ("key", "Key KEY keys kye ky kay keey key[] %6Bey %20key amp;key key_id"),
        ("count", "Count cout conut counts"),
        ("date", "Date dates daet"),
        ("request", "request_id requestId Request-Id reqest"),
    ] {
        for slip in slips.split(' ') {
            let name = if known == "request" { "bills" } else { "invoices" };
            let path = format!("/v1/ids/{name}?{slip}=DE");
            for reply in [node.get(&path), node.request("POST", &path, &[], "{}")] {
                assert_problem(&reply, 400, "invalid_input", &format!("write `{known}`"));
            }
        }
    }
    let extras =
        "_ t ts v cb nocache data rate account country amount utm_source api_key requestId";
    for (number, extra) in (1..).zip(extras.split(' ')) {
        let reply = node.get(&format!("/v1/ids/invoices?{extra}=123"));
        assert_eq!(reply.ids(), [format!("INV-UK-{number:02}")], "{extra}");
    }
    for unused in ["snowflake?requestId=1&Key=1&dates=1", "gene?key=1&keyId=2"] {
        assert_eq!(node.get(&format!("/v1/ids/{unused}")).ids().len(), 1);
    }
}

#[test]
fn head_answers_as_get_would_and_spends_nothing() {
    let (_site, node) = start();
    assert_eq!(node.get("/v1/ids/segment").ids(), ["1"]);
    for path in ["/v1/ids/invoices?count=5", "/v1/ids/segment", "/api/segment/get/segment"] {
        let reply = node.request("HEAD", path, &[], "");
        assert!(reply.status == 200 && reply.header("content-type").is_some(), "{reply:?}");
    }
    let url = format!("http://{}/v1/ids/absent", node.http());
    let head = run(Command::new("curl").args(["-sS", "--noproxy", "*", "--head", &url])).unwrap();
    assert!(head.starts_with("HTTP/1.1 404"), "{head}");
    assert_eq!(node.get("/v1/ids/invoices").ids(), ["INV-UK-01"]);
    assert_eq!(node.get("/v1/ids/segment").ids(), ["2"]);
}
