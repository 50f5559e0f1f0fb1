//! Whole bounties for pages of every kind, and what the Requester is told when one cannot be proven.

use anyhow::Result;
use earnest_evidence::{Condition, Format, Headers, Method, Redirects, Target};
use earnest_node::{Cost, Report};
use earnest_protocol::message::MessageType;
use earnest_protocol::requester::{Ask, Ending, Page};
use earnest_protocol::worker::WorkerStatus;
use earnest_sandbox::{ForwardProxy, Sandbox, Site};
use nostr::JsonUtil;
use url::Url;

use crate::cast::*;

pub fn page(url: Url) -> Page {
    Page::public(Target::get(url).unwrap(), Vec::new())
}

/// The code and the detail with which an Oracle has rejected the site's answer, or a Worker has given up.
pub fn cause(report: &Report) -> (String, String) {
    let reason = match report.ending() {
        Some(Ending::Rejected { failures, .. }) => failures[0].clone(),
        Some(Ending::WorkerRefused { refusal }) => refusal.cause(),
        _ => panic!("{:?}", report.status),
    };
    (reason.to_string(), report.ending().and_then(Ending::detail).map(ToString::to_string).unwrap_or_default())
}

impl Cast {
    /// Asks with a low bid, so that the wallet lasts for many failures, and waits for no second Worker.
    pub async fn fetch(&self, page: Page) -> Result<Report> {
        self.outcome(Ask { bid: 10.into(), tries: 1, ..self.ask_for(page.into()) }).await
    }
}

#[tokio::test]
async fn a_chain_of_redirects_across_hosts_is_proven_under_the_oracles_own_key_and_its_cost_is_told() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let site = &cast.sandbox.site;
    let first = site.redirect(301, site.page_at("tls12.key-rsa", "/hops/4").as_str());
    let report = cast.outcome(cast.ask_for(page(first).into())).await?;

    let found = report.proven().unwrap().web.as_ref().unwrap();
    assert_eq!((report.body(), found.status, found.redirects.len()), (Some(Site::PRICE), Some(200), 5));
    assert_eq!(found.url, Some(site.page_at("tls12.key-rsa", "/hops/0")));
    assert_eq!((found.format, found.oracle), (Some(Format::Cose), Some(cast.oracle.public_key().to_bytes().into())));
    assert_eq!(report.worker, Some(cast.worker.public_key()));
    let total = FUNDED - spendable(&cast.requester);
    let cost = Cost { worker: 100.into(), oracles: 3.into(), mint: (total - 103).into(), total: total.into() };
    assert_eq!(report.cost, Some(cost));
    Ok(())
}

#[tokio::test]
async fn headers_statuses_picks_and_the_first_answer_are_asked_for_in_the_open_or_in_private() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let site = &cast.sandbox.site;
    for is_private in [false, true] {
        let mut in_german = Page { is_private, ..page(site.page("/language")) };
        in_german.target = in_german.target.with_headers(Headers::from_lines(["Accept-Language: de-CH"])?);
        in_german.conditions = vec![Condition::from_pick("colour=regex:Gr.n")?];
        let report = cast.fetch(in_german).await?;
        assert_eq!(report.proven().unwrap().web.as_ref().unwrap().values["colour"], "Grün");

        let mut unfollowed = Page { is_private, statuses: "302".parse()?, ..page(site.page("/hops/1")) };
        unfollowed.target = unfollowed.target.with_redirects(Redirects::None);
        let report = cast.fetch(unfollowed).await?;
        assert_eq!(report.proven().unwrap().web.as_ref().unwrap().status, Some(302));
    }
    let requests = cast.sandbox.relays[0].seen().into_iter().filter(|event| event.content.contains("de-CH"));
    assert_eq!(requests.map(|event| event.id).collect::<std::collections::HashSet<_>>().len(), 1);
    Ok(())
}

#[tokio::test]
async fn the_tlsnotary_format_is_written_over_tls_12_with_or_without_the_new_terms() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    for (path, statuses) in [("/price", "2xx"), ("/status/451", "451")] {
        let asked =
            Page { format: Format::Tlsnotary, statuses: statuses.parse()?, ..page(cast.sandbox.site.page(path)) };
        let report = cast.fetch(asked).await?;
        assert_eq!(report.proven().unwrap().web.as_ref().unwrap().format, Some(Format::Tlsnotary));
    }
    let versions = cast.sandbox.site.handshakes().into_iter().map(|handshake| handshake.version);
    assert_eq!(Vec::from_iter(versions), [rustls::ProtocolVersion::TLSv1_2; 2]);
    Ok(())
}

