//! `nivis serve` and `nivis doctor`, as real processes.

mod access;
mod admin;
mod calling;
mod clients;
mod counters;
mod dates;
mod decoding;
mod doctor;
mod grants;
mod health;
mod http;
mod lifecycle;
mod limits;
mod lists;
mod metrics;
mod rates;
mod reload;
mod slips;

use std::process::Command;

use nivis_testkit::{Client, Node, Reply};
use tempfile::TempDir;

/// A folder with a configuration and an embedded store.
struct Site(TempDir);

impl Site {
    fn new(config: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("nivis.toml", config);
        site
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The binary, with no store named and none of the developer's own settings.
    fn bare(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nivis"));
        let folder = self.0.path();
        command.current_dir(folder).env_clear().env("HOME", folder).env("XDG_DATA_HOME", folder);
        command
    }

    fn nivis(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare();
        command.env("NIVIS_STORE", "sqlite:ids.db").args(arguments);
        command
    }

    fn serve(&self) -> Command {
        let mut command = self.nivis(&["serve"]);
        command.env("NIVIS_HTTP", "127.0.0.1:0");
        command
    }

    fn start(&self) -> Node {
        Node::start(&mut self.serve())
    }
}

#[track_caller]
fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    nivis_testkit::eventually(what, || holds().then_some(()).ok_or("not yet"));
}

/// A request that leaves its connection with the router for good.
const TO_THE_ROUTER: &str = "GET /healthz HTTP/1.1\r\nUpgrade: none\r\n\r\n";

/// One connection that has taken an ID, and one that the router holds.
fn direct_and_routed(node: &Node) -> [Client; 2] {
    ["GET /v1/ids/snowflake HTTP/1.1\r\n\r\n", TO_THE_ROUTER].map(|request| {
        let mut client = Client::connect(node.http()).unwrap();
        client.send(request.as_bytes()).unwrap();
        assert_eq!(client.reply().unwrap().status, 200);
        client
    })
}

/// The exit code and the log of a server that must not start.
fn refused(command: &mut Command) -> (i32, String) {
    let (status, log) = Node::try_start(command).err().expect("the server started");
    (status.code().unwrap(), log)
}

#[track_caller]
fn assert_problem(reply: &Reply, status: u16, code: &str, detail: &str) {
    assert_eq!(reply.header("content-type"), Some("application/problem+json"), "{reply:?}");
    let problem = reply.json();
    assert_eq!((reply.status, problem["code"].as_str()), (status, Some(code)), "{reply:?}");
    assert_eq!(problem["status"], status);
    assert!(problem["detail"].as_str().unwrap().contains(detail), "{reply:?}");
}

/// The value of the series written exactly as `series`.
#[track_caller]
fn metric(node: &Node, series: &str) -> f64 {
    let page = node.get("/metrics").body;
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in\n{page}")).parse().unwrap()
}
