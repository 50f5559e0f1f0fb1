//! Several Oracles on a real mint.

use anyhow::Result;
use earnest_evidence::{Condition, Target};
use earnest_node::{Node, OracleOptions, RunningOracle, WorkerOptions};
use earnest_protocol::frost::{self, Group};
use earnest_protocol::message::{EscrowType, MessageType, Visibility};
use earnest_protocol::requester::{Ask, Ending, Page, RequesterStatus, Vote};
use earnest_protocol::{START_WITHIN, oracle, worker};
use earnest_sandbox::{MintConfig, RelayFault, Sandbox, Site, skip_ahead};
use futures_util::future::try_join_all;
use nostr::PublicKey;

use crate::cast::*;

const QUORUMS: [EscrowType; 2] = [EscrowType::P2pkQuorum, EscrowType::P2pkFrost];

/// The cast's Oracle is the first of three, which are also a group of 2 in 3.
pub struct Bench {
    pub cast: Cast,
    nodes: Vec<Node>,
    pub oracles: Vec<RunningOracle>,
    worker: Option<earnest_node::Service<worker::WorkerStatus>>,
}

impl Bench {
    pub async fn of(cast: Cast) -> Result<Self> {
        let mut bench = Self::without_a_worker(cast, Sandbox::oracle_options(FEE_PPM)).await?;
        bench.start_worker().await?;
        Ok(bench)
    }

    pub async fn without_a_worker(cast: Cast, options: OracleOptions) -> Result<Self> {
        let mut nodes = vec![cast.oracle.clone()];
        for name in ["second", "third"] {
            nodes.push(cast.sandbox.node(name, 0, cast.oracle.settings().clone()).await?);
        }
        let keys: Vec<_> = nodes.iter().map(Node::public_key).collect();
        let group = Group::new(&keys, 2, "test")?;
        let oracles = try_join_all(nodes.iter().map(|node| node.start_oracle(options.clone()))).await?;
        let joined =
            eventually(try_join_all(nodes.iter().map(|node| node.join_group(group.clone(), |_| true)))).await??;
        assert!(joined.iter().all(|membership| matches!(membership.status, frost::CeremonyStatus::Ready { .. })));
        Ok(Self { worker: None, cast, nodes, oracles })
    }

    pub async fn start_worker(&mut self) -> Result<()> {
        self.worker = Some(self.cast.worker.start_worker(WorkerOptions::trusting(self.keys())).await?);
        Ok(())
    }

    pub fn keys(&self) -> Vec<PublicKey> {
        self.nodes.iter().map(Node::public_key).collect()
    }

    fn ask(&self, escrow_type: EscrowType, ask: Ask) -> Ask {
        match escrow_type {
            EscrowType::Htlc => ask,
            _ => Ask { oracles: self.keys(), quorum: 2, escrow_type, ..ask },
        }
    }

    /// The Requester, the Worker, and then the three Oracles.
    pub async fn ledger(&self) -> Result<[u64; 5]> {
        self.ledger_besides(0).await
    }

    pub async fn ledger_besides(&self, locked: u64) -> Result<[u64; 5]> {
        let (Cast { requester, worker, .. }, oracles) = (&self.cast, &self.nodes);
        self.cast.ledger_besides(locked, [requester, worker, &oracles[0], &oracles[1], &oracles[2]]).await
    }

    pub async fn pay(&mut self) -> Result<worker::WorkerStatus> {
        until(self.worker.as_mut().unwrap(), |status| {
            matches!(status, worker::WorkerStatus::Paid { .. } | worker::WorkerStatus::Unpaid { .. })
        })
        .await
    }
}

fn paid() -> worker::WorkerStatus {
    worker::WorkerStatus::Paid { amount: 100.into() }
}

