//! Reading the options again while the server runs, and what may not change then.

use nivis::internal::{bail, needs_restart};
use nivis::{Config, Result};

use super::Options;

impl Options {
    /// The options that `config`, the same flags and the files as they are now give.
    pub(crate) fn reread(&self, config: &Config) -> Result<Self> {
        self.files.check_readable_again()?;
        let [http, resp] = self.flags.each_ref().map(Option::as_deref);
        let next = Self::read(config, http, resp)?;
        let fixed = [
            ("server.http", self.http != next.http),
            ("server.resp", self.resp != next.resp),
            ("server.auto_create", self.auto_create != next.auto_create),
            ("server.expire", self.keys_expire != next.keys_expire),
            ("whether there is a server.tls_cert_file", self.tls.is_some() != next.tls.is_some()),
        ];
        let fixed = Vec::from_iter(fixed.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
        if !fixed.is_empty() {
            return Err(needs_restart(&fixed));
        }
        if next.is_open() && !self.is_open() {
            bail!(
                Config,
                "no token and no client is left, which would open the server to everyone; keep \
                 one, or restart the node if that is meant"
            );
        }
        if next.chain != self.chain
            && let Some(warning) = next.check_certificates()?
        {
            tracing::warn!("{warning}");
        }
        Ok(next)
    }

    /// Refuses tokens that look like those of `earlier`, written in part.
    pub(crate) fn check_whole_since(&self, earlier: &Self) -> Result<()> {
        if let Some(owner) = self.keyring.cut_short_since(&earlier.keyring) {
            bail!(
                Config,
                "{} is only the beginning of an earlier token, so its file looks half written; \
                 write all of it, or send SIGHUP if that is meant",
                self.token_of(owner)
            );
        }
        Ok(())
    }
}
