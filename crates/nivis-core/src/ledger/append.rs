//! Giving a request its number, and what can happen to that number afterwards.

use super::chain::settled_end;
use super::settle::{MAX_RACES, crowded, make};
use super::{
    Bid, Book, Entry, Opener, Place, REACH, Remark, Request, Series, Shelves, Tail, peek, settle,
    update,
};
use crate::text::excerpt;
use crate::time::UnixMs;
use crate::{Result, bail};

/// One call for a number. After an error it can be tried again, and then takes no second number.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The key of the request's bid, if it has a request id.
    bid_key: Option<String>,
    request: Request,
    /// Where a new number would come from, or why there can be none. A request that has its number
    /// gets that all the same.
    series: Result<Series>,
    /// The entry to make, but for its `id`.
    entry: Entry,
    /// The bid of a call without a request id, which nobody else needs to find.
    own_bid: Option<Bid>,
    /// The keys of the entries that it has tried to make, and does not know to be those of others.
    tried: Vec<String>,
    /// The store's latest recovery before it first tried to make one.
    pub recovered_at: Option<UnixMs>,
}

/// A number that both stores have granted.
#[derive(Clone, Debug)]
pub struct Taken {
    /// Its counter.
    pub counter: String,
    /// Its place in the chain.
    pub number: i64,
    /// Its text.
    pub id: String,
    /// Whether another attempt made its entry.
    pub is_replay: bool,
}

/// The entries that an attempt may have made and never handed out.
#[derive(Clone, Debug)]
pub struct Forfeit {
    keys: Vec<String>,
    token: u64,
    /// As in the attempt.
    pub recovered_at: Option<UnixMs>,
}

impl Attempt {
    /// A call in `space` that would make `entry`.
    pub fn new(space: &str, request: Request, series: Result<Series>, entry: Entry) -> Self {
        let bid_key = entry.request.as_ref().map(|id| Bid::key(space, id));
        let entry = Entry { date: request.date.clone(), ..entry };
        Self {
            bid_key,
            request,
            series,
            entry,
            own_bid: None,
            tried: Vec::new(),
            recovered_at: None,
        }
    }

    /// What to [`forfeit`] if it ends now, without handing out a number.
    pub fn forfeit(&self) -> Option<Forfeit> {
        let (keys, recovered_at) = (self.tried.clone(), self.recovered_at);
        (!keys.is_empty()).then_some(Forfeit { keys, token: self.entry.token, recovered_at })
    }

    fn bid(&self, series: &Series, from: i64, round: u64) -> Result<Bid> {
        if from >= series.form.end() {
            bail!(
                Exhausted,
                "period full: {} ends at {}; wait for the next period, or use a pattern with a wider \
                 {{seq}}",
                series.counter,
                series.form.end() - 1
            );
        }
        Ok(Bid { request: self.request.clone(), series: series.clone(), from, round })
    }

    fn is_for(&self, counter: &str) -> bool {
        self.series.as_ref().is_ok_and(|series| series.counter == counter)
    }

    fn check(&self, first: &Request) -> Result<()> {
        let Request { key, date } = first;
        let difference = match date {
            _ if *key != self.request.key => format!("the key {key:?}"),
            _ if *date == self.request.date => return Ok(()),
            Some(date) => format!("the date {date}"),
            None => "no date".to_owned(),
        };
        bail!(
            Conflict,
            "request {} first came with {difference}; repeat it as it was, or use a new request id \
             for another document",
            excerpt(self.entry.request.as_deref().unwrap_or_default())
        )
    }
}

/// Finds or makes the entry of an attempt. `tail` goes with the counter of the attempt's series.
///
/// The number may be handed out once the store's standing has been read again, and [`check_kept`] passes.
pub async fn append(
    shelves: &impl Opener,
    tail: &mut Tail,
    attempt: &mut Attempt,
) -> Result<Taken> {
    let (mut bid, mut is_new) = first_bid(shelves, tail, attempt).await?;
    for _ in 0..MAX_RACES {
        attempt.check(&bid.request)?;
        if let Some(taken) = follow(shelves, tail, attempt, &bid, is_new).await? {
            return Ok(taken);
        }
        let series = attempt.series.clone()?;
        let from = match tail.place.filter(|_| is_new) {
            Some(place) => {
                let end = settled_end(shelves, &series.counter, place).await?;
                tail.reach(end);
                end.next
            }
            None => tail.renew(shelves, &series).await?,
        };
        let next = attempt.bid(&series, from, bid.round + 1)?;
        let found = match &attempt.bid_key {
            Some(key) => {
                let replace = |old: Option<Bid>| old.filter(|old| *old != bid);
                update(shelves, key, |old| Ok(replace(old).or_else(|| Some(next.clone())))).await?
            }
            None => Some(attempt.own_bid.insert(next.clone()).clone()),
        };
        bid = found.ok_or_else(crowded)?;
        is_new = bid == next;
    }
    Err(crowded())
}

/// The attempt's settled bid, and whether that starts at the place that `tail` has just given.
async fn first_bid(
    shelves: &impl Opener,
    tail: &mut Tail,
    attempt: &mut Attempt,
) -> Result<(Bid, bool)> {
    if let Some(bid) = &attempt.own_bid {
        tail.recall(shelves, &bid.series).await?;
        return Ok((bid.clone(), false));
    }
    let offer = match &attempt.series {
        Ok(series) => tail.recall(shelves, series).await.and_then(|at| attempt.bid(series, at, 0)),
        Err(refusal) => Err(refusal.clone()),
    };
    let found = match (&attempt.bid_key, &offer) {
        (None, _) => Some(attempt.own_bid.insert(offer.clone()?).clone()),
        (Some(_), Err(cause)) if cause.kind().is_retryable() || tail.is_fallen => None,
        (Some(key), Ok(bid)) if make(shelves, key, bid).await? => Some(bid.clone()),
        (Some(key), _) => settle(shelves, key).await?,
    };
    match found {
        Some(bid) => Ok((bid.clone(), offer == Ok(bid))),
        None => Err(offer.err().unwrap_or_else(crowded)),
    }
}

