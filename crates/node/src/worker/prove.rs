//! Gets presentations, by carrying each Oracle's TLS connection to the site or from a prover, and makes a result of them.

use std::time::Instant;

use earnest_evidence::tlsn::NotaryKey;
use earnest_evidence::{Evidence, Examination, Target};
use earnest_net::{Address, Fault, NetError, auth};
use earnest_protocol::message::{Attached, Request, WorkResult};
use earnest_protocol::worker::{HiredBounty, Outcome};
use earnest_protocol::{Cause, Reason, Signed, retry_delay};
use nostr::PublicKey;

use super::WorkerOptions;
use super::upload::Uploaded;
use crate::gather::{Gathered, gather};
use crate::witness::{Carrier, CarryError, cause_of};
use crate::{Error, Node, Result};

/// After this many failures a site counts as down, so that the Requester hears of it long before the deadline.
const SITE_RETRIES: u32 = 2;
/// How often one Oracle of several, or one that breaks off its sessions, is tried again, which takes a little over a minute.
const NOTARY_RETRIES: u32 = 4;

/// Why a try gave no evidence.
#[derive(derive_more::From)]
pub enum ProveError {
    /// Another try may go better.
    Passing(Error),
    /// No try will go better, and the Worker gives up.
    Lasting(Cause),
}

impl From<Reason> for ProveError {
    fn from(reason: Reason) -> Self {
        Self::Lasting(reason.into())
    }
}

/// One Oracle's presentation, uploaded.
struct OwnPresentation {
    oracle: PublicKey,
    uploaded: Uploaded,
    passes: bool,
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
    /// Tries once to get the evidence. `failures` counts the earlier tries.
    pub async fn prove(self, failures: u32) -> Result<Outcome> {
        let web = self.request.terms.tlsn_requirements.as_ref();
        let result = match web.and_then(|web| web.notary_keys.as_deref()) {
            None if self.hired.sealed.selection.commitments.len() > 1 => self.before_each_oracle().await,
            notary_keys => self.once_for_all(notary_keys, failures).await,
        };
        match result {
            Ok(result) => Ok(Outcome::Proved(result)),
            Err(ProveError::Lasting(cause)) => Ok(Outcome::CannotProve(cause)),
            Err(ProveError::Passing(error)) => Err(error),
        }
    }

    /// Gets one presentation, which every Oracle judges.
    async fn once_for_all(self, notary_keys: Option<&[NotaryKey]>, failures: u32) -> Result<WorkResult, ProveError> {
        let evidence = match notary_keys {
            None => self.witnessed_by(self.hired.sealed.selection.commitments[0].author(), failures).await?.evidence,
            Some(notary_keys) => self.by_outside_prover(notary_keys, failures).await?,
        };
        Ok(self.pack(evidence).await?)
    }

    /// Gets a presentation from the witness notary of each Oracle that has accepted.
    async fn before_each_oracle(self) -> Result<WorkResult, ProveError> {
        let needed = self.request.terms.quorum.min_approvals;
        let is_trusted = |one: &&OwnPresentation| self.hired.trusted().contains(&one.oracle);
        // A liar's quick garbage must not cut an honest Oracle off.
        let is_enough =
            |done: &[OwnPresentation]| done.iter().filter(is_trusted).filter(|one| one.passes).count() >= needed;
        let attempts: Vec<_> = self.hired.accepted().iter().map(|oracle| self.before_one_oracle(*oracle)).collect();
        let Gathered { mut done, faults, .. } = gather(attempts, is_enough).await;
        if done.iter().filter(is_trusted).count() < needed {
            let count = |cause: &&Cause| faults.iter().filter(|other| other.reason == cause.reason).count();
            let commonest = faults.iter().max_by_key(count);
            return Err(commonest.cloned().unwrap_or(Reason::NotaryUnreachable.into()).into());
        }
        done.sort_by_key(|one| one.oracle);
        let mut result = WorkResult::default();
        for OwnPresentation { oracle, uploaded, .. } in done {
            uploaded.attach_to(&mut result, Attached::PresentationFor(oracle));
        }
        Ok(result)
    }

    /// Each Oracle is retried by itself, since a notary allows few sessions and a good one must not be spent twice.
    async fn before_one_oracle(self, oracle: PublicKey) -> Result<OwnPresentation, Cause> {
        let attempt = async |failures| {
            let found = self.witnessed_by(oracle, failures).await?;
            let passes = found.accepted();
            let bytes = found.evidence.presentation.unwrap_or_default();
            let uploaded = self.put_up(&bytes, &[oracle], |reached| !reached.is_empty()).await?;
            Ok(OwnPresentation { oracle, uploaded, passes })
        };
        let mut failures = 0;
        loop {
            match attempt(failures).await {
                Ok(presentation) => return Ok(presentation),
                Err(ProveError::Lasting(cause)) => return Err(cause),
                Err(ProveError::Passing(_)) if failures == NOTARY_RETRIES => {
                    return Err(Reason::NotaryUnreachable.into());
                }
                Err(ProveError::Passing(error)) => tracing::warn!("bounty {:.8}: {error}", self.request.id()),
            }
            tokio::time::sleep(retry_delay(failures)).await;
            failures += 1;
        }
    }

    pub fn target(self) -> Result<Target, ProveError> {
        Ok(self.hired.sealed.selection.target(self.request).ok_or(Reason::KindOfRequest)?)
    }

    pub fn carrier<'t>(&'t self, target: &'t Target) -> Carrier<'t> {
        Carrier { net: &self.node.net, options: self.options, target }
    }

    async fn witnessed_by(self, oracle: PublicKey, failures: u32) -> Result<Examination, ProveError> {
        let target = self.target()?;
        let endpoint = self.hired.sealed.selection.endpoint_of(oracle).ok_or(Reason::NotaryUnreachable)?;
        let notary = Address::learnt(endpoint.clone()).join(&["notary", &self.request.id().to_string()]);
        let authorize = || auth::authorize_get(&self.node.identity, &notary.url, self.node.now());
        let began = Instant::now();
        let carried = self.carrier(&target).carry(&notary, authorize).await;
        let proof = carried.map_err(|error| carry_fault(error, failures))?;
        let session_seconds = began.elapsed().as_secs_f64();
        tracing::debug!(session_seconds, "bounty {:.8}: the notary has sent its proof", self.request.id());
        if self.request.terms.has_login() {
            // It is encrypted for the Requester, and the notary has checked it.
            let evidence = Evidence { presentation: Some(proof), ..Evidence::default() };
            return Ok(Examination { evidence, web: None, photos: Vec::new(), failures: Vec::new() });
        }
        self.checked(proof, oracle).await
    }

    /// The Requester can open a result whatever the verdict, so one that is sure to fail would be work given away.
    pub async fn checked(self, presentation: Vec<u8>, oracle: PublicKey) -> Result<Examination, ProveError> {
        let claim = self.hired.sealed.claim(self.request, oracle, self.node.settings.timing);
        let evidence = Evidence { presentation: Some(presentation), ..Evidence::default() };
        let found = self.node.examiner.examine(claim.ok_or(Reason::KindOfRequest)?, evidence).await?;
        // A witnessed file that is not valid here may only lack a root certificate that the Oracle has.
        let is_sure = !self.request.terms.uses_witness_notary() || found.web.as_ref().is_some_and(|web| web.valid);
        match found.web.as_ref().and_then(cause_of) {
            Some(cause) if is_sure => Err(cause.into()),
            _ => Ok(found),
        }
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
