//! `proof verify` on presentations that are broken, misleading or not ours.

use std::path::PathBuf;

use anyhow::Result;
use earnest_sandbox::{MadeUpSession, Sandbox};
use serde_json::{Value, json};

use crate::home::*;

#[tokio::test]
async fn what_is_not_a_presentation_is_named_as_such() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none");
    let cut_short = [&[1, 64][..], &[0; 40]].concat();
    for (file, reason) in [
        (&b""[..], "nor a TLSNotary presentation"),
        (b"<html>", "nor a TLSNotary presentation"),
        (&cut_short, "cut short"),
    ] {
        let shown = home.run_with_input(&["proof", "verify", "-"], file).await?;
        assert!(shown.status == 1 && shown.stdout.contains(reason), "{}", shown.stdout);
    }
    assert_eq!(home.try_json(&["proof", "verify", "/no/such/file"]).await?.1["error"]["code"], "file");
    Ok(())
}

#[tokio::test]
#[ignore = "needs EARNEST_SAMPLES"]
async fn each_sample_presentation_gives_its_verdict() -> Result<()> {
    let (sandbox, folder) = (Sandbox::start().await?, PathBuf::from(std::env::var("EARNEST_SAMPLES")?).join("tlsn"));
    let path = |name: String| folder.join(name).display().to_string();
    let mut accepted = Vec::new();
    for sample in serde_json::from_slice::<Vec<Value>>(&std::fs::read(folder.join("expected.json"))?)? {
        let home = Home::empty(&sandbox, "none")
            .with("EARNEST_CA", &path(text(&sample["root_certificate"]).replace(".der", ".pem")));
        let (name, notary) =
            (text(&sample["file"]), sample["notary_key"]["hex"].as_str().map(|key| ["--notary-key", key]));
        let (status, found) = home
            .try_json(&[&["proof", "verify", &path(name.clone())], notary.as_slice().as_flattened()].concat())
            .await?;
        match sample["made_by"] == "0.1.0-alpha.11" {
            true => assert_eq!(found["failures"], json!(["older_layout"])),
            false => assert_eq!(found["valid"], sample["valid"], "{name}"),
        }
        accepted.extend((status == 0).then(|| name[..2].to_owned()));
    }
    assert_eq!(accepted, ["01", "02", "03", "05", "07", "08", "09", "10", "11", "12", "13", "14"]);
    Ok(())
}

#[tokio::test]
async fn a_hidden_header_value_cannot_carry_another_body() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let session = MadeUpSession::new()?;
    let root = sandbox.path("root.pem");
    std::fs::write(&root, &session.root_pem)?;
    let home = Home::empty(&sandbox, "none").with("EARNEST_CA", &root.to_string_lossy());
    let notary = session.claim.notary_keys[0].to_string();

    // The site reads the body `q=gold` in each, and a verifier sees `q=milk` or none.
    for (length, hidden, body) in
        [("Content-Length: 6\r\n", "a\r\n\r\nq=gold", "q=milk"), ("", "a\r\nContent-Length: 6\r\n\r\nq=gold", "")]
    {
        let before = format!("POST /price HTTP/1.1\r\nHost: shop.test\r\n{length}Cookie: ");
        let sent = format!("{before}{hidden}\r\n\r\n{body}");
        let received = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n2650";
        let hidden = before.len()..before.len() + hidden.len();
        let presentation = session.presentation(sent.as_bytes(), received, &[hidden]);
        let claim = ["--url", "https://shop.test/price", "--post", body, "--notary-key", &notary];
        let shown =
            home.run_with_input(&[&["proof", "verify", "-", "--json"], &claim[..]].concat(), &presentation).await?;
        assert_eq!(serde_json::from_str::<Value>(&shown.stdout)?["failures"], json!(["hidden_request"]));
    }
    Ok(())
}
