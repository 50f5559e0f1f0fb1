//! The wallet's commands, as a script sees them.

use anyhow::Result;
use earnest_sandbox::{Issuer, Nutshell, Outside, Payment, Sandbox, invoice};
use nostr::ToBech32;
use serde_json::json;

use crate::home::*;

#[tokio::test]
async fn a_wallet_is_used_and_then_restored_from_its_words() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, mint) = (Home::empty(&sandbox, "alice"), sandbox.mint_url.to_string());
    let (made, issuer) = (home.json(&["init"]).await?, sandbox.issuer()?);
    assert_eq!(home.try_json(&["init"]).await?.1["error"]["code"], "wallet_exists");
    assert_eq!(home.json(&["id"]).await?["pubkey"], made["pubkey"]);

    let tokens = issuer.tokens(&[1, 64, 256]).await?;
    let untrusted = home.json(&["wallet", "receive", &tokens[0]]).await?["operations"][0].clone();
    assert_eq!([&untrusted["state"], &untrusted["deferred_reason"]], ["deferred", "untrusted-mint"]);
    assert!(home.run(&["wallet", "receive", &tokens[0]]).await?.stderr.contains("still waits to be redeemed"));
    let handed_back = text(&home.json(&["wallet", "cancel", &text(&untrusted["id"])]).await?["token"]);
    assert_eq!(
        home.json(&["wallet", "receive", "--trust", &handed_back]).await?["operations"][0]["deferred_reason"],
        "dust"
    );
    assert_eq!(
        (home.balance().await?, home.json(&["wallet", "redeem"]).await?),
        ([0, 1, 0], home.json(&["wallet", "deferred"]).await?)
    );

    // As Windows saves a text.
    let utf16: Vec<u8> = format!("\u{feff}two for you:\r\n{}\r\n{}\r\n", tokens[1], tokens[2])
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(home.run_with_input(&["wallet", "receive"], &utf16).await?.status, 0);
    let (status, again) = home.try_json(&["wallet", "receive", &tokens[1]]).await?;
    assert_eq!((status, &again["error"]["code"], home.balance().await?), (1, &json!("already_received"), [320, 0, 0]));
    assert_eq!(home.json(&["wallet", "show", &text(&again["error"]["operation"])]).await?["amount"], 64);

    let paid = home.json(&["wallet", "pay", &format!("lightning:{}", invoice(100, Payment::Succeeds))]).await?;
    let bob = Home::new(&sandbox, "bob", &mint).await?;
    let npub = nostr::PublicKey::parse(&text(&bob.json(&["id"]).await?["pubkey"]))?.to_bech32()?;
    let sent = home.json(&["wallet", "send", "50", "--to", &npub]).await?;
    assert_eq!(home.try_json(&["wallet", "receive", &text(&sent["token"])]).await?.1["error"]["code"], "missing_key");
    bob.json(&["wallet", "receive", &text(&sent["token"])]).await?;
    assert!(!home.json(&["wallet", "history"]).await?.to_string().contains("cashuB"));

    let (restored, left) =
        (Home::empty(&sandbox, "restored"), 320 - 150 - paid["fee"].as_u64().unwrap() - sent["fee"].as_u64().unwrap());
    let words = restored.run_with_input(&["init", "--restore", "--json"], text(&made["mnemonic"]).as_bytes()).await?;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&words.stdout)?, made);
    restored.json(&["wallet", "restore", "--mint", &mint]).await?;
    assert_eq!(
        [issuer.spend(&restored.send_all().await?).await?, issuer.spend(&bob.send_all().await?).await?],
        [left, 49]
    );
    let written_off = &home.json(&["wallet", "restore"]).await?["operations"][0];
    assert_eq!(json!([written_off["kind"], written_off["amount"]]), json!(["write-off", left]));
    Ok(())
}

