//! Listing, making and raising counters.

use nivis::{Counter, CounterStatus, NewCounter, Nivis};

use super::{Caller, Need, Refusal};

impl Caller {
    /// Every counter in the store.
    pub(crate) async fn counters(&self) -> Result<Vec<Counter>, Refusal> {
        self.ask(Need::Status, Nivis::counters).await
    }

    /// The ranges that this node holds, and the store's counters. An operator wants the ranges most
    /// while the store is down, so then the counters are left out and the call still succeeds.
    pub(crate) async fn ranges(&self) -> Result<(Vec<CounterStatus>, Vec<Counter>), Refusal> {
        self.require(Need::Status)?;
        let counters = self.service().blocking(Nivis::counters).await.unwrap_or_default();
        Ok((self.service().nivis.counter_statuses(), counters))
    }

    pub(crate) async fn add_counter(
        &self,
        name: String,
        new: NewCounter,
    ) -> Result<Counter, Refusal> {
        self.ask(Need::Admin, move |nivis| {
            let counter = nivis.add_counter(&name, new)?;
            tracing::info!(name, next = counter.next, "added a counter");
            Ok(counter)
        })
        .await
    }

    pub(crate) async fn raise_counter(
        &self,
        name: String,
        key: Option<String>,
        to: u64,
    ) -> Result<Counter, Refusal> {
        self.ask(Need::Admin, move |nivis| {
            let counter = nivis.raise_counter(&name, key.as_deref(), to)?;
            tracing::info!(name = counter.name, next = counter.next, "raised a counter");
            Ok(counter)
        })
        .await
    }
}
