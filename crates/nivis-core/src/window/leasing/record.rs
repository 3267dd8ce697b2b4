//! What the store keeps about one worker id.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::time::UnixMs;
use crate::{Result, record};

/// How many past tenures a record keeps, for tracing an ID to its host.
const HISTORY: usize = 16;

/// The process that holds or held a worker id, named so that an operator can find it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// The name of its host or pod.
    pub host: String,
    /// Its process id.
    pub pid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    loan: Option<Box<Borrowed>>,
}

/// The request by which a holder was lent its worker id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Borrowed {
    client: String,
    nonce: String,
}

impl Holder {
    /// Names a process.
    #[doc(hidden)]
    pub fn new(host: String, pid: u32) -> Self {
        Self { host, pid, loan: None }
    }

    /// If a server lent it the worker id, the client whose token it showed.
    pub fn client(&self) -> Option<&str> {
        self.loan.as_ref().map(|loan| loan.client.as_str())
    }

    pub(super) fn borrowing(self, client: &str, nonce: &str) -> Self {
        let (client, nonce) = (client.to_owned(), nonce.to_owned());
        Self { loan: Some(Box::new(Borrowed { client, nonce })), ..self }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {}", self.host.escape_debug(), self.pid)?;
        self.client()
            .iter()
            .try_for_each(|client| write!(f, ", client {}", client.escape_debug()))?;
        f.write_str(")")
    }
}

/// One process's lease of a worker id, as it is stored. Its IDs hold times in `[start, horizon)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    /// A random number that tells this tenure from every other.
    pub(super) id: u64,
    /// Who held it.
    pub holder: Holder,
    /// Its first tick.
    pub start: UnixMs,
    /// The first tick that it was not granted.
    pub horizon: UnixMs,
    /// Whether the holder gave the worker id back.
    pub released: bool,
}

impl Tenure {
    /// Whether both are the same lease, perhaps at different writes.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// The record of one worker id of one generator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerRecord {
    /// Rises with each write, so that a holder can tell when the store has gone back.
    pub(super) version: u64,
    /// Makes the text of each write unlike any other.
    pub(super) token: u64,
    /// The length of the holder's windows.
    pub window_ms: i64,
    /// Whether the holder is pinned: it asked for this very id with `worker = N`.
    pub pinned: bool,
    /// The number of the borrower's latest request, if the current tenure is lent.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) turn: u64,
    /// The latest tenure. No ID at or past its horizon has been granted to anyone.
    pub current: Tenure,
    /// The tenures before it, oldest first.
    pub earlier: Vec<Tenure>,
    /// How many still older tenures were dropped.
    pub forgotten: u64,
    /// The text that it was read from, which a swap must present unchanged.
    #[serde(skip)]
    text: Option<String>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl WorkerRecord {
    /// Reads a record from a store.
    pub fn from_text(text: String) -> Result<Self> {
        let record: Self = record::decode(&text)?;
        Ok(Self { text: Some(text), ..record })
    }

    /// The text that a store holds, or is to hold.
    pub fn to_text(&self) -> String {
        self.text.clone().unwrap_or_else(|| record::encode(self))
    }

    /// A copy to be changed, and swapped in for this one.
    pub(super) fn next_write(&self, token: u64) -> Self {
        Self { version: self.version.saturating_add(1), token, text: None, ..self.clone() }
    }

    /// The record that puts `current` after whatever `previous` holds.
    pub(super) fn succeeding(
        previous: Option<&Self>,
        current: Tenure,
        window_ms: i64,
        pinned: bool,
    ) -> Self {
        let (version, forgotten) = previous.map_or((0, 0), |old| (old.version, old.forgotten));
        let tenures = previous.into_iter().flat_map(|old| old.earlier.iter().chain([&old.current]));
        let mut earlier: Vec<_> = tenures.cloned().collect();
        let dropped = earlier.drain(..earlier.len().saturating_sub(HISTORY)).count();
        let forgotten = forgotten.saturating_add(dropped as u64);
        Self {
            version,
            token: 0,
            window_ms,
            pinned,
            turn: 0,
            current,
            earlier,
            forgotten,
            text: None,
        }
    }
}
