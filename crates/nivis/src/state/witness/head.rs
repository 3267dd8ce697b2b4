//! The two records by which a store and its witness name each other.

use nivis_core::time::UnixMs;
use nivis_core::{Result, record};
use serde::{Deserialize, Serialize};

use super::End;
use crate::state::{Cutoff, Identity, Recovery, Seal, is_unused};
use crate::store::Store;

const GROUP: &str = "witness";

/// Which store of a configuration a head is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main,
    Windows,
}

impl Role {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Windows => "windows",
        }
    }
}

/// The part of a store's standing that names its witness.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub(crate) struct Pact {
    /// That of the witness's [`Head`].
    pub token: String,
    /// The witness's [address], as the process that started last reaches it.
    pub at: String,
}

impl PartialEq for Pact {
    fn eq(&self, other: &Self) -> bool {
        self.token == other.token
    }
}

/// Where a store is. Files of one path on two hosts are two stores.
pub(super) fn address(store: &Store) -> String {
    match store.is_embedded() {
        true => format!("{} on {}", store.describe(), gethostname::gethostname().display()),
        false => store.describe(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HeadState {
    /// It may lack some of what the store has granted, so nothing is granted or rebuilt.
    Filling,
    Ready,
    /// The store has gone on without it.
    Removed,
}

/// A loss that was mended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    /// When both ends were level again.
    pub at: UnixMs,
    /// Which had lost writes.
    pub end: End,
}

/// What a witness knows of its store as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Random, and new each time that a witness is begun.
    pub token: String,
    /// Above that of every earlier witness of the store.
    pub generation: u64,
    pub state: HeadState,
    /// The store's [address].
    pub store: String,
    /// This and the next four are copies of what an emptied store needs.
    pub identity: Identity,
    /// The text of the record that names the window store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recoveries: Vec<Recovery>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<UnixMs>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cutoffs: Vec<Cutoff>,
    /// The store's latest move. `store` is then the address of its target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<Loss>,
}

impl Head {
    pub fn read(witness: &Store, role: Role) -> Result<Option<Self>> {
        witness.read(GROUP, role.key())?.as_deref().map(record::decode).transpose()
    }

    /// The identity of `store`, or `None` if it is empty. A command that was run without the witness
    /// may have given an emptied store a new identity, which counts for nothing until it is claimed.
    pub fn identity_of(&self, store: &Store) -> Result<Option<Identity>> {
        match Identity::read(store)? {
            Some(new)
                if new.token != self.identity.token && new.is_unclaimed && is_unused(store)? =>
            {
                Ok(None)
            }
            identity => Ok(identity),
        }
    }

    /// Writes this head if the witness still has the one that was `found`, or none.
    pub(super) fn replace(self, witness: &Store, role: Role, found: Option<Self>) -> Result<()> {
        let change = move |old: Option<&str>| {
            let old: Option<Self> = old.map(record::decode).transpose()?;
            Ok((old == found).then(|| record::encode(&self)))
        };
        witness.update(GROUP, role.key(), change).map(drop)
    }

    /// Applies `change` atomically, if there is a head.
    pub(super) fn update(
        witness: &Store,
        role: Role,
        change: impl Fn(&mut Self) + Send + Sync + 'static,
    ) -> Result<()> {
        let change = move |old: Option<&str>| {
            let Some(old) = old.map(record::decode::<Self>).transpose()? else { return Ok(None) };
            let mut new = old.clone();
            change(&mut new);
            Ok((new != old).then(|| record::encode(&new)))
        };
        witness.update(GROUP, role.key(), change).map(drop)
    }
}
