//! The routes behind the dashboard's questions: who is asking, is all well, and where is a generator?

use std::sync::Arc;

use axum::Json;
use axum::http::Uri;
use nivis::Layout;
use nivis::internal::{error, excerpt};
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::{self, Listing, Paging};
use super::query;
use crate::service::{Caller, Found, Health, Need, Refusal, Searched};

/// Whether all is well, and when that was last confirmed
#[utoipa::path(
    get, path = "/v1/health", tag = "state",
    params(("fresh" = Option<bool>, Query, nullable = false, description = "Read the store's counters again")),
    responses((status = 200, description = "The answer, good or bad", body = Health)),
)]
pub(super) async fn health(caller: Caller, uri: Uri) -> Result<Json<Health>, Refusal> {
    caller.require(Need::Status)?;
    let fresh = query::parameters(uri.query().unwrap_or_default(), ["fresh"]).and_then(|[text]| {
        let text = text.unwrap_or("false".into());
        let neither = |_| error!(InvalidInput, "fresh is {}; use true or false", excerpt(&text));
        text.parse().map_err(neither)
    });
    let fresh = fresh.map_err(|error| caller.refused(error))?;
    Arc::new(caller).health(fresh).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub(super) struct SearchPage {
    #[serde(flatten)]
    searched: Searched,
    found: Vec<Found>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// Find generators, tags and the counters of serials, busiest first
#[utoipa::path(
    get, path = "/v1/search", tag = "state",
    params(("q" = Option<String>, Query, description = "A part of the name, in any case"), Paging),
    responses((status = 200, description = "A page of 100, unless `limit` is given", body = SearchPage)),
)]
pub(super) async fn search(listing: Listing, uri: Uri) -> Result<Json<SearchPage>, Refusal> {
    let Listing { caller, paging, .. } = listing;
    let [text] = query::parameters(uri.query().unwrap_or_default(), ["q"])
        .map_err(|error| caller.refused(error))?;
    let (searched, page) = caller.search(&text.unwrap_or_default(), paging.span()).await?;
    Ok(Json(SearchPage { searched, found: page.items, next: paging::cursor(page.next) }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Visitor {
    /// What logs and ledgers call it.
    name: String,
    /// Whether it may read health, lists and metrics.
    may_see_status: bool,
    may_decode: bool,
    /// The configured and built-in generators that are its own.
    generators: Vec<String>,
    /// The presets by which an ID can be decoded.
    layouts: Vec<String>,
}

/// Whose token this is, and what it may look at
#[utoipa::path(
    get, path = "/v1/caller", tag = "state",
    responses((status = 200, description = "The caller", body = Visitor)),
)]
pub(super) async fn caller(caller: Caller) -> Json<Visitor> {
    Json(Visitor {
        name: caller.name().to_owned(),
        may_see_status: caller.may(Need::Status),
        may_decode: caller.may(Need::Decode(None)),
        generators: caller.own_generators(),
        layouts: Layout::presets().map(|preset| preset.name()).collect(),
    })
}
