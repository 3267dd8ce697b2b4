//! Real stores that lose writes under three busy nodes, with a witness and without one.

mod callers;
mod fleet;
mod issued;
mod random;

use std::time::Duration;

use nivis_testkit::Loss::{self, Failover, Restore, Wipe};
use nivis_testkit::{Forgetful, Server};

use callers::{COUNTED, Pace, TIMED};
use fleet::End::{self, Store, Witness};
use fleet::Fleet;
use fleet::Nodes::{self, Killed, Running};

const STEADY: Pace = Pace { batch: 50, counted_pause_ms: 150, timed_pause_ms: 20 };

fn sqlite() -> Forgetful {
    Forgetful::sqlite()
}

fn mysql_itself() -> Forgetful {
    Forgetful::replicated(Server::mysql)
}

fn mariadb() -> Forgetful {
    Forgetful::replicated(Server::mariadb)
}

fn postgres() -> Forgetful {
    let server = Server::postgres(&[]);
    // In a debug build, checking the passwords of so many connections would take seconds.
    let rules =
        "local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 trust\n";
    std::fs::write(server.folder().join("data/pg_hba.conf"), rules).unwrap();
    server.sql("SELECT pg_reload_conf()");
    Forgetful::on(server)
}

fn redis() -> Forgetful {
    Forgetful::on(Server::redis(""))
}

fn zookeeper() -> Forgetful {
    Forgetful::on(Server::zookeeper(""))
}

/// Makes two tests of each store and its losses: one with the witness, and one without.
macro_rules! pairs {
    ($($store:ident with $witness:ident: $losses:expr;)+) => {
        mod no_loss_repeats_an_id {$(
            #[test]
            #[ignore = "needs the stores' servers and libfaketime; run scripts/test"]
            fn $store() {
                use super::*;
                no_loss_repeats_an_id(super::$store(), super::$witness(), &$losses);
            }
        )+}
        mod the_same_losses_repeat_ids_without_a_witness {$(
            #[test]
            #[ignore = "needs the store's server and libfaketime; run scripts/test"]
            fn $store() {
                use super::*;
                the_same_losses_repeat_ids_without_a_witness(super::$store(), &$losses);
            }
        )+}
    };
}

// The ends take turns, so that each must have learnt all that the other alone knew.
pairs! {
    mysql_itself with postgres: [
        (Store, Failover, Killed),
        (Witness, Failover, Killed),
        (Store, Restore, Killed),
        (Witness, Restore, Killed),
    ];
    postgres with mariadb: [
        (Witness, Failover, Killed),
        (Store, Failover, Killed),
        (Witness, Restore, Killed),
        (Store, Restore, Killed),
        (Store, Failover, Running),
    ];
    redis with zookeeper: [
        (Store, Wipe, Killed),
        (Witness, Wipe, Killed),
        (Store, Wipe, Running),
        (Witness, Wipe, Running),
    ];
    zookeeper with sqlite: [(Witness, Restore, Killed), (Store, Wipe, Killed), (Store, Wipe, Running)];
    sqlite with redis: [(Store, Restore, Killed), (Witness, Wipe, Killed), (Witness, Wipe, Running)];
}

fn no_loss_repeats_an_id(store: Forgetful, witness: Forgetful, losses: &[(End, Loss, Nodes)]) {
    let mut fleet = Fleet::start(store, Some(witness), STEADY);
    losses.iter().for_each(|&(end, loss, nodes)| fleet.lose(end, loss, nodes));
    fleet.finish();
    fleet.assert_sound();
}

/// A node that keeps running would notice the loss and stop, so those losses are left out.
fn the_same_losses_repeat_ids_without_a_witness(store: Forgetful, losses: &[(End, Loss, Nodes)]) {
    // Two requests must fall in the same millisecond, however busy the machine is.
    let mut fleet = Fleet::start(store, None, Pace { timed_pause_ms: 10, ..STEADY });
    for &(_, loss, _) in losses.iter().filter(|&&(end, _, nodes)| (end, nodes) == (Store, Killed)) {
        let before = COUNTED.map(|name| fleet.repeats(name));
        fleet.lose(Store, loss, Killed);
        for (name, before) in COUNTED.into_iter().zip(before) {
            let repeats = || (fleet.repeats(name) > before).then_some(()).ok_or(loss);
            nivis_testkit::eventually(&format!("{name} to repeat"), repeats);
        }
    }
    fleet.finish();
    for name in TIMED.into_iter().chain(["idle"]) {
        assert!(fleet.repeats(name) > 0, "{name}");
    }
}

#[test]
#[ignore = "needs PostgreSQL, Redis and libfaketime; run scripts/test"]
fn a_strict_counter_has_no_gap_when_three_nodes_race() {
    let mut fleet = Fleet::start(postgres(), Some(redis()), Pace { counted_pause_ms: 4, ..STEADY });
    // This outlasts the levelling that each node makes soon after it starts.
    std::thread::sleep(Duration::from_secs(3));
    fleet.finish();
    fleet.assert_sound();
    assert_eq!(crate::load::NODES.map(|node| fleet.alarms(node)), [0; 3]);
    let results = fleet.callers.results();
    let stretches: Vec<_> = results.issued["strict"].stretches().collect();
    assert!(
        matches!(&stretches[..], [all] if all.start == 2),
        "{stretches:?}, after {:?}",
        results.refusals
    );
}
