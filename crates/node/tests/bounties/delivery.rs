//! The three ways in which a release reaches its Worker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use earnest_net::relay::{Delivery, FilterSource, Relays, Transport};
use earnest_net::{Address, Fault, Limits, NetError, Request, auth};
use earnest_protocol::message::MessageType;
use earnest_protocol::{BountyId, oracle, worker};
use earnest_sandbox::{ForwardProxy, MintConfig, RelayFault, Sandbox};
use futures_util::future::BoxFuture;
use nostr::{Event, Filter, JsonUtil, Keys, Timestamp};
use tokio::{sync::mpsc, time::Instant};
use url::Url;

use crate::cast::*;

fn is_release(event: &Event, oracle: nostr::PublicKey) -> bool {
    event.pubkey == oracle && is_a(event, MessageType::Direct)
}

/// Takes nothing, and notes when it was offered a direct message.
struct Deaf {
    inboxes: Vec<Url>,
    offers: Mutex<Vec<(Url, Instant)>>,
}

impl Transport for Deaf {
    fn inboxes(&self) -> &[Url] {
        &self.inboxes
    }

    fn publish<'a>(&'a self, relay: &'a Url, event: &'a Event) -> BoxFuture<'a, Result<(), NetError>> {
        self.offers.lock().unwrap().extend(is_a(event, MessageType::Direct).then(|| (relay.clone(), Instant::now())));
        Box::pin(async { Err(NetError::new(relay, Fault::TimedOut)) })
    }

    fn fetch<'a>(&'a self, _: &'a Url, _: Filter, _: mpsc::Sender<Delivery>) -> BoxFuture<'a, Result<(), NetError>> {
        Box::pin(async { Ok(()) })
    }

    fn follow<'a>(&'a self, _: &'a Url, _: FilterSource, _: mpsc::Sender<Delivery>) -> BoxFuture<'a, ()> {
        Box::pin(std::future::pending())
    }
}

#[tokio::test]
async fn invariant_11_retries_come_2_4_and_8_seconds_apart_and_the_release_is_kept() -> Result<()> {
    let cast = Cast::new().await?;
    let oracle = cast.oracle.public_key();
    for relay in &cast.sandbox.relays {
        relay.set_rule(move |event| if is_release(event, oracle) { RelayFault::Refuse } else { RelayFault::None });
    }
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    cast.outcome(cast.ask_of(&prover, "/price")).await?;
    drop(daemons.oracle);

    // Restarted on a transport that does no I/O, so that time can be paused.
    let deaf = Arc::new(Deaf { inboxes: cast.sandbox.relay_urls(), offers: Mutex::default() });
    drop(daemons.worker);
    tokio::time::pause();
    let restarted = cast.oracle.clone().with_transport(deaf.clone()).start_oracle(Sandbox::oracle_options(0)).await?;
    tokio::time::sleep(Duration::from_secs(140)).await;
    drop(restarted);
    tokio::time::resume();
    for relay in &deaf.inboxes {
        let times: Vec<_> =
            deaf.offers.lock().unwrap().iter().filter(|(url, _)| url == relay).map(|(_, time)| *time).collect();
        assert_eq!(times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect::<Vec<_>>(), [2, 4, 8, 60, 60]);
    }

    cast.sandbox.relays[1].set_rule(|_| RelayFault::None);
    daemons = cast.daemons().await?;
    assert_eq!((daemons.pay().await?, cast.ledger().await?[1]), (Ok(100), 100));
    Ok(())
}

#[tokio::test]
async fn invariant_12_a_release_that_relays_acknowledge_and_drop_is_fetched_over_http() -> Result<()> {
    let cast = Cast::with(MintConfig::default(), |settings| settings.timing.release_wait = 1).await?;
    for relay in &cast.sandbox.relays {
        relay.set_rule(|event| if is_a(event, MessageType::Direct) { RelayFault::Swallow } else { RelayFault::None });
    }
    let prover = cast.prover()?;
    let (oracle, _front) = cast.oracle_serving_only(&["/oracle/preimage/", "/notary/"]).await?;
    let mut daemons = Daemons { worker: cast.worker_with(&prover).await?, oracle };
    for ask in [cast.ask_of(&prover, "/price"), cast.ask("/price")] {
        let _following = cast.requester.ask(ask)?;
        assert_eq!(daemons.pay().await?, Ok(100));
    }
    assert_eq!(cast.ledger().await?[1], 200);
    Ok(())
}

