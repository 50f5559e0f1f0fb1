//! Asks, follows a bounty to its end, and reports on it.

#[path = "../../../app/src/bounties/mint_choice.rs"]
mod choice;
#[path = "../../../app/src/bounties/forget.rs"]
mod forget;
pub(crate) mod refunds;
mod relay_limits;
mod tasks;
mod versions;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use choice::{EscrowNeed, MintChoice};
use earnest_evidence::Examination;
use earnest_protocol::requester::{Ask, Ending, Outcome, Requester, RequesterStatus, Vote};
use earnest_protocol::{Amount, BountyId, Input, Machine, Party, RoleState};
use nostr::{PublicKey, Timestamp};
pub(crate) use tasks::RequesterRole;

use crate::engine::{Drives, Engine};
use crate::{Answer, Error, Node, Service};

/// Seconds past a request's expiry, enough for one more try at a mint that was down.
const MINT_PATIENCE: u64 = 75;

/// A bounty that this process drives. Dropping it leaves the bounty as it is, for [`Node::follow`] or [`Node::recover`].
pub struct Following {
    id: BountyId,
    engine: Arc<Engine<RequesterRole>>,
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
    pub answer: Answer,
    /// What each chosen Oracle has said.
    pub votes: BTreeMap<PublicKey, Vote>,
    /// The Oracles' codes, which did not change their verdicts.
    pub warnings: Vec<String>,
}

impl Report {
    pub fn ending(&self) -> Option<&Ending> {
        if let RequesterStatus::Ended { ending, .. } = &self.status { Some(ending) } else { None }
    }

    /// `open`, or as [`Ending::state`].
    pub fn state(&self) -> &'static str {
        self.ending().map_or("open", |ending| ending.state().into())
    }

    pub fn paid(&self) -> Amount {
        if let Some(Ending::Approved { paid }) = self.ending() { *paid } else { Amount::ZERO }
    }

    /// Only evidence that passes our own check counts, whatever the Oracles found.
    pub fn proven(&self) -> Option<&Examination> {
        self.answer.proven()
    }

    /// What the site said.
    pub fn body(&self) -> Option<&str> {
        self.proven()?.body()
    }
}

impl Node {
    /// Posts a request. No money is locked until a quote is chosen.
    pub fn ask(&self, ask: Ask) -> Result<Following, Error> {
        let query = self.open_query(ask)?;
        self.store.insert(&query, self.now())?;
        let following = self.drive(query.machine.id());
        // Asked while the quotes come in, so that the lock need not wait for the answers.
        for relay in query.machine.relays().to_vec() {
            let transport = self.transport.clone();
            following.engine.spawn(async move { _ = transport.size_limit(&relay).await });
        }
        Ok(following)
    }

    pub(crate) fn open_query(&self, ask: Ask) -> Result<RoleState<Requester>, Error> {
        self.check_can_pay(&ask.mint, ask.bid, ask.escrow_type)?;
        Ok(self.with_env(|env| Requester::open(ask, env))?)
    }

    /// Takes up a bounty that was asked from this home.
    pub async fn follow(&self, id: BountyId) -> Result<Following, Error> {
        let (engine, _service) = Engine::start(self, RequesterRole::default(), Drives::Nothing);
        engine.catch_up(&[id]).await;
        engine.step(id, Input::Time)?;
        engine.step(id, Input::Outcome(Outcome::AwaitEvidence)).ok();
        Ok(self.drive(id))
    }

    fn drive(&self, id: BountyId) -> Following {
        let (engine, service) = Engine::start(self, RequesterRole::default(), Drives::One(id));
        Following { id, engine, service, last: None }
    }

    pub async fn report(&self, id: BountyId) -> Result<Report, Error> {
        let requester = self.store.load::<Requester>(id)?.ok_or(Error::NoSuchBounty(id))?.machine;
        let bounty = requester.funded();
        let has_evidence = bounty.is_some_and(|bounty| bounty.has_evidence());
        let versions = if has_evidence { self.versions(&requester).await? } else { Vec::new() };
        Ok(Report {
            query_id: id,
            terms: requester.known_terms(),
            status: requester.status(),
            refund_at: bounty.and_then(|bounty| bounty.expected_refund_at(self.settings.timing)),
            answer: Answer { versions, needed: requester.request().terms.quorum.min_approvals },
            votes: bounty.map(|bounty| bounty.panel().votes().clone()).unwrap_or_default(),
            warnings: bounty.map(|bounty| bounty.panel().warnings()).unwrap_or_default(),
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
    pub async fn outcome(&mut self, mut show: impl FnMut(&RequesterStatus)) -> Result<Report, Error> {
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

    /// Withdraws the bounty. Once an Oracle has accepted it, it is too late; money that is locked returns by refund.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.engine.step(self.id, Input::Outcome(Outcome::Cancel))?;
        self.engine.flush(self.id).await
    }
}
