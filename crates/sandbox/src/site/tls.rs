//! The site's certificates and TLS settings, which follow from the labels of the name that a client asks for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::version::{TLS12, TLS13};
use rustls::{NamedGroup, ServerConfig};

use super::CertificatePem;
use crate::server::locked;

/// A TLS record with the fatal alert `handshake_failure`.
const HANDSHAKE_FAILURE: &[u8] = &[21, 3, 3, 0, 2, 2, 40];
/// What a server without TLS makes of a client's greeting.
const BAD_REQUEST: &[u8] = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
/// What precedes an Ed25519 seed in version 1 of PKCS #8 (RFC 8410). ring writes version 2, which OpenSSL 3.0 cannot read.
const ED25519_KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// A root and an intermediate, which issue a certificate for each name as it is first asked for.
pub struct Authority {
    root: CertifiedIssuer<'static, KeyPair>,
    intermediate: CertifiedIssuer<'static, KeyPair>,
    configs: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

/// How the site meets a client's greeting.
pub enum Greeting {
    Handshake(Arc<ServerConfig>),
    /// It sends these in place of a handshake, and closes the connection.
    Bytes(&'static [u8]),
}

struct Identity {
    chain: Vec<Certificate>,
    key: KeyPair,
}

/// The labels of a host name.
#[derive(Clone, Copy)]
struct Labels<'a>(&'a str);

impl Labels<'_> {
    fn has(self, label: &str) -> bool {
        self.0.split('.').any(|own| own == label)
    }
}

impl Authority {
    pub fn new() -> Result<Self> {
        let root = CertifiedIssuer::self_signed(issuer_named("Earnest sandbox root"), p256_key()?)?;
        let intermediate =
            CertifiedIssuer::signed_by(issuer_named("Earnest sandbox intermediate"), p256_key()?, &root)?;
        Ok(Self { root, intermediate, configs: Mutex::default() })
    }

    pub fn root_pem(&self) -> String {
        self.root.pem()
    }

    pub fn certificate_pem(&self, labels: &str) -> Result<CertificatePem> {
        let Identity { chain, key } = self.issue("localhost", Labels(labels))?;
        Ok(CertificatePem { chain: chain.iter().map(Certificate::pem).collect(), key: key.serialize_pem() })
    }

    pub fn greeting(&self, server_name: &str) -> Result<Greeting> {
        if Labels(server_name).has("alert") {
            return Ok(Greeting::Bytes(HANDSHAKE_FAILURE));
        }
        if Labels(server_name).has("plain") {
            return Ok(Greeting::Bytes(BAD_REQUEST));
        }
        let mut configs = locked(&self.configs);
        if !configs.contains_key(server_name) {
            configs.insert(server_name.into(), self.config(server_name)?.into());
        }
        Ok(Greeting::Handshake(configs[server_name].clone()))
    }

    fn config(&self, server_name: &str) -> Result<ServerConfig> {
        let labels = Labels(server_name);
        let mut provider = earnest_net::tls_provider();
        let groups = [("x25519", NamedGroup::X25519), ("p256", NamedGroup::secp256r1), ("p384", NamedGroup::secp384r1)];
        for (label, group) in groups {
            if labels.has(label) {
                provider.kx_groups.retain(|offered| offered.name() == group);
            }
        }
        let mut versions = rustls::ALL_VERSIONS.to_vec();
        for (label, version) in [("tls12", &TLS12), ("tls13", &TLS13)] {
            if labels.has(label) {
                versions = vec![version];
            }
        }
        let Identity { chain, key } = self.issue(server_name, labels)?;
        let chain = chain.iter().map(|certificate| certificate.der().clone()).collect();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let builder = ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&versions)?;
        Ok(builder.with_no_client_auth().with_single_cert(chain, key.into())?)
    }

    fn issue(&self, server_name: &str, labels: Labels) -> Result<Identity> {
        let name = if labels.has("misnamed") { "another.localhost" } else { server_name };
        let mut leaf = CertificateParams::new([name.into()])?;
        if labels.has("expired") {
            leaf.not_after = rcgen::date_time_ymd(2020, 1, 1);
        }
        let key = if labels.has("key-rsa") {
            KeyPair::from_pem(include_str!("rsa-key.pem"))?
        } else if labels.has("key-p384") {
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384)?
        } else if labels.has("key-ed25519") {
            KeyPair::try_from([ED25519_KEY_PREFIX, &rand::random::<[u8; 32]>()].concat())?
        } else {
            p256_key()?
        };
        let chain = if labels.has("chain") {
            vec![leaf.signed_by(&key, &self.intermediate)?, self.intermediate.as_ref().clone()]
        } else if labels.has("no-intermediate") {
            vec![leaf.signed_by(&key, &self.intermediate)?]
        } else {
            vec![leaf.signed_by(&key, &self.root)?]
        };
        Ok(Identity { chain, key })
    }
}

fn issuer_named(name: &str) -> CertificateParams {
    let mut issuer = CertificateParams::default();
    issuer.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    issuer.distinguished_name.push(DnType::CommonName, name);
    issuer
}

fn p256_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
