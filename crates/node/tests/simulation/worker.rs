//! What Workers do, well and badly.

use earnest_protocol::message::{
    Acceptance, Attached, BlobKey, Direct, MessageType, Refusal, RefusalCode, Verdict, WorkResult,
};
use earnest_protocol::oracle::Release;
use earnest_protocol::worker::{Outcome, Policy, Task, Worker, WorkerStatus};
use earnest_protocol::{Amount, Env, Hash32, Inbound, Machine, Party, Reason, RoleState};
use nostr::{EventId, Keys, SecretKey};
use rand::Rng;

use crate::driver::{Process, Role};
use crate::world::{Conduct, Kind, Who, World};
use crate::{audit, mint, notary, oracle};

/// One more than a Requester keeps quotes of any repute.
const FLOOD: usize = 9;
pub const GOOD: &[u8] = b"what the site said";

fn result(world: &mut World, who: Who) -> WorkResult {
    let evidence = if world.conduct(who) == Conduct::Cheats { b"a lie" } else { GOOD };
    let mut result = WorkResult::default();
    let (key, blob) = BlobKey::encrypt(evidence, &mut world.rng);
    result.attach(Attached::Presentation, &blob, key, vec!["https://blossom.test".parse().unwrap()]);
    world.blossom.insert(Hash32::of(&blob).0, blob);
    result
}

pub fn watches_mailboxes(who: Who) -> bool {
    !who.is_multiple_of(3)
}

fn policy(world: &World, who: Who, trusted: &[Who], price: Option<u64>) -> Policy {
    let watched = trusted.iter().filter(|_| watches_mailboxes(who));
    Policy {
        mints: vec![mint::url()],
        price: price.map(Amount::from),
        least_price: Amount::ONE,
        has_prover: true,
        mailboxes: watched.map(|oracle| (world.key(*oracle), oracle::endpoint(*oracle))).collect(),
        ..Policy::trusting(trusted.iter().map(|oracle| world.key(*oracle)).collect())
    }
}

/// Lets misbehaving Workers act on an event the moment that it can be read.
pub fn on_sent(world: &mut World, sender: Who, event: &Inbound) {
    if event.message_type() == MessageType::Request {
        for who in world.all(Kind::Worker) {
            if world.conduct(who) == Conduct::Floods {
                flood(world, who, event);
            }
        }
    }
    ask_for_a_second_share(world, sender, event);
}

