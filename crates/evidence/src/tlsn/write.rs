//! Writes the presentation of a session that the notary ran itself.

use std::ops::Range;

use bincode::Options;
use k256::elliptic_curve::rand_core::CryptoRngCore;
use rand::Rng;
use rustls_pki_types::CertificateDer;
use strum::IntoEnumIterator;
use webpki::EndEntityCert;

use super::NotarySigner;
use super::format::*;
use super::hash::Hasher;
use super::identity::{NAMED_CURVE_P256, server_signed};
use super::transcript::gaps;

const HASHER: Hasher = Hasher::Blake3;

/// A server's certificates and its signature over a TLS 1.2 key exchange on P-256.
#[derive(Clone, derive_more::Debug)]
#[debug("Handshake")]
pub struct Handshake(Opening);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server did not sign a TLS 1.2 key exchange on P-256")]
pub struct UnusableHandshake;

impl Handshake {
    /// `key_exchange` is what the server signed: both randoms, then its ECDH parameters.
    pub fn new(chain: &[CertificateDer<'_>], key_exchange: &[u8], signature: &[u8]) -> Result<Self, UnusableHandshake> {
        let (client_random, rest) = key_exchange.split_first_chunk().ok_or(UnusableHandshake)?;
        let (server_random, parameters) = rest.split_first_chunk().ok_or(UnusableHandshake)?;
        let Some([65, point @ ..]) = parameters.strip_prefix(&NAMED_CURVE_P256) else { return Err(UnusableHandshake) };
        let leaf = chain.first().and_then(|leaf| EndEntityCert::try_from(leaf).ok()).ok_or(UnusableHandshake)?;
        let opening = |scheme| Opening {
            certificates: chain.iter().map(|der| der.to_vec().into()).collect(),
            scheme,
            server_signature: signature.to_vec().into(),
            binding: CertBinding::Tls12 {
                client_random: *client_random,
                server_random: *server_random,
                ephemeral_key: EphemeralKey::P256(point.to_vec().into()),
            },
            salt: [0; 16],
        };
        // The file names the certificate's curve and TLS 1.2 does not, so the scheme is the one that verifies.
        Scheme::iter().map(opening).find(|opening| server_signed(&leaf, opening)).map(Self).ok_or(UnusableHandshake)
    }
}

/// A session as the notary saw it.
pub struct Witnessed<'a> {
    pub server_name: &'a str,
    /// When the handshake began.
    pub time: u64,
    pub handshake: Handshake,
    pub sent: &'a [u8],
    pub received: &'a [u8],
}

impl Witnessed<'_> {
    /// Writes the presentation with every byte revealed.
    pub fn sign(self, notary: &NotarySigner, rng: &mut impl CryptoRngCore) -> Vec<u8> {
        self.sign_hiding(&[], notary, rng)
    }

    /// Writes the presentation without `hidden`, which are ranges of what was sent, in order and apart.
    ///
    /// # Panics
    /// If they are not, or if a direction holds 4 GiB or more, which the format cannot express.
    pub fn sign_hiding(self, hidden: &[Range<usize>], notary: &NotarySigner, rng: &mut impl CryptoRngCore) -> Vec<u8> {
        let opening = Opening { salt: rng.r#gen(), ..self.handshake.0 };
        let CertBinding::Tls12 { ephemeral_key, .. } = opening.binding.clone();
        let length = |bytes: &[u8]| u32::try_from(bytes.len()).expect("a direction is under 4 GiB");
        let mut commitments = Vec::new();
        let mut secrets = Vec::new();
        // Commits to the shown bytes of one direction, and gives their ranges and those bytes joined.
        let mut commit = |index, direction, bytes: &[u8], hidden: &[Range<usize>]| {
            let shown = gaps(hidden, bytes.len());
            let ranges: Ranges = shown.iter().map(|range| range.start as u64..range.end as u64).collect();
            let joined = Vec::from_iter(shown.into_iter().map(|range| &bytes[range])).concat();
            let salt: [u8; 16] = rng.r#gen();
            let digest = HASHER.digest(&[&joined, &salt]);
            let value = Commitment::SaltedHash { direction, ranges: ranges.clone(), digest };
            commitments.push(Field { index, value });
            secrets.push(HashSecret { direction, ranges: ranges.clone(), algorithm: HASHER as u8, salt });
            (ranges, joined)
        };
        let (sent_ranges, sent_bytes) = commit(4, Direction::Sent, self.sent, hidden);
        let (received_ranges, received_bytes) = commit(5, Direction::Received, self.received, &[]);
        let connection = ConnectionInfo {
            time: self.time,
            tls_version: TlsVersion::V12,
            sent_len: length(self.sent),
            received_len: length(self.received),
        };
        let facts = Facts {
            notary_key: Field { index: 0, value: notary.encoded_key() },
            connection: Field { index: 1, value: connection },
            ephemeral_key: Field { index: 2, value: ephemeral_key },
            cert_commitment: Field { index: 3, value: HASHER.opening_digest(&opening) },
        };
        let body = AttestationBody { facts, extensions: Vec::new(), commitments };
        let leaves = HASHER.leaves(&body);

        let presentation = Presentation {
            signed: notary.sign(Header { id: rng.r#gen(), version: 0, root: HASHER.root(&leaves) }),
            body,
            body_proof: MerkleProof { algorithm: HASHER as u8, leaf_count: leaves.len() as u64, siblings: Vec::new() },
            identity: Some(Identity { name: ServerName::Dns(self.server_name.to_owned()), opening }),
            transcript: Some(TranscriptProof {
                sent_bytes: sent_bytes.into(),
                received_bytes: received_bytes.into(),
                sent_ranges,
                received_ranges,
                sent_total: self.sent.len() as u64,
                received_total: self.received.len() as u64,
                secrets,
            }),
        };
        file_encoding().serialize(&presentation).expect("plain records always encode")
    }
}
