//! The invariants of `docs/protocol.md`, checked against what really happened and not against what a machine believes.

use std::collections::{BTreeMap, BTreeSet};

use earnest_protocol::frost::Signers;
use earnest_protocol::message::{Direct, EscrowType, MessageType, Sealed, Selection, Tokens};
use earnest_protocol::oracle::{self, Oracle, Release};
use earnest_protocol::requester::{self, Ending, Requester};
use earnest_protocol::worker::{self, HiredBounty, Worker};
use earnest_protocol::{BountyId, Inbound, Machine, Party, Standing, TokenText};
use nostr::{EventId, JsonUtil};

use crate::world::{Conduct, Kind, Who, World};

/// What has become of one escrow.
struct Escrow {
    query: BountyId,
    escrow_type: EscrowType,
    requester: Who,
    worker: Who,
    price: u64,
    needed: usize,
    is_sound: bool,
    /// A Requester can hire a Worker twice in one bounty, and the Worker works for one of those escrows.
    is_worked_for: bool,
    accepted_by: BTreeSet<Who>,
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
    /// By the token's text.
    escrows: BTreeMap<String, Escrow>,
    /// The one event that a party may send of some type in a bounty.
    sent_once: BTreeMap<(Who, BountyId, String), EventId>,
    /// Bounties that an Oracle has said it will never pay.
    turned_down: BTreeSet<(Who, BountyId)>,
    sign_requests: BTreeMap<(Who, BountyId, u32), Signers>,
    /// By a nonce's commitments, the message whose shares it signed.
    used_nonces: BTreeMap<String, EventId>,
}

impl Audit {
    pub fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    fn escrow(&mut self, job: &Sealed) -> &mut Escrow {
        self.escrows.get_mut(job.tokens.escrow.expose()).unwrap()
    }
}

/// A direct message to a Worker or an Oracle, with its reader.
pub fn opened(world: &mut World, event: &Inbound) -> Option<(Who, Direct)> {
    let to = event.event().tags.public_keys().next().filter(|_| event.message_type() == MessageType::Direct)?;
    let reader = world.holder_of(*to)?;
    Some((reader, Direct::read(event, event.bounty_id(), event.author(), &world.env(reader)).unwrap()))
}

pub fn on_locked(world: &mut World, who: Who, token: &TokenText, requester: &Requester, selection: &Selection) {
    let (terms, is_sound) = (
        &requester.request().terms,
        ![Conduct::Underpays, Conduct::LocksBadly, Conduct::ForgesMoney].contains(&world.conduct(who)),
    );
    let (accepted_by, found_good_by, approved_by) = Default::default();
    let escrow = Escrow {
        query: requester.id(),
        escrow_type: terms.escrow_type,
        requester: who,
        worker: world.holder_of(selection.worker()).unwrap(),
        price: selection.quote.amount.to_u64(),
        needed: terms.quorum.min_approvals,
        is_sound,
        accepted_by,
        found_good_by,
        approved_by,
        is_owed: false,
        is_worked_for: false,
    };
    world.audit.escrows.insert(token.expose().to_owned(), escrow);
}

pub fn on_leaving(world: &mut World, who: Who, event: &Inbound) {
    let (id, query, is_oracle) = (event.event().id, event.bounty_id(), world.parties[who].kind == Kind::Oracle);
    assert!(!event.event().as_json().contains("cashuBo2F"), "invariant 9: a relay sees a token");
    let is_once = match event.message_type() {
        MessageType::Commitment | MessageType::Acceptance | MessageType::Verdict => is_oracle,
        MessageType::Selection => world.conduct(who) != Conduct::HiresTwice,
        _ => false,
    };
    let key = (who, query, format!("{:?}", event.message_type()));
    assert!(
        !is_once || *world.audit.sent_once.entry(key).or_insert(id) == id,
        "invariant 5: a second {:?}",
        event.message_type()
    );

    let says_withdrawn = event.event().tags.iter().any(|tag| tag.as_slice() == ["status", "error", "withdrawn"]);
    if is_oracle && says_withdrawn && world.conduct(world.audit.asked[&query]) != Conduct::HiresTwice {
        world.audit.turned_down.insert((who, query));
    }

    let Some((reader, message)) = opened(world, event) else { return };
    if let Direct::Preimage { .. } | Direct::Signatures { .. } | Direct::SignatureShare { .. } = message {
        let is_approved =
            |escrow: &Escrow| escrow.query == query && escrow.worker == reader && escrow.approved_by.contains(&who);
        assert!(world.audit.escrows.values().any(is_approved), "invariant 1: a release without a stored approval");
    }
    match message {
        Direct::SignRequest { session, commitments } => {
            drop(world.audit.sign_requests.insert((reader, query, session), commitments))
        }
        Direct::SignatureShare { session, .. } => {
            let nonces =
                serde_json::json!(world.audit.sign_requests[&(who, query, session)][&event.author()]).to_string();
            assert_eq!(*world.audit.used_nonces.entry(nonces).or_insert(id), id, "invariant 20: a nonce signs twice");
        }
        _ => {}
    }
}

