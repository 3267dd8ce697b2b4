//! A ledger on three nodes that are killed, frozen and cut off, and on stores that forget or move.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use nivis_testkit::{Forgetful, Installation, Loss, Proxy, Server, eventually, run};
use serde_json::Value;

use crate::cluster::Setup;
use crate::site::Site;
use crate::{on_every_store, rounds, setting};

const SERIAL: &str = "[generators.invoices]\nkind = 'serial'\npattern = 'N{seq:6}'\n";
const CALLERS: u64 = 5;
/// How long a caller waits for one node.
const PATIENCE: Duration = Duration::from_millis(700);

fn numbers(count: usize) -> Vec<String> {
    (1..=count).map(|n| format!("N{n:06}")).collect()
}

fn send(node: SocketAddr, request: &str) -> Option<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&node, PATIENCE).ok()?;
    let head = "POST /v1/ids/invoices HTTP/1.1\r\nAccept: text/plain\r\nConnection: close";
    stream.write_all(format!("{head}\r\nIdempotency-Key: {request}\r\n\r\n").as_bytes()).ok()?;
    Some(stream)
}

/// One try on one node. Any refusal must be one that invites a retry.
fn ask(node: SocketAddr, request: &str, patience: Duration) -> Option<String> {
    let (mut stream, mut reply) = (send(node, request)?, String::new());
    stream.set_read_timeout(Some(patience)).unwrap();
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    assert!(head.starts_with("HTTP/1.1 200") || head.starts_with("HTTP/1.1 503"), "{reply}");
    head.starts_with("HTTP/1.1 200").then(|| body.trim().to_owned())
}

#[derive(Default)]
struct Callers {
    nodes: Mutex<Vec<SocketAddr>>,
    answers: Mutex<BTreeMap<String, String>>,
    given_up: Mutex<BTreeSet<String>>,
    failures: AtomicUsize,
    is_over: AtomicBool,
}

