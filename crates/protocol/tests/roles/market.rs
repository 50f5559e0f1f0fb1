//! A bounty with several Oracles and Workers, whose events all parties hear in a seeded order.

use std::collections::{BTreeMap, BTreeSet};

use cashu::Proof;
use earnest_evidence::FailureCode;
use earnest_evidence::tlsn::NotarySigner;
use earnest_protocol::frost::{Ceremony, Group};
use earnest_protocol::message::{Announcement, Direct, EscrowType, Factor, Judgement, Tokens};
use earnest_protocol::oracle::{self, Oracle, SessionEnd};
use earnest_protocol::requester::{self, Ask, Requester};
use earnest_protocol::worker::{self, Worker};
use earnest_protocol::{Cause, Hash32, Inbound, KeySecret, Machine, Reason, START_WITHIN, TokenText, Unlock};
use nostr::{Event, EventId, Keys, PublicKey, Timestamp};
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
        places: None,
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

/// What an Oracle does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conduct {
    Approves,
    Rejects,
    /// The site's answer in its own session fails the conditions.
    SeesItFail,
    /// It gives no verdict.
    Dawdles,
    /// It hears nothing.
    Dead,
}

/// What a Worker does once it is hired.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effort {
    Delivers,
    GivesUp(Reason),
    /// It does nothing at all.
    Freezes,
}

