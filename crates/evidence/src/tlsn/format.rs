//! The layout. On disk it is bincode with fixed-width integers; what gets hashed is the same values in BCS.
//! The order of fields and variants below is therefore the format.

use bincode::Options;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Serialize, Deserialize)]
pub struct Presentation {
    pub signed: SignedHeader,
    pub body: AttestationBody,
    pub body_proof: MerkleProof,
    pub identity: Option<Identity>,
    pub transcript: Option<TranscriptProof>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignedHeader {
    pub algorithm: u8,
    pub signature: ByteBuf,
    pub header: Header,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub id: [u8; 16],
    pub version: u32,
    pub root: Digest,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest {
    pub algorithm: u8,
    pub value: ByteBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AttestationBody {
    pub facts: Facts,
    pub extensions: Vec<Field<Extension>>,
    pub commitments: Vec<Field<Commitment>>,
}

/// The four fields that open the body in every release.
#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    pub notary_key: Field<EncodedKey>,
    pub connection: Field<ConnectionInfo>,
    pub ephemeral_key: Field<EphemeralKey>,
    pub cert_commitment: Field<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Field<T> {
    pub index: u32,
    pub value: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EncodedKey {
    pub curve: u8,
    pub point: ByteBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ConnectionInfo {
    pub time: u64,
    pub tls_version: TlsVersion,
    pub sent_len: u32,
    pub received_len: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum TlsVersion {
    V12,
    V13,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum EphemeralKey {
    P256(ByteBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Extension {
    pub name: ByteBuf,
    pub value: ByteBuf,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Commitment {
    SaltedHash { direction: Direction, ranges: Ranges, digest: Digest },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    Sent,
    Received,
}

pub type Ranges = Vec<std::ops::Range<u64>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct MerkleProof {
    pub algorithm: u8,
    pub leaf_count: u64,
    pub siblings: Vec<ByteBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub name: ServerName,
    pub opening: Opening,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ServerName {
    Dns(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub certificates: Vec<ByteBuf>,
    pub scheme: Scheme,
    pub server_signature: ByteBuf,
    pub binding: CertBinding,
    pub salt: [u8; 16],
}

#[derive(Clone, Serialize, Deserialize)]
pub enum CertBinding {
    Tls12 { client_random: [u8; 32], server_random: [u8; 32], ephemeral_key: EphemeralKey },
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::EnumIter)]
pub enum Scheme {
    P256Sha256,
    P256Sha384,
    P384Sha256,
    P384Sha384,
    Ed25519,
    Pkcs1Sha256,
    Pkcs1Sha384,
    Pkcs1Sha512,
    PssSha256,
    PssSha384,
    PssSha512,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TranscriptProof {
    pub sent_bytes: ByteBuf,
    pub received_bytes: ByteBuf,
    pub sent_ranges: Ranges,
    pub received_ranges: Ranges,
    pub sent_total: u64,
    pub received_total: u64,
    pub secrets: Vec<HashSecret>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HashSecret {
    pub direction: Direction,
    pub ranges: Ranges,
    pub algorithm: u8,
    pub salt: [u8; 16],
}

/// The file encoding. Read from a slice, bincode checks each length against what is left before it allocates.
pub fn file_encoding() -> impl Options {
    bincode::options().with_fixint_encoding().reject_trailing_bytes()
}

pub fn canonical(value: &impl Serialize) -> Vec<u8> {
    bcs::to_bytes(value).expect("BCS fails only on lists of 2^31 items, far past the file limit")
}

/// Whether ranges are non-empty, ascending, and with a gap between neighbours: the one way to write a set of positions.
pub fn is_normal(ranges: &Ranges) -> bool {
    ranges.iter().all(|range| range.start < range.end) && ranges.windows(2).all(|pair| pair[0].end < pair[1].start)
}
