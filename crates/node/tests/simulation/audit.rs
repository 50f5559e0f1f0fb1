//! The invariants of `docs/protocol.md`, checked against what really happened and not against what a machine believes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use earnest_protocol::frost::Signers;
use earnest_protocol::message::{Direct, EscrowType, MessageType, Sealed, Selection, Tokens};
use earnest_protocol::oracle::{self, Oracle, Release};
use earnest_protocol::requester::{self, Ending, Requester};
use earnest_protocol::worker::{self, HiredBounty, Worker};
use earnest_protocol::{BountyId, Effect, Inbound, Machine, Party, Standing, TokenText};
use nostr::{EventId, JsonUtil};
use tokio_util::sync::CancellationToken;

use crate::driver::Role;
use crate::relay::LONGEST_DELAY;
use crate::world::{Conduct, Kind, SECOND, Who, World};

/// What has become of one escrow.
struct Escrow {
    bounty_id: BountyId,
    escrow_type: EscrowType,
    requester: Who,
    worker: Who,
    price: u64,
    needed: usize,
    is_sound: bool,
    /// A Requester can hire a Worker twice in one bounty, and the Worker works for one of those escrows.
    is_worked_for: bool,
    accepted_by: BTreeSet<Who>,
    /// The honest Oracles that the Worker last made evidence for. One whose acceptance comes while it works gets none.
    honest_witnesses: usize,
    /// The Oracles whose own judgement was to approve, and those of them that have stored it.
    found_good_by: BTreeSet<Who>,
    approved_by: BTreeSet<Who>,
    /// An honest Worker has submitted to t honest Oracles.
    is_owed: bool,
}

#[derive(Default)]
pub struct Audit {
    pub asked: BTreeMap<BountyId, Who>,
    pub funded: BTreeMap<BountyId, Tokens>,
    pub tally: BTreeMap<String, u64>,
    /// Every escrow, by its token's text.
    escrows: BTreeMap<String, Escrow>,
    /// The one event that a party may send of some type in a bounty.
    sent_once: BTreeMap<(Who, BountyId, String), EventId>,
    /// Bounties that an Oracle has said it will never pay.
    turned_down: BTreeSet<(Who, BountyId)>,
    sign_requests: BTreeMap<(Who, BountyId, u32), Signers>,
    /// By a nonce's commitments, the message whose shares it signed.
    used_nonces: BTreeMap<String, EventId>,
    /// When the relay stored each Oracle's verdict on a bounty.
    verdicts_stored_at: BTreeMap<(Who, BountyId), u64>,
    /// The latest task of each effect, by a token that is cancelled once the task has been withdrawn.
    tasks: BTreeMap<(Who, BountyId, String), CancellationToken>,
}

impl Audit {
    pub fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    fn escrow(&mut self, sealed: &Sealed) -> &mut Escrow {
        self.escrows.get_mut(sealed.tokens.escrow.expose()).unwrap()
    }
}

/// A direct message to a Worker or an Oracle, with its reader.
pub fn opened(world: &mut World, event: &Inbound) -> Option<(Who, Direct)> {
    if event.message_type() != MessageType::Direct {
        return None;
    }
    let to = event.event().tags.public_keys().next()?;
    let reader = world.holder_of(*to)?;
    Some((reader, Direct::read(event, event.bounty_id(), event.author(), &world.env(reader)).unwrap()))
}

pub fn on_task_started(world: &mut World, who: Who, id: BountyId, effect: impl Debug, task: &CancellationToken) {
    let earlier = world.audit.tasks.insert((who, id, format!("{effect:?}")), task.clone());
    assert!(earlier.is_none_or(|earlier| earlier.is_cancelled()), "scheduling: two tasks run for {effect:?}");
}

/// Checks that a party's process, which has been ticked since another one changed a bounty, runs just that one's effects.
pub fn on_ticked<M: Role>(world: &mut World, who: Who, id: BountyId) {
    let (Some(_), Some(state)) = (&world.parties[who].process, world.load::<M>(who, id)) else { return };
    let listed: BTreeSet<_> = state.effects().iter().map(|effect| (who, id, format!("{effect:?}"))).collect();
    let mut running = world.audit.tasks.clone();
    running.retain(|(owner, bounty, _), task| *owner == who && *bounty == id && !task.is_cancelled());
    assert!(running.keys().eq(&listed), "scheduling: the tasks do not match what another process has stored");
    world.audit.count("changes by another process");
}

pub fn on_locked(world: &mut World, who: Who, token: &TokenText, requester: &Requester, selection: &Selection) {
    let terms = &requester.request().terms;
    let is_sound = !matches!(world.conduct(who), Conduct::Underpays | Conduct::LocksBadly | Conduct::ForgesMoney);
    let escrow = Escrow {
        bounty_id: requester.id(),
        escrow_type: terms.escrow_type,
        requester: who,
        worker: world.holder_of(selection.worker()).unwrap(),
        price: selection.quote.amount.to_u64(),
        needed: terms.quorum.min_approvals,
        is_sound,
        accepted_by: BTreeSet::new(),
        found_good_by: BTreeSet::new(),
        approved_by: BTreeSet::new(),
        honest_witnesses: 0,
        is_owed: false,
        is_worked_for: false,
    };
    world.audit.escrows.insert(token.expose().to_owned(), escrow);
}

