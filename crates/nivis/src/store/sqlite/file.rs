//! Opening the file. Nothing is written to it until it is known to be ours, or empty.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nivis_core::{Error, error};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

use super::log::{self, Fate, Files};
use crate::store::{PLAIN_FORMAT, check_format, sealed};

/// Marks the file as ours in its header.
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"nivs") as i64;
/// Above this size only the records are checked on opening, so that starting stays quick.
const MAX_CHECKED_PAGES: i64 = 1024;
/// SQLite's smallest page. It would take some shorter files for empty, and overwrite them.
const MIN_FILE_BYTES: u64 = 512;

const TABLES: &str = "\
CREATE TABLE nivis_records (
    grp  TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (grp, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE nivis_counters (
    space      TEXT NOT NULL,
    name       TEXT NOT NULL,
    next_value INTEGER NOT NULL,
    step       INTEGER NOT NULL,
    updated_ms INTEGER,
    PRIMARY KEY (space, name)
) STRICT, WITHOUT ROWID;
";

/// The statements that turn an empty file into a store.
pub(super) fn schema() -> String {
    format!(
        "{TABLES}PRAGMA application_id = {APPLICATION_ID};\nPRAGMA user_version = {PLAIN_FORMAT};\n"
    )
}

/// Why one attempt failed.
pub(super) enum Fault {
    /// Another connection holds a lock, and nothing was applied.
    Busy,
    /// Another connection has the file open, and its log is missing. Nothing was applied.
    OpenWithoutLog,
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        // The only triggers are those of a seal.
        let code = cause.sqlite_error().map(|error| error.extended_code.get());
        if code == Some(rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER) {
            return Self::Failed(sealed());
        }
        let error = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
                return Self::Busy;
            }
            Some(ErrorCode::NotADatabase) => not_a_database(),
            Some(ErrorCode::ReadOnly) => read_only(),
            Some(ErrorCode::DiskFull) => {
                error!(Store, "the disk is full, so nothing was granted; free some space")
            }
            Some(ErrorCode::SystemIoFailure) => error!(
                Store,
                "cannot read or write the file ({cause}); check whether the disk is full, over \
                 its quota or failing"
            ),
            Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => error!(
                Store,
                "cannot open the file; this user must be able to write both it and its folder"
            ),
            _ => corrupt(&cause),
        };
        Self::Failed(error.caused_by(cause))
    }
}

/// The remedy for a file that is ruined. A backup, like a new file, lacks the latest grants.
const REPLACE: &str = "stop every process that uses it, restore it or move it aside, and run \
                       `nivis store recover` before they start again";

fn corrupt(cause: &dyn std::fmt::Display) -> Error {
    error!(Store, "the file is corrupt ({cause}) and was left as it is; {REPLACE}")
}

fn not_a_database() -> Error {
    error!(
        Store,
        "the file is not a SQLite database, or is corrupt, and was left as it is; check the path; \
         if this was the store, {REPLACE}"
    )
}

fn read_only() -> Error {
    error!(
        Store,
        "the file or its folder is read-only, and no ID is issued without a write; let this user \
         write both, since another store would repeat this one's IDs"
    )
}

/// A connection to a file that holds our tables.
pub(super) struct OpenFile {
    pub connection: Connection,
    files: Files,
}

impl OpenFile {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        if !check_path(path)? {
            make_folder_of(path)?;
        } else if fs::metadata(path).is_ok_and(|file| file.permissions().readonly()) {
            return Err(read_only().into());
        }
        Files::at(path).check_unattended()?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        let opened = Files::at(path);
        if connection.is_readonly(MAIN_DB)? {
            return Err(read_only().into());
        }
        connection.busy_timeout(Duration::ZERO)?;
        // A plain fsync on macOS leaves the data in the drive's cache.
        connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;

        if is_empty(&*connection.transaction()?)? {
            create_tables(&mut connection)?;
        }
        check_pages(&connection)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        // The first read opens the log.
        pragma(&connection, "user_version")?;
        let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        let files = Files::at(path);
        if !files.has_main_of(&opened) || (mode == "wal" && !files.has_log()) {
            return Err(Fault::Busy);
        }
        Ok(Self { connection, files })
    }

    /// Whether the path still leads to these files. Other processes would never see a grant written
    /// to a deleted one.
    pub fn is_in_place(&self) -> bool {
        self.files.fate() == Fate::InPlace
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let (fate, path) = (self.files.fate(), self.files.path().display());
        if fate != Fate::Replaced && log::checkpoint(&self.connection) {
            if fate == Fate::LogDeleted {
                crate::host::log!(
                    warn,
                    "the -wal or -shm file of {path} was deleted while in use; this process has \
                     saved the grants that it held; never delete those files"
                );
            }
        } else if fate != Fate::InPlace {
            // Somebody else may have written since, and our log must not be copied over that.
            let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            crate::host::log!(
                error,
                "{path}, or its -wal or -shm file, was deleted or replaced while in use, and the \
                 store may have forgotten grants"
            );
        }
    }
}

