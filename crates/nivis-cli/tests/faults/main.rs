//! Three `nivis serve` processes on one real store, while they and the store are broken.
//!
//! `NIVIS_LONG=N` repeats each run's faults 10 × N times, and `NIVIS_FAULT_SEED` picks their order.

#![cfg(target_os = "linux")]

mod cluster;
mod failover;
mod forgetting;
mod history;
mod java;
mod ledger;
mod load;
mod outage;
mod runs;
mod site;
mod witness;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

fn rounds() -> u64 {
    (10 * setting("NIVIS_LONG", 0)).max(1)
}

/// Makes a test of `$check(site)` for each kind of store, and for any more that are named.
macro_rules! on_every_store {
    ($check:ident $(, $more:ident)*) => {
        $crate::on_every_store!($check: sqlite, mariadb, postgres, redis, zookeeper $(, $more)*);
    };
    ($check:ident: $($store:ident),+) => {
        mod $check {$(
            #[test]
            #[ignore = "needs the store's server and libfaketime; run scripts/test"]
            fn $store() {
                super::$check(&$crate::site::Site::$store());
            }
        )+}
    };
}
use on_every_store;
