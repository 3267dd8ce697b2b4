//! Faults in a random order, on PostgreSQL with Redis as its witness.
//!
//! `NIVIS_FAULT_IDS=N` goes on until N IDs have been issued, for an hour at most.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nivis_testkit::Loss::{Failover, Restore, Wipe};

use super::STEADY;
use super::callers::Pace;
use super::fleet::{End, Fleet, Nodes};
use crate::load::note;

const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    LoseWrites,
    KillNode,
    FreezeNode,
    KillServer,
    FreezeServer,
    CutLink,
    DropReplies,
}

#[test]
#[ignore = "needs PostgreSQL, Redis and libfaketime; run scripts/test"]
fn random_faults_repeat_no_id() {
    use Fault::*;
    let (seed, wanted) =
        (crate::setting("NIVIS_FAULT_SEED", 1), crate::setting("NIVIS_FAULT_IDS", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let batch = (wanted as usize / 40_000).clamp(STEADY.batch, 50_000);
    let mut fleet = Fleet::start(super::postgres(), Some(super::redis()), Pace { batch, ..STEADY });
    let mut faults = [
        LoseWrites,
        LoseWrites,
        KillNode,
        FreezeNode,
        KillServer,
        FreezeServer,
        CutLink,
        DropReplies,
    ];
    let (began, mut counts) = (Instant::now(), BTreeMap::<_, u32>::new());
    while counts.is_empty() || fleet.count() < wanted {
        assert!(began.elapsed() < LONGEST, "only {} IDs were issued", fleet.count());
        random.shuffle(&mut faults);
        for fault in faults {
            inflict(fault, &mut fleet, &mut random);
            fleet.callers.await_ids();
            fleet.assert_sound();
            *counts.entry(fault).or_default() += 1;
        }
    }
    fleet.finish();
    fleet.assert_sound();
    println!(
        "NIVIS_FAULT_SEED={seed}: {} IDs in {:.0?}, {counts:?}",
        fleet.count(),
        began.elapsed()
    );
}

fn inflict(fault: Fault, fleet: &mut Fleet, random: &mut fastrand::Rng) {
    let (end, node) = (random.choice([End::Store, End::Witness]).unwrap(), random.usize(..3));
    let a_while = Duration::from_millis(random.u64(100..2000));
    note(format_args!("{fault:?}, after {} IDs", fleet.count()));
    match fault {
        Fault::LoseWrites => {
            let other = if end == End::Store { Failover } else { Wipe };
            let nodes = random.choice([Nodes::Killed, Nodes::Running]).unwrap();
            fleet.lose(end, random.choice([Restore, other]).unwrap(), nodes);
        }
        Fault::KillNode => {
            fleet.kill(node);
            fleet.behind += a_while;
            fleet.start_nodes();
        }
        Fault::FreezeNode => {
            fleet.node(node).signal(libc::SIGSTOP);
            sleep(a_while);
            fleet.node(node).signal(libc::SIGCONT);
        }
        Fault::KillServer => fleet.end(end).server().restart(),
        Fault::FreezeServer => {
            fleet.end(end).server().freeze();
            sleep(a_while);
            fleet.end(end).server().thaw();
        }
        Fault::CutLink | Fault::DropReplies => {
            let link = fleet.end(end).link();
            if fault == Fault::CutLink {
                link.cut()
            } else {
                link.drop_replies()
            }
            sleep(a_while);
            link.heal();
        }
    }
}
