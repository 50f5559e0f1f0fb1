//! Sends a batch and finds out what became of it. Unknown is not failed: after any doubt the mint is asked.

use std::time::Duration;

use cashu::{Proof, State as ProofState};

use super::{Batch, BlindedOutput, Plan, PlanUsage, Purpose, Settled, ys_of};
use crate::fees::input_fee;
use crate::mint::{BlindSignatures, ErrorClass, Mint, QuoteState};
use crate::{Error, MintError, Result, State};

/// No copy of a request is still on its way after this many seconds.
const LONGEST_DELAY: u64 = 10 * 60;
pub const NUT_DLEQ: u8 = 12;

/// What a request that the mint carried out has brought.
pub(super) struct Issuance {
    /// For each output in order, its proof if the mint signed it.
    pub proofs: Vec<Option<Proof>>,
    pub payment_preimage: Option<String>,
}

/// How far the mint has come with a request.
enum BatchProgress {
    Done(Issuance),
    UnderWay,
    NotDone(PlanUsage),
}

impl Mint<'_> {
    /// Sends a batch that was just opened, or goes on with one that an earlier call left open. An error leaves it open.
    pub async fn run(&mut self, batch: &Batch) -> Result<Settled> {
        let settled = match batch.unanswered_at {
            None => self.send_then_ask(batch).await,
            Some(_) => self.ask_then_send(batch).await,
        };
        if let Err(Error::Mint(error)) = &settled {
            self.note_delay(batch, error)?;
        }
        settled
    }

    async fn ask_then_send(&mut self, batch: &Batch) -> Result<Settled> {
        let usage = match self.progress(&batch.plan).await? {
            BatchProgress::Done(issuance) => return self.commit(batch, issuance),
            BatchProgress::UnderWay => return Err(MintError::Pending.into()),
            BatchProgress::NotDone(usage) => usage,
        };
        if let Some(obstacle) = self.obstacle_to_resending(batch, &usage).await? {
            return self.abandon(batch, MintError::refused(0, obstacle), usage);
        }
        self.store.write(|db| db.set_unanswered_at(batch.id, self.store.now()))?;
        self.send_then_ask(batch).await
    }

    async fn obstacle_to_resending(&mut self, batch: &Batch, usage: &PlanUsage) -> Result<Option<&'static str>> {
        let plan = &batch.plan;
        if usage.is_used_elsewhere() {
            return Ok(Some("its proofs were used elsewhere"));
        }
        if let Purpose::Pay { operation, .. } = plan.purpose {
            // A payment that the mint tried, or that its owner has long thought dead, must not go out again.
            let was_tried = self.wallet.operation(operation)?.state == State::Pending;
            if was_tried || !self.may_still_arrive(batch) {
                return Ok(Some("the invoice was not paid"));
            }
        }
        self.refresh().await?;
        let input_keysets = plan.inputs.iter().filter_map(|proof| self.profile.keyset(proof.keyset_id));
        let is_stale = input_fee(input_keysets.map(|keyset| keyset.input_fee_ppk)) != plan.fee
            || self.profile.keyset(plan.keyset).is_none_or(|keyset| !keyset.active);
        let is_melt = matches!(plan.purpose, Purpose::Pay { .. });
        Ok((is_stale && !is_melt).then_some("its keysets have changed"))
    }

    async fn send_then_ask(&mut self, batch: &Batch) -> Result<Settled> {
        let error = match self.send(&batch.plan).await {
            Ok(issuance) => return self.commit(batch, issuance),
            Err(Error::Mint(error)) => error,
            Err(other) => return Err(other),
        };
        let class = error.class();
        let is_clear = class != ErrorClass::Unknown;
        match batch.unanswered_at {
            // This copy is accounted for, so only the earlier one may yet arrive.
            Some(earlier) if is_clear => self.store.write(|db| db.set_unanswered_at(batch.id, earlier))?,
            None if class == ErrorClass::NotTaken => return self.abandon(batch, error, PlanUsage::default()),
            _ => {}
        }

        let is_no_copy_under_way = is_clear && batch.unanswered_at.is_none();
        let mut usage = match self.progress(&batch.plan).await {
            Ok(BatchProgress::Done(issuance)) => return self.commit(batch, issuance),
            Ok(BatchProgress::NotDone(usage)) => usage,
            // It is someone else who is spending the inputs.
            Ok(BatchProgress::UnderWay)
                if is_no_copy_under_way && matches!(batch.plan.purpose, Purpose::Receive(_)) =>
            {
                PlanUsage { inputs: vec![ProofState::Pending; batch.plan.inputs.len()], outputs_used: false }
            }
            Ok(BatchProgress::UnderWay) => return Err(MintError::Pending.into()),
            Err(_) => return Err(error.into()),
        };
        usage.outputs_used |= class == ErrorClass::OutputsUsed;
        let is_final = match class {
            ErrorClass::Unknown | ErrorClass::NotTaken => false,
            ErrorClass::Vague => !self.may_still_arrive(batch),
            ErrorClass::Final | ErrorClass::Forged | ErrorClass::OutputsUsed => true,
        };
        if is_final || usage.is_used_elsewhere() { self.abandon(batch, error, usage) } else { Err(error.into()) }
    }

    fn may_still_arrive(&self, batch: &Batch) -> bool {
        batch.unanswered_at.is_some_and(|sent| self.store.now() < sent + LONGEST_DELAY)
    }

    async fn send(&mut self, plan: &Plan) -> Result<Issuance> {
        // A DLEQ proof holds the blinding factor, which would let the mint link the proof to its issue.
        let inputs: Vec<_> = plan.inputs.iter().map(|proof| Proof { dleq: None, ..proof.clone() }).collect();
        let signed = match &plan.purpose {
            Purpose::Receive(_) | Purpose::Spend { .. } => self.client.swap(&inputs, &plan.messages()).await?,
            Purpose::TopUp { operation, quote } => self.request_minting(*operation, quote, plan).await?,
            Purpose::Pay { quote, .. } => {
                let melted = self.client.melt(quote, &inputs, &plan.messages()).await?;
                return match melted.state() {
                    QuoteState::Paid => self.fetch_change(plan, melted.payment_preimage).await,
                    QuoteState::Unpaid => Err(MintError::refused(20004, "the Lightning payment failed").into()),
                    _ => Err(MintError::Pending.into()),
                };
            }
        };
        if self.profile.nuts.contains(&NUT_DLEQ) && lacks_dleq(&signed) {
            return Err(MintError::BadReply("a signature lacks its DLEQ proof").into());
        }
        self.unblind(plan, &signed).await
    }

    /// Asks the mint whether the request has been carried out.
    async fn progress(&mut self, plan: &Plan) -> Result<BatchProgress> {
        match self.ask_once(plan).await? {
            // The request may have landed between our questions.
            BatchProgress::NotDone(usage) if usage.outputs_used => self.ask_once(plan).await,
            progress => Ok(progress),
        }
    }

    /// Asks about inputs before outputs: a mint marks the first as spent no sooner than it stores the second.
    async fn ask_once(&mut self, plan: &Plan) -> Result<BatchProgress> {
        let inputs = self.states(&ys_of(&plan.inputs)).await?;
        let all_are = |wanted| inputs.iter().all(|state| *state == wanted);
        let is_consumed = match &plan.purpose {
            Purpose::TopUp { quote, .. } => self.client.mint_quote(quote).await?.may_be_issued(),
            Purpose::Pay { quote, .. } => return self.ask_about_payment(plan, quote, inputs).await,
            _ if all_are(ProofState::Pending) => return Ok(BatchProgress::UnderWay),
            _ => all_are(ProofState::Spent),
        };
        let signed = self.client.restore(&plan.messages()).await?;
        let is_signed = |output: &BlindedOutput| signed.contains_key(&output.blinded);
        let is_signed_as_asked = |output: &BlindedOutput| {
            signed.get(&output.blinded).is_some_and(|signature| Some(signature.amount.to_u64()) == output.amount)
        };
        if is_consumed && plan.outputs.iter().all(is_signed_as_asked) {
            return self.issuance_of_restored(plan, &signed).await.map(BatchProgress::Done);
        }
        // Nobody else has a locked output's secret. Forgetting one that the mint signed would lose it for good.
        if plan.outputs.iter().any(|output| output.is_locked() && is_signed(output)) {
            return Ok(BatchProgress::UnderWay);
        }
        Ok(BatchProgress::NotDone(PlanUsage { inputs, outputs_used: plan.outputs.iter().any(is_signed) }))
    }

    async fn issuance_of_restored(&mut self, plan: &Plan, signed: &BlindSignatures) -> Result<Issuance> {
        use MintError::{RateLimited, Status, Unreachable};
        // No payee takes a lock without DLEQ proofs, and NUT-09 does not promise them. A mint that keeps its replies
        // (NUT-19) has them still, and the inputs are spent, so sending the request again can do nothing else.
        if plan.outputs.iter().any(BlindedOutput::is_locked) && lacks_dleq(signed) {
            match self.send(plan).await {
                Ok(issuance) => return Ok(issuance),
                Err(down @ Error::Mint(Unreachable(_) | RateLimited(_) | Status(502..=504))) => return Err(down),
                Err(_) => {}
            }
        }
        self.unblind(plan, signed).await
    }

    async fn ask_about_payment(
        &mut self,
        plan: &Plan,
        quote: &str,
        mut inputs: Vec<ProofState>,
    ) -> Result<BatchProgress> {
        let melt = self.client.melt_quote(quote).await?;
        if melt.state() == QuoteState::Paid {
            let mut issuance = self.fetch_change(plan, melt.payment_preimage).await?;
            // A mint may mark a payment as made just before it stores the change.
            if !plan.outputs.is_empty() && issuance.proofs.iter().all(Option::is_none) {
                tokio::time::sleep(Duration::from_secs(1)).await;
                issuance = self.fetch_change(plan, issuance.payment_preimage).await?;
            }
            return Ok(BatchProgress::Done(issuance));
        }
        if melt.state() != QuoteState::Unpaid {
            return Ok(BatchProgress::UnderWay);
        }
        // Asking for the melt quote can itself end a failed payment and free its inputs, so they are read again.
        if inputs.contains(&ProofState::Pending) {
            inputs = self.states(&ys_of(&plan.inputs)).await?;
            if !inputs.contains(&ProofState::Unspent) {
                return Ok(BatchProgress::UnderWay);
            }
        }
        // A mint also refuses a payment whose blank outputs it has signed before, for a copy of this home.
        let outputs_used = !plan.outputs.is_empty() && !self.client.restore(&plan.messages()).await?.is_empty();
        Ok(BatchProgress::NotDone(PlanUsage { inputs, outputs_used }))
    }

    /// Fetches a payment's change by its outputs, which works however the payment ended.
    async fn fetch_change(&mut self, plan: &Plan, payment_preimage: Option<String>) -> Result<Issuance> {
        let mut signed = BlindSignatures::new();
        if !plan.outputs.is_empty() {
            // The payment is made, so no error here may read as if the mint had refused it.
            signed = self.client.restore(&plan.messages()).await.map_err(|_| MintError::Pending)?;
        }
        Ok(Issuance { payment_preimage, ..self.unblind(plan, &signed).await? })
    }

    async fn unblind(&mut self, plan: &Plan, signed: &BlindSignatures) -> Result<Issuance> {
        let keys = self.keys(plan.keyset).await?;
        let mut proofs = Vec::new();
        for output in &plan.outputs {
            let signature = signed.get(&output.blinded);
            proofs.push(signature.map(|signature| output.unblind(signature, plan.keyset, &keys)).transpose()?);
        }
        Ok(Issuance { proofs, payment_preimage: None })
    }
}

fn lacks_dleq(signed: &BlindSignatures) -> bool {
    signed.values().any(|signature| signature.dleq.is_none())
}
