//! The list of bounties and a bounty's page in Chromium, for each role.

use anyhow::{Result, bail};
use earnest_sandbox::RelayFault;
use serde_json::{Value, json};

use crate::home::*;
use crate::judged_tasks::*;
use crate::market::BRIEF;
use crate::node_script::run_script_with;
use crate::server::Api;

fn link(api: &Api) -> String {
    format!("{}/#token={}", api.url, api.token)
}

/// Runs one of the script's scenes.
async fn play(scene: &str, variables: &[(&'static str, &str)]) -> Result<()> {
    let mut world = JudgedTasks::start(variables).await?;
    let worker = serve(&world.homes[1]).await?;
    let given = json!({
        "scene": scene, "requester": link(&world.requester), "worker": link(&worker), "judge": link(&world.judge),
        "site": world.sandbox.site.url, "mint": world.sandbox.mint_url, "oracle": world.oracle_key,
    });
    let mut running = Vec::new();
    let backstage = async |name: &str, detail: Value| {
        match name {
            "post" => return Ok(json!(world.post(detail).await?)),
            "hire" => world.hire(&text(&detail)).await?,
            "deliver" => running.push(world.deliver(&text(&detail)).await?),
            "stop the Oracle" => drop(world.oracle.signal("TERM").await?),
            "start the Oracle" => world.restart_oracle().await?,
            "start another Oracle" => {
                let home = Home::new(&world.sandbox, "other", &world.sandbox.mint_url.to_string()).await?;
                let (oracle, ready) = start_oracle(&home, "127.0.0.1:0").await?;
                let key = text(&ready["pubkey"]);
                running.push(oracle);
                world.homes[1].json(&["oracles", "trust", &key, &world.oracle_key]).await?;
                return Ok(json!(key));
            }
            "hire before both" => {
                drop(world.homes[1].until(&["quote", &text(&detail)], |status, _| status == 0).await?)
            }
            "start a Worker" => running.push(world.homes[1].start(&["work", "--oracle", &world.oracle_key])?),
            "stop the mint" => world.sandbox.mint_proxy.set_down(true).await?,
            "have the relays refuse" => {
                let fault = if detail == true { RelayFault::Refuse } else { RelayFault::None };
                world.sandbox.relays.iter().for_each(|relay| relay.set_rule(move |_| fault));
            }
            _ => bail!("the script asked for {name}"),
        }
        Ok(Value::Null)
    };
    run_script_with("browser/bounty_pages.cjs", given, backstage).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn a_task_reads_true_on_the_pages_of_all_three_roles() -> Result<()> {
    play("task", &[]).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn a_private_page_shows_its_way_and_gives_its_report_and_a_quorums_votes_come_in() -> Result<()> {
    play("pageAndQuorum", &[]).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Chromium"]
async fn open_pages_notice_when_the_time_is_up() -> Result<()> {
    play("expiry", &BRIEF).await
}
