//! Records in the main store where windows are kept, so that no worker id is claimed in two places.
//!
//! When that place changes, the new one must know what the old one granted. It is given the old
//! worker records or, if those cannot be read, a floor above which its windows start.

use std::time::{Duration, Instant};

use nivis_core::time::UnixMs;
use nivis_core::window::WorkerRecord;
use nivis_core::{Error, Result, bail, error, record};

use super::horizons;
use crate::host::clock::{Clock, SystemClock};
use crate::state::groups::{self, DEFINITIONS, META, WINDOWS};
use crate::state::{Identity, Standing, Stores};
use crate::store::{Access, Record, Store, open_for};

/// How long the old place is watched for renewals at most, and how often it is read meanwhile.
const LONGEST_WATCH: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// How far apart the clocks of nodes are taken to be: the default `max_skew`.
const SKEW_MS: i64 = 60_000;

fn identity_of(windows: &Store) -> Result<Identity> {
    Ok(Identity { store: windows.describe(), made_in: 0, ..Identity::establish(windows)? })
}

/// The text that names `windows`. The first release would overlook a floor, so it is made to fail
/// on this record if the floor is still ahead.
fn naming(windows: &Store) -> Result<String> {
    let identity = identity_of(windows)?;
    Ok(match Standing::read(windows)?.0.floor {
        Some(floor) if floor > SystemClock.wall() => record::encode_as(record::FORMAT, &identity),
        _ => record::encode(&identity),
    })
}

/// Makes `main` name `windows` unless it names a store already, which must then be that one.
pub(crate) fn record_in(main: &Store, windows: &Store) -> Result<()> {
    if Identity::of_window_store(main)?.is_none() {
        main.swap(META, WINDOWS, None, &naming(windows)?)?;
    }
    check(main, windows)
}

/// Refuses `windows` if `main` names another window store.
pub(crate) fn check(main: &Store, windows: &Store) -> Result<()> {
    let Some(recorded) = Identity::of_window_store(main)? else { return Ok(()) };
    if Identity::read(windows)?.is_none_or(|ours| ours.token != recorded.token) {
        bail!(
            Conflict,
            "this node's window store, {}, is not the one that others have used, {}, or has been \
             emptied, so two nodes could hold one worker id; give every node the same \
             `window_store`, or to change it, stop every node and run \
             `nivis workers --adopt-window-store` with the new one",
            windows.describe(),
            recorded.store
        );
    }
    Ok(())
}

/// Refuses to keep windows anywhere but where the other nodes of the main store keep theirs.
pub(crate) fn record(stores: &Stores) -> Result<()> {
    let (main, windows) = (stores.main()?, stores.window_watch()?);
    if !main.keeps_records() && stores.has_window_store() {
        tracing::warn!(
            "{} has no table for records, so nothing checks that every node has the same \
             `window_store`; apply `nivis schema`",
            main.describe()
        );
    } else {
        record_in(&main, &windows.store)?;
    }
    // It may have been adopted, and given a floor, since it was opened.
    windows.demand_open(&windows.refresh()?.0)
}

/// Makes this node's window store the one that all nodes must use. Returns how many worker records
/// it was offered.
pub(crate) fn adopt(stores: &Stores, from: Option<&str>, ahead: Option<Duration>) -> Result<usize> {
    let main = stores.main()?;
    if let Some(pact) = Standing::read(&main)?.0.witness {
        bail!(
            Conflict,
            "the witness {} is paired with the present window store; run `nivis store sync \
             --remove` with the old configuration, adopt the new window store without `witness`, \
             and add the witness again with `nivis store sync`",
            pact.at
        );
    }
    let new = stores.windows()?;
    let before = main.with_records().map_or(Ok(None), |main| main.read(META, WINDOWS))?;
    let recorded = before.as_deref().map(record::decode::<Identity>).transpose()?;
    let ours = identity_of(&new)?.token;
    let old = match (from, recorded.filter(|recorded| recorded.token != ours)) {
        (Some(url), recorded) => Some(open_old(url, recorded.as_ref())?),
        (None, Some(recorded)) if recorded.token == identity_of(&main)?.token => Some(main.clone()),
        (None, Some(recorded)) => match open_old(&recorded.store, Some(&recorded)) {
            Err(cause) if ahead.is_none() => return Err(needs_bound(cause)),
            outcome => outcome.ok(),
        },
        (None, None) if !main.keeps_records() && ahead.is_none() => {
            return Err(needs_bound(format_args!("{} keeps no records", main.describe())));
        }
        (None, None) => None,
    };
    let found = old.as_ref().map(|old| at_rest(old, ahead.is_some())).transpose()?;
    if let Some((old, found)) = old.as_ref().zip(found.as_ref()) {
        carry(old, found, &new)?;
    }
    let ahead_ms = ahead.map(|ahead| i64::try_from(ahead.as_millis()).unwrap_or(i64::MAX));
    Standing::raise_floor(&new, ahead_ms.map(|ms| SystemClock.wall() + ms))?;
    let after = naming(&new)?;
    if main.keeps_records() && !main.swap(META, WINDOWS, before.as_deref(), &after)? {
        bail!(Conflict, "another node recorded its window store meanwhile; stop it first");
    }
    // A node may have started just before the swap.
    if let Some((old, found)) = old.as_ref().zip(found.as_ref())
        && let Err(cause) = demand_unchanged(old, found)
    {
        before.map(|before| main.swap(META, WINDOWS, Some(&after), &before)).transpose()?;
        return Err(cause);
    }
    Ok(found.iter().flatten().map(|(_, records)| records.len()).sum())
}

