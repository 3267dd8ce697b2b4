//! The routes that report on this node.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nivis::Layout;
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::{Listing, Paging};
use super::query;
use crate::service::{Caller, GeneratorReport, NodeState, Readiness, Refusal, Service};

/// One node and its generators.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a reply that is written in parts")]
pub(super) struct NodeReport {
    version: String,
    /// The store's URL, without its password.
    store: String,
    state: NodeState,
    uptime_ms: u64,
    connections: usize,
    /// Configured and built-in generators, and the tags that this node has served.
    generators: Vec<GeneratorReport>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// This node's generators and their state
#[utoipa::path(
    get, path = "/v1/generators", tag = "state", params(Paging),
    responses((status = 200, description = "The node's state", body = NodeReport)),
)]
pub(super) async fn generators(listing: Listing) -> Result<Response, Refusal> {
    let node = listing.caller.node().await?;
    listing
        .reply(node, "generators", |caller, span| async move { caller.generators(span).await })
        .await
}

#[derive(Serialize, ToSchema)]
pub(super) struct Kind {
    #[schema(example = "snowflake")]
    kind: &'static str,
    /// Whether its IDs are anything but plain integers.
    text: bool,
}

/// What kind of ID a name gives
#[utoipa::path(
    get, path = "/v1/generators/{name}", operation_id = "generator", tag = "state",
    params(("name" = String, Path, min_length = 1, example = "snowflake")),
    responses((status = 200, description = "Its kind", body = Kind)),
)]
pub(super) async fn generator(mut caller: Caller, uri: Uri) -> Result<Json<Kind>, Refusal> {
    let name = query::subject(&caller, &uri)?;
    let (kind, is_plain) = caller.kind(&name).await?;
    Ok(Json(Kind { kind, text: !is_plain }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Layouts {
    presets: Vec<NamedLayout>,
    /// Every configured and built-in generator.
    generators: Vec<NamedLayout>,
}

#[derive(Serialize, ToSchema)]
struct NamedLayout {
    name: String,
    /// From the high bit; null if the IDs are not made of bit fields.
    fields: Option<Vec<BitField>>,
}

#[derive(Serialize, ToSchema)]
struct BitField {
    name: String,
    bits: u32,
    /// The position of its lowest bit.
    shift: u32,
}

/// The bit fields of each preset and generator
#[utoipa::path(
    get, path = "/v1/layouts", tag = "state",
    responses((status = 200, description = "The layouts", body = Layouts)),
)]
pub(super) async fn layouts(caller: Caller) -> Result<Json<Layouts>, Refusal> {
    let named = |name: &str, layout: Option<Layout>| {
        let fields = layout.map(|layout| {
            let fields = layout.fields().iter();
            fields
                .map(|f| BitField { name: f.name().into(), bits: f.bits(), shift: f.shift() })
                .collect()
        });
        NamedLayout { name: name.to_owned(), fields }
    };
    Ok(Json(Layouts {
        presets: Layout::presets().map(|preset| named(&preset.name(), Some(preset))).collect(),
        generators: caller
            .layouts()?
            .into_iter()
            .map(|(name, layout)| named(name, layout))
            .collect(),
    }))
}

/// Whether the process answers, whatever the store does
#[utoipa::path(
    get, path = "/healthz", tag = "probes", security(()),
    responses((status = 200, description = "Alive", body = String, content_type = "text/plain")),
)]
pub(super) async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether this node can issue
#[utoipa::path(
    get, path = "/readyz", tag = "probes", security(()),
    responses(
        (status = 200, description = "Ready, or degraded but issuing", body = Readiness),
        (status = 503, description = "Unready or stopping", body = Readiness),
    ),
)]
pub(super) async fn readyz(State(service): State<Arc<Service>>) -> Response {
    let readiness = service.latest().readiness().await;
    let status =
        if readiness.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(readiness)).into_response()
}

/// Metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "probes",
    responses((status = 200, description = "Text format", body = String, content_type = "text/plain")),
)]
pub(super) async fn metrics(caller: Caller) -> Result<Response, Refusal> {
    let content_type = [("content-type", "text/plain; version=0.0.4; charset=utf-8")];
    Ok((content_type, caller.metrics().await?).into_response())
}
