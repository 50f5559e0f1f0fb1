//! Holds the code to `docs/proof-vectors.json`. With `EARNEST_WRITE_PROOF_VECTORS` set, that is first made anew.

use std::io::Read;
use std::sync::LazyLock;

use coset::cbor::Value as Cbor;
use earnest_evidence::fetch::{self, Endorsement, Fetch, Hop, TlsVersion};
use earnest_evidence::http::{Answer, Closing};
use earnest_evidence::tlsn::NotarySigner;
use earnest_evidence::{Findings, Headers, Method, Place, Roots, Target, WebClaim};
use serde_json::{Value, json};

use crate::edit::{self, HOPS, PLACE};
use crate::web::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/proof-vectors.json");
const URL: &str = "https://shop.test/price";

static VECTORS: LazyLock<Value> = LazyLock::new(|| {
    if std::env::var_os("EARNEST_WRITE_PROOF_VECTORS").is_some() {
        std::fs::write(FILE, format!("{:#}\n", make())).unwrap();
    }
    serde_json::from_slice(&std::fs::read(FILE).unwrap()).unwrap()
});

fn bytes(hex: &Value) -> Vec<u8> {
    hex::decode(hex.as_str().unwrap()).unwrap()
}

fn roots() -> Roots {
    roots_of(&bytes(&VECTORS["root_certificate"]).into())
}

fn check(vector: &Value) -> Findings {
    let claim = WebClaim {
        oracles: vec![VECTORS["oracle"].as_str().unwrap().parse().unwrap()],
        challenge: bytes(&VECTORS["challenge"]).try_into().ok(),
        ..WebClaim::default()
    };
    claim.check(&bytes(&vector["proof"]), &roots())
}

#[test]
fn each_good_vector_shows_what_it_says() {
    for vector in VECTORS["good"].as_array().unwrap() {
        let findings = check(vector);
        assert!(findings.accepted(), "{}: {:?}", vector["name"], findings.failures);
        let shown = json!({
            "request": findings.request,
            "url": findings.url,
            "status": findings.status,
            "body": findings.body.unwrap().text(),
            "place": findings.place,
        });
        assert_eq!(shown, vector["shows"], "{}", vector["name"]);
    }
}

#[test]
fn each_good_vector_is_what_we_would_write() {
    for vector in VECTORS["good"].as_array().unwrap() {
        let file = bytes(&vector["proof"]);
        let proof = fetch::verify(&file, &roots()).unwrap();
        let hops = proof.hops.into_iter().map(|hop| Hop {
            url: hop.url,
            request: hop.request.into(),
            secret_headers: hop.secret_headers,
            answer: Answer { bytes: hop.answer.into(), closing: hop.closing },
            handshake: hop.handshake,
        });
        let fetch = Fetch { time: proof.time, challenge: proof.challenge, hops: hops.collect(), place: proof.place };
        assert!(sign(&fetch) == file, "{}", vector["name"]);
    }
}

#[test]
fn each_bad_vector_fails_for_its_one_reason() {
    for vector in VECTORS["bad"].as_array().unwrap() {
        assert_eq!(json!(codes(&check(vector))), json!([vector["code"]]), "{}", vector["name"]);
    }
}

fn make() -> Value {
    let mut web = Web::new();
    let mut bad = bad_encodings(&web);
    bad.extend(bad_places(&web));
    bad.extend(bad_signatures(&web));
    bad.extend(bad_exchanges(&web));
    let mut good = good_exchanges(&web);
    for (name, country, asn) in [("a place", "DE", 3320), ("only a country", "DE", 0), ("only a network", "", u32::MAX)]
    {
        good.push(good_vector(name, &fetch_from(&web, country, asn), "GET", URL));
    }
    for key in [Key::Rsa, Key::P256, Key::P384, Key::Ed25519] {
        for version in [TlsVersion::V12, TlsVersion::V13] {
            web.key = key;
            web.version = version;
            good.push(good_vector(&format!("{key:?} in {version}"), &web.fetch(get(URL), &[PAGE]), "GET", URL));
        }
    }
    json!({
        "root_certificate": hex::encode(&web.root),
        "oracle": endorsement().oracle(),
        "oracle_secret": hex::encode(ORACLE_SECRET),
        "notary_secret": hex::encode(NOTARY_SECRET),
        "challenge": hex::encode(CHALLENGE),
        "good": good,
        "bad": bad,
    })
}

