//! The write-ahead log: the files `-wal` and `-shm` beside the main one, which hold the latest grants.
//!
//! A process goes on using files that have been deleted, while a newcomer would make new ones and see
//! none of those grants. So:
//!
//! 1. Each call checks, before and after, that all three names lead to the files that it has open.
//! 2. A process whose log was deleted copies it into the main file, and closes.
//! 3. Nobody makes a new log while another process has the main file open without one.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OpenFlags};

use super::file::Fault;

/// How often to try to copy the log while another process is in the way, and the pause in between.
const CHECKPOINT_TRIES: u32 = 100;
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(5);

/// A device and an inode, or `None` where there is no file.
type Identity = Option<(u64, u64)>;

/// The files that a store's path led to at one moment.
#[derive(PartialEq)]
pub(super) struct Files {
    main: Identity,
    log: [Identity; 2],
    log_paths: [PathBuf; 2],
    path: PathBuf,
}

/// What has become of [`Files`] since.
#[derive(PartialEq)]
pub(super) enum Fate {
    InPlace,
    /// The main file is in place, and nothing stands where a file of the log is gone.
    LogDeleted,
    Replaced,
}

impl Files {
    pub fn at(path: &Path) -> Self {
        let log_paths = ["-wal", "-shm"].map(|suffix| beside(path, suffix));
        let log = log_paths.each_ref().map(|path| identity(path));
        Self { main: identity(path), log, log_paths, path: path.to_owned() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_main_of(&self, other: &Self) -> bool {
        self.main == other.main
    }

    pub fn has_log(&self) -> bool {
        self.log.iter().all(Option::is_some)
    }

    /// Whether the main file holds everything, since no log or journal lies beside it.
    pub fn is_whole(&self) -> bool {
        self.log[0].is_none() && !beside(&self.path, "-journal").exists()
    }

    pub fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).and_then(|file| file.modified()).ok()
    }

    pub fn fate(&self) -> Fate {
        let log = self.log_paths.each_ref().map(|path| identity(path));
        if self.main.is_none() || identity(&self.path) != self.main {
            Fate::Replaced
        } else if log == self.log {
            Fate::InPlace
        } else if log.iter().zip(&self.log).all(|(now, then)| now.is_none() || now == then) {
            Fate::LogDeleted
        } else {
            Fate::Replaced
        }
    }

    /// Keeps rule 3. Every process that uses a log holds a shared lock on the main file, so an
    /// exclusive one can be had only when there is none.
    pub fn check_unattended(&self) -> Result<(), Fault> {
        if self.main.is_none() || self.has_log() {
            return Ok(());
        }
        let probe = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        probe.busy_timeout(Duration::ZERO)?;
        let read = probe.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version");
        match read.map_err(Fault::from) {
            Err(Fault::Busy) => Err(Fault::OpenWithoutLog),
            outcome => outcome,
        }
    }
}

/// SQLite keeps its other files beside the one that a symbolic link leads to.
fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

fn identity(path: &Path) -> Identity {
    #[cfg(unix)]
    fn of(file: Metadata) -> (u64, u64) {
        use std::os::unix::fs::MetadataExt;
        (file.dev(), file.ino())
    }
    // Windows does not let an open database be deleted or replaced.
    #[cfg(not(unix))]
    fn of(_: Metadata) -> (u64, u64) {
        (0, 0)
    }
    fs::metadata(path).ok().map(of)
}

/// Copies what the log now holds into the main file, and says whether it could.
///
/// SQLite does so itself when the last connection closes, but two that close together can each leave
/// it to the other.
pub(super) fn checkpoint(db: &Connection) -> bool {
    let mut wanted = None;
    for _ in 0..CHECKPOINT_TRIES {
        let outcome = db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.try_into());
        let Ok::<(bool, i64, i64), _>((busy, logged, copied)) = outcome else { return false };
        if !busy && copied >= logged.min(*wanted.get_or_insert(logged)) {
            return true;
        }
        std::thread::sleep(CHECKPOINT_PAUSE);
    }
    false
}
