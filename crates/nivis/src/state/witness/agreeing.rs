//! Making a store and a witness name each other, or refusing them.
//!
//! 1. A witness is *begun* with a new token, and is `filling`. The store's standing then names it,
//!    which stops every node at its next write. Only after that is it filled and made `ready`, so
//!    it misses nothing that was granted without it.
//! 2. The end with the higher generation is the later one. A store that names an earlier witness
//!    than the one at hand has lost writes.
//! 3. A witness that the store does not name is begun afresh only at the address that the store
//!    names, or on an operator's order. One that was replaced therefore stays out, and the first node
//!    that it refuses retires it, so that it rebuilds nothing either.
//! 4. Every step can be cut off, and is finished by whichever node comes next.

use nivis_core::{Result, bail, error};

use super::head::address;
use super::levelling::Grace;
use super::{Head, HeadState, Pact, Pair, Role};
use crate::host::clock::{Clock, SystemClock};
use crate::host::random;
use crate::host::wait::lock;
use crate::state::standing::has_reset;
use crate::state::{Identity, Standing, is_unused};
use crate::store::{FORMAT, has_counters};

/// Agreeing takes four steps at most, unless other nodes are at the same work.
const MAX_STEPS: u32 = 16;

/// How far the caller may change which witness a store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Only a store that was never used is given one.
    Serve,
    /// Any store that has none is given one. `writers_stopped` is the operator's word that no node
    /// of the first release runs.
    Add { writers_stopped: bool },
    /// It takes the place of any other.
    Replace,
}

/// What a process last agreed on.
pub(super) struct Agreed {
    id: String,
    pact: Pact,
}

/// The generation of a change that an operator orders. Taken from the clock, it stays above those of
/// an earlier witness, which rise only by one when nodes begin it afresh.
pub(super) fn ordered_generation(above: u64) -> u64 {
    SystemClock.wall().0.unsigned_abs().max(above + 1)
}

/// What both ends hold at one moment.
#[derive(PartialEq)]
struct Found {
    head: Option<Head>,
    identity: Option<Identity>,
    standing: Standing,
}

impl Pair {
    /// Brings both ends to name each other, rebuilding either if it must.
    pub fn agree(&self, intent: Intent) -> Result<Pact> {
        let mut known = lock(&self.agreed);
        let mut found = self.find()?;
        for _ in 0..MAX_STEPS {
            let step = self.step(&found, known.as_ref(), intent);
            if let Ok(Some(pact)) = step {
                *known = found.identity.map(|it| Agreed { id: it.token, pact: pact.clone() });
                *lock(&self.pact) = Some(pact.clone());
                return Ok(pact);
            }
            *lock(&self.pact) = None;
            let again = self.find()?;
            // A refusal may rest on two readings between which another node took a step.
            if again == found {
                step?;
            }
            found = again;
        }
        bail!(Unavailable, "the witness {} keeps changing; try again", self.witness.describe())
    }

    fn find(&self) -> Result<Found> {
        if let Some(store) = [&self.store, &self.witness].into_iter().find(|it| !it.keeps_records())
        {
            bail!(
                Store,
                "a witness needs a table for records at both ends, which {} lacks; apply \
                 `nivis schema`",
                store.describe()
            );
        }
        let head = Head::read(&self.witness, self.role)?;
        let identity = match &head {
            Some(head) => head.identity_of(&self.store)?,
            None => Identity::read(&self.store)?,
        };
        Ok(Found { head, identity, standing: Standing::read(&self.store)?.0 })
    }

    /// Gives the pact if the two agree, and otherwise takes one step towards that.
    fn step(&self, found: &Found, known: Option<&Agreed>, intent: Intent) -> Result<Option<Pact>> {
        let Found { head, identity, standing } = found;
        let head =
            head.as_ref().filter(|head| !self.is_of_a_former_window_store(head, found, known));
        head.map(|head| self.check_head(head, found)).transpose()?;
        match head.filter(|head| head.state != HeadState::Removed) {
            Some(head) if identity.is_none() => self.restore_identity(head, known)?,
            Some(head) if standing.witness.as_ref().is_some_and(|it| it.token == head.token) => {
                if head.state == HeadState::Ready {
                    self.copy_facts()?;
                    if known.is_none() {
                        self.note_addresses(&head.token)?;
                    }
                    return Ok(standing.witness.clone());
                }
                self.level(Grace::None)?;
                let token = head.token.clone();
                Head::update(&self.witness, self.role, move |head| {
                    if head.token == token && head.state == HeadState::Filling {
                        head.state = HeadState::Ready;
                    }
                })?;
            }
            Some(head) if head.generation > standing.generation => {
                if head.state == HeadState::Ready {
                    self.level(Grace::None)?;
                }
                self.name(head)?;
            }
            superseded => {
                if let Err(refusal) = self.check_may_begin(found, known, intent) {
                    if let Some(old) = superseded.filter(|it| it.generation < standing.generation) {
                        let retired = Head { state: HeadState::Removed, ..old.clone() };
                        retired.replace(&self.witness, self.role, Some(old.clone()))?;
                    }
                    return Err(refusal);
                }
                self.begin(found, intent)?;
            }
        }
        Ok(None)
    }

