//! What every protocol's port shares: TLS, the connection cap, timeouts and the drain.

mod connection;
mod memory;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nivis::internal::error;
use nivis::{Error, Result};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

pub(crate) use self::connection::Connection;
pub(crate) use self::memory::recycle;
use crate::service::{Protocol, Refusal, Service, Usage};

/// The most that the head or the body of a request, or one message, may take up.
pub(crate) const MAX_REQUEST_BYTES: usize = 16 * 1024;
/// Connections that the kernel may queue, so that a whole pool can reconnect at once.
const BACKLOG: u32 = 4096;
/// How many connections over the cap may be getting an error at once. Any more are just closed.
pub(crate) const MAX_TURNED_AWAY: usize = 64;
/// How long one of them may take to read that error.
const TURN_AWAY_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause after a failed accept, which would otherwise fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A protocol that has a port of its own.
pub(crate) trait Adapter: Send + Sync + 'static {
    const PROTOCOL: Protocol;
    /// The application protocols offered over TLS.
    const ALPN: &[&[u8]];

    /// What a client over the connection cap is sent.
    fn turn_away(&self, refusal: &Refusal) -> Vec<u8>;

    fn serve(&self, connection: Connection) -> impl Future<Output = ()> + Send;
}

/// An address that is bound but not yet listening. While the generators start it refuses
/// connections, so that a balancer tries another node.
pub(crate) struct Port {
    socket: TcpSocket,
    address: SocketAddr,
}

impl Port {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || {
            let socket =
                if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            // On Windows this option would let two servers share the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, socket })
        };
        bind().map_err(|cause| cannot_listen(address, &cause))
    }

    pub(crate) fn listen(self) -> Result<Listener> {
        memory::tune_allocator();
        let Self { socket, address } = self;
        let socket = socket.listen(BACKLOG).map_err(|cause| cannot_listen(address, &cause))?;
        Ok(Listener { socket, address })
    }
}

fn cannot_listen(address: SocketAddr, cause: &io::Error) -> Error {
    error!(Unavailable, "cannot listen on {address}: {cause}; choose another with --http or --resp")
}

pub(crate) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves each connection on a task in `tasks`, until the listeners close.
    pub(crate) async fn run<A: Adapter>(
        self,
        service: Arc<Service>,
        adapter: A,
        tasks: TaskTracker,
    ) {
        let mut closing = std::pin::pin!(service.shutdown().closing.wait());
        let mut door = Door::new(service, Arc::new(adapter), tasks, Usage::default());
        loop {
            tokio::select! {
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => {
                        door = door.latest();
                        door.admit(stream);
                    }
                    Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(cause) => {
                        tracing::warn!(address = %self.address, "cannot accept: {cause}");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                },
                () = &mut closing => break,
            }
        }
        // Closing the socket resets what the kernel has queued, whose requests may be sent already.
        let Ok(socket) = self.socket.into_std() else { return };
        for stream in socket.incoming().take(BACKLOG as usize).map_while(Result::ok) {
            if let Ok(stream) =
                stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream))
            {
                door.admit(stream);
            }
        }
    }
}

struct Door<A> {
    service: Arc<Service>,
    adapter: Arc<A>,
    tls: Option<TlsAcceptor>,
    tasks: TaskTracker,
    turned_away: Usage,
}

impl<A: Adapter> Door<A> {
    fn new(
        service: Arc<Service>,
        adapter: Arc<A>,
        tasks: TaskTracker,
        turned_away: Usage,
    ) -> Arc<Self> {
        let tls = service.options().tls.clone().map(|mut config| {
            config.alpn_protocols = A::ALPN.iter().map(|name| name.to_vec()).collect();
            TlsAcceptor::from(Arc::new(config))
        });
        Arc::new(Self { service, adapter, tls, tasks, turned_away })
    }

    /// The door with the certificate and the limits that are in force now.
    fn latest(self: Arc<Self>) -> Arc<Self> {
        if !self.service.is_replaced() {
            return self;
        }
        let Self { service, adapter, tasks, turned_away, .. } = &*self;
        Self::new(service.latest(), Arc::clone(adapter), tasks.clone(), turned_away.clone())
    }

    fn admit(self: &Arc<Self>, stream: TcpStream) {
        let door = Arc::clone(self);
        match self.service.admit_connection(A::PROTOCOL) {
            Ok(place) => {
                self.tasks.spawn(async move {
                    if let Some(connection) = door.open(stream).await {
                        door.adapter.serve(connection).await;
                    }
                    memory::note_close(&door.service);
                    drop(place);
                });
            }
            Err(refusal) => {
                let Some(place) = self.turned_away.take_within(1, MAX_TURNED_AWAY) else { return };
                tokio::spawn(tokio::time::timeout(TURN_AWAY_TIMEOUT, async move {
                    if let Some(mut connection) = door.open(stream).await {
                        connection.send(&door.adapter.turn_away(&refusal)).await;
                        connection.close().await;
                    }
                    drop(place);
                }));
            }
        }
    }

    async fn open(&self, stream: TcpStream) -> Option<Connection> {
        stream.set_nodelay(true).ok()?;
        let Some(tls) = &self.tls else { return Some(Connection::plain(stream, &self.service)) };
        // Boxed, so that the handshake's kilobytes are not part of every connection's task.
        Box::pin(async {
            let timeout = self.service.options().client_timeout;
            let stream = tokio::select! {
                done = tokio::time::timeout(timeout, tls.accept(stream)) => done.ok()?,
                () = self.service.draining() => return None,
            };
            let stream = stream.inspect_err(|cause| tracing::debug!("TLS failed: {cause}")).ok()?;
            Some(Connection::tls(stream, &self.service))
        })
        .await
    }
}
