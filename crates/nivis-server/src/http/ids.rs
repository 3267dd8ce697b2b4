//! `/v1/ids/{name}`, for the direct path and the router alike.

use std::borrow::Cow;

use axum::extract::Request;
use axum::http::Method;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use nivis::internal::{bail, error};
use nivis::{Date, Details, Id, Ids, Result};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::query::{self, Slip};
use crate::leaf;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Caller, Need, Refusal, Usage};

pub(super) const PATH: &str = "/v1/ids/";
pub(super) const IDEMPOTENCY_KEY: &str = "idempotency-key";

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
    /// Your own name for this call. A serial with a ledger gives the same number when it comes again.
    #[param(value_type = Option<String>, min_length = 1, max_length = 255)]
    request: Option<Cow<'a, str>>,
}

/// The headers of a request that say what it wants.
#[derive(Clone, Copy, Default, IntoParams)]
#[into_params(parameter_in = Header)]
pub(super) struct Headers<'a> {
    #[param(ignore, value_type = Option<String>)]
    pub accept: Option<&'a [u8]>,
    /// The same as `request` for a serial with a ledger. Other generators ignore it.
    #[param(rename = "Idempotency-Key", value_type = Option<String>)]
    pub request: Option<&'a [u8]>,
    /// Whether that header came more than once.
    #[param(ignore)]
    pub is_request_repeated: bool,
}

impl<'a> Headers<'a> {
    /// The request id, which may be in the query too, and may stand in double quotes.
    fn request_id(self, in_query: Option<&str>) -> Result<&'a str> {
        let Ok(text) = str::from_utf8(self.request.unwrap_or_default()) else {
            bail!(
                InvalidInput,
                "Idempotency-Key is not UTF-8; send the request id in that encoding"
            );
        };
        let id = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        if self.is_request_repeated || in_query.is_some_and(|other| other != id) {
            bail!(
                InvalidInput,
                "there is more than one request id; give `request` or one Idempotency-Key"
            );
        }
        Ok(id)
    }
}

