//! The fetch proof's parser, and the client's reading of answers, starting from the published vectors.

use std::io::Read;

use earnest_evidence::fetch::{self, Endorsement, Fetch, Hop, Navigation, Step};
use earnest_evidence::http::{Answer, AnswerReader, Closing, Progress};
use earnest_evidence::tlsn::NotarySigner;
use earnest_evidence::{Format, Roots, Target, WebClaim};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::garble::{self, fuzz};
use crate::{BODY, responses};

struct Vectors {
    proofs: Vec<Vec<u8>>,
    roots: Roots,
    notary: NotarySigner,
    endorsement: Endorsement,
    claim: WebClaim,
}

impl Vectors {
    fn read() -> Self {
        let json: Value = serde_json::from_str(include_str!("../../../../docs/proof-vectors.json")).unwrap();
        let bytes = |hex: &Value| hex::decode(hex.as_str().unwrap()).unwrap();
        let root = bytes(&json["root_certificate"]).into();
        let notary = NotarySigner::new(&bytes(&json["notary_secret"]).try_into().unwrap()).unwrap();
        let oracle = nostr::SecretKey::from_slice(&bytes(&json["oracle_secret"])).unwrap();
        let endorsement = Endorsement::new(&oracle, notary.key());
        Self {
            proofs: json["good"].as_array().unwrap().iter().map(|vector| bytes(&vector["proof"])).collect(),
            roots: vec![webpki::anchor_from_trusted_cert(&root).unwrap().to_owned()].into(),
            notary,
            endorsement,
            claim: WebClaim { oracles: vec![endorsement.oracle()], ..WebClaim::default() },
        }
    }

    fn fetch(&self, file: &[u8]) -> Fetch {
        let proof = fetch::verify(file, &self.roots).unwrap();
        let hops = proof.hops.into_iter().map(|hop| Hop {
            url: hop.url,
            request: hop.request.into(),
            secret_headers: hop.secret_headers,
            answer: Answer { bytes: hop.answer.into(), closing: hop.closing },
            handshake: hop.handshake,
        });
        Fetch { time: proof.time, challenge: proof.challenge, hops: hops.collect(), place: proof.place }
    }

    fn sign(&self, fetch: &Fetch) -> Vec<u8> {
        fetch.sign(&self.notary, &self.endorsement)
    }
}

#[test]
fn a_damaged_fetch_proof_is_never_valid() {
    let vectors = Vectors::read();
    fuzz(5000, |rng| {
        let file = vectors.proofs.choose(rng).unwrap();
        let mut damaged = garble::bytes(file, rng);
        // Damage that keeps the length gets past the envelope, to the payload's parser.
        if rng.r#gen() {
            damaged.resize(file.len(), 0);
            damaged[file.len() - 66..].copy_from_slice(&file[file.len() - 66..]);
        }
        assert_eq!(vectors.claim.check(&damaged, &vectors.roots).valid, damaged == *file);
    });
}

/// Signed after the damage, as anyone with a notary key could make it.
#[test]
fn a_signed_fetch_is_accepted_only_with_the_servers_own_signatures() {
    let vectors = Vectors::read();
    let fetches = Vec::from_iter(vectors.proofs.iter().map(|file| vectors.fetch(file)));
    fuzz(1000, |rng| {
        let original = fetches.choose(rng).unwrap();
        let mut fetch = original.clone();
        let hop = fetch.hops.choose_mut(rng).unwrap();
        match rng.gen_range(0..7) {
            0 => hop.url = garble::text(hop.url.as_str(), rng).parse().unwrap_or(hop.url.clone()),
            1 => hop.request = garble::bytes(&hop.request, rng),
            2 => hop.answer.bytes = garble::bytes(&hop.answer.bytes, rng),
            3 => hop.handshake.certificates[0] = garble::bytes(&hop.handshake.certificates[0], rng).into(),
            4 => hop.handshake.signed = garble::bytes(&hop.handshake.signed, rng),
            5 => hop.handshake.signature = garble::bytes(&hop.handshake.signature, rng),
            _ => fetch.time = rng.r#gen(),
        }
        let findings = vectors.claim.check(&vectors.sign(&fetch), &vectors.roots);
        if findings.accepted() {
            assert!(fetch.hops.iter().zip(&original.hops).all(|(hop, was)| hop.handshake == was.handshake));
            assert_eq!(findings.time, Some(original.time));
            assert_eq!(findings.redirects.len() + 1, original.hops.len());
        }
    });
}

fn answers() -> Vec<Vec<u8>> {
    let mut brotli = Vec::new();
    brotli::CompressorReader::new(BODY.as_bytes(), 4096, 5, 18).read_to_end(&mut brotli).unwrap();
    let mut deflate = Vec::new();
    flate2::read::DeflateEncoder::new(BODY.as_bytes(), Default::default()).read_to_end(&mut deflate).unwrap();
    let zstd =
        ruzstd::encoding::compress_to_vec(BODY.repeat(9).as_bytes(), ruzstd::encoding::CompressionLevel::Fastest);

    let mut answers = responses();
    for (coding, body) in [("br", brotli), ("deflate", deflate), ("zstd", zstd)] {
        answers.push([format!("HTTP/1.1 200 OK\r\nContent-Encoding:\r\n {coding}\r\n\r\n").into(), body].concat());
    }
    let cookie = "Set-Cookie: a=b; Domain=shop.test; Path=/; Max-Age=9; Expires=Mon, 01 Jan 2035 00:00:00 GMT";
    answers.push(format!("HTTP/1.1 302 Found\r\n{cookie}\r\nLocation: ../a?b=c\r\nContent-Length: 0\r\n\r\n").into());
    answers
}

/// Reads an answer as a client does, in pieces of up to `largest` bytes, from a server that then closes properly.
fn receive(mut bytes: &[u8], largest: usize, rng: &mut StdRng) -> Option<Answer> {
    let mut reader = AnswerReader::default();
    while !bytes.is_empty() {
        let piece = bytes.split_off(..rng.gen_range(1..=largest).min(bytes.len())).unwrap();
        if reader.push(piece).ok()? == Progress::Whole {
            return Some(reader.finish(Closing::Unproven));
        }
    }
    Some(reader.finish(Closing::Proper))
}

#[test]
fn however_an_answer_arrives_the_verifier_follows_the_client() {
    let vectors = Vectors::read();
    let Fetch { time, challenge, hops, .. } = vectors.fetch(&vectors.proofs[0]);
    let target = Target::get(hops[0].url.clone()).unwrap();
    let claim = WebClaim { target: Some(target.clone()), challenge: Some(challenge), ..vectors.claim.clone() };
    let answers = answers();
    fuzz(2000, |rng| {
        let mut navigation = Navigation::new(target.clone(), challenge, time, Format::Cose);
        let mut step = Step::Redirected;
        while step == Step::Redirected {
            let bytes = garble::bytes(answers.choose(rng).unwrap(), rng);
            let answer = receive(&bytes, 3, rng);
            assert_eq!(answer, receive(&bytes, usize::MAX, rng));
            let Some(answer) = answer else { return };
            let Ok(next) = navigation.advance(hops[0].handshake.clone(), answer) else { return };
            step = next;
            if navigation.target().server_name() != target.server_name() {
                return;
            }
        }
        // The client leaves only the status and the encoding to the verifier.
        for failure in claim.check(&vectors.sign(&navigation.into_fetch()), &vectors.roots).failures {
            let message = failure.to_string();
            assert!(message.contains("status") || message.contains("encoding"), "{message}");
        }
    });
}
