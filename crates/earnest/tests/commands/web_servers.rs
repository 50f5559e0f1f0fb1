//! Pages from Caddy, nginx and OpenSSL's server, each compared with what curl reads.

use anyhow::{Context, Result, ensure};
use earnest_protocol::Hash32;
use earnest_sandbox::{Site, Strictness, WebServer};
use serde_json::{Value, json};
use tokio::process::Command;
use url::Url;

use crate::buyer::{Buyer, check_each};

/// What curl finds at a URL, in the fields in which `earnest ask` reports the same.
async fn read_by_curl(buyer: &Buyer, url: &Url) -> Result<Value> {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*", "--location", "--compressed"]);
    curl.args(["--write-out", "%{stderr}%{json}", "--cacert"]).arg(buyer.sandbox.ca_file()).arg(url.as_str());
    let output = curl.output().await.context("curl cannot be run; .ci/run installs it")?;
    ensure!(output.status.success(), "curl cannot read {url}: {}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stderr)?;
    Ok(json!({
        "url": report["url_effective"],
        "status": report["response_code"],
        "body_size": output.stdout.len(),
        "body_sha256": Hash32::of(&output.stdout),
    }))
}

async fn pages_are_what_curl_reads(server: WebServer) -> Result<()> {
    let buyer = Buyer::start(&[]).await?;
    let long_page = format!("<!doctype html><pre>{}</pre>", Site::large(1_000_000));
    let files = [
        ("price.json", Site::PRICE.as_bytes()),
        ("pixel.png", Site::PIXEL),
        ("long.html", long_page.as_bytes()),
        ("tea/index.html", b"<h1>Green tea</h1>"),
    ];
    let mut paths = vec!["price.json", "pixel.png", "long.html"];
    if server != WebServer::OpenSsl {
        // A folder without its slash is a redirect, and the other gives the server's own page for status 404.
        paths.extend(["tea", "missing"]);
    }
    for strictness in [Strictness::Default, Strictness::Strictest] {
        let running = server.start(strictness, &buyer.sandbox.site, &files).await?;
        check_each(&paths, async |path| {
            let url = running.url.join(path)?;
            let expected = read_by_curl(&buyer, &url).await?;
            let (exit, answer) = buyer.ask(&url, &["--status", "any"]).await?;
            ensure!(exit == 0, "{strictness:?} {path}: {answer}");
            for (field, by_curl) in expected.as_object().unwrap() {
                ensure!(
                    answer[field] == *by_curl,
                    "{strictness:?} {path}: {field} is {}, not {by_curl}",
                    answer[field]
                );
            }
            Ok(())
        })
        .await;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs Caddy and curl"]
async fn pages_from_caddy_are_what_curl_reads() -> Result<()> {
    pages_are_what_curl_reads(WebServer::Caddy).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs curl, and the nginx that scripts/interop installs"]
async fn pages_from_nginx_are_what_curl_reads() -> Result<()> {
    pages_are_what_curl_reads(WebServer::Nginx).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "second tier: needs OpenSSL and curl"]
async fn pages_from_openssls_server_are_what_curl_reads() -> Result<()> {
    pages_are_what_curl_reads(WebServer::OpenSsl).await
}
