//! `wallet receive` and `wallet decode`.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use earnest_net::printable;
use earnest_node::Call;
use earnest_wallet::{
    DeferredReason, Event, MAX_TEXT, Operation, OperationId, ReceiveOptions, Received, State, Token, find_tokens,
};
use serde_json::json;

use super::{Outcome, mint_text, operations};
use crate::failure::Failure;
use crate::input;
use crate::output::{self, Output};
use crate::settings::Settings;

const MOST_MINTS_LOOKED_UP: usize = 20;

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
    /// Makes the call safe to repeat: without the same key, a token that was offered before is an error
    #[arg(long, value_name = "TEXT")]
    idempotency_key: Option<String>,
}

impl Source {
    /// The tokens, and what is wrong with whatever else was meant to be one.
    fn read(&self) -> Result<(Vec<Token>, Vec<Failure>), Failure> {
        // The shell splits a pasted text at its spaces and line ends, and a token may span them.
        let mut texts: Vec<_> =
            Some(self.text.join("\n")).filter(|_| !self.text.is_empty() && self.text != ["-"]).into_iter().collect();
        for file in &self.file {
            texts.push(input::read_text(file, MAX_TEXT)?);
        }
        if texts.is_empty() {
            texts.push(input::read_stdin("the token", MAX_TEXT)?);
        }
        let (mut tokens, mut failures) = (Vec::new(), Vec::<Failure>::new());
        for found in texts.iter().flat_map(|text| find_tokens(text).unwrap_or_else(|error| vec![Err(error)])) {
            match found {
                Ok(token) => tokens.push(token),
                Err(error) => failures.push(error.into()),
            }
        }
        if let ([path], [only], []) = (&self.text[..], &mut failures[..], &tokens[..])
            && std::path::Path::new(path).is_file()
        {
            only.message += ". To read that file, give it with --file";
        }
        Ok((tokens, failures))
    }

    pub fn decode(&self, output: Output) -> Outcome {
        let (mut tokens, mut failures) = self.read()?;
        if tokens.is_empty() {
            return Err(failures.remove(0));
        }
        // A link holds its token twice as often as not: once as its text, and once as its target.
        let mut seen = HashSet::new();
        tokens.retain(|token| seen.insert(token.encode()));
        let entry = |token: &Token| json!({ "mint": token.mint(), "unit": token.unit(), "amount": token.amount(), "proofs": token.proof_count(), "locked": token.is_locked(), "memo": token.memo() });
        let row = |token: &Token| {
            [
                token.mint().to_string(),
                token.amount().to_string(),
                token.unit().to_string(),
                token.proof_count().to_string(),
                if token.is_locked() { "yes" } else { "" }.into(),
                token.memo().unwrap_or_default().into(),
            ]
        };
        let json = json!({ "tokens": tokens.iter().map(entry).collect::<Vec<_>>(), "errors": failures });
        output.show(json, || {
            output::table(["MINT", "AMOUNT", "UNIT", "PROOFS", "LOCKED", "MEMO"], tokens.iter().map(row))
        });
        failures.iter().for_each(|failure| output.note(&format!("error: {}", failure.message)));
        Ok(output::status(failures.is_empty()))
    }
}

impl Receive {
    pub async fn run(self, settings: &Settings, output: Output) -> Outcome {
        let wallet = settings.wallet()?;
        let mut events = wallet.subscribe();
        let preimage = self
            .preimage
            .as_deref()
            .map(input::bytes32)
            .transpose()
            .map_err(|why| Failure::usage(format!("--preimage: {why}")))?;
        let (tokens, mut failures) = self.source.read()?;
        if tokens.is_empty() {
            return Err(failures.remove(0));
        }
        let call = self.idempotency_key.as_deref().map(|key| Call::new(key, &"receive")).transpose()?;
        let options =
            ReceiveOptions { trust: self.trust, preimage, idempotency_key: call.as_ref().map(Call::wallet_key) };
        let (received, refused) = wallet.receive_found(tokens.into_iter().map(Ok).collect(), &options).await?;
        failures.extend(refused.into_iter().map(Failure::from));
        let finalized = std::iter::from_fn(|| events.try_recv().ok())
            .filter_map(|event| if let Event::Finalized(done) = event { Some(done.id) } else { None });
        let settled_now: HashSet<_> = finalized.collect();
        let untrusted =
            received.iter().filter(|one| one.operation.deferred_reason == Some(DeferredReason::UntrustedMint));
        let untrusted: BTreeSet<_> = untrusted.map(|one| &one.operation.mint).collect();
        let (listings, known): (Vec<_>, Vec<_>) = untrusted
            .into_iter()
            .take(MOST_MINTS_LOOKED_UP)
            .map(|mint| mint_text::knowledge(mint, settings))
            .collect::<Result<_, _>>()?;
        let json = json!({ "operations": received, "errors": failures, "directory": listings.iter().flatten().collect::<Vec<_>>() });
        output.show(json, || [vec![describe(&received, &settled_now)], known].concat().join("\n"));
        failures.iter().for_each(|failure| output.note(&format!("error: {}", failure.message)));
        Ok(output::status(failures.is_empty() && received.iter().all(|one| one.operation.state != State::Failed)))
    }
}

/// A token that was queued before, and that this command has redeemed, is news.
fn describe(received: &[Received], settled_now: &HashSet<OperationId>) -> String {
    let (repeats, new): (Vec<_>, Vec<_>) =
        received.iter().partition(|one| one.duplicate && !settled_now.contains(&one.operation.id));
    let new: Vec<_> = new.into_iter().map(|one| one.operation.clone()).collect();
    let mut lines = match &new[..] {
        [] => Vec::new(),
        [one] if one.state == State::Finalized => {
            let unit = printable(&one.unit.to_string(), 20);
            vec![format!(
                "Received {} {unit}: {} less a fee of {}.",
                one.amount.to_u64() - one.fee.to_u64(),
                one.amount,
                one.fee
            )]
        }
        _ => vec![operations::table(&new)],
    };
    lines.extend(repeats.iter().map(|Received { operation, .. }| match operation.state {
        State::Finalized => {
            format!("You already received this, as operation {}. It brought nothing new.", operation.id)
        }
        State::Failed => {
            format!("You already tried this, as operation {}: {}.", operation.id, operations::state(operation))
        }
        _ => format!("This is already queued, as operation {}: {}.", operation.id, operations::state(operation)),
    }));
    if new.iter().any(|operation| operation.deferred_reason == Some(DeferredReason::UntrustedMint)) {
        lines.push("\nTo redeem, trust the mint with `earnest wallet trust URL`. To get the token back: `earnest wallet cancel ID`.".into());
    }
    if new.iter().any(Operation::is_at_risk) {
        lines.push("Until a deferred token is redeemed, its sender can still spend it.".into());
    }
    lines.join("\n")
}
