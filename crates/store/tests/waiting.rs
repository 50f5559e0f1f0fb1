//! A database that another process has locked holds up only those who use it.

#![allow(clippy::unwrap_used)]

use std::sync::{Arc, mpsc};
use std::time::Duration;

use earnest_store::{Database, Durability, Sql, StoreError};

/// Far longer than a timer takes on a busy machine, and shorter than a write waits for a lock.
const PATIENCE: Duration = Duration::from_secs(20);

#[test]
fn a_timer_fires_on_one_worker_thread_while_a_write_and_a_read_wait_for_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.db");
    let database = Arc::new(Database::open(&path, &["CREATE TABLE notes (text)"], Durability::Full).unwrap());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let other_process = rusqlite::Connection::open(&path).unwrap();
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();

    let (progress, heard) = mpsc::channel();
    let start = |name: &'static str, work: fn(&Database) -> Result<(), StoreError>| {
        let database = database.clone();
        let progress = progress.clone();
        let task = runtime.spawn(async move {
            tokio::time::sleep(Duration::from_millis(200)).await;
            progress.send(name).unwrap();
            work(&database)
        });
        assert_eq!(heard.recv_timeout(PATIENCE), Ok(name), "the runtime's one worker thread is held up");
        task
    };
    let write = start("write", |database| database.write(|db| Ok(db.execute_batch("INSERT INTO notes VALUES (1)")?)));
    let read = start("read", |database| database.read(|db| Ok(db.one("SELECT 1", [], |_| Ok(())).map(drop)?)));
    let bystander = start("bystander", |_| Ok(()));
    assert!(!write.is_finished());

    other_process.execute_batch("COMMIT").unwrap();
    for task in [write, read, bystander] {
        runtime.block_on(task).unwrap().unwrap();
    }
}
