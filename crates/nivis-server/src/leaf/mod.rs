//! The routes of Meituan Leaf, with its bodies and statuses.

mod pages;
mod route;

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nivis::internal::error;
use nivis::{ErrorKind, Name};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::json;

use self::route::Route;
pub(crate) use self::route::Target;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Caller, Need, Refusal};

const JSON: &str = "application/json;charset=UTF-8";
const HTML: &str = "text/html;charset=UTF-8";
/// Says what went wrong, which Leaf's error body has no room for.
const REASON_HEADER: &str = "nivis-error";
/// Leaf decodes on this epoch, whatever it issues on.
const EPOCH_MS: i64 = 1_288_834_974_657;

/// Answers a request for one of Leaf's routes.
pub(crate) async fn answer(caller: Caller, target: Target, request: Request) -> Response {
    let allow = [(ALLOW, "GET,HEAD,POST,PUT,PATCH,DELETE,OPTIONS")];
    match *request.method() {
        Method::OPTIONS => return allow.into_response(),
        Method::TRACE => return (StatusCode::METHOD_NOT_ALLOWED, allow).into_response(),
        _ => {}
    }
    let uri = request.uri().clone();
    let reply = reply(caller, &target, request).await;
    reply.unwrap_or_else(|failure| failure.response(uri.path()))
}

async fn reply(mut caller: Caller, target: &Target, request: Request) -> Result<Response, Failure> {
    match target.route {
        Route::Segment(_) | Route::Snowflake => {
            let content_type =
                target.content_type(request.headers().get(ACCEPT).map(HeaderValue::as_bytes));
            if request.method() == Method::HEAD {
                require_mode(&caller, target)?;
                caller.rehearse(&generator_of(target), 1).await?;
                return Ok(([(CONTENT_TYPE, content_type)], unmade_body()).into_response());
            }
            let mut id = Vec::new();
            issue(&mut caller, target, &mut id).await?;
            Ok(([(CONTENT_TYPE, content_type)], id).into_response())
        }
        Route::Decode => {
            caller.require(Need::Decode(None))?;
            Ok(([(CONTENT_TYPE, JSON)], decode(request).await?).into_response())
        }
        Route::Cache | Route::Db => {
            require_mode(&caller, target)?;
            let (caller, replies) = (Arc::new(caller), request.extensions().get().cloned());
            Ok(match target.route {
                Route::Cache => pages::cache(caller, replies).await?,
                _ => pages::db(caller, replies).await?,
            })
        }
    }
}

/// Appends to `body` the ID that one of the two ID routes asks for.
pub(crate) async fn issue(
    caller: &mut Caller,
    target: &Target,
    body: &mut Vec<u8>,
) -> Result<(), Failure> {
    require_mode(caller, target)?;
    caller.issue(&generator_of(target), 1, nivis::Details::new()).await?.write_lines(body);
    body.pop();
    Ok(())
}

fn generator_of(target: &Target) -> Cow<'static, str> {
    match &target.route {
        Route::Segment(tag) => Name::Tag(tag).to_string().into(),
        _ => "snowflake".into(),
    }
}

/// The body for a `HEAD` request, which issues no ID. It has no length, since nobody knows that.
pub(crate) fn unmade_body() -> axum::body::Body {
    axum::body::Body::from_stream(futures_util::stream::empty::<std::io::Result<Vec<u8>>>())
}

fn require_mode(caller: &Caller, target: &Target) -> Result<(), Failure> {
    let modes = caller.service().leaf_modes();
    let (mode, is_on) = match target.route {
        Route::Snowflake => ("snowflake", modes.snowflake),
        _ => ("segment", modes.segment),
    };
    if is_on {
        return Ok(());
    }
    Err(Failure {
        exception: "java.lang.IllegalArgumentException",
        message: format!("You should config leaf.{mode}.enable=true first"),
        ..caller.refused(error!(Config, "Leaf's {mode} mode is off")).into()
    })
}

