//! Making and raising counters.

use nivis::{Counter, NewCounter};

use super::{Caller, Need, Refusal};

impl Caller {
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
