//! Posting bounties for a program or a language model, which may repeat a call, run away or be talked into anything.

use earnest_node::{Charge, IdempotentCall};
use earnest_protocol::requester::{Ask, Requester};
use earnest_protocol::{BountyId, Machine, Standing};
use nostr::PublicKey;

use crate::{
    BountyFields, BountySummary, DryRun, Error, ErrorCode, Home, MintUrl, NewBounty, NotaryKey, Result, Role, Stage,
    input,
};

/// The proofs that a lock is allowed to pay the mint's fee for: for each token, and once more for its inputs,
/// unless the wallet's own proofs take more.
const PROOFS_ALLOWED_FOR: u64 = 16;

/// The most that the bounties posted under one name may cost, with all fees, over the whole life of a home.
#[derive(Debug, Clone)]
pub struct Budget {
    /// The name of its account in the home.
    pub name: String,
    /// The limit in sats.
    pub sats: u64,
}

/// What the user allows an agent to spend, and whose word its bounties may rest on.
#[derive(Debug, Clone, Default)]
pub struct Allowance {
    /// Without a budget the agent spends nothing.
    pub budget: Option<Budget>,
    /// The only Oracles that it may use. One of its own choice could approve anything.
    pub oracles: Vec<PublicKey>,
    /// The only outside notaries that it may use. One of its own choice could sign anything.
    pub notary_keys: Vec<NotaryKey>,
}

/// An agent's idempotency key as it is stored, apart from those of the API and of other budgets.
pub(crate) fn key_under_budget(budget: &str, key: &str) -> String {
    format!("mcp {budget} {key}")
}

impl Allowance {
    pub(crate) fn budget_to_spend(&self) -> Result<&Budget> {
        let why = "this server was started without --budget, so it spends nothing. Only the user can change that";
        self.budget.as_ref().ok_or_else(|| Error::new(ErrorCode::NoBudget, why))
    }

    /// Parses a bounty, and refuses one that rests on the word of anyone whom the user has not named.
    pub(crate) fn admit(&self, fields: &BountyFields) -> Result<NewBounty> {
        if self.oracles.is_empty() {
            let why = "no Oracle is trusted, and this server was started without --oracle. Only the user can name one, \
                with `earnest oracles trust`";
            return Err(Error::new(ErrorCode::OracleNotAllowed, why));
        }
        self.check(fields)?;
        fields.parse(&self.oracles)
    }

    /// Refuses what only the user may name: other Oracles and notaries, and secret headers.
    fn check(&self, fields: &BountyFields) -> Result<()> {
        if !fields.notary_headers.is_empty() {
            return Err(Error::usage("only the user can give `notary_headers`, with `earnest ask --notary-headers`"));
        }
        if !input::keys(&fields.oracles)?.iter().all(|oracle| self.oracles.contains(oracle)) {
            let why = "the user allows only the Oracles that `find_oracles` lists";
            return Err(Error::new(ErrorCode::OracleNotAllowed, why));
        }
        if !fields.outside_notaries()?.iter().all(|key| self.notary_keys.contains(key)) {
            let why =
                "the user has not named that notary with --notary-key. Leave `notary_keys` out to use the Oracles' own";
            return Err(Error::new(ErrorCode::NotaryNotAllowed, why));
        }
        Ok(())
    }
}

impl Home {
    /// As [`Home::post`], but within an allowance. The bounty is charged the most that it can cost until more is known.
    pub async fn post_within(
        &self,
        allowance: &Allowance,
        fields: &BountyFields,
        idempotency_key: Option<String>,
    ) -> Result<BountyId> {
        let budget = allowance.budget_to_spend()?;
        let call =
            idempotency_key.map(|key| IdempotentCall::new(key_under_budget(&budget.name, &key), fields)).transpose()?;
        self.store_once(|| allowance.admit(fields), call.as_ref(), Some(budget)).await
    }

    /// As [`Home::dry_run`], for an agent. It takes nothing from the budget, and needs none.
    pub async fn dry_run_within(&self, allowance: &Allowance, fields: &BountyFields) -> Result<DryRun> {
        allowance.check(fields)?;
        // Like a Worker by default, the user's machine sends no request that may change something.
        if fields.post.is_some() {
            return Err(Error::usage("only the user can try a POST from this machine, with `earnest ask --dry-run`"));
        }
        self.dry_run(fields, &allowance.oracles).await
    }

    /// The sats that are left of an allowance. What its open bounties may yet cost counts as spent.
    pub fn budget_left(&self, allowance: &Allowance) -> Result<u64> {
        allowance.budget.as_ref().map_or(Ok(0), |budget| self.left_of(budget))
    }

