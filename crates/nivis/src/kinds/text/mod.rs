//! `prefix`, `encoding`, `width`, `check_digit` and `scramble`: the text of any numeric kind.

#[cfg_attr(not(feature = "scramble"), path = "no_scramble.rs")]
mod scramble;

use std::sync::Arc;

use nivis_core::decode::Decoded;
use nivis_core::layout::Parts;
use nivis_core::text::{CheckDigit, Encoding, Form, MAX_WIDTH, check_prefix, excerpt};
use nivis_core::time::UnixMs;
use nivis_core::{Result, bail, error};

use self::scramble::Scrambler;
use super::snowflake::Packed;
use super::{Counted, Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::{Details, Source};
use crate::host::wait::{BoxFuture, Wait};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::{Ids, State, Status};

/// Reads the keys of a text form, and puts it around `numbers` unless they stay plain.
pub(super) fn wrap(numbers: Box<dyn Recipe>, section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let prefix = section.parsed("prefix", |text| check_prefix(text).map(|()| text.to_owned()))?;
    let encoding = section.choice("encoding", &Encoding::NAMED)?.unwrap_or_default();
    let check = section.choice("check_digit", &CheckDigit::NAMED)?;
    let width = section.integer("width", 1..=MAX_WIDTH as u64)?.map(|width| width as usize);
    let scrambler = scramble::read(section)?;

    let width = match (&scrambler, width) {
        (Some(_), Some(_)) => {
            return Err(section.error("width", "`scramble.digits` sets the width; remove this"));
        }
        (Some(scrambler), None) => Some(encoding.width_of(scrambler.max_value())),
        (None, None) if encoding != Encoding::Decimal => Some(encoding.width_of(u64::MAX.into())),
        (None, width) => width,
    };
    let form = Form { prefix: prefix.unwrap_or_default(), encoding, width, check };
    if form == Form::default() {
        return Ok(numbers);
    }
    Ok(Box::new(TextRecipe { numbers, codec: Arc::new(Codec { form, scrambler }) }))
}

const SCRAMBLE_DIGITS: &str = "scramble.digits";
const SCRAMBLE_KEY: &str = "scramble key's fingerprint";

/// The parts of a definition that describe its text form.
pub(super) const PARTS: [&str; 6] =
    ["prefix", "encoding", "width", "check_digit", SCRAMBLE_DIGITS, SCRAMBLE_KEY];

/// Whether two definitions may print different numbers as one text.
pub(super) fn may_clash(a: &Definition, b: &Definition) -> bool {
    let scrambles_alike =
        [SCRAMBLE_DIGITS, SCRAMBLE_KEY].iter().all(|key| a.get(key) == b.get(key));
    match (form_of(a), form_of(b)) {
        (Some(a), Some(b)) => a.may_print_like(&b) && !(scrambles_alike && a.reads_like(&b)),
        _ => true,
    }
}

/// The form that a definition records, or `None` if it cannot be understood.
fn form_of(definition: &Definition) -> Option<Form> {
    fn named<T: Copy>(choices: &[(&str, T)], word: &str) -> Option<T> {
        choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value)
    }
    let encoding = named(&Encoding::NAMED, definition.get("encoding").unwrap_or("decimal"))?;
    let width = match (definition.get(SCRAMBLE_DIGITS), definition.get("width")) {
        (Some(digits), _) => Some(encoding.width_of(10u128.checked_pow(digits.parse().ok()?)? - 1)),
        (None, Some(width)) => Some(width.parse().ok().filter(|n| (1..=MAX_WIDTH).contains(n))?),
        (None, None) => None,
    };
    let check = match definition.get("check_digit") {
        Some(word) => Some(named(&CheckDigit::NAMED, word)?),
        None => None,
    };
    Some(Form { prefix: definition.get("prefix").unwrap_or("").to_owned(), encoding, width, check })
}

/// Between an ID and the text that users see.
struct Codec {
    form: Form,
    scrambler: Option<Scrambler>,
}

impl Codec {
    fn write(&self, id: u64, out: &mut String) -> Result<()> {
        let public = self.scrambler.as_ref().map_or(Ok(id.into()), |scrambler| scrambler.hide(id));
        self.form.write(public?, out)
    }

