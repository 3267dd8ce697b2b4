//! `limit` and `after`, and the JSON of a list.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nivis::Result;
use nivis::internal::{error, excerpt};
use nivis::store::Page;
use serde::Serialize;
use utoipa::IntoParams;

use super::query;
use crate::parts::{self, MAX_ROWS};
use crate::service::{Caller, Need, Refusal, Service, Span, Usage};

const DEFAULT_LIMIT: usize = 100;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The most items in the reply
    #[param(minimum = 1, maximum = 1000, nullable = false)]
    limit: Option<usize>,
    /// The `next` of the page before
    #[param(nullable = false)]
    after: Option<String>,
}

impl Paging {
    pub(super) fn parse(query: &str) -> Result<Self> {
        let [limit, after] = query::parameters(query, ["limit", "after"])?;
        let limit = limit.map(|text| {
            text.parse().ok().filter(|limit| (1..=MAX_ROWS).contains(limit)).ok_or_else(|| {
                error!(InvalidInput, "limit {} does not fit; use 1 to {MAX_ROWS}", excerpt(&text))
            })
        });
        let after = after.map(|text| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(&*text).ok();
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(Span::foreign)
        });
        Ok(Self { limit: limit.transpose()?, after: after.transpose()? })
    }

    pub(super) fn span(self) -> Span {
        Span { after: self.after, limit: self.limit.unwrap_or(DEFAULT_LIMIT) }
    }
}

/// A cursor as clients get it, which needs no escaping in a URL.
pub(super) fn cursor(next: Option<String>) -> Option<String> {
    next.map(|next| BASE64_URL_SAFE_NO_PAD.encode(next))
}

/// A request for a list, from a caller who may read the status.
pub(super) struct Listing {
    pub caller: Arc<Caller>,
    pub paging: Paging,
    replies: Option<Usage>,
}

impl FromRequestParts<Arc<Service>> for Listing {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, service: &Arc<Service>) -> Result<Self, Refusal> {
        let Ok(caller) = Caller::from_request_parts(head, service).await;
        caller.require(Need::Status)?;
        let paging = Paging::parse(head.uri.query().unwrap_or_default());
        let paging = paging.map_err(|error| caller.refused(error))?;
        Ok(Self { caller: Arc::new(caller), paging, replies: head.extensions.get().cloned() })
    }
}

impl Listing {
    /// Replies with the fields of `head`, the items as `field`, and `next`. Without `limit` and
    /// `after` those are all the items, as they were before lists had pages.
    pub(super) async fn reply<T, F>(
        self,
        head: impl Serialize,
        field: &str,
        fetch: impl Fn(Arc<Caller>, Span) -> F + Send + 'static,
    ) -> Result<Response, Refusal>
    where
        T: Serialize,
        F: Future<Output = Result<Page<T>, Refusal>> + Send + 'static,
    {
        let mut opening = serde_json::to_value(head).expect("numbers and text");
        opening[field] = serde_json::json!([]);
        let opening: Arc<str> = opening.to_string().trim_end_matches("]}").into();
        let is_whole = self.paging.limit.is_none() && self.paging.after.is_none();
        let only = (!is_whole).then(|| self.paging.span());
        let body = parts::body(self.caller, self.replies, move |caller, span| {
            let opening = span.after.is_none().then(|| Arc::clone(&opening));
            let page = fetch(caller, only.clone().unwrap_or(span));
            async move {
                let Page { items, next } = page.await?;
                let mut text = Vec::from(opening.as_deref().unwrap_or_default());
                for (at, item) in items.iter().enumerate() {
                    text.extend((at > 0 || opening.is_none()).then_some(b','));
                    serde_json::to_writer(&mut text, item).expect("numbers and text");
                }
                if is_whole && next.is_some() {
                    return Ok((text, next));
                }
                text.extend(format!(r#"],"next":{}}}"#, serde_json::json!(cursor(next))).bytes());
                Ok((text, None))
            }
        });
        Ok(([(CONTENT_TYPE, "application/json")], body.await?).into_response())
    }
}
