use std::collections::BTreeMap;

use cashu::dhke::{blind_message, construct_proofs, sign_message};
use cashu::{BlindSignature, CurrencyUnit, Id, KeySet, Proof, SecretKey, State, Token, secret::Secret};
use earnest_evidence::Target;
use earnest_evidence::tlsn::NotarySigner;
pub use earnest_protocol::Party as _;
use earnest_protocol::escrow::MintReport;
use earnest_protocol::frost::Keyring;
use earnest_protocol::message::{
    EscrowType, Factor, Judgement, MessageType, Selection, Tokens, Visibility, WorkResult,
};
use earnest_protocol::oracle::{self, Oracle};
use earnest_protocol::requester::{self, Ask, Page, Requester, Wanted};
use earnest_protocol::worker::{self, Worker};
use earnest_protocol::{
    Env, Features, Hash32, Ignored, Inbound, Input, Lock, Machine, MintUrl, Records, RoleState, Timing, TokenText,
    Unlock,
};
use nostr::{Event, Keys, Tag, Timestamp, UnsignedEvent};
use rand::{Rng, SeedableRng, rngs::StdRng};

pub const START: Timestamp = Timestamp::from_secs(1_800_000_000);
pub const TIME_ALLOWED: u64 = 600;
pub const DEADLINE: Timestamp = Timestamp::from_secs(START.as_secs() + TIME_ALLOWED);
pub const LOCKTIME: Timestamp = Timestamp::from_secs(DEADLINE.as_secs() + 900);

pub fn mint_url() -> MintUrl {
    "https://mint.test".parse().unwrap()
}

pub fn keys(seed: u8) -> Keys {
    Keys::new(nostr::SecretKey::from_slice(&[seed; 32]).unwrap())
}

pub fn oracle_keys() -> Keys {
    keys(11)
}

pub fn worker_keys() -> Keys {
    keys(12)
}

/// One party's clock, keys and randomness.
#[derive(Clone)]
pub struct Party {
    pub now: Timestamp,
    pub timing: Timing,
    pub keys: Keys,
    pub keyring: Keyring,
    pub records: Records,
    rng: StdRng,
}

impl Party {
    pub fn new(keys: Keys, seed: u64) -> Self {
        Self {
            now: START,
            timing: Timing::default(),
            keys,
            keyring: Keyring::default(),
            records: Records::default(),
            rng: StdRng::seed_from_u64(seed),
        }
    }

    pub fn env(&mut self) -> Env<'_> {
        let Self { now, timing, keys, keyring, records, rng } = self;
        Env { now: *now, timing: *timing, identity: keys, keyring, records, rng }
    }
}

#[derive(Clone)]
pub struct Actor<M> {
    pub party: Party,
    pub query: RoleState<M>,
}

impl<M: Machine> Actor<M> {
    /// Goes through the stored form each time, as a restart would.
    pub fn step(&mut self, input: Input<M>) -> Result<(), Ignored> {
        let next = self.query.step(input, &mut self.party.env())?;
        self.query = serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap();
        assert!(self.query == next, "the state does not survive being stored");
        Ok(())
    }

    pub fn hear(&mut self, event: &Event) -> Result<(), Ignored> {
        self.step(Input::Event(&Inbound::new(event.clone())?))
    }

    pub fn finish(&mut self, outcome: M::Outcome) {
        self.step(Input::Outcome(outcome)).unwrap();
    }

    pub fn wait_until(&mut self, time: Timestamp) {
        self.party.now = time;
        self.step(Input::Time).unwrap();
    }

    pub fn unsent(&self) -> Vec<Event> {
        self.query.outbox.iter().map(|outgoing| outgoing.event.clone()).collect()
    }

    /// The outbox, each event of which a relay then acknowledges.
    pub fn send_all(&mut self) -> Vec<Event> {
        let events = self.unsent();
        events.iter().for_each(|event| self.step(Input::Acknowledged(event.id)).unwrap());
        events
    }

    pub fn send_one(&mut self) -> Event {
        let [only] = self.send_all().try_into().unwrap();
        only
    }

    /// The outbox's event of this type. The others are acknowledged too.
    pub fn send(&mut self, wanted: MessageType) -> Event {
        of_type(&self.send_all(), wanted)
    }

