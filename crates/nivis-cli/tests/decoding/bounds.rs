use nivis::internal::parse_epoch;

use crate::{Desk, Ran};

fn bounds(from: &str, to: &str, options: &[&str]) -> Ran {
    Desk::new().run(&[&["bounds", "--from", from, "--to", to], options].concat())
}

#[test]
fn a_day_is_every_id_of_that_day() {
    let first = (1_710_374_400_000u64 - 1_288_834_974_657) << 22;
    let ran = bounds("2024-03-14", "2024-03-14", &[]).exits(0).complains("twitter (assumed)");
    assert_eq!(ran.out, format!("{first}\n{}\n", first + (86_400_000 << 22) - 1));
}

#[test]
fn times_as_people_type_them() {
    let (day, minute, second) = (86_400_000, 60_000, 1000);
    for (text, zone, start, span_ms) in [
        ("2024/3/14", "Asia/Shanghai", "2024-03-13T16:00:00Z", day),
        ("20240314", "UTC", "2024-03-14T00:00:00Z", day),
        ("２０２４年3月14日", "UTC", "2024-03-14T00:00:00Z", day),
        ("14.03.2024", "UTC", "2024-03-14T00:00:00Z", day),
        ("3/14/2024 9:30 PM", "-05:00", "2024-03-15T02:30:00Z", minute),
        ("March 14, 2024", "UTC", "2024-03-14T00:00:00Z", day),
        ("14 Mar 2024 12:05 am", "UTC", "2024-03-14T00:05:00Z", minute),
        ("2024-03-10", "America/New_York", "2024-03-10T05:00:00Z", day - 3_600_000),
        ("2024-03-14 09:30:15", "+08:00", "2024-03-14T01:30:15Z", second),
        ("2024-03-14 09:30:15,123", "UTC", "2024-03-14T09:30:15.123Z", 1),
        ("2024-03-14T09:30:15.123456+08:00", "America/New_York", "2024-03-14T01:30:15.123Z", 1),
        ("2024-03-14T09:30:15Z", "Asia/Shanghai", "2024-03-14T09:30:15Z", second),
        ("2024-03-14 09:30 UTC", "Asia/Shanghai", "2024-03-14T09:30:00Z", minute),
        ("20240314093015", "UTC", "2024-03-14T09:30:15Z", second),
        ("1710408615", "Asia/Shanghai", "2024-03-14T09:30:15Z", second),
        ("1710408615.5", "UTC", "2024-03-14T09:30:15.5Z", 100),
        ("1710408615123", "UTC", "2024-03-14T09:30:15.123Z", 1),
    ] {
        let (start, ran) =
            (parse_epoch(start).unwrap(), bounds(text, text, &["--tz", zone, "--json"]));
        let read = &ran.exits(0).json()[0];
        assert_eq!(read["from"], start.to_string(), "{text}");
        assert_eq!(read["to"], (start + span_ms - 1).to_string(), "{text}");
    }
}

#[test]
fn ambiguous_and_impossible_times_are_refused() {
    for (text, expected) in [
        ("01/02/2024", "may be 2024-02-01 or 2024-01-02"),
        ("24-03-14", "without a four-digit year"),
        ("2024031409", "a date and a time of day, or Unix time"),
        ("202403140930", "a date and a time of day, or Unix time"),
        ("2024-11-03 01:30", "showed it twice"),
        ("2024-03-10 02:30", "skipped it"),
        ("2023-02-29", "not on the calendar"),
        ("2024-03-14 09:30 EST", "is not a time"),
        ("2024-03-14 25:00", "is not a time"),
        ("2024", "is not a time"),
        ("9999-12-31", "is not a time"),
        ("2031-01-01", "swap the two"),
    ] {
        bounds(text, "2030-01-01", &["--tz", "America/New_York"]).exits(2).complains(expected);
    }
}

#[test]
fn a_range_is_cut_to_the_layout_or_refused() {
    let all = bounds("2000-01-01", "2200-01-01", &["--layout", "js53"]).exits(0);
    assert_eq!(all.out, "0\n9007199254740991\n");
    bounds("2000-01-01", "2001-01-01", &[]).exits(1).complains("it runs from 2010-11-04");
    bounds("2024-01-01", "now", &["--layout", "seata"]).exits(1).complains("not one range");
    bounds("2024-01-01", "now", &["--generator", "segment"]).exits(1).complains("time column");
}

#[test]
fn a_generators_ids_lie_within_its_bounds() {
    let desk = Desk::new();
    desk.write("nivis.toml", "[generators.events]\nkind = \"snowflake\"\nlayout = \"sonyflake\"\n");
    for name in ["events", "objectid", "uuid7", "ulid"] {
        let id = desk.run(&["next", name]).exits(0).out.trim().to_owned();
        let decoded = &desk.run(&["decode", "--json", "--generator", name, &id]).json()[0];
        let ms = decoded["unix_ms"].as_i64().unwrap();
        let holds = |ms: i64| {
            let ms = ms.to_string();
            let ran =
                desk.run(&["bounds", "--generator", name, "--from", &ms, "--to", &ms]).exits(0);
            let (min, max) = ran.out.trim().split_once('\n').unwrap();
            (min..=max).contains(&id.as_str())
        };
        assert_eq!([holds(ms - 1), holds(ms), holds(ms + 1000)], [false, true, false], "{name}");
    }
}
