//! A member's side of signing one escrow that it has decided on. It is handed the digests, and no message can name others.

use frost_secp256k1_tr::round1::{self, SigningNonces};
use frost_secp256k1_tr::round2;
use serde::{Deserialize, Serialize};

use super::{NoncePair, Share, Signers, signing_packages};
use crate::message::Direct;
use crate::{BountyId, Env, Hash32, Ignored, Result};

/// Each poll is answered with new nonces, while a request for earlier ones may be on its way.
const MAX_OPEN_OFFERS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signer {
    group: BountyId,
    serial: u32,
    /// The run of the Oracle that drew `offers`.
    run: u64,
    /// Unused nonces, oldest first, each set with one for every proof.
    offers: Vec<Vec<SigningNonces>>,
}

impl Signer {
    pub fn new(group: BountyId) -> Self {
        Self { group, serial: 0, run: 0, offers: Vec::new() }
    }

    pub fn has_usable_nonces(&self, env: &Env) -> bool {
        self.run == env.keyring.run && !self.offers.is_empty()
    }

    /// Draws nonces, and gives their commitments.
    pub fn offer(&mut self, proofs: usize, env: &mut Env) -> Result<Direct> {
        let share = self.share(env)?;
        if self.run != env.keyring.run {
            self.run = env.keyring.run;
            self.offers.clear();
        }
        let nonces: Vec<_> = (0..proofs).map(|_| round1::commit(share.secret.signing_share(), env.rng).0).collect();
        let commitments = commitments(&nonces);
        self.offers.push(nonces);
        self.offers.drain(..self.offers.len().saturating_sub(MAX_OPEN_OFFERS));
        self.serial += 1;
        let verifying_shares = share.verifying_shares.clone();
        Ok(Direct::NonceCommitment { serial: self.serial, commitments, verifying_shares })
    }

    /// The nonces leave the state in the same step that makes the shares, and so are gone before those are sent.
    pub fn sign(&mut self, session: u32, signers: &Signers, digests: &[Hash32], env: &Env) -> Result<Direct> {
        let share = self.share(env)?;
        let ours = signers.get(&env.identity.public_key());
        let gone = Ignored::Unwanted("its nonces are gone");
        ensure!(self.has_usable_nonces(env), gone);
        let offer = self.offers.iter().position(|nonces| Some(&commitments(nonces)) == ours).ok_or(gone)?;
        let malformed = || Ignored::content("does not hold a commitment for each proof from t members");
        ensure!(signers.len() == share.group.threshold, malformed());
        let packages = signing_packages(&share.group.members, signers, digests).ok_or_else(malformed)?;
        let sign = |(package, nonces)| {
            round2::sign(package, &nonces, &share.secret).ok()?.serialize().try_into().ok().map(Hash32)
        };
        let shares = packages.iter().zip(self.offers.remove(offer)).map(sign).collect::<Option<_>>();
        Ok(Direct::SignatureShare { session, shares: shares.ok_or_else(malformed)? })
    }

    fn share<'e>(&self, env: &Env<'e>) -> Result<&'e Share> {
        env.keyring.share_in(self.group).ok_or(Ignored::Unwanted("this home has no share of that group's key"))
    }
}

fn commitments(nonces: &[SigningNonces]) -> Vec<NoncePair> {
    nonces.iter().map(SigningNonces::commitments).map(|pair| [*pair.hiding(), *pair.binding()]).collect()
}
