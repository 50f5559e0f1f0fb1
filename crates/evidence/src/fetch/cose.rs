//! The envelope of a fetch proof: one COSE_Sign1 of RFC 9052, signed with ES256K of RFC 8812.

use std::convert::Infallible;

use minicbor::data::Tag;
use minicbor::encode::{self, Write};
use minicbor::{Decoder, Encode, Encoder};
use ring::digest;
use secp256k1::{Message, PublicKey, SECP256K1, ecdsa};

use crate::tlsn::{Invalid, NotarySigner};

const SIGN1_TAG: Tag = Tag::new(18);
/// The CBOR of `{1: -47, 3: "application/vnd.earnest.fetch+cbor"}`: the algorithm is ES256K, and the payload is ours.
const PROTECTED_HEADER: &[u8] = b"\xa2\x01\x38\x2e\x03\x78\x22application/vnd.earnest.fetch+cbor";
/// More than all that surrounds the payload.
const ENVELOPE_SIZE: usize = 128;
const INFALLIBLE: &str = "writing to memory cannot fail";

/// A COSE_Sign1 whose signature is not yet checked.
pub(super) struct Envelope<'a> {
    pub payload: &'a [u8],
    signature: &'a [u8],
}

/// Whether a file starts like a fetch proof, with the tag of a COSE_Sign1 and an array of four.
pub fn is_proof(file: &[u8]) -> bool {
    file.starts_with(&[0xd2, 0x84])
}

/// Encodes the payload straight into the file, so that it is copied only once.
pub(super) fn sign(payload: &impl Encode<()>, notary: &NotarySigner) -> Vec<u8> {
    let mut length = 0;
    stream(payload, |bytes| length += bytes.len());
    let mut file = Vec::with_capacity(length + ENVELOPE_SIZE);
    write_start(&mut Encoder::new(Sink(|bytes: &[u8]| file.extend_from_slice(bytes))), length).expect(INFALLIBLE);
    let start = file.len();
    stream(payload, |bytes| file.extend_from_slice(bytes));
    let signature = SECP256K1.sign_ecdsa(&digest_to_sign(&file[start..]), &notary.secret());
    stream(&minicbor::bytes::ByteArray::from(signature.serialize_compact()), |bytes| file.extend_from_slice(bytes));
    file
}

impl<'a> Envelope<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, Invalid> {
        let envelope = Self::decode(file).map_err(undecodable)?;
        require_encoding(&envelope, file)?;
        Ok(envelope)
    }

    /// Checks the signature. libsecp256k1 refuses a high `s`, so nobody but the signer can make a second valid file.
    pub fn check_signature(&self, notary_key: &PublicKey) -> Result<(), Invalid> {
        let signature = ecdsa::Signature::from_compact(self.signature).map_err(|_| Invalid::NotarySignature)?;
        let digest = digest_to_sign(self.payload);
        SECP256K1.verify_ecdsa(&digest, &signature, notary_key).map_err(|_| Invalid::NotarySignature)
    }

    /// Passes over the parts that are the same in every proof, which [`require_encoding`] then compares.
    fn decode(file: &'a [u8]) -> Result<Self, minicbor::decode::Error> {
        let mut decoder = Decoder::new(file);
        decoder.tag()?;
        decoder.array()?;
        decoder.bytes()?;
        decoder.map()?;
        Ok(Self { payload: decoder.bytes()?, signature: decoder.bytes()? })
    }
}

impl Encode<()> for Envelope<'_> {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut ()) -> Result<(), encode::Error<W::Error>> {
        write_start(encoder, self.payload.len())?;
        encoder.writer_mut().write_all(self.payload).map_err(encode::Error::write)?;
        encoder.bytes(self.signature)?.ok()
    }
}

/// Writes all that comes before the payload's bytes.
fn write_start<W: Write>(encoder: &mut Encoder<W>, payload_length: usize) -> Result<(), encode::Error<W::Error>> {
    encoder.tag(SIGN1_TAG)?.array(4)?.bytes(PROTECTED_HEADER)?.map(0)?.bytes_len(payload_length as u64)?.ok()
}

/// The SHA-256 of COSE's `Sig_structure`, which is hashed as it is encoded and never built.
fn digest_to_sign(payload: &[u8]) -> Message {
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut encoder = Encoder::new(Sink(|bytes: &[u8]| hash.update(bytes)));
    let mut write = || encoder.array(4)?.str("Signature1")?.bytes(PROTECTED_HEADER)?.bytes(&[])?.bytes(payload)?.ok();
    write().expect(INFALLIBLE);
    Message::from_digest_slice(hash.finish().as_ref()).expect("a SHA-256 has 32 bytes")
}

/// Checks that `bytes` are exactly what we would write for `value`, so that a proof has one encoding.
pub(super) fn require_encoding(value: &impl Encode<()>, bytes: &[u8]) -> Result<(), Invalid> {
    let mut unmatched = Some(bytes);
    stream(value, |written| unmatched = unmatched.and_then(|rest| rest.strip_prefix(written)));
    match unmatched {
        Some([]) => Ok(()),
        Some(_) => Err(Invalid::Malformed("it has bytes after its end".into())),
        None => Err(Invalid::Malformed("it is not in the one encoding that the format allows".into())),
    }
}

/// The decoder's own message is left out, as it can quote the file.
pub(super) fn undecodable(error: minicbor::decode::Error) -> Invalid {
    if error.is_end_of_input() {
        return Invalid::Malformed("it is cut short, or a length in it is wrong".into());
    }
    Invalid::Malformed("a field in it has the wrong type or size".into())
}

/// Hands the encoding of `value` to `take`, piece by piece.
fn stream(value: &impl Encode<()>, take: impl FnMut(&[u8])) {
    minicbor::encode(value, Sink(take)).expect(INFALLIBLE);
}

struct Sink<F>(F);

impl<F: FnMut(&[u8])> Write for Sink<F> {
    type Error = Infallible;

    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        (self.0)(bytes);
        Ok(())
    }
}
