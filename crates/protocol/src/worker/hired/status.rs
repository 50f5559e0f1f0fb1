//! How a hired Worker's bounty stands, and what it waits for.

use nostr::Timestamp;

use super::{HiredBounty, Phase};
use crate::Standing;
use crate::message::Request;
use crate::worker::{Task, WorkerStatus};

impl HiredBounty {
    pub(in crate::worker) fn status(&self, request: &Request) -> WorkerStatus {
        match &self.phase {
            Phase::Preparing if self.is_under_way(request) && self.is_by_hand => {
                WorkerStatus::Hired { deadline: self.sealed.selection.deadline }
            }
            Phase::Preparing if self.is_under_way(request) => WorkerStatus::Working,
            Phase::Preparing => WorkerStatus::Selected,
            Phase::Submitted(submission) => match &submission.gave_up {
                Some(reason) => WorkerStatus::Unpaid { reason: reason.clone() },
                None => WorkerStatus::Submitted,
            },
            Phase::Released(_) => WorkerStatus::Released,
            Phase::Paid(amount) => WorkerStatus::Paid { amount: *amount },
            Phase::Unpaid(reason) | Phase::Unfunded { reason, .. } => WorkerStatus::Unpaid { reason: reason.clone() },
        }
    }

    pub(in crate::worker) fn standing(&self) -> Standing {
        match self.phase {
            Phase::Unfunded { is_over: true, .. } => Standing::Forgotten,
            Phase::Paid(_) | Phase::Unpaid(_) => Standing::Done,
            _ if self.escrow.is_none() => Standing::Unfunded,
            _ => Standing::Funded,
        }
    }

    pub(in crate::worker) fn task(&self, request: &Request) -> Option<Task> {
        match &self.phase {
            Phase::Preparing if self.escrow.is_none() => Some(Task::Inspect),
            Phase::Preparing if self.may_work(request) && !self.is_by_hand => Some(Task::Prove),
            Phase::Submitted(submission) if submission.poll_is_owed => Some(Task::Poll(submission.polls)),
            Phase::Released(_) => Some(Task::Redeem),
            _ => None,
        }
    }

    pub(in crate::worker) fn wake_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Preparing => Some(self.sealed.selection.deadline + 1),
            Phase::Submitted(submission) => Some(submission.next_poll_at),
            Phase::Paid(_) | Phase::Unpaid(_) => self.gives_up_escrow_at().or(self.drops_sent_at()),
            Phase::Unfunded { until, is_over: false, .. } => Some(*until),
            _ => None,
        }
    }

    pub(in crate::worker) fn awaits_events(&self) -> bool {
        matches!(self.phase, Phase::Preparing | Phase::Submitted(_))
    }
}
