//! Commands about the home as a whole: `init`, `words`, `id` and `recover`.

use std::io::IsTerminal;
use std::path::PathBuf;

use earnest_app::{Error, ErrorCode, Home, Operation, OperationKind, OperationState, Recovery};
use serde_json::json;

use super::{backup, bounty, operations};
use crate::input;
use crate::output::{Outcome, Output, counted};

const MAX_WORDS_TEXT: usize = 4 << 10;
const KEEP_THEM: &str = "Write them down, with the mints that you use. Anyone who has them has your money.";

#[derive(clap::Args)]
pub struct Init {
    /// Read existing recovery words from stdin instead
    #[arg(long)]
    restore: bool,
    /// Make this home from a file of `earnest backup --encrypt` instead
    #[arg(long, value_name = "FILE", conflicts_with = "restore")]
    from_backup: Option<PathBuf>,
    /// The file with the secret age key that the backup was encrypted to
    #[arg(long, value_name = "FILE", requires = "from_backup", conflicts_with = "passphrase_file")]
    identity: Option<PathBuf>,
    /// A file whose first line is the backup's passphrase [default: ask on a terminal, else stdin]
    #[arg(long, value_name = "FILE", requires = "from_backup")]
    passphrase_file: Option<PathBuf>,
}

impl Init {
    pub fn run(self, home: &Home, output: Output) -> Outcome {
        match self.from_backup {
            Some(file) => {
                backup::restore(&file, self.identity.as_deref(), self.passphrase_file.as_deref(), home, output)
            }
            None => make_wallet(self.restore, home, output),
        }
    }
}

fn make_wallet(restore: bool, home: &Home, output: Output) -> Outcome {
    let words = if restore { Some(input::read_stdin("the recovery words", MAX_WORDS_TEXT)?) } else { None };
    let wallet = home.create_wallet(words.as_deref())?;
    let folder = home.folder().display();
    let made = format!("Made a wallet in {folder}\nPublic key: {}\n", wallet.pubkey);
    if restore {
        let text = || format!("{made}\nNext, for each mint that you used: earnest wallet restore --mint URL");
        return output.hand_over(&wallet, text, "The wallet is made all the same");
    }
    let commands = "Next: earnest mints sync, earnest mints list, and earnest wallet trust URL";
    let text = format!("{made}\nRecovery words:\n\n  {}\n\n{KEEP_THEM}\n{commands}", wallet.mnemonic);
    output.hand_over(&wallet, || text, "The wallet is made all the same, and `earnest words` shows its words")
}

pub fn words(yes: bool, home: &Home, output: Output) -> Outcome {
    let words = home.recovery_words()?;
    if !yes {
        if !std::io::stdin().is_terminal() {
            return Err(Error::usage("there is no terminal to ask on; give --yes to print the recovery words"));
        }
        let answer = input::prompt("Anyone who sees the recovery words can take your money. Show them? [y/N] ")?;
        if !answer.trim().starts_with(['y', 'Y']) {
            return Err(Error::new(ErrorCode::Interrupted, "the words were not shown"));
        }
    }
    output.note(KEEP_THEM);
    output.succeed(&words, || words.mnemonic.clone())
}

pub fn id(home: &Home, output: Output) -> Outcome {
    let pubkey = home.public_key()?;
    output.succeed(json!({ "pubkey": pubkey }), || pubkey.to_hex())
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
        parts.push(format!(
            "{sends} still unclaimed. `earnest wallet pending` has the ids, and `earnest wallet show ID` the token."
        ));
    }
    if !recovery.bounties.is_empty() {
        parts.push(bounty::table(&recovery.bounties));
    }
    output.succeed(recovery, || if parts.is_empty() { if_nothing.into() } else { parts.join("\n\n") })
}
