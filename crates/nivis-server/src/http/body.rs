//! Reading the body of a request.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use nivis::internal::error;
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Caller, Need, Refusal};

/// The JSON body of a caller that is allowed `needed`. Its content type is not checked, so that
/// `curl -d` works.
pub(super) async fn json<T: DeserializeOwned>(
    caller: &Caller,
    needed: Need<'_>,
    body: Body,
) -> Result<T, Response> {
    caller.require(needed).map_err(Refusal::into_response)?;
    let Ok(bytes) = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await else {
        let detail = format!("the body is broken off or over {MAX_REQUEST_BYTES} bytes");
        return Err(
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail).into_response()
        );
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
