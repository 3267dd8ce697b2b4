//! Finding IDs in text, measured on a seeded corpus. Its lines and their labels are model-written.

use fastrand::Rng;
use nivis_core::decode::Wide;
use nivis_core::decode::scan::Scanner;
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;

/// 2026-12-01T00:00:00Z.
const NOW_MS: u64 = 1_796_083_200_000;
const YEAR_MS: u64 = 365 * 86_400_000;
const LINES: usize = 2000;

fn by_shape() -> Scanner<'static> {
    Scanner { guesses_layout: true, takes_shapes: true, ..Scanner::default() }
}

fn find(scanner: &Scanner, line: &str) -> Vec<String> {
    let found = scanner.find(line, UnixMs(NOW_MS.cast_signed())).into_iter();
    found.filter(|it| !it.is_doubtful).map(|it| it.text).collect()
}

fn moment(rng: &mut Rng, years: u64) -> u64 {
    NOW_MS - rng.u64(..years * YEAR_MS)
}

fn printed(ms: u64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(ms.cast_signed()).unwrap().strftime(format).to_string()
}

fn digits(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| rng.digit(10)).collect()
}

fn hex(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| rng.digit(16)).collect()
}

fn snowflake(rng: &mut Rng, years: u64, sequences: u64) -> String {
    let time = moment(rng, years) - 1_288_834_974_657;
    (time << 22 | rng.u64(..1024) << 12 | rng.u64(..sequences)).to_string()
}

fn wide(rng: &mut Rng) -> String {
    let (ms, random) = (u128::from(moment(rng, 5)), rng.u128(..));
    let versioned = |id: u128, version: u128| id & !(0xf << 76 | 3 << 62) | version << 76 | 2 << 62;
    match rng.u8(..4) {
        0 => Wide::ObjectId((ms / 1000) << 64 | random >> 64),
        1 => Wide::Ulid(ms << 80 | random >> 48),
        2 => Wide::Uuid(versioned(ms << 80 | random >> 48, 7)),
        _ => Wide::Uuid(versioned(random, 4)),
    }
    .to_string()
}

fn card(rng: &mut Rng) -> String {
    let (start, length) =
        [("4", 16), ("51", 16), ("37", 15), ("62", 18), ("62", 19)][rng.usize(..5)];
    let body = format!("{start}{}", digits(rng, length - start.len() - 1));
    let doubled = body.bytes().rev().zip([2, 1].into_iter().cycle());
    let sum: u32 = doubled.map(|(d, by)| u32::from(d - b'0') * by).map(|n| n / 10 + n % 10).sum();
    format!("{body}{}", (10 - sum % 10) % 10)
}

fn identity(rng: &mut Rng) -> String {
    let born = printed(moment(rng, 55), "%Y%m%d");
    let body = format!("{}{}{born}{}", rng.u8(11..66), digits(rng, 4), digits(rng, 3));
    let weights = [7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2];
    let sum: usize = body.bytes().zip(weights).map(|(d, by)| usize::from(d - b'0') * by).sum();
    format!("{body}{}", char::from(b"10X98765432"[sum % 11]))
}

fn nanoseconds(rng: &mut Rng, years: u64) -> String {
    format!("{}{}", moment(rng, years), digits(rng, 6))
}

