//! `docs/vectors.json` is what the machines send. With `EARNEST_WRITE_VECTORS` set, it is written instead of compared.

use std::slice::from_ref;

use earnest_protocol::frost::Group;
use earnest_protocol::message::{EscrowType, Tokens, Visibility, WorkerCounts, WorkerListing};
use earnest_protocol::requester::Ask;
use earnest_protocol::worker::Policy;
use earnest_protocol::{Cause, Count, Inbound, Party as _, Reason, START_WITHIN, Unlock, oracle};
use nostr::nips::nip44::v2::{ConversationKey, decrypt_to_bytes};
use nostr::{Event, Keys};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::market::*;
use crate::pages::{asking, give_up, login};
use crate::world::*;

fn secret(keys: &Keys) -> String {
    keys.secret_key().to_secret_hex()
}

fn annotated(event: &Event, readers: &[Keys], job_keys: &[Value]) -> Value {
    let sealed = |job_key: &Value| {
        let key = ConversationKey::from_slice(&hex::decode(job_key.as_str()?).ok()?).ok()?;
        let ciphertext = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, &event.content).ok()?;
        serde_json::from_slice(&decrypt_to_bytes(&key, &ciphertext).ok()?).ok()
    };
    let plaintext =
        readers.iter().find_map(|reader| opened(event, reader)).or_else(|| job_keys.iter().find_map(sealed));
    json!({ "message": format!("{:?}", Inbound::new(event.clone()).unwrap().message_type()), "event": event, "plaintext": plaintext })
}

fn query(escrow_type: EscrowType) -> Value {
    let conduct = [Conduct::Approves, Conduct::Rejects, Conduct::Approves];
    let conduct = if escrow_type == EscrowType::Htlc { &conduct[..1] } else { &conduct };
    let mut market =
        Market::open(escrow_type, 2, conduct, Ask { bid: 16.into(), visibility: Visibility::Public, ..ask() }, 1);
    assert!(market.run().worker_can_spend());
    let (worker, oracles) = (&market.workers[0].query.machine, members(conduct.len() as u8));
    let ((escrow, unlock, lock_secrets), job_key) =
        (worker.claim().unwrap(), json!(worker.hired().unwrap().sealed.selection.job_key));
    let readers = [oracles.clone(), vec![worker_keys(), market.requester.query.machine.keys()]].concat();
    json!({
        "nostr_secret_keys": {
            "requester": secret(&market.requester.query.machine.keys()),
            "worker": secret(&worker_keys()),
            "oracles": oracles.iter().map(secret).collect::<Vec<_>>(),
        },
        "job_key": job_key,
        "worker_lock_secret_keys": lock_secrets,
        "escrow_secrets": market.proofs[..escrow.token().digests().len()].iter().map(|proof| &proof.secret).collect::<Vec<_>>(),
        "release": match unlock {
            Unlock::Preimage(preimage) => json!(preimage),
            Unlock::Signatures(signatures) => json!(signatures),
            Unlock::Share { signatures, .. } => json!([signatures]),
        },
        "events": market.sent.iter().map(|event| annotated(event, &readers, from_ref(&job_key))).collect::<Vec<_>>(),
    })
}

/// A first Worker that never starts, whose escrow is returned, and a second that is paid.
fn failover() -> Value {
    let ask = Ask { bid: 60.into(), tries: 2, ..ask() };
    let mut market = Market::open(EscrowType::Htlc, 1, &[Conduct::Approves], ask, 1)
        .with_workers(&[Effort::Freezes, Effort::Delivers]);
    assert_eq!(market.run().wait(START_WITHIN).run().paid_workers(), [1]);
    let requester = &market.requester.query.machine;
    let workers = Vec::from_iter(market.workers.iter().map(|worker| worker.party.keys.clone()));
    let readers = [members(1), workers.clone(), vec![requester.keys()]].concat();
    let job_keys = Vec::from_iter(requester.tries().iter().map(|one| json!(one.selection().job_key)));
    let secrets_of =
        |tokens: &Tokens| Vec::from_iter(market.proofs_of(&tokens.escrow).into_iter().map(|one| one.secret));
    json!({
        "nostr_secret_keys": {
            "requester": secret(&requester.keys()),
            "workers": workers.iter().map(secret).collect::<Vec<_>>(),
            "oracles": [secret(&members(1)[0])],
        },
        "job_keys": job_keys,
        "return_secret_keys": requester.return_secrets(requester.tries()[0].selection()),
        "worker_lock_secret_keys": market.workers[1].query.machine.claim().unwrap().2,
        "escrow_secrets": market.locked.iter().map(secrets_of).collect::<Vec<_>>(),
        "events": market.sent.iter().map(|event| annotated(event, &readers, &job_keys)).collect::<Vec<_>>(),
    })
}