    /// The main store's head shows whose witness it is, and its window store may change.
    fn is_of_a_former_window_store(
        &self,
        head: &Head,
        found: &Found,
        known: Option<&Agreed>,
    ) -> bool {
        let ours = found.identity.as_ref().map(|identity| &identity.token);
        let ids = [ours, self.wanted_id.as_ref(), known.map(|known| &known.id)];
        self.role == Role::Windows && !ids.contains(&Some(&head.identity.token))
    }

    /// Records how this process reaches both ends, so that either is known again once it is empty.
    fn note_addresses(&self, token: &str) -> Result<()> {
        let (token, at, store) = (token.to_owned(), address(&self.witness), address(&self.store));
        let ours = token.clone();
        Standing::update(&self.store, move |standing| {
            standing
                .witness
                .iter_mut()
                .filter(|it| it.token == ours)
                .for_each(|it| it.at = at.clone());
            Ok(())
        })?;
        Head::update(&self.witness, self.role, move |head| {
            // A move may have given it the address of its target since this process looked.
            if head.token == token && head.seal.is_none() {
                head.store.clone_from(&store);
            }
        })
    }

    /// Refuses the witness of another store, and of one that has taken this one's place.
    fn check_head(&self, head: &Head, Found { identity, standing, .. }: &Found) -> Result<()> {
        if let Some(seal) = &head.seal
            && standing.arrival.as_ref().is_none_or(|arrival| arrival.id != seal.id)
            && address(&self.store) != head.store
        {
            return Err(seal.refusal(&self.store));
        }
        let (name, id) = (self.witness.describe(), &head.identity.token);
        match identity {
            Some(identity) if identity.token == *id => Ok(()),
            None if head.state != HeadState::Removed => Ok(()),
            None => bail!(
                Conflict,
                "{} is empty, and {name} was given up as the witness of {}, so it lacks the latest \
                 grants; correct the store's URL or `witness` or, if the store was emptied and has \
                 no witness, remove `witness` and run `nivis store recover`",
                self.store.describe(),
                head.store
            ),
            _ => bail!(
                Conflict,
                "{name} is the witness of {}, which has the id {id}, and {} is another store; \
                 correct `witness` or the store's URL, since each store needs a witness of its own",
                head.store,
                self.store.describe()
            ),
        }
    }

    fn restore_identity(&self, head: &Head, known: Option<&Agreed>) -> Result<()> {
        let (store, witness) = (self.store.describe(), self.witness.describe());
        let id = &head.identity.token;
        if head.state == HeadState::Filling {
            bail!(
                Conflict,
                "{store} was emptied before its witness {witness} had been filled, so IDs would \
                 repeat; set store_id = \"{id}\", and run `nivis store recover`"
            );
        }
        let is_meant = match self.role {
            Role::Main => self.wanted_id.as_ref() == Some(id),
            Role::Windows => address(&self.store) == head.store,
        };
        match self.role {
            _ if is_meant || known.is_some_and(|known| known.id == *id) => {}
            Role::Main => bail!(
                Conflict,
                "{store} is empty, and {witness} is the witness of {}; correct the store's URL or, \
                 if that store was emptied, set store_id = \"{id}\" to have it rebuilt",
                head.store
            ),
            Role::Windows => bail!(
                Conflict,
                "the window store {store} is empty, and {witness} is the witness of {}; correct \
                 `window_store`",
                head.store
            ),
        }
        self.store.set_format(FORMAT)?;
        let ours = head.identity.clone();
        Identity::update(&self.store, move |found| {
            found.is_none_or(|found| found.is_unclaimed).then(|| ours.clone())
        })
    }

