//! Turns `leaf.properties` into the settings that a `nivis.toml` would hold.

mod jdbc;
mod properties;

use std::fmt::Display;

use nivis_core::error::nearest;
use nivis_core::{Error, Result, bail, error};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use self::properties::{Properties, Property};
use crate::Settings;

/// The two names of a setting: its key in Leaf's own server, and its key in Leaf's Spring Boot
/// starter.
type Keys = [&'static str; 2];

const NAME: Keys = ["leaf.name"; 2];
const SEGMENT: Keys = ["leaf.segment.enable"; 2];
const JDBC_URL: Keys = ["leaf.jdbc.url", "leaf.segment.url"];
const JDBC_USER: Keys = ["leaf.jdbc.username", "leaf.segment.username"];
const JDBC_PASSWORD: Keys = ["leaf.jdbc.password", "leaf.segment.password"];
const SNOWFLAKE: Keys = ["leaf.snowflake.enable"; 2];
const ZOOKEEPER: Keys = ["leaf.snowflake.zk.address", "leaf.snowflake.address"];
/// Leaf uses the port only to name its node in ZooKeeper. nivis accepts the key and ignores it.
const PORT: Keys = ["leaf.snowflake.port"; 2];
const KNOWN: [Keys; 8] =
    [NAME, SEGMENT, JDBC_URL, JDBC_USER, JDBC_PASSWORD, SNOWFLAKE, ZOOKEEPER, PORT];

/// The name in Leaf's ZooKeeper paths when `leaf.name` is not set.
const NO_NAME: &str = "null";

/// Returns the settings, and warnings about whatever was ignored or may surprise the user.
pub(crate) fn read(bytes: &[u8]) -> Result<(Settings, Vec<String>)> {
    let file = File(properties::as_meant(bytes)?);
    if !KNOWN.as_flattened().iter().any(|key| file.0.contains_key(*key)) {
        bail!(
            Config,
            "it has none of Leaf's keys, such as {}; check that it is Leaf's file",
            SEGMENT[0]
        );
    }
    let mut notes = file.unknown_keys();
    let (jdbc, zookeeper) = (file.mode(SEGMENT, JDBC_URL)?, file.mode(SNOWFLAKE, ZOOKEEPER)?);
    let mut leaf =
        Settings::new().set("segment", jdbc.is_some()).set("snowflake", zookeeper.is_some());
    let mut settings = Settings::new();

    if let Some(url) = jdbc {
        let value = |keys| Ok::<_, Error>(file.get(keys)?.map(|setting| setting.value));
        let store =
            jdbc::store_url(url.value, value(JDBC_USER)?, value(JDBC_PASSWORD)?, &mut notes);
        settings = settings.set("store", store.map_err(|problem| url.error(problem))?);
    }
    if let Some(address) = zookeeper {
        if address.value.contains(['"', '\'', '#', '$', '?']) || address.value.contains("//") {
            return Err(address.error("write host:port,host:port, with /chroot if there is one"));
        }
        let ensemble = format!("zookeeper://{}", address.value.trim_end_matches('/'));
        let name = file.get(NAME)?.map_or(NO_NAME, |name| name.value);
        let windows = format!("{ensemble}/nivis/{}", utf8_percent_encode(name, PATH_ESCAPED));
        settings = settings.set(if jdbc.is_some() { "window_store" } else { "store" }, windows);
        leaf = leaf.set("zookeeper", ensemble);
        // Running Leaf nodes register their worker ids under the name that Java read, which may not
        // be the name that the author meant. If the two differ, nivis watches both.
        let java = properties::as_java(bytes).unwrap_or_default();
        let java_name = java.get(NAME[0]).map_or(NO_NAME, |name| &name.value);
        leaf = if java_name == name || java_name.contains(char::is_control) {
            leaf.set("name", name)
        } else {
            notes.push(format!(
                "Leaf reads leaf.name in this file as {java_name:?}, not {name:?}, because of its \
                 encoding or a trailing blank; nivis keeps off the worker ids under both"
            ));
            leaf.set("name", [name, java_name])
        };
    }
    if jdbc.is_none() && zookeeper.is_none() {
        notes.push(format!("neither {} nor {} is true", SEGMENT[0], SNOWFLAKE[0]));
    }
    Ok((settings.set("leaf", leaf), notes))
}

const PATH_ESCAPED: &percent_encoding::AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

struct File(Properties);

#[derive(Clone, Copy)]
struct Setting<'a> {
    key: &'static str,
    value: &'a str,
    line: usize,
}

