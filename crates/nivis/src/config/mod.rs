//! The configuration: which store, and which generators.

pub mod charset;
mod leaf;
mod secret;
mod section;
mod settings;

use std::path::{Path, PathBuf};

use nivis_core::{Result, error};

pub use secret::Secret;
pub use section::Section;
pub use settings::{Settings, Value};

/// The contents of a `nivis.toml`. Its keys are checked when a [`Nivis`](crate::Nivis) is made.
///
/// ```
/// let config = nivis::Config::from_toml("[generators.events]\nkind = 'snowflake'")?
///     .set("store", "sqlite:ids.db");
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    file: Option<PathBuf>,
    settings: Settings,
}

impl Config {
    /// Reads a TOML file saved as UTF-8, UTF-16 or GBK, with any line ends.
    ///
    /// A file named `*.properties` is read as Meituan Leaf's. What it holds that has no meaning
    /// here is logged as warnings.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("properties")) {
            let read = leaf::read(&read_bytes(path)?);
            let (settings, notes) = read.map_err(|e| e.context(path.display()))?;
            notes.iter().for_each(|note| tracing::warn!("{}: {note}", path.display()));
            return Ok(Self { file: Some(path.to_owned()), settings });
        }
        let config = Self::from_toml(&read_text(path)?).map_err(|e| e.context(path.display()))?;
        Ok(Self { file: Some(path.to_owned()), ..config })
    }

    /// Reads TOML text.
    pub fn from_toml(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { file: None, settings: Settings::parse(&text)? })
    }

    /// Sets a top-level key. A table is merged into the one already there.
    #[must_use]
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self { settings: self.settings.set(key, value), ..self }
    }

    /// A reader over the top-level table.
    #[doc(hidden)]
    pub fn root(&self) -> Section<'_> {
        Section::new(self.file.as_deref(), String::new(), &self.settings)
    }
}

/// Reads a small text file that was saved as UTF-8, UTF-16 or GBK.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(charset::decode_config(&read_bytes(path)?).into_owned())
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| {
        error!(
            Config,
            "cannot read {}: {cause}; check the path and its permissions",
            path.display()
        )
        .caused_by(cause)
    })
}
