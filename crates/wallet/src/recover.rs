//! Finishing what crashes, outages and other people have left open.

use std::collections::HashSet;

use cashu::MintUrl;

use crate::batch::y_of;
use crate::coins;
use crate::mint::Mint;
use crate::receive::{QueueScope, Trigger};
use crate::send::Spend;
use crate::store::Holding;
use crate::top_up::Asker;
use crate::{DeferredReason, Error, Kind, MintError, Operation, State, Wallet, now};

/// The name under which a timer's looks at whatever is pending at a mint are counted as polls.
const PENDING_POLLS: &str = "pending";

impl Wallet {
    /// Goes once through all that is in flight at every mint, and gives those operations as they are afterwards.
    /// A mint that is down holds up only its own, which say so.
    pub async fn recover(&self) -> Result<Vec<Operation>, Error> {
        let before = self.in_flight()?;
        self.tend_all(&before, Trigger::Recovery).await?;
        self.as_they_are_now(&before)
    }

    /// For a program that keeps running to call every few seconds. With nothing due, it makes no request.
    pub async fn tend(&self) -> Result<(), Error> {
        self.tend_all(&self.in_flight()?, Trigger::Timer).await
    }

    async fn tend_all(&self, in_flight: &[Operation], trigger: Trigger) -> Result<(), Error> {
        let trusted = self.trusted_mints()?;
        let mints: HashSet<_> = in_flight.iter().map(|operation| &operation.mint).chain(&trusted).collect();
        // Each to its end, whatever happens at the others.
        futures_util::future::join_all(mints.into_iter().map(|mint| self.tend_mint(mint, trigger)))
            .await
            .into_iter()
            .collect()
    }

    async fn tend_mint(&self, url: &MintUrl, trigger: Trigger) -> Result<(), Error> {
        let may_poll = trigger != Trigger::Timer || self.may_poll_what_is_pending(url)?;
        if may_poll {
            self.work_queue(url, &QueueScope::All, trigger).await?;
        }
        let rest = async {
            Mint::cached(self, url)?;
            let _lock = self.lock_mint(url).await?;
            let mut mint = Mint::cached(self, url)?;
            let pending = self.store.read(|db| db.operations_at(url, State::Pending))?;
            mint.check_top_ups(&pending, trigger).await?;
            if may_poll {
                mint.check_own_proofs(Holding::Pending).await?;
            }
            // Asking tells the mint who made a token, so it is not done unbidden.
            if trigger == Trigger::Recovery {
                mint.check_sends(pending.iter().filter(|operation| operation.kind == Kind::Send)).await?;
            }
            mint.renew_expiring_proofs(trigger).await
        };
        match rest.await {
            Err(Error::Storage(error)) => Err(error.into()),
            Ok(()) | Err(Error::UntrustedMint(_)) => Ok(()),
            Err(error) => {
                tracing::warn!("{url}: {error}");
                Ok(())
            }
        }
    }

    /// A payment or a proof can stay pending for days. A timer that asked about it without a pause would use up the
    /// mint's rate limit, and keep it used up.
    fn may_poll_what_is_pending(&self, url: &MintUrl) -> Result<bool, Error> {
        let is_anything_pending = self.store.read(|db| {
            let is_held_up = |operation: &Operation| {
                matches!(
                    operation.deferred_reason,
                    Some(DeferredReason::ProofsPending | DeferredReason::MintUnreachable)
                )
            };
            Ok(!db.batches_at(url)?.is_empty()
                || !db.proofs_held(url, Holding::Pending)?.is_empty()
                || db.operations_at(url, State::Deferred)?.iter().any(is_held_up))
        })?;
        Ok(!is_anything_pending || self.store.write(|db| db.count_poll(url, PENDING_POLLS))?.is_none())
    }
}

impl Mint<'_> {
    /// Mints the top-ups among these operations that have been paid. What holds one up is written on it.
    async fn check_top_ups(&mut self, pending: &[Operation], trigger: Trigger) -> Result<(), Error> {
        let asker = if trigger == Trigger::Timer { Asker::Poll } else { Asker::Once };
        for top_up in pending.iter().filter(|operation| operation.kind == Kind::TopUp) {
            if asker == Asker::Poll && top_up.details.retry_at > Some(now()) {
                continue;
            }
            match self.mint_if_paid(top_up.id, asker).await {
                Err(Error::Mint(MintError::RateLimited(_))) if asker == Asker::Poll => {}
                Err(error) => {
                    let note = |top_up: &mut Operation| top_up.cause = Some(error.to_string());
                    self.wallet.store.write(|db| db.change_operation(top_up.id, note))?;
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Finalises the sends whose tokens have been claimed.
    async fn check_sends(&self, sends: impl Iterator<Item = &Operation>) -> Result<(), Error> {
        let mut sent = Vec::new();
        for send in sends {
            let proofs = self.wallet.store.read(|db| db.proofs_held(&self.url, Holding::Sent(send.id)))?;
            sent.extend(proofs.iter().map(|proof| (send.id, y_of(&proof.secret))));
        }
        let states = self.states(&sent.iter().map(|(_, y)| *y).collect::<Vec<_>>()).await?;
        self.wallet.store.write(|db| {
            for ((send, y), _) in sent.into_iter().zip(states).filter(|(_, state)| *state == cashu::State::Spent) {
                db.set_holding(y, None)?;
                if !db.has_sent_proofs(send)? && db.operation(send)?.state == State::Pending {
                    db.change_operation(send, |send| send.enter(State::Finalized, None))?;
                }
            }
            Ok(())
        })
    }

    /// A mint owes nothing for the proofs of an expired keyset, so they are swapped for others well before.
    async fn renew_expiring_proofs(&mut self, trigger: Trigger) -> Result<(), Error> {
        let is_expiring =
            |keyset: &&cashu::KeySetInfo| self.profile.expires_soon(keyset) && keyset.final_expiry > Some(now());
        for keyset in self.profile.keysets.iter().filter(is_expiring).cloned().collect::<Vec<_>>() {
            let held = self.wallet.store.read(|db| db.coins(&self.url, &keyset.unit, &self.profile))?;
            let expiring: Vec<_> = held
                .into_iter()
                .filter(|(_, id)| *id == keyset.id)
                .map(|(coin, _)| coin)
                .take(self.profile.max_array_length)
                .collect();
            if coins::value(&expiring) <= coins::fee(&expiring) {
                continue;
            }
            if trigger == Trigger::Recovery {
                self.refresh().await?;
            }
            self.refresh_if_stale().await?;
            let needed_until = keyset.final_expiry.unwrap_or_default();
            if self.profile.best_keyset(&keyset.unit, needed_until).is_some() {
                let spend = Spend {
                    kind: Kind::Renew,
                    unit: &keyset.unit,
                    idempotency_key: None,
                    needed_until,
                    most_cost: None,
                };
                let rows: HashSet<_> = expiring.iter().map(|coin| coin.row).collect();
                self.spend(&spend, |_, held, _| {
                    Ok((held.iter().filter(|coin| rows.contains(&coin.row)).copied().collect(), Vec::new()))
                })
                .await?;
            }
        }
        Ok(())
    }
}
