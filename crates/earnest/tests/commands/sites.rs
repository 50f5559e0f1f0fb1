//! Every way in which a site can send a page: those that are proven, and those that fail with their cause.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use earnest_sandbox::{Site, SiteHandshake};
use serde_json::{Value, json};
use url::Url;

use crate::buyer::{Buyer, check_each};
use crate::home::text;

/// A page that is proven, and what the proof says of it.
struct Proven {
    url: Url,
    flags: Vec<&'static str>,
    redirects: Vec<Value>,
    final_url: Url,
    status: u16,
    body: &'static str,
}

impl Proven {
    /// [`Site::PRICE`] with status 200, at once and with no flags.
    fn at(url: Url) -> Self {
        Self { final_url: url.clone(), url, flags: Vec::new(), redirects: Vec::new(), status: 200, body: Site::PRICE }
    }

    /// The last URL so far answers with `status`, which leads to `next`.
    fn leading(mut self, status: u16, next: Url) -> Self {
        self.redirects.push(json!({ "url": self.final_url, "status": status }));
        Self { final_url: next, ..self }
    }

    fn with(self, flags: &[&'static str]) -> Self {
        Self { flags: flags.into(), ..self }
    }

    fn answering(self, status: u16, body: &'static str) -> Self {
        Self { status, body, ..self }
    }

    async fn check(self, buyer: &Buyer) -> Result<()> {
        let (exit, answer) = buyer.ask(&self.url, &self.flags).await?;
        ensure!(exit == 0, "{} {:?} is not proven: {}", self.url, self.flags, cause_in(&answer));
        let found = json!([answer["url"], answer["status"], answer["redirects"], answer["body"]]);
        let expected = json!([self.final_url, self.status, self.redirects, self.body]);
        ensure!(found == expected, "{} {:?} gives {found}, not {expected}", self.url, self.flags);
        Ok(())
    }
}

/// A page that cannot be proven, with the code and some words of its failure.
struct Failing {
    url: Url,
    flags: Vec<&'static str>,
    code: &'static str,
    cause: String,
}

impl Failing {
    fn at(url: Url, code: &'static str, cause: impl ToString) -> Self {
        Self { url, flags: Vec::new(), code, cause: cause.to_string() }
    }

