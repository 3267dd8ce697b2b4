//! Running beside Meituan Leaf's nodes: the `[leaf]` table, and keeping off their worker ids.

#[cfg(feature = "zookeeper")]
mod tree;

use std::sync::Arc;

use nivis_core::layout::Layout;
use nivis_core::window::Reserved;
use nivis_core::{Result, bail};

use crate::config::{Section, Value};
use crate::grant::window::WindowConfig;

/// The generator behind Leaf's Snowflake route.
const GENERATOR: &str = "snowflake";

/// Which of Leaf's modes a server offers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LeafModes {
    /// `/api/segment/get/{tag}`, `/cache` and `/db`.
    pub segment: bool,
    /// `/api/snowflake/get/{key}`.
    pub snowflake: bool,
}

/// The `[leaf]` table.
pub(crate) struct Leaf {
    pub modes: LeafModes,
    /// Whether Leaf's nodes may be taking ranges from the store's tags.
    pub shares_tags: bool,
    tree: Option<Arc<dyn Watched>>,
}

/// Leaf's registry of worker ids, which only a build with ZooKeeper can read.
trait Watched: Send + Sync {
    /// The worker ids that Leaf has or is about to have.
    fn reserved(&self) -> Result<Reserved>;

    /// Refuses a `leaf.name` that the registry does not know.
    fn check(&self) -> Result<()>;
}

impl Leaf {
    pub fn read(root: &mut Section<'_>) -> Result<Self> {
        let Some(mut section) = root.table("leaf")? else {
            let modes = LeafModes { segment: true, snowflake: true };
            return Ok(Self { modes, shares_tags: false, tree: None });
        };
        let modes = LeafModes {
            segment: section.boolean("segment")?.unwrap_or(true),
            snowflake: section.boolean("snowflake")?.unwrap_or(true),
        };
        let (url, names) = (section.text("zookeeper")?, read_names(&mut section)?);
        section.finish()?;
        let tree = match (url, names.is_empty()) {
            (None, true) => None,
            (None, false) => {
                return Err(section.error("zookeeper", "missing; give Leaf's ensemble"));
            }
            (Some(_), true) => return Err(section.error("name", "missing; give Leaf's leaf.name")),
            (Some(url), false) => {
                Some(watch(url, &names).map_err(|e| section.error("zookeeper", e))?)
            }
        };
        Ok(Self { modes, shares_tags: modes.segment, tree })
    }

    /// Refuses a tree that is missing, since Leaf's worker ids could then not be kept off.
    pub fn check_trees(&self) -> Result<()> {
        self.tree.as_ref().map_or(Ok(()), |tree| tree.check())
    }

    /// Makes a generator whose IDs could equal Leaf's keep off Leaf's worker ids.
    pub fn make_way(&self, name: &str, layout: &Layout, window: &mut WindowConfig) -> Result<()> {
        let Some(tree) = &self.tree else { return Ok(()) };
        if layout.can_share_workers(&Layout::parse("leaf")?) {
            window.rules.descending = true;
            let tree = tree.clone();
            window.neighbour = Some(Arc::new(move || tree.reserved()));
        } else if name == GENERATOR {
            bail!(
                Config,
                "its IDs could collide with those of Leaf's nodes, as it does not have their \
                 layout, epoch and tick; set layout = \"leaf\" or, once no Leaf node will run \
                 again, remove leaf.zookeeper and set `above` to Leaf's highest ID"
            );
        }
        Ok(())
    }
}

/// `name`, which is one or a list of several.
fn read_names<'a>(section: &mut Section<'a>) -> Result<Vec<&'a str>> {
    let values = match section.value("name") {
        None => &[],
        Some(Value::List(values)) => values.as_slice(),
        Some(value) => std::slice::from_ref(value),
    };
    let text = |value: &'a Value| match value {
        Value::Text(name) if !name.is_empty() => Ok(name.as_str()),
        _ => Err(section.error("name", "write Leaf's leaf.name in quotes, or a list of them")),
    };
    values.iter().map(text).collect()
}

#[cfg(feature = "zookeeper")]
fn watch(url: &str, names: &[&str]) -> Result<Arc<dyn Watched>> {
    if !url.starts_with("zookeeper://") {
        bail!(Config, "write zookeeper://host:port,host:port, with /chroot if Leaf has one");
    }
    Ok(Arc::new(tree::Tree::new(url, names)?))
}

#[cfg(not(feature = "zookeeper"))]
fn watch(_url: &str, _names: &[&str]) -> Result<Arc<dyn Watched>> {
    bail!(
        Config,
        "this build cannot read ZooKeeper; enable the cargo feature \"zookeeper\" of nivis"
    )
}
