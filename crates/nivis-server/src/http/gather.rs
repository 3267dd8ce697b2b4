//! Joins the frames of large HTTP/2 replies into few writes.
//!
//! hyper writes and flushes each data frame by itself, and most clients allow frames of 16 KiB. The
//! kernel's cost is mostly for each write, so that would be most of the cost of a stream of IDs.
//!
//! A flush here only wakes the task. HTTP/2 begins each turn with a read, which sends what the last
//! turn gathered, so nothing waits for more data or for a timer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::service::{Portion, Usage};

/// A smaller write is passed straight on, unless others are before it.
const SMALL_BYTES: usize = 1024;
/// The most that is gathered.
const GATHER_BYTES: usize = 128 * 1024;

pub(super) struct Gather<T> {
    stream: T,
    unsent_bytes: Usage,
    load: Option<Load>,
}

struct Load {
    bytes: Vec<u8>,
    sent: usize,
    /// Whether a send has begun. The stream then wakes the task when it can go on.
    is_leaving: bool,
    _unsent: Portion,
}

impl<T: AsyncWrite + Unpin> Gather<T> {
    /// What it holds is counted in `unsent_bytes`.
    pub(super) fn new(stream: T, unsent_bytes: &Usage) -> Self {
        Self { stream, unsent_bytes: unsent_bytes.clone(), load: None }
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(Load { bytes, sent, is_leaving, .. }) = &mut self.load else {
            return Poll::Ready(Ok(()));
        };
        *is_leaving = true;
        while *sent < bytes.len() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &bytes[*sent..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => *sent += count,
            }
        }
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        self.load = None;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gather<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // A write that must wait does not hold up the read.
        let _ = self.poll_send(context)?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Gather<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = &mut *self;
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if this
            .load
            .as_ref()
            .is_some_and(|load| load.is_leaving || load.bytes.len() + length > GATHER_BYTES)
        {
            ready!(this.poll_send(context))?;
        }
        if this.load.is_none() && !(SMALL_BYTES..GATHER_BYTES).contains(&length) {
            return Pin::new(&mut this.stream).poll_write_vectored(context, parts);
        }
        let load = this.load.get_or_insert_with(|| Load {
            bytes: Vec::with_capacity(GATHER_BYTES),
            sent: 0,
            is_leaving: false,
            _unsent: this.unsent_bytes.take(GATHER_BYTES),
        });
        parts.iter().for_each(|part| load.bytes.extend_from_slice(part));
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &self.load {
            None => Pin::new(&mut self.stream).poll_flush(context),
            Some(load) if load.is_leaving => self.poll_send(context),
            Some(_) => {
                context.waker().wake_by_ref();
                Poll::Ready(Ok(()))
            }
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
