//! From the choice of a Worker to its locked escrow, for the first try and for each further one.

use super::failover::Prospect;
use super::{Ending, FundedBounty, Phase, Requester, Secrets, open};
use crate::message::{Cancellation, Selection, Tokens, Visibility};
use crate::{Env, Machine, Result, Step};

impl Requester {
    pub(super) fn select_first(&mut self, step: &mut Step) {
        let Phase::Collecting(open) = &mut self.phase else { return };
        // A request that waits for its relay has not been seen yet.
        if step.outbox.get(self.request.event.id).is_some() && !open.has_commitments() {
            open.be_patient_from(step.env.now);
        }
        match open.select(&self.request, Secrets { key: &self.key, refund: &self.refund_secret }, step.env) {
            Ok(None) => {}
            Ok(Some(selection)) => {
                // It has reached all who need it, unless strangers are to audit the bounty from the relays.
                if self.request.terms.visibility != Visibility::Public {
                    step.outbox.remove(self.request.event.id);
                }
                self.offers = Some(open.clone());
                self.begin_try(selection);
            }
            Err(ending) => self.close(ending, step),
        }
    }

    /// Begins a further try if the present one has failed and allows it, or gives the thought of one up.
    pub(super) fn select_next(&mut self, env: &mut Env) {
        self.next_try_at = None;
        let (Phase::Funded(funded), Some(offers)) = (&self.phase, &mut self.offers) else { return };
        let oracles = match funded.prospect(&self.request, env.now) {
            Prospect::Unknown(until) => {
                self.next_try_at = until;
                return;
            }
            Prospect::End => {
                self.offers = None;
                return;
            }
            Prospect::AnotherTry(oracles) => oracles,
        };
        let secrets = Secrets { key: &self.key, refund: &self.refund_secret };
        match offers.select_again(funded.selection().try_number + 1, &oracles, &self.request, secrets, env) {
            Ok(Some(selection)) => {
                self.earlier_tries.push((**funded).clone());
                self.begin_try(selection);
            }
            Ok(None) => self.next_try_at = Some(open::last_quote_at(&self.request)).filter(|time| env.now < *time),
            Err(_) => self.offers = None,
        }
    }

    fn begin_try(&mut self, selection: Selection) {
        if !selection.can_be_returned() || selection.try_number == self.request.terms.most_tries() {
            self.offers = None;
        }
        self.phase = Phase::Funding(selection.into());
    }

    pub(super) fn on_funded(&mut self, selection: Selection, tokens: Tokens, step: &mut Step) {
        let mut funded = FundedBounty::new(selection, tokens, &self.request, step.env.timing.skew);
        if self.wants_funding(step.env.now) {
            funded.send_selection(&self.request, &self.keys(), step);
        } else {
            funded.withdraw(self.why_unwanted(), &self.request, &self.keys(), step);
        }
        if let Some(earlier) = self.earlier_tries.last_mut() {
            funded.succeed(earlier);
        }
        self.phase = Phase::Funded(funded.into());
    }

    pub(super) fn on_not_funded(&mut self, why: String, step: &mut Step) -> Result<()> {
        let ending = if self.wants_funding(step.env.now) { Ending::NotFunded { why } } else { self.why_unwanted() };
        if let (Ending::NotFunded { why }, [_, ..]) = (&ending, &self.earlier_tries[..]) {
            self.why_no_further_try = Some(why.clone());
        }
        self.cancel(step)?;
        // After an earlier try, the bounty ends as that did.
        self.phase = self.earlier_tries.pop().map_or(Phase::Closed(ending), |earlier| Phase::Funded(earlier.into()));
        Ok(())
    }

    fn why_unwanted(&self) -> Ending {
        if self.cancelled { Ending::Cancelled } else { Ending::MintTooSlow }
    }

    /// Ends a bounty for which no Worker was selected.
    fn close(&mut self, ending: Ending, Step { env, outbox }: &mut Step) {
        let was_never_sent = ending == Ending::NoCommitment && outbox.get(self.request.event.id).is_some();
        outbox.clear();
        if was_never_sent {
            self.phase = Phase::Closed(Ending::NoRelay);
        } else {
            // Otherwise people would go on quoting for it.
            outbox.send(&Cancellation::sign(&self.request, &self.keys(), env), self.relays(), self.expires_at());
            self.phase = Phase::Closed(ending);
        }
    }
}
