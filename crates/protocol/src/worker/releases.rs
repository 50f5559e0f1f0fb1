//! The Oracles' releases, until together they open the escrow.

use std::{collections::BTreeMap, iter::zip};

use nostr::PublicKey;
use nostr::secp256k1::schnorr::Signature;
use serde::{Deserialize, Serialize};

use crate::frost::Coordinator;
use crate::message::{Direct, EscrowType, Pledge, Request, Sealed};
use crate::{Ignored, Preimage, Result, Signed, Step};

/// What the Oracles add to the Worker's own signatures.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unlock {
    Preimage(Preimage),
    /// For each signer, one on each proof in the token's order.
    Signatures(Vec<Vec<Signature>>),
}

crate::secret::redacted!(Unlock);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Releases {
    signatures: BTreeMap<PublicKey, Vec<Signature>>,
    group: Coordinator,
}

impl Releases {
    /// Takes an Oracle's release if it holds against the lock, whatever that Oracle has said before. Gives the unlock
    /// once it is complete.
    pub fn take(
        &mut self,
        oracle: PublicKey,
        message: Direct,
        request: &Signed<Request>,
        sealed: &Sealed,
        step: &mut Step,
    ) -> Result<Option<Unlock>> {
        let terms = &request.terms;
        let digests = sealed.tokens.escrow.digests();
        let pledge = sealed.selection.commitment(oracle).ok_or(Ignored::WrongAuthor)?.pledge;
        let useless = Ignored::content("is not this escrow's release");
        match (message, pledge) {
            (Direct::Preimage { preimage }, Pledge::Hash(hash)) => {
                ensure!(preimage.hash() == hash, useless);
                Ok(Some(Unlock::Preimage(preimage)))
            }
            (message, Pledge::LockKey(key)) if terms.escrow_type == EscrowType::P2pkFrost => {
                let signed = self.group.take(oracle, message, terms, key, &digests)?;
                if signed.is_none() {
                    self.ask_for_shares(request, sealed, step);
                }
                Ok(signed.map(|signatures| Unlock::Signatures(vec![signatures])))
            }
            (Direct::Signatures { signatures }, Pledge::LockKey(key)) if !self.has_all_from(oracle) => {
                ensure!(signatures.len() == digests.len(), useless);
                ensure!(zip(&digests, &signatures).all(|(digest, signed)| digest.is_signed(key, signed)), useless);
                self.signatures.insert(oracle, signatures);
                let is_enough = self.signatures.len() == terms.quorum.min_approvals;
                Ok(is_enough.then(|| Unlock::Signatures(self.signatures.values().cloned().collect())))
            }
            _ => Err(Ignored::Untimely),
        }
    }

    pub fn has_all_from(&self, oracle: PublicKey) -> bool {
        self.signatures.contains_key(&oracle)
    }

    pub fn on_poll(&mut self, request: &Signed<Request>, sealed: &Sealed, step: &mut Step) {
        self.group.forgive_silence();
        self.ask_for_shares(request, sealed, step);
    }

    fn ask_for_shares(&mut self, request: &Signed<Request>, sealed: &Sealed, Step { env, outbox }: &mut Step) {
        while let Some((sign_request, signers)) = self.group.start_session(&request.terms) {
            for signer in signers {
                // One that is lost is made up for by the next poll.
                if let Ok(event) = sign_request.clone().sign(request.id(), signer, env) {
                    outbox.resend(&event, &sealed.selection.all_ways_to(&[signer], request));
                }
            }
        }
    }
}
