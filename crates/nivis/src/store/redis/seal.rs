//! Sealing. This program's scripts look for the seal, but those of the first release do not. So each
//! hash is also *retired*: it is renamed, and a string on which their commands fail takes its place.

use nivis_core::{Error, ErrorKind, Result, error};
use redis::cmd;

use super::{PAGE, Redis, scripts};
use crate::store::{Backend, CounterKind, FORMAT, Records, each_page};

/// The groups that the first release may write, existing or not, apart from those of worker ids.
const GROUPS: [&str; 4] = ["definitions", "marks", "meta", "orderings"];

impl Redis {
    /// Scans, and renames a key to itself, which changes nothing.
    pub(super) fn check_rights_to_seal(&self) -> Result<()> {
        self.scan(0).map_err(lacking_rights)?;
        let mut script = cmd("EVAL");
        script.arg(scripts::MAY_RENAME).arg(1).arg(self.pool.keys.seal());
        self.call(|mut link| async move { link.query(&script).await }).map_err(lacking_rights)
    }

    pub(super) fn seal_all(&self) -> Result<()> {
        let keys = &self.pool.keys;
        self.check_rights_to_seal()?;
        let counters = CounterKind::ALL.map(|kind| keys.counters(kind));
        self.retire(counters.into_iter().chain(GROUPS.map(|group| keys.records(group))))
            .map_err(lacking_rights)?;
        // The first release then advises an upgrade, and not another prefix, which would be empty.
        self.set_format(FORMAT)?;
        // A generator that has recorded its definition may be about to claim its first worker id.
        each_page(
            |cursor| Records::page(self, "definitions", cursor),
            |page| {
                let hashes =
                    page.iter().map(|found| keys.records(&format!("workers/{}", found.key)));
                self.retire(hashes).map(drop)
            },
        )?;
        while self.retire_existing_groups()? > 0 {}
        Ok(())
    }

    /// One pass over the database. It may miss a group that is made meanwhile.
    fn retire_existing_groups(&self) -> Result<usize> {
        let (mut cursor, mut retired) = (0, 0);
        loop {
            let (next, hashes) = self.scan(cursor)?;
            if !hashes.is_empty() {
                retired += self.retire(hashes)?;
            }
            if next == 0 {
                return Ok(retired);
            }
            cursor = next;
        }
    }

    fn scan(&self, cursor: u64) -> Result<(u64, Vec<String>)> {
        let mut scan = cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(self.pool.keys.all_records()).arg("COUNT").arg(PAGE);
        self.call(|mut link| async move { link.query(&scan).await })
    }

    fn retire(&self, hashes: impl IntoIterator<Item = String>) -> Result<usize> {
        let keys = &self.pool.keys;
        let pairs: Vec<_> =
            hashes.into_iter().map(|hash| (hash.clone(), keys.retired(&hash))).collect();
        let mut script = cmd("EVAL");
        self.confirmed(
            script.arg(scripts::SEAL).arg(1 + 2 * pairs.len()).arg(keys.seal()).arg(pairs),
        )
    }
}

fn lacking_rights(cause: Error) -> Error {
    match cause.kind() {
        ErrorKind::Store => {
            error!(Store, "cannot seal it, which needs the rights +scan and +rename: {cause}")
        }
        _ => cause,
    }
}
