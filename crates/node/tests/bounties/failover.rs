//! Going on to another Worker when one fails, for one fee, one charge and few events.

use anyhow::Result;
use earnest_app::{Allowance, Budget};
use earnest_net::relay::{Relays, Transport};
use earnest_node::{Cost, Following, Report};
use earnest_protocol::message::{MessageType, Refusal, RefusalCode};
use earnest_protocol::requester::{Ask, Ending, RequesterStatus};
use earnest_protocol::{BountyId, Inbound, START_WITHIN};
use earnest_sandbox::{Fault, ForwardProxy, MintConfig, RelayFault, Sandbox, Site, skip_ahead};
use earnest_wallet::Kind;
use futures_util::StreamExt;
use itertools::Itertools;
use nostr::{Event, PublicKey};

use crate::cast::*;
use crate::quorums::Bench;
use crate::returns::LOCKS;

fn dropped(reason: &str) -> Ending {
    Ending::WorkerDropped { refusal: Refusal::because(RefusalCode::Dropped, reason) }
}

fn approved() -> Ending {
    Ending::Approved { paid: 100.into() }
}

fn tries(report: &Report) -> Vec<(PublicKey, Ending)> {
    assert!(report.tries.iter().all(|one| one.seconds.is_some()));
    report.tries.iter().map(|one| (one.worker, one.ending.clone().unwrap())).collect()
}

impl Cast {
    /// Has the relays lose the good Worker's quotes, so that another Worker is hired first.
    fn hold_back_quotes(&self) {
        let worker = self.worker.public_key();
        for relay in &self.sandbox.relays {
            relay.set_rule(move |event| match event.pubkey == worker && is_a(event, MessageType::Quote) {
                true => RelayFault::Swallow,
                false => RelayFault::None,
            });
        }
    }

    /// Lets the quote for this bounty that was held back reach the Requester.
    async fn let_quote_through(&self, id: BountyId) -> Result<()> {
        let is_held = |event: &Event| event.pubkey == self.worker.public_key() && is_about(event, id);
        let held = || self.sandbox.relays[0].seen().into_iter().find(is_held);
        until_true(|| held().is_some()).await?;
        let relay = &self.sandbox.relays[0];
        relay.set_rule(|_| RelayFault::None);
        Relays::new(self.sandbox.net()?, Vec::new()).publish(&relay.url, &held().unwrap()).await?;
        self.until_quoted(id, self.worker.public_key()).await
    }

    async fn until_quoted(&self, id: BountyId, worker: PublicKey) -> Result<()> {
        until_true(|| serde_json::json!(self.state_of(id)).to_string().contains(&worker.to_hex())).await
    }

    /// A bounty whose first Worker is dead, with the good one next in line. Gives the dead one's key too.
    async fn with_a_dead_worker(&self, ask: Ask) -> Result<(Following, PublicKey)> {
        self.hold_back_quotes();
        let following = self.requester.ask(ask)?;
        let dead = self.puppet_hired(following.id()).await?;
        self.let_quote_through(following.id()).await?;
        Ok((following, dead.keys.public_key()))
    }

    /// Checks that the good Worker was paid after one other had failed so, and that the Oracle took one fee.
    async fn assert_failed_over(&self, report: &Report, first: (PublicKey, Ending)) -> Result<()> {
        let good = self.worker.public_key();
        assert_eq!(tries(report), [first, (good, approved())]);
        assert_eq!((report.body(), report.worker, report.refund_at), (Some(Site::PRICE), Some(good), None));
        until_true(|| spendable(&self.worker) > 0).await?;
        let [left, pay, fee] = self.ledger().await?;
        assert_eq!([left, pay, fee], [892, 100, 3]);
        let cost = Cost { worker: 100.into(), oracles: 3.into(), mint: 5.into(), total: (FUNDED - left).into() };
        assert_eq!(report.cost, Some(cost));
        Ok(())
    }

