//! What a bounty would take from this wallet, before it is posted.

use earnest_wallet::{CurrencyUnit, LockFees, MintUrl};
use nostr::PublicKey;
use schemars::JsonSchema;
use serde::Serialize;

use super::cost::{ASSUMED_FEE_PPK, Pricing};
use crate::{BountyFields, Cost, Error, ErrorCode, Home, Narrate, NewBounty, Result};

/// Stands in for the page or the description, on which no cost depends. Nothing is sent to it.
const ANY_WORK: &str = "https://page.invalid";

/// What a bounty would cost, in sats, at the mint's present fee and with the proofs that the wallet now holds.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CostPreview {
    /// The cost if the first Worker quotes the whole bid and is approved. The wallet has to hold this much.
    pub cost: Cost,
    /// Where the Oracles' part of it comes from.
    pub cost_basis: String,
    /// The cost if it also takes all its tries, and each Oracle charges `max_fee` whatever it announces.
    pub most_cost: u64,
    /// The fees that are lost if all tries fail and the pay is refunded, with the Oracles' part as in `cost`.
    pub lost_if_refunded: u64,
    /// The most Workers that would be hired.
    pub tries: u8,
    /// The most that each Oracle may charge.
    pub max_fee: u64,
    /// The mint that would hold the escrow or, if none can, the one with the most money.
    #[schemars(with = "Option<String>")]
    pub mint: Option<MintUrl>,
    /// What can be spent at that mint.
    pub spendable: u64,
    /// The largest bid that this pays for on the same terms, which is 0 if there is none.
    pub largest_bid: u64,
    /// Why the bounty would be refused, or would find no Oracle that is cheap enough.
    pub problem: Option<Error>,
}

/// What the wallet has at the mint of a bounty, before any of it is locked.
pub(super) struct FundsAtMint {
    mint: Option<MintUrl>,
    fees: LockFees,
    spendable: u64,
}

impl Home {
    /// Works out what a bounty would cost, and posts nothing. Of its work only the kind counts, which is a page unless
    /// `photo` or `task` is given, so a form can ask before it is filled in.
    pub async fn preview_bounty(&self, fields: &BountyFields, usual_oracles: &[PublicKey]) -> Result<CostPreview> {
        let new = only_what_costs(fields).parse(&self.usual_oracles(usual_oracles)?)?;
        self.check_postable(&new)?;
        self.node()?.look_up_oracles(&new.panel.oracles).await;
        match self.settle_mint(&new, |_| {}).await {
            Ok(mint) => self.preview_at(&new, Some(mint)),
            Err(refusal) => {
                let richest = self.wallet()?.mint_to_spend_from(&CurrencyUnit::Sat)?;
                Ok(CostPreview { problem: Some(refusal), ..self.preview_at(&new, new.mint.clone().or(richest))? })
            }
        }
    }

    fn preview_at(&self, new: &NewBounty, mint: Option<MintUrl>) -> Result<CostPreview> {
        self.preview_with(new, self.funds_at(mint)?)
    }

    pub(super) fn funds_at(&self, mint: Option<MintUrl>) -> Result<FundsAtMint> {
        let (fees, spendable) = match &mint {
            Some(mint) => (self.lock_fees(mint)?, self.wallet()?.available(mint, &CurrencyUnit::Sat)?.to_u64()),
            None => (LockFees::without_wallet(ASSUMED_FEE_PPK), 0),
        };
        Ok(FundsAtMint { mint, fees, spendable })
    }

    pub(super) fn preview_with(&self, new: &NewBounty, funds: FundsAtMint) -> Result<CostPreview> {
        let FundsAtMint { mint, fees, spendable } = funds;
        let pricing = self.pricing(new)?;
        let too_dear = |ending| Error::new(ErrorCode::TooDear, Narrate::narrate(&ending)).in_field("max_fee");
        Ok(CostPreview {
            cost: pricing.cost(&fees),
            cost_basis: pricing.basis(),
            most_cost: Pricing::at_the_fee_limit(new).cost_with_all_tries(&fees),
            lost_if_refunded: pricing.cost_with_all_tries(&fees) - new.bid,
            tries: new.most_tries(),
            max_fee: new.fee_limit(new.bid),
            mint,
            spendable,
            largest_bid: pricing.largest_bid(spendable, &fees),
            problem: pricing.obstacle().map(too_dear),
        })
    }

    /// Prices a bounty by the announcements that this process has looked up so far.
    pub(super) fn pricing<'a>(&self, new: &'a NewBounty) -> Result<Pricing<'a>> {
        let node = self.node()?;
        Ok(Pricing::new(new, |oracle| node.announced_fee_ppm(oracle)))
    }

    pub(super) fn lock_fees(&self, mint: &MintUrl) -> Result<LockFees> {
        Ok(self.wallet()?.lock_fees(mint)?.unwrap_or(LockFees::without_wallet(ASSUMED_FEE_PPK)))
    }
}

fn only_what_costs(fields: &BountyFields) -> BountyFields {
    let is_a_page = fields.photo.is_none() && fields.task.is_none();
    BountyFields {
        url: is_a_page.then(|| ANY_WORK.to_owned()),
        task: (!is_a_page).then(|| ANY_WORK.to_owned()),
        bid: fields.bid,
        oracles: fields.oracles.clone(),
        quorum: fields.quorum,
        escrow_type: fields.escrow_type,
        tries: fields.tries,
        max_fee: fields.max_fee,
        mint: fields.mint.clone(),
        ..BountyFields::default()
    }
}
