//! The options that every command takes.

use std::path::{Path, PathBuf};

use nivis::internal::bail;
use nivis::{Actor, Builder, Config, Nivis, Result};
use tracing::level_filters::LevelFilter;

use crate::logging::Format;

const DEFAULT_FILE: &str = "nivis.toml";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The configuration file [default: ./nivis.toml, if there is one]
    #[arg(long, global = true, env = "NIVIS_CONFIG", value_name = "FILE")]
    config: Option<std::ffi::OsString>,
    /// The store's URL [default: a SQLite file in your data folder]
    #[arg(long, global = true, env = "NIVIS_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    /// off, error, warn, info or debug [default: info for serve, else warn]
    #[arg(long, global = true, env = "NIVIS_LOG", value_name = "LEVEL")]
    pub log_level: Option<LevelFilter>,
    /// How log lines are written
    #[arg(long, global = true, env = "NIVIS_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text")]
    pub log_format: Format,
}

impl Global {
    /// The configuration, with flags over the environment over the file. An empty value is unset.
    pub fn config(&self) -> Result<Config> {
        read(self.file().as_deref(), self.store.as_deref())
    }

    /// A function that reads the configuration again, from the file that it comes from now.
    pub fn rereader(&self) -> impl Fn() -> Result<Config> + Send + Sync + 'static + use<> {
        let (file, store) = (self.file(), self.store.clone());
        move || {
            // A pipe would now give an empty configuration, or wait for ever.
            if let Some(file) = file.as_ref().filter(|file| file.exists() && !file.is_file()) {
                let file = file.display();
                bail!(Config, "{file} is not a file, so it cannot be read again; restart the node");
            }
            read(file.clone().or_else(default_file).as_deref(), store.as_deref())
        }
    }

    fn file(&self) -> Option<PathBuf> {
        self.config
            .as_ref()
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
            .or_else(default_file)
    }

    /// The configured generators. The store is opened when one of them needs it.
    pub fn nivis(&self) -> Result<Nivis> {
        self.nivis_confirmed(false)
    }

    /// The same, for a command that takes `--confirm`.
    pub fn nivis_confirmed(&self, is_confirmed: bool) -> Result<Nivis> {
        let to_confirm = (!is_confirmed).then_some("add `--confirm`");
        let actor = Actor { to_confirm, ..Actor::local("cli") };
        Ok(Builder::from(self.config()?).open_lazily()?.acting(actor))
    }
}

fn default_file() -> Option<PathBuf> {
    Path::new(DEFAULT_FILE).exists().then(|| DEFAULT_FILE.into())
}

fn read(file: Option<&Path>, store: Option<&str>) -> Result<Config> {
    let config = file.map(Config::from_file).transpose()?.unwrap_or_default();
    Ok(match store {
        None | Some("") => config,
        Some(url) => config.set("store", url),
    })
}
