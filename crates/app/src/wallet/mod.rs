//! The wallet's uses. This file has its money as a whole, and the mints that it trusts.

mod cash_out;
mod history_table;
mod lightning_order;
mod lnurl;
mod moving;
mod operations;
mod pay;
mod pay_once;
mod preview;
mod receive;
mod requests;
mod spend;

use earnest_directory::{Entry, SharedName};
use earnest_node::RecoveryReport;
use earnest_protocol::requester::Requester;
use earnest_protocol::{BountyId, Party};
use earnest_wallet::{Balance, Kind, MintUrl, RestoreProgress, parse_mint_url};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::cash_out::*;
pub use self::moving::*;
pub use self::operations::*;
pub use self::pay::*;
pub use self::preview::*;
pub use self::receive::*;
pub use self::requests::*;
pub use self::spend::*;
use crate::{Error, ErrorCode, Home, Recovery, Result};

/// All the money that a home has, or may get back.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Funds {
    /// What the wallet holds, by mint and unit.
    pub balances: Vec<Balance>,
    /// The escrows of bounties that have not been approved.
    pub locked: Vec<LockedEscrow>,
    /// Whatever is damaged. A damaged row is not counted.
    pub problems: Vec<String>,
}

/// Money in a bounty that has not been approved.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LockedEscrow {
    /// The bounty's id.
    pub query_id: BountyId,
    /// The mint that holds the escrow.
    pub mint: String,
    /// The escrow in sats, without fees. After its return, the fees that no Oracle has taken.
    pub amount: u64,
    /// When it can be taken back.
    pub refund_at: u64,
}

/// A mint that the wallet trusts, as it last described itself.
#[derive(Debug, Serialize, JsonSchema)]
pub struct TrustedMint {
    /// The mint's address.
    pub mint: String,
    /// The name that the mint gives itself.
    pub name: Option<String>,
    /// Its fee in sats for every 1000 proofs spent, if it issues sats.
    pub fee_ppk: Option<u64>,
    /// Whether a bounty's escrow is safe there.
    pub holds_escrow: bool,
}

/// The mints that the wallet trusts.
#[derive(Debug, Serialize, JsonSchema)]
pub struct TrustedMints {
    /// The mints in the order in which they were trusted.
    pub mints: Vec<TrustedMint>,
}

/// What came of trusting a mint.
#[derive(Serialize, JsonSchema)]
pub struct Trusted {
    /// The mint that is now trusted.
    #[serde(flatten)]
    pub mint: TrustedMint,
    /// What the directory has on it.
    pub directory: Option<Entry>,
    /// Set if listed or trusted mints have a name like the one that it has just given, even if it is not listed itself.
    pub shared_name: Option<SharedName>,
    /// Another trusted mint at which money is held under keys that this one shows too. The mint may have moved from there.
    pub same_keys_as: Option<String>,
    /// The tokens that had waited for this trust.
    pub operations: Vec<Operation>,
    /// All mints that are now trusted.
    pub mints: Vec<TrustedMint>,
}

/// What came of dropping a mint.
#[derive(Serialize, JsonSchema)]
pub struct Untrusted {
    /// The mint that is no longer trusted.
    pub mint: String,
    /// The sends there that were not seen claimed. They can be taken back only once the mint is trusted again.
    pub unclaimed_sends: Vec<Operation>,
    /// The mints that are still trusted.
    pub mints: Vec<TrustedMint>,
}

impl Home {
    /// What the wallet holds and what is locked in bounties. It makes no request.
    pub fn balance(&self) -> Result<Funds> {
        let node = self.node_for_money()?;
        let balances = node.wallet().balances()?;
        let mut problems = node.wallet().unreadable_rows();
        let mut locked = Vec::new();
        for query_id in node.store().funded::<Requester>()? {
            match self.machine::<Requester>(query_id) {
                Err(error) if error.code == ErrorCode::DamagedBounty => problems.push(error.message),
                requester => locked.extend(requester?.and_then(|requester| self.locked_escrow(&requester))),
            }
        }
        problems.extend(self.trust_list().err().map(|error| error.message));
        Ok(Funds { balances, locked, problems })
    }

    fn locked_escrow(&self, requester: &Requester) -> Option<LockedEscrow> {
        let funded = requester.funded()?;
        // Once the escrow is back, the fee of an Oracle that never answered is all that is left.
        let is_back = funded.refunded().is_some();
        let amount = if is_back { funded.due_back() } else { funded.selection().quote.amount - funded.pay() };
        Some(LockedEscrow {
            query_id: requester.request().id(),
            mint: requester.request().terms.mint.to_string(),
            amount: amount.to_u64(),
            refund_at: self.refund_at(requester)?,
        })
    }

    /// Lists the trusted mints. It makes no request.
    pub fn trusted_mints(&self) -> Result<TrustedMints> {
        let mints = self.wallet()?.trusted_mints()?;
        Ok(TrustedMints { mints: mints.iter().map(|mint| self.trusted_mint(mint)).collect::<Result<_>>()? })
    }

