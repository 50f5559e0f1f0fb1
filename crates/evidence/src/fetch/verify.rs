//! Reads a fetch proof, and makes its cryptographic checks from the cheapest to the dearest.

use super::cose::{Envelope, is_proof};
use super::payload::Payload;
use super::{OracleKey, ProvenHop};
use crate::tlsn::{Invalid, MAX_BYTES, NotaryKey};
use crate::{Place, Roots, target};

/// What a sound fetch proof says. It is true only if its Oracle or its notary key was trusted beforehand.
pub struct Proof<'a> {
    pub time: u64,
    pub challenge: [u8; 32],
    pub notary_key: NotaryKey,
    /// The Oracle that signed the notary key as its own.
    pub oracle: OracleKey,
    /// There is at least one. That each follows from the one before is for [`WebClaim`](crate::WebClaim) to check.
    pub hops: Vec<ProvenHop<'a>>,
    /// Where the Worker reached the notary from, if the notary knew.
    pub place: Option<Place>,
}

/// Checks a fetch proof's encoding and cryptography, and nothing else. It hashes each answer once and copies none.
pub fn verify<'a>(file: &'a [u8], roots: &Roots) -> Result<Proof<'a>, Invalid> {
    if file.len() > MAX_BYTES {
        return Err(Invalid::TooLarge);
    }
    if !is_proof(file) {
        return Err(Invalid::NotAPresentation);
    }
    let envelope = Envelope::read(file)?;
    let Payload { time, challenge, notary_key, endorsement, hops, place } = Payload::read(envelope.payload)?;
    if hops.is_empty() {
        return Err(Invalid::Malformed("it has no hop".into()));
    }
    let signer = secp256k1::PublicKey::from_slice(&notary_key).map_err(|_| Invalid::NotarySignature)?;
    envelope.check_signature(&signer)?;
    let notary_key = NotaryKey::from(signer);
    endorsement.check(notary_key)?;
    for hop in &hops {
        hop.handshake.check(target::server_name(&hop.url), time, roots)?;
    }
    Ok(Proof { time, challenge, notary_key, oracle: endorsement.oracle, hops, place })
}
