//! Changing counters, and reading the log of such changes.

use std::sync::Arc;

use nivis::internal::excerpt;
use nivis::{Actor, ChangePage, ChangeQuery, CounterKind, Details, Nivis, Result};

use super::{Caller, Need, Protocol, Refusal};

impl Caller {
    /// Who the change log says that it is. Over the Redis protocol only keys are raised, which
    /// `keys` confirms.
    pub(super) fn actor(&self, is_confirmed: bool) -> Actor {
        Actor {
            by: self.name().to_owned(),
            via: if self.protocol() == Protocol::Resp { "resp" } else { "http" },
            from: self.peer().map(|address| address.to_canonical().to_string()),
            to_confirm: (!is_confirmed).then_some(r#"add "confirm":true to the body"#),
        }
    }

    /// Does `act` to the counter `name`, as this caller, if it is an admin and the counter is its own.
    pub(crate) async fn change_counter<T: Send + 'static>(
        &self,
        (name, key): (&str, Option<&str>),
        is_confirmed: bool,
        act: impl FnOnce(&Nivis, &str) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.require(Need::Admin)?;
        self.require_counter(name, Details::new().key(key))?;
        let (actor, name) = (self.actor(is_confirmed), name.to_owned());
        self.ask(Need::Admin, move |nivis| act(&nivis.acting(actor), &name)).await
    }

    /// A serial's counter belongs to the generators that print it, whatever its own name begins with.
    fn require_counter(&self, name: &str, details: Details<'_>) -> Result<(), Refusal> {
        let nivis = &self.service().nivis;
        let is_its_alone = if self.sees_all() || !nivis.is_serial_counter(name) {
            self.require(Need::Know(name))?;
            !self.overlaps(name).any(|other| nivis.leads_to(name, details, other))
        } else {
            let owners = nivis.counter_owners(CounterKind::Serial, name);
            !owners.is_empty() && owners.iter().all(|owner| self.sees(owner))
        };
        if is_its_alone {
            return Ok(());
        }
        Err(self.refused(Refusal::Forbidden(format!(
            "{} names a counter that is not client {}'s alone; ask an admin of all generators",
            excerpt(name),
            self.name()
        ))))
    }

    fn sees_any(&self, names: &[String]) -> bool {
        self.sees_all() || names.iter().any(|name| self.sees(name))
    }

    /// The changes to its own generators. Those to the whole store are for a caller who sees them all.
    pub(crate) async fn changes(
        self: Arc<Self>,
        query: ChangeQuery,
    ) -> Result<ChangePage, Refusal> {
        let caller = Arc::clone(&self);
        let list = move |nivis: &Nivis| nivis.changes_where(&query, |it| caller.sees_any(it));
        self.ask(Need::Status, list).await
    }
}
