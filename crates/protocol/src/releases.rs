//! The Oracles' releases, until together they open the escrow: for the Worker, or as a return for the Requester.

use std::collections::BTreeMap;

use nostr::secp256k1::schnorr::Signature;
use nostr::{Keys, PublicKey};
use serde::{Deserialize, Serialize};

use crate::frost::Coordinator;
use crate::message::{Direct, EscrowType, Pledge, Request, Sealed};
use crate::{Ignored, Preimage, Result, Signed, Step, TokenText};

/// What the Oracles add to a party's own signatures.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unlock {
    Preimage(Preimage),
    /// For each signer, one on each proof in the token's order.
    Signatures(Vec<Vec<Signature>>),
    /// Some proofs of a batch's escrow, with the Oracle's signature on each.
    Share {
        token: TokenText,
        signatures: Vec<Signature>,
    },
}

impl Unlock {
    /// As much of this escrow as it opens.
    pub fn part_of<'a>(&'a self, escrow: &'a TokenText) -> &'a TokenText {
        if let Self::Share { token, .. } = self { token } else { escrow }
    }
}

crate::secret::redacted!(Unlock);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Releases {
    signatures: BTreeMap<PublicKey, Vec<Signature>>,
    group: Coordinator,
}

/// The party that collects releases, with the escrow that they are for.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub keys: &'a Keys,
    pub request: &'a Signed<Request>,
    pub sealed: &'a Sealed,
    /// How many Oracles' signatures it takes under a `p2pk_quorum` lock.
    pub needed: usize,
}

impl Releases {
    /// Takes an Oracle's release if it holds against the lock, whatever that Oracle has said before. Gives the unlock
    /// once it is complete.
    pub fn take(
        &mut self,
        oracle: PublicKey,
        message: Direct,
        by: Claimant,
        step: &mut Step,
    ) -> Result<Option<Unlock>> {
        let terms = &by.request.terms;
        let Sealed { selection, tokens, .. } = by.sealed;
        let pledge = selection.commitment(oracle).ok_or(Ignored::WrongAuthor)?.pledge_for(selection.try_number);
        let useless = Ignored::content("is not this escrow's release");
        match (message, pledge) {
            (Direct::Preimage { preimage }, Pledge::Hash(hash)) => {
                ensure!(preimage.hash() == hash, useless);
                Ok(Some(Unlock::Preimage(preimage)))
            }
            (message, Pledge::LockKey(key)) if terms.escrow_type == EscrowType::P2pkFrost => {
                let signed = self.group.take(oracle, message, terms, key, &tokens.escrow.digests())?;
                if signed.is_none() {
                    self.ask_for_shares(by, step);
                }
                Ok(signed.map(|signatures| Unlock::Signatures(vec![signatures])))
            }
            (Direct::Share { proofs, signatures }, Pledge::LockKey(key)) if selection.is_a_batch() => {
                let token = tokens.escrow.only(&proofs).filter(|share| share.is_signed(key, &signatures));
                Ok(Some(Unlock::Share { token: token.ok_or(useless)?, signatures }))
            }
            (Direct::Signatures { signatures }, Pledge::LockKey(key)) if !self.has_all_from(oracle) => {
                ensure!(tokens.escrow.is_signed(key, &signatures), useless);
                self.signatures.insert(oracle, signatures);
                let is_enough = self.signatures.len() == by.needed;
                Ok(is_enough.then(|| Unlock::Signatures(self.signatures.values().cloned().collect())))
            }
            _ => Err(Ignored::Untimely),
        }
    }

    pub fn has_all_from(&self, oracle: PublicKey) -> bool {
        self.signatures.contains_key(&oracle)
    }

    /// Asks these Oracles to send their decisions again. Each poll is a new event, since relays swallow duplicates.
    pub fn poll(&mut self, oracles: &[PublicKey], by: Claimant, step: &mut Step) {
        for oracle in oracles {
            by.send(Direct::ReleaseRequest, *oracle, step);
        }
        self.group.forgive_silence();
        self.ask_for_shares(by, step);
    }

    fn ask_for_shares(&mut self, by: Claimant, step: &mut Step) {
        while let Some((sign_request, signers)) = self.group.start_session(&by.request.terms) {
            for signer in signers {
                by.send(sign_request.clone(), signer, step);
            }
        }
    }
}

impl Claimant<'_> {
    /// Sends a message once. One that is lost is made up for by the next poll.
    fn send(self, message: Direct, oracle: PublicKey, Step { env, outbox }: &mut Step) {
        if let Ok(event) = message.sign_as(self.keys, self.request.id(), oracle, env) {
            outbox.resend(&event, self.sealed.selection.route_to(oracle, self.request));
        }
    }
}
