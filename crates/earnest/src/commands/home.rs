//! Commands about the home as a whole: `init`, `id`, `backup` and `recover`.

use std::path::Path;
use std::process::ExitCode;

use earnest_app::{Home, Operation, OperationKind, OperationState};
use serde_json::json;

use super::{Outcome, bounty, operations};
use crate::input;
use crate::output::{Output, counted};

const MAX_WORDS_TEXT: usize = 4 << 10;

pub fn init(restore: bool, home: &Home, output: Output) -> Outcome {
    let words = if restore { Some(input::read_stdin("the recovery words", MAX_WORDS_TEXT)?) } else { None };
    let wallet = home.create_wallet(words.as_deref())?;
    let folder = home.folder().display();
    let made = format!("Made a wallet in {folder}\nPublic key: {}\n", wallet.pubkey);
    if restore {
        let text = || format!("{made}\nNext, for each mint that you used: earnest wallet restore --mint URL");
        output.hand_over(&wallet, text, "The wallet is made all the same")?;
        return Ok(ExitCode::SUCCESS);
    }
    let text = format!(
        "{made}\nRecovery words:\n\n  {}\n\nWrite them down, with the mints that you use. Anyone who has them has your money.\n\
         Next: earnest mints sync, earnest mints list, and earnest wallet trust URL",
        wallet.mnemonic
    );
    let next_step =
        format!("Nobody has seen its words, so delete {folder} while it holds no money, and run this again");
    output.hand_over(&wallet, || text, &next_step)?;
    Ok(ExitCode::SUCCESS)
}

pub fn id(home: &Home, output: Output) -> Outcome {
    let pubkey = home.public_key()?;
    output.show(json!({ "pubkey": pubkey }), || pubkey.to_hex());
    Ok(ExitCode::SUCCESS)
}

pub fn back_up(folder: &Path, home: &Home, output: Output) -> Outcome {
    let backup = home.back_up(folder)?;
    for name in &backup.left_out {
        let next_step = "It holds no money: stop Earnest and delete it, and it is made anew.";
        output.tell(&format!(
            "warning: {} is damaged, and was left out. {next_step}",
            home.folder().join(name).display()
        ));
    }
    let files = counted(backup.files.len() as u64, "file");
    output.show(&backup, || format!("Backed up {files} to {}. Whoever can read it has your money.", folder.display()));
    Ok(ExitCode::SUCCESS)
}

pub async fn recover(home: &Home, output: Output) -> Outcome {
    let recovery = home.recover().await?;
    let is_unclaimed =
        |operation: &Operation| operation.kind == OperationKind::Send && operation.state == OperationState::Pending;
    let (unclaimed, others): (Vec<_>, Vec<_>) = recovery.operations.iter().cloned().partition(is_unclaimed);
    let mut parts = recovery.problems.clone();
    if !others.is_empty() {
        parts.push(operations::table(&others));
    }
    if !unclaimed.is_empty() {
        parts.push(format!(
            "{} still unclaimed; see `earnest wallet pending`.",
            counted(unclaimed.len() as u64, "send")
        ));
    }
    if !recovery.bounties.is_empty() {
        parts.push(bounty::table(&recovery.bounties));
    }
    output.show(&recovery, || if parts.is_empty() { "Nothing was unfinished.".into() } else { parts.join("\n\n") });
    Ok(ExitCode::SUCCESS)
}
