//! Swaps one group of queued proofs, splitting it until each one that the mint refuses is alone.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use rand::seq::SliceRandom;

use super::deferral::Loss;
use super::pass::{Candidate, QueuePass};
use super::witness::{self, WitnessForm};
use crate::batch::{Batch, BatchFailure, BlindedOutput, Participant, Plan, Purpose, Settled};
use crate::coins::{self, Coin};
use crate::fees::{input_fee, split, total};
use crate::mint::{ErrorClass, OutputKeyset};
use crate::store::{Db, Fingerprint, Holding};
use crate::{DeferredReason, Error, Operation, OperationId};

const BUSY_PAUSE: Duration = Duration::from_millis(250);
/// The whole, the whole again, and both halves. When all of those are refused, it is the mint and not a proof.
const MAX_VAGUE_REFUSALS: usize = 4;
/// Finding one forged proof takes several refused swaps. After this many, a token's other unproven ones go with them.
const MAX_FORGERIES_PER_TOKEN: usize = 3;
/// Once the wallet holds more proofs than this at a mint, its surplus ones ride along in the swaps that bring more.
const PILE: usize = 100;

/// Proofs that are offered to the mint together.
struct Chunk {
    candidates: Vec<Candidate>,
    origin: ChunkOrigin,
    form: WitnessForm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ChunkOrigin {
    /// A group, or as much of it as fits into a request.
    Whole,
    /// It was split off a part that the mint refused.
    Refused,
    /// It was split off a part in which the mint found a forgery.
    Forgery,
}

/// How a part is put to the mint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SwapKind {
    Swap,
    /// A swap that leaves the fee unpaid, for dust that is not worth one. It costs nothing, and the mint's refusal says
    /// whether the dust is forged.
    Probe,
}

/// The swaps of one group.
pub struct GroupSwap<'r, 'm, 'w> {
    round: &'r mut QueuePass<'m, 'w>,
    keyset: OutputKeyset,
    /// The group is one operation that shares a swap with nothing else.
    is_alone: bool,
    parts: VecDeque<Chunk>,
    vague_refusals: usize,
    has_restored: bool,
    forgeries: HashMap<OperationId, usize>,
    /// The mint's words when it refused a part, for as long as no proof has been found to be the cause.
    unexplained_refusal: Option<String>,
    /// Dust that was split off a refused part, and is not worth a swap of its own.
    left_over: Vec<Fingerprint>,
}

impl Chunk {
    fn new(candidates: Vec<Candidate>, origin: ChunkOrigin) -> Self {
        Self { candidates, origin, form: WitnessForm::Likelier }
    }

    fn value(&self) -> u64 {
        total(self.candidates.iter().map(|candidate| candidate.incoming.proof.amount.to_u64()))
    }

    fn ppks(&self) -> Vec<u64> {
        self.candidates.iter().map(|candidate| candidate.ppk).collect()
    }

    fn has_unproven(&self) -> bool {
        self.candidates.iter().any(|candidate| !candidate.incoming.is_genuine)
    }

    fn is_one_token(&self) -> bool {
        self.candidates.iter().all(|candidate| candidate.operation == self.candidates[0].operation)
    }

    fn halves(self, origin: ChunkOrigin) -> [Self; 2] {
        halves(self.candidates).map(|half| Self::new(half, origin))
    }
}

impl<'r, 'm, 'w> GroupSwap<'r, 'm, 'w> {
    pub fn new(
        round: &'r mut QueuePass<'m, 'w>,
        mut candidates: Vec<Candidate>,
        keyset: OutputKeyset,
        is_alone: bool,
    ) -> Self {
        let mut parts = VecDeque::new();
        while !candidates.is_empty() {
            let rest = candidates.split_off(candidates.len().min(round.mint.profile.max_array_length));
            parts.push_back(Chunk::new(std::mem::replace(&mut candidates, rest), ChunkOrigin::Whole));
        }
        Self {
            round,
            keyset,
            is_alone,
            parts,
            vague_refusals: 0,
            has_restored: false,
            forgeries: HashMap::new(),
            unexplained_refusal: None,
            left_over: Vec::new(),
        }
    }

    pub async fn run(mut self) -> Result<(), Error> {
        while !self.round.is_stale
            && let Some(part) = self.parts.pop_front()
        {
            self.try_part(part).await?;
        }
        // The cause is among the dust, which would otherwise spoil every swap that it rides along with.
        if let Some(cause) = self.unexplained_refusal {
            for proof in self.left_over {
                self.round.stays(proof, DeferredReason::Refused, Some(cause.clone()));
            }
        }
        Ok(())
    }

