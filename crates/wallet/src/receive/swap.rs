//! Swaps one group of queued proofs, splitting it until each one that the mint refuses is alone.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::deferral::{Deferral, Loss};
use super::pass::{Candidate, QueuePass, SwapGroup, fingerprints_of, ppks_of, value_of};
use super::witness::{self, WitnessForm};
use crate::batch::{Batch, Participant, Plan, Purpose, Settled};
use crate::coins::{self, Coin};
use crate::fees::{input_fee, total};
use crate::mint::{ErrorClass, OutputKeyset};
use crate::store::{Db, Fingerprint, Holding};
use crate::{DeferredReason, Error, MintError, OperationId, Result};

const BUSY_PAUSE: Duration = Duration::from_millis(250);
/// The whole, the whole again, and both halves. When all of those are refused, it is the mint and not a proof.
const MAX_VAGUE_ERRORS: usize = 4;
/// Finding one forged proof takes several refused swaps. After this many, a token's other unproven ones go with them.
const MAX_FORGERIES_PER_TOKEN: usize = 3;
/// Once the wallet holds more proofs than this at a mint, its surplus ones ride along in the swaps that bring more.
const MOST_PROOFS_WITHOUT_RIDERS: usize = 100;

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
    /// It was split off a chunk that the mint refused.
    Refused,
    /// It was split off a chunk in which the mint found a forgery.
    Forgery,
}

/// How a chunk is put to the mint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SwapKind {
    Paid,
    /// A swap that leaves the fee unpaid, for dust that is not worth one. It costs nothing, and the mint's error says
    /// whether the dust is forged.
    Probe,
}

/// The swaps of one group.
pub struct GroupSwap<'p, 'm, 'w> {
    pass: &'p mut QueuePass<'m, 'w>,
    keyset: OutputKeyset,
    /// The group is one operation that shares a swap with nothing else.
    is_alone: bool,
    chunks: VecDeque<Chunk>,
    history: SwapHistory,
}

/// What the refused swaps of a group have shown so far.
#[derive(Default)]
struct SwapHistory {
    vague_errors: usize,
    has_restored: bool,
    forgeries: HashMap<OperationId, usize>,
    /// Why the mint refused a chunk, for as long as no proof has been found to be the cause.
    unexplained: Option<MintError>,
    /// Dust that was split off a refused chunk, and is not worth a swap of its own.
    suspect_dust: Vec<Fingerprint>,
}

impl Chunk {
    fn new(candidates: Vec<Candidate>, origin: ChunkOrigin) -> Self {
        Self { candidates, origin, form: WitnessForm::Likelier }
    }

    fn has_unproven(&self) -> bool {
        self.candidates.iter().any(|candidate| !candidate.incoming.is_genuine)
    }

    /// The operations that the proofs belong to, each once.
    fn operations(&self) -> Vec<OperationId> {
        self.candidates.iter().map(|candidate| candidate.operation.id).dedup().collect()
    }

    /// Parts the likely good from the rest where it can, so that a fresh token never waits on the queue, and else cuts
    /// between tokens at random, so that no two bad ones can keep the good ones between them for ever.
    fn halves(self, origin: ChunkOrigin) -> [Self; 2] {
        let operations = self.operations();
        let mut candidates = self.candidates;
        let divides = |test: fn(&Candidate) -> bool| candidates.iter().any(test) && !candidates.iter().all(test);
        let second = if divides(|one| one.incoming.is_genuine) {
            candidates.extract_if(.., |one| !one.incoming.is_genuine).collect()
        } else if divides(|one| one.is_fresh) {
            candidates.extract_if(.., |one| !one.is_fresh).collect()
        } else if operations.len() > 1 {
            let first: HashSet<_> = operations.choose_multiple(&mut rand::thread_rng(), operations.len() / 2).collect();
            candidates.extract_if(.., |one| !first.contains(&one.operation.id)).collect()
        } else {
            candidates.split_off(candidates.len() / 2)
        };
        [Self::new(candidates, origin), Self::new(second, origin)]
    }
}

impl<'p, 'm, 'w> GroupSwap<'p, 'm, 'w> {
    pub async fn run(pass: &'p mut QueuePass<'m, 'w>, mut group: SwapGroup, keyset: OutputKeyset) -> Result<()> {
        let mut chunks = VecDeque::new();
        while !group.candidates.is_empty() {
            let count = group.candidates.len().min(pass.mint.profile.max_array_length);
            chunks.push_back(Chunk::new(group.candidates.drain(..count).collect(), ChunkOrigin::Whole));
        }
        let mut swap = Self { pass, keyset, is_alone: group.is_alone, chunks, history: SwapHistory::default() };
        while !swap.pass.is_stale
            && let Some(chunk) = swap.chunks.pop_front()
        {
            swap.try_chunk(chunk).await?;
        }
        // The cause is among the dust, which would otherwise spoil every swap that it rides along with.
        if let Some(error) = swap.history.unexplained {
            swap.pass.defer(&swap.history.suspect_dust, Deferral::with_cause(DeferredReason::Refused, error));
        }
        Ok(())
    }

