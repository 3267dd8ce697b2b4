//! One counter in one store: makes the calls that a machine asks for, and words its refusals.

use nivis_core::range::{MAX_WAITERS, Mark, Refusal, Reply, Request};
use nivis_core::{Error, Result, error};

use super::{CounterKind, Plan, records};
use crate::store::Store;

pub(crate) struct Stored {
    pub store: Store,
    pub kind: CounterKind,
    pub name: String,
    pub plan: Plan,
}

impl Stored {
    pub(super) fn call(&self, request: Request) -> Result<Reply> {
        let Self { store, name, plan, .. } = self;
        let kind = self.kind;
        Ok(match request {
            Request::Read => {
                let mark = records::mark(store, kind, name)?;
                Reply::Read(mark, store.counter(kind, name)?)
            }
            Request::Create => {
                store.create_counter(kind, name, plan.start, plan.step)?;
                Reply::Written
            }
            Request::Advance(by) => Reply::Advanced(store.advance(kind, name, by)?),
            Request::Report { seen, replacing } => {
                records::update_mark(store, kind, name, move |mark| {
                    Ok((mark == replacing).then_some(Mark::Fallen { seen }))
                })?;
                Reply::Written
            }
        })
    }

    pub(super) fn explain(&self, refusal: Refusal) -> Error {
        let (name, last) = (&self.name, self.plan.rules.end - 1);
        match refusal {
            Refusal::Fallen { seen } => {
                let how = if self.store.keeps_records() {
                    "`nivis counter raise`"
                } else {
                    "`nivis counter raise`, and restart this node"
                };
                error!(
                    Conflict,
                    "counter {name:?} fell or vanished in {} after values below {seen} were \
                     granted, and would repeat them; other nodes may have gone higher, so raise \
                     it well above the highest ID in use, and to at least {seen}, with {how}",
                    self.store.describe()
                )
            }
            Refusal::Full { asked, left } if self.kind == CounterKind::Serial => error!(
                Exhausted,
                "period full: {name} ends at {last} and has room for {left} more, not {asked}; \
                 wait for the next period, or use a pattern with a wider {{seq}}"
            ),
            Refusal::Full { asked, left } => error!(
                Exhausted,
                "counter {name:?} ends at {last} and has room for {left} more, not {asked}; \
                 start a new counter"
            ),
            Refusal::Missing => error!(
                NotFound,
                "counter {name:?} is not in the store; make it with `nivis counter add`"
            ),
            Refusal::Crowded => error!(
                Overloaded,
                "{MAX_WAITERS} callers are already waiting for counter {name:?}; try again"
            ),
            Refusal::Failed(cause) => cause.context(format_args!("counter {name:?}")),
        }
    }
}
