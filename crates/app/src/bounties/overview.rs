//! Listing and finding a home's bounties.

use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::Requester;
use earnest_protocol::worker::Worker;
use earnest_protocol::{BountyId, Machine, Party, Role, Stage};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BountySummary, BountyTerms, Error, ErrorCode, Home, Result};

const ENTRIES_ON_A_PAGE: u32 = 50;

/// A list of bounties.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Bounties {
    /// One entry for each role that this home has in a bounty, newest first.
    pub bounties: Vec<BountySummary>,
}

/// Which page of the bounties is wanted.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverviewQuery {
    /// The `next_before` of the page before. Without it, the newest are listed.
    pub before: Option<u64>,
    /// Whether the bounties that this home's surveys have posted are listed too.
    #[serde(default)]
    pub surveys: bool,
}

/// One page of a home's bounties, over all its roles.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BountyOverview {
    /// All that wait for the user, however old, the most urgent first.
    pub waiting: Vec<BountySummary>,
    /// Up to 50 others, newest first.
    pub bounties: Vec<BountySummary>,
    /// What to give as `before` for the next page, if there is one.
    pub next_before: Option<u64>,
    /// Whether a survey of this home has posted any bounty.
    pub has_surveys: bool,
}

impl Home {
    /// Lists the newest bounties, up to `limit` for each role, and all that wait for the user.
    pub fn bounties(&self, limit: u32) -> Result<Bounties> {
        let store = self.node()?.store();
        let newest =
            [store.newest::<Requester>(limit)?, store.newest::<Worker>(limit)?, store.newest::<Oracle>(limit)?];
        let waiting = self.waiting_bounties()?.into_iter().map(|summary| summary.query_id);
        let mut bounties = Vec::new();
        for id in newest.into_iter().flatten().chain(waiting).unique() {
            bounties.extend(unless_damaged(self.summaries(id))?);
        }
        bounties.sort_by_key(|summary| std::cmp::Reverse(summary.created_at));
        Ok(Bounties { bounties })
    }

    /// One page of the bounties. Only the states on that page are read.
    pub fn bounty_overview(&self, query: &OverviewQuery) -> Result<BountyOverview> {
        let store = self.node()?.store();
        let mut roles = store.newest_roles(query.before, query.surveys, ENTRIES_ON_A_PAGE + 1)?;
        let has_more = roles.len() > ENTRIES_ON_A_PAGE as usize;
        roles.truncate(ENTRIES_ON_A_PAGE as usize);
        let mut bounties = Vec::new();
        for listed in &roles {
            bounties.extend(unless_damaged(self.summary(listed.bounty, listed.role))?);
        }
        bounties.retain(|summary| !summary.waits_for_you);
        Ok(BountyOverview {
            waiting: self.waiting_bounties()?,
            bounties,
            next_before: if has_more { roles.last().map(|last| last.number) } else { None },
            has_surveys: store.has_survey_bounties()?,
        })
    }

    /// The jobs to hand in, the results to judge, and the user's verdicts that are not sent.
    fn waiting_bounties(&self) -> Result<Vec<BountySummary>> {
        let store = self.node()?.store();
        let hired = store.funded_at::<Worker>(Stage::Hired)?;
        let to_judge = store.funded_at::<Oracle>(Stage::Referred)?;
        let to_send = store.with_effects::<Oracle>(false)?;
        let as_worker = hired.into_iter().map(|id| (id, Role::Worker));
        let as_oracle = to_judge.into_iter().chain(to_send).unique().map(|id| (id, Role::Oracle));
        let mut waiting = Vec::new();
        for (id, role) in as_worker.chain(as_oracle) {
            waiting.extend(unless_damaged(self.summary(id, role))?.filter(|summary| summary.waits_for_you));
        }
        waiting.sort_by_key(|summary| summary.due_at);
        Ok(waiting)
    }

    /// The id of the one bounty of this home that starts with these digits.
    pub fn find_bounty(&self, digits: &str) -> Result<BountyId> {
        let digits = digits.trim().to_lowercase();
        if digits.is_empty() {
            return Err(Error::usage("the id is empty"));
        }
        match self.node()?.store().ids_starting_with(&digits)?[..] {
            [id] => Ok(id),
            [] => Err(Error::new(ErrorCode::NoSuchBounty, "this home has no bounty with that id")),
            _ => Err(Error::usage("several bounties start with those digits; give more of them")),
        }
    }

    /// What a bounty asks for, as this home knows that in any role.
    pub fn terms(&self, id: BountyId) -> Result<BountyTerms> {
        if let Some(requester) = self.machine::<Requester>(id)? {
            let private_url = requester.private_url().cloned();
            return Ok(BountyTerms { private_url, ..BountyTerms::new(id, &requester.known_terms()) });
        }
        let terms = if let Some(worker) = self.machine::<Worker>(id)? {
            worker.known_terms()
        } else {
            self.machine::<Oracle>(id)?.ok_or(earnest_node::Error::NoSuchBounty(id))?.known_terms()
        };
        Ok(BountyTerms::new(id, &terms))
    }

    /// The bounties that may still bring this home a refund, pay or a fee.
    pub(crate) fn unsettled_bounties(&self) -> Result<Vec<BountyId>> {
        let store = self.node_for_money()?.store();
        Ok([store.unsettled::<Requester>()?, store.funded::<Worker>()?, store.funded::<Oracle>()?].concat())
    }

    /// The machine of one role in a bounty, if this home has that role there.
    pub(crate) fn machine<M: Machine>(&self, id: BountyId) -> Result<Option<M>> {
        Ok(self.node_for_money()?.store().load::<M>(id)?.map(|state| state.machine))
    }

    /// When a Requester's money can be taken back, for as long as it is expected back.
    pub(crate) fn refund_at(&self, requester: &Requester) -> Option<u64> {
        Some(requester.funded()?.expected_refund_at(self.config().node.timing)?.as_secs())
    }
}

/// A bounty that is damaged is logged and passed over, so that it hides no other.
fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(error) if error.code == ErrorCode::DamagedBounty => {
            tracing::warn!("{error}");
            Ok(T::default())
        }
        other => other,
    }
}