    fn trusted_mint(&self, mint: &MintUrl) -> Result<TrustedMint> {
        let profile = self.wallet()?.profile(mint)?.unwrap_or_default();
        Ok(TrustedMint {
            mint: mint.to_string(),
            fee_ppk: profile.sat_fee_ppk(),
            holds_escrow: profile.features().holds_escrow(),
            name: profile.name,
        })
    }

    /// Trusts a mint that answers. A mint can take all the money that it holds.
    pub async fn trust(&self, mint: &str) -> Result<Trusted> {
        let mint = parse_mint_url(mint)?;
        let wallet = self.wallet()?;
        let directory = self.directory_entries(std::slice::from_ref(&mint))?.pop().flatten();
        let is_new = !wallet.trusted_mints()?.contains(&mint);
        wallet.trust(&mint).await?;
        self.settle_trusted(&mint, is_new, directory).await
    }

    /// Follows a trusted mint to its new URL, if the server there has its keys and has signed this wallet's proofs. Tokens
    /// and open bounties that name the old URL go on working.
    pub async fn relocate(&self, old: &str, new: &str) -> Result<Trusted> {
        let new = parse_mint_url(new)?;
        let directory = self.directory_entries(std::slice::from_ref(&new))?.pop().flatten();
        self.wallet()?.relocate(&parse_mint_url(old)?, &new).await?;
        self.settle_trusted(&new, false, directory).await
    }

    /// Redeems the tokens that waited for a mint, since their senders can still spend them.
    async fn settle_trusted(&self, mint: &MintUrl, is_new: bool, directory: Option<Entry>) -> Result<Trusted> {
        let operations = Operations::listed(self.wallet()?.settle_queue(mint).await?).operations;
        let same_keys_as = self.wallet()?.mint_with_the_same_keys(mint)?.as_ref().map(MintUrl::to_string);
        let mint = self.trusted_mint(mint)?;
        let shared_name = self.namesakes_of(&mint, is_new)?;
        Ok(Trusted { mint, directory, shared_name, same_keys_as, operations, mints: self.trusted_mints()?.mints })
    }

    /// Drops a mint at which nothing is held, and where no bounty may still bring a refund, pay or a fee.
    pub fn untrust(&self, mint: &str) -> Result<Untrusted> {
        let mint = parse_mint_url(mint)?;
        let current = self.wallet()?.current_url(&mint)?;
        if current != mint {
            return Err(Error::usage(format!("that mint has moved, and is now trusted as {current}")));
        }
        for id in self.unsettled_bounties()? {
            if self.wallet()?.current_url(&parse_mint_url(&self.terms(id)?.mint)?)? == mint {
                let why = "is not settled at that mint yet; a paid one stays open for a week after its escrow expires";
                return Err(Error::new(ErrorCode::MintInUse, format!("bounty {id:.8} {why}")));
            }
        }
        let unclaimed_sends = Operations::listed(self.wallet()?.untrust(&mint)?).operations;
        Ok(Untrusted { mint: mint.to_string(), unclaimed_sends, mints: self.trusted_mints()?.mints })
    }

    /// Finds the wallet's money at these mints from its recovery words, and trusts them. With none named, it searches
    /// every trusted mint. Then it looks on the relays and at the Oracles for escrows that a lost home had open, and
    /// collects those that are due. Money that turns out to be spent elsewhere is listed as a write-off.
    pub async fn restore(&self, named: &[String], tell: impl Fn(&MintUrl, RestoreProgress)) -> Result<Recovery> {
        let named = named.iter().map(|mint| parse_mint_url(mint)).collect::<Result<Vec<_>, _>>()?;
        let wallet = self.wallet()?;
        let mints = if named.is_empty() { wallet.trusted_mints()? } else { named.clone() };
        if mints.is_empty() {
            return Err(Error::usage("name the mint to search with --mint"));
        }
        let newest_before = wallet.operation_before_the_latest(0)?;
        let mut found = Vec::new();
        let mut problems = Vec::new();
        for mint in &mints {
            if named.contains(mint) {
                wallet.trust(mint).await?;
            }
            found.extend(wallet.restore(mint, |progress| tell(mint, progress)).await?);
            problems.extend(wallet.mint_with_the_same_keys(mint)?.map(|other| {
                format!("{mint} shows the same keys as {other}, where the money stays unless you relocate that mint")
            }));
        }
        found.extend(wallet.operations_after(newest_before)?.into_iter().filter(|new| new.kind == Kind::WriteOff));
        // The balance is back whatever keeps the bounties from being searched.
        let mut report = self.restore_bounties(&tell).await.unwrap_or_else(|error| RecoveryReport {
            problems: vec![format!("open escrows were not looked for: {error}")],
            ..RecoveryReport::default()
        });
        found.append(&mut report.operations);
        let payments = self.collect_payments_of_lost_home().await?;
        found.extend(payments.operations);
        problems.append(&mut report.problems);
        problems.extend(payments.problems);
        let bounties = self.bounties_worth_telling(&report)?;
        Ok(Recovery { operations: Operations::listed(found).operations, bounties, problems })
    }

    async fn restore_bounties(&self, tell: impl Fn(&MintUrl, RestoreProgress)) -> Result<RecoveryReport> {
        self.relays()?;
        Ok(self.node_for_money()?.restore_bounties(&self.usual_oracles(&[])?, tell).await?)
    }
}
