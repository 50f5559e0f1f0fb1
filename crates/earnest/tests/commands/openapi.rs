//! The OpenAPI document.

use anyhow::{Result, ensure};
use earnest_sandbox::{Outside, Sandbox};
use reqwest::Method;

use crate::home::Home;
use crate::server::Api;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs openapi-spec-validator"]
async fn an_outside_validator_accepts_the_document_of_a_wallet_and_of_a_public_directory() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::new(&sandbox, "user", &sandbox.mint_url.to_string()).await?;
    let path = sandbox.path("openapi.json");
    for flags in [&["--no-probe"][..], &["--no-probe", "--directory-only"]] {
        let api = Api::start(&home, flags).await?;
        let document = api.anonymous(Method::GET, "/api/v1/openapi.json").send().await?.error_for_status()?;
        std::fs::write(&path, document.bytes().await?)?;
        let mut validator = tokio::process::Command::new(Outside::tool("openapi/bin/openapi-spec-validator")?);
        let output = validator.arg(&path).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
    Ok(())
}
