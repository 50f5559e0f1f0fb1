//! `wallet receive` and `wallet decode`.

use std::path::{Path, PathBuf};

use earnest_app::{DecodedToken, Error, ErrorCode, Home, NewReceive, OperationState, Receipt, Receipts, printable};

use super::{mint_text, operations};
use crate::advice::advise;
use crate::input;
use crate::output::{self, Outcome, Output};

#[derive(clap::Args)]
pub struct Source {
    /// Any text with tokens in it [default: stdin, which keeps them out of the shell's history]
    text: Vec<String>,
    /// A file with tokens in it; repeat for several
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Receive {
    #[command(flatten)]
    source: Source,
    /// Trust the tokens' mints
    #[arg(long)]
    trust: bool,
    /// The secret of a token that is locked to a hash
    #[arg(long, value_name = "HEX")]
    preimage: Option<String>,
    /// Succeed only if this much is then yours after fees, at a trusted mint; else leave the tokens unspent
    #[arg(long, value_name = "SATS")]
    require: Option<u64>,
    /// Makes the call safe to repeat: without the same key, a token that was offered before is an error
    #[arg(long, value_name = "TEXT")]
    idempotency_key: Option<String>,
}

impl Source {
    fn read(&self) -> Result<Vec<String>, Error> {
        let mut texts = Vec::new();
        if !self.text.is_empty() && self.text != ["-"] {
            // The shell splits a pasted text at its spaces and line ends, and a token may span them.
            texts.push(self.text.join("\n"));
        }
        for file in &self.file {
            texts.push(input::read_tokens(file)?);
        }
        if texts.is_empty() {
            texts.push(input::tokens_from_stdin()?);
        }
        Ok(texts)
    }

    /// Adds a hint if the text that held no token is the name of a file.
    fn explain(&self, mut error: Error) -> Error {
        if error.code == ErrorCode::BadToken && matches!(&self.text[..], [path] if Path::new(path).is_file()) {
            error.message += ". To read that file, give it with --file";
        }
        error
    }

    pub fn decode(&self, home: &Home, output: Output) -> Outcome {
        let decoded = home.decode(&self.read()?).map_err(|error| self.explain(error))?;
        let row = |token: &DecodedToken| {
            let locked = if token.locked { "yes" } else { "" }.into();
            let memo = token.memo.clone().unwrap_or_default();
            [token.mint.clone(), token.amount.to_string(), token.unit.clone(), token.proofs.to_string(), locked, memo]
        };
        let heads = ["MINT", "AMOUNT", "UNIT", "PROOFS", "LOCKED", "MEMO"];
        output.show(&decoded, || output::table(heads, decoded.tokens.iter().map(row)));
        decoded.errors.iter().for_each(|error| output.note(&format!("error: {error}")));
        Ok(output::status(decoded.errors.is_empty()))
    }
}

impl Receive {
    pub async fn run(self, home: &Home, output: Output) -> Outcome {
        let Self { source, trust, preimage, require, idempotency_key } = self;
        // A home with no wallet says so before it asks for a paste.
        home.public_key()?;
        let new = NewReceive { texts: source.read()?, trust, preimage, require, idempotency_key };
        let mut receipts = home.receive(new).await.map_err(|error| source.explain(error))?;
        receipts.errors.iter_mut().for_each(advise);
        output.show(&receipts, || describe(&receipts));
        receipts.errors.iter().for_each(|error| output.note(&format!("error: {error}")));
        let has_failed = receipts.operations.iter().any(|receipt| receipt.operation.state == OperationState::Failed);
        Ok(output::status(receipts.errors.is_empty() && !has_failed))
    }
}

fn describe(receipts: &Receipts) -> String {
    // A token that was queued before, and that this command has redeemed, is news.
    let is_a_repeat = |receipt: &&Receipt| receipt.duplicate && !receipt.was_redeemed_now;
    let (repeats, new): (Vec<_>, Vec<_>) = receipts.operations.iter().partition(is_a_repeat);
    let new: Vec<_> = new.into_iter().map(|receipt| receipt.operation.clone()).collect();
    let mut lines = match &new[..] {
        [] => Vec::new(),
        [one] if one.state == OperationState::Finalized => {
            let unit = printable(&one.unit.to_string(), 20);
            let spent = one.explanation.as_ref().map(|spent| format!(" Note: {spent}.")).unwrap_or_default();
            vec![format!("Received {} {unit}: {} less a fee of {}.{spent}", one.amount - one.fee, one.amount, one.fee)]
        }
        _ => vec![operations::table(&new)],
    };
    for Receipt { operation, .. } in repeats {
        let earlier = format!("operation {}", operation.id);
        let state = operations::state(operation);
        lines.push(match operation.state {
            OperationState::Finalized => format!("You already received this, as {earlier}. It brought nothing new."),
            OperationState::Failed => format!("You already tried this, as {earlier}: {state}."),
            _ => format!("This is already queued, as {earlier}: {state}."),
        });
    }
    if !receipts.untrusted_mints.is_empty() {
        let cancel = "To get the token back: `earnest wallet cancel ID`.";
        lines.push(format!("\nTo redeem, trust the mint with `earnest wallet trust URL`. {cancel}"));
    }
    if new.iter().any(|operation| operation.is_at_risk()) {
        lines.push(
            "Until a deferred token is redeemed, its sender can still spend it. `earnest wallet redeem` tries now."
                .into(),
        );
    }
    for mint in receipts.untrusted_mints.iter().map(ToString::to_string) {
        lines.push(mint_text::reputation(&mint, receipts.directory.iter().find(|entry| entry.id == mint), None));
    }
    lines.join("\n")
}
