//! `/v1/ids` and Leaf's ID routes over HTTP/1.1, without the router: one read, one write, no lock.
//!
//! Only the plainest requests are answered here: `GET` or `POST`, with no body and no header that
//! changes the framing. Any other request goes to hyper. If it is small and its length is beyond
//! doubt, it goes alone, so the connection stays fast and holds none of hyper's buffers when idle.
//! Otherwise the connection goes for good, so hyper alone decides what malformed HTTP means.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::http::StatusCode;

use super::ids::{self, Headers};
use super::{MAX_HEADERS, problem};
use crate::leaf;
use crate::listener::{Connection, MAX_REQUEST_BYTES, recycle};
use crate::service::{Caller, Need, Protocol, Refusal, Role, Service, bearer};

/// Replies to pipelined requests are sent once they reach this size.
const FLUSH_BYTES: usize = 16 * 1024;

struct Request<'a> {
    /// The bytes that it takes up.
    length: usize,
    subject: Subject<'a>,
    token: Option<&'a [u8]>,
    headers: Headers<'a>,
    close: bool,
}

#[derive(Debug, PartialEq)]
enum Subject<'a> {
    Ids { name: &'a str, query: &'a str },
    Leaf { path: &'a str, target: leaf::Target },
}

enum Parsed<'a> {
    Ids(Request<'a>),
    Partial,
    Other(Handover),
}

/// What goes to hyper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Handover {
    /// The request in this many bytes.
    Request(usize),
    Connection,
}

/// Serves ID requests until `input` begins with something else. Returns `None` at the end.
pub(super) async fn serve(
    service: &Arc<Service>,
    connection: &mut Connection,
    input: &mut Vec<u8>,
) -> Option<Handover> {
    let mut caller = Caller::new(service, Protocol::Http, Role::Stranger);
    let mut leaf_caller = Caller::new(service, Protocol::Leaf, Role::Stranger);
    let mut output = Output::default();
    loop {
        let mut used = 0;
        while used < input.len() {
            let request = match parse(&input[used..]) {
                Parsed::Ids(request) => request,
                Parsed::Partial => break,
                Parsed::Other(handover) => {
                    input.drain(..used);
                    return output.flush(connection).await.then_some(handover);
                }
            };
            let Request { length, subject, token, headers, close } = request;
            match subject {
                Subject::Ids { name, query } => {
                    caller.present(token);
                    let (has_gone, body) = (|| connection.hang_up(), &mut output.body);
                    match ids::answer(&mut caller, name, query, headers, has_gone, body).await {
                        Ok(format) => output.succeed(format.content_type()),
                        Err(refusal) => output.refuse(&refusal),
                    }
                }
                Subject::Leaf { path, target } => {
                    leaf_caller.present(token);
                    if let Err(refusal) = leaf_caller.require(Need::Token) {
                        output.refuse(&refusal);
                    } else if let Err(failure) =
                        leaf::issue(&mut leaf_caller, &target, &mut output.body).await
                    {
                        let (status, headers, body) = failure.reply(path);
                        output.fail(status, headers, body);
                    } else {
                        output.succeed(target.content_type(headers.accept));
                    }
                }
            }
            let close = close || service.shutdown().unready.has_begun();
            output.finish(close);
            used += length;
            if (close || output.wire.len() >= FLUSH_BYTES) && !output.flush(connection).await {
                return None;
            }
            if close {
                if used < input.len() {
                    connection.close().await;
                }
                return None;
            }
        }
        input.drain(..used);
        if !output.flush(connection).await || !connection.receive(input).await {
            return None;
        }
    }
}

fn parse(input: &[u8]) -> Parsed<'_> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut []);
    let allowed = &input[..input.len().min(MAX_REQUEST_BYTES)];
    match head.parse_with_uninit_headers(allowed, &mut headers) {
        Ok(httparse::Status::Complete(length)) => match ids_request(&head, length) {
            Some(request) => Parsed::Ids(request),
            None => match body_length(&head).map(|body| length + usize::from(body)) {
                Some(whole) if whole <= allowed.len() => Parsed::Other(Handover::Request(whole)),
                Some(..=MAX_REQUEST_BYTES) => Parsed::Partial,
                _ => Parsed::Other(Handover::Connection),
            },
        },
        Ok(httparse::Status::Partial) if input.len() < MAX_REQUEST_BYTES => Parsed::Partial,
        _ => Parsed::Other(Handover::Connection),
    }
}

/// The length of a short body, if there is only one way to read it.
fn body_length(head: &httparse::Request<'_, '_>) -> Option<u16> {
    let mut length = None;
    for header in &*head.headers {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        let is_doubled = is("content-length") && length.replace(header.value).is_some();
        if is_doubled || is("transfer-encoding") || is("expect") || is("upgrade") {
            return None;
        }
    }
    let digits = length.unwrap_or(b"0");
    let plain = matches!(head.method?, "GET" | "HEAD" | "POST")
        && head.version? == 1
        && digits.iter().all(u8::is_ascii_digit);
    str::from_utf8(digits).ok()?.parse().ok().filter(|_| plain)
}

