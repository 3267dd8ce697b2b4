//! What happens around every routed request. A new route is closed to strangers unless named here.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Version};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::service::{Caller, Need, Protocol, Service};
use crate::{dashboard, grpc};

pub(super) async fn guard(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let header = |name| headers.get(name).map(HeaderValue::as_bytes);
    let role = service.role(header(AUTHORIZATION).and_then(bearer));
    let is_grpc = header(CONTENT_TYPE).is_some_and(|value| value.starts_with(b"application/grpc"));
    let protocol = if is_grpc { Protocol::Grpc } else { Protocol::Http };
    let path = request.uri().path();
    let is_open = matches!(path, "/healthz" | "/readyz") || dashboard::is_shell(path);
    let is_http1 = request.version() < Version::HTTP_2;

    let admitted =
        if is_open { Ok(()) } else { Caller::new(&service, protocol, role).require(Need::Token) };
    let mut response = match admitted {
        Ok(()) => {
            request.extensions_mut().insert(role);
            next.run(request).await
        }
        Err(refusal) if is_grpc => grpc::refuse(refusal),
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if is_http1 && service.shutdown().unready.has_begun() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Gives a handler its caller, in the role that [`guard`] found.
impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(
        head: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Infallible> {
        Ok(Self::new(service, Protocol::Http, head.extensions.get().copied().unwrap_or_default()))
    }
}

/// The token in the value of an `Authorization` header.
pub(super) fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = header.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
