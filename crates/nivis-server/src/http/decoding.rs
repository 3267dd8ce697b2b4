//! `/v1/decode` and `/v1/bounds`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Request;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use nivis::Result;
use nivis::internal::{Bounds, Explained, bail, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{body, query};
use crate::service::{Caller, Need, Reading, Refusal, Usage};

/// The parameters that say how to read IDs.
struct Parameters<'a>([Option<Cow<'a, str>>; 3], bool);

impl<'a> Parameters<'a> {
    fn of(uri: &'a Uri) -> Result<Self> {
        let names = ["layout", "generator", "tz", "own"];
        let [layout, generator, zone, own] =
            query::parameters(uri.query().unwrap_or_default(), names)?;
        let own = match own.as_deref() {
            Some("true") => true,
            None | Some("false") => false,
            Some(other) => bail!(InvalidInput, "own is {}; write true or false", excerpt(other)),
        };
        Ok(Self([layout, generator, zone], own))
    }

    fn reading(&self) -> Reading<'_> {
        let [layout, generator, zone] = self.0.each_ref().map(Option::as_deref);
        Reading { layout, generator, zone, own: self.1 }
    }
}

/// What the command line prints, and what a page needs besides.
#[derive(Serialize)]
pub(super) struct Answer {
    #[serde(flatten)]
    explained: Explained,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    remarks: Vec<Remark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bits: Vec<FieldBits>,
}

/// A warning or a note.
#[derive(Serialize, ToSchema)]
struct Remark {
    /// A stable name for it.
    #[schema(example = "rounded")]
    code: &'static str,
    text: String,
}

#[derive(Serialize, ToSchema)]
struct FieldBits {
    name: String,
    bits: u32,
    /// In decimal.
    value: String,
}

impl From<Explained> for Answer {
    fn from(mut explained: Explained) -> Self {
        let remarks = std::mem::take(&mut explained.decoded.remarks).into_iter();
        let bits = explained.decoded.bits.iter().flat_map(|(id, layout)| {
            layout.fields().iter().map(|field| FieldBits {
                name: field.name().to_owned(),
                bits: field.bits(),
                value: field.get(*id).to_string(),
            })
        });
        let remarks = remarks.map(|(code, text)| Remark { code, text }).collect();
        Self { bits: bits.collect(), remarks, explained }
    }
}

