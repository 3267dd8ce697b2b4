//! Reads a URL as libpq, PostgreSQL's own client library, does. An option comes before the rest of
//! the URL, and that comes before a variable such as `PGPORT`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nivis_core::{Result, bail, error};

use crate::config::read_text;
use crate::store::sql::tls::SslMode;
use crate::store::sql::url::SqlUrl;
use crate::store::url::{Host, Options, StoreUrl, decode};

const DEFAULT_PORT: u16 = 5432;
/// Where builds of libpq look for a socket if no host is named.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// Options that tune what nivis decides for itself.
const IGNORED: [&str; 10] = [
    "client_encoding",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "load_balance_hosts",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
];

/// Options that nivis cannot honour, each with its variable and the values that demand nothing.
const UNMET: [(&str, &str, &[&str]); 5] = [
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("service", "PGSERVICE", &[]),
    ("sslcrl", "PGSSLCRL", &[]),
];

/// Gives the value of an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The settings that only PostgreSQL takes.
pub(super) struct Libpq {
    pub application_name: String,
    /// Command-line options for the server's process, such as `-c search_path=ids`.
    pub options: Option<String>,
    pub connect_timeout: Option<Duration>,
    /// False if the authorities came from `PGSSLROOTCERT` or libpq's default file.
    pub trusts_system: bool,
    /// The hosts that have a `hostaddr`, which is dialled in place of the name.
    addresses: Vec<(Host, String)>,
    passfile: Option<PathBuf>,
}

impl Libpq {
    pub fn address<'a>(&'a self, host: &'a Host) -> &'a str {
        self.addresses.iter().find(|(known, _)| known == host).map_or(&host.name, |(_, at)| at)
    }

    /// The URL's password, or else the one that the password file has for `host`.
    pub fn password(&self, url: &StoreUrl, host: &Host) -> Option<String> {
        if url.password.is_some() {
            return url.password.clone();
        }
        let path = self.passfile.as_ref().filter(|path| path.is_file())?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&path.metadata().ok()?) & 0o077 != 0 {
            tracing::warn!("{} is ignored, as others may read it; run chmod 600", path.display());
            return None;
        }
        let name = if SOCKET_FOLDERS.contains(&&*host.name) { "localhost" } else { &host.name };
        let wanted = [name, &host.port.to_string(), &url.path, url.user.as_deref().unwrap_or("")];
        let text = read_text(path).inspect_err(|error| tracing::warn!("{error}")).ok()?;
        text.lines().find_map(|line| password_in(line, wanted))
    }
}

/// The password in a line `host:port:database:user:password`, if its other fields are as `wanted`.
fn password_in(line: &str, wanted: [&str; 4]) -> Option<String> {
    let (mut fields, mut chars) = (vec![String::new()], line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(String::new()),
            '\\' => fields.last_mut()?.push(chars.next().unwrap_or(c)),
            _ => fields.last_mut()?.push(c),
        }
    }
    let is_match = fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
    fields.into_iter().nth(4).filter(|_| is_match)
}

pub(super) fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

pub(super) fn parse(url: &str, environment: Environment) -> Result<SqlUrl<Libpq>> {
    let variable: Environment = &|name| environment(name).filter(|value| !value.is_empty());
    let mut url = StoreUrl::parse_partial(url)?;
    let addresses = read_hosts(&mut url, variable)?;
    check_demands(&mut url.options, variable)?;
    let written = (!url.path.is_empty()).then_some(url.path);
    let database = url.options.take("dbname").or(written).or_else(|| variable("PGDATABASE"));
    url.path = database.unwrap_or_default();
    url.user = url.user.or_else(|| variable("PGUSER"));
    url.password = url.password.or_else(|| variable("PGPASSWORD"));

    let mut setting = |key, name| url.options.take(key).or_else(|| variable(name));
    let in_home = |file| variable("HOME").map(|home| Path::new(&home).join(file));
    let seconds = setting("connect_timeout", "PGCONNECT_TIMEOUT").map(|text| {
        text.trim().parse::<i32>().map_err(|_| {
            error!(Config, "connect_timeout or PGCONNECT_TIMEOUT is {text:?}; write whole seconds")
        })
    });
    let seconds = seconds.transpose()?.filter(|seconds| *seconds > 0);
    let own = Libpq {
        application_name: setting("application_name", "PGAPPNAME").unwrap_or("nivis".into()),
        options: setting("options", "PGOPTIONS"),
        connect_timeout: seconds.map(|seconds| Duration::from_secs(seconds as u64)),
        trusts_system: true,
        addresses,
        passfile: setting("passfile", "PGPASSFILE").map(PathBuf::from).or(in_home(".pgpass")),
    };
    // A word that libpq would refuse matters only if the URL has none of its own.
    let ambient = variable("PGSSLMODE").map(|text| SslMode::parse("PGSSLMODE", &text)).transpose();
    let mut settings = SqlUrl::new(url, own, ambient.clone().unwrap_or(None))?;
    if settings.ssl_mode.is_none() {
        ambient?;
    }
    if settings.ssl_mode != Some(SslMode::Disable) {
        read_certificates(&mut settings, variable)?;
    }
    Ok(settings)
}

