//! The invariants of `docs/protocol.md`, checked against what really happened and not against what a machine believes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use earnest_protocol::frost::Signers;
use earnest_protocol::message::{Direct, EscrowType, MessageType, Selection, Tokens};
use earnest_protocol::oracle::{Oracle, OracleStatus, Release};
use earnest_protocol::requester::{Ending, FundedBounty, Requester, RequesterStatus};
use earnest_protocol::worker::HiredBounty;
use earnest_protocol::{BountyId, Env, Inbound, Machine, Party};
use nostr::{Event, EventId, Keys, PublicKey, Timestamp};
use tokio_util::sync::CancellationToken;

use crate::batch_audit::{self, Batch};
use crate::driver::Role;
use crate::mint::Way;
use crate::relay::LONGEST_DELAY;
use crate::world::{Conduct, Kind, SECOND, Who, World};

/// A bounty, as its Requester has opened it.
pub struct Asked {
    pub by: Who,
    pub keys: Keys,
    /// The site's answer fails the conditions.
    pub is_false: bool,
    /// The Workers whose marks are in its records.
    pub marked: BTreeSet<PublicKey>,
}

/// What has become of one escrow.
pub struct Escrow {
    pub bounty_id: BountyId,
    pub try_number: u8,
    pub tokens: Tokens,
    pub escrow_type: EscrowType,
    pub is_witnessed: bool,
    pub batch: Option<Batch>,
    pub requester: Who,
    /// `None` for a fresh key of a flood.
    pub worker: Option<Who>,
    pub oracles: Vec<Who>,
    pub price: u64,
    pub needed: usize,
    pub is_sound: bool,
    pub locked_at: Timestamp,
    pub deadline: Timestamp,
    /// Once the Worker has worked for it, the Oracles that the Worker trusts.
    pub worked_for: Option<BTreeSet<Who>>,
    pub is_submitted: bool,
    pub accepted_by: BTreeSet<Who>,
    /// The Oracles that have accepted it, and whose stored state does not return it.
    held_by: BTreeSet<Who>,
    /// The Oracles whose own judgement was to approve, and those of them that have stored it.
    found_good_by: BTreeSet<Who>,
    pub approved_by: BTreeSet<Who>,
    /// The Oracles from which a return has left.
    pub returned_by: BTreeSet<Who>,
    /// The reasons for which Oracles have dropped its Worker.
    pub dropped_as: BTreeSet<String>,
    /// When each Oracle's verdict could first be read.
    verdicts_stored_at: BTreeMap<Who, u64>,
}

#[derive(Default)]
pub struct Audit {
    pub asked: BTreeMap<BountyId, Asked>,
    /// What the wallet has locked for each try.
    pub funded: BTreeMap<(BountyId, u8), Tokens>,
    pub tally: BTreeMap<String, u64>,
    pub escrows: Vec<Escrow>,
    /// The place of each selection's escrow.
    selections: BTreeMap<EventId, usize>,
    /// The one event that a party may send of some type in a try.
    sent_once: BTreeMap<(Who, BountyId, u8, String), EventId>,
    /// The bounties of which an Oracle has taken a cancellation before any acceptance.
    cancelled: BTreeSet<(Who, BountyId)>,
    /// Who has been sent each preimage.
    preimages: BTreeMap<[u8; 32], Who>,
    /// By the member, the asker and the session. A Requester numbers its sessions anew in each try.
    sign_requests: BTreeMap<(Who, BountyId, Who, u32), Vec<Signers>>,
    /// The commitments of the nonces that have signed.
    used_nonces: BTreeSet<String>,
    /// The latest task of each effect, by a token that is cancelled once the task has been withdrawn.
    pub tasks: BTreeMap<(Who, BountyId, String), CancellationToken>,
}

impl Audit {
    pub fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    pub fn escrow(&mut self, selection: EventId) -> &mut Escrow {
        &mut self.escrows[self.selections[&selection]]
    }
}

/// The selection that an acceptance, a verdict or a refusal is about.
fn selection_named_by(event: &Event) -> EventId {
    let tag = event.tags.iter().map(|tag| tag.as_slice()).find(|tag| tag[0] == "selection");
    EventId::from_hex(&tag.unwrap()[1]).unwrap()
}