fn needs_bound(cause: impl std::fmt::Display) -> Error {
    error!(
        Conflict,
        "the old window store's horizons cannot be carried over ({cause}), so IDs could repeat; \
         give its URL with `--from URL` or, if it is lost, stop every node and say with \
         `--ahead DURATION` how far ahead of the clock any ID was dated, which is 0 unless `above` \
         was ahead or a clock was fast"
    )
}

/// Opens the old window store, only to read it.
fn open_old(url: &str, recorded: Option<&Identity>) -> Result<Store> {
    let old = open_for(url, Access::Look)?;
    let (name, found) = (old.describe(), Identity::read(&old)?);
    if found.is_none_or(|found| recorded.is_some_and(|wanted| wanted.token != found.token)) {
        bail!(Conflict, "{name} is not the window store that nodes have used, or has been emptied");
    }
    if let Some(seal) = Standing::read(&old)?.0.seal {
        bail!(Conflict, "{name} has moved to {}, which has the later horizons", seal.to);
    }
    Standing::demand_open(&old).map(|()| old)
}

/// The keys and texts in each group of worker records.
type Snapshot = Vec<(String, Vec<(String, String)>)>;

fn snapshot(store: &Store) -> Result<Snapshot> {
    let groups = horizons::groups(store)?.into_iter();
    groups.map(|group| store.list(&group).map(|records| (group, records))).collect()
}

/// The worker records of `old`, once each holder has let two renewals pass. A holder that renews
/// too seldom to be watched is refused, unless the operator vouches for it with a bound.
fn at_rest(old: &Store, has_bound: bool) -> Result<Snapshot> {
    let (found, began, now) = (snapshot(old)?, Instant::now(), SystemClock.wall());
    let mut watch = Duration::ZERO;
    for (_, text) in found.iter().flat_map(|(_, records)| records) {
        let WorkerRecord { current, window_ms, .. } = WorkerRecord::from_text(text.clone())?;
        let renewals = Duration::from_millis(window_ms.unsigned_abs() / 3);
        let ran_out: UnixMs = current.horizon + SKEW_MS;
        match current.released || ran_out < now {
            false if renewals <= LONGEST_WATCH => watch = watch.max(renewals),
            false if !has_bound => bail!(
                Conflict,
                "{} holds a worker id in {} until {}, and renews too seldom to tell whether it \
                 still runs; stop it or, if it has ended, add `--ahead 0`",
                current.holder,
                old.describe(),
                current.horizon
            ),
            _ => {}
        }
    }
    if !watch.is_zero() {
        tracing::warn!("a worker id was not released; watching it for {}s", watch.as_secs() + 1);
    }
    while began.elapsed() < watch {
        std::thread::sleep(LOOK_AGAIN);
        demand_unchanged(old, &found)?;
    }
    Ok(found)
}

fn demand_unchanged(old: &Store, earlier: &Snapshot) -> Result<()> {
    for (group, records) in snapshot(old)? {
        let known = earlier.iter().find(|(name, _)| *name == group);
        let is_new = |found: &(String, String)| known.is_none_or(|(_, all)| !all.contains(found));
        if let Some((worker, text)) = records.into_iter().find(is_new) {
            bail!(
                Conflict,
                "{} is still using {group}/{worker} in {}, so two nodes could hold one worker id; \
                 stop every node, and run this again",
                WorkerRecord::from_text(text)?.current.holder,
                old.describe()
            );
        }
    }
    Ok(())
}

fn carry(old: &Store, found: &Snapshot, new: &Store) -> Result<()> {
    // A group is found by its definition, so that comes first.
    let has_workers = |name: &str| {
        let wanted = groups::workers(name);
        found.iter().any(|(group, records)| *group == wanted && !records.is_empty())
    };
    let record = |(key, text): &(String, String)| Record::new(key, text);
    let definitions = old.list(DEFINITIONS)?;
    let definitions = definitions.iter().filter(|(name, _)| has_workers(name)).map(record);
    new.load_records(DEFINITIONS, &definitions.collect::<Vec<_>>())?;
    for (group, records) in found.iter().filter(|(_, records)| !records.is_empty()) {
        horizons::raise(new, group, &records.iter().map(record).collect::<Vec<_>>())?;
    }
    Standing::raise_floor(new, Standing::read(old)?.0.floor_for_heir())
}
