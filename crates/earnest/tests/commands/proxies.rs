//! The proxy setting and the usual variables, and what else a process sets up for its connections.

use anyhow::Result;
use earnest_sandbox::{ForwardProxy, Sandbox, Site, StandInProver};
use url::Url;

use crate::home::*;

/// Runs a command that has to reach the mint, and returns its error's message if it fails.
async fn trust_mint(home: &Home, sandbox: &Sandbox, flags: &[&str]) -> Result<Option<String>> {
    let mint = sandbox.mint_url.to_string();
    let (_, answer) = home.try_json(&[&["wallet", "trust", &mint], flags].concat()).await?;
    Ok(answer["error"]["message"].as_str().map(str::to_owned))
}

#[tokio::test]
async fn a_bounty_runs_with_every_connection_of_the_worker_through_its_proxy() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let proxy = ForwardProxy::start().await?;
    let mint = sandbox.mint_url.to_string();
    let requester = Home::new(&sandbox, "requester", &mint).await?;
    let worker = Home::new(&sandbox, "worker", &mint).await?.with("all_proxy", &proxy.url("socks5h"));
    requester.json(&["wallet", "topup", "1000"]).await?;
    let mut oracle = Home::new(&sandbox, "oracle", &mint).await?.start(&["oracle", "--listen", "127.0.0.1:0"])?;
    let ready = oracle.next().await?;
    let oracle_key = text(&ready["pubkey"]);
    let prover = StandInProver::start(&sandbox.path("prover"), sandbox.net()?, 0)?;
    let mut working = worker.start(&["work", "--oracle", &oracle_key, "--prover", &prover.command])?;
    working.until("ready").await?;

    let page = sandbox.site.page("/price");
    let ask = ["ask", page.as_str(), "--bid", "100", "--oracle", &oracle_key, "--visibility", "requester_only"];
    assert_eq!(requester.run(&ask).await?.stdout.trim(), Site::PRICE);
    working.until("paid").await?;
    let targets = proxy.take_targets();
    let notary: Url = text(&ready["endpoint"]).parse()?;
    for server in [&mint.parse()?, &sandbox.relays[0].url, &sandbox.relays[1].url, &page, &notary] {
        assert!(targets.iter().any(|target| target == server.authority()), "{server} is not in {targets:?}");
    }

    // An outside prover is given the proxy, and no address at which it could pass the proxy by.
    let notary_key = prover.notary_key.to_string();
    let asked = requester.run(&[&ask[..], &["--notary-key", &notary_key]].concat()).await?;
    assert_eq!(asked.stdout.trim(), Site::PRICE, "{}", asked.stderr);
    let errand = prover.errands().remove(0);
    assert_eq!((&errand["version"], text(&errand["proxy"])), (&2.into(), proxy.url("socks5h")));
    assert!(errand["address"].is_null() && errand["exempt_address"].is_null());
    Ok(())
}

