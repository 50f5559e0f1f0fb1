//! Swaps one group of queued proofs, splitting it until each one that the mint refuses is alone.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use cashu::{CurrencyUnit, Id, Proof, State as ProofState, SwapRequest};
use rand::seq::SliceRandom;

use super::loss::Loss;
use super::when::{Trigger, Waiting, should_swap};
use crate::batch::{Batch, Member, Output, Plan, Purpose, Settled};
use crate::coins::Coin;
use crate::fees::{input_fee, split, total};
use crate::mint::{Mint, OutputKeyset, Verdict};
use crate::store::{Db, Fingerprint, Incoming};
use crate::{DeferredReason, Error, MintError, OperationId, now};

const BUSY_PAUSE: Duration = Duration::from_millis(250);
/// The whole, the whole again, and both halves. When all of those are refused, it is the mint and not a proof.
const MAX_VAGUE_REFUSALS: usize = 4;
/// Finding one forged proof takes several refused swaps. After this many, a token's other unproven ones go with them.
const MAX_FORGERIES_PER_TOKEN: usize = 3;

pub struct Candidate {
    pub fingerprint: Fingerprint,
    pub incoming: Incoming,
    pub keyset: Id,
    pub ppk: u64,
    /// At the start of the round. A swap may since have moved the proof to another.
    pub operation: OperationId,
    pub since: u64,
    pub deadline: Option<u64>,
    pub is_patient: bool,
    pub is_fresh: bool,
}

pub struct Group {
    pub unit: CurrencyUnit,
    pub candidates: Vec<Candidate>,
    pub is_alone: bool,
    pub skips_state_check: bool,
}

/// One pass over a mint's queue.
pub struct Round<'m, 'w> {
    pub mint: &'m mut Mint<'w>,
    pub trigger: Trigger,
    /// The keysets have changed, so what is left has to be sorted anew.
    is_stale: bool,
    /// Some proof was left out because another has the same secret.
    pub has_twins: bool,
    forgeries: HashMap<OperationId, usize>,
    /// Why each proof is still queued, should it be at the end.
    reasons: HashMap<Fingerprint, (DeferredReason, Option<String>)>,
}

fn value(part: &[Candidate]) -> u64 {
    total(part.iter().map(|candidate| candidate.incoming.proof.amount.to_u64()))
}

fn fee(part: &[Candidate], carrier: Option<&Coin>) -> u64 {
    input_fee(part.iter().map(|candidate| candidate.ppk).chain(carrier.map(|coin| coin.ppk)))
}

impl<'m, 'w> Round<'m, 'w> {
    pub fn new(mint: &'m mut Mint<'w>, trigger: Trigger) -> Self {
        Self { mint, trigger, is_stale: false, has_twins: false, forgeries: HashMap::new(), reasons: HashMap::new() }
    }

    pub fn stays(&mut self, proof: Fingerprint, reason: DeferredReason, cause: Option<String>) {
        self.reasons.insert(proof, (reason, cause));
    }

    /// Stores the reasons, and says whether another round is needed. After an `error`, dust is not why anything stayed.
    pub fn finish(self, error: Option<&Error>) -> Result<bool, Error> {
        self.mint.wallet.store.write(|db| {
            let mut by_operation = BTreeMap::new();
            for (proof, why) in self.reasons {
                let why = match (why, error) {
                    ((DeferredReason::Dust, _), Some(error)) => {
                        (DeferredReason::MintUnreachable, Some(error.to_string()))
                    }
                    (why, _) => why,
                };
                if let Some(id) = db.holder_of(proof)? {
                    let kept = by_operation.entry(id).or_insert(why.clone());
                    if kept.0 == DeferredReason::Dust {
                        *kept = why;
                    }
                }
            }
            by_operation.into_iter().try_for_each(|(id, (reason, cause))| db.defer(id, reason, cause))
        })?;
        Ok(self.is_stale || self.has_twins)
    }