#[derive(Clone)]
pub struct Market {
    pub requester: Actor<Requester>,
    pub workers: Vec<Actor<Worker>>,
    pub efforts: Vec<Effort>,
    pub oracles: Vec<Actor<Oracle>>,
    pub conduct: Vec<Conduct>,
    pub sent: Vec<Event>,
    pub proofs: Vec<Proof>,
    /// What has been locked for each try.
    pub locked: Vec<Tokens>,
    /// The tokens that the Requester has taken back before the locktime.
    pub taken_back: Vec<TokenText>,
    /// The place of an Oracle, for each fee that it has banked.
    pub banked: Vec<usize>,
    /// Until this is unset, the mint answers no lock and no return.
    pub is_mint_slow: bool,
    /// Since when each Oracle has awaited a session for each selection.
    awaited_since: BTreeMap<(usize, EventId), Timestamp>,
    /// The Oracles to which each Worker has carried a session.
    carried: BTreeSet<(usize, usize)>,
    /// What is on its way, each to one party: the Oracles by their place, then the Workers, then the Requester.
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
        let worker =
            new_worker(&request, &worker::Policy { oracles: listed, ..worker_policy() }, worker_keys()).unwrap();
        Self {
            requester,
            workers: vec![worker],
            efforts: vec![Effort::Delivers],
            oracles: parties.into_iter().zip(70..).map(commit).collect(),
            conduct: conduct.to_vec(),
            sent: vec![request],
            proofs: Vec::new(),
            locked: Vec::new(),
            taken_back: Vec::new(),
            banked: Vec::new(),
            is_mint_slow: false,
            awaited_since: BTreeMap::new(),
            carried: BTreeSet::new(),
            pool: Vec::new(),
            rng: StdRng::seed_from_u64(seed),
        }
    }

    pub fn of(escrow_type: EscrowType, t: usize, conduct: &[Conduct]) -> Self {
        Self::open(escrow_type, t, conduct, ask(), 1)
    }

    /// Replaces the Worker with these, whose quotes of 50, 60, 70… sats the Requester has heard in this order.
    pub fn with_workers(mut self, efforts: &[Effort]) -> Self {
        let oracles = self.requester.query.machine.request().terms.oracle_ids.clone();
        self.workers.clear();
        for place in 0..efforts.len() as u8 {
            let price = Some((50 + 10 * u64::from(place)).into());
            let policy = worker::Policy { oracles: oracles.clone(), price, ..worker_policy() };
            let mut worker =
                new_worker(&self.sent[0], &policy, keys(if place == 0 { 12 } else { 20 + place })).unwrap();
            self.sent.push(worker.send_one());
            self.requester.hear(self.sent.last().unwrap()).unwrap();
            self.workers.push(worker);
        }
        self.efforts = efforts.to_vec();
        self
    }

    pub fn run(&mut self) -> &mut Self {
        self.run_with(Some)
    }

    /// Until nothing is left to happen at this time. `tamper` sees each event once, and some arrive twice.
    pub fn run_with(&mut self, mut tamper: impl FnMut(Event) -> Option<Event>) -> &mut Self {
        loop {
            let has_worked = self.work();
            let mut events = self.requester.send_all();
            events.extend(self.workers.iter_mut().flat_map(Actor::send_all));
            let alive = self.oracles.iter_mut().zip(&self.conduct).filter(|(_, conduct)| **conduct != Conduct::Dead);
            events.extend(alive.flat_map(|(oracle, _)| oracle.send_all()));
            for event in events {
                // As relays swallow a duplicate.
                if let Some(event) = Some(event).filter(|event| !self.sent.contains(event)).and_then(&mut tamper) {
                    self.pool.extend((0..=self.oracles.len() + self.workers.len()).map(|to| (to, event.clone())));
                    self.sent.push(event);
                }
            }
            if !self.pool.is_empty() {
                self.deliver_one();
            } else if !has_worked && !self.finish_slow_work() {
                return self;
            }
        }
    }

    fn deliver_one(&mut self) {
        let at = self.rng.gen_range(0..self.pool.len());
        let (to, event) = if self.rng.gen_ratio(1, 4) { self.pool[at].clone() } else { self.pool.swap_remove(at) };
        if let Some(oracle) = self.oracles.get_mut(to) {
            let is_subscribed = is_for(&event, &oracle.party.keys) || event.kind == nostr::Kind::EventDeletion;
            if is_subscribed && self.conduct[to] != Conduct::Dead {
                oracle.hear(&event).ok();
            }
        } else if let Some(worker) = self.workers.get_mut(to - self.oracles.len()) {
            worker.hear(&event).ok();
        } else {
            self.requester.hear(&event).ok();
        }
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        let now: Timestamp = self.requester.party.now + seconds;
        self.requester.wait_until(now);
        self.workers.iter_mut().for_each(|worker| worker.wait_until(now));
        self.oracles.iter_mut().for_each(|oracle| oracle.wait_until(now));
        self
    }

    /// Does one round of what the drivers would, and says whether that was anything.
    fn work(&mut self) -> bool {
        let mut has_worked = false;
        if let Some(outcome) = self.requester.tasks().into_iter().find_map(|task| self.as_requester(task)) {
            self.requester.finish(outcome);
            has_worked = true;
        }
        for place in 0..self.oracles.len() {
            if let Some(outcome) = self.oracles[place].tasks().into_iter().find_map(|task| self.as_oracle(place, task))
            {
                self.oracles[place].finish(outcome);
                has_worked = true;
            }
        }
        for place in 0..self.workers.len() {
            if let Some(outcome) = self.workers[place].tasks().into_iter().find_map(|task| self.as_worker(place, task))
            {
                self.workers[place].finish(outcome);
                has_worked = true;
            }
        }
        has_worked
    }

    /// Ends what outlasts any event: the wait for a better quote, and a Worker's wait for further Oracles' sessions.
    fn finish_slow_work(&mut self) -> bool {
        if self.requester.tasks().contains(&requester::Task::AwaitBetterQuote) {
            self.requester.finish(requester::Outcome::Waited);
            return true;
        }
        for (place, worker) in self.workers.iter_mut().enumerate() {
            if worker.tasks() == [worker::Task::Prove] && self.carried.iter().any(|(by, _)| *by == place) {
                worker.finish(worker::Outcome::Witnessed);
                return true;
            }
        }
        false
    }

    fn as_requester(&mut self, task: requester::Task) -> Option<requester::Outcome> {
        match task {
            requester::Task::Fund if !self.is_mint_slow => Some(self.lock()),
            requester::Task::Reclaim if !self.is_mint_slow => Some(self.take_back()),
            requester::Task::SaveEvidence(oracles) => Some(requester::Outcome::EvidenceSaved(oracles)),
            _ => None,
        }
    }

    fn lock(&mut self) -> requester::Outcome {
        let requester = &self.requester.query.machine;
        let selection = requester.funding().unwrap();
        let mut tokens = Tokens { escrow: token(&[]), fees: Default::default() };
        for part in selection.token_plans(requester.request()).unwrap() {
            // The mint takes a sat for each ten proofs.
            let for_the_mint = if part.is_divisible && part.net > 30.into() { 3 } else { 1 };
            let mut sats = part.net.to_u64() + for_the_mint;
            let mut amounts = Vec::new();
            while part.is_divisible && 1 << amounts.len() <= sats {
                sats -= 1 << amounts.len();
                amounts.push(1 << amounts.len());
            }
            amounts.extend((0..64).map(|bit| sats & (1 << bit)).filter(|sats| *sats > 0));
            let proofs = locked(part.lock, &amounts);
            match part.fee_of {
                Some(oracle) => drop(tokens.fees.insert(oracle, token(&proofs))),
                None => tokens.escrow = token(&proofs),
            }
            self.proofs.extend(proofs);
        }
        self.locked.push(tokens.clone());
        requester::Outcome::Funded { try_number: selection.try_number, tokens }
    }

    fn take_back(&mut self) -> requester::Outcome {
        let requester = &self.requester.query.machine;
        let selection = requester.funded().unwrap().selection();
        let reclaim = requester.funded().unwrap().reclaim().unwrap();
        assert!(self.opens(reclaim.escrow, reclaim.unlock, &requester.return_secrets(selection)));
        let mut fees = 0;
        for (fee, signatures) in reclaim.fees {
            assert!(self.opens(fee, &Unlock::Signatures(vec![signatures.to_vec()]), &[]));
            fees += self.proofs_of(fee).iter().map(|proof| proof.amount.to_u64()).sum::<u64>() - 1;
            self.taken_back.push(fee.clone());
        }
        self.taken_back.push(reclaim.escrow.clone());
        let escrow = reclaim.escrow.amounts().iter().sum::<u64>() - 1;
        requester::Outcome::Returned { try_number: selection.try_number, escrow: escrow.into(), fees: fees.into() }
    }

    fn as_oracle(&mut self, place: usize, task: oracle::Task) -> Option<oracle::Outcome> {
        let now = self.oracles[place].party.now;
        Some(match (task, self.conduct[place]) {
            (_, Conduct::Dead) => return None,
            (oracle::Task::Inspect(selection), _) => oracle::Outcome::Inspected(selection, all_unspent(&self.proofs)),
            (oracle::Task::AwaitSession(selection), _) => {
                let since = *self.awaited_since.entry((place, selection)).or_insert(now);
                return (since + START_WITHIN <= now)
                    .then_some(oracle::Outcome::Session { selection, end: SessionEnd::NoneCame });
            }
            (oracle::Task::BankFee, _) => {
                self.banked.push(place);
                oracle::Outcome::FeeBanked
            }
            (oracle::Task::Judge, Conduct::Approves) => oracle::Outcome::Judged(Judgement::default()),
            (oracle::Task::Judge, Conduct::Rejects) => oracle::Outcome::Judged(Judgement::failing("wrong")),
            _ => return None,
        })
    }

    fn as_worker(&mut self, place: usize, task: worker::Task) -> Option<worker::Outcome> {
        let is_witnessed = self.requester.query.machine.request().terms.uses_witness_notary();
        match (task, self.efforts[place].clone()) {
            (worker::Task::Redeem, _) | (_, Effort::Freezes) => None,
            (worker::Task::Inspect, _) => Some(worker::Outcome::Inspected(all_unspent(&self.proofs))),
            (worker::Task::Poll(_), _) => Some(worker::Outcome::Polled),
            (worker::Task::Prove, Effort::GivesUp(reason)) => Some(worker::Outcome::CannotProve(reason.into())),
            (worker::Task::Prove, Effort::Delivers) if is_witnessed => self.carry_a_session(place),
            (worker::Task::Prove, Effort::Delivers) => Some(worker::Outcome::Proved(presentation())),
        }
    }

    /// Has the page witnessed by an Oracle whose notary lets this Worker in.
    fn carry_a_session(&mut self, by: usize) -> Option<worker::Outcome> {
        let caller = self.workers[by].party.keys.public_key();
        let selection = self.workers[by].query.machine.hired()?.sealed.event.id;
        for (place, oracle) in self.oracles.iter_mut().enumerate() {
            let is_open = oracle.tasks().contains(&oracle::Task::AwaitSession(selection));
            let end = match self.conduct[place] {
                _ if !is_open => continue,
                Conduct::Dead => continue,
                Conduct::Approves => {
                    SessionEnd::Proved { result: presentation(), judgement: Some(Judgement::default()) }
                }
                Conduct::Rejects | Conduct::Dawdles => SessionEnd::Proved { result: presentation(), judgement: None },
                Conduct::SeesItFail => SessionEnd::Failed(Cause::new(FailureCode::ConditionUnmet, "it costs 13")),
            };
            oracle.finish(oracle::Outcome::Witnessing { caller, selection });
            oracle.finish(oracle::Outcome::Session { selection, end });
            self.carried.insert((by, place));
            return Some(worker::Outcome::SessionOpened(oracle.party.keys.public_key()));
        }
        None
    }

    pub fn proofs_of(&self, token: &TokenText) -> Vec<Proof> {
        let find = |digest| self.proofs.iter().find(|proof| Hash32::of(proof.secret.as_bytes()) == digest).cloned();
        token.digests().into_iter().filter_map(find).collect()
    }

    /// Whether the Oracles' part and these keys open each proof of a token, by the `cashu` crate's own check of a lock.
    pub fn opens(&self, token: &TokenText, unlock: &Unlock, secrets: &[KeySecret]) -> bool {
        let proofs = self.proofs_of(token);
        let is_opened = |(at, mut proof): (usize, Proof)| {
            match unlock {
                Unlock::Preimage(preimage) => proof.add_preimage(hex::encode(preimage.expose())),
                Unlock::Signatures(signers) => {
                    let signatures =
                        signers.iter().filter_map(|signatures| signatures.get(at)).map(ToString::to_string);
                    proof.witness = Some(cashu::P2PKWitness { signatures: signatures.collect() }.into());
                }
                Unlock::Share { signatures, .. } => {
                    proof.witness = Some(cashu::P2PKWitness { signatures: vec![signatures[at].to_string()] }.into())
                }
            }
            secrets.iter().for_each(|secret| proof.sign_p2pk(secret.expose().clone()).unwrap());
            proof.verify_p2pk().is_ok() || proof.verify_htlc().is_ok()
        };
        !proofs.is_empty() && proofs.into_iter().enumerate().all(is_opened)
    }

    /// The places of the Workers that hold what opens their escrow.
    pub fn paid_workers(&self) -> Vec<usize> {
        let can_spend = |place: &usize| {
            let claim = self.workers[*place].query.machine.claim();
            claim.is_some_and(|(escrow, unlock, secrets)| self.opens(unlock.part_of(escrow.token()), unlock, secrets))
        };
        (0..self.workers.len()).filter(can_spend).collect()
    }

    pub fn worker_can_spend(&self) -> bool {
        !self.paid_workers().is_empty()
    }

    /// Each Oracle has committed and each Worker has quoted, and the mint has yet to lock the money.
    pub fn until_the_lock(&mut self) -> &mut Self {
        self.is_mint_slow = true;
        assert_eq!(self.run().requester.tasks(), [requester::Task::Fund]);
        self.is_mint_slow = false;
        self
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
        let (id, to) = (self.workers[0].query.machine.id(), self.oracles[oracle].party.keys.public_key());
        message.sign(id, to, &mut self.workers[0].party.env()).unwrap()
    }
}
