//! Presentations from our own writer, under a certificate made for the test.

#![allow(clippy::unwrap_used)]

use base64::Engine;
use earnest_evidence::tlsn::{self, Handshake, Invalid, NotarySigner, Roots, Witnessed};
use earnest_evidence::{Condition, Target, WebClaim};
use rand::{Rng, SeedableRng, rngs::StdRng};
use rcgen::SigningKey;

const TIME: u64 = 1_800_000_000;
const CHALLENGE: [u8; 32] = [0xc4; 32];

struct Fixture {
    file: Vec<u8>,
    roots: Roots,
    claim: WebClaim,
}

fn fixture(algorithm: &'static rcgen::SignatureAlgorithm) -> Fixture {
    let mut root = rcgen::CertificateParams::default();
    root.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let root = rcgen::CertifiedIssuer::self_signed(root, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate_for(algorithm).unwrap();
    let leaf = rcgen::CertificateParams::new(["shop.test".into()]).unwrap().signed_by(&key, &root).unwrap();

    let key_exchange = [&[1; 32][..], &[2; 32], &[3, 0, 0x17, 65], &[4; 65]].concat();
    let handshake = Handshake::new(&[leaf.der().clone()], &key_exchange, &key.sign(&key_exchange).unwrap()).unwrap();
    let target = Target::get("https://shop.test/price?of=green tea#top".parse().unwrap()).unwrap();
    let notary = NotarySigner::new(&[9; 32]).unwrap();
    let received = b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n{\"price\":12.5}";
    let session =
        Witnessed { server_name: "shop.test", time: TIME, handshake, sent: &target.to_request(&CHALLENGE), received };
    Fixture {
        file: session.sign(&notary, &mut StdRng::seed_from_u64(1)),
        roots: vec![webpki::anchor_from_trusted_cert(root.der()).unwrap().to_owned()].into(),
        claim: WebClaim {
            notary_keys: vec![notary.key()],
            target: Some(target),
            challenge: Some(CHALLENGE),
            time: Some(TIME..=TIME),
            conditions: vec![Condition::from_expectation("price=12.50").unwrap()],
            ..WebClaim::default()
        },
    }
}

impl Fixture {
    fn failures(&self, change: impl FnOnce(&mut WebClaim)) -> Vec<&'static str> {
        let mut claim = self.claim.clone();
        change(&mut claim);
        claim.check(&self.file, &self.roots).failures.iter().map(|failure| failure.code().into()).collect()
    }
}

#[test]
fn a_witnessed_session_is_accepted_under_each_kind_of_server_key() {
    for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let Fixture { file, roots, claim } = fixture(algorithm);
        let findings = claim.check(&file, &roots);
        assert!(findings.accepted(), "{:?}", findings.failures);
        assert_eq!(findings.body.unwrap().text(), Some(r#"{"price":12.5}"#));
        assert_eq!(findings.request.as_deref(), Some("GET https://shop.test/price?of=green%20tea"));
    }
}

#[test]
fn invariant_06_evidence_fails_under_any_other_challenge() {
    let fixture = fixture(&rcgen::PKCS_ECDSA_P256_SHA256);
    assert_eq!(fixture.failures(|claim| claim.challenge = Some([0xc5; 32])), ["wrong_challenge"]);
}

#[test]
fn each_term_is_enforced() {
    let fixture = fixture(&rcgen::PKCS_ECDSA_P256_SHA256);
    let target = |url: &str| Target::get(url.parse().unwrap()).ok();
    assert_eq!(fixture.failures(|claim| claim.notary_keys.clear()), ["unknown_notary"]);
    assert_eq!(fixture.failures(|claim| claim.time = Some(TIME + 1..=u64::MAX)), ["out_of_time"]);
    assert_eq!(fixture.failures(|claim| claim.time = Some(0..=TIME - 1)), ["out_of_time"]);
    assert_eq!(fixture.failures(|claim| claim.target = target("https://shop.test/price")), ["wrong_path"]);
    let elsewhere = fixture.failures(|claim| claim.target = target("https://bank.test/price?of=green%20tea"));
    assert_eq!(elsewhere, ["wrong_server", "wrong_host"]);
    let other_price = vec![Condition::from_expectation("price=13").unwrap()];
    assert_eq!(fixture.failures(|claim| claim.conditions = other_price), ["condition_unmet"]);
    assert!(matches!(tlsn::verify(&fixture.file, &Roots::default()), Err(Invalid::Certificate(_))));
}

#[test]
fn no_damaged_file_is_accepted_and_none_panics() {
    let Fixture { file, roots, claim } = fixture(&rcgen::PKCS_ECDSA_P256_SHA256);
    for end in 0..file.len() {
        let verdict = tlsn::verify(&file[..end], &roots).err();
        assert!(matches!(verdict, Some(Invalid::Malformed(_) | Invalid::NotAPresentation)), "{end}: {verdict:?}");
    }
    assert!(matches!(tlsn::verify(&[&file[..], &[0]].concat(), &roots), Err(Invalid::Malformed(_))));

    let mut rng = StdRng::seed_from_u64(2);
    for position in 0..file.len() {
        let mut damaged = file.clone();
        damaged[position] ^= rng.gen_range(1..=255);
        // The server's name is not signed, and its case means nothing.
        let respelled = damaged.eq_ignore_ascii_case(&file);
        assert!(respelled || !claim.check(&damaged, &roots).accepted(), "byte {position}");
    }
}

#[test]
fn text_wrappers_give_the_same_file() {
    let file = fixture(&rcgen::PKCS_ECDSA_P256_SHA256).file;
    let base64 = base64::engine::general_purpose::STANDARD.encode(&file);
    let wrapped =
        base64.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join("\r\n");
    let export = format!(r#"{{"version":"0.1.0-alpha.15","data":"{}"}}"#, hex::encode(&file));
    for text in [hex::encode_upper(&file) + "\n", wrapped, export] {
        assert_eq!(tlsn::unwrap_text(&text).as_ref(), Some(&file));
    }
    assert_eq!(tlsn::unwrap_text("abcd"), None);
}