    pub fn status(&self) -> M::Status {
        self.query.machine.status()
    }

    pub fn tasks(&self) -> Vec<M::Task> {
        self.query.machine.tasks()
    }
}

impl Actor<Requester> {
    /// Hears a commitment or a quote, and waits for no better quote.
    pub fn consider(&mut self, offer: &Event) -> Result<(), Ignored> {
        self.hear(offer)?;
        if self.tasks().contains(&requester::Task::AwaitBetterQuote) {
            self.finish(requester::Outcome::Waited);
        }
        Ok(())
    }

    /// How it has ended, if it is over for its user.
    pub fn ending(&self) -> Option<requester::Ending> {
        if let requester::RequesterStatus::Ended { ending, .. } = self.status() { Some(ending) } else { None }
    }
}

pub fn ask() -> Ask {
    Ask {
        description: "What does tea cost?".into(),
        wanted: Page::public(Target::get("https://shop.test/price".parse().unwrap()).unwrap(), Vec::new()).into(),
        is_judged: false,
        ai_check: false,
        invited: Vec::new(),
        bid: 100.into(),
        oracles: vec![oracle_keys().public_key()],
        quorum: 1,
        hires_no_spares: false,
        escrow_type: EscrowType::Htlc,
        max_oracle_fee: 10.into(),
        visibility: Visibility::RequesterOnly,
        mint: mint_url(),
        relays: vec!["wss://relay.test".parse().unwrap()],
        time_allowed: TIME_ALLOWED,
        compare_for: 0,
        patience: None,
        tries: 1,
    }
}

/// A page under an outside notary, whose result the Worker sends itself.
pub fn ask_with_outside_notary() -> Ask {
    let Wanted::Page(mut page) = ask().wanted else { panic!("it is no page") };
    page.notary_keys = vec![NotarySigner::new(&[5; 32]).unwrap().key()];
    Ask { wanted: Wanted::Page(page), ..ask() }
}

pub fn presentation() -> WorkResult {
    WorkResult::inline(b"a presentation").unwrap()
}

pub fn oracle_policy() -> oracle::Policy {
    oracle::Policy {
        blossom_servers: Vec::new(),
        factors: vec![Factor::Tlsn, Factor::Fetch],
        places: Default::default(),
        has_room: true,
        mints: vec![mint_url()],
        unsound_locks: Vec::new(),
        fee_ppm: 30_000,
        bids: 0..=u64::MAX,
        relays: vec!["wss://inbox.test".parse().unwrap()],
        endpoint: "https://oracle.test".parse().unwrap(),
        notary_key: NotarySigner::new(&[13; 32]).unwrap().key(),
    }
}

pub fn worker_policy() -> worker::Policy {
    worker::Policy {
        mints: vec![mint_url()],
        allow_logins: true,
        has_prover: true,
        ..worker::Policy::trusting(vec![oracle_keys().public_key()])
    }
}

pub fn new_requester(ask: Ask, seed: u64) -> Actor<Requester> {
    let mut party = Party::new(keys(10), seed);
    Actor { query: Requester::open(ask, &mut party.env()).unwrap(), party }
}

pub fn new_oracle(request: &Event, policy: &oracle::Policy, seed: u64) -> Result<Actor<Oracle>, Ignored> {
    let mut party = Party::new(oracle_keys(), seed + 1000);
    Ok(Actor { query: Oracle::open(&Inbound::new(request.clone())?, policy, &mut party.env())?, party })
}

pub fn new_worker(request: &Event, policy: &worker::Policy, keys: Keys) -> Result<Actor<Worker>, Ignored> {
    let mut party = Party::new(keys, u64::from(request.id.as_bytes()[0]) + 2000);
    Ok(Actor { query: Worker::open(&Inbound::new(request.clone())?, policy, &mut party.env())?, party })
}

/// A keyset at 100 ppk whose secret keys are known.
pub fn mint_keyset() -> KeySet {
    let keys = cashu::Keys::new(
        (0..64).map(|bit| ((1u64 << bit).into(), mint_key(1 << bit).public_key())).collect::<BTreeMap<_, _>>(),
    );
    let id = Id::v2_from_data(&keys, &CurrencyUnit::Sat, 100, None);
    KeySet { id, unit: CurrencyUnit::Sat, active: Some(true), keys, input_fee_ppk: 100, final_expiry: None }
}

