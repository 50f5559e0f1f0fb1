//! Finding our proofs at a mint from the seed alone (NUT-09 and NUT-13).

use std::collections::HashSet;

use cashu::{KeySetInfo, MintUrl};

use crate::batch::{Output, y_of};
use crate::mint::Mint;
use crate::store::{Fingerprint, Holding};
use crate::{Error, Kind, Operation, State, Wallet};

/// As NUT-13 suggests, so any mint takes it.
const COUNTERS_PER_REQUEST: usize = 100;
/// Twice what NUT-13 suggests, for seeds that another wallet has left gaps in.
const LONGEST_GAP: u32 = 600;

impl Wallet {
    /// Searches all keysets of a trusted mint, and gives one operation for each in which something new was found.
    /// It is safe to repeat. Deferred tokens and locked escrows do not come from the seed, and are not found.
    pub async fn restore(&self, mint: &MintUrl) -> Result<Vec<Operation>, Error> {
        let _lock = self.lock_mint(mint).await?;
        let mut mint = Mint::cached(self, mint)?;
        mint.refresh().await?;
        mint.resume_open_batches().await?;
        mint.check_own_proofs(Holding::Spendable).await?;
        mint.check_own_proofs(Holding::Pending).await?;
        let mut restored = Vec::new();
        for keyset in mint.profile.keysets.clone() {
            restored.extend(mint.restore_keyset(&keyset).await?);
        }
        Ok(restored)
    }
}

impl Mint<'_> {
    /// Also moves the keyset's counter past all that the mint has signed.
    pub(crate) async fn restore_keyset(&mut self, keyset: &KeySetInfo) -> Result<Option<Operation>, Error> {
        let (wallet, id) = (self.wallet, keyset.id);
        let (mut search_until, open) =
            wallet.store.write(|db| Ok((db.next_counter(id)?, db.batches_at(&self.url)?)))?;
        // Their own batch will claim these.
        let in_open_batches: HashSet<_> =
            open.iter().flat_map(|batch| &batch.plan.outputs).map(|output| output.blinded).collect();
        let (mut next, mut restored) = (0, None);
        while next < search_until + LONGEST_GAP {
            let counters = (next..).take(COUNTERS_PER_REQUEST.min(self.profile.max_array_length));
            let mut outputs: Vec<_> = counters.map(|counter| Output::derived(&wallet.seed, id, counter)).collect();
            next += outputs.len() as u32;
            let signed =
                self.client.restore(&outputs.iter().map(|output| output.message(id)).collect::<Vec<_>>()).await?;
            outputs.retain(|output| signed.contains_key(&output.blinded));
            let Some(last) = outputs.last().and_then(|output| output.counter) else { continue };
            search_until = search_until.max(last + 1);

            let states = self.states(&outputs.iter().map(|output| y_of(&output.secret)).collect::<Vec<_>>()).await?;
            let keys = self.keys(id).await?;
            wallet.store.write(|db| {
                let mut found = 0u64;
                for (output, state) in outputs.iter().zip(states) {
                    output.counter.into_iter().try_for_each(|counter| db.mark_counter_used(id, counter))?;
                    let Some(holding) =
                        Holding::as_the_mint_says(state).filter(|_| !in_open_batches.contains(&output.blinded))
                    else {
                        continue;
                    };
                    let proof = output.unblind(&signed[&output.blinded], id, &keys)?;
                    let is_queued = db.holder_of(Fingerprint::of(&self.url, &proof.clone().into()))?.is_some();
                    if !is_queued && db.add_proof(&self.url, &keyset.unit, &proof, holding)? {
                        found = found.saturating_add(proof.amount.to_u64());
                    }
                }
                restored = match restored {
                    _ if found == 0 => restored,
                    None => Some(db.add_operation(
                        Operation::new(Kind::Restore, State::Finalized, &self.url, &keyset.unit, found.into()),
                        None,
                    )?),
                    Some(id) => Some(
                        db.change_operation(id, |so_far| {
                            so_far.amount = so_far.amount.to_u64().saturating_add(found).into()
                        })?
                        .id,
                    ),
                };
                Ok(())
            })?;
        }
        restored.map(|id| wallet.operation(id)).transpose()
    }

    /// Brings those of our proofs in line with what the mint says of them.
    pub(crate) async fn check_own_proofs(&self, holding: Holding) -> Result<(), Error> {
        let ys: Vec<_> = self
            .wallet
            .store
            .read(|db| db.proofs_held(&self.url, holding))?
            .iter()
            .map(|proof| y_of(&proof.secret))
            .collect();
        let states = self.states(&ys).await?;
        let changed: Vec<_> = ys
            .into_iter()
            .zip(states.into_iter().map(Holding::as_the_mint_says))
            .filter(|(_, now)| *now != Some(holding))
            .collect();
        self.wallet.store.write(|db| changed.into_iter().try_for_each(|(y, holding)| db.set_holding(y, holding)))
    }
}
