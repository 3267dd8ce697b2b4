//! ZooKeeper, alone or as an ensemble.
//!
//! | Node below the URL's path | Holds |
//! |---|---|
//! | `records/GROUP/KEY` | the record's text |
//! | `segment/BUCKET/NAME`, `serial/BUCKET/NAME` | `{"next":1001,"step":1000}` |
//! | `barrier` | nothing; it is written before a read, and to learn the leader's time |
//! | `format` | the format, or absent in format 1 |
//! | `sealed` | nothing; it exists once a seal has begun |

mod bulk;
mod ensemble;
mod nodes;
mod pages;
mod path;
mod seal;
mod tree;

use std::sync::Arc;

use nivis_core::Result;
use nivis_core::time::UnixMs;

use self::ensemble::if_present;
pub use self::ensemble::{Children, Ensemble};
use self::nodes::{Nodes, Shape};
use self::tree::Action;
use super::kinds::Driver;
use super::over_records::OverRecords;
use super::{Access, Backend, Counters, FORMAT, Finding, Records, Severity, check_format, handle};

/// Where nodes go if the URL has no path.
const DEFAULT_ROOT: &str = "/nivis";

pub(super) const DRIVER: Driver =
    Driver { open: |url, access| Ok(Arc::new(open(url, access, i32::MAX)?)), schema: None };

struct ZooKeeper {
    records: Nodes,
    counters: OverRecords<Nodes>,
}

fn open(url: &str, access: Access, last_version: i32) -> Result<ZooKeeper> {
    let ensemble = Ensemble::open(url)?;
    let root = if ensemble.root.is_empty() { DEFAULT_ROOT } else { &ensemble.root }.into();
    let records = Nodes {
        ensemble,
        root,
        last_version,
        shape: Shape::Records,
        access,
        listing: Arc::default(),
    };
    let checked = records.call(|tree| async move { check_format(tree.format().await?) });
    checked.map_err(|cause| handle::named(records.ensemble.describe(), &cause))?;
    let counters = OverRecords(Nodes { shape: Shape::Counters, ..records.clone() });
    Ok(ZooKeeper { records, counters })
}

impl Backend for ZooKeeper {
    fn describe(&self) -> String {
        self.records.ensemble.describe().to_owned()
    }

    fn now(&self) -> Result<Option<UnixMs>> {
        self.records.call(|tree| async move { tree.barrier().await })
    }

    fn inspect(&self) -> Result<Vec<Finding>> {
        let config = self.records.call(|tree| async move {
            check_format(tree.format().await?)?;
            // Reading our own node tests its ACL.
            tree.get(&tree.root).await?;
            Ok(if_present(tree.client.get_config().await).ok().flatten())
        })?;
        let mut findings = vec![Finding::new(
            Severity::Warning,
            "forceSync cannot be read by a client; make sure that no server sets it to no",
        )];
        if let Some((config, _)) = config {
            let config = String::from_utf8_lossy(&config);
            let voters = config.lines().filter(|line| line.contains(":participant")).count();
            findings.push(match (voters, self.records.ensemble.host_count()) {
                (0, hosts @ 2..) => Finding::new(
                    Severity::Risky,
                    format!(
                        "the URL names {hosts} servers, but the one that answered is standalone, so \
                         the others do not have its writes; name only the one that holds the store"
                    ),
                ),
                (0 | 1, _) => Finding::new(
                    Severity::Ok,
                    "it is one server, so nothing is granted while that is down",
                ),
                _ => Finding::new(
                    Severity::Ok,
                    format!("every write is on {} of {voters} servers", voters / 2 + 1),
                ),
            });
        }
        Ok(findings)
    }

    fn format(&self) -> Result<i64> {
        self.records.call(|tree| async move {
            tree.barrier().await?;
            tree.format().await
        })
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.records.call(move |tree| async move {
            let write = |_: Option<&[u8]>| Ok(Action::Write(format.to_string()));
            tree.update(&tree.format_path(), &[], write).await.map(drop)
        })
    }

    fn seal(&self) -> Result<()> {
        self.records.begin_seal()?;
        // When the first release is restarted, it then advises an upgrade and not another account.
        self.set_format(FORMAT)?;
        self.records.finish_seal()
    }

    fn records(&self) -> &dyn Records {
        &self.records
    }

    fn counters(&self) -> &dyn Counters {
        &self.counters
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::CounterKind::Segment;

    #[test]
    #[ignore = "needs ZooKeeper; run scripts/test"]
    fn a_node_is_made_anew_before_its_version_wraps() {
        let server = nivis_testkit::Server::zookeeper("");
        let url = server.url().replace("//", "//ids:secret@") + "?timeout=60s";
        let ZooKeeper { records, counters } = open(&url, Access::Write, 3).unwrap();
        counters.create(Segment, "tag", 0, 1).unwrap();
        let path = counters.0.path("segment", "tag");
        let versions = (0..9).map(|start| {
            assert_eq!(counters.advance(Segment, "tag", 1, &[]).unwrap(), Some(start..start + 1));
            records.get(path.clone()).unwrap().unwrap().1.version
        });
        assert_eq!(versions.collect::<Vec<_>>(), [1, 2, 3, 0, 1, 2, 3, 0, 1]);
        let acl = records.call(|tree| async move { if_present(tree.client.get_acl(&path).await) });
        assert_eq!(acl.unwrap().unwrap().0[0].scheme(), "digest");
    }
}