    async fn try_part(&mut self, mut part: Chunk) -> Result<(), Error> {
        self.drop_hopeless(&mut part)?;
        let Some(offer) = self.offer_for(&part) else {
            self.leave_over(&part);
            return Ok(());
        };
        let batch = match self.round.mint.wallet.store.write_spending(|db| self.open(db, &part, offer)) {
            Err(Error::TooManyProofs) if part.candidates.len() > 1 => {
                let origin = part.origin;
                self.parts.extend(part.halves(origin));
                return Ok(());
            }
            opened => opened?,
        };
        match self.round.mint.run(&batch).await? {
            Settled::Committed => self.vague_refusals = 0,
            Settled::Abandoned(refusal) => {
                let had_riders = batch.plan.inputs.len() > part.candidates.len();
                self.on_refusal(part, offer, refusal, had_riders).await?;
            }
        }
        Ok(())
    }

    fn offer_for(&self, part: &Chunk) -> Option<SwapKind> {
        match part.origin {
            ChunkOrigin::Whole => (part.value() > input_fee(part.ppks())).then_some(SwapKind::Swap),
            // Splitting must not make dust pay a fee that it would not have paid in good company.
            _ if self.round.is_worth_swapping(&part.candidates) => Some(SwapKind::Swap),
            ChunkOrigin::Forgery if part.has_unproven() => Some(SwapKind::Probe),
            ChunkOrigin::Forgery | ChunkOrigin::Refused => None,
        }
    }

    fn leave_over(&mut self, part: &Chunk) {
        let may_be_the_cause = match part.origin {
            ChunkOrigin::Whole => false,
            ChunkOrigin::Refused => true,
            ChunkOrigin::Forgery => part.has_unproven(),
        };
        if may_be_the_cause {
            self.left_over.extend(part.candidates.iter().map(|candidate| candidate.fingerprint));
        }
    }

    /// Decides what to offer next, now that the mint has refused this part.
    async fn on_refusal(
        &mut self,
        part: Chunk,
        offer: SwapKind,
        refusal: BatchFailure,
        had_riders: bool,
    ) -> Result<(), Error> {
        let class = refusal.error.class();
        let cause = refusal.error.to_string();
        let origin = part.origin;
        let is_refused_outright = matches!(class, ErrorClass::Vague | ErrorClass::Final);
        if refusal.inputs_changed() {
            // A rider that is spent means that another wallet has our seed, so the next riders may be spent too.
            if refusal.states.iter().skip(part.candidates.len()).any(|state| *state != cashu::State::Unspent) {
                self.round.mint.check_own_proofs(Holding::Spendable).await?;
            }
            let candidates = self.round.keep_unspent(part.candidates, &refusal.states)?;
            self.parts.push_front(Chunk { candidates, ..part });
        } else if refusal.outputs_used && !self.has_restored {
            self.has_restored = true;
            self.round.mint.restore_keyset(&self.keyset.info).await?;
            self.parts.push_front(part);
        } else if refusal.outputs_used || class == ErrorClass::NotTaken {
            return Err(refusal.error.into());
        } else if refusal.error.is_too_many() && part.candidates.len() > 1 {
            self.parts.extend(part.halves(origin));
        } else if offer == SwapKind::Probe && class != ErrorClass::Forged {
            self.leave_over(&part);
        } else if is_refused_outright && origin == ChunkOrigin::Whole && self.round.mint.refresh().await? {
            self.round.is_stale = true;
        } else if class == ErrorClass::Final
            && part.form == WitnessForm::Likelier
            && witness::has_two_forms(&part.candidates)
        {
            self.parts.push_front(Chunk { form: WitnessForm::Other, ..part });
        } else if class == ErrorClass::Vague {
            self.on_vague_refusal(part, refusal).await?;
        } else if had_riders {
            // One of our own proofs may have been the cause.
            self.parts.push_front(Chunk::new(part.candidates, ChunkOrigin::Refused));
        } else {
            self.find_the_cause(part, class, cause)?;
        }
        Ok(())
    }

    /// A busy mint refuses anything for a moment, so the part is tried again before it is suspected.
    async fn on_vague_refusal(&mut self, part: Chunk, refusal: BatchFailure) -> Result<(), Error> {
        self.vague_refusals += 1;
        match self.vague_refusals {
            1 => {
                tokio::time::sleep(BUSY_PAUSE).await;
                self.parts.push_front(part);
            }
            MAX_VAGUE_REFUSALS => {
                self.put_off(&part)?;
                return Err(refusal.error.into());
            }
            _ if part.is_one_token() => {
                self.put_off(&part)?;
                self.set_aside(&part, DeferredReason::MintUnreachable, &refusal.error.to_string());
            }
            _ => self.parts.extend(part.halves(ChunkOrigin::Refused)),
        }
        Ok(())
    }

