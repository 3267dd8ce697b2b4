//! Input of any size, under a cap on memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use crate::{Desk, IDS, Ran, finish};

/// Runs under `ulimit -v 150000`, with what the shell command `feed` prints as its input.
fn capped(desk: &Desk, feed: &str, args: &[&str]) -> Ran {
    let nivis = desk.command(args);
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{feed} | (ulimit -v 150000; exec \"$0\" \"$@\")")]);
    shell.arg(nivis.get_program()).args(args).current_dir(desk.0.path()).stdin(Stdio::null());
    finish(
        shell
            .env_remove("NIVIS_CONFIG")
            .env("NIVIS_STORE", "sqlite:ids.db")
            .env("NIVIS_HTTP", "127.0.0.1:0"),
    )
}

#[test]
fn a_huge_or_endless_file_is_refused_wherever_one_is_named() {
    let desk = Desk::new();
    for name in ["huge", "huge.properties"] {
        File::create(desk.0.path().join(name)).unwrap().set_len(1 << 30).unwrap();
    }
    desk.write("secret.toml", "witness_file = 'huge'");
    desk.write("key.toml", "[generators.segment]\nscramble = { key_file = 'huge', digits = 9 }");
    desk.write("token.toml", "[server]\ntoken_file = 'huge'");
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = format!("postgres://ids@{}/ids?ssl_ca=huge", unused.local_addr().unwrap());
    for args in [
        "next --config huge",
        "next --config /dev/zero",
        "next --config huge.properties",
        "next --config secret.toml",
        "next segment --config key.toml",
        "serve --config token.toml",
        &format!("next --store {store}"),
    ] {
        let args: Vec<_> = args.split(' ').collect();
        capped(&desk, "true", &args).exits(2).complains("is over 1 MiB");
    }
    for (feed, file) in [("true", "huge"), ("yes ''", "/dev/stdin")] {
        capped(&desk, feed, &["store", "import", file]).exits(1).complains("header of an export");
    }
    // The costliest file to parse that the limit lets through.
    desk.write("dense.toml", format!("a=[{}]", "1,".repeat((1 << 19) - 2)));
    capped(&desk, "true", &["next", "--config", "dense.toml"]).exits(2).complains("unknown");
}

#[test]
fn an_endless_line_is_refused() {
    for args in [&["decode"][..], &["audit"], &["decode", "--scan"], &["decode", "--csv"]] {
        let ran = capped(&Desk::new(), "tr '\\0' 7 </dev/zero", args);
        ran.exits(1).complains("line 1 has not ended after 64 MiB");
    }
}

#[test]
fn an_audit_that_spills_reports_what_one_in_memory_does() {
    let (desk, mut rng) = (Desk::new(), fastrand::Rng::with_seed(1));
    let long = "x".repeat(70);
    for file in ["a", "b"] {
        let mut line = |at: u64| match (at % 8, rng.u64(..200_000)) {
            (0, n) => format!("INV-{n}\n"),
            (1, n) => format!("INVOICE-2026-SH-{n}\n"),
            (2, n) => format!("{}-{n}\n", &long[..40 + n as usize % 2 * 30]),
            (3, n) => format!("{:04}-CODE-{n:07}\n", n % 7),
            (4, n) => format!("65000000aabbccddee{n:06x}\n"),
            (5, n) => format!("09122409301512307{n:08}\n"),
            (_, n) => format!("{}\n", (1 << 60) + n),
        };
        let codes = "A-0001\n".repeat(200);
        desk.write(file, codes + &(0..20_000).map(&mut line).collect::<String>());
    }
    let args = ["audit", "--json", "--show", "99999", "a", "b"];
    let in_memory = desk.run(&args).exits(1);
    assert!(in_memory.json()[0]["repeated"].as_u64().unwrap() > 500 && in_memory.err.is_empty());
    let mut spilling = desk.command(&args);
    spilling.args(["--memory", "1"]);
    finish(spilling.env("TMPDIR", "absent")).exits(1).complains("set TMPDIR");
    assert_eq!(finish(spilling.env("TMPDIR", ".")).exits(1).json(), in_memory.json());
}

/// Twenty million lines take minutes in a debug build, so they need `NIVIS_LONG`.
#[test]
fn an_audit_outgrows_the_memory_that_the_system_gives() {
    let desk = Desk::new();
    let is_long = std::env::var_os("NIVIS_LONG").is_some();
    // A long code takes 513 bytes, so 140,000 of them outgrow the cap too.
    let (count, prefix) =
        if is_long { (20_000_000, String::new()) } else { (140_000, "A".repeat(60)) };
    let first: u64 = IDS[0].parse().unwrap();
    let mut file = BufWriter::new(File::create(desk.0.path().join("in")).unwrap());
    for n in (0..count).chain([7]) {
        writeln!(file, "{prefix}{}", first + n * 2).unwrap();
    }
    file.flush().unwrap();
    let report = capped(&desk, "cat in", &["audit", "--json"]).exits(1).json().remove(0);
    assert_eq!((&report["distinct"], &report["repeated"]), (&count.into(), &1.into()));
    if is_long {
        capped(&desk, "cat in", &["audit", "--gaps"]).exits(1).complains("leave out --gaps");
    }
}
