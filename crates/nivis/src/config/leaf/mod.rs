//! Turns `leaf.properties` into the settings that a `nivis.toml` would hold.

mod jdbc;
mod properties;
mod spring;

use std::cell::RefCell;
use std::fmt::Display;

use nivis_core::error::nearest;
use nivis_core::{Error, Result, bail, error};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use self::properties::Property;
use self::spring::{Environment, Sources, is_spelling};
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
    read_in(bytes, &|name| std::env::var(name).ok())
}

fn read_in(bytes: &[u8], environment: Environment) -> Result<(Settings, Vec<String>)> {
    let file = File::new(Sources::new(properties::as_meant(bytes)?, environment));
    if !KNOWN.as_flattened().iter().any(|key| file.property(key).is_some()) {
        bail!(
            Config,
            "it has none of Leaf's keys, such as {}; check that it is Leaf's file",
            SEGMENT[0]
        );
    }
    let mut notes = Vec::new();
    let (jdbc, zookeeper) = (file.mode(SEGMENT, JDBC_URL)?, file.mode(SNOWFLAKE, ZOOKEEPER)?);
    let mut leaf =
        Settings::new().set("segment", jdbc.is_some()).set("snowflake", zookeeper.is_some());
    let mut settings = Settings::new();

    if let Some(url) = &jdbc {
        let value = |keys| Ok::<_, Error>(file.get(keys)?.map(|setting| setting.value));
        let (user, password) = (value(JDBC_USER)?, value(JDBC_PASSWORD)?);
        if password.as_ref().is_some_and(|it| it.starts_with("ENC(") || it.starts_with("{cipher}"))
        {
            notes.push(
                "the password looks encrypted, and nivis uses it as it stands; write ${NAME} in \
                 its place, and put the password in that variable"
                    .into(),
            );
        }
        let store = jdbc::store_url(&url.value, user.as_deref(), password.as_deref(), &mut notes);
        notes.extend(jdbc::tls_note(&url.value));
        settings = settings.set("store", store.map_err(|problem| url.error(problem))?);
    }
    if let Some(address) = &zookeeper {
        if address.value.contains(['"', '\'', '#', '$', '?']) || address.value.contains("//") {
            return Err(address.error("write host:port,host:port, with /chroot if there is one"));
        }
        let ensemble = format!("zookeeper://{}", address.value.trim_end_matches('/'));
        // The path has the name as it is written, so that every node that is given this file keeps
        // its worker ids in one place, whatever its environment.
        let written = file.sources.properties.get(NAME[0]).filter(|name| !name.value.is_empty());
        let written = written.map_or(NO_NAME, |name| &name.value);
        let windows = format!("{ensemble}/nivis/{}", utf8_percent_encode(written, PATH_ESCAPED));
        settings = settings.set(if jdbc.is_some() { "window_store" } else { "store" }, windows);
        leaf = leaf.set("zookeeper", ensemble);
        leaf = match &file.names(bytes, &mut notes)?[..] {
            [name] => leaf.set("name", name.as_str()),
            names => leaf.set("name", names.to_vec()),
        };
    }
    if jdbc.is_none() && zookeeper.is_none() {
        notes.push(format!("neither {} nor {} is true", SEGMENT[0], SNOWFLAKE[0]));
    }
    Ok((settings.set("leaf", leaf), [file.unknown_keys(), file.notes.take(), notes].concat()))
}

const PATH_ESCAPED: &percent_encoding::AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

struct File<'a> {
    sources: Sources<'a>,
    /// Whether it has a key that only Leaf's own server knows. That server, unlike the starter,
    /// reads the file without Spring.
    is_for_server: bool,
    notes: RefCell<Vec<String>>,
}

struct Setting {
    key: &'static str,
    value: String,
    line: usize,
}

impl Setting {
    fn error(&self, problem: impl Display) -> Error {
        error!(Config, "line {}: {}: {problem}", self.line, self.key)
    }
}

/// Whether a text may be shown. What does not look like a name may be part of a password.
fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
}

impl<'a> File<'a> {
    fn new(sources: Sources<'a>) -> Self {
        let has = |key| sources.properties.contains_key(key);
        let is_for_server = KNOWN.iter().any(|[server, starter]| server != starter && has(*server));
        Self { sources, is_for_server, notes: RefCell::default() }
    }

    fn is_key(&self, written: &str, key: &str) -> bool {
        written == key || !self.is_for_server && is_spelling(written, key)
    }

    fn property(&self, key: &str) -> Option<&Property> {
        let all = &self.sources.properties;
        let spelled = || all.iter().find(|(written, _)| self.is_key(written, key));
        all.get(key).or_else(|| spelled().map(|(_, property)| property))
    }

