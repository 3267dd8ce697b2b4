//! Settings that are refused, and definitions that are pinned.

use nivis::{Builder, Config, ErrorKind, Nivis, Settings};

use crate::rig::*;

fn open(rig: &Rig, keys: &str) -> nivis::Result<nivis::Snowflake> {
    let config = Config::from_toml(&format!("[generators.ids]\nkind = 'snowflake'\n{keys}"))?;
    Builder::from(config).store(&rig.url()).clock(rig.clock.clone()).open()?.snowflake("ids")
}

#[test]
fn bad_settings_name_the_value_the_limit_and_the_remedy_and_change_nothing() {
    let rig = Rig::new();
    for (keys, words) in [
        ("worker = 32", &["line 3: generators.ids.worker: 32 ", "from 0 to 31"][..]),
        ("layout = 'leaf'\nworker = 1024", &["line 4", "1024", "from 0 to 1023"]),
        ("worker = -1", &["-1", "from 0 to 31"]),
        ("datacenter = 32", &["datacenter: 32", "from 0 to 31"]),
        ("layout = 'leaf'\ndatacenter = 1", &["use worker_range"]),
        ("worker_range = [512, 1024]", &["[512, 1024]", "within [0, 1023]"]),
        ("worker_range = [9, 8]", &["[9, 8]", "[low, high]"]),
        ("datacenter = 1\nworker_range = [0, 40]", &["within [32, 63]"]),
        ("layout = 'time:41,worker:12,sequence:12'", &["65", "64"]),
        ("layout = 'seata'", &["decoding only"]),
        ("layout = 'gene'", &["kind = \"gene\""]),
        ("layout = 'sonyflake'\nlanes = 2", &["between time and sequence"]),
        ("lanes = 0", &["from 1 to 1024"]),
        ("worker = 30\nlanes = 3", &["lanes: 3", "from 1 to 2"]),
        ("epoch = '2999-01-01T00:00:00Z'", &["2999-01-01", "in the future"]),
        ("epoch = '2020-01-01T00:00:00'", &["has no offset", "+08:00"]),
        ("epoch = 1420041600", &["looks like Unix seconds", "write 1420041600000"]),
        ("lanes\u{a0}= 2", &["line 3", "plain ASCII"]),
        ("epoch = 2020-01-01", &["has no offset"]),
        ("tick = '1s'\nwindow = '5s'", &["window: 5s", "at least 6s"]),
        ("tick = '1s'\nmax_lead = '10ms'", &["at least 1s, or 0"]),
        ("window = 60", &["\"60\" is not a duration", "\"60s\""]),
        ("window = '99999999999d'", &["at most 366d"]),
        ("on_clock_back = 'panic'", &["continue, wait, switch-worker, error"]),
        ("worker = 1\non_clock_back = 'switch-worker'", &["cannot switch"]),
        ("above = '9223372036854775807'", &["no ID of this layout is above"]),
        ("\n\nmax_leed = '1s'", &["line 5", "unknown key", "`max_lead`"]),
        ("[sever]", &["line 3: sever: unknown key", "`server`"]),
        ("layout = “leaf”", &["line 3", "plain ASCII"]),
    ] {
        assert_refused(open(&rig, keys), ErrorKind::Config, words);
    }
    assert!(rig.workers().is_empty());
    open(&rig, "layout = 'js53'").expect("none of the refused settings was pinned");
}

#[test]
fn a_changed_definition_is_refused_with_the_difference() {
    let rig = Rig::new();
    open(&rig, "").unwrap();
    let epochs = "epoch is \"1420041600000\" here but \"1288834974657\" in the store";
    assert_refused(open(&rig, "epoch = 1420041600000"), ErrorKind::Conflict, &[epochs]);
    let widths = "layout = 'time:42,worker:9,sequence:12'";
    assert_refused(open(&rig, widths), ErrorKind::Conflict, &["layout is", "new generator name"]);
    assert_refused(open(&rig, "tick = '10ms'"), ErrorKind::Conflict, &["tick is"]);
    open(&rig, "layout = 'hutool'\nepoch = 2010-11-04T09:42:54.657+08:00\nlanes = 2").unwrap();
}

