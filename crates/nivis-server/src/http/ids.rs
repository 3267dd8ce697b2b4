//! `/v1/ids/{name}`, for the direct path and the router alike.

use std::borrow::Cow;

use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use nivis::internal::error;
use nivis::{Date, Details, Id, Ids, Result};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::query;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Caller, Need, Refusal, Usage};

pub(super) const PATH: &str = "/v1/ids/";

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted<'a> {
    /// How many IDs, up to the server's `max_count`.
    #[param(value_type = Option<u32>, minimum = 1, default = 1)]
    count: usize,
    /// The key of a gene ID, an order number or a serial.
    #[param(value_type = Option<String>, max_length = 256)]
    key: Option<Cow<'a, str>>,
    /// The date of the document, which a serial prints in place of today's.
    #[param(value_type = Option<String>, format = Date)]
    date: Option<Date>,
}

impl<'a> Wanted<'a> {
    fn read(query: &'a str, max_count: usize) -> Result<Self> {
        let [count, key, date] = query::parameters(query, ["count", "key", "date"])?;
        let count = count.map_or(Ok(1), |text| {
            text.parse().map_err(|_| {
                error!(InvalidInput, "count {text:?} is not a number from 1 to {max_count}")
            })
        })?;
        Ok(Self { count, key, date: date.map(|text| text.parse()).transpose()? })
    }
}

/// New IDs, in the order of issue. They are strings, since JavaScript would round numbers.
#[derive(Serialize, ToSchema)]
struct Issued<'a> {
    #[serde(serialize_with = "as_strings")]
    #[schema(value_type = Vec<String>, example = json!(["1785223470585921538"]))]
    ids: &'a Ids,
}

fn as_strings<S: serde::Serializer>(ids: &&Ids, to: S) -> Result<S::Ok, S::Error> {
    struct Text<'a>(Id<'a>);
    impl Serialize for Text<'_> {
        fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                Id::Number(number) => to.serialize_str(itoa::Buffer::new().format(number)),
                Id::Text(text) => to.serialize_str(text),
            }
        }
    }
    to.collect_seq(ids.iter().map(Text))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Lines,
}

impl Format {
    /// Lines if the `Accept` header likes them better than JSON. Clients such as axios and Spring
    /// name both by default and expect JSON.
    pub(super) fn accepted(header: Option<&[u8]>) -> Self {
        let header = header.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default();
        let quality = |wanted: &str| {
            let named = header.split(',').find_map(|range| {
                let mut parts = range.split(';').map(str::trim);
                parts.next()?.eq_ignore_ascii_case(wanted).then(|| {
                    parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0)
                })
            });
            named.unwrap_or(0.0_f32)
        };
        match quality("text/plain") {
            text if text > 0.0 && text > quality("application/json") => Self::Lines,
            _ => Self::Json,
        }
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Lines => "text/plain; charset=utf-8",
        }
    }
}

/// Issues what the undecoded `name` and `query` ask for, and appends the reply's body to `body`.
pub(super) async fn answer(
    caller: &mut Caller,
    name: &str,
    query: &str,
    format: Format,
    body: &mut Vec<u8>,
) -> Result<(), Refusal> {
    caller.require(Need::Token)?;
    let refused = |error| caller.refused(error);
    let name = query::segment(name).map_err(refused)?;
    let wanted = Wanted::read(query, caller.service().options().max_count).map_err(refused)?;
    let details = Details::new().key(wanted.key.as_deref()).date(wanted.date);
    let ids = caller.issue(&name, wanted.count, details).await?;
    match format {
        Format::Json => serde_json::to_writer(body, &Issued { ids }).expect("strings, into memory"),
        Format::Lines => ids.write_lines(body),
    }
    caller.rest();
    Ok(())
}

/// Issue IDs
///
/// The name means a configured generator, else a built-in one, else a segment tag.
#[utoipa::path(
    get, path = "/v1/ids/{name}", operation_id = "getIds", tag = "ids",
    params(("name" = String, Path, min_length = 1, example = "snowflake"), Wanted),
    responses((status = 200, description = "The IDs; one a line with `Accept: text/plain`",
        content((Issued = "application/json"), (String = "text/plain")))),
)]
pub(super) async fn get(mut caller: Caller, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let format = Format::accepted(head.headers.get(ACCEPT).map(|value| value.as_bytes()));
    let (name, query) = (query::subject(&head.uri), head.uri.query().unwrap_or_default());
    let mut body = Vec::new();
    answer(&mut caller, name, query, format, &mut body).await?;
    let body = caller.service().unsent_bytes().hold(body, head.extensions.get::<Usage>());
    Ok(([(CONTENT_TYPE, format.content_type())], body).into_response())
}

/// Issue IDs, for clients and proxies that would cache or repeat a GET
#[utoipa::path(
    post, path = "/v1/ids/{name}", operation_id = "postIds", tag = "ids",
    params(("name" = String, Path, min_length = 1, example = "snowflake"), Wanted),
    responses((status = 200, description = "The IDs; one a line with `Accept: text/plain`",
        content((Issued = "application/json"), (String = "text/plain")))),
)]
pub(super) async fn post(caller: Caller, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    // Parameters in a body would be ignored, and the caller would get one ID with the wrong key.
    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await;
    if !body.is_ok_and(|body| matches!(body.trim_ascii(), b"" | b"{}" | b"null")) {
        let misplaced =
            error!(InvalidInput, "this route takes no body; put count, key and date in the query");
        return Err(caller.refused(misplaced));
    }
    get(caller, Request::from_parts(head, Default::default())).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_sent_only_to_a_client_that_prefers_them() {
        for (header, format) in [
            ("*/*", Format::Json),
            ("text/plain", Format::Lines),
            ("Text/Plain; charset=utf-8, */*", Format::Lines),
            ("application/json, text/plain, */*", Format::Json),
            ("text/plain, application/json, application/*+json, */*", Format::Json),
            ("application/json;q=0.5, text/plain", Format::Lines),
            ("text/plain;q=0", Format::Json),
        ] {
            assert_eq!(Format::accepted(Some(header.as_bytes())), format, "{header}");
        }
    }
}