    /// The setting under one key, with its placeholders filled in, unless it is then empty.
    fn setting(&self, key: &'static str) -> Result<Option<Setting>> {
        let Some(Property { value, line }) = self.property(key) else { return Ok(None) };
        let filled = self.sources.fill(value);
        let setting = Setting { key, value: filled.text, line: *line };
        let is_password = JDBC_PASSWORD.contains(&key);
        let shown = |name: &str| match is_name(name) && !is_password {
            true => name.to_owned(),
            false => "a placeholder's variable".to_owned(),
        };
        let note = |text: String| self.notes.borrow_mut().push(setting.error(text).to_string());
        if let Some(name) = filled.unknown.first() {
            let problem =
                format!("{} has no value here; set it as it is set for Leaf", shown(name));
            // Spring leaves such a placeholder as it stands, and a password may well hold one.
            if !is_password {
                return Err(setting.error(problem));
            }
            note(format!("{problem}, unless \"${{\" is part of the password"));
        }
        for name in &filled.defaulted {
            let name = shown(name);
            note(format!("{name} is not set, so its default is used; if Leaf has it, set it here"));
        }
        let outside = self.sources.variable(key).filter(|_| !self.is_for_server && key != NAME[0]);
        if outside.is_some_and(|outside| outside != setting.value) {
            let name = key.replace('.', "_").to_ascii_uppercase();
            note(format!("Spring would take {name} in its place; for that, write ${{{name}}}"));
        }
        Ok((!setting.value.is_empty()).then_some(setting))
    }

    /// Every name under which Leaf's nodes may have registered their worker ids. The first is the
    /// one that the file's author meant.
    fn names(&self, bytes: &[u8], notes: &mut Vec<String>) -> Result<Vec<String>> {
        let meant = self.get(NAME)?.map_or(NO_NAME.to_owned(), |name| name.value);
        let java = properties::as_java(bytes).unwrap_or_default();
        let java = File {
            is_for_server: self.is_for_server,
            ..File::new(Sources::new(java, self.sources.environment))
        };
        let read = java.property(NAME[0]).map_or(NO_NAME, |name| &name.value);
        let (is_server, outside) = (self.is_for_server, self.sources.variable(NAME[0]));
        let others = [
            (Some(java.sources.fill(read).text), "because of its encoding or a trailing blank"),
            (is_server.then(|| read.to_owned()), "unless it was changed to fill in placeholders"),
            (outside.filter(|_| !is_server), "if it has the variable LEAF_NAME that is set here"),
        ];
        let mut names = vec![meant.clone()];
        for (name, why) in others {
            let is_new = |name: &String| {
                !name.is_empty() && !name.contains(char::is_control) && !names.contains(name)
            };
            if let Some(name) = name.filter(is_new) {
                notes.push(format!(
                    "Leaf reads leaf.name in this file as {name:?}, not {meant:?}, {why}; nivis \
                     keeps off the worker ids under both"
                ));
                names.push(name);
            }
        }
        Ok(names)
    }

    /// A setting that is not empty, under either of its keys.
    fn get(&self, keys: Keys) -> Result<Option<Setting>> {
        let server = self.setting(keys[0])?;
        let starter = if keys[0] == keys[1] { None } else { self.setting(keys[1])? };
        match (server, starter) {
            (Some(one), Some(other)) if one.value != other.value => Err(other.error(format_args!(
                "it differs from {} on line {}, which means the same; keep one",
                one.key, one.line
            ))),
            (server, starter) => Ok(server.or(starter)),
        }
    }

    /// Leaf has two modes, segment and Snowflake. This is the address of one mode's store, or
    /// `None` if that mode is off.
    fn mode(&self, enable: Keys, address: Keys) -> Result<Option<Setting>> {
        let Some(switch) = self.get(enable)? else {
            // Without an `enable` key, a mode is on in Leaf's server and off in its starter. The
            // address's key shows which of the two the file was written for.
            if self.property(enable[0]).is_some() || self.property(address[0]).is_none() {
                return Ok(None);
            }
            return Ok(self.get(address)?.filter(|setting| setting.key == address[0]));
        };
        match (switch.value.to_ascii_lowercase().as_str(), self.is_for_server) {
            ("false", _) | ("off" | "no" | "0", false) => Ok(None),
            ("true", _) | ("on" | "yes" | "1", false) => match self.get(address)? {
                None => Err(switch.error(format_args!("it is true, so set {}", address[0]))),
                found => Ok(found),
            },
            _ => Err(switch.error(format_args!(
                "{:?} is neither true nor false; write one of them alone, with no quotes or comment",
                switch.value
            ))),
        }
    }

