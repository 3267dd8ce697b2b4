//! The routes that change a counter.

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nivis::{Counter, NewCounter, Nivis, Ordering};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{body, query};
use crate::service::{Caller, CounterRow, Need};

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
    /// It issues only one value in so many, for good; 1 unless given.
    #[schema(minimum = 1, maximum = 2147483647)]
    increment: Option<u64>,
    /// The remainder of each value after dividing by `increment`; 0 unless given.
    #[schema(maximum = 2147483646)]
    offset: Option<u64>,
    /// Needed if `start` skips over nine tenths of the values that a configured counter has left.
    #[serde(default)]
    confirm: bool,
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
    /// Needed if that skips over nine tenths of the values that the counter has left.
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewStep {
    /// The smallest range that a node takes.
    #[schema(minimum = 1, maximum = 2147483647)]
    step: u64,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retiring {
    /// For a serial generator that never starts again, the key whose counter is meant.
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AddedCounter {
    #[serde(flatten)]
    counter: CounterRow,
    /// Says so if a generator has the same name, and hides the tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

/// Make a segment tag
#[utoipa::path(
    post, path = "/v1/counters", operation_id = "addCounter", tag = "admin",
    security(("token" = [])), request_body = NewTag,
    responses((status = 201, description = "The new counter", body = AddedCounter)),
)]
pub(super) async fn add(caller: Caller, body: Body) -> Result<Response, Response> {
    let NewTag { name, start, step, ordering, increment, offset, confirm } =
        body::json(&caller, Need::Admin, body).await?;
    let new = start.into_iter().fold(NewCounter::default(), NewCounter::start);
    let new = step.into_iter().fold(new, NewCounter::step);
    let new = increment.into_iter().fold(new, NewCounter::increment);
    let new = offset.into_iter().fold(new, NewCounter::offset);
    let new = match ordering {
        Some(NewOrdering::Trend) => new.ordering(Ordering::Trend),
        Some(NewOrdering::Strict) => new.ordering(Ordering::Strict),
        None => new,
    };
    let added = caller.change_counter((&name, None), confirm, move |nivis, name| {
        let counter = nivis.add_counter(name, new)?;
        let warning = nivis.warning_of_namesake(&counter);
        warning.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(AddedCounter { counter: (&counter).into(), warning })
    });
    Ok(added.await.map(|added| (StatusCode::CREATED, Json(added))).into_response())
}

/// Raise a counter, which also lets nodes resume that stopped because it fell
#[utoipa::path(
    post, path = "/v1/counters/{name}/raise", operation_id = "raiseCounter", tag = "admin",
    security(("token" = [])), request_body = Raise,
    params(("name" = String, Path, min_length = 1, example = "segment")),
    responses((status = 200, description = "The raised counter", body = CounterRow)),
)]
pub(super) async fn raise(caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let Raise { to, key, confirm } = body::json(&caller, Need::Admin, body).await?;
    change(&caller, (&uri, key.clone()), confirm, move |nivis, name| {
        nivis.raise_counter(name, key.as_deref(), to)
    })
    .await
}

/// Change a tag's step, which running nodes follow
#[utoipa::path(
    post, path = "/v1/counters/{name}/step", operation_id = "setStep", tag = "admin",
    security(("token" = [])), request_body = NewStep,
    params(("name" = String, Path, min_length = 1, example = "segment")),
    responses((status = 200, description = "The tag", body = CounterRow)),
)]
pub(super) async fn step(caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let NewStep { step } = body::json(&caller, Need::Admin, body).await?;
    change(&caller, (&uri, None), false, move |nivis, name| nivis.set_step(name, step)).await
}

/// Stop a counter for good, on every node. Its name is never used again
#[utoipa::path(
    post, path = "/v1/counters/{name}/retire", operation_id = "retireCounter", tag = "admin",
    security(("token" = [])), request_body = Option<Retiring>,
    params(("name" = String, Path, min_length = 1, example = "orders")),
    responses((status = 200, description = "The retired counter", body = CounterRow)),
)]
pub(super) async fn retire(caller: Caller, uri: Uri, body: Body) -> Result<Response, Response> {
    let Retiring { key } = match axum::body::HttpBody::is_end_stream(&body) {
        true => Retiring::default(),
        false => body::json(&caller, Need::Admin, body).await?,
    };
    change(&caller, (&uri, key.clone()), false, move |nivis, name| {
        nivis.retire_counter(name, key.as_deref())
    })
    .await
}

/// Does `act` to the counter that the path and any key name, and replies with that counter.
async fn change(
    caller: &Caller,
    (uri, key): (&Uri, Option<String>),
    is_confirmed: bool,
    act: impl FnOnce(&Nivis, &str) -> nivis::Result<Counter> + Send + 'static,
) -> Result<Response, Response> {
    let name = query::subject(caller, uri).map_err(IntoResponse::into_response)?;
    let changed = caller.change_counter((&name, key.as_deref()), is_confirmed, act).await;
    Ok(changed.map(|counter| Json(CounterRow::from(&counter))).into_response())
}
