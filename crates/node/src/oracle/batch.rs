//! A session of the witness notary for a batch: one page after another, until the Worker leaves or is done.

use std::sync::{Arc, Weak};
use std::time::Duration;

use earnest_evidence::Place;
use earnest_protocol::message::{PageReport, Part};
use earnest_protocol::oracle::{Oracle, Outcome, SessionEnd};
use earnest_protocol::{BountyId, Cause, Input, Machine, Party, Reason};
use nostr::{EventId, PublicKey};

use super::endpoint::{NO_SESSION_FREE, http_error};
use super::live_sessions::LiveSession;
use super::notary::{FailedFetch, check_proof, order_for};
use super::open_batch::{OpenBatch, Progress, Seat};
use super::{OracleEngine, blobs};
use crate::blob_server::HttpError;
use crate::witness::{FetchOrder, NotarySession, SESSIONS_OF_A_BATCH, WorkersWish};
use crate::{Error, Result};

/// Admits a session of the batch's Worker. Sessions that overlap count as one against its allowance.
pub fn take_seat(
    engine: &OracleEngine,
    id: BountyId,
    caller: PublicKey,
    selection: EventId,
) -> Result<Seat, HttpError> {
    let mut batches = earnest_store::lock(&engine.role.batches);
    batches.retain(|_, batch| batch.strong_count() > 0);
    if batches.get(&selection).is_some_and(|batch| batch.strong_count() >= SESSIONS_OF_A_BATCH) {
        return Err(NO_SESSION_FREE);
    }
    if let Some(seat) = batches.get(&selection).and_then(Weak::upgrade) {
        return Ok(seat);
    }
    let live = engine.role.live_sessions.begin(selection).ok_or(NO_SESSION_FREE)?;
    let state = engine.step(id, Input::Outcome(Outcome::Witnessing { caller, selection })).map_err(http_error)?;
    let seat = Arc::new(open(engine, state.machine, live).ok_or_else(|| http_error(Error::withdrawn()))?);
    batches.insert(selection, Arc::downgrade(&seat));
    Ok(seat)
}

fn open(engine: &OracleEngine, oracle: Oracle, live: LiveSession) -> Option<OpenBatch> {
    let accepted = oracle.accepted()?;
    let first = order_for(&engine.node, &oracle, None)?;
    let targets = accepted.sealed.selection.targets(oracle.request());
    let orders = targets.into_iter().map(|target| FetchOrder { target, ..first.clone() });
    let pages: Vec<_> =
        orders.zip(accepted.sealed.page_claims(oracle.request(), engine.node.settings.timing)).collect();
    let progress = Progress::after(accepted.tally()?, pages.len()).into();
    Some(OpenBatch { oracle, pages, progress, _live: live })
}

/// Witnesses and judges the pages that the Worker names. The last session to end stores what is left.
pub async fn run_session(mut session: NotarySession, seat: Seat, engine: &OracleEngine, place: Option<Place>) {
    let id = seat.oracle.id();
    let deadline = seat.oracle.selection().map(|selection| selection.deadline).unwrap_or_default();
    let time_left = Duration::from_secs((deadline - engine.node.now()).as_secs());
    let witnessed = tokio::time::timeout(time_left, witness_pages(&mut session, &seat, engine, place)).await;
    let last_words = match witnessed {
        Ok(Ok(())) => Ok(()),
        Ok(Err(cause)) => {
            if cause.reason != Reason::WorkerBrokeOff {
                seat.progress.lock().fault = Some(cause.clone());
            }
            Err(cause.reason)
        }
        Err(_) => {
            seat.progress.lock().is_over = true;
            Err(Reason::NoRoom)
        }
    };
    match Arc::into_inner(seat).map_or(Ok(()), |batch| close(engine, batch)) {
        // The batch may have ended otherwise, as the Worker is told by an event.
        Ok(()) | Err(Error::NotPossible(_)) => session.end(last_words).await,
        // The Worker finds the session broken off, and opens another.
        Err(error) => tracing::warn!("bounty {id:.8}: the end of a session was not stored: {error}"),
    }
}

/// Returns once the Worker has left this session. The error is a fault of the Worker's.
async fn witness_pages(
    session: &mut NotarySession,
    batch: &OpenBatch,
    engine: &OracleEngine,
    place: Option<Place>,
) -> Result<(), Cause> {
    batch.oracle.request().terms.wanted_places().check(place)?;
    let free_pages = batch.progress.lock().free_pages();
    session.offer(free_pages).await;
    loop {
        let page = match session.next_wish().await? {
            WorkersWish::Page(page) => page,
            WorkersWish::Leave => return Ok(()),
            WorkersWish::Done => {
                batch.progress.lock().is_over = true;
                return Ok(());
            }
        };
        let taken = batch.progress.lock().take(page);
        let outcome = match taken {
            Ok(()) => witness_page(session, batch, page, engine, place).await,
            Err(reason) => Err(reason.into()),
        };
        match outcome {
            Err(cause) if matches!(cause.reason, Reason::Stalled | Reason::WorkerBrokeOff) => return Err(cause),
            Err(cause) if !cause.reason.is_witnessed() => session.report(Err(cause.reason)).await,
            _ => session.report(Ok(())).await,
        }
    }
}

async fn witness_page(
    session: &mut NotarySession,
    batch: &OpenBatch,
    page: usize,
    engine: &OracleEngine,
    place: Option<Place>,
) -> Result<(), Cause> {
    let (order, claim) = &batch.pages[page];
    let _turn = engine.role.sessions.acquire().await;
    let order = FetchOrder { time: engine.node.now(), place, ..order.clone() };
    let own_fault = |error: Error| {
        tracing::warn!("bounty {:.8}: a page is left out: {error}", batch.oracle.id());
        Cause::from(Reason::NoRoom)
    };
    let checked = match session.witness(&engine.role.notary, &order).await {
        Ok(proof) => check_proof(engine, claim.clone(), proof).await.map_err(own_fault)?,
        Err(cause) => Err(FailedFetch { cause, status: None }),
    };
    let proof = checked.map_err(|failure| {
        let cause = failure.cause.clone();
        batch.progress.lock().add_failure(page, failure);
        cause
    })?;
    let part = batch.progress.lock().add_proof(page, proof);
    part.map_or(Ok(()), |reports| store(engine, &batch.oracle, &reports)).map_err(own_fault)
}

fn close(engine: &OracleEngine, batch: OpenBatch) -> Result<()> {
    // Held until all is stored, or the Worker's absence could end the batch without these pages.
    let OpenBatch { oracle, progress, _live, .. } = batch;
    let progress = progress.into_inner();
    let end = progress.fault.clone().map(SessionEnd::Dropped).or(progress.is_over.then_some(SessionEnd::BatchOver));
    let reports = progress.into_reports();
    if !reports.is_empty() {
        store(engine, &oracle, &reports)?;
    }
    end.map_or(Ok(()), |end| tell(engine, &oracle, end))
}

fn store(engine: &OracleEngine, oracle: &Oracle, reports: &[PageReport]) -> Result<()> {
    let (part, blob) = Part::seal(reports, engine.role.endpoint.clone(), &mut rand::thread_rng());
    blobs::keep_own(engine, oracle, &blob)?;
    tell(engine, oracle, SessionEnd::Reported(part))
}

fn tell(engine: &OracleEngine, oracle: &Oracle, end: SessionEnd) -> Result<()> {
    let selection = oracle.accepted().ok_or_else(Error::withdrawn)?.sealed.event.id;
    engine.step(oracle.id(), Input::Outcome(Outcome::Session { selection, end })).map(drop)
}