fn ids_request<'a>(head: &httparse::Request<'_, 'a>, length: usize) -> Option<Request<'a>> {
    let target = head.path?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let subject = match path.strip_prefix(ids::PATH) {
        Some(name) if name.is_empty() || name.contains('/') => return None,
        Some(name) => Subject::Ids { name, query },
        None => Subject::Leaf { path, target: leaf::Target::of(path).filter(leaf::Target::is_id)? },
    };
    let plain = matches!(head.method?, "GET" | "POST")
        && head.version? == 1
        && path.starts_with('/')
        && !target.contains('#');
    let (mut authorization, mut headers, mut close) = (None, Headers::default(), false);
    for header in &*head.headers {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        if is("authorization") {
            authorization = authorization.or(Some(header.value));
        } else if is("accept") {
            headers.accept = headers.accept.or(Some(header.value));
        } else if is(ids::IDEMPOTENCY_KEY) {
            headers.is_request_repeated = headers.request.replace(header.value).is_some();
        } else if is("connection") {
            let mut options = header.value.split(|byte| *byte == b',');
            close |= options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
        } else if is("transfer-encoding")
            || is("expect")
            || (is("content-length") && header.value != b"0")
        {
            return None;
        }
    }
    let token = authorization.and_then(bearer);
    plain.then_some(Request { length, subject, token, headers, close })
}

#[derive(Default)]
struct Output {
    /// Whole replies, not yet sent.
    wire: Vec<u8>,
    /// The body of the reply being made.
    body: Vec<u8>,
    date: Date,
}

impl Output {
    fn succeed(&mut self, content_type: &str) {
        write(&mut self.wire, &["HTTP/1.1 200 OK\r\ncontent-type: ", content_type]);
    }

    fn refuse(&mut self, refusal: &Refusal) {
        self.fail(problem::status(refusal), problem::headers(refusal), problem::body(refusal));
    }

    fn fail(
        &mut self,
        status: StatusCode,
        headers: impl IntoIterator<Item = (&'static str, impl AsRef<str>)>,
        body: Vec<u8>,
    ) {
        write(&mut self.wire, &["HTTP/1.1 ", &status.to_string()]);
        for (name, value) in headers {
            write(&mut self.wire, &["\r\n", name, ": ", value.as_ref()]);
        }
        self.body = body;
    }

    /// Ends the reply that `succeed` or `fail` began.
    fn finish(&mut self, close: bool) {
        let Self { wire, body, date } = self;
        write(
            wire,
            &[
                if close { "\r\nconnection: close" } else { "" },
                "\r\ncache-control: no-store\r\ndate: ",
                date.now(),
                "\r\ncontent-length: ",
                itoa::Buffer::new().format(body.len()),
                "\r\n\r\n",
            ],
        );
        wire.extend_from_slice(body);
        recycle(body);
    }

    async fn flush(&mut self, connection: &mut Connection) -> bool {
        let sent = self.wire.is_empty() || connection.send(&self.wire).await;
        recycle(&mut self.wire);
        sent
    }
}

fn write(wire: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| wire.extend_from_slice(part.as_bytes()));
}

/// The whole reply to a connection that will not be served.
pub(super) fn last_reply(refusal: &Refusal) -> Vec<u8> {
    let mut output = Output::default();
    output.refuse(refusal);
    output.finish(true);
    output.wire
}

/// The `Date` header, formatted at most once a second.
#[derive(Default)]
struct Date {
    second: u64,
    text: String,
}

impl Date {
    /// The last second that the header's format can hold, in the year 9999.
    const LAST_SECOND: u64 = 253_402_300_799;

    fn now(&mut self) -> &str {
        let second = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        if second != self.second || self.text.is_empty() {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second.min(Self::LAST_SECOND));
            *self = Self { second, text: httpdate::fmt_http_date(time) };
        }
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const REQUEST: &[u8] = b"POST /v1/ids/a?count=2 HTTP/1.1\r\nContent-Length: 0\r\n\r\n";

    #[test]
    fn every_prefix_of_a_request_waits_for_the_rest() {
        for end in 0..REQUEST.len() {
            assert!(matches!(parse(&REQUEST[..end]), Parsed::Partial), "{end}");
        }
        let Parsed::Ids(request) = parse(REQUEST) else { panic!("not taken") };
        assert_eq!(request.subject, Subject::Ids { name: "a", query: "count=2" });
        assert_eq!(request.length, REQUEST.len());
    }

    #[test]
    fn a_length_that_is_large_or_in_doubt_gives_hyper_the_connection() {
        for header in [
            "Content-Length: 16384",
            "Content-Length: 18446744073709551617",
            "Content-Length: +1",
            "Content-Length: ",
            "Content-Length: 1\r\nTransfer-Encoding: chunked",
            "Content-Length: 0\r\nContent-Length: 5",
            "content-length: 0, 5",
            "TRANSFER-ENCODING: chunked",
            "Transfer-Encoding : chunked",
            "X: y\r\n Transfer-Encoding: chunked",
            "Expect: 100-continue",
        ] {
            let request = format!("POST /v1/ids/a HTTP/1.1\r\n{header}\r\n\r\n");
            assert!(
                matches!(parse(request.as_bytes()), Parsed::Other(Handover::Connection)),
                "{header}"
            );
        }
    }

    #[test]
    fn a_plain_request_goes_to_hyper_alone_once_its_body_is_there() {
        let request = b"POST /v1/ids/a HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";
        assert!(matches!(parse(&request[..request.len() - 1]), Parsed::Partial));
        let input = [request, REQUEST].concat();
        let Parsed::Other(handover) = parse(&input) else { panic!("taken") };
        assert_eq!(handover, Handover::Request(request.len()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_damaged_request_is_taken_only_up_to_a_blank_line(
            edits in prop::collection::vec((0..REQUEST.len(), any::<u8>()), 1..4),
        ) {
            let mut bytes = REQUEST.to_vec();
            edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            if let Parsed::Ids(request) = parse(&bytes) {
                let taken = &bytes[..request.length];
                prop_assert!(taken.ends_with(b"\n\r\n") || taken.ends_with(b"\n\n"));
            }
        }
    }
}
