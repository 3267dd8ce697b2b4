//! Turns a JDBC URL into a store URL. No message here repeats a value, which may be a password.

use std::collections::BTreeMap;

use nivis_core::{Result, bail, error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const FORM: &str = "write jdbc:mysql://host:port/database";
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const DEFAULT_TIMEOUT_MS: u64 = 5_000;
/// What is escaped in the name of a database.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b'-').remove(b'_');
/// The words before `//` that mean MySQL's protocol.
const DRIVERS: [&str; 3] = ["mysql", "mariadb", "oceanbase"];
/// Those that mean that the driver writes to any host that takes writes.
const ROAMING: [&str; 4] = ["loadbalance", "sequential", "failover", "aurora"];

/// Returns the store URL. `user` and `password` override any in `jdbc`, as they do in Java's
/// driver. Parts of `jdbc` that nivis cannot use are listed in `notes`.
pub(super) fn store_url(
    jdbc: &str,
    user: Option<&str>,
    password: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<String> {
    let (driver, rest) = jdbc.split_once("//").unwrap_or_default();
    let driver = driver.to_ascii_lowercase();
    // A wrapper that logs statements puts its own word first, as in `jdbc:p6spy:mysql:`.
    let words = Vec::from_iter(driver.split(':'));
    let has_word = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut parameters = Parameters::parse(query);
    if has_word(&["mysql+srv"]) || parameters.flag("dnsSrv")? == Some(true) {
        bail!(Config, "DNS SRV records (mysql+srv, dnsSrv) are not read; list the hosts instead");
    }
    if words[0] != "jdbc" || !has_word(&DRIVERS) {
        bail!(Config, "this is not a URL of MySQL or MariaDB; {FORM}, without quotes");
    }
    let (hosts, path) = match split_outside_brackets(place, '/')[..] {
        [hosts] => (hosts, ""),
        [hosts, path] => (hosts, path.trim()),
        _ => return Err(unreadable()),
    };
    let database = parameters.take("dbname").map(|name| name.replace('%', "%25"));
    let database = database.as_deref().unwrap_or(path);
    if database.is_empty() {
        bail!(Config, "it names no database; {FORM}");
    }
    let database = utf8_percent_encode(database, ESCAPED);

    // Otherwise Connector/J only reads from the other hosts, which may not be set read-only.
    let roams = parameters.flag("failOverReadOnly")? == Some(false) || has_word(&ROAMING);
    let (listed, mut used) = (Host::list(hosts)?, Vec::new());
    let is_typed = listed.iter().any(Host::is_source);
    for (at, host) in listed.iter().enumerate() {
        if if is_typed { host.is_source() } else { roams || at == 0 } {
            used.push(host.address.as_str());
            parameters.0.extend(host.parameters.0.clone());
        }
    }
    let host = used.join(",");
    if used.len() < listed.len() && !is_typed {
        notes.push(format!("only the first JDBC host, {host}, is used; it must be the primary"));
    }
    parameters.take("type");
    if parameters.take("protocol").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("tcp")) {
        bail!(Config, "the JDBC parameter protocol must be tcp; {FORM}");
    }
    let socket = parameters.take("junixsocket.file").or_else(|| parameters.take("localSocket"));
    if parameters.0.contains_key("socketfactory") && hosts.is_empty() && socket.is_none() {
        bail!(
            Config,
            "the JDBC parameter socketFactory names Java code, which cannot be run; {FORM}"
        );
    }

    let (url_user, url_password) = (parameters.take("user"), parameters.take("password"));
    let escape = |given: Option<&str>, in_url: Option<String>| {
        utf8_percent_encode(given.or(in_url.as_deref()).unwrap_or(""), NON_ALPHANUMERIC).to_string()
    };
    let (user, password) = (escape(user, url_user), escape(password, url_password));
    let tls = parameters.tls_mode()?.map(|mode| format!("sslmode={mode}"));
    let timeout = parameters.timeout_ms()?.map(|ms| format!("timeout={ms}ms"));
    // The driver passes over a parameter that it does not know, so Leaf can share the file.
    let table = parameters.take("table").map(|name| format!("table={}", escape(None, Some(name))));
    let socket = socket.map(|path| format!("socket={}", escape(None, Some(path))));
    let options = Vec::from_iter([tls, timeout, table, socket].into_iter().flatten()).join("&");

    if parameters.0.keys().any(|name| name.contains("keystore")) {
        notes.push("Java key stores cannot be read; give PEM files in the URL of `store`".into());
    }
    if !parameters.0.is_empty() {
        let names = Vec::from_iter(parameters.0.values().map(|(name, _)| *name)).join(", ");
        notes.push(format!("ignored these JDBC parameters: {}", names.escape_debug()));
    }
    let url = format!("mysql://{user}:{password}@{host}/{database}?{options}");
    Ok(url.trim_end_matches('?').to_owned())
}

/// A warning if Leaf's driver, Connector/J 5.1, would check the server's certificate where later
/// ones and nivis do not.
pub(super) fn tls_note(jdbc: &str) -> Option<String> {
    let mut parameters = Parameters::parse(jdbc.split_once('?')?.1);
    let is_decided = parameters.take("verifyServerCertificate").or(parameters.take("sslMode"));
    (parameters.flag("useSSL") == Ok(Some(true)) && is_decided.is_none()).then(|| {
        "with useSSL=true, Connector/J 5.1 checks the server's certificate, and nivis does not; to \
         have it checked, add verifyServerCertificate=true to the JDBC URL"
            .to_owned()
    })
}

fn unreadable() -> nivis_core::Error {
    error!(Config, "the hosts and database cannot be read; {FORM}")
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth == 0 && c == separator
    };
    text.split(is_separator).collect()
}

