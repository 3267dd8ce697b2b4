//! The text of stored records: a JSON object that begins with its format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Result, bail, error};

/// The format of most records, which every release reads.
const PLAIN_FORMAT: u64 = 1;
/// The newest format that this program reads. It is written only to stop the first release, where
/// that would overlook a field and so repeat IDs.
pub const FORMAT: u64 = 2;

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
    encode_as(PLAIN_FORMAT, body)
}

/// Like [`encode`], in a format of the caller's choice.
pub fn encode_as<T: Serialize>(format: u64, body: &T) -> String {
    serde_json::to_string(&Versioned { format, body }).expect("records are plain structs")
}

/// Reads a record, refusing one that is damaged or of a newer format.
pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    let damaged = |cause: serde_json::Error| {
        error!(
            Store,
            "a record in the store is damaged ({cause}); restore it from a backup and then, before \
             any node starts, run `nivis store recover`, since the backup lacks the latest grants"
        )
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
