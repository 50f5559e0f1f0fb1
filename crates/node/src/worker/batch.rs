//! Carries a batch: several sessions at once, each of which fetches one page after another.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use earnest_evidence::Target;
use earnest_protocol::Reason;
use futures_util::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;

use super::WorkerEngine;
use super::prove::Prover;
use super::sessions::Notary;
use crate::witness::{CarryError, LONGEST_PAUSE, SESSIONS_OF_A_BATCH, Tunnel};

/// A page whose turn is further off is left to another batch, since the notary would not wait for it.
const LONGEST_WAIT: Duration = LONGEST_PAUSE.saturating_sub(Duration::from_secs(5));

/// What the sessions of one batch share.
struct Batch<'a> {
    engine: &'a WorkerEngine,
    prover: Prover<'a>,
    notary: Notary<'a>,
    targets: Vec<Target>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// `None` until the notary has said which pages it still wants.
    pages: Option<VecDeque<usize>>,
    /// The pages that have gone to the back of the queue once.
    retried: HashSet<usize>,
}

/// Fetches all that the notary still wants, and then tells it to pay for that.
pub async fn carry(engine: &WorkerEngine, prover: Prover<'_>, notary: Notary<'_>) -> Result<(), CarryError> {
    let targets = prover.hired.sealed.selection.targets(prover.request);
    let batch = Batch { engine, prover, notary, targets, queue: Mutex::default() };
    let sessions = (0..batch.sessions_needed()).map(|_| batch.run_session());
    let outcomes = join_all(sessions).await;
    // The notary may have crashed after another session was done, and then wants the pages that it had not stored.
    if outcomes.iter().any(|outcome| matches!(outcome, Err(CarryError::BrokeOff))) {
        return Err(CarryError::BrokeOff);
    }
    // Once one session has said that it is done, the batch ends with the last, and what is not proven goes back.
    outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
}

impl Batch<'_> {
    /// A site that is fetched only now and then has use for one session.
    fn sessions_needed(&self) -> usize {
        let pace = self.engine.role.pace.lock();
        let sites: Vec<_> = self.targets.iter().map(|target| pace.limited_site(target.server_name())).collect();
        let unlimited = sites.iter().filter(|site| site.is_none()).count();
        (unlimited + sites.iter().flatten().unique().count()).min(SESSIONS_OF_A_BATCH)
    }

    async fn run_session(&self) -> Result<(), CarryError> {
        let mut tunnel = self.notary.open().await?;
        let offered = tunnel.offered_pages().await?;
        let known = offered.into_iter().filter(|page| *page < self.targets.len()).unique();
        self.queue.lock().pages.get_or_insert_with(|| known.collect());
        while let Some((page, wait)) = self.next_page() {
            if !wait.is_zero() {
                tunnel.pinging(tokio::time::sleep(wait)).await;
            }
            self.fetch(&mut tunnel, page).await?;
        }
        tunnel.end_batch().await
    }

    /// Takes out the page that can be fetched soonest, with the time until its turn.
    fn next_page(&self) -> Option<(usize, Duration)> {
        let mut queue = self.queue.lock();
        let pages = queue.pages.as_mut()?;
        let mut pace = self.engine.role.pace.lock();
        let host_of = |page: usize| self.targets[page].server_name();
        let waits = pages.iter().map(|page| pace.wait_for(host_of(*page)));
        let soonest = waits.take_while_inclusive(|wait| !wait.is_zero()).enumerate().min_by_key(|(_, wait)| *wait);
        let (place, _) = soonest.filter(|(_, wait)| *wait <= LONGEST_WAIT)?;
        let page = pages.remove(place)?;
        Some((page, pace.take_turn(host_of(page))))
    }

    /// A page that fails is no error, since the notary has its cause.
    async fn fetch(&self, tunnel: &mut Tunnel, page: usize) -> Result<(), CarryError> {
        let mut carrier = self.prover.carrier(&self.targets[page]);
        carrier.visits = carrier.visits.map(|visits| visits.paced_by(&self.engine.role.pace));
        let cause = match carrier.carry_page(tunnel, page).await {
            Err(CarryError::Site(cause)) => cause,
            other => return other,
        };
        let Queue { pages: Some(pages), retried } = &mut *self.queue.lock() else { return Ok(()) };
        match cause.reason {
            Reason::NoRoom => pages.clear(),
            Reason::SiteUnreachable | Reason::SiteBrokeOff if retried.insert(page) => pages.push_back(page),
            _ => {}
        }
        Ok(())
    }
}