fn mint_key(amount: u64) -> SecretKey {
    SecretKey::from_slice(&[amount.ilog2() as u8 + 100; 32]).unwrap()
}

pub fn issue(amount: u64, secret: String) -> Proof {
    static KEYSET: std::sync::LazyLock<KeySet> = std::sync::LazyLock::new(mint_keyset);
    let (secret, key) = (Secret::new(secret), mint_key(amount));
    let (blinded, factor) =
        blind_message(secret.as_bytes(), SecretKey::from_slice(&Hash32::of(secret.as_bytes()).0).ok()).unwrap();
    let signature =
        BlindSignature::new(amount.into(), sign_message(&key, &blinded).unwrap(), KEYSET.id, &blinded, &key).unwrap();
    construct_proofs(vec![signature], vec![factor], vec![secret], &KEYSET.keys).unwrap().remove(0)
}

pub fn locked(lock: Lock, amounts: &[u64]) -> Vec<Proof> {
    let mut rng = StdRng::seed_from_u64(!amounts[0]);
    amounts.iter().map(|amount| issue(*amount, lock.secret(&rng.r#gen()))).collect()
}

pub fn token(proofs: &[Proof]) -> TokenText {
    TokenText::new(Token::new(mint_url(), proofs.to_vec(), None, CurrencyUnit::Sat).to_string())
}

pub fn funded(tokens: Tokens) -> requester::Outcome {
    requester::Outcome::Funded { try_number: 1, tokens }
}

pub fn tokens(escrow: TokenText, fee: Option<TokenText>) -> Tokens {
    Tokens { escrow, fees: fee.map(|fee| (oracle_keys().public_key(), fee)).into_iter().collect() }
}

pub fn all_unspent(proofs: &[Proof]) -> MintReport {
    let states = proofs.iter().map(|proof| (proof.y().unwrap(), State::Unspent)).collect();
    MintReport {
        features: Features::new(Some("cdk-mintd/0.18.3"), 1..=14, true),
        clock_offset: Some(0),
        keysets: vec![mint_keyset()],
        states,
    }
}

pub fn is_a(event: &Event, wanted: MessageType) -> bool {
    MessageType::of(event) == Some(wanted)
}

pub fn of_type(events: &[Event], wanted: MessageType) -> Event {
    events.iter().find(|event| is_a(event, wanted)).unwrap().clone()
}

pub fn is_for(event: &Event, reader: &Keys) -> bool {
    event.tags.public_keys().any(|key| *key == reader.public_key())
}

/// What follows the name in the event's `status` tag.
pub fn status_tag(event: &Event) -> Vec<String> {
    event.tags.iter().map(|tag| tag.as_slice()).find(|tag| tag[0] == "status").unwrap()[1..].to_vec()
}

/// The event with its tags and content changed, validly signed by `keys`.
pub fn rewritten(event: &Event, keys: &Keys, change: impl FnOnce(&mut Vec<Vec<String>>, &mut String)) -> Event {
    let (mut tags, mut content) =
        (event.tags.iter().map(|tag| tag.as_slice().to_vec()).collect(), event.content.clone());
    change(&mut tags, &mut content);
    let tags = tags.into_iter().filter_map(|tag| Tag::parse(tag).ok());
    UnsignedEvent::new(keys.public_key(), event.created_at, event.kind, tags, content).sign_with_keys(keys).unwrap()
}

/// The three parties of one bounty, and all that they have sent.
#[derive(Clone)]
pub struct World {
    pub requester: Actor<Requester>,
    pub worker: Actor<Worker>,
    pub oracle: Actor<Oracle>,
    pub sent: Vec<Event>,
    pub escrow: Vec<Proof>,
    pub fee: Vec<Proof>,
}

impl World {
    /// A quote and a commitment are chosen, and the wallet is about to be asked.
    pub fn chosen(ask: Ask, seed: u64) -> Self {
        Self::chosen_under(ask, seed, &oracle_policy(), &worker_policy())
    }

    pub fn chosen_under(ask: Ask, seed: u64, of_oracle: &oracle::Policy, of_worker: &worker::Policy) -> Self {
        let mut requester = new_requester(ask, seed);
        let request = requester.send_one();
        let mut oracle = new_oracle(&request, of_oracle, seed).unwrap();
        let mut worker = new_worker(&request, of_worker, worker_keys()).unwrap();
        let sent = vec![request, oracle.send_one(), worker.send_one()];
        sent[1..].iter().for_each(|answer| requester.consider(answer).unwrap());
        let selection = requester.query.machine.funding().unwrap();
        let (escrow, fee) = (
            locked(selection.escrow_lock(requester.query.machine.request()), &[64, 32, 4, 1]),
            locked(selection.fee_lock(requester.query.machine.request(), &selection.commitments[0]), &[4]),
        );
        Self { requester, worker, oracle, sent, escrow, fee }
    }

    pub fn sent(&self, wanted: MessageType) -> Event {
        of_type(&self.sent, wanted)
    }

    pub fn report(&self) -> MintReport {
        all_unspent(&[self.escrow.clone(), self.fee.clone()].concat())
    }

    /// The selection, which nobody has heard yet.
    pub fn fund(&mut self) -> Event {
        self.requester.finish(funded(tokens(token(&self.escrow), Some(token(&self.fee)))));
        self.sent.push(self.requester.send_one());
        self.sent.last().unwrap().clone()
    }

    /// The Worker and the Oracle hear the selection and, if they ask the mint, get this answer.
    pub fn check(&mut self, selection: &Event, report: &MintReport) {
        self.worker.hear(selection).unwrap();
        self.oracle.hear(selection).unwrap();
        if self.worker.tasks() == [worker::Task::Inspect] {
            self.worker.finish(worker::Outcome::Inspected(report.clone()));
        }
        if self.oracle.tasks() == [oracle::Task::Inspect(selection.id)] {
            self.oracle.finish(oracle::Outcome::Inspected(selection.id, report.clone()));
        }
    }

    pub fn accepted(ask: Ask, seed: u64) -> Self {
        let mut world = Self::chosen(ask, seed);
        let selection = world.fund();
        world.check(&selection, &world.report());
        world.oracle.finish(oracle::Outcome::FeeBanked);
        let acceptance = world.oracle.send(MessageType::Acceptance);
        world.worker.hear(&acceptance).unwrap();
        world.requester.hear(&acceptance).unwrap();
        world.sent.push(acceptance);
        world
    }

    /// The work is done, and the Oracle has evidence that it is yet to judge.
    pub fn submit(&mut self) {
        if self.requester.query.machine.request().terms.uses_witness_notary() {
            let selection = self.sent(MessageType::Selection).id;
            self.oracle.finish(oracle::Outcome::Witnessing { caller: worker_keys().public_key(), selection });
            self.oracle.finish(self.session(oracle::SessionEnd::Proved { result: presentation(), judgement: None }));
            self.worker.finish(worker::Outcome::Witnessed);
        } else {
            self.worker.finish(worker::Outcome::Proved(presentation()));
            self.sent.push(self.worker.send_one());
            self.oracle.hear(self.sent.last().unwrap()).unwrap();
        }
    }

    /// The Oracle has ruled, and nothing of that has left it yet.
    pub fn judged(ask: Ask, seed: u64, failures: &[&str]) -> Self {
        let mut world = Self::accepted(ask, seed);
        world.submit();
        world.oracle.finish(oracle::Outcome::Judged(Judgement {
            failures: failures.iter().copied().map(Into::into).collect(),
            warnings: Vec::new(),
        }));
        world
    }

    pub fn escrow_lock(&self, selection: &Selection) -> Lock {
        selection.escrow_lock(self.requester.query.machine.request())
    }

    pub fn fee_lock(&self, selection: &Selection) -> Lock {
        selection.fee_lock(self.requester.query.machine.request(), &selection.commitments[0])
    }

    /// What the Oracle's notary reports of a session for the accepted selection.
    pub fn session(&self, end: oracle::SessionEnd) -> oracle::Outcome {
        oracle::Outcome::Session { selection: self.sent(MessageType::Selection).id, end }
    }

    pub fn preimage(&self) -> earnest_protocol::Preimage {
        let Some((_, Unlock::Preimage(preimage), _)) = self.worker.query.machine.claim() else { panic!("none") };
        preimage.clone()
    }

    pub fn requester_keys(&self) -> Keys {
        self.requester.query.machine.keys()
    }
}
