//! The certificate files that a store's URL names.

use nivis_core::{Result, bail};

use super::url::Options;
use crate::config::read_text;

/// The PEM text behind the options `ssl_ca`, `ssl_cert` and `ssl_key`.
pub(super) struct PemFiles {
    /// The authorities to trust.
    pub ca: Option<String>,
    /// Our own certificate and its key.
    pub identity: Option<(String, String)>,
}

/// Where those files are, for a store that reads them again to pick up a renewed certificate.
pub(super) struct PemPaths {
    pub ca: Option<String>,
    pub identity: Option<(String, String)>,
}

impl PemPaths {
    /// Takes the options, under MySQL's and libpq's names too.
    pub fn take(options: &mut Options) -> Result<Self> {
        let ca = options.take_spelled("ssl_ca", &["ssl-ca", "sslrootcert"]);
        let cert = options.take_spelled("ssl_cert", &["ssl-cert", "sslcert"]);
        let identity = match (cert, options.take_spelled("ssl_key", &["ssl-key", "sslkey"])) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => bail!(Config, "the store URL has only one of ssl_cert and ssl_key; give both"),
        };
        Ok(Self { ca, identity })
    }

    pub fn read(&self) -> Result<PemFiles> {
        let ca = self.ca.as_ref().map(|path| read("ssl_ca", path)).transpose()?;
        let identity = match &self.identity {
            Some((cert, key)) => Some((read("ssl_cert", cert)?, read("ssl_key", key)?)),
            None => None,
        };
        Ok(PemFiles { ca, identity })
    }
}

impl PemFiles {
    pub fn take(options: &mut Options) -> Result<Self> {
        PemPaths::take(options)?.read()
    }

    pub fn is_empty(&self) -> bool {
        self.ca.is_none() && self.identity.is_none()
    }
}

fn read(option: &str, path: &str) -> Result<String> {
    let text = read_text(path.as_ref());
    let text = text.map_err(|cause| cause.context(format_args!("the store URL's {option}")))?;
    if !text.contains("-----BEGIN ") {
        bail!(
            Config,
            "the store URL's {option} {path:?} is not PEM: it has no \"-----BEGIN\" line"
        );
    }
    Ok(text)
}
