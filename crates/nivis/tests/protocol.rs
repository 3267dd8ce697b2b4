//! The examples in `tests/protocol`, which every implementation of docs/protocol.md must reproduce.
//! The field `about` of each file says what its lists mean.
#![cfg(feature = "sqlite")]

use nivis::store::{CounterKind, Store};
use nivis::{
    Builder, Date, Details, Ids, Layout, ManualClock, Nivis, Parts, Result, Settings, UnixMs,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The time that `records.json` names.
const NOW: UnixMs = UnixMs(1_798_266_615_120);

/// Checks each example of a list, and names the one that fails.
fn each(file: &str, list: &str, check: impl Fn(&Value)) {
    let path = format!("{}/../../tests/protocol/{file}.json", env!("CARGO_MANIFEST_DIR"));
    let all: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let examples = all[list].as_array().filter(|examples| !examples.is_empty());
    for example in examples.unwrap_or_else(|| panic!("{file} has no {list}")) {
        println!("{example}");
        check(example);
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| text(value).parse().unwrap())
}

fn time(value: &Value) -> UnixMs {
    UnixMs(value.as_i64().unwrap())
}

/// A table of settings, without the keys that are null.
fn settings(table: &Value) -> Settings {
    table.as_object().unwrap().iter().fold(Settings::new(), |all, (key, value)| match value {
        Value::Null => all,
        Value::Bool(flag) => all.set(key, *flag),
        Value::Number(_) => all.set(key, number(value)),
        Value::Array(list) => all.set(key, Vec::from_iter(list.iter().map(text))),
        _ => all.set(key, text(value)),
    })
}

/// An empty store.
struct Site {
    store: Store,
    url: String,
    _folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}/ids.db", folder.path().display());
        Self { store: nivis::store::open(&url).unwrap(), url, _folder: folder }
    }

    /// A node in the example's `region`, whose clock stands at its `unix_ms`, if it has those.
    fn builder(&self, example: &Value) -> Builder {
        let now = example.get("unix_ms").map_or(NOW, time);
        let builder = Nivis::builder().store(&self.url).clock(ManualClock::new(now));
        match &example["region"] {
            Value::Null => builder,
            region => builder.region(number(&region["index"]) as _, number(&region["count"]) as _),
        }
    }

    fn start(&self, name: &str, table: &Value) -> Result<Nivis> {
        let nivis = self.builder(&Value::Null).generator(name, settings(table)).open()?;
        nivis.generator(name).map(|_| nivis)
    }

    fn definition(&self, name: &str) -> Option<String> {
        self.store.read("definitions", name).unwrap()
    }
}

fn issue(nivis: &Nivis, name: &str, count: u64, key: &Value) -> Result<Vec<String>> {
    let mut ids = Ids::new();
    nivis.generator(name)?.issue(count as usize, key.as_str(), &mut ids)?;
    Ok(ids.iter().map(|id| id.to_string()).collect())
}

/// The ID that a real generator issues at the example's time, with its worker id and sequence.
fn issue_at(example: &Value, table: &Value) -> (Nivis, String) {
    let (site, worker) = (Site::new(), number(&example["worker"]));
    let table = settings(table).set("worker_range", [worker; 2]).set("sequence_start", "zero");
    let nivis = site.builder(example).generator("ids", table).open().unwrap();
    let ids = issue(&nivis, "ids", number(&example["sequence"]) + 1, &example["key"]);
    nivis.close();
    (nivis, ids.unwrap().pop().unwrap())
}

#[test]
fn settings_are_recorded_as_their_definition() {
    for list in ["recorded", "text_forms"] {
        each("definitions", list, |example| {
            let site = Site::new();
            site.start("ids", &example["settings"]).unwrap();
            assert_eq!(site.definition("ids").unwrap(), text(&example["definition"]));
        });
    }
}

