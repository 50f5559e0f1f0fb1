//! Files that only their owner can read.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::StoreError;

/// Makes the folder, or closes an existing one to others.
pub fn create_private_folder(path: &Path) -> Result<(), StoreError> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.and_then(|()| std::fs::set_permissions(path, Permissions::from_mode(0o700))).map_err(StoreError::file(path))
}

/// Opens a file for writing without emptying it, and makes it if it is missing.
pub fn open_private_file(path: &Path) -> Result<File, StoreError> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path).map_err(StoreError::file(path))
}

/// Gives a file new content, so that a reader or a crash finds all of the old or all of the new. Writers have to hold
/// a lock, as they share the draft's name.
pub fn replace_private_file(path: &Path, content: &[u8]) -> Result<(), StoreError> {
    let draft = path.with_added_extension("new");
    let mut file = open_private_file(&draft)?;
    let written = file.set_len(0).and_then(|()| file.write_all(content)).and_then(|()| file.sync_all());
    written.and_then(|()| std::fs::rename(&draft, path)).map_err(StoreError::file(path))?;
    path.parent().map_or(Ok(()), sync_folder)
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(StoreError::file(path))
}
