//! What happens around every routed request. A new route is closed to strangers unless named here.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONNECTION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Version};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::unread::Unread;
use crate::service::{Caller, Need, Pass, Protocol, Service, bearer};
use crate::{dashboard, grpc, leaf};

const ASK_FOR_PASSWORD: (&str, &str) =
    ("www-authenticate", "Basic realm=\"nivis: any user name, and the token as password\"");

pub(super) async fn guard(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let service = service.latest();
    let headers = request.headers();
    let header = |name| headers.get(name).map(HeaderValue::as_bytes);
    // A browser sends a password again by itself, even at another site's bidding. So it counts only
    // on these two pages, which change nothing.
    let is_page = leaf::Target::of(request.uri().path()).is_some_and(|target| target.is_page());
    let password = header(AUTHORIZATION).filter(|_| is_page).and_then(password);
    let role = service.role(password.as_deref().or(header(AUTHORIZATION).and_then(bearer)));
    let is_grpc = header(CONTENT_TYPE).is_some_and(|value| value.starts_with(b"application/grpc"));
    let protocol = if is_grpc { Protocol::Grpc } else { Protocol::Http };
    let path = request.uri().path();
    let is_open = matches!(path, "/healthz" | "/readyz") || dashboard::is_shell(path);
    let is_http1 = request.version() < Version::HTTP_2;
    let unread = if is_http1 || is_grpc { None } else { Unread::of(&mut request) };

    let admitted =
        if is_open { Ok(()) } else { Caller::new(&service, protocol, role).require(Need::Token) };
    let mut response = match admitted {
        Ok(()) => {
            request.extensions_mut().insert(Pass { service: Arc::clone(&service), role });
            next.run(request).await
        }
        Err(refusal) if is_grpc => grpc::refuse(refusal),
        Err(refusal) if is_page => (AppendHeaders([ASK_FOR_PASSWORD]), refusal).into_response(),
        Err(refusal) => refusal.into_response(),
    };
    if let Some(unread) = unread {
        unread.discard().await;
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if is_http1 && service.shutdown().unready.has_begun() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Gives a handler its caller, in the role that [`guard`] found.
impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &Arc<Service>) -> Result<Self, Infallible> {
        Ok(Pass::caller(&head.extensions, Protocol::Http).at(head
            .extensions
            .get()
            .copied()
            .flatten()))
    }
}

/// The password in the value of an `Authorization` header, which is how a browser gives a token.
fn password(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, pair) = header.split_at_checked("Basic ".len())?;
    let pair = BASE64_STANDARD.decode(pair.trim_ascii()).ok()?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    scheme.eq_ignore_ascii_case(b"Basic ").then(|| pair[colon + 1..].to_vec())
}
