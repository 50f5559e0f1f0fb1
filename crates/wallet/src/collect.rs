//! Collecting locked money: an escrow that was released to us, a fee, or our own lock, which was returned or
//! is past its locktime.
//!
//! Each goes through the queue under an idempotency key, so a call is safe to repeat, and all that is due together at
//! a mint shares one swap and one fee.

use std::collections::HashSet;

use cashu::{Amount, CurrencyUnit, MintUrl, PublicKey, SecretKey, SpendingConditions, nut10};

use crate::batch::y_of;
use crate::fees::total;
use crate::mint::{Mint, SWAP_PATH};
use crate::receive::{FreshOperations, IncomingToken};
use crate::store::Db;
use crate::{DeferredReason, Error, Kind, Operation, OperationId, Result, State, Token, Wallet};

/// What opens an escrow, besides the signatures of its payee.
pub enum Release<'a> {
    Preimage([u8; 32]),
    /// Gives the others' signatures, in hex, on a proof's secret.
    Signatures(&'a (dyn Fn(&[u8]) -> Vec<String> + Sync)),
}

/// Locked tokens of our own whose locktime has passed.
pub struct Refund<'a> {
    pub idempotency_key: String,
    pub tokens: Vec<Token>,
    /// The refund key of their lock.
    pub signer: &'a SecretKey,
}

/// A locked token of our own that others have released to us before its locktime.
pub struct Returned<'a> {
    pub idempotency_key: String,
    pub token: Token,
    pub release: Release<'a>,
    /// Our own keys in its lock.
    pub signers: Vec<&'a SecretKey>,
}

impl Wallet {
    /// Collects an escrow, and gives what that netted: zero if someone else had spent it.
    ///
    /// Many mints pay only the refund key after the locktime. Being refused then is final: [`Error::PastLocktime`].
    pub async fn redeem_escrow(
        &self,
        key: &str,
        escrow: Token,
        release: Release<'_>,
        signers: &[&SecretKey],
    ) -> Result<Amount> {
        let locktime = locktime_of(&escrow);
        let escrow = IncomingToken::unchecked(with_witnesses(escrow, Some(release), signers)?, Kind::Redeem);
        let queued = self.store.write(|db| queue_once(db, key, escrow))?;
        // Other escrows that are released at this moment get into the queue first, and share the swap.
        tokio::task::yield_now().await;
        self.swap_queued(&queued.mint, &[queued.id]).await?;
        if !Mint::cached(self, &queued.mint)?.profile.features().pays_after_locktime() {
            self.give_up_if_refused_late(queued.id, locktime).await?;
        }
        self.netted(queued.id)
    }

    /// Takes back returned tokens in one swap, and gives what each netted, in order. That is zero for one that was spent,
    /// or that the mint has refused after the locktime, so that [`Self::refund`] can have it.
    pub async fn take_back(&self, mint: &MintUrl, returned: Vec<Returned<'_>>) -> Result<Vec<Amount>> {
        let mut ids = Vec::new();
        let mut locktimes = Vec::new();
        self.store.write(|db| {
            for Returned { idempotency_key, token, release, signers } in returned {
                locktimes.push(locktime_of(&token));
                let token = IncomingToken::unchecked(with_witnesses(token, Some(release), &signers)?, Kind::Refund);
                ids.push(queue_once(db, &idempotency_key, token)?.id);
            }
            Ok(())
        })?;
        // Other returns of this moment get into the queue first, and share the swap.
        tokio::task::yield_now().await;
        self.swap_queued(mint, &ids).await?;
        let mut netted = Vec::new();
        for (id, locktime) in ids.into_iter().zip(locktimes) {
            self.give_up_if_refused_late(id, locktime).await?;
            netted.push(match self.netted(id) {
                Err(Error::PastLocktime) => Amount::ZERO,
                netted => netted?,
            });
        }
        Ok(netted)
    }

    /// Takes back what is unspent of these locks in one swap, and gives what each netted, in order.
    pub async fn refund(&self, mint: &MintUrl, refunds: Vec<Refund<'_>>) -> Result<Vec<Result<Amount>>> {
        let is_new = |refund: &&Refund| matches!(self.operation_with_key(&refund.idempotency_key), Ok(None));
        let proofs = refunds.iter().filter(is_new).flat_map(|refund| &refund.tokens).flat_map(|token| &token.proofs);
        let ys: Vec<_> = proofs.map(|proof| y_of(&proof.secret)).collect();
        let spent = Mint::cached(self, mint)?.spent_among(&ys).await?;

        // For each refund: its operation, none if all of it is spent, or the error of its own damaged row.
        let mut queued = Vec::new();
        self.store.write(|db| {
            for refund in refunds {
                // Read again, since what the mint called spent may have been spent by another process of this home.
                queued.push(match db.operation_with_key(&refund.idempotency_key) {
                    Ok(None) => Ok(queue_unspent(db, mint, refund, &spent)?),
                    earlier => earlier,
                });
            }
            Ok(())
        })?;
        let ids: Vec<_> = queued.iter().flatten().flatten().map(|refund| refund.id).collect();
        self.swap_queued(mint, &ids).await?;
        Ok(queued.into_iter().map(|refund| refund?.map_or(Ok(Amount::ZERO), |refund| self.netted(refund.id))).collect())
    }

