//! A Requester's home, a Worker and an Oracle, the last two running under the cap.

use std::time::{Duration, Instant};

use anyhow::Result;
use earnest_net::relay::{Relays, Transport};
use earnest_protocol::requester::{Ask, Requester};
use earnest_protocol::{Env, Timing};
use earnest_sandbox::Sandbox;
use futures_util::future::try_join_all;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::home::{Home, Running, text};
use crate::measure::cap;

pub const OPEN_QUERIES: usize = 10_000;

pub struct Market {
    pub sandbox: Sandbox,
    pub requester: Home,
    pub oracle_home: Home,
    pub worker_home: Home,
    pub worker: Running,
    pub oracle: Running,
    pub ready: Value,
}

pub fn start_oracle(home: &Home, address: &str) -> Result<Running> {
    let room = (2 * OPEN_QUERIES).to_string();
    let oracle = home.start(&["oracle", "--listen", address, "--fee-ppm", "30000", "--max-open", &room])?;
    cap(&oracle.process).map(|()| oracle)
}

impl Market {
    /// At the sandbox's own mint unless another is named.
    pub async fn open(mint: Option<&str>, worker_options: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mint = mint.map_or(sandbox.mint.url.to_string(), str::to_owned);
        let home = async |name| Home::new(&sandbox, name, &mint).await;
        let (requester, worker_home, oracle_home) =
            (home("requester").await?, home("worker").await?, home("oracle").await?);
        requester.json(&["wallet", "topup", "50000"]).await?;
        let mut oracle = start_oracle(&oracle_home, "127.0.0.1:0")?;
        let ready = oracle.next().await?;
        let mut worker =
            worker_home.start(&[&["work", "--oracle", &text(&ready["pubkey"])], worker_options].concat())?;
        cap(&worker.process)?;
        worker.next().await?;
        Ok(Self { sandbox, requester, oracle_home, worker_home, worker, oracle, ready })
    }

    /// From starting `ask` to the Worker's pay, and from the Oracle's acceptance to its verdict.
    pub async fn one(&mut self, page: &str, more: &[&str]) -> Result<[Duration; 2]> {
        let (url, key, began) = (self.sandbox.site.page(page), text(&self.ready["pubkey"]), Instant::now());
        let ask =
            [&["ask", url.as_str(), "--bid", "100", "--oracle", &key, "--visibility", "requester_only"], more].concat();
        let paid = async { self.worker.until("paid").await.map(|_| began.elapsed()) };
        let judged = async {
            let accepted = self.oracle.until("accepted").await.map(|_| Instant::now())?;
            self.oracle.until("approved").await.map(|_| accepted.elapsed())
        };
        let (_, paid, judged) = tokio::try_join!(self.requester.json(&ask), paid, judged)?;
        Ok([paid, judged])
    }

    /// It stays open for an hour.
    pub fn ask(&self, bid: u64) -> Result<Ask> {
        let (mint, relays) = (self.sandbox.mint.url.clone(), vec![self.sandbox.relays[0].url.clone()]);
        let ask = self.sandbox.ask(text(&self.ready["pubkey"]).parse()?, "price", &[])?;
        Ok(Ask { bid: bid.into(), time_allowed: 3600, mint, relays, ..ask })
    }

    /// Posts requests whose Requesters do nothing more, and waits for the Oracle's commitments.
    pub async fn have_committed(&mut self, asks: Vec<Ask>) -> Result<()> {
        let (identity, keyring, rng) = (&nostr::Keys::generate(), &Default::default(), &mut StdRng::from_entropy());
        let mut env = Env {
            now: nostr::Timestamp::now(),
            timing: Timing::default(),
            identity,
            keyring,
            records: &Default::default(),
            rng,
        };
        let (relay, mut requests) = (self.sandbox.relays[0].url.clone(), Vec::new());
        for ask in asks {
            // Relays page by the second.
            env.now = nostr::Timestamp::now() - (requests.len() / 100) as u64;
            requests.extend(Requester::open(ask, &mut env)?.outbox.iter().map(|outgoing| outgoing.event.clone()));
        }
        let relays = Relays::new(self.sandbox.net()?, vec![relay.clone()]);
        for batch in requests.chunks(50) {
            try_join_all(batch.iter().map(|event| relays.publish(&relay, event))).await?;
            for _ in batch {
                self.oracle.until("committed").await?;
            }
        }
        Ok(())
    }
}
