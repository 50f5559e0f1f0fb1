//! From the request to the acceptance.

use earnest_evidence::{Method, Target};
use earnest_protocol::message::{Cancellation, Judgement, MessageType, Refusal, RefusalCode};
use earnest_protocol::requester::{self, Ask, BadAsk, Ending, Page, Requester, RequesterStatus};
use earnest_protocol::{Ignored, Input, MAX_OPEN, Machine, Standing, oracle, worker};
use nostr::Event;

use crate::world::*;

fn quote_of(request: &Event, price: u64, seed: u8) -> Event {
    new_worker(request, &worker::Policy { price: Some(price.into()), ..worker_policy() }, keys(seed))
        .unwrap()
        .send_one()
}

fn cancellation(world: &mut World) -> Event {
    Cancellation::sign(
        world.requester.query.machine.request(),
        &world.requester_keys(),
        &mut world.requester.party.env(),
    )
}

#[test]
fn the_first_quote_is_taken_or_the_cheapest_after_a_wait() {
    for (compare_for, taken) in [(0, 90), (20, 40)] {
        let mut requester = new_requester(Ask { compare_for, ..ask() }, 1);
        let request = requester.send_one();
        requester.hear(&new_oracle(&request, &oracle_policy(), 1).unwrap().send_one()).unwrap();
        for (price, seed) in [(90, 21), (40, 22), (70, 23)] {
            requester.consider(&quote_of(&request, price, seed)).unwrap_or_default();
        }
        if compare_for > 0 {
            requester.wait_until(START + compare_for - 1);
            assert_eq!(
                (requester.tasks(), requester.query.wake_at(requester.party.timing)),
                (vec![], Some(START + compare_for))
            );
            requester.wait_until(START + compare_for);
        }
        assert_eq!(requester.status(), RequesterStatus::Locking { price: taken.into(), fee: 3.into(), oracles: 1 });
    }
}

#[test]
fn a_quote_above_the_bid_or_too_large_to_embed_is_not_taken() {
    let mut requester = new_requester(ask(), 1);
    let request = requester.send_one();
    requester.hear(&new_oracle(&request, &oracle_policy(), 1).unwrap().send_one()).unwrap();
    let quote = quote_of(&request, 100, 21);
    let greedy = rewritten(&quote, &keys(21), |tags, _| {
        tags.iter_mut().find(|tag| tag[0] == "amount").unwrap()[1] = "101".into()
    });
    assert_eq!(requester.hear(&greedy), Err(Ignored::Tag("amount")));
    assert_eq!(
        requester.hear(&rewritten(&quote, &keys(21), |_, text| *text = "x".repeat(20_000))),
        Err(Ignored::TooLarge)
    );
    requester.wait_until(DEADLINE);
    assert_eq!((requester.ending(), requester.query.machine.standing()), (Some(Ending::NoQuote), Standing::Done));
}

#[test]
fn an_oracle_that_refuses_or_charges_too_much_ends_the_query_with_no_money_moved() {
    let outcome_under = |policy: oracle::Policy| {
        let mut requester = new_requester(ask(), 1);
        let request = requester.send_one();
        requester.hear(&quote_of(&request, 100, 21)).unwrap();
        requester.hear(&new_oracle(&request, &policy, 1).unwrap().send_one()).unwrap();
        assert_eq!(requester.tasks(), []);
        of_type(&requester.unsent(), earnest_protocol::message::MessageType::Cancellation);
        requester.ending().unwrap()
    };
    let refusal = Refusal::because(RefusalCode::Unsupported, "untrusted_mint");
    assert_eq!(
        outcome_under(oracle::Policy { mints: Vec::new(), ..oracle_policy() }),
        Ending::OracleRefused { refusal }
    );
    let refusal = Refusal::because(RefusalCode::Unsupported, "no_room");
    assert_eq!(outcome_under(oracle::Policy { has_room: false, ..oracle_policy() }), Ending::OracleRefused { refusal });
    assert_eq!(
        outcome_under(oracle::Policy { fee_ppm: 100_001, ..oracle_policy() }),
        Ending::FeeTooHigh { fee: 11.into(), limit: 10.into() }
    );
}

