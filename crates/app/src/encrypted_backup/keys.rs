//! The passphrases and age keys that lock and open a backup. No error here repeats one.

use std::path::Path;

use age::{Encryptor, Identity, IdentityFile, Recipient};
use itertools::Itertools;

use crate::{Error, Result, input};

/// scrypt's cost as a power of two, which is that of the `age` program: 256 MiB and about a second. The library would
/// time this machine instead, and so choose a weak one whenever the machine is busy.
const WORK_FACTOR: u8 = 18;
/// A file that asks for more than 1 GiB is not tried.
const MAX_WORK_FACTOR: u8 = 20;
const SHORTEST_PASSPHRASE: usize = 8;
const MAX_IDENTITY_FILE: usize = 64 << 10;

pub(super) fn encryptor_under(passphrase: String) -> Result<Encryptor> {
    if passphrase.chars().count() < SHORTEST_PASSPHRASE {
        return Err(Error::usage(format!("a backup's passphrase needs at least {SHORTEST_PASSPHRASE} characters")));
    }
    let mut recipient = age::scrypt::Recipient::new(passphrase.into());
    recipient.set_work_factor(WORK_FACTOR);
    Encryptor::with_recipients([&recipient as &dyn Recipient].into_iter()).map_err(Error::usage)
}

pub(super) fn encryptor_to(keys: &[String]) -> Result<Encryptor> {
    let recipients: Vec<_> = keys.iter().map(|key| recipient(key.trim())).try_collect()?;
    let mixed = |_| Error::usage("post-quantum age keys cannot be mixed with others");
    Encryptor::with_recipients(recipients.iter().map(Box::as_ref)).map_err(mixed)
}

#[expect(deprecated, reason = "these are the keys that `age-keygen` makes")]
fn recipient(key: &str) -> Result<Box<dyn Recipient>> {
    if let Ok(classic) = key.parse::<age::x25519::Recipient>() {
        return Ok(Box::new(classic));
    }
    match key.parse::<age::pq::Recipient>() {
        Ok(post_quantum) => Ok(Box::new(post_quantum)),
        Err(_) => Err(Error::usage("a recipient is a public age key, which begins with age1")),
    }
}

pub(super) fn identity_of(passphrase: String) -> Box<dyn Identity + Send + Sync> {
    let mut identity = age::scrypt::Identity::new(passphrase.into());
    identity.set_max_work_factor(MAX_WORK_FACTOR);
    Box::new(identity)
}

/// Reads a file of secret keys, as `age-keygen` writes it.
pub(super) fn identities_in(file: &Path) -> Result<Vec<Box<dyn Identity + Send + Sync>>> {
    let lines = input::read_text(file, MAX_IDENTITY_FILE)?.lines().map(str::trim).join("\n");
    let identities = IdentityFile::from_buffer(lines.as_bytes()).ok().and_then(|keys| keys.into_identities().ok());
    let unusable = || Error::usage(format!("{} is not a file of AGE-SECRET-KEY-… lines", file.display()));
    identities.filter(|identities| !identities.is_empty()).ok_or_else(unusable)
}
