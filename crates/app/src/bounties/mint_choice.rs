//! Which mint holds a bounty's escrow.

use earnest_directory::{Entry, PRIOR};
use earnest_protocol::requester::Ask;
use earnest_wallet::{Amount, CurrencyUnit, Error as WalletError, MintUrl};
use futures_util::future::join_all;

use crate::{Error, Home, NewBounty, Result, Work};

/// The mint that was chosen for a bounty that named none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MintChoice {
    /// The chosen mint.
    pub mint: MintUrl,
    /// Why it was chosen, in words that can follow "because".
    pub reason: String,
}

/// A trusted mint that can hold the escrow, and at which the bid and its fees can be paid.
struct Candidate {
    mint: MintUrl,
    held: Amount,
    entry: Option<Entry>,
}

impl Candidate {
    /// A mint that is not in the directory ranks as one that nobody has rated.
    fn rank(&self) -> f64 {
        self.entry.as_ref().map_or(PRIOR, Entry::rank)
    }
}

impl Home {
    /// Settles all that a new bounty leaves open, and posts nothing. `tell` hears of the mint if the bounty names none.
    pub async fn prepare(&self, new: NewBounty, tell: impl FnOnce(&MintChoice)) -> Result<Ask> {
        let relays = self.node_with_relays()?.settings().relays.clone();
        let mint = self.settle_mint(&new, tell).await?;
        Ok(new.into_ask(mint, relays))
    }

    /// The mint that the bounty names, or else the best one. Either way the wallet can pay the bid and all fees there.
    pub(super) async fn settle_mint(&self, new: &NewBounty, tell: impl FnOnce(&MintChoice)) -> Result<MintUrl> {
        let Some(named) = &new.mint else { return Ok(self.choose_mint(new).await.inspect(tell)?.mint) };
        self.learn_the_software(named).await?;
        match self.funds_for(new, named).await? {
            Ok(_) => Ok(named.clone()),
            Err(miss) => Err(self.explain_miss(new, named, miss)?),
        }
    }

    /// The most that the wallet can spend at any one mint that could hold this bounty's escrow.
    pub(crate) fn most_held_for(&self, new: &NewBounty) -> Result<u64> {
        let node = self.node()?;
        let mints = match &new.mint {
            Some(named) => vec![named.clone()],
            None => node.wallet().trusted_mints()?,
        };
        let held = mints.iter().filter_map(|mint| node.check_can_pay(mint, Amount::ZERO, new.panel.escrow_type).ok());
        Ok(held.max().unwrap_or_default().to_u64())
    }

    /// Chooses the best ranked candidate. Those that the Oracles serve come before all others.
    async fn choose_mint(&self, new: &NewBounty) -> Result<MintChoice> {
        let node = self.node()?;
        let mut candidates = self.candidates(new).await?;
        let mut what_they_share = "can hold an escrow";
        // With one candidate there is nothing to choose, and no reason to wait for the relays.
        if candidates.len() > 1 {
            node.look_up_oracles(&new.panel.oracles).await;
            let is_served = |candidate: &Candidate| {
                let serving = new.panel.oracles.iter().filter(|oracle| node.may_serve(oracle, &candidate.mint));
                serving.count() >= new.panel.quorum
            };
            if candidates.iter().any(is_served) && !candidates.iter().all(is_served) {
                candidates.retain(is_served);
                what_they_share = "your Oracles serve";
            }
        }
        candidates.sort_by(|one, other| other.rank().total_cmp(&one.rank()).then(other.held.cmp(&one.held)));

        let best = candidates.first().ok_or(earnest_node::Error::NoMint)?;
        let among = format!("the {} funded mints that {what_they_share}", candidates.len());
        let reason = match (candidates.get(1), &best.entry) {
            (None, _) => format!("it is the only funded mint that {what_they_share}"),
            (Some(next), _) if next.rank() == best.rank() => {
                format!("it holds the most, {} sats, of the best ranked among {among}", best.held)
            }
            (_, Some(entry)) => format!("it ranks best among {among}, with a score of {:.2}", entry.score),
            (_, None) => format!("the directory has nothing on it, and ranks the rest of {among} below an unrated one"),
        };
        Ok(MintChoice { mint: best.mint.clone(), reason })
    }