    fn with(self, flags: &[&'static str]) -> Self {
        Self { flags: flags.into(), ..self }
    }

    async fn check(self, buyer: &Buyer) -> Result<()> {
        let (exit, answer) = buyer.ask(&self.url, &self.flags).await?;
        let case = format!("{} {:?}", self.url, self.flags);
        ensure!(exit == 1 && answer["paid"] == 0 && answer["body"].is_null(), "{case} does not fail: {answer}");
        // The URLs here spell their faults, so quoting one does not count as naming the cause.
        let cause = cause_in(&answer).replace(self.url.as_str(), "URL");
        ensure!(answer["code"] == self.code, "{case} fails with {}, not {}: {cause}", answer["code"], self.code);
        ensure!(cause.contains(&self.cause), "{case} does not name {:?}: {cause}", self.cause);
        Ok(())
    }
}

/// The sentence in which `earnest ask` says why it has no answer.
fn cause_in(answer: &Value) -> &str {
    answer["reason"].as_str().or(answer["error"]["message"].as_str()).unwrap_or_default()
}

fn without_tls(mut url: Url) -> Url {
    url.set_scheme("http").unwrap();
    url
}

fn kinds_of_tls(site: &Site) -> Vec<Proven> {
    let labels = [
        "tls13.x25519",
        "tls13.p256.key-rsa",
        "tls13.p384.key-p384",
        "tls13.key-ed25519.chain",
        "tls12.x25519.key-ed25519",
        "tls12.p256.key-p384",
        "tls12.p384.key-rsa.chain",
        "tls12",
    ];
    labels.map(|labels| Proven::at(site.page_at(labels, "/price"))).into()
}

fn framings_and_codings(site: &Site) -> Vec<Proven> {
    let framings = [
        "close-notify",
        "no-close-notify",
        "kept-open",
        "chunked",
        "folded",
        "stray-crlf",
        "bare-lf",
        "http-1.0",
        "continue",
        "early-hints",
    ];
    let codings = ["gzip", "deflate", "raw-deflate", "br", "zstd", "UTF-8", "none"];
    let mut cases = vec![Proven::at(site.page_at("tls12", "/framing/close-notify"))];
    cases.extend(framings.map(|way| Proven::at(site.page(&format!("/framing/{way}")))));
    cases.extend(codings.map(|coding| Proven::at(site.page(&format!("/coding/{coding}")))));
    cases
}

fn redirects(site: &Site) -> Vec<Proven> {
    let hop = |left: u32| site.page(&format!("/hops/{left}"));
    let elsewhere = site.page_at("tls12.key-rsa.elsewhere", "/price");
    let twin = site.page_at("twin", "/price");
    let consent_for_another = site.page(&format!("/consent?to={}", site.page_at("another", "/consented")));
    vec![
        (0..5).rev().fold(Proven::at(hop(5)), |case, left| case.leading(302, hop(left))),
        Proven::at(site.redirect(301, elsewhere.as_str())).leading(301, elsewhere),
        Proven::at(site.redirect(308, "../price#top")).leading(308, site.page("/price")),
        Proven::at(site.redirect(302, without_tls(twin.clone()).as_str())).leading(302, twin),
        Proven::at(site.page("/consent")).leading(302, site.page("/consented")),
        // A cookie goes back only to the host that set it.
        Proven::at(consent_for_another)
            .with(&["--status", "403"])
            .leading(302, site.page_at("another", "/consented"))
            .answering(403, "Forbidden"),
        Proven::at(site.redirect(303, "/method"))
            .with(&["--post", "tea=1"])
            .leading(303, site.page("/method"))
            .answering(200, "GET"),
        Proven::at(site.redirect(307, "/echo"))
            .with(&["--post", "tea=1"])
            .leading(307, site.page("/echo"))
            .answering(200, "tea=1"),
        Proven::at(hop(1)).with(&["--no-redirects", "--status", "302"]).answering(302, "Moved"),
    ]
}

fn headers_and_statuses(site: &Site) -> Vec<Proven> {
    vec![
        Proven::at(site.page("/picky")),
        Proven::at(site.page("/language")).answering(200, "Green tea"),
        Proven::at(site.page("/language")).with(&["--header", "Accept-Language: de"]).answering(200, "Grüner Tee"),
        Proven::at(site.page("/status/403")).with(&["--status", "any"]).answering(403, "Forbidden"),
        Proven::at(site.page("/status/404")).with(&["--status", "200,404"]).answering(404, "Not Found"),
        Proven::at(site.page("/status/451")).with(&["--status", "4xx"]).answering(451, "Unavailable For Legal Reasons"),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn every_ordinary_way_of_sending_a_page_is_proven() -> Result<()> {
    let buyer = Buyer::start(&["--allow-post"]).await?;
    let site = &buyer.sandbox.site;
    let cases = [kinds_of_tls(site), framings_and_codings(site), redirects(site), headers_and_statuses(site)];
    let cases: Vec<_> = cases.into_iter().flatten().collect();
    let hops: usize = cases.iter().map(|case| case.redirects.len() + 1).sum();
    check_each(cases, async |case| case.check(&buyer).await).await;

    let settled = |handshake: &SiteHandshake| (u16::from(handshake.version), u16::from(handshake.group));
    let settings: HashSet<_> = site.handshakes().iter().map(settled).collect();
    assert_eq!(settings.len(), 2 * 3, "each version of TLS is spoken with each group");
    let requests = site.requests();
    assert_eq!([requests.len(), site.connections()], [hops; 2], "each hop is one request on one connection");
    for request in requests {
        assert_eq!(request.url.scheme(), "https");
        assert!(request.header("user-agent").unwrap().to_lowercase().contains("earnest"), "{request:?}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_that_cannot_be_proven_fails_with_its_cause() -> Result<()> {
    let buyer = Buyer::start(&["--deny-domain", "denied.localhost"]).await?;
    let site = &buyer.sandbox.site;
    let denied = site.page_at("www.denied", "/price");
    let plain = without_tls(site.page_at("plain", "/price"));
    let mut cases = vec![
        Failing::at(site.page_at("alert", "/price"), "tls_unsupported", "handshake_failure"),
        Failing::at(site.page_at("expired", "/price"), "bad_certificate", "expired"),
        Failing::at(site.page_at("misnamed", "/price"), "bad_certificate", "name"),
        // Nobody's list has the sandbox's intermediate.
        Failing::at(site.page_at("no-intermediate", "/price"), "bad_certificate", "trusted root"),
        Failing::at(site.page_at("tls13", "/price"), "tls_unsupported", "protocol_version")
            .with(&["--format", "tlsnotary"]),
        Failing::at(site.page("/hops/6"), "too_many_redirects", "more than 5 times"),
        Failing::at(site.page("/loop"), "too_many_redirects", "more than 5 times"),
        Failing::at(site.redirect(302, plain.as_str()), "bad_redirect", &plain),
        Failing::at(site.redirect(302, denied.as_str()), "domain_not_allowed", "www.denied.localhost"),
        Failing::at(site.redirect(302, "ftp://localhost/price"), "bad_redirect", "neither https nor http"),
        Failing::at(site.page("/hops/1"), "bad_status", "302").with(&["--no-redirects"]),
        Failing::at(site.page("/framing/cut"), "unframed_response", "TLS"),
        Failing::at(site.page("/framing/short"), "truncated_response", "cut short"),
        Failing::at(site.page("/price"), "bad_status", "200").with(&["--status", "4xx"]),
        Failing::at(site.page("/shop"), "condition_unmet", "stock").with(&["--pick", "stock=css:.stock"]),
        Failing::at(site.page("/price"), "condition_unmet", "coffee").with(&[
            "--contains",
            "tea",
            "--contains",
            "coffee",
        ]),
    ];
    for status in [403, 404, 451] {
        cases.push(Failing::at(site.page(&format!("/status/{status}")), "bad_status", status));
    }
    for coding in ["gzip", "br", "zstd"] {
        cases.push(Failing::at(site.page(&format!("/corrupt/{coding}")), "malformed_response", coding));
    }
    for coding in ["gzip", "deflate", "raw-deflate", "br", "zstd"] {
        cases.push(Failing::at(site.page(&format!("/bomb/{coding}")), "response_too_large", "8 MiB"));
    }
    check_each(cases, async |case| case.check(&buyer).await).await;

    assert!(site.requests().iter().all(|request| request.url.scheme() == "https"));
    assert!(site.handshakes().iter().all(|handshake| !handshake.server_name.contains("denied")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn secret_headers_follow_a_redirect_only_within_their_origin() -> Result<()> {
    let buyer = Buyer::start(&["--allow-logins"]).await?;
    let site = &buyer.sandbox.site;
    let secrets = buyer.sandbox.path("headers.txt");
    std::fs::write(&secrets, format!("Authorization: {}\nCookie: {}\n", Site::AUTHORIZATION, Site::COOKIE))?;
    let flags = ["--notary-headers", secrets.to_str().unwrap()];

    let (exit, at_home) = buyer.ask(&site.page("/account/home"), &flags).await?;
    assert!(exit == 0 && at_home["body"] == Site::ACCOUNT, "{at_home}");
    let (exit, away) = buyer.ask(&site.page("/account/away"), &flags).await?;
    assert!(exit == 0 && away["url"] == site.page_at("other", "/headers").as_str(), "{away}");
    let seen_by_the_other = text(&away["body"]).to_lowercase();
    assert!(seen_by_the_other.contains("user-agent"), "{seen_by_the_other}");
    assert!(
        !seen_by_the_other.contains("authorization") && !seen_by_the_other.contains("cookie"),
        "{seen_by_the_other}"
    );
    Ok(())
}