#[tokio::test]
async fn invariant_12_with_the_endpoint_gone_one_honest_relay_is_enough() -> Result<()> {
    let cast = Cast::with(MintConfig::default(), |settings| settings.timing.release_wait = 1).await?;
    for relay in &cast.sandbox.relays {
        relay.set_rule(|event| if is_a(event, MessageType::Direct) { RelayFault::Swallow } else { RelayFault::None });
    }
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    let mut following = cast.requester.ask(cast.ask_of(&prover, "/price"))?;
    until(&mut daemons.oracle.service, |status| *status == oracle::OracleStatus::Judging).await?;
    drop(daemons.worker);
    eventually(following.outcome(|_| {})).await??;

    // The Oracle moves, so the endpoint in its commitment is dead.
    let old = daemons.oracle.listening_on;
    drop(daemons.oracle);
    daemons.oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    assert_ne!(daemons.oracle.listening_on, old);
    cast.sandbox.relays[1].set_rule(|_| RelayFault::None);
    daemons.worker = cast.worker.start_worker(cast.worker_options()).await?;
    assert_eq!((daemons.pay().await?, cast.ledger().await?[1]), (Ok(100), 100));
    Ok(())
}

#[tokio::test]
async fn invariant_12_where_the_mailbox_fails_relays_carry_the_release_the_answer_and_the_return() -> Result<()> {
    let cast = Cast::with(MintConfig::default(), |settings| settings.timing.release_wait = 1).await?;
    let worker = cast.worker.start_worker(cast.worker_options()).await?;
    let (oracle, _front) = cast.oracle_serving_only(&["/notary/"]).await?;
    let mut daemons = Daemons { worker, oracle };
    let report = cast.outcome(cast.ask("/price")).await?;
    assert_eq!((report.body(), daemons.pay().await?), (Some(earnest_sandbox::Site::PRICE), Ok(100)));

    let report = cast.outcome(cast.ask("/status/500")).await?;
    assert_eq!((report.state(), report.refund_at), (BountyState::Rejected, None));
    assert_eq!(cast.ledger().await?, [888, 100, 7]);
    Ok(())
}

#[tokio::test]
async fn invariant_13_the_fallback_answers_200_only_to_the_worker_of_an_approved_query() -> Result<()> {
    let cast = Cast::new().await?;
    let (net, worker) = (cast.sandbox.net()?, keys_of(&cast.worker));
    let prover = cast.prover()?;
    let mut daemons = cast.daemons_with(&prover).await?;
    let endpoint = Address::learnt(daemons.oracle.endpoint.clone());
    let address = |id: BountyId| endpoint.join(&["oracle", "preimage", &id.to_string()]);
    let get = async |id, authorization: String| {
        let limits = Limits { time: Duration::from_secs(30), bytes: 1 << 16 };
        net.send(Request::get(address(id)).header("authorization", authorization), limits).await.unwrap()
    };
    let get_as = async |keys: &Keys, id| get(id, auth::authorize_get(keys, &address(id).url, Timestamp::now())).await;

    // The result is held back, so that there is time to ask before the verdict.
    for relay in &cast.sandbox.relays {
        relay.set_rule(|event| if is_a(event, MessageType::Result) { RelayFault::Swallow } else { RelayFault::None });
    }
    let following = cast.requester.ask(cast.ask_of(&prover, "/price"))?;
    let id = following.id();
    until(&mut daemons.worker, |status| *status == worker::WorkerStatus::Submitted).await?;
    assert_eq!(get_as(&worker, id).await.status, 202);

    let relay = &cast.sandbox.relays[0];
    let result = || relay.seen().into_iter().find(|event| is_a(event, MessageType::Result));
    let result = until_true(|| result().is_some()).await.map(|()| result().unwrap())?;
    cast.sandbox.relays.iter().for_each(|relay| relay.set_rule(|_| RelayFault::None));
    Relays::new(net.clone(), Vec::new()).publish(&relay.url, &result).await?;
    assert_eq!(daemons.pay().await?, Ok(100));

    for _ in 0..3 {
        let answer = get_as(&worker, id).await;
        let release = Event::from_json(&answer.body)?;
        assert!(answer.status == 200 && is_release(&release, cast.oracle.public_key()));
        assert!(
            nostr::nips::nip44::decrypt(worker.secret_key(), &release.pubkey, &release.content)?.contains("signatures")
        );
    }
    let unknown = BountyId(nostr::EventId::all_zeros());
    assert_eq!(get_as(&keys_of(&cast.requester), id).await.status, 403);
    assert_eq!(get_as(&keys_of(&cast.oracle), id).await.status, 403);
    assert_eq!(get_as(&worker, unknown).await.status, 403);
    assert_eq!(get(id, String::new()).await.status, 401);
    assert_eq!(get(id, auth::authorize_get(&worker, &address(unknown).url, Timestamp::now())).await.status, 401);
    assert_eq!(get(id, auth::authorize_get(&worker, &address(id).url, Timestamp::now() - 100)).await.status, 401);

    let rejected = cast.outcome(cast.ask_of(&prover, "/status/500")).await?;
    assert_eq!(get_as(&worker, rejected.query_id).await.status, 410);
    Ok(())
}

