//! Spending our own proofs: making a token, with a swap only when it takes one.

use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, MintUrl, SpendingConditions};

use crate::batch::{BlindedOutput, Plan, Purpose, y_of};
use crate::coins::{self, Coin};
use crate::fees::{split, total};
use crate::mint::{Mint, OutputKeyset};
use crate::store::{Db, Holding};
use crate::{Error, Kind, Operation, State, Token, Wallet, now};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SendAmount {
    Exactly(Amount),
    /// All that can be spent at the mint in the unit.
    All,
}

#[derive(Debug, Clone)]
pub struct SendRequest {
    pub mint: MintUrl,
    pub unit: CurrencyUnit,
    pub amount: SendAmount,
    /// A P2PK or HTLC lock.
    pub lock: Option<SpendingConditions>,
    /// With a key, repeating the call gives the same token.
    pub idempotency_key: Option<String>,
}

impl SendRequest {
    pub fn sats(mint: &MintUrl, amount: u64) -> Self {
        Self {
            mint: mint.clone(),
            unit: CurrencyUnit::Sat,
            amount: SendAmount::Exactly(amount.into()),
            lock: None,
            idempotency_key: None,
        }
    }
}

/// The proofs of one token that a swap is to make.
pub(crate) enum TokenOutputs {
    Plain(Vec<u64>),
    Locked(Vec<(u64, Secret)>),
}

impl TokenOutputs {
    fn amount(&self) -> u64 {
        match self {
            Self::Plain(amounts) => total(amounts.iter().copied()),
            Self::Locked(proofs) => total(proofs.iter().map(|(amount, _)| *amount)),
        }
    }
}

/// A swap of our own proofs.
pub(crate) struct Spend<'a> {
    pub kind: Kind,
    pub unit: &'a CurrencyUnit,
    pub idempotency_key: Option<&'a str>,
    /// The new proofs must stay good until then.
    pub needed_until: u64,
    /// Of the amount and the fee together.
    pub most_cost: Option<Amount>,
}

impl Wallet {
    /// The token is [`Operation::token`]. The operation stays pending until the token is seen to be claimed.
    pub async fn send(&self, request: &SendRequest) -> Result<Operation, Error> {
        let _lock = self.lock_mint(&request.mint).await?;
        let mut mint = Mint::cached(self, &request.mint)?;
        let (key, unit) = (request.idempotency_key.as_deref(), &request.unit);
        if let Some(earlier) = mint.earlier(key, Kind::Send).await? {
            return Ok(earlier);
        }
        if request.amount == SendAmount::Exactly(Amount::ZERO) {
            return Err(Error::BadAmount);
        }
        if request.lock.is_none()
            && let Some(sent) = self.store.write_spending(|db| mint.send_as_held(db, request))?
        {
            return Ok(sent);
        }

        mint.resume_open_batches().await?;
        mint.refresh_if_stale().await?;
        // A mint that does not know a lock treats the token as anyone's.
        match &request.lock {
            Some(SpendingConditions::P2PKConditions { .. }) => mint.profile.require(&[11])?,
            Some(SpendingConditions::HTLCConditions { .. }) => mint.profile.require(&[14])?,
            None => {}
        }
        let spend = Spend { kind: Kind::Send, unit, idempotency_key: key, needed_until: now(), most_cost: None };
        mint.spend(&spend, |keyset, held, most| {
            let amount = match request.amount {
                SendAmount::Exactly(amount) => amount.to_u64(),
                SendAmount::All => coins::value(held).saturating_sub(coins::fee(held)).max(1),
            };
            let inputs = cover(held, amount)?;
            let amounts = split(amount, &keyset.denominations, most).ok_or(Error::BadAmount)?;
            let wanted = match &request.lock {
                None => TokenOutputs::Plain(amounts),
                Some(lock) => {
                    let locked = |amount| Ok((amount, Secret::try_from(lock.clone()).map_err(|_| Error::BadLock)?));
                    TokenOutputs::Locked(amounts.into_iter().map(locked).collect::<Result<_, Error>>()?)
                }
            };
            Ok((inputs, vec![wanted]))
        })
        .await
    }
}

pub(crate) fn cover(held: &[Coin], amount: u64) -> Result<Vec<Coin>, Error> {
    let needed = amount.saturating_add(coins::fee(held)).into();
    coins::covering(held, amount).ok_or(Error::InsufficientFunds { needed, held: coins::value(held).into() })
}

