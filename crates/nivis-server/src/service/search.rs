//! Finding a generator, a tag or a serial's counter by a part of its name, busiest first.

use std::borrow::Cow;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use nivis::store::Page;
use nivis::{Counter, CounterKind, Name, Part};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::activity::{Use, name_of_tag};
use super::health::Confirmed;
use super::probes::GLANCE;
use super::report::{CounterRow, GeneratorReport};
use super::{Caller, Need, Refusal, Service, Span};

/// What a search says beside its page.
#[derive(Serialize, ToSchema)]
pub(crate) struct Searched {
    /// How many names match, on all pages.
    total: usize,
    /// When the store's counters were read. Until they have been, only this node's are found.
    store: Confirmed,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Found {
    #[serde(flatten)]
    report: GeneratorReport,
    origin: Origin,
    /// IDs a second on this node since the sample before, if there was one.
    rate: Option<f64>,
    /// Its counter as the store had it.
    stored: Option<CounterRow>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Origin {
    /// Configured or built in.
    Generator,
    Tag,
    /// One period and key of a serial.
    SerialCounter,
}

/// A place in the results, lowest first. Written out, it is their cursor.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rank<'a> {
    is_partial_match: bool,
    /// The rate and then the total, negated. What is not running comes last.
    idleness: (i64, i64),
    origin: Origin,
    /// When any node last took from its counter, negated.
    rest: i64,
    name: Cow<'a, str>,
}

/// Everything that is searched.
struct Names<'a> {
    defined: BTreeMap<String, &'static str>,
    used: &'a [Use],
    stored: &'a [Counter],
}

impl Names<'_> {
    /// Each name that the caller sees, once, with its use and its counter.
    fn each<'a>(
        &'a self,
        caller: &Caller,
        mut take: impl FnMut(Cow<'a, str>, Origin, Option<&Use>, Option<&Counter>),
    ) {
        for name in self.defined.keys().filter(|name| caller.sees(name)) {
            take(name.into(), Origin::Generator, Use::find(self.used, name), None);
        }
        for it in self.used.iter().filter(|it| !self.defined.contains_key(&it.name)) {
            if caller.sees_counter(CounterKind::Segment, Name::parse(&it.name).tag()) {
                take(it.name.as_str().into(), Origin::Tag, Some(it), None);
            }
        }
        for it in self.stored.iter().filter(|it| caller.sees_counter(it.kind, &it.name)) {
            if it.kind == CounterKind::Serial {
                take(it.name.as_str().into(), Origin::SerialCounter, None, Some(it));
                continue;
            }
            let name = name_of_tag(&it.name, &self.defined);
            if !self.defined.contains_key(&*name) && Use::find(self.used, &name).is_none() {
                take(name, Origin::Tag, None, Some(it));
            }
        }
    }

    fn describe(&self, service: &Service, Rank { name, origin, .. }: &Rank<'_>) -> Found {
        let is_counter = *origin == Origin::SerialCounter;
        let used = Use::find(self.used, name).filter(|_| !is_counter);
        let kind = if is_counter { Some(&"serial") } else { self.defined.get(&**name) };
        let idle = || GeneratorReport::of(service, name, kind, None);
        let report = used.map_or_else(idle, |it| it.report(service));
        let counter = match (report.kind, &report.counter) {
            ("segment", _) => Some((CounterKind::Segment, service.nivis.tag_of(name))),
            (_, Some(held)) => Some((CounterKind::Serial, held.name.as_str())),
            _ => is_counter.then_some((CounterKind::Serial, &**name)),
        };
        let at = counter.and_then(|wanted| {
            self.stored.binary_search_by(|it| (it.kind, it.name.as_str()).cmp(&wanted)).ok()
        });
        let stored = at.map(|at| (&self.stored[at]).into());
        Found { report, origin: *origin, rate: used.and_then(|it| it.rate), stored }
    }
}

impl Caller {
    /// The names that hold `text`, in any case.
    pub(crate) async fn search(
        self: &Arc<Self>,
        text: &str,
        span: Span,
    ) -> Result<(Searched, Page<Found>), Refusal> {
        self.require(Need::Status)?;
        let (service, text) = (self.service(), text.trim().to_lowercase());
        let (listed, used, probe) = tokio::join!(
            service.polled_counters(false),
            service.activity(),
            service.probe(Part::Store, GLANCE),
        );
        let used = used.map_err(|error| self.refused(error))?;
        self.sift(move |caller| {
            let (service, stored) = (caller.service(), listed.value().map_or(&[][..], |all| all));
            let names = Names { defined: service.defined_kinds(), used: &used, stored };
            let place = span.place(|after| serde_json::from_str::<Rank<'_>>(after).ok())?;
            let (mut total, mut first) = (0, BinaryHeap::new());
            names.each(caller, |name, origin, used, stored| {
                let folded = if text.is_empty() { None } else { Some(name.to_lowercase()) };
                if folded.as_ref().is_some_and(|folded| !folded.contains(&text)) {
                    return;
                }
                total += 1;
                let busy = |it: &Use| {
                    (-(it.rate.unwrap_or(0.0) * 1000.0) as i64, -it.issued.cast_signed())
                };
                let rank = Rank {
                    is_partial_match: folded.as_ref() != Some(&text),
                    idleness: used.map_or((0, 1), busy),
                    origin,
                    rest: stored.and_then(|it| it.updated).map_or(0, |time| -time.0),
                    name,
                };
                let is_wanted = place.as_ref().is_none_or(|place| rank > *place);
                if is_wanted && first.len() <= span.limit {
                    first.push(rank);
                } else if let Some(mut last) =
                    first.peek_mut().filter(|it| is_wanted && rank < **it)
                {
                    *last = rank;
                }
            });
            let cursor = |rank: &Rank<'_>| serde_json::to_string(rank).expect("numbers and text");
            let Page { items, next } = span.page(first.into_sorted_vec(), cursor);
            let items = items.iter().map(|rank| names.describe(service, rank)).collect();
            let store = Confirmed::of(&listed, listed.failure.as_ref().or(probe.failure.as_ref()));
            Ok((Searched { total, store }, Page { items, next }))
        })
        .await
    }
}
