//! Operations, and the events that tell of their changes.

use std::str::FromStr;

use cashu::nut00::ProofV3;
use cashu::{Amount, CurrencyUnit, MintUrl};
use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::details::Details;
use crate::{Invoice, Token};

macro_rules! row_id {
    ($(#[$doc:meta] $name:ident),*) => {$(
        #[$doc]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(derive_more::Display, SerializeDisplay, DeserializeFromStr)]
        pub struct $name(pub(crate) i64);

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.trim().parse().map(Self)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

row_id! {
    /// Names an operation within one wallet. Later operations have greater ids.
    OperationId,
    /// Names one request to a mint. Operations that share it shared its fee.
    BatchId
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    TopUp,
    Receive,
    Send,
    /// Takes back a token that was sent and not claimed.
    Reclaim,
    Pay,
    /// Locks an escrow.
    Lock,
    /// Collects an escrow.
    Redeem,
    /// Collects a fee that is locked to us.
    Fee,
    /// Takes an escrow back.
    Refund,
    Restore,
    /// Moves proofs out of a keyset that is about to expire.
    Renew,
    /// Turns many proofs into few, for a payment that would need more than the mint takes at once.
    Merge,
    /// Proofs that left the balance in no other operation: they were spent elsewhere, or are damaged.
    WriteOff,
}

impl Kind {
    pub fn is_incoming(self) -> bool {
        !matches!(self, Self::Send | Self::Pay | Self::Lock | Self::Renew | Self::Merge | Self::WriteOff)
    }

    /// Whether it collects a bounty's locked money, whose proofs were checked when they were locked.
    pub(crate) fn collects_escrow(self) -> bool {
        matches!(self, Self::Redeem | Self::Fee | Self::Refund)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    /// A token is stored, and not yet swapped. The seed does not cover it.
    Deferred,
    /// A request has left, and its outcome is not yet known.
    Executing,
    /// It waits for someone else: an invoice to be paid, a payment to arrive, a token to be claimed.
    Pending,
    Finalized,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DeferredReason {
    /// Just stored, and not yet tried.
    Queued,
    /// Not worth a swap of its own.
    Dust,
    MintUnreachable,
    /// Its mint is never dialled until it is trusted.
    UntrustedMint,
    /// The mint says that someone is spending it right now.
    ProofsPending,
    UnknownKeyset,
    /// The mint would not swap it, although it is unspent. It is tried again by itself.
    Refused,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Operation {
    #[schemars(with = "String")]
    pub id: OperationId,
    pub kind: Kind,
    pub state: State,
    #[schemars(with = "String")]
    pub mint: MintUrl,
    #[schemars(with = "String")]
    pub unit: CurrencyUnit,
    /// Money that comes in adds `amount - fee` to the balance; money that goes out takes `amount + fee`.
    #[schemars(with = "u64")]
    pub amount: Amount,
    #[schemars(with = "u64")]
    pub fee: Amount,
    pub deferred_reason: Option<DeferredReason>,
    /// Why it waits or failed, for people.
    pub cause: Option<String>,
    #[schemars(with = "Option<String>")]
    pub batch_id: Option<BatchId>,
    /// Set when only part of a token could be settled, on the operation that holds the rest.
    #[schemars(with = "Option<String>")]
    pub part_of: Option<OperationId>,
    pub created_at: u64,
    #[serde(skip)]
    pub(crate) details: Details,
    /// Whether only this wallet could spend its token, by the wallet's clock when the operation was read.
    #[serde(skip)]
    pub(crate) is_ours_alone: bool,
    /// Whether its deadline had passed, by the same clock.
    #[serde(skip)]
    pub(crate) is_past_deadline: bool,
    /// The key that the operation, or the one that it is part of, was stored under when it was read.
    #[serde(skip)]
    pub idempotency_key: Option<String>,
}

impl Operation {
    /// A new operation, which gets its id and its time when it is stored.
    pub(crate) fn new(kind: Kind, state: State, mint: &MintUrl, unit: &CurrencyUnit, amount: Amount) -> Self {
        Self {
            id: OperationId::default(),
            kind,
            state,
            mint: mint.clone(),
            unit: unit.clone(),
            amount,
            fee: Amount::ZERO,
            deferred_reason: (state == State::Deferred).then_some(DeferredReason::Queued),
            cause: None,
            batch_id: None,
            part_of: None,
            created_at: 0,
            details: Details::default(),
            is_ours_alone: false,
            is_past_deadline: false,
            idempotency_key: None,
        }
    }

    /// What it has added to the balance, or with a minus taken from it. At each mint and in each unit these add up to what
    /// is spendable, reserved and expired. A send counts in full whatever becomes of it, as its take-back has its own row.
    pub fn balance_change(&self) -> i64 {
        let signed = |amount: Amount| i64::try_from(amount.to_u64()).unwrap_or(i64::MAX);
        let amount = if self.kind.is_incoming() { signed(self.amount) } else { -signed(self.amount) };
        match (self.kind, self.state) {
            (_, State::Finalized) | (Kind::Send, State::Pending | State::Cancelled) => {
                amount.saturating_sub(signed(self.fee))
            }
            (kind, State::Executing) if kind.is_incoming() => amount,
            _ => 0,
        }
    }

    /// How much of a send this wallet has swapped back.
    pub fn taken_back(&self) -> Amount {
        self.details.taken_back.into()
    }

    /// How much of an incoming token was spent before it came. It is not part of `amount`.
    pub fn already_spent(&self) -> Amount {
        self.details.already_spent.into()
    }

    /// What a payment or a move was for. It can be a stranger's text.
    pub fn description(&self) -> Option<&str> {
        self.details.description.as_deref()
    }

    /// Why it waits or has failed, and what became of only a part of it, for people.
    pub fn explanation(&self) -> Option<String> {
        let amount = self.amount.to_u64();
        let Details { taken_back, already_spent, .. } = self.details;
        let part = match self.state {
            State::Finalized if taken_back > 0 => {
                Some(format!("{} claimed, {taken_back} taken back", amount.saturating_sub(taken_back)))
            }
            State::Cancelled if taken_back > 0 => Some("taken back".into()),
            State::Failed => None,
            _ if already_spent > 0 => Some(format!(
                "{already_spent} of the token's {} were already spent",
                amount.saturating_add(already_spent)
            )),
            _ => None,
        };
        self.reason().map(str::to_owned).into_iter().chain(part).reduce(|reason, part| format!("{reason}; {part}"))
    }

    fn reason(&self) -> Option<&str> {
        self.cause.as_deref().or(match (self.state, self.deferred_reason) {
            (_, Some(DeferredReason::Dust)) => Some("too small to swap alone; it will join others"),
            (_, Some(DeferredReason::UntrustedMint)) => Some("its mint is not trusted"),
            (_, Some(DeferredReason::ProofsPending)) => Some("someone is spending it right now"),
            (_, Some(DeferredReason::UnknownKeyset)) => Some("its mint does not know its keyset"),
            (State::Pending, _) if self.kind == Kind::Send => Some("not yet seen claimed"),
            (State::Pending, _) if self.kind == Kind::TopUp && self.is_past_deadline => Some("the invoice has expired"),
            (State::Pending, _) if self.kind == Kind::TopUp => Some("waiting for the invoice to be paid"),
            _ => None,
        })
    }

    /// The token of a send, or what a receive hands back: all if cancelled, else the proofs called forged.
    /// It is money: do not log it.
    pub fn token(&self) -> Option<&str> {
        self.details.tokens.first().map(String::as_str)
    }

    /// The Lightning invoice of a top-up or a payment.
    pub fn invoice(&self) -> Option<&str> {
        self.details.invoice.as_deref()
    }

    /// When the invoice of a top-up that waits for its payment expires.
    pub fn expires_at(&self) -> Option<u64> {
        self.details.deadline.filter(|_| self.kind == Kind::TopUp && self.state == State::Pending)
    }

    /// Whether it is a top-up whose invoice is still to be paid, and can be.
    pub fn awaits_its_payment(&self) -> bool {
        self.kind == Kind::TopUp && self.state == State::Pending && !self.is_past_deadline
    }

    /// The preimage that proves that a payment has arrived, if the mint gave the one that its invoice names.
    pub fn payment_preimage(&self) -> Option<&str> {
        let preimage = self.details.payment_preimage.as_deref()?;
        self.invoice()?.parse::<Invoice>().ok()?.is_proven_by(preimage).then_some(preimage)
    }

    /// Whether a deferred token may bring nothing: its sender could spend it, now or soon, or could have forged it.
    pub fn is_at_risk(&self) -> bool {
        self.state == State::Deferred && (!self.is_ours_alone || self.details.is_unproven)
    }

    pub(crate) fn enter(&mut self, state: State, cause: Option<String>) {
        self.state = state;
        self.cause = cause;
        self.deferred_reason = (state == State::Deferred).then_some(DeferredReason::Queued);
    }

    /// A token of these proofs, in the operation's mint and unit.
    pub(crate) fn token_of(&self, proofs: impl IntoIterator<Item = impl Into<ProofV3>>) -> Token {
        Token::new(&self.mint, &self.unit, proofs.into_iter().map(Into::into).collect())
    }

    /// Whether the call with this idempotency key began the operation.
    pub(crate) fn is_of_call(&self, idempotency_key: Option<&str>) -> bool {
        idempotency_key.is_some() && self.details.call.as_deref() == idempotency_key
    }
}

/// An operation has entered a state, or is deferred for a new reason. Sent only once that is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Deferred(Operation),
    Executing(Operation),
    Pending(Operation),
    Finalized(Operation),
    Failed(Operation),
    Cancelled(Operation),
}

impl From<Operation> for Event {
    fn from(operation: Operation) -> Self {
        match operation.state {
            State::Deferred => Self::Deferred(operation),
            State::Executing => Self::Executing(operation),
            State::Pending => Self::Pending(operation),
            State::Finalized => Self::Finalized(operation),
            State::Failed => Self::Failed(operation),
            State::Cancelled => Self::Cancelled(operation),
        }
    }
}
