//! What an Oracle holds back until it approves.

use serde::{Deserialize, Serialize};

use crate::frost::Signer;
use crate::message::{Commitment, Direct, EscrowType, Pledge, Request, Sealed};
use crate::{BountyId, Env, Ignored, KeySecret, Preimage, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Preimage(Preimage),
    Lock(KeySecret),
    /// The share in this group.
    Group(BountyId),
}

impl Key {
    /// With what the commitment says of it. `None` if the request is for a group that we have no share in.
    pub fn make(request: &Signed<Request>, env: &mut Env) -> Option<(Self, Pledge)> {
        Some(match request.terms.escrow_type {
            EscrowType::Htlc => {
                let preimage = Preimage::random(env.rng);
                (Self::Preimage(preimage.clone()), Pledge::Hash(preimage.hash()))
            }
            EscrowType::P2pkQuorum => {
                let secret = KeySecret::random(env.rng);
                (Self::Lock(secret.clone()), Pledge::LockKey(secret.lock_key()))
            }
            EscrowType::P2pkFrost => {
                let share = env.keyring.share_for(&request.terms)?;
                (Self::Group(share.group.id()), Pledge::LockKey(share.lock_key()))
            }
        })
    }

    pub fn prove_own(&self, bounty_id: BountyId, env: &mut Env) -> Option<nostr::secp256k1::schnorr::Signature> {
        let Self::Lock(secret) = self else { return None };
        Some(secret.sign(Commitment::key_statement(bounty_id, env.identity.public_key()), env.rng))
    }

    /// A group's release is only begun here, and the signer sees to the rest.
    pub fn release(&self, sealed: &Sealed, env: &mut Env) -> Result<(Direct, Option<Signer>), Ignored> {
        Ok(match self {
            Self::Preimage(preimage) => (Direct::Preimage { preimage: preimage.clone() }, None),
            Self::Lock(secret) => {
                let signatures = sealed.tokens.escrow.digests().into_iter().map(|digest| secret.sign(digest, env.rng));
                (Direct::Signatures { signatures: signatures.collect() }, None)
            }
            Self::Group(group) => {
                let mut signer = Signer::new(*group);
                (signer.offer(sealed.tokens.escrow.digests().len(), env)?, Some(signer))
            }
        })
    }
}
