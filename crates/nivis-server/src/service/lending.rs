//! Lending grants to clients that issue IDs themselves.

use std::time::Instant;

use nivis::internal::{bail, excerpt};
use nivis::lending::{Appetite, Stock, Values, Window};
use nivis::{Holder, Result};

use super::{Caller, Need, Refusal};

const MAX_HOST_BYTES: usize = 255;
const MAX_NONCE_BYTES: usize = 64;

/// A request for a grant.
pub(crate) struct Wish {
    /// The kind that the client takes the generator for.
    pub kind: &'static str,
    pub holder: Holder,
    pub nonce: String,
    pub last_id: Option<String>,
    pub appetite: Appetite,
}

/// A request about a window that was lent.
pub(crate) struct Receipt {
    pub handle: String,
    pub turn: u64,
    pub last_id: Option<String>,
}

pub(crate) enum Lent {
    Window(Window),
    Values(Values),
    /// Nothing may be kept, so each ID must be fetched.
    Nothing,
}

impl Caller {
    /// A window if one can be lent, and otherwise values. The stock describes their IDs.
    pub(crate) async fn borrow(
        &mut self,
        name: &str,
        wish: Wish,
    ) -> Result<(Stock, Lent), Refusal> {
        let (started, Wish { kind, holder, nonce, last_id, appetite }) = (Instant::now(), wish);
        let stock = self.stock(name, Some(kind)).await?;
        check_text("host", &holder.host, MAX_HOST_BYTES)
            .and_then(|()| check_text("nonce", &nonce, MAX_NONCE_BYTES))
            .map_err(|cause| self.refused(cause))?;
        if stock.layout().is_some() && self.may_hold_windows() {
            let (to, lender, who) = (self.borrower().clone(), stock.clone(), holder.to_string());
            let claim = move |_: &_| lender.claim(&to, holder, &nonce, last_id.as_deref());
            if let Some(window) = self.ask(Need::Borrow(name), claim).await? {
                let (generator, client) = (name, &self.borrower().client);
                tracing::info!(generator, client, "lent worker {} to {who}", window.worker);
                return Ok((stock, Lent::Window(window)));
            }
        }
        let lent = async {
            let at = self.find(name).await?;
            let Some(count) = stock.portion(appetite, self.most_to_lend(&stock, started)) else {
                return Ok((at, None));
            };
            let spent = self.service().spend(self.role(), count, started)?;
            let values = self.service().queued(stock.values(count)).await;
            Ok((at, Some(values.inspect_err(|_| spent.refund())?)))
        };
        let lent: Result<(usize, Option<Values>), Refusal> = lent.await;
        let runs = lent.iter().flat_map(|(_, values)| values).flat_map(|values| &values.runs);
        let count = runs.map(|run| run.count).sum();
        Ok((stock, self.record(started, count, lent)?.map_or(Lent::Nothing, Lent::Values)))
    }

    /// No server can count the IDs that are made in a window, so a client with a rate gets none.
    fn may_hold_windows(&self) -> bool {
        self.service().allowance(self.role()).is_none()
    }

    /// Of an allowance, half is left for the client's other processes. IDs that hold a time are
    /// dropped after a second, so no more of them are lent than come back in that time.
    fn most_to_lend(&self, stock: &Stock, now: Instant) -> usize {
        let Some(allowance) = self.service().allowance(self.role()) else {
            return self.max_count();
        };
        let (rate, half) = (allowance.rate, allowance.left(now) / 2);
        let most =
            if stock.layout().is_some() { half.min(rate.count / rate.seconds) } else { half };
        (most as usize).clamp(1, self.max_count())
    }

    pub(crate) async fn renew(
        &mut self,
        name: &str,
        Receipt { handle, turn, last_id }: Receipt,
    ) -> Result<(Stock, Lent), Refusal> {
        let stock = self.stock(name, None).await?;
        if !self.may_hold_windows() {
            return Err(self.refused(Refusal::StaleGrant));
        }
        let (to, lender) = (self.borrower().clone(), stock.clone());
        let renew =
            move |_: &_| lender.renew(&to, lender.receipt(&handle, turn, last_id.as_deref())?);
        let window = self.ask(Need::Borrow(name), renew).await?;
        Ok((stock, Lent::Window(window.ok_or_else(|| self.refused(Refusal::StaleGrant))?)))
    }

    pub(crate) async fn release(
        &mut self,
        name: &str,
        Receipt { handle, turn, last_id }: Receipt,
    ) -> Result<(), Refusal> {
        let (stock, to) = (self.stock(name, None).await?, self.borrower().clone());
        let release =
            move |_: &_| stock.release(&to, stock.receipt(&handle, turn, last_id.as_deref())?);
        let is_released = self.ask(Need::Borrow(name), release).await?;
        if is_released { Ok(()) } else { Err(self.refused(Refusal::StaleGrant)) }
    }

    async fn stock(&mut self, name: &str, expected: Option<&str>) -> Result<Stock, Refusal> {
        self.require(Need::Borrow(name))?;
        let stock = self.generator(name).await.and_then(|generator| {
            let (stock, kind) = (generator.stock()?, generator.kind());
            if let Some(expected) = expected.filter(|expected| *expected != kind) {
                bail!(
                    InvalidInput,
                    "generator {name:?} is a {kind}, not a {expected}; ask for it as a {kind}"
                );
            }
            Ok(stock)
        });
        stock.map_err(|cause| self.refused(cause))
    }
}

fn check_text(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    if !(1..=max_bytes).contains(&text.len()) || text.contains(char::is_control) {
        let text = excerpt(text);
        bail!(
            InvalidInput,
            "{field} {text} does not fit; use 1 to {max_bytes} bytes of plain text"
        );
    }
    Ok(())
}
