//! `proof verify` on files that we did not write.

use std::path::PathBuf;

use anyhow::Result;
use earnest_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::home::*;

#[tokio::test]
async fn what_is_not_a_presentation_is_named_as_such() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = Home::empty(&sandbox, "none");
    let cut_short = [&[1, 64][..], &[0; 40]].concat();
    for (file, reason) in [
        (&b""[..], "not a TLSNotary presentation"),
        (b"<html>", "not a TLSNotary presentation"),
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
