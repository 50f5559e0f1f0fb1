//! What Oracles do, well and badly.

use std::sync::LazyLock;

use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::frost::{Ceremony, Group, Keyring, Share};
use earnest_protocol::message::{Factor, Judgement};
use earnest_protocol::oracle::{Oracle, Outcome, Policy, Task};
use earnest_protocol::{BountyId, Env, Inbound, Input, Machine, Records, RoleState};
use nostr::PublicKey;
use rand::{SeedableRng, rngs::StdRng};

use crate::driver::Role;
use crate::world::{Conduct, Kind, START, TIMING, Who, World, keys_of};
use crate::{audit, mint, worker};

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
            endpoint: format!("https://oracle{who}.test").parse().unwrap(),
            blossom_servers: Vec::new(),
            notary_key: NotarySigner::new(&[70 + who as u8; 32]).unwrap().key(),
            factors: vec![Factor::Tlsn, Factor::Fetch],
            places: Default::default(),
            has_room: true,
            unsound_locks: Vec::new(),
        };
        Self::open(request, &policy, &mut world.env(who)).ok()
    }

    fn perform(&self, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
        if !world.is_answered() {
            return None;
        }
        match task {
            Task::Inspect(selection) => {
                let tokens = &self.candidate()?.tokens;
                Some(Outcome::Inspected(
                    selection,
                    world.mint.report([&tokens.escrow].into_iter().chain(tokens.fees.get(&world.key(who)))),
                ))
            }
            Task::BankFee => {
                let fee = self.fee()?;
                world
                    .mint
                    .redeem(who, fee.token.token(), |_, proof| proof.sign_p2pk(fee.key.expose().clone()).unwrap());
                Some(Outcome::FeeBanked)
            }
            Task::Judge => {
                let result = self.accepted()?.result()?;
                let Some(attachment) = result.attachments().first() else {
                    return Some(Outcome::Judged(Judgement::failing("no_presentation")));
                };
                let blob = world.blossom[&attachment.blossom_hash.0].clone();
                world.parties[who].store.add_blob::<Self>(self.id(), &blob, usize::MAX).unwrap();
                let approves = match world.conduct(who) {
                    Conduct::Dawdles => return None,
                    Conduct::ApprovesAll => true,
                    Conduct::RejectsAll => false,
                    _ => result.open(vec![blob]).unwrap().presentation.unwrap() == worker::GOOD,
                };
                audit::on_judged(world, who, &self.accepted()?.sealed, approves);
                Some(Outcome::Judged(if approves { Judgement::default() } else { Judgement::failing("wrong") }))
            }
            Task::AwaitSession(_) => None,
            Task::Mirror => Some(Outcome::Mirrored),
            Task::AwaitSpent => {
                world.mint.is_spent(&self.accepted()?.sealed.tokens.escrow).then_some(Outcome::ReleaseConfirmed)
            }
        }
    }

    fn on_status(&self, world: &mut World, who: Who) {
        audit::on_oracle_status(world, who, self);
    }
}
