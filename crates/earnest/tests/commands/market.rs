//! A Requester, a Worker and an Oracle, each a home of its own, with the two daemons running.

use anyhow::Result;
use earnest_sandbox::{Issuer, Sandbox, Site};
use serde_json::{Value, json};

use crate::home::*;

pub struct Market {
    pub sandbox: Sandbox,
    pub issuer: Issuer,
    pub homes: [Home; 3],
    pub oracle_key: String,
    pub ready: Value,
    pub worker: Running,
    pub oracle: Running,
}

impl Market {
    pub async fn on_the_sandbox(variables: &[(&'static str, &str)]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mint = sandbox.mint_url.to_string();
        Self::start(sandbox, &mint, variables).await
    }

    pub async fn start(sandbox: Sandbox, mint: &str, variables: &[(&'static str, &str)]) -> Result<Self> {
        let homes = Self::homes(&sandbox, mint, variables).await?;
        Self::with_homes(sandbox, mint, homes, 1000).await
    }

    /// Those of the Requester, the Worker and the Oracle.
    pub async fn homes(sandbox: &Sandbox, mint: &str, variables: &[(&'static str, &str)]) -> Result<[Home; 3]> {
        let home = async |name| {
            let home = Home::new(sandbox, name, mint).await?;
            anyhow::Ok(variables.iter().fold(home, |home, (name, value)| home.with(name, value)))
        };
        Ok([home("requester").await?, home("worker").await?, home("oracle").await?])
    }

    pub async fn with_homes(sandbox: Sandbox, mint: &str, homes: [Home; 3], funds: u64) -> Result<Self> {
        homes[0].json(&["wallet", "topup", &funds.to_string()]).await?;
        let mut oracle = homes[2].start(&["oracle", "--listen", "127.0.0.1:0", "--fee-ppm", "30000"])?;
        let ready = oracle.next().await?;
        let oracle_key = text(&ready["pubkey"]);
        let mut worker = homes[1].start(&["work", "--oracle", &oracle_key])?;
        assert_eq!([&ready["event"], &worker.next().await?["event"]], ["ready"; 2]);
        Ok(Self {
            issuer: Issuer::new(&mint.parse()?, &mint.parse()?)?,
            sandbox,
            homes,
            oracle_key,
            ready,
            worker,
            oracle,
        })
    }

    pub fn ask<'a>(&'a self, url: &'a str, more: &[&'a str]) -> Vec<&'a str> {
        [&["ask", url, "--bid", "100", "--oracle", &self.oracle_key, "--visibility", "requester_only"], more].concat()
    }

    pub fn page(&self, path: &str) -> String {
        self.sandbox.site.page(path).into()
    }

    /// Stops the daemons, and spends at the mint what the Requester, the Worker and the Oracle hold.
    pub async fn spend_everything(mut self) -> Result<[u64; 3]> {
        assert_eq!([self.oracle.signal("TERM").await?, self.worker.signal("INT").await?], [Some(0); 2]);
        let mut spent = [0; 3];
        for (home, spent) in self.homes.iter().zip(&mut spent) {
            if home.balance().await? != [0; 3] {
                *spent = self.issuer.spend(&home.send_all().await?).await?;
            }
        }
        Ok(spent)
    }

    /// One small answer and one large, both paid, and one false claim, whose escrow is returned.
    pub async fn play_all(mut self) -> Result<()> {
        let requester = self.homes[0].clone();
        for (path, body) in [("/price", Site::PRICE.to_owned()), ("/large/1000000", Site::large(1_000_000))] {
            let answer = requester.json(&self.ask(&self.page(path), &[])).await?;
            assert!(
                answer["state"] == "approved"
                    && answer["paid"] == 100
                    && answer["refund_at"].is_null()
                    && answer["body"] == body
            );
            assert_eq!(
                self.worker.until("paid").await?,
                json!({ "event": "paid", "query_id": answer["query_id"], "amount": 100 })
            );
        }

        let (status, answer) =
            requester.try_json(&self.ask(&self.page("/order"), &["--expect", "status=paid"])).await?;
        assert!(
            status == 1 && answer["state"] == "rejected" && answer["paid"] == 0 && answer["body"].is_null(),
            "{answer}"
        );
        assert!(answer["refund_at"].is_null(), "{answer}");

        let [requester, worker, oracle] = self.spend_everything().await?;
        assert_eq!((requester, worker), (1000 - 3 * 106 + 100, 200));
        assert!((9..=11).contains(&oracle), "{oracle}");
        Ok(())
    }
}

pub const BRIEF: [(&str, &str); 2] = [("EARNEST_MARGIN", "1s"), ("EARNEST_SKEW", "3s")];
