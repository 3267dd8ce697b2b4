use proptest::prelude::*;

use super::*;
use crate::ErrorKind;
use crate::calendar::{Date, Reset, YearStart};
use crate::time::parse_epoch;

const CALENDAR_TOKENS: [&str; 9] =
    ["{yy}", "{FY}", "{fy+1}", "{Q}", "{MM}", "{GGGG}{ww}", "{dd}", "{DDD}", "{HH}"];

fn at(text: &str) -> UnixMs {
    parse_epoch(text).unwrap()
}

fn serial(text: &str) -> Pattern {
    Pattern::parse(text, Purpose::Serial).unwrap()
}

fn render(pattern: &Pattern, zone: &Zone, time: UnixMs, key: Option<&str>, n: u64) -> String {
    pattern.stem(zone, time, 0, pattern.key(key).unwrap()).unwrap().render(n).unwrap()
}

#[test]
fn the_classic_recipes_render_as_published() {
    let (zone, time) = (Zone::parse("Asia/Shanghai").unwrap(), at("2026-02-03T20:05:06.007Z"));
    let order = Pattern::parse(CLASSIC_ORDER, Purpose::Order).unwrap();
    let stem = order.stem(&zone, time, 3, order.key(Some("42")).unwrap()).unwrap();
    assert_eq!(stem.render(9999).unwrap(), "2602040405060070300429999");
    assert_eq!((order.tick_ms(), order.worker_count(), order.max_sequence()), (Some(1), 100, 9999));
    assert_eq!(render(&serial(CLASSIC_SERIAL), &zone, time, None, 1), "2026035040400000001");
}

#[test]
fn a_fault_is_shown_under_its_place() {
    assert_eq!(
        Pattern::parse("FP{yyyyMMdd}-{seq:6}", Purpose::Serial).unwrap_err().to_string(),
        "pattern, column 3: unknown token {yyyyMMdd}; did you mean {yyyy}{MM}{dd}?\n    \
         FP{yyyyMMdd}-{seq:6}\n      ^^^^^^^^^^"
    );
}

