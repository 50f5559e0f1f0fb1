//! Trying a page from this machine, before any money is spent on it.

use std::time::Duration;

use earnest_directory::InfoFetcher;
use earnest_evidence::{Check, CheckOutcome, Condition, Failure, Findings, Locator};
use earnest_net::Address;
use earnest_protocol::Cause;
use earnest_protocol::requester::Page;
use earnest_wallet::{LockFees, MintUrl};
use nostr::{Keys, PublicKey, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::cost::{ASSUMED_FEE_PPK, Pricing};
use crate::narrate::explain;
use crate::{Body, BountyFields, Cost, Error, Home, Narrate, NewBounty, OutcomeCode, PageFacts, Result};
use crate::{ListedOracle, Work, WorkerPolicy};

/// More Oracles than any quorum can have.
const MOST_STAND_INS: usize = 16;
/// How long the relays and the mint are waited for, before their fees are assumed.
const LOOKUP_TIME: Duration = Duration::from_secs(3);

/// What a bounty would bring and cost, as far as this machine can tell. None of it is proven, and a Worker elsewhere may
/// get another answer.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DryRun {
    /// Always true, to tell this result from a bounty.
    pub dry_run: bool,
    /// Whether the bounty would be approved.
    pub accepted: bool,
    /// Why it would not be.
    pub code: Option<OutcomeCode>,
    /// That cause as a sentence, which may quote the site.
    pub reason: Option<String>,
    /// The page that was asked for.
    pub asked_url: Url,
    /// The page that answered last or, if none did, the one that was asked for.
    pub url: Url,
    /// The answer's status, headers and values, and the way to it.
    #[serde(flatten)]
    pub page: PageFacts,
    /// What the site answered, whether or not that passes.
    #[serde(flatten)]
    pub body: Body,
    /// Each condition and pick with its outcome.
    pub checks: Vec<Check>,
    /// What the bounty would cost if it were approved.
    pub cost: Cost,
    /// Where the parts of that cost come from.
    pub cost_basis: String,
}

impl Home {
    /// Fetches a bounty's page from this machine, with a notary's client, a Worker's address policy and an Oracle's
    /// checks. It posts nothing and opens no wallet. The bid and the Oracles can be left out.
    pub async fn dry_run(&self, fields: &BountyFields, usual_oracles: &[PublicKey]) -> Result<DryRun> {
        let oracles = fields.listed_oracles(&self.usual_oracles(usual_oracles)?)?;
        let new = with_stand_ins(fields, &oracles)?;
        let Work::Page(page) = &new.work else {
            return Err(Error::usage("a dry run is for a page"));
        };
        self.check_postable(&new)?;

        let net = self.net()?;
        let _turn = self.turn_for_a_dry_run().await;
        let fetching = earnest_node::dry_run(&net, page, Timestamp::now());
        let (fetched, announced, stated_ppk) =
            tokio::join!(fetching, self.announcements(&oracles), self.stated_fee_ppk(new.mint.as_ref()));
        let pricing =
            Pricing::new(&new, |oracle| announced.iter().find(|one| one.pubkey == *oracle).map(|one| one.fee_ppm));
        let (found, cause) = match fetched {
            Ok(found) => {
                let cause = earnest_node::cause_of(&found);
                (found, cause)
            }
            Err(cause) => (Findings::default(), Some(cause)),
        };
        let failure = match (cause, &pricing.obstacle()) {
            (Some(cause), _) => Some((OutcomeCode::Reason(cause.reason.clone()), describe(&cause))),
            (None, Some(ending)) => Some((OutcomeCode::of_ending(ending), ending.narrate())),
            (None, None) => None,
        };
        let (code, reason) = failure.unzip();
        let of_bid = match fields.bid {
            Some(_) => "The Worker quotes the whole bid.".to_owned(),
            None => format!("With no bid, the pay is {}, the least that a Worker takes by default.", new.bid),
        };
        let of_mint = match stated_ppk {
            Some(ppk) => format!("The mint states a fee of {ppk} ppk."),
            None => {
                format!("The mint's fee is taken to be {ASSUMED_FEE_PPK} ppk; name a mint that answers for its own.")
            }
        };
        Ok(DryRun {
            dry_run: true,
            accepted: code.is_none(),
            code,
            reason,
            asked_url: page.target.url().clone(),
            url: found.url.clone().unwrap_or_else(|| page.target.url().clone()),
            page: PageFacts::new(&found),
            body: Body::new(found.body.as_ref()),
            checks: checks_of(page, &found),
            cost: pricing.cost(&LockFees::without_wallet(stated_ppk.unwrap_or(ASSUMED_FEE_PPK))),
            cost_basis: format!("{of_bid} {} {of_mint}", pricing.basis()),
        })
    }

    /// The announcements that can be found in time, if any Oracle is named.
    async fn announcements(&self, named: &[PublicKey]) -> Vec<ListedOracle> {
        if named.is_empty() {
            return Vec::new();
        }
        self.announced_oracles(LOOKUP_TIME).await.unwrap_or_default()
    }

    /// The mint counts as a stranger's address, since a model can name it.
    async fn stated_fee_ppk(&self, mint: Option<&MintUrl>) -> Option<u64> {
        let address = Address::learnt(mint?.to_string().parse().ok()?);
        let net = self.net().ok()?;
        tokio::time::timeout(LOOKUP_TIME, InfoFetcher::fetch_now(&net, &address)).await.ok()?.ok()?.info.fee_ppk
    }
}

/// The bounty of these fields, with stand-ins for what only a real one needs, so that all the rest is checked.
fn with_stand_ins(fields: &BountyFields, oracles: &[PublicKey]) -> Result<NewBounty> {
    let complete =
        BountyFields { dry_run: false, bid: fields.bid.or(Some(WorkerPolicy::DEFAULT_LEAST_PRICE)), ..fields.clone() };
    if !oracles.is_empty() {
        return complete.parse(oracles);
    }
    let needed = fields.quorum.unwrap_or(1).clamp(1, MOST_STAND_INS);
    let stand_ins: Vec<_> = (0..needed).map(|_| Keys::generate().public_key()).collect();
    complete.parse(&stand_ins)
}

fn describe(cause: &Cause) -> String {
    cause.detail.as_ref().map_or_else(|| explain(&cause.reason), ToString::to_string)
}

/// The outcome of each condition. None is tried on an answer that fails another check.
fn checks_of(page: &Page, found: &Findings) -> Vec<Check> {
    let is_about_a_condition = |failure| page.conditions.iter().any(|condition| refutes(failure, condition));
    let were_tried = found.valid && found.failures.iter().all(is_about_a_condition);
    let check = |condition: &Condition| {
        let failures = found.failures.iter().filter(|failure| refutes(failure, condition));
        let reasons: Vec<_> = failures.map(ToString::to_string).collect();
        let outcome = match reasons[..] {
            [_, ..] => CheckOutcome::Failed,
            [] if were_tried => CheckOutcome::Passed,
            [] => CheckOutcome::NotShown,
        };
        Check { claim: condition.to_string(), outcome, reasons }
    };
    page.conditions.iter().map(check).collect()
}

fn refutes(failure: &Failure, condition: &Condition) -> bool {
    match (failure, condition) {
        (Failure::ConditionUnmet(unmet), _) => unmet == condition,
        (Failure::UnusablePick { pick: unusable, .. }, Condition::Pick(pick)) => unusable == pick,
        (Failure::NotJson, Condition::Pick(pick)) => matches!(pick.locator, Locator::Json { .. }),
        (Failure::NotJson, Condition::Jsonpath { .. }) => true,
        _ => false,
    }
}
