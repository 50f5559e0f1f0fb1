//! One request that moves money at a mint: a swap, a mint or a melt.
//!
//! ```text
//! open ── send ─┬─ good reply ──────────────────────────────────────── commit
//!  (stored)     ├─ the mint never took it ──────────────────────────── abandon
//!               └─ anything else ── ask the mint ─┬─ it happened ───── commit
//!                                                 ├─ it never can ──── abandon
//!                                                 └─ it still might ── stays open, and is resumed later
//! ```
//!
//! All of this runs under the mint's lock, so no other live process has a request under way.

mod outputs;
mod retry;
mod run;
mod settle;

use cashu::secret::Secret;
use cashu::{BlindedMessage, CurrencyUnit, Id, Proof, PublicKey, State as ProofState};
pub use outputs::BlindedOutput;
pub use run::NUT_DLEQ;
use serde::{Deserialize, Serialize};

use crate::fees::total;
use crate::mint::{MELT_PATH, MINT_PATH, OutputKeyset, SWAP_PATH};
use crate::store::Fingerprint;
use crate::{BatchId, MintError, OperationId};

/// A request that is stored, and whose outcome is not.
pub struct Batch {
    pub id: BatchId,
    pub plan: Plan,
    /// When a copy last left without a reply. Such a copy may yet arrive. `None` in the call that opened the batch.
    pub unanswered_at: Option<u64>,
}

/// All that is needed to send the request again, and to use its reply.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub purpose: Purpose,
    pub unit: CurrencyUnit,
    pub inputs: Vec<Proof>,
    pub keyset: Id,
    pub outputs: Vec<BlindedOutput>,
    /// The NUT-02 fee for the inputs.
    pub fee: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// A swap of queued proofs, which come first among the inputs.
    Receive(Vec<Participant>),
    /// A swap of our own proofs. `is_keyed` says that the caller will come back for its tokens after a crash.
    Spend { operation: OperationId, is_keyed: bool },
    /// The minting of a paid mint quote.
    TopUp { operation: OperationId, quote: String },
    /// The melt that pays a melt quote.
    Pay { operation: OperationId, quote: String },
}

/// One operation's proofs in a batch.
#[derive(Serialize, Deserialize)]
pub struct Participant {
    pub operation: OperationId,
    pub amount: u64,
    pub proofs: Vec<Fingerprint>,
    /// For an escrow or a fee: what a swap of its own would cost. It pays no more, so it nets what was agreed.
    #[serde(default)]
    pub most_fee: Option<u64>,
}

/// How a batch ended.
pub enum Settled {
    Committed,
    /// The request was not carried out, for this reason, and never can be.
    Abandoned(MintError, PlanUsage),
}

/// What the mint shows of the inputs and outputs of a request that it has not carried out.
#[derive(Default)]
pub struct PlanUsage {
    /// The state of each input, in order. Empty if the mint was not asked.
    pub inputs: Vec<ProofState>,
    /// The mint has seen some of the outputs, so their counters are not used again.
    pub outputs_used: bool,
}

impl PlanUsage {
    pub fn inputs_changed(&self) -> bool {
        self.inputs.iter().any(|state| *state != ProofState::Unspent)
    }

    /// Whether something else has used an input or an output, so that the request can never succeed.
    fn is_used_elsewhere(&self) -> bool {
        self.outputs_used || self.inputs.contains(&ProofState::Spent)
    }
}

impl Plan {
    pub fn new(
        purpose: Purpose,
        keyset: &OutputKeyset,
        inputs: Vec<Proof>,
        outputs: Vec<BlindedOutput>,
        fee: u64,
    ) -> Self {
        Self { purpose, unit: keyset.info.unit.clone(), inputs, keyset: keyset.info.id, outputs, fee }
    }

    pub fn operations(&self) -> Vec<OperationId> {
        match &self.purpose {
            Purpose::Receive(participants) => participants.iter().map(|participant| participant.operation).collect(),
            Purpose::Spend { operation, .. } | Purpose::TopUp { operation, .. } | Purpose::Pay { operation, .. } => {
                vec![*operation]
            }
        }
    }

    /// The inputs that are our own proofs. They come after the queued ones, of which one may have the same secret.
    pub fn own_inputs(&self) -> &[Proof] {
        let Purpose::Receive(participants) = &self.purpose else { return &self.inputs };
        let queued: usize = participants.iter().map(|participant| participant.proofs.len()).sum();
        self.inputs.get(queued..).unwrap_or_default()
    }

    pub fn messages(&self) -> Vec<BlindedMessage> {
        self.outputs.iter().map(|output| output.message(self.keyset)).collect()
    }

    /// The mint's path that the request goes to.
    pub fn path(&self) -> &'static [&'static str] {
        match self.purpose {
            Purpose::Receive(_) | Purpose::Spend { .. } => SWAP_PATH,
            Purpose::TopUp { .. } => MINT_PATH,
            Purpose::Pay { .. } => MELT_PATH,
        }
    }

    /// How much of our own inputs is sure to be spendable again afterwards, whether or not the mint carries it out.
    pub fn returning(&self) -> u64 {
        let own_inputs = total(self.own_inputs().iter().map(|proof| proof.amount.to_u64()));
        let kept_outputs = self.outputs.iter().filter(|output| output.token.is_none());
        own_inputs.min(total(kept_outputs.filter_map(|output| output.amount)))
    }
}

pub fn ys_of(proofs: &[Proof]) -> Vec<PublicKey> {
    proofs.iter().map(|proof| y_of(&proof.secret)).collect()
}

/// The point by which a mint knows a proof.
pub fn y_of(secret: &Secret) -> PublicKey {
    cashu::dhke::hash_to_curve(secret.as_bytes()).expect("one of 65,536 tries is on the curve")
}
