//! Finding our proofs at a mint from the seed alone (NUT-09 and NUT-13).

use std::collections::HashSet;
use std::time::Duration;

use cashu::{KeySetInfo, MintUrl};

use crate::batch::{BlindedOutput, y_of, ys_of};
use crate::mint::{Mint, base64_id};
use crate::store::{Db, Holding};
use crate::{Error, Kind, Operation, OperationId, Result, State, Token, Wallet};

/// A search ends after this many unused counters: twice what NUT-13 suggests, since other wallets leave gaps.
const LONGEST_GAP: u32 = 600;

/// How far a restore has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RestoreProgress {
    /// The search of one of the mint's keysets begins. `number` is its place among those searched, counted from 1.
    Keyset { number: usize, of: usize },
    /// The mint limits its requests, so the search pauses for this long.
    Waiting(Duration),
}

/// The search of one keyset, which can go on after a pause.
#[derive(Default)]
struct KeysetSearch {
    next_counter: u32,
    /// One past the highest counter that the mint was found to have signed.
    signed_until: u32,
    /// The most counters in one request, once the mint has turned out to take fewer than it says.
    reduced_count: Option<usize>,
    restored: Option<OperationId>,
}

impl Wallet {
    /// Searches all keysets of a trusted mint, and gives one operation for each in which something new was found.
    /// It waits out the mint's rate limit, and is safe to repeat. Deferred tokens and locked escrows do not come from
    /// the seed, and are not found here.
    pub async fn restore(&self, url: &MintUrl, mut show: impl FnMut(RestoreProgress)) -> Result<Vec<Operation>> {
        let mut keysets = loop {
            match self.prepare_restore(url).await {
                Ok(keysets) => break keysets,
                Err(error) => wait_out(error, &mut show).await?,
            }
        };
        keysets.retain(|keyset| base64_id::original(&keyset.id.to_bytes()).is_none());
        let mut restored = Vec::new();
        for (number, keyset) in (1..).zip(&keysets) {
            show(RestoreProgress::Keyset { number, of: keysets.len() });
            let mut search = KeysetSearch::default();
            while let Err(error) = self.search_on(url, keyset, &mut search).await {
                wait_out(error, &mut show).await?;
            }
            if let Some(id) = search.restored {
                restored.push(self.operation(id)?);
            }
        }
        Ok(restored)
    }

    /// Whether a trusted mint shows every proof of each token as spent. It asks about all together, and waits out the
    /// mint's rate limit.
    pub async fn are_spent(
        &self,
        url: &MintUrl,
        tokens: &[Token],
        mut show: impl FnMut(RestoreProgress),
    ) -> Result<Vec<bool>> {
        let mint = Mint::cached(self, url)?;
        let ys: Vec<_> = tokens.iter().flat_map(|token| &token.proofs).map(|proof| y_of(&proof.secret)).collect();
        let mut spent = HashSet::new();
        for some in ys.chunks(mint.profile.max_array_length) {
            loop {
                match mint.spent_among(some).await {
                    Ok(found) => break spent.extend(found),
                    Err(error) => wait_out(error.into(), &mut show).await?,
                }
            }
        }
        Ok(tokens.iter().map(|token| token.proofs.iter().all(|proof| spent.contains(&y_of(&proof.secret)))).collect())
    }

    /// Brings what the wallet already has in line with the mint, and gives the mint's keysets.
    async fn prepare_restore(&self, url: &MintUrl) -> Result<Vec<KeySetInfo>> {
        let mut mint = Mint::locked(self, url).await?;
        mint.refresh().await?;
        mint.resume_open_batches().await?;
        mint.check_own_proofs(Holding::Spendable).await?;
        mint.check_own_proofs(Holding::Pending).await?;
        Ok(mint.profile.keysets)
    }

    /// Goes on with a search. The mint is locked only meanwhile, so that a pause keeps no other call waiting.
    async fn search_on(&self, url: &MintUrl, keyset: &KeySetInfo, search: &mut KeysetSearch) -> Result<()> {
        Mint::locked(self, url).await?.search(keyset, search).await
    }
}

