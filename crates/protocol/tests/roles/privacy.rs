//! Invited requests, and where credentials may go.

use earnest_evidence::Target;
use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::message::{Quote, Request, Visibility};
use earnest_protocol::requester::{Ask, BadAsk, Page, Requester};
use earnest_protocol::{Ignored, Inbound, KeySecret};

use crate::world::*;

#[test]
fn only_an_invited_worker_can_read_a_request_or_quote_for_it() {
    let requester = &mut new_requester(Ask { invited: vec![worker_keys().public_key()], ..ask() }, 1);
    let event = requester.send_one();
    assert!(new_worker(&event, &worker_policy(), worker_keys()).is_ok());
    for outsider in [keys(30), oracle_keys()] {
        assert!(new_worker(&event, &worker_policy(), outsider).is_err());
    }
    assert!(Request::read(&Inbound::new(event).unwrap(), None).is_err());

    let (request, mut outsider) = (requester.query.machine.request(), Party::new(keys(30), 1));
    let env = &mut outsider.env();
    let lock_keys = vec![KeySecret::random(env.rng).lock_key()];
    let quote = Quote { amount: 1.into(), lock_keys, oracles: None, allows_post: false, mailboxes: Vec::new() }
        .sign(request, env);
    assert_eq!(Quote::read(&Inbound::new(quote.event).unwrap(), request), Err(Ignored::WrongAuthor));
}

#[test]
fn credentials_are_refused_for_the_witness_notary_for_just_anyone_and_for_the_public() {
    let objection = |change: fn(&mut Page, &mut Ask)| {
        let mut page = Page {
            notary_keys: vec![NotarySigner::new(&[5; 32]).unwrap().key()],
            credentials: "Cookie: a=b".parse().unwrap(),
            ..Page::public(Target::get("https://shop.test/me".parse().unwrap()).unwrap(), Vec::new())
        };
        let mut ask = Ask { invited: vec![worker_keys().public_key()], ..ask() };
        change(&mut page, &mut ask);
        Requester::open(Ask { wanted: page.into(), ..ask }, &mut Party::new(keys(10), 1).env()).err()
    };
    assert_eq!(objection(|_, _| {}), None);
    assert_eq!(objection(|page, _| page.notary_keys.clear()), Some(BadAsk::CredentialsForTheWitness));
    assert_eq!(objection(|_, ask| ask.invited.clear()), Some(BadAsk::CredentialsForAnyone));
    assert!(matches!(objection(|_, ask| ask.visibility = Visibility::Public), Some(BadAsk::Request(_))));
}
