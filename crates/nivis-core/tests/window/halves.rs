//! Leasing without an issuer, and issuing without a leaser.

use nivis_core::time::{MonoMs, Reading, UnixMs};
use nivis_core::window::{
    Demand, Geometry, Grant, Holder, Issuer, Leaser, Level, Outcome, Poll, Rules, Span, Stopped,
    Supply, Take, Tenure, Written,
};
use nivis_core::{ErrorKind, error};

use crate::store::Store;

const IDLE: Demand = Demand { position: UnixMs(0), first_unused: UnixMs(0) };

/// Windows of a minute, four IDs a millisecond, and no lead.
fn rules() -> Rules {
    let (epoch, end) = (UnixMs(0), UnixMs(i64::MAX / 2));
    let geometry = Geometry { epoch, tick_ms: 1, end, workers: 4, sequences: 4 };
    Rules { random_start: false, max_lead_ms: 0, ..Rules::new(geometry) }
}

fn at(ms: i64) -> Reading {
    Reading { wall: UnixMs(ms), mono: MonoMs(ms) }
}

fn grant(worker: u64, start: i64, horizon: i64) -> Grant {
    Grant { worker, start: UnixMs(start), horizon: UnixMs(horizon) }
}

fn leaser(pid: u32, now: Reading) -> Leaser {
    Leaser::new(rules(), Holder::new("host".into(), pid), pid.into(), now)
}

/// Makes the leaser's calls until the store has acknowledged a write.
fn write(leaser: &mut Leaser, store: &mut Store, now: Reading, demand: Demand) -> Written {
    loop {
        let Poll::Ask(request) = leaser.poll(now, demand) else { panic!("no write is due") };
        let reply = store.apply(&request, Some(now.wall));
        if let Some(Outcome::Written(written)) = leaser.handle(Ok(reply), now, demand) {
            return written;
        }
    }
}

#[test]
fn a_leaser_claims_renews_and_releases_for_an_issuer_that_is_elsewhere() {
    let (mut store, mut leaser) = (Store::default(), leaser(1, at(1000)));
    let claim = write(&mut leaser, &mut store, at(1000), IDLE);
    assert_eq!(leaser.accept(claim), Some(grant(0, 1000, 61_000)));
    assert!(!leaser.is_due(IDLE));

    let ahead = Demand { position: UnixMs(20_000), first_unused: UnixMs(20_001) };
    assert!(leaser.is_due(ahead));
    let renewal = write(&mut leaser, &mut store, at(1001), ahead);
    assert_eq!(leaser.accept(renewal), Some(grant(0, 1000, 80_000)));

    leaser.close();
    leaser.release(Stopped { workers: |_| true, first_unused: UnixMs(25_000) });
    let release = write(&mut leaser, &mut store, at(1002), ahead);
    assert_eq!(leaser.accept(release), None);
    assert!(matches!(leaser.poll(at(1002), ahead), Poll::Done));
    let left = &store.read(0).unwrap().current;
    assert_eq!((left.released, left.horizon), (true, UnixMs(25_000)));
}

#[test]
fn a_release_whose_reply_was_lost_raises_no_alarm_at_the_next_holders_record() {
    let (mut store, now) = (Store::default(), at(1000));
    let [mut first, _] = [1, 2].map(|pid| {
        let mut leaser = leaser(pid, now);
        let claim = write(&mut leaser, &mut store, now, IDLE);
        assert_eq!(leaser.accept(claim), Some(grant(0, 1000, 61_000)));
        leaser.close();
        leaser.release(Stopped { workers: |_| true, first_unused: UnixMs(0) });
        write(&mut leaser, &mut store, now, IDLE);
        leaser.handle(Err(error!(Unavailable, "no answer")), now, IDLE);
        leaser
    });
    // Neither issued, so the record's horizon is back where the first one started.
    let Poll::Ask(read) = first.poll(at(2000), IDLE) else { panic!("it must read the record") };
    first.handle(Ok(store.apply(&read, None)), at(2000), IDLE);
    assert!(first.take_notices().iter().all(|notice| notice.level() != Level::Alarm));
    assert!(matches!(first.poll(at(2000), IDLE), Poll::Done));
}

