//! The checks at the end of a run, which compare what each party was told and was owed with the mint's books.

use earnest_protocol::message::{Attachment, EscrowType};
use earnest_protocol::oracle::Oracle;
use earnest_protocol::requester::{Ending, Requester, RequesterStatus};
use earnest_protocol::worker::{Worker, WorkerStatus};
use earnest_protocol::{Approval, BountyId, Effect, Machine, Party, Standing, TokenText};
use nostr::Timestamp;

use crate::audit::Escrow;
use crate::batch_audit;
use crate::mint::{Locked, Way};
use crate::world::{Conduct, Kind, SECOND, START, TIMING, Who, World};

/// The seconds in which a calm world gives the money of a failed witnessed page back.
pub const PAGE_RETURNED_WITHIN: u64 = 30;

pub fn close(world: &mut World) {
    let escrows = &world.audit.escrows;
    for escrow in escrows {
        check_one_way(world, escrow);
        batch_audit::check_split(world, escrow);
        check_pay(world, escrow);
    }
    let mut outcomes = Vec::new();
    for (id, asked) in &world.audit.asked {
        let tries = Vec::from_iter(escrows.iter().filter(|escrow| escrow.bounty_id == *id));
        check_one_worker_and_one_fee(world, &tries);
        let standing = world.load::<Requester>(asked.by, *id).map(|state| state.machine.standing());
        assert!(standing.is_none_or(|standing| standing == Standing::Done), "a bounty never ends");
        if is_honest_requester(world, asked.by) && !tries.is_empty() {
            check_requester(world, asked.by, *id, &tries);
        }
        outcomes.extend(tries.iter().flat_map(|escrow| outcomes_of(world, escrow)));
    }
    check_that_nothing_is_left(world);
    outcomes.iter().for_each(|outcome| world.audit.count(outcome));
}

pub fn is_honest_requester(world: &World, who: Who) -> bool {
    [Conduct::Honest, Conduct::Fickle].contains(&world.conduct(who))
}

pub fn locked<'a>(world: &'a World, token: &TokenText) -> &'a Locked {
    &world.mint.locked[token.expose()]
}

/// What the escrow's Worker has netted.
pub fn pay(world: &World, escrow: &Escrow) -> Option<u64> {
    locked(world, &escrow.tokens.escrow).swap(Way::Paid).map(|swap| swap.netted)
}

pub fn is_calm_from(world: &World, time: Timestamp) -> bool {
    world.storm.is_calm_from(time.as_secs().saturating_sub(START) * SECOND)
}

pub fn has_hired(world: &World, escrow: &Escrow, conduct: Conduct) -> bool {
    escrow.oracles.iter().any(|oracle| world.conduct(*oracle) == conduct)
}

fn check_that_nothing_is_left(world: &World) {
    for ((who, id, effect), task) in &world.audit.tasks {
        assert!(task.is_cancelled(), "scheduling: party {who} never withdraws {effect} of {id:.8}");
    }
    let mint = &world.mint;
    let mut dust = 0;
    for locked in mint.locked.values().filter(|locked| !locked.is_forged) {
        let unspent = locked.unspent();
        assert!(locked.sats_in(&unspent) <= mint.fee_on(unspent.len()), "invariant 15: money is left locked");
        dust += locked.sats_in(&unspent);
    }
    let balances: i64 = mint.balances.values().sum();
    assert_eq!(balances + (mint.fees + dust) as i64, 0, "the model mint's own books do not add up");
    for who in world.all(Kind::Oracle) {
        for id in world.parties[who].store.newest::<Oracle>(u32::MAX).unwrap() {
            let state = world.load::<Oracle>(who, id).unwrap();
            let is_idle = state.effects().iter().all(|effect| *effect == Effect::Listen);
            assert!(state.machine.standing() == Standing::Done && is_idle, "an Oracle keeps a secret for ever");
        }
    }
}

