//! How busy each running generator is: a sample for those who poll, so issuing pays nothing for it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nivis::{Generator, Name, Result};

use super::Service;
use super::latest::{Age, Reading};
use super::report::GeneratorReport;

const SAMPLE_AGE: Age = Age::About(Duration::from_secs(1));

/// A generator or a tag that this node has served, under whichever names it was asked for.
pub(super) struct Use {
    pub name: String,
    generator: Generator,
    pub issued: u64,
    /// IDs a second since the sample before, if there was one.
    pub rate: Option<f64>,
    pub is_troubled: bool,
}

impl Use {
    /// The one that is called `name`, in a sample.
    pub(super) fn find<'a>(sample: &'a [Self], name: &str) -> Option<&'a Self> {
        sample.binary_search_by(|it| it.name.as_str().cmp(name)).ok().map(|at| &sample[at])
    }

    /// Its state at this moment.
    pub(super) fn report(&self, service: &Service) -> GeneratorReport {
        let report = GeneratorReport::of(service, &self.name, None, Some(&self.generator));
        GeneratorReport { issued: self.issued, ..report }
    }
}

/// The shortest name that reaches `tag`, beside the generators that are `defined`.
pub(super) fn name_of_tag<'a>(tag: &'a str, defined: &BTreeMap<String, &str>) -> Cow<'a, str> {
    let is_hidden = defined.get(tag).is_some_and(|kind| *kind != "segment");
    match Name::parse(tag) {
        Name::Bare(_) if !is_hidden => tag.into(),
        _ => Name::Tag(tag).to_string().into(),
    }
}

impl Service {
    /// A recent sample, by name.
    pub(super) async fn activity(self: &Arc<Self>) -> Result<Arc<Vec<Use>>> {
        let service = Arc::clone(self);
        self.activity.get(SAMPLE_AGE, move |before| Ok(service.sample(before))).await
    }

    fn sample(&self, before: Option<Reading<Vec<Use>>>) -> Vec<Use> {
        let defined = self.defined_kinds();
        let seconds = before.as_ref().map(|before| before.began.elapsed().as_secs_f64());
        let sample = self.nivis.running().into_iter().map(|generator| Use {
            name: match Name::parse(generator.name()) {
                Name::Bare(name) => name.to_owned(),
                Name::Tag(tag) => name_of_tag(tag, &defined).into_owned(),
            },
            issued: self.metrics.tally(generator.name()).get(),
            rate: None,
            is_troubled: generator.status().problem.is_some(),
            generator,
        });
        let mut sample: Vec<_> = sample.collect();
        sample.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        sample.dedup_by(|other, kept| {
            let is_same = other.name == kept.name;
            kept.issued += if is_same { other.issued } else { 0 };
            is_same
        });
        if let Some((before, seconds)) = before.zip(seconds) {
            for it in &mut sample {
                let earlier = Use::find(&before.value, &it.name).map_or(0, |it| it.issued);
                it.rate = Some(it.issued.saturating_sub(earlier) as f64 / seconds);
            }
        }
        sample
    }
}
