//! Questions about generators, which issue nothing and change nothing.

use nivis::Layout;

use super::{Caller, Need, Refusal};

impl Caller {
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
