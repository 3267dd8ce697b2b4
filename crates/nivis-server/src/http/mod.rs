//! The HTTP port: the direct path for IDs, and hyper with a router for everything else.

mod admin;
mod body;
mod changes;
mod counters;
mod decoding;
mod direct;
mod gather;
mod grants;
mod guard;
mod ids;
mod ledgers;
mod openapi;
mod overview;
mod paging;
mod problem;
mod query;
mod state;
mod unread;
mod workers;

use std::pin::{Pin, pin};
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tower::Layer;

use self::direct::Handover;
use self::gather::Gather;
use self::problem::Problem;
use crate::listener::{Adapter, Connection, MAX_REQUEST_BYTES};
use crate::service::{Pass, Protocol, Refusal, Service};
use crate::{dashboard, grpc, leaf};

const MAX_HEADERS: usize = 100;
/// Requests in flight on one HTTP/2 connection. Clients queue the rest.
const MAX_STREAMS: u32 = 256;
/// How far one of them may get ahead of what its connection has taken.
const STREAM_BUFFER_BYTES: usize = 256 * 1024;
/// How an HTTP/2 connection opens.
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

pub(crate) struct Http {
    service: Arc<Service>,
    router: Router,
}

fn router(service: &Arc<Service>) -> Router {
    Router::new()
        .route("/v1/ids/{name}", get(ids::get).post(ids::post))
        .route("/v1/grants/{name}", post(grants::borrow))
        .route("/v1/grants/{name}/renew", post(grants::renew))
        .route("/v1/grants/{name}/release", post(grants::release))
        .route("/v1/decode", post(decoding::decode_many))
        .route("/v1/decode/{id}", get(decoding::decode))
        .route("/v1/bounds", get(decoding::bounds))
        .route("/v1/generators", get(state::generators))
        .route("/v1/generators/{name}", get(state::generator))
        .route("/v1/health", get(overview::health))
        .route("/v1/search", get(overview::search))
        .route("/v1/caller", get(overview::caller))
        .route("/v1/layouts", get(state::layouts))
        .route("/v1/workers", get(workers::list))
        .route("/v1/counters", get(counters::list).post(admin::add))
        .route("/v1/counters/{name}/raise", post(admin::raise))
        .route("/v1/counters/{name}/step", post(admin::step))
        .route("/v1/counters/{name}/retire", post(admin::retire))
        .route("/v1/changes", get(changes::list))
        .route("/v1/ledgers/{name}", get(ledgers::list))
        .route("/v1/ledgers/{name}/gaps", get(ledgers::gaps))
        .route("/v1/ledgers/{name}/void", post(ledgers::void))
        .route("/healthz", get(state::healthz))
        .route("/readyz", get(state::readyz))
        .route("/metrics", get(state::metrics))
        .route("/openapi.json", get(openapi::document))
        .merge(dashboard::routes())
        .method_not_allowed_fallback(async |method: Method| {
            let detail = format!("this route does not take {method}; see the Allow header");
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail)
        })
        .merge(grpc::routes(service))
        .fallback(leaf_or_nothing)
        .with_state(Arc::clone(service))
        .layer(axum::middleware::from_fn(body::refuse_huge))
        .layer(axum::middleware::from_fn_with_state(Arc::clone(service), guard::guard))
}

/// Leaf matches paths too loosely for a router to list them.
async fn leaf_or_nothing(request: Request) -> Response {
    if let Some(target) = leaf::Target::of(request.uri().path()) {
        return leaf::answer(Pass::caller(request.extensions(), Protocol::Leaf), target, request)
            .await;
    }
    let detail =
        "there is no such route; IDs are at /v1/ids/NAME, and /openapi.json lists the rest";
    Problem::new(StatusCode::NOT_FOUND, "no_route", detail.to_owned()).into_response()
}

impl Http {
    pub(crate) fn new(service: &Arc<Service>) -> Self {
        Self { service: Arc::clone(service), router: router(service) }
    }

    /// Gives hyper one request. False means that the connection is over.
    async fn route_one(&self, connection: &mut Connection, request: Vec<u8>) -> bool {
        connection.fence_in(request);
        let is_sound = self.serve_http1(connection).await;
        // hyper looks for another request only if it would have kept the connection.
        let goes_on = connection.lift_fence() && is_sound;
        if !goes_on {
            connection.close().await;
        }
        goes_on
    }

    /// Gives hyper the connection for good.
    async fn route_rest(&self, mut connection: Connection, received: Vec<u8>) {
        let is_http2 = received.starts_with(HTTP2_PREFACE);
        connection.unread(received);
        if is_http2 {
            return Box::pin(self.serve_http2(connection)).await;
        }
        Box::pin(self.serve_http1(&mut connection)).await;
        connection.close().await;
    }

    /// Whether it ended without an error.
    async fn serve_http1(&self, connection: &mut Connection) -> bool {
        let router = Extension(connection.peer()).layer(self.router.clone());
        let router = TowerToHyperService::new(router);
        let mut builder = http1::Builder::new();
        // With half-close hyper does not read while it answers, so that the connection's read
        // deadline times the client alone.
        builder.half_close(true).header_read_timeout(None).max_buf_size(MAX_REQUEST_BYTES);
        let served = pin!(builder.serve_connection(TokioIo::new(connection), router));
        self.until_drained(served, http1::Connection::graceful_shutdown).await.is_ok()
    }

    async fn serve_http2(&self, mut connection: Connection) {
        let held_replies = Extension(connection.multiplex());
        let router = Extension(connection.peer()).layer(self.router.clone());
        let router = TowerToHyperService::new(held_replies.layer(router));
        let stream = TokioIo::new(Gather::new(connection, self.service.unsent_bytes()));
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .max_concurrent_streams(MAX_STREAMS)
            .max_send_buf_size(STREAM_BUFFER_BYTES)
            .max_header_list_size(MAX_REQUEST_BYTES as u32);
        let served = pin!(builder.serve_connection(stream, router));
        let _ = self.until_drained(served, http2::Connection::graceful_shutdown).await;
    }

    async fn until_drained<F: Future>(
        &self,
        mut served: Pin<&mut F>,
        wind_down: fn(Pin<&mut F>),
    ) -> F::Output {
        tokio::select! {
            // A request that was handed over is read before the drain can call the connection idle.
            biased;
            outcome = &mut served => return outcome,
            () = self.service.draining() => wind_down(served.as_mut()),
        }
        served.await
    }
}

impl Adapter for Http {
    const PROTOCOL: Protocol = Protocol::Http;
    const ALPN: &[&[u8]] = &[b"h2", b"http/1.1"];

    fn turn_away(&self, refusal: &Refusal) -> Vec<u8> {
        direct::last_reply(refusal)
    }

    async fn serve(&self, mut connection: Connection) {
        let mut input = Vec::new();
        while let Some(handover) = direct::serve(&self.service, &mut connection, &mut input).await {
            // Boxed, so that hyper's state is not part of every connection's task.
            let Handover::Request(length) = handover else {
                return Box::pin(self.route_rest(connection, input)).await;
            };
            if !Box::pin(self.route_one(&mut connection, input.drain(..length).collect())).await {
                return;
            }
        }
    }
}
