//! Letting a request's body arrive before it is refused, over HTTP/2.
//!
//! A reply that comes first ends with a reset of the stream. That is allowed, but curl then reports
//! the reset, and drops the reply.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};

/// For a longer body, or a slower one, the reply does not wait.
const MAX_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

/// What a route leaves of a body.
#[derive(Clone)]
pub(super) struct Unread(Arc<Mutex<Body>>);

impl Unread {
    pub(super) fn of(request: &mut Request) -> Option<Self> {
        let body = request.body_mut();
        if body.is_end_stream() || body.size_hint().lower() > MAX_BYTES as u64 {
            return None;
        }
        let unread = Self(Arc::new(Mutex::new(std::mem::take(body))));
        *body = Body::new(unread.clone());
        Some(unread)
    }

    pub(super) async fn discard(mut self) {
        let read = async move {
            let mut length = 0;
            while length <= MAX_BYTES
                && let Some(Ok(frame)) = self.frame().await
            {
                length += frame.data_ref().map_or(0, Bytes::len);
            }
        };
        let _ = tokio::time::timeout(PATIENCE, read).await;
    }

    fn body(&self) -> MutexGuard<'_, Body> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HttpBody for Unread {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let mut body = self.body();
        let polled = Pin::new(&mut *body).poll_frame(context);
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            *body = Body::empty();
        }
        polled
    }

    fn size_hint(&self) -> SizeHint {
        self.body().size_hint()
    }
}
