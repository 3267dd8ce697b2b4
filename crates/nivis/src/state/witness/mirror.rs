//! Records that both ends of a pair keep with the same text.

use std::collections::HashMap;

use nivis_core::{Result, bail, record};
use serde::Deserialize;

use super::levelling::BATCH;
use super::{End, Intent, Pair};
use crate::state::groups::{CHANGES, DEFINITIONS, MARKS, ORDERINGS};
use crate::store::{MAX_SWAPS, Record};

/// The groups whose records are compared at each read. Each decides what a value means, or whether
/// a counter has had the margin of a recovery, or says who changed that.
pub(super) const MIRRORED: [&str; 4] = [DEFINITIONS, ORDERINGS, MARKS, CHANGES];

#[derive(Deserialize)]
struct Revised {
    #[serde(default)]
    revision: u64,
}

/// The end whose text counts, where the two differ.
fn right_end(group: &str, ours: Option<&str>, theirs: Option<&str>) -> Result<End> {
    let revision = |text: Option<&str>| {
        text.map(|text| record::decode::<Revised>(text).map(|it| it.revision)).transpose()
    };
    // A definition never changes, and is not used before the witness has it.
    let is_later = theirs.is_some() && group == DEFINITIONS || revision(theirs)? > revision(ours)?;
    Ok(if is_later { End::Witness } else { End::Store })
}

impl Pair {
    /// Reads a record, and copies it to the end that lacks it or has an earlier text.
    pub(super) fn read_both(&self, group: &str, key: &str) -> Result<Option<String>> {
        // What lacks a record may be another store altogether.
        self.mirror(group, key, || self.agree(Intent::Serve).map(drop))
    }

    fn mirror(
        &self,
        group: &str,
        key: &str,
        before_restoring: impl Fn() -> Result<()>,
    ) -> Result<Option<String>> {
        for _ in 0..MAX_SWAPS {
            let (theirs, ours) = (self.witness.read(group, key)?, self.store.read(group, key)?);
            if ours == theirs {
                return Ok(ours);
            }
            let (right, wrong, to) = match right_end(group, ours.as_deref(), theirs.as_deref())? {
                End::Store => (ours, theirs, &self.witness),
                End::Witness => before_restoring().map(|()| (theirs, ours, &self.store))?,
            };
            let text = right.expect("any text is later than none");
            if to.swap(group, key, wrong.as_deref(), &text)? {
                return Ok(Some(text));
            }
        }
        bail!(Unavailable, "the record {group}/{key} keeps changing; try again")
    }

    /// Gives both ends the same records in `group`.
    pub(super) fn mirror_group(&self, group: &str) -> Result<()> {
        let list = |end| self.end(end).list(group).map(HashMap::<_, _>::from_iter);
        let (theirs, ours) = (list(End::Witness)?, list(End::Store)?);
        for (from, has, to) in [(&theirs, &ours, &self.store), (&ours, &theirs, &self.witness)] {
            let lacking = from.iter().filter(|(key, _)| !has.contains_key(*key));
            let lacking: Vec<_> = lacking.map(|(key, text)| Record::new(key, text)).collect();
            lacking.chunks(BATCH).try_for_each(|batch| to.load_records(group, batch))?;
        }
        let mut differing =
            ours.iter().filter(|(key, text)| theirs.get(*key).is_some_and(|it| it != *text));
        differing.try_for_each(|(key, _)| self.mirror(group, key, || Ok(())).map(drop))
    }
}