/// Completes the URL's hosts and ports, and gives the addresses that stand in for hosts.
fn read_hosts(url: &mut StoreUrl, variable: Environment) -> Result<Vec<(Host, String)>> {
    let (mut names, mut ports) = (Vec::new(), Vec::new());
    for Host { name, port } in &url.hosts {
        let is_folder = name.to_ascii_uppercase().starts_with("%2F");
        names.push(if is_folder { decode(name)? } else { name.clone() });
        ports.push(if *port == 0 { String::new() } else { port.to_string() });
    }
    let mut list = |key, written: Vec<String>, name| -> Vec<String> {
        let written = Some(written.join(",")).filter(|text| !text.is_empty());
        let text = url.options.take(key).or(written).or_else(|| variable(name));
        text.map_or(Vec::new(), |text| text.split(',').map(|it| it.trim().to_owned()).collect())
    };
    let (names, ports) = (list("host", names, "PGHOST"), list("port", ports, "PGPORT"));
    let addresses = list("hostaddr", Vec::new(), "PGHOSTADDR");
    if names.is_empty() && addresses.is_empty() && variable("PGSERVICE").is_some() {
        bail!(Config, "PGSERVICE is set, but service files are not read; name the host in the URL");
    }
    let count = if names.is_empty() { addresses.len().max(1) } else { names.len() };
    if ![0, 1, count].contains(&ports.len()) || ![0, count].contains(&addresses.len()) {
        bail!(
            Config,
            "the store's hosts number {count}, its ports {} and its hostaddr values {}; give one \
             of each for every host, in the URL or in PGHOST, PGPORT and PGHOSTADDR",
            ports.len(),
            addresses.len()
        );
    }
    let mut dialled = Vec::new();
    url.hosts.clear();
    for at in 0..count {
        let given = |list: &[String]| list.get(at).filter(|text| !text.is_empty()).cloned();
        let port = match ports.get(at).or(ports.first()).filter(|text| !text.is_empty()) {
            None => DEFAULT_PORT,
            Some(text) => text.parse().ok().filter(|port| *port > 0).ok_or_else(|| {
                error!(Config, "port or PGPORT is {text:?}; write a number from 1 to 65535")
            })?,
        };
        let name = given(&names).or(given(&addresses)).unwrap_or_else(|| {
            let folder = SOCKET_FOLDERS.into_iter().find(|it| socket_in(it, port).exists());
            folder.unwrap_or(if cfg!(unix) { SOCKET_FOLDERS[0] } else { "localhost" }).to_owned()
        });
        let host = Host { name, port };
        dialled.extend(given(&addresses).map(|address| (host.clone(), address)));
        url.hosts.push(host);
    }
    Ok(dialled)
}

