//! What a decoder looks for in running text.

use nivis_core::decode::scan::{Scanner, Spelling};

use super::{Candidate, Decoder, Mode};
use crate::kinds::Needs;

impl Decoder {
    /// A scanner for the IDs that this decoder reads. With a named generator of ObjectIds, UUIDs or
    /// ULIDs it finds all three.
    pub fn scanner(&self) -> Scanner<'_> {
        let mut scanner =
            Scanner { guesses_layout: true, takes_shapes: true, ..Scanner::default() };
        match &self.mode {
            Mode::Shape => {
                scanner.guesses_layout = self.layout.is_none();
                scanner.layouts.extend(self.layout.clone());
            }
            Mode::Named(named) if named.defined.recipe.needs() == Needs::Nothing => {
                scanner.guesses_layout = false;
            }
            Mode::Named(named) => {
                scanner = Scanner::default();
                named.teach(&mut scanner);
            }
            Mode::Own => {
                let configured = self.others.iter().filter(|it| it.is_configured);
                configured.for_each(|candidate| candidate.teach(&mut scanner));
            }
        }
        scanner
    }
}

impl Candidate {
    fn teach<'a>(&'a self, scanner: &mut Scanner<'a>) {
        let recipe = &self.defined.recipe;
        if let Some(layout) = recipe.layout() {
            return scanner.layouts.push(layout.clone());
        }
        let (definition, read) = (recipe.definition().ok(), |text: &str| self.decode(text).ok());
        let part = |key| definition.as_ref().and_then(|definition| definition.get(key));
        scanner.spellings.push(match part("pattern") {
            Some(pattern) => Spelling::patterned(pattern, read),
            None => Spelling::prefixed(part("prefix").unwrap_or_default(), read),
        });
    }
}
