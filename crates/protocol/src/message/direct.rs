//! Direct messages, which only the `p` key can read.

use nostr::{Event, Keys, PublicKey};
use serde::{Deserialize, Serialize};

use super::MessageType;
use super::envelope::Draft;
use super::payload::{self, Cipher};
use crate::{Env, Ignored, Inbound, Preimage, QueryId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Direct {
    /// Oracle to Worker: the release.
    Preimage { preimage: Preimage },
    /// Oracle to Worker.
    Rejection { reason: String },
    /// Worker to Oracle: send the verdict and the release or rejection again.
    ReleaseRequest,
    /// Requester to Oracle: send the approved result again, and put its blobs on your servers.
    ResultRequest,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    query_id: QueryId,
    #[serde(flatten)]
    message: Direct,
}

impl Direct {
    /// `to` has to be the author of an event that was read.
    pub fn sign(self, query_id: QueryId, to: PublicKey, env: &mut Env) -> Result<Event, Ignored> {
        self.sign_as(env.identity, query_id, to, env)
    }

    pub(crate) fn sign_as(
        self,
        keys: &Keys,
        query_id: QueryId,
        to: PublicKey,
        env: &mut Env,
    ) -> Result<Event, Ignored> {
        let content =
            Cipher::between(keys, to).encrypt(&payload::encode(&Payload { query_id, message: self }), env.rng)?;
        Ok(Draft::feedback(query_id, &["direct"]).tag(["encrypted"]).party(to).sign(content, keys, env))
    }

    pub fn read(inbound: &Inbound, query: QueryId, from: PublicKey, env: &Env) -> Result<Self, Ignored> {
        let tags = inbound.expect(MessageType::Direct, query, &[from])?;
        Ignored::OtherQuery.unless(tags.value("p")? == env.identity.public_key().to_hex())?;
        let payload: Payload =
            payload::decode(&Cipher::between(env.identity, from).decrypt(&inbound.event().content)?)?;
        Ignored::Tag("e").unless(payload.query_id == query).map(|()| payload.message)
    }
}
