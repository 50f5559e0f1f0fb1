//! Copying databases as plain files, from a home in which nothing can be written.
//!
//! No lock can be taken there, so a copy counts only if no file changed while it was made. Commits that a crash left
//! in a write-ahead log are copied with that log, and SQLite applies them when it opens the copy.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::SystemTime;

use super::{BackupError, Draft};
use crate::StoreError;

const TRIES: usize = 5;

/// A file as it was at one time.
#[derive(PartialEq)]
struct Stamp {
    name: PathBuf,
    size: u64,
    modified: SystemTime,
}

pub fn copy(draft: &Draft, databases: &[PathBuf]) -> Result<(), BackupError> {
    for _ in 0..TRIES {
        let before = stamps(draft, databases)?;
        let copied = before.iter().try_for_each(|file| draft.copy_file(&file.name));
        if stamps(draft, databases)? == before {
            return Ok(copied?);
        }
        databases.iter().try_for_each(|name| draft.discard(name))?;
    }
    Err(BackupError::KeepsChanging)
}

/// The stamps of the databases, and of those of their logs that exist.
fn stamps(draft: &Draft, databases: &[PathBuf]) -> Result<Vec<Stamp>, StoreError> {
    let mut stamps = Vec::new();
    for name in databases.iter().flat_map(|name| [name.clone(), name.with_extension("db-wal")]) {
        let path = draft.home.join(&name);
        let metadata = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other.map_err(StoreError::file(&path))?,
        };
        let modified = metadata.modified().map_err(StoreError::file(&path))?;
        stamps.push(Stamp { name, size: metadata.len(), modified });
    }
    Ok(stamps)
}
