//! The certificate that every listener presents.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nivis::internal::{bail, error};
use nivis::{Result, UnixMs};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, RootCertStore};

/// How long before a certificate expires a warning is given.
const NOTICE: Duration = Duration::from_secs(14 * 86_400);

/// A chain of certificates, the server's own first.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Chain {
    file: PathBuf,
    certificates: Vec<CertificateDer<'static>>,
}

impl Chain {
    /// Reads it from a PEM file.
    pub fn read(file: &Path) -> Result<Self> {
        let certificates = CertificateDer::pem_slice_iter(&read("tls_cert_file", file)?)
            .collect::<Result<Vec<_>, _>>()
            .unwrap_or_default();
        if certificates.is_empty() {
            bail!(
                Config,
                "tls_cert_file {} holds no certificate; give the chain as PEM \
                 (\"BEGIN CERTIFICATE\"), the server's own certificate first",
                file.display()
            );
        }
        Ok(Self { file: file.to_owned(), certificates })
    }

    /// Pairs it with the key in a PEM file.
    pub fn serve_with(&self, key_file: &Path) -> Result<rustls::ServerConfig> {
        let (certificate_path, key_path) = (self.file.display(), key_file.display());
        // The parser's error may quote a line of the key, so it is not passed on.
        let key =
            PrivateKeyDer::from_pem_slice(&read("tls_key_file", key_file)?).map_err(|_| {
                error!(
                    Config,
                    "tls_key_file {key_path} holds no private key; give an unencrypted key as PEM \
                 (\"BEGIN PRIVATE KEY\")"
                )
            })?;
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(self.certificates.clone(), key)
            })
            .map_err(|cause| {
                error!(
                    Config,
                    "cannot serve TLS with {certificate_path} and {key_path}: {cause}; check that \
                     the key belongs to the first certificate"
                )
            })
    }

    /// Refuses a certificate that is not valid now, and warns of one that expires soon.
    pub fn check_dates(&self) -> Result<Option<String>> {
        let now = Duration::from_secs(UnixTime::now().as_secs());
        let path = self.file.display();
        let date = |time: UnixTime| UnixMs(time.as_secs() as i64 * 1000);
        let mut warning = None;
        for (number, certificate) in (1..).zip(&self.certificates) {
            let subject = format!("certificate {number} in {path}");
            match (fault_at(certificate, now), fault_at(certificate, now + NOTICE)) {
                (Some(CertificateError::ExpiredContext { not_after, .. }), _) => bail!(
                    Config,
                    "{subject} expired at {}, so clients refuse it; renew it",
                    date(not_after)
                ),
                (Some(CertificateError::NotValidYetContext { not_before, .. }), _) => bail!(
                    Config,
                    "{subject} is not valid before {}, so clients refuse it; use one that is valid \
                     now, or set this host's clock right",
                    date(not_before)
                ),
                (_, Some(CertificateError::ExpiredContext { not_after, .. })) => {
                    warning = Some(format!("{subject} expires at {}; renew it", date(not_after)));
                }
                _ => {}
            }
        }
        Ok(warning)
    }
}

/// Why a client that trusts nobody would refuse it. Dates are judged before the issuer is.
fn fault_at(certificate: &CertificateDer<'_>, time: Duration) -> Option<CertificateError> {
    let (roots, time) = (RootCertStore::empty(), UnixTime::since_unix_epoch(time));
    let parsed = ParsedCertificate::try_from(certificate).ok()?;
    match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &[], time, &[]) {
        Err(rustls::Error::InvalidCertificate(fault)) => Some(fault),
        _ => None,
    }
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    nivis::read_text(path).map(String::into_bytes).map_err(|cause| cause.context(setting))
}