    /// Fails only if the mint is out of reach, so that one group's trouble holds up no other.
    pub async fn settle(&mut self, group: Group) -> Result<(), Error> {
        let proofs: Vec<_> = group.candidates.iter().map(|candidate| candidate.fingerprint).collect();
        match self.try_group(group).await {
            Err(error @ (Error::Storage(_) | Error::Mint(MintError::Unreachable(_) | MintError::Status(429)))) => {
                return Err(error);
            }
            Err(error) => proofs
                .into_iter()
                .for_each(|proof| self.stays(proof, DeferredReason::MintUnreachable, Some(error.to_string()))),
            Ok(()) => {}
        }
        Ok(())
    }

    async fn try_group(&mut self, group: Group) -> Result<(), Error> {
        let Group { unit, mut candidates, is_alone, skips_state_check } = group;
        if self.is_stale || !self.is_worth_swapping(&candidates) {
            return Ok(());
        }
        if !skips_state_check {
            let states =
                self.mint.states(&candidates.iter().map(|candidate| candidate.incoming.y).collect::<Vec<_>>()).await?;
            candidates = self.keep_unspent(candidates, &states)?;
            if !self.is_worth_swapping(&candidates) {
                return Ok(());
            }
        }
        let keyset = self.mint.output_keyset(&unit, now()).await?;
        let mut parts = VecDeque::new();
        while !candidates.is_empty() {
            let rest = candidates.split_off(candidates.len().min(self.mint.profile.max_array_length));
            parts.push_back((std::mem::replace(&mut candidates, rest), false));
        }
        self.swap_parts(parts, &keyset, is_alone).await
    }

    fn is_worth_swapping(&self, candidates: &[Candidate]) -> bool {
        let waiting = |proofs: &[Candidate]| Waiting {
            amount: value(proofs),
            ppks: proofs.iter().map(|proof| proof.ppk).collect(),
            since: proofs[0].since,
            deadline: proofs.iter().filter_map(|proof| proof.deadline).min(),
            is_patient: proofs[0].is_patient,
        };
        should_swap(
            &candidates.chunk_by(|a, b| a.operation == b.operation).map(waiting).collect::<Vec<_>>(),
            self.trigger,
            now(),
        )
    }

    /// Spent proofs end for good, and pending ones sit the round out.
    fn keep_unspent(&mut self, candidates: Vec<Candidate>, states: &[ProofState]) -> Result<Vec<Candidate>, Error> {
        let (mut unspent, mut spent) = (Vec::new(), Vec::new());
        for (candidate, state) in candidates.into_iter().zip(states) {
            match state {
                ProofState::Unspent => unspent.push(candidate),
                ProofState::Spent => spent.push(candidate.fingerprint),
                _ => self.stays(candidate.fingerprint, DeferredReason::ProofsPending, None),
            }
        }
        if !spent.is_empty() {
            self.mint.wallet.store.write(|db| db.drop_from_queue(&spent, Loss::Spent))?;
        }
        Ok(unspent)
    }