#[test]
fn an_issuer_keeps_inside_grants_that_came_from_elsewhere() {
    let span = |tick, sequence, count| {
        Ok(Take::Span(Span { tick: UnixMs(tick), worker: 3, sequence, count }))
    };
    let mut issuer = Issuer::new(rules(), 1, MonoMs(0));
    assert!(matches!(issuer.take(at(1000), 1, Supply::Seeking), Ok(Take::AwaitStore(_))));
    issuer.grant(grant(3, 1000, 61_000), at(1000));
    assert_eq!(issuer.take(at(1000), 3, Supply::Renewing), span(1000, 0, 3));
    assert_eq!(issuer.take(at(1000), 3, Supply::Renewing), span(1000, 3, 1));
    assert_eq!(issuer.demand(), Demand { position: UnixMs(1000), first_unused: UnixMs(1001) });

    // With the lender gone, it coasts through the last sixth of the grant and no further.
    let gone = error!(Unavailable, "the lender does not answer");
    for tick in 51_000..61_000 {
        assert_eq!(issuer.take(at(70_000), 4, Supply::Failing(&gone)), span(tick, 0, 4));
    }
    let refusal = issuer.take(at(70_000), 1, Supply::Failing(&gone)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);

    issuer.grant(grant(3, 1000, 130_000), at(70_000));
    assert_eq!(issuer.take(at(70_000), 1, Supply::Renewing), span(70_000, 0, 1));
    assert_eq!(issuer.stop(|worker| worker == 3).first_unused, UnixMs(70_001));
    assert!(matches!(issuer.take(at(70_000), 1, Supply::Seeking), Ok(Take::AwaitStore(_))));
}

/// A second store for worker 0, which grants no tick to two tenures.
#[derive(Default)]
struct SecondStore(Option<Tenure>);

impl SecondStore {
    fn agrees(&mut self, Written { worker, tenure, .. }: &Written) -> bool {
        assert_eq!(*worker, 0);
        let agrees = self.0.iter().all(|last| last.is_same(tenure) || tenure.start >= last.horizon);
        if agrees {
            self.0 = Some(tenure.clone());
        }
        agrees
    }
}

#[test]
fn a_grant_is_held_back_until_a_second_store_agrees() {
    let (mut store, mut second) = (Store::default(), SecondStore::default());
    let mut first = leaser(1, at(1000));

    // While the second store is down, the first one's acknowledgement counts for nothing.
    let _unconfirmed = write(&mut first, &mut store, at(1000), IDLE);
    assert!(store.read(0).is_some() && !first.is_complete() && !first.is_due(IDLE));
    first.handle(Err(error!(Unavailable, "the second store is down")), at(1000), IDLE);
    assert!(matches!(first.supply(), Supply::Failing(_)) && !first.is_complete());
    let claim = write(&mut first, &mut store, at(2000), IDLE);
    assert!(second.agrees(&claim));
    assert_eq!(first.accept(claim), Some(grant(0, 1000, 62_000)));

    // The first store forgets, and offers the same ticks to another process.
    store.lose(0);
    let mut other = leaser(2, at(3000));
    let claim = write(&mut other, &mut store, at(3000), IDLE);
    assert!(!second.agrees(&claim));
    other.handle(Err(error!(Conflict, "the second store refuses")), at(3000), IDLE);
    assert_eq!(other.held().count(), 0);

    // That process gives the refused claim back, and claims above the second store's horizon.
    let horizon = second.0.as_ref().unwrap().horizon;
    let above = Demand { position: horizon, first_unused: horizon };
    other.release(Stopped { workers: |_| true, first_unused: UnixMs(0) });
    let release = write(&mut other, &mut store, at(4000), above);
    assert_eq!(other.accept(release), None);
    let claim = write(&mut other, &mut store, at(4000), above);
    assert!(second.agrees(&claim));
    assert_eq!(other.accept(claim), Some(grant(0, 62_000, 122_000)));
}

#[test]
fn offers_that_nobody_takes_up_change_nothing_that_callers_get() {
    use nivis_core::window::OnClockBack::{Continue, Error, Wait};

    for (seed, on_clock_back) in (0..300).zip([Continue, Wait, Error].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let rules = Rules { on_clock_back, max_lead_ms: random.i64(0..3), ..rules() };
        let [mut plain, mut offering] = [0; 2].map(|_| Issuer::new(rules.clone(), 0, MonoMs(0)));
        // The grant ends early enough for some runs to coast.
        let (mut now, granted) = (at(1000), grant(0, 1000, 11_000 + random.i64(1..1000)));
        [&mut plain, &mut offering].into_iter().for_each(|issuer| issuer.grant(granted, now));
        let mut offers = 0;
        for _ in 0..300 {
            if let Some(span) = offering.offer(now, 1000, Supply::Renewing) {
                offering.give_back(span.count);
                offers += 1;
            }
            let passed = random.i64(0..6);
            let stepped = if random.u8(..10) == 0 { random.i64(1..10) } else { 0 };
            now = Reading { wall: now.wall + passed - stepped, mono: now.mono + passed };
            if random.bool() {
                let wanted = random.u64(1..6);
                let got = offering.take(now, wanted, Supply::Renewing);
                assert_eq!(got, plain.take(now, wanted, Supply::Renewing), "seed {seed}");
            }
            assert_eq!(offering.demand(), plain.demand(), "seed {seed}");
        }
        assert!(offers > 0, "seed {seed}");
    }
}
