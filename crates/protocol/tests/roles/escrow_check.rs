//! Invariant 4: breaking any one rule stops the Worker from starting and the Oracle from accepting.

use base64::{Engine, engine::general_purpose::URL_SAFE};
use cashu::{CurrencyUnit, Proof, State, Token};
use earnest_mints::{Features, Unfit};
use earnest_protocol::escrow::{EscrowFault, MintReport};
use earnest_protocol::message::{Acceptance, MessageType, Refusal, RefusalCode, Selection};
use earnest_protocol::{Hash32, Ignored, Inbound, Input, Lock, MAX_LOCK, RETAIN, Spenders, TokenText, oracle, worker};

use crate::world::*;

/// All that the check looks at, starting from a selection that passes.
struct AcceptedBounty {
    world: World,
    selection: Selection,
    token: Option<TokenText>,
    report: Box<dyn Fn(&mut MintReport)>,
}

impl AcceptedBounty {
    fn new() -> Self {
        let world = World::chosen(ask(), 1);
        Self {
            selection: world.requester.query.machine.funding().unwrap().clone(),
            world,
            token: None,
            report: Box::new(|_| {}),
        }
    }

    fn proofs(mut self, make: impl FnOnce(Lock, &mut Vec<Proof>)) -> Self {
        make(self.world.escrow_lock(&self.selection), &mut self.world.escrow);
        self
    }

    fn token(self, make: impl FnOnce(Vec<Proof>) -> String) -> Self {
        Self { token: Some(TokenText::new(make(self.world.escrow.clone()))), ..self }
    }

    fn report(self, change: impl Fn(&mut MintReport) + 'static) -> Self {
        Self { report: Box::new(change), ..self }
    }

    /// The proofs follow the change, so that only the changed term is at fault.
    fn terms(mut self, change: impl FnOnce(&mut Selection)) -> Self {
        change(&mut self.selection);
        self.world.fee = locked(self.world.fee_lock(&self.selection), &[4]);
        self.proofs(|lock, proofs| *proofs = locked(lock, &[64, 32, 4, 1]))
    }

    /// What the Worker and the Oracle answer. The Worker is also shown an acceptance, so that only its own check holds it.
    fn run(self) -> (Option<Refusal>, Option<Refusal>) {
        let Self { mut world, selection, token: text, report: change } = self;
        let request = world.requester.query.machine.request().clone();
        let tokens =
            tokens(text.unwrap_or_else(|| token(&world.escrow)), (!world.fee.is_empty()).then(|| token(&world.fee)));
        let sealed =
            selection.seal(&request, tokens, &world.requester_keys(), &mut world.requester.party.env()).unwrap();
        let mut report = world.report();
        change(&mut report);
        world.worker.hear(&Acceptance::sign(&request, &sealed, &mut world.oracle.party.env())).unwrap();
        world.check(&sealed.event, &report);

        let refusal = |events: Vec<nostr::Event>| {
            Refusal::read(&Inbound::new(events.first()?.clone()).unwrap(), &request, Some(&sealed), &worker_keys()).ok()
        };
        let answers = (refusal(world.worker.unsent()), refusal(world.oracle.unsent()));
        assert_eq!(world.worker.tasks() == [worker::Task::Prove], answers.0.is_none());
        assert_eq!(matches!(world.oracle.status(), oracle::OracleStatus::Accepted { .. }), answers.1.is_none());
        answers
    }

    #[track_caller]
    fn passes(self) {
        assert_eq!(self.run(), (None, None));
    }

    #[track_caller]
    fn fails(self, fault: EscrowFault) {
        let refusal = Some(Refusal::because(RefusalCode::BadEscrow, fault));
        assert_eq!(self.run(), (refusal.clone(), refusal));
    }
}

#[test]
fn invariant_04_rule_1_mint_unit_and_nuts() {
    AcceptedBounty::new().passes();
    let text = |mint: &str, unit| {
        let mint = mint.parse().unwrap();
        move |proofs| Token::new(mint, proofs, None, unit)
    };
    AcceptedBounty::new()
        .token(|proofs| text("https://other.test", CurrencyUnit::Sat)(proofs).to_string())
        .fails(EscrowFault::WrongMint);
    AcceptedBounty::new()
        .token(|proofs| text("https://mint.test", CurrencyUnit::Msat)(proofs).to_string())
        .fails(EscrowFault::WrongUnit);
    AcceptedBounty::new()
        .token(|proofs| text("https://mint.test", CurrencyUnit::Sat)(proofs).to_v3_string())
        .fails(EscrowFault::NotAToken);
    AcceptedBounty::new().token(|_| "cashuB💸".into()).fails(EscrowFault::NotAToken);
    AcceptedBounty::new().report(|mint| mint.keysets[0].unit = CurrencyUnit::Msat).fails(EscrowFault::WrongUnit);
    for nut in [7, 9, 10, 11, 12, 14] {
        let without = Features::new(Some("cdk-mintd/0.18.3"), (1..=14).filter(|other| *other != nut), true);
        AcceptedBounty::new().report(move |mint| mint.features = without.clone()).fails(EscrowFault::MissingNut(nut));
    }
    for (version, unfit) in [("Nutshell/0.16.5", Unfit::CountsSignatures), ("Nutshell/0.20.1", Unfit::UnsoundHtlc)] {
        let features = Features::new(Some(version), 1..=14, true);
        AcceptedBounty::new()
            .report(move |mint| mint.features = features.clone())
            .fails(EscrowFault::UnsoundMint(unfit));
    }
}

