//! A Requester that buys many pages at once, from one Worker and one Oracle.

use anyhow::Result;
use earnest_sandbox::Sandbox;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::process::Child;
use url::Url;

use crate::home::{Home, text};
use crate::market::Market;

/// As many as a Worker fetches at once by default.
const AT_ONCE: usize = 4;

pub struct Buyer {
    pub sandbox: Sandbox,
    pub home: Home,
    pub oracle_key: String,
    _daemons: [Child; 2],
}

impl Buyer {
    /// `worker_flags` go to `earnest work`.
    pub async fn start(worker_flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let [home, worker, oracle] = Market::homes(&sandbox, &sandbox.mint_url.to_string(), &[]).await?;
        home.json(&["wallet", "topup", "16383"]).await?;
        let mut oracle = oracle.start(&["oracle", "--listen", "127.0.0.1:0"])?;
        let oracle_key = text(&oracle.until("ready").await?["pubkey"]);
        let mut worker = worker.start(&[&["work", "--oracle", &oracle_key], worker_flags].concat())?;
        worker.until("ready").await?;
        Ok(Self { sandbox, home, oracle_key, _daemons: [worker.unread(), oracle.unread()] })
    }

    /// The exit status and the JSON of `earnest ask`.
    pub async fn ask(&self, url: &Url, flags: &[&str]) -> Result<(i32, Value)> {
        let ask = ["ask", url.as_str(), "--bid", "100", "--oracle", &self.oracle_key, "--visibility", "requester_only"];
        self.home.try_json(&[&ask, flags].concat()).await
    }
}

/// Runs a check on every case, a few at once, and fails with all that are wrong.
pub async fn check_each<T>(cases: impl IntoIterator<Item = T>, check: impl AsyncFn(T) -> Result<()>) {
    let checks = stream::iter(cases).map(|case| check(case)).buffer_unordered(AT_ONCE);
    let outcomes: Vec<_> = checks.collect().await;
    let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|fault| format!("{fault:#}")).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
