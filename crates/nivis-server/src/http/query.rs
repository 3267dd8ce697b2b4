//! Text out of a URL. Bytes that are not UTF-8 are refused, since replacing them would merge keys.

use std::borrow::Cow;

use axum::http::Uri;
use nivis::Result;
use nivis::internal::{bail, error};

use crate::service::{Caller, Refusal};

/// The decoded text of one segment of a path.
pub(super) fn segment(raw: &str) -> Result<Cow<'_, str>> {
    percent_encoding::percent_decode_str(raw)
        .decode_utf8()
        .map_err(|_| error!(InvalidInput, "{raw:?} is not UTF-8; percent-encode its UTF-8 bytes"))
}

/// The name or ID in a route like `/v1/ids/{name}`, which is always the third segment, undecoded.
pub(super) fn raw_subject(uri: &Uri) -> &str {
    uri.path().split('/').nth(3).unwrap_or_default()
}

/// The same, decoded.
pub(super) fn subject<'a>(caller: &Caller, uri: &'a Uri) -> Result<Cow<'a, str>, Refusal> {
    segment(raw_subject(uri)).map_err(|error| caller.refused(error))
}

/// The values of the parameters `names`. Others, such as those that defeat caches, are ignored.
pub(super) fn parameters<'a, const N: usize>(
    query: &'a str,
    names: [&str; N],
) -> Result<[Option<Cow<'a, str>>; N]> {
    let mut values = [const { None }; N];
    for pair in query.split_terminator('&') {
        let (name, raw) = pair.split_once('=').unwrap_or((pair, ""));
        let Some(at) = names.iter().position(|known| *known == name) else { continue };
        let value = if raw.contains('+') {
            segment(&raw.replace('+', " "))?.into_owned().into()
        } else {
            segment(raw)?
        };
        if values[at].replace(value).is_some() {
            bail!(InvalidInput, "{name} is given twice; give it once");
        }
    }
    Ok(values)
}
