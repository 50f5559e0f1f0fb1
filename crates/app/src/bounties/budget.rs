//! Spending for programs, which may repeat a call or run away.

use earnest_protocol::message::Terms;
use earnest_protocol::requester::Requester;
use earnest_protocol::{Amount, BountyId, Hash32, Machine, MintUrl, Party, Standing};
use earnest_wallet::{Bolt11Invoice, CurrencyUnit, Operation, State};
use serde::Serialize;

use crate::{Error, Node, Order};

const MAX_KEY: usize = 255;
/// The proofs that a lock is allowed to pay the mint's fee for: for each token, and once more for its inputs.
const PROOFS_ALLOWED_FOR: u64 = 16;

/// A call under an idempotency key. Repeating it gives the first one's outcome, and spends nothing more.
#[derive(Debug, Clone)]
pub struct Call {
    pub(crate) key: String,
    pub(crate) request: Hash32,
}

/// The most that bounties posted under its name may cost, with all fees, over the whole life of a home.
#[derive(Debug, Clone)]
pub struct Budget {
    pub name: String,
    pub sats: u64,
}

impl Call {
    pub fn new(key: &str, request: &impl Serialize) -> Result<Self, Error> {
        if !(1..=MAX_KEY).contains(&key.len()) {
            return Err(Error::BadOrder(format!("an idempotency key has 1 to {MAX_KEY} bytes")));
        }
        Ok(Self { key: key.to_owned(), request: Hash32::of(serde_json::json!(request).to_string().as_bytes()) })
    }

    /// For the wallet, which also has keys of our own making.
    pub fn wallet_key(&self) -> String {
        format!("call {}", self.key)
    }
}

pub(crate) fn lock_key(query: BountyId) -> String {
    format!("lock {query}")
}

impl Node {
    /// Stores a new bounty for [`Node::attend`] or [`Node::follow`] to drive.
    pub async fn post(&self, order: &Order, call: Option<&Call>, budget: Option<&Budget>) -> Result<BountyId, Error> {
        // Before any check, as the money that the first call took may have been the last.
        if let Some(earlier) = call.map(|call| self.store.decision(call)).transpose()?.flatten() {
            return earlier.parse().map_err(|_| Error::KeyReused);
        }
        let ask = self.ask_for(order, |_| {}).await?;
        let max_oracle_fee = ask.max_oracle_fee;
        let hires_no_spares = ask.hires_no_spares;
        let query = self.open_query(ask)?;
        let terms = &query.machine.request().terms;
        let oracles = if hires_no_spares { *terms.panel_sizes().start() } else { *terms.panel_sizes().end() };
        let charge = |budget| {
            self.settle_charges(budget)?;
            Ok::<_, Error>((budget, self.most_cost(terms, oracles as u64, max_oracle_fee)?))
        };
        self.store.insert_once(&query, call, budget.map(charge).transpose()?, self.now())
    }

    /// The mint that this call spends from. The richest may be another by the time that it is repeated.
    pub fn mint_for(&self, call: &Call, named: Option<MintUrl>, unit: &CurrencyUnit) -> Result<MintUrl, Error> {
        let proposed = named.or(self.wallet.mint_to_spend_from(unit)?).ok_or(Error::NoMint)?;
        self.store.decide_once(call, proposed.to_string())?.parse().map_err(|_| Error::KeyReused)
    }

    /// Only the call that began a payment gets it again, so that nobody books one invoice as paid twice.
    pub async fn pay(&self, call: &Call, named: Option<MintUrl>, invoice: &Bolt11Invoice) -> Result<Operation, Error> {
        let mint = self.mint_for(call, named, &CurrencyUnit::Sat)?;
        Ok(self.wallet.pay(&mint, &CurrencyUnit::Sat, invoice, Some(&call.wallet_key())).await?)
    }

    /// Those of the budget's bounties whose cost is not final.
    pub fn charged_to(&self, budget: &Budget) -> Result<Vec<BountyId>, Error> {
        self.settle_charges(budget).and_then(|()| self.store.open_charges(budget))
    }

    /// What open bounties may yet cost counts as spent.
    pub fn left_of(&self, budget: &Budget) -> Result<u64, Error> {
        self.settle_charges(budget)?;
        Ok(budget.sats.saturating_sub(self.store.charged(budget)?))
    }

    /// The wallet is held to this, so a mint that raises its fee makes the bounty fail and not the budget.
    fn most_cost(&self, terms: &Terms, oracles: u64, max_oracle_fee: Amount) -> Result<u64, Error> {
        let profile = self.wallet.profile(&terms.mint)?;
        let ppk = profile.iter().flat_map(|profile| &profile.keysets).map(|keyset| keyset.input_fee_ppk).max();
        let mint_fee = ppk.unwrap_or(0).saturating_mul(PROOFS_ALLOWED_FOR).div_ceil(1000);
        let fees = max_oracle_fee.to_u64().saturating_add(mint_fee).saturating_mul(oracles);
        Ok(terms.bid().to_u64().saturating_add(fees).saturating_add(mint_fee.saturating_mul(2)))
    }

    fn settle_charges(&self, budget: &Budget) -> Result<(), Error> {
        for id in self.store.open_charges(budget)? {
            match self.settle_charge(id) {
                // It goes on counting at the most that it was known to cost.
                Err(Error::DamagedBounty(_)) => {}
                settled => settled?,
            }
        }
        Ok(())
    }

    /// Lowers what a bounty takes from its budget to what is now known of its cost.
    pub(crate) fn settle_charge(&self, id: BountyId) -> Result<(), Error> {
        let Some(requester) = self.store.load::<Requester>(id)?.map(|query| query.machine) else { return Ok(()) };
        let is_over = requester.standing() == Standing::Done;
        let lock = self.wallet.operation_with_key(&lock_key(id))?.filter(|lock| lock.state == State::Finalized);
        let refunded = requester.funded().and_then(|bounty| bounty.refunded()).map_or(0, |sats| sats.to_u64());
        match lock.map(|lock| (lock.amount.to_u64() + lock.fee.to_u64()).saturating_sub(refunded)) {
            Some(cost) => self.store.lower_charge(id, cost, is_over),
            None if is_over => self.store.lower_charge(id, 0, true),
            None => Ok(()),
        }
    }
}
