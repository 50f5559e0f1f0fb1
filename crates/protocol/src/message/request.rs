//! The request: the event that everything else in a bounty refers to.

use nostr::{JsonUtil, Keys, PublicKey};
use serde::{Deserialize, Serialize};
use url::Url;

use super::envelope::{EventDraft, Lifetime, Tags};
use super::payload::{self, Cipher};
use super::{MAX_URLS, MessageType, REQUEST_KIND, Terms};
use crate::{BountyId, Env, Ignored, Inbound, JobKey, Result, Signed};

pub const MAX_REQUEST: usize = 8192;
const MAX_LABEL: usize = 255;
const NEUTRAL_LABEL: &str = "invited";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub terms: Terms,
    pub relays: Vec<Url>,
    /// The only Workers that can read it and quote. With none, it is open.
    pub invited: Vec<PublicKey>,
}

impl Request {
    /// Signs the request, and fails for just the reasons that would make others ignore it.
    pub fn sign(self, keys: &Keys, env: &mut Env) -> Result<Signed<Self>> {
        let terms = &self.terms;
        let is_open = self.invited.is_empty();
        let label = if is_open { labels(terms).next().unwrap_or_default() } else { NEUTRAL_LABEL };
        let mut draft = EventDraft::new(REQUEST_KIND).lasting(Lifetime::of_record(terms)).tag(["i", label, "text"]);
        for [name, value] in parameters(terms) {
            draft = draft.tag(["param", &name, &value]);
        }
        draft = draft.list("bid", [terms.bid()]).list("relays", &self.relays).oracles(terms.oracle_ids.iter().copied());
        draft = self.invited.iter().copied().fold(draft, EventDraft::party);
        let plaintext = payload::encode_as(terms.version(), terms);
        let mut content = plaintext.clone();
        if !is_open {
            let key = JobKey::random(env.rng);
            draft = draft.granting(&key, &[&terms.oracle_ids[..], &self.invited].concat(), keys, env)?;
            content = Cipher::sealing(&key).encrypt(&content, env.rng)?;
        }
        let inbound = Inbound::new(draft.sign(content, keys, env))?;
        Self::check(&inbound, &plaintext)
    }

    /// Without a `reader`, only an open request can be read.
    pub fn read(inbound: &Inbound, reader: Option<&Keys>) -> Result<Signed<Self>> {
        let tags = Self::tags(inbound)?;
        let content = &inbound.event().content;
        if tags.optional("encrypted")?.is_none() {
            return Self::check(inbound, content);
        }
        let key = tags.key_granted_to(reader.ok_or(Ignored::Undecryptable)?)?;
        Self::check(inbound, &Cipher::sealing(&key).decrypt(content)?)
    }

    fn tags(inbound: &Inbound) -> Result<Tags<'_>> {
        ensure!(inbound.event().as_json().len() <= MAX_REQUEST, Ignored::TooLarge);
        inbound.expect(MessageType::Request, inbound.bounty_id(), &[inbound.author()])
    }

    fn check(inbound: &Inbound, payload: &str) -> Result<Signed<Self>> {
        let tags = Self::tags(inbound)?;
        let terms = match payload::decode_as::<Terms>(2, payload) {
            // A stranger can still audit a public bounty of version 1.
            Err(Ignored::Foreign) => Terms { tries: None, ..payload::decode_as(1, payload)? },
            Ok(terms) if terms.tries.is_none() => return Err(Ignored::content("names no number of tries")),
            terms => terms?,
        };
        let is_invited = tags.optional("encrypted")?.is_some();
        terms.validate(is_invited).map_err(Ignored::Content)?;

        let label = tags.value("i")?;
        ensure!(is_invited || labels(&terms).any(|allowed| allowed == label), Ignored::Tag("i"));
        ensure!(tags.value("bid")? == terms.bid().to_string(), Ignored::Tag("bid"));
        for expected in parameters(&terms) {
            let given: Vec<_> = tags.all("param").filter(|parameter| parameter.first() == expected.first()).collect();
            ensure!(given == [&expected], Ignored::Tag("param"));
        }
        terms.oracle_ids.iter().try_for_each(|oracle| tags.require_party(*oracle))?;
        let workers = tags.all("p").filter(|tag| is_invited && tag.get(2).is_none_or(|role| role != "oracle"));
        let invited: Vec<_> = workers.filter_map(|tag| PublicKey::from_hex(tag.first()?).ok()).collect();
        ensure!(is_invited != invited.is_empty(), Ignored::Tag("p"));

        let relays: Vec<Url> = tags.parsed_list("relays")?;
        ensure!((1..=MAX_URLS).contains(&relays.len()), Ignored::Tag("relays"));
        Ok(inbound.with(Self { terms, relays, invited }))
    }

    pub fn is_open_to(&self, worker: PublicKey) -> bool {
        self.invited.is_empty() || self.invited.contains(&worker)
    }
}

/// What the `i` tag of an open request may say, best first.
fn labels(terms: &Terms) -> impl Iterator<Item = &str> {
    let url = terms.tlsn_requirements.as_ref().and_then(|web| web.target_url.as_ref());

    let start = &terms.description[..terms.description.floor_char_boundary(MAX_LABEL)];
    let labels = [url.map(Url::as_str), terms.domain_hint(), Some(start), url.and_then(Url::host_str)];
    labels.into_iter().flatten().filter(|label| label.len() <= MAX_LABEL)
}

fn parameters(terms: &Terms) -> [[String; 2]; 2] {
    let oracles: Vec<_> = terms.oracle_ids.iter().map(PublicKey::to_hex).collect();
    [["oracle_ids".into(), oracles.join(",")], ["quorum".into(), terms.quorum.min_approvals.to_string()]]
}

impl Signed<Request> {
    pub fn id(&self) -> BountyId {
        BountyId(self.event.id)
    }
}
