//! Waiting for a disk or a lock from async code, without holding up the runtime's other tasks.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that may wait. On a multi-thread runtime, another thread takes over this one's other tasks meanwhile.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Locks a mutex whose holder may be waiting for a database, and holds up no other task while it waits.
/// It ignores poisoning: a panic rolls a transaction back, so what the mutex guards is still sound.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    match mutex.try_lock() {
        Err(TryLockError::WouldBlock) => blocking(|| mutex.lock()).unwrap_or_else(PoisonError::into_inner),
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Ok(guard) => guard,
    }
}