impl<'a> Wanted<'a> {
    fn read(query: &'a str, max_count: usize) -> Result<(Self, Vec<Slip<'static>>)> {
        let ([count, key, date, request], slips) =
            query::parameters_and_slips(query, ["count", "key", "date", "request"])?;
        let count = count.map_or(Ok(1), |text| {
            text.parse().map_err(|_| {
                error!(InvalidInput, "count {text:?} is not a number from 1 to {max_count}")
            })
        })?;
        let date = date.map(|text| text.parse()).transpose()?;
        Ok((Self { count, key, date, request }, slips))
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
    to.collect_seq(ids.iter().map(|id| match id {
        Id::Number(number) => Cow::Owned(number.to_string()),
        Id::Text(text) => Cow::Borrowed(text),
    }))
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
        let Some(Ok(header)) = header.map(str::from_utf8) else { return Self::Json };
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
pub(super) async fn answer<F: Future<Output = ()>>(
    caller: &mut Caller,
    name: &str,
    query: &str,
    headers: Headers<'_>,
    has_gone: impl FnOnce() -> F,
    body: &mut Vec<u8>,
) -> Result<Format, Refusal> {
    caller.require(Need::Token)?;
    let refused = |error| caller.refused(error);
    let name = query::segment(name).map_err(refused)?;
    let (wanted, slips) =
        Wanted::read(query, caller.service().options().max_count).map_err(refused)?;
    if !slips.is_empty() {
        Box::pin(check_slips(caller, &name, slips)).await?;
    }
    let mut request = wanted.request.as_deref();
    if headers.request.is_some() && caller.has_ledger(&name).await? {
        request = Some(headers.request_id(request).map_err(|error| caller.refused(error))?);
    }
    let details = Details::new().key(wanted.key.as_deref()).date(wanted.date).request(request);
    let ids = caller.issue_unless(&name, wanted.count, details, has_gone).await?;
    let format = Format::accepted(headers.accept);
    match format {
        // Digits need no escaping, and the search for what does would take most of a batch's time.
        Format::Json if ids.as_numbers().is_some() => {
            body.extend_from_slice(b"{\"ids\":[\"");
            ids.join_numbers(b"\",\"", body);
            body.extend_from_slice(b"\"]}");
        }
        Format::Json => serde_json::to_writer(body, &Issued { ids }).expect("strings, into memory"),
        Format::Lines => ids.write_lines(body),
    }
    caller.rest();
    Ok(format)
}

/// Refuses a slip for a parameter that the generator would have used. Any other changes no ID, and
/// may be the client's own, as `requestId` often is.
async fn check_slips(
    caller: &mut Caller,
    name: &str,
    slips: Vec<Slip<'static>>,
) -> Result<(), Refusal> {
    let has_ledger = caller.has_ledger(name).await?;
    let (kind, _) = caller.kind(name).await?;
    let matters = |slip: &Slip<'_>| match slip.meant {
        "key" => matches!(kind, "gene" | "order" | "serial"),
        "date" => kind == "serial",
        "request" => has_ledger,
        _ => true,
    };
    slips.into_iter().find(matters).map_or(Ok(()), |slip| Err(caller.refused(slip.error)))
}

/// Issue IDs
///
/// The name means a configured generator, else a built-in one, else a segment tag.
#[utoipa::path(
    get, path = "/v1/ids/{name}", operation_id = "getIds", tag = "ids",
    params(("name" = String, Path, min_length = 1, example = "snowflake"), Wanted, Headers),
    responses((status = 200, description = "The IDs; one a line with `Accept: text/plain`",
        content((Issued = "application/json"), (String = "text/plain")))),
)]
pub(super) async fn get(mut caller: Caller, request: Request) -> Result<Response, Refusal> {
    let (head, _) = request.into_parts();
    let mut requests = head.headers.get_all(IDEMPOTENCY_KEY).iter().map(|value| value.as_bytes());
    let headers = Headers {
        accept: head.headers.get(ACCEPT).map(|value| value.as_bytes()),
        request: requests.next(),
        is_request_repeated: requests.next().is_some(),
    };
    let (name, query) = (query::raw_subject(&head.uri), head.uri.query().unwrap_or_default());
    if head.method == Method::HEAD {
        let wanted = Wanted::read(query, caller.service().options().max_count);
        let count = wanted.map_err(|error| caller.refused(error))?.0.count;
        let name = query::subject(&caller, &head.uri)?;
        caller.rehearse(&name, count).await?;
        let content_type = Format::accepted(headers.accept).content_type();
        return Ok(([(CONTENT_TYPE, content_type)], leaf::unmade_body()).into_response());
    }
    let mut body = Vec::new();
    let format = answer(&mut caller, name, query, headers, std::future::pending, &mut body).await?;
    let body = caller.service().unsent_bytes().hold(body, head.extensions.get::<Usage>());
    Ok(([(CONTENT_TYPE, format.content_type())], body).into_response())
}

/// Issue IDs, for clients and proxies that would cache or repeat a GET
#[utoipa::path(
    post, path = "/v1/ids/{name}", operation_id = "postIds", tag = "ids",
    params(("name" = String, Path, min_length = 1, example = "snowflake"), Wanted, Headers),
    responses((status = 200, description = "The IDs; one a line with `Accept: text/plain`",
        content((Issued = "application/json"), (String = "text/plain")))),
)]
pub(super) async fn post(caller: Caller, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    // Parameters in a body would be ignored, and the caller would get one ID with the wrong key.
    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await;
    if !body.is_ok_and(|body| matches!(body.trim_ascii(), b"" | b"{}" | b"null")) {
        let misplaced =
            error!(InvalidInput, "this route takes no body; put its parameters in the query");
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
