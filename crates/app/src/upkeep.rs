//! Uses that concern the home as a whole: making its wallet, backing it up, and finishing what is unfinished.

use std::path::{Path, PathBuf};

use earnest_node::{Background, RecoveryReport};
use earnest_store::BackupError;
use earnest_wallet::{Seed, Wallet};
use futures_util::future::join_all;
use itertools::Itertools;
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{BountySummary, Error, ErrorCode, Home, Operation, Result};

/// The files that hold money, without which a backup is none.
pub(crate) const MONEY_FILES: [&str; 2] = ["bounties.db", Wallet::FILE];

/// A wallet that has just been made.
#[derive(Serialize, JsonSchema)]
pub struct NewWallet {
    /// The home's key as an Oracle, a Worker and a payee.
    #[schemars(with = "String")]
    pub pubkey: PublicKey,
    /// The recovery words. Whoever has them has the money.
    pub mnemonic: String,
}

/// The words from which the wallet's money can be restored.
#[derive(Serialize, JsonSchema)]
pub struct RecoveryWords {
    /// The words, with spaces between them. Whoever has them has the money.
    pub mnemonic: String,
}

/// A copy of the home, which is itself a home.
#[derive(Debug, Serialize)]
pub struct Backup {
    /// Where the copy is.
    pub folder: PathBuf,
    /// The files that were copied.
    pub files: Vec<PathBuf>,
    /// The damaged files that were left out. They hold no money.
    pub left_out: Vec<PathBuf>,
}

/// What a recovery has done.
#[derive(Serialize, JsonSchema)]
pub struct Recovery {
    /// The wallet's operations that were in flight or that recovery made, as they are now.
    pub operations: Vec<Operation>,
    /// The bounties that have moved on, or still have money locked.
    pub bounties: Vec<BountySummary>,
    /// What held a bounty up, which another recovery may get past, and whatever is damaged.
    pub problems: Vec<String>,
}

impl Home {
    /// Makes the home's wallet, from recovery words or else with new ones. It never replaces a wallet.
    pub fn create_wallet(&self, words: Option<&str>) -> Result<NewWallet> {
        self.check_wallet_access()?;
        let seed = match words {
            Some(words) => Seed::from_words(words)?,
            None => Seed::generate(),
        };
        let wallet = Wallet::create(self.folder(), &seed, self.net()?)?;
        Ok(NewWallet { pubkey: earnest_node::identity(&wallet).public_key(), mnemonic: seed.words() })
    }

    /// The home's key as an Oracle, a Worker and a payee.
    pub fn public_key(&self) -> Result<PublicKey> {
        Ok(self.keys()?.public_key())
    }

    /// The recovery words once more. Whoever sees them can take the money, so ask the user before showing them.
    pub fn recovery_words(&self) -> Result<RecoveryWords> {
        Ok(RecoveryWords { mnemonic: self.wallet()?.seed().words() })
    }

    /// Copies the home, which may be in use, into a new folder.
    pub fn back_up(&self, folder: &Path) -> Result<Backup> {
        self.check_money_files()?;
        let copied = earnest_store::back_up(self.folder(), folder, &MONEY_FILES).map_err(no_backup)?;
        Ok(Backup { folder: folder.to_owned(), files: copied.files, left_out: copied.left_out })
    }

    /// Fails unless the home has a wallet to back up, and has lost none of the files that hold money.
    pub(crate) fn check_money_files(&self) -> Result<()> {
        self.check_wallet_access()?;
        for path in MONEY_FILES.map(|name| self.folder().join(name)) {
            if !path.exists() {
                earnest_store::check_not_lost(&path).map_err(|lost| no_backup(lost.into()))?;
            }
        }
        // A mistyped home must not give an empty backup. The wallet is not opened, as that takes a write.
        let wallet = self.folder().join(Wallet::FILE);
        if !wallet.try_exists().map_err(Error::file(&wallet))? {
            return Err(earnest_wallet::Error::NoWallet(self.folder().to_owned()).into());
        }
        Ok(())
    }

    /// Goes once through all that is unfinished: swaps, queued tokens, refunds that are due, pay not yet collected,
    /// and payments of requests that wait on relays.
    pub async fn recover(&self) -> Result<Recovery> {
        let mut report = self.node_for_money()?.recover().await?;
        let collected = self.collect_payments().await?;
        report.operations.extend(collected.operations);
        let bounties = self.bounties_worth_telling(&report)?;
        let mut problems = report.problems;
        problems.extend(collected.problems);
        problems.extend(self.trust_list().err().map(|error| error.message));
        Ok(Recovery { operations: report.operations.into_iter().map(Operation::listed).collect(), bounties, problems })
    }

    /// Like [`Self::recover`], but also asks the mints at which nothing is unfinished whether they are there.
    pub async fn check_mints(&self) -> Result<Recovery> {
        let wallet = self.wallet()?;
        let mints = wallet.trusted_mints()?;
        let (recovery, answers) = tokio::join!(self.recover(), join_all(mints.iter().map(|mint| wallet.reach(mint))));
        let mut recovery = recovery?;
        let unreached = answers.into_iter().filter_map(Result::err).map(|error| error.to_string());
        recovery.problems = recovery.problems.into_iter().chain(unreached).unique().collect();
        Ok(recovery)
    }

    /// Keeps the wallet's queue, the home's own bounties and its owner's jobs moving, whichever process began them,
    /// until the result is dropped.
    pub fn run_in_background(&self) -> Result<Background> {
        Ok(self.node_with_relays()?.run_in_background())
    }

    /// The bounties that a recovery has moved on, and those that still have money locked.
    pub(crate) fn bounties_worth_telling(&self, report: &RecoveryReport) -> Result<Vec<BountySummary>> {
        let mut summaries = Vec::new();
        for bounty in &report.bounties {
            let summary = self.summary(bounty.id, bounty.role)?;
            summaries.extend(summary.filter(|summary| bounty.has_moved || summary.refund_at.is_some()));
        }
        Ok(summaries)
    }
}

pub(crate) fn no_backup(error: BackupError) -> Error {
    let next_step = match error {
        BackupError::Damaged { .. } => {
            ". Keep this home and your earlier backups. Go on from the last of those, or get the wallet's money back \
             in a new home with `earnest init --restore`"
        }
        BackupError::DiskFull | BackupError::WriteRefused => ". Make room there, or name a folder on another disk",
        BackupError::KeepsChanging => ". Stop that process, and try again",
        BackupError::Store(_) => "",
    };
    Error::new(ErrorCode::Storage, format!("no backup was made: {error}{next_step}"))
}
