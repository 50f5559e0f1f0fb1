//! Spending our own proofs: making a token, with a swap only when it takes one.

use cashu::secret::Secret;
use cashu::{Amount, CurrencyUnit, MintUrl, SpendingConditions};

use crate::batch::{BlindedOutput, Plan, Purpose};
use crate::coins::{self, Coin};
use crate::fees::total;
use crate::mint::{Mint, OutputKeyset};
use crate::small_change;
use crate::store::Db;
use crate::{Error, Kind, Operation, Result, State, Wallet};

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
    /// A P2PK or HTLC lock to put on the token.
    pub lock: Option<SpendingConditions>,
    /// With a key, repeating the call gives the same token.
    pub idempotency_key: Option<String>,
}

impl SendRequest {
    pub fn sats(mint: &MintUrl, amount: u64) -> Self {
        let amount = SendAmount::Exactly(amount.into());
        Self { mint: mint.clone(), unit: CurrencyUnit::Sat, amount, lock: None, idempotency_key: None }
    }
}

/// The inputs of a swap of our own proofs, and the tokens that it is to make. The rest comes back as change.
#[derive(Default)]
pub(crate) struct SwapChoice {
    pub inputs: Vec<Coin>,
    /// The amounts of the proofs of a token that anyone can spend.
    pub plain: Vec<u64>,
    pub locked: Vec<BlindedOutput>,
}

/// A swap of our own proofs.
pub(crate) struct Spend<'a> {
    pub kind: Kind,
    pub unit: &'a CurrencyUnit,
    pub idempotency_key: Option<&'a str>,
    /// The new proofs must stay good until then.
    pub needed_until: u64,
    /// The most that the amount and the fee may come to together.
    pub most_cost: Option<Amount>,
    /// What the operation is kept with.
    pub description: Option<String>,
}

impl<'a> Spend<'a> {
    pub fn new(kind: Kind, unit: &'a CurrencyUnit, needed_until: u64) -> Self {
        Self { kind, unit, idempotency_key: None, needed_until, most_cost: None, description: None }
    }
}

/// What a send would make and cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SendPrice {
    pub amount: u64,
    pub most_fee: u64,
}

impl Wallet {
    /// What [`Self::send`] would cost with the proofs that are held now. It makes no request.
    pub fn price_send(&self, request: &SendRequest) -> Result<SendPrice> {
        let mint = Mint::cached(self, &request.mint)?;
        let held = self.store.read(|db| mint.held(db, &request.unit))?;
        if let Some(exact) = mint.choose_without_swap(request, &held)? {
            return Ok(SendPrice { amount: coins::value(&exact), most_fee: 0 });
        }
        let amount = amount_to_swap_for(request, &held);
        Ok(SendPrice { amount, most_fee: mint.most_input_fee(&cover(&held, amount, &request.unit)?) })
    }

    /// Makes a token, which is [`Operation::token`]. The operation stays pending until the token is seen to be claimed.
    pub async fn send(&self, request: &SendRequest) -> Result<Operation> {
        let mut mint = Mint::locked(self, &request.mint).await?;
        let idempotency_key = request.idempotency_key.as_deref();
        if let Some(earlier) = mint.earlier(idempotency_key, Kind::Send).await? {
            return Ok(earlier);
        }
        if let Some(sent) = self.store.write_spending(|db| mint.send_without_swap(db, request))? {
            return Ok(sent);
        }

        mint.resume_open_batches().await?;
        mint.refresh_if_stale().await?;
        // A mint that does not know a lock treats the token as anyone's.
        match &request.lock {
            Some(SpendingConditions::P2PKConditions { .. }) => mint.profile.require(11)?,
            Some(SpendingConditions::HTLCConditions { .. }) => mint.profile.require(14)?,
            None => {}
        }
        let spend = Spend { idempotency_key, ..Spend::new(Kind::Send, &request.unit, self.store.now()) };
        mint.spend(&spend, |mint, keyset, held| mint.choose_for_send(request, keyset, held)).await
    }
}

fn amount_to_swap_for(request: &SendRequest, held: &[Coin]) -> u64 {
    match request.amount {
        SendAmount::Exactly(amount) => amount.to_u64(),
        SendAmount::All => coins::value(held).saturating_sub(coins::fee(held)).max(1),
    }
}

/// The fewest coins that cover an amount and their own fee.
pub(crate) fn cover(held: &[Coin], amount: u64, unit: &CurrencyUnit) -> Result<Vec<Coin>> {
    let needed = amount.saturating_add(coins::fee(held)).into();
    coins::covering(held, amount).ok_or_else(|| Error::InsufficientFunds {
        needed,
        held: coins::value(held).into(),
        unit: unit.clone(),
    })
}

