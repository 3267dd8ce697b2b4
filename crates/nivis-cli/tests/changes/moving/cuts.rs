//! Moves that are cut off, frozen, or run twice at once.

use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nivis::store::{self, Access, CounterKind, CounterRow};
use nivis::{Builder, Config, ErrorKind, Move, Moved, Nivis, Result};

use super::{config, contents, issue, move_to};
use crate::site::Site;
use crate::{assert_distinct, install, on_every_store};

/// A used store with a window store, and an empty target. They are files in one folder.
#[derive(Clone)]
pub(super) struct Scene(Arc<tempfile::TempDir>, String);

impl Scene {
    pub fn new() -> Self {
        Self(Arc::new(tempfile::tempdir().unwrap()), config())
    }

    /// The same stores in another folder.
    fn copy(&self) -> Self {
        let copy = Self(Arc::new(tempfile::tempdir().unwrap()), self.1.clone());
        for entry in std::fs::read_dir(self.0.path()).unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), copy.0.path().join(entry.file_name())).unwrap();
        }
        copy
    }

    pub fn url(&self, name: &str) -> String {
        format!("sqlite:{}/{name}.db", self.0.path().display())
    }

    fn builder(&self, name: &str) -> Builder {
        let config = Config::from_toml(&self.1).unwrap().set("store", self.url(name));
        Builder::from(if name == "old" {
            config.set("window_store", self.url("windows"))
        } else {
            config
        })
    }

    /// An ID that depends on a horizon, and one from each kind of counter.
    fn issue(&self, name: &str) -> Vec<Result<String>> {
        let nivis = self.builder(name).open_lazily().unwrap();
        let next = |(name, key)| Ok(format!("{name} {}", nivis.generator(name)?.next_id(key)?));
        [("ahead", None), ("strict", None), ("invoices", Some("UK"))].map(next).into()
    }

    fn move_by(&self, nivis: Builder, to: &str) -> Result<Moved> {
        let order = Move { to: &self.url(to), region: None, writers_stopped: false };
        nivis.open_lazily()?.move_store(order, &|_, _| {})
    }

    fn format(&self, name: &str) -> i64 {
        store::open_for(&self.url(name), Access::Look).unwrap().format().unwrap()
    }
}

/// Makes a builder's `Nivis` do `act` after its `nth` call to a store.
pub(super) fn after_call(
    builder: Builder,
    nth: usize,
    act: impl Fn() + Send + Sync + 'static,
) -> Builder {
    let calls = AtomicUsize::new(0);
    builder.observe_stores(move |_, _, _| {
        if calls.fetch_add(1, Ordering::SeqCst) == nth {
            act();
        }
    })
}

/// Runs `work`, and abandons it after its `nth` call to a store. Says whether it came that far.
pub(super) fn cut(builder: Builder, nth: usize, work: impl FnOnce(Builder)) -> bool {
    struct Cut;
    let builder = after_call(builder, nth, || resume_unwind(Box::new(Cut)));
    match catch_unwind(AssertUnwindSafe(|| work(builder))) {
        Err(cause) if !cause.is::<Cut>() => resume_unwind(cause),
        outcome => outcome.is_err(),
    }
}

fn used() -> (Scene, Vec<String>) {
    let scene = Scene::new();
    let ids = scene.issue("old").into_iter().map(Result::unwrap).collect();
    (scene, ids)
}

#[test]
fn a_move_that_is_cut_off_after_any_call_is_finished_by_the_next() {
    let (original, before) = used();
    for nth in 0.. {
        let (scene, mut ids) = (original.copy(), before.clone());
        if !cut(scene.builder("old"), nth, |nivis| drop(scene.move_by(nivis, "new").unwrap())) {
            return assert!(nth > 50, "a move made only {nth} calls");
        }
        // Whatever either store will grant at this point is taken, once the target is claimed.
        let look = Builder::default().store(&scene.url("new")).only_looking().open_lazily();
        let is_claimed = look.unwrap().store().is_err() || !contents(&scene.url("new")).is_empty();
        let from_old = scene.issue("old");
        let from_new = if is_claimed { scene.issue("new") } else { Vec::new() };
        let grants = |ids: &[Result<String>]| ids.iter().any(Result::is_ok);
        assert!(!(grants(&from_old) && grants(&from_new)), "both stores grant after call {nth}");
        ids.extend(from_old.into_iter().chain(from_new).flatten());

        scene.move_by(scene.builder("old"), "new").unwrap_or_else(|e| panic!("call {nth}: {e}"));
        assert!(!grants(&scene.issue("old")));
        ids.extend(scene.issue("new").into_iter().map(Result::unwrap));
        assert_eq!(["old", "windows", "new"].map(|name| scene.format(name)), [2, 2, 1]);
        assert_distinct(ids);
    }
}