#[test]
fn a_generator_starts_only_if_it_agrees_with_the_store() {
    each("definitions", "compared", |example| {
        let (site, recorded) = (Site::new(), text(&example["definition"]));
        site.store.swap("definitions", "ids", None, recorded).unwrap();
        let refusal = site.start("ids", &example["settings"]).err().map(|e| e.kind().code());
        assert_eq!(refusal, (example["agrees"] == false).then_some("conflict"));
        assert_eq!(site.definition("ids").unwrap(), recorded);
    });
}

#[test]
fn a_space_admits_only_those_that_can_share_it() {
    each("definitions", "spaces", |example| {
        let (site, mut joiner) = (Site::new(), example["joiner"].clone());
        site.start("old", &example["founder"]).unwrap();
        joiner["space"] = "old".into();
        let refusal = site.start("new", &joiner).err().map(|error| error.kind().code());
        assert_eq!(refusal, example["definition"].is_null().then_some("conflict"));
        assert_eq!(site.definition("new").as_deref(), example["definition"].as_str());
    });
}

#[test]
fn presets_have_their_figures() {
    each("layouts", "presets", |example| {
        let layout = Layout::parse(text(&example["name"])).unwrap();
        let found = json!({
            "name": layout.name(), "fields": layout.to_string(), "epoch": layout.epoch(),
            "tick_ms": layout.tick_ms(), "end": layout.end(), "issues": layout.can_issue(),
        });
        assert_eq!(&found, example);
    });
}

#[test]
fn ids_are_made_of_their_parts() {
    each("layouts", "ids", |example| {
        let (layout, id) =
            (Layout::parse(text(&example["layout"])).unwrap(), number(&example["id"]));
        let [worker, sequence, gene] = ["worker", "sequence", "gene"].map(|k| number(&example[k]));
        let parts = Parts { time: time(&example["unix_ms"]), worker, sequence, gene };
        assert_eq!((layout.compose(parts), layout.decompose(id)), (Ok(id), Ok(parts)));
    });
}

#[test]
fn a_time_range_has_its_bounds() {
    each("layouts", "bounds", |example| {
        let layout = Layout::parse(text(&example["layout"])).unwrap();
        let bounds = layout.bounds(time(&example["from"]), time(&example["to"]));
        assert_eq!(bounds, Ok(number(&example["low"])..=number(&example["high"])));
    });
}

#[test]
fn a_key_gives_its_gene() {
    each("genes", "genes", |example| {
        let table =
            json!({"kind": "gene", "layout": example["layout"], "shards": example["shards"]});
        let (nivis, id) = issue_at(example, &table);
        assert_eq!(id, text(&example["id"]));
        let decoded = nivis.decode("ids", &id).unwrap();
        assert_eq!(decoded.field("gene"), Some(&number(&example["gene"]).into()));
    });
}

#[test]
fn order_numbers_print_and_read_back() {
    each("patterns", "orders", |example| {
        let (pattern, zone) = (&example["pattern"], &example["timezone"]);
        let (nivis, id) =
            issue_at(example, &json!({"kind": "order", "pattern": pattern, "timezone": zone}));
        assert_eq!(id, text(&example["text"]));
        let decoded = nivis.decode("ids", &id).unwrap();
        assert_eq!(decoded.time, Some(time(&example["unix_ms"])));
        assert_eq!(decoded.worker, example["worker"].as_u64());
    });
}

#[test]
fn serials_count_on_the_counter_of_their_stem() {
    each("patterns", "serials", |example| {
        let (site, next) = (Site::new(), number(&example["sequence"]).cast_signed());
        site.store.create_counter(CounterKind::Serial, text(&example["counter"]), next, 1).unwrap();
        let table = settings(&json!({
            "kind": "serial", "pattern": example["pattern"], "timezone": example["timezone"],
            "separate": example["separate"],
        }));
        let nivis = site.builder(example).generator("invoices", table).open().unwrap();
        let numbers = issue(&nivis, "invoices", 1, &example["key"]).unwrap();
        assert_eq!(numbers, [text(&example["text"])]);
        let counters = site.store.counters(CounterKind::Serial).unwrap();
        assert_eq!(Vec::from_iter(counters.iter().map(|row| row.next)), [next + 1]);
    });
}

