//! Spaces: generators that share their grants, and so never issue the same ID.
//!
//! A space is named after its *founder*, and the others *join* it. The store keeps no list of them,
//! since each joiner's definition names its space.
//!
//! 1. The founder's definition is recorded before any joiner's, so every group of worker records has
//!    a definition of its name, and a generator that names no space needs no further check.
//! 2. A joiner is recorded only after it was compared with every definition in the space.
//! 3. Joiners are admitted one at a time, through one record. See [`admit`].

use std::time::Duration;

use nivis_core::pattern::Stem;
use nivis_core::{Result, bail, record};
use serde::{Deserialize, Serialize};

use super::definition::{Definition, Obstacle, SEPARATE, SPACE};
use crate::host::random;
use crate::state::groups::META;
use crate::store::{CounterKind, Store};

const ADMISSION: &str = "admission";

/// How many races with other joiners one may lose before it gives up.
const MAX_RACES: u32 = 32;

/// The grants that a generator takes its own from.
#[derive(Clone)]
pub(crate) struct Space {
    pub name: String,
    /// Whether its serials count apart from all others.
    pub is_separate: bool,
}

impl Space {
    /// The name of a serial's counter in the store.
    pub fn serial_counter(&self, stem: &Stem) -> String {
        format!("{}{stem}", self.serial_prefix())
    }

    /// What the names of its serials' counters have before their stem.
    pub fn serial_prefix(&self) -> String {
        // No pattern holds a blank, so these names differ from every stem, and from each other.
        if self.is_separate { format!("[{}] ", self.name) } else { String::new() }
    }

    /// The stem in `name`, if that has the shape of a [serial's counter](Self::serial_counter).
    pub fn stem_in(name: &str) -> Option<&str> {
        let separate = name.strip_prefix('[').and_then(|rest| rest.rsplit_once("] "));
        let stem = separate.map_or(name, |(_, stem)| stem);
        let (before, after) = stem.split_once("{}")?;
        let is_foreign = |c: char| matches!(c, '{' | '}') || c.is_whitespace() || c.is_control();
        (!before.contains(is_foreign) && !after.contains(is_foreign)).then_some(stem)
    }

    /// Whether the store is known to have a generator `name` that is no segment.
    pub fn is_other_kind(store: &Store, name: &str) -> bool {
        let recorded = store.with_records().and_then(|store| Definition::read(store, name).ok()?);
        recorded.is_some_and(|recorded| recorded.get("kind") != Some("segment"))
    }

    /// Refuses to make a tag that would count from the start beside a renamed segment of its name.
    pub fn check_new_tag(store: &Store, kind: CounterKind, tag: &str) -> Result<()> {
        if kind == CounterKind::Segment
            && store.keeps_records()
            && let Some(recorded) = Definition::read(store, tag)?
            && let (Some("segment"), Some(space)) = (recorded.get("kind"), recorded.get(SPACE))
        {
            bail!(
                Conflict,
                "{tag:?} is a generator that counts on the tag {space:?}; use that tag, or define \
                 the generator in the config"
            );
        }
        Ok(())
    }
}

/// Refuses the joiner `ours` unless it can share `space` with the generator `name`.
pub(super) fn check_beside(
    ours: &Definition,
    space: &str,
    name: &str,
    other: &Definition,
) -> Result<()> {
    let apart = ours.text_apart();
    match ours.obstacle(other) {
        None => Ok(()),
        Some(Obstacle::Text) => bail!(
            Conflict,
            "it cannot join the space {space:?}, since it could print the same text as {name:?} from \
             another value; give it {apart}"
        ),
        Some(Obstacle::Grants(differences)) => bail!(
            Conflict,
            "it cannot join the space {space:?}, since a grant means something else to {name:?}: \
             {differences}; make these agree, or remove `space` and give it {apart}"
        ),
    }
}

/// Compares a joiner with every definition that is recorded in its space.
pub(super) fn check_members(ours: &Definition, space: &str, store: &Store) -> Result<()> {
    let all = Definition::all(store)?;
    let mut members = all.iter().filter(|(name, other)| other.get(SPACE).unwrap_or(name) == space);
    members.try_for_each(|(name, other)| check_beside(ours, space, name, other))
}

/// Warns of the serials of other spaces that share the serial `ours`'s counters, and yet could print
/// one of its texts. It is no error, since their numbers may well go into different tables.
pub(super) fn warn_of_serials(
    ours: &Definition,
    name: &str,
    space: &Space,
    store: &Store,
) -> Result<()> {
    if ours.get("kind") != Some("serial") || space.is_separate {
        return Ok(());
    }
    let all = Definition::all(store)?;
    let is_separate =
        |space| all.iter().any(|(name, d)| name == space && d.get(SEPARATE).is_some());
    for (other, theirs) in &all {
        if matches!(ours.obstacle(theirs), Some(Obstacle::Text))
            && !is_separate(theirs.get(SPACE).unwrap_or(other))
        {
            tracing::warn!(
                generator = name,
                "it could print the same text as the serial {other:?}, from another counter; if \
                 their numbers must differ, use a new generator name and {}",
                ours.text_apart()
            );
        }
    }
    Ok(())
}

/// The record through which joiners pass.
#[derive(Serialize, Deserialize)]
struct Admission {
    /// Makes the text of each write unlike any other.
    token: u64,
    /// A joiner that was admitted, and whose definition may not be recorded yet.
    joiner: Option<(String, Definition)>,
}

impl Admission {
    fn text(joiner: Option<(String, Definition)>) -> Result<String> {
        Ok(record::encode(&Self { token: random()?, joiner }))
    }
}

/// Records the joiner `ours` unless `name` has a definition, and returns the one that is recorded.
///
/// A joiner reads the admission record, compares itself with the space, and swaps itself in. The swap
/// fails if another was admitted meanwhile. Whoever finds a joiner there records it first, so one that
/// dies after its swap holds up nobody, and one that is refused leaves nothing behind.
pub(super) fn admit(
    ours: &Definition,
    name: &str,
    space: &str,
    store: &Store,
) -> Result<Definition> {
    for lost in 0..MAX_RACES {
        let before = store.read(META, ADMISSION)?;
        let last = before.as_deref().map(record::decode::<Admission>).transpose()?;
        if let Some((name, definition)) = last.and_then(|last| last.joiner) {
            definition.record(store, &name)?;
        }
        if let Some(recorded) = Definition::read(store, name)? {
            return Ok(recorded);
        }
        check_members(ours, space, store)?;
        let admitted = Admission::text(Some((name.to_owned(), ours.clone())))?;
        if store.swap(META, ADMISSION, before.as_deref(), &admitted)? {
            let recorded = ours.record(store, name)?;
            store.swap(META, ADMISSION, Some(&admitted), &Admission::text(None)?)?;
            return Ok(recorded);
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(..2 << lost.min(6))));
    }
    bail!(Unavailable, "other generators keep joining spaces at this moment; try again")
}
