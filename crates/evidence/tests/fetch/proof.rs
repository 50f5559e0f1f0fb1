//! What a fetch proof shows to a claim. The files that fail on their own are in `vectors.rs`.

use base64::Engine;
use coset::{CoseSign1, TaggedCborSerializable, iana};
use earnest_evidence::fetch::{self, TlsVersion};
use earnest_evidence::http::MAX_BODY;
use earnest_evidence::tlsn::{self, Handshake, Invalid, NotarySigner, Witnessed};
use earnest_evidence::*;
use rand::{Rng, SeedableRng, rngs::StdRng};
use rcgen::SigningKey;

use crate::edit;
use crate::web::*;

const URL: &str = "https://shop.test/price";

#[test]
fn each_kind_of_certificate_is_proven_in_each_version_of_tls() {
    let mut web = Web::new();
    for key in [Key::Rsa, Key::P256, Key::P384, Key::Ed25519] {
        for version in [TlsVersion::V12, TlsVersion::V13] {
            web.key = key;
            web.version = version;
            let mut fetch = web.fetch(get(URL), &[PAGE]);
            assert_eq!(fetch.hops[0].handshake.version, version);
            assert_eq!(codes(&web.check(&claim(get(URL)), &fetch)), [""; 0], "{key:?} in {version}");

            *fetch.hops[0].handshake.signed.last_mut().unwrap() ^= 1;
            assert_eq!(web.check(&claim(get(URL)), &fetch).failures, [Invalid::ServerSignature.into()]);
        }
    }
}

#[test]
fn a_claim_about_a_place_needs_a_proof_that_names_one_of_its_places() {
    let web = Web::new();
    let placeless = web.fetch(get(URL), &[PAGE]);
    let german = fetch::Fetch { place: Place::new("DE".parse().ok(), 3320.try_into().ok()), ..placeless.clone() };
    let from = |places: &str| WebClaim { from: places.parse().unwrap(), ..claim(get(URL)) };
    for places in ["DE", "AS3320", "JP,DE"] {
        assert!(web.check(&from(places), &german).accepted(), "{places}");
    }
    assert_eq!(codes(&web.check(&from("JP,AS2516"), &german)), ["wrong_place"]);
    assert_eq!(codes(&web.check(&from("DE"), &placeless)), ["unknown_place"]);
}

#[test]
fn the_client_refuses_the_servers_that_a_verifier_would() {
    let mut web = Web::new();
    for version in [TlsVersion::V12, TlsVersion::V13] {
        web.version = version;
        assert_eq!(web.handshake("bank.test", "shop.test", TIME), Err(Invalid::NameNotCovered));
        assert!(web.handshake("shop.test", "shop.test", TIME + YEAR).unwrap_err().to_string().contains("expired"));
    }
    web.roots = Roots::default().into();
    assert!(web.handshake("shop.test", "shop.test", TIME).unwrap_err().to_string().contains("trusted root"));
}

#[test]
fn only_a_handshakes_signature_counts_and_only_under_its_own_versions_rules() {
    let web = Web::new();
    let fetch = web.fetch(get(URL), &[PAGE]);
    let is_valid = |key: Key, scheme, version, signed: &[u8]| {
        let key = key.pair();
        let certificates = web.chain("shop.test", &key);
        let signature = key.sign(signed).unwrap();
        let mut fetch = fetch.clone();
        fetch.hops[0].handshake =
            fetch::ServerHandshake { version, certificates, signed: signed.into(), scheme, signature };
        fetch::verify(&sign(&fetch), &web.roots).is_ok()
    };
    let key_exchange = [&[1; 64][..], &[3, 0, 0x1d, 32], &[4; 32]].concat();
    let by = |role| [&[b' '; 64], format!("TLS 1.3, {role} CertificateVerify\0").as_bytes(), &[5; 32]].concat();
    assert!(is_valid(Key::P256, 0x0403, TlsVersion::V13, &by("server")));
    assert!(!is_valid(Key::P256, 0x0403, TlsVersion::V13, &by("client")));
    assert!(!is_valid(Key::P256, 0x0403, TlsVersion::V13, &key_exchange));
    assert!(!is_valid(Key::P256, 0x0403, TlsVersion::V12, &by("server")));
    assert!(!is_valid(Key::P256, 0x0403, TlsVersion::V12, b"a signed document"));
    // RSA with PKCS #1 padding belongs to TLS 1.2 alone.
    assert!(is_valid(Key::Rsa, 0x0401, TlsVersion::V12, &key_exchange));
    assert!(!is_valid(Key::Rsa, 0x0401, TlsVersion::V13, &by("server")));
}