#[tokio::test]
async fn invariant_09_a_lasting_failure_is_named_to_the_requester_alone_after_one_try() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let site = &cast.sandbox.site;
    let plain = site.page_at("plain", "/price").as_str().replace("https:", "http:");
    let unmet = Page { conditions: vec![Condition::from_expectation("price=13")?], ..page(site.page("/price")) };
    let one_hop = |url| Page { format: Format::Tlsnotary, ..page(url) };
    for (asked, connections, code, words) in [
        (page(site.page_at("alert", "/")), 1, "tls_unsupported", "the TLS alert handshake_failure (40)"),
        (page(site.page_at("expired", "/")), 1, "bad_certificate", "had expired"),
        (page(site.redirect(302, "/status/451")), 2, "bad_status", "status 451, at hop 2"),
        (page(site.redirect(302, &plain)), 2, "bad_redirect", &format!("hop 2 (the https twin of {plain})")),
        (page(site.page("/hops/6")), 6, "too_many_redirects", "more than 5 times"),
        (page(site.page("/framing/cut")), 1, "unframed_response", "no proper close of TLS"),
        (page(site.page("/corrupt/br")), 1, "malformed_response", "br"),
        (unmet, 1, "condition_unmet", "price"),
        (one_hop(site.page("/hops/1")), 1, "bad_status", "a redirect to"),
        (one_hop(site.tls13_only_url.clone()), 1, "tls_unsupported", "hop 1"),
    ] {
        let before = site.connections();
        let (reason, detail) = cause(&cast.fetch(asked).await?);
        assert!(reason == code && detail.contains(words), "{reason}: {detail}");
        assert_eq!(site.connections() - before, connections, "{detail}");

        let seen = cast.events();
        let mut refusals = seen.iter().filter(|event| is_a(event, MessageType::Refusal)).peekable();
        assert!(refusals.peek().is_some() && refusals.all(|event| !event.as_json().contains(&detail)));
    }
    Ok(())
}

#[tokio::test]
async fn invariant_22_each_hop_passes_the_address_policy_the_domain_rules_and_the_proxy() -> Result<()> {
    let cast = Cast::new().await?;
    let site = &cast.sandbox.site;
    let proxy = ForwardProxy::start().await?;
    let mut options = cast.worker_options();
    options.policy.denied_domains = vec!["denied.localhost".into()];
    let _worker = cast.behind(&proxy, &cast.worker, "worker")?.start_worker(options).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let dialled = |host: &str| proxy.take_targets().iter().any(|target| target.starts_with(host));

    let allowed = site.redirect(302, site.page_at("other", "/price").as_str());
    assert_eq!(cast.fetch(page(allowed)).await?.body(), Some(Site::PRICE));
    assert!(dialled("other.localhost:"));

    for (location, host, code) in [
        (site.page_at("www.denied", "/price").to_string(), "www.denied.localhost", "domain_not_allowed"),
        // The loopback network's policy allows no other name.
        ("https://shop.test/price".into(), "shop.test", "site_not_public"),
    ] {
        let (reason, detail) = cause(&cast.fetch(page(site.redirect(302, &location))).await?);
        assert!(reason == code && detail.starts_with(&format!("hop 2 ({location})")), "{reason}: {detail}");
        assert!(!dialled(host));
    }
    Ok(())
}

#[tokio::test]
async fn a_post_is_repeated_only_where_a_redirect_asks_for_it_and_a_get_never_becomes_one() -> Result<()> {
    let cast = Cast::new().await?;
    let mut options = cast.worker_options();
    options.policy.allow_post = true;
    let _worker = cast.worker.start_worker(options).await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    for (method, status, last_method) in
        [(Method::Post, 307, "POST"), (Method::Post, 303, "GET"), (Method::Get, 308, "GET")]
    {
        let target = Target::new(cast.sandbox.site.redirect(status, "/method"), method, String::new())?;
        assert_eq!(cast.fetch(Page::public(target, Vec::new())).await?.body(), Some(last_method));
    }
    Ok(())
}

#[tokio::test]
async fn invariant_21_a_worker_neither_dials_nor_resolves_a_site_before_it_is_hired() -> Result<()> {
    let cast = Cast::new().await?;
    let site = &cast.sandbox.site;
    let proxy = ForwardProxy::start().await?;
    let proxied = cast.sandbox.node("proxied", 0, cast.sandbox.settings()).await?;
    // Names are resolved only as part of dialling, which under a proxy hands it the name.
    let proxied = cast.behind(&proxy, &proxied, "proxied")?;
    let options = || cast.worker_options();
    let mut workers = [cast.worker.start_worker(options()).await?, proxied.start_worker(options()).await?];
    let dialled = || proxy.take_targets().iter().any(|target| target.starts_with("watched."));

    // With no Oracle there is no selection.
    let mut following = cast.requester.ask(cast.ask_for(page(site.page_at("watched", "/price")).into()))?;
    for worker in &mut workers {
        until(worker, |status| matches!(status, WorkerStatus::Quoted { .. })).await?;
    }
    let quotes = || cast.sandbox.relays[0].seen().into_iter().filter(|event| is_a(event, MessageType::Quote)).count();
    until_true(|| quotes() >= 2).await?;
    assert!(site.connections() == 0 && !dialled());

    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let report = eventually(following.outcome(|_| {})).await??;
    assert_eq!((report.body(), site.connections()), (Some(Site::PRICE), 1));
    assert_eq!(dialled(), report.worker == Some(proxied.public_key()));
    Ok(())
}
