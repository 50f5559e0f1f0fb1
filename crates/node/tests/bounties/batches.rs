//! Many pages under one escrow: the Worker gets exactly the proven ones, and the Requester the rest.

use std::collections::BTreeMap;

use anyhow::Result;
use earnest_evidence::Target;
use earnest_node::{Node, PageResult, Report, SiteLimit, WorkerOptions};
use earnest_protocol::BountyId;
use earnest_protocol::message::Visibility;
use earnest_protocol::requester::{Ask, BatchOfPages, Ending, Page};
use earnest_protocol::worker::Policy;
use earnest_sandbox::{Sandbox, Site};
use url::Url;

use crate::cast::*;

impl Cast {
    pub fn batch(&self, urls: Vec<Url>, bid_for_a_page: u64) -> Ask {
        let first = Page::public(Target::get(urls[0].clone()).unwrap(), Vec::new());
        let bid = (bid_for_a_page * urls.len() as u64).into();
        let page = Page { batch: Some(BatchOfPages { urls, avoided: Vec::new(), rest_of: None }), ..first };
        Ask { bid, tries: 1, visibility: Visibility::RequesterOnly, ..self.ask_for(page.into()) }
    }

    fn prices(&self, count: usize) -> Vec<Url> {
        (0..count).map(|number| self.sandbox.site.page(&format!("/price?item={number}"))).collect()
    }
}

/// For each page that is reported on: the URL that its proof shows, or the code of its failure.
async fn pages(node: &Node, id: BountyId) -> Result<BTreeMap<usize, Result<String, String>>> {
    let mut pages = BTreeMap::new();
    let note = |page, result| {
        let outcome = match result {
            PageResult::Paid { answer, .. } => {
                Ok(answer.proven().unwrap().web.as_ref().unwrap().url.clone().unwrap().into())
            }
            PageResult::Failed { cause, .. } => Err(cause.reason.to_string()),
        };
        pages.insert(page, outcome);
        anyhow::Ok(())
    };
    node.batch_pages(id, |_| true, note).await?;
    Ok(pages)
}

fn is_wound_up(report: &Report, paid: u64) -> bool {
    report.ending() == Some(&Ending::Approved { paid: paid.into() }) && report.refund_at.is_none()
}

#[tokio::test]
async fn invariant_26_the_worker_is_paid_for_just_the_proven_pages_and_the_rest_comes_back_at_once() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let untrusted = Site::start().await?;
    let mut urls = cast.prices(100);
    urls[7] = cast.sandbox.site.page("/status/404");
    urls[50] = untrusted.page("/price");
    urls[99] = "https://localhost:1/closed".parse()?;
    cast.sandbox.mint_proxy.take_calls();

    let report = cast.outcome(cast.batch(urls.clone(), 2)).await?;
    assert!(is_wound_up(&report, 194), "{report:?}");
    assert_eq!(daemons.pay().await?, Ok(194));
    let mut expected: BTreeMap<_, _> = urls.iter().map(|url| Ok(url.to_string())).enumerate().collect();
    let failures = [(7, "bad_status"), (50, "bad_certificate"), (99, "site_unreachable")];
    expected.extend(failures.map(|(page, code)| (page, Err(code.to_owned()))));
    assert_eq!(pages(&cast.requester, report.query_id).await?, expected);

    // A swap each locks, collects and returns, and one collects the Oracle's 3%.
    let cost = report.cost.unwrap();
    assert_eq!([cost.worker, cost.oracles, cost.mint].map(|sats| sats.to_u64()), [194, 6, 4]);
    assert_eq!(cast.ledger().await?, [FUNDED - 204, 194, 6]);
    let log = home(&cast.worker).work_log(0, None)?;
    assert_eq!((log.jobs[0].urls.len(), log.jobs[0].connections.len(), log.total.paid), (100, 99, 194));
    Ok(())
}

#[tokio::test]
async fn a_batch_that_is_all_proven_or_not_at_all_takes_two_swaps() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut worker = cast.worker.start_worker(cast.worker_options()).await?;

    let report = cast.outcome(cast.batch(cast.prices(5), 3)).await?;
    assert!(is_wound_up(&report, 15), "{report:?}");
    until(&mut worker, |status| status.is_over()).await?;
    let report = cast.outcome(cast.batch(vec![cast.sandbox.site.page("/status/404"); 5], 3)).await?;
    assert!(is_wound_up(&report, 0), "{report:?}");
    let unpaid = until(&mut worker, |status| status.is_over()).await?;
    assert_eq!(serde_json::json!(unpaid)["reason"], "no_page_proven");
    assert_eq!(pages(&cast.requester, report.query_id).await?.len(), 5);
    assert_eq!(cast.mint_calls("/v1/swap"), 4);
    assert_eq!(cast.ledger().await?, [FUNDED - 15 - 4, 15, 0]);
    Ok(())
}

#[tokio::test]
async fn a_rest_of_one_sat_waits_as_dust_and_holds_nothing_up() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let urls = [cast.prices(5), vec![cast.sandbox.site.page("/status/404")]].concat();
    let report = cast.outcome(cast.batch(urls.clone(), 1)).await?;
    assert!(is_wound_up(&report, 5), "{report:?}");
    assert_eq!(daemons.pay().await?, Ok(5));
    assert_eq!(cast.requester.wallet().balances()?[0].deferred.to_u64(), 1);

    // The next rest takes it along.
    cast.outcome(cast.batch(urls, 4)).await?;
    assert_eq!(daemons.pay().await?, Ok(20));
    assert_eq!(cast.ledger().await?[1], 25);
    Ok(())
}