pub fn on_leaving(world: &mut World, who: Who, event: &Inbound) {
    let id = event.event().id;
    let bounty_id = event.bounty_id();
    let is_oracle = world.parties[who].kind == Kind::Oracle;
    assert!(!event.event().as_json().contains("cashuBo2F"), "invariant 9: a relay sees a token");
    let is_once = match event.message_type() {
        MessageType::Commitment | MessageType::Acceptance | MessageType::Verdict => is_oracle,
        MessageType::Selection => world.conduct(who) != Conduct::HiresTwice,
        _ => false,
    };
    let key = (who, bounty_id, format!("{:?}", event.message_type()));
    assert!(
        !is_once || *world.audit.sent_once.entry(key).or_insert(id) == id,
        "invariant 5: a second {:?}",
        event.message_type()
    );

    let says_withdrawn = event.event().tags.iter().any(|tag| tag.as_slice() == ["status", "error", "withdrawn"]);
    if is_oracle && says_withdrawn && world.conduct(world.audit.asked[&bounty_id]) != Conduct::HiresTwice {
        world.audit.turned_down.insert((who, bounty_id));
    }

    let Some((reader, message)) = opened(world, event) else { return };
    if let Direct::Preimage { .. } | Direct::Signatures { .. } | Direct::SignatureShare { .. } = message {
        let is_approved = |escrow: &Escrow| {
            escrow.bounty_id == bounty_id && escrow.worker == reader && escrow.approved_by.contains(&who)
        };
        assert!(world.audit.escrows.values().any(is_approved), "invariant 1: a release without a stored approval");
    }
    match message {
        Direct::SignRequest { session, commitments } => {
            drop(world.audit.sign_requests.insert((reader, bounty_id, session), commitments))
        }
        Direct::SignatureShare { session, .. } => {
            let nonces =
                serde_json::json!(world.audit.sign_requests[&(who, bounty_id, session)][&event.author()]).to_string();
            assert_eq!(*world.audit.used_nonces.entry(nonces).or_insert(id), id, "invariant 20: a nonce signs twice");
        }
        _ => {}
    }
}

pub fn on_stored(world: &mut World, who: Who, event: &Inbound) {
    if event.message_type() == MessageType::Verdict {
        world.audit.verdicts_stored_at.insert((who, event.bounty_id()), world.elapsed);
    }
}

/// Checks that a Requester's clock does not end a bounty whose approvals have long been on a relay that can be read.
pub fn on_requester_status(world: &mut World, requester: &Requester) {
    let requester::RequesterStatus::Ended {
        ending: Ending::NoAcceptance | Ending::NoResult | Ending::NoVerdict,
        refunded: None,
    } = requester.status()
    else {
        return;
    };
    let is_long_ago = |time: &u64| time + LONGEST_DELAY + SECOND < world.elapsed;
    let is_on_relay =
        |oracle: &&Who| world.audit.verdicts_stored_at.get(&(**oracle, requester.id())).is_some_and(is_long_ago);
    let escrow = &world.audit.escrows[world.audit.funded[&requester.id()].escrow.expose()];
    let is_approved = escrow.approved_by.iter().filter(is_on_relay).count() >= escrow.needed;
    assert!(!(is_approved && is_long_ago(&world.storm.ends_at)), "scheduling: a timer comes before a missed approval");
}

pub fn on_judged(world: &mut World, who: Who, sealed: &Sealed, approves: bool) {
    if approves {
        world.audit.escrow(sealed).found_good_by.insert(who);
    }
}

pub fn on_oracle_status(world: &mut World, who: Who, oracle: &Oracle) {
    use oracle::OracleStatus::*;
    if let Cancelled | Withdrawn | Rejected { .. } = oracle.status() {
        world.audit.turned_down.insert((who, oracle.id()));
    } else if let Some(case) = oracle.accepted() {
        assert!(!world.audit.turned_down.contains(&(who, oracle.id())), "invariant 14: an Oracle goes back on its no");
        let stranger = world.key(who);
        let escrow = world.audit.escrow(&case.sealed);
        assert!(escrow.is_sound, "invariant 4: an Oracle accepts a bad escrow");
        escrow.accepted_by.insert(who);
        if case.is_approved() {
            assert!(escrow.found_good_by.contains(&who), "invariant 1: an approval that was not judged so");
            escrow.approved_by.insert(who);
        }
        for caller in [stranger, oracle.request().author()] {
            assert_eq!(
                oracle.release_for(caller),
                Release::NotTheWorker,
                "invariant 13: the endpoint serves a stranger"
            );
        }
    }
}

