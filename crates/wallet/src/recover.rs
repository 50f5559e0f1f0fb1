//! Finishing what crashes, outages and other people have left open.

use std::collections::HashSet;

use cashu::MintUrl;
use futures_util::future::join_all;

use crate::coins::{self, Coin};
use crate::mint::Mint;
use crate::receive::{QueueScope, Trigger};
use crate::send::{Spend, SwapChoice};
use crate::store::Holding;
use crate::top_up::Asker;
use crate::{DeferredReason, Error, Kind, MintError, Operation, Result, State, Wallet};

/// The name under which a timer's looks at whatever is pending at a mint are counted as polls.
const PENDING_POLLS: &str = "pending";

impl Wallet {
    /// Goes once through all that is in flight at every mint, and gives those operations as they are afterwards.
    /// A mint that is down holds up only its own, which say so.
    pub async fn recover(&self) -> Result<Vec<Operation>> {
        let before = self.in_flight()?;
        self.recover_with_problems().await?;
        self.as_they_are_now(&before)
    }

    /// Like [`Self::recover`], but gives a sentence for each mint at which something could not be asked.
    pub async fn recover_with_problems(&self) -> Result<Vec<String>> {
        let before = self.in_flight()?;
        let problems = self.tend_all(&before, Trigger::Recovery).await?;
        // The mint that a move goes to may have been asked just before the other one paid.
        for payment in before.iter().filter(|operation| operation.details.top_up.is_some()) {
            let payment = self.operation(payment.id)?;
            if let Err(error) = self.see_move_through(payment).await {
                tracing::warn!("{error}");
            }
        }
        Ok(problems)
    }

    /// Does what is due, and otherwise makes no request. A program that keeps running calls it every few seconds.
    pub async fn tend(&self) -> Result<()> {
        self.tend_all(&self.in_flight()?, Trigger::Timer).await.map(drop)
    }

    async fn tend_all(&self, in_flight: &[Operation], trigger: Trigger) -> Result<Vec<String>> {
        let trusted = self.trusted_mints()?;
        let mints: HashSet<_> = in_flight.iter().map(|operation| &operation.mint).chain(&trusted).collect();
        // Each to its end, whatever happens at the others.
        join_all(mints.into_iter().map(|mint| self.tend_mint(mint, trigger)))
            .await
            .into_iter()
            .filter_map(Result::transpose)
            .collect()
    }

    /// Gives what the mint could not be asked for, unless that is written on the operations that it holds up.
    async fn tend_mint(&self, url: &MintUrl, trigger: Trigger) -> Result<Option<String>> {
        let may_poll = trigger != Trigger::Timer || self.may_poll_what_is_pending(url)?;
        if may_poll {
            self.work_queue(url, &QueueScope::All, trigger).await?;
        }
        let rest = async {
            let mut mint = Mint::locked(self, url).await?;
            mint.check_top_ups(trigger).await?;
            if may_poll {
                mint.check_own_proofs(Holding::Pending).await?;
            }
            // Asking tells the mint who made a token, so it is not done unbidden.
            if trigger == Trigger::Recovery {
                let pending = self.store.read(|db| db.operations_at(url, State::Pending))?;
                mint.check_sends(pending.iter().filter(|operation| operation.kind == Kind::Send)).await?;
            }
            mint.renew_expiring_proofs(trigger).await
        };
        match rest.await {
            Err(Error::Storage(error)) => Err(error.into()),
            Ok(()) | Err(Error::UntrustedMint(_)) => Ok(None),
            Err(error) => {
                tracing::warn!("{url}: {error}");
                Ok(Some(error.to_string()))
            }
        }
    }

    /// Whether a timer may ask about pending payments and proofs. They can stay so for days, and asking without
    /// a pause would keep the mint's rate limit used up.
    fn may_poll_what_is_pending(&self, url: &MintUrl) -> Result<bool> {
        use DeferredReason::{MintUnreachable, ProofsPending};
        let is_held_up =
            |operation: &Operation| matches!(operation.deferred_reason, Some(ProofsPending | MintUnreachable));
        let is_anything_pending = self.store.read(|db| {
            Ok(!db.batches_at(url)?.is_empty()
                || !db.proofs_held(url, Holding::Pending)?.is_empty()
                || db.operations_at(url, State::Deferred)?.iter().any(is_held_up))
        })?;
        Ok(!is_anything_pending || self.store.write(|db| db.count_poll(url, PENDING_POLLS))?.is_none())
    }
}

impl Mint<'_> {
    /// Mints the top-ups that have been paid. What holds one up is written on it.
    async fn check_top_ups(&mut self, trigger: Trigger) -> Result<()> {
        let asker = if trigger == Trigger::Timer { Asker::Poll } else { Asker::Once };
        for top_up in self.store.read(|db| db.payable_top_ups(&self.url))? {
            if asker == Asker::Poll && top_up.details.retry_at > Some(self.store.now()) {
                continue;
            }
            match self.mint_if_paid(top_up.id, asker).await {
                Err(Error::Mint(MintError::RateLimited(_))) if asker == Asker::Poll => {}
                Err(error) => {
                    let note = |top_up: &mut Operation| top_up.cause = Some(error.to_string());
                    self.store.write(|db| db.change_operation(top_up.id, note))?;
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Swaps the proofs of keysets that expire soon for others, since a mint owes nothing for them afterwards.
    async fn renew_expiring_proofs(&mut self, trigger: Trigger) -> Result<()> {
        let mut keysets = self.profile.keysets.clone();
        keysets.retain(|keyset| self.profile.expires_soon(keyset) && keyset.final_expiry > Some(self.store.now()));
        for keyset in keysets {
            let mut expiring = self.store.read(|db| self.held(db, &keyset.unit))?;
            expiring.retain(|coin| coin.keyset == keyset.id);
            expiring.truncate(self.profile.max_array_length);
            if coins::value(&expiring) <= coins::fee(&expiring) {
                continue;
            }
            if trigger == Trigger::Recovery {
                self.refresh().await?;
            }
            self.refresh_if_stale().await?;
            let needed_until = keyset.final_expiry.unwrap_or_default();
            if self.profile.best_keyset(&keyset.unit, needed_until).is_some() {
                let rows: HashSet<_> = expiring.iter().map(|coin| coin.row).collect();
                let still_held = |held: &[Coin]| held.iter().filter(|coin| rows.contains(&coin.row)).copied().collect();
                let spend = Spend::new(Kind::Renew, &keyset.unit, needed_until);
                self.spend(&spend, |_, _, held| Ok(SwapChoice { inputs: still_held(held), ..Default::default() }))
                    .await?;
            }
        }
        Ok(())
    }
}
