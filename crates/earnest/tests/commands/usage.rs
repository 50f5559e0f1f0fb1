//! Settings, and mistakes.

use anyhow::Result;
use earnest_sandbox::Sandbox;

use crate::home::*;

#[tokio::test]
async fn a_mistake_is_named_and_changes_nothing() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (none, home) =
        (Home::empty(&sandbox, "none"), Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?);
    let (key, nsec) =
        (text(&home.json(&["id"]).await?["pubkey"]), nostr::ToBech32::to_bech32(&nostr::SecretKey::generate())?);
    let ask = |url, oracle, more: &[&'static str]| {
        [&["ask", url, "--bid", "100", "--oracle", oracle, "--visibility", "public"], more].concat()
    };
    for (home, arguments, status, cause) in [
        (&none, vec!["wallet", "balance"], 1, "earnest init"),
        (&none, vec!["wallet", "send"], 2, "<SATS>"),
        (&none, vec!["id", "--skew", "soon"], 2, "reads like 90s"),
        (&home, ask("http://shop.test", &key, &[]), 2, "only an https:// URL"),
        (&home, ask("shop.test", &nsec, &[]), 2, "a public key is an npub"),
        (&home, ask("shop.test", &key, &["--expect", "a[=1"]), 2, "JSON path is not valid"),
        (&home, ask("shop.test", &key, &["--relay", "wss://relay.test"]), 2, "reaches only this machine"),
        (&home, ask("shop.test", &key, &[]), 1, "earnest wallet topup"),
        (&home, ask("shop.test", &key, &["--mint", "mint.test"]), 1, "is not trusted"),
        (&home, vec!["wallet", "trust", "https://mint.test"], 1, "reaches only this machine"),
        (&home, vec!["wallet", "pay", "hello"], 1, "no BOLT11 invoice"),
        (&home, vec!["wallet", "cancel", "7"], 1, "no operation 7"),
        (&home, vec!["bounty", "cancel", "ab"], 1, "no bounty"),
        (&home, vec!["oracle", "--listen", "127.0.0.1:0", "--network", "public"], 1, "--endpoint"),
    ] {
        let (found, failure) = home.try_json(&arguments).await?;
        let message = text(&failure["error"]["message"]);
        assert!(
            found == status && message.contains(cause) && !message.contains(&nsec),
            "{arguments:?}: {found} {failure}"
        );
        let plain = home.run(&arguments).await?;
        assert!(
            plain.status == status && plain.stdout.is_empty() && plain.stderr.contains(cause),
            "{arguments:?}: {}",
            plain.stderr
        );
    }
    assert!(!none.path.exists() && sandbox.relays[0].seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home { variables: Vec::new(), ..Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await? };
    let (config, key) = (home.path.join("config.toml"), text(&home.json(&["id"]).await?["pubkey"]));
    std::fs::write(&config, "\u{feff}network = \"loopback\"\r\nrelays = [\"file.test\"]\r\nskew = 30\r\n")?;
    // The refusal of a relay that is not on this machine says which one was chosen.
    let refusal = async |home: &Home, flags: &[&str]| {
        home.run(&[&["work", "--oracle", &key], flags].concat()).await.unwrap().stderr
    };
    let with_variable = home.clone().with("EARNEST_RELAYS", "variable.test");
    assert!(refusal(&home.clone().with("EARNEST_RELAYS", ""), &[]).await.contains("file.test"));
    assert!(refusal(&with_variable, &[]).await.contains("variable.test"));
    assert!(refusal(&with_variable, &["--relay", "flag.test"]).await.contains("flag.test"));

    std::fs::write(&config, "network = \"loopback\"\nrelais = []\n")?;
    assert!(home.run(&["id"]).await?.stderr.contains("line 2: unknown field `relais`"));
    Ok(())
}
