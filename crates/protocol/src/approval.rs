//! What the approving Oracles of a bounty each judged. Nothing makes that the same for all of them: each witnesses its
//! own session with a site, and a Worker can send each another result.

use nostr::{EventId, PublicKey};

use crate::Signed;
use crate::message::{Terms, WorkResult};

/// Evidence, and those who approved just that.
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
