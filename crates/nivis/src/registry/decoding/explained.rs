//! Choosing among the readings of an ID, and saying how sure the choice is.
//!
//! An ID does not name its generator. The only evidence is a grant that covers the worker id and
//! the time which a generator reads from it, and the grants of several generators may do so.

use std::cmp::Reverse;
use std::sync::Arc;

use nivis_core::decode::{Alternative, Decoded};
use serde::ser::{Serialize, Serializer};

use super::{Candidate, Trace, Tracer};

/// The most other generators that an answer names.
const MAX_RIVALS: usize = 8;

type Reading = (Arc<Candidate>, Decoded);

/// The ways in which a text can be read. There is at least one.
pub struct Readings(Choice);

enum Choice {
    Shape(Decoded),
    Named(Reading, Vec<Reading>),
    Own(Option<Decoded>, Vec<Reading>),
}

/// What an ID says, and what the store says about it. It serialises as `decode --json` prints it.
pub struct Explained {
    /// The reading that was chosen.
    pub decoded: Decoded,
    /// The generator by which it was read.
    pub generator: Option<String>,
    /// Whether another reading may be the true one. `None` if no generator was tried.
    pub guess: Option<bool>,
    /// Who was granted its worker id and time, if that generator made it.
    pub holder: Option<Trace>,
    /// The other generators that fit it as well, or better.
    pub rivals: Vec<Rival>,
}

/// What an ID says if another generator made it.
#[derive(serde::Serialize)]
pub struct Rival {
    /// That generator.
    pub generator: String,
    /// In RFC 3339.
    pub time: Option<String>,
    /// All worker fields as one number.
    pub worker_id: Option<u64>,
    /// Who was granted that worker id and time.
    pub holder: Option<Trace>,
}

/// How well a generator fits an ID, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It reads a time that cannot be right.
    Implausible,
    /// It can write this text, and the store does not know that it did.
    Possible,
    /// The store no longer knows.
    Forgotten,
    Granted,
}

struct Traced {
    candidate: Arc<Candidate>,
    decoded: Decoded,
    holder: Option<Trace>,
}

impl Traced {
    fn new((candidate, decoded): Reading, tracer: &mut Tracer) -> Self {
        Self { holder: tracer.trace(&candidate.defined.space, &decoded), candidate, decoded }
    }

    fn fit(&self) -> Fit {
        match self.holder {
            Some(Trace::Held { .. }) => Fit::Granted,
            _ if self.decoded.implausible => Fit::Implausible,
            Some(Trace::Forgotten { .. }) => Fit::Forgotten,
            _ => Fit::Possible,
        }
    }

    /// Whether it is likelier than the reading that the ID's shape gives.
    fn beats(&self, shape: &Decoded) -> bool {
        let is_number = self.decoded.id.bytes().all(|byte| byte.is_ascii_digit());
        match self.fit() {
            Fit::Granted | Fit::Forgotten => true,
            Fit::Implausible => false,
            // A built-in generator exists whether or not anybody has used it.
            Fit::Possible if !self.candidate.is_configured => self.holder != Some(Trace::Nobody),
            Fit::Possible => self.decoded.time.is_some() || !is_number || shape.implausible,
        }
    }

    fn into_rival(self) -> Rival {
        Rival {
            generator: self.candidate.name.clone(),
            time: self.decoded.time.map(|time| time.to_string()),
            worker_id: self.decoded.worker,
            holder: self.holder,
        }
    }

    fn chosen(self, guess: bool, mut rivals: Vec<Self>) -> Explained {
        rivals.truncate(MAX_RIVALS);
        let Self { candidate, mut decoded, holder } = self;
        for rival in rivals.iter().filter(|rival| rival.fit() == Fit::Granted) {
            let too = if matches!(holder, Some(Trace::Held { .. })) { " too" } else { "" };
            decoded.warn(
                "other_generator",
                format!(
                    "a grant of generator {:?} covers this ID{too}, so it may not be from {:?}",
                    rival.candidate.name, candidate.name
                ),
            );
        }
        let rivals = rivals.drain(..).map(Self::into_rival).collect();
        let generator = Some(candidate.name.clone());
        Explained { decoded, generator, guess: Some(guess), holder, rivals }
    }
}

