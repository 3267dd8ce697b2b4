//! The text of stored records: a JSON object that begins with its format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Result, bail, error};

/// The format that this program writes, and the newest that it reads.
pub const FORMAT: u64 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u64,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u64,
}

/// The text of `body`, which must serialise as a JSON object.
pub fn encode<T: Serialize>(body: &T) -> String {
    serde_json::to_string(&Versioned { format: FORMAT, body }).expect("records are plain structs")
}

/// Reads a record, refusing one that is damaged or of a newer format.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    let damaged = |cause: serde_json::Error| {
        error!(Store, "a record in the store is damaged ({cause}); restore it from a backup")
            .caused_by(cause)
    };
    let Header { format } = serde_json::from_str(text).map_err(damaged)?;
    if format > FORMAT {
        bail!(
            Store,
            "a record in the store has format {format}, and this nivis reads up to {FORMAT}; \
             upgrade nivis"
        );
    }
    serde_json::from_str(text).map_err(damaged)
}
