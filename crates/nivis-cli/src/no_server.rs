//! Takes the place of `nivis_server` in a build without the feature `server`.

use nivis::internal::bail;
use nivis::{Config, Result};

/// The `[server]` and `[clients]` tables, which this build accepts without reading their keys.
pub struct Options {
    has_table: bool,
}

impl Options {
    pub fn read(config: &Config, _http: Option<&str>, _resp: Option<&str>) -> Result<Self> {
        let mut root = config.root();
        Ok(Self { has_table: root.table("server")?.is_some() || root.table("clients")?.is_some() })
    }

    pub fn preload(&self) -> &[String] {
        &[]
    }

    pub fn check_certificates(&self) -> Result<Option<String>> {
        Ok(None)
    }

    pub fn check_room(&self, _count: usize) -> Option<String> {
        None
    }

    pub fn check_exposure(&self, _store_is_named: bool) -> Result<Option<String>> {
        Ok(self.has_table.then(|| "[server] was not checked, as this build has no server".into()))
    }
}

pub fn serve(_: Config, _: Options, _: impl Fn() -> Result<Config>) -> Result<()> {
    bail!(
        Config,
        "this build has no server; build it without --no-default-features, or with --features server"
    )
}
