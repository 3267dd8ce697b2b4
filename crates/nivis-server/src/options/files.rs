//! Noticing that a token or a certificate has changed on disk.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nivis::Result;
use nivis::internal::bail;

/// Some files, as they were at one moment. Links are followed, so it also shows when one is
/// pointed elsewhere, which is how Kubernetes updates a secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Files(Vec<(PathBuf, Stamp)>);

#[derive(Clone, Debug, PartialEq)]
enum Stamp {
    Missing,
    /// A pipe or the like, which can be read only once.
    Stream,
    File {
        length: u64,
        modified: Option<SystemTime>,
        inode: (u64, i64, i64),
    },
}

impl Stamp {
    fn of(path: &Path) -> Self {
        match path.metadata() {
            Ok(it) if it.is_file() => {
                Self::File { length: it.len(), modified: it.modified().ok(), inode: inode(&it) }
            }
            Ok(it) if !it.is_dir() => Self::Stream,
            _ => Self::Missing,
        }
    }
}

/// Its number, and when it last changed in any way, be it only in its permissions.
#[cfg(unix)]
fn inode(file: &Metadata) -> (u64, i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (file.ino(), file.ctime(), file.ctime_nsec())
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> (u64, i64, i64) {
    (0, 0, 0)
}

impl Files {
    /// Notes a file that is about to be read.
    pub(super) fn note(&mut self, path: &Path) {
        self.0.push((path.to_owned(), Stamp::of(path)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same files, as they are now. It blocks on the file system.
    pub(crate) fn now(&self) -> Self {
        Self(self.0.iter().map(|(path, _)| (path.clone(), Stamp::of(path))).collect())
    }

    pub(super) fn check_readable_again(&self) -> Result<()> {
        if let Some((path, _)) = self.0.iter().find(|(_, stamp)| *stamp == Stamp::Stream) {
            let path = path.display();
            bail!(Config, "{path} is not a file, so it cannot be read again; restart the node");
        }
        Ok(())
    }
}
