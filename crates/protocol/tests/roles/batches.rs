//! A batch between the role machines: its terms, and how its escrow is split.

use earnest_evidence::Target;
use earnest_protocol::escrow::EscrowFaultCode;
use earnest_protocol::message::{Direct, Return, room_for_urls};
use earnest_protocol::message::{EscrowType, MAX_PAGES, MessageType, PageOutcome, PageReport, Part, Visibility};
use earnest_protocol::oracle::{self, OracleStatus, SessionEnd};
use earnest_protocol::requester::{self, Ask, BatchOfPages, Ending, Page, Requester};
use earnest_protocol::worker::{self, WorkerStatus};
use earnest_protocol::{Amount, Ignored, Input, Machine, Party as _, RETAIN, Reason, START_WITHIN, Standing};
use rand::{SeedableRng, rngs::StdRng};
use url::Url;

use crate::market::{Conduct, Effort, Market};
use crate::world::*;

fn urls(pages: usize) -> Vec<Url> {
    (0..pages).map(|page| format!("https://shop{}.test/{page}", page % 2).parse().unwrap()).collect()
}

fn batch_of(urls: Vec<Url>, bid_for_a_page: u64) -> Ask {
    let bid = (urls.len() as u64 * bid_for_a_page).into();
    let first = Page::public(Target::get(urls[0].clone()).unwrap(), Vec::new());
    let page = Page { batch: Some(BatchOfPages { urls, avoided: Vec::new(), rest_of: None }), ..first };
    Ask { wanted: page.into(), bid, max_oracle_fee: bid, escrow_type: EscrowType::P2pkQuorum, ..ask() }
}

/// A batch at 2 sats a page whose Oracle has accepted, and whose Worker has checked the escrow and begun.
pub fn under_way(pages: usize) -> Market {
    let mut market = Market::open(EscrowType::P2pkQuorum, 1, &[Conduct::Approves], batch_of(urls(pages), 2), 1);
    market.efforts = vec![Effort::Freezes];
    market.run();
    market.workers[0].finish(worker::Outcome::Inspected(all_unspent(&market.proofs)));
    let selection = market.workers[0].query.machine.hired().unwrap().sealed.event.id;
    market.oracles[0].finish(oracle::Outcome::Witnessing { caller: worker_keys().public_key(), selection });
    market
}

impl Market {
    pub fn end_of_session(&mut self, end: SessionEnd) -> Result<(), Ignored> {
        let selection = self.workers[0].query.machine.hired().unwrap().sealed.event.id;
        self.oracles[0].step(Input::Outcome(oracle::Outcome::Session { selection, end }))
    }

    /// Has the Oracle store proofs of these pages and failures of those.
    pub fn report(&mut self, proven: impl IntoIterator<Item = usize>, failed: &[usize]) -> Result<(), Ignored> {
        let proof = |page| PageReport { page, status: None, outcome: PageOutcome::Proof(b"a presentation".to_vec()) };
        let failure = |page: &_| PageReport {
            page: *page,
            status: None,
            outcome: PageOutcome::Failure(Reason::SiteUnreachable.into()),
        };
        let reports = Vec::from_iter(proven.into_iter().map(proof).chain(failed.iter().map(failure)));
        let (part, _) = Part::seal(&reports, oracle_policy().endpoint, &mut StdRng::seed_from_u64(1));
        self.end_of_session(SessionEnd::Reported(part))
    }

    /// The amounts of the proofs that the Worker can spend, and of those that the Requester has taken back.
    fn shares(&self) -> [Vec<u64>; 2] {
        let claim = self.workers[0].query.machine.claim();
        let pay = claim.map(|(escrow, unlock, _)| unlock.part_of(escrow.token()));
        assert_eq!(pay.is_some(), self.worker_can_spend());
        if let Some((pay, rest)) = pay.zip(self.taken_back.first()) {
            assert!(pay.digests().iter().all(|digest| !rest.digests().contains(digest)));
        }
        [pay, self.taken_back.first()].map(|token| token.map(|token| token.amounts()).unwrap_or_default())
    }
}

fn net(amounts: &[u64]) -> u64 {
    amounts.iter().sum::<u64>() - amounts.len().div_ceil(10) as u64
}