    /// A listing alone never makes a mint a candidate. If no trusted mint is one, the error is that of the nearest miss.
    async fn candidates(&self, new: &NewBounty) -> Result<Vec<Candidate>> {
        let node = self.node()?;
        let trusted = node.wallet().trusted_mints()?;
        join_all(trusted.iter().map(|mint| self.learn_the_software(mint))).await;
        let entries = self.directory_entries(&trusted)?;
        let mut candidates = Vec::new();
        let mut misses = Vec::new();
        for (mint, entry) in trusted.into_iter().zip(entries) {
            match self.funds_for(new, &mint).await? {
                Ok(held) => candidates.push(Candidate { mint, held, entry }),
                Err(miss) => misses.push((mint, miss)),
            }
        }
        // Money at a mint that cannot hold the lock says best what to do next, and then the most money.
        let nearness = |(_, miss): &(MintUrl, WalletError)| match miss {
            WalletError::UnfitMint(_) => Some(u64::MAX),
            WalletError::InsufficientFunds { held, .. } => Some(held.to_u64()),
            _ => None,
        };
        match misses.into_iter().max_by_key(nearness) {
            Some((mint, nearest)) if candidates.is_empty() => Err(self.explain_miss(new, &mint, nearest)?),
            _ => Ok(candidates),
        }
    }

    /// What can be spent at a mint, or else why the bounty cannot be paid for there.
    async fn funds_for(&self, new: &NewBounty, mint: &MintUrl) -> Result<Result<Amount, WalletError>> {
        let node = self.node()?;
        let checked = node.check_can_pay(mint, new.bid.into(), new.panel.escrow_type);
        let (Ok(held) | Err(WalletError::InsufficientFunds { held, .. })) = checked else { return Ok(checked) };
        let fees = self.lock_fees(mint)?;
        let needed = || Ok::<_, Error>(Amount::from(self.pricing(new)?.cost(&fees).total));
        // An unknown fee counts at its limit, so the relays are waited for only if their answer can matter.
        if held > Amount::ZERO && needed()? > held {
            node.look_up_oracles(&new.panel.oracles).await;
        }
        let needed = needed()?;
        Ok(if needed > held {
            Err(WalletError::InsufficientFunds { needed, held, unit: CurrencyUnit::Sat })
        } else {
            checked
        })
    }

    /// The error for a mint at which the bounty cannot be paid for, with the largest bid that could be.
    fn explain_miss(&self, new: &NewBounty, mint: &MintUrl, miss: WalletError) -> Result<Error> {
        let WalletError::InsufficientFunds { held, .. } = miss else { return Ok(Error::from(miss).in_field("mint")) };
        let mut error = Error::from(miss).in_field("bid");
        // A batch's bid is the sum for its pages, and not one that the user has given.
        let is_a_batch = matches!(&new.work, Work::Page(page) if page.batch.is_some());
        let largest = self.pricing(new)?.largest_bid(held.to_u64(), &self.lock_fees(mint)?);
        if largest > 0 && !is_a_batch {
            error.message += &format!("; the largest bid that would do is {largest}");
        }
        Ok(error)
    }

    /// Asks a mint which software it runs, if the wallet has never done so. One that is down is asked again at the lock.
    async fn learn_the_software(&self, mint: &MintUrl) -> Result<()> {
        let wallet = self.wallet()?;
        if !wallet.profile(mint)?.is_some_and(|profile| profile.knows_the_software()) {
            wallet.refresh_profile(mint).await.ok();
        }
        Ok(())
    }
}
