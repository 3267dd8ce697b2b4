//! `nivis next`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use nivis::{Date, Details, Ids, Nivis};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::Outcome;
use crate::global::Global;
use crate::progress::{Progress, Unit};

/// IDs per write: about what a pipe holds.
const BATCH: u64 = 3000;

/// How long a signal lets a write finish, so that the output ends with a whole ID.
const LAST_WRITE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A generator or a segment tag
    #[arg(default_value = "snowflake")]
    name: String,
    /// How many IDs
    #[arg(short = 'n', long, default_value_t = 1, allow_negative_numbers = true)]
    count: u64,
    /// The key of a gene ID, an order number or a serial
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// The date of the document, which a serial prints in place of today's
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<Date>,
    /// Your own name for this call. A serial with a ledger gives the same number when it comes again
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    request: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let nivis = global.nivis()?;
    let signal = close_on_signal(&nivis)?;
    let printed = print(&args, &nivis);
    nivis.close();
    match signal.load(Ordering::SeqCst) {
        0 => printed?,
        signal => emulate_default_handler(signal)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(args: &Args, nivis: &Nivis) -> Outcome<()> {
    let generator = nivis.generator(&args.name)?;
    let (mut ids, mut text, mut out) = (Ids::new(), Vec::new(), io::stdout().lock());
    let progress = Progress::beside_output(Unit::Ids, Some(args.count));
    let details = Details::new().key(args.key.as_deref()).date(args.date);
    let caller = super::ledger::caller();
    let details = details.request(args.request.as_deref()).caller(caller.as_str());
    let mut left = args.count;
    while left > 0 {
        let count = left.min(BATCH);
        generator.issue_for(count as usize, details, &mut ids)?;
        text.clear();
        ids.write_lines(&mut text);
        out.write_all(&text)?;
        progress.advance(count);
        left -= count;
    }
    Ok(())
}

/// Gives the worker ids back on a signal, even while the output is blocked. Returns which came.
fn close_on_signal(nivis: &Nivis) -> io::Result<Arc<AtomicI32>> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let received = Arc::new(AtomicI32::new(0));
    let (nivis, noted) = (nivis.clone(), received.clone());
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            noted.store(signal, Ordering::SeqCst);
            nivis.close();
            std::thread::sleep(LAST_WRITE);
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(received)
}
