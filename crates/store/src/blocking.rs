//! Waiting for a disk or a lock from async code, without holding up the runtime's other tasks.

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that may wait. On a multi-thread runtime, another thread takes over this one's other tasks meanwhile.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Locks a mutex whose holder may be waiting for a database, and holds up no other task while it waits.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| blocking(|| mutex.lock()))
}

/// Keeps one harmless panic off the terminal, for a program's `main` to call. A runtime shuts down without waiting for a
/// task that is inside a database call. That task runs on to its next timer, where tokio panics. This is as safe as a
/// crash, and nothing to tell the user.
pub fn hide_shutdown_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(|message| message.contains("it is being shutdown")) {
            report(panic);
        }
    }));
}
