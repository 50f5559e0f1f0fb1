//! Which mint holds a bounty's escrow.

use earnest_directory::{Directory, Entry};
use earnest_protocol::message::EscrowType;
use earnest_protocol::{Amount, MintUrl};
use earnest_wallet::{CurrencyUnit, Error as WalletError, Profile};
use futures_util::future::join_all;
use nostr::PublicKey;

use crate::{Error, Node};

/// The score of a mint that nobody has rated.
const UNRATED: f64 = earnest_directory::PRIOR;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MintChoice {
    pub mint: MintUrl,
    /// Completes "because".
    pub reason: String,
}

/// What a bounty asks of its mint.
#[derive(Debug, Clone, Copy)]
pub struct EscrowNeed<'a> {
    pub bid: Amount,
    pub escrow_type: EscrowType,
    pub oracles: &'a [PublicKey],
    /// How many of the Oracles have to serve the mint.
    pub quorum: usize,
}

impl Node {
    /// The best ranked of the trusted mints that can hold the escrow and at which the bid can be paid. Those that the
    /// Oracles announce come before all others. A listing alone never makes a mint a candidate.
    pub async fn choose_mint(&self, need: EscrowNeed<'_>, viewer: Option<PublicKey>) -> Result<MintChoice, Error> {
        let trusted = self.wallet.trusted_mints()?;
        join_all(trusted.iter().map(|mint| self.learn_the_software(mint))).await;
        let is_able = |mint: &&MintUrl| self.check_can_pay(mint, need.bid, need.escrow_type).is_ok();
        let able: Vec<_> = trusted.iter().filter(is_able).cloned().collect();
        // With one candidate there is nothing to choose, and no reason to wait for the relays.
        if able.len() < 2 {
            return self.best_ranked(trusted, need, viewer, "can hold an escrow");
        }
        self.look_up_oracles(need.oracles).await;
        let is_served = |mint: &&MintUrl| {
            need.oracles.iter().filter(|oracle| self.known_oracles.may_serve(oracle, mint)).count() >= need.quorum
        };
        let served: Vec<_> = able.iter().filter(is_served).cloned().collect();
        if served.is_empty() || served.len() == able.len() {
            return self.best_ranked(able, need, viewer, "can hold an escrow");
        }
        self.best_ranked(served, need, viewer, "your Oracles serve")
    }

    /// Asks a mint which software it runs, if the wallet has never done so. One that is down is asked again at the lock.
    pub(crate) async fn learn_the_software(&self, mint: &MintUrl) {
        if self.wallet.profile(mint).is_ok_and(|profile| !profile.is_some_and(|known| known.knows_the_software())) {
            self.wallet.refresh_profile(mint).await.ok();
        }
    }

    /// `what_they_share` completes "the funded mints that".
    fn best_ranked(
        &self,
        candidates: Vec<MintUrl>,
        EscrowNeed { bid, escrow_type, .. }: EscrowNeed,
        viewer: Option<PublicKey>,
        what_they_share: &str,
    ) -> Result<MintChoice, Error> {
        let directory = Directory::open_existing(&self.home)?;
        let (mut able, mut refusals) = (Vec::new(), Vec::new());
        for mint in candidates {
            match self.check_can_pay(&mint, bid, escrow_type) {
                Ok(held) => {
                    let entry = directory
                        .as_ref()
                        .map(|directory| directory.entry(&mint.to_string(), viewer))
                        .transpose()?
                        .flatten();
                    able.push((entry.as_ref().map_or(UNRATED, Entry::rank), held, mint, entry));
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
        able.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        let Some((rank, held, mint, entry)) = able.first() else {
            // The nearest miss says best what to do next: money at a mint that cannot hold the lock, then the most money.
            let nearness = |refusal: &WalletError| match refusal {
                WalletError::InsufficientFunds { held, .. } => (false, Some(*held)),
                other => (matches!(other, WalletError::UnfitMint(_)), None),
            };
            return Err(refusals.into_iter().max_by_key(nearness).map_or(Error::NoMint, Error::from));
        };
        let among = format!("the {} funded mints that {what_they_share}", able.len());
        let reason = match (able.get(1), entry) {
            (None, _) => format!("it is the only funded mint that {what_they_share}"),
            (Some((next, ..)), _) if next == rank => {
                format!("it holds the most, {held} sats, of the best ranked among {among}")
            }
            (_, Some(entry)) => format!("it ranks best among {among}, with a score of {:.2}", entry.score),
            (_, None) => format!("the directory has nothing on it, and ranks the rest of {among} below an unrated one"),
        };
        Ok(MintChoice { mint: mint.clone(), reason })
    }

    /// Better refused now than after an Oracle and a Worker have answered. Gives what can be spent there.
    pub(super) fn check_can_pay(
        &self,
        mint: &MintUrl,
        bid: Amount,
        escrow_type: EscrowType,
    ) -> Result<Amount, WalletError> {
        if !self.wallet.trusted_mints()?.contains(mint) {
            return Err(WalletError::UntrustedMint(mint.clone()));
        }
        let profile = self.wallet.profile(mint)?;
        let fee_ppk = profile.as_ref().and_then(|profile| profile.sat_fee_ppk()).unwrap_or(0);
        // One swap locks the escrow, and another collects it.
        let least_fees = fee_ppk.div_ceil(1000).saturating_mul(2);
        let needed = Amount::from(bid.to_u64().saturating_add(least_fees));
        let held = self.wallet.available(mint, &CurrencyUnit::Sat)?;
        if held < needed {
            return Err(WalletError::InsufficientFunds { needed, held });
        }
        if let Some(profile) = profile.filter(Profile::knows_the_software) {
            profile.features().check_escrow(escrow_type.lock_kind())?;
        }
        Ok(held)
    }
}
