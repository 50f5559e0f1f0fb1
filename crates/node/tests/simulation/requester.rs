//! What Requesters do, well and badly.

use earnest_evidence::Target;
use earnest_protocol::message::{EscrowType, MessageType, Quote, Selection, Tokens, Visibility};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::{Ask, Outcome, Page, Requester, Task};
use earnest_protocol::{Amount, Inbound, Machine, Party, RoleState};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::driver::Role;
use crate::world::{Conduct, Kind, SECOND, TIME_ALLOWED, Who, World};
use crate::{audit, mint, oracle};

pub fn ask(world: &mut World, who: Who) {
    let mut oracles: Vec<_> = world.all(Kind::Oracle).into_iter().map(|oracle| world.key(oracle)).collect();
    let (escrow_type, quorum) = match world.rng.gen_range(0..4) {
        0 | 1 if oracles.len() == oracle::GROUP_SIZE => (EscrowType::P2pkFrost, oracle::GROUP_QUORUM),
        0 | 2 if oracles.len() > 1 => (EscrowType::P2pkQuorum, world.rng.gen_range(1..=oracles.len())),
        _ => (EscrowType::Htlc, 1),
    };
    oracles.shuffle(&mut world.rng);
    let ask = Ask {
        description: "What does tea cost?".into(),
        wanted: Page::public(Target::get("https://shop.test/price".parse().unwrap()).unwrap(), Vec::new()).into(),
        is_judged: false,
        ai_check: false,
        invited: if world.rng.gen_bool(0.1) { vec![world.key(world.all(Kind::Worker)[0])] } else { Vec::new() },
        bid: (*[7, 15, 16, 32, 33, 100].choose(&mut world.rng).unwrap()).into(),
        oracles,
        quorum,
        hires_no_spares: false,
        escrow_type,
        max_oracle_fee: 10.into(),
        visibility: Visibility::RequesterOnly,
        mint: mint::url(),
        relays: vec!["wss://relay.test".parse().unwrap()],
        time_allowed: TIME_ALLOWED,
        compare_for: *[0, 0, 5].choose(&mut world.rng).unwrap(),
        patience: None,
        tries: 1,
    };
    let visibility = if ask.invited.is_empty() && world.rng.r#gen() { Visibility::Public } else { ask.visibility };
    let state = Requester::open(Ask { visibility, ..ask }, &mut world.env(who)).unwrap();
    let id = state.machine.id();
    world.audit.asked.insert(id, who);
    if world.rng.r#gen() {
        world.begin(who, state);
    } else {
        world.begin_elsewhere(who, state);
    }
    if world.conduct(who) == Conduct::Fickle {
        let wait = world.rng.gen_range(0..2 * SECOND);
        world.after(wait, move |world| world.step_elsewhere::<Requester>(who, id, Outcome::Cancel));
    }
}

fn lock(world: &mut World, who: Who, requester: &Requester, selection: &Selection) -> Tokens {
    let conduct = world.conduct(who);
    let mut tokens = Vec::new();
    for mut part in selection.token_plans(requester.request()).unwrap() {
        let cheats = |how| conduct == how && part.fee_of.is_none();
        let net = if cheats(Conduct::Underpays) { part.net.to_u64() / 2 } else { part.net.to_u64() };
        let is_forged = cheats(Conduct::ForgesMoney);
        if cheats(Conduct::LocksBadly) {
            part.lock.locktime = world.true_time();
        }
        tokens.push((part.fee_of, world.mint.lock(who, part.lock, net, is_forged, &mut world.rng)));
    }
    let escrow = tokens.remove(0).1;
    audit::on_locked(world, who, &escrow, requester, selection);
    Tokens { escrow, fees: tokens.into_iter().map(|(oracle, token)| (oracle.unwrap(), token)).collect() }
}

/// Sends a second selection behind the machine's back, with another Worker's quote if there is one.
fn hire_again(world: &mut World, who: Who, requester: &Requester, first: &Selection) {
    let request = requester.request();
    let events = world.stored_about(requester.id());
    let quotes =
        events.iter().filter(|event| event.message_type() == MessageType::Quote && event.author() != first.worker());
    let quote = quotes.filter_map(|event| Quote::read(event, request).ok()).next().unwrap_or(first.quote.clone());
    let second = Selection { quote, ..first.clone() };
    let tokens = lock(world, who, requester, &second);
    let sealed = second.seal(request, tokens.clone(), &requester.keys(), &mut world.env(who)).unwrap();
    world.publish(who, &sealed.event);
    let key = first.refund_key;
    world.after(2500 * SECOND, move |world| {
        for token in tokens.fees.values().chain([&tokens.escrow]) {
            world.mint.refund(who, token, key, world.true_time());
        }
    });
}

impl Role for Requester {
    fn answer(_: &mut World, _: Who, _: &Inbound) -> Option<RoleState<Self>> {
        None
    }

    fn perform(&self, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
        let id = self.id();
        let funded = self.funded();
        match task {
            Task::Fund => {
                if !world.audit.funded.contains_key(&id) && self.wants_funding(world.now(who)) && world.is_answered() {
                    let tokens = lock(world, who, self, self.funding()?);
                    world.audit.funded.insert(id, tokens);
                    if world.conduct(who) == Conduct::HiresTwice {
                        hire_again(world, who, self, self.funding()?);
                    }
                }
                // The answer to a swap that went through can be lost too.
                match world.audit.funded.get(&id).cloned() {
                    Some(tokens) => world.is_answered().then_some(Outcome::Funded { try_number: 1, tokens }),
                    None => (!self.wants_funding(world.now(who)))
                        .then(|| Outcome::NotFunded { try_number: 1, why: "it is over".into() }),
                }
            }
            Task::AwaitBetterQuote => Some(Outcome::Waited),
            Task::Reclaim => None,
            Task::AskOracle => {
                world.step::<Self>(who, id, Outcome::EvidenceMissing);
                for oracle in funded?.selection().oracles() {
                    let stored = oracle::reach(world, oracle, id);
                    for event in
                        stored.as_ref().and_then(|oracle| oracle.machine.accepted()?.approval()).into_iter().flatten()
                    {
                        world.hear(who, Inbound::new(event.clone()).unwrap().into());
                    }
                }
                None
            }
            Task::SaveEvidence(count) => {
                for approval in funded?.approvals(&self.request().terms) {
                    let server = world.holder_of(approval.oracles[0])?;
                    let hash = approval.result.attachments()[0].blossom_hash;
                    oracle::reach(world, approval.oracles[0], id)?;
                    let blob = world.parties[server].store.blob::<Oracle>(id, hash).unwrap()?;
                    world.parties[who].store.add_blob::<Self>(id, &blob, usize::MAX).unwrap();
                }
                Some(Outcome::EvidenceSaved(count))
            }
            Task::Refund => {
                let key = self.refund_secret().lock_key();
                let now = world.true_time();
                let tokens = funded?.tokens();
                let escrow = world.mint.refund(who, &tokens.escrow, key, now)?;
                let fees = tokens
                    .fees
                    .values()
                    .map(|token| world.mint.refund(who, token, key, now))
                    .collect::<Option<Vec<_>>>()?;
                world.is_answered().then(|| Outcome::Refunded { escrow, fees: Amount::try_sum(fees).unwrap() })
            }
        }
    }

    fn on_status(&self, world: &mut World, _: Who) {
        audit::on_requester_status(world, self);
    }
}
