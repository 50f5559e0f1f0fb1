//! A Worker's price.

use cashu::Amount;
use earnest_evidence::Method;
use nostr::PublicKey;
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{EventDraft, Lifetime, Tags};
use super::{MessageType, PrivateTerms, Request};
use crate::{Env, Ignored, Inbound, Result, Signed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    /// What the Worker nets, which for a batch is a whole number of sats for each page.
    pub amount: Amount,
    /// The Worker's keys for the lock, as many as [`super::Terms::worker_keys`] says.
    pub lock_keys: Vec<cashu::PublicKey>,
    /// Those of the request's Oracles that the Worker trusts, unless it trusts them all.
    pub oracles: Option<Vec<PublicKey>>,
    /// For a private page, whose method the Worker cannot see: it would send a POST.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_post: bool,
    /// The Oracles' mailboxes that the Worker reads, so that its selection need not go over a relay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mailboxes: Vec<Url>,
}

impl Quote {
    pub fn trusts(&self, oracle: PublicKey) -> bool {
        self.oracles.as_ref().is_none_or(|trusted| trusted.contains(&oracle))
    }

    /// Whether the Worker has offered the method of a private page, which shows only in the selection.
    pub(crate) fn allows_method_of(&self, private: Option<&PrivateTerms>) -> bool {
        self.allows_post || private.is_none_or(|private| private.method != Method::Post)
    }

    pub fn sign(self, request: &Signed<Request>, env: &mut Env) -> Signed<Self> {
        let mut draft = EventDraft::feedback(request.id(), &["payment-required"])
            .lasting(Lifetime::Quote)
            .party(request.author())
            .tag(["amount", &self.amount.to_string(), "sat"])
            .list("lock_keys", &self.lock_keys);
        if let Some(oracles) = &self.oracles {
            draft = draft.list("oracles", oracles);
        }
        if self.allows_post {
            draft = draft.tag(["allow", "POST"]);
        }
        if !self.mailboxes.is_empty() {
            draft = draft.list("mailboxes", &self.mailboxes);
        }
        Signed { event: draft.sign(String::new(), env.identity, env), body: self }
    }

    /// The mailboxes that a quote names, for a reader that lacks its request.
    pub fn mailboxes_in(inbound: &Inbound) -> Vec<Url> {
        Tags(inbound.event()).parsed_list("mailboxes").unwrap_or_default()
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>> {
        let tags = inbound.expect(MessageType::Quote, request.id(), &[inbound.author()])?;
        tags.require_party(request.author())?;
        ensure!(request.is_open_to(inbound.author()), Ignored::WrongAuthor);
        let amount = sats(tags)?;
        ensure!(amount > Amount::ZERO && amount <= request.terms.bid(), Ignored::Tag("amount"));
        ensure!(amount.to_u64().is_multiple_of(request.terms.pages() as u64), Ignored::Tag("amount"));
        let lock_keys: Vec<cashu::PublicKey> = tags.parsed_list("lock_keys")?;
        ensure!(lock_keys.len() == request.terms.worker_keys(), Ignored::Tag("lock_keys"));
        let oracles =
            tags.one("oracles").ok().map(|keys| keys.iter().filter_map(|key| PublicKey::from_hex(key).ok()).collect());
        let allows_post = tags.values("allow").any(|method| method == "POST");
        let mailboxes = Self::mailboxes_in(inbound);
        Ok(inbound.with(Self { amount, lock_keys, oracles, allows_post, mailboxes }))
    }
}

/// Reads the `amount` tag. NIP-90 counts millisats, so the unit has to be spelt out.
pub(super) fn sats(tags: Tags) -> Result<Amount> {
    ensure!(tags.one("amount")?.get(1).is_some_and(|unit| unit == "sat"), Ignored::Tag("amount"));
    tags.parsed::<u64>("amount").map(Amount::from)
}
