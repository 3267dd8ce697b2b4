//! `GET /v1/counters`.

use std::sync::Arc;

use axum::response::Response;
use nivis::store::Page;
use utoipa::ToSchema;

use super::paging::{Listing, Paging};
use crate::service::{Caller, CounterRow, Refusal};

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a reply that is written in parts")]
pub(super) struct Counters {
    counters: Vec<CounterRow>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// Every counter in the store
#[utoipa::path(
    get, path = "/v1/counters", operation_id = "counters", tag = "state",
    params(Paging),
    responses((status = 200, description = "Tags, then the counters of serials", body = Counters)),
)]
pub(super) async fn list(listing: Listing) -> Result<Response, Refusal> {
    let fetch = |caller: Arc<Caller>, span| async move {
        let Page { items, next } = caller.counters(None, span).await?;
        Ok(Page { items: items.iter().map(CounterRow::from).collect(), next })
    };
    listing.reply((), "counters", fetch).await
}
