//! Which mint holds a bounty's escrow.

use earnest_directory::{Directory, Entry};
use earnest_protocol::message::EscrowType;
use earnest_protocol::{Amount, MintUrl};
use earnest_wallet::{CurrencyUnit, Error as WalletError};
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

impl Node {
    /// The best ranked of the trusted mints that can hold an escrow and at which the bid can be paid. A listing alone
    /// never makes a mint a candidate.
    pub fn choose_mint(
        &self,
        bid: Amount,
        escrow_type: EscrowType,
        viewer: Option<PublicKey>,
    ) -> Result<MintChoice, Error> {
        let directory = Directory::open_existing(&self.home)?;
        let (mut able, mut refusals) = (Vec::new(), Vec::new());
        for mint in self.wallet.trusted_mints()? {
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
            // The nearest miss says best what to do next.
            let held = |refusal: &WalletError| {
                if let WalletError::InsufficientFunds { held, .. } = refusal { Some(*held) } else { None }
            };
            return Err(refusals.into_iter().max_by_key(held).map_or(Error::NoMint, Error::from));
        };
        let among = format!("the {} funded mints that can hold an escrow", able.len());
        let reason = match (able.get(1), entry) {
            (None, _) => "it is the only funded mint that can hold an escrow".to_owned(),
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
        profile.iter().try_for_each(|profile| profile.require(escrow_type.nuts()))?;
        let fee_ppk = profile.and_then(|profile| profile.sat_fee_ppk()).unwrap_or(0);
        // One swap locks the escrow, and another collects it.
        let least_fees = fee_ppk.div_ceil(1000).saturating_mul(2);
        let (needed, balances) = (Amount::from(bid.to_u64().saturating_add(least_fees)), self.wallet.balances()?);
        let held = balances
            .iter()
            .find(|held| held.mint == *mint && held.unit == CurrencyUnit::Sat)
            .map_or(Amount::ZERO, |held| held.spendable);
        if held < needed { Err(WalletError::InsufficientFunds { needed, held }) } else { Ok(held) }
    }
}