    fn read(&self, text: &str) -> Result<u64> {
        let public = self.form.read(text)?;
        let id = match &self.scrambler {
            Some(scrambler) => scrambler.reveal(public)?,
            None => public.try_into().ok(),
        };
        id.ok_or_else(|| {
            error!(InvalidInput, "{} stands for no 64-bit ID, so it was mistyped", excerpt(text))
        })
    }
}

struct TextRecipe {
    numbers: Box<dyn Recipe>,
    codec: Arc<Codec>,
}

impl Recipe for TextRecipe {
    fn needs(&self) -> Needs {
        match self.numbers.needs() {
            Needs::PlainCounter => Needs::Counters,
            needs => needs,
        }
    }

    fn definition(&self) -> Result<Definition> {
        let Codec { form, scrambler } = &*self.codec;
        let parts = [
            ("prefix", Some(form.prefix.clone()).filter(|prefix| !prefix.is_empty())),
            ("encoding", Some(form.encoding.name().to_owned())),
            ("width", form.width.filter(|_| scrambler.is_none()).map(|width| width.to_string())),
            ("check_digit", form.check.map(|check| check.name().to_owned())),
            (SCRAMBLE_DIGITS, scrambler.as_ref().map(|scrambler| scrambler.digits.to_string())),
            (SCRAMBLE_KEY, scrambler.as_ref().map(Scrambler::fingerprint).transpose()?),
        ];
        let set = parts.into_iter().filter_map(|(key, value)| Some((key, value?)));
        Ok(set.fold(self.numbers.definition()?, |all, (key, value)| all.with(key, value)))
    }

    fn check(&self, now: UnixMs) -> Result<()> {
        self.numbers.check(now)?;
        // Reads the key, so that a missing one shows before anything is recorded.
        self.codec.scrambler.as_ref().map(Scrambler::fingerprint).transpose()?;
        let Some(layout) = self.numbers.layout() else { return Ok(()) };
        let (key, most) = match &self.codec.scrambler {
            Some(scrambler) => ("scramble.digits", scrambler.max_value()),
            None => ("width", self.codec.form.max_value()),
        };
        let lowest = layout.compose(Parts { time: now, ..Parts::default() })?;
        if u128::from(lowest) > most {
            let scrambled = self.codec.scrambler.is_some();
            let encoding = if scrambled { Encoding::Decimal } else { self.codec.form.encoding };
            bail!(
                Exhausted,
                "out of digits: its IDs are already past {lowest}, which `{key}` cannot hold; \
                 set it to {}, which holds every ID of the layout; if it has issued, do so under a \
                 new generator name, and add `space` with the old name unless it has one",
                encoding.width_of(layout.max_id().into())
            );
        }
        Ok(())
    }

    fn start(&self, name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let numbers = self.numbers.start(name, space, context)?;
        Ok(Arc::new(TextSource { numbers, codec: self.codec.clone(), spent: Default::default() }))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        let number = self.codec.read(text)?.to_string();
        let mut decoded = self.numbers.decode(&number).map_err(|e| e.context(excerpt(text)))?;
        decoded.id = text.to_owned();
        // The number was never in a spreadsheet, however round it looks.
        decoded.trust();
        decoded.fields.insert(0, ("number".to_owned(), number.into()));
        Ok(decoded)
    }

    fn counted(&self) -> Option<Counted<'_>> {
        self.numbers.counted()
    }

    fn packed(&self) -> Option<&Packed> {
        self.numbers.packed()
    }

    fn is_scrambled(&self) -> bool {
        self.codec.scrambler.is_some()
    }
}

struct TextSource {
    numbers: Arc<dyn Source>,
    codec: Arc<Codec>,
    /// Set once the numbers have outgrown the text, after which none are drawn in vain.
    spent: std::sync::OnceLock<nivis_core::Error>,
}

impl Source for TextSource {
    fn issue<'a>(
        &'a self,
        count: usize,
        details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if let Some(error) = self.spent.get() {
                return Err(error.clone());
            }
            self.numbers.issue(count, details, out, wait).await?;
            out.spell(|id, text| self.codec.write(id, text))
                .map_err(|error| self.spent.get_or_init(|| error).clone())
        })
    }

    fn status(&self) -> Status {
        let status = self.numbers.status();
        match self.spent.get() {
            Some(error) => {
                Status { state: State::Unavailable, problem: Some(error.clone()), ..status }
            }
            None => status,
        }
    }

    fn close(&self) {
        self.numbers.close();
    }
}
