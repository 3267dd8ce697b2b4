//! The `[server]` table, and the `NIVIS_…` variables that override each of its keys.

mod clients;
mod files;
mod rate;
mod rereading;
mod tls;
mod token;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use nivis::internal::{bail, error};
use nivis::lending::Borrower;
use nivis::{Config, Generator, Nivis, Result, Secret, Section, Value};

pub(crate) use self::clients::{Action, Client};
pub(crate) use self::files::Files;
pub(crate) use self::rate::Rate;
use self::token::Keyring;
pub(crate) use self::token::Owner;

/// The keys that `NIVIS_` and the key in capitals can set.
const VARIABLE_KEYS: [&str; 20] = [
    "http",
    "resp",
    "preload",
    "start",
    "max_count",
    "max_connections",
    "max_waiting",
    "auto_create",
    "max_auto_created",
    "expire",
    "lend",
    "max_workers",
    "idle_timeout",
    "client_timeout",
    "drain_delay",
    "drain_timeout",
    "token_file",
    "admin_token_file",
    "tls_cert_file",
    "tls_key_file",
];
/// The variables that hold a secret itself. Each acts as if the key beside it named that variable.
const SECRET_VARIABLES: [(&str, &str); 2] =
    [("NIVIS_TOKEN", "token_env"), ("NIVIS_ADMIN_TOKEN", "admin_token_env")];

/// How a server listens, whom it serves and within what limits.
#[derive(Debug)]
pub struct Options {
    pub(crate) http: SocketAddr,
    pub(crate) resp: Option<SocketAddr>,
    /// Built-in generators and tags that start with the server, as configured ones do.
    pub(crate) preload: Vec<String>,
    /// Whether `start` is "all".
    pub(crate) must_start_all: bool,
    pub(crate) max_count: usize,
    pub(crate) max_connections: usize,
    pub(crate) max_waiting: usize,
    pub(crate) auto_create: bool,
    pub(crate) max_auto_created: usize,
    /// Whether `expire` is "restart".
    pub(crate) keys_expire: bool,
    /// Whether callers that are no named client may borrow, and as whom.
    pub(crate) lend: bool,
    pub(crate) shared_borrower: Borrower,
    pub(crate) idle_timeout: Duration,
    pub(crate) client_timeout: Duration,
    pub(crate) drain_delay: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) keyring: Keyring,
    has_token: bool,
    pub(crate) has_admin_token: bool,
    pub(crate) clients: Vec<Client>,
    pub(crate) tls: Option<rustls::ServerConfig>,
    /// The certificates that `tls` presents.
    chain: tls::Chain,
    /// The files that tokens and certificates were read from.
    pub(crate) files: Files,
    /// `--http` and `--resp`.
    flags: [Option<String>; 2],
}

/// Where the secrets are. They are read last, since a variable may replace a path in the file.
#[derive(Default)]
struct Secrets {
    token: Option<Secret>,
    admin_token: Option<Secret>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            http: (Ipv4Addr::LOCALHOST, 8080).into(),
            resp: None,
            preload: Vec::new(),
            must_start_all: false,
            max_count: 100_000,
            max_connections: 20_000,
            max_waiting: 10_000,
            auto_create: false,
            max_auto_created: 10_000,
            keys_expire: false,
            lend: false,
            shared_borrower: Borrower { client: clients::SHARED.to_owned(), max_workers: None },
            idle_timeout: Duration::from_secs(3600),
            client_timeout: Duration::from_secs(30),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(10),
            keyring: Keyring::default(),
            has_token: false,
            has_admin_token: false,
            clients: Vec::new(),
            tls: None,
            chain: tls::Chain::default(),
            files: Files::default(),
            flags: [None, None],
        }
    }
}

impl Options {
    /// Reads the file's `[server]` table, then the environment, then the two addresses if given.
    pub fn read(config: &Config, http: Option<&str>, resp: Option<&str>) -> Result<Self> {
        let (mut options, mut secrets) = (Self::default(), Secrets::default());
        if let Some(mut section) = config.root().table("server")? {
            options.apply(&mut section, &mut secrets)?;
        }
        let flags = [("http", http), ("resp", resp)]
            .into_iter()
            .filter_map(|(key, value)| Some((format!("--{key}"), key, value?.into())));
        for (source, key, value) in variables()?.into_iter().chain(flags) {
            let layer = Config::default().set(key, value);
            options.apply(&mut layer.root(), &mut secrets).map_err(|e| e.context(source))?;
        }
        options.flags = [http, resp].map(|flag| flag.map(str::to_owned));
        options.clients = Client::read_all(config)?;
        options.load(secrets)?;
        Ok(options)
    }