/// Refuses an option that cannot be honoured. Its variable may be meant for other programs, so that
/// only gives a warning.
fn check_demands(options: &mut Options, variable: Environment) -> Result<()> {
    for key in IGNORED {
        options.take(key);
    }
    let target = options.take("target_session_attrs");
    if let Some(target) = target.filter(|it| !["any", "read-write", "primary"].contains(&&**it)) {
        bail!(
            Config,
            "the store URL's target_session_attrs is {target:?}, but nivis needs the server that \
             takes writes; write read-write, or leave the option out"
        );
    }
    for (key, name, harmless) in UNMET {
        let is_demand = |value: &String| !harmless.contains(&value.as_str());
        match options.take(key) {
            Some(value) if is_demand(&value) => bail!(
                Config,
                "the store URL's {key}={value:?} cannot be honoured; leave it out, and to be sure \
                 of the server, set sslmode=verify-full"
            ),
            None if variable(name).as_ref().is_some_and(is_demand) => {
                tracing::warn!("{name} is set, but nivis cannot honour it");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adds the certificates that the URL leaves to libpq's variables and default file.
fn read_certificates(settings: &mut SqlUrl<Libpq>, variable: Environment) -> Result<()> {
    let exists = |path: &String| Path::new(path).is_file();
    let in_home = |file: &str| Some(format!("{}/.postgresql/{file}", variable("HOME")?));
    if settings.pem.identity.is_none() {
        let key = variable("PGSSLKEY").or_else(|| in_home("postgresql.key"));
        settings.pem.identity = variable("PGSSLCERT").filter(exists).zip(key);
    }
    if settings.pem.ca.is_some() || settings.names_system {
        return Ok(());
    }
    let mode = settings.ssl_mode.unwrap_or(SslMode::Prefer);
    match variable("PGSSLROOTCERT").or_else(|| in_home("root.crt").filter(exists)) {
        Some(word) if word == "system" => settings.ssl_mode = Some(SslMode::VerifyFull),
        // In a weaker mode, a failed check would only lead to a connection without TLS.
        Some(path) if mode >= SslMode::Require && exists(&path) => {
            (settings.pem.ca, settings.own.trusts_system) = (Some(path), false);
            settings.ssl_mode = Some(mode.max(SslMode::VerifyCa));
        }
        Some(path) if mode >= SslMode::VerifyCa => {
            bail!(Config, "PGSSLROOTCERT is {path:?}, which is not a file; correct it")
        }
        Some(path) if mode == SslMode::Require => {
            tracing::warn!("PGSSLROOTCERT is {path:?}, which is not a file, so nothing is checked");
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is like `A=1 B=2`.
    fn read(rest: &str, variables: &str) -> Result<SqlUrl<Libpq>> {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        parse(&format!("postgres://{rest}"), &variable)
    }

    #[test]
    fn an_option_comes_before_the_url_and_the_url_before_a_variable() {
        let all = "PGHOST=env PGPORT=7 PGDATABASE=other PGUSER=who";
        for (rest, variables, expected) in [
            ("db/ids", "", "db:5432/ids"),
            ("", all, "who@env:7/other"),
            ("u@db:1/ids", all, "u@db:1/ids"),
            ("db", all, "who@db:7/other"),
            (":2/ids", all, "who@env:2/ids"),
            ("db:1/ids?host=a,b&port=3&dbname=x", all, "who@a:3,b:3/x"),
            ("a,b:2/ids", "PGPORT=7", "a:5432,b:2/ids"),
            ("/ids", "PGHOST=a,b PGPORT=1,2", "a:1,b:2/ids"),
            ("/ids?hostaddr=10.0.0.1", "PGPORT=", "10.0.0.1:5432/ids"),
            ("/ids?host=/run/pg&password=a@b", "", "%2Frun%2Fpg:5432/ids"),
            ("%2frun%2fpg/ids", "", "%2Frun%2Fpg:5432/ids"),
            ("db/ids?target_session_attrs=read-write&keepalives=1", "", "db:5432/ids"),
        ] {
            let found = read(rest, variables).unwrap().url.to_string();
            assert_eq!(found, format!("postgres://{expected}"), "{rest} with {variables}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (rest, variables, words) in [
            ("db/ids?target_session_attrs=standby", "", "target_session_attrs is \"standby\""),
            ("db/ids?channel_binding=require", "", "channel_binding"),
            ("db/ids", "PGSSLMODE=verify", "PGSSLMODE \"verify\" is unknown"),
            ("db/ids", "PGSSLMODE=verify-ca PGSSLROOTCERT=absent", "PGSSLROOTCERT"),
            ("db/ids", "PGPORT=x", "PGPORT is \"x\""),
            ("db/ids", "PGPORT=1,2", "its ports 2"),
            ("/ids", "PGSERVICE=prod", "PGSERVICE"),
            ("db", "", "names no database"),
        ] {
            let message = read(rest, variables).err().unwrap().to_string();
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn a_variable_never_weakens_what_the_url_asks_for() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "-----BEGIN CERTIFICATE-----").unwrap();
        let pem = file.path().display();
        for (query, variables, expected) in [
            (format!("ssl_ca={pem}"), "PGSSLMODE=disable", SslMode::VerifyFull),
            (format!("ssl_cert={pem}&ssl_key={pem}"), "PGSSLMODE=verify-full", SslMode::VerifyFull),
            ("sslmode=require".into(), "PGSSLMODE=nonsense", SslMode::Require),
            ("sslmode=require".into(), &format!("PGSSLROOTCERT={pem}"), SslMode::VerifyCa),
            (String::new(), "PGSSLROOTCERT=system", SslMode::VerifyFull),
        ] {
            let mode = read(&format!("db/ids?{query}"), variables).unwrap().ssl_mode;
            assert_eq!(mode, Some(expected), "{query} with {variables}");
        }
    }

    #[test]
    fn a_password_line_has_wildcards_and_escapes() {
        let found = |line| password_in(line, ["::1", "5432", "ids", "u"]);
        assert_eq!(found(r"\:\:1:*:ids:*:a\:b\\c").as_deref(), Some(r"a:b\c"));
        for other in ["*:*:*:v:secret", "#*:*:*:*:secret", "*:*:*:*", ""] {
            assert_eq!(found(other), None, "{other}");
        }
    }
}
