//! The scripts that Redisson sends in place of plain commands. No Lua is run: each is known by its
//! SHA-1, so a script that differs by one byte is refused and never misread.

use nivis::internal::{Act, Expiry, ValueTest};
use nivis::{Result, UnixMs};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::frame::Words;
use super::keys::{Form, KeyCommand, PERSIST, deadline_test, value};
use super::words::{integer, text};

#[derive(Clone, Copy)]
enum Script {
    Expire,
    ExpireAt,
    Persist,
    CompareAndSet,
}

/// They are the same from Redisson 3.17 to 4.8.
const KNOWN: [(&str, Script); 4] = [
    ("3fd750e0b43af99dbd223e5523718f18cded3664", Script::Expire),
    ("71dee1cdc1c23a6aa34dd4a3bbfb2b6dfb3f72cb", Script::ExpireAt),
    ("3e87b23af056c9bbfa98cb959044b3cb917003b9", Script::Persist),
    ("f61e757f09be859171d1e17109194b11a9b80222", Script::CompareAndSet),
];

/// The SHA-1 of a script's text, if the script is known.
pub(super) fn known_name(script: &[u8]) -> Option<&'static [u8]> {
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, script);
    let hash: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    KNOWN.iter().find(|(name, _)| *name == hash).map(|(name, _)| name.as_bytes())
}

/// What `EVAL` or `EVALSHA` asks for, if it runs a known script, `name`, on one key.
pub(super) fn parse<'a>(name: &[u8], words: &'a Words) -> Result<Option<KeyCommand<'a>>> {
    let script = KNOWN.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
    let (Some((_, script)), [b"1", key, arguments @ ..]) =
        (script, &Vec::from_iter(words.from(2))[..])
    else {
        return Ok(None);
    };
    let test = |option: &[u8]| deadline_test([option].into_iter().filter(|word| !word.is_empty()));
    let act = match (script, arguments) {
        (Script::Expire, [ms, option]) => Act::Expire(Expiry::After(integer(ms)?), test(option)?),
        (Script::ExpireAt, [ms, option]) => {
            Act::Expire(Expiry::At(UnixMs(integer(ms)?)), test(option)?)
        }
        (Script::Persist, []) => PERSIST,
        (Script::CompareAndSet, [old, new]) => {
            Act::Set(value(new)?, ValueTest::Equal(integer(old)?), Expiry::Never)
        }
        _ => return Ok(None),
    };
    Ok(Some(KeyCommand::One(text(key)?, act, Form::Flag)))
}
