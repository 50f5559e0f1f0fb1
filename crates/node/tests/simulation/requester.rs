//! What Requesters do, well and badly.

use earnest_evidence::Target;
use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::message::{EscrowType, MessageType, Quote, Selection, Tokens, Visibility};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::{Ask, BatchOfPages, Outcome, Page, Requester, Task};
use earnest_protocol::{Amount, BountyId, Count, Inbound, Input, Machine, Mark, OwnRecord, Party, RoleState, Unlock};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::audit::Asked;
use crate::driver::{Process, Role};
use crate::world::{Conduct, Kind, LIFE_OF_A_BOUNTY, SECOND, TIME_ALLOWED, Who, World};
use crate::{audit, mint, oracle};

pub const FALSE_CLAIM: &str = "Is tea free?";

fn page() -> Page {
    Page::public(Target::get("https://shop.test/price".parse().unwrap()).unwrap(), Vec::new())
}

/// A witnessed page with three tries, under an `htlc`.
pub fn plain_ask(world: &World) -> Ask {
    Ask {
        description: "What does tea cost?".into(),
        wanted: page().into(),
        is_judged: false,
        ai_check: false,
        invited: Vec::new(),
        bid: 16.into(),
        oracles: world.all(Kind::Oracle).into_iter().map(|oracle| world.key(oracle)).collect(),
        quorum: 1,
        hires_no_spares: false,
        escrow_type: EscrowType::Htlc,
        max_oracle_fee: 10.into(),
        visibility: Visibility::RequesterOnly,
        mint: mint::url(),
        relays: vec!["wss://relay.test".parse().unwrap()],
        time_allowed: TIME_ALLOWED,
        compare_for: 0,
        patience: None,
        tries: 3,
    }
}

/// A batch of so many pages, for any one of the Oracles.
pub fn batch_ask(world: &World, pages: u64, bid_for_a_page: u64) -> Ask {
    let urls = (0..pages).map(|page| format!("https://shop.test/price/{page}").parse().unwrap()).collect();
    let batch = BatchOfPages { urls, avoided: Vec::new(), rest_of: None };
    Ask {
        wanted: Page { batch: Some(batch), ..page() }.into(),
        bid: (pages * bid_for_a_page).into(),
        escrow_type: EscrowType::P2pkQuorum,
        tries: 1,
        ..plain_ask(world)
    }
}

/// A batch of any size and price.
pub fn any_batch(world: &mut World) -> Ask {
    let pages = world.rng.gen_range(2..=12);
    // At 1 sat a rest can be dust, and at 20 an escrow can have so many proofs that their fee is 2 sats.
    let bid_for_a_page = *[1, 1, 2, 9, 20].choose(&mut world.rng).unwrap();
    let mut ask = batch_ask(world, pages, bid_for_a_page);
    ask.oracles.shuffle(&mut world.rng);
    if world.rng.gen_bool(0.1) {
        ask.description = FALSE_CLAIM.into();
    }
    ask
}

pub fn any_ask(world: &mut World) -> Ask {
    let mut ask = plain_ask(world);
    let listed = ask.oracles.len();
    let first_worker = world.key(world.all(Kind::Worker)[0]);
    let rng = &mut world.rng;
    (ask.escrow_type, ask.quorum) = match rng.gen_range(0..4) {
        0 | 1 if listed == oracle::GROUP_SIZE => (EscrowType::P2pkFrost, oracle::GROUP_QUORUM),
        0 | 2 if listed > 1 => (EscrowType::P2pkQuorum, rng.gen_range(1..=listed)),
        _ => (EscrowType::Htlc, 1),
    };
    ask.oracles.shuffle(rng);
    ask.hires_no_spares = rng.gen_bool(0.1);
    ask.bid = (*[15, 16, 31, 32, 33, 64].choose(rng).unwrap()).into();
    ask.compare_for = *[0, 0, 5].choose(rng).unwrap();
    ask.patience = rng.gen_bool(0.3).then_some(25);
    ask.tries = *[1, 2, 3, 3].choose(rng).unwrap();
    if rng.gen_bool(0.3) {
        // Under an outside notary, the Worker sends the result itself.
        ask.wanted = Page { notary_keys: vec![NotarySigner::new(&[5; 32]).unwrap().key()], ..page() }.into();
    }
    if rng.gen_bool(0.1) {
        ask.description = FALSE_CLAIM.into();
    }
    match rng.gen_range(0..10) {
        0 => ask.invited = vec![first_worker],
        1..=3 => ask.visibility = Visibility::Public,
        _ => {}
    }
    ask
}

impl World {
    pub fn ask_after(&mut self, milliseconds: u64, who: Who, ask: Ask) {
        self.locktimes_past = self.locktimes_past.max(milliseconds + LIFE_OF_A_BOUNTY);
        self.after(milliseconds, move |world| world.ask(who, ask));
    }