/// The first number of the example's serial, for its key and date.
fn dated(site: &Site, example: &Value) -> (Nivis, Result<String>) {
    let nivis = site.builder(example).generator("ids", settings(&example["settings"]));
    let nivis = nivis.open().unwrap();
    let date = example["date"].as_str().map(|date| date.parse::<Date>().unwrap());
    let details = Details::new().key(example["key"].as_str()).date(date);
    let number = nivis.serial("ids").unwrap().next_for(details);
    (nivis, number)
}

#[test]
fn a_period_names_its_counter() {
    each("periods", "numbers", |example| {
        let site = Site::new();
        let (nivis, number) = dated(&site, example);
        assert_eq!(number.unwrap(), text(&example["text"]));
        let names = nivis.counters().unwrap().into_iter().map(|counter| counter.name);
        assert_eq!(Vec::from_iter(names), [text(&example["counter"])]);
        let decoded = nivis.decode("ids", text(&example["text"])).unwrap();
        assert_eq!(json!(decoded.time), example["time"]);
    });
}

#[test]
fn a_calendar_is_recorded_only_where_it_changes_something() {
    each("periods", "recorded", |example| {
        let site = Site::new();
        site.start("ids", &example["settings"]).unwrap();
        assert_eq!(site.definition("ids").unwrap(), text(&example["definition"]));
        assert_eq!(site.store.format().unwrap(), example["format"]);
    });
}

#[test]
fn unsafe_calendars_are_refused_when_they_are_loaded() {
    each("periods", "refused", |example| {
        let error = Nivis::builder().generator("ids", settings(example)).open_lazily().unwrap_err();
        assert_eq!(error.kind().code(), "config", "{error}");
    });
}

#[test]
fn no_two_serials_count_one_text_apart() {
    each("periods", "neighbours", |example| {
        let site = Site::new();
        site.start("first", &example["first"]).unwrap();
        let refusal = site.start("second", &example["second"]).err().map(|e| e.kind().code());
        assert_eq!(refusal, (example["is_accepted"] == false).then_some("conflict"));
        assert_eq!(site.definition("second").is_some(), example["is_accepted"]);
        let both = ["first", "second"].into_iter().fold(site.builder(example), |builder, name| {
            builder.generator(name, settings(&example[name]))
        });
        assert_eq!(both.open_lazily().is_ok(), example["is_accepted"]);
    });
}

#[test]
fn a_date_keeps_to_its_limits() {
    each("periods", "dates", |example| {
        let refusal = dated(&Site::new(), example).1.err().map(|error| error.kind().code());
        assert_eq!(refusal, (example["is_accepted"] == false).then_some("invalid_input"));
    });
}

#[test]
fn a_period_that_a_lost_counter_may_have_had_gets_the_margin() {
    each("periods", "margins", |example| {
        let site = Site::new();
        site.store.swap("meta", "standing", None, text(&example["standing"])).unwrap();
        let found = dated(&site, example).1.unwrap();
        assert!(found.ends_with(&format!("-{:03}", number(&example["sequence"]))), "{found}");
    });
}

#[test]
fn a_cutoff_closes_exactly_the_periods_that_ended_before_it() {
    each("periods", "cutoffs", |example| {
        let site = Site::new();
        site.store.swap("meta", "standing", None, text(&example["standing"])).unwrap();
        let refusal = dated(&site, example).1.err().map(|error| error.kind().code());
        assert_eq!(refusal, (example["is_accepted"] == false).then_some("invalid_input"));
        assert_eq!(site.store.counters(CounterKind::Serial).unwrap().is_empty(), refusal.is_some());
    });
}

#[test]
fn unsafe_patterns_are_refused() {
    each("patterns", "refused", |example| {
        let error = Site::new().start("ids", example).unwrap_err();
        assert!(error.to_string().contains("pattern, column"), "{error}");
    });
}

