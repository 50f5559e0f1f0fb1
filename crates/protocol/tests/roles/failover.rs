//! Further tries after one that has failed, and what the tries show of their Workers.

use earnest_protocol::message::{EscrowType, MessageType};
use earnest_protocol::oracle::Release;
use earnest_protocol::requester::{self, Ask, Ending, RequesterStatus};
use earnest_protocol::{Conduct as Shown, Ignored, Input, Machine, Mark, Reason, START_WITHIN, Unlock, worker};
use serde_json::json;

use crate::market::Conduct::*;
use crate::market::Effort::*;
use crate::market::*;
use crate::world::*;

/// Three tries before two of three Oracles, or the one of an `htlc`.
pub fn three_tries(escrow_type: EscrowType, conduct: Conduct, efforts: &[Effort], base: Ask) -> Market {
    let oracles = if escrow_type == EscrowType::Htlc { 1 } else { 3 };
    Market::open(escrow_type, 2, &vec![conduct; oracles], Ask { tries: 3, ..base }, 1).with_workers(efforts)
}

pub fn with_one_oracle(conduct: Conduct, efforts: &[Effort]) -> Market {
    three_tries(EscrowType::Htlc, conduct, efforts, ask())
}

/// The places of the Workers that were hired, in order.
fn hired(market: &Market) -> Vec<usize> {
    let place = |key| market.workers.iter().position(|worker| worker.party.keys.public_key() == key).unwrap();
    market.requester.query.machine.tries().iter().map(|one| place(one.selection().worker())).collect()
}

/// What the marks say of each Worker.
fn shown(market: &Market, marks: Vec<Mark>) -> Vec<Option<Shown>> {
    let of = |key| marks.iter().find(|mark| mark.worker == key).map(|mark| mark.conduct);
    market.workers.iter().map(|worker| of(worker.party.keys.public_key())).collect()
}

#[test]
fn invariant_25_three_tries_pay_one_worker_and_each_oracle_one_fee() {
    for escrow_type in ESCROW_TYPES {
        let efforts = [Freezes, GivesUp(Reason::SiteUnreachable), Delivers, Delivers];
        let mut market = three_tries(escrow_type, Approves, &efforts, ask());
        assert_eq!(market.run().wait(START_WITHIN).run().ending(), Some(Ending::Approved { paid: 70.into() }));
        market.efforts.fill(Delivers);
        assert_eq!(market.run().wait(60).run().paid_workers(), [2], "{escrow_type}");
        assert_eq!(market.taken_back, [0, 1].map(|place| market.locked[place].escrow.clone()));
        assert_eq!(Vec::from_iter(market.locked.iter().map(|tokens| tokens.fees.len())), [market.oracles.len(), 0, 0]);
        market.banked.sort_unstable();
        assert_eq!(market.banked, Vec::from_iter(0..market.oracles.len()));
        let seconds = market.requester.query.machine.tries().into_iter().map(|one| one.seconds());
        assert_eq!(Vec::from_iter(seconds), [Some(START_WITHIN), Some(0), Some(0)]);
    }
}

#[test]
fn invariant_25_no_further_try_begins_until_the_mint_has_given_the_escrow_back() {
    let mut market = with_one_oracle(Approves, &[Freezes, Delivers]);
    market.run().is_mint_slow = true;
    assert_eq!(market.wait(START_WITHIN).run().wait(60).run().requester.tasks(), [requester::Task::Reclaim]);

    for unspent in [0, 49] {
        let mut requester = market.requester.clone();
        requester.finish(requester::Outcome::Returned { try_number: 1, escrow: unspent.into(), fees: 0.into() });
        assert!(!requester.query.machine.may_lock_more());
    }

    market.is_mint_slow = false;
    assert_eq!(market.run().paid_workers(), [1]);
}

#[test]
fn invariant_25_what_another_process_reports_of_an_earlier_try_changes_nothing() {
    let mut market = with_one_oracle(Approves, &[Freezes, Freezes, Delivers]);
    market.run().wait(START_WITHIN).run().is_mint_slow = true;
    market.wait(START_WITHIN).run();
    let returned = |try_number| requester::Outcome::Returned { try_number, escrow: 60.into(), fees: 0.into() };
    assert_eq!(market.requester.step(Input::Outcome(returned(1))), Err(Ignored::Untimely));

    market.requester.finish(returned(2));
    assert!(market.requester.tasks().contains(&requester::Task::AwaitBetterQuote));
    market.requester.finish(requester::Outcome::Waited);
    assert_eq!(market.requester.tasks(), [requester::Task::Fund]);
    let not_funded = requester::Outcome::NotFunded { try_number: 2, why: "it is over".into() };
    for stale in [funded(market.locked[0].clone()), not_funded, returned(2)] {
        assert_eq!(market.requester.step(Input::Outcome(stale)), Err(Ignored::Untimely));
    }
}

