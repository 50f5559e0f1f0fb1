//! A verdict, and what the Worker gets with it.

use nostr::EventId;
use serde::{Deserialize, Serialize};

use super::handover::{Handover, Recipient, Try};
use super::tally::Split;
use super::{Key, Task};
use crate::message::{Judgement, Request, Verdict};
use crate::{RETAIN, Reason, Result, Signed, Step};

/// Asking for the result is free, and sending its blobs out is not.
const MAX_MIRRORINGS: u8 = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub verdict: Signed<Verdict>,
    /// The release or the rejection.
    #[serde(flatten)]
    pub for_the_worker: Handover,
    /// A relay or a mailbox acknowledged the release, the Worker fetched it, or the escrow is spent.
    pub confirmed: bool,
    /// The locktime came before that, so the Requester may have taken the escrow back first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed_locktime: bool,
    /// The time for keeping it is over, and only the lack of a confirmation keeps it.
    pub overdue: bool,
    mirrorings: u8,
    pub owes_mirroring: bool,
}

impl Ruling {
    /// Signs the verdict on a result, and sends it with the release or the rejection. A batch has a `split`.
    pub fn make(
        judgement: Judgement,
        split: Option<&Split>,
        key: &Key,
        result: EventId,
        of: Try,
        step: &mut Step,
    ) -> Result<Self> {
        let Judgement { failures, warnings } = judgement;
        let Try { request, sealed } = of;
        let for_the_worker = match (failures.first(), split) {
            (Some(reason), _) => Handover::rejection(reason.clone(), of, step)?,
            (None, None) => Handover::release(key, Recipient::Worker, of, step)?,
            (None, Some(split)) => match Handover::share(key, &split.for_the_worker, Recipient::Worker, of, step)? {
                Some(share) => share,
                None => Handover::rejection(Reason::NoPageProven, of, step)?,
            },
        };
        let checks = request.terms.verification_requirements.iter().map(|factor| <&str>::from(factor).to_owned());
        let proven_pages = split.map(|split| split.proven_pages);
        let verdict = Verdict { result, proven_pages, checks: checks.collect(), failures, warnings };
        let verdict = verdict.sign(request, sealed, step.env);

        let kept_until = sealed.selection.locktime + if verdict.approves() { RETAIN } else { 0 };
        step.outbox.send(&verdict.event, sealed.selection.route_of_record(verdict.author(), request), kept_until);
        Ok(Self {
            verdict,
            for_the_worker,
            confirmed: false,
            missed_locktime: false,
            overdue: false,
            mirrorings: 0,
            owes_mirroring: false,
        })
    }

    pub fn repeat(&self, request: &Request, step: &mut Step) {
        self.for_the_worker.repeat(request, step);
        step.outbox.resend(&self.verdict.event, &request.relays);
    }

    pub fn ask_for_mirroring(&mut self) {
        if !self.owes_mirroring && self.mirrorings < MAX_MIRRORINGS {
            self.owes_mirroring = true;
            self.mirrorings += 1;
        }
    }

    pub fn task(&self) -> Option<Task> {
        if self.overdue {
            return (!self.confirmed).then_some(Task::AwaitSpent);
        }
        self.owes_mirroring.then_some(Task::Mirror)
    }
}
