//! A loopback TCP proxy that misbehaves on request.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::Duration;

/// Stands between a client and a server on a loopback port. It stops when dropped.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target_port: u16,
    faults: Faults,
    links: Vec<Weak<Link>>,
    connections: usize,
    dropped_replies: usize,
    requests: usize,
    stopped: bool,
}

#[derive(Default)]
struct Faults {
    cut: bool,
    stalled: bool,
    delay: Duration,
    drop_replies: bool,
    drop_reply_to: Option<Vec<u8>>,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    /// The next reply is to be dropped.
    doomed: AtomicBool,
}

impl Link {
    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}

impl Proxy {
    /// Starts a proxy to the server on a loopback port.
    pub fn to(target_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        proxy.state().target_port = target_port;
        let shared = Arc::clone(&proxy.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.state.lock().unwrap().stopped {
                    return;
                }
                shared.connect(client);
            }
        });
        proxy
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port on which it listens.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        let mut state = self.state();
        state.faults.cut = true;
        state.links.drain(..).filter_map(|link| link.upgrade()).for_each(|link| link.close());
    }

    /// Holds all traffic, as a network that loses packets does. It arrives late, after
    /// [`heal`](Self::heal).
    pub fn stall(&self) {
        self.state().faults.stalled = true;
    }

    /// Holds each reply for `delay`.
    pub fn delay(&self, delay: Duration) {
        self.state().faults.delay = delay;
    }

    /// Lets requests through, and closes a connection in place of passing on its reply.
    pub fn drop_replies(&self) {
        self.state().faults.drop_replies = true;
    }

    /// Does so once, for the next request that holds these bytes (which TLS would hide).
    pub fn drop_reply_to(&self, bytes: impl AsRef<[u8]>) {
        self.state().faults.drop_reply_to = Some(bytes.as_ref().to_vec());
    }

    /// Ends every fault.
    pub fn heal(&self) {
        self.state().faults = Faults::default();
        self.shared.changed.notify_all();
    }

    /// Sends new connections to another loopback port, as a changed DNS name does.
    pub fn retarget(&self, target_port: u16) {
        self.state().target_port = target_port;
    }

    /// How many connections it has passed on.
    pub fn connections(&self) -> usize {
        self.state().connections
    }

    /// How many replies it has dropped.
    pub fn dropped_replies(&self) -> usize {
        self.state().dropped_replies
    }

    /// How many times clients have sent something. Each short request that awaits its reply is one.
    pub fn requests(&self) -> usize {
        self.state().requests
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().stopped = true;
        self.cut();
        self.shared.changed.notify_all();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn connect(self: &Arc<Self>, client: TcpStream) {
        let target = SocketAddr::from(([127, 0, 0, 1], self.state.lock().unwrap().target_port));
        let Ok(server) = TcpStream::connect_timeout(&target, Duration::from_secs(2)) else {
            return;
        };
        let mut state = self.state.lock().unwrap();
        if state.faults.cut {
            return;
        }
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let link = Arc::new(Link { client, server, doomed: AtomicBool::new(false) });
        state.links.retain(|link| link.strong_count() > 0);
        state.links.push(Arc::downgrade(&link));
        state.connections += 1;
        for is_reply in [false, true] {
            let (shared, link) = (Arc::clone(self), Arc::clone(&link));
            std::thread::spawn(move || {
                shared.pump(&link, is_reply);
                link.close();
            });
        }
    }

    fn pump(&self, link: &Link, is_reply: bool) {
        let (mut from, mut to) =
            if is_reply { (&link.server, &link.client) } else { (&link.client, &link.server) };
        let mut buffer = vec![0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            let is_held = |state: &mut State| state.faults.stalled && !state.stopped;
            let mut state = self.changed.wait_while(self.state.lock().unwrap(), is_held).unwrap();
            state.requests += usize::from(!is_reply);
            let faults = &mut state.faults;
            let delay = if is_reply { faults.delay } else { Duration::ZERO };
            if !is_reply {
                let matches =
                    |wanted: &mut Vec<u8>| bytes.windows(wanted.len()).any(|w| w == wanted);
                if faults.drop_reply_to.take_if(matches).is_some() {
                    link.doomed.store(true, Ordering::SeqCst);
                }
            } else if faults.drop_replies || link.doomed.load(Ordering::SeqCst) {
                state.dropped_replies += 1;
                return;
            }
            drop(state);
            std::thread::sleep(delay);
            if to.write_all(bytes).is_err() {
                return;
            }
        }
    }
}
