//! What callers see while the store is away.

use std::time::Instant;

use nivis::store::{self, CounterKind};
use nivis_testkit::eventually;

use crate::cluster::{EVENTS, Setup, WINDOW, event_id_at, take, worker_of};
use crate::site::Site;

const TREND: &str = r#"
    [generators.trend]
    kind = "segment"
    step = 1000
    max_step = 1000
"#;

crate::on_every_store!(callers_ride_out_four_windows);

fn callers_ride_out_four_windows(site: &Site) {
    let node = Setup::new(&format!("timeout = \"1s\"\n{EVENTS}{TREND}")).serve(&site.url(), 0);
    let mut events = eventually("a Snowflake ID", || take(&node, "events", 1));
    let mut trend = eventually("a segment ID", || take(&node, "trend", 200));
    // The store may have granted a range whose reply came too late, so ask the node what it holds.
    eventually("the next range", || {
        let generators = node.get("/v1/generators").body;
        if generators.contains("\"left\":\"1800\"") { Ok(()) } else { Err(generators) }
    });

    site.while_killed(|| {
        let began = Instant::now();
        for part in 1..=90 {
            events.extend(take(&node, "events", 100).unwrap());
            trend.extend(take(&node, "trend", 20).unwrap());
            std::thread::sleep((WINDOW * 4 * part / 90).saturating_sub(began.elapsed()));
        }
        let (status, body) = take(&node, "trend", 1).unwrap_err();
        assert_eq!(status, 503, "{body}");
        events.extend(take(&node, "events", 1).unwrap());
        assert!(events.last() < Some(&event_id_at(-2000)), "the time in its IDs stands still");
    });

    let now = event_id_at(0);
    eventually("true times again", || {
        events.extend(take(&node, "events", 1).unwrap());
        (events.last() >= Some(&now)).then_some(()).ok_or("coasting")
    });
    trend.extend(eventually("a new range", || take(&node, "trend", 1)));
    assert!(events.is_sorted_by(|a, b| a < b) && trend.is_sorted_by(|a, b| a < b));
    let row =
        store::open(&site.url()).unwrap().counter(CounterKind::Segment, "trend").unwrap().unwrap();
    assert!(trend.last() < Some(&(row.next as u64)));
}

crate::on_every_store!(nothing_starts_without_a_grant);

fn nothing_starts_without_a_grant(site: &Site) {
    let setup = Setup::new(&format!("timeout = \"1s\"\n{EVENTS}"));
    let next = |skew_ms| {
        let mut command = setup.command(&site.url(), skew_ms);
        command.args(["next", "events"]).output().unwrap()
    };
    let issue = |skew_ms| {
        eventually("an ID", || {
            let output = next(skew_ms);
            String::from_utf8_lossy(&output.stdout).trim().parse::<u64>().map_err(|_| output)
        })
    };
    let before = issue(0);
    site.while_killed(|| {
        let output = next(-60_000);
        let message = String::from_utf8_lossy(&output.stderr);
        let place = site.server().map_or("ids.db".to_owned(), |server| server.port().to_string());
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]), "{message}");
        assert!(message.contains(&place), "{message}");
    });
    // With the store back, a slow clock gets another worker id or waits: never an old ID.
    let after = issue(-30_000);
    assert!(worker_of(after) != worker_of(before) || after > before);
}