/// One host of a JDBC URL.
struct Host<'a> {
    /// Its name, with its port if it has one.
    address: String,
    /// The parameters that it has of its own.
    parameters: Parameters<'a>,
}

impl<'a> Host<'a> {
    fn list(text: &'a str) -> Result<Vec<Self>> {
        // Brackets hold either a list or an IPv6 address.
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let is_list = |it: &&str| it.contains([',', '(']) || it.matches(':').count() < 2;
        let text = inside.filter(|it| is_list(it) && !it.contains(']')).unwrap_or(text);
        split_outside_brackets(text, ',').into_iter().map(|it| Self::parse(it.trim())).collect()
    }

    /// Reads `name:port`, `address=(host=name)(port=1)` or `(host=name,port=1)`.
    fn parse(text: &'a str) -> Result<Self> {
        let pairs = text.strip_prefix("address=").unwrap_or(text).strip_prefix('(');
        let mut parameters = Parameters::of(pairs.unwrap_or("").split(['(', ')', ',']));
        let mut address = text.to_owned();
        if pairs.is_some() {
            address = parameters.take("host").unwrap_or_default().trim().to_owned();
            if address.contains(':') && !address.starts_with('[') {
                address = format!("[{address}]");
            }
            address.extend(parameters.take("port").map(|port| format!(":{}", port.trim())));
        }
        if address.is_empty() || address.starts_with(':') {
            address.insert_str(0, "localhost");
        }
        if address.contains('@') {
            bail!(
                Config,
                "Leaf's driver takes no account before \"@\"; put it in leaf.jdbc.username and \
                 leaf.jdbc.password"
            );
        }
        if !address.chars().all(|c| c.is_alphanumeric() || ".-_:%[]".contains(c)) {
            return Err(unreadable());
        }
        Ok(Self { address, parameters })
    }

    fn is_source(&self) -> bool {
        let kind = self.parameters.0.get("type").map(|(_, kind)| kind.to_ascii_lowercase());
        matches!(kind.as_deref(), Some("master" | "source" | "primary"))
    }
}