#[tokio::test]
async fn invariant_03_the_worker_nets_its_quote_under_any_escrow_type_and_mint_fee() -> Result<()> {
    for fee_ppk in [0, 100, 1000, 2500] {
        let mut bench = Bench::of(Cast::with(MintConfig { fee_ppk, ..MintConfig::default() }, |_| {}).await?).await?;
        for escrow_type in [EscrowType::Htlc, QUORUMS[0], QUORUMS[1]] {
            let report = bench.cast.outcome(bench.ask(escrow_type, bench.cast.ask("/price"))).await?;
            assert_eq!((report.body(), report.refund_at, report.answer.differs()), (Some(Site::PRICE), None, false));
            assert_eq!(bench.pay().await?, paid(), "{escrow_type} at {fee_ppk} ppk");
            let notaries: std::collections::HashSet<_> = report
                .answer
                .versions
                .iter()
                .map(|version| version.found.web.as_ref().unwrap().notary_key.unwrap().to_string())
                .collect();
            assert_eq!(notaries.len(), report.votes.len(), "each Oracle judged a session of its own");
        }
        let [_, pay, fees @ ..] = bench.ledger().await?;
        assert!(pay == 300 && fees[0] >= 9 && fees[1] >= 6 && fees[2] >= 6, "{fees:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_quorum_agrees_on_the_values_of_a_page_with_a_clock_and_names_the_cause_of_a_failure() -> Result<()> {
    let mut bench = Bench::of(Cast::new().await?).await?;
    let ask = |url, conditions| {
        let page = Page::public(Target::get(url).unwrap(), conditions);
        bench.ask(QUORUMS[0], bench.cast.ask_for(page.into()))
    };
    let site = &bench.cast.sandbox.site;
    let picked = ask(site.page("/shop"), vec![Condition::from_pick("title=css:h1")?]);
    let failing = Ask { tries: 1, ..ask(site.page_at("alert", "/"), Vec::new()) };

    let report = bench.cast.outcome(picked).await?;
    assert_eq!(bench.pay().await?, paid());
    assert_eq!(report.proven().unwrap().web.as_ref().unwrap().values["title"], Site::HEADLINE);
    assert_eq!((report.answer.differs(), report.body()), (false, None));

    let (_, detail) = crate::pages::cause(&bench.cast.outcome(failing).await?);
    assert!(detail.contains("handshake_failure"), "{detail}");
    Ok(())
}

#[tokio::test]
async fn presentations_that_differ_are_told_of_and_give_an_answer_only_if_t_agree() -> Result<()> {
    let mut bench = Bench::of(Cast::new().await?).await?;
    for (path, agreed) in [("/visit/2", Some("later")), ("/visit/100", None)] {
        let page = Page::public(Target::get(bench.cast.sandbox.site.page(path))?, Vec::new());
        let ask = Ask { visibility: Visibility::Public, ..bench.cast.ask_for(page.into()) };
        let report = bench.cast.outcome(bench.ask(QUORUMS[0], ask)).await?;
        assert_eq!(bench.pay().await?, paid());
        assert_eq!((report.answer.differs(), report.answer.is_accepted(), report.body()), (true, true, agreed));

        let audited = eventually(async {
            loop {
                match home(&bench.cast.worker).audit(report.query_id, &[]).await {
                    Ok(audited) if audited.answer.evidence.len() == 3 => break audited.answer,
                    _ => tokio::task::yield_now().await,
                }
            }
        });
        assert_eq!(audited.await?.agreed.body.text.as_deref(), agreed);
    }
    Ok(())
}

#[tokio::test]
async fn an_oracle_that_cannot_witness_the_site_is_outvoted() -> Result<()> {
    let mut bench = Bench::of(Cast::new().await?).await?;
    bench.oracles.pop();
    // Without the site's root certificate.
    let blind = Node::open(
        &bench.cast.sandbox.path("third"),
        earnest_net::Net::new(earnest_net::Network::Loopback),
        bench.cast.sandbox.settings(),
    )?;
    let mut third = blind.start_oracle(Sandbox::oracle_options(FEE_PPM)).await?;
    for escrow_type in QUORUMS {
        let report = bench.cast.outcome(bench.ask(escrow_type, bench.cast.ask("/large/100000"))).await?;
        assert!(report.body() == Some(&Site::large(100_000)) && bench.pay().await? == paid());
        // Its return is one of the two that it would take, so it comes to nothing.
        skip_ahead(START_WITHIN).await;
        let dropped = oracle::OracleStatus::Dropped { reason: "bad_certificate".into() };
        until(&mut third.service, |status| *status == dropped).await?;
        assert_eq!(bench.cast.requester.report(report.query_id).await?.paid(), 100.into());
    }
    assert_eq!(bench.ledger().await?[1], 200);
    Ok(())
}

#[tokio::test]
async fn a_photo_reaches_each_oracle_by_itself_so_the_first_may_be_dead() -> Result<()> {
    let mut bench = Bench::of(Cast::new().await?).await?;
    let (cast, keys) = (&bench.cast, bench.keys());
    let mut following = cast.requester.ask(bench.ask(QUORUMS[0], cast.ask_for_a_photo()))?;
    while eventually(following.next()).await? != (RequesterStatus::Committed { fee: 9.into(), oracles: 3 }) {}
    bench.oracles.remove(0);

    let mut hired = cast.hire_for(following, keys.clone()).await?;
    let evidence = files([cast.photo()]);
    hired.assignment.submit(evidence.clone()).await?;
    let (report, status) = hired.outcome().await?;
    assert!(
        status == paid() && report.proven().unwrap().evidence == evidence && report.votes[&keys[0]] == Vote::Silent
    );
    assert_eq!(report.ending(), Some(&Ending::Approved { paid: 100.into() }));
    Ok(())
}

#[tokio::test]
async fn invariant_15_the_escrow_and_the_fee_of_an_oracle_that_died_come_back() -> Result<()> {
    for escrow_type in QUORUMS {
        let mut bench = Bench::of(Cast::brief().await?).await?;
        let (cast, keys) = (&bench.cast, bench.keys());
        let mut following =
            cast.requester.ask(Ask { time_allowed: 6, ..bench.ask(escrow_type, cast.ask_for_a_photo()) })?;
        while eventually(following.next()).await? != (RequesterStatus::Committed { fee: 9.into(), oracles: 3 }) {}
        bench.oracles.remove(0);
        assert_eq!(cast.refund(cast.hire_for(following, keys).await?.following.id()).await?, 104);
        assert_eq!(bench.ledger().await?[1..], [0, 0, 3, 3]);
    }
    Ok(())
}

#[tokio::test]
async fn invariant_12_a_quorum_or_a_group_releases_over_http_when_relays_drop_every_direct_message() -> Result<()> {
    let mut bench =
        Bench::of(Cast::with(MintConfig::default(), |settings| settings.timing.release_wait = 1).await?).await?;
    for relay in &bench.cast.sandbox.relays {
        relay.set_rule(|event| if is_a(event, MessageType::Direct) { RelayFault::Swallow } else { RelayFault::None });
    }
    for escrow_type in QUORUMS {
        bench.cast.outcome(bench.ask(escrow_type, bench.cast.ask("/price"))).await?;
        assert_eq!(bench.pay().await?, paid());
    }
    assert_eq!(bench.ledger().await?[1], 200);
    Ok(())
}

#[tokio::test]
async fn an_oracle_announces_what_it_offers_and_a_group_once_it_is_made_unless_it_is_unlisted() -> Result<()> {
    let bench = Bench::of(Cast::new().await?).await?;
    let (sandbox, options) = (&bench.cast.sandbox, OracleOptions { is_listed: false, ..Sandbox::oracle_options(0) });
    let _unlisted = sandbox.node("unlisted", 0, sandbox.settings()).await?.start_oracle(options).await?;
    let stranger = earnest_app::Home::open(sandbox.home_settings("stranger"))?;
    let announced = eventually(async {
        loop {
            match stranger.oracles().await.unwrap().oracles {
                all if all.len() >= 3
                    && all.iter().all(|oracle| oracle.escrow_types.contains(&EscrowType::P2pkFrost)) =>
                {
                    break all;
                }
                _ => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    });
    let announced = announced.await?;
    assert!(announced.len() == 3 && announced.iter().all(|oracle| bench.keys().contains(&oracle.pubkey)));
    assert!(announced.iter().all(|oracle| oracle.fee_ppm == FEE_PPM && oracle.groups == announced[0].groups));
    Ok(())
}