    /// The built-in generators and tags that start with the server.
    pub fn preload(&self) -> &[String] {
        &self.preload
    }

    /// The generators and tags that start with the server.
    pub(crate) fn required<'a>(&'a self, nivis: &'a Nivis) -> impl Iterator<Item = &'a String> {
        nivis.configured().iter().chain(&self.preload)
    }

    /// Whether callers need no token.
    pub(crate) fn is_open(&self) -> bool {
        !self.has_token && self.clients.is_empty()
    }

    /// It is an error if a certificate is not valid now, and gives a warning if one expires soon.
    pub fn check_certificates(&self) -> Result<Option<String>> {
        self.chain.check_dates()
    }

    /// Gives a warning if clients may make counters, and the store's `count` of strict ones has
    /// reached 80% of the cap.
    pub fn check_room(&self, count: usize) -> Option<String> {
        let (limit, remedy) = (self.max_auto_created, self.remedy_for_cap());
        (self.auto_create && count * 5 >= limit * 4).then(|| {
            format!(
                "the store has {count} strict counters, and new keys are refused from \
                 max_auto_created, which is {limit}; {remedy}"
            )
        })
    }

    pub(crate) fn remedy_for_cap(&self) -> &'static str {
        match self.keys_expire {
            true => "raise that, or have clients give their keys a time with EXPIRE",
            false => "raise that and, if clients send EXPIRE, set expire = \"restart\"",
        }
    }

    /// Judges an address that other hosts can reach. It is an error if no store is named, and gives
    /// a warning if the token or TLS is missing.
    pub fn check_exposure(&self, store_is_named: bool) -> Result<Option<String>> {
        let is_wide = |address: &SocketAddr| !address.ip().to_canonical().is_loopback();
        let Some(address) = [self.http].into_iter().chain(self.resp).find(is_wide) else {
            return Ok(None);
        };
        if !store_is_named {
            let embedded = nivis::store::default_url().unwrap_or_else(|_| "sqlite:PATH".into());
            bail!(
                Config,
                "{address} is beyond loopback and no store is named; servers that each fell back \
                 to their own embedded store would issue the same IDs. Name a store with --store or \
                 NIVIS_STORE: {embedded} if this host is the only one, or else one that all hosts \
                 share. If the embedded store has issued IDs, continue it there with \
                 `nivis store move` first"
            );
        }
        let warning = match (self.is_open(), &self.tls) {
            (true, _) => format!(
                "{address} is beyond loopback and no token is set, so whoever reaches it can take \
                 IDs and read the server's state; set NIVIS_TOKEN"
            ),
            (false, None) => format!(
                "{address} is beyond loopback without TLS, so tokens travel in the clear; set \
                 tls_cert_file and tls_key_file, unless the network or a proxy encrypts"
            ),
            _ => return Ok(None),
        };
        Ok(Some(warning))
    }

    fn apply(&mut self, section: &mut Section<'_>, secrets: &mut Secrets) -> Result<()> {
        fn set<T>(setting: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *setting = value;
            }
        }
        set(&mut self.http, section.parsed("http", address)?);
        set(&mut self.resp, section.parsed("resp", address)?.map(Some));
        set(&mut self.preload, names(section, "preload")?);
        set(&mut self.must_start_all, section.choice("start", &[("any", false), ("all", true)])?);
        set(&mut self.auto_create, section.boolean("auto_create")?);
        set(
            &mut self.keys_expire,
            section.choice("expire", &[("ignore", false), ("restart", true)])?,
        );
        set(&mut self.lend, section.boolean("lend")?);
        let max_workers = section.integer("max_workers", 1..=clients::MAX_WORKERS)?;
        set(&mut self.shared_borrower.max_workers, max_workers.map(Some));
        for (key, limit) in [
            ("max_count", &mut self.max_count),
            ("max_connections", &mut self.max_connections),
            ("max_waiting", &mut self.max_waiting),
            ("max_auto_created", &mut self.max_auto_created),
        ] {
            set(limit, section.integer(key, 1..=Generator::MAX_COUNT as u64)?.map(|n| n as usize));
        }
        for (key, timeout) in
            [("idle_timeout", &mut self.idle_timeout), ("client_timeout", &mut self.client_timeout)]
        {
            set(timeout, section.duration(key)?);
            if timeout.is_zero() {
                return Err(section.error(key, "0 would close every connection; use 1ms or more"));
            }
        }
        set(&mut self.drain_delay, section.duration("drain_delay")?);
        set(&mut self.drain_timeout, section.duration("drain_timeout")?);
        set(&mut secrets.token, section.secret("token")?.map(Some));
        set(&mut secrets.admin_token, section.secret("admin_token")?.map(Some));
        set(&mut secrets.tls_cert, section.path("tls_cert_file")?.map(Some));
        set(&mut secrets.tls_key, section.path("tls_key_file")?.map(Some));
        section.finish()
    }

    fn load(&mut self, secrets: Secrets) -> Result<()> {
        (self.has_token, self.has_admin_token) =
            (secrets.token.is_some(), secrets.admin_token.is_some());
        if let Some(secret) = &secrets.token {
            self.load_tokens("token", secret, Owner::Shared)?;
        }
        if let Some(secret) = &secrets.admin_token
            && self.load_tokens("admin token", secret, Owner::Admin)?.is_some()
        {
            bail!(
                Config,
                "the token and the admin token are the same, which would make every client an \
                 administrator; give them different values"
            );
        }
        for at in 0..self.clients.len() {
            let (name, secret) =
                (self.clients[at].name().to_owned(), self.clients[at].secret.clone());
            let what = format!("token of client {name}");
            if let Some(other) = self.load_tokens(&what, &secret, Owner::Client(at))? {
                bail!(Config, "client {name} has {}; give it one of its own", self.token_of(other));
            }
        }
        self.tls = match (secrets.tls_cert, secrets.tls_key) {
            (Some(certificate), Some(key)) => {
                self.files.note(&certificate);
                self.files.note(&key);
                self.chain = tls::Chain::read(&certificate)?;
                Some(self.chain.serve_with(&key)?)
            }
            (None, None) => None,
            _ => bail!(Config, "only one of tls_cert_file and tls_key_file is set; set both"),
        };
        Ok(())
    }

    /// Returns who else has one of these tokens, if anybody has.
    fn load_tokens(&mut self, what: &str, secret: &Secret, owner: Owner) -> Result<Option<Owner>> {
        if let Secret::File(path) = secret {
            self.files.note(path);
        }
        self.keyring.add(what, secret, owner)
    }

    fn token_of(&self, owner: Owner) -> String {
        match owner {
            Owner::Shared => "the server's token".to_owned(),
            Owner::Admin => "the admin token".to_owned(),
            Owner::Client(at) => format!("a token of client {}", self.clients[at].name()),
        }
    }
}

