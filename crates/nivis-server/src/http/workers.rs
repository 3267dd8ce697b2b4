//! `/v1/workers`.

use std::sync::Arc;

use axum::http::Uri;
use axum::response::Response;
use nivis::Worker;
use nivis::internal::{error, excerpt};
use nivis::store::Page;
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::{Listing, Paging};
use super::query;
use crate::service::{Caller, Refusal};

const STATES: [&str; 3] = ["held", "released", "lapsed"];

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a reply that is written in parts")]
pub(super) struct Workers {
    workers: Vec<WorkerRow>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// A worker id and its latest holder.
#[derive(Serialize, ToSchema)]
struct WorkerRow {
    generator: String,
    worker: u64,
    /// `held`, `released` or `lapsed`.
    state: &'static str,
    pinned: bool,
    host: String,
    pid: u32,
    /// The client that it is lent to, if it is lent.
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    since: String,
    /// No ID at or past this time has been granted.
    until: String,
}

impl WorkerRow {
    fn new((generator, worker): (String, Worker)) -> Self {
        Self {
            generator,
            worker: worker.id,
            state: worker.state.as_str(),
            pinned: worker.pinned,
            client: worker.current.holder.client().map(Into::into),
            host: worker.current.holder.host,
            pid: worker.current.holder.pid,
            since: worker.current.start.to_string(),
            until: worker.current.horizon.to_string(),
        }
    }
}

/// Who holds which worker id, on every node
#[utoipa::path(
    get, path = "/v1/workers", operation_id = "workers", tag = "state",
    params(("state" = Option<String>, Query, description = "Only those that are `held`, `released` or `lapsed`"), Paging),
    responses((status = 200, description = "Every worker id ever claimed", body = Workers)),
)]
pub(super) async fn list(listing: Listing, uri: Uri) -> Result<Response, Refusal> {
    let refused = |error| listing.caller.refused(error);
    let [state] = query::parameters(uri.query().unwrap_or_default(), ["state"]).map_err(refused)?;
    let state = state.map(|text| {
        STATES.into_iter().find(|state| *state == text).ok_or_else(|| {
            error!(InvalidInput, "state {} is unknown; use {}", excerpt(&text), STATES.join(", "))
        })
    });
    let state = state.transpose().map_err(refused)?;
    let fetch = move |caller: Arc<Caller>, span| async move {
        let Page { items, next } = caller.workers(state, span).await?;
        Ok(Page { items: items.into_iter().map(WorkerRow::new).collect(), next })
    };
    listing.reply((), "workers", fetch).await
}
