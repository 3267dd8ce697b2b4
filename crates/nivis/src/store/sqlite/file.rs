//! Opening the file. Nothing is written to it until it is known to be ours, or empty.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::Duration;

use nivis_core::{Error, error};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

use crate::store::{PLAIN_FORMAT, check_format};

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
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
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

fn corrupt(cause: &dyn std::fmt::Display) -> Error {
    error!(
        Store,
        "the file is corrupt ({cause}) and was left as it is; restore it or name a new one, then \
         raise its counters above every ID in use"
    )
}

fn not_a_database() -> Error {
    error!(
        Store,
        "the file is not a SQLite database, or is corrupt, and was left as it is; name another \
         file, or restore this one"
    )
}

fn read_only() -> Error {
    error!(
        Store,
        "the file or its folder is read-only, and no ID is issued without a write; let this user \
         write both, or name another store"
    )
}

/// A connection to a file that holds our tables.
pub(super) struct OpenFile {
    pub connection: Connection,
    identity: Option<(u64, u64)>,
}

impl OpenFile {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        prepare_path(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        let identity = identity(path);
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
        Ok(Self { connection, identity })
    }

    /// Whether `path` still leads to this file. Other processes would never see a grant written to
    /// a deleted one.
    pub fn is_at(&self, path: &Path) -> bool {
        self.identity.is_some() && self.identity == identity(path)
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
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

/// Looks at the path without opening it: closing any descriptor of the file would drop the locks
/// of every connection to it in this process.
fn prepare_path(path: &Path) -> Result<(), Error> {
    match fs::metadata(path) {
        Ok(file) if !file.is_file() => {
            Err(error!(Store, "the path is a folder or a device; name a file, like \"ids.db\""))
        }
        Ok(file) if file.permissions().readonly() => Err(read_only()),
        Ok(file) if (1..MIN_FILE_BYTES).contains(&file.len()) => Err(not_a_database()),
        Ok(_) => Ok(()),
        Err(_) => path.parent().map_or(Ok(()), make_folder).map_err(|cause| {
            error!(
                Store,
                "cannot make the file's folder ({cause}); name a path that this user can write"
            )
            .caused_by(cause)
        }),
    }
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
fn check_pages(db: &Connection) -> Result<(), Fault> {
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
