//! Taking in a batch whose bounty has ended: its pages end, or go into further batches.

use std::time::{Duration, Instant};

use earnest_protocol::requester::{Ending, Requester};
use earnest_protocol::{Machine, Party};
use nostr::PublicKey;

use super::results::PageResult;
use super::{OpenBatch, Round, StoredBatch};
use crate::bounties::BatchPage;
use crate::surveys::batch::{Batch, Failure, PageFate};
use crate::{Answer, BountyId, Error, ErrorCode, Narrate, OutcomeCode, Result, Shortfall};

/// The least time between two requests for a batch that busy Workers have passed over. Relays allow few events.
const PAUSE_BETWEEN_REQUESTS: Duration = Duration::from_secs(15);

/// What follows from a batch's end.
#[derive(Default)]
struct Intake {
    ended: Vec<PageResult>,
    further: Vec<Batch>,
    /// Whether the further batches wait for a Worker to come free.
    is_put_off: bool,
}

impl Intake {
    fn of_failures(failures: Vec<(u32, Failure)>) -> Self {
        Self { ended: failures.into_iter().map(PageResult::failed).collect(), ..Self::default() }
    }

    fn put_off(batch: Batch) -> Self {
        Self { further: vec![batch], is_put_off: true, ..Self::default() }
    }
}

