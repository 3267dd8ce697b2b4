//! Questions about IDs and generators, which issue nothing and change nothing.

use nivis::internal::error;
use nivis::{Decoded, Layout};

use super::{Caller, Need, Refusal};

impl Caller {
    /// Explains an ID by a layout, by a generator or, with neither, by its shape.
    pub(crate) async fn decode(
        &self,
        id: &str,
        layout: Option<&str>,
        generator: Option<&str>,
    ) -> Result<Decoded, Refusal> {
        self.require(Need::Decode(generator))?;
        let decoded = match (layout, generator) {
            (Some(_), Some(_)) => {
                Err(error!(InvalidInput, "give a layout or a generator, not both"))
            }
            (None, Some(name)) => {
                let is_secret = self.service().nivis.is_scrambled(name);
                let needed = if is_secret { Need::Admin } else { Need::Decode(generator) };
                let (name, id) = (name.to_owned(), id.to_owned());
                return self.ask(needed, move |nivis| nivis.decode(&name, &id)).await;
            }
            // A layout that cannot be read is this caller's fault, not the configuration's.
            (layout, None) => layout
                .map(|text| Layout::parse(text).map_err(|cause| error!(InvalidInput, "{cause}")))
                .transpose()
                .and_then(|layout| nivis::decode(id, layout.as_ref())),
        };
        decoded.map_err(|error| self.refused(error))
    }

    /// A generator's kind, and whether its IDs are plain integers. This starts it.
    pub(crate) async fn kind(&mut self, name: &str) -> Result<(&'static str, bool), Refusal> {
        self.require(Need::Know(name))?;
        let found = self.generator(name).await.map(|found| (found.kind(), found.issues_integers()));
        found.map_err(|error| self.refused(error))
    }

    /// Each configured and built-in generator, with its layout if its IDs are made of bit fields.
    pub(crate) fn layouts(&self) -> Result<Vec<(&str, Option<Layout>)>, Refusal> {
        self.require(Need::Status)?;
        let nivis = &self.service().nivis;
        let own = nivis.defined().filter(|(name, _)| self.sees(name));
        Ok(own.map(|(name, _)| (name, nivis.layout(name).ok().flatten())).collect())
    }
}
