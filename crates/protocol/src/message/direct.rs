//! Direct messages, which only the `p` key can read.

use frost_secp256k1_tr::keys::VerifyingShare;
use nostr::secp256k1::schnorr::Signature;
use nostr::{Event, Keys, PublicKey};
use serde::{Deserialize, Serialize};

use super::MessageType;
use super::envelope::EventDraft;
use super::payload::{self, Cipher};
use crate::frost::{Abort, EncryptedShare, NoncePair, Round1, Round3, Signers};
use crate::{BountyId, Env, Hash32, Ignored, Inbound, Preimage, Reason, Result};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Direct {
    /// Oracle to Worker: the release of an `htlc`.
    Preimage { preimage: Preimage },
    /// Oracle to Worker: the release of a `p2pk_quorum`, with one for each proof in the token's order.
    Signatures { signatures: Vec<Signature> },
    /// Oracle to Worker: the release of some proofs of a batch's escrow, by their places in the token, in that order.
    Share { proofs: Vec<usize>, signatures: Vec<Signature> },
    /// Member to Worker: unused nonces, one for each proof. `serial` rises with each such message.
    NonceCommitment { serial: u32, commitments: Vec<NoncePair>, verifying_shares: Vec<VerifyingShare> },
    /// Worker or Requester to each of t members. It says who signs, and has no say in what.
    SignRequest { session: u32, commitments: Signers },
    /// Member to Worker.
    SignatureShare { session: u32, shares: Vec<Hash32> },
    /// Oracle to Worker.
    Rejection { reason: Reason },
    /// Oracle to Requester: any of the Oracle's messages above, which then opens the escrow the other way.
    Return(Box<Return>),
    /// Worker or Requester to Oracle: send your decision again, with its release or its return.
    ReleaseRequest,
    /// Requester to Oracle: send the approved result again, and put its blobs on your servers.
    ResultRequest,
    /// Member to member: the commitments to the sender's polynomial.
    DkgRound1(Round1),
    /// Member to member: the recipient's share of the sender's polynomial.
    DkgRound2 { encrypted_share: EncryptedShare },
    /// Member to member: the key that the sender has arrived at.
    DkgRound3(Round3),
    /// Member to member: the key generation has failed.
    DkgAbort(Abort),
}

/// An Oracle's part in giving an escrow back.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Return {
    /// The refusal or the verdict that says why, and names the try.
    pub notice: Event,
    pub release: Direct,
    /// From an Oracle that has not accepted: its signature on each proof of its fee token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fee_signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct DirectPayload {
    #[serde(rename = "query_id")]
    bounty_id: BountyId,
    #[serde(flatten)]
    message: Direct,
}

impl Direct {
    /// Encrypts the message to `to`, which has to be a point, as the author of any event that was read is.
    pub fn sign(self, bounty_id: BountyId, to: PublicKey, env: &mut Env) -> Result<Event> {
        self.sign_as(env.identity, bounty_id, to, env)
    }

    pub(crate) fn sign_as(self, keys: &Keys, bounty_id: BountyId, to: PublicKey, env: &mut Env) -> Result<Event> {
        let plaintext = payload::encode(&DirectPayload { bounty_id, message: self });
        let content = Cipher::between(keys, to).encrypt(&plaintext, env.rng)?;
        Ok(EventDraft::feedback(bounty_id, &["direct"]).tag(["encrypted"]).party(to).sign(content, keys, env))
    }

    pub fn read(inbound: &Inbound, bounty_id: BountyId, from: PublicKey, env: &Env) -> Result<Self> {
        Self::read_as(env.identity, inbound, bounty_id, from)
    }

    pub(crate) fn read_as(keys: &Keys, inbound: &Inbound, bounty_id: BountyId, from: PublicKey) -> Result<Self> {
        let tags = inbound.expect(MessageType::Direct, bounty_id, &[from])?;
        ensure!(tags.value("p")? == keys.public_key().to_hex(), Ignored::OtherBounty);
        let payload: DirectPayload = Cipher::between(keys, from).open(&inbound.event().content)?;
        ensure!(payload.bounty_id == bounty_id, Ignored::Tag("e"));
        Ok(payload.message)
    }
}