/// Runs `work` on what is at `path`, making and writing no file. What is missing reads as empty.
pub(super) fn look<T>(
    path: &Path,
    work: impl Fn(&mut Connection) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let empty = || {
        let mut connection = Connection::open_in_memory()?;
        connection.execute_batch(&schema())?;
        work(&mut connection)
    };
    if !check_path(path)? {
        return empty();
    }
    // Even a reader makes a log if there is none, unless it is told that the file cannot change.
    // It then takes no locks, so what it read counts only if nobody came meanwhile.
    let before = Files::at(path);
    let (is_whole, modified) = (before.is_whole(), before.modified());
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let mut connection = Connection::open_with_flags(
        format!("file:{name}?immutable={is_whole}"),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.busy_timeout(Duration::ZERO)?;
    let outcome = is_empty(&connection)
        .and_then(|is_empty| if is_empty { empty() } else { work(&mut connection) });
    if is_whole && (Files::at(path) != before || before.modified() != modified) {
        return Err(Fault::Busy);
    }
    outcome
}

/// Says whether there is a file at `path`, and refuses what cannot be a database. It opens nothing:
/// closing any descriptor of the file would drop the locks of every connection to it in this process.
fn check_path(path: &Path) -> Result<bool, Error> {
    match fs::metadata(path) {
        Ok(file) if !file.is_file() => {
            Err(error!(Store, "the path is a folder or a device; name a file, like \"ids.db\""))
        }
        Ok(file) if (1..MIN_FILE_BYTES).contains(&file.len()) => Err(not_a_database()),
        found => Ok(found.is_ok()),
    }
}

fn make_folder_of(path: &Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), make_folder).map_err(|cause| {
        error!(
            Store,
            "cannot make the file's folder ({cause}); let this user write there, or name another \
             path if no ID has been issued from this one"
        )
        .caused_by(cause)
    })
}

/// Makes a folder that survives a power cut, as the grants inside it must.
fn make_folder(folder: &Path) -> std::io::Result<()> {
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(folder)?;
    for parent in folder.ancestors().skip(1).take(missing) {
        // Not every system can flush a folder.
        let _ = fs::File::open(parent).and_then(|parent| parent.sync_all());
    }
    Ok(())
}

pub(super) fn pragma(db: &Connection, name: &str) -> Result<i64, Fault> {
    Ok(db.pragma_query_value(None, name, |row| row.get(0))?)
}

/// True for a new file and false for one of ours. Anything else is an error.
fn is_empty(db: &Connection) -> Result<bool, Fault> {
    let (application, format) = (pragma(db, "application_id")?, pragma(db, "user_version")?);
    if application == APPLICATION_ID {
        check_format(format)?;
        return Ok(false);
    }
    if application == 0 && format == 0 && pragma(db, "schema_version")? == 0 {
        return Ok(true);
    }
    if db.table_exists(None, "nivis_counters")? {
        return Err(error!(
            Store,
            "the file has the tables of nivis but not its header, as after loading a dump; run the \
             PRAGMA lines of `nivis schema sqlite` on it, and then `nivis store recover`"
        )
        .into());
    }
    Err(error!(
        Store,
        "the file is another program's SQLite database, and was left as it is; name a file for \
         nivis alone"
    )
    .into())
}

fn create_tables(connection: &mut Connection) -> Result<(), Fault> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_empty(&transaction)? {
        transaction.execute_batch(&schema())?;
    }
    Ok(transaction.commit()?)
}

/// A damaged page could hide a record, and a worker id would then look unused.
pub(super) fn check_pages(db: &Connection) -> Result<(), Fault> {
    let check = if pragma(db, "page_count")? <= MAX_CHECKED_PAGES {
        "PRAGMA quick_check"
    } else {
        "PRAGMA quick_check(nivis_records)"
    };
    let verdict: String = db.query_row(check, [], |row| row.get(0))?;
    match verdict.lines().last() {
        Some("ok") => Ok(()),
        fault => Err(corrupt(&fault.unwrap_or_default()).into()),
    }
}
