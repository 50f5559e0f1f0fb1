//! What an Oracle holds back until it decides who gets the escrow.

use serde::{Deserialize, Serialize};

use crate::frost::Signer;
use crate::message::{Commitment, Direct, EscrowType, Pledge, Sealed, Terms};
use crate::{BountyId, Env, KeySecret, Preimage, Reason, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Preimage(Preimage),
    Lock(KeySecret),
    /// The share in this group.
    Group(BountyId),
}

impl Key {
    /// Makes a key, and the pledge that the commitment gives for it. Fails for a group that we have no share in.
    pub fn make(terms: &Terms, env: &mut Env) -> Result<(Self, Pledge), Reason> {
        Ok(match terms.escrow_type {
            EscrowType::Htlc => {
                let preimage = Preimage::random(env.rng);
                (Self::Preimage(preimage.clone()), Pledge::Hash(preimage.hash()))
            }
            EscrowType::P2pkQuorum => {
                let secret = KeySecret::random(env.rng);
                (Self::Lock(secret.clone()), Pledge::LockKey(secret.lock_key()))
            }
            EscrowType::P2pkFrost => {
                let share = env.keyring.share_for(terms).ok_or(Reason::NoGroup)?;
                (Self::Group(share.group.id()), Pledge::LockKey(share.lock_key()))
            }
        })
    }

    pub fn prove_own(&self, bounty_id: BountyId, env: &mut Env) -> Option<nostr::secp256k1::schnorr::Signature> {
        let Self::Lock(secret) = self else { return None };
        Some(secret.sign(Commitment::key_statement(bounty_id, env.identity.public_key()), env.rng))
    }

    /// The message that releases the proofs at these places of a batch's escrow. `None` if there are none.
    pub fn release_share(&self, sealed: &Sealed, proofs: &[usize], env: &mut Env) -> Option<Direct> {
        let Self::Lock(secret) = self else { return None };
        let signatures = secret.sign_proofs(&sealed.tokens.escrow.only(proofs)?, env.rng);
        Some(Direct::Share { proofs: proofs.to_vec(), signatures })
    }

    /// The message that releases the escrow. A group's release is only begun by it, and the signer sees to the rest.
    pub fn release(&self, sealed: &Sealed, env: &mut Env) -> Result<(Direct, Option<Signer>)> {
        Ok(match self {
            Self::Preimage(preimage) => (Direct::Preimage { preimage: preimage.clone() }, None),
            Self::Lock(secret) => {
                (Direct::Signatures { signatures: secret.sign_proofs(&sealed.tokens.escrow, env.rng) }, None)
            }
            Self::Group(group) => {
                let mut signer = Signer::new(*group);
                (signer.offer(sealed.tokens.escrow.digests().len(), env)?, Some(signer))
            }
        })
    }
}
