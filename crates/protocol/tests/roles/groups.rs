//! FROST: key generation, and signing.

use std::collections::HashSet;

use earnest_protocol::frost::{BadGroup, Ceremony, CeremonyFault, CeremonyStatus, Group, Signers};
use earnest_protocol::message::{Direct, EscrowType::P2pkFrost, Refusal, RefusalCode};
use earnest_protocol::requester::Ending;
use earnest_protocol::{Ignored, MAX_OPEN, Machine, oracle};
use nostr::nips::nip44;
use nostr::{Event, Keys};
use serde_json::{Value, json};

use crate::market::Conduct::*;
use crate::market::*;
use crate::world::*;

/// Changes the messages of one type from member 0, to the members given.
fn statuses_if_altered(wanted: &str, victims: &[usize], change: fn(&mut Value)) -> Vec<CeremonyStatus> {
    let members = members(3);
    let tamper = |event: Event| {
        let is_for =
            |victim: &&usize| opened(&event, &members[**victim]).is_some_and(|message| message["type"] == wanted);
        let victim = victims.iter().find(is_for).filter(|_| event.pubkey == members[0].public_key());
        Some(victim.map_or(event.clone(), |victim| altered(&event, &members[0], &members[*victim], change)))
    };
    generate_key(2, 3, tamper).0.iter().map(Actor::status).collect()
}

/// The ceremony keys of a 2-of-3 key generation, read from its members before any message has arrived.
pub fn ceremony_keys() -> Vec<Keys> {
    let key = |member: &Actor<Ceremony>| {
        Keys::parse(json!(member.query.machine)["phase"]["running"]["ceremony_key"].as_str().unwrap()).unwrap()
    };
    generate_key(2, 3, |_| None).0.iter().map(key).collect()
}

fn well_encrypted_wrong_share(second: &mut Value) {
    let keys = ceremony_keys();
    let share = nip44::encrypt(keys[0].secret_key(), &keys[1].public_key(), "11".repeat(32), nip44::Version::V2);
    second["encrypted_share"] = json!(share.unwrap());
}

#[test]
fn standing_keys_and_all_that_is_stored_open_no_share_of_a_finished_key_generation() {
    let standing = members(3);
    let ceremony = ceremony_keys();
    let (finished, events) = generate_key(2, 3, Some);
    let mut secrets: Vec<_> = ceremony.iter().map(|keys| keys.secret_key().to_secret_hex()).collect();
    let mut messages = Vec::new();
    for event in &events {
        let sender = standing.iter().position(|keys| keys.public_key() == event.pubkey).unwrap();
        let (recipient, message) = (0..3).find_map(|place| Some((place, opened(event, &standing[place])?))).unwrap();
        if let Some(ciphertext) = message["encrypted_share"].as_str() {
            let open =
                |keys: &[Keys]| nip44::decrypt(keys[recipient].secret_key(), &keys[sender].public_key(), ciphertext);
            assert!(open(&standing).is_err());
            secrets.push(open(&ceremony).unwrap());
        }
        messages.push(message);
    }
    assert_eq!(secrets.len(), 3 + 6);

    let (mut aborted, _) = generate_key(2, 3, |_| None);
    aborted.iter_mut().for_each(|member| member.wait_until(START + MAX_OPEN));
    let stored: Vec<_> = finished.iter().chain(&aborted).map(|member| json!(member.query)).collect();
    let left = json!([messages, stored]).to_string();
    assert!(secrets.iter().all(|secret| !left.contains(secret)));
    assert!(stored.iter().all(|member| member["machine"]["sent"].as_array().unwrap().len() == 2));
}

#[test]
fn a_key_generation_that_was_stored_without_a_ceremony_key_is_aborted_before_it_sends_a_share() {
    let mut member = generate_key(2, 3, |_| None).0.remove(0);
    let mut stored = json!(member.query);
    let running = &mut stored["machine"]["phase"]["running"];
    running.as_object_mut().unwrap().remove("ceremony_key").unwrap();
    running["own"][1].as_object_mut().unwrap().remove("ceremony_key").unwrap();
    member.query = serde_json::from_value(stored).unwrap();

    member.wait_until(START + 10);
    let own = member.party.keys.public_key();
    assert_eq!(
        member.status(),
        CeremonyStatus::Aborted { fault: CeremonyFault::NoCeremonyKey, at_fault: vec![own], by: own }
    );
}