#[tokio::test]
async fn the_proxy_setting_beats_the_usual_variables_and_a_proxy_that_is_down_stops_the_command() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let running = ForwardProxy::start().await?;
    let down = ForwardProxy::down()?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?.with("HTTPS_PROXY", &down.url("http"));

    let message = trust_mint(&home, &sandbox, &[]).await?.unwrap();
    assert!(message.contains(&format!("the proxy {}", down.address)) && !message.contains("sesame"), "{message}");
    assert_eq!(trust_mint(&home, &sandbox, &["--proxy", "none"]).await?, None);
    assert_eq!(trust_mint(&home.clone().with("NO_PROXY", "127.0.0.1"), &sandbox, &[]).await?, None);

    std::fs::write(home.path.join("config.toml"), format!("proxy = \"{}\"", running.url("http")))?;
    assert_eq!(trust_mint(&home, &sandbox, &[]).await?, None);
    assert!(!running.take_targets().is_empty());

    let home = home.with("EARNEST_PROXY", &down.url("socks5h"));
    assert!(trust_mint(&home, &sandbox, &[]).await?.is_some());
    assert_eq!(trust_mint(&home, &sandbox, &["--proxy", &running.url("socks5h")]).await?, None);
    assert!(!running.take_targets().is_empty());
    assert!(!home.run(&["--help"]).await?.stdout.contains("sesame"));
    Ok(())
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_a_mistake_that_hides_its_password() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
    let outside = "http://alice:sesame@proxy.test:3128";
    let old_socks = "socks4://alice:sesame@127.0.0.1:1";
    for (home, flags, cause) in [
        (home.clone(), ["--proxy", outside], "reaches only this machine"),
        (home.clone(), ["--proxy", old_socks], "starts with socks5h:// or http://"),
        (home.clone().with("ALL_PROXY", old_socks), ["--network", "public"], "the variable ALL_PROXY"),
    ] {
        let refused = home.run(&[&["id"], &flags[..]].concat()).await?;
        assert_eq!(refused.status, 2);
        assert!(refused.stderr.contains(cause) && !refused.stderr.contains("sesame"), "{}", refused.stderr);
    }
    // The proxy that a machine uses to reach the internet does not concern the loopback network.
    assert_eq!(trust_mint(&home.with("HTTPS_PROXY", outside), &sandbox, &[]).await?, None);
    Ok(())
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_low_soft_limit_on_open_files_is_raised() -> Result<()> {
    use tokio::io::AsyncReadExt;

    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?;
    let script = r#"ulimit -Sn 256 && ulimit -Hn 1000 && exec "$0" oracle --listen 127.0.0.1:0 --json"#;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_earnest")]);
    command.env_clear().env("EARNEST_HOME", &home.path).envs(home.variables.clone());
    let mut oracle = command.stdout(std::process::Stdio::piped()).kill_on_drop(true).spawn()?;
    eventually(oracle.stdout.as_mut().unwrap().read_u8()).await??;

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", oracle.id().unwrap()))?;
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(Vec::from_iter(open_files.split_whitespace()), ["1000", "1000", "files"]);
    Ok(())
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_worker_dials_the_site_and_the_oracle_from_the_address_that_it_binds() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let [requester, worker, oracle] =
        crate::market::Market::homes(&sandbox, &sandbox.mint_url.to_string(), &[]).await?;
    requester.json(&["wallet", "topup", "1000"]).await?;
    let (site, page) = earnest_sandbox::listen("https").await?;
    let (notary, endpoint) = earnest_sandbox::listen("http").await?;
    let mut oracle = oracle.start(&["oracle", "--listen", "127.0.0.1:0", "--endpoint", endpoint.as_str()])?;
    let ready = oracle.next().await?;
    let oracle_key = text(&ready["pubkey"]);

    let refused = worker.run(&["work", "--oracle", &oracle_key, "--bind", "192.0.2.7"]).await?;
    assert!(refused.status == 2 && refused.stderr.contains("no usable address 192.0.2.7"), "{}", refused.stderr);

    let mut working = worker.start(&["work", "--oracle", &oracle_key, "--bind", " 127.0.0.2/8"])?;
    working.until("ready").await?;
    let page = format!("https://localhost:{}/", page.port().unwrap());
    let _asking = requester.start(&["ask", &page, "--bid", "9", "--oracle", &oracle_key, "--visibility", "public"])?;
    let bound = std::net::IpAddr::from([127, 0, 0, 2]);
    let dialled_from_there = async {
        // The mailbox at the same endpoint is dialled from the usual address.
        loop {
            let (mut caller, from) = notary.accept().await?;
            if from.ip() == bound {
                return anyhow::Ok(());
            }
            let mut oracle = tokio::net::TcpStream::connect(text(&ready["listen"])).await?;
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut caller, &mut oracle).await });
        }
    };
    eventually(dialled_from_there).await??;
    assert_eq!(eventually(site.accept()).await??.1.ip(), bound);
    Ok(())
}
