//! A Requester, a Worker and an Oracle that stay running, each with a web app.

use std::net::IpAddr;

use earnest_app::Home;
use earnest_node::{Node, OracleOptions, Settings, WorkerOptions};
use earnest_protocol::{MintUrl, Timing};
use earnest_wallet::{CurrencyUnit, Seed, Wallet};
use earnest_web::{Options, Server};
use nostr::PublicKey;
use tokio::task::JoinSet;

use crate::places::{self, IN_GERMANY, IN_JAPAN};
use crate::{Sandbox, fund};

/// Seconds rather than minutes, so that a refund is worth waiting for.
pub const TIMING: Timing = Timing { skew: 5, margin: 10, release_wait: 30 };
pub const FUNDS: u64 = 10_000;
const ORACLE_FEE_PPM: u32 = 30_000;

pub struct Cast {
    /// It holds [`FUNDS`].
    pub requester: Server,
    /// It proves pages by itself, from [`IN_GERMANY`]. Photos and tasks are taken in its app.
    pub worker: Server,
    /// Tasks are judged in its app.
    pub oracle: Server,
    pub oracle_key: PublicKey,
    roles: JoinSet<()>,
}

impl Sandbox {
    pub async fn cast(&self, mint: &MintUrl) -> anyhow::Result<Cast> {
        let node = async |name| self.cast_member(name, mint).await;
        let (requester, worker, oracle) = (node("requester").await?, node("worker").await?, node("oracle").await?);
        fund(requester.wallet(), mint, FUNDS, &CurrencyUnit::Sat).await?;

        let (oracle_key, mut roles) = (oracle.public_key(), JoinSet::new());
        let options = OracleOptions {
            name: "Sandbox Oracle".into(),
            is_attended: true,
            places: places::for_an_oracle()?,
            ..Self::oracle_options(ORACLE_FEE_PPM)
        };
        roles.spawn(oracle.start_oracle(options).await?.service.run_unwatched());
        start_worker(worker, IN_GERMANY, oracle_key, &mut roles).await?;
        let app = async |name: &str| {
            let options =
                Options { listen: ([127, 0, 0, 1], 0).into(), oracles: vec![oracle_key], ..Options::default() };
            anyhow::Ok(Server::start(Home::open(self.home_settings(name))?, options).await?)
        };
        Ok(Cast {
            requester: app("requester").await?,
            worker: app("worker").await?,
            oracle: app("oracle").await?,
            oracle_key,
            roles,
        })
    }

    /// Adds a second Worker, who proves pages from [`IN_JAPAN`].
    pub async fn add_worker_in_japan(&self, cast: &mut Cast, mint: &MintUrl) -> anyhow::Result<()> {
        let worker = self.cast_member("worker-in-japan", mint).await?;
        start_worker(worker, IN_JAPAN, cast.oracle_key, &mut cast.roles).await
    }

    async fn cast_member(&self, name: &str, mint: &MintUrl) -> anyhow::Result<Node> {
        Wallet::create(&self.path(name), &Seed::generate(), self.net()?)?.trust(mint).await?;
        Ok(Node::open(&self.path(name), self.net()?, Settings { timing: TIMING, ..self.settings() })?)
    }
}

async fn start_worker(node: Node, address: IpAddr, oracle: PublicKey, roles: &mut JoinSet<()>) -> anyhow::Result<()> {
    let listed = WorkerOptions { is_listed: true, ..WorkerOptions::trusting(vec![oracle]) };
    roles.spawn(places::moved_to(address, node)?.start_worker(listed).await?.run_unwatched());
    Ok(())
}
