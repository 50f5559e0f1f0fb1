//! Topping up, and sending a token.
//!
//! A hash of a `NewSend` is stored with its idempotency key. So a field that is added to it has to be left out of its
//! JSON while it is unset.

use cashu::{Conditions, SpendingConditions};
use earnest_node::IdempotentCall;
use earnest_wallet::{CurrencyUnit, MintUrl, OperationId, SendAmount, SendPrice, SendRequest, State, parse_mint_url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Home, Operation, PaymentPreview, Result, input};

/// Money to add by paying a Lightning invoice.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTopUp {
    /// How much to add.
    pub amount: u64,
    /// The mint. It may be left out if only one is trusted.
    pub mint: Option<String>,
    /// The unit of the ecash, by default `sat`.
    pub unit: Option<String>,
}

/// A token to make.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSend {
    /// How much to send.
    pub amount: Option<u64>,
    /// In place of `amount`: all that is held at the mint.
    #[serde(default)]
    pub all: bool,
    /// The mint, by default the one at which most is held.
    pub mint: Option<String>,
    /// The unit of the ecash, by default `sat`.
    pub unit: Option<String>,
    /// A key to lock the token to: an npub, or 64 or 66 hex digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The seconds after which a locked token can be taken back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refund_after: Option<u64>,
}

impl Home {
    /// Gets an invoice. Once that is paid, [`Home::await_top_up`] or any recovery mints the money.
    pub async fn top_up(&self, new: NewTopUp) -> Result<Operation> {
        let wallet = self.wallet()?;
        let mint = match (new.mint, &wallet.trusted_mints()?[..]) {
            (Some(named), _) => parse_mint_url(&named)?,
            (None, [only]) => only.clone(),
            (None, []) => return Err(earnest_node::Error::NoMint.into()),
            (None, _) => {
                return Err(Error::usage("the wallet trusts several mints, and none is named").in_field("mint"));
            }
        };
        Ok(Operation::in_full(wallet.begin_top_up(&mint, new.amount.into(), &unit(new.unit.as_deref())?).await?))
    }

    /// Waits until a top-up's invoice is paid, and mints the money.
    pub async fn await_top_up(&self, id: OperationId) -> Result<Operation> {
        let top_up = self.wallet()?.await_top_up(id).await?;
        if top_up.state != State::Finalized {
            return Err(Error::new(ErrorCode::TopUpFailed, top_up.cause.unwrap_or_else(|| "it was cancelled".into())));
        }
        Ok(Operation::in_full(top_up))
    }

    /// What a token would cost to make. It makes no request.
    pub fn preview_send(&self, new: &NewSend) -> Result<PaymentPreview> {
        let request = self.send_request(new)?;
        let SendPrice { amount, most_fee } = self.wallet()?.price_send(&request)?;
        Ok(PaymentPreview::new(&request.mint, &request.unit, amount, most_fee))
    }

    /// Makes a token. Repeating the call with its idempotency key gives the same token.
    pub async fn send(&self, new: NewSend, idempotency_key: Option<String>) -> Result<Operation> {
        let mut request = self.send_request(&new)?;
        if let Some(key) = idempotency_key {
            let call = IdempotentCall::new(key, &("send", &new))?;
            // Another mint may be the richest when the call is repeated.
            request.mint = self.node_for_money()?.store().decide_once(&call, request.mint)?;
            request.idempotency_key = Some(call.wallet_key());
        }
        Ok(Operation::in_full(self.wallet()?.send(&request).await?))
    }

    fn send_request(&self, new: &NewSend) -> Result<SendRequest> {
        let amount = chosen_amount(new.amount, new.all)?;
        let lock = self.lock_for(new)?;
        let unit = unit(new.unit.as_deref())?;
        let mint = self.mint_to_spend_from(new.mint.as_deref(), &unit)?;
        Ok(SendRequest { mint, unit, amount, lock, idempotency_key: None })
    }

    /// The mint that is named, else the richest.
    pub(super) fn mint_to_spend_from(&self, named: Option<&str>, unit: &CurrencyUnit) -> Result<MintUrl> {
        match named {
            Some(named) => Ok(parse_mint_url(named)?),
            None => Ok(self.wallet()?.mint_to_spend_from(unit)?.ok_or(earnest_node::Error::NoMint)?),
        }
    }

    fn lock_for(&self, send: &NewSend) -> Result<Option<SpendingConditions>> {
        let payee = match (&send.to, send.refund_after) {
            (Some(payee), _) => payee,
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(Error::usage("`refund_after` is for a token that is locked with `to`")),
        };
        // Nutshell writes a key to lock to as `P2PK:02…`.
        let payee = match payee.trim().split_once(':') {
            Some((kind, key)) if kind.eq_ignore_ascii_case("P2PK") => key.trim(),
            _ => payee.trim(),
        };
        let key = match payee.parse() {
            Ok(key) => key,
            // A Cashu key has a parity byte, and a Nostr key is taken to be even.
            Err(_) => format!("02{}", input::key(payee)?.to_hex()).parse().map_err(Error::usage)?,
        };
        let own_key = self.wallet()?.receiving_key();
        let refund = send.refund_after.map(|seconds| Conditions {
            locktime: Some((nostr::Timestamp::now() + seconds).as_secs()),
            refund_keys: Some(vec![own_key]),
            ..Conditions::default()
        });
        Ok(Some(SpendingConditions::new_p2pk(key, refund)))
    }
}

pub(super) fn chosen_amount(amount: Option<u64>, all: bool) -> Result<SendAmount> {
    match (amount, all) {
        (Some(amount), false) => Ok(SendAmount::Exactly(amount.into())),
        (None, true) => Ok(SendAmount::All),
        _ => Err(Error::usage("give either `amount` or `all`")),
    }
}

pub(super) fn unit(named: Option<&str>) -> Result<CurrencyUnit> {
    named.map_or(Ok(CurrencyUnit::Sat), str::parse).map_err(Error::usage)
}