    fn locks_made(&self) -> usize {
        let history = self.requester.wallet().history(100).unwrap();
        history.iter().filter(|one| one.kind == Kind::Lock && one.state == earnest_wallet::State::Finalized).count()
    }
}

fn is_about(event: &Event, id: BountyId) -> bool {
    Inbound::new(event.clone()).is_ok_and(|inbound| inbound.bounty_id() == id)
}

#[tokio::test]
async fn a_dead_worker_is_replaced_under_each_lock_for_one_fee() -> Result<()> {
    let mut bench = Bench::of(Cast::new().await?).await?;
    for lock in LOCKS {
        let cast = &bench.cast;
        let before = spendable(&cast.requester);
        let (mut following, dead) = cast.with_a_dead_worker(bench.under(lock, cast.ask("/price"))).await?;
        skip_ahead(START_WITHIN).await;
        let report = eventually(following.outcome(|_| {})).await??;
        assert_eq!(
            tries(&report),
            [(dead, dropped("not_started")), (cast.worker.public_key(), approved())],
            "{lock:?}"
        );
        let cost = report.cost.unwrap();
        let spent = before - spendable(&cast.requester);
        assert_eq!([cost.worker, cost.oracles, cost.total], [100, 3 * lock.1 as u64, spent].map(Into::into));
        assert_eq!((report.body(), bench.pay().await?.is_over()), (Some(Site::PRICE), true));
    }
    // A fee of 3 carries a sat for the mint, which fees that share a swap do not all need.
    assert_eq!(bench.ledger().await?[1..], [400, 15, 7, 7]);
    Ok(())
}

#[tokio::test]
async fn a_worker_that_stalls_in_its_session_is_replaced() -> Result<()> {
    let cast = Cast::new().await?;
    let daemons = cast.daemons().await?;
    cast.hold_back_quotes();
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    let frozen = cast.puppet_hired(following.id()).await?;
    let mut session = frozen.session(&cast, &daemons.oracle.endpoint).await.unwrap();
    assert!(eventually(session.next()).await?.unwrap()?.is_binary());
    cast.let_quote_through(following.id()).await?;

    skip_ahead(START_WITHIN).await;
    let report = eventually(following.outcome(|_| {})).await??;
    let Some(Ending::WorkerDropped { refusal }) = report.tries[0].ending.clone() else { panic!("{:?}", report.tries) };
    assert_eq!(refusal.cause(), "stalled".into());
    cast.assert_failed_over(&report, (frozen.keys.public_key(), Ending::WorkerDropped { refusal })).await
}

#[tokio::test]
async fn a_worker_that_cannot_reach_the_site_is_replaced() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let (network, nowhere) = (ForwardProxy::start().await?, ForwardProxy::down()?);
    network.redirect(cast.sandbox.site.url.authority(), &nowhere.address.to_string());
    let cut_off = cast.sandbox.node("cut off", 0, cast.sandbox.settings()).await?;
    let _cut_off = cast.behind(&network, &cut_off, "cut off")?.start_worker(cast.worker_options()).await?;

    cast.hold_back_quotes();
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    cast.until_accepted(following.id(), cut_off.public_key()).await?;
    cast.let_quote_through(following.id()).await?;
    let report = eventually(following.outcome(|_| {})).await??;
    let Some(Ending::WorkerRefused { refusal }) = report.tries[0].ending.clone() else { panic!("{:?}", report.tries) };
    assert_eq!(refusal.cause(), "site_unreachable".into());
    cast.assert_failed_over(&report, (cut_off.public_key(), Ending::WorkerRefused { refusal })).await
}