#[test]
fn the_findings_tell_the_whole_fetch() {
    let web = Web::new();
    let fetch = web.fetch(get(URL), &[&redirect(301, "https://www.shop.test/price"), &redirect(307, "/de"), PAGE]);
    let findings = web.check(&claim(get(URL)), &fetch);
    assert!(findings.accepted() && findings.cause().is_none());
    assert_eq!(findings.format, Some(Format::Cose));
    assert_eq!((findings.oracle, findings.notary_key), (Some(endorsement().oracle()), Some(notary().key())));
    assert_eq!((findings.time, findings.challenge, findings.status), (Some(TIME), Some(CHALLENGE), Some(200)));
    assert_eq!(findings.request.unwrap(), format!("GET {URL}"));
    assert_eq!(findings.server_name.unwrap(), "www.shop.test");
    assert_eq!(findings.url.unwrap().as_str(), "https://www.shop.test/de");
    let redirects = Vec::from_iter(findings.redirects.iter().map(|hop| (hop.url.as_str(), hop.status)));
    assert_eq!(redirects, [(URL, 301), ("https://www.shop.test/price", 307)]);
    assert_eq!(findings.headers[0], Header { name: "content-type".into(), value: "application/json".into() });
    assert_eq!(findings.body.unwrap().text(), Some(r#"{"price":12.5}"#));
}

#[test]
fn an_oracle_or_its_notary_key_is_enough_to_trust() {
    let web = Web::new();
    let fetch = web.fetch(get(URL), &[PAGE]);
    let trusting =
        |oracles, notary_keys| codes(&web.check(&WebClaim { oracles, notary_keys, ..WebClaim::default() }, &fetch));
    assert_eq!(trusting(vec![endorsement().oracle()], vec![]), [""; 0]);
    assert_eq!(trusting(vec![], vec![notary().key()]), [""; 0]);
    assert_eq!(trusting(vec![], vec![]), ["unknown_oracle"]);
    assert_eq!(trusting(vec![[1; 32].into()], vec![]), ["unknown_oracle"]);
    assert_eq!(trusting(vec![], vec![NotarySigner::new(&[8; 32]).unwrap().key()]), ["unknown_notary"]);
}

#[test]
fn both_formats_fail_each_term_alike() {
    let web = Web::new();
    let target = get(URL).with_headers(Headers::from_lines(["Accept-Language: de"]).unwrap());
    let key = Key::P256.pair();
    let key_exchange = [&[1; 64][..], &[3, 0, 0x17, 65], &[4; 65]].concat();
    let handshake = Handshake::new(&web.chain("shop.test", &key), &key_exchange, &key.sign(&key_exchange).unwrap());
    let presentation = Witnessed {
        server_name: "shop.test",
        time: TIME,
        handshake: handshake.unwrap(),
        sent: &target.to_request(&CHALLENGE),
        received: &answer(PAGE).bytes,
    };
    let presentation = presentation.sign(&notary(), &mut StdRng::seed_from_u64(1));
    let proof = sign(&web.fetch(target.clone(), &[PAGE]));

    let asked = WebClaim { notary_keys: vec![notary().key()], ..claim(target) };
    let about = |target| WebClaim { target: Some(target), ..asked.clone() };
    let post = Target::new(URL.parse().unwrap(), Method::Post, "a".into()).unwrap();
    let other_price = vec![Condition::from_expectation("price=13").unwrap()];
    let cases: [(WebClaim, &[&str]); 9] = [
        (asked.clone(), &[]),
        (about(get(URL)), &[]),
        (about(get(URL).with_headers(Headers::from_lines(["Accept-Language: fr"]).unwrap())), &["wrong_header"]),
        (about(get("https://shop.test/cost")), &["wrong_path"]),
        (about(get("https://bank.test/price")), &["wrong_server", "wrong_host"]),
        (about(post), &["wrong_method", "wrong_body"]),
        (WebClaim { challenge: Some([0; 32]), ..asked.clone() }, &["wrong_challenge"]),
        (WebClaim { time: Some(0..=TIME - 1), ..asked.clone() }, &["out_of_time"]),
        (WebClaim { conditions: other_price, ..asked.clone() }, &["condition_unmet"]),
    ];
    for (claim, expected) in cases {
        for file in [&presentation, &proof] {
            let findings = claim.check(file, &web.roots);
            assert_eq!(codes(&findings), expected, "{:?}", findings.format);
            assert_eq!((findings.url.unwrap().as_str(), findings.status), (URL, Some(200)));
        }
    }
}

#[test]
fn a_failure_names_the_status_the_hop_the_encoding_and_where_a_redirect_led() {
    let web = Web::new();
    let cause = |target: Target, answers: &[&str]| {
        web.check(&claim(target.clone()), &web.fetch(target, answers)).cause().unwrap()
    };
    let moved = redirect(301, "/new");
    assert_eq!(
        cause(get(URL).with_redirects(Redirects::None), &[&moved]),
        "the server answered with status 301, a redirect to https://shop.test/new"
    );
    assert_eq!(
        cause(get(URL), &[&moved, "HTTP/1.1 451 Blocked|Content-Length: 6||secret"]),
        "the server answered with status 451, at hop 2 (https://shop.test/new)"
    );
    assert_eq!(
        cause(get(URL), &["HTTP/1.1 200 OK|Content-Encoding: zstd|Content-Length: 6||secret"]),
        "the response is not plain HTTP: its zstd encoding is broken"
    );
}

#[test]
fn the_status_and_the_picks_are_those_of_the_last_answer() {
    let web = Web::new();
    let fetch = web.fetch(get(URL), &[&redirect(301, "/new"), &PAGE.replace("200", "451")]);
    let conditions = vec![Condition::from_pick("price=json:price").unwrap()];
    let check = |statuses: &str| {
        let statuses = statuses.parse().unwrap();
        web.check(&WebClaim { statuses, conditions: conditions.clone(), ..claim(get(URL)) }, &fetch)
    };
    assert!(check("4xx").accepted());
    assert_eq!(check("4xx").values["price"], "12.5");
    assert_eq!(check("200,301").failures, [Failure::BadStatus(451)]);
    assert!(check("200,301").values.is_empty());
}

#[test]
fn the_checklist_has_a_line_for_redirects_if_there_were_any() {
    let web = Web::new();
    let line = |target: Target, answers: &[&str]| {
        let claim = Claim::Web(claim(target));
        let evidence = Evidence { presentation: Some(sign(&web.fetch(get(URL), answers))), ..Evidence::default() };
        let examination = claim.examine(evidence, &web.roots, &photo::TrustList::default());
        let check = claim.checklist(&examination, true).into_iter().find(|check| check.claim.contains("redirect"));
        check.map(|check| check.outcome)
    };
    let moved = redirect(301, "/new");
    assert_eq!(line(get(URL), &[PAGE]), None);
    assert_eq!(line(get(URL), &[&moved, PAGE]), Some(CheckOutcome::Passed));
    assert_eq!(line(get(URL).with_redirects(Redirects::None), &[&moved, PAGE]), Some(CheckOutcome::Failed));
}

#[test]
fn another_cose_library_reads_and_writes_the_same_file() {
    let file = sign(&Web::new().fetch(get(URL), &[PAGE]));
    let header = CoseSign1::from_tagged_slice(&file).unwrap().protected.header;
    assert_eq!(header.alg, Some(coset::Algorithm::Assigned(iana::Algorithm::ES256K)));
    assert_eq!(edit::payload(&file, |_| {}), file);
}

#[test]
fn no_byte_of_a_proof_can_change() {
    let web = Web::new();
    let file = sign(&web.fetch(get(URL), &[PAGE]));
    let mut rng = StdRng::seed_from_u64(3);
    for position in 0..file.len() {
        assert!(fetch::verify(&file[..position], &web.roots).is_err(), "cut at {position}");
        let mut damaged = file.clone();
        damaged[position] ^= rng.gen_range(1..=255);
        assert!(fetch::verify(&damaged, &web.roots).is_err(), "byte {position}");
    }
}

#[test]
fn the_largest_body_is_proven_and_the_largest_file_is_32_mib() {
    let web = Web::new();
    let page = format!("HTTP/1.1 200 OK|Content-Type: image/png|Content-Length: {MAX_BODY}||{}", "a".repeat(MAX_BODY));
    let mut file = sign(&web.fetch(get(URL), &[&page]));
    assert_eq!(claim(get(URL)).check(&file, &web.roots).body.unwrap().bytes().len(), MAX_BODY);
    file.resize((32 << 20) + 1, 0);
    assert_eq!(fetch::verify(&file, &web.roots).err(), Some(Invalid::TooLarge));
}

#[test]
fn a_proof_can_be_pasted_as_hex_or_base64() {
    let file = sign(&Web::new().fetch(get(URL), &[PAGE]));
    for text in [hex::encode(&file), base64::engine::general_purpose::STANDARD.encode(&file)] {
        assert_eq!(tlsn::unwrap_text(&text).as_ref(), Some(&file));
    }
}
