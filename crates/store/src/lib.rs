//! What the stores of an Earnest home have in common: private files, numbered migrations, and locks between processes.
//! Read [`Database`] and [`FileLock`] first. A program that uses Earnest wants `earnest-app` and its `Home` instead.
//!
//! ```
//! use earnest_store::{Database, Durability, StoreError};
//!
//! # let home = tempfile::tempdir().unwrap();
//! let notes = Database::open(&home.path().join("notes.db"), &["CREATE TABLE notes (text)"], Durability::Full)?;
//! notes.write(|tx| Ok::<_, StoreError>(tx.execute("INSERT INTO notes VALUES ('kept')", [])?))?;
//! # Ok::<(), StoreError>(())
//! ```

mod backup;
mod blocking;
mod column;
mod database;
mod file_lock;
mod files;
mod sql;

use std::path::{Path, PathBuf};

pub use backup::{Backup, BackupError, back_up, is_of_a_running_process};
pub use blocking::{hide_shutdown_panics, lock};
pub use column::{Json, Text};
pub use database::{Database, Durability, Migration, check_not_lost};
pub use file_lock::FileLock;
pub use files::{create_private_folder, open_private_file, replace_private_file, sync_folder};
pub use sql::Sql;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error("{} cannot be opened: {source}{}", path.display(), likely_cause(source))]
    Unreadable { path: PathBuf, source: rusqlite::Error },
    #[error("{} was written by a newer Earnest (schema {found}; this one knows {known}). Upgrade to open it", path.display())]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error(
        "{} is empty or missing, although this home has used it. Nothing was changed. Put it back from a backup; with \
         none, restore the recovery words into a new home",
        .0.display()
    )]
    Lost(PathBuf),
    #[error("the database failed: {0}")]
    Sql(#[from] rusqlite::Error),
}

impl StoreError {
    fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }
}

/// SQLite writes beside a database even to read it, and its own words for failing to do so sound like damage.
fn likely_cause(error: &rusqlite::Error) -> &'static str {
    use rusqlite::ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    match error.sqlite_error_code() {
        Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure) => {
            ". Check that its disk is neither full nor read-only"
        }
        _ => "",
    }
}
