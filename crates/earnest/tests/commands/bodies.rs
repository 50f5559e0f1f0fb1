//! Answers that are not UTF-8: pages in other encodings, and files that are not text.

use anyhow::Result;
use earnest_protocol::Hash32;
use earnest_sandbox::{Sandbox, Site};
use reqwest::Method;
use serde_json::{Value, json};

use crate::home::{Home, text};
use crate::server::Api;

fn described_body(answer: &Value) -> Value {
    json!([answer["body"], answer["body_size"], answer["body_type"], answer["body_sha256"]])
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_is_decoded_or_described_and_its_exact_bytes_are_saved() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let cast = sandbox.cast(&sandbox.mint_url).await?;
    let oracle = cast.oracle_key.to_hex();
    sandbox.wallet("user", 1000).await?;
    let home = Home::empty(&sandbox, "user").with("EARNEST_MARGIN", "10s");
    let folder = sandbox.path("saved").display().to_string();

    let mut bought = Vec::new();
    for (path, wanted, bytes, body, media_type, ending) in [
        ("latin1", "Größe", Site::LATIN1, Some("<p>Größe</p>"), "text/html", "txt"),
        ("shift-jis", "緑茶", Site::SHIFT_JIS, Some("<meta charset=\"Shift_JIS\"><p>緑茶</p>"), "text/html", "txt"),
        ("pixel.png", "IHDR", Site::PIXEL, None, "image/png", "png"),
    ] {
        let expected = json!([body, bytes.len(), media_type, Hash32::of(bytes)]);
        let url = sandbox.site.page(path);
        let mut ask = vec!["ask", url.as_str(), "--contains", wanted, "--bid", "100", "--oracle", &oracle];
        ask.extend(["--visibility", "requester_only"]);
        // A body that no terminal can show is saved unasked.
        if body.is_some() {
            ask.extend(["--save", &folder]);
        }
        let answer = home.json(&ask).await?;
        assert_eq!(described_body(&answer), expected, "{path}");
        let saved = text(&answer["files"][1]);
        assert!(saved.ends_with(ending), "{saved}");
        assert_eq!(std::fs::read(saved)?, bytes);

        let presentation = text(&answer["files"][0]);
        let notary = text(&answer["notary_key"]);
        let verify = ["proof", "verify", &presentation, "--notary-key", &notary, "--contains", wanted];
        assert_eq!(described_body(&home.json(&verify).await?), expected, "{path}");
        let shown = home.run(&verify).await?.stdout;
        assert!(shown.contains(body.unwrap_or("not text: 67 bytes of image/png")), "{shown}");
        bought.push((text(&answer["query_id"]), expected, bytes));
    }

    let api = Api::start(&home, &[]).await?;
    for (id, expected, bytes) in bought {
        let bounty = api.get(&format!("/bounties/{id}")).await?;
        assert_eq!(described_body(&bounty), expected);
        let file = api.anonymous(Method::GET, &text(&bounty["evidence"][0]["files"][1]["href"]));
        assert_eq!(file.bearer_auth(&api.token).send().await?.bytes().await?, bytes);
    }
    Ok(())
}
