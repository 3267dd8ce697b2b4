//! Store URLs: `scheme://user:password@host:port,host:port/path?option=value`.
//!
//! General URL parsers take neither several hosts nor a password pasted in unescaped. No error here
//! repeats a part of the URL that could be a password.

use std::fmt;
use std::time::Duration;

use nivis_core::time::parse_duration;
use nivis_core::{Error, Result, bail, error};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::kinds::split_scheme;
use crate::config::Secret;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// One server's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    /// A name, or an IP address without brackets. For PostgreSQL it may be the folder of a socket.
    pub name: String,
    pub port: u16,
}

impl Host {
    /// A name that is left out is empty, and a port that is left out is 0.
    fn parse(text: &str) -> Result<Self> {
        let (name, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
            None => text.split_once(':').unwrap_or((text, "")),
        };
        if !name.chars().all(|c| c.is_alphanumeric() || ".-_:%".contains(c)) {
            return Err(no_host());
        }
        let port = match port.parse() {
            _ if port.is_empty() => 0,
            Ok(port @ 1..) => port,
            _ => bail!(
                Config,
                "the store URL's port is not a number from 1 to 65535; write \
                 user:password@host:port/path, with an IPv6 address in brackets"
            ),
        };
        Ok(Self { name: name.to_owned(), port })
    }
}

fn no_host() -> Error {
    error!(Config, "the store URL lacks a valid host; write user:password@host:port/path")
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.starts_with('/') {
            write!(f, "{}:{}", utf8_percent_encode(&self.name, NON_ALPHANUMERIC), self.port)
        } else if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

/// The options after `?`. A store takes those that it knows, then calls [`finish`](Self::finish).
pub(super) struct Options {
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Options {
    pub fn parse(query: &str) -> Result<Self> {
        let mut given = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let Some((key, value)) = pair.split_once('=') else {
                bail!(
                    Config,
                    "an option in the store URL has no value; write ?name=value&name=value"
                );
            };
            if given.iter().any(|(earlier, _)| earlier == key) {
                bail!(Config, "the store URL has the option {key:?} twice; keep one");
            }
            given.push((key.to_owned(), decode(value)?));
        }
        Ok(Self { given, known: Vec::new() })
    }

    /// The value of the option `key`, if it was given.
    pub fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        let at = self.given.iter().position(|(given, _)| given == key)?;
        Some(self.given.remove(at).1)
    }

    /// Like [`take`](Self::take), but also under the names that other clients give the option.
    pub fn take_spelled(&mut self, key: &'static str, others: &[&str]) -> Option<String> {
        self.take(key).or_else(|| {
            let at = self.given.iter().position(|(given, _)| others.contains(&given.as_str()))?;
            Some(self.given.remove(at).1)
        })
    }

    /// A secret given by one of three options: itself, a variable's name, or a file's path.
    pub fn take_secret(&mut self, keys: [&'static str; 3]) -> Result<Option<String>> {
        let [plain, env, file] = keys;
        let read = |key, secret: Secret| {
            secret.read().map(Some).map_err(|e| e.context(format_args!("the store URL's {key}")))
        };
        match keys.map(|key| self.take(key)) {
            [secret, None, None] => Ok(secret),
            [None, Some(name), None] => read(env, Secret::Variable(name)),
            [None, None, Some(path)] => read(file, Secret::File(path.into())),
            _ => bail!(
                Config,
                "the store URL has more than one of {plain}, {env} and {file}; keep one"
            ),
        }
    }

    /// The option `timeout`: the longest that one call may take.
    pub fn take_timeout(&mut self, default: Duration) -> Result<Duration> {
        let Some(text) = self.take("timeout") else { return Ok(default) };
        let timeout = parse_duration(&text).map_err(|e| e.context("the store URL's timeout"))?;
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            bail!(Config, "the store URL's timeout {text:?} is out of range; choose 1ms to 1h");
        }
        Ok(timeout)
    }

    /// Refuses any option that was not taken: a mistyped one could silently turn off TLS.
    pub fn finish(&self) -> Result<()> {
        let Some((key, _)) = self.given.first() else { return Ok(()) };
        let hint = nivis_core::error::nearest(key, self.known.iter().copied())
            .map_or_else(String::new, |near| format!("did you mean {near:?}? "));
        bail!(
            Config,
            "the store URL has the unknown option {key:?}; {hint}This store takes: {}",
            self.known.join(", ")
        )
    }
}

/// A network store's URL. It prints without its password and options.
pub(super) struct StoreUrl {
    pub scheme: String,
    pub user: Option<String>,
    /// From the URL itself, or its option `password`, `password_env` or `password_file`.
    pub password: Option<String>,
    /// At least one.
    pub hosts: Vec<Host>,
    /// Without its leading slash.
    pub path: String,
    pub timeout: Duration,
    pub options: Options,
}

impl StoreUrl {
    pub fn parse(url: &str, default_port: u16) -> Result<Self> {
        let mut url = Self::parse_partial(url)?;
        for host in &mut url.hosts {
            if host.name.is_empty() {
                return Err(no_host());
            }
            if host.port == 0 {
                host.port = default_port;
            }
        }
        Ok(url)
    }

