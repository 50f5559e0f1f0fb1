//! The home's list of trusted Oracles, which the commands use when they are given none.

use anyhow::Result;
use earnest_sandbox::{Sandbox, Site};
use nostr::{Keys, ToBech32};
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::market::Market;
use crate::mcp::Client;
use crate::server::Api;

fn new_key() -> String {
    Keys::generate().public_key().to_hex()
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_trusted_oracle_a_url_and_a_bid_are_a_whole_command() -> Result<()> {
    let mut market = Market::on_the_sandbox(&[]).await?;
    let [requester, worker, _] = market.homes.clone();
    let url = market.page("/price");
    market.worker.signal("INT").await?;
    for (home, command) in [(&requester, &["ask", &url, "--bid", "100"][..]), (&worker, &["work"])] {
        let (status, refusal) = home.try_json(command).await?;
        assert!(status == 2 && text(&refusal["error"]["message"]).contains("earnest oracles trust"), "{refusal}");
    }

    // The list is longer than a request can be, and the one that runs was trusted last.
    let absent: Vec<_> = (0..6).map(|_| new_key()).collect();
    requester.json(&["oracles", "trust", &absent.join(",")]).await?;
    for home in [&requester, &worker] {
        home.json(&["oracles", "trust", &market.oracle_key]).await?;
    }
    let mut working = worker.start(&["work"])?;
    working.until("ready").await?;
    let answer = requester.json(&["ask", &url, "--bid", "100"]).await?;
    assert_eq!(json!([answer["body"], answer["visibility"]]), json!([Site::PRICE, "requester_only"]));
    assert_eq!(answer["oracle_ids"], json!([&[market.oracle_key.clone()], &absent[..4]].concat()));

    let listed = requester.json(&["oracles"]).await?;
    assert_eq!(json!([listed["oracles"][0]["trusted"], listed["trusted"][6]]), json!([true, absent[5]]));
    let shown = requester.run(&["oracles"]).await?.stdout;
    assert!(shown.contains(&format!("{}  (trusted)\n  No announcement", absent[5])), "{shown}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flag_beats_the_variable_which_beats_the_file_which_beats_the_list() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("user", 1000).await?;
    let home = Home::empty(&sandbox, "user");
    let [listed, in_file, in_variable, in_flag] = [(); 4].map(|()| new_key());
    let used = async |home: &Home, flags: &[&str]| {
        let ask = [&["ask", "--task", "Wave", "--bid", "20", "--deadline", "1s"], flags].concat();
        anyhow::Ok(home.try_json(&ask).await?.1["oracle_ids"].take())
    };
    assert_eq!(home.json(&["oracles", "trust", &listed]).await?, json!({ "trusted": [listed], "overridden": false }));
    assert_eq!(used(&home.clone().with("EARNEST_ORACLES", ""), &[]).await?, json!([listed]));
    std::fs::write(home.path.join("config.toml"), format!("oracles = [\"{in_file}\"]"))?;
    assert_eq!(used(&home, &[]).await?, json!([in_file]));
    assert_eq!(home.json(&["oracles", "trust", &listed]).await?["overridden"], true);
    let with_variable = home.clone().with("EARNEST_ORACLES", &format!("{in_variable}, {listed},"));
    assert_eq!(used(&with_variable, &[]).await?, json!([in_variable, listed]));
    assert_eq!(used(&with_variable, &["--oracle", &in_flag]).await?, json!([in_flag]));

    let with_a_bad_key = home.clone().with("EARNEST_ORACLES", "nonsense");
    with_a_bad_key.json(&["wallet", "balance"]).await?;
    assert!(with_a_bad_key.run(&["work"]).await?.stderr.contains("the setting `oracles` is not valid"));
    Ok(())
}

#[tokio::test]
async fn the_list_needs_neither_a_wallet_nor_a_relay_and_names_a_mistake() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "new").with("EARNEST_RELAYS", "");
    let key = Keys::generate().public_key();
    home.json(&["oracles", "trust", &format!(" nostr:{} ", key.to_bech32()?), &key.to_hex()]).await?;
    let listed = home.json(&["oracles"]).await?;
    assert!(listed["trusted"] == json!([key]) && listed["problem"].is_string(), "{listed}");

    let (status, refusal) = home.try_json(&["oracles", "untrust", &key.to_hex(), &new_key()]).await?;
    assert!(status == 2 && text(&refusal["error"]["message"]).contains("is not on"), "{refusal}");
    assert_eq!(home.json(&["oracles", "untrust", &key.to_hex()]).await?["trusted"], json!([]));
    home.json(&["init"]).await?;

    std::fs::write(home.path.join("trusted-oracles.txt"), format!("\u{feff}{key}\r\n\r\nnonsense\r\n"))?;
    assert!(home.run(&["oracles"]).await?.stderr.contains("trusted-oracles.txt, line 3"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn running_servers_follow_the_list() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    sandbox.wallet("user", 1000).await?;
    let home = Home::empty(&sandbox, "user");
    let api = Api::start(&home, &["--no-probe"]).await?;
    let mut model = Client::connect(&home, &["--no-probe"]).await?;
    let key = new_key();
    let mut task = json!({ "task": "Wave", "bid": 20 });

    api.spend("/oracles/trust", "a", &json!({ "oracles": [key] })).await?;
    assert_eq!(api.get("/session").await?["oracles"], json!([key]));
    assert_eq!(api.spend("/bounties", "b", &task).await?.1["oracle_ids"], json!([key]));
    task["wait_seconds"] = 0.into();
    assert_eq!(model.call("ask", task.clone()).await?["untrusted"]["data"]["oracle_ids"], json!([key]));

    let count = |jobs: &Value| jobs["jobs"].as_array().unwrap().len();
    home.until(&["jobs"], |_, jobs| count(jobs) == 2).await?;
    home.json(&["oracles", "trust", &new_key()]).await?;
    api.spend("/oracles/untrust", "c", &json!({ "oracles": [key] })).await?;
    assert_eq!([count(&home.json(&["jobs"]).await?), count(&home.json(&["jobs", "--all"]).await?)], [0, 2]);
    task["oracles"] = json!([key]);
    assert_eq!(model.call("ask", task).await?["error"]["code"], "oracle_not_allowed");
    Ok(())
}
