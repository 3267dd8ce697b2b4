//! A reply that is made a page at a time, as its client reads it.

use std::io;
use std::sync::Arc;

use axum::body::Body;
use futures_util::{StreamExt, stream};

use crate::service::{Caller, Refusal, Span, Usage};

/// The most rows in a page.
pub(crate) const MAX_ROWS: usize = 1000;

/// Some of a body, and the cursor of the rest if there is more.
pub(crate) type Part = (Vec<u8>, Option<String>);

/// The parts that `part` makes, one after another. `replies` is that of an HTTP/2 connection.
///
/// Only the first part can be refused. A later failure breaks the reply off, without the end that
/// HTTP gives a whole one.
pub(crate) async fn body<F: Future<Output = Result<Part, Refusal>> + Send + 'static>(
    caller: Arc<Caller>,
    replies: Option<Usage>,
    part: impl Fn(Arc<Caller>, Span) -> F + Send + 'static,
) -> Result<Body, Refusal> {
    let unsent = caller.service().unsent_bytes().clone();
    let (first, next) = part(Arc::clone(&caller), Span { after: None, limit: MAX_ROWS }).await?;
    let first = unsent.hold(first, replies.as_ref());
    if next.is_none() {
        return Ok(first.into());
    }
    let place = caller.admit_long_reply()?;
    let rest = stream::try_unfold(next, move |after| {
        let _held_until_the_end = &place;
        let span = after.is_some().then_some(Span { after, limit: MAX_ROWS });
        let made = span.map(|span| part(Arc::clone(&caller), span));
        let (unsent, replies) = (unsent.clone(), replies.clone());
        async move {
            let Some(made) = made else { return Ok(None) };
            let (text, next) = made.await.map_err(|cause| io::Error::other(cause.to_string()))?;
            Ok::<_, io::Error>(Some((unsent.hold(text, replies.as_ref()), next)))
        }
    });
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}
