//! Serials with a reset, and numbers dated by their documents.

use std::time::Duration;

use nivis::{
    Date, Details, ErrorKind, Ids, ManualClock, Margins, Nivis, Result, Settings, State, UnixMs,
};

use crate::{Site, assert_distinct, runtime, together};

fn noon(date: &str) -> UnixMs {
    UnixMs(format!("{date}T12:00:00Z").parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

pub fn on(date: &str) -> Details<'static> {
    Details::new().date(date.parse::<Date>().unwrap())
}

pub fn serial(pattern: &str) -> Settings {
    Settings::kind("serial").set("pattern", pattern)
}

fn yearly() -> Settings {
    serial("A{yyyy}{MM}-{seq:2}").set("reset", "year").set("year_starts", "04-01")
}

pub fn node(site: &Site, settings: Settings, today: &str) -> (Nivis, ManualClock) {
    let clock = ManualClock::new(noon(today));
    (site.builder().clock(clock.clone()).generator("ids", settings).open().unwrap(), clock)
}

pub fn next(nivis: &Nivis, details: Details<'_>) -> Result<String> {
    nivis.serial("ids")?.next_for(details)
}

#[test]
fn a_count_runs_through_its_fiscal_year_whenever_the_documents_come() {
    let site = Site::new();
    let (nivis, clock) = node(&site, yearly(), "2026-12-31");
    let mut numbers = vec![next(&nivis, Details::new()).unwrap()];
    for today in ["2027-01-01", "2027-03-31", "2027-04-01"] {
        clock.step_to(noon(today));
        numbers.push(next(&nivis, Details::new()).unwrap());
    }
    let late = nivis.serial("ids").unwrap();
    numbers.push(runtime().block_on(late.next_for_async(on("2026-11-30"))).unwrap());
    assert_eq!(numbers, ["A202612-01", "A202701-02", "A202703-03", "A202704-01", "A202611-04"]);
    let mut batch = Ids::new();
    nivis.generator("ids").unwrap().issue_for(2, on("2027-02-28"), &mut batch).unwrap();
    assert_eq!(Vec::from_iter(batch.iter().map(|id| id.to_string())), ["A202702-05", "A202702-06"]);
}

#[test]
fn nodes_in_different_years_give_each_year_its_numbers_without_a_gap() {
    let site = Site::new();
    let dates = ["2027-03-31", "2027-04-01", "2026-08-15"];
    let issued = together(3, |n| {
        let (nivis, _) = node(&site, yearly().set("max_postdate", "1d"), dates[n % 2]);
        Vec::from_iter((0..30).map(|call| next(&nivis, on(dates[call % 3])).unwrap()))
    });
    let issued = assert_distinct(issued.concat());
    let (new, old): (Vec<_>, Vec<_>) = issued.iter().partition(|it| it.starts_with("A202704"));
    for (year, count) in [(old, 60), (new, 30)] {
        let sequences = year.iter().map(|number| number[8..].parse::<u32>().unwrap());
        assert_eq!(assert_distinct(sequences), Vec::from_iter(1..=count));
    }
}

#[test]
fn a_period_that_has_not_begun_can_be_given_its_first_number() {
    let site = Site::new();
    let (nivis, clock) = node(&site, yearly(), "2026-12-31");
    assert_eq!(nivis.raise_counter_for("ids", on("2027-06-01"), 50).unwrap().name, "A202704-{}");
    assert_eq!(next(&nivis, Details::new()).unwrap(), "A202612-01");
    clock.step_to(noon("2027-04-01"));
    assert_eq!(next(&nivis, Details::new()).unwrap(), "A202704-50");
    let error = nivis.raise_counter_for("segment", on("2027-06-01"), 50).unwrap_err();
    assert!(error.to_string().contains("takes no date"), "{error}");
}

#[test]
fn a_counter_is_not_made_under_a_name_that_no_call_would_reach() {
    let site = Site::new();
    let (nivis, _) = node(&site, yearly(), "2026-12-31");
    let added = nivis.add_counter("A202612-{}", nivis::NewCounter::default().start(50));
    for refusal in [added, nivis.raise_counter("A202612-{}", None, 50)] {
        let error = refusal.unwrap_err().to_string();
        assert!(error.contains("come from the counter A202604-{}"), "{error}");
    }
    nivis.raise_counter("A202604-{}", None, 50).unwrap();
    assert_eq!(next(&nivis, Details::new()).unwrap(), "A202612-50");
}

#[test]
fn a_refused_date_takes_no_number_and_a_higher_limit_admits_it() {
    let site = Site::new();
    let (nivis, _) = node(&site, yearly().set("max_backdate", "30d"), "2026-12-31");
    assert_eq!(
        next(&nivis, on("2026-11-30")).unwrap_err().to_string(),
        "the date 2026-11-30 is too far back, as today is 2026-12-31 in UTC; give one from \
         2026-12-01 to 2026-12-31, or raise `max_backdate`"
    );
    for name in ["snowflake", "order", "segment", "uuid4"] {
        let issued = nivis.generator(name).unwrap().issue_for(1, on("2026-12-31"), &mut Ids::new());
        assert_eq!(issued.unwrap_err().kind(), ErrorKind::InvalidInput, "{name}");
    }
    let (lenient, _) = node(&site, yearly().set("max_backdate", "31d"), "2026-12-31");
    assert_eq!(next(&lenient, on("2026-11-30")).unwrap(), "A202611-01");
}

#[test]
fn the_status_is_that_of_the_whole_current_period_and_of_no_other() {
    let site = Site::new();
    let (nivis, clock) = node(&site, yearly(), "2026-06-01");
    for date in ["2026-03-31", "2026-06-01"] {
        nivis.raise_counter_for("ids", on(date), if date < "2026-04" { 99 } else { 50 }).unwrap();
        next(&nivis, on(date)).unwrap();
    }
    assert_eq!(next(&nivis, on("2026-03-31")).unwrap_err().kind(), ErrorKind::Exhausted);
    clock.advance(Duration::from_secs(40 * 86_400));
    let status = nivis.serial("ids").unwrap().status();
    assert_eq!((status.state, &*status.counter.unwrap().name), (State::Ready, "A202604-{}"));
}

#[test]
fn a_recovery_covers_documents_that_were_dated_ahead() {
    let (site, daily) = (Site::new(), || serial("A{yyyy}{MM}{dd}-{seq:3}"));
    let now = jiff::Timestamp::now().as_millisecond();
    let [soon, later] = [5, 20].map(|days| UnixMs(now + days * 86_400_000).to_string());
    // The store was emptied, and knows nothing of the numbers that this node has dated ahead.
    let margins = Margins { segments: 0, serials: 100, ahead: None, may_fill_serials: false };
    site.node(daily().set("max_postdate", "7d")).recover(margins).unwrap();
    for (day, sequence) in [(soon, "-101"), (later, "-001")] {
        let number = next(&node(&site, daily(), &day[..10]).0, Details::new()).unwrap();
        assert!(number.ends_with(sequence), "{number}");
    }
}

#[test]
fn a_first_number_is_not_set_again_below_what_a_recovered_store_may_have_lost() {
    let site = Site::new();
    let (nivis, _) = node(&site, yearly(), "2020-06-01");
    let margins = Margins { segments: 0, serials: 10, ahead: None, may_fill_serials: false };
    nivis.recover(margins).unwrap();
    let error = nivis.raise_counter_for("ids", on("2020-06-01"), 50).unwrap_err().to_string();
    assert!(error.contains("\"A202004-{}\" by that name, to its first number plus 10"), "{error}");
    nivis.raise_counter("A202004-{}", None, 60).unwrap();
    assert_eq!(next(&nivis, Details::new()).unwrap(), "A202006-60");
}

#[test]
fn a_joiner_records_no_founder_that_would_shut_out_a_serial_in_use() {
    let (site, monthly) = (Site::new(), || serial("A{yyyy}{MM}-{seq:2}"));
    site.node(monthly()).serial("ids").unwrap();
    let joiner = serial("B{seq:2}").set("space", "old");
    let other = site.builder().generator("old", yearly()).generator("new", joiner).open().unwrap();
    assert_eq!(other.serial("new").unwrap_err().kind(), ErrorKind::Conflict);
    site.node(monthly()).serial("ids").unwrap();
}

#[test]
fn of_two_serials_that_start_together_with_different_resets_at_most_one_issues() {
    for _ in 0..10 {
        let site = Site::new();
        let nodes =
            [("a", yearly()), ("b", serial("A{yyyy}{MM}-{seq:2}"))].map(|(name, settings)| {
                (name, site.builder().generator(name, settings).open().unwrap())
            });
        let started = together(2, |n| nodes[n].1.serial(nodes[n].0).map(drop));
        let refusals = Vec::from_iter(started.into_iter().filter_map(Result::err));
        assert!(!refusals.is_empty());
        assert!(refusals.iter().all(|it| it.kind() == ErrorKind::Conflict), "{refusals:?}");
    }
}
