//! `nivis counter`, and segments and serials from real processes.
#![cfg(target_os = "linux")]

mod command_line;
#[allow(dead_code)]
#[path = "../snowflake/host.rs"]
mod host;
mod ledgers;
mod processes;

use host::Host;

/// A host whose `nivis.toml` gives the generator `ids` these keys.
fn host_with(keys: &str) -> Host {
    let host = Host::bare();
    configure(&host, keys);
    host
}

fn configure(host: &Host, keys: &str) {
    let config = format!("timeout = '60s'\n[generators.ids]\n{keys}");
    std::fs::write(host.path("nivis.toml"), config).unwrap();
}