    /// An allowance that names no Oracle has those that the home trusts at this moment, so one that the user drops is
    /// gone at once.
    pub fn with_usual_oracles(&self, allowance: &Allowance) -> Result<Allowance> {
        Ok(Allowance { oracles: self.usual_oracles(&allowance.oracles)?, ..allowance.clone() })
    }

    pub(crate) fn left_of(&self, budget: &Budget) -> Result<u64> {
        self.lower_charges(budget)?;
        Ok(budget.sats.saturating_sub(self.node()?.store().charged(&budget.name)?))
    }

    /// The bounties of an allowance that have not ended, or whose money is expected back.
    pub fn open_bounties(&self, allowance: &Allowance) -> Result<Vec<BountySummary>> {
        let Some(budget) = &allowance.budget else { return Ok(Vec::new()) };
        self.lower_charges(budget)?;
        let mut open = Vec::new();
        for id in self.node()?.store().open_charges(&budget.name)? {
            let is_over = |summary: &BountySummary| {
                matches!(summary.stage, Stage::Approved | Stage::Refunded) && summary.refund_at.is_none()
            };
            open.extend(self.summary(id, Role::Requester)?.filter(|summary| !is_over(summary)));
        }
        Ok(open)
    }

    /// Stores a bounty with its idempotency key and its charge, unless that key already has one.
    pub(crate) async fn store_once(
        &self,
        parse: impl FnOnce() -> Result<NewBounty>,
        call: Option<&IdempotentCall>,
        budget: Option<&Budget>,
    ) -> Result<BountyId> {
        let node = self.node()?;
        // Before any check, as the first call may have taken the last money, or been made under other settings.
        if let Some(call) = call
            && let Some(earlier) = node.store().decision(call)?
        {
            return Ok(earlier);
        }
        let new = parse()?;
        self.check_postable(&new)?;
        let ask = self.prepare(new, |_| {}).await?;
        let mut charge = None;
        if let Some(budget) = budget {
            self.lower_charges(budget)?;
            charge = Some(self.charge_for(&ask, budget)?);
        }
        Ok(node.post(ask, call, charge)?)
    }

    /// The most that a bounty at this mint would be charged to a budget, with all its tries.
    pub(crate) fn most_cost(&self, new: NewBounty, mint: &MintUrl) -> Result<u64> {
        let any_budget = Budget { name: String::new(), sats: u64::MAX };
        let charge = self.charge_for(&new.into_ask(mint.clone(), Vec::new()), &any_budget)?;
        Ok(charge.sats.saturating_add(charge.for_further_tries))
    }

    /// The wallet is held to this cost, so a mint that raises its fee makes the bounty fail and not the budget.
    fn charge_for<'b>(&self, ask: &Ask, budget: &'b Budget) -> Result<Charge<'b>> {
        let keysets = self.wallet()?.profile(&ask.mint)?.unwrap_or_default().keysets;
        let highest_ppk = keysets.iter().map(|keyset| keyset.input_fee_ppk).max().unwrap_or(0);
        let mint_fee = highest_ppk.saturating_mul(PROOFS_ALLOWED_FOR).div_ceil(1000);
        let oracles = if ask.hires_no_spares { ask.quorum } else { ask.escrow_type.largest_panel(ask.oracles.len()) };
        let oracle_fees = ask.max_oracle_fee.to_u64().saturating_add(mint_fee).saturating_mul(oracles as u64);
        let fees = self.lock_fees(&ask.mint)?;
        let collecting = mint_fee.max(fees.collecting(ask.bid.to_u64()));
        let locked = ask.bid.to_u64().saturating_add(oracle_fees).saturating_add(collecting);
        // A lock of most of a balance spends the wallet's small change too.
        let fees_of_a_try = collecting.saturating_add(mint_fee.max(fees.locking(locked)));
        Ok(Charge {
            budget: &budget.name,
            limit: budget.sats,
            sats: ask.bid.to_u64().saturating_add(oracle_fees).saturating_add(fees_of_a_try),
            for_further_tries: fees_of_a_try.saturating_mul(ask.tries.saturating_sub(1).into()),
        })
    }

    fn lower_charges(&self, budget: &Budget) -> Result<()> {
        for id in self.node()?.store().open_charges(&budget.name)? {
            match self.lower_charge(id) {
                // A damaged bounty goes on counting at the most that it was known to cost.
                Err(error) if error.code == ErrorCode::DamagedBounty => {}
                lowered => lowered?,
            }
        }
        Ok(())
    }

    /// Lowers what a bounty takes from its budget to what is now known of its cost.
    pub(super) fn lower_charge(&self, id: BountyId) -> Result<()> {
        let Some(requester) = self.machine::<Requester>(id)? else { return Ok(()) };
        if requester.may_lock_more() {
            return Ok(());
        }
        let node = self.node()?;
        Ok(node.store().lower_charge(id, node.outlay(&requester)?, requester.standing() == Standing::Done)?)
    }
}
