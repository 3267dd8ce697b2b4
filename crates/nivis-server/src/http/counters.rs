//! `/v1/counters`: listing, making and raising the counters in the store.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nivis::store::Page;
use nivis::{NewCounter, Ordering};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use utoipa::ToSchema;

use super::paging::{Listing, Paging};
use super::{body, query};
use crate::service::{Caller, CounterRow, Need, Refusal};

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a reply that is written in parts")]
pub(super) struct Counters {
    counters: Vec<CounterRow>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// A whole number, or its digits in a string where JavaScript would round it.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "describes what `whole` reads")]
enum Whole {
    Number(u64),
    Digits(String),
}

fn whole<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(from)?;
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
    number.ok_or_else(|| D::Error::custom(format!("{value} is not a whole number of 0 or more")))
}

fn some_whole<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    whole(from).map(Some)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewTag {
    #[schema(min_length = 1, example = "orders")]
    name: String,
    /// Its first value; 1 unless given.
    #[serde(default, deserialize_with = "some_whole")]
    #[schema(value_type = Whole, required = false)]
    start: Option<u64>,
    /// The smallest range that a node takes; 1,000 unless given.
    #[schema(minimum = 1, maximum = 2147483647)]
    step: Option<u64>,
    ordering: Option<NewOrdering>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum NewOrdering {
    Trend,
    Strict,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Raise {
    /// The next value to issue.
    #[serde(deserialize_with = "whole")]
    #[schema(value_type = Whole)]
    to: u64,
    /// For a serial generator, the key whose counter in the current period is meant.
    key: Option<String>,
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

/// Make a segment tag
#[utoipa::path(
    post, path = "/v1/counters", operation_id = "addCounter", tag = "admin",
    security(("token" = [])), request_body = NewTag,
    responses((status = 201, description = "The new counter", body = CounterRow)),
)]
pub(super) async fn add(caller: Caller, body: Body) -> Result<Response, Response> {
    let NewTag { name, start, step, ordering } = body::json(&caller, Need::Admin, body).await?;
    let new = NewCounter::default();
    let new = start.map_or(new, |start| new.start(start));
    let new = step.map_or(new, |step| new.step(step));
    let new = match ordering {
        Some(NewOrdering::Trend) => new.ordering(Ordering::Trend),
        Some(NewOrdering::Strict) => new.ordering(Ordering::Strict),
        None => new,
    };
    let added = caller.add_counter(name, new).await;
    Ok(added.map(|counter| (StatusCode::CREATED, Json(CounterRow::from(&counter)))).into_response())
}

/// Raise a counter, which also lets nodes resume that stopped because it fell
#[utoipa::path(
    post, path = "/v1/counters/{name}/raise", operation_id = "raiseCounter", tag = "admin",
    security(("token" = [])), request_body = Raise,
    params(("name" = String, Path, min_length = 1, example = "segment")),
    responses((status = 200, description = "The raised counter", body = CounterRow)),
)]
pub(super) async fn raise(caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let Raise { to, key } = body::json(&caller, Need::Admin, body).await?;
    let name = query::subject(&caller, &uri).map_err(IntoResponse::into_response)?;
    let raised = caller.raise_counter(name.into_owned(), key, to).await;
    Ok(raised.map(|counter| Json(CounterRow::from(&counter))).into_response())
}
