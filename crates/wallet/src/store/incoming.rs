//! Other people's proofs: those in the queue, and the fingerprints of those that were.

use bitcoin::hashes::{Hash, sha256};
use cashu::nut00::ProofV3;
use cashu::{MintUrl, PublicKey};
use earnest_store::Json;
use serde::{Deserialize, Serialize};

use super::Db;
use crate::{OperationId, Result};

/// A hash of a proof. It covers the signature and the amount too, so that a forgery cannot take a real proof's place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 32]);

impl Fingerprint {
    pub fn of(mint: &MintUrl, proof: &ProofV3) -> Self {
        let keyset = proof.keyset_id.to_bytes();
        let amount = proof.amount.to_u64().to_be_bytes();
        let mint = sha256::Hash::hash(mint.to_string().as_bytes());
        let parts = [&mint[..], &keyset[..8], &amount, &proof.c.to_bytes(), proof.secret.as_bytes()];
        Self(sha256::Hash::hash(&parts.concat()).to_byte_array())
    }
}

/// Someone else's proof that waits in the queue.
#[derive(Clone, Serialize, Deserialize)]
pub struct IncomingProof {
    #[serde(skip)]
    pub fingerprint: Fingerprint,
    pub proof: ProofV3,
    pub y: PublicKey,
    /// Its DLEQ proof was checked.
    pub is_genuine: bool,
    /// The proof is signed only as it is swapped, so that a token handed back is still locked.
    pub needs_our_signature: bool,
}

impl Db<'_> {
    pub fn add_incoming(&self, operation: OperationId, incoming: &IncomingProof) -> Result<()> {
        let row = (incoming.fingerprint.0, operation, incoming.proof.amount.to_u64(), Json(incoming));
        self.run("INSERT OR REPLACE INTO incoming VALUES (?, ?, ?, ?)", row).map(drop)
    }

    /// The operation that has, or had, this proof.
    pub fn holder_of(&self, fingerprint: Fingerprint) -> Result<Option<OperationId>> {
        self.one("SELECT operation FROM incoming WHERE fingerprint = ?", [fingerprint.0], |row| row.get(0))
    }

    /// The same for a proof of this mint, under whichever of the mint's URLs it came.
    pub fn holder_of_proof(&self, mint: &MintUrl, proof: &ProofV3) -> Result<Option<OperationId>> {
        for url in [mint].into_iter().chain(&self.former_urls(mint)?) {
            if let Some(holder) = self.holder_of(Fingerprint::of(url, proof))? {
                return Ok(Some(holder));
            }
        }
        Ok(None)
    }

    pub fn queued(&self, operation: OperationId) -> Result<Vec<IncomingProof>> {
        let sql =
            "SELECT rowid, fingerprint, queued FROM incoming WHERE operation = ? AND queued IS NOT NULL ORDER BY rowid";
        self.all_readable("queued proof", sql, [operation], |row| {
            Ok(IncomingProof { fingerprint: Fingerprint(row.get(1)?), ..row.get::<_, Json<_>>(2)?.0 })
        })
    }

    /// The value of an operation's queued proofs. A token's value is capped, so the sum cannot overflow.
    pub fn queued_amount(&self, operation: OperationId) -> Result<u64> {
        let sql = "SELECT coalesce(sum(amount), 0) FROM incoming WHERE operation = ? AND queued IS NOT NULL";
        Ok(self.one(sql, [operation], |row| row.get(0))?.unwrap_or(0))
    }

    /// Keeps only the fingerprint of a proof that is spent, by us or by someone else.
    pub fn settle_incoming(&self, fingerprint: Fingerprint) -> Result<()> {
        self.run("UPDATE incoming SET queued = NULL WHERE fingerprint = ?", [fingerprint.0]).map(drop)
    }

    /// Forgets a proof, so that it may be offered again.
    pub fn forget_incoming(&self, fingerprint: Fingerprint) -> Result<()> {
        self.run("DELETE FROM incoming WHERE fingerprint = ?", [fingerprint.0]).map(drop)
    }

    /// Forgets the queued proofs of an operation, and gives them.
    pub fn forget_queued(&self, operation: OperationId) -> Result<Vec<ProofV3>> {
        let mut proofs = Vec::new();
        for incoming in self.queued(operation)? {
            self.forget_incoming(incoming.fingerprint)?;
            proofs.push(incoming.proof);
        }
        Ok(proofs)
    }

    pub fn move_queued(&self, from: OperationId, to: OperationId) -> Result<()> {
        self.run("UPDATE incoming SET operation = ? WHERE operation = ? AND queued IS NOT NULL", (to, from)).map(drop)
    }
}
