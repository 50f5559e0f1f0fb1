//! Sends a batch and finds out what became of it. Unknown is not failed: after any doubt the mint is asked.

use cashu::{BlindedMessage, Proof, State as ProofState};

use super::{Batch, Plan, Purpose};
use crate::fees::input_fee;
use crate::mint::{BlindSignatures, ErrorClass, Mint, QuoteState};
use crate::{Error, MintError, State, now};

/// No copy of a request is still on its way after this many seconds.
const LONGEST_DELAY: u64 = 10 * 60;
const NUT_DLEQ: u8 = 12;

pub enum Settled {
    Committed,
    Abandoned(BatchFailure),
}

pub struct BatchFailure {
    pub error: MintError,
    /// Of the inputs, in order. Empty if the mint was not asked.
    pub states: Vec<ProofState>,
    /// The mint has seen some of the outputs, so their counters are not used again.
    pub outputs_used: bool,
}

impl BatchFailure {
    pub fn inputs_changed(&self) -> bool {
        self.states.iter().any(|state| *state != ProofState::Unspent)
    }
}

/// A proof for each output that the mint signed.
pub(super) struct Issuance {
    pub proofs: Vec<Option<Proof>>,
    pub payment_preimage: Option<String>,
}

enum BatchProgress {
    Happened(Issuance),
    UnderWay,
    NotHappened { states: Vec<ProofState>, outputs_used: bool },
}