#[test]
fn a_worker_quotes_only_within_its_policy() {
    let wanted = |url: &str, method, change: fn(&mut worker::Policy)| {
        let page = Page::public(Target::new(url.parse().unwrap(), method, String::new()).unwrap(), Vec::new());
        let mut policy = worker_policy();
        change(&mut policy);
        new_worker(&new_requester(Ask { wanted: page.into(), ..ask() }, 1).send_one(), &policy, worker_keys()).is_ok()
    };
    let (url, get) = ("https://www.Shop.test./price", Method::Get);
    assert!(wanted(url, get, |_| {}));
    assert!(!wanted(url, Method::Post, |_| {}));
    assert!(wanted(url, Method::Post, |policy| policy.allow_post = true));
    assert!(!wanted(url, get, |policy| policy.least_price = 101.into()));
    assert!(!wanted(url, get, |policy| policy.mints.clear()));
    assert!(!wanted(url, get, |policy| policy.oracles = vec![keys(30).public_key()]));
    assert!(!wanted(url, get, |policy| policy.denied_domains = vec!["shop.test".into()]));
    assert!(wanted(url, get, |policy| policy.allowed_domains = vec!["shop.test".into()]));
    assert!(!wanted(url, get, |policy| policy.allowed_domains = vec!["hop.test".into()]));
}

#[test]
fn limit_commitments_and_quotes_expire_and_none_is_made_for_long() {
    let mut world = World::chosen(ask(), 1);
    let selection = world.fund();
    world.oracle.party.now = DEADLINE + 1;
    world.oracle.hear(&selection).unwrap();
    assert_eq!(status_tag(&world.oracle.send(MessageType::Refusal)), ["error", "expired"]);
    world.oracle.wait_until(LOCKTIME + 2);
    world.worker.wait_until(LOCKTIME);
    assert_eq!(
        [world.oracle.query.machine.standing(), world.worker.query.machine.standing()],
        [Standing::Forgotten; 2]
    );

    let far = (START + 2 * MAX_OPEN).to_string();
    let lasting = rewritten(&world.sent[0], &keys(30), |_, terms| *terms = terms.replace(&DEADLINE.to_string(), &far));
    assert_eq!(
        new_oracle(&lasting, &oracle_policy(), 1).unwrap().status(),
        oracle::OracleStatus::Refused { reason: "open_too_long".into() }
    );
    assert!(new_worker(&lasting, &worker_policy(), worker_keys()).is_err());
    let too_long = Requester::open(Ask { time_allowed: MAX_OPEN + 1, ..ask() }, &mut world.requester.party.env());
    assert_eq!(too_long.err(), Some(BadAsk::Deadline));
}

#[test]
fn invariant_05_one_escrow_one_commitment_one_acceptance_one_verdict() {
    let mut world = World::chosen(ask(), 1);
    assert_eq!(world.requester.hear(&quote_of(&world.sent[0], 5, 21)), Err(Ignored::Untimely));
    world.oracle.hear(&world.sent[0]).unwrap();
    assert_eq!(world.oracle.send_one(), world.sent(MessageType::Commitment));

    // A Requester that cheats, with a second selection that is as good as the first.
    let mut twin = world.clone();
    twin.requester.party.now = START + 1;
    let (first, second) = (world.fund(), twin.fund());
    let again = funded(tokens(token(&world.escrow), None));
    assert_eq!(world.requester.step(Input::Outcome(again)), Err(Ignored::Untimely));
    [&first, &second].into_iter().for_each(|selection| world.oracle.hear(selection).unwrap());
    assert_eq!(
        world.oracle.step(Input::Outcome(oracle::Outcome::Inspected(second.id, world.report()))),
        Err(Ignored::Untimely)
    );
    world.oracle.finish(oracle::Outcome::Inspected(first.id, world.report()));
    let mut answers = world.oracle.send_all();
    answers.retain(|answer| *answer != first);
    assert_eq!(
        answers.iter().map(status_tag).collect::<Vec<_>>(),
        [vec!["error", "already_selected"], vec!["accepted"]]
    );

    // A Worker that was shown the second is not started by the acceptance of the first.
    world.worker.hear(&second).unwrap();
    world.worker.finish(worker::Outcome::Inspected(world.report()));
    let session = oracle::Outcome::Witnessing { caller: worker_keys().public_key(), selection: second.id };
    assert_eq!(world.oracle.step(Input::Outcome(session)), Err(Ignored::Untimely));
    world.worker.finish(worker::Outcome::TooEarly);
    assert_eq!((world.worker.hear(&answers[1]), world.worker.tasks()), (Err(Ignored::OtherBounty), vec![]));

    let mut judged = World::judged(ask(), 1, &["condition_unmet"]);
    assert_eq!(
        judged.oracle.step(Input::Outcome(oracle::Outcome::Judged(Judgement::default()))),
        Err(Ignored::Untimely)
    );
}

