//! `/cache` and `/db`: Leaf's two tables, with its columns, for the scripts that scrape them.

use std::fmt::Display;
use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::response::{AppendHeaders, IntoResponse, Response};
use nivis::store::Page;
use nivis::{Counter, CounterKind, CounterStatus};

use super::{HTML, reason_header};
use crate::parts::{self, Part};
use crate::service::{Caller, Refusal, Span, Usage};

/// Each tag, with the ranges that this node holds of it.
pub(super) async fn cache(
    caller: Arc<Caller>,
    replies: Option<Usage>,
) -> Result<Response, Refusal> {
    let outage = caller.read_tags().await?;
    let notice = outage.as_ref().map_or_else(String::new, |(cause, age_ms)| {
        let effect = match age_ms {
            Some(ms) => format!("its tags are listed as they were {} s ago", ms / 1000),
            None => "only the tags that this node has used are listed".to_owned(),
        };
        let cause = escaped(&cause.to_string());
        format!("<p role=\"alert\">The store cannot be read, so {effect}: {cause}</p>\n")
    });
    let with_stored = outage.as_ref().is_none_or(|(_, age_ms)| age_ms.is_some());
    let head = head(&notice, "name init next pos value0 max0 step0 value1 max1 step1");
    let body = parts::body(caller, replies, move |caller, span| {
        let head = opening(&head, &span);
        async move { Ok(part(head, caller.ranges(with_stored, span).await?, cache_row)) }
    });
    let reason =
        outage.map(|(cause, _)| reason_header(&format!("{}: {cause}", cause.kind().code())));
    Ok(([(CONTENT_TYPE, HTML)], AppendHeaders(reason), body.await?).into_response())
}

fn cache_row((name, status): (String, Option<CounterStatus>)) -> Vec<String> {
    let ranges = status.as_ref().map_or(&[][..], |status| &status.ranges);
    let slot = |index: usize| match status.as_ref().zip(ranges.get(index)) {
        Some((status, range)) => [range.start, range.end, status.step].map(grouped),
        None => [0, 0, 0].map(grouped),
    };
    let (started, next_is_ready) = (status.is_some(), ranges.len() > 1);
    let state = [name, started.to_string(), next_is_ready.to_string(), grouped(0)];
    state.into_iter().chain(slot(0)).chain(slot(1)).collect()
}

/// The tags in the store.
pub(super) async fn db(caller: Arc<Caller>, replies: Option<Usage>) -> Result<Response, Refusal> {
    let head = head("", "tag max step update");
    let body = parts::body(caller, replies, move |caller, span| {
        let head = opening(&head, &span);
        async move { Ok(part(head, caller.counters(Some(CounterKind::Segment), span).await?, db_row)) }
    });
    Ok(([(CONTENT_TYPE, HTML)], body.await?).into_response())
}

fn db_row(tag: Counter) -> Vec<String> {
    let updated = tag.updated.map(|time| super::local_time(time.0, "%Y-%m-%d %H:%M:%S.0"));
    vec![tag.name, grouped(tag.next), grouped(tag.step), updated.unwrap_or_default()]
}

fn head(notice: &str, columns: &str) -> String {
    let columns: String = columns.split(' ').flat_map(|name| ["<th>", name, "</th>\n"]).collect();
    format!(
        "<!DOCTYPE html>\n<html>\n<head>\n<meta charset=\"UTF-8\">\n<title>Leaf</title>\n</head>\n\
         <body>\n{notice}<table cellpadding=\"8\" rules=\"rows\">\n<thead>\n<tr>\n\
         {columns}</tr>\n</thead>\n<tbody>\n"
    )
}

/// What comes before the rows of `span`.
fn opening(head: &str, span: &Span) -> String {
    if span.after.is_none() { head.to_owned() } else { String::new() }
}

fn part<T>(mut text: String, page: Page<T>, cells: fn(T) -> Vec<String>) -> Part {
    for row in page.items {
        text += "<tr>\n";
        text.extend(cells(row).iter().map(|cell| format!("<td>{}</td>\n", escaped(cell))));
        // Leaf follows each row with an empty one, and scrapers count on it.
        text += "</tr>\n<tr>\n</tr>\n";
    }
    if page.next.is_none() {
        text += "</tbody>\n</table>\n</body>\n</html>\n";
    }
    (text.into(), page.next)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// `2,001`.
fn grouped(number: impl Display) -> String {
    let mut text = number.to_string();
    let sign = usize::from(text.starts_with('-'));
    for at in (sign + 1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_are_grouped_in_threes() {
        let numbers = [0, 999, 1000, -100, -100_000, 1_002_001].map(super::grouped);
        assert_eq!(numbers, ["0", "999", "1,000", "-100", "-100,000", "1,002,001"]);
    }
}
