use serde_json::json;

use crate::counters::{post, start};
use crate::{Site, metric};

#[test]
fn ids_errors_latency_and_grants_are_counted_and_nothing_is_logged() {
    let site = Site::new("[generators.snowflake]\n[generators.segment]");
    let node = site.start();
    for path in
        ["snowflake?count=7", "snowflake", "segment?count=10", "snowflake?count=0", "missing"]
    {
        node.get(&format!("/v1/ids/{path}"));
    }
    for (series, expected) in [
        ("ids_total{generator=\"snowflake\"}", 8.0..=8.0),
        ("ids_total{generator=\"segment\"}", 10.0..=10.0),
        ("errors_total{protocol=\"http\",code=\"invalid_input\"}", 1.0..=1.0),
        ("errors_total{protocol=\"http\",code=\"not_found\"}", 1.0..=1.0),
        ("request_duration_seconds_count{protocol=\"http\"}", 5.0..=5.0),
        ("request_duration_seconds_bucket{protocol=\"http\",le=\"+Inf\"}", 5.0..=5.0),
        ("request_duration_seconds_bucket{protocol=\"resp\",le=\"0.00001\"}", 0.0..=0.0),
        ("request_duration_seconds_bucket{protocol=\"resp\",le=\"0.00005\"}", 0.0..=0.0),
        ("store_call_duration_seconds_count{operation=\"advance\"}", 1.0..=2.0),
        ("window_left_seconds{generator=\"snowflake\"}", 1.0..=61.0),
        ("free_workers{generator=\"snowflake\"}", 1023.0..=1023.0),
        ("range_left{generator=\"segment\"}", 990.0..=990.0),
        ("layout_left_seconds{generator=\"snowflake\"}", 1e8..=1.8e9),
        ("ready", 1.0..=1.0),
    ] {
        let value = metric(&node, &format!("nivis_{series}"));
        assert!(expected.contains(&value), "{series} is {value}");
    }
    assert!(!node.get("/metrics").body.contains("missing"));
    let log = node.log();
    let mut later = log.lines().skip_while(|line| !line.contains("listening for HTTP")).skip(1);
    // The claim is logged by its own thread, perhaps after the start has ended.
    assert!(later.all(|line| line.contains("claimed worker")), "{log}");
}

#[test]
fn labels_are_escaped_and_bounded() {
    let site = Site::new("");
    let node = start(&site);
    assert_eq!(post(&node, "/v1/counters", json!({"name": "a\"} 1\\"})).status, 201);
    node.get("/v1/ids/a%22%7D%201%5C").ids();
    assert_eq!(metric(&node, r#"nivis_ids_total{generator="a\"} 1\\"}"#), 1.0);
    for tag in 0..205 {
        assert_eq!(post(&node, "/v1/counters", json!({"name": format!("t{tag}")})).status, 201);
        node.get(&format!("/v1/ids/t{tag}")).ids();
    }
    node.get("/v1/ids/snowflake").ids();
    assert_eq!(node.get("/metrics").body.matches("\nnivis_ids_total{").count(), 202);
    assert_eq!(metric(&node, "nivis_ids_total{generator=\" other\"}"), 6.0);
    assert_eq!(metric(&node, "nivis_ids_total{generator=\"snowflake\"}"), 1.0);
}
