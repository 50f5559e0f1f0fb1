//! Binary tokens, through the command and the API.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_sandbox::Sandbox;
use serde_json::json;

use crate::home::Home;
use crate::server::Api;

#[tokio::test]
async fn a_binary_token_is_received_from_a_file_from_stdin_and_through_the_api() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, issuer) = (Home::new(&sandbox, "home", &sandbox.mint_url.to_string()).await?, sandbox.issuer()?);
    let binary = |text: &String| text.parse::<cashu::Token>().unwrap().to_raw_bytes().unwrap();
    let tokens: Vec<_> = issuer.tokens(&[8, 16, 32]).await?.iter().map(binary).collect();

    let file = sandbox.path("tag.bin");
    std::fs::write(&file, &tokens[0])?;
    home.json(&["wallet", "receive", "--file", file.to_str().unwrap()]).await?;
    assert_eq!(home.run_with_input(&["wallet", "receive"], &tokens[1]).await?.status, 0);
    let api = Api::start(&home, &["--no-probe"]).await?;
    let (status, _) = api.spend("/wallet/receive", "once", &json!({ "text": STANDARD.encode(&tokens[2]) })).await?;
    assert_eq!((status, issuer.spend(&home.send_all().await?).await?), (200, 53));
    Ok(())
}
