//! Trend order: bursts, outages, prefetching and gaps.

use std::time::Duration;

use nivis::{CounterStatus, ErrorKind, Segment, State};
use tokio::task::JoinSet;

use crate::{Site, assert_distinct, pinned, runtime, segment, together, until};

fn held(ids: &Segment) -> CounterStatus {
    ids.status().counter.unwrap()
}

fn take(ids: &Segment, count: usize) -> Vec<u64> {
    (0..count).map(|_| ids.next_id().unwrap()).collect()
}

#[test]
fn one_node_issues_without_a_gap_however_it_is_asked() {
    let site = Site::new();
    let ids = site.node(segment().set("step", 7).set("start", 0)).segment("ids").unwrap();
    let mut issued = Vec::new();
    for size in 0..300 {
        let mut batch = vec![0; size];
        ids.fill(&mut batch).unwrap();
        issued.extend(batch);
        issued.extend(take(&ids, 50));
        issued.extend(ids.block(size as u64 + 1).unwrap());
    }
    assert!(issued.iter().copied().eq(0..issued.len() as u64));
}

#[test]
fn threads_on_several_nodes_get_distinct_rising_ids() {
    let site = Site::new();
    let settings = segment().set("step", 10).set("max_step", 2000);
    let nodes: Vec<_> = (0..3).map(|_| site.node(settings.clone())).collect();
    let issued = together(9, |thread| {
        let (ids, mut issued) = (nodes[thread % 3].segment("ids").unwrap(), Vec::new());
        for round in 0..300 {
            let mut batch = vec![0; round % 40];
            ids.fill(&mut batch).unwrap();
            issued.extend(batch);
            issued.extend(take(&ids, 30));
            issued.extend(ids.block(5).unwrap());
        }
        assert!(issued.is_sorted());
        issued
    });
    assert_distinct(issued.concat());
}

#[test]
fn a_burst_on_a_cold_tag_waits_for_few_refills_and_sees_no_error() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let nivis = builder.generator("ids", segment().set("step", 10)).open().unwrap();
    store.link().delay = Duration::from_millis(50);
    store.link().threads.clear();
    let issued = runtime().block_on(async {
        let mut callers = JoinSet::new();
        for nivis in std::iter::repeat_n(nivis.clone(), 1000) {
            callers.spawn(async move { nivis.segment_async("ids").await?.next_id_async().await });
        }
        callers.join_all().await
    });
    assert_eq!(assert_distinct(issued.into_iter().map(Result::unwrap)), Vec::from_iter(1..=1000));
    assert!(store.link().advances.len() <= 4, "{:?}", store.link().advances);
    let caller = std::thread::current().name().map(str::to_owned);
    assert!(!store.link().threads.contains(&caller), "a store call on the runtime's thread");

    let ids = nivis.segment("ids").unwrap();
    store.link().delay = Duration::ZERO;
    take(&ids, 1000);
    assert!(held(&ids).step > 10);
}

#[test]
fn prefetching_resumes_after_a_failure_a_hang_and_a_caller_that_left() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let ids = builder.generator("ids", pinned(100)).open().unwrap().segment("ids").unwrap();
    let mut issued = take(&ids, 1);

    store.link().replies_to_lose = 1;
    issued.extend(take(&ids, 99));
    until("the prefetch is tried again", || held(&ids).left == 100);
    assert_eq!(held(&ids).ranges[0], 201..301, "the range whose reply was lost is not used");
    assert_eq!(held(&ids).refill_failures, 1);

    store.link().held = Some("");
    issued.extend(take(&ids, 100));
    let patience = Duration::from_millis(20);
    let left =
        runtime().block_on(async { tokio::time::timeout(patience, ids.next_id_async()).await });
    assert!(left.is_err());
    assert_eq!(held(&ids).waiting, 0);
    store.release();

    for _ in 0..5 {
        issued.extend(take(&ids, 11));
        until("the next range is in hand before this one ends", || held(&ids).left == 189);
        issued.extend(take(&ids, 89));
    }
    assert!(issued.iter().copied().eq((1..=100).chain(201..=800)));
}

#[test]
fn callers_behind_a_held_prefetch_cause_no_second_refill() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let ids = builder.generator("ids", pinned(100)).open().unwrap().segment("ids").unwrap();
    take(&ids, 1);
    store.link().held = Some("");
    assert_eq!(take(&ids, 99).pop(), Some(100));
    let issued = together(21, |thread| {
        if thread > 0 {
            return ids.next_id().ok();
        }
        until("all wait", || held(&ids).waiting == 20 && store.link().holding == 1);
        assert_eq!(store.link().advances, [100, 100]);
        store.release();
        None
    });
    assert_eq!(assert_distinct(issued.into_iter().flatten()), Vec::from_iter(101..=120));
}