pub fn on_judged(world: &mut World, who: Who, job: &Sealed, approves: bool) {
    world.audit.escrow(job).found_good_by.extend(approves.then_some(who));
}

pub fn on_oracle_status(world: &mut World, who: Who, oracle: &Oracle) {
    use oracle::OracleStatus::*;
    if let Cancelled | Withdrawn | Rejected { .. } = oracle.status() {
        world.audit.turned_down.insert((who, oracle.id()));
    } else if let Some(case) = oracle.accepted() {
        assert!(!world.audit.turned_down.contains(&(who, oracle.id())), "invariant 14: an Oracle goes back on its no");
        let (stranger, escrow) = (world.key(who), world.audit.escrow(&case.sealed));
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

pub fn on_working(world: &mut World, job: &HiredBounty) {
    let escrow = world.audit.escrow(&job.sealed);
    escrow.is_worked_for = true;
    assert!(escrow.is_sound, "invariant 4: a Worker works for a bad escrow");
    assert!(escrow.accepted_by.len() >= escrow.needed, "invariant 7: a Worker works on a forged acceptance");
}

pub fn on_submitted(world: &mut World, who: Who, job: &HiredBounty) {
    let is_honest = |who: &Who| world.conduct(*who) == Conduct::Honest;
    let honest = job.accepted().iter().filter_map(|oracle| world.holder_of(*oracle)).filter(is_honest).count();
    let (is_honest, escrow) = (is_honest(&who), world.audit.escrow(&job.sealed));
    escrow.is_owed = is_honest && honest >= escrow.needed;
}

pub fn on_redeeming(world: &mut World, job: &HiredBounty) {
    let escrow = world.audit.escrow(&job.sealed);
    assert!(escrow.approved_by.len() >= escrow.needed, "invariant 2: a Worker can spend with fewer than t approvals");
}

pub fn at_the_end(world: &mut World) {
    world.parties.iter_mut().for_each(|party| party.remembered.clear());
    let mint = &world.mint;
    assert!(
        mint.locked.values().all(|locked| locked.is_forged || locked.spent.is_some()),
        "invariant 15: money is left locked"
    );
    assert_eq!(mint.balances.values().sum::<i64>() + mint.fees as i64, 0, "the model mint's own books do not add up");
    for (id, who) in &world.audit.asked {
        let standing = world.load::<Requester>(*who, *id).map(|query| query.machine.standing());
        assert!(standing.is_none_or(|standing| standing == Standing::Done), "a query never ends");
    }
    for who in world.all(Kind::Oracle) {
        assert_eq!(world.parties[who].store.unfinished::<Oracle>().unwrap(), [], "an Oracle keeps a secret for ever");
    }
    for (token, escrow) in std::mem::take(&mut world.audit.escrows) {
        let outcome = settle(world, &token, &escrow);
        world.audit.count(&outcome);
    }
}

/// Compares what its parties have been told with the mint's books.
fn settle(world: &World, token: &str, escrow: &Escrow) -> String {
    let paid = world.mint.locked[token].spent.filter(|(taker, _)| *taker == escrow.worker).map(|(_, net)| net);
    assert!(paid.is_some() || !escrow.is_owed, "invariant 12: an honest Worker with t honest Oracles is not paid");
    assert!(paid.is_none_or(|net| net >= escrow.price), "invariant 3: a Worker nets less than its quote");
    let worker = world.load::<Worker>(escrow.worker, escrow.query).map(|query| query.machine.clone());
    let told = worker.filter(|_| escrow.is_worked_for);
    let told = told.and_then(|worker| {
        if let worker::WorkerStatus::Paid { amount } = worker.status() { Some(amount.to_u64()) } else { None }
    });
    assert_eq!(told, paid, "invariant 16: a Worker's pay is not what it was told");

    if [Conduct::Honest, Conduct::Fickle].contains(&world.conduct(escrow.requester)) {
        let requester = world.load::<Requester>(escrow.requester, escrow.query).unwrap().machine.clone();
        let requester::RequesterStatus::Ended { ending, refunded } = requester.status() else {
            panic!("a query never ends")
        };
        let (bounty, is_approved) = (requester.funded().unwrap(), matches!(ending, Ending::Approved { .. }));
        let tokens = &world.audit.funded[&escrow.query];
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
                .blob::<Requester>(escrow.query, approval.result.attachments()[0].blossom_hash);
            blob.unwrap().is_some_and(|blob| approval.result.open(vec![blob]).is_some())
        };
        let readable = bounty.approvals(&requester.request().terms).iter().filter(|one| can_read(one)).count();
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