const AS_ID: &[&str] = &[
    "Duplicate entry '@' for key 'PRIMARY'",
    r#"{"level":"info","ts":1796000000.123,"orderId":@,"amount":12.5}"#,
    r#"{"msg":"{\"user_id\":\"@\"}","phone":"13800138000"}"#,
    "DETAIL:  Key (id)=(@) already exists.",
    "SELECT * FROM t WHERE t.order_id IN (@) LIMIT 10",
    r#"10.0.0.7 - - [30/Nov/2026:10:00:00 +0800] "GET /api/items/@?x=1 HTTP/1.1" 200 512"#,
    "2026-11-30 10:00:00.123 ERROR [main] c.e.Shop - order @ was not found",
    "订单号：@，支付失败，请联系客服13800138000",
    "用户@于20261130100000123下单",
    "redirect=%2Fpay%3Fid%3D@%26from%3Dapp",
    "\x1b[32mid\x1b[0m=\x1b[1m@\x1b[0m",
    "<orderNo>@</orderNo>",
];
const BARE: &[&str] = &[
    "INSERT INTO t VALUES (7,@,'x');",
    "==> Parameters: @(Long), paid(String)",
    "could not process @, retrying",
    "请帮忙查一下@这个",
    "Ann\t@\t12.50",
    r#"{"v":["a","@"]}"#,
];
const AS_TIME: &[&str] = &[
    "ts=@ msg=ok",
    r#"{"startTimeUnixNano":"@"}"#,
    "created_at: @",
    "时间戳：@",
    "@ INFO started",
];
const AS_HASH: &[&str] = &["hash=@", r#"{"trace_id":"@"}"#, "checksum: @", "random seed is @"];

/// A class of the corpus: its name, its lines, its values, whether they are IDs, and in how many
/// lines the scanner is right. The manual quotes these figures.
type Class = (&'static str, &'static [&'static str], fn(&mut Rng) -> String, bool, usize);

const CORPUS: [Class; 16] = [
    ("labelled snowflakes", AS_ID, |rng| snowflake(rng, 12, 4096), true, 2000),
    ("bare snowflakes of the last two years", BARE, |rng| snowflake(rng, 2, 4096), true, 2000),
    ("bare snowflakes with low sequences", BARE, |rng| snowflake(rng, 12, 4), true, 1998),
    ("bare snowflakes with any sequence", BARE, |rng| snowflake(rng, 12, 4096), true, 1609),
    ("ObjectIds, UUIDs and ULIDs", BARE, wide, true, 2000),
    (
        "order numbers",
        BARE,
        |rng| printed(moment(rng, 5), "%y%m%d%H%M%S%3f") + &digits(rng, 10),
        true,
        2000,
    ),
    (
        "seconds, milliseconds, microseconds and printed times",
        BARE,
        |rng| match rng.usize(..5) {
            unit @ ..3 => nanoseconds(rng, 10)[..10 + 3 * unit].to_owned(),
            3 => printed(moment(rng, 10), "%Y%m%d%H%M%S"),
            _ => printed(moment(rng, 10), "%Y%m%d%H%M%S%3f"),
        },
        false,
        2000,
    ),
    ("labelled nanoseconds", AS_TIME, |rng| nanoseconds(rng, 10), false, 2000),
    ("bare nanoseconds of the last year", BARE, |rng| nanoseconds(rng, 1), false, 1997),
    ("bare nanoseconds of ten years", BARE, |rng| nanoseconds(rng, 10), false, 1940),
    (
        "phones and amounts",
        BARE,
        |rng| match rng.u8(..5) {
            0 => format!("13{}", digits(rng, 9)),
            1 => format!("+8613{}", digits(rng, 9)),
            2 => format!("1{}.{}", digits(rng, 17), digits(rng, 2)),
            3 => format!("0.1{}", digits(rng, 17)),
            _ => format!("{}0000000000000000", rng.u8(10..200)),
        },
        false,
        2000,
    ),
    ("cards", BARE, card, false, 2000),
    ("identity numbers", AS_ID, identity, false, 2000),
    (
        "hexadecimal hashes",
        BARE,
        |rng| {
            let length = [16, 32, 40, 64][rng.usize(..4)];
            hex(rng, length)
        },
        false,
        2000,
    ),
    ("labelled random integers", AS_HASH, |rng| rng.u64(..1 << 63).to_string(), false, 2000),
    ("bare random integers", BARE, |rng| rng.u64(..1 << 63).to_string(), false, 1588),
];

#[test]
fn the_corpus_gives_the_published_figures() {
    let (scanner, mut rng) = (by_shape(), Rng::with_seed(1));
    let measured = CORPUS.map(|(name, lines, make, is_id, _)| {
        let right = lines.iter().cycle().take(LINES).filter(|line| {
            let value = make(&mut rng);
            find(&scanner, &line.replace('@', &value)) == Vec::from_iter(is_id.then_some(value))
        });
        (name, right.count())
    });
    assert_eq!(measured, CORPUS.map(|(name, .., right)| (name, right)));
}

#[test]
fn each_rule_has_its_example() {
    // As nanoseconds it is a time in July 2026, and its sequence is high.
    const EITHER: &str = "1785223470585923000";
    let id = "1531830571133603843";
    for (line, count) in [
        ("ORD@ and order_@ and @L and @n", 4),
        (r"a\n@\u0022@ %20@ LIKE '%@%'", 4),
        ("编号１５３１８３０５７１１３３６０３８４３。", 1),
        ("key 'uk' entry '7-@'", 1),
        ("x@y 9@ @9 0@ -@ @.5 ￥@ @ ns", 0),
        ("card number: @, trace id @, 身份证号为@", 0),
        ("0x7f@ 3f2a@9c", 0),
    ] {
        assert_eq!(find(&by_shape(), &line.replace('@', id)), vec![id; count], "{line}");
    }
    for (line, count) in
        [("ids: [@, @], times: [@, @]", 2), ("id=@,@", 1), ("AT611904300234573201", 0)]
    {
        assert_eq!(find(&by_shape(), &line.replace('@', EITHER)), vec![EITHER; count], "{line}");
    }
    let doubted = by_shape().find(&format!("saw {EITHER}"), UnixMs(NOW_MS.cast_signed()));
    assert!(doubted[0].is_doubtful);

    let js53 = Scanner { layouts: vec![Layout::parse("js53").unwrap()], ..Scanner::default() };
    let line = "240518168576001 1796000000123 1796000000123456";
    assert_eq!(find(&js53, line), ["240518168576001"]);
    assert!(find(&by_shape(), line).is_empty());
}

#[test]
fn no_text_causes_a_panic() {
    let pieces = [
        "1531830571133603843",
        "017f22e2",
        "-",
        "79b0",
        "\\",
        "u",
        "%",
        "2",
        "\x1b[",
        "订",
        "５",
        "id",
        "[",
        ",",
        " ",
        "L",
        ".",
        "é",
        "为",
    ];
    let mut rng = Rng::with_seed(2);
    for _ in 0..5000 {
        let line: String = (0..rng.u8(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        assert!(find(&by_shape(), &line).iter().all(|id| id.len() >= 17), "{line}");
    }
}
