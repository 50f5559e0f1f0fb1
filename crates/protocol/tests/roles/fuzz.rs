//! Whole bounties in which one party garbles one event, inside its encryption too, and signs it.

use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_protocol::message::Visibility;
use earnest_protocol::requester::Ask;
use earnest_protocol::{Disclosed, Inbound, RETAIN};
use nostr::nips::nip44::v2::{ConversationKey, decrypt_to_bytes, encrypt_to_bytes_with_rng};
use nostr::{Event, Keys};
use rand::{Rng, rngs::StdRng};
use serde_json::{Value, json};

use crate::garble;
use crate::market::Conduct::*;
use crate::market::*;
use crate::world::*;

fn garbled(event: &Event, author: &Keys, keys: &[ConversationKey], rng: &mut StdRng) -> Event {
    let open = |key: &ConversationKey| {
        serde_json::from_slice::<Value>(&decrypt_to_bytes(key, &STANDARD.decode(&event.content).ok()?).ok()?).ok()
    };
    let sealed = keys.iter().find_map(|key| Some((key, open(key)?)));
    rewritten(event, author, |tags, content| match (sealed, serde_json::from_str::<Value>(content)) {
        (Some((key, mut plain)), _) if rng.gen_bool(0.8) => {
            garble::json(&mut plain, rng);
            *content =
                STANDARD.encode(encrypt_to_bytes_with_rng(rng, key, plain.to_string().as_bytes()).unwrap_or_default());
        }
        (None, Ok(mut plain)) if rng.gen_bool(0.7) => {
            garble::json(&mut plain, rng);
            *content = plain.to_string();
        }
        _ => {
            let mut all = json!(tags);
            garble::json(&mut all, rng);
            *tags = serde_json::from_value(all).unwrap_or_default();
        }
    })
}

#[test]
fn no_garbled_event_panics_or_pays_without_an_approval() {
    let stage = |escrow_type, base: Ask| {
        let start = Market::open(escrow_type, 2, &[Approves; 2], Ask { visibility: Visibility::Public, ..base }, 1);
        let mut end = start.clone();
        let job_key = json!(end.run().workers[0].query.machine.hired().unwrap().sealed.selection.job_key);
        (start, ConversationKey::from_slice(&hex::decode(job_key.as_str().unwrap()).unwrap()).unwrap(), end.sent.len())
    };
    let of_both_kinds = |escrow_type| [ask(), ask_with_outside_notary()].map(|base| stage(escrow_type, base));
    let stages = ESCROW_TYPES.map(of_both_kinds).concat();
    garble::fuzz(60, |rng| {
        let (start, job_key, events) = &stages[rng.gen_range(0..stages.len())];
        let (mut market, mut countdown) = (start.clone(), rng.gen_range(0..*events));
        for conduct in &mut market.conduct {
            *conduct = [Approves, Approves, Rejects, SeesItFail][rng.gen_range(0..4)];
        }
        let authors = [members(2), vec![worker_keys(), market.requester.query.machine.keys()]].concat();
        let mut tamper = |event: Event| {
            let author = authors.iter().find(|keys| keys.public_key() == event.pubkey).unwrap();
            let to = event.tags.public_keys().map(|key| ConversationKey::derive(author.secret_key(), key).unwrap());
            let keys: Vec<_> = to.chain([*job_key]).collect();
            countdown = countdown.wrapping_sub(1);
            Some(if countdown == usize::MAX { garbled(&event, author, &keys, rng) } else { event })
        };
        market.run_with(&mut tamper).wait(40).run_with(&mut tamper);
        let approvals = market
            .oracles
            .iter()
            .filter(|oracle| oracle.query.machine.accepted().is_some_and(|case| case.is_approved()));
        assert!(
            !market.worker_can_spend()
                || approvals.count() >= market.requester.query.machine.request().terms.quorum.min_approvals
        );
        assert!(!market.worker_can_spend() || market.taken_back.is_empty());
        let sent: Vec<_> = market.sent.iter().filter_map(|event| Inbound::new(event.clone()).ok()).collect();
        Disclosed::assemble(&sent[0], &sent, &[]).ok();
        market.wait(2 * RETAIN);
    });
}

#[test]
fn no_garbled_request_panics_a_reader_or_outlives_its_limits() {
    let mut requester = new_requester(ask(), 1);
    let (request, author) = (requester.send_one(), requester.query.machine.keys());
    garble::fuzz(500, |rng| {
        let request = garbled(&request, &author, &[], rng);
        if let Ok(mut oracle) = new_oracle(&request, &oracle_policy(), 1) {
            oracle.wait_until(START + RETAIN);
            assert_eq!(oracle.status(), earnest_protocol::oracle::OracleStatus::Closed);
        }
        if let Ok(mut worker) = new_worker(&request, &worker_policy(), worker_keys()) {
            worker.wait_until(START + RETAIN);
            assert!(worker.query.effects().is_empty());
        }
    });
}
