//! A `public` bounty of version 1 of the protocol, as its parties sent it.

use earnest_protocol::message::{MessageType, Request};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::{Disclosed, Ignored, Inbound, worker};
use nostr::{Event, JsonUtil};

use crate::market::{members, public};
use crate::world::*;

fn events() -> Vec<Inbound> {
    let lines = include_str!("public_bounty_of_version_1.jsonl").lines();
    lines.map(|line| Inbound::new(Event::from_json(line).unwrap()).unwrap()).collect()
}

#[test]
fn a_request_of_version_1_gets_no_commitment_no_refusal_and_no_quote() {
    let request = &events()[0];
    assert_eq!(Request::read(request, None).unwrap().terms.version(), 1);
    let mut oracle = Party::new(members(1).remove(0), 1);
    assert_eq!(Oracle::open(request, &oracle_policy(), &mut oracle.env()).err(), Some(Ignored::Foreign));
    let policy = worker::Policy { oracles: public(&members(1)), ..worker_policy() };
    let unwanted = Ignored::Unwanted("it is of version 1 of the protocol");
    assert_eq!(new_worker(request.event(), &policy, worker_keys()).err(), Some(unwanted));
}

#[test]
fn a_public_bounty_of_version_1_can_still_be_audited() {
    let events = events();
    assert!(
        events
            .iter()
            .any(|event| event.message_type() == MessageType::Result && event.author() == worker_keys().public_key())
    );
    let Disclosed { request, sealed, approvals, .. } = Disclosed::assemble(&events[0], &events, &[]).unwrap();
    assert_eq!(approvals[0].result.open(Vec::new()).unwrap().presentation.unwrap(), b"a presentation");
    assert!(!sealed.selection.can_be_returned() && sealed.expected_escrow(&request).is_locked_as_agreed());
}
