//! The format's three hash functions, its labelled hashes and its Merkle tree.

use serde::Serialize;
use sha2::{Digest as _, Sha256};
use sha3::Keccak256;

use super::format::{AttestationBody, Digest, Field, Opening, canonical};
use super::verify::Invalid;

#[derive(Clone, Copy, strum::FromRepr)]
#[repr(u8)]
pub enum Hasher {
    Sha256 = 1,
    Blake3 = 2,
    Keccak256 = 3,
}

impl Hasher {
    pub fn numbered(number: u8) -> Result<Self, Invalid> {
        Self::from_repr(number).ok_or(Invalid::Malformed("it names an unknown hash function".into()))
    }

    pub fn digest(self, parts: &[&[u8]]) -> Digest {
        self.name(self.hash(parts))
    }

    pub fn opening_digest(self, opening: &Opening) -> Digest {
        self.name(self.labelled("ServerCertOpening", opening))
    }

    /// The body's leaves in file order, each with the index that its field claims.
    pub fn leaves(self, body: &AttestationBody) -> Vec<(u32, [u8; 32])> {
        let facts = &body.facts;
        let mut leaves = vec![
            self.leaf("VerifyingKey", &facts.notary_key),
            self.leaf("tlsn_core::connection::ConnectionInfo", &facts.connection),
            self.leaf("tlsn_core::connection::ServerEphemKey", &facts.ephemeral_key),
            self.leaf("ServerCertCommitment", &facts.cert_commitment),
        ];
        leaves.extend(body.extensions.iter().map(|field| self.leaf("Extension", field)));
        leaves.extend(body.commitments.iter().map(|f| self.leaf("tlsn_core::transcript::TranscriptCommitment", f)));
        leaves
    }

    /// The root of the Merkle tree, in which a node without a partner moves up unchanged.
    pub fn root(self, leaves: &[(u32, [u8; 32])]) -> Digest {
        let mut level: Vec<[u8; 32]> = leaves.iter().map(|(_, hash)| *hash).collect();
        while level.len() > 1 {
            let join = |pair: &[[u8; 32]]| if let [left, right] = pair { self.hash(&[left, right]) } else { pair[0] };
            level = level.chunks(2).map(join).collect();
        }
        self.name(level[0])
    }

    fn leaf<T: Serialize>(self, label: &str, field: &Field<T>) -> (u32, [u8; 32]) {
        (field.index, self.labelled(label, &field.value))
    }

    fn labelled(self, label: &str, value: &impl Serialize) -> [u8; 32] {
        // The prefix comes from BLAKE3 whichever function hashes the value.
        self.hash(&[&blake3::hash(label.as_bytes()).as_bytes()[..16], &canonical(value)])
    }

    fn name(self, hash: [u8; 32]) -> Digest {
        Digest { algorithm: self as u8, value: hash.to_vec().into() }
    }

    fn hash(self, parts: &[&[u8]]) -> [u8; 32] {
        match self {
            Self::Sha256 => parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into(),
            Self::Keccak256 => parts.iter().fold(Keccak256::new(), Keccak256::chain_update).finalize().into(),
            Self::Blake3 => {
                parts.iter().fold(&mut blake3::Hasher::new(), |all, part| all.update(part)).finalize().into()
            }
        }
    }
}
