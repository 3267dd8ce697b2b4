//! Judges the place where the file lies, or would be made.

use std::path::Path;

use crate::store::{Access, Finding, Severity};

/// A disk with less room than this cannot be relied on to take the next few writes.
const MIN_FREE_BYTES: u64 = 256 * 1024;

pub(super) fn findings(path: &Path, access: Access) -> Vec<Finding> {
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let existing = || path.ancestors().filter(|place| place.exists());
    let (Some(nearest), Some(folder)) = (existing().next(), existing().find(|p| *p != path)) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    if access == Access::Look {
        let blocked = [nearest, folder].into_iter().find(|place| !system::may_write(place));
        if !folder.is_dir() {
            let message = format!("{} is not a folder; correct the path", folder.display());
            findings.push(Finding::new(Severity::Failure, message));
        } else if let Some(place) = blocked {
            let message = format!(
                "{} is read-only for this user, and no ID is issued without a write; let this user \
                 write the file and its folder, since another store would repeat this one's IDs",
                place.display()
            );
            findings.push(Finding::new(Severity::Failure, message));
        }
    }
    findings.extend(system::file_system(nearest).and_then(|name| judge_file_system(&name)));
    findings.extend(system::free_bytes(nearest).and_then(|free| judge_room(free, access)));
    findings
}

fn judge_file_system(name: &str) -> Option<Finding> {
    let harm = match name {
        "tmpfs" | "ramfs" => "which is kept in memory, so a reboot forgets every grant",
        "nfs" | "smbfs" | "afpfs" | "webdav" | "ceph" | "afs" | "9p" | "lustre" => {
            "a network file system, where processes on two hosts do not see each other's grants"
        }
        _ => return None,
    };
    let message = format!(
        "the file is on {name}, {harm}; move the store to a local disk with `nivis store move`"
    );
    Some(Finding::new(Severity::Risky, message))
}

fn judge_room(free: u64, access: Access) -> Option<Finding> {
    let message = format!(
        "the disk is full, with {free} bytes free of the {MIN_FREE_BYTES} that writes need; free \
         some space"
    );
    (free < MIN_FREE_BYTES).then(|| Finding::new(access.when_blocked(), message))
}

#[cfg(unix)]
mod system {
    use std::path::Path;

    pub fn may_write(path: &Path) -> bool {
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
            && path.metadata().is_ok_and(|file| file.is_dir() || !file.permissions().readonly())
    }

    /// `None` on a file system that keeps no count.
    pub fn free_bytes(path: &Path) -> Option<u64> {
        let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
        let has_inodes = disk.f_files == 0 || disk.f_favail > 0;
        Some(if has_inodes { disk.f_bavail.saturating_mul(disk.f_frsize) } else { 0 })
    }

    /// Linux tells file systems apart by the numbers listed in statfs(2).
    #[cfg(target_os = "linux")]
    pub fn file_system(path: &Path) -> Option<String> {
        let name = match rustix::fs::statfs(path).ok()?.f_type as u32 {
            0x0102_1994 => "tmpfs",
            0x8584_58f6 => "ramfs",
            0x6969 => "nfs",
            0x517b | 0xff53_4d42 | 0xfe53_4d42 => "smbfs",
            0x00c3_6400 => "ceph",
            0x5346_414f | 0x6b41_4653 => "afs",
            0x0102_1997 => "9p",
            0x0bd0_0bd0 => "lustre",
            _ => return None,
        };
        Some(name.to_owned())
    }

    #[cfg(any(target_os = "macos", target_os = "freebsd"))]
    pub fn file_system(path: &Path) -> Option<String> {
        let name = rustix::fs::statfs(path).ok()?.f_fstypename;
        Some(name.iter().take_while(|byte| **byte != 0).map(|byte| *byte as u8 as char).collect())
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos", target_os = "freebsd")))]
    pub fn file_system(_: &Path) -> Option<String> {
        None
    }
}

#[cfg(not(unix))]
mod system {
    use std::path::Path;

    pub fn may_write(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.is_dir() || !file.permissions().readonly())
    }

    pub fn free_bytes(_: &Path) -> Option<u64> {
        None
    }

    pub fn file_system(_: &Path) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_fails_a_check_but_lets_a_node_start() {
        let severity = |free, access| judge_room(free, access).map(|finding| finding.severity);
        assert_eq!(severity(4096, Access::Look), Some(Severity::Failure));
        assert_eq!(severity(4096, Access::Write), Some(Severity::Risky));
        assert_eq!(severity(MIN_FREE_BYTES, Access::Look), None);
    }
}
