//! `/v1/ledgers`: what became of each number of a serial.

use std::borrow::Cow;

use axum::Json;
use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE, LINK};
use axum::http::{HeaderMap, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use nivis::internal::error;
use nivis::{LedgerEntry, LedgerPage, LedgerQuery, Result};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{body, query};
use crate::service::{Caller, Need, Refusal};

/// One number, or a run of numbers that were not issued singly.
#[derive(Serialize, ToSchema)]
pub(super) struct LedgerRow {
    /// As it is printed. For a run, that is its first.
    number: String,
    /// `issued`, `void`, `lost`, `skipped`, `unrecorded` or `pruned`.
    state: String,
    request: Option<String>,
    caller: Option<String>,
    /// When it was asked for, in RFC 3339.
    time: Option<String>,
    /// The document's date, if the caller gave one.
    date: Option<String>,
    /// Why it is not issued.
    reason: Option<String>,
    voided_by: Option<String>,
    voided_at: Option<String>,
    key: Option<String>,
    /// The counter of its period and key.
    counter: String,
    sequence: String,
    /// How many numbers it stands for.
    count: String,
}

impl From<LedgerEntry> for LedgerRow {
    fn from(entry: LedgerEntry) -> Self {
        Self {
            number: entry.number,
            state: entry.state.to_string(),
            request: entry.request,
            caller: entry.caller,
            time: entry.time.map(|time| time.to_string()),
            date: entry.date,
            reason: entry.reason,
            voided_by: entry.voided_by,
            voided_at: entry.voided_at.map(|time| time.to_string()),
            key: entry.key,
            counter: entry.counter,
            sequence: entry.sequence.to_string(),
            count: entry.count.to_string(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct LedgerRows {
    /// By counter, and then by sequence. There may be none even before the last page.
    entries: Vec<LedgerRow>,
    /// The `cursor` for the next page, or null after the last.
    next: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging<'a> {
    /// Keeps to one key.
    #[param(value_type = Option<String>)]
    key: Option<Cow<'a, str>>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    cursor: Option<Cow<'a, str>>,
    /// The most entries in the page.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 1000)]
    limit: usize,
}

impl<'a> Paging<'a> {
    fn read(uri: &'a Uri) -> Result<Self> {
        let most = LedgerQuery::MAX_LIMIT;
        let [key, cursor, limit] =
            query::parameters(uri.query().unwrap_or_default(), ["key", "cursor", "limit"])?;
        let limit = limit.map_or(Ok(most), |text| {
            text.parse().map_err(|_| {
                error!(InvalidInput, "limit {text:?} is not a number from 1 to {most}")
            })
        })?;
        Ok(Self { key, cursor, limit })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Voiding {
    /// The whole number, or its sequence if only one period and key has that.
    #[schema(example = "INV-UK-00002")]
    number: String,
    #[schema(min_length = 1, max_length = 255)]
    reason: String,
    /// Narrows the search for a sequence.
    key: Option<String>,
}

async fn page(
    caller: Caller,
    uri: Uri,
    headers: HeaderMap,
    wanted: LedgerQuery,
) -> Result<Response, Refusal> {
    let refused = |error| caller.refused(error);
    let name = query::subject(&caller, &uri)?;
    let Paging { key, cursor, limit } = Paging::read(&uri).map_err(refused)?;
    let wanted = wanted.key(key.as_deref()).cursor(cursor.as_deref()).limit(limit);
    let LedgerPage { entries, next, .. } = caller.ledger_page(name.into_owned(), wanted).await?;
    // The ledger has checked the key, and neither it nor a cursor needs encoding.
    let key = key.map(|key| format!("&key={key}")).unwrap_or_default();
    let link = next
        .iter()
        .map(|next| (LINK, format!("<?limit={limit}{key}&cursor={next}>; rel=\"next\"")));
    let link = AppendHeaders(link.collect::<Vec<_>>());
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(if accepted.trim_start().starts_with("text/csv") {
        let csv = LedgerEntry::csv_header()
            + &String::from_iter(entries.iter().map(LedgerEntry::csv_row));
        (link, [(CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response()
    } else {
        (link, Json(LedgerRows { entries: entries.into_iter().map(Into::into).collect(), next }))
            .into_response()
    })
}

/// The numbers of a serial with a ledger
#[utoipa::path(
    get, path = "/v1/ledgers/{name}", operation_id = "ledger", tag = "ledgers",
    params(("name" = String, Path, min_length = 1, example = "invoices"), Paging),
    responses((status = 200, description = "One page; CSV with `Accept: text/csv`. `Link` names the next",
        content((LedgerRows = "application/json"), (String = "text/csv")))),
)]
pub(super) async fn list(
    caller: Caller,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    page(caller, uri, headers, LedgerQuery::all()).await
}

/// Its numbers that are void, lost, skipped or unrecorded
#[utoipa::path(
    get, path = "/v1/ledgers/{name}/gaps", operation_id = "ledgerGaps", tag = "ledgers",
    params(("name" = String, Path, min_length = 1, example = "invoices"), Paging),
    responses((status = 200, description = "One page; CSV with `Accept: text/csv`. `Link` names the next",
        content((LedgerRows = "application/json"), (String = "text/csv")))),
)]
pub(super) async fn gaps(
    caller: Caller,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    page(caller, uri, headers, LedgerQuery::gaps()).await
}

/// Say that a number must not be used
#[utoipa::path(
    post, path = "/v1/ledgers/{name}/void", operation_id = "voidNumber", tag = "ledgers",
    security(("token" = [])), request_body = Voiding,
    params(("name" = String, Path, min_length = 1, example = "invoices")),
    responses((status = 200, description = "Its entry, with the first reason that it was given", body = LedgerRow)),
)]
pub(super) async fn void(caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let Voiding { number, reason, key } = body::json(&caller, Need::Admin, body).await?;
    let name = query::subject(&caller, &uri).map_err(IntoResponse::into_response)?;
    let voided = caller.void(name.into_owned(), (number, key), reason).await;
    Ok(voided.map(|entry| Json(LedgerRow::from(entry))).into_response())
}
