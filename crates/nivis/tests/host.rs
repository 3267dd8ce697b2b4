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