fn check_one_way(world: &World, escrow: &Escrow) {
    let mut both_ways = escrow.approved_by.intersection(&escrow.returned_by);
    let is_two_faced = |oracle: &Who| world.conduct(*oracle) == Conduct::TwoFaced;
    assert!(both_ways.all(is_two_faced), "invariant 24: an Oracle gives its part to both parties");
    let opens_both_ways = locked(world, &escrow.tokens.escrow).opens_both_ways();
    assert!(!opens_both_ways || has_hired(world, escrow, Conduct::TwoFaced), "invariant 24: an escrow opens both ways");
}

fn check_pay(world: &World, escrow: &Escrow) {
    let paid = pay(world, escrow);
    assert!(
        escrow.batch.is_some() || paid.is_none_or(|net| net >= escrow.price),
        "invariant 3: a Worker nets less than its quote"
    );
    let Some(worker) = escrow.worker else { return };
    let is_owed = world.conduct(worker) == Conduct::Honest && has_earned_its_pay(world, escrow);
    // From the locktime on, many mints take only the refund key.
    let token = locked(world, &escrow.tokens.escrow);
    let is_paid_in_time = token.swap(Way::Paid).is_some_and(|swap| swap.at <= token.lock.locktime);
    assert!(is_paid_in_time || !is_owed, "invariant 12: an honest Worker with t honest Oracles is not paid in time");
    let told = match world.load::<Worker>(worker, escrow.bounty_id).map(|state| state.machine.status()) {
        // A Requester can hire a Worker twice in one bounty, and the Worker works for one of those escrows.
        Some(WorkerStatus::Paid { amount }) if escrow.worked_for.is_some() => Some(amount.to_u64()),
        _ => None,
    };
    assert_eq!(told, paid, "invariant 16: a Worker's pay is not what it was told");
}

/// Whether t honest Oracles have approved an honest Worker, or would have unless a storm had made it too slow for them.
fn has_earned_its_pay(world: &World, escrow: &Escrow) -> bool {
    let is_a_quorum = |oracles: Vec<&Who>| {
        oracles.into_iter().filter(|oracle| world.conduct(**oracle) == Conduct::Honest).count() >= escrow.needed
    };
    let Some(trusted) = &escrow.worked_for else { return false };
    if let Some(batch) = &escrow.batch {
        return !batch.stored.is_empty() && is_a_quorum(escrow.accepted_by.iter().collect());
    }
    let was_in_time = if escrow.is_witnessed {
        let is_true = !world.audit.asked[&escrow.bounty_id].is_false;
        is_true
            && is_calm_from(world, escrow.locked_at)
            && is_a_quorum(escrow.accepted_by.intersection(trusted).collect())
    } else {
        escrow.is_submitted && is_calm_from(world, escrow.deadline) && is_a_quorum(escrow.accepted_by.iter().collect())
    };
    was_in_time || is_a_quorum(escrow.approved_by.iter().collect())
}

fn check_one_worker_and_one_fee(world: &World, tries: &[&Escrow]) {
    let paid = tries.iter().filter(|escrow| pay(world, escrow).is_some());
    let paid = paid.filter(|escrow| world.conduct(escrow.requester) != Conduct::HiresTwice);
    assert!(paid.count() <= 1, "invariant 25: a Requester pays two Workers");
    for oracle in world.all(Kind::Oracle) {
        let fees = tries.iter().filter_map(|escrow| escrow.tokens.fees.get(&world.key(oracle)));
        let taken = fees.flat_map(|fee| &locked(world, fee).swaps).filter(|swap| swap.by == oracle);
        assert!(taken.count() <= 1, "invariant 25: an Oracle takes two fees");
    }
}

