//! What becomes of a token that was sent. Its proofs stay the send's until the mint shows them as spent, by the payee
//! or by a swap of our own, so a send is over only once nobody can claim it.

use std::collections::HashSet;

use cashu::{Amount, MintUrl, Proof, PublicKey};

use crate::batch::ys_of;
use crate::fees::total;
use crate::mint::Mint;
use crate::receive::Loss;
use crate::store::{Db, Fingerprint, Holding, IncomingProof};
use crate::{Kind, Operation, OperationId, Result, State, Wallet};

const BEING_TAKEN_BACK: &str = "it is being taken back, and until then its payee can still claim it";

/// Who has spent a proof that was sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spender {
    Payee,
    ThisWallet,
}

impl Wallet {
    /// Asks the mint whether a send has been claimed, which tells it who made the token. Gives the send as it then is.
    pub async fn check_send(&self, id: OperationId) -> Result<Operation> {
        let send = self.operation(id)?;
        if send.kind == Kind::Send && send.state == State::Pending {
            Mint::locked(self, &send.mint).await?.check_sends([&send].into_iter()).await?;
        }
        self.operation(id)
    }
}

impl Db<'_> {
    /// Stores a send of proofs that the wallet holds.
    pub(crate) fn add_send(&self, mut send: Operation, proofs: Vec<Proof>, key: Option<&str>) -> Result<OperationId> {
        let ys = ys_of(&proofs);
        send.amount = total(proofs.iter().map(|proof| proof.amount.to_u64())).into();
        send.details.tokens = vec![send.token_of(proofs).encode()];
        let id = self.add_operation(send, key)?;
        ys.into_iter().try_for_each(|y| self.set_holding(y, Some(Holding::Sent(id))))?;
        Ok(id)
    }

    /// Notes that those of an incoming token's proofs that are our own are being taken back.
    pub(crate) fn begin_taking_back(&self, receive: &Operation, proofs: &[IncomingProof]) -> Result<()> {
        let mut sends = HashSet::new();
        let mut in_balance = Vec::new();
        for incoming in proofs {
            match self.own_copy_of(&receive.mint, incoming)? {
                Some((Holding::Sent(send), _)) => drop(sends.insert(send)),
                Some((Holding::Spendable | Holding::Pending, ours)) => in_balance.push(ours),
                Some((Holding::Reserved(_), _)) | None => {}
            }
        }
        // A restore has found these, which a lost home had sent. They must not be counted twice.
        if !in_balance.is_empty() {
            let send = Operation::new(Kind::Send, State::Pending, &receive.mint, &receive.unit, Amount::ZERO);
            sends.insert(self.add_send(send, in_balance, None)?);
        }
        sends.into_iter().try_for_each(|send| self.set_state(send, State::Pending, Some(BEING_TAKEN_BACK.into())))
    }

    /// Notes that these queued proofs will not be swapped, so that any sends of them wait for their payees again.
    pub(crate) fn stop_taking_back(&self, mint: &MintUrl, proofs: &[IncomingProof]) -> Result<()> {
        for incoming in proofs {
            if let Some((Holding::Sent(send), _)) = self.own_copy_of(mint, incoming)? {
                self.set_state(send, State::Pending, None)?;
            }
        }
        Ok(())
    }

    /// Our own proof that an incoming one is, if it is not just a forgery with the same secret.
    fn own_copy_of(&self, mint: &MintUrl, incoming: &IncomingProof) -> Result<Option<(Holding, Proof)>> {
        let is_the_same =
            |ours: &Proof| Fingerprint::of(mint, &ours.clone().into()) == Fingerprint::of(mint, &incoming.proof);
        Ok(self.own_proof(mint, incoming.y)?.filter(|(_, ours)| is_the_same(ours)))
    }

    /// Takes spent proofs out of their sends, and ends each send that has none left. Other proofs are passed over.
    pub(crate) fn settle_sent(&self, mint: &MintUrl, spent: &[PublicKey], spender: Spender) -> Result<()> {
        for y in spent {
            let Some((Holding::Sent(id), proof)) = self.own_proof(mint, *y)? else { continue };
            self.set_holding(*y, None)?;
            let is_over = !self.has_sent_proofs(id)?;
            self.change_operation(id, |send| {
                if spender == Spender::ThisWallet {
                    send.details.taken_back = send.details.taken_back.saturating_add(proof.amount.to_u64());
                }
                if is_over {
                    let is_all_back = send.taken_back() >= send.amount;
                    send.enter(if is_all_back { State::Cancelled } else { State::Finalized }, None);
                }
            })?;
        }
        Ok(())
    }
}

impl Mint<'_> {
    /// Asks which of these sends' proofs have been claimed.
    pub(crate) async fn check_sends(&self, sends: impl Iterator<Item = &Operation>) -> Result<()> {
        let mut ys = Vec::new();
        for send in sends {
            ys.extend(ys_of(&self.store.read(|db| db.proofs_held(&self.url, Holding::Sent(send.id)))?));
        }
        // An open swap of our own may be what has spent a proof.
        let open = self.store.read(|db| db.batches_at(&self.url))?;
        let in_open_batches: HashSet<_> = open.iter().flat_map(|batch| ys_of(&batch.plan.inputs)).collect();
        ys.retain(|y| !in_open_batches.contains(y));
        let spent = self.spent_among(&ys).await?;
        if spent.is_empty() {
            return Ok(());
        }
        self.store.write(|db| {
            let mut too_late = Vec::new();
            for waiting in db.operations_at(&self.url, State::Deferred)? {
                let queued = db.queued(waiting.id)?.into_iter();
                too_late.extend(queued.filter(|one| spent.contains(&one.y)).map(|one| one.fingerprint));
            }
            db.drop_from_queue(&too_late, Loss::Spent)?;
            db.settle_sent(&self.url, &Vec::from_iter(spent), Spender::Payee)
        })
    }
}
