//! An approved `public` bounty, as a stranger puts it together from its events.

use nostr::PublicKey;

use crate::message::{Disclosure, Request, Sealed, Verdict, Visibility, WorkResult};
use crate::{Approval, Inbound, Signed};

#[derive(Debug, Clone)]
pub struct Disclosed {
    pub request: Signed<Request>,
    pub sealed: Sealed,
    /// The approving verdicts, at least as many as the quorum.
    pub verdicts: Vec<Signed<Verdict>>,
    /// What the wanted Oracles approved. Never empty.
    pub approvals: Vec<Approval>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Undisclosed {
    #[error("its evidence is for its Requester only")]
    NotPublic,
    #[error("none of the Oracles that you named is among its own")]
    OtherOracle,
    #[error("no Oracle has disclosed it, so it is not approved or the relays have lost that")]
    NoDisclosure,
    #[error("the relays do not have its {0}")]
    Missing(&'static str),
}

impl Disclosed {
    /// Puts the bounty together as `oracles` approved it. With none named, any that the request lists will do.
    pub fn assemble(request: &Inbound, events: &[Inbound], oracles: &[PublicKey]) -> Result<Self, Undisclosed> {
        let request = Request::read(request, None).map_err(|_| Undisclosed::NotPublic)?;
        ensure!(request.terms.visibility == Visibility::Public, Undisclosed::NotPublic);
        let is_wanted = |oracle: &PublicKey| oracles.is_empty() || oracles.contains(oracle);
        ensure!(request.terms.oracle_ids.iter().any(is_wanted), Undisclosed::OtherOracle);
        let mut furthest = Undisclosed::NoDisclosure;
        for disclosure in events.iter().filter_map(|event| Disclosure::read(event, &request).ok()) {
            furthest = Undisclosed::Missing("selection");
            // A Requester can seal several selections under one key. The verdicts' results say which was accepted.
            for event in events {
                let Ok(sealed) = Sealed::open(event, &request, disclosure.job_key.clone()) else { continue };
                match Self::of(sealed, &request, events, is_wanted) {
                    Ok(disclosed) => return Ok(disclosed),
                    Err(missing) => furthest = missing,
                }
            }
        }
        Err(furthest)
    }

    fn of(
        sealed: Sealed,
        request: &Signed<Request>,
        events: &[Inbound],
        is_wanted: impl Fn(&PublicKey) -> bool,
    ) -> Result<Self, Undisclosed> {
        let approval_by = |oracle| {
            let theirs = events.iter().filter(|event| event.author() == oracle);
            theirs.filter_map(|event| Verdict::read(event, request, &sealed).ok()).find(|verdict| verdict.approves())
        };
        let verdicts: Vec<_> = sealed.selection.oracles().filter_map(approval_by).collect();
        let mut wanted: Vec<_> = verdicts.iter().map(|verdict| (verdict.author(), verdict.result)).collect();
        wanted.retain(|(oracle, _)| is_wanted(oracle));
        let has_quorum = verdicts.len() >= request.terms.quorum.min_approvals;
        ensure!(has_quorum && !wanted.is_empty(), Undisclosed::Missing("verdict"));
        let results: Vec<_> =
            events.iter().filter_map(|event| WorkResult::read(event, request, &sealed).ok()).collect();
        let approvals = Approval::gather(&request.terms, wanted, &results);
        ensure!(!approvals.is_empty(), Undisclosed::Missing("result"));
        Ok(Self { request: request.clone(), sealed, verdicts, approvals })
    }
}