    /// Queues a fee that is locked to `signer`. A small one waits for others to share a swap with, until `redeem_by`.
    pub async fn collect_fee(&self, key: &str, fee: Token, signer: &SecretKey, redeem_by: u64) -> Result<Operation> {
        let mut fee = IncomingToken::unchecked(with_witnesses(fee, None, &[signer])?, Kind::Fee);
        fee.operation.details.deadline = Some(redeem_by);
        let queued = self.store.write(|db| queue_once(db, key, fee))?;
        self.swap_queued(&queued.mint, &[queued.id]).await?;
        self.operation(queued.id)
    }

    /// Works through the mint's queue, unless another call's swap has already settled all of these.
    async fn swap_queued(&self, mint: &MintUrl, ids: &[OperationId]) -> Result<()> {
        let mut open = HashSet::new();
        for id in ids {
            if self.store.read(|db| db.has_unswapped_part(*id))? {
                open.insert(*id);
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        self.work_queue_for(mint, FreshOperations { ids: open, units: [CurrencyUnit::Sat].into() }).await
    }

    /// What an operation has brought after its fee. It is an error while any of it but dust is still to be swapped.
    fn netted(&self, id: OperationId) -> Result<Amount> {
        let parts = self.store.read(|db| db.with_parts(id))?;
        let is_open = |part: &&Operation| {
            part.state == State::Executing || part.deferred_reason.is_some_and(|reason| reason != DeferredReason::Dust)
        };
        if let Some(open) = parts.iter().find(is_open) {
            Mint::cached(self, &open.mint)?.client.check_not_silenced(SWAP_PATH)?;
            let cause = open.cause.clone().or(open.deferred_reason.map(|reason| reason.to_string()));
            return Err(Error::Unfinished { id: open.id, cause: cause.unwrap_or_default() });
        }
        if parts.iter().any(|part| part.cause == Some(Error::PastLocktime.to_string())) {
            return Err(Error::PastLocktime);
        }
        let finalized = parts.iter().filter(|part| part.state == State::Finalized);
        Ok(total(finalized.map(|part| part.amount.to_u64() - part.fee.to_u64())).into())
    }

    /// Ends an operation that the mint has refused after the locktime.
    async fn give_up_if_refused_late(&self, id: OperationId, locktime: Option<u64>) -> Result<()> {
        let Some(locktime) = locktime.filter(|locktime| *locktime < self.store.now()) else { return Ok(()) };
        let url = self.operation(id)?.mint;
        // Another process may be about to put its proofs into a swap.
        let _lock = self.lock_mint(&url).await?;
        self.store.write(|db| {
            let redeem = db.operation(id)?;
            if redeem.deferred_reason != Some(DeferredReason::Refused) || redeem.details.refused_at <= Some(locktime) {
                return Ok(());
            }
            // Forgotten and not settled, since a refund in this very home may offer the same proofs.
            db.forget_queued(id)?;
            db.set_state(id, State::Failed, Some(Error::PastLocktime.to_string()))
        })
    }
}

/// Queues the proofs of a refund that are not spent, and gives their operation if there are any.
fn queue_unspent(db: &Db, mint: &MintUrl, refund: Refund, spent: &HashSet<PublicKey>) -> Result<Option<Operation>> {
    let mut unspent: Vec<_> = refund.tokens.into_iter().flat_map(|token| token.proofs).collect();
    unspent.retain(|proof| !spent.contains(&y_of(&proof.secret)));
    // The usual case, an escrow that was collected, leaves no failed refund in the history.
    if unspent.is_empty() {
        return Ok(None);
    }
    let token = with_witnesses(Token::new(mint, &CurrencyUnit::Sat, unspent), None, &[refund.signer])?;
    queue_once(db, &refund.idempotency_key, IncomingToken::unchecked(token, Kind::Refund)).map(Some)
}

/// Gives the operation that an earlier call with this key queued, or else queues the token.
fn queue_once(db: &Db, key: &str, mut token: IncomingToken) -> Result<Operation> {
    match db.operation_with_key(key)? {
        Some(earlier) if earlier.kind == token.operation.kind => Ok(earlier),
        Some(_) => Err(Error::KeyUsed),
        None => {
            token.operation.details.locked_to_us = true;
            db.operation(token.store(db, Some(key))?.id())
        }
    }
}

fn locktime_of(token: &Token) -> Option<u64> {
    SpendingConditions::try_from(&token.proofs.first()?.secret).ok()?.locktime()
}

/// Signs every proof. An HTLC also gets the preimage, which for a refund is left empty until it is swapped.
fn with_witnesses(mut token: Token, release: Option<Release>, signers: &[&SecretKey]) -> Result<Token> {
    for proof in &mut token.proofs {
        let mut preimage = String::new();
        let mut signatures = Vec::new();
        match &release {
            Some(Release::Preimage(bytes)) => preimage = hex::encode(bytes),
            Some(Release::Signatures(signatures_on)) => signatures = signatures_on(proof.secret.as_bytes()),
            None => {}
        }
        for signer in signers {
            signatures.push(signer.sign(proof.secret.as_bytes()).map_err(|_| Error::MissingKey)?.to_string());
        }
        proof.witness = Some(match nut10::Secret::try_from(&proof.secret).map_err(|_| Error::BadLock)?.kind() {
            nut10::Kind::HTLC => cashu::HTLCWitness { preimage, signatures: Some(signatures) }.into(),
            nut10::Kind::P2PK => cashu::P2PKWitness { signatures }.into(),
        });
    }
    Ok(token)
}