/// A direct message, with its reader.
pub fn opened(world: &mut World, event: &Inbound) -> Option<(Who, Direct)> {
    if event.message_type() != MessageType::Direct {
        return None;
    }
    let to = *event.event().tags.public_keys().next()?;
    let asked = &world.audit.asked[&event.bounty_id()];
    let (reader, keys) = match world.holder_of(to) {
        Some(reader) => (reader, world.parties[reader].keys.clone()),
        None => (asked.by, asked.keys.clone()),
    };
    let env = Env { identity: &keys, ..world.env(reader) };
    Some((reader, Direct::read(event, event.bounty_id(), event.author(), &env).unwrap()))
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

pub fn on_locked(world: &mut World, who: Who, tokens: &Tokens, requester: &Requester, selection: &Selection) {
    let terms = &requester.request().terms;
    let escrow = Escrow {
        bounty_id: requester.id(),
        try_number: selection.try_number,
        tokens: tokens.clone(),
        escrow_type: terms.escrow_type,
        is_witnessed: terms.uses_witness_notary(),
        batch: selection.is_a_batch().then(|| Batch::of(selection)),
        requester: who,
        worker: world.holder_of(selection.worker()),
        oracles: selection.oracles().filter_map(|oracle| world.holder_of(oracle)).collect(),
        price: selection.quote.amount.to_u64(),
        needed: terms.quorum.min_approvals,
        is_sound: !matches!(world.conduct(who), Conduct::Underpays | Conduct::LocksBadly | Conduct::ForgesMoney),
        locked_at: world.true_time(),
        deadline: selection.deadline,
        worked_for: None,
        is_submitted: false,
        accepted_by: BTreeSet::new(),
        held_by: BTreeSet::new(),
        found_good_by: BTreeSet::new(),
        approved_by: BTreeSet::new(),
        returned_by: BTreeSet::new(),
        dropped_as: BTreeSet::new(),
        verdicts_stored_at: BTreeMap::new(),
    };
    world.audit.escrows.push(escrow);
}

/// Notes which money a selection holds.
pub fn on_sealed(world: &mut World, selection: EventId, tokens: &Tokens) {
    let place = world.audit.escrows.iter().position(|escrow| escrow.tokens.escrow == tokens.escrow);
    world.audit.selections.insert(selection, place.unwrap());
}

pub fn on_leaving(world: &mut World, who: Who, event: &Inbound) {
    let Event { id, content, tags, .. } = event.event();
    let bounty_id = event.bounty_id();
    let mut texts = tags.iter().flat_map(|tag| tag.as_slice()).chain([content]);
    assert!(!texts.any(|text| text.contains("cashuBo2F")), "invariant 9: a relay sees a token");

    let once_in_try = match (event.message_type(), world.parties[who].kind) {
        (MessageType::Commitment, _) => Some(1),
        (MessageType::Acceptance | MessageType::Verdict, Kind::Oracle) => {
            Some(world.audit.escrow(selection_named_by(event.event())).try_number)
        }
        // A selection that was made behind the machine's back is known already.
        (MessageType::Selection, _) if !world.audit.selections.contains_key(id) => {
            let requester = world.load::<Requester>(who, bounty_id).unwrap().machine;
            let is_it = |one: &&FundedBounty| one.sealed().is_some_and(|sealed| sealed.event.id == *id);
            let try_number = requester.tries().into_iter().find(is_it).unwrap().selection().try_number;
            on_sealed(world, *id, &world.audit.funded[&(bounty_id, try_number)].clone());
            Some(try_number)
        }
        _ => None,
    };
    if let Some(try_number) = once_in_try {
        let key = (who, bounty_id, try_number, format!("{:?}", event.message_type()));
        assert!(world.audit.sent_once.insert(key, *id).is_none(), "invariant 5: a second {:?}", event.message_type());
    }
    if let Some((reader, message)) = opened(world, event) {
        on_direct(world, who, reader, bounty_id, message);
    }
}

fn on_direct(world: &mut World, who: Who, reader: Who, bounty_id: BountyId, message: Direct) {
    let is_two_faced = world.conduct(who) == Conduct::TwoFaced;
    let part = match message {
        Direct::SignRequest { session, commitments } => {
            return world.audit.sign_requests.entry((reader, bounty_id, who, session)).or_default().push(commitments);
        }
        Direct::Return(message) => {
            let escrow = world.audit.escrow(selection_named_by(&message.notice));
            assert_eq!(reader, escrow.requester, "invariant 1: a return is not for the Requester");
            if let Direct::Share { proofs, .. } = &message.release {
                assert!(escrow.approved_by.contains(&who), "invariant 1: a rest without a stored approval");
                return batch_audit::on_released(escrow, Way::Returned, proofs, is_two_faced);
            }
            let may_pay = escrow.held_by.contains(&who) || escrow.approved_by.contains(&who);
            assert!(is_two_faced || !may_pay, "invariant 24: an Oracle returns an escrow that it may also release");
            escrow.returned_by.insert(who);
            message.release
        }
        Direct::Preimage { .. } | Direct::Signatures { .. } | Direct::SignatureShare { .. } | Direct::Share { .. } => {
            let is_approved = |escrow: &&mut Escrow| {
                escrow.bounty_id == bounty_id && escrow.worker == Some(reader) && escrow.approved_by.contains(&who)
            };
            let Some(escrow) = world.audit.escrows.iter_mut().find(is_approved) else {
                panic!("invariant 1: a release without a stored approval");
            };
            if let Direct::Share { proofs, .. } = &message {
                batch_audit::on_released(escrow, Way::Paid, proofs, is_two_faced);
            }
            message
        }
        _ => return,
    };
    match part {
        Direct::Preimage { preimage } => {
            let first_reader = *world.audit.preimages.entry(preimage.hash().0).or_insert(reader);
            assert!(is_two_faced || first_reader == reader, "invariant 24: an Oracle gives a preimage to both parties");
        }
        Direct::SignatureShare { session, .. } => {
            if let [signers] = &world.audit.sign_requests[&(who, bounty_id, reader, session)][..] {
                let nonces = serde_json::json!(signers[&world.key(who)]).to_string();
                assert!(world.audit.used_nonces.insert(nonces), "invariant 20: a nonce signs twice");
            }
        }
        _ => {}
    }
}

pub fn on_stored(world: &mut World, who: Who, event: &Inbound) {
    if event.message_type() == MessageType::Verdict {
        let now = world.elapsed;
        world.audit.escrow(selection_named_by(event.event())).verdicts_stored_at.insert(who, now);
    }
}

/// Checks that a Requester's clock does not end a bounty whose approvals have long been where they can be read.
pub fn on_requester_status(world: &mut World, requester: &Requester) {
    let (RequesterStatus::Returning { ending } | RequesterStatus::Ended { ending, refunded: None }) =
        requester.status()
    else {
        return;
    };
    if !matches!(ending, Ending::NoAcceptance | Ending::NoResult | Ending::NoVerdict) {
        return;
    }
    let tokens = requester.funded().unwrap().tokens();
    let escrow = world.audit.escrows.iter().find(|escrow| escrow.tokens.escrow == tokens.escrow).unwrap();
    let is_long_ago = |time: &u64| time + LONGEST_DELAY + SECOND < world.elapsed;
    let is_stored = |oracle: &&Who| {
        world.conduct(**oracle) != Conduct::TwoFaced && escrow.verdicts_stored_at.get(oracle).is_some_and(is_long_ago)
    };
    let is_approved = escrow.approved_by.iter().filter(is_stored).count() >= escrow.needed;
    assert!(!(is_approved && is_long_ago(&world.storm.ends_at)), "scheduling: a timer comes before a missed approval");
}

pub fn on_found_good(world: &mut World, who: Who, selection: EventId) {
    world.audit.escrow(selection).found_good_by.insert(who);
}

pub fn on_oracle_status(world: &mut World, who: Who, oracle: &Oracle) {
    if oracle.status() == OracleStatus::Cancelled {
        world.audit.cancelled.insert((who, oracle.id()));
    }
    let Some(accepted) = oracle.accepted() else { return };
    assert!(
        !world.audit.cancelled.contains(&(who, oracle.id())),
        "invariant 14: an Oracle accepts after a cancellation"
    );
    let stranger = world.key(who);
    let is_two_faced = world.conduct(who) == Conduct::TwoFaced;
    let escrow = world.audit.escrow(accepted.sealed.event.id);
    assert!(escrow.is_sound, "invariant 4: an Oracle accepts a bad escrow");
    escrow.accepted_by.insert(who);
    if let OracleStatus::Dropped { reason } = oracle.status() {
        escrow.dropped_as.insert(reason.to_string());
    }
    if accepted.is_returned() {
        escrow.held_by.remove(&who);
    } else {
        assert!(
            is_two_faced || !escrow.returned_by.contains(&who),
            "invariant 24: an Oracle may release an escrow that it has returned"
        );
        escrow.held_by.insert(who);
    }
    if let Some(batch) = &mut escrow.batch {
        batch.on_oracle_status(accepted, oracle.status());
    }
    if accepted.is_approved() {
        let is_judged = escrow.batch.is_some() || escrow.found_good_by.contains(&who);
        assert!(is_judged, "invariant 1: an approval that was not judged so");
        escrow.approved_by.insert(who);
    }
    for caller in [stranger, oracle.request().author()] {
        assert_eq!(oracle.release_for(caller), Release::NotTheWorker, "invariant 13: the endpoint serves a stranger");
    }
}

/// Called when a Worker reaches the site.
pub fn on_working(world: &mut World, who: Who, hired: &HiredBounty) {
    let trusted = hired.trusted().iter().filter_map(|oracle| world.holder_of(*oracle)).collect();
    let escrow = world.audit.escrow(hired.sealed.event.id);
    escrow.worked_for = Some(trusted);
    assert_eq!(escrow.worker, Some(who), "invariant 7: a Worker works on another's selection");
    assert!(escrow.is_sound, "invariant 4: a Worker works for a bad escrow");
    assert!(escrow.accepted_by.len() >= escrow.needed, "invariant 7: a Worker works on a forged acceptance");
}

pub fn on_submitted(world: &mut World, hired: &HiredBounty) {
    world.audit.escrow(hired.sealed.event.id).is_submitted = true;
}

pub fn on_redeeming(world: &mut World, hired: &HiredBounty) {
    let escrow = world.audit.escrow(hired.sealed.event.id);
    assert!(escrow.approved_by.len() >= escrow.needed, "invariant 2: a Worker can spend with fewer than t approvals");
}
