//! Records in the main store where windows are kept, so that no worker id is claimed in two places.

use nivis_core::{Result, bail, record};

use crate::state::{Identity, META, Stores};
use crate::store::Store;

/// In the main store: the window store's identity.
const WINDOWS: &str = "windows";

fn identity_of(windows: &Store) -> Result<Identity> {
    Ok(Identity { store: windows.describe(), ..Identity::establish(windows)? })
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
    let ours = identity_of(&stores.windows()?)?;
    let recorded: Identity =
        record::decode(&main.write_once(META, WINDOWS, &record::encode(&ours))?)?;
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
    let (main, ours) = (stores.main()?, identity_of(&stores.windows()?)?);
    let recorded = main.read(META, WINDOWS)?;
    recorded.as_deref().map(record::decode::<Identity>).transpose()?;
    if !main.swap(META, WINDOWS, recorded.as_deref(), &record::encode(&ours))? {
        bail!(Conflict, "another node recorded its window store meanwhile; stop it first");
    }
    Ok(())
}
