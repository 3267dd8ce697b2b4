//! The option `sslmode`, and the remedy for each way in which TLS can fail.

use std::fmt::Display;

use nivis_core::{Result, bail};
use rustls::{AlertDescription, CertificateError};

use super::statement::{Cause, Fault};

/// How much to demand of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    /// Reads PostgreSQL's words and MySQL's. `source` names the option or variable that held `text`.
    pub fn parse(source: &str, text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" => Self::Allow,
            "prefer" | "preferred" => Self::Prefer,
            "require" | "required" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => bail!(
                Config,
                "{source} {text:?} is unknown; choose disable, allow, prefer, require, verify-ca \
                 or verify-full"
            ),
        })
    }

    /// The mode of the first try to connect, and of the next if that fails over TLS.
    pub fn tries(self) -> (Self, Option<Self>) {
        match self {
            Self::Allow => (Self::Disable, Some(Self::Require)),
            Self::Prefer => (Self::Prefer, Some(Self::Disable)),
            _ => (self, None),
        }
    }
}

/// The fault for TLS that could not even be tried.
pub(super) fn unusable(cause: impl Display) -> Fault {
    fault(cause, "check the options sslmode, ssl_ca, ssl_cert and ssl_key")
}

/// The fault for a handshake that failed.
pub(super) fn failure(cause: &rustls::Error) -> Fault {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
    let remedy = match cause {
        // MySQL 5.7 answers a handshake that it cannot follow with an error in its own protocol.
        PeerIncompatible(_)
        | InvalidMessage(_)
        | AlertReceived(AlertDescription::ProtocolVersion | AlertDescription::HandshakeFailure) => {
            "nivis needs TLS 1.2 or later with an ECDHE cipher, which some builds of MySQL 5.7 lack; \
             upgrade the server, or set sslmode=disable"
        }
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "set ssl_ca to the certificate of the authority that signed the server's"
        }
        InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => {
            "name the host as the certificate's subjectAltName does, or set sslmode=verify-ca, \
             which does not check the name"
        }
        // The library gives these two no variant of their own.
        InvalidCertificate(other) if other.to_string().contains("UnsupportedCertVersion") => {
            "the server's certificate is of X.509 version 1; issue it again with a subjectAltName, \
             which makes it version 3"
        }
        InvalidCertificate(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "the server's certificate is marked as an authority; issue it again with \
             basicConstraints=CA:FALSE, or set sslmode=require and no ssl_ca, which checks no \
             certificate"
        }
        _ => return unusable(cause),
    };
    fault(cause, remedy)
}

fn fault(cause: impl Display, remedy: &str) -> Fault {
    Fault::new(Cause::Tls, &format!("TLS failed: {cause}; {remedy}"))
}