impl Callers {
    fn call(&self, caller: u64, gives_up: bool) {
        let mut random = fastrand::Rng::with_seed(setting("NIVIS_FAULT_SEED", 0) + caller);
        for n in (0..).take_while(|_| !self.is_over.load(SeqCst)) {
            // A request that has its number sometimes comes again.
            let request = format!("{gives_up}-{caller}-{}", n - u64::from(n % 4 == 3 && !gives_up));
            for tries in 1.. {
                assert!(tries < 200, "{request} got no answer");
                let node = self.nodes.lock().unwrap()[random.usize(..3)];
                if let Some(number) = ask(node, &request, PATIENCE * tries.min(10)) {
                    let first =
                        self.answers.lock().unwrap().insert(request.clone(), number.clone());
                    assert!(first.is_none_or(|first| first == number), "{request} got two numbers");
                    break;
                }
                self.failures.fetch_add(1, SeqCst);
                if gives_up {
                    self.given_up.lock().unwrap().insert(request);
                    break;
                }
                std::thread::sleep(Duration::from_millis(20));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until so many more calls have failed, and so many have been answered.
    fn wait_for(&self, failures: usize, answers: usize) {
        let counts = || (self.failures.load(SeqCst), self.answers.lock().unwrap().len());
        let before = counts();
        eventually("the callers", || match counts() {
            now if now.0 >= before.0 + failures && now.1 >= before.1 + answers => Ok(()),
            now => Err(now),
        });
    }
}

/// Stops the callers even if the faults end in a panic.
struct Ending<'a>(&'a Callers);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

fn every_number_is_accounted_for(site: &Site) {
    let setup = Setup::new(&format!("timeout = '2s'\nbuiltins = false\n{SERIAL}ledger = true"));
    let links = [(); 3].map(|()| site.server().map(|server| Proxy::to(server.port())));
    let url = |n: usize| {
        site.server().zip(links[n].as_ref()).map_or(site.url(), |(it, link)| it.url_through(link))
    };
    let mut nodes = [0, 1, 2].map(|n| setup.serve(&url(n), 0));
    let callers = &Callers {
        nodes: Mutex::new(nodes.iter().map(|it| it.http()).collect()),
        ..Callers::default()
    };
    let mut under_faults = |gives_up| {
        callers.is_over.store(false, SeqCst);
        std::thread::scope(|scope| {
            let _ending = Ending(callers);
            (0..CALLERS)
                .for_each(|caller| drop(scope.spawn(move || callers.call(caller, gives_up))));
            for round in 0..rounds() as usize {
                let [killed, frozen, cut] =
                    [0, 1, 2].map(|n| (n + round + usize::from(gives_up)) % 3);
                callers.wait_for(0, 10);
                nodes[killed].signal(libc::SIGKILL);
                callers.wait_for(1, 5);
                nodes[killed] = setup.serve(&url(killed), 0);
                callers.nodes.lock().unwrap()[killed] = nodes[killed].http();
                nodes[frozen].signal(libc::SIGSTOP);
                callers.wait_for(2, 0);
                nodes[frozen].signal(libc::SIGCONT);
                callers.wait_for(0, 5);
                let Some(link) = &links[cut] else {
                    site.while_frozen(|| callers.wait_for(3, 0));
                    continue;
                };
                link.drop_reply_to("N0");
                callers.wait_for(0, 10);
                link.stall();
                callers.wait_for(2, 3);
                link.heal();
            }
            callers.wait_for(0, 10);
        });
    };
    let nivis =
        |arguments: &[&str]| setup.command(&site.url(), 0).args(arguments).output().unwrap();
    let ledger = |command| {
        let printed = eventually("a listing", || {
            run(setup.command(&site.url(), 0).args(["ledger", command, "invoices", "--json"]))
        });
        Vec::<Value>::from_iter(printed.lines().map(|line| serde_json::from_str(line).unwrap()))
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();

    under_faults(false);
    let answers = callers.answers.lock().unwrap().clone();
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(answers.values().cloned())),
        numbers(answers.len())
    );
    let entries = ledger("list");
    assert_eq!(
        BTreeMap::from_iter(entries.iter().map(|it| (text(&it["request"]), text(&it["number"])))),
        answers
    );
    assert_eq!((entries.len(), ledger("gaps")), (answers.len(), vec![]));

    under_faults(true);
    // One more is sure to lose its number: the node has answered, but the caller does not read that.
    eventually("a last call", || {
        let mut stream = send(nodes[0].http(), "unread").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        status.ends_with(b"200").then_some(()).ok_or(status)
    });
    nodes.iter_mut().for_each(|node| _ = node.stop());
    let (answers, given_up) = (callers.answers.lock().unwrap(), callers.given_up.lock().unwrap());
    let (received, entries) = (BTreeSet::from_iter(answers.values().cloned()), ledger("list"));
    assert_eq!(received.len(), answers.len(), "a duplicate");
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| text(&it["number"]))),
        numbers(entries.len())
    );
    assert!(ledger("gaps").iter().all(|gap| !received.contains(&text(&gap["number"]))));

    let export = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&export, Vec::from_iter(received.iter().cloned()).join("\n")).unwrap();
    let path = export.path().to_str().unwrap();
    let audit = nivis(&["audit", path, "-g", "invoices", "--gaps", "--whole-ledger", "--json"]);
    let report: Value = serde_json::from_slice(&audit.stdout).unwrap();
    let gaps = report["gaps"].as_array().unwrap();
    let missing = numbers(entries.len()).into_iter().filter(|number| !received.contains(number));
    let listed = gaps.iter().map(|gap| format!("N{:0>6}", text(&gap["from"])));
    assert_eq!(Vec::from_iter(listed), Vec::from_iter(missing));
    let is_explained =
        |gap: &Value| given_up.contains(&text(&gap["request"])) || gap["request"] == "unread";
    assert!(!gaps.is_empty() && gaps.iter().all(is_explained), "{gaps:?}");
    let lost = gaps.iter().filter(|gap| gap["state"] == "lost").count();
    let (total, failures, missing) = (entries.len(), callers.failures.load(SeqCst), gaps.len());
    println!(
        "{total} numbers, {failures} failed calls, {missing} missing, {lost} of them marked lost"
    );
}

on_every_store!(every_number_is_accounted_for);

fn install(stores: &str) -> Installation {
    let config = format!("{stores}\ntimeout = '60s'\n{SERIAL}ledger = true");
    Installation::new(env!("CARGO_BIN_EXE_nivis"), &config)
}

fn next(host: &Installation, request: usize) -> String {
    host.lines(&["next", "invoices", "--request", &format!("r{request}")]).remove(0)
}

fn states(host: &Installation) -> Vec<Value> {
    host.json(&["ledger", "list", "invoices"]).iter().map(|entry| entry["state"].clone()).collect()
}

/// Each end loses its writes in turn. Calls follow a loss at once, or only after a sync and the other's loss.
fn either_end_may_forget(mut ends: [(Forgetful, Loss); 2]) {
    let stores = format!("store = '{}'\nwitness = '{}'", ends[0].0.url(), ends[1].0.url());
    let id = install(&stores).lines(&["next", "invoices", "--request", "r1"]);
    assert_eq!(id, numbers(1));
    let id = install(&stores).json(&["store", "info"]).remove(0)["id"].take();
    let host = install(&format!("{stores}\nstore_id = {id}"));
    for (round, end) in [0, 1, 0, 1].into_iter().enumerate() {
        let (store, loss) = &mut ends[end];
        let taken = 1 + 2 * round;
        store.plan(*loss);
        assert_eq!(next(&host, taken + 1), numbers(taken + 1)[taken]);
        host.lines(&["ledger", "void", "invoices", "N000001", "--reason", "torn"]);
        store.lose();
        if round < 2 {
            assert_eq!(next(&host, taken + 2), numbers(taken + 2)[taken + 1]);
            assert_eq!(next(&host, taken + 1), numbers(taken + 1)[taken]);
        }
        host.lines(&["store", "sync"]);
        next(&host, taken + 2);
    }
    assert_eq!(Vec::from_iter((2..=10).map(|request| next(&host, request))), numbers(10)[1..]);
    assert_eq!(states(&host), [vec!["void"], vec!["issued"; 9]].concat());
    assert!(run(&mut host.command(&["doctor"])).is_ok());
    assert_eq!(states(&host).len(), 10, "doctor took a number");
}

