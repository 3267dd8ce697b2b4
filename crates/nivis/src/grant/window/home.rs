//! Records in the main store where windows are kept, so that no worker id is claimed in two places.
//!
//! A store is known by a random token that it holds, since its address proves nothing: two hosts
//! can each have a store at one address, and one store can move.

use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use crate::host::random;
use crate::store::{Store, Stores};

const GROUP: &str = "meta";
/// In the window store: its token.
const IDENTITY: &str = "identity";
/// In the main store: the window store's token.
const WINDOWS: &str = "windows";

#[derive(Serialize, Deserialize)]
struct Home {
    token: String,
    /// For messages.
    store: String,
}

impl Home {
    fn of(windows: &Store) -> Result<Self> {
        let fresh = Self { token: format!("{:016x}", random()?), store: windows.describe() };
        let kept = windows.write_once(GROUP, IDENTITY, &record::encode(&fresh))?;
        Ok(Self { token: record::decode::<Self>(&kept)?.token, ..fresh })
    }
}

/// Refuses to keep windows anywhere but where the other nodes of the main store keep theirs.
pub(crate) fn record(stores: &Stores) -> Result<()> {
    let main = stores.main()?;
    if !main.keeps_records() && stores.has_window_store() {
        tracing::warn!(
            "{} has no table for records, so nothing checks that every node has the same \
             `window_store`; apply `nivis schema`",
            main.describe()
        );
        return Ok(());
    }
    let ours = Home::of(&stores.windows()?)?;
    let recorded: Home =
        record::decode(&main.write_once(GROUP, WINDOWS, &record::encode(&ours))?)?;
    if recorded.token != ours.token {
        bail!(
            Conflict,
            "this node's window store, {}, is not the one that others have used, {}, or has been \
             emptied, so two nodes could hold one worker id; give every node the same \
             `window_store`, or stop them all, let a window pass, and run \
             `nivis workers --adopt-window-store`",
            ours.store,
            recorded.store
        );
    }
    Ok(())
}

/// Makes this node's window store the one that all nodes must use.
pub(crate) fn adopt(stores: &Stores) -> Result<()> {
    let (main, ours) = (stores.main()?, Home::of(&stores.windows()?)?);
    let recorded = main.read(GROUP, WINDOWS)?;
    recorded.as_deref().map(record::decode::<Home>).transpose()?;
    if !main.swap(GROUP, WINDOWS, recorded.as_deref(), &record::encode(&ours))? {
        bail!(Conflict, "another node recorded its window store meanwhile; stop it first");
    }
    Ok(())
}
