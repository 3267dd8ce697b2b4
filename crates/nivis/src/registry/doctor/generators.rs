//! Starts each generator, and asks it for an ID.
//!
//! A generator that is *in use* fails the gate, and any other only earns a warning. Configured and
//! preloaded generators are in use. So is a built-in one that the store has seen.

use nivis_core::{Error, ErrorKind, Result};

use super::{Report, Verdict};
use crate::kinds::{Defined, Needs};
use crate::{Generator, Nivis, State, WindowStatus, WorkerState};

/// What `nivis next` issues. It counts as in use unless another time-based generator is.
const DEFAULT: &str = "snowflake";

#[derive(Default)]
pub(super) struct Outcome {
    /// The generators in use that started.
    pub in_use: Vec<Generator>,
    /// Whether one in use found this host's clock too far from the store's.
    pub is_clock_refused: bool,
}

pub(super) fn examine(nivis: &Nivis, preload: &[String], report: &mut Report) -> Outcome {
    let (mut outcome, mut sound) = (Outcome::default(), Vec::new());
    for (name, usage) in names(nivis, preload) {
        let verdict = if usage == Usage::Unused { Verdict::Warning } else { Verdict::Failure };
        if !check_end(nivis, name, verdict, report) {
            continue;
        }
        if let Err(cause) = nivis.check(name) {
            let verdict = if usage == Usage::Certain { verdict } else { Verdict::Warning };
            report.add(verdict, "definition", of(name, &cause));
            continue;
        }
        let generator = match nivis.generator(name) {
            Ok(generator) => generator,
            Err(cause) => {
                let topic = match cause.kind() {
                    ErrorKind::NoWorker => "workers",
                    ErrorKind::Clock => "clock",
                    _ => "start",
                };
                outcome.is_clock_refused |= topic == "clock" && usage != Usage::Unused;
                report.add(verdict, topic, of(name, &cause));
                continue;
            }
        };
        match request(&generator) {
            Ok(()) => sound.push(name),
            Err(_) if generator.status().state == State::Retired => {
                report.add(Verdict::Ok, "request", format!("{name}: its counter is retired"));
            }
            Err(cause) => report.add(verdict, "request", of(name, &cause)),
        }
        if usage == Usage::Unused {
            generator.close();
            continue;
        }
        generator.status().window.inspect(|window| check_workers(nivis, name, window, report));
        outcome.in_use.push(generator);
    }
    if !sound.is_empty() {
        let message = format!("these agree with the store, and would issue: {}", sound.join(", "));
        report.add(Verdict::Ok, "definition", message);
    }
    outcome
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    /// Configured or preloaded, or some process holds one of its worker ids.
    Certain,
    /// A built-in generator. If its definition conflicts, it was another of its name that was used.
    Likely,
    Unused,
}

/// Those in use come first, so that no other takes a worker id that they need.
fn names<'a>(nivis: &'a Nivis, preload: &'a [String]) -> Vec<(&'a str, Usage)> {
    let registry = &nivis.registry;
    let required = |name: &String| nivis.configured().contains(name) || preload.contains(name);
    let usage = |name: &String, defined: &Defined| {
        let workers = || nivis.workers(name).unwrap_or_default();
        match () {
            () if required(name) => Usage::Certain,
            // What the store shows of its space is the work of the generator that took it over.
            () if registry.members(name).any(|(other, _)| required(other)) => Usage::Unused,
            () if workers().iter().any(|worker| worker.state == WorkerState::Held) => {
                Usage::Certain
            }
            () if defined.is_recorded(name, &registry.context) => Usage::Likely,
            () => Usage::Unused,
        }
    };
    let defined = registry.defined.iter().map(|(name, defined)| (name, usage(name, defined)));
    let tags = preload.iter().filter(|name| !registry.defined.contains_key(*name));
    let all = defined.chain(tags.map(|name| (name, Usage::Certain)));
    let mut names: Vec<_> = all.map(|(name, usage)| (name.as_str(), usage)).collect();

    let is_timed =
        |name| registry.defined.get(name).is_some_and(|d| d.recipe.needs() == Needs::Windows);
    // An account that may add no record is meant for tags alone.
    let may_claim = || {
        registry.context.stores.windows().is_ok_and(|it| it.backend().check_addable(None).is_ok())
    };
    if !names.iter().any(|&(name, usage)| usage != Usage::Unused && is_timed(name)) && may_claim() {
        names.iter_mut().filter(|(name, _)| *name == DEFAULT).for_each(|it| it.1 = Usage::Likely);
    }
    names.sort_by_key(|&(_, usage)| usage);
    names
}

/// Names the generator once, whether or not the error already does.
pub(super) fn of(name: &str, cause: &Error) -> String {
    let cause = cause.to_string();
    format!("{name}: {}", cause.trim_start_matches(&format!("generator {name:?}: ")))
}

/// Asks for one ID, with a made-up key if it needs one. A key that is refused is no fault.
fn request(generator: &Generator) -> Result<()> {
    let mut outcomes = [None, Some("0")].into_iter().map(|key| generator.next_id(key).map(drop));
    let is_bad_key = |cause: &Error| cause.kind() == ErrorKind::InvalidInput;
    outcomes.find(|outcome| !outcome.as_ref().is_err_and(is_bad_key)).unwrap_or(Ok(()))
}

/// Reports when its layout ends, if it has one. Says whether it can issue now.
fn check_end(nivis: &Nivis, name: &str, at_worst: Verdict, report: &mut Report) -> bool {
    let defined = nivis.registry.defined.get(name);
    let Some(packed) = defined.and_then(|defined| defined.recipe.packed()) else { return true };
    let layout = &packed.layout;
    let now = nivis.registry.context.host.clock.wall();
    let (verdict, message) = match (layout.check_issuable(now), layout.end_warning(now)) {
        (Err(cause), _) => (at_worst, cause.to_string()),
        (Ok(()), Some(warning)) => (Verdict::Warning, warning),
        (Ok(()), None) => (Verdict::Ok, format!("its layout lasts until {}", layout.end())),
    };
    report.add(verdict, "end date", format!("{name}: {message}"));
    layout.check_issuable(now).is_ok()
}

/// Says how much room is left beside the worker ids that the rehearsal took.
fn check_workers(nivis: &Nivis, name: &str, window: &WindowStatus, report: &mut Report) {
    let now = nivis.registry.context.host.clock.wall();
    let mut taken = nivis.workers(name).unwrap_or_default();
    taken.retain(|worker| window.workers.contains(&worker.id));
    let held = taken.iter().find_map(|worker| {
        let before = worker.earlier.last().filter(|it| !it.released && it.horizon > now)?;
        Some((worker.id, &before.holder))
    });
    let (verdict, message) = match (held, window.free_workers) {
        (Some((id, holder)), _) => (
            Verdict::Warning,
            format!(
                "its pinned worker {id} is held on this host, by {holder}; that is as it should be \
                 while the node runs, but a second process cannot start beside it"
            ),
        ),
        _ if taken.iter().any(|worker| worker.pinned) => {
            (Verdict::Ok, "nobody holds the worker id that it is pinned to".to_owned())
        }
        (_, free) => {
            let seen = format!("one more node would leave {free} of its worker ids free");
            // A crashed node keeps its worker ids for a window, and its successor needs as many.
            match free < window.workers.len() as u64 {
                true => (Verdict::Warning, seen + "; use fewer nodes or lanes"),
                false => (Verdict::Ok, seen),
            }
        }
    };
    report.add(verdict, "workers", format!("{name}: {message}"));
}
