//! Copying a home that may be in use, full, read-only or damaged.

mod at_rest;
mod error;
mod live;

use std::fs::File;
use std::path::{Path, PathBuf};

pub use error::BackupError;
use rusqlite::{Connection, OpenFlags};

use crate::files::sync_folder;
use crate::{StoreError, create_private_folder, open_private_file};

/// What went into a backup, and what did not.
#[derive(Debug, Default)]
pub struct Backup {
    pub files: Vec<PathBuf>,
    /// The databases that are damaged, and that a home can do without.
    pub left_out: Vec<PathBuf>,
}

/// A backup that is being made.
struct Draft<'a> {
    home: &'a Path,
    /// The folder that is being filled.
    folder: &'a Path,
    essential: &'a [&'a str],
}

/// Copies the home's files into a new folder, with the `essential` databases as they were at one moment. Each database
/// is checked in its copy. Only a whole and sound backup ever has the name `target`.
pub fn back_up(home: &Path, target: &Path, essential: &[&str]) -> Result<Backup, BackupError> {
    if target.exists() {
        return Err(StoreError::file(target)(std::io::Error::other("it already exists; name a new folder")).into());
    }
    let folder = target.with_added_extension(format!("unfinished-{}", std::process::id()));
    // A run that was killed may have left this folder, under the same process id.
    std::fs::remove_dir_all(&folder).ok();
    let outcome = Draft { home, folder: &folder, essential }.run(target);
    if outcome.is_err() {
        std::fs::remove_dir_all(&folder).ok();
    }
    outcome
}

/// Whether a file of a home is a lock or a database's log, which no backup holds.
pub fn is_of_a_running_process(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "lock" || ending == "db-wal" || ending == "db-shm")
}

impl Draft<'_> {
    fn run(&self, target: &Path) -> Result<Backup, BackupError> {
        let (databases, others): (Vec<_>, Vec<_>) =
            self.file_names()?.into_iter().partition(|name| name.extension().is_some_and(|ending| ending == "db"));
        create_private_folder(self.folder)?;
        let (essential, optional): (Vec<_>, Vec<_>) = databases.into_iter().partition(|name| self.is_essential(name));

        self.copy_databases(&essential)?;
        let mut backup = Backup { files: essential, left_out: Vec::new() };
        for name in optional {
            match self.copy_databases(std::slice::from_ref(&name)) {
                Ok(()) => backup.files.push(name),
                Err(BackupError::Damaged { .. }) => {
                    self.discard(&name)?;
                    backup.left_out.push(name);
                }
                Err(other) => return Err(other),
            }
        }
        for name in others {
            self.copy_file(&name)?;
            backup.files.push(name);
        }

        sync_folder(self.folder)?;
        std::fs::rename(self.folder, target).map_err(StoreError::file(target))?;
        sync_folder(&target.join(".."))?;
        Ok(backup)
    }

    /// The files at the top of the home, less those that belong to a running process.
    fn file_names(&self) -> Result<Vec<PathBuf>, StoreError> {
        let mut names = Vec::new();
        for entry in self.home.read_dir().map_err(StoreError::file(self.home))? {
            let entry = entry.map_err(StoreError::file(self.home))?;
            let path = entry.path();
            if path.is_file() && !is_of_a_running_process(&path) {
                names.push(PathBuf::from(entry.file_name()));
            }
        }
        names.sort();
        Ok(names)
    }

    fn is_essential(&self, name: &Path) -> bool {
        self.essential.iter().any(|one| name.as_os_str() == *one)
    }

    /// Copies these databases as they were at one moment, and checks the copies.
    fn copy_databases(&self, names: &[PathBuf]) -> Result<(), BackupError> {
        match live::Snapshots::take(self, names)? {
            Some(snapshots) => snapshots.copy_to(self)?,
            None => at_rest::copy(self, names)?,
        }
        names.iter().try_for_each(|name| self.check_copy(name))
    }

    /// Both ways of copying take pages as they are, so only reading the copy shows that one is damaged.
    fn check_copy(&self, name: &Path) -> Result<(), BackupError> {
        let failed = |error| BackupError::in_copy(self, name, error);
        let damaged = |fault: &str| BackupError::Damaged { path: self.home.join(name), fault: fault.to_owned() };
        let copy = open_existing(&self.folder.join(name)).map_err(failed)?;
        let report: String = copy.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)).map_err(failed)?;
        if report != "ok" {
            return Err(damaged(report.lines().last().unwrap_or_default()));
        }
        let schema: usize = copy.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
        if schema == 0 && self.is_essential(name) {
            return Err(damaged("it is empty"));
        }
        // This leaves the whole database in one file.
        copy.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").map_err(failed)
    }

    fn copy_file(&self, name: &Path) -> Result<(), StoreError> {
        let original = self.home.join(name);
        let mut source = File::open(&original).map_err(StoreError::file(&original))?;
        let path = self.folder.join(name);
        let mut copy = open_private_file(&path)?;
        std::io::copy(&mut source, &mut copy).map_err(StoreError::file(&path))?;
        copy.sync_all().map_err(StoreError::file(&path))
    }

    /// Removes whatever has been copied of a database.
    fn discard(&self, name: &Path) -> Result<(), StoreError> {
        for ending in ["db", "db-wal", "db-shm"] {
            let path = self.folder.join(name).with_extension(ending);
            if path.exists() {
                std::fs::remove_file(&path).map_err(StoreError::file(&path))?;
            }
        }
        Ok(())
    }
}

fn open_existing(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
}