async fn decode(request: Request) -> Result<String, Failure> {
    let (head, form) = request.into_parts();
    let form = to_bytes(form, MAX_REQUEST_BYTES).await.unwrap_or_default();
    let query = head.uri.query().unwrap_or_default().as_bytes();
    let parameters = form_urlencoded::parse(query).chain(form_urlencoded::parse(&form));
    let values = parameters.filter(|(name, _)| name == "snowflakeId").map(|(_, value)| value);
    let values: Vec<_> = values.collect();
    if values.is_empty() {
        return Err(Failure {
            status: StatusCode::BAD_REQUEST,
            exception: "org.springframework.web.bind.MissingServletRequestParameterException",
            message: "Required String parameter 'snowflakeId' is not present".to_owned(),
            reason: format!(
                "give snowflakeId in the query, or in a form of up to {MAX_REQUEST_BYTES} bytes"
            ),
            retry_after: None,
        });
    }
    // Not through `Layout`, which refuses the negative numbers that Leaf takes.
    let decoded = match values.join(",").parse::<i64>() {
        Ok(id) => {
            let unix_ms = (id >> 22) + EPOCH_MS;
            json!({
                "workerId": (id >> 12 & 1023).to_string(),
                "sequenceId": (id & 4095).to_string(),
                "timestamp": format!("{unix_ms}({})", local_time(unix_ms, "%Y-%m-%d %H:%M:%S.%3f")),
            })
        }
        Err(_) => json!({ "errorMsg": "snowflake Id反解析发生异常!" }),
    };
    Ok(decoded.to_string())
}

fn reason_header(reason: &str) -> (&'static str, String) {
    // Short, because a proxy gives headers a small buffer.
    let reason = &reason[..reason.floor_char_boundary(512)];
    (REASON_HEADER, utf8_percent_encode(reason, CONTROLS).to_string())
}

/// A time in this host's zone, as Leaf shows them.
fn local_time(unix_ms: i64, format: &str) -> String {
    let time = Timestamp::from_millisecond(unix_ms).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// An error as Leaf reports it, which is in the form of Spring Boot's error object.
pub(crate) struct Failure {
    status: StatusCode,
    exception: &'static str,
    message: String,
    reason: String,
    retry_after: Option<u32>,
}

impl From<Refusal> for Failure {
    /// Leaf's clients know one status for every failure, and codes for "no such tag" and "no ID".
    fn from(refusal: Refusal) -> Self {
        let unknown = matches!(refusal.kind(), Some(ErrorKind::NotFound | ErrorKind::InvalidInput));
        // Leaf has no clients with rights of their own, so there is no reply of its to imitate.
        let (status, retry_after) = match refusal {
            Refusal::Forbidden(_) => (StatusCode::FORBIDDEN, None),
            Refusal::OverRate { wait_s, .. } => (StatusCode::TOO_MANY_REQUESTS, Some(wait_s)),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        Self {
            status,
            exception: "com.sankuai.inf.leaf.server.exception.LeafServerException",
            message: format!("Result{{id={}, status=EXCEPTION}}", if unknown { -2 } else { -3 }),
            reason: format!("{}: {refusal}", refusal.code()),
            retry_after,
        }
    }
}

impl Failure {
    /// The status, headers and body of the reply to a request for `path`.
    pub(crate) fn reply(self, path: &str) -> (StatusCode, Vec<(&'static str, String)>, Vec<u8>) {
        let body = json!({
            "timestamp": Timestamp::now().as_millisecond(),
            "status": self.status.as_u16(),
            "error": self.status.canonical_reason(),
            "exception": self.exception,
            "message": self.message,
            "path": path,
        });
        let mut headers = vec![("content-type", JSON.to_owned()), reason_header(&self.reason)];
        headers.extend(self.retry_after.map(|seconds| ("retry-after", seconds.to_string())));
        (self.status, headers, body.to_string().into())
    }

    fn response(self, path: &str) -> Response {
        let (status, headers, body) = self.reply(path);
        (status, axum::response::AppendHeaders(headers), axum::body::Body::from(body))
            .into_response()
    }
}
