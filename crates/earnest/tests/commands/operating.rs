//! What an operator relies on: health, metrics, logs and backups.

use anyhow::Result;
use earnest_sandbox::{Archive, Manners, Sandbox, Site, listen, until_true};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::home::*;
use crate::server::Api;

async fn fetch(address: &Value, path: &str) -> Result<(u16, String)> {
    let response =
        reqwest::Client::builder().no_proxy().build()?.get(format!("http://{}{path}", text(address))).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

async fn homes<const N: usize>(sandbox: &Sandbox, names: [(&str, u64); N]) -> Result<[Home; N]> {
    for (name, sats) in names {
        sandbox.wallet(name, sats).await?;
    }
    Ok(names.map(|(name, _)| Home::empty(sandbox, name)))
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oracle_counts_its_work_and_shows_that_only_to_its_operator() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let [requester, worker, oracle] = homes(&sandbox, [("requester", 1000), ("worker", 0), ("oracle", 0)]).await?;
    let mut oracle = oracle.start(&["oracle", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"])?;
    let ready = oracle.next().await?;
    let (key, page) = (text(&ready["pubkey"]), sandbox.site.page("price"));
    let _worker = worker.start(&["work", "--oracle", &key])?;
    requester.json(&["ask", page.as_str(), "--bid", "100", "--oracle", &key, "--visibility", "public"]).await?;

    let (_, metrics) = fetch(&ready["metrics_listen"], "/metrics").await?;
    for line in
        [r#"stages_total{stage="approved"} 1"#, "judgement_seconds_count 1", "funded_queries 1", "relays_down 0"]
    {
        assert!(metrics.contains(&format!("\nearnest_oracle_{line}\n")), "{metrics}");
    }
    assert_eq!(fetch(&ready["listen"], "/health").await?.0, 200);
    assert!(!fetch(&ready["listen"], "/metrics").await?.1.contains("earnest_oracle"));
    assert_eq!(oracle.signal("TERM").await?, Some(0));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oracle_without_a_relay_is_unwell_and_logs_why_as_json() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let [oracle] = homes(&sandbox, [("oracle", 0)]).await?;
    // It speaks HTTP, and is no relay.
    let oracle = oracle.with("EARNEST_RELAYS", &sandbox.blossom.url.as_str().replace("http", "ws"));
    let mut process = oracle
        .command(&["oracle", "--listen", "127.0.0.1:0", "--json"])
        .stderr(std::process::Stdio::piped())
        .spawn()?;
    let ready = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await?;
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    loop {
        let line: Value = serde_json::from_str(&eventually(log.next_line()).await??.unwrap())?;
        assert!(line["timestamp"].is_string() && line["level"] == "WARN" && line["message"].is_string());
        if line["relay"] == "127.0.0.1" {
            break;
        }
    }
    let (status, health) = fetch(&serde_json::from_str::<Value>(&ready.unwrap())?["listen"], "/health").await?;
    assert!(status == 503 && health.contains("no relay"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn daemons_log_in_at_a_relay_with_their_own_key() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let [home] = homes(&sandbox, [("home", 0)]).await?;
    let key = text(&home.json(&["id"]).await?["pubkey"]);
    for daemon in [&["oracle", "--listen", "127.0.0.1:0", "--unlisted"][..], &["work", "--oracle", &key]] {
        let relay = Archive::start(Manners { wants_login: true, ..Manners::default() }, []).await?;
        let _running = home.clone().with("EARNEST_RELAYS", relay.url.as_str()).start(daemon)?;
        until_true(|| !relay.take_requests().is_empty()).await?;
        assert_eq!(relay.logins()[0].to_hex(), key);
    }
    Ok(())
}

fn manual_between(start: &str, end: &str) -> String {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operating.md")).unwrap();
    manual.split_once(start).unwrap().1.split_once(end).unwrap().0.to_owned()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Caddy"]
async fn the_manuals_command_behind_the_manuals_proxy_carries_a_whole_bounty() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let site = format!("localhost:{}", listen("https").await?.1.port().unwrap());
    let homes = homes(&sandbox, [("requester", 1000), ("worker", 0), ("oracle", 0)]).await?;
    let [requester, worker, oracle] = homes.map(|home| home.with("EARNEST_RELAYS", &format!("https://{site}")));
    let command = manual_between("ExecStart=/usr/local/bin/earnest", "Restart=").replace("oracle.example.com", &site);
    let command = command.replace(":8080", ":0").replace(":9464", ":0").replace("--json", "").replace('\\', "");
    let command = format!("{command} --places {}", sandbox.places_file().display());
    let mut oracle = oracle.start(&Vec::from_iter(command.split_whitespace()))?;
    let ready = oracle.next().await?;

    let folder = sandbox.path("caddy");
    let proxy = manual_between("```caddyfile", "```").replace("oracle.example.com", &site);
    let on_loopback = "{\nadmin off\ndefault_bind 127.0.0.1\nauto_https disable_redirects\nskip_install_trust\n}";
    std::fs::create_dir(&folder)?;
    std::fs::write(
        folder.join("Caddyfile"),
        on_loopback.to_owned() + &proxy.replace("127.0.0.1:8080", &text(&ready["listen"])),
    )?;
    let mut caddy = tokio::process::Command::new("caddy");
    caddy.arg("run").current_dir(&folder).envs([("XDG_DATA_HOME", &folder), ("XDG_CONFIG_HOME", &folder)]);
    let _caddy = caddy.stderr(std::process::Stdio::null()).kill_on_drop(true).spawn()?;
    until_true(|| folder.join("caddy/certificates/local/localhost/localhost.crt").exists()).await?;
    let root = std::fs::read_to_string(folder.join("caddy/pki/authorities/local/root.crt"))?;
    std::fs::write(sandbox.ca_file(), root + &sandbox.site.root_pem)?;

    let (key, page) = (text(&ready["pubkey"]), sandbox.site.page("large/1000000"));
    let mut working = worker.start(&["work", "--oracle", &key, "--bind", "127.0.0.2"])?;
    let ask = ["ask", page.as_str(), "--bid", "100", "--oracle", &key, "--from", "DE"];
    assert!(requester.json(&ask).await?["body"] == Site::large(1_000_000));
    assert_eq!((&working.until("paid").await?["amount"], oracle.signal("TERM").await?), (&100.into(), Some(0)));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_of_a_live_oracle_judges_its_open_bounty_and_keeps_its_money() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let [requester, worker, home] = homes(&sandbox, [("requester", 1000), ("worker", 0), ("oracle", 500)]).await?;
    std::fs::write(home.path.join("config.toml"), "margin = \"10m\"")?;
    let mut oracle = home.start(&["oracle", "--listen", "127.0.0.1:0", "--attended"])?;
    let ready = oracle.next().await?;
    let key = text(&ready["pubkey"]);
    let api = Api::start(&requester, &["--oracle", &key]).await?;
    let order = serde_json::json!({ "task": "Wave", "bid": 100, "visibility": "requester_only" });
    let id = text(&api.spend("/bounties", "one", &order).await?.1["query_id"]);
    oracle.until("committed").await?;
    worker.until(&["quote", &id, "--oracle", &key], |status, _| status == 0).await?;

    let restored = Home::empty(&sandbox, "restored");
    let folder = restored.path.to_str().unwrap();
    home.json(&["backup", folder]).await?;
    assert!(text(&home.try_json(&["backup", folder]).await?.1["error"]["message"]).contains("exists"));
    // What is spent after the backup leaves it with proofs that are gone, and change that only the seed finds.
    let issuer = sandbox.issuer()?;
    assert_eq!(issuer.spend(&text(&home.json(&["wallet", "send", "11"]).await?["token"])).await?, 11);
    let left = home.balance().await?;
    oracle.signal("KILL").await?;
    std::fs::remove_dir_all(&home.path)?;

    restored.json(&["wallet", "restore"]).await?;
    assert!(restored.balance().await? == left && restored.path.join("config.toml").exists());
    let mut oracle = restored.start(&["oracle", "--listen", &text(&ready["listen"]), "--attended"])?;
    let mut submitting = worker.start(&["submit", &id, "--note", "I waved"])?;
    oracle.until("referred").await?;
    restored.json(&["judge", &id, "--approve"]).await?;
    oracle.until("approved").await?;
    assert!(eventually(submitting.process.wait()).await??.success());
    assert_eq!(issuer.spend(&worker.send_all().await?).await?, 100);
    assert_eq!(issuer.spend(&restored.send_all().await?).await?, left[0]);
    Ok(())
}
