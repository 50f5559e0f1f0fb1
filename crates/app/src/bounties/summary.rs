//! Where one role stands in a bounty. A machine's status does not say all of that: it knows neither the time nor what
//! has left the home, and an Oracle's ends as `closed` whatever it has decided.

use earnest_protocol::oracle::{Oracle, OracleStatus};
use earnest_protocol::requester::{Ending, Requester, RequesterStatus};
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{BountyId, Machine, Party, Role, RoleState, RoleStatus, Stage};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::narrate::narrate_with_fees;
use crate::{BountyTerms, Cost, Home, Narrate, Result, TimelineEntry, WorkKind};

/// Where one of this home's roles stands in a bounty.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BountySummary {
    /// The bounty's id.
    pub query_id: BountyId,
    /// This home's role in it.
    pub role: Role,
    /// The page, or for a private one the root of its site.
    pub url: Option<Url>,
    /// Whether only the page's domain was published.
    pub private: bool,
    /// The whole address of a private page, for its Requester.
    pub private_url: Option<Url>,
    /// How many pages it is for, if it is a batch of a survey.
    pub pages: Option<usize>,
    /// The Requester's words.
    pub description: String,
    /// The most that the Worker is paid, in sats.
    pub bid: u64,
    /// The quote of the Worker that is selected, or this home's own as a Worker.
    pub price: Option<u64>,
    /// The sats that were approved for the Worker. For a Worker, what it has collected.
    pub paid: u64,
    /// What it has cost a Requester, once money has been locked.
    pub cost: Option<Cost>,
    /// When it was posted.
    pub created_at: u64,
    /// What the Worker has to bring, unless this version does not know that kind.
    pub kind: Option<WorkKind>,
    /// The status in one word.
    pub stage: Stage,
    /// The status as a sentence.
    pub status: String,
    /// When the time is up for what is awaited now: a quote, the work, or the verdict.
    pub due_at: Option<u64>,
    /// What should have happened by now, and has not.
    pub holdup: Option<Holdup>,
    /// Whether the user has to hand in evidence, give a verdict, or run the Oracle that sends one.
    pub waits_for_you: bool,
    /// When a Requester's locked money can be taken back.
    pub refund_at: Option<u64>,
}

/// What keeps a bounty from going on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holdup {
    /// The request or the verdict is stored, and no relay has taken it.
    NotSent,
    /// An approval had not left when the escrow expired, after which the Requester can take the pay back.
    NotSentInTime,
    /// The time for the refund has come, and the money has not.
    RefundDue,
    /// The Requester has withdrawn it, and the Oracles have yet to return the escrow.
    NotReturned,
}

impl Home {
    pub(super) fn summaries(&self, id: BountyId) -> Result<Vec<BountySummary>> {
        let roles = [Role::Requester, Role::Worker, Role::Oracle];
        roles.into_iter().filter_map(|role| self.summary(id, role).transpose()).collect()
    }

    pub(crate) fn summary(&self, id: BountyId, role: Role) -> Result<Option<BountySummary>> {
        let store = self.node_for_money()?.store();
        match role {
            Role::Requester => store.load(id)?.map(|state| self.requesters_summary(&state)).transpose(),
            Role::Worker => Ok(self.machine(id)?.map(|worker| workers_summary(&worker))),
            Role::Oracle => self.machine(id)?.map(|oracle| self.oracles_summary(&oracle)).transpose(),
            _ => Ok(None),
        }
    }

    fn requesters_summary(&self, state: &RoleState<Requester>) -> Result<BountySummary> {
        let node = self.node_for_money()?;
        let requester = &state.machine;
        let status = requester.status();
        let mut summary = BountySummary::new(requester);
        summary.private_url = requester.private_url().cloned();
        summary.refund_at = self.refund_at(requester);
        summary.paid = requester.funded().map_or(0, |funded| funded.pay().to_u64());
        // A damaged row of the wallet must not hide the bounty.
        let cost = node.cost_of(requester).inspect_err(|error| tracing::warn!("{error}"));
        summary.cost = cost.unwrap_or_default().map(Cost::from);
        summary.status = match &status {
            RequesterStatus::Ended { ending: Ending::Approved { paid }, .. } if summary.pages.is_some() => {
                format!("the batch is over, and the Worker gets {paid} sats for the pages that it has proven")
            }
            status => narrate_with_fees(status, summary.cost.unwrap_or_default()),
        };

        // An Oracle can commit to a request that has reached only its mailbox, where few Workers look.
        let is_open = matches!(status, RequesterStatus::Asking | RequesterStatus::Committed { .. });
        if is_open && state.outbox.get(requester.request().event.id).is_some() {
            summary.holdup = Some(Holdup::NotSent);
            summary.status = "not yet sent: no relay has taken the request so far".into();
        } else if summary.refund_at.is_some_and(|time| time <= node.now().as_secs()) {
            summary.holdup = Some(Holdup::RefundDue);
            summary.status +=
                &format!("; the refund is due, and has yet to come from {}", requester.request().terms.mint);
        } else if requester.is_cancelled() && matches!(status, RequesterStatus::Selected { .. }) {
            summary.holdup = Some(Holdup::NotReturned);
            summary.status = "you have withdrawn it, and the Oracles have yet to return the escrow".into();
        }
        Ok(summary)
    }

