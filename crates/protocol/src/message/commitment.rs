//! An Oracle's offer to judge one bounty.

use cashu::Amount;
use earnest_evidence::tlsn::NotaryKey;
use nostr::PublicKey;
use nostr::secp256k1::schnorr::Signature;
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::EventDraft;
use super::{EscrowType, MAX_URLS, MessageType, Request, payload};
use crate::{BountyId, Env, Hash32, Ignored, Inbound, Result, Signed};

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment {
    #[serde(flatten)]
    pub pledge: Pledge,
    /// For an `htlc`, the hashes of the second try and those after it. A return gives a try's preimage away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_hashes: Vec<Hash32>,
    /// Shows that a `p2pk_quorum` key is the Oracle's own. One that copied another party's could spoil the lock.
    pub key_proof: Option<Signature>,
    pub fee_sats: Amount,
    pub fee_key: cashu::PublicKey,
    /// The Oracle's inboxes.
    pub relays: Vec<Url>,
    pub endpoint: Option<Url>,
    /// Where it puts approved blobs when the Requester asks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blossom_servers: Vec<Url>,
    /// The key of the Oracle's witness notary.
    pub notary_key: Option<NotaryKey>,
    /// The least margin that it takes, so that no money is locked with less.
    #[serde(default)]
    pub margin: u64,
}

/// The Oracle's part of the lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pledge {
    /// The hash of a preimage made for this bounty alone.
    Hash(Hash32),
    /// A key made for this bounty alone, or a FROST group's.
    LockKey(cashu::PublicKey),
}

impl Signed<Commitment> {
    pub fn proves_its_key(&self, bounty_id: BountyId) -> bool {
        let statement = Commitment::key_statement(bounty_id, self.author());
        self.lock_key().zip(self.key_proof).is_some_and(|(key, proof)| statement.is_signed(key, &proof))
    }
}

impl Commitment {
    pub fn lock_key(&self) -> Option<cashu::PublicKey> {
        if let Pledge::LockKey(key) = self.pledge { Some(key) } else { None }
    }

    /// The Oracle's part of the lock of this try, which has to be one that the request allows.
    pub fn pledge_for(&self, try_number: u8) -> Pledge {
        let later = usize::from(try_number).checked_sub(2).and_then(|place| self.later_hashes.get(place));
        later.map_or(self.pledge, |hash| Pledge::Hash(*hash))
    }

    /// What `key_proof` signs. No secret of a proof reads like this.
    pub(crate) fn key_statement(bounty_id: BountyId, oracle: PublicKey) -> Hash32 {
        Hash32::of(format!("earnest-v1 lock key {bounty_id} {oracle}").as_bytes())
    }

    pub fn sign(self, request: &Signed<Request>, env: &mut Env) -> Signed<Self> {
        let draft = EventDraft::feedback(request.id(), &["committed"]).party(request.author());
        Signed { event: draft.sign(payload::encode(&self), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>> {
        let tags = inbound.expect(MessageType::Commitment, request.id(), &request.terms.oracle_ids)?;
        tags.require_party(request.author())?;
        let commitment: Self = payload::decode(&inbound.event().content)?;
        let longest_list = commitment.relays.len().max(commitment.blossom_servers.len());
        ensure!(longest_list <= MAX_URLS, Ignored::content("lists too many servers"));
        let is_htlc = request.terms.escrow_type == EscrowType::Htlc;
        ensure!(commitment.lock_key().is_none() == is_htlc, Ignored::content("is for another type of escrow"));
        let later_tries = if is_htlc { usize::from(request.terms.most_tries()) - 1 } else { 0 };
        ensure!(commitment.later_hashes.len() == later_tries, Ignored::content("does not have a hash for each try"));
        Ok(inbound.with(commitment))
    }
}
