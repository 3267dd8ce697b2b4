//! The options of a MySQL or PostgreSQL URL.

use nivis_core::{Result, bail};

use super::tls::SslMode;
use crate::store::pem::PemPaths;
use crate::store::url::StoreUrl;

/// What both kinds of server take, and in `own` what only one does.
pub(super) struct SqlUrl<Own> {
    pub url: StoreUrl,
    /// `None` means `prefer`.
    pub ssl_mode: Option<SslMode>,
    pub pem: PemPaths,
    /// Whether the URL has `sslrootcert=system`, which asks for the system's authorities.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub names_system: bool,
    /// The table of segments, if the URL names one.
    pub table: Option<String>,
    pub own: Own,
}

impl<Own> SqlUrl<Own> {
    /// Takes the options that remain after `own`. `ambient` is the `sslmode` that the environment
    /// asks for. It never weakens what the URL's certificates imply.
    pub fn new(mut url: StoreUrl, own: Own, ambient: Option<SslMode>) -> Result<Self> {
        if url.path.is_empty() {
            bail!(Config, "store {url} names no database; add one, like {url}/ids");
        }
        let options = &mut url.options;
        let mode = options.take_spelled("sslmode", &["ssl-mode", "ssl_mode", "sslMode"]);
        let mode = mode.map(|text| SslMode::parse("sslmode", &text)).transpose()?;
        let mut pem = PemPaths::take(options)?;
        let table = options.take("table");
        options.finish()?;
        let names_system = pem.ca.take_if(|ca| ca == "system").is_some();
        let files = pem.read()?;
        let has_files = names_system || !files.is_empty();
        let mode = mode.or(ambient.filter(|mode| !has_files || *mode >= SslMode::Require));
        // A driver would ignore an authority in the weaker modes. A public authority vouches for
        // anybody who owns some name, so its word means nothing unless the name is checked.
        let ssl_mode = match mode {
            Some(SslMode::Disable) => mode,
            _ if names_system => Some(SslMode::VerifyFull),
            None if files.ca.is_some() => Some(SslMode::VerifyFull),
            Some(mode) if files.ca.is_some() => Some(mode.max(SslMode::VerifyCa)),
            None if files.identity.is_some() => Some(SslMode::Require),
            mode => mode,
        };
        Ok(Self { url, ssl_mode, pem, names_system, table, own })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(query: &str) -> Result<Option<SslMode>> {
        let url = StoreUrl::parse(&format!("mysql://db/ids?{query}"), 3306)?;
        Ok(SqlUrl::new(url, (), None)?.ssl_mode)
    }

    #[test]
    fn an_authority_is_never_ignored() {
        assert_eq!(mode(""), Ok(None));
        assert_eq!(mode("ssl-mode=REQUIRED"), Ok(Some(SslMode::Require)));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "-----BEGIN CERTIFICATE-----").unwrap();
        let ca = file.path().display();
        assert_eq!(mode(&format!("ssl_ca={ca}")), Ok(Some(SslMode::VerifyFull)));
        assert_eq!(mode(&format!("sslmode=require&sslrootcert={ca}")), Ok(Some(SslMode::VerifyCa)));
        assert_eq!(mode("sslmode=require&sslrootcert=system"), Ok(Some(SslMode::VerifyFull)));
    }

    #[test]
    fn tls_mistakes_are_refused() {
        for (query, words) in [
            ("sslmode=yes", "choose disable"),
            ("sslmod=require", "did you mean \"sslmode\""),
            ("ssl_ca=missing.pem", "cannot read"),
            ("ssl_ca=Cargo.toml", "not PEM"),
            ("ssl_cert=Cargo.toml", "give both"),
        ] {
            let message = mode(query).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