    fn oracles_summary(&self, oracle: &Oracle) -> Result<BountySummary> {
        let mut summary = BountySummary::new(oracle);
        let status = oracle.status();
        if status == OracleStatus::Closed {
            self.recall_decision(&mut summary)?;
        }
        if let OracleStatus::Approved { amount } = status {
            summary.paid = amount.to_u64();
        }
        if oracle.has_missed_locktime() {
            summary.approve_too_late();
            return Ok(summary);
        }
        let Some(accepted) = oracle.accepted() else { return Ok(summary) };
        let node = self.node_for_money()?;
        let locktime = accepted.sealed.selection.locktime;
        let verdict_due_at = node.verdict_due_at(locktime).as_secs();

        let has_expired = locktime <= node.now();
        match status {
            OracleStatus::Referred if has_expired => summary.expire_without_a_verdict(),
            OracleStatus::Referred | OracleStatus::Judging => {
                summary.due_at = Some(verdict_due_at);
                summary.waits_for_you = status == OracleStatus::Referred;
            }
            // An Oracle that is stopped takes no step in which it could note this.
            OracleStatus::Approved { .. } if accepted.has_unsent_verdict() && has_expired => summary.approve_too_late(),
            _ if accepted.has_unsent_verdict() && !has_expired => {
                summary.holdup = Some(Holdup::NotSent);
                summary.due_at = Some(verdict_due_at);
                summary.waits_for_you = accepted.was_referred();
                summary.status =
                    format!("{}, not yet sent; it goes out only while this home's Oracle runs", summary.stage);
            }
            _ => {}
        }
        Ok(summary)
    }

    /// Gives the summary of an Oracle that has erased a bounty the last status that it had before.
    fn recall_decision(&self, summary: &mut BountySummary) -> Result<()> {
        let rows = self.node_for_money()?.store().timeline(summary.query_id)?;
        let Some(last) = rows.into_iter().rfind(|row| row.role == Role::Oracle && row.stage != Stage::Closed) else {
            return Ok(());
        };
        if let Some(RoleStatus::Oracle(OracleStatus::Approved { amount })) = last.status {
            summary.paid = amount.to_u64();
        }
        if matches!(last.stage, Stage::Committed | Stage::Accepted | Stage::Judging | Stage::Referred) {
            summary.expire_without_a_verdict();
        } else {
            summary.stage = last.stage;
            summary.status = TimelineEntry::new(last).text;
        }
        Ok(())
    }
}

fn workers_summary(worker: &Worker) -> BountySummary {
    let mut summary = BountySummary::new(worker);
    match worker.status() {
        WorkerStatus::Quoted { amount } => summary.price = Some(amount.to_u64()),
        WorkerStatus::Hired { .. } => summary.waits_for_you = true,
        WorkerStatus::Paid { amount } => summary.paid = amount.to_u64(),
        _ => {}
    }
    summary
}

impl BountySummary {
    /// What all roles have in common.
    fn new(party: &impl Party) -> Self {
        let request = party.request();
        let terms = BountyTerms::new(request.id(), &request.terms);
        let status: RoleStatus = party.status().into();
        let selection = party.selection();
        let due_at = match status.stage() {
            Stage::Asking | Stage::Committed | Stage::Quoted | Stage::Retrying => Some(request.terms.expires_at),
            Stage::Selected | Stage::Accepted | Stage::Hired | Stage::Working => selection.map(|one| one.deadline),
            Stage::Submitted | Stage::Delivered | Stage::Judging | Stage::Referred => selection.map(|one| one.locktime),
            _ => None,
        };
        Self {
            query_id: terms.query_id,
            role: status.role(),
            url: terms.url,
            private: terms.private,
            private_url: None,
            pages: terms.pages,
            description: terms.description,
            bid: terms.bid,
            price: selection.map(|selection| selection.quote.amount.to_u64()),
            paid: 0,
            cost: None,
            created_at: request.event.created_at.as_secs(),
            kind: terms.kind,
            stage: status.stage(),
            status: status.narrate(),
            due_at: due_at.map(|time| time.as_secs()),
            holdup: None,
            waits_for_you: false,
            refund_at: None,
        }
    }

    fn approve_too_late(&mut self) {
        self.holdup = Some(Holdup::NotSentInTime);
        self.status = "approved, but not sent before the escrow expired, so the Worker may have got nothing".into();
    }

    fn expire_without_a_verdict(&mut self) {
        self.stage = Stage::Expired;
        self.status = "the time ran out before a verdict was given".into();
        self.due_at = None;
    }
}