impl Setting<'_> {
    fn error(&self, problem: impl Display) -> Error {
        error!(Config, "line {}: {}: {problem}", self.line, self.key)
    }
}

impl File {
    /// A setting that is not empty, under either of its keys.
    fn get(&self, keys: Keys) -> Result<Option<Setting<'_>>> {
        let [server, starter] = keys.map(|key| {
            let Property { value, line } = self.0.get(key)?;
            (!value.is_empty()).then_some(Setting { key, value, line: *line })
        });
        match (server, starter) {
            (Some(one), Some(other)) if one.value != other.value => Err(other.error(format_args!(
                "it differs from {} on line {}, which means the same; keep one",
                one.key, one.line
            ))),
            _ => Ok(server.or(starter)),
        }
    }

    /// Leaf has two modes, segment and Snowflake. This is the address of one mode's store, or
    /// `None` if that mode is off.
    fn mode(&self, enable: Keys, address: Keys) -> Result<Option<Setting<'_>>> {
        let found = self.get(address)?;
        let Some(switch) = self.get(enable)? else {
            // Without an `enable` key, a mode is on in Leaf's server and off in its starter. The
            // address's key shows which of the two the file was written for.
            let absent = !self.0.contains_key(enable[0]);
            return Ok(found.filter(|setting| absent && setting.key == address[0]));
        };
        match (switch.value.to_ascii_lowercase().as_str(), found) {
            ("false", _) => Ok(None),
            ("true", Some(_)) => Ok(found),
            ("true", None) => Err(switch.error(format_args!("it is true, so set {}", address[0]))),
            _ => Err(switch.error(format_args!(
                "{:?} is neither true nor false; write one of them alone, with no quotes or comment",
                switch.value
            ))),
        }
    }

    fn unknown_keys(&self) -> Vec<String> {
        let known = KNOWN.as_flattened();
        let note = |(key, property): (&String, &Property)| {
            // A key is shown only if it looks like one. Anything else may be part of a password
            // that was broken over two lines.
            let is_name = key.contains('.')
                && key.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
            let near = nearest(key, known.iter().copied()).filter(|_| key.starts_with("leaf"));
            let hint = near.map_or_else(String::new, |near| format!("; did you mean {near}?"));
            let key = if is_name { key } else { "a key" };
            format!("line {}: ignored {key}, which is not a setting of Leaf{hint}", property.line)
        };
        self.0.iter().filter(|(key, _)| !known.contains(&key.as_str())).map(note).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FILE: &str = "leaf.segment.enable=true\n\
        # 号段模式\n\
        leaf.jdbc.url=jdbc:mysql://db:3306/leaf?useUnicode=true\n\
        leaf.jdbc.username=ids\n\
        leaf.jdbc.password=p#ss\n\
        leaf.snowflake.enable=true\n\
        leaf.snowflake.zk.address=zk1:2181,zk2:2181/prod\n\
        leaf.snowflake.port=8080\n\
        leaf.name=shop\n";
    const MYSQL: &str = "mysql://ids:p%23ss@db:3306/leaf";
    const ENSEMBLE: &str = "zookeeper://zk1:2181,zk2:2181/prod";

    fn expected(name: impl Into<crate::Value>) -> Settings {
        let leaf = Settings::new().set("segment", true).set("snowflake", true);
        Settings::new()
            .set("store", MYSQL)
            .set("window_store", format!("{ENSEMBLE}/nivis/shop"))
            .set("leaf", leaf.set("zookeeper", ENSEMBLE).set("name", name))
    }

    fn settings(text: impl AsRef<[u8]>) -> Settings {
        read(text.as_ref()).unwrap().0
    }

    fn starter() -> String {
        FILE.replace("leaf.jdbc.", "leaf.segment.").replace(".zk.", ".")
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let variants = [
            FILE.into(),
            starter().into_bytes(),
            format!("\u{feff}{FILE}").into_bytes(),
            FILE.replace('\n', "\r\n").into_bytes(),
            FILE.replace('\n', "\r").into_bytes(),
            FILE.replacen('\n', " \t\n", 8).into_bytes(),
            FILE.replace("jdbc:mysql:", "jdbc\\:mysql\\:").replace("=true\n#", " = TRUE\n#").into(),
            encoding_rs::GBK.encode(FILE).0.into_owned(),
        ];
        for bytes in variants {
            let (settings, notes) = read(&bytes).unwrap();
            assert!(settings == expected("shop"), "{}", bytes.escape_ascii());
            assert_eq!(notes, ["ignored these JDBC parameters: useUnicode"]);
        }
    }

    #[test]
    fn a_name_that_java_misreads_is_watched_in_both_spellings() {
        let name_first = format!("\u{feff}leaf.name=shop\n{}", FILE.replace("leaf.name", "#"));
        assert!(settings(name_first) == expected(["shop", "null"]));
        assert!(settings(FILE.replace("shop", "shop ")) == expected(["shop", "shop "]));
        let utf16 =
            format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        assert!(settings(utf16) == expected(["shop", "null"]));
    }

    #[test]
    fn a_missing_switch_is_on_for_the_server_and_off_for_the_starter() {
        let without_switches = |text: &str| {
            text.replace("leaf.segment.enable", "#").replace("leaf.snowflake.enable", "#")
        };
        assert!(settings(without_switches(FILE)) == expected("shop"));
        let off = Settings::new().set("segment", false).set("snowflake", false);
        assert!(settings(without_switches(&starter())) == Settings::new().set("leaf", off));
    }

    #[test]
    fn without_segments_zookeeper_is_the_only_store() {
        let config = settings(FILE.replacen("=true", "=false", 1));
        let mut root = crate::config::Section::new(None, String::new(), &config);
        assert_eq!(root.text("store").unwrap(), Some(&*format!("{ENSEMBLE}/nivis/shop")));
        assert_eq!(root.text("window_store").unwrap(), None);
    }

    #[test]
    fn mistakes_name_their_line_and_key() {
        let refusal = |text: String| read(text.as_bytes()).unwrap_err().to_string();
        assert_eq!(
            refusal(FILE.replace("leaf.jdbc.url", "#")),
            "line 1: leaf.segment.enable: it is true, so set leaf.jdbc.url"
        );
        assert!(refusal(FILE.replacen("true", "yes", 1)).contains("\"yes\" is neither true nor"));
        assert_eq!(
            refusal(format!("{FILE}leaf.segment.password=other")),
            "line 10: leaf.segment.password: it differs from leaf.jdbc.password on line 5, which \
             means the same; keep one"
        );
        assert!(refusal("store = 'sqlite:a'".into()).contains("none of Leaf's keys"));
        let notes = read(FILE.replace("username", "usrname").as_bytes()).unwrap().1;
        assert_eq!(
            notes[0],
            "line 4: ignored leaf.jdbc.usrname, which is not a setting of Leaf; did you mean \
             leaf.jdbc.username?"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn a_damaged_file_never_shows_its_password(
            edits in prop::collection::vec((0..FILE.len(), any::<u8>()), 1..5)
        ) {
            let mut bytes = FILE.as_bytes().to_vec();
            edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            let said = read(&bytes).map_or_else(|error| error.to_string(), |read| read.1.concat());
            prop_assert!(!said.contains("p#ss"), "{}", said);
        }
    }
}