/// Explain an ID
///
/// Give at most one of `layout`, `generator` and `own`. With none the ID is read by its shape.
/// Reversing a scrambled ID needs the admin token, or a client that may `admin`.
#[utoipa::path(
    get, path = "/v1/decode/{id}", tag = "ids",
    params(
        ("id" = String, Path, min_length = 1, example = "175928847299117063"),
        ("layout" = Option<String>, Query, description = "A preset or a field list"),
        ("generator" = Option<String>, Query, description = "The generator that issued it"),
        ("own" = Option<bool>, Query, description = "Try the caller's generators first"),
        ("tz" = Option<String>, Query, description = "The zone of a number that no generator reads"),
    ),
    responses((status = 200, description = "What the ID holds", body = DecodedId)),
)]
pub(super) async fn decode(caller: Caller, uri: Uri) -> Result<Json<Answer>, Refusal> {
    let id = query::subject(&caller, &uri)?.into_owned();
    let parameters = Parameters::of(&uri).map_err(|error| caller.refused(error))?;
    let mut explained = caller.explain(vec![id], parameters.reading()).await?;
    Ok(Json(explained.remove(0).map_err(|error| caller.refused(error))?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct IdsToDecode {
    /// Strings, since JavaScript rounds long numbers.
    #[schema(value_type = Vec<String>, max_items = 1000, example = json!(["175928847299117063"]))]
    ids: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct DecodedIds {
    /// One for each ID, in the order of the request.
    ids: Vec<DecodedOrNot>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum DecodedOrNot {
    #[schema(value_type = DecodedId)]
    Decoded(Box<Answer>),
    Unreadable {
        id: String,
        /// Why it is no ID.
        error: String,
    },
}

/// Explain many IDs
///
/// The parameters are those for one ID. An ID that cannot be read does not fail the others.
#[utoipa::path(
    post, path = "/v1/decode", tag = "ids",
    params(
        ("layout" = Option<String>, Query, description = "A preset or a field list"),
        ("generator" = Option<String>, Query, description = "The generator that issued them"),
        ("own" = Option<bool>, Query, description = "Try the caller's generators first"),
        ("tz" = Option<String>, Query, description = "The zone of numbers that no generator reads"),
    ),
    request_body = IdsToDecode,
    responses((status = 200, description = "What each ID holds", body = DecodedIds)),
)]
pub(super) async fn decode_many(caller: Caller, request: Request) -> Result<Response, Response> {
    let (head, body) = request.into_parts();
    let parameters =
        Parameters::of(&head.uri).map_err(|error| caller.refused(error).into_response())?;
    let reading = parameters.reading();
    let needed = Need::Decode(reading.generator);
    let IdsToDecode { ids } = body::json_within(&caller, needed, body, body::MAX_BYTES).await?;
    let text = |id| match id {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let ids: Vec<_> = ids.into_iter().map(text).collect();
    let explained = caller.explain(ids.clone(), reading).await.map_err(Refusal::into_response)?;
    let ids = ids.into_iter().zip(explained).map(|(id, explained)| match explained {
        Ok(explained) => DecodedOrNot::Decoded(Box::new(explained.into())),
        Err(error) => DecodedOrNot::Unreadable { id, error: error.to_string() },
    });
    let reply =
        serde_json::to_vec(&DecodedIds { ids: ids.collect() }).expect("its keys are strings");
    let reply = caller.service().unsent_bytes().hold(reply, head.extensions.get::<Usage>());
    Ok(([(CONTENT_TYPE, "application/json")], reply).into_response())
}

/// The lowest and the highest ID of a time range
#[utoipa::path(
    get, path = "/v1/bounds", tag = "ids",
    params(
        ("from" = Option<String>, Query, example = "2024-03-14", description = "A date or time, else 1970"),
        ("to" = Option<String>, Query, example = "2024-03-14", description = "Included whole, else now"),
        ("tz" = Option<String>, Query, description = "The zone of times without an offset"),
        ("layout" = Option<String>, Query, description = "A preset or a field list"),
        ("generator" = Option<String>, Query, description = "The generator that issued the IDs"),
    ),
    responses((status = 200, description = "Both are included", body = IdBounds)),
)]
pub(super) async fn bounds(caller: Caller, uri: Uri) -> Result<Json<Bounds>, Refusal> {
    let refused = |error| caller.refused(error);
    let parameters = Parameters::of(&uri).map_err(refused)?;
    let times = query::parameters(uri.query().unwrap_or_default(), ["from", "to"]);
    let [from, to] = times.map_err(refused)?;
    let times = [from.as_deref().unwrap_or("1970-01-01T00:00Z"), to.as_deref().unwrap_or("now")];
    caller.bounds(times, Reading { own: false, ..parameters.reading() }).await.map(Json)
}

/// What an ID holds.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a type of the library, which knows nothing of OpenAPI")]
struct DecodedId {
    id: String,
    /// The layout or the kind by which it was read.
    layout: String,
    /// Null where the ID holds no time.
    #[schema(required)]
    unix_ms: Option<i64>,
    /// The same instant in RFC 3339.
    #[schema(required)]
    time: Option<String>,
    /// Numbers, or strings where JavaScript would round them.
    #[schema(value_type = Object)]
    fields: BTreeMap<String, String>,
    warnings: Vec<String>,
    /// How it was read, and what holds for every ID of its layout.
    notes: Option<Vec<String>>,
    /// True if the layout is a guess.
    assumed: Option<bool>,
    /// The presets that give it another plausible time, if the layout is a guess.
    alternatives: Option<Vec<OtherLayout>>,
    /// All worker fields as one number, which is the `worker` of `/v1/workers`.
    worker_id: Option<u64>,
    /// With `generator` or `own`, the generator by which it was read. Null if none fits.
    generator: Option<String>,
    /// With `generator` or `own`, whether another reading may be the true one.
    guess: Option<bool>,
    holder: Option<IdHolder>,
    /// The caller's other generators that fit the ID as well, or better.
    other_generators: Option<Vec<OtherGenerator>>,
    /// The warnings and notes again, each with a code.
    remarks: Option<Vec<Remark>>,
    /// From the high bit, if the ID is made of bit fields.
    bits: Option<Vec<FieldBits>>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a type of the library")]
struct OtherLayout {
    layout: String,
    time: String,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a type of the library")]
struct OtherGenerator {
    generator: String,
    time: Option<String>,
    worker_id: Option<u64>,
    holder: Option<IdHolder>,
}

/// Who was granted the ID's worker id at the ID's time.
#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a type of the library")]
struct IdHolder {
    /// `held`, `nobody`, `forgotten` or `unknown`.
    status: String,
    host: Option<String>,
    pid: Option<u32>,
    /// The client that the worker id was lent to.
    client: Option<String>,
    since: Option<String>,
    until: Option<String>,
    /// For `forgotten`, how far back the worker id's history reaches.
    history_since: Option<String>,
    /// For `unknown`, why the store could not be read.
    error: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "describes a type of the library")]
struct IdBounds {
    min: String,
    max: String,
    layout: String,
    /// The first millisecond of the range, in RFC 3339.
    from: String,
    /// Its last millisecond.
    to: String,
    /// True if neither a layout nor a generator was named.
    assumed: bool,
}
