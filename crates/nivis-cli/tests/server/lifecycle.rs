use std::collections::HashSet;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use nivis_testkit::{Client, Node, Proxy, Server, find_program, free_port, run};
use serde_json::{Value, json};

use crate::{Site, assert_problem, direct_and_routed, metric, wait_for};

const ONE: &str = "/v1/ids/snowflake";
const DURABLE: &str = "appendonly yes\nappendfsync always";

fn worker_states(site: &Site) -> Vec<Value> {
    let lines = run(&mut site.nivis(&["workers", "--json"])).unwrap();
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["state"].take()).collect()
}

#[test]
fn sigterm_and_ctrl_c_release_the_worker_and_exit_0() {
    let site = Site::new("[generators.snowflake]");
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let mut node = site.start();
        assert_eq!(node.get("/v1/workers").json()["workers"][0]["state"], "held");
        node.signal(signal);
        assert_eq!(node.wait().code(), Some(0), "{}", node.log());
        assert_eq!(worker_states(&site), ["released"]);
    }
}

#[test]
fn a_stopping_node_is_unready_but_serves_and_a_second_signal_ends_it() {
    let site = Site::new("[server]\ndrain_delay = '1h'");
    let mut node = site.start();
    assert_eq!(node.get(ONE).header("connection"), None);
    node.signal(libc::SIGTERM);
    wait_for("it to be unready", || node.get("/readyz").status == 503);
    assert_eq!(node.get("/readyz").json()["status"], "stopping");
    for path in [ONE, "/healthz"] {
        let reply = node.get(path);
        assert_eq!((reply.status, reply.header("connection")), (200, Some("close")));
    }
    assert_eq!(node.stop().code(), Some(0));
    assert_eq!(worker_states(&site), ["released"]);
}

#[test]
fn the_drain_closes_idle_connections_and_finishes_a_request_under_way() {
    let site = Site::new("[server]\ndrain_timeout = '1h'\nclient_timeout = '1h'");
    let mut node = site.start();
    let [mut idle, mut routed] = direct_and_routed(&node);
    let [mut busy, _] = direct_and_routed(&node);
    let [mut posting, _] = direct_and_routed(&node);
    posting.send(b"POST /v1/ids/snowflake HTTP/1.1\r\nContent-Length: 2\r\n\r\n{").unwrap();
    busy.send(b"GET /v1/ids/snowflake HTTP/1.1\r\n").unwrap();
    node.signal(libc::SIGTERM);
    assert!(idle.is_closed_by_server() && routed.is_closed_by_server());
    assert!(TcpStream::connect(node.http()).is_err());
    busy.send(b"\r\n").unwrap();
    assert_eq!(busy.reply().unwrap().ids().len(), 1);
    posting.send(b"}").unwrap();
    assert_eq!(posting.reply().unwrap().ids().len(), 1);
    assert_eq!(node.wait().code(), Some(0));
}