#[tokio::test]
async fn large_pages_come_in_several_parts() -> Result<()> {
    let cast = Cast::new().await?;
    let mut daemons = cast.daemons().await?;
    let urls = vec![cast.sandbox.site.page("/large/900000"); 7];
    let report = cast.outcome(cast.batch(urls, 2)).await?;
    assert_eq!(daemons.pay().await?, Ok(14));
    assert_eq!(pages(&cast.requester, report.query_id).await?.values().flatten().count(), 7);
    let parts: u64 = cast.database("requester")?.query_row("SELECT count(*) FROM blobs", [], |row| row.get(0))?;
    assert_eq!(parts, 3);
    Ok(())
}

/// A Worker that fetches the sandbox's site twice a second.
fn slow(cast: &Cast) -> Result<WorkerOptions> {
    Ok(WorkerOptions { site_limit: Some("121/1m".parse::<SiteLimit>()?.also_on_loopback()), ..cast.worker_options() })
}

#[tokio::test]
async fn invariant_26_a_worker_that_stops_halfway_keeps_the_pay_for_what_it_has_proven() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let worker = cast.worker.start_worker(slow(&cast)?).await?;
    let mut following = cast.requester.ask(cast.batch(cast.prices(100), 2))?;
    until_true(|| cast.sandbox.site.requests().len() >= 4).await?;
    drop(worker);

    let report = eventually(following.outcome(|_| {})).await??;
    let proven = pages(&cast.requester, report.query_id).await?.values().flatten().count() as u64;
    assert!((3..20).contains(&proven) && is_wound_up(&report, 2 * proven), "{proven}: {report:?}");
    let mut worker = cast.worker.start_worker(slow(&cast)?).await?;
    until(&mut worker, |status| status.is_over()).await?;
    assert_eq!(cast.ledger().await?, [FUNDED - 2 * proven - 3, 2 * proven, 0]);
    Ok(())
}

#[tokio::test]
async fn an_oracle_that_is_restarted_halfway_offers_the_pages_again_and_pays_each_once() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle = cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
    let site_limit = Some("21/1m".parse::<SiteLimit>()?.also_on_loopback());
    let mut worker = cast.worker.start_worker(WorkerOptions { site_limit, ..cast.worker_options() }).await?;
    let urls = ["one", "other", "other"].map(|site| cast.sandbox.site.page_at(site, "/price"));
    let mut following = cast.requester.ask(cast.batch(urls.into(), 4))?;
    until_true(|| cast.sandbox.site.requests().len() >= 2).await?;
    // One session has said that it is done by then, and the other waits for its site's turn.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let address = oracle.listening_on;
    drop(oracle);
    let _oracle = cast.oracle_again(address).await?;

    let report = eventually(following.outcome(|_| {})).await??;
    assert!(is_wound_up(&report, 12), "{report:?}");
    until(&mut worker, |status| status.is_over()).await?;
    assert_eq!(cast.ledger().await?[1], 12);
    Ok(())
}

#[tokio::test]
async fn invariant_22_a_page_that_the_workers_rules_forbid_is_not_dialled_and_is_left_to_another() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let forbidden = cast.sandbox.site.page_at("other", "/price");
    let usual = cast.worker_options();
    let policy = Policy { denied_domains: vec![forbidden.host_str().unwrap().into()], ..usual.policy.clone() };
    let _worker = cast.worker.start_worker(WorkerOptions { policy, ..usual }).await?;
    let second = cast.sandbox.node("second", 0, cast.sandbox.settings()).await?;
    let mut second_worker = second.start_worker(cast.worker_options()).await?;

    let mut first = cast.batch([cast.prices(4), vec![forbidden.clone()]].concat(), 2);
    with_batch(&mut first, |batch| batch.avoided = vec![second.public_key()]);
    let report = cast.outcome(first).await?;
    assert_eq!(pages(&cast.requester, report.query_id).await?[&4], Err("domain_not_allowed".into()));
    assert_eq!(cast.sandbox.site.requests().len(), 4);
    until(&mut second_worker, |_| true).await?;

    // Two sats are under the least price of any Worker, but for the rest of a batch that it has quoted for.
    let alone = Ask { patience: Some(2), ..cast.batch(vec![forbidden], 2) };
    assert_eq!(cast.outcome(alone.clone()).await?.ending(), Some(&Ending::NoQuote));
    let mut rest = Ask { patience: None, ..alone };
    with_batch(&mut rest, |batch| batch.rest_of = Some(report.query_id));
    let report = cast.outcome(rest).await?;
    assert!(is_wound_up(&report, 2) && report.worker == Some(second.public_key()), "{report:?}");
    Ok(())
}

fn with_batch(ask: &mut Ask, change: impl FnOnce(&mut BatchOfPages)) {
    let earnest_protocol::requester::Wanted::Page(page) = &mut ask.wanted else { unreachable!() };
    change(page.batch.as_mut().unwrap());
}
