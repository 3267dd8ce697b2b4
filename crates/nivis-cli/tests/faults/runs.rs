//! The fault run: every way to break a node, its link and the store, in a seeded order.

use std::thread::sleep;

use nivis_testkit::{Proxy, Server, eventually};

use crate::cluster::WINDOW;
use crate::load::{Load, NODES, note};
use crate::site::Site;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillNode,
    FreezeNode,
    KillStore,
    FreezeStore,
    CutLink,
    StallLink,
    DropReplies,
}

/// Prints the store's own log if the run fails.
struct LogOnFailure<'a>(&'a Server);

impl Drop for LogOnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("--- the store ---\n{}", self.0.log());
        }
    }
}

crate::on_every_store!(no_fault_repeats_an_id, mysql_itself, valkey);

fn no_fault_repeats_an_id(site: &Site) {
    use Fault::*;
    let mut faults = vec![KillNode, FreezeNode, FreezeStore];
    let mut urls = NODES.map(|_| site.url());
    let mut links = Vec::new();
    if let Some(server) = site.server() {
        faults.extend([KillStore, CutLink, StallLink, DropReplies]);
        links.extend(NODES.map(|_| Proxy::to(server.port())));
        urls = NODES.map(|node| server.url_through(&links[node]));
    }
    let _log = site.server().map(LogOnFailure);
    let mut load = Load::start(&site.url(), urls);
    for _ in 0..crate::rounds() {
        load.random.shuffle(&mut faults);
        for &fault in &faults {
            let mut nodes = NODES;
            load.random.shuffle(&mut nodes);
            note(format_args!("{fault:?}, node {}", nodes[0]));
            inflict(fault, site, &mut load, links.get(nodes[0]), nodes);
            load.await_grants(&NODES);
        }
    }
    load.finish();
}

fn inflict(fault: Fault, site: &Site, load: &mut Load, link: Option<&Proxy>, nodes: [usize; 3]) {
    let [victim, rival, bystander] = nodes;
    let outlast_a_window = || sleep(WINDOW * 3 / 2);
    // The victim's worker id lapses, and a new process may take it while the victim still lives.
    let tempt_a_rival = |load: &mut Load| {
        outlast_a_window();
        load.restart(rival);
        load.await_grants(&[rival, bystander]);
    };
    match (fault, link) {
        (Fault::KillNode, _) => load.restart(victim),
        (Fault::FreezeNode, _) => {
            load.node(victim).signal(libc::SIGSTOP);
            if link.is_some() {
                tempt_a_rival(load);
            } else {
                // Stopped in the middle of a write, it holds SQLite's lock against the others.
                outlast_a_window();
            }
            load.node(victim).signal(libc::SIGCONT);
        }
        (Fault::KillStore, _) => site.while_killed(outlast_a_window),
        (Fault::FreezeStore, _) => site.while_frozen(outlast_a_window),
        (Fault::CutLink, Some(link)) => {
            link.cut();
            tempt_a_rival(load);
            link.heal();
        }
        (Fault::StallLink, Some(link)) => {
            link.stall();
            tempt_a_rival(load);
            link.heal();
        }
        (Fault::DropReplies, Some(link)) => {
            for marker in site.write_markers().repeat(3) {
                let before = link.dropped_replies();
                eventually(&format!("a write of {marker:?} whose reply could be dropped"), || {
                    // Again each time, since the node may give up on a slow reply before it comes.
                    link.drop_reply_to(marker);
                    (link.dropped_replies() > before).then_some(()).ok_or(before)
                });
            }
        }
        (_, None) => unreachable!("{fault:?} needs a link"),
    }
}
