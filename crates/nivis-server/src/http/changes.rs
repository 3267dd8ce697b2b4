//! `/v1/changes`: what operators have done.

use std::sync::Arc;

use axum::Json;
use axum::http::Uri;
use nivis::{Change, ChangePage, ChangeQuery};
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::{self, Paging};
use super::query;
use crate::service::{Caller, Need, Refusal, Span};

#[derive(Serialize, ToSchema)]
pub(super) struct Changes {
    /// The latest first.
    changes: Vec<ChangeRow>,
    /// The `after` for earlier ones, or null if there are none.
    next: Option<String>,
}

/// One act of an operator.
#[derive(Serialize, ToSchema)]
struct ChangeRow {
    id: String,
    /// When it began, in RFC 3339.
    time: String,
    /// A client of a server, or else the user who ran the program.
    by: String,
    /// `cli`, `http`, `resp` or `library`.
    via: String,
    /// The client's address, or else the program's host.
    from: Option<String>,
    #[schema(example = "counter raise")]
    action: String,
    /// `segment` or `serial`, if `name` is a counter and not a generator.
    kind: Option<String>,
    /// Null if it concerns the whole store.
    name: Option<String>,
    old: Option<String>,
    new: Option<String>,
    /// `done`, `failed` or `unfinished`.
    outcome: String,
    error: Option<String>,
}

impl From<Change> for ChangeRow {
    fn from(change: Change) -> Self {
        Self {
            id: change.id,
            time: change.time.to_string(),
            by: change.by,
            via: change.via,
            from: change.from,
            action: change.action,
            kind: change.kind.map(|kind| kind.to_string()),
            name: change.name,
            old: change.old,
            new: change.new,
            outcome: change.outcome.to_string(),
            error: change.error,
        }
    }
}

/// Who changed what in the store, through any node or command
#[utoipa::path(
    get, path = "/v1/changes", operation_id = "changes", tag = "state",
    params(
        ("name" = Option<String>, Query, nullable = false,
            description = "Keeps to one counter, or to one generator and its counters"),
        Paging,
    ),
    responses((status = 200, description = "One page, of 100 unless `limit` is given", body = Changes)),
)]
pub(super) async fn list(caller: Caller, uri: Uri) -> Result<Json<Changes>, Refusal> {
    caller.require(Need::Status)?;
    let wanted = read(uri.query().unwrap_or_default()).map_err(|error| caller.refused(error))?;
    let ChangePage { changes, next, .. } = Arc::new(caller).changes(wanted).await?;
    let changes = changes.into_iter().map(Into::into).collect();
    Ok(Json(Changes { changes, next: paging::cursor(next) }))
}

fn read(text: &str) -> nivis::Result<ChangeQuery> {
    let ([name], Span { after, limit }) =
        (query::parameters(text, ["name"])?, Paging::parse(text)?.span());
    Ok(ChangeQuery::default().name(name.as_deref()).after(after.as_deref()).limit(limit))
}
