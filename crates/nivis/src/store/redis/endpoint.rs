//! How to reach one server, and what its errors mean.

use std::sync::Arc;

use nivis_core::{Error, Result, error};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisConnectionInfo, RedisError, RedisResult};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::durability::CLUSTER;
use crate::store::pem::PemFiles;
use crate::store::sealed;
use crate::store::url::Host;

/// The parts of the URL that hold the primary's account.
const LOGIN: &str = "user and password";

/// How rustls says that a certificate is of a form that no option makes it accept.
const UNUSABLE_CERTIFICATE: [&str; 3] =
    ["CaUsedAsEndEntity", "UnsupportedCertVersion", "not valid for any names"];

/// An account and a transport: one for the primary, another for the Sentinels.
pub struct Dialer {
    account: RedisConnectionInfo,
    /// The parts of the URL that the account came from, for messages.
    login: &'static str,
    tls: Option<TlsConnector>,
}

/// TLS is set up here because the driver's own uses the process-wide provider of cryptography,
/// which is the application's to choose.
pub fn tls(files: &PemFiles) -> Result<TlsConnector> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let configure = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let system = || Ok(rustls_native_certs::load_native_certs().certs);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(files.ca.as_deref().map_or_else(system, certificates)?);
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((chain, key)) = &files.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())?;
        Ok(builder.with_client_auth_cert(certificates(chain)?, key)?)
    };
    let config = configure()
        .map_err(|cause| error!(Config, "cannot use the TLS files: {cause}").caused_by(cause))?;
    Ok(Arc::new(config).into())
}

impl Dialer {
    pub fn new(
        user: Option<&str>,
        password: Option<&str>,
        database: u32,
        tls: Option<TlsConnector>,
    ) -> Self {
        let mut account =
            RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
        if let Some(user) = user {
            // The driver logs in only if there is a password, and a `nopass` user takes any.
            account = account.set_username(user).set_password("");
        }
        if let Some(password) = password {
            account = account.set_password(password);
        }
        Self { account, login: LOGIN, tls }
    }

    pub fn logging_in_with(self, login: &'static str) -> Self {
        Self { login, ..self }
    }

    /// A plain connection, which never reconnects or repeats a command. The caller sets the deadline.
    pub async fn dial(&self, host: &Host) -> Result<MultiplexedConnection> {
        let connect = async {
            let stream = TcpStream::connect((host.name.as_str(), host.port)).await?;
            stream.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return self.log_in(stream).await };
            let name = ServerName::try_from(host.name.clone()).map_err(std::io::Error::other)?;
            self.log_in(tls.connect(name, stream).await?).await
        };
        connect.await.map_err(|cause| self.explain(cause))
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (connection, carrier) =
            MultiplexedConnection::new_with_config(&self.account, stream, config).await?;
        tokio::spawn(carrier);
        Ok(connection)
    }

    pub fn explain(&self, cause: RedisError) -> Error {
        sort(&cause, self.login).caused_by(cause)
    }
}

/// Words an error that came from the primary.
pub fn explain(cause: RedisError) -> Error {
    sort(&cause, LOGIN).caused_by(cause)
}

/// Sorts a driver's error into those that pass and those that need someone.
fn sort(cause: &RedisError, login: &str) -> Error {
    let login = format!("check the {login} in the store's URL");
    let text = cause.to_string();
    match cause.code() {
        _ if cause.kind() == redis::ErrorKind::AuthenticationFailed => {
            error!(Store, "the login was refused ({text}); {login}")
        }
        Some("NOAUTH" | "WRONGPASS") => error!(Store, "a login is required ({text}); {login}"),
        Some("SEALED") => sealed(),
        Some("NOPERM") => error!(Store, "{text}; grant it with ACL SETUSER"),
        Some("MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN") => error!(Store, "{CLUSTER}"),
        Some("WRONGTYPE") => error!(
            Store,
            "a key holds something that nivis did not write ({text}); if nivis has issued IDs from \
             this store, delete that key and run `nivis store recover`; otherwise choose another \
             database or `prefix` in the store's URL"
        ),
        Some(
            "LOADING" | "READONLY" | "MASTERDOWN" | "NOREPLICAS" | "BUSY" | "OOM" | "MISCONF"
            | "TRYAGAIN" | "UNBLOCKED",
        ) => error!(Unavailable, "{text}"),
        Some(_) if text.contains("max number of clients") => error!(Unavailable, "{text}"),
        Some(_) => error!(Store, "{text}"),
        None if UNUSABLE_CERTIFICATE.iter().any(|sign| text.contains(sign)) => error!(
            Store,
            "TLS failed: {text}; redis-cli may accept this certificate, but nivis needs one of X.509 \
             version 3 that names the host and is not itself an authority; make it with `openssl req \
             -x509 -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:HOST`, or IP:ADDRESS"
        ),
        None if text.contains("certificate") || text.contains("Certificate") => {
            error!(Store, "TLS failed: {text}; check ssl_ca, ssl_cert and the host's name")
        }
        None if cause.kind() == redis::ErrorKind::Parse => {
            error!(Unavailable, "the answer is not Redis's protocol ({text}); check the port")
        }
        None => error!(Unavailable, "{text}"),
    }
}