#[test]
fn invariant_14_a_cancellation_before_acceptance_prevents_it() {
    for overtakes_the_selection in [true, false] {
        let mut world = World::chosen(ask(), 1);
        let selection = world.fund();
        world.requester.finish(requester::Outcome::Cancel);
        let mut events = [selection.clone(), world.requester.send_one()];
        events.rotate_left(overtakes_the_selection.into());
        events.iter().for_each(|event| world.oracle.hear(event).unwrap());
        assert_eq!(
            world.oracle.step(Input::Outcome(oracle::Outcome::Inspected(selection.id, world.report()))),
            Err(Ignored::Untimely)
        );

        // The return is lost, so the locktime has to bring the money back.
        let refusal = world.oracle.send(MessageType::Refusal);
        world.requester.hear(&refusal).unwrap();
        world.requester.wait_until(START + 12);
        assert_eq!(world.requester.ending(), Some(Ending::Cancelled));
        [refusal, selection].iter().for_each(|event| world.worker.hear(event).unwrap());
        assert_eq!(world.worker.status(), worker::WorkerStatus::Unpaid { reason: "cancelled".into() });
        world.requester.wait_until(LOCKTIME + 60);
        assert_eq!(world.requester.tasks(), [requester::Task::Refund]);
    }
}

#[test]
fn invariant_14_a_cancellation_after_acceptance_changes_nothing_for_the_worker() {
    let mut world = World::accepted(ask(), 1);
    assert!(world.requester.step(Input::Outcome(requester::Outcome::Cancel)).is_err());
    let cancellation = cancellation(&mut world);
    assert!(world.oracle.hear(&cancellation).is_err() && world.worker.hear(&cancellation).is_err());
    world.submit();
    world.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    world.worker.hear(&of_type(&world.oracle.send_all(), MessageType::Direct)).unwrap();
    assert_eq!(world.worker.tasks(), [worker::Task::Redeem]);
}

#[test]
fn money_that_is_locked_too_late_or_after_a_cancellation_is_refunded_and_never_offered() {
    for (now, cancels, why) in [(DEADLINE + 1, false, Ending::MintTooSlow), (START, true, Ending::Cancelled)] {
        let mut world = World::chosen(ask(), 1);
        world.requester.party.now = now;
        if cancels {
            world.requester.finish(requester::Outcome::Cancel);
            assert_eq!(world.requester.tasks(), [requester::Task::Fund]);
        }
        world.requester.finish(funded(tokens(token(&world.escrow), None)));
        let selection = world.requester.send(MessageType::Selection);
        assert_eq!(world.worker.hear(&selection), Err(Ignored::OtherBounty));
        world.oracle.hear(&selection).unwrap();
        assert_eq!(world.oracle.status(), oracle::OracleStatus::Cancelled);
        world.requester.wait_until(LOCKTIME + 60);
        assert_eq!((world.requester.ending(), world.requester.tasks()), (Some(why), vec![requester::Task::Refund]));
    }
}
