//! Reading the body of a request.

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use nivis::internal::error;
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Caller, Need, Refusal};

/// The largest body of any route. It has room for a request to decode the most IDs.
pub(super) const MAX_BYTES: usize = 256 * 1024;

fn too_large(detail: String) -> Response {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail).into_response()
}

/// The answer to a body whose stated length is over `limit`. It need not have been sent.
fn refuse_over(body: &Body, limit: usize) -> Option<Response> {
    let length = body.size_hint().lower();
    (length > limit as u64).then(|| {
        too_large(format!("a body of {length} bytes is over {limit} bytes; send a smaller one"))
    })
}

/// Answers at once, whatever the route, if the body will be larger than any route takes.
pub(super) async fn refuse_huge(request: Request, next: Next) -> Response {
    let limit = if request.uri().path() == "/v1/decode" { MAX_BYTES } else { MAX_REQUEST_BYTES };
    let is_huge = request.body().size_hint().lower() > MAX_BYTES as u64;
    match refuse_over(request.body(), limit).filter(|_| is_huge) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

/// The JSON body of a caller that is allowed `needed`. Its content type is not checked, so that
/// `curl -d` works.
pub(super) async fn json<T: DeserializeOwned>(
    caller: &Caller,
    needed: Need<'_>,
    body: Body,
) -> Result<T, Response> {
    json_within(caller, needed, body, MAX_REQUEST_BYTES).await
}

/// Like [`json`], for a body of up to `limit` bytes.
pub(super) async fn json_within<T: DeserializeOwned>(
    caller: &Caller,
    needed: Need<'_>,
    body: Body,
    limit: usize,
) -> Result<T, Response> {
    caller.require(needed).map_err(Refusal::into_response)?;
    refuse_over(&body, limit).map_or(Ok(()), Err)?;
    let Ok(bytes) = axum::body::to_bytes(body, limit).await else {
        return Err(too_large(format!("the body is broken off or over {limit} bytes")));
    };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let read = match text.trim_ascii_start().first() {
        Some(b'{') => serde_json::from_slice(text).map_err(|cause| cause.to_string()),
        _ => Err("it is not a JSON object".to_owned()),
    };
    read.map_err(|cause| {
        let unreadable = error!(InvalidInput, "cannot read the body: {cause}; see /openapi.json");
        caller.refused(unreadable).into_response()
    })
}
