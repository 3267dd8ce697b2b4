//! `nivis serve` as a client of Redis or of Leaf sees it.

mod beside_leaf;
mod leaf_routes;
mod migration;
mod redis;
mod resp;
mod resp_limits;

use std::process::Command;

use nivis_testkit::Node;
use tempfile::TempDir;

use crate::redis::Redis;

/// A configuration file and, unless it names another, a store of its own.
struct Site {
    folder: TempDir,
    file: &'static str,
}

impl Site {
    fn new(toml: &str) -> Self {
        Self::with_file("nivis.toml", &format!("store = 'sqlite:ids.db'\n{toml}"))
    }

    fn with_file(file: &'static str, text: &str) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), file };
        site.write(text);
        site
    }

    fn write(&self, text: &str) {
        std::fs::write(self.folder.path().join(self.file), text).unwrap();
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nivis"));
        command.current_dir(&self.folder).env_clear().env("HOME", self.folder.path());
        command.env("TZ", "Asia/Shanghai").args(["--config", self.file]);
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn add_counter(&self, name: &str, start: u64, step: u64) {
        self.run(&[
            "counter",
            "add",
            name,
            "--start",
            &start.to_string(),
            "--step",
            &step.to_string(),
        ]);
    }

    fn serve(&self) -> Node {
        self.serve_with(&[])
    }

    fn serve_with(&self, environment: &[(&str, &str)]) -> Node {
        let arguments = ["serve", "--http", "127.0.0.1:0", "--resp", "127.0.0.1:0"];
        Node::start(self.command().args(arguments).envs(environment.iter().copied()))
    }
}

fn until(what: &str, mut holds: impl FnMut() -> bool) {
    nivis_testkit::eventually(what, || holds().then_some(()).ok_or("not yet"));
}