#[test]
fn a_request_that_never_ends_cannot_hold_up_the_stop() {
    let site = Site::new("[server]\ndrain_timeout = '100ms'\nclient_timeout = '1h'");
    let mut node = site.start();
    let mut stuck = Client::connect(node.http()).unwrap();
    stuck.get(ONE).unwrap();
    stuck.send(b"GET /v1/ids/sn").unwrap();
    assert_eq!(node.stop().code(), Some(0));
    assert_eq!(worker_states(&site), ["released"]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn in_an_outage_a_coasting_node_is_degraded_and_one_that_cannot_issue_is_unready() {
    let redis = Server::redis(DURABLE);
    let proxy = Proxy::to(redis.port());
    let start = |config: &str| {
        let site = Site::new(config);
        Node::start(site.serve().env("NIVIS_STORE", redis.url_through(&proxy)))
    };
    let coasting = start("[generators.snowflake]\nwindow = '3s'");
    let refusing = start("timeout = '1s'\n[generators.snowflake]\nwindow = '3s'\nmax_lag = '0'");
    let unused = start("");
    let nodes = [&coasting, &refusing, &unused];
    let all_ready = || nodes.iter().all(|node| node.get("/readyz").json()["status"] == "ready");
    wait_for("all to be ready", all_ready);

    proxy.cut();
    wait_for("coasting", || metric(&coasting, "nivis_lag_seconds{generator=\"snowflake\"}") > 0.0);
    let readiness = coasting.get("/readyz");
    assert_eq!(readiness.status, 200);
    assert_eq!(readiness.json(), json!({"status": "degraded", "causes": ["unavailable"]}));
    assert_eq!(coasting.get(ONE).ids().len(), 1);
    assert_eq!(metric(&coasting, "nivis_degraded"), 1.0);
    assert!(metric(&coasting, "nivis_store_errors_total{operation=\"swap\"}") > 0.0);
    for node in [&refusing, &unused] {
        wait_for("it to be unready", || node.get("/readyz").status == 503);
        let reply = node.get(ONE);
        assert_problem(&reply, 503, "unavailable", "");
        assert_eq!(reply.header("retry-after"), Some("1"));
    }
    assert!(nodes.iter().all(|node| node.get("/healthz").status == 200));

    proxy.heal();
    wait_for("all to be ready again", all_ready);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn it_runs_unprivileged_with_nowhere_to_write_and_only_variables() {
    const NOBODY: u32 = 65534;
    let redis = Server::redis(DURABLE);
    let folder = tempfile::tempdir().unwrap();
    let set_mode = |mode| std::fs::set_permissions(&folder, PermissionsExt::from_mode(mode));
    // A copy, since another user may not reach the build folder. Made by `cp`, since a descriptor
    // open here for writing could be inherited by a parallel test's child and block the exec.
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_nivis")).arg(folder.path())).unwrap();
    set_mode(0o555).unwrap();
    let port = free_port();
    let (home, url) = (folder.path().to_owned(), redis.url().to_owned());
    let launch = move || {
        let mut command = Command::new(home.join("nivis"));
        command.arg("serve").current_dir(&home).env_clear().env("HOME", &home).env("TMPDIR", &home);
        command.env("NIVIS_STORE", &url).env("NIVIS_HTTP", format!("127.0.0.1:{port}"));
        command.env("NIVIS_PRELOAD", "snowflake").env("NIVIS_LOG_FORMAT", "json");
        if home.metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let connect = move || Client::connect(([127, 0, 0, 1], port).into());
    let node =
        Server::start(tempfile::tempdir().unwrap(), port, "", launch, move || connect().is_ok());
    for name in ["snowflake", "segment", "serial"] {
        assert_eq!(connect().unwrap().get(&format!("/v1/ids/{name}")).unwrap().ids().len(), 1);
    }
    for line in node.log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string(), "{line}");
    }
    set_mode(0o755).unwrap();
}

/// nginx with deploy/nginx.conf, less its TLS, in front of `ports`.
fn balancer(ports: [u16; 3]) -> Server {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let lines = include_str!("../../../../deploy/nginx.conf").split_inclusive('\n');
    let site: String = lines.filter(|line| !line.contains("ssl_")).collect();
    let mut site = site.replace("https://", "http://").replace(" ssl;", ";");
    for (at, port) in ports.iter().enumerate() {
        site = site.replace(&format!("10.0.0.{}:8080", at + 1), &format!("127.0.0.1:{port}"));
    }
    let site = site.replace("listen 8080", &format!("listen 127.0.0.1:{port}"));
    assert!(!site.contains("10.0.0.") && site.contains("listen 127.0.0.1:"), "{site}");
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let paths = paths.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}\n\
         http {{ access_log off; keepalive_requests 100000000; {paths}\n{site} }}"
    );
    std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
    let prefix = folder.path().to_owned();
    let launch = move || {
        let mut nginx = Command::new(find_program("nginx", &[]));
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&prefix);
        nginx
    };
    Server::start(folder, port, "", launch, move || TcpStream::connect(("127.0.0.1", port)).is_ok())
}

/// Stops the load even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs nginx and Redis; run scripts/test"]
fn a_rolling_restart_behind_nginx_fails_no_request_and_repeats_no_id() {
    let (site, redis) =
        (Site::new("[generators.snowflake]\n[generators.segment]"), Server::redis(DURABLE));
    let ports = [(); 3].map(|()| free_port());
    let start = |port: u16| {
        let address = format!("127.0.0.1:{port}");
        Node::start(site.serve().env("NIVIS_STORE", redis.url()).env("NIVIS_HTTP", address))
    };
    let mut nodes = ports.map(start);
    let nginx = balancer(ports);
    let front = SocketAddr::from(([127, 0, 0, 1], nginx.port()));
    let (finished, requests) = (AtomicBool::new(false), AtomicUsize::new(0));
    let load = |method: &str, name: &str| {
        let (mut client, mut ids) = (Client::connect(front).unwrap(), Vec::new());
        while !finished.load(Relaxed) {
            let reply =
                client.request(method, &format!("/v1/ids/{name}?count=3"), &[], "").unwrap();
            ids.extend(reply.ids().into_iter().map(|id| format!("{name} {id}")));
            requests.fetch_add(1, Relaxed);
        }
        ids
    };
    let ids: Vec<String> = thread::scope(|scope| {
        let finish = Finish(&finished);
        let clients =
            [("GET", "snowflake"), ("POST", "snowflake"), ("GET", "segment"), ("POST", "segment")]
                .map(|(method, name)| scope.spawn(move || load(method, name)));
        let in_use = |node: &Node| metric(node, "nivis_ids_total{generator=\"snowflake\"}") > 100.0;
        for at in [0, 1, 2, 0, 1, 2] {
            wait_for("nginx to use every node", || nodes.iter().all(in_use));
            assert_eq!(nodes[at].stop().code(), Some(0));
            nodes[at] = start(ports[at]);
        }
        drop(finish);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    println!("{} requests, none failed", requests.load(Relaxed));
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), requests.load(Relaxed) * 3);
    // nginx hides much by trying again. It must only have met closed ports, never a dropped request.
    let log = nginx.log();
    assert!(!log.contains("prematurely closed"), "{log}");
}
