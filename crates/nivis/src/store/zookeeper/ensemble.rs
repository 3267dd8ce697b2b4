//! A session with an ensemble: opened when needed, and replaced after any call that fails.
//!
//! The driver never sends a request twice, but one whose caller gave up may still go out later.
//! Nothing here is ephemeral, so losing a session loses nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nivis_core::{Error, Result, bail, error};
use zookeeper_client::{self as zk, Client, SessionState, Stat, TlsOptions};

use crate::host::wait::lock;
use crate::store::pem::PemFiles;
use crate::store::url::{Host, StoreUrl};
use crate::store::{handle, runtime};

const PORT: u16 = 2181;
/// How many nodes one call reads. A longer list takes several calls, each with its own timeout.
pub(super) const BATCH: usize = 1000;

/// A ZooKeeper ensemble, from `zookeeper://user:password@host:port,host:port/path`.
///
/// Its public calls block, take paths below the URL's path, and write nothing.
#[derive(Clone)]
pub struct Ensemble {
    description: String,
    /// The URL's path: empty, or with a leading slash.
    pub(super) root: String,
    /// Whether sessions log in.
    pub(super) has_account: bool,
    session: Arc<Session>,
}

/// What lies under one node.
#[derive(Debug)]
pub struct Children {
    /// Each child's name and data.
    pub nodes: Vec<(String, Vec<u8>)>,
    /// How many children were ever made there: the number that the next sequential one will get.
    pub created: u64,
}

struct Session {
    hosts: Vec<Host>,
    connector: zk::Connector,
    tls: bool,
    timeout: Duration,
    client: Mutex<Option<Client>>,
    /// Held while connecting, so that waiting calls share one new session.
    connecting: tokio::sync::Mutex<()>,
}

impl Ensemble {
    /// Reads the URL. The first call connects.
    pub fn open(url: &str) -> Result<Self> {
        let mut url = StoreUrl::parse(url, PORT)?;
        let files = PemFiles::take(&mut url.options)?;
        let old_password =
            url.options.take_secret(["old_password", "old_password_env", "old_password_file"])?;
        url.options.finish()?;
        let is_node =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
        if !url.path.is_empty() && !url.path.split('/').all(is_node) {
            bail!(
                Config,
                "the store URL's path has an empty, \".\" or \"..\" part; write it like /ids/prod"
            );
        }
        // A silent server must be given up soon enough to leave time for another.
        let patience = if url.hosts.len() > 1 { url.timeout * 2 / 5 } else { url.timeout };
        let mut connector = Client::connector()
            .with_server_version(3, 4, 0)
            .with_session_timeout(url.timeout * 2)
            .with_connection_timeout(patience)
            .with_fail_eagerly();
        match (&url.user, &url.password) {
            (Some(user), Some(password)) => {
                // To ZooKeeper each password is another account. A session that logs in as both can
                // use the nodes of either, and the nodes that it makes belong to both.
                for password in std::iter::once(password).chain(&old_password) {
                    let login = format!("{user}:{password}");
                    connector = connector.with_auth("digest", login.as_bytes());
                }
            }
            (None, None) if old_password.is_none() => {}
            _ => bail!(
                Config,
                "ZooKeeper's digest login needs both a user and a password; give both"
            ),
        }
        if !files.is_empty() {
            connector = connector.with_tls(tls_options(&files)?);
        }
        Ok(Self {
            description: url.to_string(),
            root: if url.path.is_empty() { String::new() } else { format!("/{}", url.path) },
            has_account: url.user.is_some(),
            session: Arc::new(Session {
                hosts: url.hosts,
                connector,
                tls: !files.is_empty(),
                timeout: url.timeout,
                client: Mutex::default(),
                connecting: tokio::sync::Mutex::default(),
            }),
        })
    }

    /// The URL without its password.
    pub fn describe(&self) -> &str {
        &self.description
    }

    /// How many servers the URL names.
    pub(super) fn host_count(&self) -> usize {
        self.session.hosts.len()
    }

    /// The longest that one call may take.
    pub(super) fn timeout(&self) -> Duration {
        self.session.timeout
    }

    /// The names under `path`, after catching up with the leader, and the number that the next
    /// sequential child will get. `None` if there is no such node.
    pub fn names(&self, path: &str) -> Result<Option<(Vec<String>, u64)>> {
        let path = format!("{}{path}", self.root);
        let listing = self.call(|client| async move {
            client.sync("/").await.map_err(explain)?;
            if_present(client.get_children(&path).await)
        });
        let listing = listing.map_err(|cause| handle::named(&self.description, &cause))?;
        Ok(listing.map(|(names, stat)| {
            // `cversion` counts creations and deletions, and `num_children` is their difference.
            let changes = u64::from(stat.cversion.cast_unsigned());
            (names, (changes + u64::from(stat.num_children.cast_unsigned())) / 2)
        }))
    }

    /// Like [`names`](Self::names), with each child's data.
    pub fn children(&self, path: &str) -> Result<Option<Children>> {
        let Some((names, created)) = self.names(path)? else { return Ok(None) };
        let parent = format!("{}{}", self.root, path.trim_end_matches('/'));
        let nodes = self.read_all(names.into_iter().map(|name| {
            let path = format!("{parent}/{name}");
            (name, path)
        }));
        let nodes = nodes.map_err(|cause| handle::named(&self.description, &cause))?;
        let nodes = nodes.into_iter().map(|(name, data, _)| (name, data)).collect();
        Ok(Some(Children { nodes, created }))
    }

