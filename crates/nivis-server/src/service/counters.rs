//! Listing, making and raising counters, and the rules for making one on first use.
//!
//! With `auto_create`, a client may make a counter just by using its name, as it would in Redis.
//! Such a counter is strict, and none is made once the store has `max_auto_created` strict ones.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nivis::internal::{bail, error};
use nivis::{
    Counter, CounterKind, CounterStatus, ErrorKind, Name, NewCounter, Nivis, Ordering, Result,
};

use super::{Caller, Need, Refusal};

/// How long a count of the store's strict counters is trusted.
const CENSUS_LIFE: Duration = Duration::from_secs(1);

/// More than one, because a lookup that began before a counter was made may still miss it.
const CREATE_TRIES: u32 = 4;

/// How many strict counters the store holds. Listing them for every new name would be quadratic.
#[derive(Default)]
pub(super) struct Census(Mutex<Option<(usize, Instant)>>);

impl Census {
    /// Makes a strict counter, unless the store has `limit` of them. False if it exists.
    fn add(&self, nivis: &Nivis, tag: &str, start: u64, limit: usize) -> Result<bool> {
        let mut census = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, _) = match &mut *census {
            Some(recent) if recent.1.elapsed() < CENSUS_LIFE => recent,
            stale => {
                let strict = nivis.counters()?.into_iter().filter(|counter| {
                    counter.kind == CounterKind::Segment
                        && counter.ordering == Some(Ordering::Strict)
                });
                stale.insert((strict.count(), Instant::now()))
            }
        };
        let name = Name::Tag(tag).to_string();
        // Another client, here or on another node, may have been quicker.
        let exists = || nivis.counter(&name, None).map(|counter| counter.is_some());
        if exists()? {
            return Ok(false);
        }
        if *count >= limit {
            bail!(
                Exhausted,
                "{tag:?} was not created, as the store has {count} strict counters and \
                 max_auto_created is {limit}; raise that, or run `nivis counter add`"
            );
        }
        let new = NewCounter::default().start(start).ordering(Ordering::Strict).unattended();
        match nivis.add_counter(&name, new) {
            Ok(_) => *count += 1,
            Err(_) if exists()? => return Ok(false),
            Err(cause) => return Err(cause),
        }
        Ok(true)
    }
}

impl Caller {
    /// Every counter in the store.
    pub(crate) async fn counters(&self) -> Result<Vec<Counter>, Refusal> {
        self.ask(Need::Status, Nivis::counters).await
    }

    /// The ranges that this node holds, and the store's counters. An operator wants the ranges most
    /// while the store is down, so then the counters are left out and the call still succeeds.
    pub(crate) async fn ranges(&self) -> Result<(Vec<CounterStatus>, Vec<Counter>), Refusal> {
        self.require(Need::Status)?;
        let counters = self.service().blocking(Nivis::counters).await.unwrap_or_default();
        Ok((self.service().nivis.counter_statuses(), counters))
    }

    pub(crate) async fn add_counter(
        &self,
        name: String,
        new: NewCounter,
    ) -> Result<Counter, Refusal> {
        self.ask(Need::Admin, move |nivis| {
            let counter = nivis.add_counter(&name, new)?;
            tracing::info!(name, next = counter.next, "added a counter");
            Ok(counter)
        })
        .await
    }

    pub(crate) async fn raise_counter(
        &self,
        name: String,
        key: Option<String>,
        to: u64,
    ) -> Result<Counter, Refusal> {
        self.ask(Need::Admin, move |nivis| {
            let counter = nivis.raise_counter(&name, key.as_deref(), to)?;
            tracing::info!(name = counter.name, next = counter.next, "raised a counter");
            Ok(counter)
        })
        .await
    }

    /// Starts the generator `name`. If there is none and `auto_create` is on, makes it as a counter.
    /// Returns whether its IDs are integers.
    pub(crate) async fn start_or_create(&mut self, name: &str) -> Result<bool, Refusal> {
        self.require(Need::Issue(name))?;
        let mut tries = if self.service().options.auto_create { CREATE_TRIES } else { 0 };
        loop {
            match self.generator(name).await {
                Ok(generator) => return Ok(generator.issues_integers()),
                Err(cause) if cause.kind() == ErrorKind::NotFound && tries > 0 => tries -= 1,
                Err(cause) => return Err(self.refused(cause)),
            }
            Box::pin(self.create(name, 1)).await?;
        }
    }

    /// Makes a counter whose first value is `start`, if `auto_create` allows it. Returns false, and
    /// changes nothing, if `name` exists.
    pub(crate) async fn create(&self, name: &str, start: u64) -> Result<bool, Refusal> {
        if self.exists(name).await? {
            return Ok(false);
        }
        let (service, tag) = (Arc::clone(self.service()), Name::parse(name).tag().to_owned());
        self.ask(Need::Issue(name), move |nivis| {
            if !service.options.auto_create {
                bail!(
                    NotFound,
                    "there is no counter {tag:?}; run `nivis counter add`, with --start above any \
                     value that is already in use, or set auto_create if every unknown key may \
                     start at 1"
                );
            }
            service.census.add(nivis, &tag, start, service.options.max_auto_created)
        })
        .await
    }

    /// Whether `name` is a generator or a tag.
    pub(crate) async fn exists(&self, name: &str) -> Result<bool, Refusal> {
        self.require(Need::Issue(name))?;
        let is_defined = self.service().nivis.defined().any(|(defined, _)| defined == name);
        Ok(is_defined || self.last_granted(name).await?.is_some())
    }

    /// The highest value of a counter that any node has been granted, if the counter exists.
    pub(crate) async fn last_granted(&self, name: &str) -> Result<Option<i64>, Refusal> {
        self.require(Need::Issue(name))?;
        let is_other_kind = |(defined, kind)| defined == name && kind != "segment";
        if self.service().nivis.defined().any(is_other_kind) {
            let problem =
                error!(InvalidInput, "{name:?} is not a plain counter; take its IDs with NEXT");
            return Err(self.refused(problem));
        }
        let tag = Name::Tag(Name::parse(name).tag()).to_string();
        let counter = self.ask(Need::Issue(name), move |nivis| nivis.counter(&tag, None)).await?;
        Ok(counter.map(|counter| counter.next.saturating_sub(1)))
    }
}
