//! What a command's words ask for.

use nivis::Result;
use nivis::internal::{Act, bail, error};

use super::frame::Words;
use super::keys::{Form, KeyCommand};
use super::scripts;
use super::words::{MAX_NAME_BYTES, count, shown, text, upper};

#[derive(Clone, Copy, Debug)]
pub(super) enum Command<'a> {
    Incr(&'a str),
    IncrBy(&'a str, usize),
    Next {
        name: &'a str,
        count: Option<usize>,
        details: nivis::Details<'a>,
    },
    Key(KeyCommand<'a>),
    /// A script that is not one of the few that are known.
    Script,
    Auth(&'a [u8]),
    Hello {
        resp3: Option<bool>,
        token: Option<&'a [u8]>,
    },
    /// `HELLO` with a protocol other than 2 or 3.
    UnknownVersion,
    Multi,
    Exec,
    Discard,
    Reset,
    Quit,
    /// The start of an HTTP request, which a web page can make a browser send to any port.
    Http,
    Fixed(Fixed<'a>),
}

/// A command whose reply depends on no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fixed<'a> {
    Status(&'static str),
    Integer(i64),
    Echo(&'a [u8]),
    Null,
    EmptyArray,
    EmptyMap,
    /// A setting that has no value here.
    Blank(&'a [u8]),
    Info,
    Role,
}

const OK: Command<'_> = Command::Fixed(Fixed::Status("OK"));

impl<'a> Command<'a> {
    /// Reads a command of at least one word.
    pub(super) fn parse(words: &'a Words) -> Result<Self> {
        let word = |index| words.get(index).unwrap_or_default();
        let mut buffer = [0; MAX_NAME_BYTES];
        let usage = |form: &str| error!(InvalidInput, "wrong number of arguments; write {form}");
        let fixed = Self::Fixed;
        Ok(match (upper(word(0), &mut buffer), words.len() - 1) {
            (b"INCR", 1) => Self::Incr(text(word(1))?),
            (b"INCR", _) => return Err(usage("INCR name")),
            (b"INCRBY", 2) if word(2) == b"0" => {
                Self::Key(KeyCommand::One(text(word(1))?, Act::Take(0), Form::Left))
            }
            (b"INCRBY", 2) => match count(word(2))? {
                // Some clients send this for every increment, so it must work wherever INCR does.
                1 => Self::Incr(text(word(1))?),
                count => Self::IncrBy(text(word(1))?, count),
            },
            (b"INCRBY", _) => return Err(usage("INCRBY name count")),
            (b"NEXT", 1 | 3 | 5 | 7 | 9) => next(words)?,
            (b"NEXT", _) => return Err(usage("NEXT name [COUNT n] [KEY k] [DATE d] [REQUEST id]")),
            (b"EVAL" | b"EVALSHA" | b"EVAL_RO" | b"EVALSHA_RO" | b"SCRIPT", _) => script(words)?,
            (b"AUTH", last @ (1 | 2)) => Self::Auth(word(last)),
            (b"AUTH", _) => return Err(usage("AUTH [user] token")),
            (b"HELLO", _) => hello(words)?,
            (b"MULTI", 0) => Self::Multi,
            (b"EXEC", 0) => Self::Exec,
            (b"DISCARD", 0) => Self::Discard,
            (b"RESET", 0) => Self::Reset,
            (b"QUIT", _) => Self::Quit,
            (b"POST" | b"HOST:", _) => Self::Http,
            (b"PING", 0) => fixed(Fixed::Status("PONG")),
            (b"PING" | b"ECHO", 1) => fixed(Fixed::Echo(word(1))),
            (b"SELECT", 1) | (b"UNWATCH" | b"READONLY" | b"READWRITE", 0) => OK,
            (b"INFO", _) => fixed(Fixed::Info),
            (b"ROLE", 0) => fixed(Fixed::Role),
            (b"COMMAND", 0) => fixed(Fixed::EmptyArray),
            (b"COMMAND" | b"CONFIG" | b"CLIENT", 1..) => subcommand(words)?,
            (
                b"DECR" | b"DECRBY" | b"DEL" | b"UNLINK" | b"GETDEL" | b"MSET" | b"RENAME"
                | b"RESTORE" | b"FLUSHDB" | b"FLUSHALL",
                _,
            ) => bail!(
                InvalidInput,
                "{} is refused: it could lower or delete a counter, and IDs would repeat; to move \
                 a counter up, run `nivis counter raise NAME --to N`",
                shown(word(0))
            ),
            (name, _) => {
                Self::Key(KeyCommand::parse(name, words)?.ok_or_else(|| unknown(word(0)))?)
            }
        })
    }

    /// Whether a client may send it before it has given the token.
    pub(super) fn is_open_to_strangers(&self) -> bool {
        matches!(
            self,
            Self::Auth(_)
                | Self::Hello { .. }
                | Self::UnknownVersion
                | Self::Reset
                | Self::Quit
                | Self::Http
        )
    }
}

fn next(words: &Words) -> Result<Command<'_>> {
    let (mut how_many, mut details) = (None, nivis::Details::new());
    let mut options = words.from(2);
    while let (Some(option), Some(value)) = (options.next(), options.next()) {
        match upper(option, &mut [0; MAX_NAME_BYTES]) {
            b"COUNT" if how_many.is_none() => how_many = Some(count(value)?),
            b"KEY" if details.key.is_none() => details.key = Some(text(value)?),
            b"REQUEST" if details.request.is_none() => details.request = Some(text(value)?),
            b"DATE" if details.date.is_none() => details.date = Some(text(value)?.parse()?),
            _ => bail!(
                InvalidInput,
                "unexpected {}; write NEXT name [COUNT n] [KEY k] [DATE d] [REQUEST id]",
                shown(option)
            ),
        }
    }
    Ok(Command::Next { name: text(words.get(1).unwrap_or_default())?, count: how_many, details })
}

fn script(words: &Words) -> Result<Command<'_>> {
    let word = |index| words.get(index).unwrap_or_default();
    let name = match upper(word(0), &mut [0; MAX_NAME_BYTES]) {
        b"EVAL" => scripts::known_name(word(1)),
        b"EVALSHA" => Some(word(1)),
        b"SCRIPT" if word(1).eq_ignore_ascii_case(b"LOAD") => {
            let loaded = scripts::known_name(word(2)).map(Fixed::Echo);
            return Ok(loaded.map_or(Command::Script, Command::Fixed));
        }
        _ => None,
    };
    Ok(scripts::parse(name.unwrap_or_default(), words)?.map_or(Command::Script, Command::Key))
}

fn hello(words: &Words) -> Result<Command<'_>> {
    let resp3 = match words.get(1) {
        None => return Ok(Command::Hello { resp3: None, token: None }),
        Some(b"2") => Some(false),
        Some(b"3") => Some(true),
        Some(_) => None,
    };
    let (mut token, mut options) = (None, words.from(2));
    while let Some(option) = options.next() {
        let value = match upper(option, &mut [0; MAX_NAME_BYTES]) {
            b"AUTH" => options.nth(1).inspect(|given| token = Some(*given)),
            b"SETNAME" => options.next(),
            _ => None,
        };
        if value.is_none() {
            bail!(InvalidInput, "syntax error; write HELLO 3 [AUTH user token] [SETNAME name]");
        }
    }
    Ok(resp3.map_or(Command::UnknownVersion, |_| Command::Hello { resp3, token }))
}

fn subcommand(words: &Words) -> Result<Command<'_>> {
    let word = |index| words.get(index).unwrap_or_default();
    let (mut first, mut second) = ([0; MAX_NAME_BYTES], [0; MAX_NAME_BYTES]);
    Ok(Command::Fixed(match (upper(word(0), &mut first), upper(word(1), &mut second)) {
        (b"COMMAND", b"DOCS") => Fixed::EmptyMap,
        (b"COMMAND", b"COUNT") => Fixed::Integer(0),
        (b"COMMAND", b"INFO" | b"LIST") => Fixed::EmptyArray,
        (b"CONFIG", b"GET") if [b"save".as_slice(), b"appendonly"].contains(&word(2)) => {
            Fixed::Blank(word(2))
        }
        (b"CONFIG", b"GET") => Fixed::EmptyMap,
        (b"CLIENT", b"SETINFO" | b"SETNAME" | b"NO-EVICT" | b"NO-TOUCH") => return Ok(OK),
        (b"CLIENT", b"GETNAME") => Fixed::Null,
        (b"CLIENT", b"ID") => Fixed::Integer(1),
        _ => bail!(InvalidInput, "unknown subcommand {} of {}", shown(word(1)), shown(word(0))),
    }))
}

/// Worded as Redis words it, since clients look for "unknown command" to try an older way.
fn unknown(name: &[u8]) -> nivis::Error {
    error!(
        InvalidInput,
        "unknown command {}; nivis issues IDs with INCR, INCRBY and NEXT",
        shown(name)
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const VOCABULARY: &str = "INCR INCRBY NEXT COUNT KEY SET SETNX NX HELLO AUTH SETNAME CLIENT \
        CONFIG GET EXPIRE EX GT GETRANGE EVAL EVALSHA SCRIPT LOAD \
        a 0 1 2 3 -1 9223372036854775807 99999999999999999999 \"\" \"\\xff\\r\\n\"";

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            cases: ProptestConfig::default().cases * 20,
            ..Default::default()
        })]

        #[test]
        fn no_words_ask_for_zero_ids_or_break_an_error_line(
            line in prop::collection::vec(
                prop::sample::select(VOCABULARY.split(' ').collect::<Vec<_>>()), 1..7,
            )
        ) {
            let mut words = Words::default();
            words.parse(format!("{}\n", line.join(" ")).as_bytes()).unwrap();
            match Command::parse(&words) {
                Ok(Command::IncrBy(_, count) | Command::Next { count: Some(count), .. }) => {
                    prop_assert!(count > 0);
                }
                Ok(Command::Key(KeyCommand::One(_, Act::Set(last, ..), _))) => {
                    prop_assert!((0..i64::MAX).contains(&last));
                }
                Ok(_) => {}
                Err(error) => prop_assert!(!error.to_string().contains(['\r', '\n'])),
            }
        }
    }
}