#[test]
fn invariant_04_rule_2_proofs_and_their_secrets() {
    AcceptedBounty::new().proofs(|lock, proofs| *proofs = locked(lock, &[4; 32])).passes();
    AcceptedBounty::new().proofs(|lock, proofs| *proofs = locked(lock, &[4; 33])).fails(EscrowFault::ProofCount);
    AcceptedBounty::new().proofs(|_, proofs| proofs.clear()).fails(EscrowFault::ProofCount);
    AcceptedBounty::new().proofs(|_, proofs| proofs[0].add_preimage("00".into())).fails(EscrowFault::HasWitness);
    let with_standard_witness = |mut proofs: Vec<Proof>| {
        proofs[0].add_preimage("00".into());
        let cbor = hex::encode(URL_SAFE.decode(&token(&proofs).expose()[6..]).unwrap());
        format!(
            "cashuB{}",
            URL_SAFE.encode(hex::decode(cbor.replace(&hex::encode("gwitness"), &hex::encode("aw"))).unwrap())
        )
    };
    AcceptedBounty::new().token(with_standard_witness).fails(EscrowFault::HasWitness);
    AcceptedBounty::new().proofs(|_, proofs| *proofs = vec![proofs[0].clone(); 2]).fails(EscrowFault::RepeatedSecret);

    let stranger = cashu::SecretKey::from_slice(&[9; 32]).unwrap().public_key();
    fn with(mut lock: Lock, change: impl FnOnce(&mut Hash32, &mut cashu::PublicKey)) -> Lock {
        let Spenders::Htlc { hash, worker } = &mut lock.spenders else { panic!("it is no htlc") };
        change(hash, worker);
        lock
    }
    let changes: [&dyn Fn(Lock) -> String; 12] = [
        &|lock| Lock { return_keys: vec![stranger], ..lock }.secret(&[1; 32]),
        &|lock| Lock { return_keys: Vec::new(), ..lock }.secret(&[1; 32]),
        &|lock| Lock { nonce_prefix: Vec::new(), ..lock }.secret(&[1; 32]),
        &|_| "a plain secret".into(),
        &|lock| with(lock, |_, worker| *worker = stranger).secret(&[1; 32]),
        &|lock| Lock { refund: stranger, ..lock }.secret(&[1; 32]),
        &|lock| with(lock, |hash, _| hash.0 = [0; 32]).secret(&[1; 32]),
        &|lock| Lock { locktime: START, ..lock }.secret(&[1; 32]),
        &|lock| lock.secret(&[1; 32]).replace("SIG_INPUTS", "SIG_ALL"),
        &|lock| lock.secret(&[1; 32]).replace("]]}]", r#"],["n_sigs","2"]]}]"#),
        &|lock| lock.secret(&[1; 32]).replace(r#""pubkeys","#, &format!(r#""pubkeys","{stranger}","#)),
        &|lock| lock.secret(&[0xab; 32]).replace("abab", "ABAB"),
    ];
    for secret in changes {
        AcceptedBounty::new().proofs(|lock, proofs| proofs[3] = issue(1, secret(lock))).fails(EscrowFault::WrongLock);
    }
}

#[test]
fn invariant_04_rule_3_distinct_keys() {
    let negated = |selection: &mut Selection| {
        let mut bytes = selection.quote.lock_keys[0].to_bytes();
        bytes[0] ^= 1;
        selection.refund_key = cashu::PublicKey::from_slice(&bytes).unwrap();
    };
    AcceptedBounty::new().terms(negated).fails(EscrowFault::RepeatedKey);
    let returns_to_the_worker = |selection: &mut Selection| selection.return_keys = selection.quote.lock_keys.clone();
    AcceptedBounty::new().terms(returns_to_the_worker).fails(EscrowFault::RepeatedKey);
}

#[test]
fn invariant_04_rule_4_dleq_and_keyset() {
    AcceptedBounty::new().proofs(|_, proofs| proofs[1].dleq = None).fails(EscrowFault::BadDleq);
    AcceptedBounty::new().proofs(|_, proofs| proofs[1].c = proofs[0].c).fails(EscrowFault::BadDleq);
    AcceptedBounty::new().proofs(|_, proofs| proofs[3].amount = 1024.into()).fails(EscrowFault::BadDleq);
    AcceptedBounty::new().report(|mint| mint.keysets.clear()).fails(EscrowFault::UnknownKeyset);
    let expiring_at = |time: u64| AcceptedBounty::new().report(move |mint| mint.keysets[0].final_expiry = Some(time));
    expiring_at(LOCKTIME.as_secs() + RETAIN).passes();
    expiring_at(LOCKTIME.as_secs() + RETAIN - 1).fails(EscrowFault::KeysetExpires);
}

#[test]
fn invariant_04_rule_5_enough_after_the_fee() {
    AcceptedBounty::new().proofs(|_, proofs| proofs.truncate(3)).fails(EscrowFault::TooSmall);
    AcceptedBounty::new().report(|mint| mint.keysets[0].input_fee_ppk = 250).passes();
    AcceptedBounty::new().report(|mint| mint.keysets[0].input_fee_ppk = 251).fails(EscrowFault::TooSmall);
    AcceptedBounty::new().report(|mint| mint.keysets[0].input_fee_ppk = u64::MAX).fails(EscrowFault::TooSmall);
}

#[test]
fn invariant_04_rule_6_unspent_and_the_mints_clock() {
    // A Worker does not ask the mint. It gets no session and no acceptance from an Oracle that has refused.
    let by_the_oracle_alone = (None, Some(Refusal::because(RefusalCode::BadEscrow, EscrowFault::NotUnspent)));
    for state in [State::Spent, State::Pending] {
        let case = AcceptedBounty::new();
        let y = case.world.escrow[2].y().unwrap();
        assert_eq!(case.report(move |mint| mint.states.extend([(y, state)])).run(), by_the_oracle_alone);
    }
    assert_eq!(AcceptedBounty::new().report(|mint| mint.states.clear()).run(), by_the_oracle_alone);
    AcceptedBounty::new().report(|mint| mint.clock_offset = None).passes();
    AcceptedBounty::new().report(|mint| mint.clock_offset = Some(61)).fails(EscrowFault::MintClock);
}

#[test]
fn invariant_04_rule_7_times() {
    AcceptedBounty::new().terms(|terms| terms.deadline = START).fails(EscrowFault::DeadlinePassed);
    AcceptedBounty::new().terms(|terms| terms.locktime = LOCKTIME - 1).fails(EscrowFault::LocktimeTooNear);
    AcceptedBounty::new().terms(|terms| terms.locktime = START + MAX_LOCK).passes();
    AcceptedBounty::new().terms(|terms| terms.locktime = START + MAX_LOCK + 1).fails(EscrowFault::LocktimeTooFar);
    AcceptedBounty::new()
        .terms(|terms| (terms.deadline, terms.locktime) = (u64::MAX.into(), u64::MAX.into()))
        .fails(EscrowFault::LocktimeTooFar);
    let mut early = AcceptedBounty::new();
    early.world.requester.party.now = START + 61;
    early.fails(EscrowFault::FromTheFuture);
}

#[test]
fn an_oracle_also_checks_its_fee() {
    let with_fee = |amounts: &[u64]| {
        let mut case = AcceptedBounty::new();
        case.world.fee =
            if amounts.is_empty() { Vec::new() } else { locked(case.world.fee_lock(&case.selection), amounts) };
        case.run()
    };
    assert_eq!(with_fee(&[2, 1]), (None, Some(Refusal::because(RefusalCode::BadFee, "too_small"))));
    assert_eq!(with_fee(&[]), (None, Some(Refusal::new(RefusalCode::BadFee))));
}

#[test]
fn a_worker_starts_only_with_both_its_own_check_and_the_acceptance() {
    let mut world = World::chosen(ask_with_outside_notary(), 1);
    let selection = world.fund();
    world.check(&selection, &world.report());
    assert_eq!(world.worker.tasks(), []);
    world.worker.hear(&of_type(&world.oracle.send_all(), MessageType::Acceptance)).unwrap();
    assert_eq!(world.worker.tasks(), [worker::Task::Prove]);
}

#[test]
fn invariant_04_a_witnessed_page_needs_the_workers_own_check_and_gets_no_session_before_the_oracles() {
    let mut world = World::chosen(ask(), 1);
    let selection = world.fund();
    world.worker.hear(&selection).unwrap();
    world.oracle.hear(&selection).unwrap();
    assert_eq!(world.worker.tasks(), [worker::Task::Inspect]);
    world.worker.finish(worker::Outcome::Inspected(world.report()));
    assert_eq!(world.worker.tasks(), [worker::Task::Prove]);

    let session = || oracle::Outcome::Witnessing { caller: worker_keys().public_key(), selection: selection.id };
    assert_eq!(world.oracle.step(Input::Outcome(session())), Err(Ignored::Untimely));
    world.worker.finish(worker::Outcome::TooEarly);
    assert_eq!(world.worker.tasks(), []);
    world.oracle.finish(oracle::Outcome::Inspected(selection.id, world.report()));
    world.worker.hear(&world.oracle.send(MessageType::Acceptance)).unwrap();
    assert_eq!(world.worker.tasks(), [worker::Task::Prove]);
    world.oracle.finish(session());
}