#[test]
fn invariant_06_nothing_of_the_first_try_counts_in_the_second() {
    for escrow_type in ESCROW_TYPES {
        let mut market = three_tries(escrow_type, Rejects, &[Delivers, Freezes], ask_with_outside_notary());
        assert_eq!(hired(market.run()), [0, 1]);
        let requester = market.requester.query.machine.clone();
        let second = &requester.funded().unwrap().sealed().unwrap().event;
        for event in market.sent.iter().take_while(|event| *event != second) {
            market.requester.hear(event).ok();
        }
        assert!(market.requester.query.machine == requester, "{escrow_type}");

        let returns = market.sent.iter().filter_map(|event| opened(event, &requester.keys()));
        let parts = Vec::from_iter(returns.filter(|one| one["type"] == "return").map(|one| one["release"].clone()));
        let unlock = match escrow_type {
            EscrowType::Htlc => json!({ "preimage": parts[0]["preimage"] }),
            EscrowType::P2pkQuorum => json!({ "signatures": [parts[0]["signatures"], parts[1]["signatures"]] }),
            EscrowType::P2pkFrost => continue,
        };
        let unlock: Unlock = serde_json::from_value(unlock).unwrap();
        let opens = |place: usize| {
            let own_keys = requester.return_secrets(requester.tries()[place].selection());
            market.opens(&market.locked[place].escrow, &unlock, &own_keys)
        };
        assert_eq!([0, 1].map(opens), [true, false], "{escrow_type}");
    }
}

#[test]
fn no_other_worker_is_tried_once_an_oracle_has_witnessed_the_sites_answer() {
    for conduct in [SeesItFail, Rejects] {
        for escrow_type in ESCROW_TYPES {
            let mut market = three_tries(escrow_type, conduct, &[Delivers, Delivers], ask());
            assert!(matches!(market.run().ending(), Some(Ending::Rejected { .. })));
            assert_eq!(hired(&market), [0]);
        }
    }
}

#[test]
fn each_worker_is_tried_once_and_no_more_are_than_the_request_allows() {
    for (workers, tried) in [(2, 2), (5, 3)] {
        let mut market = with_one_oracle(Approves, &vec![GivesUp(Reason::Busy); workers]);
        for quote in market.run().sent.clone().iter().filter(|event| is_a(event, MessageType::Quote)) {
            assert!(market.requester.hear(quote).is_err());
        }
        assert!(matches!(
            market.wait(earnest_protocol::QUOTE_WITHIN).run().ending(),
            Some(Ending::WorkerRefused { .. })
        ));
        assert_eq!((hired(&market), market.taken_back.len()), (Vec::from_iter(0..tried), tried));
    }
}

#[test]
fn a_quote_that_comes_after_the_first_try_has_failed_is_still_taken() {
    let mut market = with_one_oracle(Approves, &[GivesUp(Reason::Busy)]);
    assert!(matches!(market.run().wait(2).requester.status(), RequesterStatus::Retrying { .. }));
    let policy = worker::Policy { oracles: public(&members(1)), ..worker_policy() };
    market.workers.push(new_worker(&market.sent[0], &policy, keys(21)).unwrap());
    market.efforts.push(Delivers);

    let mut cancelled = market.clone();
    assert_eq!(market.run().paid_workers(), [1]);
    cancelled.requester.finish(requester::Outcome::Cancel);
    assert!(cancelled.run().ending().is_some() && cancelled.locked.len() == 1);
}

#[test]
fn a_further_try_that_cannot_be_funded_leaves_the_ending_of_the_one_before() {
    let mut market = with_one_oracle(Approves, &[Freezes, Delivers]);
    market.run().is_mint_slow = true;
    market.wait(START_WITHIN).run();
    market.requester.finish(requester::Outcome::Returned { try_number: 1, escrow: 50.into(), fees: 0.into() });
    market.run().requester.finish(requester::Outcome::NotFunded { try_number: 2, why: "no money".into() });
    let status = market.requester.status();
    assert!(
        matches!(status, RequesterStatus::Ended { ending: Ending::WorkerDropped { .. }, refunded } if refunded == Some(50.into()))
    );
}

#[test]
fn a_further_try_goes_on_without_a_dead_oracle_whose_fee_is_refunded_after_the_locktime() {
    let mut market = three_tries(EscrowType::P2pkQuorum, Approves, &[Freezes, Freezes], ask());
    market.until_the_lock().conduct[2] = Dead;
    market.run().wait(START_WITHIN).run().wait(START_WITHIN).run();
    let last = market.requester.query.machine.funded().unwrap();
    assert_eq!((hired(&market), last.selection().commitments.len(), last.due_back()), (vec![0, 1], 2, 3.into()));

    assert_eq!(market.wait(TIME_ALLOWED + 900 + 60).requester.tasks(), [requester::Task::Refund]);
    assert_eq!(market.requester.query.machine.funded().unwrap().tokens().fees, market.locked[0].fees);
}