    /// Makes the standing name `head`, unless it names a later one.
    fn name(&self, head: &Head) -> Result<()> {
        let pact = Pact { token: head.token.clone(), at: address(&self.witness) };
        let generation = head.generation;
        self.store.set_format(FORMAT)?;
        Standing::update(&self.store, move |standing| {
            if standing.generation < generation {
                (standing.witness, standing.generation) = (Some(pact.clone()), generation);
            }
            Ok(())
        })
    }

    fn check_may_begin(&self, found: &Found, known: Option<&Agreed>, intent: Intent) -> Result<()> {
        let Found { head, identity, standing } = found;
        let (store, witness) = (self.store.describe(), self.witness.describe());
        let is_named = |pact: &Pact| head.as_ref().is_some_and(|head| head.token == pact.token);
        let ours = identity.as_ref().map(|identity| &identity.token);
        if self.role == Role::Windows && self.wanted_id.is_some() && ours != self.wanted_id.as_ref()
        {
            bail!(
                Conflict,
                "{store} is not the window store that nodes have used, or has been emptied together \
                 with its witness; correct `window_store`, or run `nivis workers \
                 --adopt-window-store`"
            );
        }
        match (&standing.witness, intent) {
            (Some(_), Intent::Replace) => Ok(()),
            (Some(pact), _) if is_named(pact) => bail!(
                Conflict,
                "{store} has gone back to before its witness {witness} was given up, and neither \
                 knows what was granted since; set `witness` to the one that took its place or, if \
                 none did, remove `witness`, and run `nivis store sync --remove` and then `nivis \
                 store recover`"
            ),
            (Some(pact), _) if pact.at == address(&self.witness) => Ok(()),
            (Some(pact), _) if known.is_some_and(|known| known.pact == *pact) => Ok(()),
            (Some(pact), _) => bail!(
                Conflict,
                "the witness of {store} is {}, and this node has {witness}; correct `witness` or, \
                 to change the witness for every node, run `nivis store sync --replace`",
                pact.at
            ),
            (None, _) if standing.lost.is_some() => standing.mark(&self.store).map_or(Ok(()), Err),
            (None, _) if known.is_none() && standing.generation == 0 && is_unused(&self.store)? => {
                Ok(())
            }
            (None, Intent::Serve) => bail!(
                Conflict,
                "{store} is in use and has no witness, but this node has {witness}; add it with \
                 `nivis store sync`, or remove `witness`"
            ),
            (None, Intent::Add { writers_stopped: true }) => Ok(()),
            (None, _)
                if identity.as_ref().is_some_and(|identity| identity.made_in >= FORMAT)
                    || self.store.format()? >= FORMAT
                        && !standing.has_expiring_keys
                        && !has_reset(&self.store)? =>
            {
                Ok(())
            }
            (None, _) => bail!(
                Conflict,
                "{store} was first used by nivis 0.1.0, whose running nodes would go on without \
                 the witness; upgrade or stop every such node, and add `--writers-stopped`"
            ),
        }
    }

    fn begin(&self, Found { head, standing, .. }: &Found, intent: Intent) -> Result<()> {
        // If both URLs reach one store, the witness now has an identity too.
        let identity = Identity::establish(&self.store)?;
        if Identity::read(&self.witness)?.is_some() || has_counters(&self.witness)? {
            return Err(error!(
                Conflict,
                "{} is itself in use as a store, so it cannot be a witness; name an empty store \
                 on another server",
                self.witness.describe()
            ));
        }
        self.witness.set_format(FORMAT)?;
        Standing::update(&self.witness, |standing| {
            standing.is_witness = true;
            Ok(())
        })?;
        let earlier = head.as_ref().map_or(0, |head| head.generation).max(standing.generation);
        let is_ordered = match intent {
            Intent::Serve => false,
            Intent::Add { .. } => standing.witness.is_none(),
            Intent::Replace => true,
        };
        let new = Head {
            token: format!("{:016x}", random()?),
            generation: if is_ordered { ordered_generation(earlier) } else { earlier + 1 },
            state: HeadState::Filling,
            store: address(&self.store),
            identity,
            windows: None,
            recoveries: Vec::new(),
            floor: None,
            cutoffs: Vec::new(),
            seal: None,
            lost: None,
        };
        new.replace(&self.witness, self.role, head.clone())
    }
}
