//! A forked child must not use its parent's grants. Alone in its binary, so no other test's
//! threads hold a lock at the fork.
#![cfg(all(unix, feature = "sqlite"))]
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::time::Duration;

use nivis::{ErrorKind, ManualClock, Nivis, Settings, Snowflake, UnixMs, WorkerState};

/// Keeps the tests here from running at once.
static ALONE: Mutex<()> = Mutex::new(());

#[test]
fn a_child_is_refused_and_leaves_the_parents_grant_alone() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let nivis = Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display())).unwrap();
    let ids = nivis.snowflake("snowflake").unwrap();
    let mut local = ids.local();
    // Busy enough to leave a run and a block open.
    let before = (0..1000).map(|_| local.next_id().unwrap().max(ids.next_id().unwrap())).max();

    // SAFETY: the child calls only what nivis promises to refuse, and leaves through `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let refusals = [
            ids.next_id().err(),
            local.next_id().err(),
            ids.fill(&mut [0; 10]).err(),
            nivis.snowflake("snowflake").err(),
        ];
        let all_refused =
            refusals.iter().all(|e| e.as_ref().is_some_and(|e| e.kind() == ErrorKind::Closed));
        nivis.close();
        drop((nivis, ids, local));
        // SAFETY: ends the child without running the test harness's exit code.
        unsafe { libc::_exit(i32::from(!all_refused)) };
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child was given an ID");
    assert!(ids.next_id().ok() > before);
    assert_eq!(nivis.workers("snowflake").unwrap()[0].state, WorkerState::Held);
}

/// Whether an async call that waits for a clock that stands still ends at its deadline.
fn an_async_call_times_out(url: &str) -> bool {
    let (clock, timeout) = (ManualClock::new(UnixMs(1_790_000_000_000)), Duration::from_millis(50));
    let builder = Nivis::builder().store(url).clock(clock).timeout(timeout);
    let nivis = builder.generator("ids", Settings::kind("snowflake").set("max_lead", 0)).open();
    let ids = nivis.unwrap().snowflake("ids").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(ids.fill_async(&mut [0; 5000])).is_err_and(|e| e.kind() == ErrorKind::Timeout)
}

#[test]
fn a_child_that_opens_nivis_again_has_deadlines_of_its_own() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/ids.db", folder.path().display());
    assert!(an_async_call_times_out(&url));
    assert_eq!(wait_for(fork(|| an_async_call_times_out(&url))), 0);
}

/// Starts a child, which succeeds if `work` gives true. That must open all that it uses anew.
fn fork(work: impl FnOnce() -> bool + std::panic::UnwindSafe) -> libc::pid_t {
    // SAFETY: the child uses nothing of its parent's, and leaves through `_exit` or the alarm.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!std::panic::catch_unwind(work).unwrap_or(false)));
        }
        child
    }
}

/// Waits until `child` ends or is stopped, and gives its status.
fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, libc::WUNTRACED) }, child);
    status
}

/// A generator on a store of its own, which has had enough calls to leave a run open.
fn busy(builder: nivis::Builder, folder: &std::path::Path, file: &str) -> Snowflake {
    let settings = Settings::kind("snowflake").set("clock", "cached").set("sequence_start", "zero");
    let builder = builder.store(&format!("sqlite:{}/{file}.db", folder.display()));
    let ids = builder.generator("ids", settings).open().unwrap().snowflake("ids").unwrap();
    (0..50).for_each(|_| _ = ids.next_id().unwrap());
    ids
}

fn next_time(ids: &Snowflake) -> UnixMs {
    ids.layout().decompose(ids.next_id().unwrap()).unwrap().time
}

#[test]
fn a_child_that_opens_nivis_again_has_a_ticker_of_its_own() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let _parents = busy(Nivis::builder(), folder.path(), "parent");
    let child = fork(|| {
        let clock = ManualClock::new(UnixMs(1_790_000_000_000));
        let ids = busy(Nivis::builder().clock(clock.clone()), folder.path(), "child");
        clock.advance(Duration::from_millis(5));
        // These are too few calls for any of them to have to check the time.
        (0..200).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            next_time(&ids) == UnixMs(1_790_000_000_005)
        })
    });
    assert_eq!(wait_for(child), 0);
}

#[test]
fn a_busy_process_that_is_frozen_gives_at_most_255_ids_from_before_the_freeze() {
    const FREEZES: usize = 5;
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let child = fork(|| {
        let ids = busy(Nivis::builder(), folder.path(), "child");
        (0..FREEZES).all(|_| {
            let before = (0..50).map(|_| next_time(&ids)).max().unwrap();
            // SAFETY: it only stops this process, which its parent then continues.
            unsafe { libc::raise(libc::SIGSTOP) };
            (0..256).map(|_| next_time(&ids)).filter(|time| *time < before + 40).count() <= 255
        })
    });
    for _ in 0..FREEZES {
        assert!(libc::WIFSTOPPED(wait_for(child)), "the child gave stale IDs");
        std::thread::sleep(Duration::from_millis(50));
        // SAFETY: `child` is this test's own, and has not been reaped.
        unsafe { libc::kill(child, libc::SIGCONT) };
    }
    assert_eq!(wait_for(child), 0);
}
