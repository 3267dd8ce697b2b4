//! The old end of a move: the main store, and any window store beside it.

use nivis_core::{Error, ErrorKind, Result, bail, error};

use super::contents::Part;
use crate::grant::window::home;
use crate::state::{Identity, Region, Seal, Standing, Stores, is_unused};
use crate::store::{Access, FORMAT, Store};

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

    /// The seal of the first store that has one.
    pub fn seal(&self) -> Result<Option<Seal>> {
        self.stores().try_fold(None, |first: Option<Seal>, store| {
            Ok(first.or(Standing::read(store)?.0.seal))
        })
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
                Some(found) if found.id != seal.id => return Err(self.moved_elsewhere(&found)),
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
        error!(
            Conflict,
            "{} was sealed at {at} for a move to {to}, and the target that is named now is another \
             store or has been emptied; a store has one successor, so finish that move, and then \
             move on from there",
            self.main.describe()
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
