//! Raising a new region above everything that another region's store granted before it was one.
//!
//! The file is read twice: once to check it, and once to load it. During the second pass the store
//! is closed by an [`Arrival`], as the target of a move is, so a cut-off import grants nothing.

use std::io::{self, Read};

use nivis_core::{Result, bail, error};

use super::contents::Batch;
use super::export::{Header, Reader};
use super::target::Target;
use super::{Moved, Progress, Stage};
use crate::grant::window::home;
use crate::state::groups::{DEFINITIONS, is_workers};
use crate::state::witness::Role;
use crate::state::{Arrival, Identity, Region, Standing, Stores, is_unused};
use crate::store::{Access, Store};
use crate::{Change, Nivis};

/// The most that the generators' definitions in a file may take, since they are all kept in memory.
const MAX_DEFINITION_BYTES: usize = 16 << 20;

impl Nivis {
    /// Imports an exported file, which `open` opens and `name` names in errors.
    #[doc(hidden)]
    pub fn import_store<R: Read>(
        &self,
        name: &str,
        open: impl Fn() -> io::Result<R>,
        progress: Progress<'_>,
    ) -> Result<Moved> {
        let stores = &self.registry.context.stores;
        let read = |stage, take: &mut dyn FnMut(Batch) -> Result<()>| {
            progress(stage, 0);
            let input = open().map_err(|cause| error!(Config, "cannot read it: {cause}"))?;
            let reader = Reader::open(input)?;
            let header = reader.header.clone();
            reader.each_batch(|batch| {
                progress(stage, batch.len());
                take(batch)
            })?;
            Ok::<_, nivis_core::Error>(header)
        };
        let (mut definitions, mut bytes) = (Vec::new(), 0);
        let header = read(Stage::Checking, &mut |batch| {
            if let Batch::Records(group, records) = batch
                && group == DEFINITIONS
            {
                let sizes = records.iter().map(|it| size_of_val(it) + it.key.len() + it.text.len());
                bytes += sizes.sum::<usize>();
                if bytes > MAX_DEFINITION_BYTES {
                    bail!(
                        InvalidInput,
                        "its generators' definitions take over {} MiB; check that it is the file \
                         that `nivis store move --export` wrote",
                        MAX_DEFINITION_BYTES >> 20
                    );
                }
                definitions.extend(records);
            }
            Ok(())
        });
        let header = header.map_err(|cause| cause.context(name))?;
        let (main, windows) = open_peer(stores, &header)?;
        for definition in &definitions {
            if main.read(DEFINITIONS, &definition.key)?.is_some_and(|text| text != definition.text)
            {
                bail!(
                    Conflict,
                    "the generator {:?} has other settings in {} than it had in {}, so their IDs \
                     could collide; import into an empty store, unless IDs from this one are in \
                     use, since an empty one would repeat those",
                    definition.key,
                    main.describe(),
                    header.from
                );
            }
        }
        let target = claim(main, &header)?;
        if target.arrival.is_open {
            return target.outcome(None);
        }
        let aim = format!("above all of {}, now region {}", header.from, header.region);
        let change = Change::of_store("store import").becomes(aim);
        let copied = self.recorded(&target.store, change, |_| {
            let mut copied = 0;
            // A loss during the first pass is made good by the second, and a later one by the witness.
            for _ in 0..if stores.has_witness() { 2 } else { 1 } {
                copied = 0;
                let again = read(Stage::Copying, &mut |batch| {
                    copied += batch.len() as u64;
                    match (&batch, &windows) {
                        (Batch::Records(group, _), Some(windows)) if is_workers(group) => {
                            batch.load(windows)
                        }
                        (Batch::Records(group, _), Some(windows)) if group == DEFINITIONS => {
                            batch.load(windows).and_then(|()| batch.load(&target.store))
                        }
                        _ => batch.load(&target.store),
                    }
                })?;
                if again.id != header.id {
                    bail!(Conflict, "{name} was replaced while it was read; run this again");
                }
                if let Some(windows) = &windows {
                    Standing::raise_floor(windows, header.legacy.floor_for_heir())?;
                }
                stores.level(&target.store, Role::Main)?;
                let is_another =
                    |windows: &&Store| Identity::read(windows) != Identity::read(&target.store);
                windows
                    .iter()
                    .filter(is_another)
                    .try_for_each(|it| stores.level(it, Role::Windows))?;
            }
            target.open(header.legacy.clone()).map(|()| copied)
        })?;
        stores.level(&target.store, Role::Main)?;
        target.outcome(Some(copied))
    }
}

/// The peer's store and any window store, which are made if they are new.
fn open_peer(stores: &Stores, header: &Header) -> Result<(Store, Option<Store>)> {
    let Region { index, count } = header.region;
    match stores.region() {
        Some(ours) if ours.count == count && ours.index != index => {}
        ours => bail!(
            Config,
            "the file is from region {}, and this configuration has {}; import it with a peer's \
             configuration, whose `region` has count = {count} and an index other than {index}",
            header.region,
            ours.map_or("no region".into(), |region| format!("region {region}"))
        ),
    }
    let (main, windows) = stores.unwatched(Access::Write)?;
    let is_resumed = |arrival: Arrival| arrival.is_import && arrival.id == header.id;
    if !Standing::read(&main)?.0.arrival.is_some_and(is_resumed) {
        // As a node would, which checks the stores and records the region.
        stores.admit(true)?;
        home::record(stores)?;
    }
    home::check(&main, windows.as_ref().unwrap_or(&main))?;
    if Identity::establish(&main)?.region != stores.region() {
        bail!(Conflict, "{} is another region's store; correct the store's URL", main.describe());
    }
    Ok((main, windows))
}

/// Closes `store` for this import, unless it has been closed or opened by it already.
fn claim(store: Store, header: &Header) -> Result<Target> {
    let Header { id, from, token, .. } = header.clone();
    let region = Identity::establish(&store)?.region;
    let ours = Arrival { id, from, token, region, is_import: true, is_open: false };
    let is_ours = move |arrival: &Arrival| arrival.is_import && arrival.id == id;
    if !Standing::read(&store)?.0.arrival.as_ref().is_some_and(is_ours) {
        if !is_unused(&store)? {
            tracing::warn!(
                "{} was in use before this import, so it may have repeated IDs of {}; restart its \
                 nodes, which still hold what it granted",
                store.describe(),
                header.from
            );
        }
        Standing::update(&store, move |standing| {
            standing.arrival.take_if(|other| other.is_open && !is_ours(other));
            standing.arrival.get_or_insert_with(|| ours.clone());
            Ok(())
        })?;
    }
    let (standing, _) = Standing::read(&store)?;
    match standing.arrival.clone().filter(is_ours) {
        Some(arrival) => Ok(Target { url: store.describe(), store, arrival }),
        None => Err(standing.closure(&store).unwrap_or_else(|| {
            error!(Unavailable, "another import has just changed {}; try again", store.describe())
        })),
    }
}
