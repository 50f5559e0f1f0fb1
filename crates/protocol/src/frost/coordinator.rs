//! The side of signing that collects the shares, after ROAST (Ruffing and others, 2022).
//!
//! A session starts whenever t members have unused nonces and owe no share. A member that stalls thus blocks one
//! session and no more, and the others go on without it and without a timer.

use std::collections::BTreeMap;

use frost_secp256k1_tr::VerifyingKey;
use frost_secp256k1_tr::keys::{PublicKeyPackage, VerifyingShare};
use frost_secp256k1_tr::round2::SignatureShare;
use nostr::PublicKey;
use nostr::secp256k1::schnorr::Signature;
use serde::{Deserialize, Serialize};

use super::{NoncePair, Signers, culprits, identifier, signing_packages, sorted};
use crate::message::{Direct, Terms};
use crate::{Hash32, Ignored, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coordinator {
    members: BTreeMap<PublicKey, MemberState>,
    /// The sessions that still lack shares, oldest first.
    sessions: Vec<SigningSession>,
    last_session: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct MemberState {
    /// The serial of its latest offer, so that no used one is taken again.
    serial: u32,
    unused: Option<Vec<NoncePair>>,
    verifying_shares: Vec<VerifyingShare>,
    owes_session: Option<u32>,
    has_cheated: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SigningSession {
    number: u32,
    signers: Signers,
    verifying_shares: Vec<VerifyingShare>,
    shares: BTreeMap<PublicKey, Vec<Hash32>>,
}

impl Coordinator {
    /// Takes a member's commitments or shares. Gives the group's signature on each digest once there is one.
    pub fn take(
        &mut self,
        from: PublicKey,
        message: Direct,
        terms: &Terms,
        key: cashu::PublicKey,
        digests: &[Hash32],
    ) -> Result<Option<Vec<Signature>>> {
        let member = self.members.entry(from).or_default();
        match message {
            Direct::NonceCommitment { serial, commitments, verifying_shares } if serial > member.serial => {
                let fits = commitments.len() == digests.len() && verifying_shares.len() == terms.oracle_ids.len();
                ensure!(fits, Ignored::content("does not fit the escrow or the group"));
                *member = MemberState { serial, unused: Some(commitments), verifying_shares, ..member.clone() };
                Ok(None)
            }
            Direct::SignatureShare { session: number, shares } => {
                let at = self.sessions.iter().position(|session| session.number == number).ok_or(Ignored::Untimely)?;
                let SigningSession { signers, shares: given, .. } = &mut self.sessions[at];
                ensure!(signers.contains_key(&from) && !given.contains_key(&from), Ignored::Untimely);
                member.owes_session.take_if(|owed| *owed == number);
                given.insert(from, shares);
                if given.len() < terms.quorum.min_approvals {
                    return Ok(None);
                }
                let aggregated = self.sessions.remove(at).aggregate(&sorted(&terms.oracle_ids), key, digests);
                if let Err(cheats) = &aggregated {
                    for cheat in cheats {
                        self.members.entry(*cheat).or_default().has_cheated = true;
                    }
                }
                Ok(aggregated.ok())
            }
            _ => Err(Ignored::Untimely),
        }
    }

    /// A request or its answer may have been lost, so at each poll all members get another chance.
    pub fn forgive_silence(&mut self) {
        self.members.values_mut().for_each(|member| member.owes_session = None);
    }

    /// The next request, and its signers, if t members are ready.
    pub fn start_session(&mut self, terms: &Terms) -> Option<(Direct, Vec<PublicKey>)> {
        let ready = || self.members.iter().filter(|(_, member)| member.is_ready());
        // A member that lies about the verifying shares, to have an honest one blamed, signs only with other liars.
        let agreeing_with = |first: &MemberState| {
            let agreeing = ready().filter(|(_, member)| member.verifying_shares == first.verifying_shares);
            Vec::from_iter(agreeing.map(|(key, _)| *key).take(terms.quorum.min_approvals))
        };
        let (chosen, verifying_shares) = ready()
            .map(|(_, first)| (agreeing_with(first), first.verifying_shares.clone()))
            .find(|(chosen, _)| chosen.len() == terms.quorum.min_approvals)?;

        self.last_session += 1;
        let number = self.last_session;
        let mut signers = Signers::new();
        for (key, member) in self.members.iter_mut().filter(|(key, _)| chosen.contains(key)) {
            member.owes_session = Some(number);
            signers.insert(*key, member.unused.take().expect("a ready member has unused nonces"));
        }
        let session = SigningSession { number, signers: signers.clone(), verifying_shares, shares: BTreeMap::new() };
        self.sessions.push(session);
        // Between two polls there are fewer sessions than members, so this keeps those of the last two.
        self.sessions.drain(..self.sessions.len().saturating_sub(2 * terms.oracle_ids.len()));
        Some((Direct::SignRequest { session: number, commitments: signers }, chosen))
    }
}

impl MemberState {
    fn is_ready(&self) -> bool {
        self.unused.is_some() && self.owes_session.is_none() && !self.has_cheated
    }
}

impl SigningSession {
    /// The group's signature on each digest. The error lists the signers who are to blame.
    fn aggregate(
        &self,
        members: &[PublicKey],
        key: cashu::PublicKey,
        digests: &[Hash32],
    ) -> Result<Vec<Signature>, Vec<PublicKey>> {
        let everyone = || Vec::from_iter(self.signers.keys().copied());
        let verifying_shares = members.iter().filter_map(|member| identifier(members, member));
        let verifying_shares = verifying_shares.zip(self.verifying_shares.iter().copied()).collect();
        let key = VerifyingKey::deserialize(&key.to_bytes()).map_err(|_| everyone())?;
        let group = PublicKeyPackage::new(verifying_shares, key, None);
        let mut signatures = Vec::new();
        let packages = signing_packages(members, &self.signers, digests).ok_or_else(everyone)?;
        for (at, package) in packages.iter().enumerate() {
            let mut shares = BTreeMap::new();
            for (signer, theirs) in &self.shares {
                let share = theirs.get(at).and_then(|share| SignatureShare::deserialize(&share.0).ok());
                let (id, share) = identifier(members, signer).zip(share).ok_or(vec![*signer])?;
                shares.insert(id, share);
            }
            let signature = frost_secp256k1_tr::aggregate(package, &shares, &group).map_err(|error| {
                let named = culprits(members, &error);
                if named.is_empty() { everyone() } else { named }
            })?;
            let bytes = signature.serialize().map_err(|_| everyone())?;
            signatures.push(Signature::from_slice(&bytes).map_err(|_| everyone())?);
        }
        Ok(signatures)
    }
}
