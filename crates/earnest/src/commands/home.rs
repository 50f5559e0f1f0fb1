//! Commands about the home as a whole: `init`, `id`, `backup` and `recover`.

use std::path::Path;
use std::process::ExitCode;

use earnest_store::{Backup, BackupError};
use earnest_wallet::{Kind, Operation, Seed, State, Wallet};
use serde_json::json;

use super::{Outcome, bounty, operations};
use crate::failure::Failure;
use crate::input;
use crate::output::{Output, counted};
use crate::settings::Settings;

/// The files that hold money, without which a backup is none.
const PRECIOUS: [&str; 2] = ["bounties.db", "wallet.db"];

const MAX_WORDS_TEXT: usize = 4 << 10;

fn public_key(wallet: &Wallet) -> String {
    wallet.receiving_key().x_only_public_key().to_string()
}

pub fn init(restore: bool, settings: &Settings, output: Output) -> Outcome {
    let seed = if restore {
        Seed::from_words(&input::read_stdin("the recovery words", MAX_WORDS_TEXT)?)?
    } else {
        Seed::generate()
    };
    let pubkey = public_key(&Wallet::create(&settings.home, &seed, settings.net()?)?);
    let text = || {
        let made = format!("Made a wallet in {}\nPublic key: {pubkey}\n", settings.home.display());
        match restore {
            true => format!("{made}\nNext, for each mint that you used: earnest wallet restore --mint URL"),
            false => format!(
                "{made}\nRecovery words:\n\n  {}\n\nWrite them down, with the mints that you use. Anyone who has them has your money.\n\
                 Next: earnest mints sync, earnest mints list, and earnest wallet trust URL",
                seed.words()
            ),
        }
    };
    let next_step = match restore {
        true => "The wallet is made all the same".to_owned(),
        false => format!(
            "Nobody has seen its words, so delete {} while it holds no money, and run this again",
            settings.home.display()
        ),
    };
    output.hand_over(json!({ "pubkey": pubkey, "mnemonic": seed.words() }), text, &next_step)?;
    Ok(ExitCode::SUCCESS)
}

pub fn id(settings: &Settings, output: Output) -> Outcome {
    let pubkey = public_key(&settings.wallet()?);
    output.show(json!({ "pubkey": pubkey }), || pubkey.clone());
    Ok(ExitCode::SUCCESS)
}

pub fn back_up(folder: &Path, settings: &Settings, output: Output) -> Outcome {
    for missing in PRECIOUS.map(|name| settings.home.join(name)).iter().filter(|path| !path.exists()) {
        earnest_store::check_not_lost(missing).map_err(|lost| no_backup(lost.into()))?;
    }
    // A mistyped home must not give an empty backup. The wallet is not opened, as that takes a write.
    let wallet = settings.home.join("wallet.db");
    if !wallet.try_exists().map_err(Failure::file(&wallet))? {
        return Err(earnest_wallet::Error::NoWallet(settings.home.clone()).into());
    }
    let Backup { files, left_out } = earnest_store::back_up(&settings.home, folder, &PRECIOUS).map_err(no_backup)?;
    for name in &left_out {
        output.tell(&format!(
            "warning: {} is damaged, and was left out. It holds no money: stop Earnest and delete it, and it is made anew.",
            settings.home.join(name).display()
        ));
    }
    output.show(json!({ "folder": folder, "files": files, "left_out": left_out }), || {
        format!(
            "Backed up {} to {}. Whoever can read it has your money.",
            counted(files.len() as u64, "file"),
            folder.display()
        )
    });
    Ok(ExitCode::SUCCESS)
}

fn no_backup(error: BackupError) -> Failure {
    let next_step = match error {
        BackupError::Damaged { .. } => {
            ". Keep this home and your earlier backups. Go on from the last of those, or get the wallet's money back \
             in a new home with `earnest init --restore`"
        }
        BackupError::DiskFull | BackupError::WriteRefused => ". Make room there, or name a folder on another disk",
        BackupError::KeepsChanging => ". Stop that process, and try again",
        BackupError::Store(_) => "",
    };
    Failure::new("storage", format!("no backup was made: {error}{next_step}"))
}

pub async fn recover(settings: &Settings, output: Output) -> Outcome {
    let (node, problem) = settings.node_for_money()?;
    let mut recovery = node.recover().await?;
    recovery.problems.extend(problem);
    output.show(&recovery, || {
        let mut parts = recovery.problems.clone();
        let is_unclaimed = |operation: &Operation| (operation.kind, operation.state) == (Kind::Send, State::Pending);
        let (unclaimed, others): (Vec<_>, Vec<_>) = recovery.operations.iter().cloned().partition(is_unclaimed);
        parts.extend((!others.is_empty()).then(|| operations::table(&others)));
        parts.extend((!unclaimed.is_empty()).then(|| {
            format!("{} still unclaimed; see `earnest wallet pending`.", counted(unclaimed.len() as u64, "send"))
        }));
        parts.extend((!recovery.bounties.is_empty()).then(|| bounty::table(&recovery.bounties)));
        if parts.is_empty() { "Nothing was unfinished.".into() } else { parts.join("\n\n") }
    });
    Ok(ExitCode::SUCCESS)
}