#[test]
fn all_members_end_with_one_key_whatever_the_order_of_their_messages() {
    for (seed, (t, n)) in (0..).zip([[(2, 2), (2, 3)].repeat(6), vec![(4, 6)]].concat()) {
        let statuses: Vec<_> = generate_key_in_order(seed, t, n, Some).0.iter().map(Actor::status).collect();
        assert!(
            matches!(statuses[0], CeremonyStatus::Ready { .. }) && statuses.iter().all(|status| *status == statuses[0])
        );
    }
}

#[test]
fn a_member_that_cheats_in_the_key_generation_is_named_and_no_victim_gets_a_share() {
    let members = public(&members(3));
    let blamed = |fault| CeremonyStatus::Aborted { fault, at_fault: vec![members[0]], by: members[1] };
    let bad_proof: fn(&mut Value) =
        |first| first["proof"] = json!(format!("{}{}", &first["proof"].as_str().unwrap()[..64], "11".repeat(32)));
    let higher_degree: fn(&mut Value) =
        |first| first["commitment"] = json!([first["commitment"][0], first["commitment"][1], first["commitment"][1]]);
    for (wanted, change, fault) in [
        ("dkg_round1", bad_proof, CeremonyFault::BadCommitment),
        ("dkg_round1", higher_degree, CeremonyFault::BadCommitment),
        ("dkg_round1", |first| first["ceremony_key"] = json!("00".repeat(32)), CeremonyFault::BadCommitment),
        (
            "dkg_round1",
            |first| drop(first.as_object_mut().unwrap().remove("ceremony_key")),
            CeremonyFault::NoCeremonyKey,
        ),
        ("dkg_round2", |second| second["encrypted_share"] = json!("11".repeat(32)), CeremonyFault::BadShare),
        ("dkg_round2", well_encrypted_wrong_share, CeremonyFault::BadShare),
    ] {
        assert_eq!(statuses_if_altered(wanted, &[1], change), [blamed(fault), blamed(fault), blamed(fault)]);
    }
    let statuses = statuses_if_altered("dkg_round3", &[1], |third| third["transcript"] = json!("00".repeat(32)));
    assert_eq!(statuses[1], blamed(CeremonyFault::OtherTranscript));
}

#[test]
fn a_key_generation_that_a_member_stays_away_from_ends_after_a_day_and_names_it() {
    let absent = members(3)[2].public_key();
    let mut first = generate_key(2, 3, |event| Some(event).filter(|event| event.pubkey != absent)).0.remove(0);
    assert_eq!(first.status(), CeremonyStatus::Waiting { round: 1, waiting_for: vec![absent] });
    first.wait_until(START + MAX_OPEN);
    assert_eq!(
        first.status(),
        CeremonyStatus::Aborted {
            fault: CeremonyFault::Silent,
            at_fault: vec![absent],
            by: first.party.keys.public_key()
        }
    );
}

#[test]
fn a_group_is_its_members_in_any_order_its_threshold_and_its_label() {
    let keys = public(&members(3));
    let id = |members: &[_], t, label| Group::new(members, t, label).map(|group| group.id());
    assert_eq!(id(&keys, 2, "a"), id(&[keys[2], keys[0], keys[1], keys[0]], 2, "a"));
    assert_eq!(
        HashSet::from(
            [id(&keys, 2, "a"), id(&keys, 3, "a"), id(&keys, 2, "b"), id(&keys[1..], 2, "a")].map(Result::unwrap)
        )
        .len(),
        4
    );
    assert_eq!(
        [id(&keys, 1, "a"), id(&keys, 4, "a"), id(&keys[..1], 2, "a"), id(&keys, 2, "a b")],
        [BadGroup::Threshold, BadGroup::Threshold, BadGroup::Size, BadGroup::Label].map(Err)
    );
}

