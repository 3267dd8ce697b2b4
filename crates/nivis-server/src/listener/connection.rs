//! One client's stream, with the deadlines that keep a slow client from holding it.
//!
//! 1. A client that has begun a request has `client_timeout` to finish it, however it trickles.
//! 2. A client that takes no byte of a reply for `client_timeout` is dropped.
//! 3. A connection on which nothing moves for `idle_timeout` is closed.
//!
//! Moving a timer and subscribing to the drain each take a lock. So the connection's one timer is
//! moved only when it would otherwise fire too late, and it subscribes only once.

use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::recycle;
use crate::service::{Service, Usage};

/// The most that one read takes. The room is on the stack, so a connection that waits holds none.
const READ_BYTES: usize = 16 * 1024;
/// Replies above this size count towards the memory that unsent replies may hold.
const LARGE_REPLY_BYTES: usize = 32 * 1024;
/// How long [`Connection::close`] waits for the client to hear the last reply.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    service: Arc<Service>,
    /// Bytes that were received and handed back, to be read again.
    unread: Bytes,
    fence: Fence,
    /// After [`Connection::multiplex`], how many replies the client has yet to take.
    held_replies: Option<Usage>,
    /// Whether we wait for the client to send the rest of a request, or to make room for a reply.
    mid_request: bool,
    /// When the wait in progress began, if it has.
    read_wait: Option<Instant>,
    write_wait: Option<Instant>,
    timer: Pin<Box<Sleep>>,
    drain: Pin<Box<WaitForCancellationFutureOwned>>,
    drain_waker: Option<Waker>,
}

/// Whether the stream seems to end after the unread bytes.
#[derive(Clone, Copy, PartialEq)]
enum Fence {
    None,
    Ahead,
    Reached,
}

impl Connection {
    pub(super) fn plain(stream: TcpStream, service: &Arc<Service>) -> Self {
        Self::new(Either::Left(stream), service)
    }

    pub(super) fn tls(stream: TlsStream<TcpStream>, service: &Arc<Service>) -> Self {
        Self::new(Either::Right(Box::new(stream)), service)
    }

    fn new(stream: Either<TcpStream, Box<TlsStream<TcpStream>>>, service: &Arc<Service>) -> Self {
        Self {
            stream,
            service: Arc::clone(service),
            unread: Bytes::new(),
            fence: Fence::None,
            held_replies: None,
            mid_request: false,
            read_wait: None,
            write_wait: None,
            timer: Box::pin(tokio::time::sleep(service.options().idle_timeout)),
            drain: Box::pin(service.draining()),
            drain_waker: None,
        }
    }

    /// The client's address, or its proxy's.
    pub(crate) fn peer(&self) -> Option<std::net::IpAddr> {
        let socket = match &self.stream {
            Either::Left(plain) => plain,
            Either::Right(tls) => tls.get_ref().0,
        };
        socket.peer_addr().ok().map(|address| address.ip())
    }

    /// Appends the client's next bytes to `buffer`, which holds what is not yet a whole request.
    ///
    /// False means that the connection is over: closed, too slow, idle, or idle during a drain.
    pub(crate) async fn receive(&mut self, buffer: &mut Vec<u8>) -> bool {
        let between_requests = buffer.is_empty();
        if between_requests {
            self.read_wait = None;
            recycle(buffer);
        }
        self.mid_request = !between_requests;
        poll_fn(|context| {
            if between_requests && self.poll_draining(context).is_ready() {
                return Poll::Ready(false);
            }
            let mut room = [const { MaybeUninit::uninit() }; READ_BYTES];
            let mut room = ReadBuf::uninit(&mut room);
            let read = ready!(Pin::new(&mut *self).poll_read(context, &mut room));
            buffer.extend_from_slice(room.filled());
            Poll::Ready(read.is_ok() && !room.filled().is_empty())
        })
        .await
    }

    /// Sends `bytes`. False means that the client has gone, or does not read.
    pub(crate) async fn send(&mut self, bytes: &[u8]) -> bool {
        let large = bytes.len() > LARGE_REPLY_BYTES;
        let _unsent = large.then(|| self.service.unsent_bytes().take(bytes.len()));
        self.write_all(bytes).await.is_ok() && self.flush().await.is_ok()
    }

    /// Closes after a last reply. Closing over unread input would reset the connection, and the
    /// client might never see that reply.
    pub(crate) async fn close(&mut self) {
        let farewell = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = Box::pin(tokio::time::timeout(LINGER, farewell)).await;
    }

