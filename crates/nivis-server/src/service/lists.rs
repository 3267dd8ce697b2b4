//! Lists, a page at a time, of what the caller may see.
//!
//! Stores list in no fixed order, so the node keeps one sorted copy of the counters, which all
//! requests share. A first page waits for a new copy. Later pages go on after the last name, in
//! whichever copy is the latest, so a slow reader keeps no copy alive.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nivis::internal::error;
use nivis::store::Page;
use nivis::{Counter, CounterKind, CounterStatus, Error, Generator, Part, Result, Worker};
use tokio::sync::Semaphore;

use super::latest::{Age, Known, Latest};
use super::probes::PROBE_TIMEOUT;
use super::report::GeneratorReport;
use super::{Caller, Need, Portion, Refusal, Service, Usage, on_thread};

/// How old a copy may be for a later page, or for a poll.
const RECENT: Age = Age::About(Duration::from_secs(5));
/// Replies of more than a page that may be on their way at once.
const MAX_LONG_REPLIES: usize = 64;
/// Threads that may be going through lists in memory at once.
const MAX_SIFTING: usize = 2;

pub(super) struct Lists {
    counters: Latest<Vec<Counter>>,
    running: Latest<Running>,
    long_replies: Usage,
    sifting: Arc<Semaphore>,
}

/// What this node has used, by name.
struct Running {
    generators: Vec<Generator>,
    tags: Vec<String>,
}

impl Default for Lists {
    fn default() -> Self {
        Self {
            counters: Latest::large(),
            running: Latest::large(),
            long_replies: Usage::default(),
            sifting: Arc::new(Semaphore::new(MAX_SIFTING)),
        }
    }
}

/// Which part of a list is wanted.
#[derive(Clone)]
pub(crate) struct Span {
    /// The `next` of the page before.
    pub after: Option<String>,
    pub limit: usize,
}

impl Span {
    fn age(&self) -> Age {
        if self.after.is_some() { RECENT } else { Age::New }
    }

    /// The first of `items`. `key` gives the cursor that goes on after one.
    pub(super) fn page<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        key: impl Fn(&T) -> String,
    ) -> Page<T> {
        let mut items = items.into_iter();
        let page: Vec<_> = items.by_ref().take(self.limit).collect();
        Page { next: items.next().and(page.last()).map(key), items: page }
    }

    /// What comes after the cursor in `sorted`, a list whose cursors are its names.
    fn rest<'a, T>(&self, sorted: &'a [T], name: impl Fn(&T) -> &str) -> &'a [T] {
        &sorted[sorted.partition_point(|item| Some(name(item)) <= self.after.as_deref())..]
    }

    /// The cursor of a list that is not sorted by name alone, which `parse` takes apart.
    pub(super) fn place<'a, T>(
        &'a self,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.after.as_deref().map(|after| parse(after).ok_or_else(Self::foreign)).transpose()
    }

    /// The error for a cursor that no page gave.
    pub(crate) fn foreign() -> Error {
        error!(InvalidInput, "`after` is not from this list; give the `next` of the page before")
    }
}

impl Service {
    /// The store's counters as last read. It waits only a moment for a newer copy.
    pub(super) async fn polled_counters(&self, must_be_new: bool) -> Known<Vec<Counter>> {
        let nivis = self.nivis.clone();
        let age = if must_be_new { Age::New } else { RECENT };
        self.lists.counters.poll(age, PROBE_TIMEOUT, move |_| nivis.counters()).await
    }

    async fn listed_counters(&self, age: Age) -> Result<Arc<Vec<Counter>>> {
        let nivis = self.nivis.clone();
        self.queued(self.lists.counters.get(age, move |_| nivis.counters())).await
    }

    async fn listed_running(&self, age: Age) -> Result<Arc<Running>> {
        let nivis = self.nivis.clone();
        let read = move |_| {
            let mut generators = nivis.running();
            generators.sort_unstable_by(|a, b| a.name().cmp(b.name()));
            Ok(Running { generators, tags: nivis.used_tags() })
        };
        self.lists.running.get(age, read).await
    }
}

impl Caller {
    /// Whether a counter belongs to a generator or a tag that the caller sees.
    pub(super) fn sees_counter(&self, kind: CounterKind, name: &str) -> bool {
        self.sees_all()
            || self.service().nivis.counter_owners(kind, name).iter().any(|name| self.sees(name))
    }

