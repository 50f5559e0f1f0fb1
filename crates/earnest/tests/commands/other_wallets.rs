//! Tokens and payment requests between Earnest and other people's wallets.

use anyhow::{Result, ensure};
use earnest_sandbox::{Issuer, Nutshell, Outside, Sandbox};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::home::*;
use crate::requests::payer_and_shop;

/// A wallet made of cashu-ts, which answers each line of JSON with one.
struct CashuTs {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl CashuTs {
    fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut node = Command::new("node");
        // An ES module finds its packages from the working directory only if it is given as text.
        node.args(["--input-type=module", "--eval", include_str!("../clients/cashu_ts.mjs")]);
        node.current_dir(Outside::tool("cashu_ts")?).env("MINT", sandbox.mint_url.to_string());
        node.env("RELAY", sandbox.relays[0].url.as_str()).kill_on_drop(true);
        let mut process = node.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()).spawn()?;
        Ok(Self { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process })
    }

    async fn call(&mut self, name: &str, argument: Value) -> Result<Value> {
        self.process.stdin.as_mut().unwrap().write_all(format!("{}\n", json!([name, argument])).as_bytes()).await?;
        let answer = eventually(self.answers.next_line()).await??;
        ensure!(answer.is_some(), "cashu-ts failed at {name}");
        Ok(serde_json::from_str(&answer.unwrap())?)
    }
}

#[tokio::test]
#[ignore = "needs the cashu-ts that scripts/interop installs"]
async fn tokens_and_requests_pass_both_ways_between_earnest_and_cashu_ts() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (payer, shop) = payer_and_shop(&sandbox).await?;
    let mut other = CashuTs::start(&sandbox)?;
    let token = payer.json(&["wallet", "send", "512"]).await?["token"].clone();
    assert_eq!(other.call("receive", token).await?, 511);
    let key = format!("02{}", text(&shop.json(&["id"]).await?["pubkey"]));
    for lock in [json!(null), json!(key)] {
        let token = text(&other.call("send", json!({ "sats": 20, "lock": lock })).await?);
        shop.json(&["wallet", "receive", &token, "--require", "20"]).await?;
    }

    for way in [&[][..], &["--listen", "127.0.0.1:0"]] {
        let mut waiting = shop.start(&[&["wallet", "request", "30"], way].concat())?;
        other.call("pay", waiting.until("requested").await?["text"].clone()).await?;
        waiting.until("paid").await?;
    }
    assert_eq!(sandbox.issuer()?.spend(&shop.send_all().await?).await?, 100);

    for (transport, form, is_locked) in
        [("post", "A", false), ("post", "B", true), ("nostr", "A", true), ("nostr", "B", false)]
    {
        let wanted = json!({ "sats": 40, "transport": transport, "form": form, "isLocked": is_locked });
        payer.json(&["wallet", "pay", &text(&other.call("request", wanted).await?)]).await?;
        assert_eq!(other.call("collect", json!(null)).await?, 40, "{transport} {form}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn nutshells_wallet_pays_a_request_by_http_and_takes_the_payment_of_one() -> Result<()> {
    let (sandbox, mint) = (Sandbox::start().await?, Outside::nutshell(Nutshell::V0_21_0, 100).await?);
    let url = mint.url.as_str().trim_end_matches('/');
    let home = Home::new(&sandbox, "earnest", url).await?;
    let nutshell = async |arguments: &[&str]| {
        let output = Outside::nutshell_wallet(&sandbox.path("nutshell"), url)?.args(arguments).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    home.json(&["wallet", "topup", "256"]).await?;
    // Its command makes no request, so this one comes from the library behind it.
    let make = "import sys; from cashu.core.base import PaymentRequest; from cashu.core.nuts.nut18 import serialize; \
        print(serialize(PaymentRequest(i='tea', a=200, u='sat', s=True, m=[sys.argv[1]])))";
    let mut python = Command::new(Outside::tool("nutshell/bin/python")?);
    let folder = sandbox.path("nutshell");
    std::fs::create_dir_all(&folder)?;
    let made = python.args(["-c", make, url]).current_dir(&folder).env("HOME", &folder).output().await?;
    ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let token = text(&home.json(&["wallet", "pay", &String::from_utf8(made.stdout)?]).await?["token"]);
    assert!(nutshell(&["receive", &token]).await?.contains("Received 200 sat"));

    let before = home.balance().await?[0];
    let mut waiting = home.start(&["wallet", "request", "100", "--listen", "127.0.0.1:0"])?;
    let said = nutshell(&["pay", &text(&waiting.until("requested").await?["text"])]).await?;
    assert!(said.contains("Status: 200"), "it was refused");
    waiting.until("paid").await?;
    assert_eq!(Issuer::new(&url.parse()?, &url.parse()?)?.spend(&home.send_all().await?).await?, before + 100);
    Ok(())
}