#[test]
fn patterns_that_could_repeat_or_be_misread_are_refused() {
    use Purpose::{Order, Serial};
    for (purpose, text, column, reason) in [
        (Order, "{yy}{MM}{dd}{seq:4}", 13, "without a worker"),
        (Order, "{MM}{dd}{worker:2}{seq:4}", 1, "without the year"),
        (Order, "{worker:2}{seq:4}", 18, "without the year"),
        (Order, "{yy}{dd}{worker:2}{seq:4}", 5, "without the month"),
        (Order, "{yy}{MM}{HH}{worker:2}{seq:4}", 9, "without the day"),
        (Order, "{yy}{DDD}{HH}{ss}{worker:2}{seq:4}", 14, "without the minute"),
        (Order, "{yy}{DDD}{HH}{mm}{SSS}{worker:2}{seq:4}", 18, "without the second"),
        (Order, "{yy}{MM}{worker:2}{seq:4}", 5, "down to the day"),
        (Order, "{yy}{DDD}{worker:2}{key}{seq:4}", 20, "never changes length"),
        (Order, "{yy}{DDD}{worker}{seq:4}", 10, "needs a width"),
        (Order, "{yy}{DDD}{worker:2}{seq:10}", 20, "at most 9 digits"),
        (Serial, "{key}-{seq}", 7, "two fields of variable width"),
        (Serial, "", 1, "without a sequence"),
        (Serial, "{seq:2}{seq:2}", 8, "already in the pattern"),
        (Serial, "{worker:2}{seq:2}", 1, "has no worker"),
        (Serial, "{yyyy}{mm}{dd}{seq:2}", 7, "the month is {MM}"),
        (Serial, "{YYYY}{seq:2}", 1, "did you mean {yyyy}?"),
        (Serial, "{sequence:2}", 1, "did you mean {seq}?"),
        (Serial, "{}{seq:2}", 1, "the tokens are"),
        (Serial, "{seq:0}", 1, "from 1 to 18 digits"),
        (Serial, "{seq:19}", 1, "from 1 to 18 digits"),
        (Serial, "发票{seq:2", 3, "never closed"),
        (Serial, "A}{seq:2}", 2, "closes nothing"),
        (Serial, "A\n{seq:2}", 2, "cannot be seen"),
        (Serial, &format!("{}{{key}}{{seq:2}}", "A".repeat(65)), 66, "the most is 96"),
    ] {
        let error = Pattern::parse(text, purpose).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(message.starts_with(&format!("pattern, column {column}: ")), "{message}");
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn keys_are_checked_and_never_cut() {
    let (number, word) = (serial("{key:4}{seq:2}"), serial("{key}{seq:2}"));
    assert_eq!(number.key(Some("007")), number.key(Some("7")));
    assert_eq!(number.key(Some("0000")).unwrap().as_str(), "0");
    for key in ["10000", "", "-1", "+1", "1 ", "A", "４"] {
        assert!(number.key(Some(key)).unwrap_err().to_string().contains("from 0 to 9999"), "{key}");
    }
    assert!(word.key(Some(&"k".repeat(32))).is_ok());
    for key in ["", &"k".repeat(33), "a b", "a/b", "上海", "a\0"] {
        assert_eq!(word.key(Some(key)).unwrap_err().kind(), ErrorKind::InvalidInput, "{key}");
    }
    assert!(word.key(None).unwrap_err().to_string().contains("needs a key"));
    assert!(serial("{seq}").key(Some("a")).unwrap_err().to_string().contains("would be ignored"));
}

#[test]
fn values_that_do_not_fit_are_refused() {
    let order = Pattern::parse(CLASSIC_ORDER, Purpose::Order).unwrap();
    let stem = |worker| order.stem(&Zone::UTC, UnixMs(0), worker, order.key(Some("0")).unwrap());
    assert!(stem(100).unwrap_err().to_string().contains("takes 0 to 99"));
    assert_eq!(stem(99).unwrap().render(10_000).unwrap_err().kind(), ErrorKind::Exhausted);
}

#[test]
fn a_repeated_hour_has_one_stem_and_is_read_as_its_first_pass() {
    let (zone, pattern) = (Zone::parse("America/New_York").unwrap(), serial(CLASSIC_SERIAL));
    let text = render(&pattern, &zone, at("2026-11-01T05:30:00Z"), None, 1);
    assert_eq!(text, render(&pattern, &zone, at("2026-11-01T06:30:00Z"), None, 1));
    let fields = pattern.read(&text, &zone).unwrap();
    assert_eq!((fields.time, fields.repeated), (Some(at("2026-11-01T05:00:00Z")), true));
}

#[test]
fn a_change_of_the_clocks_does_not_hide_the_start_of_a_period() {
    let zone = Zone::parse("Europe/London").unwrap();
    let first = |text, time| serial(text).first_printed(&zone, at(time)).unwrap();
    assert_eq!(first("{yyyy}{seq}", "2026-07-01T00:00:00Z"), at("2026-01-01T00:00:00Z"));
    assert_eq!(first("{yy}{DDD}{HH}{seq}", "2026-10-25T01:30:00Z"), at("2026-10-25T00:00:00Z"));
}

#[test]
fn the_ends_of_the_calendar_decode_or_are_refused() {
    let pattern = serial("{FY}{FY+1}{Q}{GGGG}{ww}-{seq}");
    for text in ["000000011000001-1", "999999994999953-1", "999899994999852-1", "202620275202699-1"]
    {
        assert_eq!(
            pattern.read(text, &Zone::UTC).is_ok(),
            text.starts_with(['0']) || text.starts_with("9998"),
            "{text}"
        );
    }
    for text in [
        "2026-02-29",
        "2026-3-31",
        "20260331",
        "2026-03-31T00:00",
        "+026-03-31",
        "0000-01-01",
        "２６-03-1",
        "",
    ] {
        assert_eq!(text.parse::<Date>().unwrap_err().kind(), ErrorKind::InvalidInput, "{text}");
    }
}

#[test]
fn periods_follow_the_zone() {
    let zone = Zone::parse("Asia/Kathmandu").unwrap();
    let period = |text| serial(text).period(&zone, at("2028-02-29T23:59:59.999+05:45")).unwrap();
    let march = at("2028-03-01T00:00:00+05:45");
    assert_eq!(period("{HH}{seq}"), march - 3_600_000..march);
    assert_eq!(period("{MM}{seq}"), at("2028-02-01T00:00:00+05:45")..march);
    assert_eq!(period("{yy}{seq}").end, at("2029-01-01T00:00:00+05:45"));
    assert_eq!(period("{seq}").end, UnixMs(i64::MAX));
}

#[test]
fn foreign_texts_are_refused_with_the_reason() {
    for (pattern, text, reason) in [
        ("A{yyyy}{MM}{dd}{seq:2}", "A2026122501 ", "12 characters, not 11"),
        ("A{yyyy}{MM}{dd}{seq:2}", "B2026122501", "expected \"A\" at position 1"),
        ("A{yyyy}{MM}{dd}{seq:2}", "A20261225+1", "expected digits at position 10"),
        ("A{yyyy}{MM}{dd}{seq:2}", "A2026022901", "no such date"),
        (CLASSIC_SERIAL, "2026035050400000001", "no such date"),
        ("A{seq}", "A", "needs over 1"),
        ("A{seq}", "A01", "without leading zeros"),
    ] {
        let message = serial(pattern).read(text, &Zone::UTC).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
    let yearless = serial("{MM}{dd}{seq:2}").read("022901", &Zone::UTC).unwrap();
    assert_eq!((yearless.time, yearless.dates), (None, vec![("month", 2), ("day", 29)]));
}

#[test]
fn decoding_gives_the_period_or_else_the_bare_fields() {
    let json = |pattern: &Pattern, text| {
        let decoded = pattern.decode(text, &Zone::parse("+08:00").unwrap()).unwrap();
        (decoded.span_ms, serde_json::to_value(decoded).unwrap())
    };
    let order = Pattern::parse(CLASSIC_ORDER, Purpose::Order).unwrap();
    let (_, order) = json(&order, "2602040405060070300429999");
    assert_eq!(order["time"], "2026-02-03T20:05:06.007Z");
    assert_eq!(order["fields"].to_string(), r#"{"worker":3,"key":42,"sequence":9999}"#);
    assert_eq!(json(&serial("{yy}{MM}{seq}"), "26021").0, 28 * 86_400_000);
    let (_, yearless) = json(&serial("{MM}{key}{seq:1}"), "020071");
    assert_eq!(yearless["fields"].to_string(), r#"{"month":2,"key":"007","sequence":1}"#);
    assert!(yearless["time"].is_null());
}

const ZONES: [&str; 5] =
    ["UTC", "Asia/Shanghai", "America/New_York", "Australia/Lord_Howe", "America/Santiago"];
const DATES: [&str; 6] = [
    "{yyyy}",
    "{yy}{MM}",
    "{dd}.{MM}.{yyyy}",
    "{yyyy}{DDD}{dd}{HH}",
    "{yy}{DDD}{HH}{mm}",
    "{yy}{MM}{dd}{HH}{mm}{ss}{SS}",
];

/// Any time this century, and half the time within two hours of a clock change.
fn zone_and_time() -> impl Strategy<Value = (Zone, UnixMs)> {
    let near = prop::option::of(-7_200_000..7_200_000i64);
    (0..ZONES.len(), 950_000_000_000..4_000_000_000_000i64, near).prop_map(|(zone, ms, near)| {
        let zone = Zone::parse(ZONES[zone]).unwrap();
        let change = zone.tz().following(crate::zone::timestamp(UnixMs(ms)).unwrap()).next();
        let near = change.zip(near).map(|(change, by)| change.timestamp().as_millisecond() + by);
        (zone, UnixMs(near.unwrap_or(ms)))
    })
}

proptest! {
    #![proptest_config(crate::text::seeded())]

    #[test]
    fn a_number_reads_back(
        (zone, time) in zone_and_time(),
        date in 0..DATES.len(),
        key in "[A-Za-z0-9_-]{1,32}",
        sequence in 0..1_000_000u64,
    ) {
        let pattern = serial(&format!("票{}-{{key}}-{{seq:6}}", DATES[date]));
        let text = render(&pattern, &zone, time, Some(&key), sequence);
        let fields = pattern.read(&text, &zone).unwrap();
        prop_assert_eq!((fields.key.as_deref(), fields.sequence), (Some(&*key), sequence));
        prop_assert_eq!(render(&pattern, &zone, fields.time.unwrap(), Some(&key), sequence), text);
    }

    #[test]
    fn a_template_writes_what_a_stem_does(
        ms in 950_000_000_000..4_000_000_000_000i64,
        (key_width, sequence_width) in (1..=18usize, 1..=9usize),
        (worker, key, sequence) in (0..100u64, any::<u64>(), any::<u64>()),
    ) {
        let text = format!("票{{yy}}{{DDD}}{{HH}}{{worker:2}}{{key:{key_width}}}-{{seq:{sequence_width}}}号");
        let pattern = Pattern::parse(&text, Purpose::Order).unwrap();
        let (key, sequence) = (key % values_in(key_width), sequence % values_in(sequence_width));
        let (template, mut buffer) = (Template::new(pattern.clone()), [0; MAX_ORDER_LEN]);
        let stamp = template.stamp(&Zone::UTC, UnixMs(ms), worker).unwrap();
        let key_text = key.to_string();
        let stem = pattern.stem(&Zone::UTC, UnixMs(ms), worker, pattern.key(Some(&key_text)).unwrap());
        let expected = stem.unwrap().render(sequence).unwrap();
        prop_assert_eq!(template.write(&stamp, key, sequence, &mut buffer), expected.as_bytes());
    }

    #[test]
    fn classic_order_numbers_sort_as_their_parts(
        parts in prop::array::uniform2((0..3i64, 0..100u64, 0..10_000u64)),
        ms in 950_000_000_000..4_000_000_000_000i64,
        step in prop::sample::select(&[1, 1000, 86_400_000, 31_536_000_000][..]),
    ) {
        let pattern = Pattern::parse(CLASSIC_ORDER, Purpose::Order).unwrap();
        let [a, b] = parts.map(|(ticks, worker, sequence)| {
            let key = pattern.key(Some("42")).unwrap();
            pattern.stem(&Zone::UTC, UnixMs(ms + ticks * step), worker, key).unwrap().render(sequence)
        });
        prop_assert_eq!(a.unwrap().cmp(&b.unwrap()), parts[0].cmp(&parts[1]));
    }

    #[test]
    fn a_period_prints_one_date((zone, time) in zone_and_time(), date in 0..DATES.len()) {
        let pattern = serial(&format!("{}{{seq}}", DATES[date]));
        let period = pattern.period(&zone, time).unwrap();
        let text = |time| render(&pattern, &zone, time, None, 1);
        prop_assert!(period.contains(&time));
        prop_assert_eq!(text(period.start), text(time));
        prop_assert_eq!(text(period.end - 1), text(time));
        prop_assert_eq!(pattern.period(&zone, period.end).unwrap().start, period.end);
    }

    #[test]
    fn no_text_panics(pattern in r"(\{(seq|key|yy|dd|worker|FY|ww|Q|GGGG)?(:[0-9]{0,2})?\}?|.){0,6}", text in ".{0,12}") {
        for purpose in [Purpose::Order, Purpose::Serial] {
            match Pattern::parse(&pattern, purpose) {
                Ok(parsed) => drop(parsed.read(&text, &Zone::UTC)),
                Err(error) => prop_assert_eq!(error.to_string().lines().count(), 3),
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..crate::text::seeded() })]

    #[test]
    fn a_count_starts_again_exactly_at_its_reset_and_no_text_has_two_counters(
        tokens in prop::sample::subsequence(CALENDAR_TOKENS.to_vec(), 1..5),
        (_, reset) in prop::sample::select(Reset::ALL.to_vec()),
        (month, day) in (1..=12i8, prop::sample::select(vec![1i8, 1, 6, 28])),
        year in 2001..2090u16,
    ) {
        let year_starts = YearStart::parse(&format!("{month:02}-{day:02}")).unwrap();
        let pattern = Pattern::parse(&format!("{}-{{seq}}", tokens.concat()), Purpose::Serial);
        let pattern = pattern.and_then(|it| it.with_recorded(year_starts, None).with_reset(reset));
        let Ok(pattern) = pattern else { return Ok(()) };
        let (key, mut counters) = (pattern.key(None).unwrap(), std::collections::HashMap::new());
        let mut yesterday = None;
        for date in (0..500).map(|days| Date::new(year, 1, 1).unwrap().plus_days(days)) {
            let time = date.start(&Zone::UTC).unwrap();
            let counter = pattern.counter_stem(&Zone::UTC, time, key).unwrap();
            let months = (date.0.month() - month + 12) % 12;
            let is_new = match reset {
                Reset::Never => false,
                Reset::Year => date.0.day() == day && months == 0,
                Reset::Quarter => date.0.day() == day && months % 3 == 0,
                Reset::Month => date.0.day() == 1,
                Reset::Week => date.0.weekday() == jiff::civil::Weekday::Monday,
                Reset::Day => true,
            };
            if let Some(before) = yesterday.replace(counter.clone()) {
                prop_assert_eq!(before != counter, is_new, "{} on {}", pattern, date);
            }
            let text = render(&pattern, &Zone::UTC, time, None, 1);
            let Fields { time: start, span_ms, .. } = pattern.read(&text, &Zone::UTC).unwrap();
            prop_assert!(start.is_none_or(|start| (start..start + span_ms).contains(&time)));
            prop_assert!(pattern.first_printed(&Zone::UTC, time).unwrap() <= time);
            prop_assert_eq!(counters.entry(text).or_insert(counter.clone()).clone(), counter);
        }
    }
}
