//! A token's way into the queue: refused if it can never be ours, else stored before any request is made.

use std::collections::{BTreeSet, HashMap, hash_map};

use cashu::nut00::ProofV3;
use cashu::{KeySetInfo, Keys, MintUrl, SecretKey};

use super::conditions::access;
use crate::batch::y_of;
use crate::mint::Mint;
use crate::store::{Db, Fingerprint, Holding, IncomingProof};
use crate::{Error, Kind, Operation, OperationId, State, Token, TokenError, Wallet, now};

/// Mints take no longer secret or witness, and only say so when it is spent.
const MAX_SECRET: usize = 1024;
/// A locked token is redeemed this many seconds before its sender could take it back.
const BEFORE_LOCKTIME: u64 = 60 * 60;

/// A token that is fit to be queued.
pub struct IncomingToken {
    pub operation: Operation,
    proofs: Vec<IncomingProof>,
}

/// What became of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queued {
    New(OperationId),
    /// It had no proof that was not offered before, in this operation.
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
    mints: HashMap<MintUrl, Option<Mint<'w>>>,
    key: Option<SecretKey>,
}

impl<'w> Admission<'w> {
    pub fn new(wallet: &'w Wallet) -> Self {
        Self { wallet, mints: HashMap::new(), key: None }
    }

    pub fn admit(&mut self, mut token: Token, kind: Kind, preimage: Option<[u8; 32]>) -> Result<IncomingToken, Error> {
        let witness_len = |proof: &ProofV3| serde_json::json!(proof.witness).as_str().map_or(0, str::len);
        if token.proofs.iter().any(|proof| proof.secret.len().max(witness_len(proof)) > MAX_SECRET) {
            return Err(TokenError::Damaged("a secret or witness in it is longer than any mint takes").into());
        }
        let mut key = || self.key.get_or_insert_with(|| self.wallet.seed.account_key(0)).clone();
        let accesses = token
            .proofs
            .iter_mut()
            .map(|proof| access(proof, &mut key, preimage, now()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut entry = IncomingToken::unchecked(token, kind);
        let details = &mut entry.operation.details;
        details.alone = accesses.iter().any(|access| access.signs_all);
        details.locked_to_us = accesses.iter().all(|access| access.is_ours_alone);
        details.deadline =
            accesses.iter().filter_map(|access| access.locktime).min().map(|time| time.saturating_sub(BEFORE_LOCKTIME));

        let mut mint = self.known_mint(&entry.operation.mint)?;
        for (incoming, access) in entry.proofs.iter_mut().zip(accesses) {
            incoming.needs_our_signature = access.needs_our_signature;
            let Some(mint) = &mut mint else { continue };
            let Some(keyset) = mint.profile.keyset_named(&incoming.proof.keyset_id).cloned() else { continue };
            // The unit in a token is only its sender's word.
            entry.operation.unit = keyset.unit.clone();
            if let Some(keys) = mint.cached_keys(keyset.id)? {
                incoming.is_genuine = is_genuine(&incoming.proof, &keyset, &keys)?;
            }
        }
        entry.operation.details.is_unproven = entry.proofs.iter().any(|incoming| !incoming.is_genuine);
        Ok(entry)
    }

    fn known_mint(&mut self, url: &MintUrl) -> Result<Option<&mut Mint<'w>>, Error> {
        Ok(match self.mints.entry(url.clone()) {
            hash_map::Entry::Occupied(known) => known.into_mut().as_mut(),
            hash_map::Entry::Vacant(place) => match Mint::cached(self.wallet, url) {
                Ok(mint) => place.insert(Some(mint)).as_mut(),
                Err(Error::UntrustedMint(_)) => place.insert(None).as_mut(),
                Err(other) => return Err(other),
            },
        })
    }
}

/// `Ok(false)` if the proof has no DLEQ proof, so that only the mint can tell.
pub fn is_genuine(proof: &ProofV3, keyset: &KeySetInfo, keys: &Keys) -> Result<bool, Error> {
    let key = keys.amount_key(proof.amount).ok_or(Error::Forged)?;
    match proof.dleq {
        Some(_) => proof.into_proof(&keyset.id).verify_dleq(key).map(|()| true).map_err(|_| Error::Forged),
        None => Ok(false),
    }
}

impl IncomingToken {
    /// For a token whose witnesses the caller has made.
    pub fn unchecked(token: Token, kind: Kind) -> Self {
        let operation = Operation::new(kind, State::Deferred, &token.mint, &token.unit(), token.amount());
        let incoming = |proof: ProofV3| IncomingProof {
            y: y_of(&proof.secret),
            proof,
            is_genuine: false,
            needs_our_signature: false,
        };
        Self { operation, proofs: token.proofs.into_iter().map(incoming).collect() }
    }

    /// For a token of our own making.
    pub fn of_our_own(wallet: &Wallet, token: Token) -> Result<Self, Error> {
        Admission::new(wallet).admit(token, Kind::Reclaim, None)
    }

    /// Queues the proofs that are new.
    pub fn store(self, db: &Db, idempotency_key: Option<&str>) -> Result<Queued, Error> {
        let Self { mut operation, proofs } = self;
        let (mut new, mut holders) = (Vec::new(), BTreeSet::new());
        for incoming in proofs {
            let fingerprint = Fingerprint::of(&operation.mint, &incoming.proof);
            match db.holder_of(fingerprint)? {
                Some(holder) => drop(holders.insert(holder)),
                None => new.push((fingerprint, incoming)),
            }
        }
        if new.is_empty()
            && let Some(earlier) = earlier_operation(db, holders, operation.details.call.as_deref())?
        {
            return Ok(Queued::Duplicate(earlier));
        }
        for (fingerprint, incoming) in &new {
            take_over_if_ours(db, &mut operation, *fingerprint, incoming)?;
        }
        operation.amount = crate::fees::total(new.iter().map(|(_, incoming)| incoming.proof.amount.to_u64())).into();
        let id = db.add_operation(operation, idempotency_key)?;
        new.iter().try_for_each(|(fingerprint, incoming)| db.add_incoming(*fingerprint, id, incoming))?;
        Ok(Queued::New(id))
    }
}

/// The operation that a token was first stored as, given those that hold its proofs now: that of the same `call`, if
/// there is one.
fn earlier_operation(
    db: &Db,
    holders: BTreeSet<OperationId>,
    call: Option<&str>,
) -> Result<Option<OperationId>, Error> {
    let mut wholes = Vec::new();
    for id in holders {
        wholes.push(db.operation(db.operation(id)?.part_of.unwrap_or(id))?);
    }
    let of_this_call = wholes.iter().find(|whole| call.is_some() && whole.details.call.as_deref() == call);
    Ok(of_this_call.or(wholes.first()).map(|whole| whole.id))
}

/// One of our own proofs that comes back in a token moves into the queue, so that it is not counted twice.
fn take_over_if_ours(
    db: &Db,
    operation: &mut Operation,
    fingerprint: Fingerprint,
    incoming: &IncomingProof,
) -> Result<(), Error> {
    let Some((holding, ours)) = db.own_proof(&operation.mint, incoming.y)? else { return Ok(()) };
    if matches!(holding, Holding::Reserved(_)) || Fingerprint::of(&operation.mint, &ours.into()) != fingerprint {
        return Ok(());
    }
    db.set_holding(incoming.y, None)?;
    if let Holding::Sent(send) = holding
        && !db.has_sent_proofs(send)?
    {
        db.change_operation(send, |send| send.enter(State::Cancelled, None))?;
        operation.details.reclaims = Some(send);
    }
    Ok(())
}
