//! How often a Worker fetches one site. The sandbox's site is on loopback, so the limit is told to count that.

use std::time::Duration;

use anyhow::Result;
use earnest_evidence::Target;
use earnest_node::{Node, Service, SiteLimit, WorkerOptions};
use earnest_protocol::requester::{Ask, Page};
use earnest_protocol::worker::WorkerStatus;
use earnest_protocol::{Amount, Reason};
use earnest_sandbox::{Sandbox, Site};
use url::Url;

use crate::cast::*;

async fn start_limited(cast: &Cast, worker: &Node, limit: &str) -> Result<Service<WorkerStatus>> {
    let site_limit = Some(limit.parse::<SiteLimit>()?.also_on_loopback());
    Ok(worker.start_worker(WorkerOptions { site_limit, ..cast.worker_options() }).await?)
}

fn ask_for(cast: &Cast, url: Url) -> Result<Ask> {
    Ok(Ask { tries: 1, ..cast.ask_for(Page::public(Target::get(url)?, Vec::new()).into()) })
}

fn following_redirects(cast: &Cast, url: Url) -> Result<Ask> {
    let target = Target::get(url)?.with_redirects(earnest_evidence::Redirects::Follow);
    Ok(Ask { tries: 1, ..cast.ask_for(Page::public(target, Vec::new()).into()) })
}

#[tokio::test]
async fn a_site_at_its_limit_is_quoted_for_later_and_other_sites_at_once() -> Result<()> {
    let cast = Cast::new().await?;
    let site = &cast.sandbox.site;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let _worker = start_limited(&cast, &cast.worker, "2/6s").await?;
    for host in ["a.shop", "b.shop"] {
        assert_eq!(cast.outcome(ask_for(&cast, site.page_at(host, "/price"))?).await?.paid(), 100.into());
    }

    let mut held_back = cast.requester.ask(ask_for(&cast, site.page_at("c.shop", "/price"))?)?;
    assert_eq!(cast.outcome(ask_for(&cast, site.page_at("other", "/price"))?).await?.paid(), 100.into());
    assert_eq!(eventually(held_back.outcome(|_| {})).await??.body(), Some(Site::PRICE));

    let log = home(&cast.worker).work_log(0, None)?;
    let connections: Vec<_> = log.jobs.iter().rev().flat_map(|job| &job.connections).collect();
    let hosts: Vec<_> = connections.iter().map(|one| one.host.trim_end_matches(".localhost")).collect();
    assert_eq!(hosts, ["a.shop", "b.shop", "other", "c.shop"]);
    assert!(connections[3].time >= connections[0].time + 6, "{connections:?}");
    Ok(())
}

#[tokio::test]
async fn a_redirect_counts_and_is_refused_at_the_limit_also_after_a_restart() -> Result<()> {
    let cast = Cast::new().await?;
    let site = &cast.sandbox.site;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let by_way_of = |labels: &str| {
        let mut url = site.redirect(302, site.page_at("www.shop", "/hops/1").as_str());
        url.set_host(Some(&format!("{labels}.localhost")))?;
        following_redirects(&cast, url)
    };
    let worker = start_limited(&cast, &cast.worker, "1/1h").await?;
    assert_eq!(cast.outcome(by_way_of("first")?).await?.body(), Some(Site::PRICE));
    let logged = home(&cast.worker).work_log(0, None)?.jobs.remove(0);
    let port = site.url.port().unwrap();
    assert_eq!(logged.hosts(), [format!("first.localhost:{port}"), format!("www.shop.localhost:{port}")]);
    assert_eq!(logged.connections.len(), 3);

    drop(worker);
    let mut worker = start_limited(&cast, &cast.reopen("worker", cast.sandbox.settings())?, "1/1h").await?;
    let dialled = site.connections();
    assert_eq!(cast.outcome(by_way_of("second")?).await?.paid(), Amount::ZERO);
    let unpaid = until(&mut worker, |status| matches!(status, WorkerStatus::Unpaid { .. })).await?;
    assert_eq!(unpaid, WorkerStatus::Unpaid { reason: Reason::DomainNotAllowed });
    assert_eq!(site.connections(), dialled + 1);

    let mut direct = cast.requester.ask(ask_for(&cast, site.page_at("shop", "/price"))?)?;
    assert!(tokio::time::timeout(Duration::from_secs(1), direct.outcome(|_| {})).await.is_err());
    assert!(cast.requester.report(direct.id()).await?.worker.is_none());
    Ok(())
}

#[tokio::test]
async fn requests_that_hire_nobody_use_nothing_up() -> Result<()> {
    let cast = Cast::new().await?;
    let mut worker = start_limited(&cast, &cast.worker, "1/1h").await?;
    // With no Oracle running, these get a quote and no further.
    for _ in 0..3 {
        let _asking = cast.requester.ask(cast.ask("/price"))?;
        until(&mut worker, |status| matches!(status, WorkerStatus::Quoted { .. })).await?;
    }
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    assert_eq!(cast.outcome(cast.ask("/price")).await?.body(), Some(Site::PRICE));
    Ok(())
}
