//! What Oracles do, well and badly.

use std::sync::LazyLock;

use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::frost::{Ceremony, Group, Keyring, Share};
use earnest_protocol::message::{EscrowType, Factor, Judgement, MessageType};
use earnest_protocol::oracle::{Oracle, Outcome, Policy, SessionEnd, Task};
use earnest_protocol::{BountyId, Env, Inbound, Input, Machine, Party, Records, RoleState};
use nostr::PublicKey;
use rand::{SeedableRng, rngs::StdRng};

use crate::driver::{Process, Role};
use crate::world::{Conduct, Kind, START, TIMING, Who, World, keys_of};
use crate::{audit, mint, notary, worker};

/// The first three Oracles are a FROST group, of which two can sign.
pub const GROUP_SIZE: usize = 3;
pub const GROUP_QUORUM: usize = 2;

static SHARES: LazyLock<Vec<Share>> = LazyLock::new(|| {
    let members = Vec::from_iter((0..GROUP_SIZE).map(|place| keys_of(Kind::Oracle, place)));
    let keyring = &Keyring::default();
    let records = &Records::default();
    let group =
        Group::new(&Vec::from_iter(members.iter().map(|keys| keys.public_key())), GROUP_QUORUM, "simulation").unwrap();
    let now = START.into();
    let timing = TIMING;
    let rng = &mut StdRng::seed_from_u64(0);
    let open = |identity| {
        Ceremony::open(group.clone(), Vec::new(), &mut Env { now, timing, identity, keyring, records, rng }).unwrap()
    };
    let mut ceremonies: Vec<_> = members.iter().map(open).collect();
    for _round in 1..=3 {
        let sent =
            ceremonies.iter().flat_map(|state| state.outbox.iter()).map(|one| Inbound::new(one.event.clone()).unwrap());
        for event in Vec::from_iter(sent) {
            for (state, identity) in ceremonies.iter_mut().zip(&members) {
                *state = state
                    .step(Input::Event(&event), &mut Env { now, timing, identity, keyring, records, rng })
                    .unwrap_or(state.clone());
            }
        }
    }
    ceremonies.iter().map(|state| state.machine.share().unwrap().clone()).collect()
});

pub fn keyring(place: usize) -> Keyring {
    Keyring { shares: SHARES.get(place).cloned().into_iter().collect(), run: 0 }
}

pub fn endpoint(who: Who) -> url::Url {
    format!("https://oracle{who}.test").parse().unwrap()
}

/// Sends the Worker the release that this approval would make, and stores nothing of that.
pub fn release_on_the_side(world: &mut World, who: Who, id: BountyId, approval: Outcome) {
    let state = world.load::<Oracle>(who, id).unwrap();
    // A group's release takes more than one message.
    if state.machine.request().terms.escrow_type != EscrowType::P2pkFrost
        && let Ok(approved) = state.step(Input::Outcome(approval), &mut world.env(who))
    {
        audit::on_oracle_status(world, who, &approved.machine);
        let is_new = |event: &&nostr::Event| state.outbox.get(event.id).is_none();
        for event in approved.outbox.iter().map(|outgoing| &outgoing.event).filter(is_new) {
            if MessageType::of(event) == Some(MessageType::Direct) {
                world.publish(who, event);
            }
        }
    }
}

/// What a call to an Oracle's endpoint finds, if it gets through.
pub fn reach(world: &mut World, oracle: PublicKey, id: BountyId) -> Option<RoleState<Oracle>> {
    let who = world.holder_of(oracle).filter(|who| world.parties[*who].process.is_some())?;
    if world.is_answered() { world.load(who, id) } else { None }
}

impl Role for Oracle {
    fn answer(world: &mut World, who: Who, request: &Inbound) -> Option<RoleState<Self>> {
        let policy = Policy {
            mints: vec![mint::url()],
            fee_ppm: [0, 30_000][who % 2],
            bids: 0..=u64::MAX,
            relays: Vec::new(),
            endpoint: endpoint(who),
            blossom_servers: Vec::new(),
            notary_key: NotarySigner::new(&[70 + who as u8; 32]).unwrap().key(),
            factors: vec![Factor::Tlsn, Factor::Fetch],
            places: Default::default(),
            has_room: true,
            unsound_locks: Vec::new(),
        };
        Self::open(request, &policy, &mut world.env(who)).ok()
    }

    async fn perform(&self, process: &Process<Self>, task: Task) -> Option<Outcome> {
        let who = process.who;
        if let Task::AwaitSession(selection) = task {
            notary::await_absence(process, selection).await;
            return Some(Outcome::Session { selection, end: SessionEnd::NoneCame });
        }
        process.over_network(|world| if world.is_answered() { call(self, world, who, task) } else { None }).await
    }

    fn on_status(&self, world: &mut World, who: Who) {
        audit::on_oracle_status(world, who, self);
    }
}

/// The outcome of a task that is one call to a server.
fn call(oracle: &Oracle, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
    match task {
        Task::Inspect(selection) => {
            let tokens = &oracle.candidate()?.tokens;
            let report = world.mint.report([&tokens.escrow].into_iter().chain(tokens.fees.get(&world.key(who))));
            Some(Outcome::Inspected(selection, report))
        }
        Task::BankFee => {
            let fee = oracle.fee()?;
            world.mint.redeem(who, fee.token.token(), None, &[fee.key], world.true_time());
            Some(Outcome::FeeBanked)
        }
        Task::Judge => judge(oracle, world, who).map(Outcome::Judged),
        Task::Mirror => Some(Outcome::Mirrored),
        Task::AwaitSpent => {
            world.mint.is_spent(&oracle.accepted()?.sealed.tokens.escrow).then_some(Outcome::ReleaseConfirmed)
        }
        Task::AwaitSession(_) => unreachable!("it calls no server"),
    }
}

fn judge(oracle: &Oracle, world: &mut World, who: Who) -> Option<Judgement> {
    let conduct = world.conduct(who);
    if conduct == Conduct::Dawdles {
        return None;
    }
    let accepted = oracle.accepted()?;
    let result = accepted.result()?;
    let blob = world.blossom[&result.attachments()[0].blossom_hash.0].clone();
    world.parties[who].store.add_blob::<Oracle>(oracle.id(), &blob, usize::MAX).unwrap();
    let is_good = match conduct {
        Conduct::ApprovesAll | Conduct::TwoFaced => true,
        Conduct::RejectsAll => false,
        _ => result.open(vec![blob]).unwrap().presentation.unwrap() == worker::GOOD,
    };
    if is_good {
        audit::on_found_good(world, who, accepted.sealed.event.id);
    }
    if conduct == Conduct::TwoFaced {
        release_on_the_side(world, who, oracle.id(), Outcome::Judged(Judgement::default()));
    }
    Some(if is_good && conduct != Conduct::TwoFaced { Judgement::default() } else { Judgement::failing("wrong") })
}
