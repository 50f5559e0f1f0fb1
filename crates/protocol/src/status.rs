//! The statuses of all roles under one type, and the words by which programs know them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::Amount;
use crate::frost::CeremonyStatus;
use crate::oracle::OracleStatus;
use crate::requester::{BountyState, Ending, RequesterStatus};
use crate::worker::WorkerStatus;

/// The part that a home plays in a bounty.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
#[non_exhaustive]
pub enum Role {
    Requester,
    Worker,
    Oracle,
    /// An Oracle as a member of a FROST group, while the group makes its key.
    Group,
}

/// Where one role stands in a bounty. Timelines store it as JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::From)]
#[serde(rename_all = "snake_case")]
pub enum RoleStatus {
    Requester(RequesterStatus),
    Worker(WorkerStatus),
    Oracle(OracleStatus),
    Group(CeremonyStatus),
}

/// A status in one word, without its details.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    Asking,
    Committed,
    Quoted,
    NotChosen,
    Locking,
    NotFunded,
    Selected,
    Accepted,
    Refused,
    Hired,
    Working,
    Withdrawn,
    Dropped,
    Submitted,
    Delivered,
    Judging,
    Referred,
    FetchingEvidence,
    Approved,
    Rejected,
    Released,
    Paid,
    Unpaid,
    Cancelled,
    Expired,
    Returning,
    Retrying,
    Refunded,
    Closed,
    Waiting,
    Ready,
    Retired,
    Aborted,
}

impl RoleStatus {
    pub fn role(&self) -> Role {
        match self {
            Self::Requester(_) => Role::Requester,
            Self::Worker(_) => Role::Worker,
            Self::Oracle(_) => Role::Oracle,
            Self::Group(_) => Role::Group,
        }
    }

    pub fn stage(&self) -> Stage {
        let variant: &str = match self {
            Self::Requester(RequesterStatus::Ended { ending, refunded }) => return stage_of_ending(ending, *refunded),
            Self::Requester(status) => status.into(),
            Self::Worker(status) => status.into(),
            Self::Oracle(status) => status.into(),
            Self::Group(status) => status.into(),
        };
        variant.parse().expect("each status has a stage of the same name")
    }
}

fn stage_of_ending(ending: &Ending, refunded: Option<Amount>) -> Stage {
    if refunded.is_some_and(|amount| amount > Amount::ZERO) {
        return Stage::Refunded;
    }
    match (ending, ending.state()) {
        (Ending::Cancelled, _) => Stage::Cancelled,
        (Ending::NotFunded { .. }, _) => Stage::NotFunded,
        (_, BountyState::Approved) => Stage::Approved,
        (_, BountyState::Rejected) => Stage::Rejected,
        _ => Stage::Expired,
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantNames;

    use super::*;

    #[test]
    fn each_status_has_a_stage_of_the_same_name() {
        let names =
            [RequesterStatus::VARIANTS, WorkerStatus::VARIANTS, OracleStatus::VARIANTS, CeremonyStatus::VARIANTS];
        for name in names.concat().into_iter().filter(|name| *name != "ended") {
            assert!(name.parse::<Stage>().is_ok(), "{name}");
        }
    }
}
