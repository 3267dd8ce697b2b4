use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use nivis_testkit::{Client, Node};

use crate::lists::{fill, store_of};
use crate::{Site, TO_THE_ROUTER, assert_problem, direct_and_routed, metric, wait_for};

const ONE: &str = "/v1/ids/snowflake";

/// The preface, and a frame with no settings.
const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// Heap and stacks, on Linux. The binary's own pages come and go, and could hide a leak.
fn private_mib(node: &Node) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).ok()?;
    let kib = |field: &str| -> Option<f64> {
        status.split_once(field)?.1.split_whitespace().next()?.parse().ok()
    };
    Some((kib("RssAnon:")? + kib("VmSwap:")?) / 1024.0)
}

#[test]
fn oversized_heads_and_bodies_are_refused() {
    let site = Site::new("");
    let node = Node::start(site.serve().env("NIVIS_ADMIN_TOKEN", "root"));
    let padding = |bytes: usize| format!("X-Padding: {}", "p".repeat(bytes));
    for path in [ONE, "/healthz"] {
        assert_eq!(node.request("GET", path, &[&padding(16_000)], "").status, 200);
        assert_eq!(node.request("GET", path, &[&padding(16_400)], "").status, 431);
        assert_eq!(node.request("GET", path, &[&padding(4 << 20)], "").status, 431);
        assert_eq!(node.request("GET", path, &["X-Many: 1"; 101], "").status, 431);
    }
    let headers = ["Authorization: Bearer root", "Content-Type: application/json"];
    let reply = node.request("POST", "/v1/counters", &headers, &" ".repeat(1 << 20));
    assert_problem(&reply, 413, "too_large", "16384 bytes");
    assert_eq!(node.get(ONE).ids().len(), 1);
}

#[test]
fn a_connection_over_the_cap_is_told_so_while_the_others_are_served() {
    let site = Site::new("[server]\nmax_connections = 3");
    let node = site.start();
    let mut clients: Vec<_> = (0..3).map(|_| Client::connect(node.http()).unwrap()).collect();
    let extra = node.get(ONE);
    assert_problem(&extra, 503, "overloaded", "has its 3 connections");
    assert_eq!(extra.header("retry-after"), Some("1"));
    clients.iter_mut().for_each(|client| assert_eq!(client.get(ONE).unwrap().ids().len(), 1));
    clients.pop();
    wait_for("a place to be free", || node.get(ONE).status == 200);
}

#[test]
fn callers_past_max_waiting_are_refused_while_other_generators_serve() {
    // Two IDs a second, so a batch waits for the clock for minutes.
    let site = Site::new(
        "timeout = '10m'\n[server]\nmax_waiting = 2\n[generators.snowflake]\n[generators.slow]\n\
         kind = 'snowflake'\nlayout = 'time:41,worker:4,sequence:1'\ntick = '1s'",
    );
    let node = site.start();
    let mut waiting: Vec<_> = (0..2).map(|_| Client::connect(node.http()).unwrap()).collect();
    for client in &mut waiting {
        client.send(b"GET /v1/ids/slow?count=1000 HTTP/1.1\r\n\r\n").unwrap();
    }
    wait_for("both to wait", || metric(&node, "nivis_waiting_callers") == 2.0);
    assert_problem(
        &node.get("/v1/ids/slow?count=1000"),
        503,
        "overloaded",
        "2 callers are waiting",
    );
    assert_eq!(node.get(ONE).ids().len(), 1);
}

#[test]
fn a_request_that_trickles_in_is_cut_off_but_an_idle_connection_is_kept() {
    let site = Site::new("[server]\nclient_timeout = '500ms'");
    let node = site.start();
    let idle = direct_and_routed(&node);
    for rest in ["X-Slow: ", "Content-Length: 9000\r\n\r\n"] {
        for mut slow in direct_and_routed(&node) {
            slow.send(format!("POST {ONE} HTTP/1.1\r\n{rest}").as_bytes()).unwrap();
            let cut_off = (0..1200).any(|_| {
                thread::sleep(Duration::from_millis(50));
                slow.send(b"z").is_err()
            });
            assert!(cut_off, "after {rest}");
        }
    }
    idle.into_iter().for_each(|mut client| assert_eq!(client.get(ONE).unwrap().status, 200));
}

#[test]
fn an_idle_connection_is_closed() {
    let site = Site::new("[server]\nidle_timeout = '1s'");
    let node = site.start();
    let openings: [&[u8]; 5] = [
        b"",
        b"GET /v1/ids/snowflake HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n",
        TO_THE_ROUTER.as_bytes(),
        HTTP2_OPENING,
    ];
    let clients = openings.map(|opening| {
        let mut client = Client::connect(node.http()).unwrap();
        client.send(opening).unwrap();
        client
    });
    clients.into_iter().for_each(|mut client| assert!(client.is_closed_by_server()));
}

