//! What a language model may do with a home. It can be talked into anything, so it cannot trust a mint, make a token or
//! pay an invoice, and its bounties are held to a budget.

mod replies;

use std::time::Duration;

use earnest_directory::{Directory, MintSearch, Scheduler};
use earnest_evidence::tlsn::NotaryKey;
use earnest_node::{Budget, Call, Node, Order, parse_keys};
use earnest_protocol::BountyId;
use earnest_wallet::{ReceiveOptions, find_tokens};
use nostr::PublicKey;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::replies::reply;
use crate::failure::Failure;

/// Under the minute after which clients commonly give up on a call.
const LONGEST_WAIT: u64 = 45;
const FIRST_SYNC_TIME: Duration = Duration::from_secs(20);
const MOST_LISTED: usize = 50;

pub struct Tools {
    pub node: Node,
    pub directory: Directory,
    pub scheduler: Scheduler,
    /// The directory is left alone until a call needs it.
    pub synced: tokio::sync::OnceCell<()>,
    pub viewer: Option<PublicKey>,
    pub budget: Option<Budget>,
    /// The only Oracles that may be used. One that a model chose could approve anything.
    pub oracles: Vec<PublicKey>,
    /// The only outside notaries that may be used. One that a model chose could sign anything.
    pub notary_keys: Vec<NotaryKey>,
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
struct Ask {
    #[serde(flatten)]
    order: Order,
    /// Any text that is new for this bounty. If the call is repeated with it, no second bounty is posted.
    idempotency_key: Option<String>,
    /// How long to wait for the outcome. By default 45, which is also the most.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    /// From `ask`.
    #[schemars(with = "String")]
    query_id: BountyId,
    /// How long to wait while it is open. By default 0, and 45 at most.
    wait_seconds: Option<u64>,
}

#[tool_router]
impl Tools {
    /// Cashu mints, best ranked first. A mint can take the money that it holds, so only the user can trust one.
    #[tool(annotations(read_only_hint = true))]
    async fn find_mints(
        &self,
        Parameters(FindMints { search, escrow, limit }): Parameters<FindMints>,
    ) -> CallToolResult {
        reply(async {
            let first_sync = async || {
                tokio::time::timeout(FIRST_SYNC_TIME, self.scheduler.sync_once()).await.ok();
                self.scheduler.start().await;
            };
            self.synced.get_or_init(first_sync).await;
            let limit = limit.unwrap_or(10).min(MOST_LISTED);
            let mints = self.directory.list(&MintSearch {
                viewer: self.viewer,
                search,
                holds_escrow: escrow,
                limit,
                ..MintSearch::default()
            })?;
            Ok(replies::mints(&mints, &self.node.wallet().trusted_mints()?))
        })
        .await
    }

    /// The Oracles that the user has named. `ask` can use no others.
    #[tool(annotations(read_only_hint = true))]
    async fn find_oracles(&self) -> CallToolResult {
        reply(async {
            let mut announced = self.node.oracles().await?;
            announced.retain(|oracle| self.oracles.contains(&oracle.pubkey));
            announced.truncate(MOST_LISTED);
            Ok(replies::oracles(&self.oracles, &announced))
        })
        .await
    }

    /// What the wallet holds at each mint, and what is left of the budget for bounties.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn balance(&self) -> CallToolResult {
        reply(async {
            let mut balance =
                replies::balance(&self.node.funds()?, &self.node.wallet().trusted_mints()?, self.budget_left()?);
            let summaries =
                self.charged()?.into_iter().map(|id| self.node.bounty(id)).collect::<Result<Vec<_>, _>>()?;
            balance["open_bounties"] = replies::open_bounties(&summaries.concat());
            Ok(balance)
        })
        .await
    }

    /// Takes Cashu tokens into the wallet. Only one that is `finalized` and no `duplicate` has brought money. One that
    /// was received before brings none.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true))]
    async fn receive(&self, Parameters(Receive { text }): Parameters<Receive>) -> CallToolResult {
        reply(async {
            let (received, errors) =
                self.node.wallet().receive_found(find_tokens(&text)?, &ReceiveOptions::default()).await?;
            Ok(replies::receipts(&received, &errors))
        })
        .await
    }

