//! Sends the log to stderr.

use std::fmt::Debug;
use std::sync::mpsc::{Receiver, Sender, channel};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(level: LevelFilter, format: Format) {
    // Database drivers log statements and addresses, so only our own lines are kept. A driver's
    // failures still reach us as errors.
    let ours = Targets::new().with_target("nivis", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false);
    let registry = tracing_subscriber::registry().with(ours);
    match format {
        Format::Text => registry.with(lines).init(),
        Format::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

/// A warning that was kept rather than written.
#[derive(Default)]
pub struct Warning {
    pub generator: Option<String>,
    pub message: String,
}

/// Takes the place of [`start`]. Nothing is written, and each warning goes to the receiver.
pub fn collect_warnings() -> Receiver<Warning> {
    let (sender, receiver) = channel();
    let ours = Targets::new().with_target("nivis", LevelFilter::WARN);
    tracing_subscriber::registry().with(ours).with(Collector(sender)).init();
    receiver
}

struct Collector(Sender<Warning>);

impl<S: Subscriber> Layer<S> for Collector {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut warning = Warning::default();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => warning.message = format!("{value:?}"),
            "generator" => warning.generator = Some(format!("{value:?}").trim_matches('"').into()),
            _ => {}
        });
        if *event.metadata().level() == Level::WARN {
            let _ = self.0.send(warning);
        }
    }
}