    /// Runs `work` within the timeout, on a live session.
    pub(super) fn call<T, Work>(
        &self,
        work: impl FnOnce(Client) -> Work + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send,
    {
        let session = Arc::clone(&self.session);
        runtime::call(session.timeout, async move {
            let client = session.client().await?;
            let mut doubt = Doubt(&session, Some(client.session_id()));
            let outcome = work(client).await;
            if !outcome.as_ref().is_err_and(|cause| cause.kind().is_retryable()) {
                doubt.1 = None;
            }
            outcome
        })
    }

    /// Reads many nodes, each given as a name and a path, passing over those that are gone.
    pub(super) fn read_all(
        &self,
        nodes: impl Iterator<Item = (String, String)>,
    ) -> Result<Vec<(String, Vec<u8>, Stat)>> {
        let mut all = Vec::new();
        for batch in nodes.collect::<Vec<_>>().chunks(BATCH).map(<[_]>::to_vec) {
            all.extend(self.call(|client| async move {
                // Each request is sent when it is made, so they travel together.
                let replies: Vec<_> = batch.iter().map(|(_, path)| client.get_data(path)).collect();
                let mut found = Vec::new();
                for ((name, _), reply) in batch.iter().zip(replies) {
                    if let Some((data, stat)) = if_present(reply.await)? {
                        found.push((name.clone(), data, stat));
                    }
                }
                Ok(found)
            })?);
        }
        Ok(all)
    }
}

impl Session {
    async fn client(&self) -> Result<Client> {
        let _turn = self.connecting.lock().await;
        // A new session is quicker than the driver's own reconnection, which backs off, and which a
        // server that was restored from a backup turns away for good.
        let live = lock(&self.client).clone().filter(|c| c.state() == SessionState::SyncConnected);
        if let Some(client) = live {
            return Ok(client);
        }
        *lock(&self.client) = None;
        let scheme = if self.tls { "tcp+tls" } else { "tcp" };
        let hosts: Vec<_> = self.hosts.iter().map(|host| format!("{scheme}://{host}")).collect();
        match self.connector.clone().connect(&hosts.join(",")).await {
            Ok(client) => Ok(lock(&self.client).insert(client).clone()),
            Err(zk::Error::NoHosts | zk::Error::Timeout) => Err(self.diagnose().await),
            Err(cause) => Err(explain(cause)),
        }
    }

    /// Finds out why no server gave a session, which the driver does not tell.
    async fn diagnose(&self) -> Error {
        let suspect = if self.tls {
            "its certificate does not match ssl_ca and this host name, it wants ssl_cert, or this \
             is not its TLS port"
        } else {
            "it expects TLS (give ssl_ca)"
        };
        let mut causes = Vec::new();
        for host in &self.hosts {
            let attempt = tokio::net::TcpStream::connect((host.name.as_str(), host.port));
            causes.push(match tokio::time::timeout(self.timeout / 20, attempt).await {
                Ok(Ok(_)) => format!("{host} is up, but has no quorum, or {suspect}"),
                Ok(Err(cause)) => format!("{host}: {cause}"),
                Err(_) => format!("{host} is silent"),
            });
        }
        error!(Unavailable, "no server gave a session ({})", causes.join("; "))
    }
}

/// Unless disarmed, lets go of a session whose call failed or ran out of time.
struct Doubt<'a>(&'a Session, Option<zk::SessionId>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        lock(&self.0.client).take_if(|client| Some(client.session_id()) == self.1);
    }
}

fn tls_options(files: &PemFiles) -> Result<TlsOptions> {
    let Some(ca) = &files.ca else {
        bail!(Config, "the store URL has ssl_cert without ssl_ca; name the authorities to trust");
    };
    runtime::ensure_process_wide_tls();
    let options = TlsOptions::new().with_pem_ca(ca).and_then(|options| match &files.identity {
        Some((cert, key)) => options.with_pem_identity(cert, key),
        None => Ok(options),
    });
    options.map_err(|cause| error!(Config, "cannot use the TLS files: {cause}").caused_by(cause))
}

/// A reply, or `None` for a node that does not exist.
pub(super) fn if_present<T>(reply: Result<T, zk::Error>) -> Result<Option<T>> {
    match reply {
        Err(zk::Error::NoNode) => Ok(None),
        reply => reply.map(Some).map_err(explain),
    }
}

/// Sorts a driver's error into those that pass and those that need someone.
pub(super) fn explain(cause: zk::Error) -> Error {
    use zk::Error as E;
    let error = match cause {
        E::NoAuth | E::AuthFailed | E::InvalidAcl => error!(
            Store,
            "{cause}; check the user and password in the store's URL, and the ACL of its path; if \
             the password was changed, give the earlier one too, as the option old_password"
        ),
        E::BadArguments(_) => error!(Config, "{cause}; check the store's URL"),
        E::QuotaExceeded | E::Unimplemented | E::NoChildrenForEphemerals | E::NotEmpty => {
            error!(Store, "{cause}")
        }
        _ => error!(Unavailable, "{cause}"),
    };
    error.caused_by(cause)
}
