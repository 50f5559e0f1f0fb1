//! What a Lightning payment can cost, and the largest one that a mint's balance covers.

use cashu::{Amount, CurrencyUnit, MintUrl};

use crate::coins::{self, Coin};
use crate::fees::input_fee;
use crate::invoice::in_unit;
use crate::mint::Mint;
use crate::send::cover;
use crate::{Error, Invoice, MintError, Result, Wallet};

const NUT_CHANGE: u8 = 8;
/// A fee reserve is flat or a share of the amount, and three quotes find either. The others are for its rounding.
const MOST_QUOTES_FOR_ALL: usize = 6;

/// A mint's offer to pay an invoice. Nothing is stored for it, and it binds nobody.
#[derive(Debug, Clone)]
pub struct PaymentQuote {
    pub mint: MintUrl,
    pub unit: CurrencyUnit,
    pub invoice: Invoice,
    /// What the payee gets.
    pub amount: Amount,
    /// The mint's reserve for routing, of which the unused part comes back.
    pub fee_reserve: Amount,
    /// The reserve, and the fee for the proofs that would be spent.
    pub most_fee: Amount,
    /// What the payment is kept with. At first it is the invoice's own description.
    pub description: Option<String>,
    /// Who gave the invoice, if they give a new one each time, as a Lightning address does.
    pub payee: Option<String>,
    pub(crate) id: String,
}

impl PaymentQuote {
    /// What the proofs have to cover besides their own fee.
    pub(crate) fn needed(&self) -> u64 {
        self.amount.to_u64().saturating_add(self.fee_reserve.to_u64())
    }
}

impl Wallet {
    /// Asks a mint what paying an invoice can cost. `msat` is for an invoice that names no amount.
    pub async fn quote_payment(
        &self,
        url: &MintUrl,
        unit: &CurrencyUnit,
        invoice: Invoice,
        msat: Option<u64>,
    ) -> Result<PaymentQuote> {
        let mint = self.ready_to_pay(url).await?;
        mint.with_input_fee(mint.quote(unit, invoice, msat).await?)
    }

    /// Quotes the largest payment, of no more than `most_sats`, that the sats at a mint cover with all fees. `invoice_for`
    /// is asked for an invoice of each amount that is tried, and may give a value to go with it.
    pub async fn quote_paying_all<T, E: From<Error>, F: Future<Output = Result<(Invoice, T), E>>>(
        &self,
        url: &MintUrl,
        most_sats: u64,
        invoice_for: impl Fn(u64) -> F,
    ) -> Result<(PaymentQuote, T), E> {
        let unit = CurrencyUnit::Sat;
        let mint = self.ready_to_pay(url).await?;
        let mut held = self.store.read(|db| mint.held(db, &unit))?;
        held.retain(Coin::is_worth_its_fee);
        let fees = mint.most_input_fee(&held);
        let mut search = AmountSearch::new(coins::value(&held).saturating_sub(fees), most_sats);
        let mut best = None;
        let mut least_needed = 1;
        while let Some(sats) = search.next_amount() {
            let (invoice, value) = invoice_for(sats).await?;
            let quote = mint.quote(&unit, invoice, Some(sats.saturating_mul(1000))).await?;
            least_needed = quote.fee_reserve.to_u64().saturating_add(1);
            if search.is_covered(sats, quote.needed()) {
                best = Some((quote, value));
            }
        }
        let needed = least_needed.saturating_add(fees).into();
        let (quote, value) = best.ok_or(Error::InsufficientFunds { needed, held: coins::value(&held).into(), unit })?;
        Ok((mint.with_input_fee(quote)?, value))
    }

    /// The mint, with its open swaps settled so that their change counts.
    async fn ready_to_pay(&self, url: &MintUrl) -> Result<Mint<'_>> {
        let mut mint = Mint::locked(self, url).await?;
        mint.resume_open_swaps().await?;
        mint.refresh_if_stale().await?;
        // Without it the mint would keep all that the inputs exceed the invoice by.
        mint.profile.require(NUT_CHANGE)?;
        Ok(mint.unlocked())
    }
}