/// Has quotes of 1 sat by fresh keys reach the Requester before anyone else has heard its request.
fn flood(world: &mut World, who: Who, request: &Inbound) {
    let policy = policy(world, who, &world.all(Kind::Oracle), Some(1));
    for _ in 0..FLOOD {
        let identity = &Keys::new(SecretKey::from_slice(&world.rng.r#gen::<[u8; 32]>()).unwrap());
        let Ok(state) = Worker::open(request, &policy, &mut Env { identity, ..world.env(who) }) else { return };
        for quote in state.outbox.iter() {
            world.hear(world.audit.asked[&request.bounty_id()].by, Inbound::new(quote.event.clone()).unwrap().into());
        }
    }
}

/// A Worker that cheats asks each signer to sign once more with the same nonces, which would give its share of the key away.
fn ask_for_a_second_share(world: &mut World, who: Who, event: &Inbound) {
    if world.conduct(who) == Conduct::Cheats
        && let Some((to, Direct::SignRequest { session: session @ ..1000, mut commitments })) =
            audit::opened(world, event)
    {
        let to = world.key(to);
        for (signer, pairs) in &mut commitments {
            if *signer != to {
                pairs[0].reverse();
            }
        }
        let again = Direct::SignRequest { session: session + 1000, commitments }.sign(
            event.bounty_id(),
            to,
            &mut world.env(who),
        );
        world.publish(who, &again.unwrap());
    }
}

impl Role for Worker {
    fn answer(world: &mut World, who: Who, request: &Inbound) -> Option<RoleState<Self>> {
        if world.conduct(who) == Conduct::Floods {
            return None;
        }
        let mut trusted = world.all(Kind::Oracle);
        if trusted.len() > 1 {
            trusted.retain(|_| world.rng.gen_bool(0.95));
        }
        let price = world.rng.gen_bool(0.3).then_some(8);
        Self::open(request, &policy(world, who, &trusted, price), &mut world.env(who)).ok()
    }

    async fn perform(&self, process: &Process<Self>, task: Task) -> Option<Outcome> {
        let who = process.who;
        let conduct = process.world().conduct(who);
        if task == Task::Prove && conduct == Conduct::Retracts {
            let world = &mut *process.world();
            let sealed = &self.hired()?.sealed;
            let refusal = Refusal::new(RefusalCode::Declined).sign(self.request(), Some(sealed), &mut world.env(who));
            world.publish(who, &refusal);
        }
        match task {
            Task::Prove if conduct == Conduct::GivesUp => Some(Outcome::CannotProve(Reason::SiteUnreachable.into())),
            Task::Prove if self.request().terms.uses_witness_notary() => Some(notary::carry_all(process, self).await),
            _ => process.over_network(|world| call(self, world, who, task)).await,
        }
    }

    fn on_status(&self, world: &mut World, who: Who) {
        let Some(hired) = self.hired() else { return };
        match (self.status(), world.conduct(who)) {
            (WorkerStatus::Selected, Conduct::Dies) => world.kill(who),
            (WorkerStatus::Selected, Conduct::Cheats) => forge(self, world, who),
            (WorkerStatus::Submitted, _) => audit::on_submitted(world, hired),
            _ => {}
        }
    }
}

/// Sends what only an Oracle may: an acceptance, an approval, and the result of a witnessed page.
fn forge(worker: &Worker, world: &mut World, who: Who) {
    let request = worker.request();
    let sealed = &worker.hired().unwrap().sealed;
    let result = result(world, who);
    let env = &mut world.env(who);
    let verdict = Verdict {
        result: EventId::all_zeros(),
        proven_pages: None,
        checks: Vec::new(),
        failures: Vec::new(),
        warnings: Vec::new(),
    };
    let mut forgeries = vec![Acceptance::sign(request, sealed, env), verdict.sign(request, sealed, env).event];
    if request.terms.uses_witness_notary() {
        forgeries.push(result.seal(request, sealed, env).unwrap());
    }
    for forgery in forgeries {
        world.publish(who, &forgery);
    }
}

/// The outcome of a task that is one call to a server.
fn call(worker: &Worker, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
    let id = worker.id();
    let hired = worker.hired()?;
    let escrow = &hired.sealed.tokens.escrow;
    match task {
        Task::Inspect => world.is_answered().then(|| Outcome::Inspected(world.mint.report([]))),
        Task::Prove => {
            audit::on_working(world, who, hired);
            (world.conduct(who) != Conduct::Dawdles && world.is_answered()).then(|| Outcome::Proved(result(world, who)))
        }
        Task::Poll(_) => {
            for key in hired.awaited() {
                let Some(oracle) = oracle::reach(world, key, id) else { continue };
                match oracle.machine.release_for(world.key(who)) {
                    Release::Ready(release) => world.hear(who, Inbound::new(release.clone()).unwrap().into()),
                    Release::Gone => world.step::<Worker>(who, id, Outcome::NoRelease(key)),
                    Release::NotTheWorker | Release::NoVerdictYet => {}
                }
            }
            let is_gone = world.now(who) > hired.sealed.selection.locktime && world.mint.is_spent(escrow);
            Some(if is_gone { Outcome::EscrowGone } else { Outcome::Polled })
        }
        Task::Redeem => {
            let (_, unlock, secrets) = worker.claim()?;
            audit::on_redeeming(world, hired);
            let netted = world.mint.redeem(who, unlock.part_of(escrow), Some(unlock), secrets, world.true_time());
            let outcome = if netted == Amount::ZERO { Outcome::EscrowGone } else { Outcome::Redeemed(netted) };
            world.is_answered().then_some(outcome)
        }
    }
}