#[test]
fn invariant_24_invariant_26_each_count_of_proven_pages_splits_the_whole_escrow_and_no_proof_goes_both_ways() {
    let begun = under_way(9);
    for proven in 0..=9 {
        let mut market = begun.clone();
        market.report(0..proven, &Vec::from_iter((proven..9).take(1))).unwrap();
        market.end_of_session(SessionEnd::BatchOver).unwrap();
        let [pay, rest] = market.run().shares();
        let paid = Amount::from(2 * proven as u64);
        assert_eq!(Amount::from(net(&pay)), paid);
        assert_eq!(pay.iter().chain(&rest).sum::<u64>(), 19);
        assert_eq!(market.ending(), Some(Ending::Approved { paid }));
        assert_eq!(market.oracles[0].status(), OracleStatus::Approved { amount: paid });
        assert_eq!(market.requester.query.machine.standing(), Standing::Approved);
    }
}

#[test]
fn invariant_26_however_a_batch_ends_its_stored_pages_are_paid_and_none_is_counted_twice() {
    let mut begun = under_way(9);
    begun.report(0..3, &[3]).unwrap();
    for repeated in [2, 3, 9] {
        assert_eq!(begun.report([4, repeated], &[]), Err(Ignored::Untimely));
    }
    let endings: [fn(&mut Market); 4] = [
        |market| _ = market.run().wait(START_WITHIN),
        |market| _ = market.wait(TIME_ALLOWED + 61),
        |market| market.end_of_session(SessionEnd::Dropped(Reason::Stalled.into())).unwrap(),
        |market| {
            market.workers[0].finish(worker::Outcome::CannotProve(Reason::NotaryUnreachable.into()));
            assert_eq!(market.run().ending(), None, "sessions may still hold pages");
            market.wait(START_WITHIN);
        },
    ];
    for end in endings {
        let mut market = begun.clone();
        end(&mut market);
        assert_eq!(net(&market.run().shares()[0]), 6);
        assert_eq!(market.report([5], &[]), Err(Ignored::Untimely));
    }
}

#[test]
fn a_batch_with_nothing_to_report_is_returned_whole() {
    let mut market = under_way(9);
    let [pay, rest] = market.run().wait(START_WITHIN).run().shares();
    assert_eq!((pay.len(), net(&rest)), (0, 18));
    assert!(matches!(market.ending(), Some(Ending::WorkerDropped { .. })));
    assert_eq!(market.workers[0].status(), WorkerStatus::Unpaid { reason: Reason::Stalled });
}

#[test]
fn invariant_15_a_rest_that_is_never_returned_is_refunded_at_the_locktime_and_a_share_only_a_week_later() {
    for (is_return_lost, refund_at) in [(true, LOCKTIME + 60), (false, LOCKTIME + RETAIN)] {
        let mut market = under_way(9);
        market.report(0..4, &[]).unwrap();
        market.end_of_session(SessionEnd::BatchOver).unwrap();
        let requester = market.requester.query.machine.keys();
        market.run_with(|event| {
            (!is_return_lost || !is_a(&event, MessageType::Direct) || !is_for(&event, &requester)).then_some(event)
        });
        let funded = market.requester.query.machine.funded().unwrap();
        assert_eq!(funded.due_back().to_u64(), if is_return_lost { 10 } else { 0 });
        market.requester.wait_until(refund_at - 1);
        assert_eq!(market.requester.tasks(), []);
        market.requester.wait_until(refund_at);
        assert_eq!(market.requester.tasks(), [requester::Task::Refund]);
    }
}

