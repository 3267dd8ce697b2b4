//! Renaming and reformatting generators, and the advice that errors give about it.
//!
//! Most nodes here are libraries whose clocks stand at one instant, so that two generators which
//! could issue the same ID do issue it.

mod builtins;
mod joining;
mod periods;
mod renaming;
mod serials;
mod successors;

use nivis::{Builder, Config, ManualClock, Nivis, UnixMs};
use tempfile::TempDir;

/// 2026-12-25T00:00:00Z.
const NOW: UnixMs = UnixMs(1_798_156_800_000);

/// A store, and one clock for all its nodes.
struct Fleet {
    folder: TempDir,
    clock: ManualClock,
}

impl Fleet {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), clock: ManualClock::new(NOW) }
    }

    fn url(&self) -> String {
        format!("sqlite:{}/ids.db?timeout=60s", self.folder.path().display())
    }

    fn open(&self, config: &str) -> nivis::Result<Nivis> {
        let builder = Builder::from(Config::from_toml(config)?).clock(self.clock.clone());
        builder.store(&self.url()).timeout(std::time::Duration::from_secs(60)).open()
    }

    /// A node that defines the one generator `name`.
    fn node(&self, name: &str, keys: &str) -> Nivis {
        self.open(&table(name, keys)).unwrap()
    }

    /// Why the generator does not start. The check that `doctor` makes must say the same.
    #[track_caller]
    fn refusal(&self, name: &str, keys: &str) -> String {
        let node = self.node(name, keys);
        let checked = node.check(name).expect_err("a failed check").to_string();
        let said = node.generator(name).expect_err("a refusal").to_string();
        assert!(said.contains(&checked), "{said}\n{checked}");
        said
    }
}

/// A generator's table. Its keys are parted by `;` or by line ends.
fn table(name: &str, keys: &str) -> String {
    format!("[generators.{name}]\n{}\n", keys.replace(';', "\n"))
}

#[track_caller]
fn issue(node: &Nivis, name: &str, key: Option<&str>, count: usize) -> Vec<String> {
    let generator = node.generator(name).unwrap();
    (0..count).map(|_| generator.next_id(key).unwrap()).collect()
}

/// The setting `key = value` as a message gives it.
#[track_caller]
fn told(message: &str, key: &str) -> String {
    let (_, rest) = message.rsplit_once(&format!("{key} = ")).expect(message);
    format!("{key} = {}", rest.split(' ').next().unwrap().trim_end_matches([',', ';']))
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words:?} is not in: {message}");
}
