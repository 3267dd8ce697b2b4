//! The embedded store: many processes on one file, and files that must be left alone.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use nivis::store::CounterKind::Segment;
use nivis::store::{self, Severity};
use nivis::{ErrorKind, Nivis, Settings};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::conformance::{self, in_child, look, open, race};
use crate::{assert_refused, with_option};

struct Place {
    folder: TempDir,
    path: PathBuf,
    url: String,
}

impl Place {
    fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ids 雪 100%.db");
        Self { url: format!("sqlite:{}", path.display()), folder, path }
    }

    /// A closed store whose counter `tag` stands at 1.
    fn used() -> Self {
        let place = Self::empty();
        let store = open(&place.url);
        store.create_counter(Segment, "tag", 1, 1).unwrap();
        store.swap("workers", "0", None, "held").unwrap();
        place
    }

    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.path.display()).into()
    }

    /// A store made from a copy of the main file alone.
    fn copy(&self) -> Self {
        let copy = Self::empty();
        // Closing the file in this process would drop the locks of its connections.
        nivis_testkit::run(std::process::Command::new("cp").arg(&self.path).arg(&copy.path))
            .unwrap();
        copy
    }

    #[track_caller]
    fn assert_refused_untouched(&self, words: &str) {
        let before = self.files();
        assert_refused(store::open(&self.url), ErrorKind::Store, &[&self.url, words]);
        assert!(self.files() == before, "the folder changed");
    }
}

/// Whether to go on with the test `name`: true in a process that runs nothing else. Tests that fork
/// need one, or the child would inherit the locks of connections that other tests opened by hand.
fn is_alone(name: &str) -> bool {
    if std::env::var_os("NIVIS_TEST_ALONE").is_some() {
        return true;
    }
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", &format!("sqlite::{name}")]).env("NIVIS_TEST_ALONE", "1");
    let report = nivis_testkit::run(&mut test).unwrap_or_else(|report| panic!("{report}"));
    assert!(report.contains("1 passed"), "{report}");
    false
}

#[test]
fn conforms() {
    let place = Place::empty();
    conformance::check(&place.url);
    assert_eq!(open(&place.url).now().unwrap(), None);
}

#[test]
fn conforms_when_moved() {
    // A fork by another test would close the connection, and so change the files.
    if !is_alone("conforms_when_moved") {
        return;
    }
    let place = Place::empty();
    conformance::check_moving(&place.url.replace("ids", "new/ids"), || {
        let list = ["-mindepth", "1", "-name", "*-shm", "-print", "-o", "-printf", "%p %s %T@\n"];
        nivis_testkit::run(std::process::Command::new("find").arg(place.folder.path()).args(list))
            .unwrap()
    });
}

#[test]
fn looking_tells_whether_the_file_could_be_made_and_written() {
    let worst =
        |url: &str| look(url).inspect().unwrap().into_iter().max_by_key(|f| f.severity).unwrap();
    let place = Place::used();
    assert!(worst(&place.url).severity < Severity::Failure);
    let finding = worst(&format!("{}/below/ids.db", place.url));
    assert!(finding.severity == Severity::Failure && finding.message.contains("not a folder"));
    fs::set_permissions(&place.path, fs::Permissions::from_mode(0o444)).unwrap();
    let finding = worst(&place.url);
    assert!(finding.severity == Severity::Failure && finding.message.contains("read-only"));
    assert_eq!(look(&place.url).read("workers", "0").unwrap().unwrap(), "held");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_in_memory_is_risky_and_still_starts() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let url = format!("sqlite:{}/ids.db", folder.path().display());
    let findings = look(&url).inspect().unwrap();
    let is_it = |f: &store::Finding| f.severity == Severity::Risky && f.message.contains("tmpfs");
    assert!(findings.iter().any(is_it), "{findings:?}");
    Nivis::open(&url).unwrap().snowflake("snowflake").unwrap().next_id().unwrap();
}

#[test]
fn the_one_file_is_whole_after_a_close_or_a_drop() {
    if !is_alone("the_one_file_is_whole_after_a_close_or_a_drop") {
        return;
    }
    let start = |place: &Place| {
        let tickets = Settings::kind("segment").set("step", 10);
        Nivis::builder().store(&place.url).generator("tickets", tickets).open().unwrap()
    };
    for round in 0..20 {
        let place = Place::empty();
        let nivis = start(&place);
        let tickets = nivis.segment("tickets").unwrap();
        // The last of these sets off the fetching of the next range.
        let last = (0..2 + round / 2).map(|_| tickets.next_id().unwrap()).max().unwrap();
        if round % 2 == 0 {
            nivis.close();
        } else {
            drop((nivis, tickets));
        }
        let copy = place.copy();
        assert!(start(&copy).segment("tickets").unwrap().next_id().unwrap() > last, "{round}");
    }
}

