//! A page's terms, the `fetch` factor, logins, and the detail of a failure.

use earnest_evidence::tlsn::NotarySigner;
use earnest_evidence::{Claim, Condition, Format, Headers, Method, Redirects, Target};
use earnest_protocol::message::{Factor, MessageType, Refusal, Request, Sealed, Visibility};
use earnest_protocol::oracle::{self, OracleStatus};
use earnest_protocol::requester::{Ask, BadAsk, Page, Requester};
use earnest_protocol::{Cause, Inbound, Reason, Timing, worker};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::world::*;

fn page() -> Page {
    Page::public(Target::get("https://shop.test/price".parse().unwrap()).unwrap(), Vec::new())
}

fn old_style() -> Page {
    Page { format: Format::Tlsnotary, ..page() }
}

pub fn login() -> Page {
    Page { notary_headers: "Cookie: session=open-sesame".parse().unwrap(), ..page() }
}

pub fn asking(page: Page) -> Ask {
    Ask { wanted: page.into(), ..ask() }
}

fn stored<M: earnest_protocol::Machine>(actor: &Actor<M>) -> String {
    serde_json::to_string(&actor.query).unwrap()
}

fn sealed(world: &World) -> Sealed {
    world.worker.query.machine.hired().unwrap().sealed.clone()
}

/// The Worker gives up, the Oracle passes that on, and the Requester hears the Oracle.
pub fn give_up(world: &mut World, cause: Cause) {
    world.worker.finish(worker::Outcome::CannotProve(cause));
    world.sent.push(world.worker.send_one());
    world.oracle.hear(world.sent.last().unwrap()).unwrap();
    world.sent.push(world.oracle.send(MessageType::Refusal));
    world.requester.hear(world.sent.last().unwrap()).unwrap();
}

#[test]
fn a_request_lists_the_fetch_factor_exactly_if_it_uses_anything_that_older_parties_would_misjudge() {
    let with_header = page().target.with_headers(Headers::from_lines(["Accept-Language: de"]).unwrap());
    let outside = vec![NotarySigner::new(&[5; 32]).unwrap().key()];
    for (page, is_listed) in [
        (page(), true),
        (old_style(), false),
        (Page { notary_keys: outside, ..page() }, false),
        (Page { target: with_header, ..old_style() }, true),
        (Page { statuses: "404".parse().unwrap(), ..old_style() }, true),
        (Page { conditions: vec![Condition::from_pick("price=json:price").unwrap()], ..old_style() }, true),
    ] {
        for is_private in [false, true] {
            let request = new_requester(asking(Page { is_private, ..page.clone() }), 1).send_one();
            let without_fetch = oracle::Policy { factors: vec![Factor::Tlsn], ..oracle_policy() };
            let refused = OracleStatus::Refused { reason: Reason::KindOfRequest };
            assert_eq!(new_oracle(&request, &without_fetch, 1).unwrap().status() == refused, is_listed, "{page:?}");
        }
    }
}

#[test]
fn a_request_without_the_factor_is_written_and_judged_as_before_it() {
    let world = World::accepted(asking(old_style()), 1);
    let content: Value = serde_json::from_str(&world.sent(MessageType::Request).content).unwrap();
    let terms = json!({ "target_url": "https://shop.test/price", "method": "GET", "conditions": [] });
    assert_eq!((&content["tlsn_requirements"], &content["verification_requirements"]), (&terms, &json!(["tlsn"])));
    let Some(Claim::Web(claim)) = world.oracle.query.machine.claim(Timing::default()) else { panic!("no claim") };
    assert!(claim.statuses.is_default() && claim.target.unwrap().redirects() == Redirects::None);
}

#[test]
fn terms_that_contradict_each_other_or_lack_the_factor_are_not_read() {
    let problem = |page: Page, pointer: &str, value: Value| {
        let mut requester = new_requester(asking(page), 1);
        let event = rewritten(&requester.send_one(), &requester.query.machine.keys(), |_, content| {
            let mut terms: Value = serde_json::from_str(content).unwrap();
            let (parent, field) = pointer.rsplit_once('/').unwrap();
            terms.pointer_mut(parent).unwrap()[field] = value;
            *content = terms.to_string();
        });
        Request::read(&Inbound::new(event).unwrap(), None).unwrap_err().to_string()
    };
    let notaries = json!([NotarySigner::new(&[5; 32]).unwrap().key()]);
    for (page, pointer, value, words) in [
        (page(), "/verification_requirements", json!(["tlsn"]), "need the fetch factor"),
        (old_style(), "/tlsn_requirements/status", json!("404"), "need the fetch factor"),
        (page(), "/tlsn_requirements/format", json!("tlsnotary"), "follows redirects"),
        (page(), "/tlsn_requirements/notary_keys", notaries, "outside notaries"),
        (page(), "/tlsn_requirements/headers", json!({ "Host": "other.test" }), "wrong form"),
        (Page { is_private: true, ..page() }, "/tlsn_requirements/status", json!("404"), "more of its page"),
        (login(), "/visibility", json!("public"), "is public"),
        (login(), "/tlsn_requirements/method", json!("POST"), "not a GET"),
    ] {
        let problem = problem(page, pointer, value);
        assert!(problem.contains(words), "{pointer}: {problem}");
    }
}