#[test]
fn a_move_that_freezes_after_any_call_changes_nothing_once_another_has_finished() {
    let (original, before) = used();
    for nth in 0.. {
        let (scene, ids) = (original.copy(), Arc::new(Mutex::new((before.clone(), None))));
        let (other, seen) = (scene.clone(), ids.clone());
        let frozen = after_call(scene.builder("old"), nth, move || {
            other.move_by(other.builder("old"), "new").unwrap();
            let mut seen = seen.lock().unwrap();
            seen.0.extend(other.issue("new").into_iter().map(Result::unwrap));
            seen.1 = Some(contents(&other.url("new")));
        });
        scene.move_by(frozen, "new").unwrap_or_else(|cause| panic!("call {nth}: {cause}"));
        let (mut ids, Some(opened)) = ids.lock().unwrap().clone() else { return assert!(nth > 50) };
        assert_eq!((contents(&scene.url("new")), scene.format("new")), (opened, 1), "call {nth}");
        ids.extend(scene.issue("new").into_iter().map(Result::unwrap));
        assert_distinct(ids);
    }
}

#[test]
fn of_two_moves_to_different_targets_exactly_one_opens() {
    let (original, _) = used();
    for nth in 0.. {
        let (scene, second) = (original.copy(), Arc::new(Mutex::new(None)));
        let (other, outcome) = (scene.clone(), second.clone());
        let frozen = after_call(scene.builder("old"), nth, move || {
            *outcome.lock().unwrap() = Some(other.move_by(other.builder("old"), "rival"));
        });
        let first = scene.move_by(frozen, "new");
        match (first, second.lock().unwrap().take()) {
            (Ok(won), Some(Err(lost))) | (Err(lost), Some(Ok(won))) => {
                assert_eq!(lost.kind(), ErrorKind::Conflict, "call {nth}: {lost}");
                assert!(lost.to_string().contains(&won.store), "call {nth}: {lost}");
            }
            (Ok(_), None) => return assert!(nth > 50),
            outcomes => panic!("call {nth}: {outcomes:?}"),
        }
    }
}

#[test]
fn a_copy_that_loses_an_entry_does_not_open() {
    let (scene, mut ids) = used();
    let target = scene.url("new");
    let lose = |stage, count| {
        if (stage, count) == (nivis::Stage::Checking, 0) {
            let connection = rusqlite::Connection::open(&target["sqlite:".len()..]).unwrap();
            connection.execute_batch("UPDATE nivis_counters SET next_value = 1").unwrap();
        }
    };
    let order = Move { to: &target, region: None, writers_stopped: false };
    let nivis: Nivis = scene.builder("old").open_lazily().unwrap();
    let said = nivis.move_store(order, &lose).unwrap_err().to_string();
    assert!(said.contains("\"strict\" is missing or lower") && said.contains("run this again"));
    assert!(scene.issue("new").iter().all(Result::is_err));
    nivis.move_store(order, &|_, _| {}).unwrap();
    ids.extend(scene.issue("new").into_iter().map(Result::unwrap));
    assert_distinct(ids);
}

on_every_store!(moves_into_and_out_of_it_survive_being_killed);

fn moves_into_and_out_of_it_survive_being_killed(site: &Site) {
    let (first, last, config) = (Site::sqlite(), Site::sqlite(), config());
    let mut ids = issue(&install(&first.url(), &config));
    let row =
        |n: i64| CounterRow { name: format!("tag-{n}"), next: n + 1, step: 10, updated: None };
    let rows: Vec<_> = (0..5000).map(row).collect();
    store::open(&first.url()).unwrap().load_counters(CounterKind::Segment, &rows).unwrap();
    for (from, to) in [(first.url(), site.url()), (site.url(), last.url())] {
        let (host, expected) = (install(&from, &config), contents(&from));
        for stage in ["as a trial", "sealing", "sealing", "copying\n", "copying\n", "checking"] {
            let mut command = host.command(&["store", "move", "--to", &to]);
            let mut mover = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(mover.stderr.take().unwrap()).lines();
            lines.any(|line| (line.unwrap() + "\n").contains(stage));
            std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..20)));
            mover.kill().unwrap();
            mover.wait().unwrap();
        }
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| move_to(&host, &to));
            }
        });
        assert_eq!(contents(&to), expected);
        ids.extend(issue(&install(&to, &config)));
    }
    assert_distinct(ids);
}
