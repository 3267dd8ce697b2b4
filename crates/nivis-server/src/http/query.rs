//! Text out of a URL. Bytes that are not UTF-8 are refused, since replacing them would merge keys.

use std::borrow::Cow;

use axum::http::Uri;
use nivis::internal::{bail, error, excerpt};
use nivis::{Error, Result};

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

/// A value for each parameter that was asked for, if the query has one.
type Values<'a, const N: usize> = [Option<Cow<'a, str>>; N];

/// The values of the parameters `names`. Others, such as those that defeat caches, are ignored,
/// unless one looks like a slip for one that is missing.
pub(super) fn parameters<'a, const N: usize>(
    query: &'a str,
    names: [&str; N],
) -> Result<Values<'a, N>> {
    let (values, slips) = parameters_and_slips(query, names)?;
    slips.into_iter().next().map_or(Ok(values), |slip| Err(slip.error))
}

/// A parameter that was surely meant as one that is missing. Ignoring it could give a number of the
/// wrong series, or a second one for the same request.
pub(super) struct Slip<'n> {
    pub meant: &'n str,
    pub error: Error,
}

/// Like [`parameters`], for a route where it depends on more whether a slip matters.
pub(super) fn parameters_and_slips<'a, 'n, const N: usize>(
    query: &'a str,
    names: [&'n str; N],
) -> Result<(Values<'a, N>, Vec<Slip<'n>>)> {
    let mut slips = Vec::new();
    let mut values = [const { None }; N];
    for pair in query.split_terminator('&') {
        let (name, raw) = pair.split_once('=').unwrap_or((pair, ""));
        let Some(at) = names.iter().position(|known| *known == name) else {
            slips.extend(slip(name, &names));
            continue;
        };
        let value = if raw.contains('+') {
            segment(&raw.replace('+', " "))?.into_owned().into()
        } else {
            segment(raw)?
        };
        if values[at].replace(value).is_some() {
            bail!(InvalidInput, "{name} is given twice; give it once");
        }
    }
    if !slips.is_empty() {
        let given = || names.iter().zip(&values).filter(|(_, value)| value.is_some());
        slips.retain(|slip| given().all(|(name, _)| *name != slip.meant));
    }
    Ok((values, slips))
}

fn slip<'n>(raw: &str, names: &[&'n str]) -> Option<Slip<'n>> {
    let name = percent_encoding::percent_decode_str(raw).decode_utf8_lossy();
    let typed = letters(name.trim_start_matches("amp;"));
    // `data` is a word of its own, though one letter from `date`.
    if typed.is_empty() || typed == b"data" {
        return None;
    }
    let is_meant = |known: &&&str| {
        let known = letters(known);
        matches!(typed.strip_prefix(&known[..]), Some(b"" | b"id"))
            || (known.len() >= 3 && is_one_slip_from(&typed, &known))
    };
    let meant = *names.iter().find(is_meant)?;
    let error = error!(InvalidInput, "there is no parameter {}; write `{meant}`", excerpt(&name));
    Some(Slip { meant, error })
}

fn letters(text: &str) -> Vec<u8> {
    text.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect()
}

/// Whether one letter was added, dropped, changed or swapped with the next. People seldom get the
/// first one wrong, and doing so makes other words, such as `rate` from `date`.
fn is_one_slip_from(typed: &[u8], known: &[u8]) -> bool {
    let same = typed.iter().zip(known).take_while(|(a, b)| a == b).count();
    same > 0
        && match (&typed[same..], &known[same..]) {
            ([_, rest @ ..], known) if rest == known => true,
            (typed, [_, rest @ ..]) if typed == rest => true,
            ([a, b, rest @ ..], [c, d, more @ ..]) if (a, b) == (d, c) => rest == more,
            ([_, rest @ ..], [_, more @ ..]) => rest == more,
            _ => false,
        }
}
