//! One request that moves money at a mint: a swap, a mint or a melt.
//!
//! ```text
//! open ── send ─┬─ good answer ─────────────────────────────────────── commit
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
use cashu::{CurrencyUnit, Id, Proof, PublicKey};
pub use outputs::BlindedOutput;
pub use run::{BatchFailure, Settled};
use serde::{Deserialize, Serialize};

use crate::fees::total;
use crate::mint::{MELT_PATH, MINT_PATH, SWAP_PATH};
use crate::store::Fingerprint;
use crate::{BatchId, OperationId};

pub struct Batch {
    pub id: BatchId,
    pub plan: Plan,
    /// When a copy last left without an answer. Such a copy may yet arrive. `None` before the first leaves.
    pub unanswered_at: Option<u64>,
}

/// All that is needed to send the request again, and to use its answer.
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
    Spend {
        operation: OperationId,
        is_keyed: bool,
    },
    TopUp {
        operation: OperationId,
        quote: String,
    },
    Pay {
        operation: OperationId,
        quote: String,
    },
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

impl Plan {
    pub fn operations(&self) -> Vec<OperationId> {
        match &self.purpose {
            Purpose::Receive(members) => members.iter().map(|member| member.operation).collect(),
            Purpose::Spend { operation, .. } | Purpose::TopUp { operation, .. } | Purpose::Pay { operation, .. } => {
                vec![*operation]
            }
        }
    }

    /// The `Y` of each input that is one of our own proofs, with its position. A stranger's may have the same secret.
    pub fn own_inputs(&self) -> impl Iterator<Item = (usize, PublicKey)> {
        let queued = if let Purpose::Receive(members) = &self.purpose {
            members.iter().map(|member| member.proofs.len()).sum()
        } else {
            0
        };
        self.inputs.iter().enumerate().skip(queued).map(|(position, proof)| (position, y_of(&proof.secret)))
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
        let own_inputs = total(self.own_inputs().map(|(position, _)| self.inputs[position].amount.to_u64()));
        let kept_outputs = self.outputs.iter().filter(|output| output.token.is_none());
        own_inputs.min(total(kept_outputs.filter_map(|output| output.amount)))
    }

    pub fn input_ys(&self) -> Vec<PublicKey> {
        self.inputs.iter().map(|proof| y_of(&proof.secret)).collect()
    }
}

/// The point by which a mint knows a proof.
pub fn y_of(secret: &Secret) -> PublicKey {
    cashu::dhke::hash_to_curve(secret.as_bytes()).expect("one of 65,536 tries is on the curve")
}
