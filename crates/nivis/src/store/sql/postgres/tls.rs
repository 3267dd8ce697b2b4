//! TLS for PostgreSQL, which accepts the certificates that libpq does.

use std::io;
use std::sync::Arc;

use nivis_core::Result;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::libpq::Libpq;
use super::session::Stream;
use crate::store::sql::statement::{Cause, Fault};
use crate::store::sql::tls::{SslMode, unusable};
use crate::store::sql::url::SqlUrl;
use crate::store::url::Host;

/// The message `SSLRequest`: its length, and then its code.
const REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Puts TLS on a new connection, as far as `mode` asks for it.
pub(super) async fn secure(
    mut stream: TcpStream,
    settings: &SqlUrl<Libpq>,
    host: &Host,
    mode: SslMode,
) -> Result<Box<dyn Stream>, Fault> {
    let broken = |cause: io::Error| Fault::from_io(&cause).caused_by(cause);
    if mode < SslMode::Prefer {
        return Ok(Box::new(stream));
    }
    stream.write_all(&REQUEST).await.map_err(broken)?;
    match stream.read_u8().await.map_err(broken)? {
        b'S' => {}
        b'N' if mode == SslMode::Prefer => return Ok(Box::new(stream)),
        b'N' => return Err(unusable("the server does not offer it")),
        // A server that cannot start a process answers with an error.
        _ => return Err(Fault::new(Cause::Unknown, "the server did not answer a request for TLS")),
    }
    let name = ServerName::try_from(host.name.clone()).map_err(unusable)?;
    let connector = TlsConnector::from(Arc::new(config(settings, mode)?));
    Ok(Box::new(connector.connect(name, stream).await.map_err(broken)?))
}

fn config(settings: &SqlUrl<Libpq>, mode: SslMode) -> Result<ClientConfig, Fault> {
    let certificates = |pem: &str| {
        let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        all.map_err(unusable)
    };
    let files = settings.pem.read()?;
    let named = certificates(files.ca.as_deref().unwrap_or_default())?;
    let mut roots = RootCertStore::empty();
    named.iter().try_for_each(|root| roots.add(root.clone())).map_err(unusable)?;
    if mode >= SslMode::VerifyCa && settings.own.trusts_system {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { mode, named, roots, algorithms }));
    let Some((chain, key)) = files.identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(unusable)?;
    builder.with_client_auth_cert(certificates(&chain)?, key).map_err(unusable)
}

#[derive(Debug)]
struct Verifier {
    mode: SslMode,
    /// The certificates in `ssl_ca`.
    named: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Where any certificate will do, a signature by its key proves nothing. Checking it would only
    /// refuse the certificates of X.509 version 1, which rustls cannot read.
    fn signature(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.mode >= SslMode::VerifyCa {
            check()
        } else {
            Ok(HandshakeSignatureValid::assertion())
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode < SslMode::VerifyCa {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            chain,
            now,
            algorithms,
        ) {
            // `openssl req -x509` marks a self-signed certificate as an authority. That is found
            // only after its dates have passed their check.
            Err(cause)
                if cause.to_string().contains("CaUsedAsEndEntity")
                    && self.named.iter().any(|named| named == certificate) => {}
            outcome => outcome?,
        }
        if self.mode == SslMode::VerifyFull {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signature(|| verify_tls12_signature(message, certificate, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signature(|| verify_tls13_signature(message, certificate, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
