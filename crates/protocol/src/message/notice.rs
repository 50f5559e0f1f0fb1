//! The short messages: acceptance, refusal, cancellation and disclosure.

use nostr::{Event, EventId, Keys, Kind};
use serde::{Deserialize, Serialize};

use super::envelope::EventDraft;
use super::{MessageType, REQUEST_KIND, Request, Sealed, payload};
use crate::{Env, Ignored, Inbound, JobKey, Reason, Result, Signed};

/// An Oracle's word that it will judge this selection and no other.
pub struct Acceptance;

impl Acceptance {
    pub fn sign(request: &Signed<Request>, sealed: &Sealed, env: &mut Env) -> Event {
        let draft = EventDraft::feedback(request.id(), &["accepted"]).tag(["selection", &sealed.event.id.to_hex()]);
        draft.party(sealed.selection.worker()).party(request.author()).sign(String::new(), env.identity, env)
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<()> {
        let tags =
            inbound.expect(MessageType::Acceptance, request.id(), &Vec::from_iter(sealed.selection.oracles()))?;
        tags.require_selection(sealed.event.id)?;
        tags.require_party(sealed.selection.worker())
    }
}

/// The broad cause of a refusal, which its `status` tag gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::EnumString, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RefusalCode {
    Unsupported,
    Expired,
    Cancelled,
    BadEscrow,
    BadFee,
    AlreadySelected,
    Declined,
    /// From an Oracle: the Worker has refused, so no result of this selection will be judged.
    Withdrawn,
}

/// An Oracle or a Worker will not go on. It moves no money.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: RefusalCode,
    /// A finer code, so that the Requester can be told what to change.
    pub reason: Option<Reason>,
}

impl Refusal {
    pub fn new(code: RefusalCode) -> Self {
        Self { code, reason: None }
    }

    pub fn because(code: RefusalCode, reason: impl Into<Reason>) -> Self {
        Self { code, reason: Some(reason.into()) }
    }

    /// The finer reason if there is one, or else the code.
    pub fn cause(&self) -> Reason {
        self.reason.clone().unwrap_or(self.code.into())
    }

    /// With `sealed` it answers that selection, and also names who has to hear of it: the Oracles or the Worker.
    pub fn sign(&self, request: &Signed<Request>, sealed: Option<&Sealed>, env: &mut Env) -> Event {
        let mut draft = EventDraft::feedback(request.id(), &["error", self.code.into()]).party(request.author());
        if let Some(sealed) = sealed {
            draft = draft.tag(["selection", &sealed.event.id.to_hex()]);
            let worker = sealed.selection.worker();
            let is_the_worker = env.identity.public_key() == worker;
            draft = if is_the_worker { draft.oracles(sealed.selection.oracles()) } else { draft.party(worker) };
        }
        if let Some(reason) = &self.reason {
            draft = draft.list("reason", [reason]);
        }
        draft.sign(String::new(), env.identity, env)
    }

    /// What the Oracle makes of this refusal by the Worker.
    pub(crate) fn passed_on(self) -> Self {
        Self::because(RefusalCode::Withdrawn, self.cause())
    }

    /// Reads an Oracle's or the Worker's refusal of `sealed` or, without that, a listed Oracle's of the request.
    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: Option<&Sealed>) -> Result<Self> {
        let authors = match sealed {
            Some(sealed) => sealed.selection.worker_and_oracles().collect(),
            None => request.terms.oracle_ids.clone(),
        };
        let tags = inbound.expect(MessageType::Refusal, request.id(), &authors)?;
        tags.require_party(request.author())?;
        let has_selection = tags.optional("selection")?.is_some();
        let answered: Option<EventId> = if has_selection { Some(tags.parsed("selection")?) } else { None };
        ensure!(answered == sealed.map(|sealed| sealed.event.id), Ignored::OtherBounty);
        let code = tags.one("status")?.get(1).and_then(|code| code.parse().ok()).ok_or(Ignored::Tag("status"))?;
        let reason = tags.optional("reason")?.and_then(<[String]>::first).filter(|reason| reason.len() <= 64);
        Ok(Self { code, reason: reason.cloned().map(Reason::from) })
    }
}

/// The Requester withdraws a bounty. It binds only an Oracle that has not yet accepted.
pub struct Cancellation;

impl Cancellation {
    pub fn sign(request: &Signed<Request>, keys: &Keys, env: &mut Env) -> Event {
        let draft = EventDraft::about(Kind::EventDeletion, request.id()).list("k", [REQUEST_KIND]);
        draft.sign(String::new(), keys, env)
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<()> {
        let tags = inbound.expect(MessageType::Cancellation, request.id(), &[request.author()])?;
        ensure!(tags.value("k")? == REQUEST_KIND.to_string(), Ignored::Tag("k"));
        Ok(())
    }
}

/// The job key of an approved `public` bounty.
#[derive(Serialize, Deserialize)]
pub struct Disclosure {
    pub job_key: JobKey,
}

impl Disclosure {
    pub fn sign(request: &Signed<Request>, sealed: &Sealed, env: &mut Env) -> Event {
        let content = payload::encode(&Self { job_key: sealed.selection.job_key.clone() });
        EventDraft::feedback(request.id(), &["disclosed"]).sign(content, env.identity, env)
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>> {
        inbound.expect(MessageType::Disclosure, request.id(), &request.terms.oracle_ids)?;
        Ok(inbound.with(payload::decode(&inbound.event().content)?))
    }
}
