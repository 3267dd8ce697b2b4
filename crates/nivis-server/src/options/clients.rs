//! The `[clients.NAME]` tables: who else may call, and what each may do.

use nivis::lending::Borrower;
use nivis::{Config, Name, Result, Secret, Section};

use super::{Rate, names};

/// The name under which holders of the shared token borrow.
pub(super) const SHARED: &str = "shared";

const MAX_NAME_BYTES: usize = 64;
pub(super) const MAX_WORKERS: u64 = 1 << 32;

/// Something that a client may be allowed to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Issue,
    Decode,
    Borrow,
    Status,
    Admin,
}

impl Action {
    const ALL: [Self; 5] = [Self::Issue, Self::Decode, Self::Borrow, Self::Status, Self::Admin];

    /// Its word in `may`.
    pub(crate) fn word(self) -> &'static str {
        ["issue", "decode", "borrow", "status", "admin"][self as usize]
    }
}

#[derive(Debug)]
pub(crate) struct Client {
    pub(crate) borrower: Borrower,
    pub(super) secret: Secret,
    pub(crate) rate: Option<Rate>,
    pub(crate) may: Vec<Action>,
    /// Names, of which those that end in `*` stand for all that begin alike. `None` is every name.
    generators: Option<Vec<String>>,
}

impl Client {
    pub(super) fn read_all(config: &Config) -> Result<Vec<Self>> {
        let Some(mut clients) = config.root().table("clients")? else { return Ok(Vec::new()) };
        let read = |name: &str| {
            let is_plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
            if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) || name == SHARED {
                let rule = format!(
                    "name a client with 1 to {MAX_NAME_BYTES} ASCII letters, digits, \"-\", \"_\" \
                     and \".\", and not \"{SHARED}\""
                );
                return Err(clients.error(name, rule));
            }
            Self::read(name, &mut clients.table(name)?.expect("the key is present"))
        };
        config.root().table("clients")?.iter().flat_map(Section::keys).map(read).collect()
    }

    fn read(name: &str, section: &mut Section<'_>) -> Result<Self> {
        let (secret, generators) = (section.secret("token")?, names(section, "generators")?);
        let words = names(section, "may")?;
        let rate = section.parsed("rate", Rate::parse)?;
        let max_workers = section.integer("max_workers", 1..=MAX_WORKERS)?;
        section.finish()?;

        let action = |word: &String| {
            Action::ALL.into_iter().find(|action| action.word() == word).ok_or_else(|| {
                let words = Action::ALL.map(Action::word).join(", ");
                section.error("may", format!("{word:?} is not a choice; use some of {words}"))
            })
        };
        let may: Vec<_> = match words {
            Some(words) => words.iter().map(action).collect::<Result<_>>()?,
            None => vec![Action::Issue, Action::Decode],
        };
        for pattern in generators.iter().flatten() {
            let problem = match Name::parse(pattern) {
                Name::Tag(_) => {
                    format!("{pattern:?} has a prefix; name generators and tags alike without one")
                }
                Name::Bare(name) if name.strip_suffix('*').unwrap_or(name).contains('*') => {
                    format!("{pattern:?} has a * before its end; use one, at the end")
                }
                Name::Bare(_) => continue,
            };
            return Err(section.error("generators", problem));
        }
        let secret = secret.ok_or_else(|| {
            section.error("token_file", "a client needs a token; set this, or token_env")
        })?;
        let borrower = Borrower { client: name.to_owned(), max_workers };
        Ok(Self { borrower, secret, rate, may, generators })
    }

    pub(crate) fn name(&self) -> &str {
        &self.borrower.client
    }

    /// Whether `generators` has this very name, as opposed to a pattern that fits it.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.generators.iter().flatten().any(|listed| listed == name)
    }

    /// Whether the generator or tag that a request calls `name` is among its own.
    pub(crate) fn owns(&self, name: &str) -> bool {
        let name = Name::parse(name).tag();
        let fits = |pattern: &String| {
            pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
        };
        self.generators.as_ref().is_none_or(|patterns| patterns.iter().any(fits))
    }
}
