//! The short messages: acceptance, refusal, cancellation and disclosure.

use nostr::{Event, EventId, Keys, Kind};
use serde::{Deserialize, Serialize};

use super::envelope::{EventDraft, Lifetime};
use super::payload::Cipher;
use super::{MessageType, REQUEST_KIND, Request, Sealed, payload};
use crate::{Cause, Detail, Env, Ignored, Inbound, JobKey, Reason, Result, Signed};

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
    /// From an Oracle: the Worker has not done its part in time, so no result of this selection will be judged.
    Dropped,
    /// From an Oracle: it has witnessed the site's answer, which fails the terms.
    Failed,
}

impl RefusalCode {
    /// Whether an Oracle gives this code after it has accepted, and so has taken its fee.
    pub fn follows_acceptance(self) -> bool {
        matches!(self, Self::Withdrawn | Self::Dropped | Self::Failed)
    }
}

/// An Oracle or a Worker will not go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: RefusalCode,
    /// A finer code, so that the Requester can be told what to change.
    pub reason: Option<Reason>,
    /// What went wrong with a page. Only the refusal of a selection has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
}

#[derive(Serialize, Deserialize)]
struct RefusalPayload {
    detail: Detail,
}

impl Refusal {
    pub fn new(code: RefusalCode) -> Self {
        Self { code, reason: None, detail: None }
    }

    pub fn because(code: RefusalCode, reason: impl Into<Reason>) -> Self {
        Self { code, reason: Some(reason.into()), detail: None }
    }

    pub(crate) fn caused_by(code: RefusalCode, Cause { reason, detail }: Cause) -> Self {
        Self { code, reason: Some(reason), detail }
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
        let Some((detail, sealed)) = self.detail.clone().zip(sealed) else {
            return draft.sign(String::new(), env.identity, env);
        };
        let cipher = if env.identity.public_key() == sealed.selection.worker() {
            Cipher::sealing(&sealed.selection.job_key)
        } else {
            // Not under the job key, since an Oracle's detail can tell of an answer that the Worker may not see.
            Cipher::between(env.identity, request.author())
        };
        let content = cipher.encrypt(&payload::encode(&RefusalPayload { detail }), env.rng);
        draft.tag(["encrypted"]).sign(content.expect("a detail is short"), env.identity, env)
    }

    /// What the Oracle makes of this refusal by the Worker.
    pub(crate) fn passed_on(self) -> Self {
        Self { code: RefusalCode::Withdrawn, reason: Some(self.cause()), detail: self.detail }
    }

    /// Reads an Oracle's or the Worker's refusal of `sealed` or, without that, a listed Oracle's of the request.
    /// A detail that `reader` cannot decrypt is left out.
    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: Option<&Sealed>, reader: &Keys) -> Result<Self> {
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
        let detail = sealed.and_then(|sealed| Self::detail_in(inbound, sealed, reader));
        Ok(Self { code, reason: reason.cloned().map(Reason::from), detail })
    }

    fn detail_in(inbound: &Inbound, sealed: &Sealed, reader: &Keys) -> Option<Detail> {
        let cipher = if inbound.author() == sealed.selection.worker() {
            Cipher::sealing(&sealed.selection.job_key)
        } else {
            Cipher::between(reader, inbound.author())
        };
        let RefusalPayload { detail } = cipher.open(&inbound.event().content).ok()?;
        Some(detail)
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
        EventDraft::feedback(request.id(), &["disclosed"]).lasting(Lifetime::PublicRecord).sign(
            content,
            env.identity,
            env,
        )
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>) -> Result<Signed<Self>> {
        inbound.expect(MessageType::Disclosure, request.id(), &request.terms.oracle_ids)?;
        Ok(inbound.with(payload::decode(&inbound.event().content)?))
    }
}