fn check_requester(world: &World, who: Who, id: BountyId, tries: &[&Escrow]) {
    let requester = world.load::<Requester>(who, id).unwrap().machine;
    let RequesterStatus::Ended { ending, .. } = requester.status() else { panic!("a bounty never ends") };
    let tokens = tries.iter().flat_map(|escrow| escrow.tokens.fees.values().chain([&escrow.tokens.escrow]));
    let came_back = tokens.flat_map(|token| &locked(world, token).swaps).filter(|swap| swap.by == who);
    let told: u64 = requester.tries().iter().map(|one| one.refunded().unwrap().to_u64()).sum();
    assert_eq!(told, came_back.map(|swap| swap.netted).sum::<u64>(), "invariant 16: a refund is not what was told");

    let last = tries.last().unwrap();
    let is_approved = matches!(ending, Ending::Approved { .. });
    assert!(!is_approved || last.approved_by.len() >= last.needed, "invariant 7: a forged approval counts");
    let can_read = |approval: &&Approval| {
        let blob = |attachment: &Attachment| world.parties[who].store.blob::<Requester>(id, attachment.blossom_hash);
        let blobs: Option<Vec<_>> = approval.result.attachments().iter().map(|one| blob(one).unwrap()).collect();
        blobs.is_some_and(|blobs| approval.result.open(blobs).is_some())
    };
    let approvals = requester.funded().unwrap().approvals(&requester.request().terms);
    let readable: usize = approvals.iter().filter(can_read).map(|approval| approval.oracles.len()).sum();
    let has_evidence = readable >= last.needed || has_hired(world, last, Conduct::TwoFaced);
    let has_paid = pay(world, last).is_some();
    assert!(!has_paid || (is_approved && has_evidence), "invariant 8: the Requester has paid and has no evidence");
    batch_audit::check_requester(world, last, &requester, &ending);

    for escrow in tries.iter().filter(|escrow| is_due_back_soon(world, escrow)) {
        let due = if escrow.is_witnessed {
            escrow.locked_at + PAGE_RETURNED_WITHIN
        } else {
            escrow.deadline + 3 * TIMING.skew
        };
        let is_back = locked(world, &escrow.tokens.escrow).swap(Way::Returned).is_some_and(|swap| swap.at <= due);
        assert!(is_back, "returns: in a calm world, the money of a failed try is not back soon");
    }
}

/// Whether a try has failed with nothing to hold its return up.
fn is_due_back_soon(world: &World, escrow: &Escrow) -> bool {
    let has_failed = escrow.approved_by.len() < escrow.needed;
    // With no member to spare, a group's split vote makes a signature for neither party.
    let is_split =
        escrow.escrow_type == EscrowType::P2pkFrost && escrow.oracles.len() - escrow.approved_by.len() < escrow.needed;
    has_failed && !is_split && world.storm.ends_at == 0 && !has_hired(world, escrow, Conduct::Dawdles)
}

/// The lines of the tally that an escrow counts for.
fn outcomes_of(world: &World, escrow: &Escrow) -> Vec<String> {
    if !escrow.is_sound {
        return vec!["bad escrows".into()];
    }
    if escrow.batch.is_some() {
        return batch_audit::outcomes_of(world, escrow);
    }
    let token = locked(world, &escrow.tokens.escrow);
    let way = token.swaps[0].way;
    let mut outcomes = vec![format!("{way:?} under {}", escrow.escrow_type)];
    outcomes.extend(escrow.dropped_as.iter().map(|reason| format!("Dropped as {reason}")));
    let mut note = |what: &str, holds: bool| outcomes.extend(holds.then(|| what.to_owned()));
    note("Paid for a witnessed page", way == Way::Paid && escrow.is_witnessed);
    note("Paid for a Worker's result", way == Way::Paid && !escrow.is_witnessed);
    note("further tries", escrow.try_number > 1);
    note("Paid in a further try", way == Way::Paid && escrow.try_number > 1);
    note("Paid though withdrawn on the side", way == Way::Paid && world.conduct(escrow.requester) == Conduct::Reclaims);
    note("Returned in a calm world", is_honest_requester(world, escrow.requester) && is_due_back_soon(world, escrow));
    note("opened both ways by a two-faced Oracle", token.opens_both_ways());
    outcomes
}