impl Mint<'_> {
    pub(crate) fn held(&self, db: &Db, unit: &CurrencyUnit) -> Result<Vec<Coin>, Error> {
        Ok(db.coins(&self.url, unit, &self.profile)?.into_iter().map(|(coin, _)| coin).collect())
    }

    fn send_as_held(&self, db: &Db, request: &SendRequest) -> Result<Option<Operation>, Error> {
        let held = self.held(db, &request.unit)?;
        let chosen = match request.amount {
            SendAmount::All if held.is_empty() => {
                return Err(Error::InsufficientFunds { needed: Amount::ONE, held: Amount::ZERO });
            }
            SendAmount::All => Some(held),
            // A payee's wallet may be unable to receive more proofs than the mint takes in one request.
            SendAmount::Exactly(amount) => {
                coins::exact(&held, amount.to_u64()).filter(|exact| exact.len() <= self.profile.max_array_length)
            }
        };
        let Some(chosen) = chosen else { return Ok(None) };
        let proofs = db.proofs_of(&chosen)?;
        let mut send =
            Operation::new(Kind::Send, State::Pending, &self.url, &request.unit, coins::value(&chosen).into());
        send.details.tokens = vec![Token::from_proofs(&self.url, &request.unit, proofs.clone()).encode()];
        let id = db.add_operation(send, request.idempotency_key.as_deref())?;
        proofs.iter().try_for_each(|proof| db.set_holding(y_of(&proof.secret), Some(Holding::Sent(id))))?;
        db.operation(id).map(Some)
    }

    /// `choose` gets the output keyset, the spendable coins and the most outputs allowed. It is asked again after a
    /// refusal that another choice could avoid.
    pub(crate) async fn spend(
        &mut self,
        spend: &Spend<'_>,
        choose: impl Fn(&OutputKeyset, &[Coin], usize) -> Result<(Vec<Coin>, Vec<TokenOutputs>), Error>,
    ) -> Result<Operation, Error> {
        self.run_until_settled(spend.unit, spend.needed_until, |mint, db, keyset| {
            let held = mint.held(db, spend.unit)?;
            let (mut inputs, wanted) = choose(keyset, &held, mint.profile.max_array_length)?;
            coins::tidy(&mut inputs, &held, mint.profile.max_array_length);
            mint.plan(db, spend, keyset, &inputs, wanted)
        })
        .await
    }

    /// Swaps as many of the largest proofs as the mint takes for a few. A payment that needs more than one request
    /// would have spent just those, so it costs next to nothing more.
    pub(crate) async fn merge_largest(&mut self, unit: &CurrencyUnit) -> Result<(), Error> {
        let merge = Spend { kind: Kind::Merge, unit, idempotency_key: None, needed_until: now(), most_cost: None };
        let merged = self.spend(&merge, |keyset, held, most| {
            let mut inputs = coins::largest_first(held);
            inputs.truncate(most);
            let left = coins::value(&inputs).saturating_sub(coins::fee(&inputs));
            match split(left, &keyset.denominations, most) {
                Some(outputs) if (1..inputs.len()).contains(&outputs.len()) => Ok((inputs, Vec::new())),
                _ => Err(Error::TooManyProofs),
            }
        });
        merged.await.map(drop)
    }

    fn plan(
        &self,
        db: &Db,
        spend: &Spend,
        keyset: &OutputKeyset,
        inputs: &[Coin],
        wanted: Vec<TokenOutputs>,
    ) -> Result<Plan, Error> {
        let (seed, id, most) = (&self.wallet.seed, keyset.info.id, self.profile.max_array_length);
        let (amount, fee) = (total(wanted.iter().map(TokenOutputs::amount)), coins::fee(inputs));
        let cost = Amount::from(amount.saturating_add(fee));
        if let Some(allowed) = spend.most_cost.filter(|allowed| cost > *allowed) {
            return Err(Error::TooDear { cost, allowed });
        }
        let change = coins::value(inputs).checked_sub(cost.to_u64()).ok_or(Error::BadAmount)?;
        let change = split(change, &keyset.denominations, most).ok_or(Error::TooManyProofs)?;
        let reserve = |amounts: Vec<u64>, token| BlindedOutput::reserve(db, seed, id, amounts, token);
        let mut outputs = reserve(change, None)?;
        for (token, wanted) in wanted.into_iter().enumerate() {
            match wanted {
                TokenOutputs::Plain(amounts) => outputs.extend(reserve(amounts, Some(token))?),
                TokenOutputs::Locked(proofs) => outputs
                    .extend(proofs.into_iter().map(|(amount, secret)| BlindedOutput::locked(secret, amount, token))),
            }
        }
        if outputs.len() > most {
            return Err(Error::TooManyProofs);
        }
        // In any other order the mint could tell the change from the payment.
        outputs.sort_by_key(|output| (output.amount, output.blinded));
        let operation = db.add_operation(
            Operation::new(spend.kind, State::Executing, &self.url, spend.unit, amount.into()),
            spend.idempotency_key,
        )?;
        let purpose = Purpose::Spend { operation, is_keyed: spend.idempotency_key.is_some() };
        Ok(Plan { purpose, unit: spend.unit.clone(), inputs: db.proofs_of(inputs)?, keyset: id, outputs, fee })
    }
}
