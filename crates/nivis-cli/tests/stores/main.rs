//! The command against real stores: its tables, its secrets, and what earlier versions wrote.

#![cfg(unix)]

mod libpq;
mod schema;

use std::path::Path;
use std::process::Command;

struct Output {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Runs `nivis` in `folder`, with nothing from this user's environment.
fn nivis(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nivis"));
    let output =
        command.env_clear().env("HOME", folder).current_dir(folder).args(arguments).output();
    let output = output.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    Output { status: output.status.code().unwrap(), stdout, stderr }
}

/// What a run that must succeed printed.
#[track_caller]
fn printed(folder: &Path, arguments: &[&str]) -> String {
    let output = nivis(folder, arguments);
    assert_eq!(output.status, 0, "{arguments:?}: {}", output.stderr);
    output.stdout
}
