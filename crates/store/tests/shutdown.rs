//! A program can end while one of its tasks is inside a database call. The panic hook is global, so this test stands alone.

#![allow(clippy::unwrap_used)]

use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use earnest_store::{Database, Durability, StoreError, hide_shutdown_panics};
use rusqlite::Transaction;
use tokio::runtime::Builder;

#[test]
fn the_panic_of_a_task_that_outlives_its_runtime_is_hidden_and_any_other_is_reported() {
    let usual_hook = std::panic::take_hook();
    let (report, reported) = mpsc::channel();
    std::panic::set_hook(Box::new(move |panic| drop(report.send(panic.payload_as_str().map(str::to_owned)))));
    hide_shutdown_panics();

    let folder = tempfile::tempdir().unwrap();
    let database =
        Database::open(&folder.path().join("notes.db"), &["CREATE TABLE notes (text)"], Durability::Full).unwrap();
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let (enter, entered) = mpsc::channel();
    let task = runtime.spawn(async move {
        // The runtime's shutdown fires this timer, so the database call ends only after that.
        let mut alarm = Box::pin(tokio::time::sleep(Duration::from_secs(3600)));
        assert!(alarm.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let outlast_the_runtime = |_: &Transaction| {
            enter.send(()).unwrap();
            while !alarm.is_elapsed() {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok::<_, StoreError>(())
        };
        database.write(outlast_the_runtime).unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
    });
    entered.recv().unwrap();
    drop(runtime);
    let ended = Builder::new_current_thread().build().unwrap().block_on(task);
    let other = std::panic::catch_unwind(|| panic!("another fault"));

    std::panic::set_hook(usual_hook);
    assert!(ended.unwrap_err().is_panic() && other.is_err());
    assert_eq!(reported.iter().flatten().collect::<Vec<_>>(), ["another fault"]);
}