#[test]
fn a_selection_cannot_add_to_what_its_request_announced() {
    let is_read = |page: Page, change: fn(&mut earnest_protocol::message::Selection)| {
        let mut world = World::accepted(asking(page), 1);
        let Sealed { mut selection, tokens, .. } = sealed(&world);
        change(&mut selection);
        let request = world.requester.query.machine.request().clone();
        let keys = world.requester_keys();
        let event = selection.seal(&request, tokens, &keys, &mut world.requester.party.env()).unwrap().event;
        Sealed::read(&Inbound::new(event).unwrap(), &request, &worker_keys()).is_ok()
    };
    let private = |page| Page { is_private: true, ..page };
    assert!(is_read(private(login()), |_| {}));
    assert!(!is_read(page(), |selection| selection.encrypted_login = Some("secret".into())));
    assert!(!is_read(login(), |selection| selection.encrypted_login = None));
    assert!(!is_read(private(login()), |selection| selection.private_terms.as_mut().unwrap().method = Method::Post));
    assert!(!is_read(private(old_style()), |selection| {
        selection.private_terms.as_mut().unwrap().fetch.status = "any".parse().unwrap()
    }));
}

#[test]
fn a_login_needs_one_oracle_no_public_a_get_and_a_fetch_proof() {
    let objection = |ask| Requester::open(ask, &mut Party::new(keys(10), 1).env()).err();
    let post = Target::new("https://shop.test/".parse().unwrap(), Method::Post, String::new()).unwrap();
    let two = vec![oracle_keys().public_key(), keys(20).public_key()];
    assert_eq!(objection(asking(login())), None);
    assert_eq!(objection(Ask { oracles: two, ..asking(login()) }), Some(BadAsk::LoginWithSeveralOracles));
    assert_eq!(objection(Ask { visibility: Visibility::Public, ..asking(login()) }), Some(BadAsk::LoginInPublic));
    assert_eq!(objection(asking(Page { target: post, ..login() })), Some(BadAsk::LoginWithAPost));
    assert_eq!(objection(asking(Page { format: Format::Tlsnotary, ..login() })), Some(BadAsk::LoginInTlsnotary));
}

#[test]
fn invariant_23_only_the_oracle_opens_a_login_and_only_it_and_the_requester_the_answer() {
    let world = World::accepted(asking(login()), 1);
    let sealed = sealed(&world);
    let request = world.requester.query.machine.request();
    assert_eq!(sealed.notary_headers(request, &oracle_keys()), Ok(login().notary_headers));
    assert!(sealed.notary_headers(request, &worker_keys()).is_err());

    let key_of = |keys| sealed.answer_key(request, &keys).unwrap();
    let encrypted = key_of(oracle_keys()).encrypt(b"a proof".to_vec(), &mut StdRng::seed_from_u64(1));
    assert_eq!(key_of(world.requester_keys()).decrypt(encrypted.clone()).as_deref(), Some(&b"a proof"[..]));
    assert_eq!(key_of(worker_keys()).decrypt(encrypted), None);
    assert_eq!(key_of(oracle_keys()).decrypt(vec![0; 11]), None);
}

#[test]
fn invariant_23_a_login_is_never_stored_in_the_clear_and_is_erased_however_the_bounty_ends() {
    assert!(!stored(&new_requester(asking(login()), 1)).contains("open-sesame"));
    let endings: [fn(&mut World); 3] = [
        |world| give_up(world, Reason::SiteUnreachable.into()),
        |world| {
            world.submit();
            world.oracle.finish(oracle::Outcome::Judged(Default::default()));
            world.requester.hear(&world.oracle.send(MessageType::Verdict)).unwrap();
        },
        |world| {
            world.requester.wait_until(LOCKTIME);
            world.oracle.wait_until(LOCKTIME);
        },
    ];
    for end in endings {
        let mut world = World::accepted(asking(login()), 1);
        let Sealed { selection, event, .. } = sealed(&world);
        let ciphertexts = [selection.encrypted_login.unwrap(), event.content];
        let holders = |world: &World| {
            let states = [stored(&world.requester), stored(&world.oracle)];
            states.map(|state| ciphertexts.iter().any(|ciphertext| state.contains(ciphertext)))
        };
        assert_eq!(holders(&world), [true, true]);
        end(&mut world);
        assert_eq!(holders(&world), [false, false]);
    }
}

#[test]
fn invariant_09_a_detail_is_sealed_and_the_oracles_own_goes_to_the_requester_alone() {
    let of_the_worker = Cause::new(Reason::SiteUnreachable, "shop.test refused the connection");
    for (of_the_oracle, told) in [
        (Cause::new(Reason::SiteUnreachable, "hop 2 is down"), "hop 2 is down"),
        (Cause::new(Reason::SiteBrokeOff, "an earlier session broke off"), "shop.test refused the connection"),
    ] {
        let mut world = World::accepted(ask(), 1);
        world.oracle.finish(world.session(oracle::SessionEnd::Failed(of_the_oracle)));
        give_up(&mut world, of_the_worker.clone());
        assert_eq!(world.requester.query.machine.funded().unwrap().ending().unwrap().detail().unwrap().as_str(), told);
        assert!(!json!(world.sent).to_string().contains(told));

        let passed_on = Inbound::new(world.sent.last().unwrap().clone()).unwrap();
        let request = world.requester.query.machine.request();
        assert_eq!(Refusal::read(&passed_on, request, Some(&sealed(&world)), &worker_keys()).unwrap().detail, None);
    }
}