    /// Ends when the client has closed its end, without reading anything. It may never end if the
    /// client has sent more bytes first.
    pub(crate) async fn hang_up(&self) {
        let socket = match &self.stream {
            Either::Left(plain) => plain,
            Either::Right(tls) => tls.get_ref().0,
        };
        if socket.peek(&mut [0]).await.is_ok_and(|count| count > 0)
            && socket.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed())
        {
            std::future::pending().await
        }
    }

    /// Makes `bytes` the next to be read.
    pub(crate) fn unread(&mut self, bytes: Vec<u8>) {
        self.unread = bytes.into();
    }

    /// Makes `bytes` the only ones to be read, until [`Connection::lift_fence`].
    pub(crate) fn fence_in(&mut self, bytes: Vec<u8>) {
        (self.unread, self.fence) = (bytes.into(), Fence::Ahead);
    }

    /// Whether the reader took all those bytes and asked for more. It then met what looked like the
    /// end, and its shutdown was ignored.
    pub(crate) fn lift_fence(&mut self) -> bool {
        self.unread = Bytes::new();
        std::mem::replace(&mut self.fence, Fence::None) == Fence::Reached
    }

    /// For a protocol with flow control, where received bytes need not start a request and a silent
    /// client stalls its replies. The protocol counts those replies in the returned value, and
    /// while there are any, the client may be silent for `client_timeout` at most.
    pub(crate) fn multiplex(&mut self) -> Usage {
        self.held_replies.insert(Usage::default()).clone()
    }

    fn poll_draining(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.service.shutdown().draining.has_begun() {
            return Poll::Ready(());
        }
        if self.drain_waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            return Poll::Pending;
        }
        self.drain_waker = Some(context.waker().clone());
        self.drain.as_mut().poll(context)
    }

    fn poll_timeout<T>(
        &mut self,
        context: &mut Context<'_>,
        deadline: Instant,
    ) -> Poll<io::Result<T>> {
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(context));
            if self.timer.deadline() >= deadline {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.timer.as_mut().reset(deadline);
        }
    }

    fn wrote(
        &mut self,
        context: &mut Context<'_>,
        outcome: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if outcome.is_ready() {
            (self.read_wait, self.write_wait, self.mid_request) = (None, None, false);
        }
        self.watch_write(context, outcome)
    }

    fn watch_write<T>(
        &mut self,
        context: &mut Context<'_>,
        outcome: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if outcome.is_ready() {
            return outcome;
        }
        let since = *self.write_wait.get_or_insert_with(Instant::now);
        self.poll_timeout(context, since + self.service.options().client_timeout)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = &mut *self;
        if !this.unread.is_empty() {
            let count = this.unread.len().min(buffer.remaining());
            buffer.put_slice(&this.unread[..count]);
            this.unread.advance(count);
            this.mid_request = true;
            return Poll::Ready(Ok(()));
        }
        if this.fence != Fence::None {
            this.fence = Fence::Reached;
            return Poll::Ready(Ok(()));
        }
        if let Some(held) = this.held_replies.as_ref().map(|replies| replies.get() > 0)
            && held != this.mid_request
        {
            (this.mid_request, this.read_wait) = (held, None);
        }
        let outcome = Pin::new(&mut this.stream).poll_read(context, buffer);
        if outcome.is_ready() {
            if !this.mid_request {
                (this.mid_request, this.read_wait) = (true, None);
            }
            return outcome;
        }
        if this.write_wait.is_some() {
            return Poll::Pending; // The timer belongs to the write.
        }
        let options = this.service.options();
        let limit = if this.mid_request { options.client_timeout } else { options.idle_timeout };
        let since = *this.read_wait.get_or_insert_with(Instant::now);
        this.poll_timeout(context, since + limit)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.wrote(context, outcome)
    }

    /// Lets HTTP/2 send a frame's header and payload in one system call.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = match &mut self.stream {
            Either::Left(plain) => Pin::new(plain).poll_write_vectored(context, parts),
            Either::Right(tls) => Pin::new(tls).poll_write_vectored(context, parts),
        };
        self.wrote(context, outcome)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_flush(context);
        // A plain socket's flush is always ready, and says nothing of a write that is stuck.
        if outcome.is_ready() && matches!(self.stream, Either::Right(_)) {
            self.write_wait = None;
        }
        self.watch_write(context, outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.fence == Fence::Reached {
            return self.poll_flush(context);
        }
        let outcome = Pin::new(&mut self.stream).poll_shutdown(context);
        self.watch_write(context, outcome)
    }
}
