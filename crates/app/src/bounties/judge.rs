//! An Oracle's operator decides whether a photo or a task is what was asked for.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Bounty, BountyId, BountyState, BountyTerms, Home, Result};

/// The results that have passed every check, and wait for the operator.
#[derive(Debug, Serialize)]
pub struct Referrals {
    /// Their bounties, oldest first.
    pub waiting: Vec<Referral>,
}

/// A bounty that waits for the operator's verdict.
#[derive(Debug, Serialize)]
pub struct Referral {
    /// What was asked for.
    #[serde(flatten)]
    pub terms: BountyTerms,
    /// The latest time for a verdict that lets the Worker collect.
    pub decide_by: u64,
    /// The warnings of the operator's program.
    pub warnings: Vec<String>,
}

/// An operator's verdict. It is final.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// It is what was asked for, and the pay is released.
    Approve,
    /// It is not, and the Requester gets the money back.
    Reject,
}

/// A verdict that has been stored.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Decided {
    /// The bounty's id.
    pub query_id: BountyId,
    /// `approved` or `rejected`.
    pub state: BountyState,
    /// Whether this home's Oracle is running. Nobody hears of the verdict until it is.
    pub oracle_is_running: bool,
}

impl Home {
    /// Lists the bounties that wait for the operator's verdict.
    pub fn referrals(&self) -> Result<Referrals> {
        let waiting = self.node()?.referrals()?.into_iter().map(|referral| Referral {
            terms: BountyTerms::new(referral.query_id, &referral.terms),
            decide_by: referral.decide_by.as_secs(),
            warnings: referral.warnings,
        });
        Ok(Referrals { waiting: waiting.collect() })
    }

    /// A bounty that waits for the operator, with its evidence saved in `folder`, or else in the home until the verdict.
    pub async fn review_referral(&self, id: BountyId, folder: Option<&Path>) -> Result<Bounty> {
        let mut bounty = self.bounty(id).await?;
        if bounty.decide_by.is_none() {
            return Err(earnest_node::Error::NotReferred.into());
        }
        bounty.answer = bounty.answer.for_its_judge();
        bounty.answer.save(folder.unwrap_or(&self.judging_folder(id)))?;
        Ok(bounty)
    }

    /// Stores the operator's verdict, which this home's Oracle then sends.
    pub fn decide(&self, id: BountyId, decision: Decision) -> Result<Decided> {
        let node = self.node()?;
        node.decide(id, decision == Decision::Approve)?;
        // The folder is there only if the evidence was looked at.
        std::fs::remove_dir_all(self.judging_folder(id)).ok();
        let state = match decision {
            Decision::Approve => BountyState::Approved,
            Decision::Reject => BountyState::Rejected,
        };
        Ok(Decided { query_id: id, state, oracle_is_running: node.is_oracle_running() })
    }

    fn judging_folder(&self, id: BountyId) -> PathBuf {
        self.evidence_folder().join(format!("judging-{id}"))
    }
}
