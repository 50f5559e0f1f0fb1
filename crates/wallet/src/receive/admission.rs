//! A token's way into the queue: refused if it can never be ours, else stored before any request is made.

use std::collections::{BTreeSet, HashMap};

use cashu::nut00::ProofV3;
use cashu::{KeySetInfo, Keys, MintUrl};

use super::conditions::lock_terms;
use crate::batch::y_of;
use crate::mint::Mint;
use crate::store::{Db, Fingerprint, IncomingProof};
use crate::{Error, Kind, Operation, OperationId, Result, State, Token, TokenError, Wallet};

/// Mints take no longer secret or witness, and only say so when it is spent.
pub const MAX_SECRET: usize = 1024;
/// A locked token is redeemed this many seconds before its sender could take it back.
const BEFORE_LOCKTIME: u64 = 60 * 60;

/// A token that is fit to be queued.
pub struct IncomingToken {
    pub operation: Operation,
    pub proofs: Vec<IncomingProof>,
}

/// What became of a token that was offered to the queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queued {
    New(OperationId),
    /// All of its proofs were offered before, as this operation.
    Duplicate(OperationId),
}

impl Queued {
    pub fn id(self) -> OperationId {
        match self {
            Self::New(id) | Self::Duplicate(id) => id,
        }
    }
}

/// Checks tokens against what is already known of their mints. It makes no request.
pub struct Admission<'w> {
    wallet: &'w Wallet,
    /// The mints met so far, with `None` for one that is not trusted.
    mints: HashMap<MintUrl, Option<Mint<'w>>>,
}

impl<'w> Admission<'w> {
    pub fn new(wallet: &'w Wallet) -> Self {
        Self { wallet, mints: HashMap::new() }
    }

    pub fn admit(&mut self, mut token: Token, kind: Kind, preimage: Option<[u8; 32]>) -> Result<IncomingToken> {
        let witness_len = |proof: &ProofV3| serde_json::json!(proof.witness).as_str().map_or(0, str::len);
        if token.proofs.iter().any(|proof| proof.secret.len().max(witness_len(proof)) > MAX_SECRET) {
            return Err(TokenError::Damaged("a secret or witness in it is longer than any mint takes").into());
        }
        let terms_of = |proof| lock_terms(proof, self.wallet, preimage);
        let locks = token.proofs.iter_mut().map(terms_of).collect::<Result<Vec<_>>>()?;
        let first_locktime = locks.iter().filter_map(|lock| lock.locktime).min();
        let IncomingToken { mut operation, mut proofs } = IncomingToken::unchecked(token, kind);
        operation.mint = self.wallet.current_url(&operation.mint)?;
        operation.details.alone = locks.iter().any(|lock| lock.signs_all);
        operation.details.locked_to_us = locks.iter().all(|lock| lock.is_ours_alone);
        operation.details.deadline = first_locktime.map(|time| time.saturating_sub(BEFORE_LOCKTIME));

        let mut mint = self.trusted_mint(&operation.mint)?;
        for (incoming, lock) in proofs.iter_mut().zip(locks) {
            incoming.needs_our_signature = lock.needs_our_signature;
            let Some(mint) = &mut mint else { continue };
            let Some(keyset) = mint.profile.keyset_named(&incoming.proof.keyset_id).cloned() else { continue };
            // The unit in a token is only its sender's word.
            operation.unit = keyset.unit.clone();
            if let Some(keys) = mint.cached_keys(keyset.id)? {
                incoming.is_genuine = is_genuine(&incoming.proof, &keyset, &keys)?;
            }
        }
        operation.details.is_unproven = proofs.iter().any(|incoming| !incoming.is_genuine);
        Ok(IncomingToken { operation, proofs })
    }

    fn trusted_mint(&mut self, url: &MintUrl) -> Result<Option<&mut Mint<'w>>> {
        if !self.mints.contains_key(url) {
            match Mint::cached(self.wallet, url) {
                Err(Error::UntrustedMint(_)) => self.mints.insert(url.clone(), None),
                mint => self.mints.insert(url.clone(), Some(mint?)),
            };
        }
        Ok(self.mints.get_mut(url).and_then(Option::as_mut))
    }
}

/// Whether a proof has a good DLEQ proof. A wrong one is [`Error::Forged`]; with none, only the mint can tell.
pub fn is_genuine(proof: &ProofV3, keyset: &KeySetInfo, keys: &Keys) -> Result<bool> {
    let key = keys.amount_key(proof.amount).ok_or(Error::Forged)?;
    match proof.dleq {
        Some(_) => proof.into_proof(&keyset.id).verify_dleq(key).map(|()| true).map_err(|_| Error::Forged),
        None => Ok(false),
    }
}

impl IncomingToken {
    /// Takes a token as it is, with whatever witnesses the caller has made.
    pub fn unchecked(token: Token, kind: Kind) -> Self {
        let operation = Operation::new(kind, State::Deferred, &token.mint, &token.unit(), token.amount());
        let incoming = |proof: ProofV3| {
            let fingerprint = Fingerprint::of(&token.mint, &proof);
            IncomingProof { fingerprint, y: y_of(&proof.secret), proof, is_genuine: false, needs_our_signature: false }
        };
        Self { operation, proofs: token.proofs.into_iter().map(incoming).collect() }
    }

    /// Queues the proofs that are new.
    pub fn store(self, db: &Db, idempotency_key: Option<&str>) -> Result<Queued> {
        let Self { mut operation, proofs } = self;
        operation.mint = db.current_url(&operation.mint)?;
        let mut new = Vec::new();
        let mut holders = BTreeSet::new();
        for incoming in proofs {
            if let Some(holder) = db.holder_of_proof(&operation.mint, &incoming.proof)? {
                holders.insert(holder);
            } else {
                new.push(incoming);
            }
        }
        if new.is_empty()
            && let Some(earlier) = first_stored_as(db, holders, operation.details.call.as_deref())?
        {
            return Ok(Queued::Duplicate(earlier));
        }
        db.begin_taking_back(&operation, &new)?;
        let new_amount = crate::fees::total(new.iter().map(|incoming| incoming.proof.amount.to_u64()));
        operation.details.already_spent = operation.amount.to_u64().saturating_sub(new_amount);
        operation.amount = new_amount.into();
        let id = db.add_operation(operation, idempotency_key)?;
        new.iter().try_for_each(|incoming| db.add_incoming(id, incoming))?;
        Ok(Queued::New(id))
    }
}

/// The operation that a token was first stored as, given those that hold its proofs now. That of `call` comes first.
fn first_stored_as(db: &Db, holders: BTreeSet<OperationId>, call: Option<&str>) -> Result<Option<OperationId>> {
    let mut wholes = Vec::new();
    for id in holders {
        wholes.push(db.operation(db.operation(id)?.part_of.unwrap_or(id))?);
    }
    let of_this_call = wholes.iter().find(|whole| whole.is_of_call(call));
    Ok(of_this_call.or(wholes.first()).map(|whole| whole.id))
}