#[test]
fn nodes_must_agree_on_where_windows_are_kept() {
    let (rig, elsewhere) = (Rig::new(), Rig::new());
    let config = Config::default().set("store", rig.url()).set("window_store", elsewhere.url());
    Nivis::from_config(config).unwrap().snowflake("snowflake").unwrap();
    assert_eq!(Nivis::open(&elsewhere.url()).unwrap().workers("snowflake").unwrap().len(), 1);
    let alone = Nivis::open(&rig.url()).unwrap().snowflake("snowflake");
    assert_refused(alone, ErrorKind::Conflict, &["the same `window_store`"]);
}

#[test]
fn another_window_store_at_the_same_address_is_refused_until_it_is_adopted() {
    let (rig, elsewhere) = (Rig::new(), Rig::new());
    let config = Config::default().set("store", rig.url()).set("window_store", elsewhere.url());
    let open = || Nivis::from_config(config.clone()).unwrap();
    open().snowflake("snowflake").unwrap();
    std::fs::remove_dir_all(elsewhere.folder.path()).unwrap();
    assert_refused(open().snowflake("snowflake"), ErrorKind::Conflict, &["--adopt-window-store"]);
    open().adopt_window_store().unwrap();
    open().snowflake("snowflake").unwrap();
}

#[test]
fn a_change_of_kind_is_refused_across_two_stores() {
    let order = Settings::kind("order").set("pattern", "{yyyy}{MM}{dd}{worker:2}{seq:4}");
    let serial = Settings::kind("serial").set("pattern", "{yyyy}{MM}{dd}{seq:6}");
    for (first, second) in [(&order, &serial), (&serial, &order)] {
        let (rig, elsewhere) = (Rig::new(), Rig::new());
        let config = Config::default().set("store", rig.url()).set("window_store", elsewhere.url());
        let open = |settings: &Settings| {
            Builder::from(config.clone()).generator("o", settings.clone()).open().unwrap()
        };
        open(first).generator("o").unwrap();
        assert_refused(open(second).check("o"), ErrorKind::Conflict, &["kind is"]);
        assert_refused(open(second).generator("o"), ErrorKind::Conflict, &["kind is"]);
    }
}

#[test]
fn order_lanes_that_would_descend_are_refused() {
    let pattern = "{yy}{MM}{dd}{HH}{mm}{ss}{seq:1}{worker:2}";
    let lanes = Settings::kind("order").set("pattern", pattern).set("lanes", 2);
    assert_refused(Rig::new().builder(lanes).open(), ErrorKind::Config, &["between the date and"]);
}

#[test]
fn a_record_of_a_newer_format_is_refused_untouched() {
    let rig = Rig::new();
    let store = nivis::store::open(&rig.url()).unwrap();
    let newer = r#"{"format":3,"horizon_ns":1}"#;
    assert!(store.swap("workers/ids", "0", None, newer).unwrap());
    assert_refused(rig.start(settings()), ErrorKind::Store, &["format 3", "upgrade nivis"]);
    assert_eq!(store.list("workers/ids").unwrap(), [("0".to_owned(), newer.to_owned())]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let rig = Rig::new();
    let text = "# 订单\n[generators.\"订单\"]\nkind = \"snowflake\"  \nlayout = \"js53\"\n";
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{bom}{text}").encode_utf16().flat_map(bytes).collect()
    };
    for bytes in [
        text.into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        encoding_rs::GBK.encode(text).0.into_owned(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
    ] {
        let path = rig.folder.path().join("nivis.toml");
        std::fs::write(&path, bytes).unwrap();
        let nivis = Builder::from(Config::from_file(&path).unwrap()).open_lazily().unwrap();
        assert_eq!(nivis.layout("订单").unwrap().unwrap().name(), "js53");
    }
}

#[test]
fn a_syntax_error_does_not_quote_a_password() {
    let error = Config::from_toml("store = \"mysql://ids:hunter2@db/leaf\n").unwrap_err();
    assert!(error.to_string().starts_with("line 1: ") && !error.to_string().contains("hunter2"));
}
