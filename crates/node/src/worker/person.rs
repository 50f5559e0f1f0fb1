//! A person as the Worker: finding a bounty, quoting, and handing evidence in.

use std::collections::HashSet;

use earnest_evidence::{Evidence, Examination};
use earnest_protocol::message::{BlobKey, FEEDBACK_KIND, MAX_ATTACHMENTS, MAX_BLOB, MAX_NOTES, MessageType, WorkKind};
use earnest_protocol::message::{REQUEST_KIND, Request, TOPIC, WorkResult};
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::{Outcome, Policy, Worker, WorkerStatus};
use earnest_protocol::{Amount, BountyId, Ignored, Inbound, Input, MAX_OPEN, Machine, Party, Signed};
use nostr::{Filter, Kind, PublicKey};

use super::quoting::MAX_OPEN_QUOTES;
use super::{Prover, WorkerEngine, WorkerOptions, WorkerRole};
use crate::engine::{Drives, Engine};
use crate::evidence::allowance;
use crate::{Error, Node, Result, Service, stored_events};

/// The newest this many are checked for a selection or a cancellation, in one filter.
const MOST_OPEN: usize = 250;

/// A person's part in one bounty, which this process drives. Dropping it leaves the bounty as it is.
pub struct Assignment {
    id: BountyId,
    engine: WorkerEngine,
    service: Service<WorkerStatus>,
}

/// The photo bounties and tasks that are open to a home.
pub struct OpenJobs {
    /// Their requests, newest first.
    pub requests: Vec<Signed<Request>>,
    /// Whether there are older ones that were not looked at.
    pub is_at_its_limit: bool,
}

impl Node {
    /// The photo bounties and tasks that are open to this home, newest first. With no `oracles`, those of any Oracle.
    pub async fn open_jobs(&self, oracles: &[PublicKey]) -> Result<OpenJobs> {
        let filter = if oracles.is_empty() { Filter::new() } else { Filter::new().pubkeys(oracles.to_vec()) };
        self.open_jobs_among(filter).await
    }

    /// This bounty, if it is open to this home, however many newer ones there are.
    pub async fn open_job(&self, id: BountyId) -> Result<Option<Signed<Request>>> {
        Ok(self.open_jobs_among(Filter::new().id(id.0)).await?.requests.pop())
    }

    async fn open_jobs_among(&self, requests: Filter) -> Result<OpenJobs> {
        let transport = &*self.transport;
        let now = self.now();
        let recent = requests.kind(REQUEST_KIND).hashtag(TOPIC).since(now - MAX_OPEN - self.settings.timing.skew);
        let events = stored_events::fetch(transport, transport.inboxes(), recent).await?;
        let mut open: Vec<_> =
            events.iter().filter_map(|event| Request::read(event, Some(&self.identity)).ok()).collect();
        open.retain(|request| {
            matches!(request.terms.kind(), Some(WorkKind::Photo | WorkKind::Task))
                && now < request.terms.expires_at
                && request.is_open_to(self.public_key())
        });
        open.sort_by_key(|request| std::cmp::Reverse((request.event.created_at, request.id())));
        let is_at_its_limit = open.len() > MOST_OPEN;
        open.truncate(MOST_OPEN);
        if !open.is_empty() {
            let by_requesters =
                Filter::new().kinds([FEEDBACK_KIND, Kind::EventDeletion]).authors(open.iter().map(Signed::author));
            let ends_it =
                |event: &&Inbound| matches!(event.message_type(), MessageType::Selection | MessageType::Cancellation);
            let later = stored_events::fetch(transport, transport.inboxes(), by_requesters.hashtag(TOPIC)).await?;
            let over: HashSet<_> =
                later.iter().filter(ends_it).map(|event| (event.bounty_id(), event.author())).collect();
            open.retain(|request| !over.contains(&(request.id(), request.author())));
        }
        Ok(OpenJobs { requests: open, is_at_its_limit })
    }

    /// Quotes `price`, or the whole bid. A second call takes up the first quote.
    pub async fn quote(
        &self,
        request: &Signed<Request>,
        oracles: Vec<PublicKey>,
        price: Option<Amount>,
    ) -> Result<Assignment> {
        if self.store.load::<Worker>(request.id())?.is_none() {
            if self.store.load::<Requester>(request.id())?.is_some() {
                return Err(Ignored::Unwanted("this is your own job, so you cannot quote for it").into());
            }
            if price.is_some_and(|price| price > request.terms.bid()) {
                return Err(Ignored::Unwanted("the price is above the bid").into());
            }
            // A mint that cannot be asked now is judged by what it last said, and again in the escrow check.
            self.wallet.refresh_profile(&request.terms.mint).await.ok();
            let policy = Policy {
                is_a_person: true,
                mints: self.wallet.trusted_mints()?,
                unsound_locks: self.unsound_locks()?,
                price,
                least_price: Amount::ONE,
                ..Policy::trusting(oracles)
            };
            let state = self.with_env(|env| Worker::open(&Inbound::new(request.event.clone())?, &policy, env))?;
            Engine::start(self, WorkerRole::for_a_person(), Drives::Nothing).0.admit(&state, MAX_OPEN_QUOTES)?;
        }
        self.assignment(request.id()).await
    }

