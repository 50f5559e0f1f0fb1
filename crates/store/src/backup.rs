//! Copying a home that is in use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::backup::Backup;

use crate::database::BUSY_TIMEOUT;
use crate::{StoreError, create_private_folder, open_private_file};

/// Copies the home's files into a new folder, with the `essential` databases as they were at one moment. Their writers
/// wait only while that moment is fixed. Another that cannot be read is left out. Gives the files' names.
pub fn back_up(home: &Path, target: &Path, essential: &[&str]) -> Result<Vec<PathBuf>, StoreError> {
    if target.exists() {
        return Err(StoreError::file(target)(std::io::ErrorKind::AlreadyExists.into()));
    }
    let entries = home.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(StoreError::file(home))?;
    let mut names: Vec<PathBuf> =
        entries.iter().filter(|entry| entry.path().is_file()).map(|entry| entry.file_name().into()).collect();
    names.retain(|name| {
        name.extension()
            .is_none_or(|extension| !["lock", "db-wal", "db-shm"].iter().any(|skipped| extension == *skipped))
    });
    names.sort();
    let is_essential = |name: &&PathBuf| essential.iter().any(|one| name.as_os_str() == *one);
    let (databases, others): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| name.extension().is_some_and(|extension| extension == "db"));

    let hold_off = |name: &PathBuf| begin(&home.join(name), "BEGIN IMMEDIATE");
    let writers_held_off =
        databases.iter().copied().filter(is_essential).map(hold_off).collect::<Result<Vec<_>, _>>()?;
    let mut snapshots = Vec::new();
    for name in databases {
        match begin(&home.join(name), "BEGIN; SELECT 1 FROM sqlite_schema WHERE rowid = 0") {
            Err(error) if is_essential(&name) => return Err(error),
            snapshot => snapshots.extend(snapshot.ok().map(|snapshot| (name, snapshot))),
        }
    }
    drop(writers_held_off);
    let copied = snapshots.iter().map(|(name, _)| *name).chain(others.iter().copied()).cloned().collect();

    // Only a whole backup ever has the name that was asked for.
    let unfinished = target.with_added_extension(format!("unfinished-{}", std::process::id()));
    create_private_folder(&unfinished)?;
    let copy = || {
        for (name, snapshot) in &snapshots {
            open_private_file(&unfinished.join(name))?;
            Backup::new(snapshot, &mut Connection::open(unfinished.join(name))?)?.run_to_completion(
                i32::MAX,
                Duration::ZERO,
                None,
            )?;
        }
        for name in others {
            let mut copy = open_private_file(&unfinished.join(name))?;
            let copied = std::fs::File::open(home.join(name)).and_then(|mut file| std::io::copy(&mut file, &mut copy));
            copied.and_then(|_| copy.sync_all()).map_err(StoreError::file(name))?;
        }
        let sync = |folder: &Path| std::fs::File::open(folder)?.sync_all();
        let renamed = sync(&unfinished).and_then(|()| std::fs::rename(&unfinished, target));
        renamed.and_then(|()| sync(&target.join(".."))).map_err(StoreError::file(target))
    };
    copy().inspect_err(|_| drop(std::fs::remove_dir_all(&unfinished)))?;
    Ok(copied)
}

fn begin(file: &Path, sql: &str) -> Result<Connection, StoreError> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(sql).map_err(|source| StoreError::Unreadable { path: file.to_owned(), source })?;
    Ok(connection)
}
