//! A bounty with several Oracles, whose events all parties hear in a seeded order.

use cashu::Proof;
use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::frost::{Ceremony, Group};
use earnest_protocol::message::{
    Announcement, Attached, BlobKey, Direct, EscrowType, Factor, Judgement, Tokens, WorkResult,
};
use earnest_protocol::oracle::{self, Oracle};
use earnest_protocol::requester::{self, Ask, Requester};
use earnest_protocol::worker::{self, Worker};
use earnest_protocol::{Inbound, Machine, Unlock};
use nostr::{Event, Keys, PublicKey, Timestamp};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::world::*;

pub const ESCROW_TYPES: [EscrowType; 3] = [EscrowType::Htlc, EscrowType::P2pkQuorum, EscrowType::P2pkFrost];

/// In ascending order of their public keys, as in a group.
pub fn members(count: u8) -> Vec<Keys> {
    let mut members: Vec<_> = (40..40 + count).map(keys).collect();
    members.sort_by_key(Keys::public_key);
    members
}

pub fn public(keys: &[Keys]) -> Vec<PublicKey> {
    keys.iter().map(Keys::public_key).collect()
}

pub fn announcement() -> Announcement {
    Announcement {
        name: "An Oracle".into(),
        description: None,
        fee_ppm: oracle_policy().fee_ppm,
        supported_factors: vec![Factor::Tlsn, Factor::Fetch],
        supported_escrow_types: ESCROW_TYPES[..2].to_vec(),
        min_bounty_sats: None,
        max_bounty_sats: None,
        mints: vec![mint_url()],
        relays: oracle_policy().relays,
        endpoint: Some(oracle_policy().endpoint),
        blossom_servers: Vec::new(),
        groups: Vec::new(),
    }
}

/// A direct message, as JSON, by the `nostr` crate's own NIP-44.
pub fn opened(event: &Event, reader: &Keys) -> Option<serde_json::Value> {
    serde_json::from_str(&nostr::nips::nip44::decrypt(reader.secret_key(), &event.pubkey, &event.content).ok()?).ok()
}

/// The direct message with its JSON changed, validly encrypted and signed.
pub fn altered(event: &Event, from: &Keys, to: &Keys, change: impl FnOnce(&mut serde_json::Value)) -> Event {
    let mut message = opened(event, to).unwrap();
    change(&mut message);
    let version = nostr::nips::nip44::Version::V2;
    let content =
        nostr::nips::nip44::encrypt(from.secret_key(), &to.public_key(), message.to_string(), version).unwrap();
    rewritten(event, from, |_, text| *text = content)
}

/// The members at the end, and all that they sent. `tamper` stands between them.
pub fn generate_key(t: usize, n: u8, tamper: impl FnMut(Event) -> Option<Event>) -> (Vec<Actor<Ceremony>>, Vec<Event>) {
    generate_key_in_order(7, t, n, tamper)
}