impl Mint<'_> {
    async fn quote(&self, unit: &CurrencyUnit, invoice: Invoice, chosen_msat: Option<u64>) -> Result<PaymentQuote> {
        let msat = invoice.msat.or(chosen_msat).ok_or(Error::BadInvoice("it names no amount, and none was given"))?;
        if msat == 0 {
            return Err(Error::BadAmount);
        }
        if invoice.expires_at < self.store.now() {
            return Err(Error::BadInvoice("it has expired"));
        }
        let msat_to_name = invoice.msat.is_none().then_some(msat);
        let reply = self.client.new_melt_quote(&invoice.to_string(), unit, msat_to_name).await?;
        let (Some(amount), Some(fee_reserve)) = (reply.amount, reply.fee_reserve) else {
            return Err(MintError::BadReply("its quote names no amount").into());
        };
        if in_unit(msat, unit).is_some_and(|asked| amount > asked) {
            return Err(MintError::BadReply("its quote is for more than the invoice").into());
        }
        Ok(PaymentQuote {
            mint: self.url.clone(),
            unit: unit.clone(),
            description: invoice.description.clone(),
            invoice,
            amount,
            fee_reserve,
            most_fee: fee_reserve,
            payee: None,
            id: reply.quote,
        })
    }

    /// Adds the fee for the proofs that would be spent, and fails if there are too few.
    fn with_input_fee(&self, quote: PaymentQuote) -> Result<PaymentQuote> {
        let inputs = cover(&self.store.read(|db| self.held(db, &quote.unit))?, quote.needed(), &quote.unit)?;
        let most_fee = quote.fee_reserve.to_u64().saturating_add(self.most_input_fee(&inputs));
        Ok(PaymentQuote { most_fee: most_fee.into(), ..quote })
    }

    /// The fee for these inputs. If they do not fit one request, each merge rounds up, and its outputs are spent too.
    pub(crate) fn most_input_fee(&self, inputs: &[Coin]) -> u64 {
        let room = self.profile.max_array_length;
        if inputs.len() <= room {
            return coins::fee(inputs);
        }
        let outputs = (coins::value(inputs).max(1).ilog2() as usize + 1).min(room - 1);
        let merges = (inputs.len() - room).div_ceil(room - outputs);
        let ppk = inputs.iter().map(|coin| coin.ppk).max().unwrap_or(0);
        let per_merge = input_fee(std::iter::repeat_n(ppk, outputs + 1)) + ppk.min(1);
        coins::fee(inputs).saturating_add(per_merge.saturating_mul(merges as u64))
    }
}

/// The search for the largest amount that a sum covers together with its fee reserve, which only a quote reveals.
struct AmountSearch {
    sum: u64,
    /// The largest amount that is known to be covered.
    covered: u64,
    /// The largest amount that may yet be.
    ceiling: u64,
    /// The amounts tried, each with what it needed.
    tried: Vec<(u64, u64)>,
}

impl AmountSearch {
    fn new(sum: u64, most: u64) -> Self {
        Self { sum, covered: 0, ceiling: sum.min(most), tried: Vec::new() }
    }

    fn next_amount(&self) -> Option<u64> {
        if self.covered >= self.ceiling || self.tried.len() == MOST_QUOTES_FOR_ALL {
            return None;
        }
        let guess = match self.tried[..] {
            [] => self.ceiling,
            [(amount, needed)] => self.sum.saturating_sub(needed.saturating_sub(amount)),
            // Where the line through the first try and the last meets the sum.
            [(first, first_needed), .., (last, last_needed)] => {
                let slope = (first as f64 - last as f64) / (first_needed as f64 - last_needed as f64);
                (last as f64 + slope * (self.sum as f64 - last_needed as f64)) as u64
            }
        };
        Some(guess.clamp(self.covered + 1, self.ceiling))
    }

    /// Takes note of a quote, and says whether the sum covers it.
    fn is_covered(&mut self, amount: u64, needed: u64) -> bool {
        self.tried.push((amount, needed));
        let Some(spare) = self.sum.checked_sub(needed) else {
            self.ceiling = amount - 1;
            return false;
        };
        self.covered = amount;
        // A larger amount has no smaller reserve.
        self.ceiling = self.ceiling.min(amount.saturating_add(spare));
        true
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_search_finds_the_largest_amount_under_the_reserves_that_mints_ask() {
        let mut rng = StdRng::seed_from_u64(18);
        for _ in 0..5000 {
            let least: u64 = [0, 2, 4, 10][rng.gen_range(0..4)];
            let per_mille: u64 = [0, 5, 10, 20, 30][rng.gen_range(0..5)];
            let needed = |amount: u64| amount + least.max((amount * per_mille).div_ceil(1000));
            let bits = rng.gen_range(1..27);
            let sum = rng.gen_range(0..1 << bits);
            let mut search = AmountSearch::new(sum, u64::MAX);
            while let Some(amount) = search.next_amount() {
                search.is_covered(amount, needed(amount));
            }
            let found = search.covered;
            assert!(found == 0 || needed(found) <= sum);
            assert!(needed(found + 1) > sum, "{found} of {sum}, at {least} and {per_mille}: {:?}", search.tried);
        }
    }
}
