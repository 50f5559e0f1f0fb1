//! Posting a bounty, following it to its end, and withdrawing it.

use std::time::Duration;

use earnest_node::{Following, IdempotentCall, RecoveryReport};
use earnest_protocol::requester::{Requester, RequesterStatus};
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{BountyId, Machine};
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::cost_preview::FundsAtMint;
use crate::{Bounty, BountyFields, BountySummary, CostPreview, Error, Home, MintChoice, Narrate, NewBounty, Result};

/// How long [`AskedBounty::finish`] waits for earlier bounties to be settled. The next `ask` goes on from there.
const SETTLING_PATIENCE: Duration = Duration::from_secs(1);

/// What [`Home::ask`] does before it posts.
#[derive(Debug)]
#[non_exhaustive]
pub enum AskProgress<'a> {
    /// The money of an earlier bounty has been taken back.
    Refunded(&'a BountySummary),
    /// The bounty named no mint, and this one was chosen.
    MintChosen(&'a MintChoice),
}

/// A bounty that this process drives. Dropping it leaves the bounty to [`Home::resume`] or [`Home::recover`].
pub struct AskedBounty {
    home: Home,
    following: Following,
    settling: Option<JoinHandle<Result<RecoveryReport, earnest_node::Error>>>,
    /// The terms of a new bounty, and what the wallet held for it.
    unpriced: Option<(NewBounty, FundsAtMint)>,
}

/// A bounty that has just been withdrawn or given up.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CancelledBounty {
    /// The bounty as it now stands.
    #[serde(flatten)]
    pub bounty: Bounty,
    /// Its entries in the list of bounties.
    pub bounties: Vec<BountySummary>,
}

impl Home {
    /// Takes back what is due from earlier bounties, and posts a new one. No money is locked until a Worker has quoted.
    pub async fn ask(&self, new: NewBounty, mut tell: impl FnMut(AskProgress)) -> Result<AskedBounty> {
        self.check_postable(&new)?;
        let node = self.node_with_relays()?.clone();
        for earlier in self.settled_in(&node.collect_refunds().await?)? {
            tell(AskProgress::Refunded(&earlier));
        }
        let ask = self.prepare(new.clone(), |choice| tell(AskProgress::MintChosen(choice))).await?;
        let funds = self.funds_at(Some(ask.mint.clone()))?;
        let following = node.ask(ask)?;
        // Beside the bounty and not before it, since hardly ever does any of that money come back.
        let settling = tokio::spawn(async move { node.settle_approved().await });
        Ok(AskedBounty { home: self.clone(), following, settling: Some(settling), unpriced: Some((new, funds)) })
    }

    /// Takes up a bounty that this home has asked for.
    pub async fn resume(&self, id: BountyId) -> Result<AskedBounty> {
        Ok(AskedBounty {
            home: self.clone(),
            following: self.node()?.follow(id).await?,
            settling: None,
            unpriced: None,
        })
    }

    /// Stores a new bounty for [`Home::run_in_background`] to drive. A repeat under the same key posts no second one.
    pub async fn post(
        &self,
        fields: &BountyFields,
        usual_oracles: &[PublicKey],
        idempotency_key: String,
    ) -> Result<Bounty> {
        let call = IdempotentCall::new(idempotency_key, &("post", fields))?;
        let parse = || fields.parse(&self.usual_oracles(usual_oracles)?);
        self.bounty(self.store_once(parse, Some(&call), None).await?).await
    }

    /// A bounty once this home's part in it has ended, or the time is up. Something else has to drive it.
    pub async fn await_bounty(&self, id: BountyId, time: Duration) -> Result<Bounty> {
        let mut timeline = self.node()?.follow_timeline()?;
        let ending = async {
            while self.is_open(id)? {
                while timeline.next().await?.bounty != id {}
            }
            Ok::<_, Error>(())
        };
        tokio::time::timeout(time, ending).await.unwrap_or(Ok(()))?;
        self.bounty(id).await
    }

    /// Withdraws a bounty that no Oracle has accepted yet, or gives up one that this home has quoted for.
    pub async fn cancel_bounty(&self, id: BountyId) -> Result<CancelledBounty> {
        let node = self.node()?;
        // Earlier versions let a home hire itself, and only the Worker can end that.
        let is_hired =
            self.machine::<Worker>(id)?.is_some_and(|worker| matches!(worker.status(), WorkerStatus::Hired { .. }));
        let cancelled = match node.follow(id).await {
            following if is_hired || matches!(following, Err(earnest_node::Error::NoSuchBounty(_))) => {
                node.assignment(id).await?.give_up().await
            }
            following => following?.cancel().await,
        };
        let explain = |error: Error| Error::new(error.code, format!("it cannot be cancelled: {error}"));
        cancelled.map_err(|error| explain(error.into()))?;
        let bounty = self.bounty(id).await?;
        Ok(CancelledBounty { bounties: bounty.roles.clone(), bounty })
    }

    fn is_open(&self, id: BountyId) -> Result<bool> {
        let as_requester = self.machine::<Requester>(id)?.map(|requester| requester.status());
        let as_worker = self.machine::<Worker>(id)?.map(|worker| worker.status());
        Ok(as_requester.is_some_and(|status| !matches!(status, RequesterStatus::Ended { .. }))
            || as_worker.is_some_and(|status| !status.is_over()))
    }

    fn settled_in(&self, report: &RecoveryReport) -> Result<Vec<BountySummary>> {
        let mut summaries = self.bounties_worth_telling(report)?;
        summaries.retain(|summary| summary.refund_at.is_none());
        Ok(summaries)
    }
}

impl AskedBounty {
    /// The bounty's id.
    pub fn id(&self) -> BountyId {
        self.following.id()
    }

    /// What a new bounty can cost, once: `None` afterwards, and for one that was taken up again. Await it beside
    /// [`Self::outcome`], so that the Oracles' announcements cost no round trip of their own.
    pub fn price(&mut self) -> impl Future<Output = Option<CostPreview>> + use<> {
        let home = self.home.clone();
        let unpriced = self.unpriced.take();
        async move {
            let (new, funds) = unpriced?;
            home.node().ok()?.look_up_oracles(&new.panel.oracles).await;
            home.preview_with(&new, funds).ok()
        }
    }

    /// Waits until the bounty is approved, rejected or expired. `tell` gets a sentence for each status before that.
    pub async fn outcome(&mut self, mut tell: impl FnMut(String)) -> Result<Bounty> {
        let show = |status: &RequesterStatus| {
            if !matches!(status, RequesterStatus::Ended { .. }) {
                tell(status.narrate());
            }
        };
        let report = self.following.outcome(show).await?;
        self.home.view(self.home.terms(report.query_id)?, Some(report)).await
    }

    /// Withdraws the bounty, unless an Oracle has accepted it. Money that is locked is waited for briefly.
    pub async fn cancel(&self) -> Result<()> {
        Ok(self.following.cancel().await?)
    }

    /// Gives the settling of earlier bounties a moment to end, and lists those that it has settled.
    pub async fn finish(self) -> Vec<BountySummary> {
        if let Some(settling) = self.settling
            && let Ok(Ok(Ok(report))) = tokio::time::timeout(SETTLING_PATIENCE, settling).await
        {
            return self.home.settled_in(&report).unwrap_or_default();
        }
        Vec::new()
    }
}
