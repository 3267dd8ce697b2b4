//! A `nivis` binary, today's or the last release's, with a folder and a configuration of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Node, run};

/// A binary and a temporary folder that holds its `nivis.toml`. Two installations whose
/// configurations name the same store stand for two hosts of one cluster.
pub struct Installation {
    program: PathBuf,
    folder: TempDir,
}

impl Installation {
    /// Installs `program`, with `config` as its `nivis.toml`. In the tests of `nivis-cli`, today's
    /// program is `env!("CARGO_BIN_EXE_nivis")`.
    pub fn new(program: impl Into<PathBuf>, config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("nivis.toml"), config).unwrap();
        Self { program: program.into(), folder }
    }

    /// Installs the last release, which `$NIVIS_BASELINE_BIN` names. `scripts/test` builds it and
    /// sets that variable, so mark a test that calls this `#[ignore]`.
    pub fn baseline(config: &str) -> Self {
        let program = std::env::var_os("NIVIS_BASELINE_BIN");
        Self::new(program.expect("the last release is missing; run scripts/test"), config)
    }

    /// The folder in which its commands run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `nivis` with these arguments, and with nothing from this user's environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.folder()).current_dir(self.folder()).args(arguments);
        command
    }

    /// The lines that a command prints. Panics if it fails.
    #[track_caller]
    pub fn lines(&self, arguments: &[&str]) -> Vec<String> {
        match run(&mut self.command(arguments)) {
            Ok(printed) => printed.lines().map(str::to_owned).collect(),
            Err(said) => panic!("{arguments:?}: {said}"),
        }
    }

    /// The objects that a command prints when `--json` is added. Panics if it fails.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let lines = self.lines(&[arguments, &["--json"]].concat());
        lines.iter().map(|line| serde_json::from_str(line).expect("a JSON object a line")).collect()
    }

    /// Starts `nivis serve` on free loopback ports, for HTTP and for the Redis protocol.
    pub fn serve(&self) -> Node {
        Node::start(&mut self.command(&["serve", "--http", "127.0.0.1:0", "--resp", "127.0.0.1:0"]))
    }
}