/// After the request `first`, asks for far more than the socket's buffers hold, and reads none of it.
fn never_reading(node: &Node, first: &str) -> TcpStream {
    let mut stream = TcpStream::connect(node.http()).unwrap();
    let batch = format!("GET {ONE}?count=1000000 HTTP/1.1\r\nAccept: text/plain\r\n\r\n");
    stream.write_all([first, &batch.repeat(3)].concat().as_bytes()).unwrap();
    stream
}

/// Opens HTTP/2 with a `GET` of `count` IDs, in HPACK, as a whole request on stream 1.
fn http2_request(count: usize) -> Vec<u8> {
    [HTTP2_OPENING, &http2_get(&format!("{ONE}?count={count}"), 1)].concat()
}

fn http2_get(path: &str, stream: u8) -> Vec<u8> {
    let headers = [&[0x82, 0x86, 0x04, path.len() as u8], path.as_bytes()].concat();
    [&[0, 0, headers.len() as u8, 1, 5, 0, 0, 0, stream], &headers[..]].concat()
}

#[test]
fn only_so_many_long_lists_wait_for_their_readers() {
    let site = Site::new("");
    fill(&store_of(&site), 2500);
    let node = site.start();
    let mut stalled = Client::connect(node.http()).unwrap();
    let no_window = b"\0\0\x06\x04\0\0\0\0\0\0\x04\0\0\0\0";
    stalled.send(&[HTTP2_OPENING, no_window].concat()).unwrap();
    (0..65).for_each(|nth| stalled.send(&http2_get("/v1/counters", 2 * nth + 1)).unwrap());
    let refused = r#"nivis_errors_total{protocol="http",code="overloaded"} 1"#;
    wait_for("the last to be refused", || node.get("/metrics").body.contains(refused));
    assert_problem(&node.get("/v1/counters"), 503, "overloaded", "ask for pages with `limit`");
    assert_eq!(node.get("/v1/counters?limit=1000").status, 200);
    drop(stalled);
    wait_for("the places to come free", || node.get("/v1/counters").status == 200);
}

/// Raises the windows of streams, and that of the connection, to 1 GiB.
const HTTP2_WIDE_WINDOWS: &[u8] =
    b"\0\0\x06\x04\0\0\0\0\0\0\x04\x40\0\0\0\0\0\x04\x08\0\0\0\0\0\x40\0\0\0";

const MANY_LANES: &str = "[generators.snowflake]\nlanes = 16\n[server]\nmax_count = 1000000\n";

#[test]
fn clients_that_never_read_are_dropped() {
    let site = Site::new(&format!("{MANY_LANES}client_timeout = '1s'"));
    let node = site.start();
    let routed = format!("GET {ONE}?count=1000000 HTTP/1.1\r\nContent-Length: 00\r\n\r\n");
    let issued = || metric(&node, "nivis_ids_total{generator=\"snowflake\"}");
    // One at a time: while three such replies are unsent, a fourth is refused.
    let is_dropped = |connect: &dyn Fn() -> TcpStream| {
        let before = issued();
        let _client = connect();
        wait_for("it to be served", || issued() >= before + 1e6);
        wait_for("it to be dropped", || metric(&node, "nivis_connections") == 1.0);
        wait_for("its replies to be freed", || metric(&node, "nivis_unsent_bytes") == 0.0);
    };
    for first in ["", TO_THE_ROUTER, &routed] {
        is_dropped(&|| never_reading(&node, first));
    }
    is_dropped(&|| {
        let mut http2 = TcpStream::connect(node.http()).unwrap();
        http2.write_all(&[&http2_request(1_000_000), HTTP2_WIDE_WINDOWS].concat()).unwrap();
        http2
    });
}

#[test]
fn an_http2_client_is_dropped_for_withholding_its_window_but_not_for_resting() {
    let site = Site::new("[server]\nclient_timeout = '500ms'");
    let node = site.start();
    let ask = |count: usize| {
        let mut client = Client::connect(node.http()).unwrap();
        client.send(&http2_request(count)).unwrap();
        client
    };
    let (_resting, mut withholding) = (ask(1), ask(100_000));
    assert!(withholding.is_closed_by_server());
    assert_eq!(metric(&node, "nivis_ids_total{generator=\"snowflake\"}"), 100_001.0);
    wait_for("the reply to be freed", || metric(&node, "nivis_unsent_bytes") == 0.0);
    thread::sleep(Duration::from_secs(1));
    wait_for("only the resting one to be left", || metric(&node, "nivis_connections") == 2.0);
}