    /// Each part comes with whether it was split off a refused one.
    async fn swap_parts(
        &mut self,
        mut parts: VecDeque<(Vec<Candidate>, bool)>,
        keyset: &OutputKeyset,
        is_alone: bool,
    ) -> Result<(), Error> {
        let (mut vague_refusals, mut has_restored) = (0, false);
        while let Some((part, is_suspect)) = parts.pop_front() {
            let part = self.without_hopeless(part)?;
            let is_one_token = part.iter().all(|candidate| candidate.operation == part[0].operation);
            let refusal = match self.mint.wallet.store.write(|db| self.open(db, &part, keyset, is_suspect && !is_alone))
            {
                Ok(None) => continue,
                Ok(Some(batch)) => match self.mint.run(&batch).await? {
                    Settled::Abandoned(refusal) => refusal,
                    Settled::Committed => {
                        vague_refusals = 0;
                        continue;
                    }
                },
                Err(Error::TooManyProofs) if part.len() > 1 => {
                    parts.extend(halves(part).map(|half| (half, is_suspect)));
                    continue;
                }
                Err(other) => return Err(other),
            };

            let (verdict, cause) = (refusal.error.verdict(), Some(refusal.error.to_string()));
            let has_unproven = part.iter().any(|candidate| !candidate.incoming.is_genuine);
            let may_hold_a_forgery = verdict == Verdict::Forged && has_unproven;
            match verdict {
                _ if refusal.inputs_changed() => {
                    parts.push_front((self.keep_unspent(part, &refusal.states)?, is_suspect))
                }
                _ if refusal.outputs_used && !std::mem::replace(&mut has_restored, true) => {
                    self.mint.restore_keyset(&keyset.info).await?;
                    parts.push_front((part, is_suspect));
                }
                _ if refusal.outputs_used || verdict == Verdict::NotTaken => return Err(refusal.error.into()),
                _ if refusal.error.is_too_many() && part.len() > 1 => {
                    parts.extend(halves(part).map(|half| (half, is_suspect)))
                }
                Verdict::Vague | Verdict::Final if !is_suspect && self.mint.refresh().await? => {
                    self.is_stale = true;
                    break;
                }
                Verdict::Vague => {
                    vague_refusals += 1;
                    match vague_refusals {
                        1 => {
                            tokio::time::sleep(BUSY_PAUSE).await;
                            parts.push_front((part, is_suspect));
                        }
                        MAX_VAGUE_REFUSALS => return Err(refusal.error.into()),
                        _ if is_one_token => part.iter().for_each(|one| {
                            self.stays(one.fingerprint, DeferredReason::MintUnreachable, cause.clone())
                        }),
                        _ => parts.extend(halves(part).map(|half| (half, true))),
                    }
                }
                _ if may_hold_a_forgery && part.len() == 1 => {
                    *self.forgeries.entry(part[0].operation).or_default() += 1;
                    self.mint.wallet.store.write(|db| db.drop_from_queue(&[part[0].fingerprint], Loss::Forged))?;
                }
                // Depth first, so that a mint's rate limit cannot end every round before anything is found.
                _ if may_hold_a_forgery || !is_one_token => {
                    halves(part).into_iter().rev().for_each(|half| parts.push_front((half, true)))
                }
                // A proof with a good DLEQ proof is never thrown away on the mint's word.
                _ => part.iter().for_each(|one| self.stays(one.fingerprint, DeferredReason::Refused, cause.clone())),
            }
        }
        Ok(())
    }

    fn without_hopeless(&self, mut part: Vec<Candidate>) -> Result<Vec<Candidate>, Error> {
        let is_hopeless = |one: &mut Candidate| {
            !one.incoming.is_genuine && self.forgeries.get(&one.operation) >= Some(&MAX_FORGERIES_PER_TOKEN)
        };
        let hopeless: Vec<_> = part.extract_if(.., is_hopeless).map(|one| one.fingerprint).collect();
        if !hopeless.is_empty() {
            self.mint.wallet.store.write(|db| db.drop_from_queue(&hopeless, Loss::Forged))?;
        }
        Ok(part)
    }