    fn ask(&mut self, who: Who, ask: Ask) {
        let is_false = ask.description == FALSE_CLAIM;
        let state = Requester::open(ask, &mut self.env(who)).unwrap();
        let id = state.machine.id();
        self.audit
            .asked
            .insert(id, Asked { by: who, keys: state.machine.keys(), is_false, marked: Default::default() });
        if self.rng.r#gen() {
            self.begin(who, state);
        } else {
            self.begin_elsewhere(who, state);
        }
        if self.conduct(who) == Conduct::Fickle {
            // In the first try, or about when a Worker is dropped.
            let wait = self.rng.gen_range(0..2 * SECOND) + if self.rng.gen_bool(0.25) { 10 * SECOND } else { 0 };
            self.after(wait, move |world| world.step_elsewhere::<Requester>(who, id, Outcome::Cancel));
        }
    }
}

fn lock(world: &mut World, who: Who, requester: &Requester, selection: &Selection) -> Tokens {
    let conduct = world.conduct(who);
    let mut parts = Vec::new();
    for mut part in selection.token_plans(requester.request()).unwrap() {
        let cheats = |how| conduct == how && part.fee_of.is_none();
        if cheats(Conduct::Underpays) {
            part.net = (part.net.to_u64() / 2).into();
        }
        let is_forged = cheats(Conduct::ForgesMoney);
        if cheats(Conduct::LocksBadly) {
            part.lock.locktime = world.true_time();
        }
        parts.push((part.fee_of, world.mint.lock(who, part, is_forged, &mut world.rng)));
    }
    let escrow = parts.remove(0).1;
    let tokens = Tokens { escrow, fees: parts.into_iter().map(|(oracle, token)| (oracle.unwrap(), token)).collect() };
    audit::on_locked(world, who, &tokens, requester, selection);
    tokens
}

/// Sends a second selection behind the machine's back, with another Worker's quote if there is one.
fn hire_again(world: &mut World, who: Who, requester: &Requester, first: &Selection) {
    let request = requester.request();
    let events = world.stored_for(who);
    let mut quotes = events.iter().filter_map(|event| Quote::read(event, request).ok());
    let quote = quotes.find(|quote| quote.author() != first.worker()).unwrap_or(first.quote.clone());
    let second = Selection { quote, ..first.clone() };
    let tokens = lock(world, who, requester, &second);
    let sealed = second.seal(request, tokens.clone(), &requester.keys(), &mut world.env(who)).unwrap();
    audit::on_sealed(world, sealed.event.id, &tokens);
    world.publish(who, &sealed.event);
    let key = first.refund_key;
    world.after(2500 * SECOND, move |world| {
        for token in tokens.fees.values().chain([&tokens.escrow]) {
            world.mint.refund(who, token, key, world.true_time());
        }
    });
}

/// Has a double of the bounty withdraw the first try's money, while the real one hires the Worker with it. Each Oracle
/// gets the double's selection at another moment, before or after the real one.
fn withdraw_on_the_side(world: &mut World, who: Who, id: BountyId, tokens: Tokens) {
    let mut double = world.load::<Requester>(who, id).unwrap();
    for outcome in [Outcome::Cancel, Outcome::Funded { try_number: 1, tokens: tokens.clone() }] {
        double = double.step(Input::Outcome(outcome), &mut world.env(who)).unwrap();
    }
    audit::on_sealed(world, double.machine.funded().unwrap().sealed().unwrap().event.id, &tokens);
    for event in std::mem::take(&mut double.outbox).iter().map(|outgoing| &outgoing.event) {
        for host in world.all(Kind::Oracle) {
            if MessageType::of(event) == Some(MessageType::Selection) || world.rng.gen_bool(0.2) {
                let wait = if world.rng.r#gen() { 0 } else { world.rng.gen_range(0..2 * SECOND) };
                let event = event.clone();
                world.after(wait, move |world| _ = world.leave_in_mailbox(who, &event, host));
            }
        }
    }
    world.doubles.insert(id, double);
}

/// Lets a bounty's double collect its returns. It holds them for a while, as a Worker works only for unspent money.
pub fn on_sent(world: &mut World, event: &Inbound) {
    let id = event.bounty_id();
    let who = world.audit.asked[&id].by;
    let Some(double) = world.doubles.get(&id).filter(|_| event.message_type() == MessageType::Direct).cloned() else {
        return;
    };
    let Ok(mut double) = double.step(Input::Missed(event), &mut world.env(who)) else { return };
    for outgoing in std::mem::take(&mut double.outbox).iter() {
        let outgoing = outgoing.clone();
        world.after(50, move |world| _ = world.send(who, &outgoing));
    }
    if double.machine.tasks().contains(&Task::Reclaim) {
        world.doubles.remove(&id);
        let wait = world.rng.gen_range(0..5 * SECOND);
        world.after(wait, move |world| _ = reclaim(&double.machine, world, who));
    } else {
        world.doubles.insert(id, double);
    }
}

impl Role for Requester {
    fn answer(_: &mut World, _: Who, _: &Inbound) -> Option<RoleState<Self>> {
        None
    }

