//! The certificate that every listener presents.

use std::path::Path;
use std::sync::Arc;

use nivis::Result;
use nivis::internal::{bail, error};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Reads a PEM certificate chain and its key.
pub(super) fn load(certificate_file: &Path, key_file: &Path) -> Result<rustls::ServerConfig> {
    let (certificate_path, key_path) = (certificate_file.display(), key_file.display());
    let chain = CertificateDer::pem_slice_iter(&read("tls_cert_file", certificate_file)?)
        .collect::<Result<Vec<_>, _>>()
        .unwrap_or_default();
    if chain.is_empty() {
        bail!(
            Config,
            "tls_cert_file {certificate_path} holds no certificate; give the chain as PEM \
             (\"BEGIN CERTIFICATE\"), the server's own certificate first"
        );
    }
    // The parser's error may quote a line of the key, so it is not passed on.
    let key = PrivateKeyDer::from_pem_slice(&read("tls_key_file", key_file)?).map_err(|_| {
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
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|cause| {
            error!(
                Config,
                "cannot serve TLS with {certificate_path} and {key_path}: {cause}; check that the \
                 key belongs to the first certificate"
            )
        })
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    nivis::read_text(path).map(String::into_bytes).map_err(|cause| cause.context(setting))
}
