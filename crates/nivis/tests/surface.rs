//! The released API as a program sees it. Add to this file; a line that must change is a break.
//!
//! cargo-semver-checks notices an item that goes away, but neither a lost re-export nor a changed
//! parameter or return type.
#![cfg(feature = "sqlite")]
#![allow(clippy::type_complexity)]

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use nivis::*;

macro_rules! signatures {
    ($($function:expr => $signature:ty;)+) => { $(const _: $signature = $function;)+ };
}

macro_rules! shareable {
    ($($name:ty),+) => {
        const fn shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
        $(const _: () = shareable::<$name>();)+
    };
}

shareable! {
    Alternative, Builder, Config, Counter, CounterKind, CounterStatus, Decoded, Error, ErrorKind,
    Field, FieldValue, Gene, Generator, Holder, Id<'static>, Ids, Layout, LocalSnowflake,
    ManualClock, NewCounter, Nivis, ObjectId, Order, Ordering, Parts, Role, Segment, Serial,
    Settings, Snowflake, State, Status, Tenure, Ulid, UnixMs, Uuid, Value, WindowStatus, Worker,
    WorkerState
}

signatures! {
    decode => fn(&str, Option<&Layout>) -> Result<Decoded>;

    Builder::store => fn(Builder, &str) -> Builder;
    Builder::generator => fn(Builder, &str, Settings) -> Builder;
    Builder::region => fn(Builder, u32, u32) -> Builder;
    NewCounter::increment => fn(NewCounter, u64) -> NewCounter;
    NewCounter::offset => fn(NewCounter, u64) -> NewCounter;
    Builder::timeout => fn(Builder, Duration) -> Builder;
    Builder::clock => fn(Builder, ManualClock) -> Builder;
    Builder::open => fn(Builder) -> Result<Nivis>;
    Builder::open_lazily => fn(Builder) -> Result<Nivis>;
    Config::from_file => fn(&'static str) -> Result<Config>;
    Config::from_toml => fn(&str) -> Result<Config>;
    Config::set => fn(Config, &str, bool) -> Config;
    Settings::kind => fn(&str) -> Settings;
    Settings::set => fn(Settings, &str, u64) -> Settings;

    Nivis::open => fn(&str) -> Result<Nivis>;
    Nivis::from_file => fn(&'static str) -> Result<Nivis>;
    Nivis::from_config => fn(Config) -> Result<Nivis>;
    Nivis::generator => fn(&Nivis, &str) -> Result<Generator>;
    Nivis::snowflake => fn(&Nivis, &str) -> Result<Snowflake>;
    Nivis::segment => fn(&Nivis, &str) -> Result<Segment>;
    Nivis::gene => fn(&Nivis, &str) -> Result<Gene>;
    Nivis::order => fn(&Nivis, &str) -> Result<Order>;
    Nivis::serial => fn(&Nivis, &str) -> Result<Serial>;
    Nivis::running => fn(&Nivis) -> Vec<Generator>;
    Nivis::decode => fn(&Nivis, &str, &str) -> Result<Decoded>;
    Nivis::layout => fn(&Nivis, &str) -> Result<Option<Layout>>;
    Nivis::check => fn(&Nivis, &str) -> Result<()>;
    Nivis::workers => fn(&Nivis, &str) -> Result<Vec<Worker>>;
    Nivis::counters => fn(&Nivis) -> Result<Vec<Counter>>;
    Nivis::counter => fn(&Nivis, &str, Option<&str>) -> Result<Option<Counter>>;
    Nivis::counter_statuses => fn(&Nivis) -> Vec<CounterStatus>;
    Nivis::add_counter => fn(&Nivis, &str, NewCounter) -> Result<Counter>;
    Nivis::raise_counter => fn(&Nivis, &str, Option<&str>, u64) -> Result<Counter>;
    Nivis::set_ordering => fn(&Nivis, &str, Ordering) -> Result<()>;
    Nivis::adopt_window_store => fn(&Nivis) -> Result<()>;
    Nivis::close => fn(&Nivis);

    Generator::next_id => fn(&Generator, Option<&str>) -> Result<String>;
    Generator::issue => fn(&Generator, usize, Option<&str>, &mut Ids) -> Result<()>;
    Generator::status => fn(&Generator) -> Status;
    Ids::as_numbers => fn(&Ids) -> Option<&[u64]>;
    Ids::write_lines => fn(&Ids, &mut Vec<u8>);
    Snowflake::next_id => fn(&Snowflake) -> Result<u64>;
    Snowflake::fill => fn(&Snowflake, &mut [u64]) -> Result<()>;
    Snowflake::local => fn(&Snowflake) -> LocalSnowflake;
    Snowflake::layout => fn(&Snowflake) -> &Layout;
    LocalSnowflake::next_id => fn(&mut LocalSnowflake) -> Result<u64>;
    Segment::next_id => fn(&Segment) -> Result<u64>;
    Segment::fill => fn(&Segment, &mut [u64]) -> Result<()>;
    Segment::block => fn(&Segment, u64) -> Result<Range<u64>>;
    Gene::next_id => fn(&Gene, u64) -> Result<u64>;
    Gene::fill => fn(&Gene, u64, &mut [u64]) -> Result<()>;
    Gene::shard => fn(&Gene, u64, u64) -> Result<u64>;
    Order::next_id => fn(&Order, Option<u64>) -> Result<String>;
    Order::next_into => for<'a> fn(&Order, Option<u64>, &'a mut [u8; Order::MAX_LEN]) -> Result<&'a [u8]>;
    Order::fill => fn(&Order, Option<u64>, &mut [String]) -> Result<()>;
    Serial::next_id => fn(&Serial, Option<&str>) -> Result<String>;
    Serial::fill => fn(&Serial, Option<&str>, &mut [String]) -> Result<()>;

    ObjectId::generate => fn() -> ObjectId;
    ObjectId::to_bytes => fn(ObjectId) -> [u8; 12];
    Ulid::generate => fn() -> Ulid;
    Ulid::to_bytes => fn(Ulid) -> [u8; 16];
    Uuid::v4 => fn() -> Uuid;
    Uuid::v7 => fn() -> Uuid;
    Uuid::time => fn(Uuid) -> Option<UnixMs>;

    Layout::parse => fn(&str) -> Result<Layout>;
    Layout::with_epoch => fn(Layout, UnixMs) -> Result<Layout>;
    Layout::with_tick => fn(Layout, Duration) -> Result<Layout>;
    Layout::fields => fn(&Layout) -> &[Field];
    Layout::compose => fn(&Layout, Parts) -> Result<u64>;
    Layout::decompose => fn(&Layout, u64) -> Result<Parts>;
    Layout::bounds => fn(&Layout, UnixMs, UnixMs) -> Result<RangeInclusive<u64>>;
    Error::kind => fn(&Error) -> ErrorKind;
    ErrorKind::code => fn(ErrorKind) -> &'static str;
    ErrorKind::is_retryable => fn(ErrorKind) -> bool;
}

/// Spawned, because a multi-threaded runtime needs every future to be `Send`.
#[tokio::test]
async fn every_handle_can_be_had_and_used_from_a_task() {
    let folder = tempfile::tempdir().unwrap();
    let nivis = Nivis::builder()
        .store(&format!("sqlite:{}/ids.db", folder.path().display()))
        .timeout(Duration::from_secs(60))
        .generator("users", Settings::kind("segment"))
        .generator("tickets", Settings::kind("serial").set("pattern", "T{seq:3}"))
        .open_lazily()
        .unwrap();
    let task = async move {
        let (mut numbers, mut texts) = ([0; 2], [String::new(), String::new()]);

        let snowflake = nivis.snowflake_async("snowflake").await?;
        snowflake.fill_async(&mut numbers).await?;
        assert!(numbers[1] < snowflake.next_id_async().await?);

        let gene = nivis.gene_async("gene").await?;
        gene.fill_async(5, &mut numbers).await?;
        assert_eq!([numbers[1] % 8, gene.next_id_async(6).await? % 8], [5, 6]);

        let order = nivis.order_async("order").await?;
        order.fill_async(None, &mut texts).await?;
        assert!(texts[1] < order.next_id_async(None).await?);

        let users = nivis.segment_async("users").await?;
        users.fill_async(&mut numbers).await?;
        assert_eq!((numbers, users.next_id_async().await?), ([1, 2], 3));
        assert_eq!(users.block_async(2).await?, 4..6);

        let tickets = nivis.serial_async("tickets").await?;
        tickets.fill_async(None, &mut []).await?;
        tickets.fill_async(None, &mut texts).await?;
        assert_eq!(texts, ["T001", "T002"]);
        assert_eq!(tickets.next_id_async(None).await?, "T003");

        let mut ids = Ids::new();
        nivis.generator_async("users").await?.issue_async(1, None, &mut ids).await?;
        assert_eq!(ids.as_numbers(), Some(&[6][..]));
        Ok::<_, Error>(())
    };
    tokio::spawn(task).await.unwrap().unwrap();
}