#[test]
fn the_one_file_is_whole_after_an_exit_that_drops_nothing() {
    if !is_alone("the_one_file_is_whole_after_an_exit_that_drops_nothing") {
        return;
    }
    let place = Place::used();
    assert!(in_child(|| {
        let store = open(&place.url);
        store.advance(Segment, "tag", 100).unwrap();
        std::process::exit(0)
    }));
    assert_eq!(place.files().len(), 1);
    assert_eq!(open(&place.copy().url).advance(Segment, "tag", 1).unwrap(), Some(101..102));
}

#[test]
fn a_deleted_log_loses_no_grant() {
    for deleted in [&["-wal"][..], &["-shm"], &["-wal", "-shm"]] {
        for newcomer_is_first in [false, true] {
            let place = Place::used();
            let (running, idle) = (open(&place.url), open(&place.url));
            assert_eq!(running.advance(Segment, "tag", 10).unwrap(), Some(1..11));
            // A fork by another test may have closed the store, which removes the files.
            deleted.iter().for_each(|suffix| drop(fs::remove_file(place.beside(suffix))));
            let newcomer = newcomer_is_first.then(|| open(&place.url));
            let stores = newcomer.iter().chain([&running, &idle, &running]);
            for (store, next) in stores.zip(11..) {
                assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(next..next + 1));
            }
        }
    }
}

#[test]
fn a_replaced_log_is_not_written_in_secret() {
    if !is_alone("a_replaced_log_is_not_written_in_secret") {
        return;
    }
    let place = Place::used();
    let running = open(&place.url);
    running.advance(Segment, "tag", 10).unwrap();
    fs::copy(place.beside("-wal"), place.beside("-copy")).unwrap();
    fs::rename(place.beside("-copy"), place.beside("-wal")).unwrap();
    assert_eq!(running.advance(Segment, "tag", 10).unwrap(), Some(11..21));
    let copy = place.copy();
    fs::copy(place.beside("-wal"), copy.beside("-wal")).unwrap();
    assert_eq!(open(&copy.url).advance(Segment, "tag", 1).unwrap(), Some(21..22));
}

#[test]
fn thirty_two_processes_create_the_file_at_once() {
    if !is_alone("thirty_two_processes_create_the_file_at_once") {
        return;
    }
    for _ in 0..3 {
        let place = Place::empty();
        let url = place.url.replace("ids", "new/folder/ids");
        let start = place.folder.path().join("start");
        let all_passed = race(33, |index| {
            if index == 32 {
                std::thread::sleep(std::time::Duration::from_millis(300));
                return fs::write(&start, "").is_ok();
            }
            in_child(|| {
                while !start.exists() {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                let store = open(&url);
                store.create_counter(Segment, "tag", 0, 1).unwrap();
                let value = store.advance(Segment, "tag", 1).unwrap().unwrap().start;
                store.swap("taken", &value.to_string(), None, "once").unwrap()
            })
        });
        assert_eq!(all_passed, [true; 33]);
        assert_eq!(open(&url).list("taken").unwrap().len(), 32);
    }
}

#[test]
fn a_child_forked_in_mid_write_may_open_the_file_again() {
    if !is_alone("a_child_forked_in_mid_write_may_open_the_file_again") {
        return;
    }
    let place = Place::used();
    let (store, done) = (open(&place.url), AtomicBool::new(false));
    let advances = race(2, |index| {
        if index == 0 {
            let advance = || open(&place.url).advance(Segment, "tag", 1).is_ok();
            let passed = (0..20).take_while(|_| in_child(advance)).count();
            done.store(true, Ordering::SeqCst);
            return passed;
        }
        let advance = || {
            std::thread::sleep(std::time::Duration::from_millis(1));
            store.advance(Segment, "tag", 1).unwrap()
        };
        std::iter::repeat_with(advance).take_while(|_| !done.load(Ordering::SeqCst)).count() + 1
    });
    assert_eq!(advances[0], 20);
    let next = store.counter(Segment, "tag").unwrap().unwrap().next;
    assert_eq!(next, 1 + advances.iter().sum::<usize>() as i64);
}

#[test]
#[allow(unsafe_code)]
fn a_write_survives_a_kill() {
    if !is_alone("a_write_survives_a_kill") {
        return;
    }
    let place = Place::used();
    in_child(|| {
        let store = open(&place.url);
        store.advance(Segment, "tag", 100).unwrap();
        // SAFETY: raise touches no memory.
        unsafe { libc::raise(libc::SIGKILL) == 0 }
    });
    assert_eq!(open(&place.url).advance(Segment, "tag", 1).unwrap(), Some(101..102));
}

#[test]
#[allow(unsafe_code)]
fn a_disk_that_takes_no_more_grants_nothing_until_it_does() {
    if !is_alone("a_disk_that_takes_no_more_grants_nothing_until_it_does") {
        return;
    }
    // SAFETY: plain system calls, in a process that runs only this test.
    let limit_files_to = |bytes| unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    };
    let (place, new_place) = (Place::used(), Place::empty());
    let store = open(&place.url);
    limit_files_to(0);
    assert_refused(store.advance(Segment, "tag", 5), ErrorKind::Store, &["disk is full"]);
    assert_refused(store::open(&new_place.url), ErrorKind::Store, &["disk is full"]);
    limit_files_to(libc::RLIM_INFINITY);
    assert_eq!(store.advance(Segment, "tag", 5).unwrap(), Some(1..6));
    assert!(open(&new_place.url).create_counter(Segment, "tag", 1, 1).unwrap());
}