impl Readings {
    pub(super) fn shape(decoded: Decoded) -> Self {
        Self(Choice::Shape(decoded))
    }

    pub(super) fn named(named: Reading, others: Vec<Reading>) -> Self {
        Self(Choice::Named(named, others))
    }

    pub(super) fn own(shape: Option<Decoded>, others: Vec<Reading>) -> Self {
        Self(Choice::Own(shape, others))
    }

    /// The spaces whose worker records [`explain`](Self::explain) looks at.
    pub fn spaces(&self) -> impl Iterator<Item = &str> {
        let (named, others) = match &self.0 {
            Choice::Shape(_) => (None, &[][..]),
            Choice::Named(named, others) => (Some(named), &others[..]),
            Choice::Own(_, others) => (None, &others[..]),
        };
        let with_workers = named.into_iter().chain(others).filter(|(it, _)| it.has_workers());
        with_workers.map(|(it, _)| it.defined.space.as_str())
    }

    /// Chooses a reading and finds its holder.
    pub fn explain(self, tracer: &mut Tracer) -> Explained {
        let mut trace = |reading| Traced::new(reading, tracer);
        match self.0 {
            Choice::Shape(decoded) => Explained::by_shape(decoded, None),
            Choice::Named(named, others) => {
                let named = trace(named);
                let mut rivals: Vec<_> = others.into_iter().map(trace).collect();
                rivals.retain(|rival| rival.fit() == Fit::Granted);
                let is_granted = named.holder.is_none() || named.fit() == Fit::Granted;
                named.chosen(!is_granted || !rivals.is_empty(), rivals)
            }
            Choice::Own(shape, others) => choose(shape, others.into_iter().map(trace).collect()),
        }
    }
}

fn choose(shape: Option<Decoded>, mut fitting: Vec<Traced>) -> Explained {
    if let Some(shape) = &shape {
        fitting.retain(|it| it.beats(shape));
    }
    // Too late an epoch gives a time in the future, so the latest plausible time is the likeliest.
    fitting.sort_by_key(|it| Reverse((it.fit(), it.candidate.is_configured, it.decoded.time)));
    if fitting.is_empty() {
        let shape = shape.expect("there is a reading, and only a shape can remove another");
        let is_settled = ["objectid", "uuid", "ulid"].contains(&shape.layout.as_str());
        return Explained::by_shape(shape, Some(!is_settled));
    }
    let mut best = fitting.remove(0);
    let is_granted = best.fit() == Fit::Granted;
    fitting.retain(|it| it.fit() == best.fit() && (is_granted || it.candidate.is_configured));
    if let Some(shape) = shape.filter(|shape| shape.assumed && !is_granted) {
        let preset = shape.bits.as_ref().and_then(|(_, layout)| layout.preset());
        let first = preset.zip(shape.time).filter(|_| !shape.implausible);
        let all = first.map(|(name, time)| Alternative::new(name, time)).into_iter();
        let differing =
            all.chain(shape.alternatives).filter(|it| Some(it.time) != best.decoded.time);
        best.decoded.alternatives = differing.collect();
        best.decoded.assumed = true;
    }
    best.chosen(!is_granted || !fitting.is_empty(), fitting)
}

impl Explained {
    fn by_shape(decoded: Decoded, guess: Option<bool>) -> Self {
        Self { decoded, generator: None, guess, holder: None, rivals: Vec::new() }
    }
}

impl Serialize for Explained {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Object<'a> {
            #[serde(flatten)]
            decoded: &'a Decoded,
            #[serde(skip_serializing_if = "Option::is_none")]
            worker_id: Option<u64>,
            /// Null if generators were tried and none fits.
            #[serde(skip_serializing_if = "Option::is_none")]
            generator: Option<Option<&'a str>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            guess: Option<bool>,
            #[serde(skip_serializing_if = "Option::is_none")]
            holder: Option<&'a Trace>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            other_generators: &'a [Rival],
        }
        let object = Object {
            decoded: &self.decoded,
            worker_id: self.decoded.worker,
            generator: self.guess.map(|_| self.generator.as_deref()),
            guess: self.guess,
            holder: self.holder.as_ref(),
            other_generators: &self.rivals,
        };
        object.serialize(serializer)
    }
}
