//! The application's own code on nivis's threads: clocks and log subscribers that panic, or call back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, mpsc};

use nivis::{Clock, ErrorKind, ManualClock, Settings, State, UnixMs};
use nivis_testkit::eventually;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::rig::*;

type Hook = Arc<dyn Fn(&str) + Send + Sync>;

/// What to do with each line of the log that holds some words. Tests that run at once share it.
static HOOKS: Mutex<Vec<(String, Hook)>> = Mutex::new(Vec::new());

struct Hooked;

impl Subscriber for Hooked {
    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!("{value:?} ");
        });
        let hooks = HOOKS.lock().unwrap().clone();
        hooks.iter().filter(|(words, _)| line.contains(words)).for_each(|(_, hook)| hook(&line));
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

pub fn on_log(words: &str, hook: impl Fn(&str) + Send + Sync + 'static) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Hooked).unwrap());
    HOOKS.lock().unwrap().push((words.to_owned(), Arc::new(hook)));
}

/// Panics on the threads of one name, while it is broken.
#[derive(Clone)]
struct Brittle {
    clock: ManualClock,
    thread: &'static str,
    is_broken: Arc<AtomicBool>,
}

impl Clock for Brittle {
    fn wall(&self) -> UnixMs {
        let is_there = std::thread::current().name() == Some(self.thread);
        assert!(!(is_there && self.is_broken.load(Ordering::SeqCst)), "the clock broke");
        self.clock.wall()
    }

    fn monotonic(&self) -> std::time::Duration {
        self.clock.monotonic()
    }
}

#[test]
fn a_clock_that_panics_fails_the_start_and_the_next_start_works() {
    for thread in ["nivis-start", "nivis-window"] {
        let (rig, is_broken) = (Rig::new(), Arc::new(AtomicBool::new(true)));
        let clock = Brittle { clock: rig.clock.clone(), thread, is_broken: is_broken.clone() };
        let nivis = rig.live(settings()).clock(clock).open().unwrap();
        assert_refused(nivis.snowflake("ids"), ErrorKind::Unavailable, &["(the clock broke)"]);
        is_broken.store(false, Ordering::SeqCst);
        nivis.snowflake("ids").unwrap().next_id().unwrap();
    }
}

#[test]
fn a_clock_that_panics_later_is_reported_and_renewals_resume_with_it() {
    let (rig, is_broken) = (Rig::new(), Arc::new(AtomicBool::new(false)));
    let clock =
        Brittle { clock: rig.clock.clone(), thread: "nivis-window", is_broken: is_broken.clone() };
    let nivis =
        rig.live(settings().set("max_lag", 0)).clock(clock).timeout(ms(300)).open().unwrap();
    let ids = nivis.snowflake("ids").unwrap();
    is_broken.store(true, Ordering::SeqCst);
    rig.run_until("a complaint", || ids.status().state != State::Ready);
    rig.clock.advance(ms(HOUR));
    assert_refused(ids.next_id(), ErrorKind::Unavailable, &["(the clock broke)"]);
    is_broken.store(false, Ordering::SeqCst);
    rig.run_until("a renewal", || ids.status().state == State::Ready);
    assert_eq!(parts(ids.next_id().unwrap()).time, rig.clock.wall());
}

#[test]
fn the_ticker_that_all_generators_share_never_calls_an_injected_clock() {
    let (rig, is_broken) = (Rig::new(), Arc::new(AtomicBool::new(true)));
    let clock = Brittle { clock: rig.clock.clone(), thread: "nivis-ticker", is_broken };
    let nivis = rig.live(from_zero().set("clock", "cached")).clock(clock).open().unwrap();
    assert_catches_up(&nivis.snowflake("ids").unwrap(), &rig.clock);
}

/// A segment that logs a warning at its first refill.
fn nearly_full() -> Settings {
    Settings::kind("segment").set("start", i64::MAX - 1000).set("step", 10).set("max_step", 10)
}

#[test]
fn a_subscriber_that_panics_stops_neither_renewals_nor_refills() {
    let (rig, (heard, lines)) = (Rig::new(), mpsc::channel());
    on_log("\"jinxed", move |line| {
        heard.send(line.to_owned()).ok();
        panic!("the subscriber broke");
    });
    let builder = rig.builder(settings()).generator("jinxed", settings());
    let nivis = builder.generator("jinxed-counter", nearly_full()).open().unwrap();
    let ids = nivis.snowflake("jinxed").unwrap();
    assert!(lines.recv().unwrap().contains("claimed worker 0"));
    rig.clock.advance(ms(HOUR));
    assert_eq!(parts(ids.next_id().unwrap()).time, T + HOUR);

    let counter = nivis.segment("jinxed-counter").unwrap();
    assert_rising(&(0..100).map(|_| counter.next_id().unwrap()).collect::<Vec<_>>());
    assert!(lines.recv().unwrap().contains("90% full"));
}

#[test]
fn a_subscriber_that_panics_during_a_start_fails_it() {
    let rig = Rig::new();
    on_log(&rig.folder.path().display().to_string(), |_| panic!("the subscriber broke"));
    let nivis = rig.builder(settings()).open_lazily().unwrap();
    assert_refused(nivis.snowflake("ids"), ErrorKind::Unavailable, &["(the subscriber broke)"]);
}

#[test]
fn a_subscriber_may_ask_the_counter_that_is_logging_for_more_than_it_holds() {
    let (rig, (took, batches)) = (Rig::new(), mpsc::channel());
    let nivis = rig.builder(settings()).generator("echo", nearly_full()).open().unwrap();
    let counter = nivis.segment("echo").unwrap();
    let inner = counter.clone();
    on_log("\"echo\"", move |_| drop(took.send(inner.block(50))));
    let first = counter.next_id().unwrap();
    assert_eq!(batches.recv().unwrap().unwrap(), first + 1..first + 51);
}

#[test]
fn a_wait_is_logged_at_once_and_a_subscriber_cannot_join_it() {
    let (rig, (heard, answers)) = (Rig::new(), mpsc::channel());
    let only = || settings().set("worker_range", [3, 3]);
    let open = || rig.builder(settings()).generator("queue", only()).open().unwrap();
    let (holder, waiter) = (open(), open());
    holder.snowflake("queue").unwrap();
    let inner = waiter.clone();
    on_log("\"queue\"", move |line| {
        if line.contains("waiting") {
            heard.send((line.to_owned(), inner.snowflake("queue"))).ok();
        }
    });
    let started = std::thread::spawn(move || waiter.snowflake("queue"));
    // The clock stands still, so no part of the wait has passed.
    let (line, answer) = eventually("the notice", || answers.try_recv());
    assert!(line.contains("no worker id from 3 to 3 is free: 3 is held by"), "{line}");
    assert_refused(answer, ErrorKind::Unavailable, &["still starting"]);
    holder.close();
    rig.run_until("the start", || started.is_finished());
    assert_eq!(held(&started.join().unwrap().unwrap()), [3]);
}