    /// For a store that has other sources of hosts and ports. A host's name that the URL leaves out
    /// is empty, and a port that it leaves out is 0.
    pub fn parse_partial(url: &str) -> Result<Self> {
        let (scheme, rest) = split_scheme(url)?;
        let Some(rest) = rest.strip_prefix("//") else {
            bail!(
                Config,
                "the store URL lacks \"//\"; write {scheme}://user:password@host:port/path"
            );
        };
        let (rest, query) = split_query(rest);
        let (account, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, inline_password) = account.split_once(':').unwrap_or((account, ""));
        let (hosts, path) = parse_place(place)?;
        let optional = |text: &str| (!text.is_empty()).then(|| decode(text)).transpose();

        let mut options = Options::parse(query)?;
        let secret = options.take_secret(["password", "password_env", "password_file"])?;
        if secret.is_some() && !inline_password.is_empty() {
            bail!(
                Config,
                "the store URL gives a password both before @ and in an option; keep one"
            );
        }
        Ok(Self {
            scheme,
            user: options.take("user").or(optional(user)?),
            password: secret.or(optional(inline_password)?),
            hosts,
            path: decode(path)?,
            timeout: options.take_timeout(DEFAULT_TIMEOUT)?,
            options,
        })
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme)?;
        if let Some(user) = &self.user {
            write!(f, "{}@", user.escape_debug())?;
        }
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        f.write_str(&hosts.join(","))?;
        if !self.path.is_empty() {
            write!(f, "/{}", self.path.escape_debug())?;
        }
        Ok(())
    }
}

/// One option of a URL. Nothing else in it is judged, and no secret is read.
pub(super) fn option_of(url: &str, key: &'static str) -> Result<Option<String>> {
    let rest = url.split_once("//").map_or("", |(_, rest)| rest);
    Ok(Options::parse(split_query(rest).1)?.take(key))
}

fn parse_place(place: &str) -> Result<(Vec<Host>, &str)> {
    let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
    let hosts = hosts.split(',').map(|host| Host::parse(host.trim()));
    Ok((hosts.collect::<Result<_>>()?, path.trim_end_matches('/')))
}

/// Splits at the `?` that starts the options, passing over any inside an unescaped password.
pub(super) fn split_query(rest: &str) -> (&str, &str) {
    let mut splits = rest.match_indices('?').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
    let starts_options = |(before, after): &(&str, &str)| match after.split_once('@') {
        None => true,
        Some((up_to_sign, _)) => {
            let place = before.rsplit('@').next().unwrap_or(before);
            // In `:12?a=b@host`, what looks like a port without a host is the start of a password.
            up_to_sign.contains('=')
                && !place.starts_with(':')
                && !place.is_empty()
                && parse_place(place).is_ok()
        }
    };
    splits.find(starts_options).unwrap_or((rest, ""))
}

pub(super) fn decode(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => bail!(Config, "a %-escape in the store URL is not text; write a literal % as %25"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn refusal(url: &str) -> String {
        StoreUrl::parse(url, 3306).and_then(|url| url.options.finish()).unwrap_err().to_string()
    }

    #[test]
    fn reads_several_hosts_and_prints_no_secret() {
        let text = "MySQL://ids:hunter2@a.internal,[::1]:3307,10.0.0.2:1/leaf/?timeout=2s";
        let url = StoreUrl::parse(text, 3306).unwrap();
        assert_eq!(url.to_string(), "mysql://ids@a.internal:3306,[::1]:3307,10.0.0.2:1/leaf");
        assert_eq!(url.password.as_deref(), Some("hunter2"));
        assert_eq!(url.timeout, Duration::from_secs(2));
    }

    #[test]
    fn a_password_may_be_escaped_pasted_or_an_option() {
        for (text, password) in [
            ("mysql://u:p%40ss%3A%2F%23@db/x", "p@ss:/#"),
            ("mysql://u:p@ss:/#@db/x", "p@ss:/#"),
            ("mysql://u:wh?t=100%@db/x?timeout=1s", "wh?t=100%"),
            ("mysql://db/x?user=u&password=p@ss:/#", "p@ss:/#"),
            ("mysql://u@db/x?password=p@ss", "p@ss"),
        ] {
            let url = StoreUrl::parse(text, 3306).unwrap();
            assert_eq!(url.password.as_deref(), Some(password), "{text}");
            assert_eq!(url.to_string(), "mysql://u@db:3306/x", "{text}");
        }
    }

    #[test]
    fn a_password_file_loses_its_byte_order_mark_and_line_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}two words \r\n").unwrap();
        let text = format!("redis://db?password_file={}", file.path().display());
        assert_eq!(StoreUrl::parse(&text, 1).unwrap().password.as_deref(), Some("two words"));
    }

    #[test]
    fn mistakes_are_explained_without_the_password() {
        for (text, expected) in [
            ("mysql://u:hunter2/leaf", "port is not a number"),
            ("mysql://u:hunter2@/leaf", "lacks a valid host"),
            ("mysql://u:hunter2@db:70000", "1 to 65535"),
            ("mysql:u:hunter2@db", "lacks \"//\""),
            ("u:hunter2@db", "no scheme"),
            ("mysql://db?pasword=hunter2", "did you mean \"password\""),
            ("mysql://db?password=hunter2&password_env=X", "keep one"),
            ("mysql://db?password_env=NIVIS_NO_SUCH_VARIABLE", "not set"),
            ("mysql://u:hunter2@db?timeout=0", "1ms to 1h"),
            ("mysql://u:hunter2%ff@db", "%25"),
        ] {
            let message = refusal(text);
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_escaped_password_comes_back(password in "[^\0]{1,20}") {
            let escaped =
                percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
            let url = StoreUrl::parse(&format!("redis://:{escaped}@db"), 6379).unwrap();
            prop_assert_eq!(url.to_string(), "redis://db:6379");
            prop_assert_eq!(url.password, Some(password));
        }

        #[test]
        fn whatever_parses_has_a_host(rest in "[a1é:/@?=&%,#\\[\\]]{0,16}") {
            if let Ok(url) = StoreUrl::parse(&format!("mysql://{rest}"), 3306) {
                prop_assert!(!url.hosts[0].name.is_empty());
            }
        }
    }
}
