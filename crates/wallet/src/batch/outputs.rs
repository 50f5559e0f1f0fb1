//! Blinded outputs, and the checks on the mint's signatures over them.

use cashu::dhke::{blind_message, unblind_message};
use cashu::secret::Secret;
use cashu::{BlindSignature, BlindedMessage, Id, Keys, Proof, ProofDleq, PublicKey, SecretKey};
use serde::{Deserialize, Serialize};

use crate::mint::{Mint, OutputKeyset};
use crate::store::Db;
use crate::{MintError, Result, Seed};

#[derive(Serialize, Deserialize)]
pub struct BlindedOutput {
    /// The amount asked for. `None` where the mint decides, as for a payment's change.
    pub amount: Option<u64>,
    pub secret: Secret,
    blinding_factor: SecretKey,
    pub blinded: PublicKey,
    /// The NUT-13 counter. `None` for a locked output, which the seed cannot restore.
    pub counter: Option<u32>,
    /// Which of the operation's tokens it goes into. `None` stays in the wallet.
    pub token: Option<usize>,
}

impl Mint<'_> {
    /// Derives an output for each amount. It takes the counters in the transaction that stores the batch.
    pub fn reserve_outputs(
        &self,
        db: &Db,
        keyset: &OutputKeyset,
        amounts: Vec<impl Into<Option<u64>>>,
    ) -> Result<Vec<BlindedOutput>> {
        let counters = db.take_counters(keyset.info.id, amounts.len())?;
        let mut outputs = Vec::new();
        for (counter, amount) in counters.into_iter().zip(amounts) {
            let derived = BlindedOutput::derived(&self.wallet.seed, keyset.info.id, counter);
            outputs.push(BlindedOutput { amount: amount.into(), ..derived });
        }
        Ok(outputs)
    }
}

impl BlindedOutput {
    pub fn derived(seed: &Seed, keyset: Id, counter: u32) -> Self {
        let (secret, blinding_factor) = seed.derive(keyset, counter);
        Self { counter: Some(counter), ..Self::blind(secret, blinding_factor) }
    }

    pub fn locked(secret: Secret, amount: u64, token: usize) -> Self {
        Self { amount: Some(amount), token: Some(token), ..Self::blind(secret, SecretKey::generate()) }
    }

    fn blind(secret: Secret, blinding_factor: SecretKey) -> Self {
        let (blinded, blinding_factor) =
            blind_message(secret.as_bytes(), Some(blinding_factor)).expect("two points cancel with a chance of 2^-256");
        Self { amount: None, secret, blinding_factor, blinded, counter: None, token: None }
    }

    pub fn is_locked(&self) -> bool {
        self.counter.is_none()
    }

    /// Lets another output take the counter of this one, which the mint has not signed.
    pub fn free_counter(&self, db: &Db, keyset: Id) -> Result<()> {
        self.counter.map_or(Ok(()), |counter| db.free_counter(keyset, counter))
    }

    pub fn message(&self, keyset: Id) -> BlindedMessage {
        BlindedMessage::new(self.amount.unwrap_or(1).into(), keyset, self.blinded)
    }

    /// The proof, if the signature is what was asked for. Without a DLEQ proof it has to be taken on trust.
    pub fn unblind(&self, signature: &BlindSignature, keyset: Id, keys: &Keys) -> Result<Proof, MintError> {
        if signature.keyset_id != keyset || self.amount.is_some_and(|amount| amount != signature.amount.to_u64()) {
            return Err(MintError::BadReply("a signature is for another amount or keyset"));
        }
        let invalid = MintError::BadReply("a signature is not made with the mint's published key");
        let key = keys.amount_key(signature.amount).ok_or_else(|| invalid.clone())?;
        if signature.dleq.is_some() && signature.verify_dleq(key, self.blinded).is_err() {
            return Err(invalid);
        }
        let c = unblind_message(&signature.c, &self.blinding_factor, &key).map_err(|_| invalid)?;
        let dleq = signature.dleq.clone().map(|dleq| ProofDleq::new(dleq.e, dleq.s, self.blinding_factor.clone()));
        Ok(Proof { dleq, ..Proof::new(signature.amount, keyset, self.secret.clone(), c) })
    }
}
