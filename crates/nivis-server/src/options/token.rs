//! The secrets that callers present, and whose each one is.

use std::collections::HashMap;
use std::fmt;
use std::hash::BuildHasher;

use nivis::internal::bail;
use nivis::{Result, Secret};
use subtle::ConstantTimeEq;

const MAX_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Shared,
    Admin,
    /// The named client at this place in the options.
    Client(usize),
}

/// Every token of a server. They are found by a hash with a random key, and then compared in
/// constant time, so how long that takes says nothing of any of them.
#[derive(Default)]
pub(crate) struct Keyring(HashMap<u64, (Box<[u8]>, Owner)>);

impl Keyring {
    /// Adds each line of `secret`, which `what` names in an error. If one is somebody else's token
    /// already, it stops there and returns its owner.
    pub(super) fn add(
        &mut self,
        what: &str,
        secret: &Secret,
        owner: Owner,
    ) -> Result<Option<Owner>> {
        let text = secret.read().map_err(|cause| cause.context(what))?;
        let lines = text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim());
        for token in lines.filter(|line| !line.is_empty()).map(str::as_bytes) {
            if token.len() > MAX_BYTES || !token.iter().all(u8::is_ascii_graphic) {
                bail!(
                    Config,
                    "the {what} cannot travel in a header; write one token a line, of up to \
                     {MAX_BYTES} ASCII characters without blanks, such as the output of \
                     `openssl rand -hex 32`"
                );
            }
            let hash = self.0.hasher().hash_one(token);
            let (_, first) = self.0.entry(hash).or_insert((token.into(), owner));
            if *first != owner {
                return Ok(Some(*first));
            }
        }
        Ok(None)
    }

    pub(crate) fn owner(&self, offered: &[u8]) -> Option<Owner> {
        let (token, owner) = self.0.get(&self.0.hasher().hash_one(offered))?;
        let difference = token.iter().zip(offered).fold(0, |all, (a, b)| all | (a ^ b));
        bool::from(token.len().ct_eq(&offered.len()) & difference.ct_eq(&0)).then_some(*owner)
    }

    /// The owner of a new token that is only the beginning of one in `earlier`, as in a file whose
    /// writer has stalled.
    pub(super) fn cut_short_since(&self, earlier: &Self) -> Option<Owner> {
        let begins_one = |new: &[u8]| earlier.0.values().any(|(old, _)| old.starts_with(new));
        let mut new = self.0.values().filter(|(token, _)| earlier.owner(token).is_none());
        new.find(|(token, _)| begins_one(token)).map(|(_, owner)| *owner)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keyring(..)")
    }
}
