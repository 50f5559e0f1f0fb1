//! Handing a queued token back, and taking a sent one back.

use std::time::Duration;

use cashu::{Proof, SpendingConditions};

use crate::fees::{input_fee, total};
use crate::receive::{Admission, FreshOperations};
use crate::store::Holding;
use crate::{Error, Kind, Operation, OperationId, Result, State, Wallet};

const CLAIMED: Error = Error::NotCancellable("its token has been claimed");

impl Wallet {
    /// Cancels a deferred receive, whose [`Operation::token`] is then the only copy that this wallet has, or a send
    /// that is not yet claimed. A send is followed in the result by the operations that take its money back, and stays
    /// pending until they have. Cancelling one of those leaves the send to its payee again. A top-up that is cancelled is
    /// still collected if its invoice is paid after all.
    pub async fn cancel(&self, id: OperationId) -> Result<Vec<Operation>> {
        let operation = self.operation(id)?;
        match (operation.kind, operation.state) {
            (Kind::Receive | Kind::Reclaim, State::Deferred) => Ok(vec![self.hand_back(&operation).await?]),
            (Kind::Send, State::Pending) => self.reclaim(&operation).await,
            (Kind::Send, State::Finalized) => Err(CLAIMED),
            (_, State::Cancelled) => Ok(vec![operation]),
            (_, State::Finalized | State::Failed) => Err(Error::NotCancellable("it is already over")),
            (Kind::TopUp, State::Pending) => Ok(vec![self.cancel_top_up(id)?]),
            (_, State::Deferred) => Err(Error::NotCancellable("it is locked to a key that only this wallet has")),
            _ => Err(Error::NotCancellable("the mint has yet to say how it ended")),
        }
    }

    /// The mint's fee for taking a pending send back. `None` for any other operation, and at a mint that is no longer
    /// trusted. It makes no request.
    pub fn reclaim_fee(&self, send: &Operation) -> Result<Option<u64>> {
        if send.kind != Kind::Send || send.state != State::Pending {
            return Ok(None);
        }
        self.store.read(|db| {
            let Some(profile) = db.mint(&send.mint)?.and_then(|trusted| trusted.profile) else { return Ok(None) };
            let ppk = |proof: &Proof| profile.keyset(proof.keyset_id).map_or(0, |keyset| keyset.input_fee_ppk);
            let proofs = db.proofs_held(&send.mint, Holding::Sent(send.id))?;
            let swaps = proofs.chunks(profile.max_array_length);
            Ok(Some(total(swaps.map(|inputs| input_fee(inputs.iter().map(ppk))))))
        })
    }

    fn cancel_top_up(&self, id: OperationId) -> Result<Operation> {
        self.store.write(|db| {
            let top_up = db.operation(id)?;
            if top_up.state != State::Pending || db.pays_own_top_up(&top_up)? {
                return Err(Error::NotCancellable("it is being paid"));
            }
            db.change_operation(id, |top_up| {
                top_up.enter(State::Cancelled, None);
                top_up.details.is_watched = true;
            })
        })
    }

    async fn hand_back(&self, queued: &Operation) -> Result<Operation> {
        // Another process may be about to put its proofs into a swap.
        let _lock = self.lock_mint(&queued.mint).await?;
        self.store.write(|db| {
            if db.operation(queued.id)?.state != State::Deferred {
                return Err(Error::NotCancellable("it has just been redeemed"));
            }
            db.stop_taking_back(&queued.mint, &db.queued(queued.id)?)?;
            let proofs = db.forget_queued(queued.id)?;
            db.change_operation(queued.id, |operation| {
                operation.enter(State::Cancelled, None);
                if operation.kind == Kind::Receive {
                    operation.hand_back(proofs);
                }
            })
        })
    }

    /// Takes a send back through the queue, as any other token, since whoever has seen it can still spend it.
    async fn reclaim(&self, send: &Operation) -> Result<Vec<Operation>> {
        let proofs = self.store.read(|db| db.proofs_held(&send.mint, Holding::Sent(send.id)))?;
        let Some(first) = proofs.first().cloned() else { return Err(CLAIMED) };
        let token = match Admission::new(self).admit(send.token_of(proofs), Kind::Reclaim, None) {
            Err(Error::MissingKey | Error::MissingPreimage) => {
                let for_good = Error::NotCancellable("it is locked to someone else");
                Err(self.time_until_refund(&first).map_or(for_good, Error::StillLocked))
            }
            admitted => admitted,
        }?;
        let id = self.store.write(|db| token.store(db, None))?.id();
        let fresh = FreshOperations { ids: [id].into(), units: [send.unit.clone()].into() };
        self.work_queue_for(&send.mint, fresh).await?;
        let operations = self.as_they_are_now(&[self.operation(send.id)?, self.operation(id)?])?;
        let was_all_claimed = operations[0].state == State::Finalized && operations[1].state == State::Failed;
        if was_all_claimed { Err(CLAIMED) } else { Ok(operations) }
    }

    /// How long it is until this wallet can take a locked proof back. `None` if it never can.
    fn time_until_refund(&self, proof: &Proof) -> Option<Duration> {
        let lock = SpendingConditions::try_from(&proof.secret).ok()?;
        let our_key = self.receiving_key().x_only_public_key();
        let is_ours = lock.refund_keys().is_none_or(|keys| keys.iter().any(|key| key.x_only_public_key() == our_key));
        let seconds = lock.locktime().filter(|_| is_ours)?.checked_sub(self.store.now())?;
        Some(Duration::from_secs(seconds + 1))
    }
}