    fn unknown_keys(&self) -> Vec<String> {
        let known = KNOWN.as_flattened();
        let note = |(key, property): (&String, &Property)| {
            // A line without a dotted name may be the rest of a password that was broken in two.
            let is_name = key.contains('.') && is_name(key);
            let near = nearest(key, known.iter().copied()).filter(|_| key.starts_with("leaf"));
            let hint = near.map_or_else(String::new, |near| format!("; did you mean {near}?"));
            let key = if is_name { key } else { "a key" };
            format!("line {}: ignored {key}, which is not a setting of Leaf{hint}", property.line)
        };
        let is_used = |written: &String| {
            known.iter().any(|key| self.is_key(written, key))
                || self.sources.used.borrow().contains(written)
        };
        self.sources.properties.iter().filter(|(key, _)| !is_used(key)).map(note).collect()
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
        expected_at(MYSQL, "shop", name)
    }

    fn expected_at(store: &str, windows: &str, name: impl Into<crate::Value>) -> Settings {
        let leaf = Settings::new().set("segment", true).set("snowflake", true);
        Settings::new()
            .set("store", store)
            .set("window_store", format!("{ENSEMBLE}/nivis/{windows}"))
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

    /// `variables` is like `A=1 B=2`.
    fn read_with(text: &str, variables: &str) -> Result<(Settings, Vec<String>)> {
        read_in(text.as_bytes(), &|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        })
    }

    #[test]
    fn placeholders_take_their_values_from_the_environment_and_the_file() {
        let text = starter()
            .replacen("=true", "=${SEGMENTS:on}", 1)
            .replace("db:3306", "${db.host}:${DB_PORT:3306}")
            .replace("?useUnicode=true", "")
            .replace("p#ss", "${DB_PASSWORD}")
            .replace("zk1:2181,zk2:2181", "${ZK:wrong:2181}")
            + "db.host=db";
        let (settings, notes) = read_with(&text, "DB_PASSWORD=p#ss ZK=zk1:2181,zk2:2181").unwrap();
        assert!(settings == expected("shop"));
        assert_eq!(notes.len(), 2, "{notes:?}");
        assert!(notes[1].starts_with("line 3: leaf.segment.url: DB_PORT is not set"), "{notes:?}");
    }

    #[test]
    fn every_name_that_leaf_may_run_under_is_watched_and_the_windows_stay_in_place() {
        let with_names = |names: crate::Value| expected_at(MYSQL, "%24%7BAPP%3Ashop%7D", names);
        let named = |text: &str, variables| {
            read_with(&text.replace("shop", "${APP:shop}"), variables).unwrap().0
        };
        assert!(named(&starter(), "") == with_names("shop".into()));
        assert!(named(&starter(), "APP=mall") == with_names("mall".into()));
        assert!(named(&starter(), "LEAF_NAME=mall") == with_names(["shop", "mall"].into()));
        assert!(named(FILE, "LEAF_NAME=mall") == with_names(["shop", "${APP:shop}"].into()));
    }

    #[test]
    fn a_placeholder_without_a_value_is_refused_by_name_where_it_matters() {
        assert_eq!(
            read_with(&starter().replace("shop", "${APP}"), "").err().unwrap().to_string(),
            "line 9: leaf.name: APP has no value here; set it as it is set for Leaf"
        );
        let unused = FILE.replace("8080", "${PORT}").replace("db:3306", "${DB}");
        assert!(read_with(&unused.replacen("=true", "=false", 1), "").is_ok());

        let (settings, notes) = read_with(&FILE.replace("p#ss", "a${hunter2}"), "").unwrap();
        let store = "mysql://ids:a%24%7Bhunter2%7D@db:3306/leaf";
        assert!(settings == expected_at(store, "shop", "shop"));
        assert!(notes[0].contains("part of the password") && !notes[0].contains("hunter2"));
    }

    #[test]
    fn the_starter_takes_the_spellings_of_spring() {
        let text = starter().replace("username", "user-name").replace("=true\n", "=yes\n");
        assert!(settings(text.replace("segment.url", "segment.URL")) == expected("shop"));
        let notes = read_with(&starter(), "LEAF_SEGMENT_USERNAME=other").unwrap().1;
        assert!(notes[0].ends_with("for that, write ${LEAF_SEGMENT_USERNAME}"), "{notes:?}");
        let text = starter().replace("=ids", "=${LEAF_SEGMENT_USERNAME}");
        assert!(read_with(&text, "LEAF_SEGMENT_USERNAME=ids").unwrap().0 == expected("shop"));
    }

    #[test]
    fn tls_that_leafs_driver_would_check_gets_a_note() {
        let notes = |query| read_with(&FILE.replace("useUnicode=true", query), "").unwrap().1;
        for query in ["useSSL=true", "useSSL=true&requireSSL=true"] {
            assert!(notes(query)[0].contains("add verifyServerCertificate=true"), "{query}");
        }
        for query in ["useSSL=false", "useSSL=true&verifyServerCertificate=true"] {
            assert_eq!(notes(query), [""; 0]);
        }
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
