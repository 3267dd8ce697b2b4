//! Refusing stores that cannot be trusted to keep a grant.

use nivis_core::{Result, bail};

use crate::store::{Finding, Severity, Store};

/// Refuses a store that cannot do its job, or may forget what it acknowledged. Of a store and its
/// witness, only one has to be durable. That one is held to the same standard on each connection that
/// it makes later.
pub(super) fn check(store: &Store, witness: Option<&Store>, allows_lossy: bool) -> Result<()> {
    let inspect = |store| Ok((store, Store::inspect(store)?));
    let all = witness.into_iter().chain([store]).map(inspect).collect::<Result<Vec<_>>>()?;
    let is_lossy = |finding: &Finding| finding.severity == Severity::Lossy;
    let durable = all.iter().find(|(_, findings)| !findings.iter().any(is_lossy)).map(|it| it.0);
    for (store, findings) in all.iter().rev() {
        for Finding { severity, message } in findings {
            let name = store.describe();
            match (severity, durable) {
                (Severity::Ok, _) => {}
                (Severity::Failure, _) => bail!(Store, "{name} cannot be used: {message}"),
                (Severity::Lossy, Some(durable)) => tracing::warn!(
                    "{name} may forget what it acknowledged, which {} makes up for: {message}",
                    durable.describe()
                ),
                (Severity::Lossy, None) if !allows_lossy => bail!(
                    Store,
                    "{name} may forget what it acknowledged, which would repeat IDs: {message} \
                     (a durable `witness` makes up for that, and `allow_lossy_store = true` \
                     accepts the risk)"
                ),
                _ => tracing::warn!("{name}: {message}"),
            }
        }
    }
    durable.filter(|_| !allows_lossy).inspect(|durable| durable.demand_durable());
    Ok(())
}
