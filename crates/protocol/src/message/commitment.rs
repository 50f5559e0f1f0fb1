//! An Oracle's offer to judge one query.

use cashu::Amount;
use earnest_evidence::tlsn::NotaryKey;
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::Draft;
use super::{MAX_URLS, MessageType, Request, payload};
use crate::{Env, Hash32, Ignored, Inbound, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment {
    /// Of a preimage made for this query alone.
    pub hash: Hash32,
    pub fee_sats: Amount,
    pub fee_key: cashu::PublicKey,
    /// The Oracle's inboxes.
    pub relays: Vec<Url>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Url>,
    /// Where it puts approved blobs when the Requester asks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blossom_servers: Vec<Url>,
    /// Its witness notary's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notary_key: Option<NotaryKey>,
    /// The least margin that it takes, so that no money is locked with less.
    #[serde(default)]
    pub margin: u64,
}

impl Commitment {
    /// Where the Oracle serves approved blobs.
    pub fn blob_servers(&self) -> impl Iterator<Item = &Url> {
        self.endpoint.iter().chain(&self.blossom_servers)
    }

    pub fn sign(self, request: &Signed<Request>, env: &mut Env) -> Signed<Self> {
        let draft = Draft::feedback(request.id(), &["committed"]).party(request.author());
        Signed { event: draft.sign(payload::encode(&self), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>, Ignored> {
        inbound
            .expect(MessageType::Commitment, request.id(), &request.terms.oracle_ids)?
            .require_party(request.author())?;
        let commitment: Self = payload::decode(&inbound.event().content)?;
        Ignored::content("lists too many servers")
            .unless(commitment.relays.len().max(commitment.blossom_servers.len()) <= MAX_URLS)?;
        Ok(inbound.with(commitment))
    }
}
