//! What it takes to get a page's evidence, and which faults end the tries at it.

use earnest_evidence::{Evidence, Examination, Target};
use earnest_net::{Fault, NetError};
use earnest_protocol::message::Request;
use earnest_protocol::worker::{HiredBounty, Outcome};
use earnest_protocol::{Cause, Reason, Signed};
use nostr::PublicKey;

use super::{Visits, WorkerOptions};
use crate::witness::{Carrier, CarryError, cause_of};
use crate::{Error, Node, Result};

/// After this many failures a site counts as down, so that the Requester hears of it long before the deadline.
const SITE_RETRIES: u32 = 2;
/// How often one Oracle of several, or one that breaks off its sessions, is tried again, which takes a little over a minute.
pub const NOTARY_RETRIES: u32 = 4;

/// Why a try gave no evidence.
#[derive(derive_more::From)]
pub enum ProveError {
    /// Another try may go better.
    Passing(Error),
    /// No try will go better, and the Worker gives up.
    Lasting(Cause),
}

impl ProveError {
    pub fn into_outcome(self) -> Result<Outcome> {
        match self {
            Self::Lasting(cause) => Ok(Outcome::CannotProve(cause)),
            Self::Passing(error) => Err(error),
        }
    }
}

impl From<Reason> for ProveError {
    fn from(reason: Reason) -> Self {
        Self::Lasting(reason.into())
    }
}

/// A Worker that is hired, with all that it takes to get evidence and to hand it in.
#[derive(Clone, Copy)]
pub struct Prover<'a> {
    pub node: &'a Node,
    pub options: &'a WorkerOptions,
    pub request: &'a Signed<Request>,
    pub hired: &'a HiredBounty,
}

impl Prover<'_> {
    /// Tries once to get a presentation from the operator's prover. `failures` counts the earlier tries.
    pub async fn prove(self, failures: u32) -> Result<Outcome> {
        let web = self.request.terms.tlsn_requirements.as_ref();
        let notary_keys = web.and_then(|web| web.notary_keys.as_deref()).ok_or_else(Error::withdrawn)?;
        match self.by_outside_prover(notary_keys, failures).await {
            Ok(evidence) => self.pack(evidence).await.map(Outcome::Proved),
            Err(error) => error.into_outcome(),
        }
    }

    pub fn target(self) -> Result<Target, ProveError> {
        Ok(self.hired.sealed.selection.target(self.request).ok_or(Reason::KindOfRequest)?)
    }

    pub fn carrier<'t>(&'t self, target: &'t Target) -> Carrier<'t> {
        let Self { node, options, request, .. } = self;
        let visits = Visits { node, options, bounty: request.id(), quoted_host: target.server_name(), pace: None };
        Carrier { net: &node.net, options, target, visits: Some(visits) }
    }

    /// The Requester can open a result whatever the verdict, so one that is sure to fail would be work given away.
    pub async fn checked(self, presentation: Vec<u8>, oracle: PublicKey) -> Result<Examination, ProveError> {
        let claim = self.hired.sealed.claim(self.request, oracle, self.node.settings.timing);
        let evidence = Evidence { presentation: Some(presentation), ..Evidence::default() };
        let found = self.node.examiner.examine(claim.ok_or(Reason::KindOfRequest)?, evidence).await?;
        found.web.as_ref().and_then(cause_of).map_or(Ok(found), |cause| Err(cause.into()))
    }
}

/// Sorts the faults of a session into those that another try may cure and those that it will not.
pub fn carry_fault(error: CarryError, failures: u32) -> ProveError {
    match error {
        CarryError::Site(cause) => {
            let may_pass = matches!(cause.reason, Reason::SiteUnreachable | Reason::SiteBrokeOff);
            if may_pass && failures < SITE_RETRIES { Error::Delayed(cause.to_string()).into() } else { cause.into() }
        }
        CarryError::Endpoint(NetError { fault: Fault::Forbidden(_) | Fault::Status(403 | 429), .. }) => {
            Reason::NotaryUnreachable.into()
        }
        CarryError::Misconduct(_) => Cause::new(Reason::NotaryUnreachable, error.to_string()).into(),
        // Each session lets the notary have sites dialled, so it cannot get more of them by breaking off.
        CarryError::BrokeOff if failures >= NOTARY_RETRIES => Reason::NotaryUnreachable.into(),
        CarryError::BrokeOff | CarryError::Proxy(_) | CarryError::Endpoint(_) => {
            Error::Delayed(error.to_string()).into()
        }
    }
}

/// A fault of an outside prover counts as passing for the first few tries, and then as lasting. Its `cause` is only
/// for the operator.
pub fn prover_fault(reason: Reason, cause: String, failures: u32) -> ProveError {
    if failures < SITE_RETRIES { Error::Delayed(cause).into() } else { reason.into() }
}
