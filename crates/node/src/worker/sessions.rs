//! Carries the session of each Oracle's witness notary to the site. The Oracles judge what they see, so the Worker has
//! nothing to hand in.

use std::sync::Once;

use earnest_net::{Address, Fault, NetError, auth};
use earnest_protocol::worker::Outcome;
use earnest_protocol::{BountyId, Cause, Input, Reason, retry_delay};
use nostr::PublicKey;

use super::prove::{NOTARY_RETRIES, ProveError, Prover, carry_fault};
use super::{WorkerEngine, batch};
use crate::gather::{Gathered, gather};
use crate::witness::{CarryError, Tunnel};
use crate::{Error, Result};

/// The notary's answer to a session for a selection that its Oracle has not accepted.
const TOO_EARLY: u16 = 425;
/// Its answer when it needs no more sessions. It may have approved one whose end the Worker missed.
const CONFLICT: u16 = 409;

/// What has come of asking a notary for a session.
enum Session {
    Witnessed,
    NotAcceptedYet,
}

/// Tries once to have a quorum of Oracles witness the page. `failures` counts the earlier tries.
pub async fn carry_all(engine: &WorkerEngine, prover: Prover<'_>, failures: u32) -> Result<Outcome> {
    let oracles = prover.hired.awaited();
    if prover.hired.sealed.selection.commitments.len() == 1 {
        let oracle = *oracles.first().ok_or_else(Error::withdrawn)?;
        return match carry(engine, prover, oracle, failures).await {
            Ok(Session::Witnessed) => Ok(Outcome::Witnessed),
            // The Oracle has gone on to a further try, and its refusal is on its way.
            Ok(Session::NotAcceptedYet) if prover.hired.has_acceptance_of(oracle) => Ok(Outcome::Witnessed),
            Ok(Session::NotAcceptedYet) => Ok(Outcome::TooEarly),
            Err(error) => error.into_outcome(),
        };
    }
    let needed = prover.request.terms.quorum.min_approvals;
    let has_released = |oracle: &PublicKey| prover.hired.has_release_from(*oracle);
    let is_enough = |done: &[PublicKey]| {
        prover.hired.trusted().iter().filter(|oracle| done.contains(oracle) || has_released(oracle)).count() >= needed
    };
    let attempts: Vec<_> = oracles.iter().map(|oracle| carry_until_witnessed(engine, prover, *oracle)).collect();
    let Gathered { done, faults, .. } = gather(attempts, is_enough).await;
    if is_enough(&done) {
        return Ok(Outcome::Witnessed);
    }
    let count = |cause: &&Cause| faults.iter().filter(|other| other.reason == cause.reason).count();
    let commonest = faults.iter().max_by_key(count).cloned();
    Ok(Outcome::CannotProve(commonest.unwrap_or(Reason::NotaryUnreachable.into())))
}

/// Each Oracle of several is retried by itself, so that none waits for another.
async fn carry_until_witnessed(
    engine: &WorkerEngine,
    prover: Prover<'_>,
    oracle: PublicKey,
) -> Result<PublicKey, Cause> {
    for failures in 0..=NOTARY_RETRIES {
        match carry(engine, prover, oracle, failures).await {
            Ok(Session::Witnessed) => return Ok(oracle),
            // The notary has waited already.
            Ok(Session::NotAcceptedYet) => continue,
            Err(ProveError::Lasting(cause)) => return Err(cause),
            Err(ProveError::Passing(error)) => tracing::warn!("bounty {:.8}: {error}", prover.request.id()),
        }
        if failures < NOTARY_RETRIES {
            tokio::time::sleep(retry_delay(failures)).await;
        }
    }
    Err(Reason::NotaryUnreachable.into())
}

/// An Oracle's notary, as the Worker of one selection calls it.
pub struct Notary<'a> {
    engine: &'a WorkerEngine,
    bounty: BountyId,
    oracle: PublicKey,
    address: Address,
    authorization: String,
    has_opened: Once,
}

impl<'a> Notary<'a> {
    fn of(engine: &'a WorkerEngine, prover: Prover, oracle: PublicKey) -> Option<Self> {
        let Prover { node, request, hired, .. } = prover;
        // The selection is named, since a Requester could show the Oracle another one, with other money.
        let path = ["notary", &request.id().to_string(), &hired.sealed.event.id.to_hex()];
        let address = Address::learnt(hired.sealed.selection.endpoint_of(oracle)?.clone()).join(&path);
        let authorization = auth::authorize_get(&node.identity, &address.url, node.now());
        Some(Self { engine, bounty: request.id(), oracle, address, authorization, has_opened: Once::new() })
    }

    pub async fn open(&self) -> Result<Tunnel, CarryError> {
        Tunnel::open(&self.engine.node.net, &self.address, &self.authorization).await.inspect(|_| self.note_opened())
    }

    /// The acceptance also comes as an event, so a failure to note it here loses nothing.
    fn note_opened(&self) {
        let opened = Input::Outcome(Outcome::SessionOpened(self.oracle));
        self.has_opened.call_once(|| drop(self.engine.step(self.bounty, opened)));
    }
}

async fn carry(
    engine: &WorkerEngine,
    prover: Prover<'_>,
    oracle: PublicKey,
    failures: u32,
) -> Result<Session, ProveError> {
    let notary = Notary::of(engine, prover, oracle).ok_or(Reason::NotaryUnreachable)?;
    let began = std::time::Instant::now();
    let carried = if prover.hired.sealed.selection.is_a_batch() {
        batch::carry(engine, prover, notary).await
    } else {
        let target = prover.target()?;
        prover.carrier(&target).carry(&notary.address, &notary.authorization, || notary.note_opened()).await
    };
    let id = prover.request.id();
    tracing::debug!(session_seconds = began.elapsed().as_secs_f64(), "bounty {id:.8}: a session has ended");
    match carried {
        Ok(()) | Err(CarryError::Endpoint(NetError { fault: Fault::Status(CONFLICT), .. })) => Ok(Session::Witnessed),
        Err(CarryError::Endpoint(NetError { fault: Fault::Status(TOO_EARLY), .. })) => Ok(Session::NotAcceptedYet),
        Err(error) => Err(carry_fault(error, failures)),
    }
}
