//! Which of Leaf's routes a path means, by the loose rules of the Spring version that Leaf runs on.
//!
//! Uniqueness depends on them: Leaf serves `/get/a.b` from the tag `a`, and a node that
//! served it from `a.b` would give the same client values that it has already had.

use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Route {
    Segment(String),
    Snowflake,
    Cache,
    Db,
    Decode,
}

/// A route, and the suffix such as `json` that was dropped from its path.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(super) route: Route,
    suffix: String,
}

impl Target {
    pub(crate) fn of(path: &str) -> Option<Self> {
        let without_parameters = |part| str::split(part, ';').next().unwrap_or_default();
        let mut parts = path.split('/').map(without_parameters).filter(|part| !part.is_empty());
        let last = percent_decode_str(parts.next_back()?).decode_utf8_lossy();
        let (last, suffix) = match last.rsplit_once('.') {
            Some(split) if !path.ends_with('/') => split,
            _ => (&*last, ""),
        };
        let route = match ([(); 4].map(|()| parts.next().unwrap_or_default()), last) {
            (["api", "segment", "get", ""], tag) => Route::Segment(tag.to_owned()),
            (["api", "snowflake", "get", ""], _) => Route::Snowflake,
            (["", ..], "cache") => Route::Cache,
            (["", ..], "db") => Route::Db,
            (["", ..], "decodeSnowflakeId") => Route::Decode,
            _ => return None,
        };
        Some(Self { route, suffix: suffix.to_owned() })
    }

    /// Whether it is one of the two routes that issue an ID.
    pub(crate) fn is_id(&self) -> bool {
        matches!(self.route, Route::Segment(_) | Route::Snowflake)
    }

    /// Whether it is `/cache` or `/db`.
    pub(crate) fn is_page(&self) -> bool {
        matches!(self.route, Route::Cache | Route::Db)
    }

    /// The content type of an ID. The digits are the same under each, but a client picks its
    /// parser by the type.
    pub(crate) fn content_type(&self, accept: Option<&[u8]>) -> &'static str {
        const TYPES: [(&str, &str); 4] = [
            ("txt", "text/plain;charset=UTF-8"),
            ("json", super::JSON),
            ("html", super::HTML),
            ("xml", "application/xml;charset=UTF-8"),
        ];
        let by_suffix = TYPES.iter().find(|(suffix, _)| self.suffix.eq_ignore_ascii_case(suffix));
        let accept = accept.and_then(|accept| str::from_utf8(accept).ok()).unwrap_or_default();
        let offers = accept.split(',').filter_map(|offer| {
            let mut parts = offer.split(';').map(str::trim);
            let wanted = parts.next();
            let known = TYPES.iter().find(|(_, full)| full.split(';').next() == wanted)?;
            let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
            Some((known, quality.unwrap_or(1.0_f32)))
        });
        let best = offers.reduce(|best, offer| if offer.1 > best.1 { offer } else { best });
        by_suffix.or(best.map(|(known, _)| known)).unwrap_or(&TYPES[0]).1
    }
}
