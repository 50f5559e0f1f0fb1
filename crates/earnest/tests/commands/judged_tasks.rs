//! Tasks between a Requester under `serve`, a person who works with the commands, and an attended Oracle with `serve`.

use std::time::Duration;

use anyhow::{Result, ensure};
use earnest_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::home::*;
use crate::market::Market;
use crate::server::Api;

pub struct JudgedTasks {
    pub sandbox: Sandbox,
    /// Those of the Requester, the Worker and the Oracle.
    pub homes: [Home; 3],
    pub requester: Api,
    pub judge: Api,
    pub oracle: Running,
    pub oracle_key: String,
    oracle_address: String,
}

impl JudgedTasks {
    pub async fn start(variables: &[(&'static str, &str)]) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let homes = Market::homes(&sandbox, &sandbox.mint_url.to_string(), variables).await?;
        homes[0].json(&["wallet", "topup", "2000"]).await?;
        let (oracle, ready) = start_oracle(&homes[2], "127.0.0.1:0").await?;
        let oracle_address = text(&ready["endpoint"]).parse::<url::Url>()?.authority().to_owned();
        let requester = serve(&homes[0]).await?;
        let judge = serve(&homes[2]).await?;
        Ok(Self { sandbox, homes, requester, judge, oracle, oracle_key: text(&ready["pubkey"]), oracle_address })
    }

    /// Starts the stopped Oracle where it was, since the Requester fetches the evidence from there.
    pub async fn restart_oracle(&mut self) -> Result<()> {
        self.oracle = start_oracle(&self.homes[2], &self.oracle_address).await?.0;
        Ok(())
    }

    /// Posts a bounty with these fields, at a bid of 200, and gives its id.
    pub async fn post(&self, mut fields: Value) -> Result<String> {
        fields["bid"] = json!(200);
        if fields["oracles"].is_null() {
            fields["oracles"] = json!([self.oracle_key]);
        }
        let (status, posted) = self.requester.spend("/bounties", &rand::random::<u64>().to_string(), &fields).await?;
        ensure!(status == 200, "{posted}");
        Ok(text(&posted["query_id"]))
    }

    /// Has the Worker hired for 150 sats.
    pub async fn hire(&self, id: &str) -> Result<()> {
        let quote = ["quote", id, "--oracle", &self.oracle_key, "--price", "150"];
        self.homes[1].until(&quote, |status, _| status == 0).await.map(drop)
    }

    /// Hands a note and a file in, and gives the command that waits for the pay once the judge has them.
    pub async fn deliver(&self, id: &str) -> Result<Running> {
        let file = self.sandbox.path("tally.txt");
        std::fs::write(&file, "||||")?;
        let submitting = self.homes[1].start(&["submit", id, &file.display().to_string(), "--note", "Four"])?;
        shown(&self.judge, id, |bounty| bounty["decide_by"].is_u64()).await?;
        Ok(submitting)
    }

    pub async fn decide(&self, id: &str, approve: bool) -> Result<Value> {
        let (status, decided) =
            self.judge.spend(&format!("/bounties/{id}/verdict"), "", &json!({ "approve": approve })).await?;
        ensure!(status == 200, "{decided}");
        Ok(decided)
    }
}

pub async fn serve(home: &Home) -> Result<Api> {
    Api::start(home, &["--no-probe"]).await
}

/// Gives an attended Oracle and its ready line.
pub async fn start_oracle(home: &Home, listen: &str) -> Result<(Running, Value)> {
    let mut oracle = home.start(&["oracle", "--listen", listen, "--attended", "--fee-ppm", "30000"])?;
    let ready = oracle.until("ready").await?;
    Ok((oracle, ready))
}

/// Reads a bounty until it is as wanted.
pub async fn shown(api: &Api, id: &str, is_wanted: impl Fn(&Value) -> bool) -> Result<Value> {
    let mut last = Value::Null;
    let reading = async {
        while last.is_null() || !is_wanted(&last) {
            tokio::time::sleep(Duration::from_millis(200)).await;
            last = api.get(&format!("/bounties/{id}")).await.unwrap_or_default();
        }
    };
    let outcome = eventually(reading).await;
    ensure!(outcome.is_ok(), "it stayed {}", last["roles"]);
    Ok(last)
}