/// Five pages at 2 sats, of which three are proven, one fails and one is not fetched.
fn batch() -> Value {
    let mut market = crate::batches::under_way(5);
    market.report(0..3, &[4]).unwrap();
    market.end_of_session(oracle::SessionEnd::BatchOver).unwrap();
    assert!(market.run().worker_can_spend());
    let requester = &market.requester.query.machine;
    let job_key = json!(requester.selection().unwrap().job_key);
    let readers = [worker_keys(), requester.keys()];
    json!({
        "nostr_secret_keys": {
            "requester": secret(&requester.keys()),
            "worker": secret(&worker_keys()),
            "oracles": [secret(&members(1)[0])],
        },
        "job_key": job_key,
        "events": market.sent.iter().map(|event| annotated(event, &readers, from_ref(&job_key))).collect::<Vec<_>>(),
    })
}

/// A page behind a login that the Worker gives up, with a detail from each of the Worker and the Oracle.
fn failed_login() -> Value {
    let mut world = World::accepted(asking(login()), 1);
    let sealed = world.worker.query.machine.hired().unwrap().sealed.clone();
    let request = world.requester.query.machine.request();
    let answer_key = sealed.answer_key(request, &oracle_keys()).unwrap();
    let encrypted_proof = answer_key.encrypt(b"a presentation".to_vec(), &mut StdRng::seed_from_u64(1));
    let job_key = json!(sealed.selection.job_key);
    world.oracle.finish(
        world.session(oracle::SessionEnd::Failed(Cause::new(Reason::SiteBrokeOff, "the response is cut short"))),
    );
    give_up(&mut world, Cause::new(Reason::SiteBrokeOff, "the site broke off"));
    let readers = [world.requester_keys()];
    json!({
        "nostr_secret_keys": {
            "requester": secret(&world.requester_keys()),
            "worker": secret(&worker_keys()),
            "oracles": [secret(&oracle_keys())],
        },
        "job_key": job_key,
        "notary_headers": login().notary_headers,
        "encrypted_proof": hex::encode(encrypted_proof),
        "events": world.sent.iter().map(|event| annotated(event, &readers, from_ref(&job_key))).collect::<Vec<_>>(),
    })
}

fn worker_listing() -> Event {
    let policy = Policy { mints: vec![mint_url()], ..Policy::trusting(vec![oracle_keys().public_key()]) };
    let place = serde_json::from_value(json!({ "country": "DE", "asn": 3320 })).unwrap();
    WorkerListing::new(&policy, place).sign(&mut Party::new(worker_keys(), 1).env()).unwrap().event
}

fn worker_counts() -> Event {
    let counts = WorkerCounts { workers: [(worker_keys().public_key(), Count { delivered: 41, failed: 1 })].into() };
    counts.sign(&mut Party::new(oracle_keys(), 1).env()).unwrap().event
}

#[test]
fn the_published_vectors_are_what_is_sent() {
    let (group, (ceremonies, events)) =
        (Group::new(&public(&members(3)), 2, "test").unwrap(), generate_key(2, 3, Some));
    let mut keyset = json!(mint_keyset());
    keyset["keys"].as_object_mut().unwrap().retain(|amount, _| amount.parse::<u64>().unwrap() <= 32);
    let vectors = json!({
        "announcement": announcement().sign(&mut Party::new(oracle_keys(), 1).env()).unwrap().event,
        "worker_listing": worker_listing(),
        "worker_counts": worker_counts(),
        "keyset": keyset,
        "attachment_plaintext": "a presentation",
        "key_generation": {
            "group": group,
            "group_id": group.id(),
            "nostr_secret_keys": members(3).iter().map(secret).collect::<Vec<_>>(),
            "ceremony_secret_keys": crate::groups::ceremony_keys().iter().map(secret).collect::<Vec<_>>(),
            "group_key": ceremonies[0].query.machine.share().unwrap().lock_key(),
            "events": events.iter().map(|event| annotated(event, &members(3), &[])).collect::<Vec<_>>(),
        },
        "htlc": query(EscrowType::Htlc),
        "p2pk_quorum": query(EscrowType::P2pkQuorum),
        "p2pk_frost": query(EscrowType::P2pkFrost),
        "failover": failover(),
        "batch": batch(),
        "failed_login": failed_login(),
    });
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/vectors.json");
    if std::env::var_os("EARNEST_WRITE_VECTORS").is_some() {
        std::fs::write(file, format!("{vectors:#}\n")).unwrap();
    }
    assert!(
        serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap() == vectors,
        "the wire format has changed"
    );
}
