//! A forked child must not use its parent's grants. Alone in its binary, so no other test's
//! threads hold a lock at the fork.
#![cfg(all(unix, feature = "sqlite"))]
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::time::Duration;

use nivis::{ErrorKind, ManualClock, Nivis, Settings, UnixMs, WorkerState};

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

    // SAFETY: the child opens all that it uses anew, and leaves through `_exit` or the alarm.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: as above.
        unsafe { libc::alarm(60) };
        let has_timed_out = std::panic::catch_unwind(|| an_async_call_times_out(&url));
        // SAFETY: as above.
        unsafe { libc::_exit(i32::from(!has_timed_out.unwrap_or(false))) };
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
}
