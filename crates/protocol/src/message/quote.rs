//! A Worker's price.

use cashu::Amount;
use nostr::PublicKey;
use serde::{Deserialize, Serialize};

use super::envelope::{EventDraft, Tags};
use super::{MessageType, Request};
use crate::{Env, Ignored, Inbound, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// What the Worker nets.
    pub amount: Amount,
    /// As many as [`super::Terms::worker_keys`] says.
    pub lock_keys: Vec<cashu::PublicKey>,
    /// Those of the request's Oracles that the Worker trusts, unless it trusts them all.
    pub oracles: Option<Vec<PublicKey>>,
    /// For a private page, whose method the Worker cannot see: it would send a POST.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_post: bool,
}

impl Quote {
    pub fn trusts(&self, oracle: PublicKey) -> bool {
        self.oracles.as_ref().is_none_or(|trusted| trusted.contains(&oracle))
    }

    pub fn sign(self, request: &Signed<Request>, env: &mut Env) -> Signed<Self> {
        let keys: Vec<_> = self.lock_keys.iter().map(cashu::PublicKey::to_hex).collect();
        let mut draft = EventDraft::feedback(request.id(), &["payment-required"])
            .party(request.author())
            .tag(["amount", &self.amount.to_string(), "sat"])
            .tag(["lock_keys"].into_iter().chain(keys.iter().map(String::as_str)));
        if let Some(oracles) = &self.oracles {
            let oracles: Vec<_> = oracles.iter().map(PublicKey::to_hex).collect();
            draft = draft.tag(["oracles"].into_iter().chain(oracles.iter().map(String::as_str)));
        }
        if self.allows_post {
            draft = draft.tag(["allow", "POST"]);
        }
        Signed { event: draft.sign(String::new(), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>, Ignored> {
        let tags = inbound.expect(MessageType::Quote, request.id(), &[inbound.author()])?;
        tags.require_party(request.author())?;
        Ignored::WrongAuthor.unless(request.is_open_to(inbound.author()))?;
        let amount = sats(tags)?;
        Ignored::Tag("amount").unless(amount > Amount::ZERO && amount <= request.terms.bid())?;
        let keys = Some(tags.one("lock_keys")?).filter(|keys| keys.len() == request.terms.worker_keys());
        let lock_keys = keys.and_then(|keys| keys.iter().map(|key| key.parse().ok()).collect());
        let oracles =
            tags.one("oracles").ok().map(|keys| keys.iter().filter_map(|key| PublicKey::from_hex(key).ok()).collect());
        let allows_post = tags.values("allow").any(|method| method == "POST");
        Ok(inbound.with(Self { amount, lock_keys: lock_keys.ok_or(Ignored::Tag("lock_keys"))?, oracles, allows_post }))
    }
}

/// NIP-90 counts millisats, so the unit has to be spelt out.
pub(super) fn sats(tags: Tags) -> Result<Amount, Ignored> {
    Ignored::Tag("amount").unless(tags.one("amount")?.get(1).is_some_and(|unit| unit == "sat"))?;
    tags.parsed::<u64>("amount").map(Amount::from)
}
