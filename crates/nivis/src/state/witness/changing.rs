//! Parting a store from its witness, and handing the witness on when the store moves.

use nivis_core::Result;

use super::agreeing::ordered_generation;
use super::head::address;
use super::{Head, HeadState, Role, tally};
use crate::state::{Identity, Seal, Standing};
use crate::store::Store;

/// Lets `store` grant alone. `witness` is told, if it can be reached. Says whether there was one.
pub(crate) fn remove(store: &Store, witness: Option<&Store>, role: Role) -> Result<bool> {
    let had_one = Standing::read(store)?.0.witness.is_some();
    Standing::update(store, |standing| {
        if standing.witness.take().is_some() {
            standing.generation = ordered_generation(standing.generation);
        }
        Ok(())
    })?;
    let Some(identity) = Identity::read(store)? else { return Ok(had_one) };
    store.set_format(Standing::due_format(store, identity.region)?)?;
    witness.map(|witness| retire(witness, role, identity.token)).transpose()?;
    Ok(had_one)
}

fn retire(witness: &Store, role: Role, id: String) -> Result<()> {
    Head::update(witness, role, move |head| {
        if head.identity.token == id {
            head.state = HeadState::Removed;
        }
    })
}

/// Makes the witness of the sealed stores `old` and `old_windows` that of `new`, which is not open yet.
pub(crate) fn follow_move(
    (old, old_windows): (&Store, Option<&Store>),
    new: &Store,
    witness: Option<&Store>,
) -> Result<()> {
    let Standing { witness: Some(pact), generation, seal, .. } = Standing::read(old)?.0 else {
        return Ok(());
    };
    if let Some(witness) = witness {
        let (token, seal, at): (_, Option<Seal>, _) = (pact.token.clone(), seal, address(new));
        Head::update(witness, Role::Main, move |head| {
            // A process that was frozen may come after the next move.
            let is_later = head.seal.as_ref().map(|it| it.at) <= seal.as_ref().map(|it| it.at);
            if head.token == token && is_later {
                (head.seal, head.store) = (seal.clone(), at.clone());
            }
        })?;
        if let Some(identity) = old_windows.map(Identity::read).transpose()?.flatten() {
            retire(witness, Role::Windows, identity.token)?;
        }
    }
    tally::carry(old, new)?;
    Standing::update(new, move |standing| {
        if standing.generation < generation {
            (standing.witness, standing.generation) = (Some(pact.clone()), generation);
        }
        Ok(())
    })
}
