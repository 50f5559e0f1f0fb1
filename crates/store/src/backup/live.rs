//! Copying databases through SQLite, while other processes go on using them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::{Connection, DatabaseName, ErrorCode};

use super::{BackupError, Draft, open_existing};
use crate::database::BUSY_TIMEOUT;
use crate::{StoreError, open_private_file};

/// A read transaction on each of some databases, all begun at one moment.
pub struct Snapshots<'a>(Vec<(&'a Path, Connection)>);

impl<'a> Snapshots<'a> {
    /// Takes the snapshots. `None` if the home is full or read-only: even to read, SQLite writes a `-shm` file.
    pub fn take(draft: &Draft, names: &'a [PathBuf]) -> Result<Option<Self>, BackupError> {
        // The writers of essential databases wait until these connections close, which is when this function returns.
        let mut write_locks = Vec::new();
        for name in names.iter().filter(|name| draft.is_essential(name)) {
            let Some(lock) = begin(&draft.home.join(name), "BEGIN IMMEDIATE")? else { return Ok(None) };
            write_locks.push(lock);
        }
        let mut snapshots = Vec::new();
        for name in names {
            let first_read = "BEGIN; SELECT 1 FROM sqlite_schema WHERE rowid = 0";
            let Some(snapshot) = begin(&draft.home.join(name), first_read)? else { return Ok(None) };
            snapshots.push((name.as_path(), snapshot));
        }
        Ok(Some(Self(snapshots)))
    }

    pub fn copy_to(self, draft: &Draft) -> Result<(), BackupError> {
        for (name, snapshot) in self.0 {
            let failed = |error| BackupError::in_copy(draft, name, error);
            let path = draft.folder.join(name);
            open_private_file(&path)?;
            let mut copy = open_existing(&path).map_err(failed)?;
            let backup = Backup::new(&snapshot, &mut copy).map_err(failed)?;
            backup.run_to_completion(i32::MAX, Duration::ZERO, None).map_err(failed)?;
        }
        Ok(())
    }
}

/// Opens a database and begins a transaction on it. `None` if that takes a write which the home does not allow.
fn begin(path: &Path, sql: &str) -> Result<Option<Connection>, BackupError> {
    let attempt = || {
        let connection = open_existing(path)?;
        // Reading it would leave read-only `-wal` and `-shm` files in the home.
        if connection.is_readonly(DatabaseName::Main)? {
            return Ok(None);
        }
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch(sql)?;
        Ok::<_, rusqlite::Error>(Some(connection))
    };
    attempt().or_else(|error| match error.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            Ok(None)
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Err(BackupError::Damaged { path: path.to_owned(), fault: error.to_string() })
        }
        _ => Err(StoreError::Unreadable { path: path.to_owned(), source: error }.into()),
    })
}
