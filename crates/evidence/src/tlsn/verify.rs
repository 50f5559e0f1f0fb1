//! Reads a presentation, and makes the cryptographic checks in the order in which each depends on the last.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bincode::Options;
use serde::{Deserialize, Serialize};

use super::format::{Commitment, Presentation, file_encoding, is_normal};
use super::hash::Hasher;
use super::{MAX_BYTES, NotaryKey, Roots, Transcript, identity, notary, older, transcript};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What a sound presentation says. It is true only if [`Self::notary_key`] was trusted beforehand.
pub struct Session {
    pub notary_key: NotaryKey,
    /// With the notary's key, this identifies the session. A hash of the file does not.
    pub id: [u8; 16],
    pub time: u64,
    /// The server's name, if there is an identity proof. The prover picks it among those that the certificate covers.
    pub server_name: Option<String>,
    pub transcript: Option<Transcript>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Invalid {
    #[error("the presentation is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("this is neither a fetch proof nor a TLSNotary presentation")]
    NotAPresentation,
    #[error("the presentation is in the older layout of TLSNotary {0}; only alpha.14 and alpha.15 are read")]
    OlderLayout(Cow<'static, str>),
    #[error("the presentation is malformed: {0}")]
    Malformed(Cow<'static, str>),
    #[error("the attestation differs from what the notary signed")]
    BodyAltered,
    #[error("the notary's signature is wrong")]
    NotarySignature,
    #[error("the Oracle that it names did not sign its notary key")]
    OracleSignature,
    #[error("the identity proof belongs to another session")]
    ForeignIdentity,
    #[error("the server's certificate {0}")]
    Certificate(String),
    #[error("the server's certificate does not cover its host name")]
    NameNotCovered,
    #[error("the server did not sign the session's key")]
    ServerSignature,
    #[error("the transcript is wrong: {0}")]
    Transcript(Cow<'static, str>),
}

/// Checks a presentation's cryptography, and nothing else.
pub fn verify(file: &[u8], roots: &Roots) -> Result<Session, Invalid> {
    let Presentation { signed, body, body_proof, identity, transcript } = decode(file)?;
    let header = &signed.header;
    if header.version != 0 {
        return Err(Invalid::Malformed("its header has an unknown version".into()));
    }
    let mut commitments = body.commitments.iter().map(|field| &field.value);
    if !commitments.all(|Commitment::SaltedHash { ranges, .. }| is_normal(ranges)) {
        return Err(Invalid::Malformed("it holds ranges that are not in normal form".into()));
    }

    let hasher = Hasher::numbered(header.root.algorithm)?;
    let leaves = hasher.leaves(&body);
    // Demanding the whole body keeps a field from being replaced by its hash, and so hidden.
    let is_whole = body_proof.algorithm == header.root.algorithm
        && body_proof.siblings.is_empty()
        && body_proof.leaf_count == leaves.len() as u64
        && (0..).zip(&leaves).all(|(position, (index, _))| position == *index);
    if !is_whole || hasher.root(&leaves) != header.root {
        return Err(Invalid::BodyAltered);
    }

    Ok(Session {
        notary_key: notary::signer_of(&signed, &body.facts.notary_key.value)?,
        id: header.id,
        time: body.facts.connection.value.time,
        server_name: identity.map(|proof| identity::verify(&proof, &body.facts, roots)).transpose()?,
        transcript: transcript.map(|proof| transcript::verify(&proof, &body)).transpose()?,
    })
}

/// Whether a file starts like a presentation, with a signature's algorithm and length, rather than like text.
pub fn is_binary(file: &[u8]) -> bool {
    matches!(file, [1..=3, 64 | 65, 0, 0, 0, 0, 0, 0, 0, ..])
}

/// The presentation or fetch proof inside hex, base64, or the JSON `{"data": <hex>}` that TLSNotary's
/// browser extension saves.
pub fn unwrap_text(text: &str) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Export {
        data: String,
    }
    let export = serde_json::from_str::<Export>(text).ok();
    let digits: String = export.as_ref().map_or(text, |export| &export.data).split_whitespace().collect();
    let file = hex::decode(&digits).ok().or_else(|| BASE64.decode(digits.replace('-', "+").replace('_', "/")).ok())?;
    (is_binary(&file) || crate::fetch::is_proof(&file)).then_some(file)
}

fn decode(file: &[u8]) -> Result<Presentation, Invalid> {
    if file.len() > MAX_BYTES {
        return Err(Invalid::TooLarge);
    }
    if !is_binary(file) {
        return Err(Invalid::NotAPresentation);
    }
    file_encoding().deserialize(file).map_err(|error| match (older::release_of(file), *error) {
        (Some(release), _) => Invalid::OlderLayout(release.into()),
        (None, bincode::ErrorKind::Io(_)) => Invalid::Malformed("it is cut short, or a length in it is wrong".into()),
        (None, _) => Invalid::Malformed("it holds an unknown tag, or bytes after its end".into()),
    })
}
