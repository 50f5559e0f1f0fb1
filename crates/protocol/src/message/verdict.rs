//! An Oracle's one final judgement of a result, and what several Oracles have approved.

use nostr::{EventId, PublicKey};
use serde::{Deserialize, Serialize};

use super::envelope::{EventDraft, Lifetime};
use super::{MessageType, Request, Sealed, Terms, Visibility, WorkResult, payload, quote};
use crate::{Env, Ignored, Inbound, Reason, Result, Signed};

/// What an Oracle found in a result. Each list holds codes that quote no evidence and no private terms.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Judgement {
    /// Empty exactly when the result is approved.
    pub failures: Vec<Reason>,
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
    failures: Vec<Reason>,
    #[serde(default)]
    warnings: Vec<String>,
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
        draft = draft.lasting(Lifetime::of_record(&request.terms)).list("selection", [sealed.event.id]);
        draft = draft.list("result", [self.result]).party(sealed.selection.worker()).party(request.author());
        if request.terms.visibility == Visibility::Public {
            // The other Oracles count approvals, to know when to disclose.
            draft = draft.oracles(sealed.selection.oracles().filter(|oracle| *oracle != env.identity.public_key()));
        }
        let Self { checks, failures, warnings, .. } = self.clone();
        let payload = VerdictPayload { checks, failures, warnings };
        Signed { event: draft.sign(payload::encode(&payload), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<Signed<Self>> {
        let tags = inbound.expect(MessageType::Verdict, request.id(), &Vec::from_iter(sealed.selection.oracles()))?;
        tags.require_party(sealed.selection.worker())?;
        // Version 1 has one try, which its verdicts do not name.
        if request.terms.version() > 1 {
            tags.require_selection(sealed.event.id)?;
        }
        let VerdictPayload { checks, failures, warnings } = payload::decode(&inbound.event().content)?;
        ensure!((tags.value("status")? == "success") == failures.is_empty(), Ignored::Tag("status"));
        ensure!(!failures.is_empty() || quote::sats(tags)? == sealed.selection.quote.amount, Ignored::Tag("amount"));
        Ok(inbound.with(Self { result: tags.parsed("result")?, checks, failures, warnings }))
    }
}

/// Evidence, and the Oracles that approved just that. Nothing makes it the same for all of them: each witnesses its own
/// session with a site, and a Worker can send each another result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approval {
    /// The Oracles that approved it, at least one.
    pub oracles: Vec<PublicKey>,
    pub result: WorkResult,
}

impl Approval {
    /// Groups the approving Oracles by the result that each verdict names. One whose result is missing is left out.
    pub(crate) fn gather(
        terms: &Terms,
        verdicts: impl IntoIterator<Item = (PublicKey, EventId)>,
        results: &[Signed<WorkResult>],
    ) -> Vec<Self> {
        let mut approvals: Vec<Self> = Vec::new();
        for (oracle, judged) in verdicts {
            let Some(result) = results.iter().find(|result| result.event.id == judged) else { continue };
            let result = result.for_oracle(oracle);
            // A witnessed presentation counts only under the notary of the Oracle that approved it.
            match approvals.iter_mut().find(|other| other.result == result && !terms.uses_witness_notary()) {
                Some(same) => same.oracles.push(oracle),
                None => approvals.push(Self { oracles: vec![oracle], result }),
            }
        }
        approvals
    }
}
