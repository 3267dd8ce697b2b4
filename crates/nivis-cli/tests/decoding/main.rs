//! `decode`, `bounds`, `audit` and `layouts`, run as a user runs them.

mod audit;
mod bounds;
mod decode;
mod files;
#[cfg(target_os = "linux")]
mod limits;
mod scan;
mod sheet;
mod sql;
#[cfg(unix)]
mod terminal;
mod trace;

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Workers 876, 39 and 354 in the `twitter` layout.
const IDS: [&str; 3] = ["1785223470585921538", "1169786042799259001", "1278735254782615552"];

/// A folder to run in, with a store of its own.
struct Desk(TempDir);

#[derive(Debug)]
struct Ran {
    status: i32,
    pid: u32,
    out: String,
    err: String,
}

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nivis"));
        command.args(args).current_dir(self.0.path()).env_clear().stdin(Stdio::null());
        command.env("NIVIS_STORE", "sqlite:ids.db").env("TZ", "UTC").env("TERM", "xterm");
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args))
    }

    fn run_with_stdin(&self, args: &[&str], file: &str) -> Ran {
        finish(self.command(args).stdin(fs::File::open(self.0.path().join(file)).unwrap()))
    }
}

fn finish(command: &mut Command) -> Ran {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, output) = (child.id(), child.wait_with_output().unwrap());
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), pid, out, err }
}

impl Ran {
    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    fn prints(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no {text:?} in:\n{}", self.out);
        self
    }

    #[track_caller]
    fn complains(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} in:\n{}", self.err);
        self
    }

    fn json(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn ids(&self) -> Vec<String> {
        self.json().iter().map(|object| object["id"].as_str().unwrap().to_owned()).collect()
    }
}
