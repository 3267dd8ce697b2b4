//! Refusals as RFC 9457 problem objects.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::service::{Class, Refusal};

pub(super) const CONTENT_TYPE: &str = "application/problem+json";

/// Why a request was not served (RFC 9457).
#[derive(Serialize, ToSchema)]
pub(super) struct Problem {
    /// Always `about:blank`; `code` tells problems apart.
    r#type: &'static str,
    /// The name of the status.
    title: &'static str,
    status: u16,
    /// A stable name for the kind of problem.
    #[schema(example = "not_found")]
    code: &'static str,
    /// The value at fault, the limit and the remedy, for people.
    detail: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, code: &'static str, detail: String) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), code, detail }
    }

    fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("strings and a number")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("made from a status");
        (status, [("content-type", CONTENT_TYPE)], self.to_json()).into_response()
    }
}

pub(super) fn status(refusal: &Refusal) -> StatusCode {
    match refusal.class() {
        Class::Unauthenticated => StatusCode::UNAUTHORIZED,
        Class::Forbidden => StatusCode::FORBIDDEN,
        Class::InvalidInput => StatusCode::BAD_REQUEST,
        Class::NotFound => StatusCode::NOT_FOUND,
        Class::Conflict | Class::Exhausted => StatusCode::CONFLICT,
        Class::TryAgain => StatusCode::SERVICE_UNAVAILABLE,
        Class::OverRate => StatusCode::TOO_MANY_REQUESTS,
        Class::Broken => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub(super) fn headers(refusal: &Refusal) -> impl Iterator<Item = (&'static str, String)> {
    let challenge = matches!(refusal, Refusal::Unauthenticated);
    [
        Some(("content-type", CONTENT_TYPE.to_owned())),
        challenge.then(|| ("www-authenticate", "Bearer".to_owned())),
        refusal.retry_after().map(|seconds| ("retry-after", seconds.to_string())),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn body(refusal: &Refusal) -> Vec<u8> {
    Problem::new(status(refusal), refusal.code(), refusal.to_string()).to_json()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (status(&self), body(&self)).into_response();
        for (name, value) in headers(&self) {
            response.headers_mut().insert(name, HeaderValue::try_from(value).expect("plain ASCII"));
        }
        response
    }
}