/// Tries the numbers of a bid in order. Gives `None` once all of them are settled as those of others.
async fn follow(
    shelves: &impl Opener,
    tail: &mut Tail,
    attempt: &mut Attempt,
    Bid { series: Series { counter, form }, from, .. }: &Bid,
    is_new: bool,
) -> Result<Option<Taken>> {
    let (mut number, mut skipped_to) = (*from, 0);
    if !is_new {
        // A book goes when its period is pruned.
        let Some(book) = settle::<Book>(shelves, counter).await? else { return Ok(None) };
        (number, skipped_to) = (number.max(book.floor()), book.skipped_to);
    }
    let is_open = shelves.demand_open(counter);
    while number < (from + REACH).min(form.end()) {
        let key = Entry::key(counter, number);
        let ours = Entry { id: form.render(number), ..attempt.entry.clone() };
        if !attempt.tried.contains(&key) {
            attempt.tried.push(key.clone());
        }
        let found = match is_open.is_ok()
            && number >= skipped_to
            && make(shelves, &key, &ours).await?
        {
            true => Some(ours.clone()),
            false => update(shelves, &key, |found| Ok(found.map(|it| replay(it, &ours)))).await?,
        };
        let entry = match found {
            Some(entry) => entry,
            None if number < skipped_to => {
                attempt.tried.retain(|tried| *tried != key);
                number += 1;
                continue;
            }
            None => return Err(is_open.err().unwrap_or_else(crowded)),
        };
        let after = Place::after(shelves, (counter, number), &entry).await?;
        if attempt.is_for(counter) {
            tail.reach(after);
        }
        match (entry.has_owner_of(&ours), &entry.void) {
            (true, None) => {
                let (counter, is_replay) = (counter.clone(), entry.token != ours.token);
                return Ok(Some(Taken { counter, number, id: entry.id, is_replay }));
            }
            (true, Some(Remark { reason, .. })) => bail!(
                Conflict,
                "this request has the number {}, which was made void for the reason {}; use a new \
                 request id",
                entry.id,
                excerpt(reason)
            ),
            (false, _) => attempt.tried.retain(|tried| *tried != key),
        }
        number = after.next;
    }
    Ok(None)
}

/// Changes an entry that belongs to the attempt, so that each store has a write to acknowledge.
fn replay(found: Entry, ours: &Entry) -> Entry {
    if !found.has_owner_of(ours) || found.void.is_some() {
        return found;
    }
    let is_replayed = found.is_replayed || found.is_forfeit || found.token != ours.token;
    Entry { version: found.version + 1, is_replayed, ..found }
}

/// Refuses a number whose entry may have been made where a pruning had removed an older one.
///
/// A pruning raises the book's floor, then the count of `prunings` in the standing, and only then removes
/// anything. That count must have been read after the entry was made. A store that has a witness may
/// forget it, so the book is then read every time.
pub async fn check_kept(
    shelves: &impl Shelves,
    tail: &mut Tail,
    (attempt, taken): (&Attempt, &Taken),
    prunings: u64,
) -> Result<()> {
    let is_ours = attempt.is_for(&taken.counter);
    let floor = match tail.floor {
        Some((floor, known)) if is_ours && known == prunings && !shelves.has_witness() => floor,
        _ => peek::<Book>(shelves, &taken.counter).await?.map_or(i64::MAX, |book| book.floor()),
    };
    if is_ours {
        tail.floor = Some((floor, prunings));
    }
    if taken.number < floor {
        if is_ours {
            *tail = Tail::default();
        }
        bail!(Unavailable, "the ledger was being pruned during the write; try again");
    }
    Ok(())
}

/// Records that an attempt handed nothing out. Says whether that is done: while nobody has the number,
/// a write that failed may still arrive.
///
/// With a `doubt`, the store has lost writes since the attempt began. Its number may then be one that
/// was issued before, so it is made void, and no retry gets it. Once the store `is_recovered`, a number
/// above the recovery's margin is not in doubt.
pub async fn forfeit(
    shelves: &impl Shelves,
    Forfeit { keys, token, .. }: &Forfeit,
    doubt: Option<&Remark>,
    is_recovered: bool,
) -> Result<bool> {
    let mut is_done = true;
    for key in keys {
        let mut doubt = doubt;
        if let Some((counter, number)) =
            Entry::parse_key(key).filter(|_| doubt.is_some() && is_recovered)
        {
            let book = peek::<Book>(shelves, counter).await?;
            doubt = doubt.filter(|_| book.is_none_or(|book| number < Place::start_of(&book).next));
        }
        let mark = |entry: Entry| match entry.token == *token {
            true => {
                let doubt = doubt.filter(|_| !entry.is_replayed).cloned();
                Entry { is_forfeit: true, void: entry.void.or(doubt), ..entry }
            }
            false => entry,
        };
        is_done &= update(shelves, key, |found| Ok(found.map(mark))).await?.is_some();
    }
    Ok(is_done)
}

/// Makes a number void, unless it is so already. Gives its entry, if it has one.
pub async fn void(shelves: &impl Shelves, key: &str, remark: &Remark) -> Result<Option<Entry>> {
    let mark = |entry: Entry| Entry {
        version: entry.version + 1,
        void: entry.void.or_else(|| Some(remark.clone())),
        ..entry
    };
    update(shelves, key, |found| Ok(found.map(mark))).await
}
