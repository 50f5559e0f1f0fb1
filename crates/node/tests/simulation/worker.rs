//! What Workers do, well and badly.

use earnest_protocol::message::{Acceptance, Attached, BlobKey, Direct, Refusal, RefusalCode, Verdict, WorkResult};
use earnest_protocol::oracle::Release;
use earnest_protocol::worker::{Outcome, Policy, Task, Worker, WorkerStatus};
use earnest_protocol::{Amount, Hash32, Inbound, Machine, Party, RoleState, Unlock};
use nostr::EventId;
use rand::Rng;

use crate::driver::Role;
use crate::world::{Conduct, Kind, Who, World};
use crate::{audit, mint, oracle};

pub const GOOD: &[u8] = b"what the site said";

fn result(world: &mut World, who: Who) -> WorkResult {
    let evidence = if world.conduct(who) == Conduct::Cheats { b"a lie" } else { GOOD };
    let mut result = WorkResult::default();
    let (key, blob) = BlobKey::encrypt(evidence, &mut world.rng);
    result.attach(Attached::Presentation, &blob, key, vec!["https://blossom.test".parse().unwrap()]);
    world.blossom.insert(Hash32::of(&blob).0, blob);
    result
}

/// A Worker that cheats asks each signer to sign once more with the same nonces, which would give its share of the key away.
pub fn on_sent(world: &mut World, who: Who, event: &Inbound) {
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
        let mut oracles: Vec<_> = world.all(Kind::Oracle).into_iter().map(|oracle| world.key(oracle)).collect();
        oracles.retain(|_| world.rng.gen_bool(0.95));
        let price = world.rng.gen_bool(0.3).then_some(8.into());
        Self::open(
            request,
            &Policy { mints: vec![mint::url()], price, ..Policy::trusting(oracles) },
            &mut world.env(who),
        )
        .ok()
    }

    fn perform(&self, world: &mut World, who: Who, task: Task) -> Option<Outcome> {
        let hired = self.hired()?;
        let request = self.request();
        let escrow = &hired.sealed.tokens.escrow;
        match task {
            Task::Inspect => world.is_answered().then(|| Outcome::Inspected(world.mint.report([escrow]))),
            Task::Prove => {
                audit::on_working(world, hired);
                match world.conduct(who) {
                    Conduct::Dawdles => return None,
                    Conduct::Retracts => {
                        let refusal =
                            Refusal::new(RefusalCode::Declined).sign(request, Some(&hired.sealed), &mut world.env(who));
                        world.publish(who, &refusal);
                    }
                    _ => {}
                }
                world.is_answered().then(|| Outcome::Proved(result(world, who)))
            }
            Task::Poll(_) => {
                for key in hired.awaited() {
                    let Some(oracle) = oracle::reach(world, key, self.id()) else { continue };
                    match oracle.machine.release_for(world.key(who)) {
                        Release::Ready(release) => world.hear(who, Inbound::new(release.clone()).unwrap().into()),
                        Release::Gone => world.step::<Self>(who, self.id(), Outcome::NoRelease(key)),
                        Release::NotTheWorker | Release::NoVerdictYet => {}
                    }
                }
                let is_gone = world.now(who) > hired.sealed.selection.locktime && world.mint.is_spent(escrow);
                Some(if is_gone { Outcome::EscrowGone } else { Outcome::Polled })
            }
            Task::Redeem => {
                let (_, unlock, secrets) = self.claim()?;
                audit::on_redeeming(world, hired);
                let netted = world.mint.redeem(who, escrow, |place, proof| {
                    match unlock {
                        Unlock::Preimage(preimage) => proof.add_preimage(hex::encode(preimage.expose())),
                        Unlock::Signatures(signers) => {
                            let signatures = signers.iter().map(|signatures| signatures[place].to_string()).collect();
                            proof.witness = Some(cashu::P2PKWitness { signatures }.into());
                        }
                    }
                    secrets.iter().for_each(|secret| proof.sign_p2pk(secret.expose().clone()).unwrap());
                });
                world.is_answered().then_some(if netted == Amount::ZERO {
                    Outcome::EscrowGone
                } else {
                    Outcome::Redeemed(netted)
                })
            }
        }
    }

    fn on_status(&self, world: &mut World, who: Who) {
        let Some(hired) = self.hired() else { return };
        match self.status() {
            WorkerStatus::Selected if world.conduct(who) == Conduct::Cheats => {
                let verdict = Verdict {
                    result: EventId::all_zeros(),
                    checks: Vec::new(),
                    failures: Vec::new(),
                    warnings: Vec::new(),
                };
                let request = self.request();
                let env = &mut world.env(who);
                for forgery in
                    [Acceptance::sign(request, &hired.sealed, env), verdict.sign(request, &hired.sealed, env).event]
                {
                    world.publish(who, &forgery);
                }
            }
            WorkerStatus::Submitted => audit::on_submitted(world, who, hired),
            _ => {}
        }
    }
}