/// Each parameter's name as written and its value, by its name in lower case.
struct Parameters<'a>(BTreeMap<String, (&'a str, String)>);

impl<'a> Parameters<'a> {
    fn parse(query: &'a str) -> Self {
        Self::of(query.split('&'))
    }

    /// The driver passes over a parameter that has no value.
    fn of(pairs: impl Iterator<Item = &'a str>) -> Self {
        let parameter = |pair: &'a str| {
            // A URL copied out of an XML file has `&amp;` in place of `&`.
            let (name, value) =
                pair.trim_start_matches("amp;").split_once('=').filter(|it| !it.1.is_empty())?;
            let value =
                percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
            Some((name.trim().to_ascii_lowercase(), (name.trim(), value)))
        };
        Self(pairs.filter_map(parameter).collect())
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(&name.to_ascii_lowercase()).map(|(_, value)| value)
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        match self.take(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "yes") => Ok(Some(true)),
            Some("false" | "no") => Ok(Some(false)),
            Some(_) => bail!(Config, "the JDBC parameter {name} must be true or false"),
        }
    }

    /// The store's `sslmode`. As in Connector/J 8, `sslMode` overrides the three older flags.
    fn tls_mode(&mut self) -> Result<Option<&'static str>> {
        let (used, required) = (self.flag("useSSL")?, self.flag("requireSSL")?);
        let verified = self.flag("verifyServerCertificate")?;
        let mode = self.take("sslMode").map(|mode| mode.to_ascii_lowercase().replace('-', "_"));
        Ok(Some(match mode.as_deref() {
            Some("disabled" | "disable") => "disable",
            Some("preferred") => "prefer",
            Some("required" | "trust") => "require",
            Some("verify_ca") => "verify-ca",
            Some("verify_identity" | "verify_full") => "verify-full",
            Some(_) => bail!(
                Config,
                "the JDBC parameter sslMode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or \
                 VERIFY_IDENTITY"
            ),
            None if used == Some(false) => "disable",
            None if verified == Some(true) => "verify-ca",
            None if required == Some(true) => "require",
            None => return Ok(None),
        }))
    }

    /// JDBC has one timeout for connecting and one for reading. nivis has a single timeout for a
    /// whole store call, so it takes the longer of the two. A short limit on connecting alone must
    /// not cut statements short.
    fn timeout_ms(&mut self) -> Result<Option<u64>> {
        let mut ms = |name| {
            let ms = self.take(name).map_or(Ok(0), |value| value.parse::<u64>());
            ms.map_err(|_| error!(Config, "the JDBC parameter {name} must be in milliseconds"))
        };
        let (connect, read) = (ms("connectTimeout")?, ms("socketTimeout")?);
        let is_set = read > 0 || connect > DEFAULT_TIMEOUT_MS;
        Ok(is_set.then_some(connect.max(read).min(MAX_TIMEOUT_MS)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_that_matter_are_mapped() {
        for (jdbc, expected) in [
            ("jdbc:mysql://db:3307/leaf", ":@db:3307/leaf"),
            ("jdbc:mysql:///leaf?", ":@localhost/leaf"),
            ("jdbc:mariadb://[::1]/leaf?user=u&password=a%26b+c", "u:a%26b%20c@[::1]/leaf"),
            ("jdbc:mysql://db/leaf?table=t_alloc", ":@db/leaf?table=t%5Falloc"),
            ("jdbc:mysql://db/leaf?useSSL=true", ":@db/leaf"),
            ("jdbc:mysql://db/leaf?useSSL=true&amp;requireSSL=true", ":@db/leaf?sslmode=require"),
            ("jdbc:mysql://db/leaf?verifyServerCertificate=true", ":@db/leaf?sslmode=verify-ca"),
            (
                "jdbc:mysql://db/l?useSSL=false&sslMode=VERIFY_IDENTITY",
                ":@db/l?sslmode=verify-full",
            ),
            ("jdbc:mysql://db/leaf?connectTimeout=0&socketTimeout=0", ":@db/leaf"),
            (
                "jdbc:mysql://db/leaf?connectTimeout=1000&socketTimeout=3000&useSSL=false",
                ":@db/leaf?sslmode=disable&timeout=3000ms",
            ),
        ] {
            let mut notes = Vec::new();
            assert_eq!(store_url(jdbc, None, None, &mut notes), Ok(format!("mysql://{expected}")));
            assert_eq!(notes, [""; 0], "{jdbc}");
        }
    }

    #[test]
    fn hosts_are_those_that_the_driver_would_write_to() {
        for (jdbc, expected) in [
            ("mysql://:3307/leaf?useSSL=&connectTimeout=100", "localhost:3307/leaf"),
            ("p6spy:mysql://db/a$b", "db/a%24b"),
            ("mysql://db?dbname=leaf", "db/leaf"),
            ("mysql:loadbalance://a:1, b:2/leaf", "a:1,b:2/leaf"),
            ("mysql:loadbalance://[::1],[::2]/leaf", "[::1],[::2]/leaf"),
            ("mysql://[a:1,b]/leaf?failOverReadOnly=false", "a:1,b/leaf"),
            ("mariadb:sequential://a,b/leaf", "a,b/leaf"),
            ("mysql://address=(protocol=tcp)(host=::1)(port=7)/leaf", "[::1]:7/leaf"),
            ("mysql://(host=a,port=7,sslMode=REQUIRED)/leaf", "a:7/leaf?sslmode=require"),
            ("mysql:replication://(host=a,type=slave),(host=b,type=master)/leaf", "b/leaf"),
            ("mariadb://db/leaf?localSocket=/s", "db/leaf?socket=%2Fs"),
        ] {
            let mut notes = Vec::new();
            let url = store_url(&format!("jdbc:{jdbc}"), None, None, &mut notes);
            assert_eq!((url, notes), (Ok(format!("mysql://:@{expected}")), vec![]), "{jdbc}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (jdbc, name) in [
            ("jdbc:mysql+srv://db/leaf", "mysql+srv"),
            ("jdbc:mysql://db/leaf?dnsSrv=true", "dnsSrv"),
            ("jdbc:mysql:///leaf?socketFactory=com.example.Factory", "socketFactory"),
            ("jdbc:mysql://address=(protocol=pipe)(path=a/b)/leaf", "protocol"),
            ("jdbc:mysql://u:p@db/leaf", "leaf.jdbc.username"),
        ] {
            let message = store_url(jdbc, None, None, &mut Vec::new()).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
    }

    #[test]
    fn what_is_left_out_is_named() {
        let jdbc = "jdbc:mysql:replication://a,b/leaf?useUnicode=true&user=x&trustCertificateKeyStorePassword=hunter2";
        let mut notes = Vec::new();
        let url = store_url(jdbc, Some("u"), Some("p@/"), &mut notes).unwrap();
        assert_eq!(url, "mysql://u:p%40%2F@a/leaf");
        assert_eq!(
            notes,
            [
                "only the first JDBC host, a, is used; it must be the primary",
                "Java key stores cannot be read; give PEM files in the URL of `store`",
                "ignored these JDBC parameters: trustCertificateKeyStorePassword, useUnicode",
            ]
        );
    }

    #[test]
    fn a_url_that_cannot_be_mapped_is_refused_without_being_repeated() {
        for jdbc in [
            "jdbc:oracle:thin:u/hunter2@db:1521",
            "\"jdbc:mysql://db/hunter2\"",
            "jdbc:mysql://db?password=hunter2",
            "jdbc:mysql://u:hunter2@db/leaf",
            "jdbc:mysql://db/leaf?sslMode=hunter2",
            "jdbc:mysql://db/leaf?useSSL=hunter2",
            "jdbc:mysql://db/leaf?socketTimeout=hunter2",
        ] {
            let error = store_url(jdbc, None, None, &mut Vec::new()).unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