#[tokio::test]
async fn no_other_worker_is_tried_once_the_oracle_has_seen_the_sites_answer() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    // The second quote comes while the Oracle waits for the mint.
    cast.sandbox.mint_proxy.fail_once("/checkstate", Fault::Answer(503, String::new()));
    let mut following =
        cast.requester.ask(cast.sandbox.ask(cast.oracle.public_key(), "/order", &["status=paid"])?)?;
    reached(&mut following, |status| matches!(status, RequesterStatus::Selected { .. })).await?;
    let second = cast.puppet_quotes(following.id()).await?;
    cast.until_quoted(following.id(), second.keys.public_key()).await?;

    let report = eventually(following.outcome(|_| {})).await??;
    assert!(matches!(&tries(&report)[..], [(_, Ending::Rejected { .. })]), "{:?}", report.tries);
    assert_eq!((cast.locks_made(), cast.sandbox.site.requests().len()), (1, 1));
    assert_eq!(cast.ledger().await?, [994, 0, 3]);
    Ok(())
}

#[tokio::test]
async fn invariant_16_a_requester_and_its_oracle_stop_between_two_tries_and_go_on() -> Result<()> {
    // After the first lock, one swap takes the return and the next locks the second try.
    for (swap, reaches_the_mint) in [(1, false), (1, true), (2, false), (2, true)] {
        let cast = Cast::new().await?;
        let Daemons { worker: _worker, oracle } = cast.daemons().await?;
        let (following, dead) = cast.with_a_dead_worker(cast.ask("/price")).await?;
        let mut swaps = 0;
        cast.sandbox.mint_proxy.set_rule(move |call| {
            swaps += usize::from(call.path == "/v1/swap");
            match (call.path == "/v1/swap" && swaps == swap, reaches_the_mint) {
                (false, _) => Fault::None,
                (true, false) => Fault::StallRequest,
                (true, true) => Fault::StallReply,
            }
        });
        skip_ahead(START_WITHIN).await;
        eventually(cast.sandbox.mint_proxy.stalled()).await?;
        let (id, address) = (following.id(), oracle.listening_on);
        drop((following, oracle));

        let _oracle = cast.oracle_again(address).await?;
        let requester = cast.reopen("requester", cast.sandbox.settings())?;
        let report = eventually(requester.follow(id).await?.outcome(|_| {})).await??;
        assert_eq!(cast.locks_made(), 2);
        cast.assert_failed_over(&report, (dead, dropped("not_started"))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_oracle_that_is_down_when_the_second_try_begins_takes_it_up() -> Result<()> {
    let cast = Cast::new().await?;
    let Daemons { worker: _worker, oracle } = cast.daemons().await?;
    let (mut following, dead) = cast.with_a_dead_worker(cast.ask("/price")).await?;
    skip_ahead(START_WITHIN).await;
    until_true(|| cast.state_of(following.id()).funding().is_some()).await?;
    let address = oracle.listening_on;
    drop(oracle);
    until_true(|| cast.state_of(following.id()).tries().len() == 2).await?;

    let _oracle = cast.oracle_again(address).await?;
    let report = eventually(following.outcome(|_| {})).await??;
    cast.assert_failed_over(&report, (dead, dropped("not_started"))).await
}

fn allowance(cast: &Cast, sats: u64) -> Allowance {
    let budget = Some(Budget { name: "agent".into(), sats });
    Allowance { budget, oracles: vec![cast.oracle.public_key()], ..Allowance::default() }
}

#[tokio::test]
async fn three_tries_are_one_charge_to_a_budget_that_covers_just_one_bounty() -> Result<()> {
    let cast = Cast::new().await?;
    let _daemons = cast.daemons().await?;
    let (home, allowance) = (home(&cast.requester), allowance(&cast, 115));
    let fields = cast.order(serde_json::json!({ "max_fee": 3 }));
    let post = async || home.post_within(&allowance, &fields, Some("once".into())).await;
    cast.hold_back_quotes();
    let id = post().await?;
    let mut following = cast.requester.follow(id).await?;

    let first = cast.puppet_hired(id).await?.keys.public_key();
    let second = cast.puppet_quotes(id).await?.keys.public_key();
    cast.until_quoted(id, second).await?;
    skip_ahead(START_WITHIN).await;
    cast.until_accepted(id, second).await?;
    // What has come back is not free to spend while a further try may need it.
    assert_eq!((post().await?, home.budget_left(&allowance)?), (id, 0));
    cast.let_quote_through(id).await?;
    skip_ahead(START_WITHIN).await;

    let report = eventually(following.outcome(|_| {})).await??;
    let good = cast.worker.public_key();
    assert_eq!(tries(&report), [(first, dropped("not_started")), (second, dropped("not_started")), (good, approved())]);
    until_true(|| spendable(&cast.worker) > 0).await?;
    assert_eq!((report.cost.unwrap().total, home.budget_left(&allowance)?), (110.into(), 5));
    assert_eq!(cast.ledger().await?, [FUNDED - 110, 100, 3]);
    Ok(())
}

#[tokio::test]
async fn a_further_try_that_would_exceed_the_budget_is_not_made() -> Result<()> {
    let cast = Cast::with(MintConfig { fee_ppk: 0, ..MintConfig::default() }, |_| {}).await?;
    let _daemons = cast.daemons().await?;
    let (home, allowance) = (home(&cast.requester), allowance(&cast, 103));
    cast.hold_back_quotes();
    let id = home.post_within(&allowance, &cast.order(serde_json::json!({ "max_fee": 3 })), None).await?;
    let mut following = cast.requester.follow(id).await?;
    let dead = cast.puppet_hired(id).await?.keys.public_key();
    cast.let_quote_through(id).await?;

    cast.sandbox.mint.rotate(1000, true, None).await?;
    skip_ahead(START_WITHIN).await;
    let report = eventually(following.outcome(|_| {})).await??;
    assert_eq!((tries(&report), cast.locks_made()), (vec![(dead, dropped("not_started"))], 1));
    assert_eq!((home.budget_left(&allowance)?, spendable(&cast.requester)), (100, FUNDED - 3));
    assert_eq!(cast.ledger().await?, [FUNDED - 3, 0, 3]);
    Ok(())
}

#[tokio::test]
async fn relays_carry_two_events_at_most_from_each_party_to_a_page_and_each_expires() -> Result<()> {
    let cast = Cast::new().await?;
    let worker = cast.worker.start_worker(cast.worker_options()).await?;
    let mut daemons = Daemons { worker, oracle: cast.oracle.start_oracle(Sandbox::oracle_options(FEE_PPM)).await? };
    let answered = cast.outcome(cast.ask("/price")).await?.query_id;
    assert_eq!(daemons.pay().await?, Ok(100));
    let rejected = cast.outcome(cast.ask("/status/500")).await?.query_id;
    assert!(daemons.pay().await?.is_err());

    cast.hold_back_quotes();
    let mut following = cast.requester.ask(cast.ask("/price"))?;
    let dead = cast.puppet_reading(following.id(), Some(&daemons.oracle.endpoint)).await?;
    cast.until_accepted(following.id(), dead.keys.public_key()).await?;
    cast.let_quote_through(following.id()).await?;
    skip_ahead(START_WITHIN).await;
    assert_eq!(eventually(following.outcome(|_| {})).await??.tries.len(), 2);
    assert_eq!(daemons.pay().await?, Ok(100));

    for (id, parties) in [(answered, 3), (rejected, 3), (following.id(), 4)] {
        let seen = cast.sandbox.relays.iter().flat_map(|relay| relay.seen()).filter(|event| is_about(event, id));
        let by_author = seen.unique_by(|event| event.id).into_group_map_by(|event| event.pubkey);
        assert_eq!(by_author.len(), parties);
        for events in by_author.values() {
            assert!(events.len() <= 2, "{:?}", Vec::from_iter(events.iter().map(MessageType::of)));
            assert!(events.iter().all(|event| event.tags.expiration().is_some_and(|time| *time > event.created_at)));
        }
    }
    assert_eq!(cast.ledger().await?[1], 200);
    Ok(())
}
