//! Why no backup was made.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, ffi};

use super::Draft;
use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("{} is damaged ({fault})", path.display())]
    Damaged { path: PathBuf, fault: String },
    #[error("the disk that the backup goes to is full")]
    DiskFull,
    /// SQLite does not say which of these it met.
    #[error("the disk that the backup goes to refused a write: it is full, over a quota or a size limit, or failing")]
    WriteRefused,
    #[error("the home cannot be locked, as it is full or read-only, and another process keeps changing it")]
    KeepsChanging,
    #[error(transparent)]
    Store(StoreError),
}

impl BackupError {
    /// Explains SQLite's failure to make or to check the copy of the database `name`.
    pub(super) fn in_copy(draft: &Draft, name: &Path, error: rusqlite::Error) -> Self {
        let path = draft.home.join(name);
        let Some(&cause) = error.sqlite_error() else { return Self::Store(error.into()) };
        // After a failed step of a backup the error's own message is "not an error", so only its code is used.
        let bare = rusqlite::Error::SqliteFailure(cause, None);
        match cause.code {
            ErrorCode::DiskFull => Self::DiskFull,
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => {
                Self::Damaged { path, fault: ffi::code_to_str(cause.extended_code).to_lowercase() }
            }
            ErrorCode::SystemIoFailure if cause.extended_code != ffi::SQLITE_IOERR_READ => Self::WriteRefused,
            ErrorCode::CannotOpen => Self::WriteRefused,
            _ => Self::Store(StoreError::Unreadable { path, source: bare }),
        }
    }
}

impl From<StoreError> for BackupError {
    fn from(error: StoreError) -> Self {
        let StoreError::File { source, .. } = &error else { return Self::Store(error) };
        match source.kind() {
            ErrorKind::StorageFull => Self::DiskFull,
            ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Self::WriteRefused,
            _ => Self::Store(error),
        }
    }
}
