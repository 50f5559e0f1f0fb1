//! An Oracle's one final judgement of a result, and what several Oracles have approved.

use nostr::{EventId, PublicKey};
use serde::{Deserialize, Serialize};

use super::envelope::{EventDraft, Lifetime};
use super::{MessageType, Request, Sealed, Selection, Terms, Visibility, WorkResult, payload, quote};
use crate::{Amount, Env, Ignored, Inbound, Reason, Result, Signed};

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
    /// How many pages of a batch are proven.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proven_pages: Option<usize>,
    pub checks: Vec<String>,
    pub failures: Vec<Reason>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct VerdictPayload {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proven_pages: Option<usize>,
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

    /// What an approval releases to the Worker.
    pub fn pay(&self, selection: &Selection) -> Amount {
        self.proven_pages.map_or(selection.quote.amount, |pages| selection.pay_for(pages))
    }

    pub fn sign(self, request: &Signed<Request>, sealed: &Sealed, env: &mut Env) -> Signed<Self> {
        let amount = self.pay(&sealed.selection).to_string();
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
        let Self { proven_pages, checks, failures, warnings, .. } = self.clone();
        let payload = VerdictPayload { proven_pages, checks, failures, warnings };
        Signed { event: draft.sign(payload::encode(&payload), env.identity, env), body: self }
    }

    pub fn read(inbound: &Inbound, request: &Signed<Request>, sealed: &Sealed) -> Result<Signed<Self>> {
        let tags = inbound.expect(MessageType::Verdict, request.id(), &Vec::from_iter(sealed.selection.oracles()))?;
        tags.require_party(sealed.selection.worker())?;
        // Version 1 has one try, which its verdicts do not name.
        if request.terms.version() > 1 {
            tags.require_selection(sealed.event.id)?;
        }
        let VerdictPayload { proven_pages, checks, failures, warnings } = payload::decode(&inbound.event().content)?;
        ensure!((tags.value("status")? == "success") == failures.is_empty(), Ignored::Tag("status"));
        let counts_pages = sealed.selection.is_a_batch() && failures.is_empty();
        let is_a_count = proven_pages.is_some() == counts_pages && proven_pages <= Some(sealed.selection.pages.len());
        ensure!(is_a_count, Ignored::content("counts pages that its selection lacks, or does not count a batch's"));
        let verdict = Self { result: tags.parsed("result")?, proven_pages, checks, failures, warnings };
        ensure!(!verdict.approves() || quote::sats(tags)? == verdict.pay(&sealed.selection), Ignored::Tag("amount"));
        Ok(inbound.with(verdict))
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
