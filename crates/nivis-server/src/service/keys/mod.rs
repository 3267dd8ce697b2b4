//! Counters as a Redis client sees them: as keys, which it may make just by using their names.
//!
//! With `auto_create`, such a key is a strict tag. With `expire = "restart"` as well, it is kept
//! apart from the tags, and can expire. None is made once the store has `max_auto_created` of the two.

mod census;
mod queues;

use std::sync::{Arc, Once};
use std::time::Instant;

use nivis::internal::{Act, Count, Expiry, Outcome, ValueTest, bail, check_leap, error};
use nivis::{ErrorKind, Name, NewCounter, Nivis, Ordering, Result, UnixMs};

use self::census::Census;
use self::queues::Queues;
use super::accounts::Spent;
use super::{Caller, Need, Refusal, Service};

/// More than one, because a lookup that began before a counter was made may still miss it.
const CREATE_TRIES: u32 = 4;

pub(super) struct Keys {
    pub(super) census: Census,
    queues: Queues,
    /// Each of these is logged once, since a client may do it at every request.
    expiry_ignored: Once,
    script_refused: Once,
}

impl Default for Keys {
    fn default() -> Self {
        let (census, queues) = Default::default();
        Self { census, queues, expiry_ignored: Once::new(), script_refused: Once::new() }
    }
}

/// Where the values for an `INCR` come from.
pub(crate) enum Counting {
    /// A generator of integers, which is now running.
    Integers,
    /// A generator of text.
    Text,
    /// A key that can expire. They have been taken already, and end with `last`.
    Taken { last: i64, step: i64 },
}

impl Service {
    fn check_auto_create(&self, tag: &str) -> Result<()> {
        if !self.options.auto_create {
            bail!(
                NotFound,
                "there is no counter {tag:?}; run `nivis counter add`, with --start above any value \
                 that is already in use, or set auto_create if every unknown key may start at 1"
            );
        }
        Ok(())
    }

