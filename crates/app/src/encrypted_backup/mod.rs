//! Backups as one file: a tar archive of a plain backup's folder, encrypted in the `age` format.
//!
//! The plain files are only ever inside the home, which holds the same secrets.

mod keys;
mod restore;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use earnest_store::{BackupError, FileLock, create_private_folder, sync_folder};
use serde::Serialize;

pub use self::restore::RestoredBackup;
use crate::upkeep::{MONEY_FILES, no_backup};
use crate::{Error, ErrorCode, Home, Result};

/// The one folder of the archive, so that `tar x` spills nothing over the files where it is run.
const ARCHIVE_FOLDER: &str = "earnest-backup";

/// An encrypted copy of the home.
#[derive(Debug, Serialize)]
pub struct EncryptedBackup {
    /// Where the copy is.
    pub file: PathBuf,
    /// The files that it holds.
    pub files: Vec<PathBuf>,
    /// The damaged files that were left out. They hold no money.
    pub left_out: Vec<PathBuf>,
}

impl Home {
    /// Copies the home, which may be in use, into a new encrypted file. It is encrypted to the public age keys of
    /// `recipients`. With none, `passphrase` is called once all else is known to be in order.
    pub fn back_up_encrypted(
        &self,
        file: &Path,
        recipients: &[String],
        passphrase: impl FnOnce() -> Result<String>,
    ) -> Result<EncryptedBackup> {
        self.check_money_files()?;
        let unwritten = |error| Error::new(ErrorCode::File, format!("no backup was made: {}: {error}", file.display()));
        if file.symlink_metadata().is_ok() {
            return Err(unwritten(std::io::Error::other("it already exists; name a new file")));
        }
        let folder = file.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        folder.read_dir().map_err(unwritten)?;
        let encryptor = match recipients {
            [] => keys::encryptor_under(passphrase()?)?,
            _ => keys::encryptor_to(recipients)?,
        };

        let scratch = Scratch::new(self.folder())?;
        let plain = scratch.folder.join(ARCHIVE_FOLDER);
        let copied = earnest_store::back_up(self.folder(), &plain, &MONEY_FILES).map_err(|error| match error {
            BackupError::DiskFull | BackupError::WriteRefused => Error::new(
                ErrorCode::Storage,
                "no backup was made: the home's disk has no room for the copy that is encrypted. Make room, or make a \
                 plain backup onto another disk",
            ),
            other => no_backup(other),
        })?;
        // Only a whole backup ever has the name that was asked for.
        let mut draft = tempfile::Builder::new().suffix(".unfinished").tempfile_in(folder).map_err(unwritten)?;
        let mut stream = encryptor.wrap_output(draft.as_file_mut()).map_err(unwritten)?;
        write_archive(&plain, &copied.files, &mut stream).map_err(unwritten)?;
        stream.finish().and_then(|written| written.sync_all()).map_err(unwritten)?;
        draft.persist_noclobber(file).map_err(|failure| unwritten(failure.error))?;
        sync_folder(folder)?;
        Ok(EncryptedBackup { file: file.to_owned(), files: copied.files, left_out: copied.left_out })
    }
}

/// The entries keep the modes of the folder and its files, which only their owner can read.
fn write_archive(folder: &Path, names: &[PathBuf], output: impl Write) -> std::io::Result<()> {
    let mut archive = tar::Builder::new(output);
    // An archive with sparse entries would be refused on the way back.
    archive.sparse(false);
    archive.append_dir(ARCHIVE_FOLDER, folder)?;
    for name in names {
        archive.append_file(Path::new(ARCHIVE_FOLDER).join(name), &mut File::open(folder.join(name))?)?;
    }
    archive.finish()
}

/// A private folder inside the home for a backup's plain files. It is removed when this is dropped or, after a kill,
/// when the next one is made.
struct Scratch {
    folder: PathBuf,
    _lock: FileLock,
}

impl Scratch {
    fn new(home: &Path) -> Result<Self> {
        let busy = || Error::new(ErrorCode::Busy, "another backup of this home is being made or restored");
        let lock = FileLock::try_acquire(&home.join("backup.lock"))?.ok_or_else(busy)?;
        let folder = home.join("backup.unfinished");
        std::fs::remove_dir_all(&folder).ok();
        create_private_folder(&folder)?;
        Ok(Self { folder, _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.folder).ok();
    }
}