#[test]
#[ignore = "needs sqlite3 and Redis; run scripts/test"]
fn a_ledger_outlives_the_losses_of_sqlite_and_of_its_witness_on_redis() {
    either_end_may_forget([
        (Forgetful::sqlite(), Loss::Restore),
        (Forgetful::on(Server::redis("")), Loss::Wipe),
    ]);
}

#[test]
#[ignore = "needs Redis and MariaDB; run scripts/test"]
fn a_ledger_outlives_the_losses_of_redis_and_of_its_witness_on_mariadb() {
    let [store, witness] = [Server::redis(""), Server::mariadb(&[])].map(Forgetful::on);
    either_end_may_forget([(store, Loss::Wipe), (witness, Loss::Restore)]);
}

#[test]
#[ignore = "needs Redis; run scripts/test"]
fn without_a_witness_a_running_node_stops_at_a_loss_and_goes_on_after_the_margin() {
    let mut store = Forgetful::on(Server::redis(""));
    let host = install(&format!("store = '{}'", store.url()));
    let node = host.serve();
    let ask = |request: &str| node.get(&format!("/v1/ids/invoices?request={request}"));
    assert_eq!(ask("a").ids(), ["N000001"]);
    store.plan(Loss::Restore);
    assert_eq!([ask("b").ids(), ask("c").ids()], [["N000002"], ["N000003"]]);
    store.lose();
    assert_eq!(ask("d").status, 409);
    host.lines(&["store", "recover", "--margin", "1", "--serial-margin", "10"]);
    let answered =
        eventually("the node to resume", || Some(ask("d")).filter(|it| it.status == 200).ok_or(()));
    assert_eq!([answered.ids(), ask("a").ids()], [["N000012"], ["N000001"]]);
    assert_eq!(states(&host), ["issued", "skipped", "issued"]);
}

#[test]
#[ignore = "needs the stores' servers; run scripts/test"]
fn a_ledger_moves_through_every_kind_of_store() {
    let sites =
        [Site::sqlite(), Site::redis(), Site::postgres(), Site::zookeeper(), Site::mariadb()];
    let mut host = install(&format!("store = '{}'", sites[0].url()));
    next(&host, 1);
    host.lines(&["ledger", "void", "invoices", "1", "--reason", "torn"]);
    next(&host, 2);
    let region =
        ["store", "move", "--to", &sites[1].url(), "--region", "0/2", "--export", "east.jsonl"];
    assert!(
        run(&mut host.command(&region)).unwrap_err().contains("a ledger accounts for every number")
    );
    for (taken, site) in (2..).zip(&sites[1..]) {
        host.lines(&["store", "move", "--to", &site.url()]);
        assert!(run(&mut host.command(&["next", "invoices"])).unwrap_err().contains("has moved"));
        host = install(&format!("store = '{}'", site.url()));
        assert_eq!(
            [next(&host, taken + 1), next(&host, 2)],
            [numbers(taken + 1)[taken].as_str(), "N000002"]
        );
    }
    assert_eq!(states(&host), [vec!["void"], vec!["issued"; 5]].concat());
}

#[test]
#[ignore = "needs the last release; run scripts/test"]
fn a_ledger_shuts_out_the_last_release_whether_it_runs_or_starts() {
    let site = Site::sqlite();
    let stores = format!("store = '{}'", site.url());
    let old = Installation::baseline(&format!("{stores}\n{SERIAL}"));
    let (node, host) = (old.serve(), install(&stores));
    assert_eq!(node.get("/v1/ids/invoices").ids(), ["N000001"]);
    assert_eq!(next(&host, 1), "N000002");
    assert_eq!(node.get("/v1/ids/invoices").status, 409);
    assert!(run(&mut old.command(&["next", "invoices"])).unwrap_err().contains("upgrade nivis"));

    let renamed =
        Installation::baseline(&format!("{stores}\n{}", SERIAL.replace("invoices", "other")));
    assert!(run(&mut renamed.command(&["next", "other"])).unwrap_err().contains("period full"));
    assert_eq!(old.lines(&["next", "segment"]), ["1"]);
    assert_eq!(next(&host, 2), "N000003");
}