impl Mint<'_> {
    pub(crate) fn held(&self, db: &Db, unit: &CurrencyUnit) -> Result<Vec<Coin>> {
        db.coins(&self.url, unit, &self.profile)
    }

    /// Makes the token out of proofs that the wallet has, if some add up to the amount.
    fn send_without_swap(&self, db: &Db, request: &SendRequest) -> Result<Option<Operation>> {
        let Some(chosen) = self.choose_without_swap(request, &self.held(db, &request.unit)?)? else { return Ok(None) };
        let send = Operation::new(Kind::Send, State::Pending, &self.url, &request.unit, Amount::ZERO);
        let id = db.add_send(send, db.proofs_of(&chosen)?, request.idempotency_key.as_deref())?;
        db.operation(id).map(Some)
    }

    fn choose_without_swap(&self, request: &SendRequest, held: &[Coin]) -> Result<Option<Vec<Coin>>> {
        match request.amount {
            SendAmount::Exactly(Amount::ZERO) => Err(Error::BadAmount),
            _ if request.lock.is_some() => Ok(None),
            SendAmount::All if held.is_empty() => {
                Err(Error::InsufficientFunds { needed: Amount::ONE, held: Amount::ZERO, unit: request.unit.clone() })
            }
            SendAmount::All => Ok(Some(held.to_vec())),
            // A payee's wallet may be unable to receive more proofs than the mint takes in one request.
            SendAmount::Exactly(amount) => {
                Ok(coins::exact(held, amount.to_u64()).filter(|exact| exact.len() <= self.profile.max_array_length))
            }
        }
    }

    fn choose_for_send(&self, request: &SendRequest, keyset: &OutputKeyset, held: &[Coin]) -> Result<SwapChoice> {
        let amount = amount_to_swap_for(request, held);
        let inputs = small_change::widen(cover(held, amount, &request.unit)?, held, amount, keyset);
        let amounts = self.split(amount, keyset).ok_or(Error::BadAmount)?;
        let Some(lock) = &request.lock else { return Ok(SwapChoice { inputs, plain: amounts, locked: Vec::new() }) };
        let mut locked = Vec::new();
        for amount in amounts {
            let secret = Secret::try_from(lock.clone()).map_err(|_| Error::BadLock)?;
            locked.push(BlindedOutput::locked(secret, amount, 0));
        }
        Ok(SwapChoice { inputs, plain: Vec::new(), locked })
    }

    /// Swaps our own proofs. `choose` gets the output keyset and the spendable coins, and is asked again after a
    /// failure that another choice could avoid.
    pub(crate) async fn spend(
        &mut self,
        spend: &Spend<'_>,
        choose: impl Fn(&Self, &OutputKeyset, &[Coin]) -> Result<SwapChoice>,
    ) -> Result<Operation> {
        let plan = |mint: &Self, db: &Db, keyset: &OutputKeyset| {
            let held = mint.held(db, spend.unit)?;
            let mut choice = choose(mint, keyset, &held)?;
            coins::tidy(&mut choice.inputs, &held, mint.profile.max_array_length);
            mint.plan_swap(db, spend, keyset, choice, &held)
        };
        self.run_until_settled(spend.unit, spend.needed_until, plan).await
    }

    /// Swaps as many of the largest proofs as the mint takes for a few. A payment that needs more than one request
    /// would have spent just those, so it costs next to nothing more.
    pub(crate) async fn merge_largest(&mut self, unit: &CurrencyUnit) -> Result<Operation> {
        self.spend(&Spend::new(Kind::Merge, unit, self.store.now()), Self::choose_for_merge).await
    }

    fn choose_for_merge(&self, keyset: &OutputKeyset, held: &[Coin]) -> Result<SwapChoice> {
        let mut inputs = coins::largest_first(held);
        inputs.truncate(self.profile.max_array_length);
        let left = coins::value(&inputs).saturating_sub(coins::fee(&inputs));
        match self.split(left, keyset) {
            Some(outputs) if (1..inputs.len()).contains(&outputs.len()) => {
                Ok(SwapChoice { inputs, ..Default::default() })
            }
            _ => Err(Error::TooManyProofs),
        }
    }

    fn plan_swap(
        &self,
        db: &Db,
        spend: &Spend,
        keyset: &OutputKeyset,
        choice: SwapChoice,
        held: &[Coin],
    ) -> Result<Plan> {
        let SwapChoice { inputs, plain, locked } = choice;
        let amount = total(locked.iter().filter_map(|output| output.amount).chain(plain.iter().copied()));
        let fee = coins::fee(&inputs);
        let cost = Amount::from(amount.saturating_add(fee));
        if let Some(allowed) = spend.most_cost.filter(|allowed| cost > *allowed) {
            return Err(Error::TooDear { cost, allowed, unit: spend.unit.clone() });
        }
        let change = coins::value(&inputs).checked_sub(cost.to_u64()).ok_or(Error::BadAmount)?;
        let change = if spend.kind == Kind::Send {
            let room = self.profile.max_array_length.saturating_sub(plain.len() + locked.len());
            self.split_keeping_change(change, &coins::without(held, &inputs), keyset, room)
        } else {
            self.split(change, keyset)
        };
        let mut outputs = self.reserve_outputs(db, keyset, change.ok_or(Error::TooManyProofs)?)?;
        for mut output in self.reserve_outputs(db, keyset, plain)? {
            output.token = Some(0);
            outputs.push(output);
        }
        outputs.extend(locked);
        if outputs.len() > self.profile.max_array_length {
            return Err(Error::TooManyProofs);
        }
        // In any other order the mint could tell the change from the payment.
        outputs.sort_by_key(|output| (output.amount, output.blinded));
        let mut operation = Operation::new(spend.kind, State::Executing, &self.url, spend.unit, amount.into());
        operation.details.description = spend.description.clone();
        let operation = db.add_operation(operation, spend.idempotency_key)?;
        let purpose = Purpose::Spend { operation, is_keyed: spend.idempotency_key.is_some() };
        Ok(Plan::new(purpose, keyset, db.proofs_of(&inputs)?, outputs, fee))
    }
}