#[tokio::test]
async fn a_bad_token_fails_the_command_without_stopping_a_good_one() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, issuer) = (Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?, sandbox.issuer()?);
    let tokens = issuer.tokens(&[8, 16, 32]).await?;
    let (status, refused) = home.try_json(&["wallet", "receive", &tokens[0][..100]]).await?;
    assert_eq!((status, &refused["error"]["message"]), (1, &json!("the token is cut short")));
    assert_eq!(home.json(&["wallet", "history"]).await?["operations"], json!([]));

    issuer.spend(&tokens[1]).await?;
    let (status, mixed) = home.try_json(&["wallet", "receive", &tokens[0][..100], &tokens[1], &tokens[2]]).await?;
    assert_eq!(
        (status, [0, 1].map(|at| text(&mixed["operations"][at]["state"]))),
        (1, ["failed".into(), "finalized".into()])
    );
    assert_eq!((&mixed["errors"][0]["code"], issuer.spend(&home.send_all().await?).await?), (&json!("bad_token"), 31));
    Ok(())
}

#[tokio::test]
async fn decoding_needs_no_wallet_and_keeps_a_memo_inert() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, proofs) = (Home::empty(&sandbox, "none"), sandbox.issuer()?.proofs(&[4, 1]).await?);
    let token = cashu::Token::new(
        sandbox.mint_url.clone(),
        proofs,
        Some("hi\u{1b}]0;x\u{7}\nfake row".into()),
        cashu::CurrencyUnit::Sat,
    )
    .to_string();
    let decoded = &home.json(&["wallet", "decode", &token]).await?["tokens"][0];
    assert_eq!(
        [&decoded["mint"], &decoded["unit"], &decoded["amount"], &decoded["proofs"]],
        [&json!(sandbox.mint_url), &json!("sat"), &json!(5), &json!(2)]
    );
    let shown = home.run_with_input(&["wallet", "decode"], token.as_bytes()).await?.stdout;
    assert!(shown.lines().count() == 2 && !shown.contains('\u{1b}') && !home.path.exists(), "{shown}");
    Ok(())
}

#[tokio::test]
async fn a_running_daemon_redeems_its_queue_by_itself() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, issuer) = (Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?, sandbox.issuer()?);
    sandbox.mint_proxy.set_down(true).await?;
    let mut worker = home.start(&["work", "--oracle", &text(&home.json(&["id"]).await?["pubkey"])])?;
    worker.until("ready").await?;
    let queued = home.json(&["wallet", "receive", &issuer.tokens(&[16]).await?[0]]).await?;
    assert_eq!(queued["operations"][0]["deferred_reason"], "mint-unreachable");
    sandbox.mint_proxy.set_down(false).await?;
    eventually(async {
        while home.balance().await.unwrap() != [15, 0, 0] {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    })
    .await?;
    assert_eq!(issuer.spend(&home.send_all().await?).await?, 15);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the Nutshell that scripts/interop installs"]
async fn tokens_pass_both_ways_between_earnest_and_nutshells_wallet() -> Result<()> {
    let (sandbox, mint) = (Sandbox::start().await?, Outside::nutshell(Nutshell::V0_21_0, 100).await?);
    let url = mint.url.as_str().trim_end_matches('/');
    let home = Home::new(&sandbox, "earnest", url).await?;
    let nutshell = async |arguments: &[&str]| {
        let output = Outside::nutshell_wallet(&sandbox.path("nutshell"), url)?.args(arguments).output().await?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    home.json(&["wallet", "topup", "256"]).await?;
    nutshell(&["receive", &text(&home.json(&["wallet", "send", "201"]).await?["token"])]).await?;
    assert!(nutshell(&["balance"]).await?.contains("200 sat"));

    let key = format!("P2PK:02{}", text(&home.json(&["id"]).await?["pubkey"]));
    for arguments in
        [&["send", "16"][..], &["send", "16", "--legacy"], &["send", "16", "--dleq"], &["send", "16", "--lock", &key]]
    {
        // All that it prints, as someone would paste it.
        let received = &home.json(&["wallet", "receive", &nutshell(arguments).await?]).await?["operations"][0];
        assert_eq!((&received["state"], &received["amount"]), (&json!("finalized"), &json!(16)), "{arguments:?}");
    }
    let held = home.balance().await?[0];
    assert_eq!(Issuer::new(&url.parse()?, &url.parse()?)?.spend(&home.send_all().await?).await?, held);
    Ok(())
}