    async fn try_chunk(&mut self, mut chunk: Chunk) -> Result<()> {
        self.drop_hopeless(&mut chunk)?;
        let origin = chunk.origin;
        let kind = match origin {
            ChunkOrigin::Whole if value_of(&chunk.candidates) > input_fee(ppks_of(&chunk.candidates)) => SwapKind::Paid,
            ChunkOrigin::Whole => return Ok(()),
            // Splitting must not make dust pay a fee that it would not have paid in good company.
            _ if self.pass.is_worth_swapping(&chunk.candidates) => SwapKind::Paid,
            ChunkOrigin::Forgery if chunk.has_unproven() => SwapKind::Probe,
            ChunkOrigin::Forgery => return Ok(()),
            ChunkOrigin::Refused => {
                self.history.suspect_dust.extend(fingerprints_of(&chunk.candidates));
                return Ok(());
            }
        };
        let batch = match self.pass.mint.store.write_spending(|db| self.open(db, &chunk, kind)) {
            Err(Error::TooManyProofs) if chunk.candidates.len() > 1 => {
                self.chunks.extend(chunk.halves(origin));
                return Ok(());
            }
            opened => opened?,
        };
        self.offer(chunk, kind, &batch).await
    }

    /// Sends the batch of a chunk and, if the mint refuses it, decides what to offer next.
    async fn offer(&mut self, chunk: Chunk, kind: SwapKind, batch: &Batch) -> Result<()> {
        let Settled::Abandoned(error, usage) = self.pass.mint.run(batch).await? else {
            self.history.vague_errors = 0;
            return Ok(());
        };
        let class = error.class();
        let origin = chunk.origin;
        let is_refused_outright = matches!(class, ErrorClass::Vague | ErrorClass::Final);
        let has_untried_form = chunk.form == WitnessForm::Likelier && witness::has_two_forms(&chunk.candidates);
        if usage.inputs_changed() {
            // A rider that is spent means that another wallet has our seed, so the next riders may be spent too.
            if usage.inputs.iter().skip(chunk.candidates.len()).any(|state| *state != cashu::State::Unspent) {
                self.pass.mint.check_own_proofs(Holding::Spendable).await?;
            }
            let candidates = self.pass.keep_unspent(chunk.candidates, &usage.inputs)?;
            self.chunks.push_front(Chunk { candidates, ..chunk });
        } else if usage.outputs_used && !self.history.has_restored {
            self.history.has_restored = true;
            self.pass.mint.restore_keyset(&self.keyset.info).await?;
            self.chunks.push_front(chunk);
        } else if usage.outputs_used || class == ErrorClass::NotTaken {
            return Err(error.into());
        } else if error.is_too_many() && chunk.candidates.len() > 1 {
            self.chunks.extend(chunk.halves(origin));
        } else if kind == SwapKind::Probe && class != ErrorClass::Forged {
            self.history.suspect_dust.extend(fingerprints_of(&chunk.candidates));
        } else if is_refused_outright && origin == ChunkOrigin::Whole && self.pass.mint.refresh().await? {
            self.pass.is_stale = true;
        } else if class == ErrorClass::Final && has_untried_form {
            self.chunks.push_front(Chunk { form: WitnessForm::Other, ..chunk });
        } else if class == ErrorClass::Vague {
            self.on_vague_error(chunk, error).await?;
        } else if !batch.plan.own_inputs().is_empty() {
            // One of our own proofs that rode along may have been the cause.
            self.chunks.push_front(Chunk::new(chunk.candidates, ChunkOrigin::Refused));
        } else {
            self.find_the_cause(chunk, error)?;
        }
        Ok(())
    }

    /// Tries a chunk again before it is suspected, since a busy mint refuses anything for a moment.
    async fn on_vague_error(&mut self, chunk: Chunk, error: MintError) -> Result<()> {
        self.history.vague_errors += 1;
        match self.history.vague_errors {
            1 => {
                tokio::time::sleep(BUSY_PAUSE).await;
                self.chunks.push_front(chunk);
            }
            MAX_VAGUE_ERRORS => {
                self.put_off(&chunk)?;
                return Err(error.into());
            }
            _ if chunk.operations().len() == 1 => {
                self.put_off(&chunk)?;
                let deferral = Deferral::with_cause(DeferredReason::MintUnreachable, error);
                self.pass.defer(&fingerprints_of(&chunk.candidates), deferral);
            }
            _ => self.chunks.extend(chunk.halves(ChunkOrigin::Refused)),
        }
        Ok(())
    }