/// Sleeps through a rate limit, and gives any other error back.
async fn wait_out(error: Error, show: &mut impl FnMut(RestoreProgress)) -> Result<()> {
    let wait = error.retry_after().ok_or(error)?;
    show(RestoreProgress::Waiting(wait));
    tokio::time::sleep(wait).await;
    Ok(())
}

impl Mint<'_> {
    /// Takes in what the mint has signed in a keyset, and moves the keyset's counter past it.
    pub(crate) async fn restore_keyset(&mut self, keyset: &KeySetInfo) -> Result<()> {
        self.search(keyset, &mut KeysetSearch::default()).await
    }

    async fn search(&mut self, keyset: &KeySetInfo, search: &mut KeysetSearch) -> Result<()> {
        let counters_used = self.store.write(|db| db.next_counter(keyset.id))?;
        let open = self.store.read(|db| db.batches_at(&self.url))?;
        // Their own batch will claim these.
        let in_open_batches: HashSet<_> =
            open.iter().flat_map(|batch| &batch.plan.outputs).map(|output| output.blinded).collect();
        while search.next_counter < search.signed_until.max(counters_used) + LONGEST_GAP {
            let count = search.reduced_count.unwrap_or(LONGEST_GAP as usize).min(self.profile.max_array_length);
            let derive = |counter| BlindedOutput::derived(&self.wallet.seed, keyset.id, counter);
            let mut outputs: Vec<_> = (search.next_counter..).take(count).map(derive).collect();
            let messages: Vec<_> = outputs.iter().map(|output| output.message(keyset.id)).collect();
            let signed = match self.client.restore(&messages).await {
                Err(error) if error.is_too_many() && count > 1 => {
                    search.reduced_count = Some(count / 2);
                    continue;
                }
                reply => reply?,
            };
            outputs.retain(|output| signed.contains_key(&output.blinded));
            if let Some(last) = outputs.last().and_then(|output| output.counter) {
                let ys: Vec<_> = outputs.iter().map(|output| y_of(&output.secret)).collect();
                let states = self.states(&ys).await?;
                let keys = self.keys(keyset.id).await?;
                self.store.write(|db| {
                    let mut found = 0u64;
                    for (output, state) in outputs.iter().zip(states) {
                        if let Some(counter) = output.counter {
                            db.mark_counter_used(keyset.id, counter)?;
                        }
                        let Some(holding) = Holding::as_the_mint_says(state) else { continue };
                        if in_open_batches.contains(&output.blinded) {
                            continue;
                        }
                        let proof = output.unblind(&signed[&output.blinded], keyset.id, &keys)?;
                        let is_queued = db.holder_of_proof(&self.url, &proof.clone().into())?.is_some();
                        if !is_queued && db.add_proof(&self.url, &keyset.unit, &proof, holding)? {
                            found = found.saturating_add(proof.amount.to_u64());
                        }
                    }
                    self.record_found(db, keyset, found, search)
                })?;
                search.signed_until = last + 1;
            }
            search.next_counter += count as u32;
        }
        Ok(())
    }

    /// Adds an amount to the keyset's restore operation, which is made with the first that is found.
    fn record_found(&self, db: &Db, keyset: &KeySetInfo, found: u64, search: &mut KeysetSearch) -> Result<()> {
        if let Some(id) = search.restored {
            db.change_operation(id, |so_far| so_far.amount = so_far.amount.to_u64().saturating_add(found).into())?;
        } else if found > 0 {
            let restore = Operation::new(Kind::Restore, State::Finalized, &self.url, &keyset.unit, found.into());
            search.restored = Some(db.add_operation(restore, None)?);
        }
        Ok(())
    }

    /// Brings our proofs with this holding in line with what the mint says of them.
    pub(crate) async fn check_own_proofs(&self, holding: Holding) -> Result<()> {
        let proofs = self.store.read(|db| db.proofs_held(&self.url, holding))?;
        let states = self.states(&ys_of(&proofs)).await?;
        let changed = proofs.iter().zip(states).filter(|(_, state)| Holding::as_the_mint_says(*state) != Some(holding));
        self.store.write(|db| db.follow_the_mint(&self.url, changed))
    }
}