    /// Takes up a bounty that this home has quoted for.
    pub async fn assignment(&self, id: BountyId) -> Result<Assignment> {
        let (engine, _service) = Engine::start(self, WorkerRole::for_a_person(), Drives::Nothing);
        let worker = engine.load(id)?.machine;
        if worker.request().terms.kind() == Some(WorkKind::Web) {
            return Err(Ignored::Unwanted("it is for a program").into());
        }
        engine.catch_up(&[id]).await;
        engine.step(id, Input::Time)?;
        let (engine, service) = Engine::start(self, WorkerRole::for_a_person(), Drives::One(id));
        Ok(Assignment { id, engine, service })
    }
}

impl WorkerRole {
    /// The role for a person's process, which quotes for nothing by itself and follows no inbox.
    pub fn for_a_person() -> Self {
        Self { is_daemon: false, ..Self::new(WorkerOptions::trusting(Vec::new())) }
    }
}

impl Assignment {
    pub fn id(&self) -> BountyId {
        self.id
    }

    pub fn status(&self) -> Result<WorkerStatus> {
        match self.engine.load(self.id) {
            Err(Error::NoSuchBounty(_)) => Ok(WorkerStatus::NotChosen),
            state => Ok(state?.machine.status()),
        }
    }

    /// The value that the evidence may have to show, once this home is selected.
    pub fn challenge(&self) -> Option<[u8; 32]> {
        Some(self.engine.load(self.id).ok()?.machine.hired()?.sealed.challenge())
    }

    /// Waits for a status that `is_wanted`, or for the end, and shows each on the way.
    pub async fn until(
        &mut self,
        is_wanted: impl Fn(&WorkerStatus) -> bool,
        mut show: impl FnMut(&WorkerStatus),
    ) -> Result<WorkerStatus> {
        let mut shown = None;
        loop {
            let status = self.status()?;
            if is_wanted(&status) || status.is_over() {
                return Ok(status);
            }
            if shown.replace(status.clone()).as_ref() != Some(&status) {
                show(&status);
            }
            self.service.next().await;
        }
    }

    /// The Oracle's checks, as far as they can be made here. Nothing is sent.
    pub async fn check(&self, evidence: Evidence) -> Result<Examination> {
        let node = &self.engine.node;
        let worker = self.engine.load(self.id)?.machine;
        let sealed = &worker.hired().ok_or(Error::NotHired)?.sealed;
        let first_oracle = sealed.selection.oracles().next().ok_or(Error::NotHired)?;
        let claim = sealed.claim(worker.request(), first_oracle, node.settings.timing).ok_or(Error::NotHired)?;
        check_limits(&evidence, allowance(&worker.request().terms)).map_err(Error::TooMuchEvidence)?;
        node.examiner.examine_as_a_party(claim, evidence).await
    }

    /// Uploads the evidence and sends the one result that this bounty can have. [`Self::check`] it first.
    pub async fn submit(&self, evidence: Evidence) -> Result<()> {
        let worker = self.engine.load(self.id)?.machine;
        let (WorkerStatus::Hired { .. }, Some(hired)) = (worker.status(), worker.hired()) else {
            return Err(Error::NotHired);
        };
        let Engine { node, role, .. } = &*self.engine;
        self.hand_in(Prover { node, options: &role.options, request: worker.request(), hired }.pack(evidence).await?)
    }

    /// Sends a result whose blobs are uploaded.
    pub fn hand_in(&self, result: WorkResult) -> Result<()> {
        self.step(Outcome::Proved(result))
    }

    /// Tells the Requester, who then need not wait for the deadline. Before a selection, it has that declined.
    pub async fn give_up(&self) -> Result<()> {
        self.step(Outcome::GiveUp)?;
        self.flush().await
    }

    /// Gives what is in the outbox a moment to leave, as the process is about to end.
    pub async fn flush(&self) -> Result<()> {
        self.engine.flush(self.id).await
    }

    fn step(&self, outcome: Outcome) -> Result<()> {
        match self.engine.step(self.id, Input::Outcome(outcome)) {
            Err(Error::NotPossible(Ignored::Untimely)) => Err(Error::NotHired),
            stepped => stepped.map(drop),
        }
    }
}

/// The error names the first limit that the evidence is over.
fn check_limits(evidence: &Evidence, allowance: usize) -> Result<(), String> {
    let sizes: Vec<_> = evidence.files.iter().map(|file| file.bytes.len() + BlobKey::TAG_BYTES).collect();
    if sizes.len() > MAX_ATTACHMENTS {
        return Err(format!("a result has {MAX_ATTACHMENTS} files at most"));
    }
    if sizes.iter().any(|size| *size > MAX_BLOB) {
        return Err(format!("a file has to be under {} MiB", MAX_BLOB >> 20));
    }
    if sizes.iter().sum::<usize>() > allowance {
        return Err(format!("the files together have to be under {} MiB", allowance >> 20));
    }
    if serde_json::json!(evidence.notes).to_string().len() > MAX_NOTES {
        return Err(format!("a note has to be under {} KiB", MAX_NOTES >> 10));
    }
    Ok(())
}
