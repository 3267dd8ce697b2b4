//! Java processes beside Rust nodes, on one real store.
//!
//! The Java process is `Service` in `clients/java/checks`, which reads the same `nivis.toml` and
//! answers the same requests as `nivis serve`. `scripts/test` builds it and names it in
//! `NIVIS_TEST_JAVA_CLASSPATH`, and names the JDKs in `NIVIS_JDK_8` and `NIVIS_JDK_17`.

mod fleet;
mod operator;
mod runs;

use std::process::Command;

use nivis_testkit::{Installation, Node, Server, eventually, fake_clock};

/// Makes a test of `$check(start)` for each SQL store, where `start` starts an empty server.
macro_rules! on_sql_stores {
    ($check:ident) => {
        on_sql_stores!($check: mariadb, postgres);
    };
    ($check:ident: $($store:ident),+) => {
        mod $check {$(
            #[test]
            #[ignore = "needs the store's server and the Java library; run scripts/test"]
            fn $store() {
                super::$check(|| nivis_testkit::Server::$store(&[]));
            }
        )+}
    };
}
use on_sql_stores;

type Start = fn() -> Server;

/// A generator of each kind, with the key that its callers pass.
const GENERATORS: [(&str, Option<u64>); 6] = [
    ("events", None),
    ("genes", Some(47)),
    ("orders", Some(3)),
    ("trend", None),
    ("strict", None),
    ("invoices", Some(3)),
];

/// All of their IDs fit a `u64`. There are three worker ids for three nodes, so that each restart
/// must reuse one. Sequences start at zero, so that two holders of one worker id collide at once.
fn generators() -> String {
    let window = "window = '1s'\nworker_range = [0, 2]\nsequence_start = 'zero'";
    format!(
        "[generators.events]\nkind = 'snowflake'\n{window}
         [generators.genes]\nkind = 'gene'\nshards = 10\n{window}
         [generators.orders]\nkind = 'order'\n{window}
         pattern = '{{yy}}{{MM}}{{dd}}{{HH}}{{mm}}{{ss}}{{SSS}}{{worker:1}}{{key:1}}{{seq:2}}'
         [generators.trend]\nkind = 'segment'\nstep = 200\nmax_step = 200
         [generators.strict]\nkind = 'segment'\nordering = 'strict'
         [generators.invoices]\nkind = 'serial'\npattern = '{{yyyy}}{{key:2}}{{seq:9}}'"
    )
}

/// A folder whose `nivis.toml` names the store at `url`, followed by `rest`.
fn install(url: &str, rest: &str) -> Installation {
    let config = format!("store = '{url}'\ntimeout = '1s'\n{rest}");
    Installation::new(env!("CARGO_BIN_EXE_nivis"), &config)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Java8,
    Java17,
    Rust,
}

impl Program {
    /// The command of a node. With a skew, its clock is that many milliseconds ahead, and a Java
    /// node's can be stepped.
    fn command(self, home: &Installation, skew_ms: Option<i64>) -> Command {
        let named = |name| std::env::var(name).expect("Java is not built; run scripts/test");
        let jdk = match self {
            Self::Java8 => named("NIVIS_JDK_8"),
            Self::Java17 => named("NIVIS_JDK_17"),
            Self::Rust => {
                let mut serve = home.command(&["serve", "--http", "127.0.0.1:0"]);
                if let Some(ms) = skew_ms {
                    fake_clock(&mut serve).env("FAKETIME", format!("{:+.3}", ms as f64 / 1000.0));
                }
                return serve;
            }
        };
        let mut java = Command::new(format!("{jdk}/bin/java"));
        java.current_dir(home.folder()).env("CLASSPATH", named("NIVIS_TEST_JAVA_CLASSPATH"));
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx128m"]);
        java.args(skew_ms.map(|ms| format!("-Dskew={ms}"))).arg("dev.nivis.checks.Service");
        java
    }

    /// Starts a node, again and again until it can: a crash parks its worker ids for a window.
    fn serve(self, home: &Installation, skew_ms: Option<i64>) -> Node {
        eventually("a node to start", || Node::try_start(&mut self.command(home, skew_ms)))
    }
}

fn path(generator: &str, count: usize) -> String {
    let key = GENERATORS.iter().find(|(name, _)| *name == generator).and_then(|(_, key)| *key);
    let key = key.map(|key| format!("&key={key}")).unwrap_or_default();
    format!("/v1/ids/{generator}?count={count}{key}")
}

/// `count` IDs from one request, or the text that refused them.
fn ask(node: &Node, generator: &str, count: usize) -> Result<Vec<u64>, String> {
    let reply = node.get(&path(generator, count));
    if reply.status != 200 {
        return Err(reply.body);
    }
    Ok(reply.ids().iter().map(|id| id.parse().unwrap()).collect())
}

/// `count` IDs, once the node can give them.
#[track_caller]
fn take(node: &Node, generator: &str, count: usize) -> Vec<u64> {
    eventually(generator, || ask(node, generator, count))
}