    /// Makes a strict tag whose first value is `start`. False if it exists.
    fn add_tag(&self, nivis: &Nivis, tag: &str, start: u64) -> Result<bool> {
        self.check_auto_create(tag)?;
        let name = Name::Tag(tag).to_string();
        // Another client, here or on another node, may have been quicker.
        let exists = || nivis.counter(&name, None).map(|counter| counter.is_some());
        self.keys.census.with(nivis, |count| {
            if exists()? {
                return Ok(false);
            }
            self.check_room(tag, count)?;
            let new = NewCounter::default().start(start).ordering(Ordering::Strict).unattended();
            match nivis.add_counter(&name, new) {
                Err(_) if exists()? => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    fn is_defined(&self, name: &str) -> bool {
        self.nivis.defined().any(|(defined, _)| defined == name)
    }
}

/// The outcome of an act on a tag, which never has a deadline.
fn on_tag(before: Option<i64>, after: Option<i64>) -> Outcome {
    let [before, after] = [before, after].map(|last| Some(Count { last: last?, deadline: None }));
    Outcome { before, after, now: UnixMs::default() }
}

impl Caller {
    /// Makes ready to take `count` values from `name`, which are consecutive if `is_block`. An absent
    /// counter is made, if `auto_create` is on and nothing else would refuse the request.
    pub(crate) async fn start_counting(
        &mut self,
        name: &str,
        count: usize,
        is_block: bool,
    ) -> Result<Counting, Refusal> {
        self.require(Need::Issue(name))?;
        let options = self.service().options();
        let mut tries = if options.auto_create || options.keys_expire { CREATE_TRIES } else { 0 };
        loop {
            match self.generator(name).await {
                Ok(generator) if generator.issues_integers() => return Ok(Counting::Integers),
                Ok(_) => return Ok(Counting::Text),
                Err(cause) if cause.kind() == ErrorKind::NotFound && tries > 0 => tries -= 1,
                Err(cause) => return Err(self.refused(cause)),
            }
            if let Some(taken) = Box::pin(self.take_or_create(name, count, is_block)).await? {
                return Ok(taken);
            }
        }
    }

    /// Takes the values from a key that can expire, or else makes the tag.
    async fn take_or_create(
        &self,
        name: &str,
        count: usize,
        is_block: bool,
    ) -> Result<Option<Counting>, Refusal> {
        self.check(count, None).map_err(|problem| self.refused(problem))?;
        let step = self.service().nivis.region().map_or(1, |region| region.count.cast_signed());
        if is_block && step > 1 {
            return Err(self.refused(error!(
                InvalidInput,
                "a key in this region issues one value in {step}, so it has no {count} consecutive \
                 ones; send INCR {count} times, in a pipeline"
            )));
        }
        let started = Instant::now();
        let Some(outcome) = self.on_key(name, Act::Take(count as u64)).await? else {
            // A request that the rate will refuse makes no counter.
            let spent = self.service().spend(self.role(), count, started);
            spent.map_err(|refusal| self.refused(refusal))?.refund();
            return self.create(name, 0).await.map(|_| None);
        };
        self.service().metrics.count_request(self.protocol(), started.elapsed());
        Ok(outcome.after.map(|count| Counting::Taken { last: count.last, step }))
    }

    /// Does `act` to the key or the tag `name`. A tag is made or read, and never changed.
    pub(crate) async fn act(&self, name: &str, act: Act) -> Result<Outcome, Refusal> {
        if let Act::Set(value, test, _) = act {
            let remedy = "add the word CONFIRM to a SET";
            let check = |what: &str, last| check_leap(what, (last, value), i64::MAX, remedy);
            // Only a value that is too far from 0 can be too far from what the key holds.
            if check("", 0).is_err()
                && let Some(Outcome { before: Some(count), .. }) =
                    self.on_key(name, Act::Read).await?
                && test.passes(Some(count.last))
            {
                check(&format!("key {name:?}"), count.last).map_err(|it| self.refused(it))?;
            }
        }
        self.act_confirmed(name, act).await
    }

    /// Like [`act`](Self::act), however far that raises a key.
    pub(crate) async fn act_confirmed(&self, name: &str, act: Act) -> Result<Outcome, Refusal> {
        if let Some(outcome) = self.on_key(name, act).await? {
            // A compare-and-set is how some clients count, so it is no act of an operator.
            if let (Act::Set(_, ValueTest::Any | ValueTest::Present, _), Some(old), Some(new)) =
                (act, outcome.before, outcome.after)
                && new.last > old.last
            {
                self.record_raise(name, old.last, new.last).await;
            }
            return Ok(outcome);
        }
        match act {
            Act::Read => Ok(on_tag(self.last_granted(name).await?, None)),
            Act::Take(_) => {
                self.create(name, 0).await?;
                let last = self.last_granted(name).await?;
                Ok(on_tag(last, last.or(Some(0))))
            }
            Act::Set(value, test, expiry) => self.set_tag(name, value, test, expiry).await,
            Act::Expire(expiry, _) => {
                self.note_ignored(name, expiry);
                Ok(on_tag(None, None))
            }
        }
    }

    async fn record_raise(&self, name: &str, old: i64, new: i64) {
        let (actor, key) = (self.actor(true), Name::parse(name).tag().to_owned());
        let record = move |nivis: &Nivis| {
            nivis.acting(actor).record_raised_key(&key, old, new);
            Ok(())
        };
        if let Err(cause) = self.service().blocking(record).await {
            let by = self.name();
            tracing::warn!(
                by,
                name,
                old,
                new,
                "a key was raised, and that is not recorded: {cause}"
            );
        }
    }

    /// Reads `name` to learn whether it exists, and when it expires. Every generator exists.
    pub(crate) async fn look(&self, name: &str) -> Result<Outcome, Refusal> {
        self.require(Need::Issue(name))?;
        match self.service().is_defined(name) {
            true => Ok(on_tag(Some(0), None)),
            false => self.act(name, Act::Read).await,
        }
    }

    /// Says once in the log that `name` was to expire, and will not.
    pub(crate) fn note_ignored(&self, name: &str, expiry: Expiry) {
        if matches!(expiry, Expiry::Keep | Expiry::Never) {
            return;
        }
        let why = match self.service().options.keys_expire {
            true => {
                "it is a tag or a generator, and only a key made under expire = \"restart\" can"
            }
            false => {
                "set expire = \"restart\" under [server] if new keys are to expire as in Redis"
            }
        };
        self.service().keys.expiry_ignored.call_once(|| {
            tracing::warn!(
                "a client asked for {:?} to expire, but it will not: it goes on counting, and is \
                 never removed; {why}; this is logged once",
                nivis::internal::excerpt(name).to_string()
            );
        });
    }

    /// Refuses a script, and says so once in the log.
    pub(crate) fn refuse_script(&self) -> Refusal {
        self.service().keys.script_refused.call_once(|| {
            tracing::warn!(
                "a client sent a script, and nivis runs none; most clients then throw, but \
                 Redisson's RIdGenerator tries again for ever, so use RAtomicLong in its place; \
                 this is logged once"
            );
        });
        // Redisson sends a script again without end if it is called an unknown command.
        self.refused(error!(InvalidInput, "nivis runs no scripts; count with INCR or INCRBY"))
    }

    /// Does `act`, unless `name` can only be a tag or a generator.
    async fn on_key(&self, name: &str, act: Act) -> Result<Option<Outcome>, Refusal> {
        self.require(Need::Issue(name))?;
        if !self.service().options.keys_expire {
            return Ok(None);
        }
        let (service, role) = (self.service(), self.role());
        let done = async {
            let count = self.values_taken_by(name, act).await?;
            let spent =
                (count > 0).then(|| service.spend(role, count, Instant::now())).transpose()?;
            let outcome = service.act_on_key(name, act).await;
            match &outcome {
                Ok(Some(Outcome { after: Some(_), .. })) => service.count_issued(role, count),
                _ => spent.into_iter().for_each(Spent::refund),
            }
            Ok(outcome?)
        };
        done.await.map_err(|refusal: Refusal| self.refused(refusal))
    }

    /// Setting a key higher takes the values in between, as far as a rate is concerned.
    async fn values_taken_by(&self, name: &str, act: Act) -> Result<usize> {
        match act {
            Act::Take(count) => Ok(count as usize),
            Act::Set(value, test, _) if self.service().allowance(self.role()).is_some() => {
                let found = self.service().act_on_key(name, Act::Read).await?;
                let last = found.and_then(|it| Some(it.before?.last));
                let last = last.filter(|last| test.passes(Some(*last)));
                Ok(last.map_or(0, |last| value.saturating_sub(last).max(0) as usize))
            }
            _ => Ok(0),
        }
    }

    async fn set_tag(
        &self,
        name: &str,
        value: i64,
        test: ValueTest,
        expiry: Expiry,
    ) -> Result<Outcome, Refusal> {
        self.note_ignored(name, expiry);
        if test.passes(None) && self.create(name, value).await? {
            return Ok(on_tag(None, Some(value)));
        }
        let last = match self.last_granted(name).await {
            _ if test == ValueTest::Absent && self.service().is_defined(name) => Some(0),
            last => last?,
        };
        match last {
            _ if !test.passes(last) => Ok(on_tag(last, None)),
            Some(last) if last == value => Ok(on_tag(Some(last), Some(last))),
            _ => Err(self.refused(error!(
                Conflict,
                "{name:?} exists, so it is not set: that could lower or delete a counter, and IDs \
                 would repeat; to give it a first value only while it is absent, use SETNX; to move \
                 it up, run `nivis counter raise NAME --to N`"
            ))),
        }
    }

    /// Makes a tag that goes on from `last`, if `auto_create` allows it. Returns false, and changes
    /// nothing, if `name` exists.
    async fn create(&self, name: &str, last: i64) -> Result<bool, Refusal> {
        let is_taken = self.service().is_defined(name) || self.service().nivis.is_removed(name);
        if is_taken || self.last_granted(name).await?.is_some() {
            return Ok(false);
        }
        let (service, tag) = (Arc::clone(self.service()), Name::parse(name).tag().to_owned());
        let (start, actor) = (last.cast_unsigned() + 1, self.actor(true));
        let add = move |nivis: &Nivis| service.add_tag(&nivis.acting(actor), &tag, start);
        self.ask(Need::Issue(name), add).await
    }

    /// The highest value of a tag that any node has been granted, if the tag exists.
    async fn last_granted(&self, name: &str) -> Result<Option<i64>, Refusal> {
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