#[test]
fn invariant_13_the_worker_of_an_earlier_try_is_told_that_there_is_no_release() {
    let mut market = with_one_oracle(Approves, &[Freezes, Delivers, Delivers]);
    market.run().wait(START_WITHIN).run();
    let [first, second, unhired] = [0, 1, 2]
        .map(|place| market.oracles[0].query.machine.release_for(market.workers[place].party.keys.public_key()));
    assert!(matches!((first, second, unhired), (Release::Gone, Release::Ready(_), Release::NotTheWorker)));
}

#[test]
fn a_worker_is_marked_only_for_what_was_its_own_doing() {
    let (delivered, failed) = (Some(Shown::Delivered), Some(Shown::Failed));
    let no_site = || GivesUp(Reason::SiteUnreachable);
    for (conduct, efforts, base, by_the_requester, by_the_oracle) in [
        (Approves, [Freezes, Delivers], ask(), [failed, delivered], [failed, delivered]),
        // Only the Requester concludes from the second Worker's success that the site was not at fault.
        (Approves, [no_site(), Delivers], ask(), [failed, delivered], [None, delivered]),
        (Approves, [no_site(), no_site()], ask(), [None, None], [None, None]),
        (SeesItFail, [Delivers, Delivers], ask(), [None, None], [None, None]),
        (Rejects, [Delivers, Delivers], ask(), [None, None], [None, None]),
        (Rejects, [Delivers, Delivers], ask_with_outside_notary(), [failed, failed], [failed, failed]),
    ] {
        let mut market = three_tries(EscrowType::Htlc, conduct, &efforts, base);
        market.run().wait(START_WITHIN).run();
        // The marks outlast the secrets.
        for wait in [0, 2 * earnest_protocol::RETAIN] {
            market.wait(wait);
            assert_eq!(shown(&market, market.requester.query.machine.marks()), by_the_requester, "{efforts:?}");
            assert_eq!(shown(&market, market.oracles[0].query.machine.marks()), by_the_oracle, "{efforts:?}");
        }
    }

    let mut market = with_one_oracle(Approves, &[Delivers]);
    market.until_the_lock().conduct[0] = Dead;
    assert_eq!(market.run().wait(TIME_ALLOWED + 61).wait(12).ending(), Some(Ending::NoAcceptance));
    assert_eq!(market.requester.query.machine.marks(), []);
}

#[test]
fn a_worker_cannot_escape_being_dropped_by_a_result_of_its_own_for_a_witnessed_page() {
    let mut market = with_one_oracle(Approves, &[Freezes, Delivers]);
    let cheat = &mut market.run().workers[0];
    let machine = &cheat.query.machine;
    let result =
        presentation().seal(machine.request(), &machine.hired().unwrap().sealed, &mut cheat.party.env()).unwrap();
    assert_eq!(market.oracles[0].hear(&result), Err(Ignored::WrongAuthor));
    assert_eq!(market.requester.hear(&result), Err(Ignored::WrongAuthor));
    assert_eq!(market.wait(START_WITHIN).run().paid_workers(), [1]);
}

#[test]
fn an_oracle_takes_no_second_try_with_the_same_worker() {
    let mut market = with_one_oracle(Approves, &[GivesUp(Reason::SiteUnreachable)]);
    let first = market.until_the_lock().requester.query.machine.funding().unwrap().clone();
    let requester = market.run().requester.query.machine.clone();
    let again = earnest_protocol::message::Selection { try_number: 2, ..first };
    let escrow = token(&locked(again.escrow_lock(requester.request()), &[64]));
    let sealed =
        again.seal(requester.request(), tokens(escrow, None), &requester.keys(), &mut market.requester.party.env());
    market.oracles[0].hear(&sealed.unwrap().event).unwrap();
    assert_eq!(
        market.oracles[0].status(),
        earnest_protocol::oracle::OracleStatus::Refused { reason: "already_selected".into() }
    );
    assert_eq!(market.run().wait(START_WITHIN).run().oracles[0].query.machine.marks(), []);
}

#[test]
fn invariant_07_a_verdict_on_the_first_try_does_not_count_for_a_second_worker_that_is_also_an_oracle() {
    let base = Ask { visibility: earnest_protocol::message::Visibility::Public, ..ask_with_outside_notary() };
    let mut market = three_tries(EscrowType::P2pkQuorum, Rejects, &[Delivers], base);
    let policy = worker::Policy { oracles: public(&members(3)), ..worker_policy() };
    market.workers.push(new_worker(&market.sent[0], &policy, members(3).remove(0)).unwrap());
    market.efforts.push(Freezes);
    assert_eq!(hired(market.run()), [0, 1]);
    for verdict in market.sent.iter().filter(|event| is_a(event, MessageType::Verdict)) {
        assert!(market.requester.hear(verdict).is_err());
    }
    assert_eq!(market.requester.status(), RequesterStatus::Accepted);
}