#[test]
fn a_stride_issues_its_own_values_from_a_plain_counter() {
    each("shares", "strides", |example| {
        let site = Site::new();
        let table = settings(&json!({
            "kind": "segment", "ordering": "strict", "start": example["next"],
            "increment": example["increment"], "offset": example["offset"],
        }));
        let nivis = site.builder(example).generator("ids", table).open();
        let values = nivis.and_then(|nivis| issue(&nivis, "ids", 3, &Value::Null)).ok();
        let values =
            values.map(|all| Vec::from_iter(all.iter().map(|v| v.parse::<u64>().unwrap())));
        let after = site.store.counter(CounterKind::Segment, "ids").unwrap().map(|row| row.next);
        assert_eq!(json!([values, after]), json!([example["values"], example["after"]]));
    });
}

#[test]
fn a_region_may_use_exactly_its_share_of_the_worker_ids() {
    each("shares", "workers", |example| {
        let site = Site::new();
        let may_use = |&worker: &u64| {
            let table = settings(&example["settings"]).set("worker_range", [worker; 2]);
            let nivis = site.builder(example).generator("ids", table).open_lazily();
            nivis.and_then(|nivis| nivis.check("ids")).is_ok()
        };
        let mut all = 0..number(&example["workers"]) + 1;
        let first = all.clone().find(may_use);
        assert_eq!(json!(first.zip(all.rfind(may_use))), example["share"]);
    });
}

/// Whether `found` is `pattern` with a number, or the inside of a string, in place of each `*`.
fn fits(pattern: &str, found: &str) -> bool {
    let Some((before, after)) = pattern.split_once('*') else { return pattern == found };
    let is_wild = |c: char| if before.ends_with('"') { c != '"' } else { c.is_ascii_digit() };
    found.strip_prefix(before).is_some_and(|rest| fits(after, rest.trim_start_matches(is_wild)))
}

#[test]
fn a_generator_writes_these_records_and_no_others() {
    each("records", "written", |example| {
        let site = Site::new();
        let nivis = site.builder(example).generator("ids", settings(&example["settings"]));
        let nivis = nivis.open().unwrap();
        issue(&nivis, "ids", 1, &example["key"]).unwrap();
        nivis.close();
        let mut wanted = example["records"].as_array().unwrap().iter();
        for group in ["definitions", "keys", "marks", "meta", "orderings", "workers/ids"] {
            for (key, found) in site.store.list(group).unwrap() {
                let record = wanted.next().unwrap_or_else(|| panic!("{group}/{key}: {found}"));
                assert_eq!((group, key.as_str()), (text(&record["group"]), text(&record["key"])));
                assert!(fits(text(&record["text"]), &found), "{group}/{key}: {found}");
            }
        }
        assert_eq!(wanted.next(), None);
        assert_eq!(site.store.format().unwrap(), example["format"]);
    });
}

#[test]
fn a_generator_obeys_the_records_that_it_finds() {
    each("records", "read", |example| {
        let site = Site::new();
        for record in example["records"].as_array().unwrap() {
            let [group, key, body] = ["group", "key", "text"].map(|part| text(&record[part]));
            assert!(site.store.swap(group, key, None, body).unwrap());
        }
        if let Some(next) = example["counter"].as_i64() {
            site.store.create_counter(CounterKind::Segment, "ids", next, 1000).unwrap();
        }
        let nivis = site.start("ids", &example["settings"]);
        let outcome = nivis.and_then(|nivis| issue(&nivis, "ids", 1, &Value::Null));
        match outcome.map(|ids| ids[0].parse::<u64>().unwrap()) {
            Err(error) => assert_eq!(error.kind().code(), example["error"], "{error}"),
            Ok(value) if example["settings"]["kind"] == "segment" => {
                assert_eq!(value, example["value"]);
            }
            Ok(id) => {
                let Parts { time, worker, .. } = Layout::default().decompose(id).unwrap();
                assert_eq!(json!([worker, time]), json!([example["worker"], example["unix_ms"]]));
            }
        }
    });
}