    fn find_the_cause(&mut self, part: Chunk, class: ErrorClass, cause: String) -> Result<(), Error> {
        let may_hold_a_forgery = class == ErrorClass::Forged && part.has_unproven();
        if may_hold_a_forgery && let [forged] = &part.candidates[..] {
            self.unexplained_refusal = None;
            *self.forgeries.entry(forged.operation).or_default() += 1;
            return self.round.mint.wallet.store.write(|db| db.drop_from_queue(&[forged.fingerprint], Loss::Forged));
        }
        if !may_hold_a_forgery && part.is_one_token() {
            // A proof with a good DLEQ proof is never thrown away on the mint's word.
            self.unexplained_refusal = None;
            self.set_aside(&part, DeferredReason::Refused, &cause);
            return Ok(());
        }
        self.unexplained_refusal = Some(cause);
        // Depth first, so that a mint's rate limit cannot end every round before anything is found.
        let [first, second] = part.halves(if may_hold_a_forgery { ChunkOrigin::Forgery } else { ChunkOrigin::Refused });
        self.parts.push_front(second);
        self.parts.push_front(first);
        Ok(())
    }

    /// A token that the mint chokes on would otherwise use up the rate limit, one timer's swap after another.
    fn put_off(&self, part: &Chunk) -> Result<(), Error> {
        let operations: HashSet<_> = part.candidates.iter().map(|candidate| candidate.operation).collect();
        let store = &self.round.mint.wallet.store;
        store
            .write(|db| operations.into_iter().try_for_each(|id| db.change_operation(id, Operation::put_off).map(drop)))
    }

    fn set_aside(&mut self, part: &Chunk, reason: DeferredReason, cause: &str) {
        for candidate in &part.candidates {
            self.round.stays(candidate.fingerprint, reason, Some(cause.to_owned()));
        }
    }

    /// Drops the unproven proofs of tokens in which enough forgeries have been found.
    fn drop_hopeless(&mut self, part: &mut Chunk) -> Result<(), Error> {
        let is_hopeless = |one: &mut Candidate| {
            !one.incoming.is_genuine && self.forgeries.get(&one.operation) >= Some(&MAX_FORGERIES_PER_TOKEN)
        };
        let hopeless: Vec<_> = part.candidates.extract_if(.., is_hopeless).map(|one| one.fingerprint).collect();
        if !hopeless.is_empty() {
            self.round.mint.wallet.store.write(|db| db.drop_from_queue(&hopeless, Loss::Forged))?;
        }
        Ok(())
    }

    /// Stores the request for one part.
    fn open(&self, db: &Db, part: &Chunk, offer: SwapKind) -> Result<Batch, Error> {
        let mint = &self.round.mint;
        let keyset = &self.keyset.info;
        let riders = self.riders(db, part)?;
        let fee = if offer == SwapKind::Swap { input_fee(part.ppks()) } else { 0 };
        let amount = part.value().saturating_add(coins::value(&riders)) - fee;
        let amounts =
            split(amount, &self.keyset.denominations, mint.profile.max_array_length).ok_or(Error::TooManyProofs)?;
        let outputs = BlindedOutput::reserve(db, &mint.wallet.seed, keyset.id, amounts, None)?;

        let messages = outputs.iter().map(|output| output.message(keyset.id)).collect();
        let receiving_key = || mint.wallet.seed.account_key(0);
        let mut inputs =
            witness::signed_inputs(&part.candidates, messages, &mint.profile.features(), part.form, receiving_key)?;
        inputs.extend(db.proofs_of(&riders)?);
        let purpose = Purpose::Receive(members(db, &part.candidates)?);
        db.open_batch(&mint.url, Plan { purpose, unit: keyset.unit.clone(), inputs, keyset: keyset.id, outputs, fee })
    }

    /// The surplus proofs of our own that this swap merges for nothing.
    fn riders(&self, db: &Db, part: &Chunk) -> Result<Vec<Coin>, Error> {
        if self.is_alone || part.origin != ChunkOrigin::Whole {
            return Ok(Vec::new());
        }
        let mint = &self.round.mint;
        let held = mint.held(db, &self.keyset.info.unit)?;
        if held.len() <= PILE {
            return Ok(Vec::new());
        }
        Ok(coins::free_riders(&part.ppks(), &held, mint.profile.max_array_length))
    }
}

/// The candidates by the operation that holds each now.
fn members(db: &Db, candidates: &[Candidate]) -> Result<Vec<Participant>, Error> {
    let mut by_operation: BTreeMap<OperationId, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        let operation = db.holder_of(candidate.fingerprint)?.unwrap_or(candidate.operation);
        by_operation.entry(operation).or_default().push(candidate);
    }
    let member = |(operation, own): (OperationId, Vec<&Candidate>)| Participant {
        operation,
        amount: total(own.iter().map(|one| one.incoming.proof.amount.to_u64())),
        proofs: own.iter().map(|one| one.fingerprint).collect(),
        most_fee: own[0].kind.collects_escrow().then(|| input_fee(own.iter().map(|one| one.ppk))),
    };
    Ok(by_operation.into_iter().map(member).collect())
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
