//! Listing and finding a home's bounties.

use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::{Ending, Requester, RequesterStatus};
use earnest_protocol::worker::Worker;
use earnest_protocol::{BountyId, Machine, Party, Role, RoleStatus, Stage};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::{BountyTerms, Error, ErrorCode, Home, Narrate, Result, WorkKind};

/// A list of bounties.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Bounties {
    /// One entry for each role that this home has in a bounty, newest first.
    pub bounties: Vec<BountySummary>,
}

/// Where one of this home's roles stands in a bounty.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct BountySummary {
    /// The bounty's id.
    pub query_id: BountyId,
    /// This home's role in it.
    pub role: Role,
    /// The page, or for a private one the root of its site.
    pub url: Option<Url>,
    /// The Requester's words.
    pub description: String,
    /// The most that the Worker is paid, in sats.
    pub bid: u64,
    /// When it was posted.
    pub created_at: u64,
    /// What the Worker has to bring, unless this version does not know that kind.
    pub kind: Option<WorkKind>,
    /// The status in one word.
    pub stage: Stage,
    /// The status as a sentence.
    pub status: String,
    /// When a Requester's locked money can be taken back.
    pub refund_at: Option<u64>,
}

impl Home {
    /// Lists the newest bounties, up to `limit` for each role. One that is damaged is logged and passed over.
    pub fn bounties(&self, limit: u32) -> Result<Bounties> {
        let store = self.node()?.store();
        let ids = [store.newest::<Requester>(limit)?, store.newest::<Worker>(limit)?, store.newest::<Oracle>(limit)?];
        let mut bounties = Vec::new();
        for id in ids.into_iter().flatten().unique() {
            match self.summaries(id) {
                Err(error) if error.code == ErrorCode::DamagedBounty => tracing::warn!("{error}"),
                summaries => bounties.extend(summaries?),
            }
        }
        bounties.sort_by_key(|summary| std::cmp::Reverse(summary.created_at));
        Ok(Bounties { bounties })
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
        let terms = if let Some(requester) = self.machine::<Requester>(id)? {
            requester.known_terms()
        } else if let Some(worker) = self.machine::<Worker>(id)? {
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

    pub(super) fn summaries(&self, id: BountyId) -> Result<Vec<BountySummary>> {
        let roles = [Role::Requester, Role::Worker, Role::Oracle];
        roles.into_iter().filter_map(|role| self.summary(id, role).transpose()).collect()
    }

    pub(crate) fn summary(&self, id: BountyId, role: Role) -> Result<Option<BountySummary>> {
        Ok(match role {
            Role::Requester => self.machine(id)?.map(|requester| summarize(&requester, self.refund_at(&requester))),
            Role::Worker => self.machine::<Worker>(id)?.map(|worker| summarize(&worker, None)),
            Role::Oracle => self.machine::<Oracle>(id)?.map(|oracle| summarize(&oracle, None)),
            _ => None,
        })
    }
}

fn summarize(party: &impl Party, refund_at: Option<u64>) -> BountySummary {
    let request = party.request();
    let terms = BountyTerms::new(request.id(), &request.terms);
    let status: RoleStatus = party.status().into();
    BountySummary {
        query_id: terms.query_id,
        role: status.role(),
        url: terms.url,
        description: terms.description,
        bid: terms.bid,
        created_at: request.event.created_at.as_secs(),
        kind: terms.kind,
        stage: status.stage(),
        status: match &status {
            RoleStatus::Requester(RequesterStatus::Ended { ending: Ending::Approved { paid }, .. })
                if terms.pages.is_some() =>
            {
                format!("the batch is over, and the Worker gets {paid} sats for the pages that it has proven")
            }
            other => other.narrate(),
        },
        refund_at,
    }
}