#[test]
fn oracles_that_are_no_such_group_refuse_before_any_money_is_locked() {
    let mut requester = new_requester(
        earnest_protocol::requester::Ask {
            oracles: vec![oracle_keys().public_key(), keys(30).public_key()],
            quorum: 2,
            escrow_type: P2pkFrost,
            ..ask()
        },
        1,
    );
    let mut oracle = new_oracle(&requester.send_one(), &oracle_policy(), 1).unwrap();
    requester.hear(&oracle.send_one()).unwrap();
    assert_eq!(oracle.status(), oracle::OracleStatus::Refused { reason: "no_group".into() });
    let earnest_protocol::requester::RequesterStatus::Ended { ending, .. } = requester.status() else {
        panic!("it goes on")
    };
    let Ending::NoQuorum { ruled_out, .. } = ending else { panic!("{ending:?}") };
    let refusal = Refusal::because(RefusalCode::Unsupported, "no_group");
    assert_eq!(ruled_out, [(oracle_keys().public_key(), Ending::OracleRefused { refusal })]);
}

#[test]
fn lost_messages_of_a_key_generation_are_sent_again() {
    let (mut members, _) = generate_key(2, 2, |_| None);
    members.iter_mut().for_each(|member| member.wait_until(START + 10));
    for from in [0, 1].repeat(3) {
        members[from].send_all().iter().for_each(|event| members[1 - from].hear(event).unwrap());
    }
    assert!(members.iter().all(|member| matches!(member.status(), CeremonyStatus::Ready { .. })));
}

#[test]
fn a_retired_key_is_offered_no_more_and_still_signs_for_its_escrows() {
    let mut market = Market::of(P2pkFrost, 2, &[Dawdles; 3]);
    let terms = market.run().requester.query.machine.request().terms.clone();
    for (oracle, mut member) in market.oracles.iter_mut().zip(generate_key(2, 3, Some).0) {
        member.finish(earnest_protocol::frost::Outcome::Retire);
        oracle.party.keyring.shares = vec![member.query.machine.share().unwrap().clone()];
        assert!(oracle.party.keyring.share_for(&terms).is_none());
    }
    market.conduct = vec![Approves; 3];
    assert!(market.run().worker_can_spend());
}

/// A market in which member 0 is in the first session, and has its messages to the Worker changed or dropped.
fn with_a_bad_member(change: impl Fn(&mut Value) -> bool) -> Market {
    let (mut market, bad) = (Market::of(P2pkFrost, 2, &[Approves, Approves, Dawdles]), &members(3)[0]);
    let mut tamper = |event: Event| {
        let mut is_kept = true;
        let is_theirs = event.pubkey == bad.public_key() && opened(&event, &worker_keys()).is_some();
        let event =
            if is_theirs { altered(&event, bad, &worker_keys(), |message| is_kept = change(message)) } else { event };
        is_kept.then_some(event)
    };
    assert!(!market.run_with(&mut tamper).worker_can_spend());
    market.conduct[2] = Approves;
    market.run_with(&mut tamper);
    market
}

#[test]
fn another_subset_signs_with_no_wait_when_a_member_stalls_or_sends_a_bad_share() {
    let stalls = with_a_bad_member(|message| message["type"] != "signature_share");
    let garbles = with_a_bad_member(|message| {
        message.get_mut("shares").into_iter().for_each(|shares| shares[1] = json!("11".repeat(32)));
        true
    });
    for market in [stalls, garbles] {
        assert!(market.worker_can_spend() && market.workers[0].party.now == START);
        assert_eq!(market.directs(0, "sign_request").len(), 1, "it is asked once, and passed over from then on");
    }

    // With false verifying shares it could have the honest member blamed for a failed session.
    let slanders = with_a_bad_member(|message| {
        message.get_mut("verifying_shares").into_iter().for_each(|shares| shares[1] = shares[0].clone());
        true
    });
    assert!(slanders.worker_can_spend() && slanders.directs(0, "sign_request").is_empty());
}

#[test]
fn lost_requests_and_shares_are_made_up_for_by_a_poll() {
    for lost in ["sign_request", "signature_share", "nonce_commitment"] {
        let (mut market, readers) =
            (Market::of(P2pkFrost, 2, &[Approves, Approves]), [members(2), vec![worker_keys()]].concat());
        let is_lost = |event: &Event| {
            readers.iter().filter_map(|reader| opened(event, reader)).any(|message| message["type"] == lost)
        };
        assert!(!market.run_with(|event| Some(event).filter(|event| !is_lost(event))).worker_can_spend());
        assert!(market.wait(30).run().worker_can_spend(), "{lost}");
    }
}

