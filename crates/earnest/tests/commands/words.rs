//! Showing the recovery words again.

use anyhow::Result;
use earnest_sandbox::Sandbox;
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, on_a_terminal, text};
use crate::server::Api;

#[tokio::test]
async fn the_words_are_shown_only_to_whoever_asks_for_them() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "home");
    assert_eq!(home.try_json(&["words", "--yes"]).await?.1["error"]["code"], "no_wallet");
    let words = text(&home.json(&["init"]).await?["mnemonic"]);
    assert_eq!(home.run(&["words", "--yes"]).await?.stdout, format!("{words}\n"));
    let piped = home.run_with_input(&["words"], b"y\n").await?;
    assert!(piped.status == 2 && piped.stdout.is_empty() && piped.stderr.contains("--yes"), "{}", piped.stderr);

    let api = Api::start(&home, &["--no-probe"]).await?;
    assert_eq!(api.anonymous(Method::POST, "/api/v1/wallet/words").send().await?.status(), 401);
    assert_eq!(api.call(Method::GET, "/wallet/words").send().await?.status(), 405);
    let response = api.call(Method::POST, "/wallet/words").send().await?;
    assert_eq!(response.headers()["cache-control"], "no-store");
    assert_eq!(response.json::<Value>().await?, json!({ "mnemonic": words }));
    Ok(())
}

#[tokio::test]
#[ignore = "needs util-linux's script"]
async fn on_a_terminal_the_words_come_only_after_a_yes() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "home");
    let words = text(&home.json(&["init"]).await?["mnemonic"]);
    for (answer, expected) in [("", (1, false)), ("no", (1, false)), ("y", (0, true))] {
        let (status, screen) = on_a_terminal(&home, "$EARNEST words", &[("[y/N]", answer)]).await?;
        assert_eq!((status, screen.contains(&words)), expected, "{screen}");
    }
    Ok(())
}
