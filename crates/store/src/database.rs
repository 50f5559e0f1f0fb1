//! One SQLite file that several processes may have open.

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::blocking::{blocking, lock};
use crate::files::sync_folder;
use crate::{FileLock, StoreError, create_private_folder, open_private_file};

pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const CACHED_STATEMENTS: usize = 64;

/// What a database has to survive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// A commit survives a power cut, and what is deleted is overwritten. For money and secrets.
    Full,
    /// A power cut may undo the last commits. For what can be fetched again.
    Cache,
}

/// One step from a schema to the next: SQL, or a function.
pub trait Migration {
    fn apply(&self, db: &Transaction) -> rusqlite::Result<()>;
}

impl Migration for &str {
    fn apply(&self, db: &Transaction) -> rusqlite::Result<()> {
        db.execute_batch(self)
    }
}

impl Migration for fn(&Transaction) -> rusqlite::Result<()> {
    fn apply(&self, db: &Transaction) -> rusqlite::Result<()> {
        self(db)
    }
}

/// A connection to one SQLite file, which tasks and threads can share.
///
/// A call that may wait, for the disk or for another writer, does so in [`tokio::task::block_in_place`] if it is made
/// on a multi-thread runtime. It must therefore not be made from a `LocalSet` on such a runtime.
pub struct Database(Mutex<Connection>);

impl Database {
    /// Opens or creates the file and applies the migrations that it lacks. A released migration is never edited.
    /// A file of [`Durability::Full`] that has been emptied or deleted is refused untouched.
    pub fn open(path: &Path, migrations: &[impl Migration], durability: Durability) -> Result<Self, StoreError> {
        blocking(|| Self::open_blocking(path, migrations, durability))
    }

    fn open_blocking(path: &Path, migrations: &[impl Migration], durability: Durability) -> Result<Self, StoreError> {
        let is_precious = durability == Durability::Full;
        if is_precious {
            check_not_lost(path)?;
        }
        // Closing a second handle would drop the locks that SQLite holds on the file, so an existing one is left alone.
        if !path.exists() {
            create(path, migrations)?;
        }
        let unreadable = |source| StoreError::Unreadable { path: path.to_owned(), source };
        let mut connection = Connection::open(path).map_err(unreadable)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        let found = schema_version(&connection).map_err(unreadable)?;
        if is_precious && found == 0 {
            return Err(StoreError::Lost(path.to_owned()));
        }
        if found > migrations.len() {
            return Err(StoreError::Newer { path: path.to_owned(), found, known: migrations.len() });
        }
        connection.execute_batch(match durability {
            Durability::Full => "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
            Durability::Cache => {
                "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -48000; PRAGMA wal_autocheckpoint = 16000"
            }
        })?;
        // Otherwise a statement whose parameter could match a partial index is compiled anew each time that it runs.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, durability == Durability::Cache)?;
        if found < migrations.len() {
            // Two processes that both switch to WAL get an error instead of waiting for each other.
            let _setting_up = FileLock::acquire_blocking(&migration_lock(path))?;
            migrate(&mut connection, migrations)?;
        }
        Ok(Self(Mutex::new(connection)))
    }

    pub fn in_memory(migrations: &[impl Migration]) -> Result<Self, StoreError> {
        let mut connection = Connection::open_in_memory()?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        migrate(&mut connection, migrations)?;
        Ok(Self(Mutex::new(connection)))
    }

    /// Runs `query` on one consistent state, whatever other processes commit meanwhile.
    pub fn read<T, E: From<StoreError>>(&self, query: impl FnOnce(&Connection) -> Result<T, E>) -> Result<T, E> {
        let mut connection = lock(&self.0);
        let snapshot = connection.transaction().map_err(StoreError::from)?;
        query(&snapshot)
    }

