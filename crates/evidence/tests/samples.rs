//! Presentations made by TLSNotary's own prover and notary, against the output of its own verifier.

#![allow(clippy::unwrap_used)]

use std::path::PathBuf;

use earnest_evidence::tlsn::{self, Invalid, Revealed, Roots};
use earnest_evidence::{Condition, Findings, Method, Target, WebClaim};
use serde_json::{Value, json};

struct Sample {
    file: Vec<u8>,
    roots: Roots,
    expected: Value,
}

fn samples() -> Vec<Sample> {
    let folder = PathBuf::from(std::env::var_os("EARNEST_SAMPLES").expect("EARNEST_SAMPLES is set")).join("tlsn");
    let read = |name: &Value| std::fs::read(folder.join(name.as_str().unwrap())).unwrap();
    let entries: Vec<Value> = serde_json::from_slice(&read(&json!("expected.json"))).unwrap();
    let sample = |expected: Value| {
        let root = read(&expected["root_certificate"]).into();
        let roots = vec![webpki::anchor_from_trusted_cert(&root).unwrap().to_owned()].into();
        Sample { file: read(&expected["file"]), roots, expected }
    };
    entries.into_iter().map(sample).collect()
}

fn sample(number: &str) -> Sample {
    samples().into_iter().find(|sample| sample.expected["file"].as_str().unwrap().starts_with(number)).unwrap()
}

impl Sample {
    /// A claim that trusts whoever signed this sample.
    fn claim(&self, url: &str, expectation: &str) -> WebClaim {
        WebClaim {
            notary_keys: vec![self.expected["notary_key"]["hex"].as_str().unwrap().parse().unwrap()],
            target: Some(Target::get(url.parse().unwrap()).unwrap()),
            conditions: Condition::from_expectation(expectation).into_iter().collect(),
            ..WebClaim::default()
        }
    }

    fn check(&self, claim: &WebClaim) -> Findings {
        claim.check(&self.file, &self.roots)
    }
}

fn codes(findings: &Findings) -> Vec<&'static str> {
    findings.failures.iter().map(|failure| failure.code().into()).collect()
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn every_sample_reads_as_the_reference_verifier_reads_it() {
    let samples = samples();
    assert_eq!(samples.len(), 30);
    for Sample { file, roots, expected } in samples {
        let name = &expected["file"];
        let verified = tlsn::verify(&file, &roots);
        if expected["made_by"] == "0.1.0-alpha.11" {
            assert_eq!(verified.err(), Some(Invalid::OlderLayout("alpha.11 or alpha.12".into())));
            continue;
        }
        assert_eq!(verified.is_ok(), expected["valid"], "{name}: {:?}", verified.as_ref().err());
        let Ok(session) = verified else { continue };
        assert_eq!(Ok(session.notary_key), expected["notary_key"]["hex"].as_str().unwrap().parse(), "{name}");
        assert_eq!(hex::encode(session.id), expected["attestation_id"], "{name}");
        assert_eq!(session.time, expected["time"], "{name}");
        assert_eq!(json!(session.server_name), expected["server_name"], "{name}");
        assert_eq!(session.transcript.is_some(), expected["transcript"].is_object(), "{name}");
        let sides = session.transcript.iter().flat_map(|both| [("sent", &both.sent), ("received", &both.received)]);
        for (direction, side) in sides {
            let ranges: Vec<_> = Revealed::ranges(side).iter().map(|range| [range.start, range.end]).collect();
            assert_eq!(json!(ranges), expected["transcript"][direction]["revealed"], "{name}");
            assert_eq!(hex::encode(side.bytes()), expected["transcript"][direction]["hex"], "{name}");
        }
    }
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn honest_samples_are_accepted() {
    const JSON: &str = "https://test-server.io/formats/json";
    for (number, url, expectation) in [
        ("01", JSON, "information.name=John Doe"),
        ("02", "https://test-server.io/protected", "id=1234567890"),
        ("03", "https://test-server.io/protected", "id=1234567890"),
        ("05", "https://test-server.io/formats/html", ""),
        ("07", "https://api.example.test/v1/price?pair=BTC-JPY", "price=14250000.5"),
        ("08", "https://eu.shop.example.test/orders/1042", "status"),
        ("09", JSON, ""),
        ("10", JSON, ""),
        ("11", JSON, ""),
        ("13", JSON, ""),
        ("14", "https://test-server.io/protected", ""),
    ] {
        let sample = sample(number);
        let mut claim = sample.claim(url, expectation);
        if ["05", "09", "10"].contains(&number) {
            claim.target = None;
        }
        let findings = sample.check(&claim);
        assert!(findings.accepted(), "{number}: {:?} of {:?}", findings.failures, findings.request);
    }

    let post = sample("12");
    let url = "https://api.example.test/v1/quote";
    let mut claim = post.claim(url, "amount=97123.45");
    assert_eq!(codes(&post.check(&claim)), ["wrong_method", "wrong_body"]);
    claim.target = Target::new(url.parse().unwrap(), Method::Post, r#"{"pair":"BTC-USD"}"#.into()).ok();
    assert!(post.check(&claim).accepted());
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn misleading_samples_are_valid_but_not_accepted() {
    for (number, url, code) in [
        ("04", "https://test-server.io/formats/json", "hidden_response"),
        ("06", "https://test-server.io/protected", "bad_status"),
        ("15", "https://test-server.io/formats/json", "no_identity"),
        ("16", "https://test-server.io/formats/json", "no_transcript"),
        ("20", "https://api.example.test/", "hidden_response"),
        ("21", "https://api.example.test/", "hidden_response"),
        ("22", "https://api.example.test/users/xxxxxxx/balance", "hidden_request"),
        ("23", "https://api.example.test/v1/price", "wrong_host"),
        ("23", "https://tenant.example.net/v1/price", "wrong_host"),
        ("24", "https://api.example.test/users/alice/balance", "extra_response"),
        ("25", "https://api.example.test/v1/height", "truncated_response"),
        ("30", "https://tlsnotary.org/", "wrong_host"),
    ] {
        let sample = sample(number);
        let about_the_url = sample.claim(url, "");
        for claim in [WebClaim { target: None, ..about_the_url.clone() }, about_the_url] {
            let findings = sample.check(&claim);
            assert!(findings.valid && codes(&findings).contains(&code), "{number}: {:?}", findings.failures);
        }
    }
}

#[test]
#[ignore = "needs EARNEST_SAMPLES"]
fn a_notary_that_is_not_named_is_refused() {
    let trusting_a = sample("01").claim("https://test-server.io/formats/json", "");
    assert_eq!(codes(&sample("11").check(&trusting_a)), ["unknown_notary"]);
    assert_eq!(codes(&sample("01").check(&WebClaim::default())), ["unknown_notary"]);
}
