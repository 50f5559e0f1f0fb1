//! Commands about the home as a whole: `init`, `id`, `backup` and `recover`.

use std::path::Path;

use earnest_app::{Home, Operation, OperationKind, OperationState, Recovery};
use serde_json::json;

use super::{bounty, operations};
use crate::input;
use crate::output::{Outcome, Output, counted};

const MAX_WORDS_TEXT: usize = 4 << 10;

pub fn init(restore: bool, home: &Home, output: Output) -> Outcome {
    let words = if restore { Some(input::read_stdin("the recovery words", MAX_WORDS_TEXT)?) } else { None };
    let wallet = home.create_wallet(words.as_deref())?;
    let folder = home.folder().display();
    let made = format!("Made a wallet in {folder}\nPublic key: {}\n", wallet.pubkey);
    if restore {
        let text = || format!("{made}\nNext, for each mint that you used: earnest wallet restore --mint URL");
        return output.hand_over(&wallet, text, "The wallet is made all the same");
    }
    let warning = "Write them down, with the mints that you use. Anyone who has them has your money.";
    let commands = "Next: earnest mints sync, earnest mints list, and earnest wallet trust URL";
    let text = format!("{made}\nRecovery words:\n\n  {}\n\n{warning}\n{commands}", wallet.mnemonic);
    let next_step =
        format!("Nobody has seen its words, so delete {folder} while it holds no money, and run this again");
    output.hand_over(&wallet, || text, &next_step)
}

pub fn id(home: &Home, output: Output) -> Outcome {
    let pubkey = home.public_key()?;
    output.succeed(json!({ "pubkey": pubkey }), || pubkey.to_hex())
}

pub fn back_up(folder: &Path, home: &Home, output: Output) -> Outcome {
    let backup = home.back_up(folder)?;
    for path in backup.left_out.iter().map(|name| home.folder().join(name)) {
        let next_step = "It holds no money: stop Earnest and delete it, and it is made anew.";
        output.tell(&format!("warning: {} is damaged, and was left out. {next_step}", path.display()));
    }
    let done = format!("Backed up {} to {}", counted(backup.files.len() as u64, "file"), folder.display());
    output.succeed(&backup, || format!("{done}. Whoever can read it has your money."))
}

pub async fn recover(home: &Home, output: Output) -> Outcome {
    show_recovery(&home.recover().await?, output, "Nothing was unfinished.")
}

pub fn show_recovery(recovery: &Recovery, output: Output, if_nothing: &str) -> Outcome {
    let is_unclaimed =
        |operation: &Operation| operation.kind == OperationKind::Send && operation.state == OperationState::Pending;
    let (unclaimed, others): (Vec<_>, Vec<_>) = recovery.operations.iter().cloned().partition(is_unclaimed);
    let mut parts = recovery.problems.clone();
    if !others.is_empty() {
        parts.push(operations::table(&others));
    }
    if !unclaimed.is_empty() {
        let sends = counted(unclaimed.len() as u64, "send");
        parts.push(format!("{sends} still unclaimed; see `earnest wallet pending`."));
    }
    if !recovery.bounties.is_empty() {
        parts.push(bounty::table(&recovery.bounties));
    }
    output.succeed(recovery, || if parts.is_empty() { if_nothing.into() } else { parts.join("\n\n") })
}