#[test]
fn a_file_that_is_no_database_is_left_alone() {
    for text in ["\n".to_owned(), "id,name\n".repeat(1000)] {
        let place = Place::empty();
        fs::write(&place.path, text).unwrap();
        place.assert_refused_untouched("not a SQLite database");
    }
}

#[test]
fn a_corrupt_file_is_left_alone() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(6000),
        |bytes| bytes[4096..8192].fill(0),
        |bytes| bytes[8192..].fill(0xff),
    ];
    for damage in damages {
        let place = Place::used();
        let mut bytes = fs::read(&place.path).unwrap();
        damage(&mut bytes);
        fs::write(&place.path, bytes).unwrap();
        place.assert_refused_untouched("corrupt");
    }
}

#[test]
fn another_programs_database_is_left_alone() {
    let place = Place::empty();
    Connection::open(&place.path).unwrap().execute_batch("CREATE TABLE users (id)").unwrap();
    place.assert_refused_untouched("another program's");
}

#[test]
fn a_read_only_file_is_left_alone() {
    let place = Place::used();
    fs::set_permissions(&place.path, fs::Permissions::from_mode(0o444)).unwrap();
    place.assert_refused_untouched("read-only");
}

#[test]
fn a_newer_format_is_left_alone_even_by_a_running_process() {
    let place = Place::used();
    let running = open(&place.url);
    Connection::open(&place.path).unwrap().pragma_update(None, "user_version", 3).unwrap();
    assert_refused(running.advance(Segment, "tag", 1), ErrorKind::Store, &["format 3"]);
    drop(running);
    place.assert_refused_untouched("format 3");
}

#[test]
fn a_locked_file_is_an_error_until_it_is_free() {
    let place = Place::used();
    let store = store::open(&with_option(&place.url, "timeout=100ms")).unwrap();
    let other = Connection::open(&place.path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_refused(store.advance(Segment, "tag", 1), ErrorKind::Unavailable, &["locked for 100ms"]);
    drop(other);
    assert_eq!(store.advance(Segment, "tag", 1).unwrap(), Some(1..2));
}

#[test]
fn a_deleted_file_is_not_written_in_secret() {
    let place = Place::used();
    let store = open(&place.url);
    fs::remove_dir_all(&place.folder).unwrap();
    assert!(store.swap("workers", "0", None, "written back").unwrap());
    assert_eq!(open(&place.url).read("workers", "0").unwrap().unwrap(), "written back");
}

#[test]
fn what_names_no_file_is_refused() {
    for (url, words) in [
        ("sqlite:", "names no file"),
        ("sqlite::memory:", "would forget"),
        ("sqlite:ids.db?mode=memory", "unknown option \"mode\""),
        ("ids.db", "sqlite:PATH"),
        ("oracle://u:hunter2@db", "\"oracle\" is not a kind of store"),
    ] {
        assert_refused(store::open(url), ErrorKind::Config, &[words]);
    }
    let place = Place::used();
    let folder = format!("sqlite:{}", place.folder.path().display());
    assert_refused(store::open(&folder), ErrorKind::Store, &["is a folder"]);
    let beneath_a_file = format!("{}/ids.db", place.url);
    assert_refused(store::open(&beneath_a_file), ErrorKind::Store, &["cannot make"]);
}