impl Mint<'_> {
    /// An error leaves the batch open.
    pub async fn run(&mut self, batch: &Batch) -> Result<Settled, Error> {
        let settled = self.send_and_see(batch).await;
        self.note_delay(batch, settled)
    }

    /// For a batch that an earlier call left open.
    pub async fn resume(&mut self, batch: &Batch) -> Result<Settled, Error> {
        let settled = self.see_and_send(batch).await;
        self.note_delay(batch, settled)
    }

    async fn see_and_send(&mut self, batch: &Batch) -> Result<Settled, Error> {
        let (states, outputs_used) = match self.look(&batch.plan).await? {
            BatchProgress::Happened(answer) => return self.commit(batch, answer, true),
            BatchProgress::UnderWay => return Err(MintError::Pending.into()),
            BatchProgress::NotHappened { states, outputs_used } => (states, outputs_used),
        };
        let obstacle = if outputs_used || states.contains(&ProofState::Spent) {
            Some("its proofs were used elsewhere")
        } else {
            self.obstacle_to_resending(batch).await?
        };
        match obstacle {
            Some(why) => self.abandon(batch, BatchFailure { error: MintError::refused(0, why), states, outputs_used }),
            None => {
                self.wallet.store.write(|db| db.set_unanswered_at(batch.id, now()))?;
                self.send_and_see(batch).await
            }
        }
    }

    async fn obstacle_to_resending(&mut self, batch: &Batch) -> Result<Option<&'static str>, Error> {
        if let Purpose::Pay { operation, .. } = &batch.plan.purpose {
            // A payment that the mint tried, or that its owner has long thought dead, must not go out again.
            let was_tried = self.wallet.store.read(|db| db.operation(*operation))?.state == State::Pending;
            if was_tried || !batch.may_still_arrive() {
                return Ok(Some("the invoice was not paid"));
            }
        }
        self.refresh().await?;
        let ppks = batch
            .plan
            .inputs
            .iter()
            .map(|proof| self.profile.keyset(proof.keyset_id).map_or(0, |keyset| keyset.input_fee_ppk));
        let is_stale = input_fee(ppks) != batch.plan.fee
            || self.profile.keyset(batch.plan.keyset).is_none_or(|keyset| !keyset.active);
        let is_melt = matches!(batch.plan.purpose, Purpose::Pay { .. });
        Ok((is_stale && !is_melt).then_some("its keysets have changed"))
    }

    async fn send_and_see(&mut self, batch: &Batch) -> Result<Settled, Error> {
        let is_resend = batch.unanswered_at.is_some();
        let error = match self.send(&batch.plan).await {
            Ok(answer) => return self.commit(batch, answer, is_resend),
            Err(Error::Mint(error)) => error,
            Err(other) => return Err(other),
        };
        let class = error.class();
        if let Some(earlier) = batch.unanswered_at.filter(|_| class != ErrorClass::Unknown) {
            self.wallet.store.write(|db| db.set_unanswered_at(batch.id, earlier))?;
        }
        if class == ErrorClass::NotTaken && !is_resend {
            return self.abandon(batch, BatchFailure { error, states: Vec::new(), outputs_used: false });
        }

        let (states, outputs_used) = match self.look(&batch.plan).await {
            Ok(BatchProgress::Happened(answer)) => return self.commit(batch, answer, is_resend),
            Ok(BatchProgress::NotHappened { states, outputs_used }) => (states, outputs_used),
            // Refused with no copy under way, so it is someone else who is spending the inputs.
            Ok(BatchProgress::UnderWay)
                if !is_resend && class != ErrorClass::Unknown && matches!(batch.plan.purpose, Purpose::Receive(_)) =>
            {
                (vec![ProofState::Pending; batch.plan.inputs.len()], false)
            }
            Ok(BatchProgress::UnderWay) => return Err(MintError::Pending.into()),
            Err(_) => return Err(error.into()),
        };
        let can_never_happen = match class {
            _ if outputs_used || states.contains(&ProofState::Spent) => true,
            ErrorClass::Unknown | ErrorClass::NotTaken => false,
            ErrorClass::Vague => !batch.may_still_arrive(),
            ErrorClass::Final | ErrorClass::Forged | ErrorClass::OutputsUsed => true,
        };
        if !can_never_happen {
            return Err(error.into());
        }
        self.abandon(
            batch,
            BatchFailure { error, states, outputs_used: outputs_used || class == ErrorClass::OutputsUsed },
        )
    }

    async fn send(&mut self, plan: &Plan) -> Result<Issuance, Error> {
        let outputs = messages(plan);
        // A DLEQ proof holds the blinding factor, which would let the mint link the proof to its issue.
        let inputs: Vec<_> = plan.inputs.iter().map(|proof| Proof { dleq: None, ..proof.clone() }).collect();
        let signed = match &plan.purpose {
            Purpose::Receive(_) | Purpose::Spend { .. } => self.client.swap(&inputs, &outputs).await?,
            Purpose::TopUp { operation, quote } => self.request_minting(*operation, quote, outputs).await?,
            Purpose::Pay { quote, .. } => {
                let melted = self.client.melt(quote, &inputs, &outputs).await?;
                return match melted.state() {
                    QuoteState::Paid => self.change(plan, melted.payment_preimage).await,
                    QuoteState::Unpaid => Err(MintError::refused(20004, "the Lightning payment failed").into()),
                    _ => Err(MintError::Pending.into()),
                };
            }
        };
        if self.profile.nuts.contains(&NUT_DLEQ) && signed.values().any(|signature| signature.dleq.is_none()) {
            return Err(MintError::BadReply("a signature lacks its DLEQ proof").into());
        }
        Ok(Issuance { proofs: self.unblind(plan, &signed).await?, payment_preimage: None })
    }

    /// Asks the mint whether the request has been carried out.
    async fn look(&mut self, plan: &Plan) -> Result<BatchProgress, Error> {
        let mut seen = self.look_once(plan).await?;
        if let BatchProgress::NotHappened { outputs_used: true, .. } = seen {
            // The request may have landed between our questions.
            seen = self.look_once(plan).await?;
        }
        Ok(seen)
    }

    /// Inputs before outputs: a mint marks the first as spent no sooner than it stores the second.
    async fn look_once(&mut self, plan: &Plan) -> Result<BatchProgress, Error> {
        let states = self.states(&plan.input_ys()).await?;
        let all_are = |wanted| states.iter().all(|state| *state == wanted);
        let is_consumed = match &plan.purpose {
            Purpose::TopUp { quote, .. } => self.client.mint_quote(quote).await?.may_be_issued(),
            Purpose::Pay { quote, .. } => {
                let melt = self.client.melt_quote(quote).await?;
                return Ok(match melt.state() {
                    QuoteState::Paid => {
                        let mut answer = self.change(plan, melt.payment_preimage).await?;
                        // A mint may mark a payment as made just before it stores the change.
                        if !plan.outputs.is_empty() && answer.proofs.iter().all(Option::is_none) {
                            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                            answer = self.change(plan, answer.payment_preimage).await?;
                        }
                        BatchProgress::Happened(answer)
                    }
                    // Asking for the quote can itself end a failed payment and free its inputs, so they are read again.
                    QuoteState::Unpaid if states.contains(&ProofState::Pending) => {
                        match self.states(&plan.input_ys()).await? {
                            states if states.iter().all(|state| *state != ProofState::Unspent) => {
                                BatchProgress::UnderWay
                            }
                            states => BatchProgress::NotHappened { states, outputs_used: false },
                        }
                    }
                    QuoteState::Unpaid => BatchProgress::NotHappened { states, outputs_used: false },
                    _ => BatchProgress::UnderWay,
                });
            }
            _ if all_are(ProofState::Pending) => return Ok(BatchProgress::UnderWay),
            _ => all_are(ProofState::Spent),
        };
        let signed = self.client.restore(&messages(plan)).await?;
        let is_ours = |output: &super::BlindedOutput| {
            signed.get(&output.blinded).is_some_and(|signature| Some(signature.amount.to_u64()) == output.amount)
        };
        if is_consumed && plan.outputs.iter().all(is_ours) {
            // No payee takes a lock without DLEQ proofs, and NUT-09 does not promise them. A mint that keeps its
            // answers (NUT-19) has them still, and the inputs are spent, so sending it again can do nothing else.
            if plan.outputs.iter().any(|output| output.counter.is_none())
                && signed.values().any(|signature| signature.dleq.is_none())
            {
                match self.send(plan).await {
                    Ok(answer) => return Ok(BatchProgress::Happened(answer)),
                    Err(
                        down @ Error::Mint(
                            MintError::Unreachable(_) | MintError::RateLimited(_) | MintError::Status(502..=504),
                        ),
                    ) => {
                        return Err(down);
                    }
                    Err(_) => {}
                }
            }
            return Ok(BatchProgress::Happened(Issuance {
                proofs: self.unblind(plan, &signed).await?,
                payment_preimage: None,
            }));
        }
        let outputs_used = plan.outputs.iter().any(|output| signed.contains_key(&output.blinded));
        // Nobody else has a locked output's secret. Forgetting one that the mint signed would lose it for good.
        if plan.outputs.iter().any(|output| output.counter.is_none() && signed.contains_key(&output.blinded)) {
            return Ok(BatchProgress::UnderWay);
        }
        Ok(BatchProgress::NotHappened { states, outputs_used })
    }

    /// A payment's change is fetched by its outputs, which works however the payment ended.
    async fn change(&mut self, plan: &Plan, payment_preimage: Option<String>) -> Result<Issuance, Error> {
        let signed = match plan.outputs.is_empty() {
            true => BlindSignatures::new(),
            // The payment is made, so no error here may read as its refusal.
            false => self.client.restore(&messages(plan)).await.map_err(|_| MintError::Pending)?,
        };
        Ok(Issuance { proofs: self.unblind(plan, &signed).await?, payment_preimage })
    }

    async fn unblind(&mut self, plan: &Plan, signed: &BlindSignatures) -> Result<Vec<Option<Proof>>, Error> {
        let keys = self.keys(plan.keyset).await?;
        let proofs = plan
            .outputs
            .iter()
            .map(|output| signed.get(&output.blinded).map(|signature| output.unblind(signature, plan.keyset, &keys)));
        Ok(proofs.map(Option::transpose).collect::<Result<_, _>>()?)
    }
}

impl Batch {
    fn may_still_arrive(&self) -> bool {
        self.unanswered_at.is_some_and(|sent| now() < sent + LONGEST_DELAY)
    }
}

fn messages(plan: &Plan) -> Vec<BlindedMessage> {
    plan.outputs.iter().map(|output| output.message(plan.keyset)).collect()
}
