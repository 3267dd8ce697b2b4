//! Turns a JDBC URL into a store URL. No message here repeats a value, which may be a password.

use std::collections::BTreeMap;

use nivis_core::{Result, bail, error};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const FORM: &str = "write jdbc:mysql://host:port/database";
const MAX_TIMEOUT_MS: u64 = 3_600_000;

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
    if !driver.starts_with("jdbc:mysql:") && !driver.starts_with("jdbc:mariadb:") {
        bail!(Config, "this is not a URL of MySQL or MariaDB; {FORM}, without quotes");
    }
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
    if database.is_empty() || place.contains(['@', '(', '=', '$', ' ']) {
        bail!(Config, "the hosts and database cannot be read; {FORM}");
    }
    let host = hosts.split(',').next().filter(|host| !host.is_empty()).unwrap_or("localhost");
    if hosts.contains(',') {
        notes.push(format!("only the first JDBC host, {host}, is used; it must be the primary"));
    }

    let mut parameters = Parameters::parse(query);
    let (url_user, url_password) = (parameters.take("user"), parameters.take("password"));
    let escape = |given: Option<&str>, in_url: Option<String>| {
        utf8_percent_encode(given.or(in_url.as_deref()).unwrap_or(""), NON_ALPHANUMERIC).to_string()
    };
    let (user, password) = (escape(user, url_user), escape(password, url_password));
    let tls = parameters.tls_mode()?.map(|mode| format!("sslmode={mode}"));
    let timeout = parameters.timeout_ms()?.map(|ms| format!("timeout={ms}ms"));
    // The driver passes over a parameter that it does not know, so Leaf can share the file.
    let table = parameters.take("table").map(|name| format!("table={}", escape(None, Some(name))));
    let options = Vec::from_iter(tls.into_iter().chain(timeout).chain(table)).join("&");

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

/// Each parameter's name as written and its value, by its name in lower case.
struct Parameters<'a>(BTreeMap<String, (&'a str, String)>);

impl<'a> Parameters<'a> {
    fn parse(query: &'a str) -> Self {
        let parameter = |pair: &'a str| {
            // A URL copied out of an XML file has `&amp;` in place of `&`.
            let (name, value) = pair.trim_start_matches("amp;").split_once('=')?;
            let value =
                percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned();
            Some((name.trim().to_ascii_lowercase(), (name.trim(), value)))
        };
        Self(query.split('&').filter_map(parameter).collect())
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
    /// whole store call, so it takes the longer of the two.
    fn timeout_ms(&mut self) -> Result<Option<u64>> {
        let mut longest = 0;
        for name in ["connectTimeout", "socketTimeout"] {
            let ms = self.take(name).map_or(Ok(0), |value| value.parse::<u64>());
            let not_ms = |_| error!(Config, "the JDBC parameter {name} must be in milliseconds");
            longest = longest.max(ms.map_err(not_ms)?);
        }
        Ok((longest > 0).then_some(longest.min(MAX_TIMEOUT_MS)))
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
