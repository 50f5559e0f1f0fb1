//! What a language model may do with a home. It can be talked into anything, so it cannot trust a mint, make a token or
//! pay an invoice, and its bounties are held to a budget.

mod replies;
mod schemas;
mod surveys;

use std::time::Duration;

use earnest_app::{
    Allowance, Bounty, BountyFields, BountyId, Error, ErrorCode, Home, MintFilter, MintSync, NewReceive, Oracles,
    Result, SurveyService,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::replies::Reply;

/// Under the minute after which clients commonly give up on a call.
const LONGEST_WAIT: u64 = 45;
const FIRST_SYNC_TIME: Duration = Duration::from_secs(20);
const MOST_LISTED: usize = 50;

pub struct Tools {
    pub home: Home,
    pub allowance: Allowance,
    pub surveys: SurveyService,
    pub sync: MintSync,
    /// The directory is left alone until a call needs it.
    pub has_synced: tokio::sync::OnceCell<()>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FindMints {
    /// Part of the name or the URL.
    search: Option<String>,
    /// Only those that can hold a bounty's escrow.
    #[serde(default)]
    escrow: bool,
    /// By default 10, and 50 at most.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Receive {
    /// Any text with Cashu tokens in it.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = without_secret_headers)]
struct Ask {
    #[serde(flatten)]
    fields: BountyFields,
    /// Any text that is new for this bounty. If the call is repeated with it, no second bounty is posted.
    idempotency_key: Option<String>,
    /// How long to wait for the outcome. By default 45, which is also the most.
    wait_seconds: Option<u64>,
    /// Only with `dry_run`, which fetches the page again for it: how many characters of the body to pass over.
    #[serde(default)]
    offset: usize,
}

/// A model is not offered the field, which is refused if it gives it all the same.
fn without_secret_headers(schema: &mut schemars::Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.remove("notary_headers");
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichBounty {
    /// The bounty's id, from `ask`.
    query_id: BountyId,
    /// How long to wait while it is open. By default 0, and 45 at most.
    wait_seconds: Option<u64>,
    /// How many characters of the body to pass over. An answer that has more of it to follow gives this as `next_offset`.
    #[serde(default)]
    offset: usize,
}

#[tool_router]
impl Tools {
    /// Cashu mints, best ranked first. A mint can take the money that it holds, so only the user can trust one.
    #[tool(output_schema = schemas::find_mints(), annotations(read_only_hint = true))]
    async fn find_mints(&self, Parameters(FindMints { search, escrow, limit }): Parameters<FindMints>) -> Reply {
        let first_sync = async || {
            tokio::time::timeout(FIRST_SYNC_TIME, self.sync.run_once()).await.ok();
            self.sync.follow().await;
        };
        self.has_synced.get_or_init(first_sync).await;
        let limit = Some(limit.unwrap_or(10).min(MOST_LISTED));
        let list = self.home.mints(MintFilter { search, escrow, limit, ..MintFilter::default() }).await?;
        Ok(CallToolResult::structured(replies::mints(&list)))
    }

    /// The Oracles that the user trusts. `ask` can use no others.
    #[tool(output_schema = schemas::find_oracles(), annotations(read_only_hint = true))]
    async fn find_oracles(&self) -> Reply {
        let trusted = self.allowance()?.oracles;
        let Oracles { oracles: mut announced, problem, .. } = self.home.oracles().await?;
        announced.retain(|oracle| trusted.contains(&oracle.pubkey));
        announced.truncate(MOST_LISTED);
        for oracle in &mut announced {
            oracle.trusted = true;
        }
        let own = json!({ "chosen_by_the_user": trusted });
        let found = json!({ "announced": announced, "trusted": trusted, "problem": problem });
        Ok(CallToolResult::structured(replies::with_untrusted(own, found)))
    }

    /// The Workers that say that they are online for the user's Oracles, with place, price and record, best first. A place
    /// here is the Worker's own word: only the one in a bounty's proof is checked. Unlisted Workers may quote too.
    #[tool(output_schema = schemas::find_workers(), annotations(read_only_hint = true))]
    async fn find_workers(&self) -> Reply {
        let mut online = self.home.workers(&self.allowance.oracles, false).await?;
        let own = json!({ "count": online.workers.len() });
        online.workers.truncate(MOST_LISTED);
        Ok(CallToolResult::structured(replies::with_untrusted(own, json!(online))))
    }

    /// What the wallet holds at each mint, and what is left of the budget for bounties.
    #[tool(output_schema = schemas::balance(), annotations(read_only_hint = true, open_world_hint = false))]
    async fn balance(&self) -> Reply {
        let mut balance = replies::balance(&self.home.balance()?, &self.home.trusted_mints()?);
        balance["budget_left"] = self.home.budget_left(&self.allowance()?)?.into();
        balance["open_bounties"] = replies::open_bounties(&self.home.open_bounties(&self.allowance()?)?);
        Ok(CallToolResult::structured(balance))
    }

    /// Takes Cashu tokens into the wallet. Only one that is `finalized` and no `duplicate` has brought money. One that
    /// was received before brings none.
    #[tool(output_schema = schemas::receive(), annotations(destructive_hint = false, idempotent_hint = true))]
    async fn receive(&self, Parameters(Receive { text }): Parameters<Receive>) -> Reply {
        let new = NewReceive { texts: vec![text], ..NewReceive::default() };
        Ok(CallToolResult::structured(replies::receipts(&self.home.receive(new).await?)))
    }

    /// Pays a stranger for proof of what a site says, for a photo or for a task. This spends real money from the budget.
    /// Try a page with `dry_run` first, which is free, and use `pick` for the values that you need of it.
    /// With `from`, it is fetched through a Worker that has an address in that country or network.
    /// The Oracles judge what a photo shows, unless `judged` is false.
    /// If the state is still `open` when it returns, the bounty goes on: call `bounty_status`, and do not ask again.
    #[tool(output_schema = schemas::ask(), annotations(destructive_hint = true, idempotent_hint = false))]
    async fn ask(&self, Parameters(asked): Parameters<Ask>) -> Reply {
        let Ask { fields, idempotency_key, wait_seconds, offset } = asked;
        if fields.dry_run {
            let run = self.home.dry_run_within(&self.allowance()?, &fields).await?;
            return Ok(CallToolResult::structured(replies::dry_run(
                json!(run),
                offset,
                self.home.budget_left(&self.allowance()?)?,
            )));
        }
        if offset > 0 {
            let why = "this would pay for the page again. To read on, give `offset` to `bounty_status`, which is free";
            return Err(Error::usage(why).into());
        }
        let query_id = self.home.post_within(&self.allowance()?, &fields, idempotency_key).await?;
        self.status(query_id, wait_seconds.unwrap_or(LONGEST_WAIT), 0).await
    }

    /// How a bounty stands, with its proven answer if it has one, and else a `code` that says why not. A long body comes in
    /// parts of 50,000 characters, and reading on is free.
    #[tool(output_schema = schemas::bounty(), annotations(read_only_hint = true))]
    async fn bounty_status(&self, Parameters(which): Parameters<WhichBounty>) -> Reply {
        self.status(which.query_id, which.wait_seconds.unwrap_or(0), which.offset).await
    }

    /// Withdraws a bounty of `ask` that no Oracle has accepted yet, which frees its part of the budget.
    #[tool(output_schema = schemas::bounty(), annotations(destructive_hint = true, idempotent_hint = true))]
    async fn cancel_bounty(&self, Parameters(which): Parameters<WhichBounty>) -> Reply {
        // A bounty that does not exist gets its own code.
        self.home.terms(which.query_id)?;
        if !self.home.open_bounties(&self.allowance()?)?.iter().any(|open| open.query_id == which.query_id) {
            return Err(Error::usage("it is not among the `open_bounties` of `balance`").into());
        }
        let mut cancelled = self.home.cancel_bounty(which.query_id).await?;
        cancelled.bounty = self.await_own(which.query_id, which.wait_seconds.unwrap_or(0)).await?;
        cancelled.bounties.clone_from(&cancelled.bounty.roles);
        let budget_left = self.home.budget_left(&self.allowance()?)?;
        Ok(CallToolResult::structured(replies::bounty(json!(cancelled), &cancelled.bounty, which.offset, budget_left)))
    }
}

impl Tools {
    fn allowance(&self) -> Result<Allowance> {
        self.home.with_usual_oracles(&self.allowance)
    }

    async fn status(&self, id: BountyId, wait_seconds: u64, offset: usize) -> Reply {
        let bounty = self.await_own(id, wait_seconds).await?;
        let budget_left = self.home.budget_left(&self.allowance()?)?;
        Ok(CallToolResult::structured(replies::bounty(json!(bounty), &bounty, offset, budget_left)))
    }

    /// A model sees only what this home has asked for, and neither what it judges for others nor a private page's terms.
    async fn await_own(&self, id: BountyId, wait_seconds: u64) -> Result<Bounty> {
        let mut bounty = self.home.await_bounty(id, Duration::from_secs(wait_seconds.min(LONGEST_WAIT))).await?;
        if bounty.state.is_none() {
            return Err(Error::new(ErrorCode::NoSuchBounty, "this home has not asked for that bounty"));
        }
        bounty.hide_private_terms();
        for version in &mut bounty.answer.evidence {
            // What passes the checks is in the answer or in `versions`, and the rest is not for a model to read.
            version.other_body = None;
            version.notes = None;
        }
        Ok(bounty)
    }
}

#[tool_handler(router = (Self::tool_router() + Self::survey_tools()))]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("earnest", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("Earnest pays strangers for proof, in sats. {}", replies::WARNING))
    }
}