    fn find_the_cause(&mut self, chunk: Chunk, error: MintError) -> Result<()> {
        self.history.unexplained = None;
        let may_hold_a_forgery = error.class() == ErrorClass::Forged && chunk.has_unproven();
        if may_hold_a_forgery && let [forged] = &chunk.candidates[..] {
            *self.history.forgeries.entry(forged.operation.id).or_default() += 1;
            return self.pass.drop_from_queue(&[forged.incoming.fingerprint], Loss::Forged);
        }
        if !may_hold_a_forgery && chunk.operations().len() == 1 {
            // A proof with a good DLEQ proof is never thrown away on the mint's word.
            self.pass.defer(&fingerprints_of(&chunk.candidates), Deferral::with_cause(DeferredReason::Refused, error));
            return Ok(());
        }
        self.history.unexplained = Some(error);
        // Depth first, so that a mint's rate limit cannot end every pass before anything is found.
        let origin = if may_hold_a_forgery { ChunkOrigin::Forgery } else { ChunkOrigin::Refused };
        let [first, second] = chunk.halves(origin);
        self.chunks.push_front(second);
        self.chunks.push_front(first);
        Ok(())
    }

    /// Keeps timers away from tokens that the mint chokes on, which would otherwise use up its rate limit.
    fn put_off(&self, chunk: &Chunk) -> Result<()> {
        self.pass.mint.store.write(|db| {
            for id in chunk.operations() {
                db.change_operation(id, |operation| operation.put_off(db.store.now()))?;
            }
            Ok(())
        })
    }

    /// Drops the unproven proofs of tokens in which enough forgeries have been found.
    fn drop_hopeless(&self, chunk: &mut Chunk) -> Result<()> {
        let is_hopeless = |one: &mut Candidate| {
            !one.incoming.is_genuine && self.history.forgeries.get(&one.operation.id) >= Some(&MAX_FORGERIES_PER_TOKEN)
        };
        let hopeless: Vec<_> = chunk.candidates.extract_if(.., is_hopeless).collect();
        self.pass.drop_from_queue(&fingerprints_of(&hopeless), Loss::Forged)
    }

    /// Stores the request for one chunk.
    fn open(&self, db: &Db, chunk: &Chunk, kind: SwapKind) -> Result<Batch> {
        let mint = &self.pass.mint;
        let held = mint.held(db, &self.keyset.info.unit)?;
        let riders = self.riders(chunk, &held);
        let fee = if kind == SwapKind::Paid { input_fee(ppks_of(&chunk.candidates)) } else { 0 };
        let amount = value_of(&chunk.candidates).saturating_add(coins::value(&riders)) - fee;
        // Someone waits for a bounty's swap, and each further output makes it slower.
        let amounts = if chunk.candidates.iter().any(|one| one.operation.kind.collects_escrow()) {
            mint.split(amount, &self.keyset)
        } else {
            mint.split_keeping_change(
                amount,
                &coins::without(&held, &riders),
                &self.keyset,
                mint.profile.max_array_length,
            )
        };
        let outputs = mint.reserve_outputs(db, &self.keyset, amounts.ok_or(Error::TooManyProofs)?)?;

        let purpose = Purpose::Receive(participants(db, &chunk.candidates)?);
        let mut plan = Plan::new(purpose, &self.keyset, Vec::new(), outputs, fee);
        plan.inputs = witness::signed_inputs(&chunk.candidates, &plan, mint, chunk.form)?;
        plan.inputs.extend(db.proofs_of(&riders)?);
        db.open_batch(&mint.url, plan)
    }

    /// The surplus proofs of our own that this swap merges for nothing.
    fn riders(&self, chunk: &Chunk, held: &[Coin]) -> Vec<Coin> {
        if self.is_alone || chunk.origin != ChunkOrigin::Whole {
            return Vec::new();
        }
        riders(&chunk.candidates, held, self.pass.mint.profile.max_array_length)
    }
}

/// Those of the coins held that are surplus, and can join these candidates without raising their fee.
pub fn riders(candidates: &[Candidate], held: &[Coin], most_inputs: usize) -> Vec<Coin> {
    if held.len() <= MOST_PROOFS_WITHOUT_RIDERS {
        return Vec::new();
    }
    coins::free_riders(&ppks_of(candidates), held, most_inputs)
}

/// The candidates by the operation that holds each now.
fn participants(db: &Db, candidates: &[Candidate]) -> Result<Vec<Participant>> {
    let mut by_operation: BTreeMap<OperationId, Vec<&Candidate>> = BTreeMap::new();
    for candidate in candidates {
        let operation = db.holder_of(candidate.incoming.fingerprint)?.unwrap_or(candidate.operation.id);
        by_operation.entry(operation).or_default().push(candidate);
    }
    let participant = |(operation, own): (OperationId, Vec<&Candidate>)| {
        let own_fee = input_fee(own.iter().map(|one| one.keyset.input_fee_ppk));
        let most_fee = own[0].operation.kind.collects_escrow().then_some(own_fee);
        let amount = total(own.iter().map(|one| one.incoming.proof.amount.to_u64()));
        let proofs = own.iter().map(|one| one.incoming.fingerprint).collect();
        Participant { operation, amount, proofs, most_fee }
    };
    Ok(by_operation.into_iter().map(participant).collect())
}