#[tokio::test]
async fn an_oracles_endpoint_takes_blobs_and_sessions_from_nobody_but_a_working_worker() -> Result<()> {
    let cast = Cast::new().await?;
    let mut oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let following = cast.requester.ask(cast.ask("/price"))?;
    until(&mut oracle.service, |status| *status == oracle::OracleStatus::Committed).await?;

    let (net, endpoint, keys) = (cast.sandbox.net()?, Address::learnt(oracle.endpoint), keys_of(&cast.worker));
    let hash = earnest_net::blossom::BlobHash::of(b"blob");
    for query in [None, Some(following.id().0)] {
        let authorization = auth::authorize_upload(&keys, &endpoint.url, hash, query, Timestamp::now());
        assert_eq!(net.upload_blob(&endpoint, b"blob", authorization).await.unwrap_err().fault, Fault::Status(403));
    }

    // The Oracle makes the proof of a witnessed page itself, so not even its Worker has anything to upload.
    let mut puppet = cast.puppet_hired(following.id()).await?;
    assert_eq!(puppet.upload(&endpoint.url, b"blob").await, Err(Fault::Status(403)));
    let notary = puppet.notary(&cast, &endpoint.url);
    assert_eq!(net.websocket(&notary, None, 100).await.unwrap_err().fault, Fault::Status(401));
    let _session = puppet.session(&cast, &endpoint.url).await.unwrap();
    puppet.keys = keys;
    assert_eq!(puppet.session(&cast, &endpoint.url).await.err(), Some(Fault::Status(403)));
    Ok(())
}

#[tokio::test]
async fn a_requester_that_the_relays_fail_gets_the_answer_from_the_oracle() -> Result<()> {
    let mut cast = Cast::brief().await?;
    let [first, _] = &cast.sandbox.relays;
    first.set_rule(|event| {
        if is_a(event, MessageType::Result) || is_a(event, MessageType::Verdict) {
            RelayFault::Swallow
        } else {
            RelayFault::None
        }
    });
    let relays = vec![first.url.clone()];
    cast.requester = cast
        .reopen("requester", earnest_node::Settings { relays: relays.clone(), ..cast.requester.settings().clone() })?;
    let mut daemons = cast.daemons().await?;
    let ask = earnest_protocol::requester::Ask { relays, time_allowed: 5, ..cast.ask("/price") };
    assert_eq!(
        (cast.outcome(ask.clone()).await?.body(), daemons.pay().await?),
        (Some(earnest_sandbox::Site::PRICE), Ok(100))
    );

    // Now the Oracle's mailbox is out of reach too, until the locktime has passed.
    let (network, nowhere) = (ForwardProxy::start().await?, ForwardProxy::down()?);
    network.redirect(daemons.oracle.endpoint.authority(), &nowhere.address.to_string());
    let cut_off = cast.behind(&network, &cast.requester, "requester")?;
    let in_reach = std::mem::replace(&mut cast.requester, cut_off);
    let report = cast.outcome(ask).await?;
    assert_eq!((daemons.pay().await?, report.body()), (Ok(100), None));

    // Only the refund shows that the Worker was paid.
    assert_eq!(cast.refund(report.query_id).await?, 0);
    in_reach.recover().await?;
    assert_eq!(in_reach.report(report.query_id).await?.body(), Some(earnest_sandbox::Site::PRICE));
    Ok(())
}
