//! The old end of a move: the main store, and any window store beside it.

use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::contents::Part;
use crate::grant::window::home;
use crate::state::witness::Intent;
use crate::state::{Identity, Region, Seal, Standing, Stores, is_unused};
use crate::store::{Access, FORMAT, Store, has_counters};

const CONFIRM: &str = "stop every program that writes to it, and add `--writers-stopped`";

pub(super) struct Source {
    pub main: Store,
    pub windows: Option<Store>,
    /// That of the main store or, if that keeps no records, of the window store.
    pub identity: Option<Identity>,
}

impl Source {
    pub fn open(stores: &Stores) -> Result<Self> {
        // Moving an empty store would give a target that looks like the right one.
        let (main, windows) = stores.unwatched(Access::Look)?;
        if main.keeps_records() && Identity::read(&main)?.is_none() && is_unused(&main)? {
            bail!(NotFound, "{} holds nothing to move; check the store's URL", main.describe());
        }
        home::check(&main, windows.as_ref().unwrap_or(&main))?;
        drop((main, windows));

        let (main, windows) = stores.unwatched(Access::Write)?;
        for store in [&main].into_iter().chain(&windows) {
            let (standing, _) = Standing::read(store)?;
            Standing { seal: None, ..standing }.closure(store).map_or(Ok(()), Err)?;
        }
        let identity = main.with_records().map(Identity::establish).transpose()?;
        let of_windows = windows.as_ref().map(Identity::establish).transpose()?;
        let token = |identity: &Option<Identity>| identity.as_ref().map(|it| it.token.clone());
        let windows = windows.filter(|_| token(&of_windows) != token(&identity));
        Ok(Self { main, windows, identity: identity.or(of_windows) })
    }

    pub fn stores(&self) -> impl Iterator<Item = &Store> {
        [&self.main].into_iter().chain(&self.windows)
    }

    pub fn token(&self) -> Option<String> {
        self.identity.as_ref().map(|identity| identity.token.clone())
    }

    /// The region that the target is to be, given the one that was asked for.
    pub fn region_after(&self, wanted: Option<Region>) -> Result<Option<Region>> {
        match (self.identity.as_ref().and_then(|identity| identity.region), wanted) {
            (Some(region), Some(wanted)) if region != wanted => bail!(
                Conflict,
                "{} is region {region}, and a region's index and count never change; leave out \
                 `--region`",
                self.main.describe()
            ),
            (region, wanted) => Ok(region.or(wanted)),
        }
    }

    /// The store whose seal stands for this move: the first that keeps records. A window store may
    /// serve several main stores, so its seal can come from the move of another.
    fn seal_keeper(&self) -> &Store {
        self.stores().find_map(Store::with_records).unwrap_or(&self.main)
    }

    pub fn seal(&self) -> Result<Option<Seal>> {
        Ok(Standing::read(self.seal_keeper())?.0.seal)
    }

    /// Mends any loss from the witness, so that it is not copied. Refuses a store whose witness is
    /// not configured.
    pub fn level(&self, stores: &Stores) -> Result<()> {
        match stores.has_witness() {
            true => stores.sync(Intent::Serve).map(drop),
            false => Standing::read(&self.main)?.0.lack_of_witness(&self.main).map_or(Ok(()), Err),
        }
    }

    /// Refuses to seal a window store that is also a main store, whose counters would stay behind.
    pub fn check_window_store(&self) -> Result<()> {
        let Some(windows) = &self.windows else { return Ok(()) };
        let is_sealed = Standing::read(windows)?.0.seal.is_some();
        if !is_sealed && (has_counters(windows)? || Identity::of_window_store(windows)?.is_some()) {
            bail!(
                Conflict,
                "the window store {} is also a main store, and would be sealed with its counters \
                 left behind; stop every node that uses it, remove `window_store` or name an empty \
                 one, run `nivis workers --adopt-window-store`, and then move; nothing was sealed",
                windows.describe()
            );
        }
        Ok(())
    }

