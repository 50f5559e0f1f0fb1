//! The Oracles that a home relies on when a call names none.
//!
//! The home's list is a text file and not a table, so that it can be kept before there is a wallet, and read by a use
//! that must not open one.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use crate::settings::MAX_SETTINGS_FILE;
use crate::{Error, ErrorCode, Home, Result, input};

/// The most Oracles that one request can list, unless they are a FROST group.
pub const MAX_LISTED_ORACLES: usize = earnest_protocol::message::MAX_ORACLES;

const FILE: &str = "trusted-oracles.txt";

/// The home's list of trusted Oracles, after a change.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TrustedOracles {
    /// The keys, the last trusted first. A bounty lists the first 5.
    #[schemars(with = "Vec<String>")]
    pub trusted: Vec<PublicKey>,
    /// Whether `EARNEST_ORACLES`, `config.toml` or a server's `--oracle` names Oracles, which are then used in place of the list.
    pub overridden: bool,
}

impl Home {
    /// The Oracles to rely on: the `named` ones if there are any, else those of the settings, else the home's list.
    pub fn usual_oracles(&self, named: &[PublicKey]) -> Result<Vec<PublicKey>> {
        if !named.is_empty() {
            return Ok(named.to_vec());
        }
        let of_the_settings = self.config().oracles.clone()?;
        if !of_the_settings.is_empty() {
            return Ok(of_the_settings);
        }
        read_list(&self.oracle_list())
    }

    /// Puts these Oracles at the front of the home's list. It needs no wallet, and makes no request.
    pub async fn trust_oracles(&self, keys: &[PublicKey]) -> Result<TrustedOracles> {
        self.change_oracle_list(keys, |list| Ok(keys.iter().copied().chain(list).unique().collect())).await
    }

    /// Takes these Oracles off the home's list. Bounties that are open go on with them.
    pub async fn untrust_oracles(&self, keys: &[PublicKey]) -> Result<TrustedOracles> {
        let remove = |mut list: Vec<PublicKey>| {
            // A mistyped key must not leave its user thinking that the Oracle is gone.
            if let Some(unknown) = keys.iter().find(|key| !list.contains(key)) {
                return Err(Error::usage(format!("{unknown} is not on this home's list of trusted Oracles")));
            }
            list.retain(|key| !keys.contains(key));
            Ok(list)
        };
        self.change_oracle_list(keys, remove).await
    }

    async fn change_oracle_list(
        &self,
        keys: &[PublicKey],
        change: impl FnOnce(Vec<PublicKey>) -> Result<Vec<PublicKey>>,
    ) -> Result<TrustedOracles> {
        self.check_wallet_access()?;
        if keys.is_empty() {
            return Err(Error::usage("name at least one Oracle"));
        }
        let path = self.oracle_list();
        earnest_store::create_private_folder(self.folder())?;
        let _lock = earnest_store::FileLock::acquire(&path.with_extension("lock")).await?;
        let trusted = change(read_list(&path)?)?;
        let lines: String = trusted.iter().map(|key| key.to_hex() + "\n").collect();
        earnest_store::replace_private_file(&path, lines.as_bytes())?;
        Ok(TrustedOracles { trusted, overridden: !self.config().oracles.as_ref().is_ok_and(Vec::is_empty) })
    }

    fn oracle_list(&self) -> PathBuf {
        self.folder().join(FILE)
    }
}

/// The error for a use that cannot do without an Oracle.
pub(crate) fn none_is_trusted() -> Error {
    Error::usage("name at least one Oracle, or trust one for good with `earnest oracles trust KEY`")
}

fn read_list(path: &Path) -> Result<Vec<PublicKey>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let mut keys = Vec::new();
    for (index, line) in input::read_text(path, MAX_SETTINGS_FILE)?.lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let unreadable = |why| Error::new(ErrorCode::Config, format!("{}, line {}: {why}", path.display(), index + 1));
        keys.push(input::key(line).map_err(unreadable)?);
    }
    Ok(keys.into_iter().unique().collect())
}
