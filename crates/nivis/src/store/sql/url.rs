//! The options of a MySQL or PostgreSQL URL.

use nivis_core::{Result, bail};

use crate::store::pem::PemPaths;
use crate::store::url::StoreUrl;

/// How much to demand of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    /// Reads PostgreSQL's words and MySQL's.
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "prefer" | "preferred" => Self::Prefer,
            "require" | "required" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => bail!(
                Config,
                "sslmode {text:?} is unknown; choose disable, prefer, require, verify-ca or \
                 verify-full"
            ),
        })
    }
}

pub(super) struct SqlUrl {
    pub url: StoreUrl,
    /// `None` leaves it to the driver, which prefers TLS.
    pub ssl_mode: Option<SslMode>,
    pub(super) pem: PemPaths,
    /// The table of segments, if the URL names one.
    pub table: Option<String>,
}

impl SqlUrl {
    pub fn parse(url: &str, default_port: u16) -> Result<Self> {
        let mut url = StoreUrl::parse(url, default_port)?;
        if url.path.is_empty() {
            bail!(Config, "store {url} names no database; add one, like {url}/ids");
        }
        let options = &mut url.options;
        let mode = options.take_spelled("sslmode", &["ssl-mode", "ssl_mode", "sslMode"]);
        let mode = mode.as_deref().map(SslMode::parse).transpose()?;
        let pem = PemPaths::take(options)?;
        let table = options.take("table");
        options.finish()?;
        let files = pem.read()?;
        // The driver would ignore an authority in the weaker modes.
        let ssl_mode = match (mode, files.ca.is_some()) {
            (None, true) => Some(SslMode::VerifyFull),
            (Some(SslMode::Prefer | SslMode::Require), true) => Some(SslMode::VerifyCa),
            (None, false) if files.identity.is_some() => Some(SslMode::Require),
            (mode, _) => mode,
        };
        Ok(Self { url, ssl_mode, pem, table })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(query: &str) -> Result<Option<SslMode>> {
        Ok(SqlUrl::parse(&format!("mysql://db/ids?{query}"), 3306)?.ssl_mode)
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
