//! A session of the witness notary for an accepted selection: what is fetched, and what the Oracle makes of it.

use earnest_evidence::{Claim, Credentials, Evidence, Place};
use earnest_protocol::message::{Attached, BlobKey, Factor, Judgement, WorkResult};
use earnest_protocol::oracle::{Oracle, Outcome, SessionEnd};
use earnest_protocol::{Cause, Input, Machine, Party, Reason};
use nostr::EventId;

use super::live_sessions::LiveSession;
use super::{OracleEngine, blobs};
use crate::witness::{FetchOrder, NotarySession, cause_of};
use crate::{Error, Node, Result};

/// The fetch that the stored request and selection ask for, through a Worker in `place`. Nothing of it comes from the Worker.
pub fn order_for(node: &Node, oracle: &Oracle, place: Option<Place>) -> Option<FetchOrder> {
    let request = oracle.request();
    let sealed = &oracle.accepted()?.sealed;
    Some(FetchOrder {
        target: sealed.selection.target(request)?,
        format: request.terms.tlsn_requirements.as_ref()?.format(),
        secret_headers: sealed.notary_headers(request, &node.identity).ok()?,
        challenge: sealed.challenge(),
        time: node.now(),
        place,
    })
}

/// Witnesses the page and judges it. The Worker hears of the end only once that is stored.
pub async fn run_session(
    mut session: NotarySession,
    live: LiveSession,
    engine: &OracleEngine,
    oracle: &Oracle,
    order: &FetchOrder,
) {
    let turn = engine.role.sessions.acquire().await;
    let witnessed = match oracle.request().terms.wanted_places().check(order.place) {
        Ok(()) => session.witness(&engine.role.notary, order).await,
        Err(failure) => Err(Cause::from(failure)),
    };
    let end = match witnessed {
        Ok(proof) => judge_own_proof(engine, oracle, proof, &order.secret_headers).await,
        Err(cause) if cause.reason == Reason::Stalled || cause.reason.is_about_the_place() => {
            Ok(SessionEnd::Dropped(cause))
        }
        Err(cause) => Ok(SessionEnd::Failed(cause)),
    };
    let stored = end.and_then(|end| store_end(engine, oracle, EventId::from_byte_array(order.challenge), end));
    drop((turn, live));
    match stored {
        Ok(for_the_worker) => session.end(for_the_worker).await,
        // The Worker finds the session broken off, and opens another.
        Err(error) => tracing::warn!("bounty {:.8}: the end of a session was not stored: {error}", oracle.id()),
    }
}

/// Gives what the Worker is told: that the site's answer was seen, or why it was not.
fn store_end(
    engine: &OracleEngine,
    oracle: &Oracle,
    selection: EventId,
    end: SessionEnd,
) -> Result<Result<(), Reason>> {
    let for_the_worker = match &end {
        SessionEnd::Failed(cause) | SessionEnd::Dropped(cause) if !cause.reason.is_witnessed() => {
            Err(cause.reason.clone())
        }
        _ => Ok(()),
    };
    match engine.step(oracle.id(), Input::Outcome(Outcome::Session { selection, end })) {
        // The try has ended otherwise, as the Worker is told by an event.
        Ok(_) | Err(Error::NotPossible(_)) => Ok(for_the_worker),
        Err(error) => Err(error),
    }
}

/// Why a fetch has given no proof that passes.
pub struct FailedFetch {
    pub cause: Cause,
    /// The status of the site's answer, if there was one.
    pub status: Option<u16>,
}

/// Checks the notary's proof against a claim, and gives it back if it passes.
pub async fn check_proof(engine: &OracleEngine, claim: Claim, proof: Vec<u8>) -> Result<Result<Vec<u8>, FailedFetch>> {
    let _turn = engine.role.judgements.acquire().await;
    let began = std::time::Instant::now();
    let evidence = Evidence { presentation: Some(proof), ..Evidence::default() };
    let found = engine.node.examiner.examine(claim, evidence).await?;
    engine.role.metrics.judgement_seconds.observe(began.elapsed().as_secs_f64());
    let failure = found.web.and_then(|web| Some(FailedFetch { cause: cause_of(&web)?, status: web.status }));
    Ok(failure.map_or(Ok(found.evidence.presentation.unwrap_or_default()), Err))
}

/// Checks the notary's proof against the terms, and makes a result of one that passes.
async fn judge_own_proof(
    engine: &OracleEngine,
    oracle: &Oracle,
    proof: Vec<u8>,
    secret_headers: &Credentials,
) -> Result<SessionEnd> {
    let node = &engine.node;
    let terms = &oracle.request().terms;
    let claim = oracle.claim(node.settings.timing).ok_or_else(Error::withdrawn)?;
    let answer_key =
        oracle.accepted().and_then(|accepted| accepted.sealed.answer_key(oracle.request(), &node.identity));
    let mut proof = match check_proof(engine, claim, proof).await? {
        Ok(proof) => proof,
        Err(FailedFetch { cause, .. }) => return Ok(SessionEnd::Failed(cause)),
    };
    // The Worker can open a result, so the answer from behind a login is encrypted once more.
    if let Some(key) = answer_key {
        let _turn = engine.role.judgements.acquire().await;
        let secret_headers = secret_headers.clone();
        let roots = node.examiner.roots.clone();
        let hide = move || {
            (!secret_headers.are_revealed_by(&proof, &roots)).then(|| key.encrypt(proof, &mut rand::thread_rng()))
        };
        let hidden =
            tokio::task::spawn_blocking(hide).await.map_err(|_| Error::Delayed("the verifier broke down".into()))?;
        let Some(hidden) = hidden else {
            let detail = "the site's answer repeats one of the secret headers";
            return Ok(SessionEnd::Failed(Cause::new(Reason::CredentialRevealed, detail)));
        };
        proof = hidden;
    }
    let result = match WorkResult::inline(&proof) {
        Some(result) => result,
        None => {
            let (key, blob) = BlobKey::encrypt(&proof, &mut rand::thread_rng());
            blobs::keep_own(engine, oracle, &blob)?;
            let mut result = WorkResult::default();
            result.attach(Attached::Presentation, &blob, key, vec![engine.role.endpoint.clone()]);
            result
        }
    };
    let needs_a_judge = terms.needs(Factor::Oracle) || terms.needs(Factor::AiCheck);
    Ok(SessionEnd::Proved { result, judgement: (!needs_a_judge).then(Judgement::default) })
}
