//! The new end of a move: claimed while it is empty, and opened when it is full.

use nivis_core::{Result, bail};

use super::Moved;
use super::contents::Part;
use super::source::Source;
use crate::grant::window::home;
use crate::host::clock::{Clock, SystemClock};
use crate::host::random;
use crate::state::{Arrival, Identity, Region, Seal, Standing, Stores, is_unused, live_until};
use crate::store::{Access, FORMAT, PLAIN_FORMAT, Store, is_empty, open_for, public_url};

pub(super) struct Target {
    pub store: Store,
    /// How users are told to name it.
    pub url: String,
    /// As it was when the store was claimed.
    pub arrival: Arrival,
}

impl Seal {
    pub(super) fn naming(target: &Target) -> Self {
        let (to, store_id) = (target.url.clone(), Some(target.token()));
        Self { id: target.arrival.id, to, store_id, at: SystemClock.wall() }
    }
}

impl Target {
    /// Claims the store at `url` for a move of `source`, or joins the move that has claimed it.
    pub fn claim(
        stores: &Stores,
        url: &str,
        (source, witness): (&Source, Option<&Store>),
        region: Option<Region>,
    ) -> Result<Self> {
        if let Some(seal) = source.seal()? {
            // Only a look, so that a mistyped URL makes no file and no tables.
            let arrival = Standing::read(&open_for(url, Access::Look)?)?.0.arrival;
            if arrival.is_none_or(|arrival| arrival.id != seal.id) {
                return Err(source.moved_elsewhere(&seal));
            }
        }
        let store = stores.observed(open_for(url, Access::Write)?);
        let name = public_url(url, &store)?;
        if !store.keeps_records() {
            bail!(Store, "{name} has no table for records; apply `nivis schema` to it");
        }
        let (from, token) = (source.main.describe(), source.token());
        let ours = Arrival { id: random()?, from, token, region, is_import: false, is_open: false };
        // Another process may claim it at any moment, and then fill it. So the verdict counts only
        // if the store is still unclaimed afterwards.
        let vacancy = check_vacant(&store, source);
        let (standing, _) = Standing::read(&store)?;
        if standing.arrival.as_ref().is_none_or(|arrival| !arrival.is_open) {
            stores.check_durable(&store, witness)?;
        }
        if standing.arrival.is_none() {
            vacancy.clone()?;
            let ours = ours.clone();
            Standing::update(&store, move |standing| {
                standing.arrival.get_or_insert_with(|| ours.clone());
                Ok(())
            })?;
        }
        let Some(arrival) = Standing::read(&store)?.0.arrival else {
            bail!(Unavailable, "{name} has lost the record of this move; try again");
        };
        let is_ours = (&arrival.from, &arrival.token) == (&ours.from, &ours.token);
        // A seal in the main store itself proves the source, whichever account or address is used.
        let is_proved = source.main.keeps_records() && arrival.token == ours.token;
        // Without records there is no seal, even after the move.
        let can_be_sealed = source.token().is_some();
        match source.seal()? {
            Some(seal) if seal.id != arrival.id || !(is_ours || is_proved) => {
                return Err(source.moved_elsewhere(&seal));
            }
            None if !is_ours || arrival.is_import || (arrival.is_open && can_be_sealed) => {
                vacancy?;
                bail!(Conflict, "{name} is taken by a move from {}; {NAME_ANOTHER}", arrival.from);
            }
            _ if arrival.region != region => bail!(
                Conflict,
                "the move to {name} was begun {}, and that cannot change; run it as it was begun",
                arrival
                    .region
                    .map_or("without `--region`".into(), |r| format!("with `--region {r}`"))
            ),
            _ => {}
        }
        Ok(Self { store, url: name, arrival })
    }

    /// The source's id. If that has none, it is derived from the move, so that every process
    /// chooses the same.
    fn token(&self) -> String {
        self.arrival.token.clone().unwrap_or_else(|| format!("{:016x}", self.arrival.id))
    }

