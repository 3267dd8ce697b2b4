//! Who is making a change, and whether a raise needs their confirmation.

use std::sync::Arc;

use nivis_core::Result;
use nivis_core::range::check_leap;

use crate::Nivis;

/// Who the change log says that a change came from.
#[derive(Clone, Debug)]
pub struct Actor {
    /// See [`Change::by`](super::Change::by).
    pub by: String,
    /// See [`Change::via`](super::Change::via).
    pub via: &'static str,
    /// See [`Change::from`](super::Change::from).
    pub from: Option<String>,
    /// How to confirm a raise that leaves a counter few values. With `None` it counts as confirmed.
    pub to_confirm: Option<&'static str>,
}

impl Actor {
    /// The user who runs this process, on this host.
    pub fn local(via: &'static str) -> Self {
        let read = |name| std::env::var(name).ok().filter(|user| !user.is_empty());
        let user = ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(read);
        let by = match (read("SUDO_USER"), user.unwrap_or_else(|| "unknown".to_owned())) {
            (Some(person), user) if person != user => format!("{person} as {user}"),
            (_, user) => user,
        };
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        Self { by, via, from: Some(host), to_confirm: None }
    }
}

impl Nivis {
    /// A clone whose changes are [recorded](Self::changes) as made by `name`. Otherwise they are
    /// recorded under the user who runs the program.
    #[must_use]
    pub fn acting_as(&self, name: &str) -> Self {
        self.acting(Actor { by: name.to_owned(), ..self.actor() })
    }

    /// A clone whose changes are those of `actor`.
    #[doc(hidden)]
    #[must_use]
    pub fn acting(&self, actor: Actor) -> Self {
        Self { actor: Some(Arc::new(actor)), ..self.clone() }
    }

    /// The same for the caller that one call names, unless this has an actor already.
    pub(in crate::registry) fn acting_for(&self, caller: Option<&str>) -> Self {
        caller
            .filter(|_| self.actor.is_none())
            .map_or_else(|| self.clone(), |it| self.acting_as(it))
    }

    pub(super) fn actor(&self) -> Actor {
        self.actor.as_deref().cloned().unwrap_or_else(|| Actor::local("library"))
    }

    /// Refuses to take `what` from one value `to` another, if that is most of the way to its `end` and
    /// has not been confirmed.
    pub(in crate::registry) fn check_confirmed(
        &self,
        what: &str,
        (from, to): (i64, i64),
        end: i64,
    ) -> Result<()> {
        let remedy = self.actor.as_ref().and_then(|actor| actor.to_confirm);
        remedy.map_or(Ok(()), |remedy| check_leap(what, (from, to), end, remedy))
    }
}
