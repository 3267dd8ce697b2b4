//! The kinds of generator: a file or a folder each, and the table that names them.
//!
//! A kind has three parts. Its `read` function checks the settings and gives a [`Recipe`]. The
//! recipe starts a `Source`, which issues IDs. A typed handle, such as [`Snowflake`], is how Rust
//! programs call that source.

mod context;
mod defined;
mod definition;
mod gene;
pub mod lending;
mod order;
mod random;
mod recipe;
mod segment;
mod serial;
mod snowflake;
mod space;
mod text;

use std::sync::Arc;

use nivis_core::Result;

pub(crate) use self::context::Context;
pub(crate) use self::defined::Defined;
pub use self::gene::Gene;
pub use self::order::Order;
pub use self::random::{ObjectId, Ulid, Uuid};
pub(crate) use self::recipe::{Counted, Needs, Recipe};
pub use self::segment::Segment;
pub use self::serial::Serial;
pub(crate) use self::serial::{SerialRecipe, Sharer, Stems, check_note};
pub use self::snowflake::{LocalSnowflake, Snowflake};
pub(crate) use self::space::Space;
use crate::config::Section;

type Reader = fn(&mut Section<'_>) -> Result<Box<dyn Recipe>>;

/// Every kind, with the function that reads its settings. Each is also a built-in generator of the
/// same name, read from an empty table.
pub(crate) const KINDS: &[(&str, Reader)] = &[
    ("snowflake", |section| text::wrap(snowflake::read(section)?, section)),
    ("gene", |section| text::wrap(gene::read(section)?, section)),
    ("order", order::read),
    ("serial", serial::read),
    ("segment", |section| text::wrap(segment::read(section)?, section)),
    ("objectid", random::objectid),
    ("uuid4", random::uuid4),
    ("uuid7", random::uuid7),
    ("ulid", random::ulid),
];

impl Defined {
    /// Reads the table of the generator `name`. A built-in name implies its kind.
    pub fn read(name: &str, section: &mut Section<'_>) -> Result<Self> {
        let rows: Vec<_> = KINDS.iter().map(|row| (row.0, *row)).collect();
        let implied = KINDS.iter().find(|(kind, _)| *kind == name).copied();
        let Some((kind, reader)) = section.choice("kind", &rows)?.or(implied) else {
            let kinds: Vec<_> = KINDS.iter().map(|(kind, _)| *kind).collect();
            return Err(section.error("kind", format!("missing; use one of {}", kinds.join(", "))));
        };
        let recipe = reader(section)?;
        let space = if recipe.needs() == Needs::Nothing { None } else { section.text("space")? };
        section.finish()?;
        let space = space.unwrap_or(name).to_owned();
        Ok(Self { kind, recipe: recipe.into(), space, kin: Arc::default() })
    }
}
