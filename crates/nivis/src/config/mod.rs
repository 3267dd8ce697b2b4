//! The configuration: which store, and which generators.

pub mod charset;
mod leaf;
mod secret;
mod section;
mod settings;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use nivis_core::{Result, bail, error};

pub use secret::Secret;
pub use section::Section;
pub use settings::{Settings, Value};

/// The largest file that is read whole: a configuration, a secret, a certificate or a key.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
    /// Reads a TOML file of up to 1 MiB, saved as UTF-8, UTF-16 or GBK, with any line ends.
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
    // The size on disk says nothing of a pipe or a device.
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let path = path.display();
    let length = read.map_err(|cause| {
        error!(Config, "cannot read {path}: {cause}; check the path and its permissions")
            .caused_by(cause)
    })?;
    if length as u64 > MAX_FILE_BYTES {
        bail!(
            Config,
            "{path} is over {} MiB, the most for a configuration, a secret or a certificate; check \
             that it is the right file",
            MAX_FILE_BYTES >> 20
        );
    }
    Ok(bytes)
}
