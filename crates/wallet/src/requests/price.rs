//! The mint from which someone's request is paid, the proofs that the payee gets, and what they cost.

use std::cmp::Reverse;

use cashu::nut10::{self, Kind as LockKind};
use cashu::secret::Secret;
use cashu::{CurrencyUnit, MintUrl, Nut10SecretRequest, PaymentRequest, SpendingConditions};

use crate::batch::BlindedOutput;
use crate::coins::{self, Coin};
use crate::fees::{split_netting, total};
use crate::mint::{Mint, OutputKeyset};
use crate::receive::MAX_SECRET;
use crate::send::{SwapChoice, cover};
use crate::{Error, FeeBound, OperationId, Result, Wallet, parse_mint_url};

const NUT_MELT: u8 = 5;
/// One proof for each bit of an amount.
const MOST_PROOFS: usize = 64;

/// A payment to make of someone's request.
pub struct RequestOrder {
    pub request: PaymentRequest,
    /// The keys and URLs that it is delivered to, which tell it from another payee's request with the same id.
    pub payees: Vec<String>,
    /// What the payee is to get after the mint's fee.
    pub amount: u64,
    pub unit: CurrencyUnit,
    /// The mint to pay from. Without one, the richest of those that the request takes.
    pub mint: Option<MintUrl>,
    /// The most that the fees may come to, by default as for any payment.
    pub max_fee: Option<FeeBound>,
    /// The send of the request's latest payment, if the call is only to deliver that again.
    pub resend: Option<OperationId>,
    /// With a key, repeating the call gives the same payment.
    pub idempotency_key: Option<String>,
}

/// What a payment of a request would cost.
#[derive(Debug, Clone)]
pub struct RequestPrice {
    pub mint: MintUrl,
    /// All that it costs besides the amount: our swap, the payee's swap, and the payee's charge for another mint.
    pub fee: u64,
    /// The send of an earlier payment, which would only be delivered again.
    pub earlier: Option<OperationId>,
}

impl RequestOrder {
    /// The URL under which the request lists a mint, which may be one that the mint has left.
    pub(super) fn name_for(&self, mint: &MintUrl, wallet: &Wallet) -> Option<MintUrl> {
        let mut listed = self.request.mints.iter().filter_map(|listed| parse_mint_url(&listed.to_string()).ok());
        listed.find(|listed| wallet.current_url(listed).is_ok_and(|current| current == *mint))
    }

    fn lists(&self, mint: &MintUrl, wallet: &Wallet) -> bool {
        self.name_for(mint, wallet).is_some()
    }

    fn takes(&self, mint: &MintUrl, wallet: &Wallet) -> bool {
        self.request.mints.is_empty() || self.request.mint_preferred == Some(true) || self.lists(mint, wallet)
    }
}

impl Wallet {
    /// The price at the first mint that can pay. Those that the request lists come first, and then the richest.
    pub(super) async fn price_of_new(&self, order: &RequestOrder) -> Result<RequestPrice> {
        if order.amount == 0 {
            return Err(Error::BadAmount);
        }
        let mut mints = Vec::new();
        for mint in order.mint.clone().map_or_else(|| self.trusted_mints(), |named| Ok(vec![named]))? {
            if order.takes(&mint, self) {
                mints.push((!order.lists(&mint, self), Reverse(self.available(&mint, &order.unit)?), mint));
            }
        }
        mints.sort();
        let mut first_error = None;
        for (_, _, mint) in mints {
            match self.price_at(&mint, order).await {
                Ok(fee) => return Ok(RequestPrice { mint, fee, earlier: None }),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| Error::NoCommonMint(order.request.mints.clone())))
    }

    async fn price_at(&self, url: &MintUrl, order: &RequestOrder) -> Result<u64> {
        let mut mint = Mint::locked(self, url).await?;
        mint.resume_open_swaps().await?;
        let held = self.store.read(|db| mint.held(db, &order.unit))?;
        // A mint that plainly holds too little is not dialled.
        cover(&held, order.amount, &order.unit)?;
        mint.refresh_if_stale().await?;
        let keyset = mint.output_keyset(&order.unit, self.store.now()).await?;
        let choice = mint.choose_for_request(order, &keyset, &held)?;
        let sent = total(choice.locked.iter().filter_map(|output| output.amount).chain(choice.plain));
        Ok(sent.saturating_add(coins::fee(&choice.inputs)) - order.amount)
    }
}

impl Mint<'_> {
    /// Chooses a swap whose token leaves the payee with the amount once it has paid for a swap of its own.
    pub(super) fn choose_for_request(
        &self,
        order: &RequestOrder,
        keyset: &OutputKeyset,
        held: &[Coin],
    ) -> Result<SwapChoice> {
        let net = order.amount.saturating_add(self.payees_charge(order)?);
        let amounts = split_netting(net, keyset.info.input_fee_ppk, &keyset.denominations, MOST_PROOFS);
        let amounts = amounts.ok_or(Error::BadAmount)?;
        let inputs = cover(held, total(amounts.iter().copied()), &order.unit)?;
        let Some(lock) = &order.request.nut10 else {
            return Ok(SwapChoice { inputs, plain: amounts, locked: Vec::new() });
        };
        // A mint that does not know a lock treats the token as anyone's.
        self.profile.require(if lock.kind == LockKind::HTLC { 14 } else { 11 })?;
        let mut locked = Vec::new();
        for amount in amounts {
            locked.push(BlindedOutput::locked(secret_with(lock)?, amount, 0));
        }
        Ok(SwapChoice { inputs, plain: Vec::new(), locked })
    }

    /// What the payee adds for ecash that it has to melt to reach a mint of its own. Of the ways to melt, the wallet
    /// knows only whether a mint has BOLT11.
    fn payees_charge(&self, order: &RequestOrder) -> Result<u64> {
        let methods = &order.request.supported_methods;
        if methods.is_empty() || order.lists(&self.url, self.wallet) {
            return Ok(0);
        }
        self.profile.require(NUT_MELT)?;
        let bolt11 = methods.iter().find(|method| method.method.eq_ignore_ascii_case("bolt11"));
        let bolt11 = bolt11.ok_or(Error::BadPaymentRequest("it takes no mint that pays out only by BOLT11"))?;
        Ok(bolt11.fee.map_or(0, u64::from))
    }
}

/// A new secret with exactly the lock that was asked for, tags of the payee's own included.
fn secret_with(lock: &Nut10SecretRequest) -> Result<Secret> {
    let secret = Secret::try_from(nut10::Secret::from(lock.clone())).map_err(|_| Error::BadLock)?;
    let is_enforceable = SpendingConditions::try_from(&secret).is_ok_and(|conditions| conditions.validate().is_ok());
    if !is_enforceable || secret.len() > MAX_SECRET {
        return Err(Error::BadLock);
    }
    Ok(secret)
}