#[test]
fn clients_that_never_read_hold_bounded_memory_and_starve_no_small_request() {
    let site = Site::new(&format!("{MANY_LANES}client_timeout = '10m'"));
    let node = site.start();
    let clients: Vec<_> = (0..40).map(|_| never_reading(&node, "")).collect();
    wait_for("large batches to be refused", || {
        drop(never_reading(&node, ""));
        node.get("/v1/ids/snowflake?count=1001").body.contains("unsent replies hold 64 MiB")
    });
    assert_eq!(node.get("/v1/ids/snowflake?count=1000").ids().len(), 1000);
    assert!(metric(&node, "nivis_unsent_bytes") < 200e6, "40 replies would be 800 MB");
    drop(clients);
    wait_for("the memory to be freed", || metric(&node, "nivis_unsent_bytes") == 0.0);
    assert_eq!(node.get("/v1/ids/snowflake?count=1001").ids().len(), 1001);
}

#[test]
fn ten_thousand_idle_connections_leave_it_responsive() {
    let files = rlimit::increase_nofile_limit(12_000).unwrap();
    assert!(files >= 12_000, "this test needs 12,000 open files; raise `ulimit -Hn`");
    let site = Site::new("");
    let mut node = site.start();
    let idle: Vec<_> = (0..10_000).map(|_| TcpStream::connect(node.http()).unwrap()).collect();
    wait_for("all to be accepted", || metric(&node, "nivis_connections") > 10_000.0);
    assert_eq!(node.get(ONE).ids().len(), 1);
    assert_eq!(node.get("/readyz").status, 200);
    assert!(node.stop().success());
    assert!(!node.log().contains("drain_timeout"), "idle connections held up the drain");
    drop(idle);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn idle_connections_are_small_and_their_memory_comes_back() {
    rlimit::increase_nofile_limit(12_000).unwrap();
    let site = Site::new("");
    let node = site.start();
    let open = |paths: &[&str]| {
        let mut client = Client::connect(node.http()).unwrap();
        paths.iter().for_each(|path| assert_eq!(client.get(path).unwrap().status, 200));
        client
    };
    let paths = ["/healthz", "/v1/ids/snowflake?count=1000"];
    drop(open(&paths));
    let before = private_mib(&node).unwrap();
    let grown = || private_mib(&node).unwrap() - before;
    let mut idle: Vec<_> = (0..1000).map(|_| open(&paths)).collect();
    assert!(grown() < 8.0, "1,000 idle connections hold {} MiB", grown());

    idle.extend((0..1000).map(|_| {
        let mut client = open(&[]);
        client.send(&http2_request(1)).unwrap();
        client
    }));
    let issued = || metric(&node, "nivis_ids_total{generator=\"snowflake\"}");
    wait_for("all to be served", || issued() == 1_002_000.0);
    // The newest few stay, so that the memory that is freed lies below some that is in use.
    let _staying: Vec<_> = (0..50).map(|_| open(&paths)).collect();
    let peak = grown();
    drop(idle);
    wait_for("the memory to come back", || grown() < peak / 3.0);
}

/// `NIVIS_SOAK_SECONDS=600` makes this the long run, which alone judges memory.
#[test]
fn mixed_load_leaks_nothing() {
    let soak = std::env::var("NIVIS_SOAK_SECONDS").ok().map(|text| text.parse().unwrap());
    let fifth = Duration::from_secs(soak.unwrap_or(1)) / 5;
    let site = Site::new("");
    let node = site.start();
    let load = |seed: usize| {
        let (started, mut round) = (Instant::now(), seed);
        while started.elapsed() < fifth {
            round += 1;
            let mut client = Client::connect(node.http()).unwrap();
            (0..200).for_each(|_| assert_eq!(client.get(ONE).unwrap().status, 200));
            assert_eq!(client.get(&format!("/v1/ids/unknown-{round}")).unwrap().status, 404);
            for path in
                ["/v1/ids/segment?count=5000", "/v1/ids/uuid7", "/metrics", "/v1/generators"]
            {
                assert_eq!(client.get(path).unwrap().status, 200);
            }
        }
    };
    let samples: Vec<_> = (0..5)
        .map(|fifth| {
            thread::scope(|scope| {
                (0..2)
                    .for_each(|client| drop(scope.spawn(move || load((fifth * 2 + client) << 32))));
            });
            private_mib(&node)
        })
        .collect();
    println!("private MiB after each fifth of the run: {samples:.1?}");
    wait_for("connections to close", || metric(&node, "nivis_connections") == 1.0);
    assert_eq!(metric(&node, "nivis_waiting_callers") + metric(&node, "nivis_unsent_bytes"), 0.0);
    if soak.is_some() {
        assert!(samples[4].unwrap() < samples[1].unwrap() + 2.0, "memory grew: {samples:?}");
    }
}
