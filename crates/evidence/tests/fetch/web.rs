//! A made-up web: one root, a server for any name, and a notary.

use std::sync::Arc;

use earnest_evidence::fetch::{Endorsement, Fetch, HandshakeRecorder, Navigation, ServerHandshake, Step, TlsVersion};
use earnest_evidence::http::{Answer, Closing};
use earnest_evidence::tlsn::{Invalid, NotarySigner};
use earnest_evidence::{Findings, Format, Roots, Target, WebClaim};
use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

/// 15 January 2027. Servers' certificates are valid for that year.
pub const TIME: u64 = 1_800_000_000;
pub const YEAR: u64 = 366 * 86_400;
pub const CHALLENGE: [u8; 32] = [0xc4; 32];
pub const NOTARY_SECRET: [u8; 32] = [9; 32];
pub const ORACLE_SECRET: [u8; 32] = [7; 32];
pub const PAGE: &str = "HTTP/1.1 200 OK|Content-Type: application/json|Content-Length: 14||{\"price\":12.5}";

#[derive(Debug, Clone, Copy)]
pub enum Key {
    Rsa,
    P256,
    P384,
    Ed25519,
}

pub struct Web {
    pub root: CertificateDer<'static>,
    pub roots: Arc<Roots>,
    intermediate: CertifiedIssuer<'static, KeyPair>,
    pub key: Key,
    pub version: TlsVersion,
}

pub fn get(url: &str) -> Target {
    Target::get(url.parse().unwrap()).unwrap()
}

pub fn start(target: Target) -> Navigation {
    Navigation::new(target, CHALLENGE, TIME, Format::Cose)
}

pub fn redirect(status: u16, location: &str) -> String {
    format!("HTTP/1.1 {status} Moved|Location: {location}|Content-Length: 0||")
}

/// An answer in which each `|` stands for a line break.
pub fn answer(text: &str) -> Answer {
    Answer { bytes: text.replace('|', "\r\n").into(), closing: Closing::Unproven }
}

pub fn notary() -> NotarySigner {
    NotarySigner::new(&NOTARY_SECRET).unwrap()
}

pub fn endorsement() -> Endorsement {
    Endorsement::new(&secp256k1::SecretKey::from_slice(&ORACLE_SECRET).unwrap(), notary().key())
}

pub fn sign(fetch: &Fetch) -> Vec<u8> {
    fetch.sign(&notary(), &endorsement())
}

pub fn claim(target: Target) -> WebClaim {
    let oracles = vec![endorsement().oracle()];
    WebClaim { oracles, target: Some(target), challenge: Some(CHALLENGE), ..WebClaim::default() }
}

pub fn codes(findings: &Findings) -> Vec<&'static str> {
    findings.failures.iter().map(|failure| failure.code().into()).collect()
}

pub fn roots_of(root: &CertificateDer<'_>) -> Roots {
    vec![webpki::anchor_from_trusted_cert(root).unwrap().to_owned()].into()
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    params.use_authority_key_identifier_extension = true;
    params
}

fn authority(name: &str) -> CertificateParams {
    let mut params = named(name);
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    params
}

impl Web {
    pub fn new() -> Self {
        let root = CertifiedIssuer::self_signed(authority("Root"), KeyPair::generate().unwrap()).unwrap();
        let intermediate = CertifiedIssuer::signed_by(authority("CA"), KeyPair::generate().unwrap(), &root).unwrap();
        let roots = Arc::new(roots_of(root.der()));
        Self { root: root.der().clone(), roots, intermediate, key: Key::P256, version: TlsVersion::V13 }
    }

    /// Runs a navigation in which the servers give `answers` in turn. A failure comes as the hop and its message.
    pub fn navigate(&self, mut navigation: Navigation, answers: &[&str]) -> Result<Fetch, String> {
        for text in answers {
            let name = navigation.target().server_name();
            let handshake = self.handshake(name, name, TIME).unwrap();
            match navigation.advance(handshake, answer(text)) {
                Ok(Step::Redirected) => {}
                Ok(Step::Arrived) => return Ok(navigation.into_fetch()),
                Err(failure) => return Err(format!("{}: {failure}", navigation.hop())),
            }
        }
        panic!("the navigation goes on after the last answer");
    }

    pub fn fetch(&self, target: Target, answers: &[&str]) -> Fetch {
        self.navigate(start(target), answers).unwrap()
    }

    pub fn check(&self, claim: &WebClaim, fetch: &Fetch) -> Findings {
        claim.check(&sign(fetch), &self.roots)
    }

    /// A handshake with a server whose certificate is for `certified`, by a client that wants `wanted`.
    pub fn handshake(&self, certified: &str, wanted: &str, time: u64) -> Result<ServerHandshake, Invalid> {
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let versions = match self.version {
            TlsVersion::V12 => [&rustls::version::TLS12],
            TlsVersion::V13 => [&rustls::version::TLS13],
        };
        let key = self.key.pair();
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&versions).unwrap();
        let secret = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let server = server.with_no_client_auth().with_single_cert(self.chain(certified, &key), secret).unwrap();
        let mut server = Connection::from(ServerConnection::new(Arc::new(server)).unwrap());

        let recorder = HandshakeRecorder::new(self.roots.clone(), time);
        let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let client = client.dangerous().with_custom_certificate_verifier(recorder.clone()).with_no_client_auth();
        let client = ClientConnection::new(Arc::new(client), wanted.to_owned().try_into().unwrap());
        let mut client = Connection::from(client.unwrap());

        deliver(&mut client, &mut server).unwrap();
        let went_on = deliver(&mut server, &mut client).is_ok();
        let outcome = recorder.take().unwrap();
        assert_eq!(went_on, outcome.is_ok());
        outcome
    }

    /// The chain of a server, its own certificate first.
    pub fn chain(&self, name: &str, key: &KeyPair) -> Vec<CertificateDer<'static>> {
        let mut leaf = named(name);
        leaf.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into().unwrap())];
        leaf.not_before = rcgen::date_time_ymd(2027, 1, 1);
        leaf.not_after = rcgen::date_time_ymd(2028, 1, 1);
        vec![leaf.signed_by(key, &self.intermediate).unwrap().into(), self.intermediate.der().clone()]
    }
}

impl Key {
    pub fn pair(self) -> KeyPair {
        let pair = match self {
            // ring cannot make an RSA key.
            Self::Rsa => KeyPair::from_pem(include_str!("../../../sandbox/src/site/rsa-key.pem")),
            Self::P256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            Self::P384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
            Self::Ed25519 => KeyPair::generate_for(&rcgen::PKCS_ED25519),
        };
        pair.unwrap()
    }
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut wire = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut wire).unwrap();
    }
    let mut unread = wire.as_slice();
    while !unread.is_empty() {
        to.read_tls(&mut unread).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}