pub fn on_working(world: &mut World, hired: &HiredBounty) {
    let witnesses = hired.sealed.selection.oracles().filter_map(|oracle| world.holder_of(oracle));
    let honest_witnesses = witnesses.filter(|oracle| world.conduct(*oracle) == Conduct::Honest).count();
    let escrow = world.audit.escrow(&hired.sealed);
    escrow.is_worked_for = true;
    escrow.honest_witnesses = honest_witnesses;
    assert!(escrow.is_sound, "invariant 4: a Worker works for a bad escrow");
    assert!(escrow.accepted_by.len() >= escrow.needed, "invariant 7: a Worker works on a forged acceptance");
}

pub fn on_submitted(world: &mut World, who: Who, hired: &HiredBounty) {
    let is_honest = world.conduct(who) == Conduct::Honest;
    let escrow = world.audit.escrow(&hired.sealed);
    escrow.is_owed = is_honest && escrow.honest_witnesses >= escrow.needed;
}

pub fn on_redeeming(world: &mut World, hired: &HiredBounty) {
    let escrow = world.audit.escrow(&hired.sealed);
    assert!(escrow.approved_by.len() >= escrow.needed, "invariant 2: a Worker can spend with fewer than t approvals");
}

pub fn at_the_end(world: &mut World) {
    for ((who, id, effect), task) in &world.audit.tasks {
        assert!(task.is_cancelled(), "scheduling: party {who} never withdraws {effect} of {id:.8}");
    }
    let mint = &world.mint;
    assert!(
        mint.locked.values().all(|locked| locked.is_forged || locked.spent.is_some()),
        "invariant 15: money is left locked"
    );
    assert_eq!(mint.balances.values().sum::<i64>() + mint.fees as i64, 0, "the model mint's own books do not add up");
    for (id, who) in &world.audit.asked {
        let standing = world.load::<Requester>(*who, *id).map(|state| state.machine.standing());
        assert!(standing.is_none_or(|standing| standing == Standing::Done), "a bounty never ends");
    }
    for who in world.all(Kind::Oracle) {
        for id in world.parties[who].store.newest::<Oracle>(u32::MAX).unwrap() {
            let state = world.load::<Oracle>(who, id).unwrap();
            let is_idle = state.effects().iter().all(|effect| *effect == Effect::Listen);
            assert!(state.machine.standing() == Standing::Done && is_idle, "an Oracle keeps a secret for ever");
        }
    }
    for (token, escrow) in std::mem::take(&mut world.audit.escrows) {
        let outcome = settle(world, &token, &escrow);
        world.audit.count(&outcome);
    }
}

/// Compares what an escrow's parties have been told with the mint's books.
fn settle(world: &World, token: &str, escrow: &Escrow) -> String {
    let paid = world.mint.locked[token].spent.filter(|(taker, _)| *taker == escrow.worker).map(|(_, net)| net);
    assert!(paid.is_some() || !escrow.is_owed, "invariant 12: an honest Worker with t honest Oracles is not paid");
    assert!(paid.is_none_or(|net| net >= escrow.price), "invariant 3: a Worker nets less than its quote");
    let told = match world.load::<Worker>(escrow.worker, escrow.bounty_id).map(|state| state.machine.status()) {
        Some(worker::WorkerStatus::Paid { amount }) if escrow.is_worked_for => Some(amount.to_u64()),
        _ => None,
    };
    assert_eq!(told, paid, "invariant 16: a Worker's pay is not what it was told");

    if [Conduct::Honest, Conduct::Fickle].contains(&world.conduct(escrow.requester)) {
        let requester = world.load::<Requester>(escrow.requester, escrow.bounty_id).unwrap().machine;
        let requester::RequesterStatus::Ended { ending, refunded } = requester.status() else {
            panic!("a bounty never ends")
        };
        let funded = requester.funded().unwrap();
        let is_approved = matches!(ending, Ending::Approved { .. });
        let tokens = &world.audit.funded[&escrow.bounty_id];
        let came_back = tokens
            .fees
            .values()
            .chain([&tokens.escrow])
            .filter_map(|token| world.mint.locked[token.expose()].spent)
            .filter(|(taker, _)| *taker == escrow.requester);
        assert_eq!(
            refunded,
            Some(came_back.map(|(_, net)| net).sum::<u64>().into()),
            "invariant 16: a refund is not what was told"
        );
        assert!(!is_approved || escrow.approved_by.len() >= escrow.needed, "invariant 7: a forged approval counts");
        let can_read = |approval: &earnest_protocol::Approval| {
            let blob = world.parties[escrow.requester]
                .store
                .blob::<Requester>(escrow.bounty_id, approval.result.attachments()[0].blossom_hash);
            blob.unwrap().is_some_and(|blob| approval.result.open(vec![blob]).is_some())
        };
        let readable = funded.approvals(&requester.request().terms).iter().filter(|one| can_read(one)).count();
        assert!(
            paid.is_none() || (is_approved && readable >= escrow.needed),
            "invariant 8: the Requester has paid and has no evidence"
        );
    }
    match paid {
        Some(_) => format!("paid by {:?}", escrow.escrow_type),
        None if escrow.is_sound => "refunded".into(),
        None => "bad escrows".into(),
    }
}
