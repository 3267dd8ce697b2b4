//! Reading ledgers, and making their numbers void.

use std::time::Duration;

use nivis::internal::bail;
use nivis::{Details, LedgerEntry, LedgerPage, LedgerQuery, Result};

use super::{Caller, Need, Refusal};

/// Some clients close their end as soon as they have asked, and still read the reply. A call that is
/// this quick serves them.
const GRACE: Duration = Duration::from_millis(100);

/// Runs `issue`, and drops it if its client has gone.
pub(super) async fn unless(
    has_gone: impl Future<Output = ()>,
    issue: impl Future<Output = Result<()>>,
) -> Result<()> {
    let given_up = async {
        tokio::time::sleep(GRACE).await;
        has_gone.await;
    };
    tokio::select! {
        biased;
        () = given_up => bail!(
            Timeout,
            "the client closed its end before the ledger was written; keep it open, and ask again \
             with the same request id"
        ),
        issued = issue => issued,
    }
}

impl Caller {
    /// Whether the generator `name` takes request ids. It is started if need be.
    pub(crate) async fn has_ledger(&mut self, name: &str) -> Result<bool, Refusal> {
        self.require(Need::Issue(name))?;
        let found = self.generator(name).await.map(nivis::Generator::has_ledger);
        found.map_err(|error| self.refused(error))
    }

    pub(crate) async fn ledger_page(
        &self,
        name: String,
        query: LedgerQuery,
    ) -> Result<LedgerPage, Refusal> {
        self.require(Need::Status)?;
        self.require(Need::Know(&name))?;
        self.ask(Need::Status, move |nivis| nivis.ledger(&name)?.page(&query)).await
    }

    pub(crate) async fn void(
        &self,
        name: String,
        (number, key): (String, Option<String>),
        reason: String,
    ) -> Result<LedgerEntry, Refusal> {
        self.require(Need::Admin).and_then(|()| self.require(Need::Know(&name)))?;
        let (caller, actor) = (self.name().to_owned(), self.actor(false));
        self.ask(Need::Admin, move |nivis| {
            let details = Details::new().key(key.as_deref()).caller(caller.as_str());
            nivis.acting(actor).ledger(&name)?.void(&number, &reason, details)
        })
        .await
    }
}
