//! What only a terminal gets: colours, bit diagrams and progress bars.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::{Child, Command, Stdio};
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::{Desk, IDS};

/// A terminal for a child, and what appears on it.
#[allow(unsafe_code)]
fn terminal() -> (File, Receiver<String>) {
    let (mut ours, mut theirs) = (0, 0);
    let mut size = libc::winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are valid for the call, and on success both descriptors are ours alone.
    let (ours, theirs) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), &raw mut size), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    // The copies are closed on exec, so the children of other tests do not hold them open.
    let [mut ours, theirs] = [ours, theirs].map(|file| file.try_clone().unwrap());
    let (send, screen) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = ours.read(&mut buffer) {
            let _ = send.send(String::from_utf8_lossy(&buffer[..count]).into_owned());
        }
    });
    (theirs, screen)
}

/// Keeps `child` busy until `text` appears.
fn wait_for(text: &str, screen: &Receiver<String>, child: &mut Child) {
    let (deadline, mut shown) = (Instant::now() + Duration::from_secs(60), String::new());
    while !shown.contains(text) && Instant::now() < deadline {
        feed(child);
        shown.extend(screen.recv_timeout(Duration::from_millis(20)));
    }
    let _ = child.kill();
    child.wait().unwrap();
    assert!(shown.contains(text), "no {text:?} in {shown:?}");
}

fn feed(child: &mut Child) {
    if let Some(stdin) = &mut child.stdin {
        writeln!(stdin, "{}", IDS[0]).unwrap();
    }
}

#[test]
fn the_bit_diagram_is_coloured_unless_no_color_is_set() {
    let desk = Desk::new();
    let shown = |command: &mut Command| {
        let (terminal, screen) = terminal();
        assert!(command.stdout(terminal).status().unwrap().success());
        command.stdout(Stdio::null());
        screen.iter().collect::<String>()
    };
    let args = ["decode", "--layout", "time:4,sequence:3", "--epoch", "0", "94"];
    assert!(shown(&mut desk.command(&args)).contains("\x1b[36m1011\x1b[0m \x1b[32m110\x1b[0m"));
    let plain = shown(desk.command(&args).env("NO_COLOR", "1"));
    assert!(plain.contains("0 1011 110") && !plain.contains('\x1b'), "{plain:?}");
    assert!(!desk.run(&args).exits(0).out.contains("1011 110"), "a pipe gets no diagram");
}

#[test]
fn long_runs_show_progress_on_a_terminal_only() {
    let desk = Desk::new();
    // Making the store is said on stderr, terminal or not.
    desk.run(&["next"]).exits(0);
    for (args, bar) in [
        (&["next", "-n", "1000000000000"][..], "/1,000,000,000,000 IDs"),
        (&["decode"], " read, "),
        (&["audit"], " read, "),
    ] {
        let start = |stderr: Stdio| {
            let mut command = desk.command(args);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr).spawn().unwrap()
        };
        let (terminal, screen) = terminal();
        let mut unwatched = start(Stdio::piped());
        wait_for(bar, &screen, &mut start(terminal.into()));
        feed(&mut unwatched);
        std::thread::sleep(Duration::from_millis(200));
        unwatched.kill().unwrap();
        assert_eq!(unwatched.wait_with_output().unwrap().stderr, b"");
    }
}
