//! A lock between processes, on a file that only its owner can open.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::blocking::blocking;
use crate::{StoreError, open_private_file};

const LOCK_POLL: Duration = Duration::from_millis(10);
const PROBE_POLL: Duration = Duration::from_millis(1);
/// A probe is over at once, unless its process is stopped. Then it counts as a holder after this many polls.
const MOST_PROBE_POLLS: usize = 1000;

/// A lock between processes, which is held until it is dropped or its process dies.
pub struct FileLock {
    file: File,
}

impl FileLock {
    /// Takes the lock, or gives `None` while someone else holds it. A call of [`Self::is_held`] is waited for.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>, StoreError> {
        for _ in 0..MOST_PROBE_POLLS {
            let lock = Self::try_to(File::try_lock, path)?;
            if lock.is_some() || Self::is_held(path)? {
                return Ok(lock);
            }
            blocking(|| std::thread::sleep(PROBE_POLL));
        }
        Ok(None)
    }

    /// Whether someone holds the lock. The probe is a shared lock, so that nobody takes it for a holder.
    pub fn is_held(path: &Path) -> Result<bool, StoreError> {
        Ok(Self::try_to(File::try_lock_shared, path)?.is_none())
    }

    /// Waits for the lock by polling, because a thread that blocks on the lock could not be cancelled.
    pub async fn acquire(path: &Path) -> Result<Self, StoreError> {
        loop {
            match Self::try_to(File::try_lock, path)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    pub(crate) fn acquire_blocking(path: &Path) -> Result<Self, StoreError> {
        let file = open_private_file(path)?;
        file.lock().map(|()| Self { file }).map_err(StoreError::file(path))
    }

    fn try_to(lock: fn(&File) -> Result<(), TryLockError>, path: &Path) -> Result<Option<Self>, StoreError> {
        let file = open_private_file(path)?;
        match lock(&file) {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(StoreError::file(path)(error)),
        }
    }
}

impl Drop for FileLock {
    /// Closing the file is not enough: a child process that is being started has a copy of it until it runs its program.
    fn drop(&mut self) {
        self.file.unlock().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_lock_is_free_while_a_copy_of_its_file_is_still_open() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("role.lock");
        let lock = FileLock::try_acquire(&path)?.ok_or("it is held")?;
        let _childs_copy = lock.file.try_clone()?;
        assert!(FileLock::is_held(&path)? && FileLock::try_acquire(&path)?.is_none());
        drop(lock);
        assert!(FileLock::try_acquire(&path)?.is_some());
        Ok(())
    }

    #[test]
    fn a_probe_is_not_taken_for_a_holder() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("role.lock");
        let probe = FileLock::try_to(File::try_lock_shared, &path)?.ok_or("it is held")?;
        assert!(!FileLock::is_held(&path)?);
        std::thread::spawn(|| {
            std::thread::sleep(20 * PROBE_POLL);
            drop(probe);
        });
        assert!(FileLock::try_acquire(&path)?.is_some());
        Ok(())
    }
}