    async fn perform(&self, process: &Process<Self>, task: Task) -> Option<Outcome> {
        if task == Task::AwaitBetterQuote {
            let wait = self.time_to_wait(&process.world().env(process.who));
            process.pause(wait.as_millis() as u64).await;
            return Some(Outcome::Waited);
        }
        process.over_network(|world| call(self, world, process.who, task)).await
    }

    fn on_status(&self, world: &mut World, who: Who) {
        audit::on_requester_status(world, self);
        for mark in self.marks() {
            if world.audit.asked.get_mut(&self.id()).unwrap().marked.insert(mark.worker) {
                remember(world, who, mark);
            }
        }
    }
}

/// Adds a mark to the Requester's own records.
fn remember(world: &mut World, who: Who, Mark { worker, conduct }: Mark) {
    let last_at = world.now(who);
    let records = &mut world.parties[who].records;
    let mut count = records.own(worker).map_or(Count::default(), |own| own.count);
    match conduct {
        earnest_protocol::Conduct::Delivered => count.delivered += 1,
        earnest_protocol::Conduct::Failed => count.failed += 1,
    }
    records.set_own(worker, OwnRecord { count, last: conduct, last_at });
}

/// The outcome of a task that is one call to a server.
fn call(requester: &Requester, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
    let id = requester.id();
    let funded = requester.funded();
    match task {
        Task::Fund => fund(requester, world, who),
        Task::Reclaim => reclaim(requester, world, who).filter(|_| world.is_answered()),
        Task::AskOracle => {
            world.step::<Requester>(who, id, Outcome::EvidenceMissing);
            for oracle in funded?.selection().oracles() {
                let stored = oracle::reach(world, oracle, id);
                let approval = stored.as_ref().and_then(|oracle| oracle.machine.accepted()?.approval());
                for event in approval.into_iter().flatten() {
                    world.hear(who, Inbound::new(event.clone()).unwrap().into());
                }
            }
            None
        }
        Task::SaveEvidence(count) => {
            for approval in funded?.approvals(&requester.request().terms) {
                let server = world.holder_of(approval.oracles[0])?;
                oracle::reach(world, approval.oracles[0], id)?;
                for attachment in approval.result.attachments() {
                    let blob = world.parties[server].store.blob::<Oracle>(id, attachment.blossom_hash).unwrap()?;
                    world.parties[who].store.add_blob::<Requester>(id, &blob, usize::MAX).unwrap();
                }
            }
            Some(Outcome::EvidenceSaved(count))
        }
        Task::Refund => {
            let key = requester.refund_secret().lock_key();
            let now = world.true_time();
            let tokens = funded?.tokens();
            let escrow = world.mint.refund(who, &tokens.escrow, key, now)?;
            let fees: Option<Vec<_>> =
                tokens.fees.values().map(|token| world.mint.refund(who, token, key, now)).collect();
            let fees = Amount::try_sum(fees?).unwrap();
            world.is_answered().then_some(Outcome::Refunded { escrow, fees })
        }
        Task::AwaitBetterQuote => unreachable!("it calls no server"),
    }
}

fn fund(requester: &Requester, world: &mut World, who: Who) -> Option<Outcome> {
    let selection = requester.funding()?;
    let try_number = selection.try_number;
    let key = (requester.id(), try_number);
    let is_wanted = requester.wants_funding(world.now(who));
    if !world.audit.funded.contains_key(&key) && is_wanted && world.is_answered() {
        let tokens = lock(world, who, requester, selection);
        world.audit.funded.insert(key, tokens.clone());
        match (world.conduct(who), try_number) {
            (Conduct::HiresTwice, 1) => hire_again(world, who, requester, selection),
            (Conduct::Reclaims, 1) => withdraw_on_the_side(world, who, requester.id(), tokens),
            _ => {}
        }
    }
    // The answer to a swap that went through can be lost too.
    match world.audit.funded.get(&key).cloned() {
        Some(tokens) => world.is_answered().then_some(Outcome::Funded { try_number, tokens }),
        None => (!is_wanted).then(|| Outcome::NotFunded { try_number, why: "it is over".into() }),
    }
}

fn reclaim(requester: &Requester, world: &mut World, who: Who) -> Option<Outcome> {
    let selection = requester.funded()?.selection();
    let reclaim = requester.funded()?.reclaim()?;
    let now = world.true_time();
    let mut keys = requester.return_secrets(selection);
    if selection.is_a_batch() {
        keys.push(requester.refund_secret().clone());
    }
    let escrow = world.mint.take_back(who, reclaim.escrow, reclaim.unlock, &keys, now);
    let mut fees = Amount::ZERO;
    for (token, signatures) in reclaim.fees {
        fees += world.mint.take_back(who, token, &Unlock::Signatures(vec![signatures.to_vec()]), &[], now);
    }
    Some(Outcome::Returned { try_number: selection.try_number, escrow, fees })
}
