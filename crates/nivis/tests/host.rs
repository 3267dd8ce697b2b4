//! What the library leaves alone in the program that uses it, and what it hands up to that program.

use std::error::Error as _;
use std::io;

#[test]
fn the_cause_of_an_error_is_its_source() {
    let error = nivis::Nivis::from_file("no/such/nivis.toml").unwrap_err();
    let cause = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::NotFound);
}

#[test]
#[cfg(all(feature = "mysql", feature = "postgres", feature = "redis", feature = "zookeeper"))]
fn stores_keep_their_drivers_errors_and_choose_no_tls_provider_for_the_process() {
    // It accepts, and then says nothing, so that each client gets as far as it can alone.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = nivis_testkit::free_port();
    for (scheme, rest) in [
        ("mysql", "ids?sslmode=verify-full&"),
        ("postgres", "ids?sslmode=verify-full&"),
        ("rediss", "0?"),
        ("zookeeper", "ids?"),
    ] {
        let open = |port| {
            let url = format!("{scheme}://127.0.0.1:{port}/{rest}timeout=1s");
            nivis::Nivis::open(&url).unwrap_err()
        };
        open(silent.local_addr().unwrap().port());
        // ZooKeeper's driver does not say why it found no server.
        assert!(scheme == "zookeeper" || open(closed).source().is_some(), "{scheme}");
    }
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

/// The state of each of this process's threads that has this name, as Linux gives it.
#[cfg(all(target_os = "linux", feature = "sqlite"))]
fn threads_named(name: &str) -> Vec<String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let states =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok());
    states.filter(|state| state.starts_with(&format!("Name:\t{name}"))).collect()
}

#[test]
#[cfg(all(target_os = "linux", feature = "sqlite"))]
fn generators_share_a_few_threads_which_rest_when_idle_and_end_with_them() {
    use std::time::Duration;

    use nivis::{Nivis, Settings, State};
    use nivis_testkit::eventually;

    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}/ids.db", folder.path().display());
    let names: Vec<_> = (0..60).map(|n| format!("ids-{n}")).collect();
    let settings = Settings::kind("snowflake").set("window", "12s");
    let builder = Nivis::builder().store(&store).timeout(Duration::from_secs(60));
    let builder = names.iter().fold(builder, |all, name| all.generator(name, settings.clone()));
    let nivis = builder.open().unwrap();
    let all: Vec<_> = names.iter().map(|name| nivis.snowflake(name).unwrap()).collect();
    let horizon = || nivis.workers("ids-59").unwrap()[0].current.horizon;
    let first = horizon();
    eventually("a round of renewals", || {
        all.iter().for_each(|ids| (0..40).for_each(|_| _ = ids.next_id().unwrap()));
        assert_eq!(threads_named("nivis-ticker").len(), 1);
        assert!((1..=16).contains(&threads_named("nivis-window").len()));
        assert!(threads_named("nivis-").len() < 30);
        (horizon() > first).then_some(()).ok_or("none yet")
    });
    assert!(all.iter().all(|ids| ids.status().state == State::Ready));

    let wakings = || {
        let state = threads_named("nivis-ticker").remove(0);
        state.lines().find(|line| line.starts_with("voluntary_ctxt")).unwrap().to_owned()
    };
    eventually("the ticker to sleep through a trickle of calls", || {
        let before = wakings();
        for _ in 0..20 {
            all[0].next_id().unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        (wakings() == before).then_some(()).ok_or("it woke")
    });

    drop((all, nivis));
    eventually("the threads to end", || {
        let left = ["nivis-ticker", "nivis-window"].map(|name| threads_named(name).len());
        (left == [0, 0]).then_some(()).ok_or(left)
    });
}
