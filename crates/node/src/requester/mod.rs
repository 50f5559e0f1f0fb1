//! Asks, follows a bounty to its end, and reports on it.

mod batch;
mod cost;
pub(crate) mod keys;
mod lock;
mod own_check;
pub(crate) mod refunds;
mod returns;
mod tasks;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use batch::PageResult;
pub use cost::Cost;
use earnest_evidence::Examination;
use earnest_protocol::requester::{Ask, BountyState, Ending, Outcome, Requester, RequesterStatus, Vote};
use earnest_protocol::{Amount, BountyId, Input, Machine, Party};
pub use lock::lock_key;
use nostr::{PublicKey, Timestamp};
pub(crate) use tasks::RequesterRole;

use crate::engine::{CLOCK_TICK, Drives, Engine};
use crate::{Charge, Error, IdempotentCall, Node, Result, Service, Versions};

/// How many seconds past a request's expiry a lock is waited for: enough for one more try at a mint that was down.
const MINT_PATIENCE: u64 = 75;

/// How long a withdrawal waits for money that was already locked.
const RETURN_PATIENCE: Duration = Duration::from_secs(5);

type RequesterEngine = Arc<Engine<RequesterRole>>;

/// A bounty that this process drives. Dropping it leaves the bounty as it is, for [`Node::follow`] or [`Node::recover`].
pub struct Following {
    id: BountyId,
    engine: RequesterEngine,
    service: Service<RequesterStatus>,
    last: Option<RequesterStatus>,
}

/// Where a bounty stands for its Requester.
#[derive(Debug, Clone)]
pub struct Report {
    pub query_id: BountyId,
    pub terms: earnest_protocol::message::Terms,
    pub status: RequesterStatus,
    /// When locked money can be taken back, unless it was approved or has been.
    pub refund_at: Option<Timestamp>,
    /// Empty for a batch, whose answers [`Node::batch_pages`] gives.
    pub answer: Versions,
    /// Whether the approved evidence has come.
    pub has_evidence: bool,
    /// How many pages of a batch the Worker is paid for, once that is known.
    pub proven_pages: Option<usize>,
    /// The Worker that is selected.
    pub worker: Option<PublicKey>,
    /// `None` unless money has been locked.
    pub cost: Option<Cost>,
    /// Each Worker that was hired, oldest first.
    pub tries: Vec<TryReport>,
    /// Why the wallet could not lock the money for a further try.
    pub why_no_further_try: Option<String>,
    /// What each chosen Oracle has said.
    pub votes: BTreeMap<PublicKey, Vote>,
    /// The Oracles' codes, which did not change their verdicts.
    pub warnings: Vec<String>,
}

/// How one Worker has fared.
#[derive(Debug, Clone)]
pub struct TryReport {
    pub worker: PublicKey,
    /// The Worker's quote.
    pub price: Amount,
    /// When the Worker says that it handed in its result, if that has come.
    pub delivered_at: Option<Timestamp>,
    /// `None` while the try goes on.
    pub ending: Option<Ending>,
    /// The time from its selection to its ending, if that is known.
    pub seconds: Option<u64>,
}

impl Report {
    pub fn ending(&self) -> Option<&Ending> {
        if let RequesterStatus::Ended { ending, .. } = &self.status { Some(ending) } else { None }
    }

    pub fn state(&self) -> BountyState {
        self.ending().map_or(BountyState::Open, Ending::state)
    }

    pub fn paid(&self) -> Amount {
        if let Some(Ending::Approved { paid }) = self.ending() { *paid } else { Amount::ZERO }
    }

    /// The evidence that enough Oracles agree on, if it also passes our own check.
    pub fn proven(&self) -> Option<&Examination> {
        self.answer.proven()
    }

    /// What the site said, if enough Oracles agree on all of it.
    pub fn body(&self) -> Option<&str> {
        self.answer.agreed_body()?.text()
    }
}

impl Node {
    /// Posts a request and drives it. No money is locked until a quote is chosen.
    pub fn ask(&self, ask: Ask) -> Result<Following> {
        let relays = ask.relays.clone();
        let following = self.drive(self.post(ask, None, None)?);
        // Asked while the quotes come in, so that the lock need not wait for the answers.
        for relay in relays {
            let transport = self.transport.clone();
            following.engine.spawn(async move { _ = transport.size_limit(&relay).await });
        }
        Ok(following)
    }

    /// Stores a new bounty for something else to drive, unless the call already has one.
    pub fn post(&self, ask: Ask, call: Option<&IdempotentCall>, charge: Option<Charge>) -> Result<BountyId> {
        self.check_can_pay(&ask.mint, ask.bid, ask.escrow_type)?;
        let week = keys::week_of(self.now());
        let number = self.store.take_key_number(week)?;
        let key = keys::RequesterKeys::of(&self.wallet).key(week, number);
        let store = || {
            let state = self.with_env(|env| Requester::open_as(key, ask, env))?;
            let id = self.store.insert_once(&state, call, charge, self.now())?;
            Ok((id, id == state.machine.id()))
        };
        let stored: Result<_> = store();
        // A restore gives up after a long run of unused keys, which calls that are refused or repeated must not make.
        if !matches!(stored, Ok((_, true))) {
            self.store.give_back_key_number(week, number)?;
        }
        stored.map(|(id, _is_new)| id)
    }

