//! The configuration keys that every time-based kind shares.

use std::ops::RangeInclusive;

use nivis_core::time::format_duration;
use nivis_core::window::{Geometry, OnClockBack, Rules};
use nivis_core::{Result, bail};

use crate::config::{Section, Value};
use crate::state::Region;

/// Each lane costs a store write per renewal.
const MAX_LANES: u64 = 1024;

/// Short, because the next process pinned to the same id must wait it out after a crash.
const PINNED_WINDOW_MS: i64 = 5000;

/// Renewing every sixth of a shorter window would ask too much of any store.
const MIN_WINDOW_MS: i64 = 600;

#[derive(Clone)]
pub(crate) struct WindowConfig {
    pub rules: Rules,
    /// Whether to read the clock for each ID. `None` does so only for an injected clock.
    pub precise: Option<bool>,
    /// Another system whose worker ids must be kept off.
    pub neighbour: Option<super::Neighbour>,
}

impl WindowConfig {
    /// Reads the keys, where `worker` counts from the start of `allowed` and may not leave it.
    pub fn read(
        section: &mut Section<'_>,
        geometry: Geometry,
        allowed: RangeInclusive<u64>,
    ) -> Result<Self> {
        let mut rules = Rules::new(geometry);
        read_workers(section, &mut rules, allowed)?;
        read_durations(section, &mut rules)?;
        let policies = [
            ("continue", OnClockBack::Continue),
            ("wait", OnClockBack::Wait),
            ("switch-worker", OnClockBack::SwitchWorker),
            ("error", OnClockBack::Error),
        ];
        if let Some(policy) = section.choice("on_clock_back", &policies)? {
            rules.on_clock_back = policy;
        }
        if rules.pinned && rules.on_clock_back == OnClockBack::SwitchWorker {
            let problem = "a pinned worker cannot switch; choose another policy, or replace \
                           `worker` with a `worker_range` that no other store or system uses";
            return Err(section.error("on_clock_back", problem));
        }
        let starts = [("random", true), ("zero", false)];
        rules.random_start = section.choice("sequence_start", &starts)?.unwrap_or(true);
        let precise = section.choice("clock", &[("cached", false), ("precise", true)])?;
        Ok(Self { rules, precise, neighbour: None })
    }

    /// These settings, with only those worker ids that belong to `region`.
    pub fn within(&self, region: Option<Region>) -> Result<Self> {
        let mut narrowed = self.clone();
        let Some(region) = region else { return Ok(narrowed) };
        let (all, lanes) = (self.rules.geometry.workers, self.rules.lanes as u64);
        let (share, (low, high)) = (region.share(all), self.rules.workers.clone().into_inner());
        if share.is_empty() {
            bail!(
                Config,
                "{} regions need a worker id each, and it has {all}; use a layout or a pattern \
                 with more",
                region.count
            );
        }
        let (first, last) = (share.start, share.end - 1);
        narrowed.rules.workers = low.max(first)..=high.min(last);
        let left = (high.min(last) + 1).saturating_sub(low.max(first));
        if left < lanes {
            let fewer = if left > 0 { ", or use fewer `lanes`" } else { "" };
            bail!(
                Config,
                "it needs {lanes} of the worker ids {low} to {high}, and region {region} has only \
                 {first} to {last}; choose `datacenter`, `worker` and `worker_range` within the \
                 region's ids, or remove them unless they keep nivis off another system's{fewer}"
            );
        }
        Ok(narrowed)
    }
}

fn read_workers(
    section: &mut Section<'_>,
    rules: &mut Rules,
    allowed: RangeInclusive<u64>,
) -> Result<()> {
    let (first, last) = allowed.clone().into_inner();
    let worker = section.integer("worker", 0..=last - first)?.map(|worker| first + worker);
    rules.workers = match section.value("worker_range") {
        None => allowed,
        Some(range) => worker_range(range, &allowed).ok_or_else(|| {
            let shown = match range {
                Value::List(ends) if let [Value::Integer(low), Value::Integer(high)] = ends[..] => {
                    format!("[{low}, {high}]")
                }
                _ => "this".to_owned(),
            };
            let remedy = format!("write [low, high], both included, within [{first}, {last}]");
            section.error("worker_range", format!("{shown} does not fit; {remedy}"))
        })?,
    };
    if let Some(worker) = worker {
        if !rules.workers.contains(&worker) {
            let problem = format!("worker id {worker} is outside worker_range; change one of them");
            return Err(section.error("worker", problem));
        }
        rules.workers = worker..=*rules.workers.end();
    }
    let available = rules.workers.end() - rules.workers.start() + 1;
    let lanes = section.integer("lanes", 1..=available.min(MAX_LANES))?.unwrap_or(1);
    rules.lanes = lanes as usize;
    if let Some(worker) = worker {
        rules.pinned = true;
        rules.workers = worker..=worker + lanes - 1;
        rules.set_window(PINNED_WINDOW_MS);
    }
    Ok(())
}

fn worker_range(value: &Value, allowed: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
    let Value::List(ends) = value else { return None };
    let [Value::Integer(low), Value::Integer(high)] = ends[..] else { return None };
    let (low, high) = (u64::try_from(low).ok()?, u64::try_from(high).ok()?);
    (low <= high && allowed.contains(&low) && allowed.contains(&high)).then_some(low..=high)
}

fn read_durations(section: &mut Section<'_>, rules: &mut Rules) -> Result<()> {
    let tick_ms = rules.geometry.tick_ms;
    let mut read = |key: &str, least_ms: i64, zero_is_allowed: bool| {
        let Some(ms) = section.duration(key)?.map(|duration| duration.as_millis() as i64) else {
            return Ok(None);
        };
        if ms >= least_ms || (ms == 0 && zero_is_allowed) {
            return Ok(Some(ms));
        }
        let (given, least, tick) =
            (format_duration(ms), format_duration(least_ms), format_duration(tick_ms));
        let or_zero = if zero_is_allowed { ", or 0" } else { "" };
        let problem =
            format!("{given} is too short with a tick of {tick}; use at least {least}{or_zero}");
        Err(section.error(key, problem))
    };
    if let Some(window_ms) = read("window", MIN_WINDOW_MS.max(6 * tick_ms), false)? {
        rules.set_window(window_ms);
    }
    rules.max_lead_ms = read("max_lead", tick_ms, true)?.unwrap_or(rules.max_lead_ms);
    rules.max_lag_ms = read("max_lag", 0, true)?.unwrap_or(rules.max_lag_ms);
    rules.max_skew_ms = read("max_skew", 100, false)?.unwrap_or(rules.max_skew_ms);
    rules.clock_tolerance_ms =
        read("clock_tolerance", 0, true)?.unwrap_or(rules.clock_tolerance_ms);
    Ok(())
}