/// Each variable that is set, with the key and the value that it stands for.
fn variables() -> Result<Vec<(String, &'static str, Value)>> {
    let mut found = Vec::new();
    for key in VARIABLE_KEYS {
        let name = format!("NIVIS_{}", key.to_uppercase());
        let Some(text) = std::env::var_os(&name) else { continue };
        let text =
            text.to_str().ok_or_else(|| error!(Config, "{name} is not UTF-8; set it again"))?;
        let value = match (key, text.trim().to_lowercase().as_str()) {
            (_, "") if !key.ends_with("_file") => continue,
            ("auto_create" | "lend", "true" | "1") => true.into(),
            ("auto_create" | "lend", "false" | "0") => false.into(),
            _ => text.into(),
        };
        found.push((name, key, value));
    }
    // An empty token or path is passed on, to be refused: ignoring it would leave the door open.
    for (name, key) in SECRET_VARIABLES {
        if std::env::var_os(name).is_some() {
            found.push((name.to_owned(), key, name.into()));
        }
    }
    Ok(found)
}

fn address(text: &str) -> Result<SocketAddr> {
    let addresses = text.trim().to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| {
        error!(
            Config,
            "{text:?} is not an address; write a host and a port from 0 to 65535, like \
             \"127.0.0.1:8080\", \"0.0.0.0:8080\" or \"[::]:8080\""
        )
    })
}

/// A list of names, or names between commas.
fn names(section: &mut Section<'_>, key: &str) -> Result<Option<Vec<String>>> {
    let text = |value: &Value| match value {
        Value::Text(text) => Some(text.clone()),
        _ => None,
    };
    let names = match section.value(key) {
        None => return Ok(None),
        Some(Value::List(items)) => items.iter().map(text).collect(),
        Some(value) => text(value).map(|text| {
            text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
        }),
    };
    names.map(Some).ok_or_else(|| section.error(key, "write a list of names, like [\"snowflake\"]"))
}
