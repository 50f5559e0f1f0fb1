//! A Requester, a Worker and an Oracle that stay running, each with a web app.

use earnest_app::Home;
use earnest_node::{Node, OracleOptions, Settings, WorkerOptions};
use earnest_protocol::{MintUrl, Timing};
use earnest_wallet::{CurrencyUnit, Seed, Wallet};
use earnest_web::{Options, Server};
use nostr::PublicKey;
use tokio::task::JoinSet;

use crate::places::{self, IN_GERMANY};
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
    _roles: JoinSet<()>,
}

impl Sandbox {
    pub async fn cast(&self, mint: &MintUrl) -> anyhow::Result<Cast> {
        let settings = || Settings { timing: TIMING, ..self.settings() };
        let node = async |name: &str| {
            Wallet::create(&self.path(name), &Seed::generate(), self.net()?)?.trust(mint).await?;
            anyhow::Ok(Node::open(&self.path(name), self.net()?, settings())?)
        };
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
        let worker = places::moved_to(IN_GERMANY, worker)?;
        let listed = WorkerOptions { is_listed: true, ..WorkerOptions::trusting(vec![oracle_key]) };
        roles.spawn(worker.start_worker(listed).await?.run_unwatched());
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
            _roles: roles,
        })
    }
}
