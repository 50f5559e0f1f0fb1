//! Presentations of any transcript, with no connection: the site's key and the notary's are both ours.

use std::ops::Range;

use anyhow::Context;
use earnest_evidence::tlsn::{Handshake, NotarySigner, Roots, Witnessed};
use earnest_evidence::{Target, WebClaim};
use rand::{SeedableRng, rngs::StdRng};
use rcgen::SigningKey;

const CHALLENGE: [u8; 32] = [0xc4; 32];

pub struct MadeUpSession {
    pub root_pem: String,
    pub roots: Roots,
    /// That [`Self::request`] was sent to `https://shop.test/price`.
    pub claim: WebClaim,
    handshake: Handshake,
    notary: NotarySigner,
}

impl MadeUpSession {
    pub fn new() -> anyhow::Result<Self> {
        let new_key = || rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
        let mut root = rcgen::CertificateParams::default();
        root.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let (root, key) = (rcgen::CertifiedIssuer::self_signed(root, new_key()?)?, new_key()?);
        let leaf = rcgen::CertificateParams::new(["shop.test".into()])?.signed_by(&key, &root)?;
        let key_exchange = [&[1; 64][..], &[3, 0, 0x17, 65], &[4; 65]].concat();
        let (notary, target) =
            (NotarySigner::new(&[9; 32]).context("that is no key")?, Target::get("https://shop.test/price".parse()?)?);
        Ok(Self {
            roots: earnest_net::Net::with_roots(earnest_net::Network::Loopback, &root.pem())?.roots().to_vec().into(),
            root_pem: root.pem(),
            claim: WebClaim {
                notary_keys: vec![notary.key()],
                target: Some(target),
                challenge: Some(CHALLENGE),
                ..WebClaim::default()
            },
            handshake: Handshake::new(&[leaf.der().clone()], &key_exchange, &key.sign(&key_exchange)?)?,
            notary,
        })
    }

    pub fn request(&self) -> Vec<u8> {
        self.claim.target.iter().flat_map(|target| target.to_request(&CHALLENGE)).collect()
    }

    /// `hidden` are ranges of `sent`.
    pub fn presentation(&self, sent: &[u8], received: &[u8], hidden: &[Range<usize>]) -> Vec<u8> {
        let witnessed = Witnessed {
            server_name: "shop.test",
            time: 1_800_000_000,
            handshake: self.handshake.clone(),
            sent,
            received,
        };
        witnessed.sign_hiding(hidden, &self.notary, &mut StdRng::seed_from_u64(0))
    }
}