    /// `None` if the part is worth no more than its fee. With `may_be_carried`, such a part is swapped along with a
    /// proof of our own, which is the only way to tell good dust from the forged dust next to it.
    fn open(
        &self,
        db: &Db,
        part: &[Candidate],
        keyset: &OutputKeyset,
        may_be_carried: bool,
    ) -> Result<Option<Batch>, Error> {
        let (wallet, unit) = (self.mint.wallet, &keyset.info.unit);
        let mut carrier = None;
        if value(part) <= fee(part, None) {
            let coins = if may_be_carried && !part.is_empty() {
                db.coins(&self.mint.url, unit, &self.mint.profile)?
            } else {
                Vec::new()
            };
            carrier = coins
                .into_iter()
                .map(|(coin, _)| coin)
                .filter(|coin| fee(part, Some(coin)) <= value(part))
                .min_by_key(|coin| coin.amount);
            if carrier.is_none() {
                return Ok(None);
            }
        }
        let fee = fee(part, carrier.as_ref());
        let amount = value(part).saturating_add(carrier.map_or(0, |coin| coin.amount)) - fee;
        let amounts =
            split(amount, &keyset.denominations, self.mint.profile.max_array_length).ok_or(Error::TooManyProofs)?;
        let outputs = Output::reserve(db, &wallet.seed, keyset.info.id, amounts, None)?;

        let mut members = BTreeMap::new();
        for candidate in part {
            let operation = db.holder_of(candidate.fingerprint)?.unwrap_or(candidate.operation);
            let member = members.entry(operation).or_insert(Member { operation, amount: 0, proofs: Vec::new() });
            member.amount += candidate.incoming.proof.amount.to_u64();
            member.proofs.push(candidate.fingerprint);
        }
        let mut inputs = self.signed_inputs(part, &outputs, keyset.info.id)?;
        inputs.extend(db.proofs_of(carrier.as_slice())?);
        let plan = Plan {
            purpose: Purpose::Receive(members.into_values().collect()),
            unit: unit.clone(),
            inputs,
            keyset: keyset.info.id,
            outputs,
            fee,
        };
        db.open_batch(&self.mint.url, plan).map(Some)
    }

    fn signed_inputs(&self, part: &[Candidate], outputs: &[Output], keyset: Id) -> Result<Vec<Proof>, Error> {
        let mut inputs: Vec<_> =
            part.iter().map(|one| Proof { dleq: None, ..one.incoming.proof.into_proof(&one.keyset) }).collect();
        if !part.iter().any(|one| one.incoming.needs_our_signature) {
            return Ok(inputs);
        }
        let key = self.mint.wallet.seed.account_key(0);
        if cashu::nut11::enforce_sig_flag(inputs.clone()).sig_flag == cashu::SigFlag::SigAll {
            let mut request = SwapRequest::new(inputs, outputs.iter().map(|output| output.message(keyset)).collect());
            request.sign_sig_all(key).map_err(|_| Error::MissingKey)?;
            return Ok(request.inputs().clone());
        }
        for (input, _) in inputs.iter_mut().zip(part).filter(|(_, one)| one.incoming.needs_our_signature) {
            input.sign_p2pk(key.clone()).map_err(|_| Error::MissingKey)?;
        }
        Ok(inputs)
    }
}

/// Parts the likely good from the rest where it can, so that a fresh token never waits on the queue, and else cuts
/// between tokens at random, so that no two bad ones can keep the good ones between them for ever.
fn halves(part: Vec<Candidate>) -> [Vec<Candidate>; 2] {
    let mut tokens: Vec<_> = part.iter().map(|candidate| candidate.operation).collect();
    tokens.dedup();
    let count = |test: fn(&Candidate) -> bool| part.iter().filter(|candidate| test(candidate)).count();
    let tests: [fn(&Candidate) -> bool; 2] = [|one| one.incoming.is_genuine, |one| one.is_fresh];
    let (first, second) = match tests.into_iter().find(|test| (1..part.len()).contains(&count(*test))) {
        Some(test) => part.into_iter().partition(test),
        None if tokens.len() > 1 => {
            let half = tokens.len() / 2;
            let chosen: std::collections::HashSet<_> = tokens.choose_multiple(&mut rand::thread_rng(), half).collect();
            part.into_iter().partition(|candidate| chosen.contains(&candidate.operation))
        }
        None => {
            let mut first = part;
            let second = first.split_off(first.len() / 2);
            (first, second)
        }
    };
    [first, second]
}