    /// Commits if `change` succeeds. No other writer, in any process, comes between its reads and its writes.
    pub fn write<T, E: From<StoreError>>(&self, change: impl FnOnce(&Transaction) -> Result<T, E>) -> Result<T, E> {
        blocking(|| {
            let mut connection = lock(&self.0);
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(StoreError::from)?;
            let value = change(&transaction)?;
            transaction.commit().map_err(StoreError::from)?;
            Ok(value)
        })
    }

    /// A number that changes whenever another connection has committed.
    pub fn outside_changes(&self) -> Result<u64, StoreError> {
        Ok(lock(&self.0).pragma_query_value(None, "data_version", |row| row.get(0))?)
    }
}

/// Fails if a database has been emptied, or has been there and is gone. It opens and changes nothing.
pub fn check_not_lost(path: &Path) -> Result<(), StoreError> {
    // The lock first, since another process may be making the database, and makes the lock after it.
    let has_been_there = migration_lock(path).exists();
    // SQLite would take an empty file for a new database, and delete the log beside it.
    let is_lost = path.metadata().map_or(has_been_there, |file| file.len() == 0);
    if is_lost { Err(StoreError::Lost(path.to_owned())) } else { Ok(()) }
}

/// Every release has made this file only after the database, so it also shows that there has been one.
fn migration_lock(database: &Path) -> PathBuf {
    database.with_extension("lock")
}

/// Builds the database under another name first, so that a crash cannot leave a file that looks emptied.
fn create(path: &Path, migrations: &[impl Migration]) -> Result<(), StoreError> {
    if let Some(folder) = path.parent() {
        create_private_folder(folder)?;
    }
    let _setting_up = FileLock::acquire_blocking(&path.with_extension("new.lock"))?;
    if path.exists() {
        return Ok(());
    }
    let unfinished = path.with_extension("unfinished");
    open_private_file(&unfinished)?;
    let mut connection = Connection::open(&unfinished)?;
    migrate(&mut connection, migrations)?;
    connection.close().map_err(|(_, error)| error)?;
    std::fs::rename(&unfinished, path).map_err(StoreError::file(path))?;
    sync_folder(&path.with_file_name("."))?;
    open_private_file(&migration_lock(path)).map(drop)
}

fn schema_version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(connection: &mut Connection, migrations: &[impl Migration]) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (version, migration) in (1..).zip(migrations).skip(schema_version(&transaction)?) {
        migration.apply(&transaction)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const MIGRATIONS: [&str; 2] = ["CREATE TABLE t (a); INSERT INTO t VALUES (7)", "ALTER TABLE t ADD b DEFAULT 8"];

    #[test]
    fn an_older_schema_is_migrated_and_a_newer_one_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("home/test.db");
        drop(Database::open(&path, &MIGRATIONS[..1], Durability::Full).unwrap());
        let migrated = Database::open(&path, &MIGRATIONS, Durability::Full).unwrap();
        let row = migrated
            .read(|db| Ok::<(u8, u8), StoreError>(db.query_row("SELECT a, b FROM t", [], |row| row.try_into())?));
        assert_eq!(row.unwrap(), (7, 8));

        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(path.parent().unwrap()), 0o700);
        for file in path.parent().unwrap().read_dir().unwrap() {
            assert_eq!(mode(&file.unwrap().path()), 0o600);
        }

        drop(migrated);
        let before = std::fs::read(&path).unwrap();
        let refused = Database::open(&path, &MIGRATIONS[..1], Durability::Full);
        assert!(matches!(refused, Err(StoreError::Newer { found: 2, known: 1, .. })));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn many_openers_at_once_migrate_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.db");
        let rows = || {
            let database = Database::open(&path, &MIGRATIONS, Durability::Full).unwrap();
            database
                .read(|db| Ok::<u8, StoreError>(db.query_row("SELECT count(*) FROM t", [], |row| row.get(0))?))
                .unwrap()
        };
        std::thread::scope(|scope| {
            for opener in [(); 8].map(|()| scope.spawn(rows)) {
                assert_eq!(opener.join().unwrap(), 1);
            }
        });
    }
}