impl Round<'_> {
    pub(super) async fn take_in(&mut self, requester: &Requester, ending: &Ending) -> Result<()> {
        let id = requester.id();
        let Some(OpenBatch { stored, posted_at, .. }) = self.open.remove(&id) else { return Ok(()) };
        let StoredBatch { number, batch, .. } = stored;
        let place = batch.place;
        let hired = requester.funded().and(requester.selection()).map(|selection| selection.worker());
        let intake = match (ending, hired) {
            (Ending::Cancelled, _) if self.is_stopping => Intake::default(),
            (Ending::Cancelled, _) => Intake::of_failures(batch.give_up(&Failure::of_ending(ending, id))),
            (Ending::NoQuote, None) => self.after_no_quote(batch, id, posted_at),
            // No Worker was hired, so the Oracle, the mint or the relays are the cause, and the pages are not.
            (_, None) => {
                self.obstacle = Some(Error::new(ErrorCode::SurveyPaused, ending.narrate()));
                Intake { further: vec![batch], ..Intake::default() }
            }
            (_, Some(worker)) => {
                self.obstacle = None;
                self.has_a_worker_come_free = true;
                self.after_work(batch, requester, ending, worker).await?
            }
        };

        let home = &self.survey.home;
        let is_cost_final = home.refund_at(requester).is_none();
        let cost = home.node()?.cost_of(requester)?.unwrap_or_default();
        if is_cost_final {
            // Left open, every charge would be looked at again for each further batch.
            self.store.lower_charge(id, cost.total.to_u64(), true)?;
        }
        let further =
            self.end_batch(number, Some((id, is_cost_final.then_some(cost))), place, intake.ended, intake.further)?;
        if intake.is_put_off {
            self.has_a_worker_come_free = false;
            // Pages that have been failed are put off only while another Worker has work, and need no pause.
            if further.iter().any(|stored| stored.batch.avoided.is_empty()) {
                self.put_off_until = posted_at + PAUSE_BETWEEN_REQUESTS;
            }
            self.put_off.extend(further);
        } else {
            self.planned.extend(further);
        }
        self.give_up_on_the_hopeless(place, ending)
    }

    /// Ends a batch whose bounty cannot be read. It may have been paid for, so its pages are not tried again.
    pub(super) fn take_in_lost(&mut self, id: BountyId, why: &Error) -> Result<()> {
        let Some(open) = self.open.remove(&id) else { return Ok(()) };
        self.give_up(open.stored, &Failure::new(why.code, &why.message, Some(id)))
    }

    /// Ends each page of a batch with its last failure, or else with this one.
    pub(super) fn give_up(&mut self, stored: StoredBatch, otherwise: &Failure) -> Result<()> {
        let place = stored.batch.place;
        let ended = Intake::of_failures(stored.batch.give_up(otherwise)).ended;
        self.end_batch(stored.number, None, place, ended, Vec::new()).map(drop)
    }

    fn after_no_quote(&mut self, batch: Batch, id: BountyId, posted_at: Instant) -> Intake {
        let now = Instant::now();
        let presence = &mut self.places[batch.place as usize].presence;
        let beside_it = self.open.values().filter(|open| open.stored.batch.place == batch.place);
        for worker in beside_it.filter_map(|open| open.worker) {
            presence.note_work(worker, now);
        }
        if presence.may_be_busy(&batch.avoided, posted_at, now) {
            return Intake::put_off(batch);
        }
        if batch.avoided.is_empty() {
            presence.note_silence(batch.pages.iter().filter_map(|wanted| self.urls[wanted.page as usize].host_str()));
        }
        let no_quote = Failure::of_no_quote(self.survey.plan.place_name(batch.place), Some(id));
        Intake::of_failures(batch.give_up(&no_quote))
    }

    /// Ends the untouched pages for which nobody is there, so that they need not each wait for a quote.
    fn give_up_on_the_hopeless(&mut self, place: u32, ending: &Ending) -> Result<()> {
        if *ending != Ending::NoQuote {
            return Ok(());
        }
        let untouched = std::mem::take(&mut self.places[place as usize].untouched);
        let presence = &self.places[place as usize].presence;
        let (hopeless, others): (Vec<_>, Vec<_>) =
            untouched.into_iter().partition(|page| presence.is_hopeless(self.host_of(*page)));
        self.places[place as usize].untouched = others.into();
        let no_quote = Failure::of_no_quote(self.survey.plan.place_name(place), None);
        self.end_untouched(place, &hopeless, &no_quote)
    }

    async fn after_work(
        &self,
        batch: Batch,
        requester: &Requester,
        ending: &Ending,
        worker: PublicKey,
    ) -> Result<Intake> {
        let id = requester.id();
        if let Some(again) = batch.after_a_busy_worker(ending) {
            return Ok(Intake::put_off(again));
        }
        if !self.survey.plan.is_batched {
            return Ok(Intake { ended: vec![self.single_page(batch.pages[0].page, id).await?], ..Intake::default() });
        }
        let mut ended = Vec::new();
        let mut fates = vec![PageFate::Unreached; batch.pages.len()];
        let mut of_the_whole = Failure::of_ending(ending, id);
        if matches!(ending, Ending::Approved { .. }) {
            if !requester.funded().is_some_and(|funded| funded.has_evidence()) {
                let reason = "its batch was approved, but the evidence has not arrived";
                let failure = Failure::new(OutcomeCode::EvidenceNotArrived, reason, Some(id));
                return Ok(Intake::of_failures(batch.pages.iter().map(|one| (one.page, failure.clone())).collect()));
            }
            of_the_whole = Failure::of_ending(&Ending::NoResult, id);
            let sort = |position: usize, reported| {
                let Some(wanted) = batch.pages.get(position) else { return Ok(()) };
                fates[position] = PageFate::Settled;
                match reported {
                    BatchPage::Paid { answer, sats } => {
                        ended.push(self.paid(wanted.page, (id, position), &answer, sats))
                    }
                    BatchPage::Failed { cause, status } if cause.reason.is_witnessed() => {
                        let mut failed = PageResult::failed((wanted.page, Failure::of_cause(&cause, id)));
                        failed.outcome.status = status;
                        ended.push(failed);
                    }
                    BatchPage::Failed { cause, .. } => {
                        fates[position] = PageFate::Failed(Failure::of_cause(&cause, id))
                    }
                }
                Ok(())
            };
            self.survey.home.batch_pages(id, sort).await?;
        }
        let leftovers = batch.leftovers(fates, (id, worker), &of_the_whole, self.survey.plan.tries());
        ended.extend(leftovers.given_up.into_iter().map(PageResult::failed));
        Ok(Intake { ended, further: leftovers.further, is_put_off: false })
    }

    /// A bounty for one page has made all of its tries itself.
    async fn single_page(&self, page: u32, id: BountyId) -> Result<PageResult> {
        let bounty = self.survey.home.bounty(id).await?;
        if bounty.paid > 0 {
            return Ok(self.paid(page, (id, 0), &bounty.answer, bounty.paid));
        }
        Ok(PageResult::failed((page, Failure::new(bounty.code, &bounty.reason.unwrap_or_default(), Some(id)))))
    }

    fn paid(&self, page: u32, (id, position): (BountyId, usize), answer: &Answer, sats: u64) -> PageResult {
        if let Some(Shortfall { code, reason }) = Shortfall::of(answer) {
            let failure = Failure::new(code, &format!("it was paid for, but {reason}"), Some(id));
            return PageResult { sats, ..PageResult::failed((page, failure)) };
        }
        // This spares checking the proof again for the table, which reports it if the file cannot be written.
        if let Some(folder) = &self.survey.proof_folder {
            folder.save(id, position as u32, answer).ok();
        }
        PageResult::proven(page, (id, position as u32), answer, sats)
    }
}
