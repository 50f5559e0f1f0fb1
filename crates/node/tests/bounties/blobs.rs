//! Blob servers that fail, lie or forget.

use std::convert::Infallible;

use anyhow::Result;
use axum::body::{Body, Bytes};
use earnest_node::Settings;
use earnest_protocol::message::{Attached, BlobKey, MAX_BLOB, MessageType, WorkResult};
use earnest_protocol::requester::Ending;
use earnest_protocol::{oracle, worker};
use earnest_sandbox::{Blossom, Fault, FaultProxy, RelayFault, Sandbox};
use url::Url;

use crate::cast::*;

async fn serving(body: fn() -> Body) -> Result<(Url, impl Sized)> {
    earnest_sandbox::serving(axum::Router::new().fallback(async move || body())).await
}

#[tokio::test]
async fn a_blob_that_is_wrong_endless_or_too_large_is_rejected_by_name() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let wrong = serving(|| vec![7; 100 + BlobKey::TAG_BYTES].into()).await?;
    let endless = serving(|| {
        Body::from_stream(futures_util::stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[7; 4096]))))
    })
    .await?;
    let (key, blob) = BlobKey::encrypt(&[1; 100], &mut rand::thread_rng());
    let cases = [
        (&wrong.0, blob.clone(), "blob_mismatch"),
        (&endless.0, blob, "blob_mismatch"),
        (&endless.0, vec![7; MAX_BLOB + 1], "evidence_too_large"),
        (&wrong.0, vec![7; 100 + BlobKey::TAG_BYTES], "blob_undecryptable"),
    ];
    for (server, blob, failure) in cases {
        let (mut hired, mut result) = (cast.hire(cast.ask_for_a_photo()).await?, WorkResult::default());
        result.attach(
            Attached::File { name: None, media_type: "image/jpeg" },
            &blob,
            key.clone(),
            vec![server.clone()],
        );
        hired.assignment.hand_in(result)?;
        assert_eq!(
            hired.outcome().await?.0.ending(),
            Some(&Ending::Rejected { failures: vec![failure.into()], detail: None })
        );
    }
    Ok(())
}

#[tokio::test]
async fn with_all_blob_servers_down_the_oracle_waits_and_then_takes_whichever_returns() -> Result<()> {
    let (mut cast, second) = (Cast::new().await?, Blossom::start().await?);
    let fronts =
        [FaultProxy::start(cast.sandbox.blossom.url.as_str()).await?, FaultProxy::start(second.url.as_str()).await?];
    let blossom = fronts.iter().map(|front| front.url.clone()).collect();
    cast.worker = cast.reopen("worker", Settings { blossom, ..cast.sandbox.settings() })?;
    let first_run = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut hired = cast.hire(cast.ask_for_a_photo()).await?;
    drop(first_run);
    hired.assignment.submit(files([cast.photo()])).await?;
    assert_eq!([cast.sandbox.blossom.blobs().len(), second.blobs().len()], [1, 1]);

    fronts[0].set_down(true).await?;
    fronts[1].set_rule(|_| Fault::LoseRequest);
    fronts[1].take_calls();
    let mut oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    until(&mut oracle.service, |status| *status == oracle::OracleStatus::Judging).await?;
    until_true(|| !fronts[1].take_calls().is_empty()).await?;
    fronts[1].set_rule(|_| Fault::None);
    let (report, status) = hired.outcome().await?;
    assert_eq!((report.proven().is_some(), status), (true, worker::WorkerStatus::Paid { amount: 100.into() }));
    Ok(())
}

#[tokio::test]
async fn invariant_08_the_requester_gets_what_was_judged_after_the_worker_has_deleted_it() -> Result<()> {
    for endpoint_is_up in [true, false] {
        let (mut cast, oracles_server) = (Cast::new().await?, Blossom::start().await?);
        let with_server = |server: &Blossom| Settings { blossom: vec![server.url.clone()], ..cast.sandbox.settings() };
        (cast.worker, cast.oracle) = (
            cast.reopen("worker", with_server(&cast.sandbox.blossom))?,
            cast.reopen("oracle", with_server(&oracles_server))?,
        );
        let nothing_there = serving(|| "no".into()).await?;
        let endpoint = Some(nothing_there.0.clone()).filter(|_| !endpoint_is_up);
        let _oracle =
            cast.oracle.start_oracle(earnest_node::OracleOptions { endpoint, ..Sandbox::oracle_options(0) }).await?;

        let Hired { mut assignment, following } = cast.hire(cast.ask_for_a_photo()).await?;
        let (id, evidence) = (following.id(), files([cast.photo(), cast.photo()]));
        drop(following);
        assignment.submit(evidence.clone()).await?;
        eventually(assignment.until(|_| false, |_| {})).await??;
        cast.sandbox.blossom.delete_all();
        assert!(oracles_server.blobs().is_empty());
        if endpoint_is_up {
            let no_asking =
                |event: &_| if is_a(event, MessageType::Direct) { RelayFault::Swallow } else { RelayFault::None };
            cast.sandbox.relays.iter().for_each(|relay| relay.set_rule(no_asking));
        }

        let report = eventually(cast.requester.follow(id).await?.outcome(|_| {})).await??;
        assert!(report.proven().unwrap().evidence == evidence);
        assert_eq!(oracles_server.blobs().len(), if endpoint_is_up { 0 } else { 2 });
    }
    Ok(())
}