    /// Takes up a bounty that was asked from this home.
    pub async fn follow(&self, id: BountyId) -> Result<Following> {
        self.bring_up_to_date(&[id]).await?;
        Ok(self.drive(id))
    }

    /// Reads what has happened to bounties while nobody drove them, and waits anew for any evidence that they lack.
    pub async fn bring_up_to_date(&self, ids: &[BountyId]) -> Result<()> {
        let (engine, _service) = Engine::start(self, RequesterRole::default(), Drives::Nothing);
        engine.catch_up(ids).await;
        for &id in ids {
            engine.step(id, Input::Time)?;
            engine.step(id, Input::Outcome(Outcome::AwaitEvidence)).ok();
        }
        Ok(())
    }

    /// Withdraws a bounty that something else drives or, if an Oracle has accepted it, has it make no further try.
    pub fn withdraw(&self, id: BountyId) {
        let (engine, _service) = Engine::start(self, RequesterRole::default(), Drives::Nothing);
        if engine.step(id, Input::Outcome(Outcome::Cancel)).is_err() {
            engine.step(id, Input::Outcome(Outcome::StopTrying)).ok();
        }
    }

    fn drive(&self, id: BountyId) -> Following {
        let (engine, service) = Engine::start(self, RequesterRole::default(), Drives::One(id));
        Following { id, engine, service, last: None }
    }

    pub async fn report(&self, id: BountyId) -> Result<Report> {
        let requester = self.store.load::<Requester>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let funded = requester.funded();
        let has_evidence = funded.is_some_and(|funded| funded.has_evidence());
        let versions = if has_evidence && requester.request().terms.batch().is_none() {
            self.versions(&requester).await?
        } else {
            Vec::new()
        };
        let tries = requester.tries().into_iter().map(|one| TryReport {
            worker: one.selection().worker(),
            price: one.selection().quote.amount,
            delivered_at: one.delivered_at(),
            ending: one.ending(),
            seconds: one.seconds(),
        });
        Ok(Report {
            worker: funded.map(|funded| funded.selection().worker()),
            cost: self.cost_of(&requester)?,
            tries: tries.collect(),
            why_no_further_try: requester.why_no_further_try().map(str::to_owned),
            query_id: id,
            has_evidence,
            proven_pages: funded.and_then(|funded| funded.panel().proven_pages()),
            terms: requester.known_terms(),
            status: requester.status(),
            refund_at: funded.and_then(|funded| funded.expected_refund_at(self.settings.timing)),
            answer: Versions { versions, needed: requester.request().terms.quorum.min_approvals },
            votes: funded.map(|funded| funded.panel().votes().clone()).unwrap_or_default(),
            warnings: funded.map(|funded| funded.panel().warnings()).unwrap_or_default(),
        })
    }
}

impl Following {
    pub fn id(&self) -> BountyId {
        self.id
    }

    /// The status now, the first time; after that, the next change.
    pub async fn next(&mut self) -> RequesterStatus {
        loop {
            let update = self.service.next().await.expect("the engine, and so the sender, lives as long as `self`");
            if self.last.replace(update.status.clone()).as_ref() != Some(&update.status) {
                return update.status;
            }
        }
    }

    /// Waits until the bounty is approved, rejected or expired, and shows each status on the way.
    pub async fn outcome(&mut self, mut show: impl FnMut(&RequesterStatus)) -> Result<Report> {
        let node = self.engine.node.clone();
        let give_up_at = self.engine.load(self.id)?.machine.request().terms.expires_at + MINT_PATIENCE;
        while !matches!(self.last, Some(RequesterStatus::Ended { .. })) {
            match tokio::time::timeout(Duration::from_secs(1), self.next()).await {
                Ok(status) => show(&status),
                Err(_) if matches!(self.last, Some(RequesterStatus::Locking { .. })) && node.now() > give_up_at => {
                    return Err(Error::LockUnsettled);
                }
                Err(_) => {}
            }
        }
        self.engine.flush(self.id).await?;
        self.engine.node.report(self.id).await
    }

    /// Withdraws the bounty. Once an Oracle has accepted it, it is too late for all but the further tries. Money that
    /// is locked is waited for briefly.
    pub async fn cancel(&self) -> Result<()> {
        if let Err(too_late) = self.engine.step(self.id, Input::Outcome(Outcome::Cancel)) {
            self.engine.step(self.id, Input::Outcome(Outcome::StopTrying))?;
            return Err(too_late);
        }
        let settled = async {
            let mut changes = self.engine.node.store.watch();
            while is_money_on_its_way(&self.engine.load(self.id)?.machine.status()) {
                tokio::time::timeout(CLOCK_TICK, changes.changed()).await.ok();
            }
            Ok::<_, Error>(())
        };
        tokio::time::timeout(RETURN_PATIENCE, settled).await.unwrap_or(Ok(()))?;
        self.engine.flush(self.id).await
    }
}

fn is_money_on_its_way(status: &RequesterStatus) -> bool {
    matches!(
        status,
        RequesterStatus::Locking { .. } | RequesterStatus::Selected { .. } | RequesterStatus::Returning { .. }
    )
}