/// The seed decides the order in which the messages arrive.
pub fn generate_key_in_order(
    seed: u64,
    t: usize,
    n: u8,
    mut tamper: impl FnMut(Event) -> Option<Event>,
) -> (Vec<Actor<Ceremony>>, Vec<Event>) {
    let (group, mut rng) = (Group::new(&public(&members(n)), t, "test").unwrap(), StdRng::seed_from_u64(seed));
    let join = |(keys, seed)| {
        let mut party = Party::new(keys, seed);
        Actor { query: Ceremony::open(group.clone(), ask().relays, &mut party.env()).unwrap(), party }
    };
    let (mut actors, mut pool, mut sent): (Vec<_>, Vec<_>, _) =
        (members(n).into_iter().zip(500..).map(join).collect(), vec![], vec![]);
    loop {
        pool.extend(actors.iter_mut().flat_map(Actor::send_all).filter_map(&mut tamper));
        if pool.is_empty() {
            return (actors, sent);
        }
        let event: Event = pool.swap_remove(rng.gen_range(0..pool.len()));
        let addressee =
            actors.iter_mut().find(|actor| event.tags.public_keys().any(|key| *key == actor.party.keys.public_key()));
        addressee.unwrap().hear(&event).ok();
        sent.push(event);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conduct {
    Approves,
    Rejects,
    /// It gives no verdict.
    Dawdles,
    /// It hears nothing.
    Dead,
}

#[derive(Clone)]
pub struct Market {
    pub requester: Actor<Requester>,
    pub worker: Actor<Worker>,
    pub oracles: Vec<Actor<Oracle>>,
    pub conduct: Vec<Conduct>,
    pub sent: Vec<Event>,
    pub proofs: Vec<Proof>,
    /// What is on its way, each to one party: the Oracles by their place, then the Worker, then the Requester.
    pool: Vec<(usize, Event)>,
    rng: StdRng,
}

impl Market {
    /// All have seen the request, and nothing else is sent yet. An `htlc` has a quorum of 1 whatever `t` is.
    pub fn open(escrow_type: EscrowType, t: usize, conduct: &[Conduct], base: Ask, seed: u64) -> Self {
        let (n, quorum) = (conduct.len() as u8, if escrow_type == EscrowType::Htlc { 1 } else { t });
        let mut parties: Vec<_> =
            members(n).into_iter().zip(seed + 100..).map(|(keys, seed)| Party::new(keys, seed)).collect();
        if escrow_type == EscrowType::P2pkFrost {
            for (party, member) in parties.iter_mut().zip(generate_key(t, n, Some).0) {
                party.keyring.shares.push(member.query.machine.share().unwrap().clone());
            }
        }
        // Not in the group's order, which must not matter.
        let listed: Vec<_> = public(&members(n)).into_iter().rev().collect();
        let mut requester = new_requester(Ask { oracles: listed.clone(), quorum, escrow_type, ..base }, seed);
        let request = requester.send_one();
        let commit = |(mut party, byte): (Party, u8)| {
            let policy =
                oracle::Policy { notary_key: NotarySigner::new(&[byte; 32]).unwrap().key(), ..oracle_policy() };
            Actor {
                query: Oracle::open(&Inbound::new(request.clone()).unwrap(), &policy, &mut party.env()).unwrap(),
                party,
            }
        };
        Self {
            requester,
            worker: new_worker(&request, &worker::Policy { oracles: listed, ..worker_policy() }, worker_keys())
                .unwrap(),
            oracles: parties.into_iter().zip(70..).map(commit).collect(),
            conduct: conduct.to_vec(),
            sent: vec![request],
            proofs: Vec::new(),
            pool: Vec::new(),
            rng: StdRng::seed_from_u64(seed),
        }
    }

    pub fn of(escrow_type: EscrowType, t: usize, conduct: &[Conduct]) -> Self {
        Self::open(escrow_type, t, conduct, ask(), 1)
    }

    pub fn run(&mut self) -> &mut Self {
        self.run_with(Some)
    }

    /// Until nothing is left to happen at this time. `tamper` sees each event once, and some arrive twice.
    pub fn run_with(&mut self, mut tamper: impl FnMut(Event) -> Option<Event>) -> &mut Self {
        loop {
            self.work();
            let alive = self.oracles.iter_mut().zip(&self.conduct).filter(|(_, conduct)| **conduct != Conduct::Dead);
            let from_oracles: Vec<_> = alive.flat_map(|(oracle, _)| oracle.send_all()).collect();
            for event in [self.requester.send_all(), self.worker.send_all(), from_oracles].concat() {
                // As relays swallow a duplicate.
                if let Some(event) = Some(event).filter(|event| !self.sent.contains(event)).and_then(&mut tamper) {
                    self.pool.extend((0..self.oracles.len() + 2).map(|to| (to, event.clone())));
                    self.sent.push(event);
                }
            }
            if self.pool.is_empty() {
                return self;
            }
            let at = self.rng.gen_range(0..self.pool.len());
            let (to, event) = if self.rng.gen_ratio(1, 4) { self.pool[at].clone() } else { self.pool.swap_remove(at) };
            let is_named = |party: &Party| event.tags.public_keys().any(|key| *key == party.keys.public_key());
            match to.checked_sub(self.oracles.len()) {
                None if self.conduct[to] != Conduct::Dead && is_named(&self.oracles[to].party) => {
                    self.oracles[to].hear(&event)
                }
                Some(0) => self.worker.hear(&event),
                Some(_) => self.requester.hear(&event),
                None => continue,
            }
            .ok();
        }
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        let now: Timestamp = self.worker.party.now + seconds;
        self.requester.wait_until(now);
        self.worker.wait_until(now);
        self.oracles.iter_mut().for_each(|oracle| oracle.wait_until(now));
        self
    }

    /// Does what the drivers would.
    fn work(&mut self) {
        let requester = &self.requester.query.machine;
        if let Some(selection) = requester.funding() {
            let mut tokens = Tokens { escrow: token(&[]), fees: Default::default() };
            for part in selection.token_plans(requester.request()).unwrap() {
                // One sat is for the mint.
                let amounts: Vec<_> =
                    (0..64).map(|bit| (part.net.to_u64() + 1) & (1 << bit)).filter(|sats| *sats > 0).collect();
                let proofs = locked(part.lock, &amounts);
                match part.fee_of {
                    Some(oracle) => drop(tokens.fees.insert(oracle, token(&proofs))),
                    None => tokens.escrow = token(&proofs),
                }
                self.proofs.extend(proofs);
            }
            self.requester.finish(funded(tokens));
        }
        if let [requester::Task::SaveEvidence(oracles)] = self.requester.tasks()[..] {
            self.requester.finish(requester::Outcome::EvidenceSaved(oracles));
        }
        for (oracle, conduct) in self.oracles.iter_mut().zip(&self.conduct) {
            for task in oracle.tasks() {
                oracle.finish(match (task, conduct) {
                    (oracle::Task::Inspect(selection), _) => {
                        oracle::Outcome::Inspected(selection, all_unspent(&self.proofs))
                    }
                    (oracle::Task::BankFee, _) => oracle::Outcome::FeeBanked,
                    (oracle::Task::Judge, Conduct::Approves) => oracle::Outcome::Judged(Judgement::default()),
                    (oracle::Task::Judge, Conduct::Rejects) => oracle::Outcome::Judged(Judgement::failing("wrong")),
                    _ => continue,
                });
            }
        }
        while let [task @ (worker::Task::Inspect | worker::Task::Prove | worker::Task::Poll(_))] =
            self.worker.tasks()[..]
        {
            let outcome = match task {
                worker::Task::Inspect => worker::Outcome::Inspected(all_unspent(&self.proofs)),
                worker::Task::Prove => worker::Outcome::Proved(self.result()),
                _ => worker::Outcome::Polled,
            };
            self.worker.finish(outcome);
        }
    }

    fn result(&mut self) -> WorkResult {
        let (job, mut result) = (self.worker.query.machine.hired().unwrap(), WorkResult::default());
        if job.sealed.selection.commitments.len() == 1 {
            return WorkResult::inline(b"a presentation").unwrap();
        }
        for _ in job.sealed.selection.oracles() {
            let (key, blob) = BlobKey::encrypt(b"a presentation", &mut self.rng);
            result.attach(Attached::Presentation, &blob, key, vec![oracle_policy().endpoint]);
        }
        result
    }

    /// Whether what the Worker holds opens each escrow proof, by the `cashu` crate's own check of a lock.
    pub fn worker_can_spend(&self) -> bool {
        let Some((escrow, unlock, secrets)) = self.worker.query.machine.claim() else { return false };
        self.proofs[..escrow.token().digests().len()].iter().cloned().enumerate().all(|(at, mut proof)| {
            match unlock {
                Unlock::Preimage(preimage) => proof.add_preimage(hex::encode(preimage.expose())),
                Unlock::Signatures(signers) => {
                    let signatures = signers.iter().map(|signatures| signatures[at].to_string()).collect();
                    proof.witness = Some(cashu::P2PKWitness { signatures }.into());
                }
            }
            secrets.iter().for_each(|secret| proof.sign_p2pk(secret.expose().clone()).unwrap());
            proof.verify_p2pk().is_ok() || proof.verify_htlc().is_ok()
        })
    }

    pub fn ending(&self) -> Option<requester::Ending> {
        self.requester.ending()
    }

    /// The Worker's messages to one Oracle, or that Oracle's to the Worker, of one type.
    pub fn directs(&self, oracle: usize, wanted: &str) -> Vec<(Event, serde_json::Value)> {
        let keys = &self.oracles[oracle].party.keys;
        let open = |event: &Event| match event.pubkey == keys.public_key() {
            true => opened(event, &worker_keys()),
            false => opened(event, keys),
        };
        let all = self.sent.iter().filter_map(|event| Some((event.clone(), open(event)?)));
        all.filter(|(_, message)| message["type"] == wanted).collect()
    }

    pub fn as_the_worker(&mut self, message: Direct, oracle: usize) -> Event {
        let (id, to) = (self.worker.query.machine.id(), self.oracles[oracle].party.keys.public_key());
        message.sign(id, to, &mut self.worker.party.env()).unwrap()
    }
}
