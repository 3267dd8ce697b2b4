//! Reads the `[generators]` table, and adds what follows from all its generators together.

use std::collections::BTreeMap;
use std::sync::Arc;

use nivis_core::{Result, bail};

use super::Written;
use super::name::{Name, check_name};
use crate::Settings;
use crate::config::Section;
use crate::grant::range::Stride;
use crate::kinds::{Context, Counted, Defined, KINDS};

type Generators = BTreeMap<String, Defined>;

/// The generator that the migration guides fence off from an older system.
const FENCED: &str = "snowflake";

/// The configured and built-in generators, and the names of the former. `written` comes with those
/// that were configured earlier, and gains the settings of them all.
pub(super) fn read_all(
    root: &mut Section<'_>,
    context: &Context,
    written: &mut Written,
) -> Result<(Generators, Arc<[String]>)> {
    let mut all = read(root, context, written)?;
    let configured = all.keys().cloned().collect();
    written.removed.retain(|name, _| !all.contains_key(name));
    if root.boolean("builtins")?.unwrap_or(true) {
        // No built-in generator takes the name of a removed one, or loses the fence that it set.
        all.extend(written.removed.clone());
        add_builtins(&mut all, written)?;
        all.retain(|name, _| !written.removed.contains_key(name));
    }
    introduce_kin(&mut all);
    Ok((all, configured))
}

fn read(root: &mut Section<'_>, context: &Context, written: &mut Written) -> Result<Generators> {
    let mut all = Generators::new();
    let Some(mut table) = root.table("generators")? else { return Ok(all) };
    for name in table.keys() {
        check_generator_name(name).map_err(|problem| table.error(name, problem))?;
        let Some(mut section) = table.table(name)? else { continue };
        let defined = Defined::read(name, &mut section)?;
        check_generator_name(&defined.space).map_err(|problem| section.error("space", problem))?;
        defined.check_share(context).map_err(|problem| table.error(name, problem))?;
        // A process takes ranges from a tag in one way, whatever name reaches it.
        if let Some(Counted::Segment(plan)) = defined.recipe.counted()
            && let Some((other, _)) = all.iter().find(|(_, other)| {
                other.space == defined.space
                    && matches!(other.recipe.counted(), Some(Counted::Segment(its)) if its != plan)
            })
        {
            let problem = format!(
                "it shares a counter with {other:?}, so give both the same settings for that \
                 counter, such as ordering, start, step and max_step"
            );
            return Err(table.error(name, problem));
        }
        if let Some((other, _)) = all
            .iter()
            .find(|(_, other)| other.space == defined.space && stride(other) != stride(&defined))
        {
            let problem = format!(
                "it shares counters with {other:?}, so give both the same increment and offset"
            );
            return Err(table.error(name, problem));
        }
        for (other, its) in &all {
            // Whether a joiner counts apart is up to its founder, which only the store may know.
            let is_common = |name: &str, it: &Defined| {
                it.space == name && it.serial().is_some_and(|serial| !serial.is_separate)
            };
            if let Some((ours, theirs)) = defined.serial().zip(its.serial())
                && (its.space == defined.space
                    || is_common(name, &defined) && is_common(other, its))
            {
                let checked = ours.check_reset_beside(other, &theirs.pattern);
                checked.map_err(|problem| table.error(name, problem))?;
            }
        }
        written.generators.insert(name.to_owned(), section.plain());
        all.insert(name.to_owned(), defined);
    }
    Ok(all)
}

fn stride(defined: &Defined) -> Stride {
    defined.recipe.counted().and_then(|counted| counted.plan().1.stride).unwrap_or_default()
}

fn check_generator_name(name: &str) -> Result<()> {
    if let Name::Tag(_) = Name::parse(name) {
        bail!(Config, "`segment:` always means a tag; drop it");
    }
    check_name(name)
}

/// Adds each built-in generator that no configured one replaces.
fn add_builtins(all: &mut Generators, written: &mut Written) -> Result<()> {
    let in_space = |space| all.values().find(|defined| defined.space == space).cloned();
    let fenced = all.get(FENCED).cloned().or_else(|| in_space(FENCED));
    let renamed_segment = in_space("segment");
    for (name, _) in KINDS {
        if all.contains_key(*name) {
            continue;
        }
        let mut read = |settings| {
            let mut section = Section::new(None, String::new(), &settings);
            written.generators.insert((*name).to_owned(), section.plain());
            Defined::read(name, &mut section)
        };
        let mut builtin = read(Settings::new())?;
        if let Some(fenced) = fenced.as_ref().and_then(|fenced| fenced.recipe.packed())
            && let Some(layout) = builtin.recipe.layout()
        {
            builtin = read(fenced.fence(layout))?;
        }
        if *name == "segment"
            && let Some(Counted::Segment(plan)) =
                renamed_segment.as_ref().and_then(|renamed| renamed.recipe.counted())
        {
            builtin = Defined::tag(name, false, Some(plan));
        }
        all.insert((*name).to_owned(), builtin);
    }
    Ok(())
}

/// Tells each generator with a `space` of the others that are in that space, or have its name.
fn introduce_kin(all: &mut Generators) {
    let known = all.clone();
    for (_, joiner) in all.iter_mut().filter(|(name, defined)| **name != defined.space) {
        let kin = known.iter().filter(|(name, its)| [*name, &its.space].contains(&&joiner.space));
        joiner.kin = kin.map(|(name, its)| (name.clone(), its.clone())).collect();
    }
}
