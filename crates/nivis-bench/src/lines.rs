//! Integer IDs printed to a pipe, as `nivis next -n` prints them.
//!
//! The library has its own routine for turning a batch into lines. This subject shows what that
//! routine saves over a plain `itoa` loop once issuing and writing are counted too.

use std::io::Write;
use std::process::{Command, Stdio};

use nivis::{Ids, Nivis, Settings};

use crate::measure::{compare, cpu_ns_per_call, on_sqlite, scaled};

const ROUNDS: u64 = 21;
/// How many IDs `nivis next` issues and writes at a time.
const BATCH: u64 = 3000;

fn by_itoa(ids: &Ids, text: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    for &number in ids.as_numbers().unwrap() {
        text.extend_from_slice(digits.format(number).as_bytes());
        text.push(b'\n');
    }
}

/// CPU nanoseconds per ID to issue IDs from `name`, `print` them and write them to `wc -l`.
fn piped(nivis: &Nivis, name: &str, print: impl Fn(&Ids, &mut Vec<u8>)) -> f64 {
    let batches = scaled(500);
    let mut wc = Command::new("wc");
    let mut wc = wc.arg("-l").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (generator, mut ids, mut text) = (nivis.generator(name).unwrap(), Ids::new(), Vec::new());
    let per_batch = cpu_ns_per_call(batches, || {
        generator.issue(BATCH as usize, None, &mut ids).unwrap();
        text.clear();
        print(&ids, &mut text);
        wc.stdin.as_mut().unwrap().write_all(&text).unwrap();
    });
    let counted = String::from_utf8(wc.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(counted.trim().parse(), Ok(batches * BATCH));
    per_batch / BATCH as f64
}

pub fn pipe() {
    let wide = Settings::kind("snowflake").set("lanes", 16);
    let (nivis, _store) = on_sqlite(Nivis::builder().generator("16-lanes", wide));
    for name in ["segment", "snowflake", "16-lanes"] {
        compare(
            &format!("IDs of the generator {name} issued and printed to a pipe, CPU time per ID"),
            "ns",
            ROUNDS,
            &mut [
                ("itoa", &mut || piped(&nivis, name, by_itoa)),
                ("nivis write_lines", &mut || piped(&nivis, name, Ids::write_lines)),
            ],
        )
        .ratio("itoa", "nivis write_lines", "");
    }
}
