//! An approved `public` query, as a stranger puts it together from its events.

use nostr::PublicKey;

use crate::message::{Disclosure, Request, Sealed, Verdict, Visibility, WorkResult};
use crate::{Inbound, Signed};

#[derive(Debug, Clone)]
pub struct Disclosed {
    pub request: Signed<Request>,
    pub job: Sealed,
    pub result: Signed<WorkResult>,
    pub verdict: Signed<Verdict>,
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
    /// With no `oracles`, any that the request lists will do.
    pub fn assemble(request: &Inbound, events: &[Inbound], oracles: &[PublicKey]) -> Result<Self, Undisclosed> {
        let request =
            Request::read(request, None).ok().filter(|request| request.terms.visibility == Visibility::Public);
        let request = request.ok_or(Undisclosed::NotPublic)?;
        let is_wanted = |oracle: &PublicKey| oracles.is_empty() || oracles.contains(oracle);
        if !request.terms.oracle_ids.iter().any(is_wanted) {
            return Err(Undisclosed::OtherOracle);
        }
        let mut furthest = Undisclosed::NoDisclosure;
        for disclosure in events
            .iter()
            .filter(|event| is_wanted(&event.author()))
            .filter_map(|event| Disclosure::read(event, &request).ok())
        {
            match Self::under(&disclosure, &request, events) {
                Ok(disclosed) => return Ok(disclosed),
                Err(missing) => furthest = missing,
            }
        }
        Err(furthest)
    }

    fn under(
        disclosure: &Signed<Disclosure>,
        request: &Signed<Request>,
        events: &[Inbound],
    ) -> Result<Self, Undisclosed> {
        let mut jobs =
            events.iter().filter_map(|event| Sealed::open(event, request, disclosure.job_key.clone()).ok()).peekable();
        jobs.peek().ok_or(Undisclosed::Missing("selection"))?;
        // A Requester can seal several selections under one key. The verdict's result says which was accepted.
        let mut furthest = Undisclosed::Missing("verdict");
        for job in jobs.filter(|job| job.selection.oracle() == disclosure.author()) {
            let approval = |event| Verdict::read(event, request, &job).ok().filter(|verdict| verdict.approves());
            let Some(verdict) = events.iter().find_map(approval) else { continue };
            let judged = events.iter().find(|event| event.event().id == verdict.result);
            match judged.and_then(|event| WorkResult::read(event, request, &job).ok()) {
                Some(result) => return Ok(Self { request: request.clone(), job, result, verdict }),
                None => furthest = Undisclosed::Missing("result"),
            }
        }
        Err(furthest)
    }
}
