//! An Oracle's one final judgement of a result.

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::envelope::EventDraft;
use super::{MessageType, Request, Sealed, Visibility, payload, quote};
use crate::{Env, Ignored, Inbound, Reason, Signed};

/// Each list holds codes that quote no evidence and no private terms.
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
    /// For the `oracle` factor. A judge's reasons could quote the evidence, so none is given.
    pub fn of_description(approves: bool, warnings: Vec<String>) -> Self {
        Self { failures: (!approves).then_some(Reason::NotAsDescribed).into_iter().collect(), warnings }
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
        let draft = match self.failures.first() {
            None => EventDraft::feedback(request.id(), &["success"]).tag([
                "amount",
                &sealed.selection.quote.amount.to_string(),
                "sat",
            ]),
            Some(code) => EventDraft::feedback(request.id(), &["error", &code.to_string()]),
        };
        let draft =
            draft.tag(["result", &self.result.to_hex()]).party(sealed.selection.worker()).party(request.author());
        // The others count approvals, to know when to disclose.
        let is_told =
            |oracle: &_| request.terms.visibility == Visibility::Public && *oracle != env.identity.public_key();
        let draft = draft.oracles(sealed.selection.oracles().filter(is_told));
        let judgement = Judgement { failures: self.failures.clone(), warnings: self.warnings.clone() };
        let payload = VerdictPayload { checks: self.checks.clone(), judgement };
        Signed { event: draft.sign(payload::encode(&payload), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<Signed<Self>, Ignored> {
        let tags = inbound.expect(MessageType::Verdict, request.id(), &Vec::from_iter(sealed.selection.oracles()))?;
        tags.require_party(sealed.selection.worker())?;
        let VerdictPayload { checks, judgement: Judgement { failures, warnings } } =
            payload::decode(&inbound.event().content)?;
        Ignored::Tag("status").unless((tags.value("status")? == "success") == failures.is_empty())?;
        Ignored::Tag("amount").unless(!failures.is_empty() || quote::sats(tags)? == sealed.selection.quote.amount)?;
        Ok(inbound.with(Self { result: tags.parsed("result")?, checks, failures, warnings }))
    }
}