fn good_vector(name: &str, fetch: &Fetch, method: &str, last_url: &str) -> Value {
    let shows = json!({ "request": format!("{method} {URL}"), "url": last_url, "status": 200, "body": r#"{"price":12.5}"#, "place": fetch.place });
    json!({ "name": name, "shows": shows, "proof": hex::encode(sign(fetch)) })
}

fn bad_vector(name: &str, code: &str, file: &[u8]) -> Value {
    json!({ "name": name, "code": code, "proof": hex::encode(file) })
}

fn post() -> Target {
    Target::new(URL.parse().unwrap(), Method::Post, "of=tea".into()).unwrap()
}

fn good_exchanges(web: &Web) -> Vec<Value> {
    let german = get(URL).with_headers(Headers::from_lines(["Accept-Language: de"]).unwrap());
    let cut_redirect = "HTTP/1.1 302 Found|Set-Cookie: seen=1|Location: ../de?a b#c|Content-Length: 9||";
    let redirected = web.fetch(german, &[&redirect(301, "http://www.shop.test/tea/"), cut_redirect, PAGE]);
    let posted = web.fetch(post(), &[&redirect(307, "/again"), &redirect(303, "/told"), PAGE]);
    let logged_in = start(get(URL)).with_secret_headers("Authorization: Bearer hunter2".parse().unwrap());
    let logged_in = web.navigate(logged_in, &[PAGE]).unwrap();

    let mut closed = web.fetch(get(URL), &[PAGE]);
    closed.hops[0].answer = Answer { closing: Closing::Proper, ..answer(r#"HTTP/1.0 200 OK||{"price":12.5}"#) };

    let mut gzip = Vec::new();
    flate2::read::GzEncoder::new(&br#"{"price":12.5}"#[..], Default::default()).read_to_end(&mut gzip).unwrap();
    let head = "HTTP/1.1 103 Early Hints||HTTP/1.1 200 OK|Transfer-Encoding: chunked|Content-Encoding: UTF-8,| gzip||";
    let mut packed = web.fetch(get(URL), &[PAGE]);
    packed.hops[0].answer.bytes =
        [answer(&format!("{head}{:x}|", gzip.len())).bytes, gzip, answer("|0|||").bytes].concat();

    vec![
        good_vector(
            "a plain URL's twin, a cookie and a cut redirect",
            &redirected,
            "GET",
            "https://www.shop.test/de?a%20b",
        ),
        good_vector("a POST that is repeated and then becomes a GET", &posted, "POST", "https://shop.test/told"),
        good_vector("a secret header", &logged_in, "GET", URL),
        good_vector("a body that ends with a proper close", &closed, "GET", URL),
        good_vector("early hints, a folded header, chunks, gzip and a stray line break", &packed, "GET", URL),
    ]
}

/// Files that are not in the one encoding. Where the change is to what is signed, the signature is made anew.
fn bad_encodings(web: &Web) -> Vec<Value> {
    let file = sign(&web.fetch(get(URL), &[PAGE]));
    let repeated = |list: &mut Cbor, count| *list = Cbor::Array(vec![list.as_array().unwrap()[0].clone(); count]);
    let with_es256 = |sign1: &mut coset::CoseSign1| {
        sign1.protected.original_data = None;
        sign1.protected.header.alg = Some(coset::Algorithm::Assigned(coset::iana::Algorithm::ES256));
    };
    let with_17_certificates = |hop: &mut Vec<Cbor>| {
        hop[6].as_array_mut().unwrap().resize(17, Cbor::Bytes(Vec::new()));
    };
    let files = [
        ("no tag", file[1..].to_vec()),
        ("cut short", file[..file.len() - 1].to_vec()),
        ("a byte after the end", [&file[..], &[0]].concat()),
        ("an unprotected header", edit::envelope(&file, |sign1| sign1.unprotected.key_id = vec![1])),
        ("another algorithm", edit::envelope(&file, with_es256)),
        ("a byte after the payload", edit::payload_bytes(&file, |bytes| bytes.push(0))),
        ("a number that is longer than it need be", edit::payload_bytes(&file, |bytes| bytes.insert(1, 0x18))),
        (
            "an array without a length",
            edit::payload_bytes(&file, |bytes| *bytes = [&[0x9f], &bytes[1..], &[0xff]].concat()),
        ),
        ("version 2 without a place", edit::payload(&file, |fields| fields[0] = 2.into())),
        ("version 3", edit::payload(&file, |fields| fields[0] = 3.into())),
        ("an eighth field", edit::payload(&file, |fields| fields.push(Cbor::Null))),
        ("a challenge of 31 bytes", edit::payload(&file, |fields| fields[2] = CHALLENGE[1..].into())),
        ("no hop", edit::payload(&file, |fields| repeated(&mut fields[HOPS], 0))),
        ("seven hops", edit::payload(&file, |fields| repeated(&mut fields[HOPS], 7))),
        ("a URL that is not normalised", edit::first_hop(&file, |hop| hop[0] = "https://shop.test:443/price".into())),
        ("a URL of plain HTTP", edit::first_hop(&file, |hop| hop[0] = "http://shop.test/price".into())),
        ("a secret header with a value", edit::first_hop(&file, |hop| hop[2] = Cbor::Array(vec!["A: b".into()]))),
        ("TLS 1.1", edit::first_hop(&file, |hop| hop[5] = 0x0302.into())),
        ("17 certificates", edit::first_hop(&file, with_17_certificates)),
    ];
    files.iter().map(|(name, file)| bad_vector(name, "invalid_presentation", file)).collect()
}

fn fetch_from(web: &Web, country: &str, asn: u32) -> Fetch {
    Fetch { place: Place::new(country.parse().ok(), asn.try_into().ok()), ..web.fetch(get(URL), &[PAGE]) }
}

fn bad_places(web: &Web) -> Vec<Value> {
    let file = sign(&fetch_from(web, "DE", 3320));
    let with_place = |parts: Vec<Cbor>| edit::payload(&file, |fields| fields[PLACE] = Cbor::Array(parts));
    let mut moved = file.clone();
    moved[memchr::memmem::rfind(&file, b"\x82\x62DE").unwrap() + 3] = b'K';
    let files = [
        ("a place that was changed after signing", moved),
        ("a place in version 1", edit::payload(&file, |fields| fields[0] = 1.into())),
        ("a place with neither part", with_place(vec![Cbor::Null, Cbor::Null])),
        ("a place with a third part", with_place(vec!["DE".into(), 3320.into(), Cbor::Null])),
        ("a country in lower case", with_place(vec!["de".into(), 3320.into()])),
        ("a country of three letters", with_place(vec!["DEU".into(), 3320.into()])),
        ("network 0", with_place(vec!["DE".into(), 0.into()])),
        ("a network of 33 bits", with_place(vec!["DE".into(), (1_u64 << 32).into()])),
    ];
    files.iter().map(|(name, file)| bad_vector(name, "invalid_presentation", file)).collect()
}

fn bad_signatures(web: &Web) -> Vec<Value> {
    let fetch = web.fetch(get(URL), &[PAGE]);
    let changed = |change: &dyn Fn(&mut Fetch)| {
        let mut fetch = fetch.clone();
        change(&mut fetch);
        sign(&fetch)
    };
    let file = sign(&fetch);
    let mut other_price = file.clone();
    other_price[memchr::memmem::find(&file, b"12.5").unwrap()] = b'9';
    let (unsigned, signature) = file.split_at(file.len() - 64);
    let signature = k256::ecdsa::Signature::from_slice(signature).unwrap();
    let high_s = k256::ecdsa::Signature::from_scalars(signature.r(), -signature.s()).unwrap();
    let of_the_bank = web.handshake("bank.test", "bank.test", TIME).unwrap();
    let files = [
        ("an answer that was changed after signing", other_price),
        ("a high s", [unsigned, &high_s.to_vec()].concat()),
        (
            "a notary key that the Oracle did not sign",
            fetch.sign(&NotarySigner::new(&[8; 32]).unwrap(), &endorsement()),
        ),
        ("an unknown root", sign(&Web::new().fetch(get(URL), &[PAGE]))),
        ("no intermediate", changed(&|fetch| fetch.hops[0].handshake.certificates.truncate(1))),
        ("a time after the certificate's end", changed(&|fetch| fetch.time += YEAR)),
        ("a time before the certificate's start", changed(&|fetch| fetch.time -= YEAR)),
        ("another site's certificate", changed(&|fetch| fetch.hops[0].handshake = of_the_bank.clone())),
        ("another handshake's hash", changed(&|fetch| fetch.hops[0].handshake.signed[100] ^= 1)),
        ("another signature scheme", changed(&|fetch| fetch.hops[0].handshake.scheme = 0x0503)),
        ("a signature of TLS 1.3 as 1.2", changed(&|fetch| fetch.hops[0].handshake.version = TlsVersion::V12)),
    ];
    let mut vectors = Vec::from_iter(files.iter().map(|(name, file)| bad_vector(name, "invalid_presentation", file)));
    let stranger = Endorsement::new(&secp256k1::SecretKey::from_slice(&[6; 32]).unwrap(), notary().key());
    vectors.push(bad_vector("another Oracle", "unknown_oracle", &fetch.sign(&notary(), &stranger)));
    vectors
}

/// Files whose cryptography is sound.
fn bad_exchanges(web: &Web) -> Vec<Value> {
    let single = web.fetch(get(URL), &[PAGE]);
    let double = web.fetch(post(), &[&redirect(303, "/told"), PAGE]);
    let in_request = |fetch: &Fetch, old, new| {
        let mut fetch = fetch.clone();
        edit::replace(&mut fetch.hops.last_mut().unwrap().request, old, new);
        sign(&fetch)
    };
    let in_answer = |fetch: &Fetch, old, new| {
        let mut fetch = fetch.clone();
        edit::replace(&mut fetch.hops[0].answer.bytes, old, new);
        sign(&fetch)
    };
    let files = [
        ("a request for another host", "wrong_host", in_request(&single, "Host: shop", "Host: bank")),
        ("a request for another path", "wrong_path", in_request(&single, "/price", "/cost")),
        ("a request for a range", "misleading_header", in_request(&single, "Accept: */*", "Range: bytes=0-3")),
        ("another challenge in the last hop", "wrong_challenge", in_request(&double, ": c4", ": c5")),
        ("another challenge in the payload", "wrong_challenge", sign(&Fetch { challenge: [0; 32], ..single.clone() })),
        ("a hop that the redirect did not name", "wrong_hop", in_answer(&double, "/told", "/other")),
        ("a hop after an answer that is no redirect", "wrong_hop", in_answer(&double, "303", "200")),
        ("a GET after a 307 to a POST", "wrong_hop", in_answer(&double, "303", "307")),
        ("two locations", "bad_redirect", in_answer(&double, "/told", "/told\r\nLocation: /other")),
        ("a body that is cut short", "truncated_response", in_answer(&single, "12.5}", "12")),
        ("no length and no proper close", "unframed_response", in_answer(&single, "Content-Length", "Age")),
        ("bytes after the body", "extra_response", in_answer(&single, "12.5}", "12.5}HTTP")),
        ("a body that is not gzip", "malformed_response", in_answer(&single, "OK", "OK\r\nContent-Encoding: gzip")),
        ("status 404", "bad_status", in_answer(&single, "200", "404")),
    ];
    files.iter().map(|(name, code, file)| bad_vector(name, code, file)).collect()
}