/// Member 0 alone has approved. The requests have its one set of nonces, and another co-signer each.
fn tempted() -> (Market, [Event; 2]) {
    let mut market = Market::of(P2pkFrost, 2, &[Approves, Dawdles, Rejects]);
    let nonces = market.run().directs(0, "nonce_commitment").remove(0).1["commitments"].clone();
    let keys = public(&members(3));
    let requests = [1, 2].map(|other| {
        let commitments: Signers =
            serde_json::from_value(json!({ keys[0].to_hex(): nonces, keys[other].to_hex(): nonces })).unwrap();
        market.as_the_worker(Direct::SignRequest { session: other as u32, commitments }, 0)
    });
    (market, requests)
}

fn shares_for(member: &mut Actor<oracle::Oracle>, request: &Event) -> Option<Value> {
    member.hear(request).ok();
    member
        .send_all()
        .iter()
        .filter_map(|event| opened(event, &worker_keys()))
        .find_map(|message| message.get("shares").cloned())
}

#[test]
fn invariant_20_no_nonce_signs_twice_across_a_crash_or_a_restored_backup() {
    let (market, [first, second]) = tempted();
    let (mut member, backup) = (market.oracles[0].clone(), market.oracles[0].clone());
    assert!(shares_for(&mut backup.clone(), &second).is_some(), "either would be signed, if it came first");

    // Each step goes through the stored form, so this is also a crash before the share has left.
    member.hear(&first).unwrap();
    let signed_once = member.query.clone();
    assert!([&second, &first].iter().all(|request| member.hear(request).is_err()) && member.query == signed_once);

    for mut restarted in [backup, member] {
        restarted.send_all();
        restarted.party.keyring.run += 1;
        assert_eq!([&second, &first].map(|request| shares_for(&mut restarted, request)), [None, None]);
    }
}

#[test]
fn invariant_20_a_member_signs_only_the_secrets_of_an_escrow_that_it_approved() {
    let (mut market, [request, _]) = tempted();
    let (member, keys) = (market.oracles[0].clone(), members(3));
    let honest = shares_for(&mut member.clone(), &request).unwrap();
    let changed = |change: &dyn Fn(&mut Value)| {
        shares_for(&mut member.clone(), &altered(&request, &worker_keys(), &keys[0], change))
    };

    let names_a_message = |request: &mut Value| {
        ["message", "messages", "secrets"].iter().for_each(|field| request[field] = json!(["11".repeat(32)]));
    };
    assert_eq!(changed(&names_a_message), Some(honest));
    let (co_signer, stranger) = (keys[1].public_key().to_hex(), worker_keys().public_key().to_hex());
    assert_eq!(changed(&|request| drop(request["commitments"][&co_signer].as_array_mut().unwrap().pop())), None);
    assert_eq!(changed(&|request| drop(request["commitments"].as_object_mut().unwrap().remove(&co_signer))), None);
    assert_eq!(
        changed(&|request| request["commitments"][&stranger] = request["commitments"][&co_signer].clone()),
        None
    );
    assert_eq!(changed(&|request| request["query_id"] = json!("00".repeat(32))), None);

    let message: Direct = serde_json::from_value(opened(&request, &keys[0]).unwrap()).unwrap();
    let mut requester = Party::new(market.requester.query.machine.keys(), 1);
    let by_the_requester =
        message.clone().sign(member.query.machine.id(), keys[0].public_key(), &mut requester.env()).unwrap();
    assert_eq!(member.clone().hear(&by_the_requester), Err(Ignored::Untimely));
    for without_approval in [1, 2] {
        let (request, poll) = (
            market.as_the_worker(message.clone(), without_approval),
            market.as_the_worker(Direct::ReleaseRequest, without_approval),
        );
        market.oracles[without_approval].hear(&poll).ok();
        assert_eq!(market.oracles[without_approval].hear(&request), Err(Ignored::Untimely));
        assert!(market.run().directs(without_approval, "nonce_commitment").is_empty());
    }
}