#[test]
fn invariant_07_a_share_that_is_not_signed_for_its_proofs_is_not_taken() {
    let mut market = under_way(9);
    market.report(0..4, &[]).unwrap();
    market.end_of_session(SessionEnd::BatchOver).unwrap();
    let sent = market.oracles[0].send_all();
    let oracle = market.oracles[0].party.keys.clone();
    let release = sent.iter().find(|event| is_a(event, MessageType::Direct) && is_for(event, &worker_keys())).unwrap();
    for proofs in [serde_json::json!([]), serde_json::json!([1, 2]), serde_json::json!([0, 99])] {
        let other = crate::market::altered(release, &oracle, &worker_keys(), |message| message["proofs"] = proofs);
        assert!(market.workers[0].hear(&other).is_err());
    }

    // A return of the whole escrow does not go with a verdict that pays for some of it.
    let notice = of_type(&sent, MessageType::Verdict);
    let whole = Return { notice, release: Direct::Signatures { signatures: Vec::new() }, fee_signatures: Vec::new() };
    let requester = &market.requester.query.machine;
    let env = &mut market.oracles[0].party.env();
    let whole = Direct::Return(whole.into()).sign(requester.id(), requester.request().author(), env).unwrap();
    assert!(market.requester.hear(&whole).is_err());
}

#[test]
fn invariant_04_an_escrow_that_cannot_be_split_is_neither_worked_for_nor_accepted() {
    let mut world = World::chosen(batch_of(urls(50), 2), 1);
    let selection = world.fund();
    world.check(&selection, &world.report());
    let reason = Reason::from(EscrowFaultCode::NotDivisible);
    assert_eq!(world.worker.status(), WorkerStatus::Unpaid { reason });
    assert!(matches!(world.oracle.status(), OracleStatus::Refused { .. }));
}

#[test]
fn terms_under_which_an_escrow_cannot_be_split_safely_are_refused() {
    let usual = || batch_of(urls(4), 2);
    let two = vec![oracle_keys().public_key(), keys(30).public_key()];
    for (ask, why) in [
        (Ask { escrow_type: EscrowType::Htlc, ..usual() }, "a quorum or an htlc"),
        (Ask { oracles: two, quorum: 2, ..usual() }, "a quorum or an htlc"),
        (Ask { tries: 2, ..usual() }, "further tries"),
        (Ask { ai_check: true, ..usual() }, "a judge"),
        (Ask { visibility: Visibility::Public, ..usual() }, "is public"),
        (Ask { bid: 9.into(), ..usual() }, "whole number"),
        (batch_of(urls(MAX_PAGES + 1), 2), "more than 200"),
    ] {
        let error = Requester::open(ask, &mut Party::new(keys(10), 1).env()).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_workers_least_price_is_for_the_whole_batch_and_its_price_for_each_page() {
    let quote = |pages, bid, policy: worker::Policy| {
        let request = new_requester(batch_of(urls(pages), bid), 1).send_one();
        assert!(!request.content.contains(".test/"), "the request shows only hosts");
        let WorkerStatus::Quoted { amount } = new_worker(&request, &policy, worker_keys()).ok()?.status() else {
            return None;
        };
        Some(amount.to_u64())
    };
    let at = |price: u64| worker::Policy { price: Some(price.into()), ..worker_policy() };
    assert_eq!(quote(100, 2, worker_policy()), Some(200));
    assert_eq!(quote(5, 1, worker_policy()), Some(5));
    assert_eq!(quote(2, 2, worker_policy()), None);
    assert_eq!(quote(100, 9, at(3)), Some(300));
    assert_eq!(quote(2, 9, at(1)), Some(6));
    assert_eq!(quote(100, 2, worker::Policy { least_page_price: 3.into(), ..worker_policy() }), None);
    let denying = || worker::Policy { denied_domains: vec!["shop0.test".into()], ..worker_policy() };
    assert_eq!([quote(10, 2, denying()), quote(11, 2, denying())], [Some(20), None]);
}

#[test]
fn invariant_19_a_batch_that_fills_its_room_fits_into_a_selection() {
    for bid_for_a_page in [1, 2, 37, 255, 800] {
        let room = room_for_urls(10 * bid_for_a_page);
        let url = |page| format!("https://shop.test/{page}{}", "x".repeat(room / 10 - 22)).parse().unwrap();
        let ask = batch_of((0..10).map(url).collect(), bid_for_a_page);
        let mut market = Market::open(EscrowType::P2pkQuorum, 1, &[Conduct::Approves], ask, 1);
        market.efforts = vec![Effort::Freezes];
        assert!(matches!(market.run().oracles[0].status(), OracleStatus::Accepted { .. }), "{bid_for_a_page}");
    }
}