    /// Refuses, changing nothing, unless every writer will be stopped by the seal or has stopped.
    pub fn check_sealable(&self, has_leaf: bool, writers_stopped: bool) -> Result<()> {
        let name = self.main.describe();
        if writers_stopped {
            return Ok(());
        }
        if has_leaf {
            bail!(
                Conflict,
                "Leaf may still take segments from {name}, and after the seal it would fail at its \
                 next refill; stop every Leaf node, and add `--writers-stopped`"
            );
        }
        if !self.main.keeps_records() {
            bail!(
                Store,
                "this account sees only the table of tags in {name}, so it cannot record a seal; \
                 use an account that may CREATE and ALTER tables, or if nivis has no other table \
                 there, {CONFIRM}"
            );
        }
        self.stores().try_for_each(Store::check_sealable).map_err(|cause| match cause.kind() {
            ErrorKind::Store => error!(Store, "{cause}, or {CONFIRM}; nothing was changed"),
            _ => cause,
        })
    }

    /// Records `seal`, which stops today's nodes, and then makes the stores refuse every writer.
    pub fn close(&self, seal: &Seal, writers_stopped: bool) -> Result<()> {
        for store in self.stores().filter_map(Store::with_records) {
            if Standing::read(store)?.0.seal.is_none() {
                let seal = seal.clone();
                Standing::update(store, move |standing| {
                    standing.seal.get_or_insert_with(|| seal.clone());
                    Ok(())
                })?;
            }
            match Standing::read(store)?.0.seal {
                Some(found) if found.id != seal.id && std::ptr::eq(store, self.seal_keeper()) => {
                    return Err(self.moved_elsewhere(&found));
                }
                // Its horizons are final all the same, so they can be copied a second time.
                Some(found) if found.id != seal.id => tracing::warn!(
                    "the window store {} went to {} with another main store, so the two new stores \
                     share no worker ids and can issue the same time-based IDs; if those must \
                     differ, set `window_store` to that store and run \
                     `nivis workers --adopt-window-store` before any node starts on this one",
                    store.describe(),
                    found.to
                ),
                _ => {}
            }
        }
        for store in self.stores() {
            let raised = match store.with_records().map(Store::format).transpose()? {
                Some(format) if format < FORMAT => store.set_format(FORMAT),
                _ => Ok(()),
            };
            for cause in [raised, store.seal()].into_iter().filter_map(Result::err) {
                match cause.kind() {
                    ErrorKind::Store if writers_stopped => tracing::warn!(
                        "{cause}; until the old store is dropped, Leaf or an older nivis that is \
                         started on it will repeat IDs"
                    ),
                    ErrorKind::Store => bail!(Store, "{cause}, or {CONFIRM}"),
                    _ => return Err(cause),
                }
            }
        }
        // The first worker id may have been claimed, somewhere else, since this was checked.
        home::check(&self.main, self.windows.as_ref().unwrap_or(&self.main))
    }

    pub fn moved_elsewhere(&self, Seal { to, at, .. }: &Seal) -> Error {
        let if_shared = match self.main.keeps_records() {
            true => "",
            false => {
                "; if that was the move of another main store, stop every node, set `window_store` \
                 to an empty store, run `nivis workers --adopt-window-store --ahead DURATION`, and \
                 then move to an empty store"
            }
        };
        error!(
            Conflict,
            "{} was sealed at {at} for a move to {to}, and the target that is named now is another \
             store, has been emptied or was filled from elsewhere; a store has one successor, so \
             finish that move, and then move on from there{if_shared}",
            self.seal_keeper().describe()
        )
    }

    /// Everything that is to be copied, each part with the store that has it.
    pub fn parts(&self) -> Result<Vec<(&Store, Part)>> {
        let mut parts: Vec<_> =
            Part::all(&self.main)?.into_iter().map(|p| (&self.main, p)).collect();
        if let Some(windows) = &self.windows {
            parts.extend(Part::of_windows(windows)?.into_iter().map(|part| (windows, part)));
        }
        Ok(parts)
    }

    /// What the stores know of lost writes, as the standing of one store that replaces both.
    pub fn legacy(&self) -> Result<Standing> {
        let mut legacy = Standing::default();
        legacy.inherit(&Standing::read(&self.main)?.0);
        if let Some(windows) = &self.windows {
            legacy.floor = legacy.floor.max(Standing::read(windows)?.0.floor_for_heir());
        }
        Ok(legacy)
    }
}
