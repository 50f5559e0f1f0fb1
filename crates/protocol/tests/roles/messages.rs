//! Events that are forged, misplaced, repeated or malformed.

use earnest_evidence::{Condition, Target};
use earnest_protocol::message::{Judgement, MAX_EVENT, MessageType, Request, WorkResult};
use earnest_protocol::requester::{Ask, BadAsk, Page, Requester};
use earnest_protocol::{Ignored, Inbound, oracle, worker};
use nostr::{Event, JsonUtil};

use crate::world::*;

/// The parties at each stage of a bounty, and every event of it.
fn stages(ask: Ask) -> (Vec<World>, Vec<Event>) {
    let chosen = World::chosen(ask.clone(), 1);
    let mut funded = chosen.clone();
    funded.fund();
    let mut asking = chosen.clone();
    asking.requester = new_requester(ask.clone(), 1);
    let mut accepted = World::accepted(ask, 1);
    let before_result = accepted.clone();
    accepted.submit();
    accepted.oracle.finish(oracle::Outcome::Judged(Judgement::default()));
    let events = [accepted.sent.clone(), accepted.oracle.send_all()].concat();
    (vec![asking, chosen, funded, before_result, accepted], events)
}

/// The stages of a page that the Oracle witnesses, and of one whose result the Worker sends.
fn stages_of_both_kinds() -> [(Vec<World>, Vec<Event>); 2] {
    [ask(), ask_with_outside_notary()].map(stages)
}

/// Whether each of the three ignores it.
fn ignored_by(world: &World, event: &Event) -> [bool; 3] {
    let mut world = world.clone();
    [world.requester.hear(event).is_err(), world.worker.hear(event).is_err(), world.oracle.hear(event).is_err()]
}

#[test]
fn invariant_07_an_event_from_the_wrong_author_or_query_changes_nothing() {
    for (stages, events) in stages_of_both_kinds() {
        let other_query = World::judged(ask(), 2, &[]);
        let is_quote = |event: &&Event| Inbound::new((*event).clone()).unwrap().message_type() == MessageType::Quote;
        for world in &stages {
            // Anyone may quote.
            for event in events.iter().filter(|event| !is_quote(event)) {
                assert_eq!(
                    ignored_by(world, &rewritten(event, &keys(30), |_, _| {})),
                    [true; 3],
                    "{}",
                    event.as_json()
                );
                let forged =
                    Event::from_json(event.as_json().replace("\"created_at\":18", "\"created_at\":17")).unwrap();
                assert_eq!(Inbound::new(forged).err(), Some(Ignored::Forged));
            }
            for event in other_query.sent.iter().chain(&other_query.oracle.unsent()) {
                assert_eq!(ignored_by(world, event), [true; 3]);
            }
        }
    }
}

#[test]
fn invariant_07_an_event_for_another_selection_changes_nothing() {
    for (stages, events) in stages_of_both_kinds() {
        let elsewhere = |tags: &mut Vec<Vec<String>>, _: &mut String| {
            tags.iter_mut().find(|tag| tag[0] == "selection").unwrap()[1] = "ab".repeat(32)
        };
        for message in [MessageType::Acceptance, MessageType::Result] {
            let event = of_type(&events, message);
            let author = if event.pubkey == oracle_keys().public_key() { oracle_keys() } else { worker_keys() };
            let event = rewritten(&event, &author, elsewhere);
            stages
                .iter()
                .filter(|world| world.worker.query.machine.hired().is_some())
                .for_each(|world| assert_eq!(ignored_by(world, &event), [true; 3]));
        }
    }
}

#[test]
fn invariant_07_a_duplicate_causes_at_most_a_resend() {
    for (mut stages, events) in stages_of_both_kinds() {
        let mut world = stages.pop().unwrap();
        let hear_all = |world: &mut World| {
            events.iter().for_each(|event| {
                drop((world.requester.hear(event), world.worker.hear(event), world.oracle.hear(event)))
            });
        };
        hear_all(&mut world);
        let before = world.clone();
        hear_all(&mut world);
        assert!(world.requester.query == before.requester.query && world.worker.query == before.worker.query);
        assert!(world.oracle.query.machine == before.oracle.query.machine);
        assert!(
            !world.oracle.unsent().is_empty() && world.oracle.unsent().iter().all(|resent| events.contains(resent))
        );
    }
}