    /// Pays a stranger for proof of what a site says, for a photo or for a task. This spends real money from the budget.
    /// The Oracles judge what a photo shows, unless `judged` is false.
    /// If the state is still `open` when it returns, the bounty goes on: call `bounty_status`, and do not ask again.
    #[tool(annotations(destructive_hint = true, idempotent_hint = false))]
    async fn ask(
        &self,
        Parameters(Ask { mut order, idempotency_key, wait_seconds }): Parameters<Ask>,
    ) -> CallToolResult {
        reply(async {
            let none = "this server was started without --budget, so it spends nothing. Only the user can change that";
            let budget = self.budget.as_ref().ok_or_else(|| Failure::new("no_budget", none))?;
            let call =
                idempotency_key.map(|key| Call::new(&format!("mcp {} {key}", budget.name), &order)).transpose()?;
            if order.oracles.is_empty() {
                order.oracles = self.oracles.iter().map(ToString::to_string).collect();
            }
            self.check_trust(&order)?;
            let query_id = self.node.post(&order, call.as_ref(), Some(budget)).await?;
            self.status(query_id, wait_seconds.unwrap_or(LONGEST_WAIT)).await
        })
        .await
    }

    /// How a bounty stands, with its proven answer if it has one.
    #[tool(annotations(read_only_hint = true))]
    async fn bounty_status(&self, Parameters(Status { query_id, wait_seconds }): Parameters<Status>) -> CallToolResult {
        reply(self.status(query_id, wait_seconds.unwrap_or(0))).await
    }

    /// Withdraws a bounty of `ask` that no Oracle has accepted yet, which frees its part of the budget.
    #[tool(annotations(destructive_hint = true, idempotent_hint = true))]
    async fn cancel_bounty(&self, Parameters(Status { query_id, wait_seconds }): Parameters<Status>) -> CallToolResult {
        reply(async {
            if !self.charged()?.contains(&query_id) {
                return Err(Failure::usage("it is not among the `open_bounties` of `balance`"));
            }
            self.node.withdraw(query_id).await?;
            self.status(query_id, wait_seconds.unwrap_or(0)).await
        })
        .await
    }
}

impl Tools {
    /// Refuses an order that rests on the word of anyone whom the user has not named.
    fn check_trust(&self, order: &Order) -> Result<(), Failure> {
        if self.oracles.is_empty() {
            let why = "this server was started without --oracle, so it can use no Oracle. Only the user can name one";
            return Err(Failure::new("oracle_not_allowed", why));
        }
        if !parse_keys(&order.oracles)?.iter().all(|oracle| self.oracles.contains(oracle)) {
            let why = "the user allows only the Oracles that `find_oracles` lists";
            return Err(Failure::new("oracle_not_allowed", why));
        }
        let is_named = |key: &String| key.parse().is_ok_and(|key| self.notary_keys.contains(&key));
        if !order.notary_keys.iter().all(is_named) {
            let why =
                "the user has not named that notary with --notary-key. Leave `notary_keys` out to use the Oracles' own";
            return Err(Failure::new("notary_not_allowed", why));
        }
        Ok(())
    }

    fn charged(&self) -> Result<Vec<BountyId>, Failure> {
        Ok(self.budget.as_ref().map_or(Ok(Vec::new()), |budget| self.node.charged_to(budget))?)
    }

    async fn status(&self, id: BountyId, wait_seconds: u64) -> Result<Value, Failure> {
        self.node.await_ending(id, Duration::from_secs(wait_seconds.min(LONGEST_WAIT))).await?;
        Ok(replies::bounty(&self.node.report(id).await?, self.budget_left()?))
    }

    fn budget_left(&self) -> Result<u64, Failure> {
        Ok(self.budget.as_ref().map_or(Ok(0), |budget| self.node.left_of(budget))?)
    }
}

#[tool_handler]
impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("earnest", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("Earnest pays strangers for proof, in sats. {}", replies::WARNING))
    }
}