    /// Goes through lists in memory, away from the threads that serve IDs.
    pub(super) async fn sift<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (caller, service) = (Arc::clone(self), self.service());
        let sifted = service.queued(async {
            let turn = Arc::clone(&service.lists.sifting).acquire_owned().await;
            on_thread(move || (work(&caller), turn).0).await?
        });
        sifted.await.map_err(|error| self.refused(error))
    }

    /// Takes one of the places for replies of more than a page.
    pub(crate) fn admit_long_reply(&self) -> Result<Portion, Refusal> {
        self.service().lists.long_replies.take_within(1, MAX_LONG_REPLIES).ok_or_else(|| {
            self.refused(error!(
                Overloaded,
                "{MAX_LONG_REPLIES} long lists are being sent already; retry, or ask for pages \
                 with `limit`"
            ))
        })
    }

    /// The counters in the store, tags first, or with `only` those of one kind.
    pub(crate) async fn counters(
        self: &Arc<Self>,
        only: Option<CounterKind>,
        span: Span,
    ) -> Result<Page<Counter>, Refusal> {
        self.require(Need::Status)?;
        let all = self.service().listed_counters(span.age()).await;
        let all = all.map_err(|error| self.refused(error))?;
        self.sift(move |caller| {
            let place = span.place(|after| match after.split_once(':')? {
                ("segment", name) => Some((CounterKind::Segment, name)),
                ("serial", name) => Some((CounterKind::Serial, name)),
                _ => None,
            })?;
            let rest = &all[all.partition_point(|it| Some((it.kind, &*it.name)) <= place)..];
            let wanted = rest.iter().filter(|it| only.is_none_or(|kind| it.kind == kind));
            let seen = wanted.filter(|it| caller.sees_counter(it.kind, &it.name));
            Ok(span.page(seen.cloned(), |it| format!("{}:{}", it.kind, it.name)))
        })
        .await
    }

    /// Reads the store's tags for [`ranges`](Self::ranges). An operator wants the ranges most while
    /// the store is down, so a failure is no refusal. It comes with the age of the tags that are
    /// still known, if any are.
    pub(crate) async fn read_tags(&self) -> Result<Option<(Error, Option<u64>)>, Refusal> {
        self.require(Need::Status)?;
        let service = self.service();
        let failure = match service.probe(Part::Store, PROBE_TIMEOUT).await.failure {
            None => service.listed_counters(Age::New).await.err(),
            failure => failure,
        };
        Ok(failure.map(|cause| (cause, service.lists.counters.peek().age_ms())))
    }

    /// The tags that this node has used, and `with_stored` those last read from the store, with what
    /// it holds of each.
    pub(crate) async fn ranges(
        self: &Arc<Self>,
        with_stored: bool,
        span: Span,
    ) -> Result<Page<(String, Option<CounterStatus>)>, Refusal> {
        self.require(Need::Status)?;
        let all = match self.service().lists.counters.peek().good {
            _ if !with_stored => Ok(Arc::default()),
            Some(copy) => Ok(copy.value),
            // It was dropped while the reader was slow.
            None => self.service().listed_counters(RECENT).await,
        };
        let all = all.map_err(|error| self.refused(error))?;
        let running = self.service().listed_running(span.age()).await;
        let running = running.map_err(|error| self.refused(error))?;
        self.sift(move |caller| {
            let (service, kind) = (caller.service(), CounterKind::Segment);
            let stored =
                span.rest(&all[..all.partition_point(|it| it.kind == kind)], |it| &it.name);
            let used = span.rest(&running.tags, |tag| tag);
            let seen = |tag: &&String| caller.sees_counter(kind, tag);
            let stored = stored.iter().map(|it| &it.name).filter(seen).take(span.limit + 1);
            let tags =
                BTreeSet::from_iter(stored.chain(used.iter().filter(seen).take(span.limit + 1)));
            let rows = tags.into_iter().map(|tag| (tag.clone(), service.nivis.counter_status(tag)));
            Ok(span.page(rows, |(tag, _)| tag.clone()))
        })
        .await
    }

    /// The configured and built-in generators, and the tags that this node has served, by name.
    pub(crate) async fn generators(
        self: &Arc<Self>,
        span: Span,
    ) -> Result<Page<GeneratorReport>, Refusal> {
        self.require(Need::Status)?;
        let running = self.service().listed_running(span.age()).await;
        let running = running.map_err(|error| self.refused(error))?;
        self.sift(move |caller| {
            let (service, running) = (caller.service(), &running.generators);
            let defined = service.defined_kinds();
            let idle = defined.keys().map(String::as_str);
            let idle = idle.filter(|name| Some(*name) > span.after.as_deref() && caller.sees(name));
            let used = span.rest(running, Generator::name).iter().map(Generator::name);
            let used = used.filter(|name| caller.sees(name)).take(span.limit + 1);
            let reports = BTreeSet::from_iter(idle.chain(used)).into_iter().map(|name| {
                let at = running.binary_search_by(|it| it.name().cmp(name));
                GeneratorReport::of(
                    service,
                    name,
                    defined.get(name),
                    at.ok().map(|at| &running[at]),
                )
            });
            Ok(span.page(reports, |report| report.name.clone()))
        })
        .await
    }

    /// Every worker id that any node has claimed, with the name of its generator. With `state`, only
    /// those that are in it.
    pub(crate) async fn workers(
        self: &Arc<Self>,
        state: Option<&'static str>,
        span: Span,
    ) -> Result<Page<(String, Worker)>, Refusal> {
        let caller = Arc::clone(self);
        self.ask(Need::Status, move |nivis| {
            let place = span.place(|after| {
                let (id, name) = after.split_once(':')?;
                Some((name, id.parse::<u64>().ok()?))
            })?;
            let mut found = Vec::new();
            for name in nivis.worker_spaces(|name| caller.sees(name)) {
                if found.len() <= span.limit && place.is_none_or(|(at, _)| at <= name.as_str()) {
                    let rest = nivis.workers(&name)?.into_iter().filter(|worker| {
                        Some((name.as_str(), worker.id)) > place
                            && state.is_none_or(|state| state == worker.state.as_str())
                    });
                    found.extend(rest.map(|worker| (name.clone(), worker)));
                }
            }
            Ok(span.page(found, |(name, worker)| format!("{}:{name}", worker.id)))
        })
        .await
    }
}
