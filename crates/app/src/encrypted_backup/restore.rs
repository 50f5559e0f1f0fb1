//! The way back from an encrypted backup into a new home.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use age::{DecryptError, Decryptor, Identity};
use earnest_directory::Directory;
use earnest_store::{create_private_folder, is_of_a_running_process, open_private_file, sync_folder};
use earnest_wallet::Wallet;
use nostr::PublicKey;
use serde::Serialize;

use super::{ARCHIVE_FOLDER, Scratch, keys};
use crate::{Error, ErrorCode, Home, Result};

const MAX_FILES: usize = 1000;

/// A home that has just been made from a backup.
#[derive(Debug, Serialize)]
pub struct RestoredBackup {
    /// The home's key as an Oracle, a Worker and a payee.
    pub pubkey: PublicKey,
    /// The files that were put into the home.
    pub files: Vec<PathBuf>,
    /// The files that the folder already had, such as its `config.toml`, and that were not replaced.
    pub kept: Vec<PathBuf>,
}

impl Home {
    /// Fills this home, which has to be new, from an encrypted backup. It replaces no file. `identity` is a file of
    /// secret age keys, and `passphrase` is called if the backup is under one.
    pub fn restore_backup(
        &self,
        file: &Path,
        identity: Option<&Path>,
        passphrase: impl FnOnce() -> Result<String>,
    ) -> Result<RestoredBackup> {
        self.check_wallet_access()?;
        check_has_no_wallet(self.folder())?;
        let archive = decrypt(file, identity, passphrase)?;
        create_private_folder(self.folder())?;
        let scratch = Scratch::new(self.folder())?;
        let mut names = unpack(archive, &scratch.folder)?;
        let pubkey = match Wallet::open(&scratch.folder, self.net()?) {
            Ok(wallet) => earnest_node::identity(&wallet).public_key(),
            Err(earnest_wallet::Error::NoWallet(_)) => return Err(bad_backup("it holds no wallet")),
            Err(error) => return Err(bad_backup(&format!("its wallet cannot be opened ({error})"))),
        };

        check_has_no_wallet(self.folder())?;
        check_databases_fit(self.folder(), &scratch.folder)?;
        // The wallet comes last, so that a home which has one is whole.
        names.sort_by_key(|name| name == Wallet::FILE);
        let mut restored = RestoredBackup { pubkey, files: Vec::new(), kept: Vec::new() };
        for name in names {
            let path = self.folder().join(&name);
            // Unlike a rename, a link never replaces a file.
            match std::fs::hard_link(scratch.folder.join(&name), &path) {
                Ok(()) => restored.files.push(name),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && name != Path::new(Wallet::FILE) => {
                    restored.kept.push(name)
                }
                Err(error) => return Err(Error::file(&path)(error)),
            }
            sync_folder(self.folder())?;
        }
        Ok(restored)
    }
}

fn check_has_no_wallet(home: &Path) -> Result<()> {
    if home.join(Wallet::FILE).exists() {
        return Err(earnest_wallet::Error::WalletExists(home.to_owned()).into());
    }
    Ok(())
}

/// Fails if the home has a database, or a part of one, that would not belong with those of the backup. It may have a
/// directory, which holds no money, and the backup's own files, from a restore that was cut off.
fn check_databases_fit(home: &Path, unpacked: &Path) -> Result<()> {
    let has_directory = home.join(Directory::FILE).exists();
    for entry in home.read_dir().map_err(Error::file(home))? {
        let name = PathBuf::from(entry.map_err(Error::file(home))?.file_name());
        let is_of_a_database = name.extension().is_some_and(|end| end == "db" || end == "db-wal" || end == "db-shm");
        let is_of_the_directory = has_directory && name.with_extension("db") == Path::new(Directory::FILE);
        let path = home.join(&name);
        if is_of_a_database && !is_of_the_directory && !have_the_same_bytes(&path, &unpacked.join(&name)) {
            return Err(Error::usage(format!("a backup goes into a new home, and this one has {}", path.display())));
        }
    }
    Ok(())
}

fn have_the_same_bytes(one: &Path, other: &Path) -> bool {
    let (Ok(one), Ok(other)) = (File::open(one), File::open(other)) else { return false };
    let bytes = |file| BufReader::new(file).bytes().map(Result::ok);
    bytes(one).eq(bytes(other))
}

fn decrypt(file: &Path, identity: Option<&Path>, passphrase: impl FnOnce() -> Result<String>) -> Result<impl Read> {
    let source = BufReader::new(File::open(file).map_err(Error::file(file))?);
    if file.is_dir() {
        return Err(Error::usage("that is a folder. A plain backup is itself a home: name it with --home"));
    }
    let decryptor =
        Decryptor::new_buffered(source).map_err(|_| bad_backup("it is not a file in age's binary format"))?;
    let (identities, if_wrong) = match (decryptor.is_scrypt(), identity) {
        (true, _) => (vec![keys::identity_of(passphrase()?)], "the passphrase is wrong"),
        (false, Some(file)) => (keys::identities_in(file)?, "it was encrypted to another key"),
        (false, None) => return Err(Error::usage("the backup was encrypted to a key; name its file with --identity")),
    };
    decryptor.decrypt(identities.iter().map(|one| one.as_ref() as &dyn Identity)).map_err(|error| match error {
        DecryptError::DecryptionFailed | DecryptError::NoMatchingKeys => bad_backup(if_wrong),
        DecryptError::ExcessiveWork { .. } => bad_backup("trying its passphrase would take over 1 GiB of memory"),
        _ => damaged(error),
    })
}

/// Writes the archive's files into `folder`, and gives their names. It takes nothing that a backup does not hold.
fn unpack(source: impl Read, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut archive = tar::Archive::new(source);
    let mut names = Vec::new();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = entry.path().map_err(damaged)?.into_owned();
        let kind = entry.header().entry_type();
        if kind.is_dir() && path == Path::new(ARCHIVE_FOLDER) {
            continue;
        }
        let name = file_name(&path).filter(|name| kind.is_file() && !names.contains(name) && names.len() < MAX_FILES);
        let name = name.ok_or_else(|| bad_backup("it holds something that no backup of a home does"))?;
        copy_out(&mut entry, &folder.join(&name))?;
        names.push(name);
    }
    // Only its last chunk shows that an age file is whole.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).map_err(damaged)?;
    Ok(names)
}

/// The name of a file that lies directly in the archive's folder, unless it is one that belongs to a running process.
fn file_name(path: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = path.strip_prefix(ARCHIVE_FOLDER).ok()?.components().collect();
    let [Component::Normal(name)] = parts[..] else { return None };
    (!is_of_a_running_process(path)).then(|| name.into())
}

/// Copies by hand, to tell a damaged backup from a full disk.
fn copy_out(entry: &mut impl Read, path: &Path) -> Result<()> {
    let mut file = open_private_file(path)?;
    let mut chunk = vec![0; 64 << 10];
    loop {
        match entry.read(&mut chunk).map_err(damaged)? {
            0 => return file.sync_all().map_err(Error::file(path)),
            length => file.write_all(&chunk[..length]).map_err(Error::file(path))?,
        }
    }
}

/// The cause is left out, as tar's errors quote what they read.
fn damaged(_cause: impl std::error::Error) -> Error {
    bad_backup("it is damaged, cut short, or not a backup of a home")
}

fn bad_backup(why: &str) -> Error {
    Error::new(ErrorCode::BadBackup, format!("the backup was not restored: {why}"))
}