#[test]
fn a_malformed_request_is_ignored_for_a_reason_that_names_the_fault() {
    let request = new_requester(ask(), 1).send_one();
    let read = |change: &dyn Fn(&mut Vec<Vec<String>>, &mut String)| {
        Inbound::new(rewritten(&request, &keys(30), change))
            .and_then(|inbound| Request::read(&inbound, None))
            .map(drop)
            .map_err(|why| why.to_string())
    };
    assert_eq!(
        read(&|tags, terms| (*terms, _) = (terms.replacen('{', r#"{"new":[{}],"#, 1), tags.push(vec!["new".into()]))),
        Ok(())
    );
    for (from, to, reason) in [
        (r#""version":2"#, r#""version":3"#, "this version"),
        (r#","tries":1"#, "", "no number of tries"),
        (r#""tries":1"#, r#""tries":11"#, "more than 10"),
        (r#""version":2"#, r#""version":2,"x":{"a":1,"a":2}"#, "repeats a key"),
        (r#""amount_sats":100"#, r#""amount_sats":99"#, "`bid` tag"),
        (r#""amount_sats":100"#, r#""amount_sats":-1"#, "wrong form"),
        (r#""min_approvals":1"#, r#""min_approvals":0"#, "quorum"),
        (r#""visibility":"requester_only","#, "", "lacks a field"),
        ("https://shop.test/price", "https://shop.test/other", "`i` tag"),
        ("https://shop.test/price", "https://127.0.0.1/", "host name"),
        (r#""conditions":[]"#, r#""conditions":[{"type":"regex","expression":"("}]"#, "regular expression"),
    ] {
        let refused = read(&|_, terms| *terms = terms.replace(from, to)).unwrap_err();
        assert!(refused.contains(reason), "{to}: {refused}");
    }
    assert!(read(&|tags, _| tags.push(vec!["bid".into(), "100".into()])).unwrap_err().contains("`bid` tag"));
    assert!(read(&|tags, _| tags.retain(|tag| tag[0] != "relays")).unwrap_err().contains("`relays` tag"));
    assert!(read(&|_, terms| *terms = "[".repeat(5000)).unwrap_err().contains("not JSON"));
    assert!(read(&|_, terms| terms.push_str(&" ".repeat(8000))).unwrap_err().contains("larger"));
}

#[test]
fn invariant_19_no_event_exceeds_the_limits() {
    // The largest bid of all ones that is taken, in the most proofs that a wallet may use for it and its fee.
    let chosen = |bid: u64| {
        let mut requester =
            new_requester(Ask { bid: bid.into(), max_oracle_fee: bid.into(), ..ask_with_outside_notary() }, 1);
        let request = requester.send_one();
        requester.hear(&new_oracle(&request, &oracle_policy(), 1).unwrap().send_one()).unwrap();
        requester.consider(&new_worker(&request, &worker_policy(), worker_keys()).unwrap().send_one()).unwrap();
        requester.query.machine.funding()?.token_plans(requester.query.machine.request())
    };
    let bid = (4..40).map(|bits| (1 << bits) - 1).rfind(|bid| chosen(*bid).is_some()).unwrap();
    assert!(bid >= 1_000_000, "{bid}");
    let mut world = World::chosen(Ask { bid: bid.into(), max_oracle_fee: bid.into(), ..ask_with_outside_notary() }, 1);
    let [escrow, fee] = chosen(bid).unwrap().try_into().unwrap();
    world.escrow = locked(escrow.lock, &vec![1 << 40; escrow.most_proofs]);
    world.fee = locked(fee.lock, &vec![1 << 41; fee.most_proofs]);
    let selection = world.fund();
    world.check(&selection, &world.report());
    world.worker.hear(&world.oracle.unsent()[0]).unwrap();

    let largest_inline = (0..30_000).step_by(50).rfind(|size| WorkResult::inline(&vec![7; *size]).is_some()).unwrap();
    assert!((24_000..25_000).contains(&largest_inline));
    world.worker.finish(worker::Outcome::Proved(WorkResult::inline(&vec![7; largest_inline]).unwrap()));
    for event in [world.sent, world.worker.unsent()].concat() {
        assert!(event.as_json().len() <= MAX_EVENT);
        // Relays commonly refuse a longer tag value.
        assert!(event.tags.iter().flat_map(|tag| tag.as_slice()).all(|value| value.len() <= 1024));
    }

    let mut party = Party::new(keys(10), 1);
    let target = Target::get(format!("https://shop.test/{}", "a".repeat(2000)).parse().unwrap()).unwrap();
    let asking = |conditions| Ask { wanted: Page::public(target.clone(), conditions).into(), ..ask() };
    assert!(Requester::open(asking(Vec::new()), &mut party.env()).is_ok());
    let wordy = vec![Condition::Contains { expression: "b".repeat(1000) }; 8];
    assert_eq!(Requester::open(asking(wordy), &mut party.env()).err(), Some(BadAsk::Request(Ignored::TooLarge)));
}
