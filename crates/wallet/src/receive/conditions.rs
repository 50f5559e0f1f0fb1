//! Whether we can spend a proof, going by its NUT-10 lock.

use bitcoin::hashes::{Hash, sha256};
use cashu::nut00::ProofV3;
use cashu::{Conditions, Id, Proof, PublicKey, SecretKey, SigFlag, SpendingConditions, nut10};

use crate::Error;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LockTerms {
    pub needs_our_signature: bool,
    /// Nobody else can spend it before its locktime.
    pub is_ours_alone: bool,
    /// Its signature covers the whole swap, which it therefore cannot share.
    pub signs_all: bool,
    pub locktime: Option<u64>,
}

/// Also puts the preimage, if it is the right one, into the proof's witness.
pub fn access(
    proof: &mut ProofV3,
    key: impl FnOnce() -> SecretKey,
    preimage: Option<[u8; 32]>,
    now: u64,
) -> Result<LockTerms, Error> {
    if nut10::Secret::try_from(&proof.secret).is_err() {
        // Mints refuse a plain proof that has a witness, and with it the whole swap.
        proof.witness = None;
        return Ok(LockTerms::default());
    }
    let lock = SpendingConditions::try_from(&proof.secret)
        .map_err(|_| crate::TokenError::Damaged("its lock cannot be read"))?;
    let (hash, first_key, conditions) = match lock {
        SpendingConditions::P2PKConditions { data, conditions } => (None, Some(data), conditions.unwrap_or_default()),
        SpendingConditions::HTLCConditions { data, conditions } => (Some(data), None, conditions.unwrap_or_default()),
    };
    let Conditions { locktime, pubkeys, refund_keys, num_sigs, num_sigs_refund, sig_flag } = conditions;
    let (keys, refund_keys): (Vec<_>, _) =
        (first_key.into_iter().chain(pubkeys.into_iter().flatten()).collect(), refund_keys.unwrap_or_default());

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

    let key = key();
    let signs_all = sig_flag == SigFlag::SigAll;
    let is_ours = |other: &PublicKey| other.x_only_public_key() == key.public_key().x_only_public_key();
    // For one way of spending: `Some(false)` if it is open as it is, `Some(true)` if our signature opens it.
    let opens = |keys: &[PublicKey], needed: Option<u64>| {
        let needed = if keys.is_empty() { 0 } else { needed.unwrap_or(1) };
        let signers: Vec<_> = keys.iter().filter(|key| !signs_all && has_signed(&whole, key)).collect();
        let can_add = keys.iter().any(is_ours) && !signers.iter().copied().any(is_ours);
        match needed.saturating_sub(signers.len() as u64) {
            0 => Some(false),
            1 if can_add => Some(true),
            _ => None,
        }
    };
    let has_expired = locktime.is_some_and(|locktime| locktime < now);
    let usual = opens(&keys, num_sigs).filter(|_| hash.is_none() || preimage.is_some());
    match usual.or_else(|| opens(&refund_keys, num_sigs_refund).filter(|_| has_expired)) {
        Some(needs_our_signature) => {
            let is_ours_alone = needs_our_signature && !has_expired && keys.iter().all(is_ours);
            Ok(LockTerms { needs_our_signature, is_ours_alone, signs_all, locktime })
        }
        None if hash.is_some() && preimage.is_none() => Err(Error::MissingPreimage),
        None => Err(Error::MissingKey),
    }
}

fn has_signed(proof: &Proof, key: &PublicKey) -> bool {
    let signatures = proof.witness.as_ref().and_then(|witness| witness.signatures()).unwrap_or_default();
    // No mint takes a witness long enough for more.
    signatures
        .iter()
        .take(16)
        .filter_map(|hex| hex.parse().ok())
        .any(|signature| key.verify(proof.secret.as_bytes(), &signature).is_ok())
}
