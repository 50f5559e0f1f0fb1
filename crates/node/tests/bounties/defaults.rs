//! What an order does when it leaves a choice open.

use anyhow::Result;
use earnest_evidence::photo::TrustList;
use earnest_node::{Settings, WorkerOptions};
use earnest_sandbox::Sandbox;
use nostr::JsonUtil;
use serde_json::json;

use crate::cast::*;

#[tokio::test]
async fn of_several_oracles_one_is_hired_and_paid_unless_more_are_asked_for() -> Result<()> {
    let cast = Cast::new().await?;
    let second = cast.sandbox.node("second", 0, cast.sandbox.settings()).await?;
    let keys = vec![cast.oracle.public_key(), second.public_key()];
    let options = || Sandbox::oracle_options(FEE_PPM);
    let _oracles = [cast.oracle.start_oracle(options()).await?, second.start_oracle(options()).await?];
    let _worker = cast.worker.start_worker(WorkerOptions::trusting(keys.clone())).await?;
    for (fields, hired) in [
        (json!({ "oracles": keys }), 1),
        (json!({ "oracles": keys, "quorum": 1 }), 1),
        (json!({ "oracles": keys, "escrow_type": "p2pk_quorum" }), 1),
        (json!({ "oracles": keys, "quorum": 2 }), 2),
    ] {
        let before = spendable(&cast.requester);
        let report = cast.outcome(home(&cast.requester).prepare(cast.order(fields).parse(&[])?, |_| {}).await?).await?;
        // The pay and each fee of 3 carry 1 sat for the mint, as does the lock.
        assert_eq!((report.votes.len(), before - spendable(&cast.requester)), (hired, 102 + 4 * hired as u64));
    }
    Ok(())
}

#[tokio::test]
async fn a_private_page_shows_the_relays_nothing_but_its_domain() -> Result<()> {
    let cast = Cast::new().await?;
    let mut options = cast.worker_options();
    options.policy.allow_post = true;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let _worker = cast.worker.start_worker(options).await?;
    let body = r#"{"member":8841277,"tier":"platinum"}"#;
    let url = cast.sandbox.site.page("/echo");
    let order = cast.order(json!({ "url": url, "private": true, "post": body, "expect": ["tier=platinum"] }));
    assert_eq!(cast.outcome(home(&cast.requester).prepare(order.parse(&[])?, |_| {}).await?).await?.body(), Some(body));

    let seen = cast.sandbox.relays[0].seen();
    let carried: String = seen.iter().map(|event| event.as_json()).collect();
    assert!(carried.contains("localhost"), "the search finds what is public");
    for secret in ["8841277", "platinum", "$.tier", "/echo"] {
        assert!(!carried.contains(secret), "{secret}");
    }
    let request = seen.iter().find(|event| is_a(event, earnest_protocol::message::MessageType::Request)).unwrap();
    assert!(!request.as_json().contains("POST"));
    Ok(())
}

#[tokio::test]
async fn a_private_post_locks_nothing_for_a_worker_that_would_not_send_it() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let order = cast.order(json!({ "private": true, "post": "member=1", "deadline": 3 }));
    let report = cast.outcome(home(&cast.requester).prepare(order.parse(&[])?, |_| {}).await?).await?;
    assert_eq!((report.state(), spendable(&cast.requester)), (BountyState::Expired, FUNDED));
    Ok(())
}

#[tokio::test]
async fn secret_headers_are_refused_beside_any_body_before_money_is_locked() -> Result<()> {
    let cast = Cast::new().await?;
    for body in ["q=milk", ""] {
        let mut order = cast.order(json!({ "post": body, "private": true, "invite": [cast.worker.public_key()] }));
        order.credentials = "Authorization: Bearer secret".parse()?;
        let refused = cast.post(&order).await.unwrap_err().to_string();
        assert!(refused.contains("body") && home(&cast.requester).bounties(1)?.bounties.is_empty(), "{refused}");
    }
    Ok(())
}

#[tokio::test]
async fn a_photo_is_judged_unless_the_order_says_otherwise() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(cast.judging_by(r#"echo '{"approve":false}'"#)?).await?;
    for (judged, state) in [(None, BountyState::Rejected), (Some(false), BountyState::Approved)] {
        let order = cast.order(json!({ "url": null, "photo": "The harbour", "judged": judged }));
        let mut hired = cast.hire(home(&cast.requester).prepare(order.parse(&[])?, |_| {}).await?).await?;
        hired.assignment.submit(files([cast.photo()])).await?;
        assert_eq!(hired.outcome().await?.0.state(), state);
    }
    Ok(())
}

#[tokio::test]
async fn a_paid_photo_stays_accepted_under_another_trust_list_until_it_is_forgotten() -> Result<()> {
    let cast = Cast::new().await?;
    let _oracle = cast.oracle.start_oracle(Sandbox::oracle_options(0)).await?;
    let mut hired = cast.hire(cast.ask_for_a_photo()).await?;
    let id = hired.following.id();
    assert_eq!(home(&cast.requester).forget_bounty(id).await.unwrap_err().code, ErrorCode::NotSettled);
    hired.assignment.submit(files([cast.photo()])).await?;
    let first = hired.outcome().await?.0;

    let other_cameras: TrustList = earnest_sandbox::Camera::new()?.trust_list()?;
    let requester = cast.reopen("requester", Settings { trust_list: other_cameras, ..cast.sandbox.settings() })?;
    let again = later(&requester, 10 * 365 * 86_400).report(id).await?;
    assert!(again.proven().is_some() && first.answer.versions[0].checked_at.is_some());
    assert_eq!(again.answer.versions[0].checked_at, first.answer.versions[0].checked_at);

    home(&requester).forget_bounty(id).await?;
    let count =
        "SELECT (SELECT count(*) FROM queries) + (SELECT count(*) FROM blobs) + (SELECT count(*) FROM findings)";
    assert_eq!(cast.database("requester")?.query_row(count, [], |row| row.get::<_, u64>(0))?, 0);
    Ok(())
}
