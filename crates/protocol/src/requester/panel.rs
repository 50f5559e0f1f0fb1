//! What each Oracle of a selection has said, and what that comes to.

use std::{collections::BTreeMap, hash::Hash};

use itertools::Itertools;
use nostr::{EventId, PublicKey};
use serde::{Deserialize, Serialize};

use crate::message::{Refusal, RefusalCode, Verdict};
use crate::{Ignored, Reason, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Panel {
    /// How many approvals make the quorum.
    needed: usize,
    votes: BTreeMap<PublicKey, Vote>,
}

/// An Oracle's last word. Only a verdict is final.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(tag = "state", rename_all = "snake_case")]
#[strum_discriminants(name(VoteKind), derive(Serialize, schemars::JsonSchema), serde(rename_all = "snake_case"))]
pub enum Vote {
    Silent,
    Accepted,
    Refused(Refusal),
    Approved(Verdict),
    Rejected(Verdict),
}

impl Panel {
    pub fn new(oracles: impl Iterator<Item = PublicKey>, needed: usize) -> Self {
        Self { needed, votes: oracles.map(|oracle| (oracle, Vote::Silent)).collect() }
    }

    pub fn votes(&self) -> &BTreeMap<PublicKey, Vote> {
        &self.votes
    }

    /// Takes an Oracle's vote, unless it has already said as much, or more.
    pub(super) fn record(&mut self, oracle: PublicKey, vote: Vote) -> Result<()> {
        let weight = |vote: &Vote| match vote {
            Vote::Silent => 0,
            Vote::Accepted => 1,
            Vote::Refused(_) => 2,
            Vote::Approved(_) | Vote::Rejected(_) => 3,
        };
        let last = self.votes.get_mut(&oracle).ok_or(Ignored::Untimely)?;
        ensure!(weight(last) < weight(&vote), Ignored::Untimely);
        *last = vote;
        Ok(())
    }

    /// The approving Oracles, each with the id of the result that it judged.
    pub(super) fn approvals(&self) -> impl Iterator<Item = (PublicKey, EventId)> {
        self.votes.iter().filter_map(|(oracle, vote)| match vote {
            Vote::Approved(verdict) => Some((*oracle, verdict.result)),
            _ => None,
        })
    }

    /// How many pages of a batch its Oracle has found proven, once it has approved.
    pub fn proven_pages(&self) -> Option<usize> {
        self.votes
            .values()
            .find_map(|vote| if let Vote::Approved(verdict) = vote { verdict.proven_pages } else { None })
    }

    /// The Oracles that may still give a verdict.
    pub(super) fn undecided(&self) -> impl Iterator<Item = PublicKey> {
        self.votes.iter().filter(|(_, vote)| matches!(vote, Vote::Silent | Vote::Accepted)).map(|(oracle, _)| *oracle)
    }

    pub(super) fn have_all_answered(&self) -> bool {
        self.count(|vote| *vote == Vote::Silent) == 0
    }

    pub(super) fn has_accepted(&self) -> bool {
        self.count(|vote| !matches!(vote, Vote::Silent | Vote::Refused(_))) >= self.needed
    }

    /// Whether an Oracle has accepted, or has said something that follows an acceptance.
    pub(super) fn has_acceptance_of(&self, oracle: PublicKey) -> bool {
        match self.votes.get(&oracle) {
            None | Some(Vote::Silent) => false,
            Some(Vote::Refused(refusal)) => refusal.code.follows_acceptance(),
            Some(Vote::Accepted | Vote::Approved(_) | Vote::Rejected(_)) => true,
        }
    }

    /// The refusal that says most about why the try has failed. An Oracle knows only what went wrong in its own sessions.
    pub(super) fn main_refusal(&self) -> Option<&Refusal> {
        let refusals =
            self.votes.values().filter_map(|vote| if let Vote::Refused(one) = vote { Some(one) } else { None });
        refusals.max_by_key(|one| {
            let saw_the_answer = one.code == RefusalCode::Failed;
            (saw_the_answer, one.code == RefusalCode::Withdrawn, one.code.follows_acceptance(), one.detail.is_some())
        })
    }

    pub(super) fn approves(&self) -> bool {
        self.approvals().count() >= self.needed
    }

    /// Whether too few are left to approve.
    pub(super) fn is_against(&self) -> bool {
        self.count(|vote| !matches!(vote, Vote::Rejected(_) | Vote::Refused(_))) < self.needed
    }

    pub(super) fn failures(&self) -> Vec<Reason> {
        self.codes(|verdict| &verdict.failures)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.codes(|verdict| &verdict.warnings)
    }

    fn codes<T: Clone + Eq + Hash>(&self, of: fn(&Verdict) -> &Vec<T>) -> Vec<T> {
        let verdicts = self.votes.values().filter_map(|vote| match vote {
            Vote::Approved(verdict) | Vote::Rejected(verdict) => Some(verdict),
            _ => None,
        });
        verdicts.flat_map(of).unique().cloned().collect()
    }

    fn count(&self, counts: impl Fn(&Vote) -> bool) -> usize {
        self.votes.values().filter(|vote| counts(vote)).count()
    }
}
