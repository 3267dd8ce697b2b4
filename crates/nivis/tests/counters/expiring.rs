//! Keys that expire, on a clock that the test moves.

use std::time::Duration;

use nivis::internal::{Act, DeadlineTest, Expiry};
use nivis::{ManualClock, Nivis, UnixMs};

use crate::Site;

/// `INCR`, and then `PEXPIRE`.
fn count_for(nivis: &Nivis, key: &str, ms: i64) -> i64 {
    let acts = [Act::Take(1), Act::Expire(Expiry::After(ms), DeadlineTest::default())];
    let outcomes = nivis.act_on_key(key, &acts, || Ok(())).unwrap().unwrap();
    outcomes[0].as_ref().unwrap().after.unwrap().last
}

fn clock() -> ManualClock {
    ManualClock::new(UnixMs(1_800_000_000_000))
}

#[test]
fn a_key_lives_until_the_millisecond_before_its_deadline() {
    let (site, clock) = (Site::new(), clock());
    let nivis = site.builder().clock(clock.clone()).open().unwrap();
    let values = [0, 999, 999, 1000, 999].map(|ms| {
        clock.advance(Duration::from_millis(ms));
        count_for(&nivis, "k", 1000)
    });
    assert_eq!(values, [1, 2, 3, 1, 2]);
}

#[test]
fn a_key_a_second_takes_bounded_space_in_the_store_and_its_witness() {
    let (ends, clock) = ([Site::new(), Site::new()], clock());
    let nivis = ends[0].builder().witness(&ends[1].url()).clock(clock.clone()).open().unwrap();
    let rows = |site: &Site| -> i64 {
        let sql = "SELECT (SELECT count(*) FROM nivis_counters) + count(*) FROM nivis_records
                   WHERE grp NOT IN ('meta', 'pulses', 'witness', 'tallies')";
        let connection = rusqlite::Connection::open(site.path()).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        connection.query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let seconds = if std::env::var_os("NIVIS_LONG").is_some() { 12_000 } else { 100 };
    for second in 1..=seconds {
        clock.advance(Duration::from_secs(1));
        let key = format!("pay:{second}");
        assert_eq!([(); 2].map(|()| count_for(&nivis, &key, 5000)), [1, 2]);
        if second % 10 == 0 {
            nivis.remove_expired_keys().unwrap();
            // Five are alive, and two linger.
            assert_eq!(nivis.count_strict_counters().unwrap(), 5);
            assert_eq!(ends.each_ref().map(rows), [7, 7], "after {second} s");
        }
    }
    assert_eq!(nivis.losses_mended(nivis::End::Store), 0);
}