#[test]
fn an_outage_is_felt_only_when_the_ranges_are_used_up() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let builder = builder.generator("ids", pinned(100)).timeout(Duration::from_millis(300));
    let ids = builder.open().unwrap().segment("ids").unwrap();
    nivis_testkit::eventually("the first range", || ids.block(50));
    until("the prefetch", || held(&ids).left == 150);

    store.link().down = true;
    let mut too_many = [7; 151];
    assert!(ids.fill(&mut too_many).unwrap_err().kind().is_retryable());
    assert_eq!(too_many, [7; 151]);
    until("it reports the outage", || ids.status().state == State::Degraded);
    assert_eq!(take(&ids, 150), Vec::from_iter(51..=200), "the failed batch used up nothing");
    let error = ids.next_id().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(
        error.to_string(),
        "counter \"ids\" could not be refilled: store for tests: the test store gave no answer"
    );
    assert_eq!(ids.status().state, State::Unavailable);

    store.link().down = false;
    until("it recovers with no caller", || ids.status().state == State::Ready);
    assert_eq!(nivis_testkit::eventually("an ID", || ids.next_id()), 201);
}

#[test]
fn steady_calls_that_never_reach_a_refill_still_build_up_a_reserve() {
    let site = Site::new();
    // At 4,000 values a second at most, all of them come from the first run for 25 seconds.
    let ids = site
        .node(segment().set("step", 1_000_000).set("max_step", 9_000_000))
        .segment("ids")
        .unwrap();
    let began = std::time::Instant::now();
    let mut issued = Vec::new();
    nivis_testkit::eventually("a reserve", || {
        issued.extend(take(&ids, 100));
        (held(&ids).refills > 1).then_some(()).ok_or(issued.len())
    });
    assert!(issued.len() < 100_000, "a tenth of the first range was used");
    assert!(issued.iter().copied().eq(1..=issued.len() as u64));
    assert!(began.elapsed() >= Duration::from_secs(5) && held(&ids).left > 1_500_000);
}

#[test]
fn a_restart_skips_the_rest_of_one_range() {
    let site = Site::new();
    for run in 0..100 {
        let ids = site.node(segment().set("step", 2000)).segment("ids").unwrap();
        assert!(take(&ids, 27).into_iter().eq((run * 2000 + 1..).take(27)));
    }
}

#[test]
fn a_pinned_step_never_grows_and_an_unused_tag_burns_nothing() {
    let site = Site::new();
    site.plain().add_counter("unused", Default::default()).unwrap();
    let (builder, store) = site.disturbed();
    let nivis = builder.generator("ids", pinned(50)).open().unwrap();
    nivis.segment("unused").unwrap();
    take(&nivis.segment("ids").unwrap(), 2000);
    assert!(store.link().advances.iter().all(|&by| by == 50));
    assert_eq!(site.next_of("unused"), 1);
}

#[test]
fn the_end_of_i64_is_an_error() {
    let (site, last) = (Site::new(), i64::MAX.unsigned_abs() - 1);
    let ids = site.node(segment().set("start", last - 1)).segment("ids").unwrap();
    assert_eq!(take(&ids, 2), [last - 1, last]);
    let error = ids.next_id().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Exhausted);
    assert_eq!(
        error.to_string(),
        "counter \"ids\" ends at 9223372036854775806 and has room for 0 more, not 1; no \
         integer is left, so use a new generator name with a `prefix`"
    );
    assert_eq!(ids.status().state, State::Unavailable);
}

#[test]
fn a_block_of_an_impossible_size_uses_up_nothing() {
    let site = Site::new();
    let ids = site.plain().segment("segment").unwrap();
    for count in [0, u64::MAX] {
        assert_eq!(ids.block(count).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(ids.block(i64::MAX.unsigned_abs()).unwrap_err().kind(), ErrorKind::Exhausted);
    assert_eq!(ids.next_id(), Ok(1));
}

#[test]
fn closing_refuses_waiting_and_later_callers() {
    let site = Site::new();
    let (builder, store) = site.disturbed();
    let nivis = builder.open().unwrap();
    let ids = nivis.segment("segment").unwrap();
    take(&ids, 1);
    store.link().held = Some("");
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| ids.block(5000));
        until("it waits", || held(&ids).waiting == 1);
        nivis.close();
        assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
    store.release();
    assert_eq!(ids.next_id().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn wrong_settings_are_refused_with_the_limit() {
    let site = Site::new();
    for (settings, message) in [
        (segment().set("step", 0), "step: 0 does not fit; use a whole number from 1 to 2147483647"),
        (segment().set("start", -1), "start: -1 does not fit"),
        (pinned(10).set("max_step", 9), "max_step: 9 is below step, 10; use 10 or more"),
        (segment().set("ordering", "sorted"), "use one of trend, strict"),
    ] {
        let error = site.builder().generator("ids", settings).open().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn a_forked_child_is_refused() {
    let site = Site::new();
    let nivis = site.plain();
    let (ids, serial) = (nivis.segment("segment").unwrap(), nivis.serial("serial").unwrap());
    assert_eq!(ids.next_id(), Ok(1));
    serial.next_id(None).unwrap();
    // SAFETY: the child takes no lock but the allocator's, which glibc resets, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let errors = [
            ids.next_id().err(),
            ids.fill(&mut [0; 2]).err(),
            ids.block(2).err(),
            serial.next_id(None).err(),
        ];
        let refused =
            errors.iter().all(|e| e.as_ref().is_some_and(|e| e.kind() == ErrorKind::Closed));
        // SAFETY: ends the child without running the parent's destructors.
        unsafe { libc::_exit(i32::from(!refused)) };
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    assert_eq!(status, 0);
    assert_eq!(ids.next_id(), Ok(2));
}