    /// Keeps the first release out, and gives the store the identity of the source.
    pub fn prepare(&self) -> Result<()> {
        let Self { store, arrival, .. } = self;
        store.set_format(FORMAT)?;
        let (token, region) = (self.token(), arrival.region);
        let ours = Identity { token, store: store.describe(), region, ..Identity::default() };
        Identity::update(store, move |found| {
            let is_ours = found.is_some_and(|it| it.token == ours.token && it.region == region);
            (!is_ours).then(|| ours.clone())
        })
    }

    pub fn is_open(&self) -> Result<bool> {
        // Another arrival replaces this one only after it has opened.
        let (standing, _) = Standing::read(&self.store)?;
        match standing.arrival {
            Some(found) => Ok(found.is_open || found.id != self.arrival.id),
            None => bail!(Store, "{} was emptied while it was being filled", self.store.describe()),
        }
    }

    /// Lets the store grant. `legacy` is what the old one knew of lost writes.
    pub fn open(&self, legacy: Standing) -> Result<()> {
        self.change_while_closed(move |standing| standing.inherit(&legacy))?;
        if !self.arrival.is_import {
            home::record_in(&self.store, &self.store)?;
        }
        if self.due_format()? == PLAIN_FORMAT {
            self.store.set_format(PLAIN_FORMAT)?;
        }
        self.change_while_closed(|standing| {
            standing.arrival.iter_mut().for_each(|arrival| arrival.is_open = true);
        })?;
        // The change is not made if the arrival has gone, and that is an error.
        self.is_open().map(drop)
    }

    fn change_while_closed(
        &self,
        change: impl Fn(&mut Standing) + Send + Sync + 'static,
    ) -> Result<()> {
        let id = self.arrival.id;
        Standing::update(&self.store, move |standing| {
            if standing.arrival.as_ref().is_some_and(|found| found.id == id && !found.is_open) {
                change(standing);
            }
            Ok(())
        })
    }

    /// Gives an open store the format that it should have. A format is not written by
    /// compare-and-swap, so a process that was frozen can have set it late.
    pub fn settle_format(&self) -> Result<()> {
        let mut format = self.store.format()?;
        loop {
            match self.due_format()? {
                wanted if wanted == format => return Ok(()),
                wanted => format = self.store.set_format(wanted).map(|()| wanted)?,
            }
        }
    }

    fn due_format(&self) -> Result<i64> {
        Standing::due_format(&self.store, self.arrival.region)
    }

    pub fn outcome(&self, copied: Option<u64>) -> Result<Moved> {
        Ok(Moved {
            store: self.url.clone(),
            id: Identity::establish(&self.store)?.token,
            copied,
            is_marked: Standing::read(&self.store)?.0.lost.is_some(),
            had_window_store: false,
        })
    }
}

const NAME_ANOTHER: &str = "name an empty store with `--to`";

/// Refuses a store that is one of the source's, or that holds anything more than an identity.
fn check_vacant(store: &Store, source: &Source) -> Result<()> {
    let (name, token) = (store.describe(), Identity::read(store)?.map(|it| it.token));
    let (standing, _) = Standing::read(store)?;
    let is_being_filled = standing.arrival.as_ref().is_some_and(|arrival| !arrival.is_open);
    for old in source.stores().filter(|_| token.is_some() && !is_being_filled) {
        if Identity::read(old)?.map(|identity| identity.token) == token {
            bail!(
                Conflict,
                "{name} is the store that is to be moved, or a copy or a forerunner of it; \
                 {NAME_ANOTHER}"
            );
        }
    }
    let mut is_vacant = Standing { arrival: None, ..standing } == Standing::default()
        && is_unused(store)?
        && Identity::of_window_store(store)?.is_none();
    for part in Part::all(store)? {
        if let (true, Part::Records(group)) = (is_vacant, part) {
            is_vacant = is_empty(|cursor| store.record_page(&group, cursor))?;
        }
    }
    if !is_vacant && !is_being_filled {
        bail!(Conflict, "{name} has been used, and two stores cannot be joined; {NAME_ANOTHER}");
    }
    if let Some(until) = live_until(store)?.filter(|&until| until > SystemClock.wall()) {
        bail!(
            Conflict,
            "a node is running on {name}, and could issue from it while it is empty; stop that \
             node, and run this again after {until}"
        );
    }
    Ok(())
}
