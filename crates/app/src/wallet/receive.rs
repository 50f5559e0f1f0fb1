//! Taking in the tokens of pasted text.

use std::collections::{BTreeSet, HashSet};

use earnest_directory::Entry;
use earnest_node::IdempotentCall;
use earnest_wallet::{DeferredReason, Event, MintUrl, ReceiveOptions, Token, TokenError, find_tokens};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, Home, Operation, Result, input};

const MOST_MINTS_LOOKED_UP: usize = 20;

/// Tokens to take in.
#[derive(Clone, Default)]
pub struct NewReceive {
    /// Any texts with tokens in them.
    pub texts: Vec<String>,
    /// Whether to trust the tokens' mints.
    pub trust: bool,
    /// For a token that is locked to a hash, the preimage in hex.
    pub preimage: Option<String>,
    /// The sats that the tokens have to bring together after fees, at a trusted mint. Else they are left unspent.
    pub require: Option<u64>,
    /// With a key, a repeat of the call succeeds. Any other call with the same token fails with `already_received`.
    pub idempotency_key: Option<String>,
}

/// What became of the tokens of a text.
#[derive(Serialize, JsonSchema)]
pub struct Receipts {
    /// The operations of the tokens that were taken.
    pub operations: Vec<Receipt>,
    /// What is wrong with whatever else was meant to be a token.
    pub errors: Vec<Error>,
    /// What the directory has on the mints that tokens wait to be trusted.
    pub directory: Vec<Entry>,
    /// The mints that were looked up there.
    #[serde(skip)]
    pub untrusted_mints: Vec<MintUrl>,
}

/// What became of one token.
#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    /// The token's operation. It has brought money only once it is `finalized`.
    #[serde(flatten)]
    pub operation: Operation,
    /// Whether the operation is an earlier one: of a call with the same idempotency key, of a token that failed, or of
    /// one that waited for the trust that this call gave.
    pub duplicate: bool,
    /// Whether this call has redeemed the token.
    #[serde(skip)]
    pub was_redeemed_now: bool,
}

/// What the tokens of a text say of themselves.
#[derive(Debug, Serialize)]
pub struct DecodedTokens {
    /// The tokens, without repeats.
    pub tokens: Vec<DecodedToken>,
    /// What is wrong with whatever else was meant to be a token.
    pub errors: Vec<Error>,
}

/// What a token says of itself. No mint has confirmed it.
#[derive(Debug, Serialize)]
pub struct DecodedToken {
    /// The mint's address.
    pub mint: String,
    /// The unit of its amount.
    pub unit: String,
    /// The sum of its proofs.
    pub amount: u64,
    /// How many proofs it has.
    pub proofs: usize,
    /// Whether it is locked to a key or a hash.
    pub locked: bool,
    /// The sender's words.
    pub memo: Option<String>,
}

impl Home {
    /// Takes in every token of the texts, in one swap for each mint. It fails only if none could be taken.
    ///
    /// With `require` it succeeds only if that much is now ours, and defers nothing. After `unfinished` the outcome
    /// is not known yet, and a repeat with the same idempotency key tells it.
    pub async fn receive(&self, new: NewReceive) -> Result<Receipts> {
        let wallet = self.wallet()?;
        let preimage = new.preimage.as_deref().map(input::bytes32).transpose();
        let call = new.idempotency_key.map(|key| IdempotentCall::new(key, &"receive")).transpose()?;
        let options = ReceiveOptions {
            trust: new.trust,
            preimage: preimage.map_err(|_| Error::usage("a preimage is 64 hex digits").in_field("preimage"))?,
            idempotency_key: call.as_ref().map(IdempotentCall::wallet_key),
        };
        let mut events = wallet.subscribe();
        let found = tokens_in(&new.texts);
        let (received, errors) = match new.require {
            None => wallet.receive_found(found, &options).await?,
            Some(_) if new.trust => {
                return Err(Error::usage("`require` cannot go with `trust`: a payer could name a mint of its own"));
            }
            Some(sats) => {
                let tokens = found.into_iter().try_collect().map_err(earnest_wallet::Error::BadToken)?;
                (vec![wallet.receive_at_least(tokens, sats, &options).await?], Vec::new())
            }
        };
        let mut redeemed_now = HashSet::new();
        while let Ok(event) = events.try_recv() {
            if let Event::Finalized(operation) = event {
                redeemed_now.insert(operation.id);
            }
        }

        let mut operations = Vec::new();
        let mut untrusted = BTreeSet::new();
        for earnest_wallet::Received { operation, duplicate } in received {
            if operation.deferred_reason == Some(DeferredReason::UntrustedMint) {
                untrusted.insert(operation.mint.clone());
            }
            let was_redeemed_now = redeemed_now.contains(&operation.id);
            operations.push(Receipt { operation: Operation::listed(operation), duplicate, was_redeemed_now });
        }
        let untrusted_mints: Vec<_> = untrusted.into_iter().take(MOST_MINTS_LOOKED_UP).collect();
        // The tokens are stored by now, so a damaged directory must not make this call look failed.
        let directory = self.directory_entries(&untrusted_mints).unwrap_or_default().into_iter().flatten().collect();
        Ok(Receipts { operations, errors: errors.into_iter().map(Error::from).collect(), directory, untrusted_mints })
    }

    /// Reads the tokens of the texts, with no wallet and no request. It fails only if there is none.
    pub fn decode(&self, texts: &[String]) -> Result<DecodedTokens> {
        let (tokens, errors): (Vec<_>, Vec<_>) = tokens_in(texts).into_iter().partition_result();
        // A link holds its token twice as often as not: once as its text, and once as its target.
        let tokens: Vec<_> = tokens.iter().unique_by(|token| token.encode()).map(decoded).collect();
        let errors: Vec<Error> = errors.into_iter().map(|error| earnest_wallet::Error::from(error).into()).collect();
        match errors.first() {
            Some(error) if tokens.is_empty() => Err(error.clone()),
            _ => Ok(DecodedTokens { tokens, errors }),
        }
    }
}

fn decoded(token: &Token) -> DecodedToken {
    DecodedToken {
        mint: token.mint().to_string(),
        unit: token.unit().to_string(),
        amount: token.amount().to_u64(),
        proofs: token.proof_count(),
        locked: token.is_locked(),
        memo: token.memo().map(str::to_owned),
    }
}

fn tokens_in(texts: &[String]) -> Vec<Result<Token, TokenError>> {
    texts.iter().flat_map(|text| find_tokens(text).unwrap_or_else(|error| vec![Err(error)])).collect()
}
