//! Whether we can spend a proof, going by its NUT-10 lock.

use bitcoin::hashes::{Hash, sha256};
use cashu::nut00::ProofV3;
use cashu::{Conditions, Id, Proof, PublicKey, SigFlag, SpendingConditions, nut10};

use crate::{Error, Result, TokenError, Wallet};

/// The terms on which this wallet can spend a proof.
#[derive(Default)]
pub struct LockTerms {
    pub needs_our_signature: bool,
    /// Nobody else can spend it before its locktime.
    pub is_ours_alone: bool,
    /// Its signature covers the whole swap, which it therefore cannot share.
    pub signs_all: bool,
    pub locktime: Option<u64>,
}

/// Reads a proof's lock, and fails if this wallet cannot open it. The right preimage goes into the proof's witness.
pub fn lock_terms(proof: &mut ProofV3, wallet: &Wallet, preimage: Option<[u8; 32]>) -> Result<LockTerms> {
    if nut10::Secret::try_from(&proof.secret).is_err() {
        // Mints refuse a plain proof that has a witness, and with it the whole swap.
        proof.witness = None;
        return Ok(LockTerms::default());
    }
    let lock =
        SpendingConditions::try_from(&proof.secret).map_err(|_| TokenError::Damaged("its lock cannot be read"))?;
    let (hash, first_key, conditions) = match lock {
        SpendingConditions::P2PKConditions { data, conditions } => (None, Some(data), conditions),
        SpendingConditions::HTLCConditions { data, conditions } => (Some(data), None, conditions),
    };
    let Conditions { locktime, pubkeys, refund_keys, num_sigs, num_sigs_refund, sig_flag } =
        conditions.unwrap_or_default();
    let keys: Vec<_> = first_key.into_iter().chain(pubkeys.unwrap_or_default()).collect();

    // Locks do not depend on the keyset, whose full id may not be known yet.
    let mut whole = proof.into_proof(&Id::from_bytes(&[0; 8]).expect("8 zero bytes are a version 1 id"));
    let is_preimage = |bytes: &[u8]| hash == Some(sha256::Hash::hash(bytes));
    let carried = whole.witness.as_ref().and_then(|witness| hex::decode(witness.preimage()?).ok());
    let preimage = preimage.map(Vec::from).into_iter().chain(carried).find(|bytes| is_preimage(bytes));
    if hash.is_some() {
        // A refund has an empty preimage until it is swapped, when it gets the form that its mint takes.
        whole.add_preimage(preimage.as_ref().map(hex::encode).unwrap_or_default());
        proof.witness = whole.witness.clone();
    }

    let signs_all = sig_flag == SigFlag::SigAll;
    let our_key = wallet.receiving_key().x_only_public_key();
    let is_ours = |key: &PublicKey| key.x_only_public_key() == our_key;
    // How many signatures we have to add to spend with these keys, which is 0 or 1. `None` if ours is not enough.
    let signatures_to_add = |keys: &[PublicKey], needed: Option<u64>| {
        let needed = if keys.is_empty() { 0 } else { needed.unwrap_or(1) };
        let signers: Vec<_> = keys.iter().filter(|key| !signs_all && has_signed(&whole, key)).collect();
        let can_add = keys.iter().any(is_ours) && !signers.iter().copied().any(is_ours);
        let missing = needed.saturating_sub(signers.len() as u64);
        (missing == 0 || (missing == 1 && can_add)).then_some(missing)
    };
    let has_expired = locktime.is_some_and(|locktime| locktime < wallet.store.now());
    let lacks_preimage = hash.is_some() && preimage.is_none();
    let mut to_add = if lacks_preimage { None } else { signatures_to_add(&keys, num_sigs) };
    if to_add.is_none() && has_expired {
        to_add = signatures_to_add(&refund_keys.unwrap_or_default(), num_sigs_refund);
    }
    let to_add = to_add.ok_or(if lacks_preimage { Error::MissingPreimage } else { Error::MissingKey })?;
    let needs_our_signature = to_add > 0;
    let is_ours_alone = needs_our_signature && !has_expired && keys.iter().all(is_ours);
    Ok(LockTerms { needs_our_signature, is_ours_alone, signs_all, locktime })
}

fn has_signed(proof: &Proof, key: &PublicKey) -> bool {
    let signatures = proof.witness.as_ref().and_then(|witness| witness.signatures()).unwrap_or_default();
    // No mint takes a witness long enough for more.
    let mut signatures = signatures.iter().take(16).filter_map(|hex| hex.parse().ok());
    signatures.any(|signature| key.verify(proof.secret.as_bytes(), &signature).is_ok())
}
