//! `/v1/grants`: the lending protocol.

use std::borrow::Cow;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nivis::Holder;
use nivis::lending::{Appetite, Stock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{body, query};
use crate::service::{Caller, Lent, Need, Receipt, Wish};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Borrowing {
    kind: LentKind,
    /// The borrower's host, for `nivis workers` and `nivis decode`.
    #[schema(min_length = 1, max_length = 255, example = "web-7")]
    host: String,
    #[schema(maximum = 4294967295_u32)]
    pid: u32,
    /// New and random for each attempt.
    #[schema(min_length = 1, max_length = 64, example = "9f3c0a1b2c3d4e5f")]
    nonce: String,
    /// The latest ID that the borrower has issued from this generator. A window starts above it.
    last_id: Option<String>,
    /// How many values it has issued since it last got some.
    drawn: Option<u64>,
    /// In what time.
    elapsed_ms: Option<u64>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum LentKind {
    Snowflake,
    Gene,
    Segment,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Holding {
    /// As it was lent.
    handle: String,
    /// Higher than in any request that was sent with this handle before.
    #[schema(minimum = 1)]
    turn: u64,
    /// The latest ID that the borrower has issued, if any.
    last_id: Option<String>,
}

/// What was lent, and the shape of its IDs.
#[derive(Serialize, ToSchema)]
pub(super) struct Grant {
    #[serde(flatten)]
    contents: Contents,
    /// For a gene: add (key - id) mod shards to each ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    shards: Option<u64>,
    /// The fields of an ID that holds a time, from the high bit.
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<String>,
    /// The start of its first tick. Like every time here, it is in Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tick_ms: Option<i64>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Contents {
    /// An ID is base | tick << time_shift | sequence << sequence_shift.
    Window {
        /// A secret, which renews and releases the window.
        handle: String,
        worker: u64,
        /// The server's time.
        now: i64,
        /// The first tick that may be used.
        start: i64,
        /// The last tick to which IDs follow the clock.
        coast_from: i64,
        /// The first tick that may not be used.
        horizon: i64,
        renew_ms: i64,
        max_lead_ms: i64,
        max_lag_ms: i64,
        /// Whether the sequence begins at random in a new tick.
        random_start: bool,
        time_shift: u32,
        sequence_shift: u32,
        /// How many IDs one tick holds.
        sequences: u64,
        base: String,
    },
    /// IDs that may each be issued once.
    Values {
        runs: Vec<Run>,
        /// For how long they may be kept. Null is for ever.
        #[schema(required)]
        max_age_ms: Option<u64>,
    },
    /// A strict counter: get each ID from /v1/ids/{name}.
    Fetch,
}

#[derive(Serialize, ToSchema)]
struct Run {
    first: String,
    count: usize,
    increment: u64,
}

impl From<(Stock, Lent)> for Grant {
    fn from((stock, lent): (Stock, Lent)) -> Self {
        let contents = match lent {
            Lent::Window(window) => Contents::Window {
                handle: window.handle,
                worker: window.worker,
                now: window.now.0,
                start: window.start.0,
                coast_from: window.coast_from.0,
                horizon: window.horizon.0,
                renew_ms: window.renew_ms,
                max_lead_ms: window.max_lead_ms,
                max_lag_ms: window.max_lag_ms,
                random_start: window.random_start,
                time_shift: window.time_shift,
                sequence_shift: window.sequence_shift,
                sequences: window.sequences,
                base: window.base.to_string(),
            },
            Lent::Values(values) => Contents::Values {
                runs: Vec::from_iter(values.runs.iter().map(|run| Run {
                    first: run.first.to_string(),
                    count: run.count,
                    increment: run.increment,
                })),
                max_age_ms: values.max_age.map(|age| age.as_millis() as u64),
            },
            Lent::Nothing => Contents::Fetch,
        };
        let layout = stock.layout();
        Self {
            contents,
            shards: stock.shards(),
            layout: layout.map(ToString::to_string),
            epoch: layout.map(|layout| layout.epoch().0),
            tick_ms: layout.map(nivis::Layout::tick_ms),
        }
    }
}

impl From<Holding> for Receipt {
    fn from(Holding { handle, turn, last_id }: Holding) -> Self {
        Self { handle, turn, last_id }
    }
}

/// The generator's name and the body, from a caller that may borrow from it.
async fn read<'a, T: DeserializeOwned>(
    caller: &Caller,
    uri: &'a Uri,
    body: Body,
) -> Result<(Cow<'a, str>, T), Response> {
    let name = query::subject(caller, uri).map_err(IntoResponse::into_response)?;
    let body = body::json(caller, Need::Borrow(&name), body).await?;
    Ok((name, body))
}

/// Borrow a window or some values, to issue IDs in one's own process
#[utoipa::path(
    post, path = "/v1/grants/{name}", operation_id = "borrow", tag = "grants",
    params(("name" = String, Path, min_length = 1, example = "snowflake")), request_body = Borrowing,
    responses((status = 200, description = "The grant", body = Grant)),
)]
pub(super) async fn borrow(mut caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let (name, Borrowing { kind, host, pid, nonce, last_id, drawn, elapsed_ms }) =
        read(&caller, &uri, body).await?;
    let wish = Wish {
        kind: ["snowflake", "gene", "segment"][kind as usize],
        holder: Holder::new(host, pid),
        nonce,
        last_id,
        appetite: Appetite { drawn: drawn.unwrap_or(0), elapsed_ms: elapsed_ms.unwrap_or(0) },
    };
    Ok(caller.borrow(&name, wish).await.map(Grant::from).map(Json).into_response())
}

/// Move a window's horizon on
#[utoipa::path(
    post, path = "/v1/grants/{name}/renew", operation_id = "renew", tag = "grants",
    params(("name" = String, Path, min_length = 1, example = "snowflake")), request_body = Holding,
    responses((status = 200, description = "The same window, with a later horizon", body = Grant)),
)]
pub(super) async fn renew(mut caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let (name, holding): (_, Holding) = read(&caller, &uri, body).await?;
    Ok(caller.renew(&name, holding.into()).await.map(Grant::from).map(Json).into_response())
}

/// Give a window back, after issuing from it has stopped for good
#[utoipa::path(
    post, path = "/v1/grants/{name}/release", operation_id = "release", tag = "grants",
    params(("name" = String, Path, min_length = 1, example = "snowflake")), request_body = Holding,
    responses((status = 204, description = "The worker id is free")),
)]
pub(super) async fn release(
    mut caller: Caller,
    uri: Uri,
    body: Body,
) -> Result<Response, Response> {
    let (name, holding): (_, Holding) = read(&caller, &uri, body).await?;
    let released = caller.release(&name, holding.into()).await;
    Ok(released.map(|()| StatusCode::NO_CONTENT).into_response())
}
