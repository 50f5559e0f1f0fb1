//! An Oracle's one final judgement of a result.

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::envelope::EventDraft;
use super::{MessageType, Request, Sealed, Visibility, payload, quote};
use crate::{Env, Ignored, Inbound, Reason, Signed};

/// What an Oracle found in a result. Each list holds codes that quote no evidence and no private terms.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judgement {
    /// Empty exactly when the result is approved.
    pub failures: Vec<Reason>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub result: EventId,
    pub checks: Vec<String>,
    pub failures: Vec<Reason>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct VerdictPayload {
    checks: Vec<String>,
    #[serde(flatten)]
    judgement: Judgement,
}

impl Judgement {
    /// The judgement of whether the description is met. A judge's reasons could quote the evidence, so none is given.
    pub fn of_description(approves: bool, warnings: Vec<String>) -> Self {
        let failures = if approves { Vec::new() } else { vec![Reason::NotAsDescribed] };
        Self { failures, warnings }
    }

    pub fn failing(reason: impl Into<Reason>) -> Self {
        Self { failures: vec![reason.into()], warnings: Vec::new() }
    }
}

impl Verdict {
    pub fn approves(&self) -> bool {
        self.failures.is_empty()
    }

    pub fn sign(self, request: &Signed<Request>, sealed: &Sealed, env: &mut Env) -> Signed<Self> {
        let amount = sealed.selection.quote.amount.to_string();
        let mut draft = match self.failures.first() {
            None => EventDraft::feedback(request.id(), &["success"]).tag(["amount", &amount, "sat"]),
            Some(reason) => EventDraft::feedback(request.id(), &["error", &reason.to_string()]),
        };
        draft = draft.list("result", [self.result]).party(sealed.selection.worker()).party(request.author());
        if request.terms.visibility == Visibility::Public {
            // The other Oracles count approvals, to know when to disclose.
            draft = draft.oracles(sealed.selection.oracles().filter(|oracle| *oracle != env.identity.public_key()));
        }
        let judgement = Judgement { failures: self.failures.clone(), warnings: self.warnings.clone() };
        let payload = VerdictPayload { checks: self.checks.clone(), judgement };
        Signed { event: draft.sign(payload::encode(&payload), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<Signed<Self>, Ignored> {
        let tags = inbound.expect(MessageType::Verdict, request.id(), &Vec::from_iter(sealed.selection.oracles()))?;
        tags.require_party(sealed.selection.worker())?;
        let VerdictPayload { checks, judgement } = payload::decode(&inbound.event().content)?;
        let Judgement { failures, warnings } = judgement;
        ensure!((tags.value("status")? == "success") == failures.is_empty(), Ignored::Tag("status"));
        ensure!(!failures.is_empty() || quote::sats(tags)? == sealed.selection.quote.amount, Ignored::Tag("amount"));
        Ok(inbound.with(Self { result: tags.parsed("result")?, checks, failures, warnings }))
    }
}
